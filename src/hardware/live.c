#include <errno.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>

#include "base/cleanup.h"
#include "hardware/live_trail.h"

/* So that a follower is never far behind. */
#define PASS_MILLISECONDS 20

struct run {
	const struct live_request *request;
	struct live_outcome *outcome;
	struct live_plan plan;
	struct live_target target;
	struct live_events events;
	struct live_trail trail;
	int signals;
	uint64_t start;
	uint64_t elapsed;
	bool is_over;
	bool wants_snapshot;
};

static uint64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The terminal's signals reach a child by themselves. */
static void take_signals(struct run *run)
{
	struct signalfd_siginfo info;
	while (read(run->signals, &info, sizeof(info)) == sizeof(info)) {
		int number = (int)info.ssi_signo;
		if (run->plan.overwrites && sigismember(&run->request->snapshots.signals, number))
			run->wants_snapshot = true;
		else if (!run->target.is_child)
			run->is_over = true;
		else if (info.ssi_code != SI_KERNEL && !run->target.has_ended)
			kill(run->target.pid, number);
	}
}

static void take_time(struct run *run)
{
	const struct live_request *request = run->request;
	uint64_t before = run->elapsed;
	run->elapsed = now() - run->start;
	run->is_over |= request->timeout && run->elapsed >= request->timeout;
	for (size_t i = 0; i < request->snapshots.time_count; i++)
		run->wants_snapshot |= request->snapshots.times[i] > before &&
				       request->snapshots.times[i] <= run->elapsed;
}

static struct trail_error *take_snapshot(struct run *run, const int *status)
{
	struct trail_error *err = live_trail_snapshot(&run->trail, status);
	run->outcome->snapshots += !err;
	return err;
}

static struct trail_error *watch(struct run *run)
{
	size_t count = run->events.ring_count;
	AUTO_FREE struct pollfd *waits = calloc(count + 2, sizeof(*waits));
	if (!waits)
		return error_no_memory();
	for (size_t i = 0; i < count; i++)
		waits[i] = (struct pollfd){run->events.rings[i].descriptor, POLLIN, 0};
	waits[count] = (struct pollfd){run->signals, POLLIN, 0};
	waits[count + 1] = (struct pollfd){run->target.ending, POLLIN, 0};

	struct trail_error *err = NULL;
	while (!err && !run->is_over && !run->target.has_ended) {
		if (run->request->kernel->wait(waits, count + 2, PASS_MILLISECONDS) < 0 &&
		    errno != EINTR)
			return error_system(errno, "can't wait for the kernel's rings");
		/* A ring outlives the thread whose event it was mapped from. */
		for (size_t i = 0; i < count; i++)
			waits[i].fd = waits[i].revents & POLLHUP ? -1 : waits[i].fd;
		run->wants_snapshot = false;
		live_target_check(&run->target);
		take_signals(run);
		take_time(run);
		err = run->wants_snapshot && run->outcome->snapshots < run->request->snapshots.limit
			      ? take_snapshot(run, NULL)
			      : live_trail_read(&run->trail);
	}
	return err;
}

/* The kernel tells of the last trace only when its event stops, so that one stops first. */
static struct trail_error *wind_up(struct run *run, struct trail_error *err)
{
	const struct live_target *target = &run->target;
	const struct live_snapshots *snapshots = &run->request->snapshots;
	const int *status = target->is_child && target->has_ended && !err ? &target->status : NULL;
	run->outcome->crashed = status && WIFSIGNALED(*status);
	if (status)
		run->outcome->status =
			WIFSIGNALED(*status) ? 128 + WTERMSIG(*status) : WEXITSTATUS(*status);

	run->trail.is_ending = true;
	live_events_switch(&run->events, 0, LIVE_ALL, false);
	live_events_switch(&run->events, LIVE_ALL, LIVE_ALL, false);
	if (!err && !run->plan.overwrites)
		err = live_trail_read(&run->trail);
	else if (!err && (run->outcome->crashed ? snapshots->on_crash || snapshots->on_exit
						: snapshots->on_exit))
		err = take_snapshot(run, status);
	return live_trail_finish(&run->trail, status, err);
}

static void warn_of_limits(const struct run *run, size_t wanted_bytes)
{
	char message[160];
	snprintf(message, sizeof(message),
		 "the kernel allows only %zu KiB of trace for each CPU; for more, raise "
		 "kernel.perf_event_mlock_kb or `ulimit -l`",
		 run->plan.aux_bytes >> 10);
	if (run->plan.aux_bytes < wanted_bytes &&
	    (run->plan.overwrites || run->request->buffer_bytes))
		run->request->warn(message);
	if (run->plan.is_per_thread)
		run->request->warn(
			"with --ring, BTS follows only the threads that exist at the start");
}

static struct trail_error *run_target(struct run *run, const sigset_t *mask)
{
	const struct live_request *request = run->request;
	size_t wanted_bytes = run->plan.aux_bytes;
	struct trail_error *err = live_target_find(request, mask, &run->target);
	err = err ? err : live_events_open(&run->events, request, &run->plan, &run->target);
	if (!err) {
		warn_of_limits(run, wanted_bytes);
		if (!run->target.is_child)
			live_events_switch(&run->events, LIVE_ALL, LIVE_ALL, true);
		err = live_trail_start(&run->trail);
		err = err ? err
			  : live_target_start(&run->target, request->command[0],
					      &run->outcome->status);
		run->start = now();
		err = wind_up(run, err ? err : watch(run));
	}
	live_events_close(&run->events);
	if (request->timeout_ends_program && run->is_over)
		live_target_end(&run->target);
	live_target_release(&run->target);
	return err;
}

struct trail_error *live_run(const struct live_request *request, struct live_outcome *out)
{
	*out = (struct live_outcome){0};
	struct run run = {request, out, .trail = {request, &run.plan, &run.events, &run.target}};
	sigset_t taken = request->snapshots.signals;
	sigset_t mask;
	sigaddset(&taken, SIGINT);
	sigaddset(&taken, SIGTERM);
	sigaddset(&taken, SIGHUP);
	sigaddset(&taken, SIGQUIT);
	sigprocmask(SIG_BLOCK, &taken, &mask);
	AUTO_CLOSE int signals = run.signals = signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC);
	struct trail_error *err = signals < 0 ? error_system(errno, "can't wait for signals")
					      : live_plan_make(request, &run.plan);
	err = err ? err : live_program_check(request, &out->status);
	err = err ? err : run_target(&run, &mask);
	live_plan_release(&run.plan);
	out->totals = run.trail.import.totals;
	if (err && out->status != LIVE_STATUS_NOT_FOUND && out->status != LIVE_STATUS_CANNOT_RUN)
		out->status = LIVE_STATUS_FAILED;
	return err;
}
