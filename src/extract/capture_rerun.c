/* Capturing regions of other ISAs, by running the recorded command again under qemu-user. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "extract/benchmark_file.h"
#include "extract/benchmark_run.h"
#include "extract/capturer.h"
#include "extract/occurrences.h"
#include "extract/page_history.h"
#include "extract/stops.h"
#include "isa/isa.h"
#include "qemu/rerun.h"
#include "qemu/surroundings.h"

#define PATIENCE_INSTRUCTIONS 100000000
#define PATIENCE_SECONDS 60
#define SLOWDOWN_MAX 10
#define ADVICE \
	"; give it the folder, environment, files and input that it was recorded with, and keep " \
	"clocks and chance out of its path"

_Static_assert(sizeof(struct rerun_registers) == sizeof(struct payload_registers) &&
		       RERUN_GENERAL_REGISTERS == PAYLOAD_GENERAL_REGISTERS,
	       "one layout");

struct rerunning_capturer {
	struct capturer base;
	const struct trail *trail;
	struct rerun_settings settings;
	struct rerun *rerun;
	struct trail_position at; /* where that waits */
	off_t input_start;	  /* negative if it can't be read twice */
	bool has_warned;
};

struct job {
	struct rerunning_capturer *capturer;
	struct capture *capture;
	struct page_history history;
	struct capture logged; /* only its changes, which lack the renewals */
	struct capture_effect *effects;
	size_t effect_count;
	size_t effect_capacity;
	uint64_t position;     /* up to which the paths agree */
	uint64_t run_left;     /* instructions that the rerun has told of beyond that */
	uint64_t next_address; /* of the first of those */
};

static uint64_t patience_seconds(const struct trail *trail)
{
	return PATIENCE_SECONDS + trail_info(trail)->duration / 1000000000 * SLOWDOWN_MAX;
}

/* A program that ended by itself does so again, lest it leave its files half written. */
static void end_rerun(struct rerunning_capturer *capturer, bool is_on_path)
{
	const struct trail_event *exit = trail_info(capturer->trail)->exit;
	bool ends = is_on_path && exit && !exit->exit.signal;
	rerun_destroy(TAKE(capturer->rerun), ends ? patience_seconds(capturer->trail) : 0);
}

static bool execs_before(const struct trail_stream *stream, uint64_t position)
{
	const struct trail_event *event;
	for (size_t i = 0; (event = trail_landmark_at(stream, i)); i++) {
		if (event->kind == TRAIL_EVENT_EXEC && event->position.index > 1 &&
		    event->position.index <= position)
			return true;
	}
	return false;
}

static size_t place_among_children(const struct trail *trail, const struct trail_stream *child)
{
	const struct trail_stream *other;
	size_t place = 0;
	for (size_t i = 0; (other = trail_stream_at(trail, i)); i++)
		place += other->parent.stream == child->parent.stream &&
			 other->parent.index <= child->parent.index;
	return place;
}

static bool has_threads(const struct trail *trail)
{
	const struct trail_stream *stream;
	for (size_t i = 0; (stream = trail_stream_at(trail, i)); i++) {
		if (stream->origin == TRAIL_ORIGIN_THREAD)
			return true;
	}
	return false;
}

/* Spells the way from the first thread to the region's, for the plugin. */
static struct trail_error *spell_lineage(const struct trail *trail, struct region_span span,
					 char *out)
{
	size_t places[RERUN_GENERATIONS_MAX], count = 0;
	for (struct trail_position at = {span.stream, span.first};;) {
		const struct trail_stream *stream = trail_stream_find(trail, at.stream);
		if (!stream || (stream->first != 1 && !count))
			return capture_refuse(span, "a rerun can't find it, since the trail lacks "
						    "the start of its thread");
		if (execs_before(stream, at.index))
			return capture_refuse(span, "it follows an exec, which a rerun can't; "
						    "record that program by itself");
		if (!stream->parent.stream)
			break;
		if (count == RERUN_GENERATIONS_MAX)
			return capture_refuse(span, "its thread has over %d ancestors",
					      RERUN_GENERATIONS_MAX);
		places[count++] = place_among_children(trail, stream);
		at = stream->parent;
	}
	out += sprintf(out, ",threads=%d", has_threads(trail));
	while (count--)
		out += sprintf(out, ",child=%zu", places[count]);
	return NULL;
}

