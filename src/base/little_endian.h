/* Converts structs in place between the host's byte order and little-endian, either way. On a
 * little-endian host, these compile to nothing. */
#ifndef BASE_LITTLE_ENDIAN_H
#define BASE_LITTLE_ENDIAN_H

#include <stddef.h>
#include <stdint.h>

#include "base/host.h"

static inline void little_endian_array(void *numbers, size_t count, size_t size)
{
	for (uint8_t *bytes = numbers; HOST_IS_BIG_ENDIAN && count--; bytes += size) {
		for (size_t i = 0; i < size / 2; i++) {
			uint8_t kept = bytes[i];
			bytes[i] = bytes[size - 1 - i];
			bytes[size - 1 - i] = kept;
		}
	}
}

/* `sizes` has a digit for each leading field: "422" is a uint32_t and two uint16_t. */
static inline void little_endian_fields(void *record, const char *sizes)
{
	for (uint8_t *field = record; HOST_IS_BIG_ENDIAN && *sizes; field += *sizes++ - '0')
		little_endian_array(field, 1, (size_t)(*sizes - '0'));
}

#endif
