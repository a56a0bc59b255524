#include "isa/xsave_area.h"

#include <pthread.h>
#include <stdbool.h>

enum {
	XSAVE_LEAF = 0xd,
	FIRST_EXTENDED = 2,
	COMPONENTS = 63,
	LEGACY_AND_HEADER = 576,
	ALIGNMENT = 64,
};

/* cpuid traps in a virtual machine, so ask once. A component that is not enabled has no size. */
static struct component {
	uint32_t size, offset;
	bool aligned;
} components[COMPONENTS];

#ifdef __x86_64__
#include <cpuid.h>

static void find_components(void)
{
	unsigned low, high, a, b, c, d;
	if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE))
		return;
	__asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
	uint64_t enabled = (uint64_t)high << 32 | low;
	for (unsigned i = FIRST_EXTENDED; i < COMPONENTS; i++)
		if (enabled >> i & 1 && __get_cpuid_count(XSAVE_LEAF, i, &a, &b, &c, &d))
			components[i] =
				(struct component){.size = a, .offset = b, .aligned = c & 2};
}
#else
static void find_components(void)
{
}
#endif

uint64_t xsave_area_size(uint64_t wanted, enum xsave_form form)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, find_components);

	uint64_t end = LEGACY_AND_HEADER;
	for (unsigned i = FIRST_EXTENDED; i < COMPONENTS; i++) {
		const struct component *component = &components[i];
		if (!(wanted >> i & 1) || !component->size)
			continue;
		uint64_t start = component->offset;
		if (form == XSAVE_COMPACT)
			start = component->aligned ? (end + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT
						   : end;
		if (start + component->size > end)
			end = start + component->size;
	}
	return end;
}
