/** @file
 * Lets a program steer its own recording. There is nothing to link.
 *
 * Each function is one no-op instruction that the recorder recognises. When the program is not
 * being recorded, or is built for anything but x86-64, they do nothing. They are safe in any thread
 * and in signal handlers, and leave `errno` alone.
 */
#ifndef BACKTRAIL_CONTROL_H
#define BACKTRAIL_CONTROL_H

/** What backtrail_control() can ask for. */
enum backtrail_action {
	BACKTRAIL_START = 1, /**< see backtrail_start() */
	BACKTRAIL_STOP,	     /**< see backtrail_stop() */
	BACKTRAIL_MARK,	     /**< see backtrail_mark() */
	BACKTRAIL_SNAPSHOT   /**< see backtrail_snapshot() */
};

/** The instruction behind the functions below. An unknown `action` is ignored. */
static __inline__ void backtrail_control(enum backtrail_action action, const char *text)
{
#if defined(__x86_64__) && !defined(__ILP32__)
	__asm__ __volatile__(".byte 0x0f, 0x1f, 0x84, 0x37, 0x42, 0x54, 0x52, 0x4c"
			     :
			     : "D"(action), "S"(text)
			     : "memory");
#else
	(void)action;
	(void)text;
#endif
}

/** Records every thread from here on. Run `record --start manual` to record nothing before. */
static __inline__ void backtrail_start(void)
{
	backtrail_control(BACKTRAIL_START, "");
}

/** Leaves out what every thread does from here on, as a filtered gap. */
static __inline__ void backtrail_stop(void)
{
	backtrail_control(BACKTRAIL_STOP, "");
}

/** Leaves a note at this position. Only its first 4,095 bytes are kept. */
static __inline__ void backtrail_mark(const char *note)
{
	backtrail_control(BACKTRAIL_MARK, note);
}

/** Under `record --ring`, has the ring written to a trail, and does not wait for that. Otherwise it
 * only leaves `why` as a note. */
static __inline__ void backtrail_snapshot(const char *why)
{
	backtrail_control(BACKTRAIL_SNAPSHOT, why);
}

#endif
