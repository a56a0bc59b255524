/* Times the changes of a stack, in order. docs/timing.md says what they are charged with. */
#ifndef ANALYSIS_STOPWATCH_H
#define ANALYSIS_STOPWATCH_H

#include "analysis/stack.h"
#include "trail/clock.h"

/* As a reading, how far a stream has got: `instructions` is its position. Sums wrap. */
struct cost {
	uint64_t instructions;
	uint64_t time;
	uint64_t off_cpu;
};

static inline struct cost cost_plus(struct cost a, struct cost b)
{
	return (struct cost){a.instructions + b.instructions, a.time + b.time,
			     a.off_cpu + b.off_cpu};
}

static inline struct cost cost_minus(struct cost a, struct cost b)
{
	return (struct cost){a.instructions - b.instructions, a.time - b.time,
			     a.off_cpu - b.off_cpu};
}

/* Nanoseconds. */
struct duration {
	uint64_t time;
	uint64_t off_cpu; /* the part of it that was not work */
	bool estimated;
};

/* Rounding can leave a sum just below zero, or a part just above its whole. */
static inline struct duration duration_of(struct cost cost, bool estimated)
{
	uint64_t time = (int64_t)cost.time < 0 ? 0 : cost.time;
	uint64_t off_cpu = (int64_t)cost.off_cpu < 0 ? 0 : cost.off_cpu;
	return (struct duration){time, off_cpu < time ? off_cpu : time, estimated};
}

/* Set the first three members and zero the rest. */
struct stopwatch {
	struct trail_clock *clock;
	void (*fail)(void *context, struct trail_error *error); /* takes it; it may be damage */
	void *context;

	uint32_t stream;
	struct clock_interval interval;
	struct cost now;
	bool measured;
	bool arrived; /* `now` is when the stream got to its position, not when it went on */
};

/* Forgets the latest reading. */
void stopwatch_start(struct stopwatch *watch, uint32_t stream);

void stopwatch_find_interval(struct stopwatch *watch, uint64_t position);

/* Sets `now` and `measured`. */
static inline __attribute__((always_inline)) void stopwatch_move(struct stopwatch *watch,
								 uint64_t position)
{
	if (position == watch->now.instructions)
		return;
	if (position - watch->interval.start.position >= watch->interval.length)
		stopwatch_find_interval(watch, position);
	struct trail_moment moment = clock_interval_read(&watch->interval, position);
	watch->now = (struct cost){position, moment.time, moment.off_cpu};
	watch->measured = moment.measured;
}

/* The same, for a change to a frame that has these flags and began at `entered`. */
void stopwatch_move_for(struct stopwatch *watch, enum stack_change change, uint64_t flags,
			uint64_t entered, uint64_t position);

/* What so many instructions cost at the pace of the interval that was read last. */
static inline struct cost stopwatch_estimate(const struct stopwatch *watch, uint64_t instructions)
{
	return (struct cost){instructions, clock_scale(instructions, watch->interval.pace),
			     clock_scale(instructions, watch->interval.off_cpu_pace)};
}

#endif
