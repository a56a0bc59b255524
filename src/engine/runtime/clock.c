#include "engine/runtime/clock.h"

#include <errno.h>
#include <sys/mman.h>
#include <time.h>

#include "engine/runtime/elf_image.h"
#include "engine/sys.h"

/* The vDSO and its data lie within this distance of each of its functions. */
#define VDSO_REACH (32 * PAGE_BYTES)

#define CYCLES_APART_MAX 1000

static int (*vdso_clock_gettime)(clockid_t clock, struct timespec *out);

void clock_prepare(uint64_t vdso)
{
	struct elf_image image;
	vdso_clock_gettime = NULL;
	if (vdso && elf_image_view(vdso, &image))
		vdso_clock_gettime = (__typeof__(vdso_clock_gettime))elf_image_symbol(
			&image, "__vdso_clock_gettime");
}

/* The kernel refuses MADV_DODUMP for its own special mappings, and not for ordinary neighbours. */
void clock_note_unmapping(uint64_t start, uint64_t end)
{
	uint64_t function = (uint64_t)vdso_clock_gettime;
	if (function && start < function + VDSO_REACH && end > function - VDSO_REACH &&
	    SYS(madvise, start, end - start, MADV_DODUMP) == -EINVAL)
		vdso_clock_gettime = NULL;
}

uint64_t clock_now(void)
{
	struct timespec now = {0};
	if (vdso_clock_gettime)
		vdso_clock_gettime(CLOCK_MONOTONIC, &now);
	else
		SYS(clock_gettime, CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

struct record_clocks clock_read_all(uint64_t not_work)
{
	struct timespec used = {0};
	SYS(clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
	uint64_t total = (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
	struct record_clocks clocks = {.worked = total > not_work ? total - not_work : 0};
	/* An interrupt between the two clocks would skew what is converted by them. */
	for (unsigned tries = 0; tries < 3; tries++) {
		uint64_t before = __builtin_ia32_rdtsc();
		clocks.time = clock_now();
		uint64_t spread = __builtin_ia32_rdtsc() - before;
		clocks.cycles = before + spread / 2;
		if (spread < CYCLES_APART_MAX)
			break;
	}
	return clocks;
}
