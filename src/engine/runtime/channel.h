/* The runtime's end of a channel: requests, the code ring and the log.
 *
 * Nothing here fails. Once the recorder is gone, or a thread has no channel to it, the same writes
 * go to memory that nobody reads, and the program runs on. */
#ifndef RUNTIME_CHANNEL_H
#define RUNTIME_CHANNEL_H

#include "engine/runtime/thread.h"

/* NULL if it can't be attached, or belongs to another recording. */
struct channel *channel_attach(int number);

/* Asks the recorder for a new one. NULL if there is none to be had. */
struct channel *channel_request(struct thread *thread, enum request_kind kind, int *number);

/* One that nobody reads. NULL if memory is short. */
struct channel *channel_make_private(void);

/* Tells the recorder, then lets go of it unless it holds the code ring. */
void channel_close(struct channel *channel, enum channel_state state);

void channel_keep_from_children(struct channel *channel);
void channel_use_code_ring(struct channel *channel);
void channel_release_code_ring(void);

/* Whether a thread's channel, or the one with the code ring, lies there. Needs the lock. */
bool channel_is_ours(uint64_t address);

bool channel_is_abandoned(struct channel *channel);

/* When it returns, any kick from the recorder has been sent, and there will be no more. */
void channel_refuse_kicks(struct channel *channel);

/* The thread fills in `request` first. Returns -EPIPE if the recorder is gone. */
int64_t channel_ask(struct channel *channel, enum request_kind kind);

/* Needs the lock. */
void channel_add_block(const struct code_record *record, const uint8_t *lengths,
		       const uint8_t *bytes);

/* Starts the calling thread's log, with its task record. */
void log_start(struct thread *thread, struct channel *channel);

/* Another thread can rename this one through /proc, so it looks now and then. */
void log_name_if_changed(struct thread *thread);

/* Does nothing without `--timing`. */
void log_clocks(struct thread *thread);

/* Hands the buffer over, waits for a free one, and moves the cursor there. */
void log_next_buffer(struct thread *thread);

void log_run(struct thread *thread, uint32_t word);
void log_record(struct thread *thread, enum record_kind kind, const void *fields, size_t size,
		const char *text);

/* The first gives room for a long record's bytes. Those that it does not count must be left 0. */
uint8_t *log_open_bulk(struct thread *thread, size_t most);
void log_close_bulk(struct thread *thread, enum record_kind kind, struct record_bulk bulk);

void log_gap(struct thread *thread, enum trail_gap_reason reason, const char *why);

/* The last item must be of that sort. */
void log_take_back_record(struct thread *thread);
void log_correct_run(struct thread *thread, uint32_t count);

/* The block that logged last, or a quiet one, was stopped after `count` instructions. */
struct block;
void log_stop_in_block(struct thread *thread, const struct block *block, uint32_t count);

#endif
