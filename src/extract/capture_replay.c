/* Capturing x86-64 regions from a trail's state. */
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "engine/gdb_registers.h"
#include "engine/translator/observed.h"
#include "extract/capturer.h"
#include "extract/interference.h"
#include "extract/stops.h"
#include "replay/page_pass.h"
#include "trail/bytes.h"

struct replaying_capturer {
	struct capturer base;
	struct trail_replay *replay;
	capturer_progress *progress;
};

struct job {
	struct page_pass pass;
	struct page_history history;
	struct capture logged; /* only its changes, which lack the renewals */
	struct capture_effect *effects;
	size_t effect_count;
	size_t effect_capacity;
};

static struct trail_error *add_effect(struct job *job, uint64_t position)
{
	if (!ARRAY_RESERVE(job->effects, job->effect_capacity, job->effect_count + 1))
		return error_no_memory();
	job->effects[job->effect_count++] = (struct capture_effect){.position = position};
	return NULL;
}

static bool follows_effect(const struct job *job, uint64_t index)
{
	return job->effect_count && job->effects[job->effect_count - 1].position + 1 == index;
}

static struct trail_error *log_registers(struct capture *logged, const uint64_t *fields)
{
	struct trail_error *err = NULL;
	for (unsigned number = 0; !err && number < TRAIL_REGISTER_COUNT; number++) {
		unsigned bit = state_register_of(number);
		uint64_t below = fields[0] & (((uint64_t)1 << bit) - 1);
		if (fields[0] >> bit & 1)
			err = capture_add_register_change(logged, number,
							  fields[1 + __builtin_popcountll(below)]);
	}
	return err;
}

/* rcx becomes the next instruction's address, which is filled in later. */
static struct trail_error *log_return(struct capture *logged, const uint64_t *fields)
{
	struct trail_error *err =
		capture_add_register_change(logged, TRAIL_RAX, unzigzag(fields[1]));
	err = err ? err : capture_add_register_change(logged, TRAIL_R11, fields[2]);
	return err ? err : capture_add_register_change(logged, TRAIL_REGISTER_COUNT, 0);
}

static struct trail_error *log_entry(struct job *job, const struct state_entry *entry)
{
	struct capture *logged = &job->logged;
	if (entry->kind == STATE_TURN || entry->kind == STATE_INTERRUPT)
		return NULL;
	/* What `clone` writes is logged before its result, for the new thread to see. */
	bool is_calls = entry->kind == STATE_WRITE && entry->fields[1] == STATE_BY_KERNEL;
	struct trail_error *err = is_calls && !follows_effect(job, entry->index)
					  ? add_effect(job, entry->index - 1)
					  : NULL;
	if (err)
		return err;
	if (!follows_effect(job, entry->index) || entry->kind == STATE_VECTORS)
		return capture_refuse(job->history.span,
				      "at %" PRIu32 ":%" PRIu64
				      " it uses memory that another process shares, or a debugger "
				      "changes it",
				      job->history.span.stream, entry->index);
	size_t before = logged->change_count;
	if (entry->kind == STATE_RETURN)
		err = log_return(logged, entry->fields);
	else if (entry->kind == STATE_OBSERVED || entry->kind == STATE_REGISTERS)
		err = log_registers(logged, entry->fields);
	else if (entry->kind == STATE_WRITE && entry->data_size)
		err = capture_add_memory_change(logged, entry->fields[0], entry->data,
						entry->data_size);
	job->effects[job->effect_count - 1].change_count +=
		(uint32_t)(logged->change_count - before);
	return err;
}

static struct trail_error *see_step(void *context, const struct session *session,
				    const struct step *step, bool *stops)
{
	struct job *job = context;
	const struct schedule *schedule = &session->schedule;
	*stops = false;
	/* So that each thread's writes are told apart. */
	if (step->kind == STEP_SWITCH)
		return page_pass_close_pages(&job->pass);
	if (step->kind == STEP_END ||
	    schedule->image->threads[step->thread].stream != job->history.span.stream)
		return NULL;
	if (step->kind == STEP_RUN && step->ends_by_itself)
		return add_effect(job, schedule->threads[step->thread].index + step->count - 1);
	return step->kind == STEP_ENTRY ? log_entry(job, &step->entry) : NULL;
}

