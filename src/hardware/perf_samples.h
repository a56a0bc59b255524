/* perf's samples as a trail's. With no trace, it also writes a stream for each sampled thread. */
#ifndef HARDWARE_PERF_SAMPLES_H
#define HARDWARE_PERF_SAMPLES_H

#include "hardware/perf_tasks.h"

struct perf_samples;

struct trail_error *perf_samples_create(struct perf_world *world, bool writes_streams,
					struct perf_samples **out);

/* Accepts NULL. */
void perf_samples_destroy(struct perf_samples *samples);

/* Takes SAMPLE, LOST or LOST_SAMPLES. */
struct trail_error *perf_samples_take(struct perf_samples *samples,
				      const struct perf_record *record);

/* For a thread that has a new name, program or mapping. */
struct trail_error *perf_samples_note_change(struct perf_samples *samples,
					     struct perf_thread *thread);

struct trail_error *perf_samples_add_event(struct perf_samples *samples, struct perf_thread *thread,
					   struct trail_event event);

struct trail_error *perf_samples_flush(struct perf_samples *samples);
struct trail_error *perf_samples_finish(struct perf_samples *samples);

/* Whether the event is one that takes samples. */
bool perf_event_is_sampled(const struct perf_event *event);

#endif