static struct trail_error *start_rerun(struct rerunning_capturer *capturer, struct region_span span)
{
	const struct trail_info *info = trail_info(capturer->trail);
	char lineage[RERUN_GENERATIONS_MAX * 32];
	struct rerun_plan plan = {(char *const *)info->command,
				  info->isa,
				  capturer->settings.sysroot,
				  lineage,
				  isatty(STDIN_FILENO) ? -1 : STDIN_FILENO,
				  patience_seconds(capturer->trail),
				  trail_surroundings(capturer->trail)};
	end_rerun(capturer, true);
	if (capturer->input_start >= 0)
		lseek(STDIN_FILENO, capturer->input_start, SEEK_SET);
	struct trail_error *err = spell_lineage(capturer->trail, span, lineage);
	if (err)
		return err;
	capturer->at = (struct trail_position){span.stream, 1};
	err = rerun_start(&plan, &capturer->rerun);
	return err ? error_wrap(err, "capturing runs the program again, from the current folder")
		   : NULL;
}

static struct trail_error *count_occurrence(void *context, struct occurrence occurrence)
{
	(void)occurrence;
	((struct rerun_order *)context)->occurrence++;
	return NULL;
}

static struct trail_error *find_start(struct job *job, struct run_scan *scan)
{
	struct rerunning_capturer *capturer = job->capturer;
	struct region_span span = job->capture->span;
	struct region_span before = {span.stream, capturer->at.index, span.first};
	struct run_piece piece;
	struct trail_error *err =
		run_scan_at(scan, (struct trail_position){span.stream, span.first}, &piece);
	if (err)
		return err;
	struct rerun_order order = {run_piece_address(&piece, 0), 1,
				    2 * region_length(before) + PATIENCE_INSTRUCTIONS,
				    region_length(span)};
	struct occurrence_search search = {{order.address}, 1, count_occurrence, &order};
	err = occurrences_find(scan, before, &search);
	if (err)
		return err;
	rerun_order(capturer->rerun, order);

	struct rerun_note note;
	const uint8_t *tail;
	err = rerun_next(capturer->rerun, &note, &tail);
	if (err || note.kind != RERUN_BEGUN)
		return err ? err
			   : capture_refuse(span,
					    "the program's rerun left the recorded path before "
					    "it, and never came to it" ADVICE);
	memcpy(&job->capture->initial, tail, sizeof(job->capture->initial));
	if (note.number != region_length(before) && !capturer->has_warned) {
		const char *missing =
			surroundings_missing_variable(trail_surroundings(capturer->trail));
		capturer->has_warned = true;
		capturer->settings.warn(error_new(
			TRAIL_ERROR_DIVERGED,
			"the program's rerun left the recorded path before %" PRIu32 ":%" PRIu64
			", by %+" PRId64 " instructions, as another environment makes it do. Each "
			"region is still held to its recorded path, but its data may differ%s%s",
			span.stream, span.first, (int64_t)(note.number - region_length(before)),
			missing ? ". It was recorded with the variable " : "",
			missing ? missing : ""));
	}
	return NULL;
}

static struct trail_error *take_note(struct job *job, struct rerun_note note, const uint8_t *tail)
{
	struct region_span span = job->capture->span;
	if (note.kind >= RERUN_PAGE)
		return page_history_note(&job->history,
					 &(struct page_note){note.address, span.first + note.number,
							     span.stream, note.kind - RERUN_PAGE},
					 tail);
	if (note.kind == RERUN_CHANGE && job->effect_count) {
		job->effects[job->effect_count - 1].change_count++;
		return capture_add_register_change(&job->logged, (unsigned)note.address,
						   note.number);
	}
	if (note.kind == RERUN_SHARED && !note.address)
		return capture_refuse(span, "other threads write too much meanwhile to check");
	if (note.kind == RERUN_SHARED)
		return capture_refuse(
			span, "it reads 0x%" PRIx64 ", which another thread wrote meanwhile",
			note.address);
	if (note.kind != RERUN_EFFECT)
		return capture_refuse(span,
				      "the program's rerun left the recorded path, and stopped, by "
				      "%" PRIu32 ":%" PRIu64 ADVICE,
				      span.stream, job->position);
	if (!ARRAY_RESERVE(job->effects, job->effect_capacity, job->effect_count + 1))
		return error_no_memory();
	job->effects[job->effect_count++] =
		(struct capture_effect){.position = span.first + note.number};
	return NULL;
}

