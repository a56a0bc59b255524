/* Running a program under qemu-user, with the plugin as rerun_protocol.h describes it. */
#ifndef QEMU_RERUN_H
#define QEMU_RERUN_H

#include "base/error.h"
#include "qemu/guests.h"
#include "qemu/rerun_protocol.h"

struct rerun;

struct rerun_plan {
	char *const *command;
	enum trail_isa isa;		 /* that its program must have */
	const char *sysroot;		 /* or NULL */
	const char *plugin_options;	 /* each after a comma */
	int input;			 /* for it to read; or -1 for nothing */
	uint64_t silent_seconds;	 /* after which it is given up */
	const char *const *surroundings; /* the trail's */
};

/* Its output is thrown away, but goes to the same kind of file as before, which steers stdio. */
struct trail_error *rerun_start(const struct rerun_plan *plan, struct rerun **out);

void rerun_order(struct rerun *rerun, struct rerun_order order);

/* Gives kind 0 once it has ended or stayed silent. `*tail` lasts until the next. */
struct trail_error *rerun_next(struct rerun *rerun, struct rerun_note *out, const uint8_t **tail);

/* Lets it run on for at most so long, and then kills what is left. Accepts NULL. */
void rerun_destroy(struct rerun *rerun, uint64_t seconds);

#endif
