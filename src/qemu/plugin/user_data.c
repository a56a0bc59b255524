/* Logs loads and stores. They wait here until their block's run is final. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/little_endian.h"
#include "qemu/plugin/user.h"

bool qemu_plugin_mem_is_big_endian(uint32_t access);

static __thread struct shared_access *waiting;
static __thread size_t waiting_count, waiting_capacity;

/* Version 1 does not give the value, but the access has only just been made. */
static void read_value(uint32_t kind, struct shared_access *access)
{
	if (qemu_plugin_mem_get_value) {
		struct api_value value = qemu_plugin_mem_get_value(kind);
		api_value_copy(&value, access->size, access->value);
		return;
	}
	const uint8_t *bytes = user_host_address(access->address);
	bool is_big_endian = qemu_plugin_mem_is_big_endian(kind);
	for (size_t i = 0; i < access->size; i++)
		((uint8_t *)access->value)[i] = bytes[is_big_endian ? access->size - 1 - i : i];
	little_endian_fields(access->value, "88");
}

static void note_access(unsigned cpu, uint32_t kind, uint64_t address, void *instruction)
{
	(void)cpu;
	user_await_arrival();
	/* QEMU also tells of what it writes itself, as for a signal's frame. */
	if (!user_thread.log || user_thread.in_call || user_thread.left_at != USER_NOWHERE ||
	    !log_open_run(user_thread.log))
		return;
	if (!ARRAY_RESERVE(waiting, waiting_capacity, waiting_count + 1)) {
		blocks_fail("QEMU is out of memory");
		return;
	}
	struct shared_access *access = &waiting[waiting_count++];
	*access = (struct shared_access){.address = address,
					 .instruction = (uint16_t)(uintptr_t)instruction,
					 .size = (uint8_t)(1u << qemu_plugin_mem_size_shift(kind)),
					 .is_write = qemu_plugin_mem_is_store(kind)};
	read_value(kind, access);
}

void user_data_instrument(struct api_insn *insn, size_t index_in_block)
{
	qemu_plugin_register_vcpu_mem_cb(insn, note_access, API_NO_REGISTERS, API_LOADS_AND_STORES,
					 (void *)index_in_block);
}

void user_data_flush(void)
{
	const uint32_t *open = waiting_count ? log_open_run(user_thread.log) : NULL;
	if (open) {
		uint32_t run = *open;
		log_take_back(user_thread.log);
		for (size_t i = 0; i < waiting_count && waiting[i].instruction < (run & 0xff); i++)
			log_record(user_thread.log, SHARED_ACCESS, &waiting[i], sizeof(*waiting),
				   NULL, 0);
		log_record(user_thread.log, SHARED_RUNS, &run, sizeof(run), NULL, 0);
	}
	waiting_count = 0;
}

void user_data_end_thread(void)
{
	free(waiting);
	waiting = NULL;
	waiting_count = waiting_capacity = 0;
}