static struct trail_error *read_until(struct job *job, enum rerun_kind kind,
				      struct rerun_note *note, const uint8_t **tail)
{
	for (;;) {
		struct trail_error *err = rerun_next(job->capturer->rerun, note, tail);
		if (err || note->kind == kind || (err = take_note(job, *note, *tail)))
			return err;
	}
}

static struct trail_error *check_address(const struct job *job, uint64_t recorded, uint64_t rerun)
{
	struct region_span span = job->capture->span;
	return recorded == rerun
		       ? NULL
		       : capture_refuse(span,
					"the program's rerun left the recorded path at %" PRIu32
					":%" PRIu64 ", for 0x%" PRIx64
					" in place of 0x%" PRIx64 ADVICE,
					span.stream, job->position, rerun, recorded);
}

/* The two may split the same path into different blocks. */
static struct trail_error *follow_piece(struct job *job, const struct run_piece *piece)
{
	for (uint32_t done = 0; done < piece->count;) {
		struct rerun_note note = {.address = job->next_address, .number = job->run_left};
		const uint8_t *tail = NULL;
		struct trail_error *err =
			job->run_left ? NULL : read_until(job, RERUN_RUN, &note, &tail);
		err = err ? err : check_address(job, run_piece_address(piece, done), note.address);
		if (err)
			return err;
		uint32_t taken = piece->count - done;
		taken = note.number < taken ? (uint32_t)note.number : taken;
		done += taken;
		job->position += taken;
		job->run_left = note.number - taken;
		if (job->run_left)
			job->next_address = run_piece_address(piece, done);
	}
	return NULL;
}

static struct trail_error *follow_slice(void *context, const struct run_slice *slice)
{
	struct trail_error *err = NULL;
	for (size_t i = 0; !err && i < slice->step_count; i++)
		err = follow_piece(context, run_slice_at(slice, i));
	return err;
}

static struct trail_error *follow_region(struct job *job, struct run_scan *scan)
{
	struct region_span span = job->capture->span;
	struct rerun_note note;
	const uint8_t *tail = NULL;
	struct run_piece piece;
	struct trail_error *err = run_scan_span(scan, span, follow_slice, job);
	err = err ? err : read_until(job, RERUN_ENDED, &note, &tail);
	err = err ? err : run_scan_at(scan, (struct trail_position){span.stream, span.end}, &piece);
	err = err ? err : check_address(job, run_piece_address(&piece, 0), note.address);
	if (!err && tail)
		memcpy(&job->capture->final, tail, sizeof(job->capture->final));
	return err;
}

/* A rebuilt program can keep its path. Only a piece's first page is looked at. */
static struct trail_error *check_code(void *context, const struct run_slice *slice)
{
	const struct capture *capture = context;
	uint8_t is_checked[FLOW_RUNS_MAX / 8 + 1] = {0};
	for (size_t i = 0; i < slice->step_count; i++) {
		size_t number = slice->steps ? slice->steps[i] : 0;
		if (is_checked[number / 8] >> number % 8 & 1)
			continue;
		is_checked[number / 8] |= (uint8_t)(1 << number % 8);
		const struct run_piece *piece = run_slice_at(slice, i);
		uint64_t address = run_piece_address(piece, 0);
		const struct capture_page *page = capture_find_page(capture, address);
		size_t size = run_piece_address(piece, piece->count) - address;
		size_t room = PAYLOAD_PAGE_BYTES - address % PAYLOAD_PAGE_BYTES;
		if (page && !(page->head.use & PAYLOAD_WRITTEN) &&
		    memcmp(page->bytes + address % PAYLOAD_PAGE_BYTES,
			   piece->block->bytes + (address - piece->block->address),
			   size < room ? size : room) != 0)
			return capture_refuse(capture->span,
					      "the program's code at 0x%" PRIx64
					      " has changed since it was recorded; record it again",
					      address);
	}
	return NULL;
}

