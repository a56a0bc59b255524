/* Writing and reading what a packet of GDB's remote protocol carries. Failure is sticky on both
 * sides, so a caller checks once, at the end. */
#ifndef RSP_PAYLOAD_H
#define RSP_PAYLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Grows as it is written to. Zero it before first use. A NUL follows the data, once it has any. */
struct rsp_buffer {
	char *data;
	size_t size;
	size_t capacity;
	bool failed; /* out of memory */
};

void rsp_buffer_release(struct rsp_buffer *buffer);
void rsp_buffer_clear(struct rsp_buffer *buffer);
#define AUTO_RSP_BUFFER __attribute__((cleanup(rsp_buffer_release)))

void rsp_put(struct rsp_buffer *out, const char *text);
void rsp_put_bytes(struct rsp_buffer *out, const void *bytes, size_t size);
PRINTF_LIKE(2, 3) void rsp_printf(struct rsp_buffer *out, const char *format, ...);

/* Two digits a byte. */
void rsp_put_hex(struct rsp_buffer *out, const void *bytes, size_t size);

/* Escapes the four bytes that framing gives a meaning to. */
void rsp_put_binary(struct rsp_buffer *out, const void *bytes, size_t size);

/* Text that GDB shows as it comes, with no unescaping. Other bytes become `?`. */
void rsp_put_plain(struct rsp_buffer *out, const char *text);

/* Untrusted bytes, as XML text or an attribute's value. */
void rsp_put_xml(struct rsp_buffer *out, const char *text);

/* After a failure, nothing is left and numbers read as 0. */
struct rsp_scanner {
	const char *next;
	size_t left;
	bool failed;
};

struct rsp_scanner rsp_scan(const char *text);
void rsp_fail(struct rsp_scanner *in);

/* Moves past `text` if it comes next. Only the second fails if it does not. */
bool rsp_accept(struct rsp_scanner *in, const char *text);
void rsp_expect(struct rsp_scanner *in, const char *text);

/* Whether all was read, with no failure. */
bool rsp_at_end(const struct rsp_scanner *in);

/* Whether exactly `text` is left. */
bool rsp_is(struct rsp_scanner in, const char *text);

/* In hex. Fails if there is no digit, or the number needs over 64 bits. */
uint64_t rsp_get_number(struct rsp_scanner *in);
uint64_t rsp_get_bounded(struct rsp_scanner *in, uint64_t most);

/* Up to the separator, which it moves past; or all that is left. */
struct rsp_scanner rsp_get_field(struct rsp_scanner *in, char separator);

/* Exactly `size` bytes, of two digits each. */
void rsp_get_hex(struct rsp_scanner *in, void *bytes, size_t size);

/* Adds bytes to `out` for as long as hex digits come. `out->data` is then a string. */
void rsp_get_hex_text(struct rsp_scanner *in, struct rsp_buffer *out);

/* Adds all that is left to `out`, unescaped. */
void rsp_get_binary(struct rsp_scanner *in, struct rsp_buffer *out);

/* -1 unless it is a hex digit. */
int rsp_digit(char character);

#endif
