#include "qemu/user_record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "isa/linux.h"
#include "qemu/surroundings.h"
#include "qemu/user_setup.h"
#include "qemu/user_tasks.h"
#include "record/supervise.h"

#define ROUND_MICROSECONDS 20000
#define STRAGGLER_NOTICE_ROUNDS 100

struct user_recording {
	struct user_tasks tasks;
	const struct record_options *options;
	const struct user_options *user;
	struct arena arena;
	struct triggers triggers;
	sigset_t taken_signals;
	pid_t launched;
	bool is_stopping;
	bool has_final_snapshot;
};

bool user_record_is_needed(char *const *command)
{
	AUTO_FREE struct user_setup *setup = malloc(sizeof(*setup));
	return setup && user_setup_find_program(command, setup) &&
	       setup->program.guest->isa != TRAIL_ISA_X86_64;
}

static struct trail_error *check_options(const struct record_options *options,
					 const struct triggers *triggers)
{
	const struct {
		const char *name;
		bool is_given;
	} native_only[] = {
		{"--state", options->logs_state},
		{"--pid", options->pid},
		{"--timeout", options->timeout},
		{"--start", triggers->of_action[TRIGGER_START]},
		{"--stop", triggers->of_action[TRIGGER_STOP]},
		{"--timing", options->times_all || triggers->of_action[TRIGGER_TIMING]},
		{"--process", options->processes && *options->processes},
		{"--thread", options->threads && *options->threads},
		{"--module", options->modules && *options->modules},
		{"--stats", options->measures_costs},
		{"--level", options->level != RECORD_LEVEL_WRITE},
		{"--cache", options->cache_bytes},
		{"--snapshot-on, except for crash and exit,",
		 triggers->of_action[TRIGGER_SNAPSHOT] &
			 ~(triggers->of_kind[WHEN_CRASH] | triggers->of_kind[WHEN_EXIT])},
	};
	for (size_t i = 0; i < sizeof(native_only) / sizeof(*native_only); i++) {
		if (native_only[i].is_given)
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "%s needs the native recorder, which runs only x86-64 "
					 "programs; under QEMU, leave it out",
					 native_only[i].name);
	}
	return NULL;
}

static void take_crash_snapshot(struct user_tasks *tasks, const struct user_image *image)
{
	struct user_recording *recording = (struct user_recording *)tasks;
	if (!recording->triggers.of_kind[WHEN_CRASH])
		return;
	const char *name = linux_signal_name(image->exit_signal);
	char why[64];
	snprintf(why, sizeof(why), "a crash by %s", name ? name : "a signal");
	user_tasks_flush(tasks);
	store_snapshot(tasks->store, why, image->last_stream, image->is_launched);
	recording->has_final_snapshot |= image->is_launched;
}

static void take_signal(struct user_recording *recording, const siginfo_t *info)
{
	struct user_tasks *tasks = &recording->tasks;
	int number = info->si_signo;
	if (tasks->launched_has_ended)
		recording->is_stopping |= number == SIGINT || number == SIGQUIT ||
					  number == SIGTERM || number == SIGHUP;
	else if (number == SIGCHLD)
		tasks->launched_has_ended = waitpid(recording->launched, &tasks->wait_status,
						    WNOHANG) == recording->launched;
	else if (!supervise_program_has_it_too(number, info->si_code, info->si_pid,
					       recording->launched))
		kill(recording->launched, number);
}

static void serve(struct user_recording *recording)
{
	struct user_tasks *tasks = &recording->tasks;
	struct bell *bell = &recording->arena.shared->work;
	siginfo_t info;
	unsigned rounds_since_end = 0;
	for (bool was_idle = false; !recording->is_stopping && !store_has_failed(tasks->store);) {
		uint32_t seen = bell_read(bell);
		while (sigtimedwait(&recording->taken_signals, &info, &(struct timespec){0}) > 0)
			take_signal(recording, &info);
		user_tasks_serve(tasks, was_idle);
		if (!tasks->first)
			break;
		was_idle = !bell_wait(bell, seen, ROUND_MICROSECONDS);
		if (was_idle && tasks->launched_has_ended &&
		    ++rounds_since_end == STRAGGLER_NOTICE_ROUNDS)
			recording->options->notify(
				"the program has ended, but some of its children "
				"run on; Ctrl-C stops recording them");
	}
	arena_dismiss(&recording->arena);
	user_tasks_abandon(tasks);
	while (!tasks->launched_has_ended) {
		if (sigwaitinfo(&recording->taken_signals, &info) > 0)
			take_signal(recording, &info);
	}
}

