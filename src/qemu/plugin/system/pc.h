/* Reading the program counter with one load.
 *
 * QEMU runs one translation at every virtual address that maps its bytes, so each block must ask
 * where it is, and asking through the plugin interface triples the time of a boot. On an x86-64
 * host, translated code keeps the CPU's state in rbp. So we look there for the one word that equals
 * the interface's answer at many different blocks. If there is none, we go on asking. */
#ifndef QEMU_PLUGIN_SYSTEM_PC_H
#define QEMU_PLUGIN_SYSTEM_PC_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PC_SEARCH_BYTES 8192u

struct pc_finder {
	const void *location; /* until `is_found`, of a value that starts no block */
	uint64_t mask;
	bool is_found;
	unsigned samples;
	uint64_t latest_sample;
	bool is_ruled_out[PC_SEARCH_BYTES / sizeof(uint32_t)];
};

void pc_finder_start(struct pc_finder *finder, uint64_t mask);

/* `state` may be any address. */
void pc_finder_learn(struct pc_finder *finder, const void *state, uint64_t pc);

/* A load that is wider than the store just before it would stall. */
static inline uint64_t pc_finder_read_as(const struct pc_finder *finder, bool is_narrow)
{
	uint32_t narrow;
	uint64_t wide;
	if (is_narrow)
		return *(uint32_t *)memcpy(&narrow, finder->location, sizeof(narrow));
	return *(uint64_t *)memcpy(&wide, finder->location, sizeof(wide));
}

static inline uint64_t pc_finder_read(const struct pc_finder *finder)
{
	return pc_finder_read_as(finder, finder->mask == UINT32_MAX);
}

/* In a function that translated code calls: the caller's rbp. */
#define PC_CALLER_STATE() (*(const void *const *)__builtin_frame_address(0))

#endif
