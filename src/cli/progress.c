#include <stdatomic.h>
#include <time.h>

#include "cli/terminal.h"

enum {
	DELAY_MS = 400,
	INTERVAL_MS = 100,
	BAR_WIDTH = 24
};

static struct {
	const char *label; /* NULL while there is nothing to show */
	uint64_t total;
	_Atomic uint64_t done;
	_Atomic uint64_t due; /* when to draw next */
	atomic_bool drawn;
} progress;

static uint64_t now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void progress_start(const char *label, uint64_t total)
{
	progress.label = total && terminal_shows_progress() ? label : NULL;
	progress.total = total;
	progress.done = 0;
	progress.due = now_ms() + DELAY_MS;
}

void progress_add(uint64_t done)
{
	if (!progress.label)
		return;
	done += atomic_fetch_add(&progress.done, done);
	uint64_t now = now_ms();
	uint64_t due = progress.due;
	if (now < due || !atomic_compare_exchange_strong(&progress.due, &due, now + INTERVAL_MS))
		return;

	double share = done < progress.total ? (double)done / (double)progress.total : 1;
	flockfile(stderr);
	(void)fprintf(stderr, "\r%s [%-*.*s] %3d%%\033[K", progress.label, BAR_WIDTH,
		      (int)(share * BAR_WIDTH), "========================", (int)(share * 100));
	progress.drawn = true;
	funlockfile(stderr);
}

void progress_erase(void)
{
	if (atomic_exchange(&progress.drawn, false))
		(void)fputs("\r\033[K", stderr);
}

void progress_stop(void)
{
	progress.label = NULL;
	progress_erase();
}
