/* Writes a trail as the perf.data that Intel PT would have made of the run. Threads are merged by
 * their times, and each goes on until it is a quantum ahead of another. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "export/export.h"
#include "export/pt_system.h"
#include "trail/clock.h"

#define QUANTUM_NANOSECONDS 200000u
#define BLOCKED_NANOSECONDS 50000u /* a system call that takes longer leaves its CPU */
#define KNOWN_RUN_BITS 16
#define PAGE_BYTES UINT64_C(4096)

struct runner {
	struct pt_thread thread;
	struct selection_range range;
	struct trail_cursor *cursor;
	struct trail_clock *clock;
	struct clock_interval interval;
	const struct trail_step *step; /* the next, or NULL if it has not been read */
	char name[16];
};

struct known_run {
	uint64_t block;	 /* its space and number */
	uint32_t layout; /* in which its code was found mapped */
	uint8_t first;
	uint8_t count;
	bool is_in_file;
	struct pt_run run;
};

struct pt_export {
	struct export_job *job;
	struct pt_system system;
	struct runner *runners; /* by their first times */
	size_t runner_count;
	size_t started;
	struct runner **active;
	size_t active_count;
	uint64_t from_no_file;
	struct known_run known[1u << KNOWN_RUN_BITS];
};

/* Consumes the error if it is only damage. */
static struct trail_error *tolerate(struct pt_export *export, struct trail_error *err)
{
	if (!err || trail_error_code(err) != TRAIL_ERROR_CORRUPT)
		return err;
	export->job->damage(export->job->context, err);
	return NULL;
}

static struct trail_error *read_step(struct pt_export *export, struct runner *runner)
{
	struct trail_error *err = trail_cursor_next(runner->cursor, &runner->step);
	if (err && !(runner->step = trail_cursor_skip(runner->cursor)))
		return err;
	if ((err = tolerate(export, err)))
		return err;

	const struct trail_step *step = runner->step;
	struct clock_interval *interval = &runner->interval;
	uint64_t time = step->kind == TRAIL_STEP_END || !step->event ? 0 : step->event->time;
	if (step->kind == TRAIL_STEP_RUN) {
		if (step->position.index - interval->start.position >= interval->length)
			err = tolerate(export, clock_find(runner->clock, step->position, interval));
		if (step->position.index - interval->start.position < interval->length)
			time = clock_interval_read(interval, step->position.index).time;
	}
	struct pt_thread *thread = &runner->thread;
	if (time > thread->time + BLOCKED_NANOSECONDS && thread->cpu && !thread->cpu->emitter.is_on)
		pt_system_block(&export->system, thread);
	thread->time = MAX(thread->time, MIN(time, TIME_MAX));
	return err;
}

/* A cut trail lacks the events of its first mappings, and another thread's may be yet to come. */
static void map_block(struct pt_export *export, struct runner *runner,
		      const struct trail_block *block)
{
	uint64_t into = block->address % PAGE_BYTES;
	pt_system_map(&export->system, &runner->thread, block->address - into,
		      roundup(into + block->size, PAGE_BYTES), block->module_offset - into,
		      block->module);
}

static bool is_in_file(const struct trail *trail, const struct trail_block *block)
{
	const struct trail_module *module = trail_module_find(trail, block->module);
	return module && strcmp(module->path, ANONYMOUS_MODULE) != 0;
}

static void write_run(struct pt_export *export, struct runner *runner, unsigned count)
{
	const struct trail_step *step = runner->step;
	struct pt_thread *thread = &runner->thread;
	uint64_t block = (uint64_t)step->space << 32 | step->block_number;
	for (unsigned first = step->first, end = first + count; first < end;) {
		uint64_t hash = (block + ((uint64_t)end << 24)) * 0x9e3779b97f4a7c15u;
		struct known_run *known = &export->known[hash >> (64 - KNOWN_RUN_BITS)];
		if (known->block != block || known->first != first || known->count != end - first ||
		    known->layout != thread->process->layout) {
			map_block(export, runner, step->block);
			*known = (struct known_run){
				.block = block,
				.layout = thread->process->layout,
				.first = (uint8_t)first,
				.is_in_file = is_in_file(export->job->trail, step->block)};
			known->count = (uint8_t)pt_run_describe(step->block, first, end - first,
								&known->run);
		}
		pt_emit_run(&thread->cpu->emitter, &known->run);
		export->from_no_file += known->is_in_file ? 0 : known->count;
		first += known->count;
	}
	export->job->instructions += count;
}

