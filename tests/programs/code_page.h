/* For programs that make their own code. */
#ifndef PROGRAMS_CODE_PAGE_H
#define PROGRAMS_CODE_PAGE_H

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "check.h"

#define PAGE ((size_t)4096)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define READ_RUN (PROT_READ | PROT_EXEC)

/* mov $value, %eax; ret */
struct __attribute__((packed)) constant_function {
	uint8_t move;
	int32_t value;
	uint8_t leave;
};

static inline struct constant_function returning(int32_t value)
{
	return (struct constant_function){0xb8, value, 0xc3};
}

static inline void write_function(void *place, int32_t value)
{
	*(volatile struct constant_function *)place = returning(value);
}

static inline int call(void *code)
{
	return ((int (*)(void))code)();
}

/* Private and anonymous if `file` is negative; otherwise `flags` must say which kind. */
static inline uint8_t *map_pages(void *place, size_t count, int protection, int flags, int file)
{
	flags |= (place ? MAP_FIXED : 0) | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : 0);
	uint8_t *pages = mmap(place, count * PAGE, protection, flags, file, 0);
	require("mmap", pages != MAP_FAILED);
	return pages;
}

static inline void protect(void *page, int protection)
{
	require("mprotect", mprotect(page, PAGE, protection) == 0);
}

#endif
