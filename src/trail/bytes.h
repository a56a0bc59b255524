/* The file's primitives: little-endian integers, varints and strings. Failure is sticky on both
 * sides, so a caller checks once, after a whole record. */
#ifndef TRAIL_BYTES_H
#define TRAIL_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VARINT_SIZE_MAX 10

static inline void store_le(uint8_t *to, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		to[i] = (uint8_t)(value >> (8 * i));
}

static inline uint64_t load_le(const uint8_t *from, size_t size)
{
	uint64_t value = 0;
	for (size_t i = 0; i < size; i++)
		value |= (uint64_t)from[i] << (8 * i);
	return value;
}

/* Maps a two's-complement number to one that is small when it is near zero. */
static inline uint64_t zigzag(uint64_t value)
{
	return value << 1 ^ -(value >> 63);
}

static inline uint64_t unzigzag(uint64_t value)
{
	return value >> 1 ^ -(value & 1);
}

/* Grows as it is written to. Zero it before first use. It also serves as an array of structs. */
struct bytes_out {
	uint8_t *data;
	size_t size;
	size_t capacity;
	bool failed; /* out of memory */
};

void bytes_release(struct bytes_out *out);
#define AUTO_BYTES __attribute__((cleanup(bytes_release)))

bool bytes_grow(struct bytes_out *out, size_t more);

/* Returns room for `more` bytes past the end, without counting them in `size`; or NULL. */
static inline uint8_t *bytes_room(struct bytes_out *out, size_t more)
{
	if (more >= out->capacity - out->size && !bytes_grow(out, more))
		return NULL;
	return out->data + out->size;
}

void put_bytes(struct bytes_out *out, const void *data, size_t size);

/* With its NUL. NULL is written as the empty string. */
void put_string(struct bytes_out *out, const char *text);

static inline void put_byte(struct bytes_out *out, uint8_t value)
{
	if (bytes_room(out, 1))
		out->data[out->size++] = value;
}

/* Returns its end. */
static inline uint8_t *store_varint(uint8_t *to, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*to++ = (uint8_t)(value | 0x80);
	*to++ = (uint8_t)value;
	return to;
}

static inline void put_varint(struct bytes_out *out, uint64_t value)
{
	uint8_t *to = bytes_room(out, VARINT_SIZE_MAX);
	if (to)
		out->size = (size_t)(store_varint(to, value) - out->data);
}

/* After a failure, numbers read as 0, strings as "", and get_bytes() gives NULL. */
struct bytes_in {
	const uint8_t *next;
	size_t left;
	bool failed; /* ran past the end, or a number was out of range */
};

static inline uint64_t bytes_fail(struct bytes_in *in)
{
	in->failed = true;
	in->left = 0;
	return 0;
}

const uint8_t *get_bytes(struct bytes_in *in, uint64_t size);
const char *get_string(struct bytes_in *in);

static inline uint8_t get_byte(struct bytes_in *in)
{
	if (in->left == 0)
		return (uint8_t)bytes_fail(in);
	in->left--;
	return *in->next++;
}

static inline uint64_t get_varint(struct bytes_in *in)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = get_byte(in);
		if (in->failed || (shift == 63 && byte > 1))
			break;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	return bytes_fail(in);
}

static inline uint32_t get_bounded(struct bytes_in *in, uint32_t most)
{
	uint64_t value = get_varint(in);
	return (uint32_t)(value <= most ? value : bytes_fail(in));
}

#endif
