#include "engine/runtime/clock.h"

#include <time.h>

#include "engine/runtime/elf_image.h"
#include "engine/sys.h"

static int (*vdso_clock_gettime)(clockid_t clock, struct timespec *out);

void clock_prepare(uint64_t vdso)
{
	struct elf_image image;
	vdso_clock_gettime = NULL;
	if (vdso && elf_image_view(vdso, &image))
		vdso_clock_gettime = (__typeof__(vdso_clock_gettime))elf_image_symbol(
			&image, "__vdso_clock_gettime");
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
