/* Fuzz targets for what the recorder parses. Each aborts if a promise is broken, and returns
 * whether the input was accepted. */
#ifndef FUZZ_RECORDER_TARGETS_H
#define FUZZ_RECORDER_TARGETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

bool fuzz_when(const uint8_t *data, size_t size);
bool fuzz_mappings(const uint8_t *data, size_t size);
bool fuzz_exec_plan(const uint8_t *data, size_t size);

/* The input is this, then what the code ring holds, then the log. */
struct channel_input {
	uint8_t options;
	uint8_t before_wrap; /* how many of the code's bytes come before the ring's end */
	uint16_t code_size;
};

enum channel_option {
	CHANNEL_INPUT_TIMED = 1,
	CHANNEL_INPUT_KILLED = 2,
	CHANNEL_INPUT_STOPPED = 4,
	CHANNEL_INPUT_STATE = 8,
};

bool fuzz_channel(const uint8_t *data, size_t size);

/* The same, for a caller that reads the trail at `path`. Returns the recording's failure. */
struct trail_error *channel_record(const uint8_t *data, size_t size, const char *path);

static inline void promise(bool is_kept)
{
	if (!is_kept)
		abort();
}

#endif
