/* Recognising the PLT stubs of ISAs other than x86-64, as GNU ld and lld write them. */
#ifndef SYMBOLS_PLT_STUBS_H
#define SYMBOLS_PLT_STUBS_H

#include <gelf.h>
#include <stdbool.h>

struct stub_code {
	const uint8_t *bytes;
	size_t size;
	uint64_t address;
	uint16_t machine;
	bool is_big_endian;
	uint64_t toc; /* PowerPC's r2 */
};

/* If a stub starts `at` that many bytes in, gives the GOT slot that it jumps through, and returns
 * its size. Otherwise 0. */
size_t plt_stub_decode(const struct stub_code *code, size_t at, uint64_t *slot);

#endif
