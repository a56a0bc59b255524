#include "export/cut_flow.h"

#include <backtrail/clock.h>
#include <string.h>

#include "base/cleanup.h"
#include "trail/flow_aliases.h"
#include "trail/packed.h"

struct cut_flow {
	struct export_job *job;
	struct cut_code *code;
	struct trail_writer *writer;
	struct flow_encoder *encoder;
	struct flow_aliases aliases; /* of what the encoder holds */
	struct bytes_out damaged;    /* const struct flow_chunk *, in the order of the plan */
	size_t damaged_passed;

	/* The chunk in hand. */
	struct flow flow;
	struct space_code *space;
	const struct trail_block *blocks[FLOW_RUNS_MAX];
	bool used[FLOW_RUNS_MAX];
};

/* The part of a chunk that lies in a range. */
struct slice {
	const struct flow_chunk *chunk;
	uint64_t from;
	uint64_t to;
};

/* Its steps. Only the end of the first is in it if `skipped` is above 0. */
struct steps {
	uint32_t first;
	uint32_t skipped;
	uint32_t end;
};

uint64_t cut_time_at(const struct trail *trail, struct trail_position at)
{
	struct trail_moment moment = {.time = trail_stream_find(trail, at.stream)->start_time};
	struct trail_clock *clock = NULL;
	struct trail_error *err = trail_clock_create(trail, &clock);
	/* Damage is reported when the chunks are copied. A second try estimates without them. */
	if (!err && (err = trail_clock_read(clock, at, TRAIL_BEFORE_EVENTS, &moment))) {
		trail_error_destroy(err);
		err = trail_clock_read(clock, at, TRAIL_BEFORE_EVENTS, &moment);
	}
	trail_error_destroy(err);
	trail_clock_destroy(clock);
	return moment.time;
}

struct trail_error *cut_flow_create(struct export_job *job, struct cut_code *code,
				    struct trail_writer *writer, struct cut_flow **out)
{
	AUTO_FREE struct cut_flow *cut = calloc(1, sizeof(*cut));
	if (!cut)
		return error_no_memory();
	cut->job = job;
	cut->code = code;
	cut->writer = writer;
	struct trail_error *err = flow_encoder_create(&cut->encoder);
	if (!err)
		*out = TAKE(cut);
	return err;
}

void cut_flow_destroy(struct cut_flow *cut)
{
	if (!cut)
		return;
	flow_encoder_destroy(cut->encoder);
	flow_aliases_release(&cut->aliases);
	bytes_release(&cut->damaged);
	flow_release(&cut->flow);
	space_code_close(cut->space);
	free(cut);
}

static bool slice_of(const struct flow_chunk *chunk, struct selection_range range,
		     struct slice *out)
{
	uint64_t end = chunk->first.index + chunk->instructions;
	*out = (struct slice){chunk,
			      chunk->first.index > range.from ? chunk->first.index : range.from,
			      end < range.to ? end : range.to};
	return out->from < out->to;
}

static bool is_whole(struct slice slice)
{
	return slice.to - slice.from == slice.chunk->instructions;
}

static struct trail_error *load(struct cut_flow *cut, const struct flow_chunk *chunk)
{
	const struct trail *trail = cut->job->trail;
	struct trail_error *err = NULL;
	if (cut->space && space_code_space(cut->space) == chunk->space) {
		space_code_unpin(cut->space);
	} else {
		space_code_close(TAKE(cut->space));
		err = space_code_open(trail, chunk->space, &cut->space);
	}
	if (!err)
		err = trail_flow_read(trail, chunk, &cut->flow);
	return err ? err : space_code_resolve(cut->space, &cut->flow, cut->blocks);
}

static uint32_t length_of(const struct flow *flow, uint32_t step)
{
	return flow->runs[flow->steps[step]].count;
}

