#include "replay/page_pass.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"

static struct trail_error *read_notes(void *context, const uint32_t *words, size_t count)
{
	struct page_pass *pass = context;
	const size_t size = sizeof(pass->next.note) + (pass->needs_bytes ? PAGE_BYTES : 0);
	const uint8_t *next = (const uint8_t *)words;
	struct trail_error *err = NULL;
	for (size_t left = count * sizeof(*words); left && !err;) {
		size_t step = left < size - pass->gathered ? left : size - pass->gathered;
		memcpy((uint8_t *)&pass->next + pass->gathered, next, step);
		pass->gathered = (pass->gathered + step) % size;
		next += step;
		left -= step;
		if (!pass->gathered)
			err = pass->visit(pass->context, &pass->next.note,
					  pass->needs_bytes ? pass->next.bytes : NULL);
	}
	return err;
}

/* Only the kernel knows all that a machine has mapped. The machine skips what is its own. */
static struct trail_error *track_mappings(struct page_pass *pass)
{
	struct machines *machines = &pass->replayer->machines;
	char path[64];
	snprintf(path, sizeof(path), "/proc/%" PRIu32 "/maps",
		 machines->area->slots[pass->session.machine].pid);
	FILE *maps = fopen(path, "re");
	if (!maps)
		return error_system(errno, "can't read %s", path);
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	struct trail_error *err = NULL;
	while (!err && getline(&line, &capacity, maps) > 0) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16);
		uint64_t end = strtoull(rest + 1, NULL, 16);
		err = ORDER(machines, pass->session.machine, ORDER_TRACK_PAGES, start, end - start,
			    pass->needs_bytes);
	}
	fclose(maps);
	return err;
}

struct trail_error *page_pass_start(struct trail_replay *replay, struct page_pass *pass)
{
	pass->replayer = &replay->replayer;
	pass->session = (struct session){0};
	pass->gathered = 0;
	struct trail_error *err =
		replay->now.machine ? session_copy(pass->replayer, &replay->now, &pass->session)
				    : replay_nowhere();
	pass->replayer->machines.read_path = read_notes;
	pass->replayer->machines.path_context = pass;
	return err ? err : track_mappings(pass);
}

void page_pass_end(struct page_pass *pass)
{
	pass->replayer->machines.read_path = NULL;
	session_end(pass->replayer, &pass->session);
}

struct trail_error *page_pass_close_pages(struct page_pass *pass)
{
	return ORDER(&pass->replayer->machines, pass->session.machine, ORDER_CLOSE_PAGES, 0);
}