static struct trail_error *launch(struct user_recording *recording, const struct user_setup *setup,
				  const struct inheritance *inheritance)
{
	struct arena *arena = &recording->arena;
	struct user_settings *settings = user_settings_of(arena->shared);
	user_setup_tell_plugin(setup, settings);
	memcpy(settings->plugin_option, arena->plugin_option, sizeof(settings->plugin_option));

	struct shared_log *flow, *code;
	struct trail_error *err = user_tasks_begin(&recording->tasks, &flow, &code);
	if (err)
		return err;
	char option[sizeof(arena->plugin_option) + 64];
	snprintf(option, sizeof(option), "%s,log=%td,code=%td", arena->plugin_option,
		 flow - arena->shared->logs, code - arena->shared->logs);
	struct user_debugger *debugger = recording->user->debugger;
	settings->logs_data = recording->user->logs_data;
	settings->has_debugger = debugger;
	const char *options[] = {"-plugin", option, debugger ? "-g" : NULL,
				 debugger ? debugger->stub_path : NULL, NULL};
	err = user_setup_launch(setup, options, inheritance, &recording->launched);
	if (!err && debugger)
		debugger->begin(debugger, setup->program.guest, recording->launched, settings);
	return err;
}

static struct trail_error *check_start(const struct user_recording *recording,
				       const struct user_setup *setup, int *status)
{
	int wait_status = recording->tasks.wait_status;
	if (recording->tasks.has_events || store_has_failed(recording->tasks.store))
		return NULL;
	if (WIFSIGNALED(wait_status))
		return error_new(TRAIL_ERROR_SYSTEM, "%s died of %s before the program started",
				 setup->qemu, linux_signal_name(WTERMSIG(wait_status)));
	struct trail_error *err = arena_check_plugin(&recording->arena, setup->qemu, USER_REMEDY);
	if (err)
		return err;
	*status = RECORD_STATUS_CANNOT_RUN;
	return error_new(TRAIL_ERROR_UNSUPPORTED, "%s could not load %s", setup->qemu,
			 setup->program.path);
}

static struct trail_error *record(struct user_recording *recording, const struct user_setup *setup,
				  struct record_outcome *out)
{
	const struct record_options *options = recording->options;
	struct user_tasks *tasks = &recording->tasks;
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	struct inheritance inheritance = {.output_to_stderr =
						  options->output && !strcmp(options->output, "-")};
	AUTO_FREE const char **surroundings =
		surroundings_describe(inheritance.output_to_stderr ? STDERR_FILENO : STDOUT_FILENO,
				      recording->user->sysroot ? setup->program.sysroot : "");
	if (!surroundings)
		return error_no_memory();
	struct writer_header header = {
		.isa = setup->program.guest->isa,
		.timed = true,
		.started = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
		.source = "qemu",
		.command = (const char *const *)options->command,
		.surroundings = surroundings,
	};
	recording->taken_signals = supervise_prepare(&recording->triggers, &inheritance);
	struct trail_error *err = store_create(options, &header, &tasks->store);
	if (err)
		return err;

	err = launch(recording, setup, &inheritance);
	if (err)
		user_tasks_abandon(tasks);
	else
		serve(recording);
	if (!err && recording->user->debugger)
		recording->user->debugger->end(recording->user->debugger);
	err = err ? err : check_start(recording, setup, &out->status);
	if (err) {
		store_discard(tasks->store);
		return err;
	}
	if (recording->triggers.of_kind[WHEN_EXIT] && !recording->has_final_snapshot)
		store_snapshot(tasks->store, "the exit", 0, true);
	err = store_finish(tasks->store, out);
	int status = tasks->wait_status;
	out->crashed = WIFSIGNALED(status);
	if (!err)
		out->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	return err;
}

struct trail_error *user_record_run(const struct record_options *options,
				    const struct user_options *user, struct record_outcome *out)
{
	*out = (struct record_outcome){.status = RECORD_STATUS_FAILED};
	AUTO_FREE struct user_setup *setup = malloc(sizeof(*setup));
	AUTO_FREE struct user_recording *recording = malloc(sizeof(*recording));
	if (!setup || !recording)
		return error_no_memory();
	*recording = (struct user_recording){
		.tasks = {.arena = &recording->arena,
			  .pool = ENCODER_POOL_EMPTY,
			  .crashed = take_crash_snapshot},
		.options = options,
		.user = user,
	};
	struct trail_error *err = triggers_parse(options, &recording->triggers);
	err = err ? err : check_options(options, &recording->triggers);
	err = err ? err : user_setup_find(options->command, user, setup, &out->status);
	err = err ? err : arena_create(SHARED_LOGS_MAX, &recording->arena);
	if (!err) {
		recording->tasks.flushed_at = recording->arena.epoch;
		err = record(recording, setup, out);
		arena_destroy(&recording->arena);
	}
	triggers_release(&recording->triggers);
	return err;
}