static void write_event(struct pt_export *export, struct runner *runner)
{
	const struct trail_event *event = runner->step->event;
	struct pt_system *system = &export->system;
	struct pt_thread *thread = &runner->thread;
	struct pt_emitter *emitter = &thread->cpu->emitter;
	switch (event->kind) {
	case TRAIL_EVENT_CONTEXT:
		if (strncmp(runner->name, event->text, sizeof(runner->name) - 1) != 0)
			pt_system_name(system, thread, event->text, false);
		snprintf(runner->name, sizeof(runner->name), "%s", event->text);
		break;
	case TRAIL_EVENT_EXEC:
		pt_system_name(system, thread, text_base_name(event->text), true);
		snprintf(runner->name, sizeof(runner->name), "%s", text_base_name(event->text));
		break;
	case TRAIL_EVENT_MAP:
		pt_system_map(system, thread, event->map.address, event->map.size,
			      event->map.offset, event->map.module);
		break;
	case TRAIL_EVENT_SIGNAL:
	case TRAIL_EVENT_EXCEPTION:
		if (event->kind == TRAIL_EVENT_SIGNAL ? event->signal.pc : event->exception.pc)
			pt_emit_arrival(emitter, event->kind == TRAIL_EVENT_SIGNAL
							 ? event->signal.pc
							 : event->exception.pc);
		pt_emit_stop(emitter);
		break;
	case TRAIL_EVENT_GAP:
		(event->gap.reason == TRAIL_GAP_FILTERED ? pt_emit_stop
							 : pt_emit_overflow)(emitter);
		break;
	default:
		break;
	}
}

static bool is_at_end(const struct runner *runner)
{
	const struct trail_step *step = runner->step;
	return step->kind == TRAIL_STEP_END || step->position.index > runner->range.to ||
	       (step->kind == TRAIL_STEP_RUN && step->position.index == runner->range.to);
}

static struct trail_error *check_isa(const struct trail_step *step)
{
	if (step->block->isa == TRAIL_ISA_X86_64 || step->block->isa == TRAIL_ISA_X86_32)
		return NULL;
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "Intel PT holds only x86 code, and the instruction at %" PRIu32 ":%" PRIu64
			 " is not; try --format addresses",
			 step->position.stream, step->position.index);
}

/* Runs it until its time passes `limit` and another thread may follow, or to its end. */
static struct trail_error *run_slice(struct pt_export *export, struct runner *runner,
				     uint64_t limit, bool *has_ended)
{
	struct pt_thread *thread = &runner->thread;
	struct trail_error *err = NULL;
	while (!err && (runner->step || !(err = read_step(export, runner)))) {
		const struct trail_step *step = runner->step;
		struct pt_emitter *emitter = thread->cpu ? &thread->cpu->emitter : NULL;
		if (emitter && step->kind == TRAIL_STEP_RUN) {
			pt_emit_time(emitter, thread->time + thread->delay);
			pt_emit_arrival(emitter, step->address);
		}
		*has_ended = is_at_end(runner);
		bool is_settled = !emitter || !emitter->is_on || emitter->is_settled;
		if (*has_ended || (is_settled && thread->time > limit) ||
		    (!emitter && !pt_system_schedule(&export->system, thread)))
			break;
		if (is_settled && thread->cpu->emitter.out.size >= PT_ROUND_BYTES) {
			pt_system_end_round(&export->system);
			break;
		}
		if (step->kind != TRAIL_STEP_RUN)
			write_event(export, runner);
		else if (!(err = check_isa(step)))
			write_run(export, runner,
				  (unsigned)MIN(step->count,
						runner->range.to - step->position.index));
		runner->step = NULL;
	}
	return err;
}

static void close_runner(struct runner *runner)
{
	trail_cursor_destroy(TAKE(runner->cursor));
	trail_clock_destroy(TAKE(runner->clock));
}

static void end_runner(struct pt_export *export, size_t index)
{
	struct runner *runner = export->active[index];
	struct pt_thread *thread = &runner->thread;
	if (thread->process && thread->facts->exit && runner->range.to == thread->facts->end)
		pt_system_exit(&export->system, thread);
	pt_system_block(&export->system, thread);
	close_runner(runner);
	export->active[index] = export->active[--export->active_count];
}

