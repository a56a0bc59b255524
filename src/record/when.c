#include "record/when.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "isa/linux.h"

#define DIGITS "0123456789"
#define SECOND 1e9
#define QUANTITY_MAX 4e18

struct unit {
	const char *name;
	double scale;
};

static bool parse_quantity(const char *text, const struct unit *units, uint64_t *out)
{
	size_t length = strspn(text, DIGITS);
	if (text[length] == '.')
		length += 1 + strspn(text + length + 1, DIGITS);
	for (; length && units->name; units++) {
		double value = strtod(text, NULL) * units->scale;
		if (strcasecmp(text + length, units->name) == 0 && value >= 1 &&
		    value <= QUANTITY_MAX) {
			*out = (uint64_t)(value + 0.5);
			return true;
		}
	}
	return false;
}

bool parse_duration(const char *text, bool needs_unit, uint64_t *nanoseconds)
{
	static const struct unit units[] = {
		{"", SECOND},	      {"ns", 1},     {"us", 1e3},	 {"\u00b5s", 1e3},
		{"ms", 1e6},	      {"s", SECOND}, {"m", 60 * SECOND}, {"min", 60 * SECOND},
		{"h", 3600 * SECOND}, {0},
	};
	return parse_quantity(text, units + needs_unit, nanoseconds);
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{"", 1},	 {"b", 1},	 {"k", 0x1p10},	  {"kb", 0x1p10},
		{"kib", 0x1p10}, {"m", 0x1p20},	 {"mb", 0x1p20},  {"mib", 0x1p20},
		{"g", 0x1p30},	 {"gb", 0x1p30}, {"gib", 0x1p30}, {0},
	};
	return parse_quantity(text, units, bytes);
}

static bool take_prefix(const char **text, const char *prefix)
{
	bool has_it = strncmp(*text, prefix, strlen(prefix)) == 0;
	*text += has_it ? strlen(prefix) : 0;
	return has_it;
}

static int signal_named(const char *name)
{
	uint64_t number;
	if (text_to_number(name, &number))
		return number <= (uint64_t)SIGRTMAX ? (int)number : 0;
	name += strncasecmp(name, "SIG", 3) == 0 ? 3 : 0;
	for (int signal = 1; signal <= SIGSYS; signal++) {
		if (strcasecmp(name, linux_signal_name(signal) + 3) == 0)
			return signal;
	}
	return 0;
}

static struct trail_error *parse_signal(const char *name, struct when *when)
{
	when->kind = WHEN_SIGNAL;
	when->signal = signal_named(name);
	if (!when->signal)
		return error_new(TRAIL_ERROR_ARGUMENT, "there is no such signal; try SIGUSR1");
	if (when->signal == SIGKILL || when->signal == SIGSTOP)
		return error_new(TRAIL_ERROR_ARGUMENT, "that signal can't be caught; try SIGUSR1");
	return NULL;
}

static struct trail_error *set_function(struct when *when, const char *name, size_t length)
{
	if (length == 0 || length >= WHEN_NAME_BYTES)
		return error_new(TRAIL_ERROR_ARGUMENT, "a function's name takes 1 to %d bytes",
				 WHEN_NAME_BYTES - 1);
	memcpy(when->function, name, length);
	return NULL;
}

static struct trail_error *parse_slow_call(const char *text, struct when *when)
{
	const char *colon = strrchr(text, ':');
	when->kind = WHEN_SLOW_CALL;
	if (!colon || !(parse_duration(colon + 1, true, &when->nanoseconds) ||
			(text_to_number(colon + 1, &when->instructions) && when->instructions)))
		return error_new(TRAIL_ERROR_ARGUMENT, "write slow:FUNCTION:10ms for a time, or "
						       "slow:FUNCTION:50000 for instructions");
	return set_function(when, text, (size_t)(colon - text));
}

static struct trail_error *parse_address(struct when *when)
{
	const char *digits = when->function + 2;
	errno = 0;
	when->kind = WHEN_ADDRESS;
	when->address = strtoull(digits, NULL, 16);
	if (errno || !when->address || digits[strspn(digits, DIGITS "abcdefABCDEF")])
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "an address is 0x and up to 16 hex digits, and is not 0");
	return NULL;
}

/* A C++ name may hold a # of its own, as in {lambda()#1}, but never ends in a digit after it. */
static struct trail_error *parse_place(const char *text, bool is_function, struct when *when)
{
	const char *hash = strrchr(text, '#');
	size_t length = strlen(text);
	if (hash && (isalnum((unsigned char)text[length - 1]) || !hash[1]) && !strchr(hash, '}')) {
		if (!text_to_number(hash + 1, &when->nth) || !when->nth)
			return error_new(TRAIL_ERROR_ARGUMENT, "calls count from 1, as in name#3");
		length = (size_t)(hash - text);
	}
	when->kind = WHEN_FUNCTION;
	struct trail_error *err = set_function(when, text, length);
	if (err || is_function)
		return err;
	if (strncasecmp(text, "0x", 2) == 0)
		return parse_address(when);
	if (strchr(DIGITS "-.", text[0]))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "a time needs a unit, as in 2s or 50ms, and an address needs 0x");
	return NULL;
}

static struct trail_error *parse(const char *text, struct when *when)
{
	if (strcmp(text, "crash") == 0)
		when->kind = WHEN_CRASH;
	else if (strcmp(text, "exit") == 0)
		when->kind = WHEN_EXIT;
	else if (strcmp(text, "manual") == 0)
		when->kind = WHEN_MANUAL;
	else if (parse_duration(text, true, &when->nanoseconds))
		when->kind = WHEN_TIME;
	else if (take_prefix(&text, "signal:") || strncmp(text, "SIG", 3) == 0)
		return parse_signal(text, when);
	else if (take_prefix(&text, "slow:"))
		return parse_slow_call(text, when);
	else {
		bool is_function = take_prefix(&text, "function:");
		return parse_place(text, is_function, when);
	}
	return NULL;
}

struct trail_error *when_parse(const char *text, struct when *out)
{
	struct when when = {0};
	struct trail_error *err = parse(text, &when);
	if (!err)
		*out = when;
	return err;
}
