#include "extract/harness/frame.h"

#include <asm/unistd.h>

#define SIGNAL_ILL 4
/* SA_SIGINFO and SA_ONSTACK. */
#define HANDLER_FLAGS 0x08000004

static target_handler *chosen_handler;

void frame_handle(int number, void *info, void *context)
{
	chosen_handler(number, info, context);
}

/* The mask is the third word on RISC-V, where the others have a restorer, which goes unused. */
bool target_catch(int number, target_handler *handler)
{
	static const uint64_t action[] = {(uint64_t)frame_entry, HANDLER_FLAGS, UINT64_MAX,
					  UINT64_MAX};
	chosen_handler = handler;
	return target_call(__NR_rt_sigaction, number, (long)action, 0, 8, 0, 0) == 0;
}

size_t target_set_trap(uint8_t *instruction, uint8_t kept[TARGET_TRAP_BYTES_MAX])
{
	for (size_t i = 0; i < frame_isa.trap_size; i++) {
		kept[i] = ((volatile uint8_t *)instruction)[i];
		instruction[i] = ((const uint8_t *)(uintptr_t)target_trap)[i];
	}
	return frame_isa.trap_size;
}

uint64_t target_stopped_at(const void *context, int number)
{
	return *frame_general((void *)context, frame_isa.pc).place -
	       (number == SIGNAL_ILL ? frame_isa.sigill_overshoot : 0);
}

void target_set_pc(void *context, uint64_t pc)
{
	target_set_register(context, frame_isa.pc, pc);
}

void target_set_register(void *context, uint64_t number, uint64_t value)
{
	struct frame_word word = frame_general(context, number);
	if (word.place)
		*word.place = (*word.place & ~word.mask) | (value & word.mask);
}

static uint8_t bank_byte(const struct frame_bank *bank, const struct payload_registers *registers,
			 size_t index)
{
	return registers->others[bank->at + index / bank->size * bank->stride + index % bank->size];
}

void target_load(void *context, const struct payload_registers *registers)
{
	struct frame_bank banks[FRAME_BANKS_MAX];
	size_t count = frame_banks(context, registers, banks);
	for (size_t i = 0; i < PAYLOAD_GENERAL_REGISTERS; i++)
		target_set_register(context, i, registers->general[i]);
	for (const struct frame_bank *bank = banks; bank < banks + count; bank++) {
		for (size_t i = 0; i < bank->count * bank->size; i++)
			bank->place[i] = bank_byte(bank, registers, i);
	}
	frame_load_rest(context, registers);
}

const char *target_compare(const void *context, const struct payload_registers *registers)
{
	static char name[] = "number 00 of the general ones";
	struct frame_bank banks[FRAME_BANKS_MAX];
	size_t count = frame_banks((void *)context, registers, banks);
	for (size_t i = 0; i < PAYLOAD_GENERAL_REGISTERS; i++) {
		struct frame_word word = frame_general((void *)context, i);
		if (word.place && (*word.place ^ registers->general[i]) & word.mask) {
			name[sizeof("number")] = (char)('0' + i / 10);
			name[sizeof("number") + 1] = (char)('0' + i % 10);
			return name;
		}
	}
	for (const struct frame_bank *bank = banks; bank < banks + count; bank++) {
		for (size_t i = 0; bank->name && i < bank->count * bank->size; i++) {
			if (bank->place[i] != bank_byte(bank, registers, i))
				return bank->name;
		}
	}
	return NULL;
}