static struct steps find_steps(const struct flow *flow, struct slice slice)
{
	struct steps steps = {0};
	uint64_t index = slice.chunk->first.index;
	while (index + length_of(flow, steps.first) <= slice.from)
		index += length_of(flow, steps.first++);
	steps.skipped = (uint32_t)(slice.from - index);
	for (steps.end = steps.first; index < slice.to; steps.end++)
		index += length_of(flow, steps.end);
	return steps;
}

static struct trail_error *need_blocks(struct cut_flow *cut, struct slice slice)
{
	const struct flow *flow = &cut->flow;
	memset(cut->used, is_whole(slice), flow->run_count);
	if (!is_whole(slice)) {
		struct steps steps = find_steps(flow, slice);
		for (uint32_t step = steps.first + (steps.skipped > 0); step < steps.end; step++)
			cut->used[flow->steps[step]] = true;
	}
	struct trail_error *err = NULL;
	for (uint32_t run = 0; run < flow->run_count && !err; run++)
		if (cut->used[run])
			err = cut_code_need(cut->code, slice.chunk->space, flow->runs[run].block);
	return err;
}

struct trail_error *cut_flow_plan(struct cut_flow *cut, struct selection_range range)
{
	size_t count;
	const struct flow_chunk *chunks = trail_flow_chunks(cut->job->trail, range.stream, &count);
	for (size_t i = 0; i < count; i++) {
		struct slice slice;
		if (!slice_of(&chunks[i], range, &slice))
			continue;
		struct trail_error *err = load(cut, slice.chunk);
		if (err && trail_error_code(err) == TRAIL_ERROR_CORRUPT) {
			cut->job->damage(cut->job->context, err);
			put_bytes(&cut->damaged, &slice.chunk, sizeof(const struct flow_chunk *));
		} else if (err || (err = need_blocks(cut, slice))) {
			return err;
		}
		cut->job->progress(slice.to - slice.from);
	}
	if (cut->damaged.failed)
		return error_no_memory();

	/* The block that a fatal signal stopped at may not have run at all, but it names the place.
	 */
	const struct trail_stream *stream = trail_stream_find(cut->job->trail, range.stream);
	if (!stream->fatal_signal || range.to != stream->end || count == 0)
		return NULL;
	return cut_code_need_address(cut->code, chunks[count - 1].space,
				     stream->fatal_signal->signal.pc);
}

/* Writes what the encoder holds, which starts at `*index`, and moves that on. */
static struct trail_error *write_encoded(struct cut_flow *cut, const struct flow_chunk *chunk,
					 uint32_t base, uint64_t *index)
{
	struct flow_payload payload;
	struct trail_error *err =
		flow_encoder_finish_aliased(cut->encoder, base, &cut->aliases, &payload);
	flow_aliases_release(&cut->aliases);
	if (err)
		return err;
	const struct trail *trail = cut->job->trail;
	struct trail_position first = {chunk->first.stream, *index};
	struct trail_position end = {first.stream, first.index + payload.instructions};
	bool ends_chunk = end.index == chunk->first.index + chunk->instructions;
	struct writer_flow where = {
		.first = first,
		.space = chunk->space,
		.start_time = first.index == chunk->first.index ? chunk->start_time
								: cut_time_at(trail, first),
		.end_time = ends_chunk ? chunk->end_time : cut_time_at(trail, end),
	};
	*index = end.index;

	/* The cut's own writer knows no spaces. */
	AUTO_BYTES struct bytes_out packed = {0};
	AUTO_WRITER struct trail_writer *packer = NULL;
	if ((err = writer_create_packing(&packed, &packer)) ||
	    (err = writer_add_flow(packer, &where, &payload)))
		return err;
	struct sealed_chunk sealed;
	return packed_next(&(struct bytes_in){packed.data, packed.size, false}, &sealed)
		       ? writer_add_sealed(cut->writer, &sealed)
		       : NULL;
}

