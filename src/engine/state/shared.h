/* Memory that others can change: another process, or this one through a file or a second view.
 *
 * It is kept inaccessible. An instruction that faults on it is run alone with the page exposed, and
 * its results are logged. A system call that may need it gets all of it exposed. */
#ifndef STATE_SHARED_H
#define STATE_SHARED_H

#include "engine/runtime/thread.h"
#include "engine/state/ranges.h"

/* Each range's value is the protection that the guest asked for. Change them only while exposed. */
extern struct ranges shared_ranges;

/* Code must stay readable, so only its own process's changes to it are logged. Accepts NULL. */
bool shared_is_hidden(const struct range *range);

void shared_expose_all(void);
bool shared_is_exposed(void);

/* Before any more of the guest runs. */
void shared_hide(void);

/* For the dispatcher, first of all. Returns whether it should now run just one instruction. */
bool shared_step(struct thread *thread);

/* That instruction will not run after all. */
void shared_cancel_step(void);

#endif
