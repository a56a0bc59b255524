/* Numbers for people. */
#include <backtrail/trail.h>
#include <inttypes.h>

#include "cli/terminal.h"
#include "isa/linux.h"

struct short_text format_count(uint64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	struct short_text result = {""};
	char *next = result.text;
	for (int i = 0; i < length; i++) {
		if (i > 0 && (length - i) % 3 == 0)
			*next++ = ',';
		*next++ = digits[i];
	}
	return result;
}

/* Each of the `units` is a thousand of the one before. */
static struct short_text format_scaled(uint64_t amount, const char *const *units)
{
	double value = (double)amount;
	size_t unit = 0;
	for (; value >= 999.95 && units[unit + 1]; unit++)
		value /= 1000;
	struct short_text result;
	(void)snprintf(result.text, sizeof(result.text), "%.*f %s", unit > 0, value, units[unit]);
	return result;
}

struct short_text format_size(uint64_t bytes)
{
	static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", NULL};
	return format_scaled(bytes, units);
}

struct short_text format_duration(uint64_t nanoseconds)
{
	static const char *const units[] = {"ns", "us", "ms", "s", NULL};
	return format_scaled(nanoseconds, units);
}

struct short_text format_position(struct trail_position position)
{
	struct short_text result;
	trail_position_format(position, result.text);
	return result;
}

struct short_text format_signal(int number)
{
	const char *name = linux_signal_name(number);
	struct short_text result;
	if (name)
		(void)snprintf(result.text, sizeof(result.text), "%s", name);
	else
		(void)snprintf(result.text, sizeof(result.text), "signal %d", number);
	return result;
}

const char *format_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