/* A run starts where its block does, so the rest of this one needs a block of its own. */
static struct trail_error *write_rest_of_run(struct cut_flow *cut, struct slice slice,
					     struct steps steps, uint64_t *index)
{
	struct trail_block rest = *cut->blocks[cut->flow.steps[steps.first]];
	for (uint32_t i = 0; i < steps.skipped; i++) {
		uint8_t length = *rest.lengths++;
		rest.address += length;
		rest.module_offset += rest.module ? length : 0;
		rest.bytes += length;
		rest.size -= length;
		rest.count--;
	}
	uint32_t number;
	struct trail_error *err = cut_code_add_block(cut->code, slice.chunk->space, &rest, &number);
	if (err)
		return err;
	uint64_t count = length_of(&cut->flow, steps.first) - steps.skipped;
	uint32_t word = FLOW_WORD(0, count < slice.to - *index ? count : slice.to - *index);
	flow_encoder_add(cut->encoder, &word, 1);
	return write_encoded(cut, slice.chunk, number, index);
}

static struct trail_error *write_steps(struct cut_flow *cut, struct slice slice, struct steps steps,
				       uint64_t index)
{
	const struct flow *flow = &cut->flow;
	uint32_t base = UINT32_MAX;
	for (uint32_t run = 0; run < flow->run_count; run++)
		base = flow->runs[run].block < base ? flow->runs[run].block : base;

	uint64_t left = slice.to - index;
	for (uint32_t step = steps.first; step < steps.end; step++) {
		struct flow_run run = flow->runs[flow->steps[step]];
		if (run.block - base >= FLOW_ALIAS_FIRST)
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "%s has a chunk whose blocks are too far apart to cut",
					 cut->job->trail->info.path);
		uint32_t count = run.count < left ? run.count : (uint32_t)left;
		uint32_t word = FLOW_WORD(run.block - base, count);
		uint32_t passage = flow_passage(flow, flow->steps[step]);
		if (passage && !(word = flow_alias(&cut->aliases, word, passage)))
			return error_no_memory();
		left -= count;
		flow_encoder_add(cut->encoder, &word, 1);
		struct trail_error *err = left == 0 || flow_encoder_is_full(cut->encoder)
						  ? write_encoded(cut, slice.chunk, base, &index)
						  : NULL;
		if (err)
			return err;
	}
	return NULL;
}

static struct trail_error *write_slice(struct cut_flow *cut, struct slice slice)
{
	struct trail_error *err = cut_code_write_space(cut->code, slice.chunk->space);
	if (err)
		return err;
	if (is_whole(slice) && !slice.chunk->whole)
		return cut_copy_chunk(cut->job->trail, slice.chunk->stored, cut->writer);
	if ((err = load(cut, slice.chunk)))
		return err;

	struct steps steps = find_steps(&cut->flow, slice);
	uint64_t index = slice.from;
	if (steps.skipped) {
		err = write_rest_of_run(cut, slice, steps, &index);
		steps.first++;
	}
	return err ? err : write_steps(cut, slice, steps, index);
}

static bool was_damaged(struct cut_flow *cut, const struct flow_chunk *chunk)
{
	const struct flow_chunk *const *damaged = (const void *)cut->damaged.data;
	bool was = cut->damaged_passed < cut->damaged.size / sizeof(const struct flow_chunk *) &&
		   damaged[cut->damaged_passed] == chunk;
	cut->damaged_passed += was;
	return was;
}

struct trail_error *cut_flow_write(struct cut_flow *cut, struct selection_range range,
				   uint64_t *end)
{
	size_t count;
	const struct flow_chunk *chunks = trail_flow_chunks(cut->job->trail, range.stream, &count);
	uint64_t reached = range.from;
	for (size_t i = 0; i < count; i++) {
		struct slice slice;
		if (!slice_of(&chunks[i], range, &slice) || was_damaged(cut, slice.chunk))
			continue;
		struct trail_error *err = write_slice(cut, slice);
		if (err)
			return err;
		cut->job->instructions += slice.to - slice.from;
		reached = slice.to;
	}
	*end = reached;
	return NULL;
}