static struct trail_error *start_runner(struct pt_export *export)
{
	const struct trail *trail = export->job->trail;
	struct runner *runner = &export->runners[export->started++];
	export->active[export->active_count++] = runner;
	struct trail_error *err = trail_cursor_create(
		trail, (struct trail_position){runner->range.stream, runner->range.from},
		&runner->cursor);
	return err ? err : trail_clock_create(trail, &runner->clock);
}

static struct trail_error *run_earliest(struct pt_export *export)
{
	uint64_t waiting = export->started < export->runner_count
				   ? export->runners[export->started].thread.time
				   : TIME_MAX;
	uint64_t earliest = UINT64_MAX;
	uint64_t second = waiting;
	size_t chosen = 0;
	for (size_t i = 0; i < export->active_count; i++) {
		uint64_t time = export->active[i]->thread.time;
		second = MIN(second, MAX(earliest, time));
		chosen = time < earliest ? i : chosen;
		earliest = MIN(earliest, time);
	}
	if (waiting < earliest && export->started < export->runner_count)
		return start_runner(export);

	bool has_ended = false;
	uint64_t before = export->job->instructions;
	struct trail_error *err =
		run_slice(export, export->active[chosen], second + QUANTUM_NANOSECONDS, &has_ended);
	export->job->progress(export->job->instructions - before);
	/* One that ran ahead waits, so that threads end in the order in which they did. */
	if (has_ended && export->active[chosen]->thread.time <= second)
		end_runner(export, chosen);
	return err;
}

static int compare_runners(const void *left, const void *right)
{
	const struct runner *a = left;
	const struct runner *b = right;
	if (a->thread.time != b->thread.time)
		return COMPARE(a->thread.time, b->thread.time);
	return a->range.stream != b->range.stream ? COMPARE(a->range.stream, b->range.stream)
						  : COMPARE(a->range.from, b->range.from);
}

static struct trail_error *list_runners(struct pt_export *export, const struct selection *threads)
{
	const struct trail *trail = export->job->trail;
	struct trail_clock *clock = NULL;
	struct trail_error *err = trail_clock_create(trail, &clock);
	for (size_t i = 0; i < threads->count && !err; i++) {
		struct runner *runner = &export->runners[export->runner_count++];
		runner->range = threads->ranges[i];
		const struct trail_stream *facts = trail_stream_find(trail, runner->range.stream);
		struct trail_moment moment = {.time = facts->start_time};
		if (runner->range.from != facts->first)
			err = tolerate(export,
				       trail_clock_read(clock,
							(struct trail_position){facts->id,
										runner->range.from},
							TRAIL_BEFORE_EVENTS, &moment));
		uint32_t tid = facts->tid ? facts->tid : facts->id;
		runner->thread = (struct pt_thread){.facts = facts,
						    .task = {facts->pid ? facts->pid : tid, tid},
						    .time = MIN(moment.time, TIME_MAX)};
		snprintf(runner->name, sizeof(runner->name), "%s", facts->name);
	}
	trail_clock_destroy(clock);
	qsort(export->runners, export->runner_count, sizeof(*export->runners), compare_runners);
	return err;
}

struct trail_error *export_pt(struct export_job *job)
{
	AUTO_SELECTION struct selection threads = {0};
	struct trail_error *err = selection_of_threads(job->trail, job->selection, &threads);
	if (err)
		return err;
	AUTO_FREE struct pt_export *export = calloc(1, sizeof(*export));
	AUTO_FREE struct runner *runners = calloc(threads.count + 1, sizeof(*runners));
	AUTO_FREE struct runner **active = calloc(threads.count + 1, sizeof(struct runner *));
	if (!export || !runners || !active)
		return error_no_memory();
	export->job = job;
	export->runners = runners;
	export->active = active;
	if ((err = list_runners(export, &threads)))
		return err;

	pt_system_start(&export->system, job->trail, job->out);
	while (!err && !export->system.failure && !ferror(job->out) &&
	       (export->active_count || export->started < export->runner_count))
		err = run_earliest(export);
	for (size_t i = 0; i < export->active_count; i++)
		close_runner(active[i]);
	struct trail_error *unfinished = pt_system_finish(&export->system);
	trail_error_destroy(err ? TAKE(unfinished) : NULL);
	if (export->from_no_file)
		job->warn("%" PRIu64 " instructions came from no file, such as a JIT compiler's. "
			  "perf.data holds no code, so decoders will show gaps there",
			  export->from_no_file);
	return err ? err : unfinished;
}
