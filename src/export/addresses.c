#include <endian.h>

#include "base/cleanup.h"
#include "export/export.h"
#include "trail/chunks.h"

enum {
	BUFFER_WORDS = 1 << 15
};

struct address_writer {
	struct export_job *job;
	struct flow flow;
	struct space_code *code;
	const struct trail_block *blocks[FLOW_RUNS_MAX];
	uint64_t words[BUFFER_WORDS + TRAIL_BLOCK_INSTRUCTIONS_MAX];
};

static struct trail_error *load_chunk(struct address_writer *writer, const struct flow_chunk *chunk)
{
	const struct trail *trail = writer->job->trail;
	struct trail_error *error = NULL;
	if (writer->code && space_code_space(writer->code) == chunk->space) {
		space_code_unpin(writer->code);
	} else {
		space_code_close(TAKE(writer->code));
		error = space_code_open(trail, chunk->space, &writer->code);
	}
	if (!error)
		error = trail_flow_read(trail, chunk, &writer->flow);
	return error ? error : space_code_resolve(writer->code, &writer->flow, writer->blocks);
}

/* Writes what lies in the range of `count` words that start at position `first`. */
static void write_words(struct address_writer *writer, struct selection_range range, uint64_t first,
			size_t count)
{
	uint64_t from = first > range.from ? first : range.from;
	uint64_t to = first + count < range.to ? first + count : range.to;
	if (from >= to)
		return;
	struct export_job *job = writer->job;
	job->instructions += fwrite(writer->words + (from - first), sizeof(writer->words[0]),
				    to - from, job->out);
	job->progress(to - from);
}

static void write_chunk(struct address_writer *writer, struct selection_range range, uint64_t first)
{
	const struct flow *flow = &writer->flow;
	size_t used = 0;
	for (uint32_t step = 0; step < flow->step_count; step++) {
		const struct trail_block *block = writer->blocks[flow->steps[step]];
		uint32_t count = flow->runs[flow->steps[step]].count;
		const uint8_t *lengths = block->lengths;
		uint64_t address = block->address;
		for (uint32_t i = 0; i < count; i++) {
			writer->words[used++] = htole64(address);
			address += lengths[i];
		}
		if (used >= BUFFER_WORDS) {
			write_words(writer, range, first, used);
			first += used;
			used = 0;
		}
	}
	write_words(writer, range, first, used);
}

static struct trail_error *write_range(struct address_writer *writer, struct selection_range range)
{
	struct export_job *job = writer->job;
	size_t count = 0;
	const struct flow_chunk *chunks = trail_flow_chunks(job->trail, range.stream, &count);
	for (size_t i = 0; i < count && !ferror(job->out); i++) {
		uint64_t first = chunks[i].first.index;
		if (first >= range.to || first + chunks[i].instructions <= range.from)
			continue;
		struct trail_error *error = load_chunk(writer, &chunks[i]);
		if (!error)
			write_chunk(writer, range, first);
		else if (trail_error_code(error) == TRAIL_ERROR_CORRUPT)
			job->damage(job->context, error);
		else
			return error;
	}
	return NULL;
}

struct trail_error *export_addresses(struct export_job *job)
{
	AUTO_FREE struct address_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_no_memory();
	writer->job = job;

	struct trail_error *error = NULL;
	for (size_t i = 0; i < job->selection->count && !error; i++)
		error = write_range(writer, job->selection->ranges[i]);
	space_code_close(writer->code);
	flow_release(&writer->flow);
	return error;
}
