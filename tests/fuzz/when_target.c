#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "record/when.h"
#include "recorder_targets.h"

static bool is_sound(const struct when *when, const char *text)
{
	bool has_name = when->function[0] && strstr(text, when->function);
	switch (when->kind) {
	case WHEN_FUNCTION:
		return has_name;
	case WHEN_ADDRESS:
		return when->address;
	case WHEN_TIME:
		return when->nanoseconds;
	case WHEN_SIGNAL:
		return when->signal > 0 && when->signal <= SIGRTMAX && when->signal != SIGKILL &&
		       when->signal != SIGSTOP;
	case WHEN_SLOW_CALL:
		return has_name && !when->nanoseconds != !when->instructions;
	default:
		return !when->function[0];
	}
}

bool fuzz_when(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)data, size);
	promise(text);
	uint64_t amount = 0;
	promise(parse_size(text, &amount) == (amount != 0));
	amount = 0;
	promise(parse_duration(text, false, &amount) == (amount != 0));

	struct when when;
	struct trail_error *err = when_parse(text, &when);
	bool accepted = !err;
	promise(err ? trail_error_code(err) == TRAIL_ERROR_ARGUMENT : is_sound(&when, text));
	trail_error_destroy(err);
	return accepted;
}
