#include "cli/time_view.h"

#include <inttypes.h>

#define SECOND 1000000000u

struct short_text time_text(uint64_t nanoseconds, bool estimated)
{
	struct short_text result;
	(void)snprintf(result.text, sizeof(result.text), "%s%.30s", estimated ? "~" : "",
		       format_duration(nanoseconds).text);
	return result;
}

struct short_text time_moment_text(struct trail_moment moment)
{
	char seconds[24];
	struct short_text result;
	(void)snprintf(seconds, sizeof(seconds), "%s%" PRIu64, moment.measured ? "" : "~",
		       moment.time / SECOND);
	(void)snprintf(result.text, sizeof(result.text), "%4s.%09" PRIu64, seconds,
		       moment.time % SECOND);
	return result;
}

void time_print(FILE *out, enum style style, struct duration duration)
{
	print_styled(out, style, "%s", time_text(duration.time, duration.estimated).text);
	if (duration.off_cpu)
		print_styled(out, style, ", %s off CPU",
			     time_text(duration.off_cpu, duration.estimated).text);
}

void time_put(struct json_writer *json, const char *key, struct duration duration, bool timed)
{
	json_open_object(json, key);
	json_put_unsigned(json, "ns", duration.time);
	if (timed)
		json_put_unsigned(json, "off_cpu_ns", duration.off_cpu);
	else
		json_put_null(json, "off_cpu_ns");
	json_put_bool(json, "estimated", duration.estimated);
	json_close_object(json);
}
