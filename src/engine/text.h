/* Building strings without libc. */
#ifndef ENGINE_TEXT_H
#define ENGINE_TEXT_H

#include <stddef.h>
#include <stdint.h>

/* Each writes a NUL and returns its place. The caller has made room. */
static inline char *text_append(char *at, const char *text)
{
	while ((*at = *text++))
		at++;
	return at;
}

static inline char *text_append_number(char *at, uint64_t number)
{
	uint64_t scale = 1;
	while (number / scale >= 10)
		scale *= 10;
	for (; scale; scale /= 10)
		*at++ = (char)('0' + number / scale % 10);
	*at = '\0';
	return at;
}

static inline const char *text_file_name(const char *path)
{
	const char *name = path;
	for (; *path; path++) {
		if (*path == '/')
			name = path + 1;
	}
	return name;
}

#endif
