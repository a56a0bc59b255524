/* A made-up thread whose true times are known. Its log goes through the recorder's splitter and
 * timeline into a trail of one stream, which has flow but no code. */
#ifndef TESTS_RECORD_TIMED_MODEL_H
#define TESTS_RECORD_TIMED_MODEL_H

#include "trail/time_codec.h"

struct timed_model {
	struct bytes_out file;
	struct bytes_out truth; /* struct time_point, at each stamp, in order */
};

/* There is a reading of the clocks after about every 50 stamps, and at most one wait between two
 * readings. The counter's low 48 bits wrap early on. */
struct timed_model timed_model_create(uint64_t seed, size_t stamps);
void timed_model_release(struct timed_model *model);

void make_stamp(uint64_t cycles, uint32_t words[2]);

#endif
