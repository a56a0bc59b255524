/* The plugin's end of a log. When one is full these wait for the recorder, and once that is gone
 * they discard what they are given. */
#ifndef QEMU_PLUGIN_LOG_H
#define QEMU_PLUGIN_LOG_H

#include "qemu/plugin/plugin.h"

/* Takes a free one, as SHARED_LOG_CLAIMED. NULL if all stay in use. */
struct shared_log *log_claim(void);

/* Hands it to the recorder for good. */
void log_end(struct shared_log *log);

static inline uint32_t log_number(const struct shared_log *log)
{
	return (uint32_t)(log - plugin.arena->logs);
}

/* Raises `limit` above `written`, and now and then logs the time. The newest run is then final. */
void log_make_room(struct shared_log *log);

/* `written` must be below `limit`. */
static inline void log_put_run(struct shared_log *log, uint32_t word)
{
	uint64_t at = log->written;
	log->words[at % SHARED_LOG_WORDS] = word;
	SHARED_PUBLISH(log->written, at + 1);
}

static inline void log_run(struct shared_log *log, uint32_t word)
{
	if (__builtin_expect(log->written >= log->limit, 0))
		log_make_room(log);
	log_put_run(log, word);
}

/* The newest word if it is a run that may still be changed, or NULL. */
static inline uint32_t *log_open_run(struct shared_log *log)
{
	return log->written > log->settled ? &log->words[(log->written - 1) % SHARED_LOG_WORDS]
					   : NULL;
}

/* Makes the newest run final, so that the recorder takes it. */
static inline void log_settle(struct shared_log *log)
{
	SHARED_PUBLISH(log->settled, log->written);
}

/* Removes the open run. */
static inline void log_take_back(struct shared_log *log)
{
	SHARED_PUBLISH(log->written, log->written - 1);
	log->words[log->written % SHARED_LOG_WORDS] = 0;
	log_settle(log);
}

/* A record of `head`, then `tail`: together at most SHARED_RECORD_BYTES_MAX. */
void log_record(struct shared_log *log, unsigned kind, const void *head, size_t head_size,
		const void *tail, size_t tail_size);

/* The recorder gives it its position. A time of 0 means now. Its text is cut to fit. */
void log_event(struct shared_log *log, const struct trail_event *event);

/* Has the recorder look now, and not at its next round. */
static inline void log_wake_recorder(void)
{
	bell_ring(&plugin.arena->work);
}

/* Whether the recorder has died, or reads no more. */
bool log_is_abandoned(void);

#endif
