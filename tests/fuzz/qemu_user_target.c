#include "qemu_user_target.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "qemu/guests.h"
#include "qemu/user_tasks.h"

#define LOGS 2
#define START (SHARED_LOG_WORDS - 7) /* so that records lie across the ring's end */

static bool examine_program(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int file = memfd_create("program", MFD_CLOEXEC);
	promise(write(file, data, size) == (ssize_t)size);
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	static struct guest_program program;
	if (!guest_program_examine(path, &program))
		return false;
	promise(program.guest && strnlen(program.interpreter, PATH_BYTES) < PATH_BYTES);
	return true;
}

static void fill(struct shared_log *log, const uint8_t *data, size_t words)
{
	for (size_t i = 0; i < words; i++)
		memcpy(&log->words[(START + i) % SHARED_LOG_WORDS], data + i * sizeof(uint32_t),
		       sizeof(uint32_t));
	log->written = log->settled = START + words;
	log->state = SHARED_LOG_ENDED;
}

static void ignore_message(const char *message)
{
	(void)message;
}

static void ignore_crash(struct user_tasks *tasks, const struct user_image *image)
{
	(void)tasks, (void)image;
}

struct trail_error *qemu_user_record_logs(const uint8_t *data, size_t size, const char *path)
{
	uint16_t code_words = 0;
	if (size < sizeof(code_words) || size > SHARED_LOG_WORDS)
		return error_new(TRAIL_ERROR_ARGUMENT, "no logs");
	memcpy(&code_words, data, sizeof(code_words));
	size_t words = (size - sizeof(code_words)) / sizeof(uint32_t);
	size_t in_code = code_words < words ? code_words : words;

	size_t bytes = sizeof(struct shared_arena) + LOGS * sizeof(struct shared_log);
	struct arena arena = {
		.shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			       0),
		.log_count = LOGS,
	};
	struct record_options options = {.output = path,
					 .level = path ? RECORD_LEVEL_WRITE : RECORD_LEVEL_COMPRESS,
					 .notify = ignore_message};
	struct writer_header header = {.source = "", .command = (const char *[]){"program", NULL}};
	struct user_tasks tasks = {.arena = &arena,
				   .pool = ENCODER_POOL_EMPTY,
				   .launched_has_ended = true,
				   .crashed = ignore_crash};
	struct shared_log *flow, *code;
	promise(arena.shared != MAP_FAILED && !store_create(&options, &header, &tasks.store) &&
		!user_tasks_begin(&tasks, &flow, &code));
	fill(code, data + sizeof(code_words), in_code);
	fill(flow, data + sizeof(code_words) + in_code * sizeof(uint32_t), words - in_code);
	tasks.images->code.drain.drained = ((struct flow_drain *)tasks.first)->drained = START;

	user_tasks_serve(&tasks, true);
	user_tasks_abandon(&tasks);
	struct record_outcome outcome = {0};
	struct trail_error *err = store_finish(tasks.store, &outcome);
	free(outcome.path);
	munmap(arena.shared, bytes);
	return err;
}

bool fuzz_qemu_user(const uint8_t *data, size_t size)
{
	struct trail_error *err = qemu_user_record_logs(data, size, NULL);
	trail_error_destroy(err);
	return examine_program(data, size) || !err;
}
