#include "gdb/function_segments.h"

#include <string.h>
#include <xxhash.h>

#include "analysis/cache.h"
#include "analysis/stack_pieces.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "gdb/flow_walk.h"
#include "symbols/module_files.h"
#include "trail/search.h"

#define CACHED_INSTRUCTIONS_MIN 100000000u
#define NO_FUNCTION UINT32_MAX

struct tally {
	uint64_t before;    /* segments that start in earlier chunks */
	uint64_t continues; /* 1 if its first instruction is in the last of those */
};

struct run_shape {
	uint32_t first; /* the function that it starts in */
	uint32_t last;	/* that a next run must start in to be part of its last segment */
	uint32_t count;
	bool is_split;
};

struct function_segments {
	const struct trail *trail;
	struct symbols *symbols;
	const struct trail_stream *stream;
	const struct flow_chunk *chunks;
	size_t chunk_count;
	struct tally *tallies; /* one for each chunk, and one for the end */
	size_t counted;

	struct cutter *cutter;
	struct flow flow;
	struct run_shape *shapes;
	size_t shape_capacity;

	/* Of the chunk that was read last, as if a segment started with it. */
	const struct flow_chunk *read;
	uint32_t *starts; /* from its first position */
	size_t start_count;
	size_t start_capacity;
	uint32_t first_function;
	uint32_t last_function;
};

/* Other symbols divide the code otherwise. */
static uint64_t cache_key(const struct function_segments *segments)
{
	uint64_t facts[] = {trail_identity(segments->trail), segments->stream->id};
	uint64_t key = XXH3_64bits_withSeed(BACKTRAIL_VERSION, sizeof(BACKTRAIL_VERSION),
					    XXH3_64bits(facts, sizeof(facts)));
	const struct trail_module *module;
	for (size_t i = 0; (module = trail_module_at(segments->trail, i)); i++) {
		size_t sizes[] = {
			module_file(segments->symbols, module->id, ATTACHMENT_BINARY).size,
			module_file(segments->symbols, module->id, ATTACHMENT_DEBUG).size};
		key = XXH3_64bits_withSeed(sizes, sizeof(sizes), key);
	}
	return key;
}

/* A trail that still grows would leave an entry for each of its lengths. */
static bool is_cached(const struct function_segments *segments)
{
	return segments->stream->instructions >= CACHED_INSTRUCTIONS_MIN &&
	       trail_info(segments->trail)->complete;
}

static size_t tally_bytes(const struct function_segments *segments)
{
	return (segments->chunk_count + 1) * sizeof(struct tally);
}

struct trail_error *segments_create(const struct trail *trail, struct symbols *symbols,
				    uint32_t stream, struct function_segments **out)
{
	struct function_segments *segments = malloc(sizeof(*segments));
	if (!segments)
		return error_no_memory();
	*segments = (struct function_segments){trail, symbols, trail_stream_find(trail, stream),
					       .last_function = NO_FUNCTION};
	segments->chunks = trail_flow_chunks(trail, stream, &segments->chunk_count);
	segments->tallies = calloc(1, tally_bytes(segments));
	struct trail_error *err = cutter_create(trail, symbols, &segments->cutter);
	if (err || !segments->tallies) {
		segments_destroy(segments);
		return err ? err : error_no_memory();
	}

	size_t size = 0;
	AUTO_FREE void *cached =
		is_cached(segments) ? cache_read("segments", cache_key(segments), &size) : NULL;
	if (cached && size == tally_bytes(segments)) {
		memcpy(segments->tallies, cached, size);
		segments->counted = segments->chunk_count;
	}
	*out = segments;
	return NULL;
}

void segments_destroy(struct function_segments *segments)
{
	if (!segments)
		return;
	cutter_destroy(segments->cutter);
	flow_release(&segments->flow);
	free(segments->tallies);
	free(segments->shapes);
	free(segments->starts);
	free(segments);
}

static struct trail_error *shape_run(struct cutter *cutter, struct flow_run run,
				     struct run_shape *out)
{
	struct piece piece = {0};
	for (uint32_t done = 0; done < run.count; done += piece.count) {
		struct trail_error *err = cutter_cut(cutter, run, done, &piece);
		if (err)
			return err;
		if (done == 0)
			*out = (struct run_shape){piece.function, .count = run.count};
		out->is_split = done > 0;
	}
	out->last = piece.exit >= EXIT_CALL ? NO_FUNCTION : piece.function;
	return NULL;
}

static struct trail_error *add_inner_starts(struct function_segments *segments, struct flow_run run,
					    uint32_t offset)
{
	struct piece piece = {0};
	uint32_t function = NO_FUNCTION;
	for (uint32_t done = 0; done < run.count; done += piece.count, function = piece.function) {
		struct trail_error *err = cutter_cut(segments->cutter, run, done, &piece);
		if (err)
			return err;
		if (done && piece.function != function)
			segments->starts[segments->start_count++] = offset + done;
	}
	return NULL;
}