static struct trail_error *read_registers(struct job *job, struct payload_registers *out)
{
	const size_t others_at = offsetof(struct trail_registers, vectors);
	struct trail_registers registers;
	struct trail_error *err = session_registers(job->pass.replayer, &job->pass.session,
						    job->history.span.stream, &registers);
	if (!err) {
		memcpy(out->general, registers.general, sizeof(registers.general));
		memcpy(out->others, (uint8_t *)&registers + others_at,
		       sizeof(registers) - others_at);
	}
	return err;
}

static struct trail_error *run_to(struct page_pass *pass, struct region_span span, bool on_arrival,
				  const struct step_watcher *watcher)
{
	struct goal goal = GOAL_NONE;
	enum arrival arrival;
	goal.position = (struct trail_position){span.stream, span.end};
	goal.on_arrival = on_arrival;
	struct trail_error *err =
		session_advance(pass->replayer, &pass->session, goal, watcher, &arrival);
	return err || arrival == ARRIVED_AT_POSITION
		       ? err
		       : capture_refuse(span,
					"the state ends inside it; `backtrail verify` says why");
}

static struct trail_error *run_region(struct job *job, struct capture *capture)
{
	struct step_watcher watcher = {see_step, job};
	struct region_span span = capture->span;
	uint8_t byte;
	struct trail_error *err = read_registers(job, &capture->initial);
	err = err ? err : run_to(&job->pass, span, true, &watcher);
	if (!err && follows_effect(job, span.end))
		err = run_to(&job->pass, span, false, &watcher);
	err = err ? err : read_registers(job, &capture->final);
	/* The last trap needs its page. */
	if (!err)
		err = session_read(job->pass.replayer, &job->pass.session,
				   capture->final.general[TRAIL_RIP], &byte, 1);
	err = err ? err : page_pass_close_pages(&job->pass);
	return err ? err : machines_flush(&job->pass.replayer->machines);
}

/* fnstenv and fnsave have effects besides what they store. */
static bool must_run(const struct run_piece *piece)
{
	const uint8_t *bytes =
		piece->block->bytes + (run_piece_address(piece, 0) - piece->block->address);
	uint8_t opcode = *insn_skip_prefixes(bytes, piece->block->lengths[piece->first]);
	return opcode == 0xd9 || opcode == 0xdd;
}

static struct trail_error *copy_change(const struct capture *logged, struct payload_change change,
				       uint64_t next_pc, struct capture *capture)
{
	if (change.size)
		return capture_add_memory_change(capture, change.place, logged->data + change.value,
						 change.size);
	return change.place == TRAIL_REGISTER_COUNT
		       ? capture_add_register_change(capture, TRAIL_RCX, next_pc)
		       : capture_add_register_change(capture, (unsigned)change.place, change.value);
}

/* A page that was mapped anew gets its bytes at the last call before the region came back to it. */
static struct trail_error *merge_changes(struct job *job, struct run_scan *scan,
					 struct capture *capture)
{
	const struct page_history *history = &job->history;
	const struct payload_change *change = job->logged.changes;
	size_t renewed = 0;
	struct trail_error *err = NULL;
	if (history->renewal_count &&
	    (!job->effect_count || history->renewals->index <= job->effects->position))
		return capture_refuse(capture->span, "another thread maps memory that it uses");
	for (size_t i = 0; !err && i < job->effect_count; i++) {
		struct capture_effect *effect = &job->effects[i];
		size_t before = capture->change_count;
		uint64_t next = i + 1 < job->effect_count ? effect[1].position : UINT64_MAX;
		struct run_piece piece;
		for (; !err && renewed < history->renewal_count &&
		       history->renewals[renewed].index <= next;
		     renewed++)
			err = capture_add_memory_change(capture, history->renewals[renewed].address,
							history->renewals[renewed].bytes,
							PAYLOAD_PAGE_BYTES);
		struct trail_position at = {capture->span.stream, effect->position};
		err = err ? err : run_scan_at(scan, at, &piece);
		for (uint32_t left = effect->change_count; !err && left > 0; left--)
			err = copy_change(&job->logged, *change++, run_piece_address(&piece, 1),
					  capture);
		effect->runs_first = !err && must_run(&piece);
		effect->change_count = (uint32_t)(capture->change_count - before);
	}
	return err;
}

