#include "base/text.h"

#include <string.h>

size_t text_decode(const char *text, uint32_t *character)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	const unsigned char *bytes = (const unsigned char *)text;
	if (bytes[0] < 0x80) {
		*character = bytes[0];
		return 1;
	}
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;

	size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
	uint32_t value = bytes[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (bytes[i] & 0x3fU);
	}
	bool surrogate = value >= 0xd800 && value <= 0xdfff;
	if (value < smallest[length] || value > 0x10ffff || surrogate)
		return 0;
	*character = value;
	return length;
}

bool text_is_control(uint32_t character)
{
	return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
	       (character >= 0x2028 && character <= 0x202e) ||
	       (character >= 0x2066 && character <= 0x2069);
}

static size_t write_escaped_byte(FILE *out, char byte)
{
	if (byte == '\n' || byte == '\t') {
		(void)fputs(byte == '\n' ? "\\n" : "\\t", out);
		return 2;
	}
	(void)fprintf(out, "\\x%02x", (unsigned char)byte);
	return 4;
}

size_t text_write_escaped(FILE *out, const char *text)
{
	size_t written = 0;
	const char *pending = text;
	while (*text) {
		uint32_t character = 0;
		size_t length = text_decode(text, &character);
		if (length && !text_is_control(character)) {
			text += length;
			written++;
			continue;
		}
		(void)fwrite(pending, 1, (size_t)(text - pending), out);
		written += write_escaped_byte(out, *text);
		pending = ++text;
	}
	(void)fwrite(pending, 1, (size_t)(text - pending), out);
	return written;
}

const char *text_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

bool text_to_number(const char *text, uint64_t *out)
{
	uint64_t value = 0;
	if (!*text)
		return false;
	for (; *text; text++) {
		if (*text < '0' || *text > '9' || __builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, *text - '0', &value))
			return false;
	}
	*out = value;
	return true;
}

char *text_to_hex(const uint8_t *bytes, size_t size, char *out)
{
	static const char digits[] = "0123456789abcdef";
	for (size_t i = 0; i < size; i++) {
		out[2 * i] = digits[bytes[i] >> 4];
		out[2 * i + 1] = digits[bytes[i] & 15];
	}
	out[2 * size] = '\0';
	return out;
}
