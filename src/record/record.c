#include "record/record.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <time.h>

#include "base/cleanup.h"
#include "record/installation.h"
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

static struct trail_error *open_recording(struct recording *recording)
{
	const struct record_options *options = recording->options;
	struct trail_error *err = installation_find(&recording->settings);
	if (err)
		return err;
	if (recording->wake_main < 0 || getrandom(&recording->identity, sizeof(uint64_t), 0) < 0)
		return error_system(errno, "can't start recording");
	recording->settings.cache_bytes =
		options->cache_bytes ? options->cache_bytes : DEFAULT_CACHE_BYTES;
	recording->settings.logs_nothing = options->level == RECORD_LEVEL_TRANSLATE;
	recording->epoch = monotonic_now();
	struct writer_header header = {
		.isa = TRAIL_ISA_X86_64,
		.timed = true,
		.started = read_clock(CLOCK_REALTIME),
		.source = "native",
		.command = (const char *const *)options->command,
	};
	return store_create(options, &header, &recording->store);
}

static struct trail_error *run_program(struct recording *recording, const struct program *program)
{
	const char *output = recording->options->output;
	struct inheritance inheritance = {.output_to_stderr = output && !strcmp(output, "-")};
	supervise_prepare(&inheritance);

	struct segment segment;
	pid_t launched = 0;
	struct trail_error *err = server_start(recording, NULL, REQUEST_EXEC, geteuid(), &segment);
	if (!err)
		err = program_launch(program, &segment, &inheritance, &launched);
	supervise(recording, launched);
	encoder_pool_release(&recording->pool);
	return err;
}

static struct trail_error *record_program(const struct record_options *options,
					  const struct program *program, struct record_outcome *out)
{
	AUTO_CLOSE int wake_main = eventfd(0, EFD_CLOEXEC);
	struct recording recording = {
		.options = options,
		.pool = ENCODER_POOL_EMPTY,
		.wake_main = wake_main,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	struct trail_error *err = open_recording(&recording);
	if (err)
		return err;
	err = run_program(&recording, program);
	if (err) {
		store_discard(recording.store);
		return err;
	}
	err = store_finish(recording.store, out);
	if (err)
		return err;

	int status = recording.wait_status;
	out->crashed = WIFSIGNALED(status);
	out->status = out->crashed ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	return NULL;
}

struct trail_error *record_run(const struct record_options *options, struct record_outcome *out)
{
	*out = (struct record_outcome){.status = RECORD_STATUS_FAILED};
	struct program program;
	struct trail_error *err = program_find(options->command, &program, &out->status);
	if (err)
		return err;
	err = record_program(options, &program, out);
	program_release(&program);
	return err;
}
