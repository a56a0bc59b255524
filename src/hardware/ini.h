/* The .ini files of a CoreSight snapshot. */
#ifndef HARDWARE_INI_H
#define HARDWARE_INI_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define INI_BYTES_MAX (4u << 20)

struct ini_entry {
	const char *section;
	const char *key; /* without what it has in brackets, as in TRCIDR0(0x078) */
	const char *value;
};

struct ini {
	struct ini_entry *entries; /* in the file's order */
	size_t count;
	char *text;
};

/* Both pass over lines that mean nothing. */
struct trail_error *ini_read(const char *path, struct ini *out);
struct trail_error *ini_parse(const char *text, size_t size, struct ini *out);

/* Accepts a zeroed one. */
void ini_release(struct ini *ini);

#define AUTO_INI __attribute__((cleanup(ini_release)))

/* Case is ignored. NULL if it is absent. */
const char *ini_get(const struct ini *ini, const char *section, const char *key);

#endif
