#include "engine/state/vdso.h"

#include <string.h>

#include "engine/runtime/guest_memory.h"
#include "engine/state/state.h"
#include "engine/sys.h"

#define STUB_BYTES 8
#define STUB_CALL_AT 5

static const struct {
	const char *name;
	uint16_t number; /* 0 to fail, so that the caller makes the call itself */
} functions[] = {
	{"__vdso_clock_gettime", SYS_clock_gettime},
	{"__vdso_gettimeofday", SYS_gettimeofday},
	{"__vdso_time", SYS_time},
	{"__vdso_getcpu", SYS_getcpu},
	{"__vdso_clock_getres", SYS_clock_getres},
	{"__vdso_getrandom", 0},
};

static struct {
	uint64_t address;
	uint8_t code[STUB_BYTES];
} stubs[sizeof(functions) / sizeof(*functions)];
static size_t stub_count;

void state_add_vdso(struct thread *thread, uint64_t address)
{
	static const uint8_t refusal[STUB_BYTES] = {0x48, 0xc7, 0xc0, 0xda, 0xff, 0xff, 0xff, 0xc3};
	struct elf_image image;
	if (!state_is_on || !address || !elf_image_view(address, &image))
		return;
	stub_count = 0;
	STATE_LOG(thread, STATE_MAP, image.start, image.end - image.start, STATE_EXECUTABLE);
	state_log_memory(thread, image.start, image.end - image.start, STATE_BY_LOADING);
	for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++) {
		uint16_t number = functions[i].number;
		/* mov $number, %eax; syscall; ret */
		const uint8_t call[] = {
			0xb8, (uint8_t)number, (uint8_t)(number >> 8), 0, 0, 0x0f, 0x05, 0xc3};
		uint64_t entry = elf_image_symbol(&image, functions[i].name);
		if (!entry)
			continue;
		stubs[stub_count].address = entry;
		memcpy(stubs[stub_count].code, number ? call : refusal, STUB_BYTES);
		state_log(thread, STATE_WRITE, (const uint64_t[]){entry, STATE_BY_LOADING}, 2,
			  stubs[stub_count++].code, STUB_BYTES);
	}
}

void vdso_patch(uint64_t address, uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < stub_count; i++) {
		uint64_t at = stubs[i].address - address;
		for (size_t k = 0; at + STUB_BYTES < size + STUB_BYTES && k < STUB_BYTES; k++) {
			if (at + k < size)
				bytes[at + k] = stubs[i].code[k];
		}
	}
}

bool vdso_has_call_at(uint64_t pc)
{
	for (size_t i = 0; i < stub_count; i++) {
		if (pc == stubs[i].address + STUB_CALL_AT)
			return true;
	}
	return false;
}

void vdso_finish_stub(struct context *context)
{
	uint64_t *registers = context->registers;
	for (size_t i = 0; i < stub_count; i++) {
		uint64_t offset = context->pc - stubs[i].address;
		if (offset == 0 || offset >= STUB_BYTES)
			continue;
		if (offset == STUB_CALL_AT)
			registers[RAX] =
				(uint64_t)sys_call((long)registers[RAX], (long)registers[RDI],
						   (long)registers[RSI], 0, 0, 0, 0);
		guest_read(&context->pc, registers[RSP], sizeof(context->pc));
		registers[RSP] += sizeof(context->pc);
		return;
	}
}
