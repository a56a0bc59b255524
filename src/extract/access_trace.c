#include "extract/access_trace.h"

#include <inttypes.h>

#include "base/array.h"
#include "qemu/rerun.h"

/* Where harness/CMakeLists.txt links it. */
#define HARNESS_OPTION ",harness=2113929216"
#define SILENT_SECONDS 60

struct walk {
	const struct capture *capture;
	access_visitor *visit;
	void *context;
	/* The latest instruction's, which wait in case that turns out to be a trap. */
	struct traced_access *held;
	size_t held_count;
	size_t held_capacity;
	size_t stop; /* those before it that skip an instruction have been met */
	uint64_t instructions;
};

static void release_held(struct walk *walk)
{
	for (size_t i = 0; i < walk->held_count; i++)
		walk->visit(walk->context, walk->held[i]);
	walk->instructions += walk->held_count > 0;
	walk->held_count = 0;
}

/* A trap counts only if it stands for an instruction that is skipped. */
static void take_trap(struct walk *walk)
{
	const struct payload_stop *stops = walk->capture->stops;
	while (walk->stop < walk->capture->stop_count && !stops[walk->stop].skip)
		walk->stop++;
	bool skips = walk->held_count && walk->stop < walk->capture->stop_count &&
		     stops[walk->stop].address == walk->held->address;
	walk->held_count = skips;
	if (skips)
		walk->held->size = stops[walk->stop++].skip;
	release_held(walk);
}

static struct trail_error *take_note(struct walk *walk, struct rerun_note note)
{
	if (note.kind == RERUN_TRAPPED) {
		take_trap(walk);
		return NULL;
	}
	if (note.kind == RERUN_FETCH)
		release_held(walk);
	if (!ARRAY_RESERVE(walk->held, walk->held_capacity, walk->held_count + 1))
		return error_no_memory();
	walk->held[walk->held_count++] =
		(struct traced_access){note.address, note.number,
				       note.kind == RERUN_FETCH	 ? PAYLOAD_EXECUTED
				       : note.kind == RERUN_LOAD ? PAYLOAD_READ
								 : PAYLOAD_WRITTEN};
	return NULL;
}

struct trail_error *access_trace_walk(const struct capture *capture, const char *benchmark_path,
				      access_visitor *visit, void *context)
{
	char *command[] = {(char *)benchmark_path, NULL};
	struct rerun_plan plan = {command,	  capture->isa,		 NULL, HARNESS_OPTION, -1,
				  SILENT_SECONDS, (const char *[]){NULL}};
	struct walk walk = {capture, visit, .context = context};
	uint64_t length = region_length(capture->span);
	struct rerun *rerun = NULL;
	struct trail_error *err = rerun_start(&plan, &rerun);
	while (!err && walk.instructions <= length) {
		struct rerun_note note;
		const uint8_t *tail;
		err = rerun_next(rerun, &note, &tail);
		if (err || !note.kind)
			break;
		err = take_note(&walk, note);
	}
	rerun_destroy(rerun, 0);
	free(walk.held);
	return err || walk.instructions == length
		       ? err
		       : error_new(TRAIL_ERROR_DIVERGED,
				   "%s does not run the %" PRIu64
				   " instructions that were recorded, so it has no access trace",
				   benchmark_path, length);
}