static struct trail_error *capture_region(struct capturer *base, struct block_vectors *vectors,
					  struct region_span span, struct capture *out)
{
	struct trail_replay *replay = ((struct replaying_capturer *)base)->replay;
	AUTO_FREE struct job *job = calloc(1, sizeof(*job));
	if (!job)
		return error_no_memory();
	struct trail_error *err =
		trail_replay_seek(replay, (struct trail_position){span.stream, span.first});
	if (err)
		return err;
	out->isa = TRAIL_ISA_X86_64;
	out->span = job->history.span = span;
	job->history.own_index = span.first;
	job->pass.needs_bytes = true;
	job->pass.visit = page_history_note;
	job->pass.context = &job->history;
	err = page_pass_start(replay, &job->pass);
	err = err ? err : run_region(job, out);
	page_pass_end(&job->pass);

	err = err ? err : page_history_finish(&job->history, out);
	err = err ? err : interference_check(replay, &job->history);
	err = err ? err : merge_changes(job, &vectors->scan, out);
	err = err ? err : stops_plan(vectors, job->effects, job->effect_count, out);
	page_history_release(&job->history);
	capture_release(&job->logged);
	free(job->effects);
	return err;
}

struct page_counter {
	struct pair_map seen;
	uint32_t stream; /* 0 between regions */
};

static struct trail_error *count_page(void *context, const struct page_note *note,
				      const uint8_t *bytes)
{
	struct page_counter *counter = context;
	struct pair key = {note->address, 0};
	(void)bytes;
	return note->stream != counter->stream || note->kind == PAGE_BEFORE_FETCH ||
			       pair_map_get(&counter->seen, key) ||
			       pair_map_add(&counter->seen, key, 1)
		       ? NULL
		       : error_no_memory();
}

/* A region that begins soon after the last is reached by the same pass, which saves a fork. */
static bool is_near(const struct page_pass *pass, struct region_span span)
{
	const uint64_t near = 200000;
	const struct schedule *schedule = &pass->session.schedule;
	if (!pass->session.machine)
		return false;
	struct trail_position here = session_position(&pass->session);
	return here.stream == span.stream && span.first - here.index < near &&
	       span.end <= schedule->image->threads[schedule->current].last;
}

static struct trail_error *count_pages(struct capturer *base, struct region *regions, size_t count)
{
	struct trail_replay *replay = ((struct replaying_capturer *)base)->replay;
	struct page_counter counter = {0};
	struct page_pass pass = {false, count_page, &counter, .replayer = &replay->replayer};
	struct trail_error *err = NULL;
	for (struct region *region = regions; !err && region < regions + count; region++) {
		struct region_span span = region->span;
		counter.stream = 0;
		if (is_near(&pass, span)) {
			err = run_to(&pass,
				     (struct region_span){span.stream, span.first, span.first},
				     false, NULL);
			err = err ? err : page_pass_close_pages(&pass);
		} else {
			page_pass_end(&pass);
			err = trail_replay_seek(replay,
						(struct trail_position){span.stream, span.first});
			err = err ? err : page_pass_start(replay, &pass);
		}
		counter.stream = span.stream;
		err = err ? err : run_to(&pass, span, true, NULL);
		region->pages = (uint32_t)counter.seen.count;
		pair_map_release(&counter.seen);
	}
	page_pass_end(&pass);
	return err;
}

static void destroy(struct capturer *base)
{
	trail_replay_destroy(((struct replaying_capturer *)base)->replay);
	free(base);
}

static bool note_progress(void *context, uint64_t instructions)
{
	const struct replaying_capturer *capturer = context;
	if (capturer->progress)
		capturer->progress(instructions);
	return true;
}

struct trail_error *capturer_create_replaying(const struct trail *trail,
					      capturer_progress *progress, struct capturer **out)
{
	AUTO_FREE struct replaying_capturer *capturer = calloc(1, sizeof(*capturer));
	if (!capturer)
		return error_no_memory();
	/* It only goes forwards, so checkpoints would be wasted. */
	struct trail_replay_options options = {sizeof(options), 1, note_progress, capturer};
	*capturer =
		(struct replaying_capturer){{capture_region, count_pages, destroy}, NULL, progress};
	struct trail_error *err = trail_replay_create(trail, &options, &capturer->replay);
	if (!err)
		*out = &TAKE(capturer)->base;
	return err;
}