static struct trail_error *find_starts(struct function_segments *segments)
{
	const struct flow *flow = &segments->flow;
	size_t count = 0;
	uint32_t offset = 0;
	uint32_t function = NO_FUNCTION;
	if (!ARRAY_RESERVE(segments->starts, segments->start_capacity, flow->step_count + 1))
		return error_no_memory();
	for (uint32_t i = 0; i < flow->step_count; i++) {
		struct run_shape shape = segments->shapes[flow->steps[i]];
		segments->starts[count] = offset;
		count += shape.first != function;
		if (shape.is_split) {
			if (!ARRAY_RESERVE(segments->starts, segments->start_capacity,
					   count + shape.count + flow->step_count - i))
				return error_no_memory();
			segments->start_count = count;
			struct trail_error *err =
				add_inner_starts(segments, flow->runs[flow->steps[i]], offset);
			if (err)
				return err;
			count = segments->start_count;
		}
		function = shape.last;
		offset += shape.count;
	}
	segments->start_count = count;
	segments->first_function = segments->shapes[flow->steps[0]].first;
	segments->last_function = function;
	return NULL;
}

/* A damaged chunk starts no segment. */
static struct trail_error *read_chunk(struct function_segments *segments, size_t number)
{
	const struct flow_chunk *chunk = &segments->chunks[number];
	if (segments->read == chunk)
		return NULL;
	segments->read = NULL;
	struct flow *flow = &segments->flow;
	struct trail_error *err = trail_flow_read(segments->trail, chunk, flow);
	if (!err)
		err = cutter_enter(segments->cutter, chunk->space);
	if (!err && !ARRAY_RESERVE(segments->shapes, segments->shape_capacity, flow->run_count))
		err = error_no_memory();
	for (uint32_t i = 0; !err && i < flow->run_count; i++)
		err = shape_run(segments->cutter, flow->runs[i], &segments->shapes[i]);
	if (!err)
		err = find_starts(segments);
	if (err && trail_error_code(err) != TRAIL_ERROR_CORRUPT)
		return err;
	if (err) {
		trail_error_destroy(err);
		segments->start_count = 0;
		segments->last_function = NO_FUNCTION;
	}
	segments->read = chunk;
	return NULL;
}

struct trail_error *segments_count(struct function_segments *segments, uint64_t instructions,
				   bool *is_done)
{
	for (uint64_t done = 0; segments->counted < segments->chunk_count && done < instructions;) {
		struct tally *tally = &segments->tallies[segments->counted];
		uint32_t function = segments->last_function;
		struct trail_error *err = read_chunk(segments, segments->counted);
		if (err)
			return err;
		tally->continues = segments->start_count && segments->first_function == function;
		tally[1].before = tally->before + segments->start_count - tally->continues;
		done += segments->chunks[segments->counted++].instructions;
		if (segments->counted == segments->chunk_count && is_cached(segments))
			cache_write("segments", cache_key(segments), segments->tallies,
				    tally_bytes(segments));
	}
	*is_done = segments->counted == segments->chunk_count;
	return NULL;
}

struct trail_error *segments_through(struct function_segments *segments, uint64_t index,
				     uint64_t *out)
{
	size_t chunks = flow_chunks_through(segments->chunks, segments->chunk_count, index);
	if (chunks == 0 || index + 1 >= flow_chunk_limit(&segments->chunks[chunks - 1])) {
		*out = segments->tallies[chunks].before;
		return NULL;
	}
	struct trail_error *err = read_chunk(segments, chunks - 1);
	if (err)
		return err;
	const struct tally *tally = &segments->tallies[chunks - 1];
	uint64_t offset = index - segments->read->first.index;
	*out = tally->before - tally->continues +
	       COUNT_LEADING(segments->start_count, segments->starts[i] <= offset);
	return NULL;
}

struct trail_error *segments_start(struct function_segments *segments, uint64_t number,
				   uint64_t *out)
{
	size_t chunk =
		COUNT_LEADING(segments->chunk_count, segments->tallies[i + 1].before < number);
	if (chunk == segments->chunk_count) {
		*out = segments->stream->end;
		return NULL;
	}
	struct trail_error *err = read_chunk(segments, chunk);
	if (err)
		return err;
	const struct tally *tally = &segments->tallies[chunk];
	uint64_t inside = number - 1 - tally->before + tally->continues;
	if (inside >= segments->start_count)
		return error_new(TRAIL_ERROR_CORRUPT, "%s changed while it was being read",
				 trail_info(segments->trail)->path);
	*out = segments->read->first.index + segments->starts[inside];
	return NULL;
}
