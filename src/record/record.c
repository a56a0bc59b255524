#include "record/record.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <time.h>

#include "base/cleanup.h"
#include "engine/bell.h"
#include "engine/installation.h"
#include "record/attach.h"
#include "record/server.h"
#include "record/supervise.h"

#define DEFAULT_CACHE_BYTES ((uint64_t)96 << 20)

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t monotonic_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

static void choose_settings(struct recording *recording)
{
	const struct record_options *options = recording->options;
	struct settings *settings = &recording->settings;
	settings->cache_bytes = options->cache_bytes ? options->cache_bytes : DEFAULT_CACHE_BYTES;
	if (recording->module_filter)
		settings->cache_bytes = MIN(settings->cache_bytes,
					    (uint64_t)FLOW_FLAGGED_BLOCKS * CODE_BYTES_PER_BLOCK);
	settings->logs_nothing = options->level == RECORD_LEVEL_TRANSLATE;
	settings->leaves_anonymous_out = recording->module_filter &&
					 !module_filter_wants_anonymous(recording->module_filter);
	settings->logs_stamps = options->times_all && !settings->logs_nothing;
	settings->logs_clocks = options->times_all || recording->triggers.of_action[TRIGGER_TIMING];
	settings->measures_costs = options->measures_costs || settings->logs_clocks;
	settings->watches_names = options->threads && *options->threads;
	settings->was_attached = options->pid != 0;
	settings->logs_state = options->logs_state;
	settings->chaos_seed = options->chaos_seed;
	processor_describe(&settings->processor);
	settings->triggers = recording->triggers.plan;
	recording->is_on = !recording->triggers.of_action[TRIGGER_START];
}

static struct trail_error *open_recording(struct recording *recording, char *const *command)
{
	struct trail_error *err = installation_find(&recording->settings);
	if (err)
		return err;
	if (recording->wake_main < 0 || getrandom(&recording->identity, sizeof(uint64_t), 0) < 0)
		return error_system(errno, "can't start recording");
	choose_settings(recording);
	recording->epoch = monotonic_now();
	struct writer_header header = {
		.isa = TRAIL_ISA_X86_64,
		.timed = true,
		.has_state = recording->options->logs_state,
		.copy = recording->options->copy,
		.started = read_clock(CLOCK_REALTIME),
		.source = "native",
		.command = (const char *const *)command,
	};
	return store_create(recording->options, &header, &recording->store);
}

static struct trail_error *close_recording(struct recording *recording, struct record_outcome *out)
{
	recording_note_end(recording);
	struct trail_error *err = store_finish(TAKE(recording->store), out);
	if (err)
		return err;
	triggers_explain_idle(&recording->triggers, recording->options->notify);
	task_filter_explain_idle(&recording->filter);
	if (recording->module_filter)
		module_filter_report(recording->module_filter, recording->options->notify);

	uint64_t used = read_clock(CLOCK_PROCESS_CPUTIME_ID);
	out->costs = recording->costs;
	out->costs.elapsed = monotonic_now() - recording->epoch;
	out->costs.compressing = used > out->write_nanoseconds ? used - out->write_nanoseconds : 0;
	return NULL;
}

static void prepare_for_debugger(struct recording *recording, struct inheritance *inheritance)
{
	struct debug_link *debugger = recording->debugger;
	const char *path = store_path(recording->store);
	debugger->path = path ? strdup(path) : NULL;
	recording->settings.debug_area = debugger->area_number;
	recording->settings.shares_terminal = debugger->shares_terminal && !recording->options->pid;
	inheritance->mask = debugger->mask;
	inheritance->is_debugged = true;
	inheritance->output_to_stderr = inheritance->has_no_input = debugger->takes_stdio;
}

/* Launches `program`, or else attaches to `target`. */
static struct trail_error *record(struct recording *recording, const struct program *program,
				  struct target *target, struct record_outcome *out)
{
	const char *output = recording->options->output;
	struct inheritance inheritance = {.output_to_stderr = output && !strcmp(output, "-")};
	struct trail_error *err =
		open_recording(recording, program ? program->command : target->command);
	if (err)
		return err;
	supervise_prepare(&recording->triggers, &inheritance);
	if (recording->debugger)
		prepare_for_debugger(recording, &inheritance);
	if (recording->debugger && target)
		segment_give(recording->debugger->area_number,
			     recording->debugger->owner = target->owner);

	struct segment segment;
	pid_t launched = 0;
	err = server_start(recording, NULL, REQUEST_EXEC, program ? geteuid() : target->owner,
			   &segment);
	if (!err)
		err = program ? program_launch(program, &segment, &inheritance, &launched)
			      : attach(target, &segment, &recording->settings);
	if (recording->debugger && !err)
		recording_give_to_debugger(recording, program ? launched : recording->options->pid);
	supervise(recording, launched);
	encoder_pool_release(&recording->pool);
	if (err) {
		store_discard(recording->store);
		return err;
	}
	err = close_recording(recording, out);
	supervise_until_exit(recording, launched);
	int status = recording->wait_status;
	out->crashed = WIFSIGNALED(status) && !recording->detaching;
	if (!err)
		out->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	return err;
}

static struct trail_error *record_program(struct recording *recording, struct record_outcome *out)
{
	struct program program;
	struct trail_error *err = installation_require_engine();
	err = err ? err : program_find(recording->options->command, &program, &out->status);
	if (err)
		return err;
	err = record(recording, &program, NULL, out);
	program_release(&program);
	return err;
}

static struct trail_error *record_process(struct recording *recording, struct record_outcome *out)
{
	struct target target;
	struct trail_error *err = installation_require_engine();
	err = err ? err : target_examine(recording->options->pid, &target);
	if (err)
		return err;
	err = record(recording, NULL, &target, out);
	target_release(&target);
	return err;
}

void recording_init(struct recording *recording, const struct record_options *options)
{
	*recording = (struct recording){
		.options = options,
		.pool = ENCODER_POOL_EMPTY,
		.files = KEPT_FILES_EMPTY,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.flushed = PTHREAD_COND_INITIALIZER,
	};
}

struct trail_error *recording_run(struct recording *recording, struct record_outcome *out)
{
	const struct record_options *options = recording->options;
	*out = (struct record_outcome){.status = RECORD_STATUS_FAILED};
	AUTO_CLOSE int wake_main = eventfd(0, EFD_CLOEXEC);
	recording->wake_main = wake_main;
	struct trail_error *err = triggers_parse(options, &recording->triggers);
	if (!err)
		err = task_filter_init(&recording->filter, options);
	if (!err && options->modules && *options->modules)
		err = module_filter_create(options->modules, &recording->module_filter);
	if (!err)
		err = options->pid ? record_process(recording, out)
				   : record_program(recording, out);
	triggers_release(&recording->triggers);
	kept_files_release(&recording->files);
	module_filter_destroy(recording->module_filter);
	return err;
}

struct trail_error *record_run(const struct record_options *options, struct record_outcome *out)
{
	struct recording recording;
	recording_init(&recording, options);
	return recording_run(&recording, out);
}
