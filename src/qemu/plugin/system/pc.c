#include "qemu/plugin/system/pc.h"

#include <sys/uio.h>
#include <unistd.h>

#include "base/array.h"
#include "base/host.h"

#define SAMPLES_MIN 32
#define SAMPLES_MAX 1000

void pc_finder_start(struct pc_finder *finder, uint64_t mask)
{
	static const uint64_t no_block = UINT64_MAX;
	*finder = (struct pc_finder){.location = &no_block, .mask = mask};
}

void pc_finder_learn(struct pc_finder *finder, const void *state, uint64_t pc)
{
	if (finder->samples >= SAMPLES_MAX || pc == finder->latest_sample)
		return;
	finder->samples++;
	finder->latest_sample = pc;

	/* The kernel copies it, so that a wrong guess can't crash QEMU. */
	uint8_t copy[PC_SEARCH_BYTES + sizeof(pc)];
	struct iovec to = {copy, sizeof(copy)};
	struct iovec from = {(void *)state, sizeof(copy)};
	ssize_t size = process_vm_readv(getpid(), &to, 1, &from, 1, 0);

	unsigned candidates = 0;
	size_t found = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(finder->is_ruled_out); i++) {
		size_t offset = i * sizeof(uint32_t);
		uint64_t value = ~pc;
		if ((ssize_t)(offset + sizeof(value)) <= size)
			memcpy(&value, copy + offset, sizeof(value));
		if (HOST_IS_BIG_ENDIAN && finder->mask == UINT32_MAX)
			value >>= 32;
		finder->is_ruled_out[i] |= (value & finder->mask) != pc;
		if (!finder->is_ruled_out[i]) {
			candidates++;
			found = offset;
		}
	}
	if (!candidates)
		finder->samples = SAMPLES_MAX;
	if (candidates == 1 && finder->samples >= SAMPLES_MIN) {
		finder->location = (const char *)state + found;
		finder->is_found = true;
	}
}
