/* Merges the state of an image's threads into the one order in which things happened. A schedule
 * is only a few numbers for each thread, so a checkpoint keeps a copy. */
#ifndef REPLAY_SCHEDULE_H
#define REPLAY_SCHEDULE_H

#include "replay/images.h"

#define ENTRY_CHUNKS_KEPT 32
#define ENTRY_SHORTCUTS 256

struct entry_place {
	uint32_t chunk; /* among the thread's */
	uint32_t offset;
	uint64_t index; /* of the entry before, in that chunk */
};

/* A thread that only computes leaves chunk after chunk of STATE_PROGRESS, which every look at its
 * next entry would read again. */
struct entry_shortcut {
	const struct image_thread *thread;
	struct entry_place from;
	struct entry_place to;
};

/* The state chunks that were read last. Zero it before first use. */
struct entry_cache {
	struct {
		const struct chunk *chunk;
		uint8_t *payload;
		uint64_t used_at;
	} items[ENTRY_CHUNKS_KEPT];
	uint64_t uses;
	size_t latest;
	struct entry_shortcut shortcuts[ENTRY_SHORTCUTS];
};

void entry_cache_release(struct entry_cache *cache);

enum thread_phase {
	THREAD_UNBORN,
	THREAD_LIVING,
	THREAD_GONE,
};

struct thread_place {
	struct entry_place next;
	uint64_t index;	    /* how far it has run */
	uint64_t next_turn; /* while it waits; 0 if it gets no more */
	uint32_t slot;	    /* in the machine, once it lives */
	uint8_t phase;
	bool has_left; /* it may still live, blocked until its process ends */
};

struct schedule {
	const struct replay_image *image;
	struct thread_place *threads;
	size_t current; /* `image->thread_count` if it is nobody's turn */
	uint64_t turn;
	uint64_t clock;	  /* instructions so far, in all its threads */
	uint64_t entries; /* likewise */
	bool has_just_run;
	bool has_ended;
};

enum step_kind {
	STEP_SWITCH, /* to `thread` */
	STEP_RUN,
	STEP_ENTRY,
	STEP_LEAVE, /* the thread runs no more */
	STEP_END,   /* `entry` is STATE_END if that is why */
};

struct step {
	enum step_kind kind;
	size_t thread;
	uint64_t count;		  /* STEP_RUN; the caller may lower it */
	bool ends_by_itself;	  /* STEP_RUN: at a system call or an observed instruction */
	bool has_exited;	  /* STEP_LEAVE: by itself, and not with its process */
	struct state_entry entry; /* its data lasts until the next peek */
	struct entry_place after;
};

struct trail_error *schedule_start(const struct trail *trail, struct entry_cache *cache,
				   const struct replay_image *image, struct schedule *out);
struct trail_error *schedule_copy(const struct schedule *schedule, struct schedule *out);

/* Moves it to the same image in a longer version of its trail. Returns false, leaving it fit only
 * for release, if it had come to where the shorter one ended. */
bool schedule_extend(const struct trail *trail, struct entry_cache *cache,
		     struct schedule *schedule, const struct replay_image *image);

/* Accepts a zeroed one. */
void schedule_release(struct schedule *schedule);

/* The first tells what comes next, and the second moves past it. */
struct trail_error *schedule_peek(const struct trail *trail, struct entry_cache *cache,
				  struct schedule *schedule, struct step *out);
void schedule_take(struct schedule *schedule, const struct step *step);

#endif