/* What a call wrote is known once the region comes back to the page. */
static struct trail_error *merge_changes(struct job *job)
{
	const struct page_history *history = &job->history;
	const struct page_renewal *renewal = history->renewals;
	const struct payload_change *change = job->logged.changes;
	struct capture *capture = job->capture;
	size_t left = history->renewal_count;
	struct trail_error *err = NULL;
	if (left && (!job->effect_count || renewal->index <= job->effects->position))
		return capture_refuse(capture->span, "another thread or process writes its memory");
	for (size_t i = 0; !err && i < job->effect_count; i++) {
		struct capture_effect *effect = &job->effects[i];
		size_t before = capture->change_count;
		uint64_t next = i + 1 < job->effect_count ? effect[1].position : UINT64_MAX;
		for (; !err && left && renewal->index <= next; left--, renewal++)
			err = capture_add_memory_change(capture, renewal->address + renewal->first,
							renewal->bytes + renewal->first,
							renewal->end - renewal->first);
		for (uint32_t count = effect->change_count; !err && count > 0; count--, change++)
			err = capture_add_register_change(capture, (unsigned)change->place,
							  change->value);
		effect->change_count = (uint32_t)(capture->change_count - before);
	}
	return err;
}

static struct trail_error *capture_region(struct capturer *base, struct block_vectors *vectors,
					  struct region_span span, struct capture *out)
{
	struct rerunning_capturer *capturer = (struct rerunning_capturer *)base;
	struct job job = {capturer, out, .history.span = span, .position = span.first};
	bool is_ahead = capturer->rerun && capturer->at.stream == span.stream &&
			capturer->at.index <= span.first;
	out->isa = trail_info(capturer->trail)->isa;
	out->span = span;
	struct trail_error *err = is_ahead ? NULL : start_rerun(capturer, span);
	err = err ? err : find_start(&job, &vectors->scan);
	err = err ? err : follow_region(&job, &vectors->scan);
	if (err)
		end_rerun(capturer, false);
	else if (capturer->settings.progress)
		capturer->settings.progress(span.end - capturer->at.index);
	capturer->at.index = span.end;

	err = err ? err : page_history_finish(&job.history, out);
	err = err ? err : run_scan_span(&vectors->scan, span, check_code, out);
	err = err ? err : merge_changes(&job);
	err = err ? err : stops_plan(vectors, job.effects, job.effect_count, out);
	page_history_release(&job.history);
	capture_release(&job.logged);
	free(job.effects);
	return err;
}

static void destroy(struct capturer *base)
{
	end_rerun((struct rerunning_capturer *)base, true);
	free(base);
}

struct trail_error *capturer_create_rerunning(const struct trail *trail,
					      struct rerun_settings settings, struct capturer **out)
{
	const struct trail_info *info = trail_info(trail);
	if (!benchmark_emulator(info->isa))
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"regions of %s can only be listed, with --list; benchmarks are for "
			"x86-64, AArch64, RISC-V 64, ppc64, ppc64le and s390x",
			isa_name(info->isa));
	if (strcmp(info->source, "qemu") != 0 || !*info->command || info->parts & TRAIL_PART_CPUS)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s was not made by `backtrail record`, so there is no program to "
				 "run again; its regions can only be listed, with --list",
				 info->path);
	struct trail_error *err = benchmark_file_check_harness(info->isa);
	struct rerunning_capturer *capturer = err ? NULL : malloc(sizeof(*capturer));
	if (!capturer)
		return err ? err : error_no_memory();
	*capturer = (struct rerunning_capturer){{capture_region, NULL, destroy},
						trail,
						settings,
						.input_start = lseek(STDIN_FILENO, 0, SEEK_CUR)};
	*out = &capturer->base;
	return NULL;
}
