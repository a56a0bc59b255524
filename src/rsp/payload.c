#include "rsp/payload.h"

#include <stdarg.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define ESCAPE '}'
#define ESCAPE_FLIP 0x20

void rsp_buffer_release(struct rsp_buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct rsp_buffer){0};
}

void rsp_buffer_clear(struct rsp_buffer *buffer)
{
	buffer->size = 0;
	buffer->failed = false;
	if (buffer->data)
		buffer->data[0] = '\0';
}

/* Counts `more` bytes in, for the caller to fill; or gives NULL. */
static char *extend(struct rsp_buffer *out, size_t more)
{
	if (out->failed || more > SIZE_MAX / 4 ||
	    !ARRAY_RESERVE(out->data, out->capacity, out->size + more + 1)) {
		out->failed = true;
		return NULL;
	}
	out->size += more;
	out->data[out->size] = '\0';
	return out->data + out->size - more;
}

void rsp_put_bytes(struct rsp_buffer *out, const void *bytes, size_t size)
{
	char *to = extend(out, size);
	if (to && size)
		memcpy(to, bytes, size);
}

void rsp_put(struct rsp_buffer *out, const char *text)
{
	rsp_put_bytes(out, text, strlen(text));
}

void rsp_printf(struct rsp_buffer *out, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int size = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	char *to = extend(out, (size_t)size);
	if (!to)
		return;
	va_start(arguments, format);
	vsnprintf(to, (size_t)size + 1, format, arguments);
	va_end(arguments);
}

void rsp_put_hex(struct rsp_buffer *out, const void *bytes, size_t size)
{
	char *to = extend(out, 2 * size);
	if (to)
		text_to_hex(bytes, size, to);
}

void rsp_put_binary(struct rsp_buffer *out, const void *bytes, size_t size)
{
	char *to = extend(out, 2 * size);
	if (!to)
		return;
	for (size_t i = 0; i < size; i++) {
		char byte = ((const char *)bytes)[i];
		if (byte == '$' || byte == '#' || byte == '*' || byte == ESCAPE) {
			*to++ = ESCAPE;
			byte ^= ESCAPE_FLIP;
		}
		*to++ = byte;
	}
	*to = '\0';
	out->size = (size_t)(to - out->data);
}

void rsp_put_plain(struct rsp_buffer *out, const char *text)
{
	for (; *text; text++) {
		bool is_plain = *text >= ' ' && *text <= '~' && !strchr("$#*}", *text);
		rsp_put_bytes(out, is_plain ? text : "?", 1);
	}
}

void rsp_put_xml(struct rsp_buffer *out, const char *text)
{
	while (*text) {
		uint32_t character;
		size_t length = text_decode(text, &character);
		/* XML has no way to write most controls, nor U+FFFE and U+FFFF. */
		if (!length || text_is_control(character) || (character | 1) == 0xffff)
			rsp_put(out, "?");
		else if (strchr("<>&\"'", *text))
			rsp_printf(out, "&#%d;", *text);
		else
			rsp_put_bytes(out, text, length);
		text += length ? length : 1;
	}
}

struct rsp_scanner rsp_scan(const char *text)
{
	return (struct rsp_scanner){text, strlen(text), false};
}

void rsp_fail(struct rsp_scanner *in)
{
	in->failed = true;
	in->left = 0;
}

static void skip(struct rsp_scanner *in, size_t size)
{
	in->next += size;
	in->left -= size;
}

bool rsp_accept(struct rsp_scanner *in, const char *text)
{
	size_t size = strlen(text);
	if (size > in->left || (size && memcmp(in->next, text, size) != 0))
		return false;
	skip(in, size);
	return true;
}

void rsp_expect(struct rsp_scanner *in, const char *text)
{
	if (!rsp_accept(in, text))
		rsp_fail(in);
}

bool rsp_at_end(const struct rsp_scanner *in)
{
	return !in->failed && !in->left;
}

bool rsp_is(struct rsp_scanner in, const char *text)
{
	return rsp_accept(&in, text) && rsp_at_end(&in);
}

int rsp_digit(char character)
{
	if (character >= '0' && character <= '9')
		return character - '0';
	int lower = character | 0x20;
	return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static bool digit_is_next(const struct rsp_scanner *in)
{
	return in->left && rsp_digit(*in->next) >= 0;
}

uint64_t rsp_get_bounded(struct rsp_scanner *in, uint64_t most)
{
	uint64_t value = 0;
	bool fits = digit_is_next(in);
	for (; fits && digit_is_next(in); skip(in, 1)) {
		fits = value >> 60 == 0;
		value = value << 4 | (uint64_t)rsp_digit(*in->next);
	}
	if (fits && value <= most)
		return value;
	rsp_fail(in);
	return 0;
}

uint64_t rsp_get_number(struct rsp_scanner *in)
{
	return rsp_get_bounded(in, UINT64_MAX);
}

struct rsp_scanner rsp_get_field(struct rsp_scanner *in, char separator)
{
	const char *end = in->left ? memchr(in->next, separator, in->left) : NULL;
	struct rsp_scanner field = {in->next, end ? (size_t)(end - in->next) : in->left,
				    in->failed};
	skip(in, field.left + (end != NULL));
	return field;
}

static uint8_t get_hex_byte(struct rsp_scanner *in)
{
	int high = in->left >= 2 ? rsp_digit(in->next[0]) : -1;
	int low = high >= 0 ? rsp_digit(in->next[1]) : -1;
	if (low < 0) {
		rsp_fail(in);
		return 0;
	}
	skip(in, 2);
	return (uint8_t)(high << 4 | low);
}

void rsp_get_hex(struct rsp_scanner *in, void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = get_hex_byte(in);
}

void rsp_get_hex_text(struct rsp_scanner *in, struct rsp_buffer *out)
{
	rsp_put(out, "");
	while (digit_is_next(in))
		rsp_put_bytes(out, &(uint8_t){get_hex_byte(in)}, 1);
	if (out->failed)
		rsp_fail(in);
}

void rsp_get_binary(struct rsp_scanner *in, struct rsp_buffer *out)
{
	rsp_put(out, "");
	while (in->left) {
		bool is_escaped = *in->next == ESCAPE;
		if (is_escaped && in->left == 1) {
			rsp_fail(in);
			return;
		}
		char byte = (char)(is_escaped ? in->next[1] ^ ESCAPE_FLIP : in->next[0]);
		rsp_put_bytes(out, &byte, 1);
		skip(in, is_escaped ? 2 : 1);
	}
	if (out->failed)
		rsp_fail(in);
}
