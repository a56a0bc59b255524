/* Other threads wait between blocks while a region runs, so that its pages are its own. */
#include <unistd.h>

#include "qemu/plugin/rerun.h"

#define PAUSE_MICROSECONDS 500
/* QEMU may itself be waiting for every thread to leave its block, so neither side waits for ever.
 */
#define PAUSES_MAX 4000

static _Atomic bool are_held;
static _Atomic unsigned running_count;
static __thread bool is_running;

static void set_running(bool value)
{
	if (value && !is_running)
		running_count++;
	else if (!value && is_running)
		running_count--;
	is_running = value;
}

void rerun_others_hold(void)
{
	are_held = true;
	for (unsigned pauses = 0; running_count && pauses < PAUSES_MAX; pauses++)
		usleep(PAUSE_MICROSECONDS);
}

void rerun_others_release(void)
{
	are_held = false;
}

/* Returns false if it gave up, because the region makes no progress. */
static bool wait_for_release(void)
{
	uint64_t seen = rerun_pages.offset;
	set_running(false);
	for (unsigned pauses = 0; are_held; pauses++) {
		if (pauses == PAUSES_MAX)
			return false;
		usleep(PAUSE_MICROSECONDS);
		pauses = seen == rerun_pages.offset ? pauses : 0;
		seen = rerun_pages.offset;
	}
	return true;
}

/* It counts itself before it looks, so that either it waits or it is waited for. */
void rerun_others_enter_block(void)
{
	do
		set_running(true);
	while (are_held && wait_for_release());
}

void rerun_others_enter_call(void)
{
	wait_for_release();
}

void rerun_others_forget(void)
{
	are_held = is_running = false;
	running_count = 0;
}
