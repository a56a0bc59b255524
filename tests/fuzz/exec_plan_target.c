/* The input is a program's file, and also a path that may spell a ticket. Nothing is run. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "engine/exec_plan.h"
#include "recorder_targets.h"

static int first_free_descriptor(int open_one)
{
	int copy = dup(open_one);
	close(copy);
	return copy;
}

static void read_ticket(const uint8_t *data, size_t size)
{
	AUTO_FREE char *path = strndup((const char *)data, size);
	struct exec_ticket ticket = {0};
	struct exec_ticket again = {0};
	promise(path);
	if (!exec_read_ticket(path, &ticket))
		memcpy(&ticket, data, size < sizeof(ticket) ? size : sizeof(ticket));
	char spelled[RUNTIME_PATH_BYTES];
	exec_spell_ticket("/lib/runtime", &ticket, spelled);
	promise(exec_read_ticket(spelled, &again) && !memcmp(&ticket, &again, sizeof(ticket)));
}

bool fuzz_exec_plan(const uint8_t *data, size_t size)
{
	int file = memfd_create("program", MFD_CLOEXEC);
	promise(write(file, data, size) == (ssize_t)size);
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	int unused = first_free_descriptor(file);

	struct exec_plan plan;
	enum exec_verdict verdict = exec_plan_make(path, "name", &plan);
	promise((verdict == EXEC_FAILS) == (plan.error > 0));
	promise(plan.word_count <= SCRIPT_WORDS_MAX);
	if (verdict == EXEC_LOADABLE) {
		struct elf_headers headers;
		promise(exec_read_headers(plan.program, &headers) && close(plan.program) == 0);
		for (unsigned i = SCRIPT_WORDS_MAX - plan.word_count; i < SCRIPT_WORDS_MAX; i++)
			promise(strlen(plan.words[i]) < SCRIPT_LINE_BYTES);
	}
	promise(first_free_descriptor(file) == unused);
	close(file);
	read_ticket(data, size);
	return verdict == EXEC_LOADABLE;
}
