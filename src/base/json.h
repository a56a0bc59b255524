/* Writes JSON as it goes, so that memory stays flat however long the output is. Each function
 * takes the member's key, or NULL inside an array and at the top. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include <backtrail/event.h>
#include <stdio.h>

/* Start with {.out = file}. Closing the outermost value ends the line. */
struct json_writer {
	FILE *out;
	unsigned depth;
	bool needs_comma;
	bool is_one_line; /* for streams of values */
};

void json_open_object(struct json_writer *json, const char *key);
void json_close_object(struct json_writer *json);
void json_open_array(struct json_writer *json, const char *key);
void json_close_array(struct json_writer *json);

/* Bytes that are not UTF-8 become U+FFFD. NULL becomes null. */
void json_put_string(struct json_writer *json, const char *key, const char *text);
void json_put_unsigned(struct json_writer *json, const char *key, uint64_t value);
void json_put_signed(struct json_writer *json, const char *key, int64_t value);
void json_put_real(struct json_writer *json, const char *key, double value);
void json_put_bool(struct json_writer *json, const char *key, bool value);
void json_put_null(struct json_writer *json, const char *key);

/* As strings: "0x401000" and "1:2345". */
void json_put_address(struct json_writer *json, const char *key, uint64_t address);
void json_put_position(struct json_writer *json, const char *key, struct trail_position position);

#endif
