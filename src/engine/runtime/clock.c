#include "engine/runtime/clock.h"

#include <errno.h>
#include <sys/mman.h>
#include <time.h>

#include "engine/runtime/elf_image.h"
#include "engine/sys.h"

/* The vDSO and its data lie within this distance of each of its functions. */
#define VDSO_REACH (32 * PAGE_BYTES)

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
