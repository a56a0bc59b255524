/* /tmp/perf-PID.map, in which a JIT compiler names its code. Each line is "START SIZE NAME", with
 * the numbers in hexadecimal. The recorder and the runtime share this, so it needs no libc. */
#ifndef ENGINE_PERF_MAP_SYNTAX_H
#define ENGINE_PERF_MAP_SYNTAX_H

#include <stdbool.h>
#include <stdint.h>

#include "engine/text.h"

#define PERF_MAP_PATH_BYTES 32
#define PERF_MAP_CODE_BYTES_MAX ((uint64_t)16 << 20)
#define PERF_MAP_ADDRESS_END ((uint64_t)1 << 47)

static inline void perf_map_spell_path(uint32_t pid, char path[PERF_MAP_PATH_BYTES])
{
	text_append(text_append_number(text_append(path, "/tmp/perf-"), pid), ".map");
}

static inline int perf_map_digit(char letter)
{
	if (letter >= '0' && letter <= '9')
		return letter - '0';
	return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'f' ? (letter | 0x20) - 'a' + 10 : -1;
}

/* A number and the blanks that must follow it. Returns their end, or NULL. */
static inline const char *perf_map_parse_number(const char *at, const char *end, uint64_t *out)
{
	if (end - at > 2 && at[0] == '0' && (at[1] | 0x20) == 'x')
		at += 2;
	const char *first = at;
	for (*out = 0; at < end && perf_map_digit(*at) >= 0; at++) {
		*out = *out << 4 | (uint64_t)perf_map_digit(*at);
		if (*out >= PERF_MAP_ADDRESS_END)
			return NULL;
	}
	const char *blanks = at;
	while (at < end && (*at == ' ' || *at == '\t'))
		at++;
	return blanks > first && at > blanks ? at : NULL;
}

/* Returns where the name begins, or NULL if the line gives no range that could hold code. */
static inline const char *perf_map_parse_range(const char *line, const char *end, uint64_t *start,
					       uint64_t *size)
{
	const char *at = perf_map_parse_number(line, end, start);
	at = at ? perf_map_parse_number(at, end, size) : NULL;
	return at && *size > 0 && *size <= PERF_MAP_CODE_BYTES_MAX &&
			       *start + *size <= PERF_MAP_ADDRESS_END
		       ? at
		       : NULL;
}

#endif
