/** @file
 * Opening a trail, and what is known without walking it.
 *
 * An open trail may be shared across threads. Whatever these functions point to lives until it is
 * closed. Later releases may add members at the end of any struct that the library hands out, so
 * never step from one such pointer to the next.
 */
#ifndef BACKTRAIL_TRAIL_H
#define BACKTRAIL_TRAIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <backtrail/code.h>
#include <backtrail/error.h>
#include <backtrail/event.h>

#ifdef __cplusplus
extern "C" {
#endif

/** An open trail. */
struct trail;

/** What a trail can hold, as bits. Later releases may add values. */
enum trail_part {
	TRAIL_PART_CODE = 1 << 0,    /**< the bytes that ran */
	TRAIL_PART_FLOW = 1 << 1,    /**< the path through them */
	TRAIL_PART_EVENTS = 1 << 2,  /**< system calls, signals, mappings */
	TRAIL_PART_TIME = 1 << 3,    /**< times are nanoseconds, not a mere counter */
	TRAIL_PART_STATE = 1 << 4,   /**< what replay needs: see replay.h */
	TRAIL_PART_FRAMES = 1 << 5,  /**< what GDB's tracepoints collected */
	TRAIL_PART_SAMPLES = 1 << 6, /**< where a program was now and then, with no path between */
	TRAIL_PART_CPUS = 1 << 7, /**< streams are CPUs, whose context events name their threads */
};

/** Facts about the whole trail. */
struct trail_info {
	const char *path;	    /**< as given to trail_open() */
	const char *source;	    /**< what made it, for people only; may be empty */
	const char *const *command; /**< the recorded command; ends with NULL; may be empty */
	uint32_t version;	    /**< of the file format */
	uint32_t parts;		    /**< enum trail_part bits */
	enum trail_isa isa;	    /**< the main one; each block names its own */
	uint64_t started;	    /**< nanoseconds since 1970, or 0 */
	uint64_t duration;	    /**< the latest time at a flow chunk's edge or a landmark */
	uint64_t bytes;		    /**< the file's size */
	uint64_t instructions;	    /**< those that it holds, in all streams */
	uint64_t gaps;		    /**< all that cursors give, in all streams */
	bool complete;		    /**< it ends with an intact index */
	bool damaged;		    /**< some problem is worse than being cut short */
	/** The TRAIL_EVENT_EXIT that ended the first stream's process; NULL if unseen. */
	const struct trail_event *exit;
};

/** How bad a problem is. */
enum trail_problem_kind {
	TRAIL_PROBLEM_CUT_SHORT = 1, /**< the end is missing; all that comes before it is sound */
	TRAIL_PROBLEM_DAMAGED,	     /**< bytes are not what was written */
};

/** Something wrong that was noticed when opening, and did not prevent it. */
struct trail_problem {
	enum trail_problem_kind kind; /**< how bad */
	uint64_t offset;	      /**< the byte where it begins */
	const char *message;	      /**< one line that names the file and the cause */
};

/** One thread's, or one CPU's, instructions and events. */
struct trail_stream {
	uint32_t id;	     /**< from 1; numbers may be left out */
	uint32_t pid;	     /**< the latest; 0 if unknown */
	uint32_t tid;	     /**< the latest; 0 if unknown */
	const char *name;    /**< the latest; may be empty */
	const char *program; /**< the text of its latest TRAIL_EVENT_EXEC; may be empty */
	uint64_t first;	     /**< its first position: 1, unless the beginning was dropped */
	uint64_t end;	     /**< its last position, after every instruction */
	/** Those that the trail holds: `end - first`, less any range that the file lost. */
	uint64_t instructions;
	uint64_t gaps;			/**< all that a cursor gives */
	uint64_t start_time;		/**< on the clock of trail_event::time */
	uint64_t end_time;		/**< likewise */
	enum trail_origin origin;	/**< how it began */
	struct trail_position parent;	/**< where it was created; stream 0 if unknown */
	uint32_t parent_pid;		/**< 0 if unknown */
	const struct trail_event *exit; /**< its last TRAIL_EVENT_EXIT; NULL if unseen */
	/** Its last TRAIL_EVENT_SIGNAL that has no handler, or NULL. */
	const struct trail_event *fatal_signal;
	size_t landmark_count; /**< see trail_landmark_at() */
	uint64_t passages;     /**< of its gaps, those that stand for modules that were left out */
};

/** Opens the file, reading only its index, or its chunks' headers if it has no intact index. A
 * file that is cut short or partly damaged opens, with problems: see trail_problem_at().
 *
 * Fails with TRAIL_ERROR_SYSTEM, TRAIL_ERROR_FOREIGN, TRAIL_ERROR_UNSUPPORTED (a newer format), or
 * TRAIL_ERROR_CORRUPT (nothing can be read).
 */
struct trail_error *trail_open(const char *path, struct trail **out);

/** Closes the trail. Destroy its cursors first. Accepts NULL. */
void trail_close(struct trail *trail);

/** Facts about the whole trail. */
const struct trail_info *trail_info(const struct trail *trail);

/** Checks every chunk's checksum, which opening does not. Fails with TRAIL_ERROR_CORRUPT, naming
 * one damaged place, if that or opening found any. Being cut short is not damage.
 */
struct trail_error *trail_verify(const struct trail *trail);

/** How many problems were noticed when opening. Of many, only the first 100 are kept. */
size_t trail_problem_count(const struct trail *trail);

/** The problem at `index`, from 0; NULL past the last. */
const struct trail_problem *trail_problem_at(const struct trail *trail, size_t index);

/** How many streams there are. */
size_t trail_stream_count(const struct trail *trail);

/** The stream at `index`, from 0, by ascending id; NULL past the last. */
const struct trail_stream *trail_stream_at(const struct trail *trail, size_t index);

/** The stream with this id, or NULL. */
const struct trail_stream *trail_stream_find(const struct trail *trail, uint32_t id);

/** The stream's landmark at `index`, from 0, in order; NULL past the last. Landmarks are its
 * start, context, exec, exit, fatal signal and gap events, which are at hand with no reading.
 * Of filtered gaps only some are landmarks: the first ten and the last, and none with a `passage`.
 */
const struct trail_event *trail_landmark_at(const struct trail_stream *stream, size_t index);

/** How many modules there are. */
size_t trail_module_count(const struct trail *trail);

/** The module at `index`, from 0, by ascending id; NULL past the last. */
const struct trail_module *trail_module_at(const struct trail *trail, size_t index);

/** The module with this id; NULL for 0, or if the file lost it. */
const struct trail_module *trail_module_find(const struct trail *trail, uint32_t id);

/** Room for any position as text, with its NUL. */
#define TRAIL_POSITION_TEXT_SIZE 32

/** Writes `STREAM:N` into `text`, and returns `text`. */
char *trail_position_format(struct trail_position position, char text[TRAIL_POSITION_TEXT_SIZE]);

/** Reads `STREAM:N`, in decimal. Fails with TRAIL_ERROR_ARGUMENT. */
struct trail_error *trail_position_parse(const char *text, struct trail_position *out);

/** Fails with TRAIL_ERROR_RANGE, saying what was recorded, unless the position lies from its
 * stream's `first` to its `end`.
 */
struct trail_error *trail_position_check(const struct trail *trail, struct trail_position position);

#ifdef __cplusplus
}
#endif

#endif
