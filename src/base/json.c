#include "base/json.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

/* Values down to this depth get a line each, which suits both people and line-based tools. */
enum {
	LINE_DEPTH = 2
};

static void write_string(FILE *out, const char *text)
{
	const char *pending = text;
	(void)putc('"', out);
	while (*text) {
		uint32_t character = 0xfffd;
		size_t length = text_decode(text, &character);
		bool quoted = character == '"' || character == '\\';
		if (length && !quoted && !text_is_control(character)) {
			text += length;
			continue;
		}
		(void)fwrite(pending, 1, (size_t)(text - pending), out);
		(void)fprintf(out, quoted ? "\\%c" : "\\u%04x", character);
		text += length ? length : 1;
		pending = text;
	}
	(void)fwrite(pending, 1, (size_t)(text - pending), out);
	(void)putc('"', out);
}

static unsigned line_depth(const struct json_writer *json)
{
	return json->is_one_line ? 0 : LINE_DEPTH;
}

static void start_line(const struct json_writer *json)
{
	(void)fwrite("\n    ", 1, 1 + (size_t)json->depth * 2, json->out);
}

static void start_value(struct json_writer *json, const char *key)
{
	if (json->needs_comma)
		(void)fputs(json->depth > line_depth(json) ? ", " : ",", json->out);
	if (json->depth > 0 && json->depth <= line_depth(json))
		start_line(json);
	if (key) {
		write_string(json->out, key);
		(void)fputs(": ", json->out);
	}
	json->needs_comma = true;
}

static void open_value(struct json_writer *json, const char *key, char bracket)
{
	start_value(json, key);
	(void)putc(bracket, json->out);
	json->depth++;
	json->needs_comma = false;
}

static void close_value(struct json_writer *json, char bracket)
{
	json->depth--;
	if (json->needs_comma && json->depth < line_depth(json))
		start_line(json);
	(void)putc(bracket, json->out);
	json->needs_comma = json->depth > 0;
	if (json->depth == 0)
		(void)putc('\n', json->out);
}

void json_open_object(struct json_writer *json, const char *key)
{
	open_value(json, key, '{');
}

void json_close_object(struct json_writer *json)
{
	close_value(json, '}');
}

void json_open_array(struct json_writer *json, const char *key)
{
	open_value(json, key, '[');
}

void json_close_array(struct json_writer *json)
{
	close_value(json, ']');
}

static void put_literal(struct json_writer *json, const char *key, const char *literal)
{
	start_value(json, key);
	(void)fputs(literal, json->out);
}

void json_put_string(struct json_writer *json, const char *key, const char *text)
{
	if (!text) {
		json_put_null(json, key);
		return;
	}
	start_value(json, key);
	write_string(json->out, text);
}

void json_put_unsigned(struct json_writer *json, const char *key, uint64_t value)
{
	start_value(json, key);
	(void)fprintf(json->out, "%" PRIu64, value);
}

void json_put_signed(struct json_writer *json, const char *key, int64_t value)
{
	start_value(json, key);
	(void)fprintf(json->out, "%" PRId64, value);
}

void json_put_real(struct json_writer *json, const char *key, double value)
{
	if (!isfinite(value)) {
		json_put_null(json, key);
		return;
	}
	start_value(json, key);
	(void)fprintf(json->out, "%.15g", value);
}

void json_put_bool(struct json_writer *json, const char *key, bool value)
{
	put_literal(json, key, value ? "true" : "false");
}

void json_put_null(struct json_writer *json, const char *key)
{
	put_literal(json, key, "null");
}

void json_put_address(struct json_writer *json, const char *key, uint64_t address)
{
	start_value(json, key);
	(void)fprintf(json->out, "\"0x%" PRIx64 "\"", address);
}

void json_put_position(struct json_writer *json, const char *key, struct trail_position position)
{
	start_value(json, key);
	(void)fprintf(json->out, "\"%" PRIu32 ":%" PRIu64 "\"", position.stream, position.index);
}
