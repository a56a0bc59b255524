#include <asm/unistd.h>

#include "extract/harness/target.h"

#define JUMP 0xe9
#define REACH ((uint64_t)1 << 30)
#define STEP ((uint64_t)1 << 24)
#define READ_WRITE_EXECUTE 7
/* MAP_PRIVATE, MAP_ANONYMOUS and MAP_FIXED_NOREPLACE. */
#define WHERE_FREE 0x100022

/* Stores near running code are slow, so the two have a page each. */
struct counter {
	uint8_t code[PAYLOAD_PAGE_BYTES];
	uint64_t left;
	uint64_t rcx;
};

static struct counter *counter;
static uint8_t *next;

static bool place_near(uint64_t address)
{
	if (counter && (uint64_t)counter - address + REACH < 2 * REACH)
		return true;
	for (uint64_t at = (address & -STEP) - REACH + STEP; at != (address & -STEP) + REACH;
	     at += STEP) {
		counter = (struct counter *)at;
		if (at && target_call(__NR_mmap, (long)at, sizeof(*counter), READ_WRITE_EXECUTE,
				      WHERE_FREE, -1, 0) == (long)at)
			return true;
	}
	return false;
}

static void put(const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		*(volatile uint8_t *)next++ = ((const uint8_t *)bytes)[i];
}

/* An instruction that ends in the distance to `target`. */
static void put_relative(const char *opcode, size_t size, const void *target)
{
	put(opcode, size);
	uint32_t distance = (uint32_t)((uint64_t)target - (uint64_t)next - sizeof(distance));
	put(&distance, sizeof(distance));
}

/* It tests with jrcxz, which leaves the flags alone. */
uint8_t *target_set_counter(uint8_t *site, size_t size, uint64_t passes)
{
	static const char load[] = "\x48\x8b\x0d", store[] = "\x48\x89\x0d", jump[] = {(char)JUMP};
	if (!place_near((uint64_t)site))
		return NULL;
	counter->left = passes + 1;
	next = counter->code;
	put_relative(load, 3, &counter->rcx);
	uint8_t *trap = next;
	put("\xcc", 1);

	uint8_t *start = next;
	put_relative(store, 3, &counter->rcx);
	put_relative(load, 3, &counter->left);
	put("\x48\x8d\x49\xff", 4); /* lea -1(%rcx), %rcx */
	put_relative(store, 3, &counter->left);
	put((uint8_t[]){0xe3, (uint8_t)(counter->code - next - 2)}, 2);
	put_relative(load, 3, &counter->rcx);
	put(site, size);
	put_relative(jump, 1, site + size);
	next = site;
	put_relative(jump, 1, start);
	return trap;
}
