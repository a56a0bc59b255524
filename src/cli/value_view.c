#include "cli/value_view.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "cli/terminal.h"

/* What comes after the value and its members. */
static const struct value *after(const struct value *value)
{
	for (size_t left = 1; left > 0; left--)
		left += value++->members;
	return value;
}

static void print_string(FILE *out, const struct value *value)
{
	char quoted[2 * VALUE_STRING_MAX + 1];
	size_t size = 0;
	for (const char *at = value->text; *at; at++) {
		if (*at == '"' || *at == '\\')
			quoted[size++] = '\\';
		quoted[size++] = *at;
	}
	quoted[size] = '\0';
	print_styled(out, STYLE_PLAIN, "\"%s\"%s", quoted, value->is_cut ? "..." : "");
}

void value_print_members(FILE *out, const struct value *value)
{
	const struct value *member = value + 1;
	for (uint32_t i = 0; i < value->members; i++, member = after(member)) {
		print_styled(out, STYLE_FAINT, "%s%s%s", i ? ", " : "",
			     member->name ? member->name : "", member->name ? "=" : "");
		value_print(out, member);
	}
	if (value->is_cut)
		print_styled(out, STYLE_FAINT, "%s...", value->members ? ", " : "");
}

void value_print(FILE *out, const struct value *value)
{
	switch (value->kind) {
	case VALUE_UNKNOWN:
		print_styled(out, STYLE_FAINT, "?");
		break;
	case VALUE_CHARACTER:
		if (value->bits >= ' ' && value->bits <= '~')
			print_styled(out, STYLE_PLAIN, "'%c'", (char)value->bits);
		else
			print_styled(out, STYLE_PLAIN, "'\\x%02x'", (uint8_t)value->bits);
		break;
	case VALUE_SIGNED:
		print_styled(out, STYLE_PLAIN, "%" PRId64, (int64_t)value->bits);
		break;
	case VALUE_UNSIGNED:
		print_styled(out, STYLE_PLAIN, "%" PRIu64, value->bits);
		break;
	case VALUE_BOOL:
		print_styled(out, STYLE_PLAIN, "%s", value->bits ? "true" : "false");
		break;
	case VALUE_ENUM:
	case VALUE_REAL:
		print_styled(out, STYLE_PLAIN, "%s", value->text);
		break;
	case VALUE_POINTER:
		print_styled(out, STYLE_PLAIN, "0x%" PRIx64, value->bits);
		break;
	case VALUE_STRING:
		print_styled(out, STYLE_FAINT, "0x%" PRIx64 " ", value->bits);
		print_string(out, value);
		break;
	case VALUE_STRUCT:
	case VALUE_ARRAY:
		print_styled(out, STYLE_FAINT, "{");
		value_print_members(out, value);
		print_styled(out, STYLE_FAINT, "}");
		break;
	case VALUE_RAW:
		print_styled(out, STYLE_FAINT, "? (%s 0x%" PRIx64 ")", value->name, value->bits);
		break;
	}
}

void value_put_members(struct json_writer *json, const char *key, const struct value *value)
{
	json_open_array(json, key);
	const struct value *member = value + 1;
	for (uint32_t i = 0; i < value->members; i++, member = after(member))
		value_put(json, NULL, member);
	json_close_array(json);
}

void value_put(struct json_writer *json, const char *key, const struct value *value)
{
	static const char *const kinds[] = {
		[VALUE_UNKNOWN] = "unknown",  [VALUE_SIGNED] = "integer",
		[VALUE_UNSIGNED] = "integer", [VALUE_CHARACTER] = "char",
		[VALUE_BOOL] = "bool",	      [VALUE_ENUM] = "enum",
		[VALUE_REAL] = "real",	      [VALUE_POINTER] = "pointer",
		[VALUE_STRING] = "string",    [VALUE_STRUCT] = "struct",
		[VALUE_ARRAY] = "array",      [VALUE_RAW] = "register",
	};
	enum value_kind kind = value->kind;
	json_open_object(json, key);
	if (value->name)
		json_put_string(json, "name", value->name);
	json_put_string(json, "kind", kinds[kind]);
	if (kind == VALUE_SIGNED || kind == VALUE_CHARACTER || kind == VALUE_ENUM)
		json_put_signed(json, "value", (int64_t)value->bits);
	else if (kind == VALUE_UNSIGNED)
		json_put_unsigned(json, "value", value->bits);
	else if (kind == VALUE_BOOL)
		json_put_bool(json, "value", value->bits);
	else if (kind == VALUE_POINTER || kind == VALUE_STRING || kind == VALUE_RAW)
		json_put_address(json, "value", value->bits);
	else if (kind == VALUE_STRUCT || kind == VALUE_ARRAY)
		value_put_members(json, "members", value);
	/* JSON's numbers have no infinity, no NaN and too few digits, so a real is text. */
	if (value->text)
		json_put_string(json, kind == VALUE_REAL ? "value" : "text", value->text);
	if (value->is_cut)
		json_put_bool(json, "cut", true);
	json_close_object(json);
}

static size_t kept_size(const struct history_access *access)
{
	return MIN(access->range.size, (uint64_t)HISTORY_BYTES_MAX);
}

static void print_side(FILE *out, const struct history_access *access, const char *arrow,
		       const uint8_t *bytes)
{
	char hex[2 * HISTORY_BYTES_MAX + 1];
	uint64_t number = 0;
	size_t size = kept_size(access);
	print_styled(out, STYLE_FAINT, "%s", arrow);
	if (!bytes) {
		print_styled(out, STYLE_FAINT, "?");
	} else if (size <= sizeof(number) && (size & (size - 1)) == 0 &&
		   (!access->range.element || access->range.element == size)) {
		memcpy(&number, bytes, size);
		print_styled(out, STYLE_PLAIN, "0x%0*" PRIx64, 2 * (int)size, number);
	} else {
		print_styled(out, STYLE_PLAIN, "%s%s (%s%s bytes)", text_to_hex(bytes, size, hex),
			     size < access->range.size ? "..." : "",
			     access->range.flags & ACCESS_AT_MOST ? "at most " : "",
			     format_count(access->range.size).text);
	}
}

void access_print(FILE *out, const struct history_access *access)
{
	print_styled(out, STYLE_SOURCE, "[0x%" PRIx64 "]", access->range.address);
	if (access->range.flags & ACCESS_READ)
		print_side(out, access, " -> ", access->has_loaded ? access->loaded : NULL);
	if (access->range.flags & ACCESS_WRITE)
		print_side(out, access, " <- ", access->has_stored ? access->stored : NULL);
}

void access_put(struct json_writer *json, const struct history_access *access)
{
	char hex[2 * HISTORY_BYTES_MAX + 1];
	size_t size = kept_size(access);
	json_open_object(json, NULL);
	json_put_address(json, "address", access->range.address);
	json_put_unsigned(json, "size", access->range.size);
	if (access->range.flags & ACCESS_AT_MOST)
		json_put_bool(json, "at_most", true);
	if (access->range.flags & ACCESS_READ)
		json_put_string(json, "read",
				access->has_loaded ? text_to_hex(access->loaded, size, hex) : NULL);
	if (access->range.flags & ACCESS_WRITE)
		json_put_string(json, "written",
				access->has_stored ? text_to_hex(access->stored, size, hex) : NULL);
	json_close_object(json);
}
