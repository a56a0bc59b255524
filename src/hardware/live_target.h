/* The program that is sampled or traced: launched and held until its events are open, or attached.
 */
#ifndef HARDWARE_LIVE_TARGET_H
#define HARDWARE_LIVE_TARGET_H

#include "hardware/live.h"

struct live_target {
	pid_t pid;
	bool is_child;
	int gate;   /* a child runs once this is written to, and sends back why it could not */
	int ending; /* readable once it has ended; -1 in an old kernel */
	struct bytes_out threads; /* pid_t */
	bool has_ended;
	int status; /* a child's, as from waitpid() */
};

/* `mask` is the signal mask that a child gets. Release the target even after a failure. */
struct trail_error *live_target_find(const struct live_request *request, const sigset_t *mask,
				     struct live_target *out);

/* So that a mistyped name does not cost the trail that is already there. On failure,
 * `*status` is the one to exit with. */
struct trail_error *live_program_check(const struct live_request *request, int *status);

/* Lets a child run its program. It fails likewise. */
struct trail_error *live_target_start(struct live_target *target, const char *name, int *status);

/* Sets `has_ended`, with no waiting. */
void live_target_check(struct live_target *target);

/* Asks a child to end, and soon after kills it. */
void live_target_end(struct live_target *target);

/* A child that was never started ends. */
void live_target_release(struct live_target *target);

/* The file that the program is, for the caller to free; NULL if it can't be found. */
char *live_program_path(const struct live_request *request);

#endif
