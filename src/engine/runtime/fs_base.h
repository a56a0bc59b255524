/* The base of %fs, which is the guest's. */
#ifndef RUNTIME_FS_BASE_H
#define RUNTIME_FS_BASE_H

#include <asm/prctl.h>
#include <stdbool.h>
#include <stdint.h>

#include "engine/sys.h"

/* Whether the kernel allows rdfsbase and wrfsbase. zydis_load() sets it. */
extern bool fs_base_has_instructions;

static inline uint64_t fs_base_read(void)
{
	uint64_t base = 0;
	if (fs_base_has_instructions)
		__asm__ volatile("rdfsbase %0" : "=r"(base));
	else
		SYS(arch_prctl, ARCH_GET_FS, &base);
	return base;
}

static inline void fs_base_write(uint64_t base)
{
	if (fs_base_has_instructions)
		__asm__ volatile("wrfsbase %0" : : "r"(base) : "memory");
	else
		SYS(arch_prctl, ARCH_SET_FS, base);
}

#endif
