#include <sched.h>

#include "agent_targets.h"

static bool read_register(void *context, unsigned number, uint64_t *value)
{
	*value = ((const struct toy *)context)->seed + number;
	return number < TOY_REGISTERS;
}

static size_t read_memory(void *context, uint64_t address, void *to, size_t size)
{
	size_t done = 0;
	for (; done < size && address + done - TOY_MEMORY_START < TOY_MEMORY_SIZE; done++)
		((uint8_t *)to)[done] =
			(uint8_t)(address + done + ((const struct toy *)context)->seed);
	return done;
}

static void save_registers(void *context, void *to)
{
	const struct toy *toy = context;
	for (unsigned i = 0; i < TOY_REGISTERS; i++)
		((uint64_t *)to)[i] =
			toy->machine.big_endian ? __builtin_bswap64(toy->seed + i) : toy->seed + i;
}

static void yield(void *context)
{
	(void)context;
	sched_yield();
}

void toy_start(struct toy *toy, uint64_t seed, bool big_endian)
{
	toy->seed = seed;
	toy->machine = (struct agent_machine){.context = toy,
					      .big_endian = big_endian,
					      .read_register = read_register,
					      .read_memory = read_memory,
					      .save_registers = save_registers,
					      .registers_size = 8 * TOY_REGISTERS,
					      .yield = yield};
}
