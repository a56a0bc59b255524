#include "analysis/expression.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "symbols/members.h"

#define POINTER_BYTES 8u

static bool parse_number(const char *text, uint64_t *out)
{
	char *end;
	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*out = strtoull(text, &end, tolower((unsigned char)text[1]) == 'x' ? 16 : 10);
	return !*end && !errno;
}

/* Cuts a number off the end, if one follows that mark. */
static bool take_suffix(char *text, char mark, uint64_t *out)
{
	char *at = strrchr(text, mark);
	uint64_t number;
	if (!at || !parse_number(at + 1, &number))
		return false;
	*at = '\0';
	*out = number;
	return true;
}

struct trail_error *expression_parse(const char *text, struct expression *out)
{
	struct expression parsed = {.is_pointer = *text == '*'};
	char *name = parsed.name;
	size_t length = strlen(text + parsed.is_pointer);
	if (length >= sizeof(parsed.name))
		return error_new(TRAIL_ERROR_ARGUMENT, "an expression has at most %zu bytes",
				 sizeof(parsed.name) - 1);
	memcpy(name, text + parsed.is_pointer, length);
	if (take_suffix(name, ':', &parsed.size) && (!parsed.size || parsed.size > WATCH_BYTES_MAX))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "the size in '%s' must be from 1 to %u bytes", text,
				 WATCH_BYTES_MAX);
	if (!take_suffix(name, '+', &parsed.offset) && take_suffix(name, '-', &parsed.offset))
		parsed.offset = -parsed.offset;

	uint64_t address;
	if (parse_number(name, &address)) {
		parsed.offset += address;
		parsed.is_pointer = false;
		*name = '\0';
	} else if (!*name || isdigit((unsigned char)*name) || *name == '*') {
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "'%s' is not an address (0x4040a0:4), a variable (table+16:8), a "
				 "register (rax) or what one points to (*rdi+8)",
				 text);
	}
	*out = parsed;
	return NULL;
}

static struct trail_error *read_word(struct trail_replay *replay, struct location location,
				     struct trail_position at, uint64_t *out)
{
	struct moment moment;
	*out = 0;
	location.size = location.size < POINTER_BYTES ? location.size : POINTER_BYTES;
	struct trail_error *err = moment_at(replay, at, false, &moment);
	return err ? err : location_read(replay, location, moment, out);
}

struct reading {
	struct trail_replay *replay;
	struct trail_position at;
};

static struct trail_error *read_pointer(void *context, uint64_t address, uint64_t *out)
{
	const struct reading *reading = context;
	struct location location = {.address = address, .size = POINTER_BYTES};
	return read_word(reading->replay, location, reading->at, out);
}

/* A file's name comes before a colon, and a compiler may end a static's with `.0`. */
static const char *find_members(const char *name)
{
	const char *at = strrchr(name, ':') ? strrchr(name, ':') : name;
	while (*at && *at != '[' && *at != '-' && (*at != '.' || isdigit((unsigned char)at[1])))
		at++;
	return at;
}

static struct trail_error *locate_variable(const char *name, struct trail_replay *replay,
					   struct symbols *symbols, struct trail_position at,
					   struct location *out)
{
	const char *members = find_members(name);
	AUTO_FREE char *whole = strndup(name, (size_t)(members - name));
	if (!whole)
		return error_no_memory();
	struct reading reading = {replay, at};
	struct variable variable;
	uint64_t base = 0, slot = 0;
	struct trail_error *err = variable_find(symbols, at, whole, &variable);
	if (err)
		return err;
	if (variable.is_thread_local)
		err = read_word(replay, (struct location){true, TRAIL_FS_BASE, 0, POINTER_BYTES},
				at, &base);
	if (!err && variable.is_thread_local && variable.tls_slot)
		err = read_pointer(&reading, variable.tls_slot, &slot);
	struct member_walk walk = {variable.address + base + slot, variable.size, read_pointer,
				   &reading};
	if (!err && *members)
		err = member_find(symbols, &variable, members, &walk);
	*out = (struct location){.address = walk.address,
				 .size = walk.size < UINT32_MAX ? (uint32_t)walk.size : UINT32_MAX};
	return err;
}

/* A variable may well be called `si` or `k1`, and hardly `rax`. */
static struct trail_error *locate_name(const char *name, struct trail_replay *replay,
				       struct symbols *symbols, struct trail_position at,
				       struct location *out)
{
	struct isa_slice slice;
	bool has_sign = *name == '$' || *name == '%';
	bool is_register = isa_slice_parse(name + has_sign, &slice);
	if (!is_register && (has_sign || !strcmp(name, "rip") || !strcmp(name, "eflags")))
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"%s is not a general, vector or mask register, such as rax, xmm0 or k1",
			name);
	if (!is_register || strlen(name) == 2) {
		struct trail_error *err = locate_variable(name, replay, symbols, at, out);
		if (!err || !is_register)
			return err;
		trail_error_destroy(err);
	}
	*out = location_of_slice(slice);
	return NULL;
}

static struct trail_error *narrow(const struct expression *expression, struct location *location)
{
	uint64_t rest =
		expression->offset < location->size ? location->size - expression->offset : 0;
	uint64_t size = expression->size;
	if (!size)
		size = rest && (!expression->offset || rest < POINTER_BYTES) ? rest : POINTER_BYTES;
	if (location->is_register && size > rest)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s has %" PRIu32
				 " bytes; for the memory that it points to, write *%s",
				 expression->name, location->size, expression->name);
	if (size > WATCH_BYTES_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s has %" PRIu64
				 " bytes, and the limit is %u; name a part, as in %s+16:8",
				 expression->name, size, WATCH_BYTES_MAX, expression->name);
	location->address += expression->offset;
	location->size = (uint32_t)size;
	return NULL;
}

struct trail_error *expression_locate(const struct expression *expression,
				      struct trail_replay *replay, struct symbols *symbols,
				      struct trail_position at, struct location *out)
{
	struct location location = {0};
	struct trail_error *err =
		*expression->name ? locate_name(expression->name, replay, symbols, at, &location)
				  : NULL;
	if (!err && expression->is_pointer) {
		uint64_t address;
		err = read_word(replay, location, at, &address);
		location = (struct location){.address = address};
	}
	err = err ? err : narrow(expression, &location);
	if (!err)
		*out = location;
	return err;
}
