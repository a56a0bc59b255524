/* Reads a channel's log into a stream. The program may have overwritten any of it. */
#ifndef RECORD_LOG_READER_H
#define RECORD_LOG_READER_H

#include "record/gate.h"
#include "record/kept_files.h"
#include "record/stream.h"
#include "record/task_filter.h"

/* What is known of the thread, which decides how much of the log's end can be trusted. */
enum log_end {
	LOG_END_UNREAD,	 /* leave the buffer that is being filled */
	LOG_END_GROWING, /* it runs on, so the last item may still change */
	LOG_END_FINAL,	 /* it waits for us, or has finished */
	LOG_END_KILLED,	 /* it may not have got as far as its last run says */
};

struct log_reader;

/* What a log can hold that concerns more than its stream. */
struct log_listener {
	void (*lost_child)(struct log_reader *reader, struct record_task task);
	void (*probe)(struct log_reader *reader, struct record_probe probe);
	void (*control)(struct log_reader *reader, uint32_t action, const char *text);
	void (*event)(struct log_reader *reader, const struct trail_event *event);
	void (*snapshot)(struct log_reader *reader);
	void (*end_of_state)(struct log_reader *reader, const char *why);
};

struct log_reader {
	struct channel *channel;
	struct stream *stream;
	uint64_t epoch;		  /* the monotonic clock when the recording began */
	bool discards;		  /* full buffers, unread */
	bool returns_memory;	  /* there are too many threads to leave each its buffers */
	struct trail_event start; /* waits for the first record's time, unless its kind is 0 */
	const struct log_listener *listener;
	struct task_filter *filter;
	struct kept_files *files; /* NULL without `--state` */
	struct file_part file_part;
	struct gate gate;
	bool snapshot_follows_run; /* so that a trigger's function has begun in it */

	uint64_t first_time; /* of its records, by the monotonic clock */
	uint64_t latest_time;
	uint64_t buffers_drained;
	size_t offset; /* in the next buffer */
	struct task task;
	bool is_chosen;
	bool in_filtered_gap;
	bool keeps_call;
	struct record_syscall call; /* the latest */
	bool has_exited;
	bool ends_in_gap;
	struct record_exit exit;
};

void log_reader_drain(struct log_reader *reader, enum log_end end);

/* Whether what it reads next is kept. */
bool log_reader_keeps(const struct log_reader *reader);

/* Whether the thread has logged anything that LOG_END_GROWING would read. */
bool log_reader_has_news(const struct log_reader *reader);

#endif
