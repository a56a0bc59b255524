#include "trail/writer.h"

#include <backtrail/trail.h>
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "trail/code_codec.h"
#include "trail/event_codec.h"
#include "trail/lock.h"
#include "trail/search.h"
#include "trail/sink.h"

/* A reader decodes a whole chunk to get one block or event, so chunks stay well below the limits.
 */
#define BLOCKS_PER_CHUNK 4096u
#define EVENTS_PER_CHUNK 4096u
#define BYTES_PER_CHUNK (1u << 20)

struct stream_progress {
	uint32_t id;
	uint64_t flow_end;
	uint64_t event_count;
	uint64_t event_index; /* the position of the last */
	uint64_t point_count;
	uint64_t point_index; /* likewise */
};

struct known_module {
	uint64_t checksum;
	struct bytes_out payload;
};

struct trail_writer {
	pthread_mutex_t lock; /* guards all below */
	struct sink sink;
	struct bytes_out modules;      /* struct known_module, by id */
	struct bytes_out block_counts; /* uint32_t, by space */
	struct bytes_out streams;      /* struct stream_progress, sorted by id */
};

static void put_strings(struct bytes_out *out, const char *const *strings)
{
	size_t count = 0;
	while (strings && strings[count])
		count++;
	put_varint(out, count);
	for (size_t i = 0; i < count; i++)
		put_string(out, strings[i]);
}

static struct trail_error *write_header(struct sink *sink, const struct writer_header *header)
{
	AUTO_BYTES struct bytes_out raw = {0};
	put_varint(&raw, (header->lacks_flow ? 0 : TRAIL_PART_CODE | TRAIL_PART_FLOW) |
				 TRAIL_PART_EVENTS |
				 (header->has_samples ? TRAIL_PART_SAMPLES : 0) |
				 (header->cpu_streams ? TRAIL_PART_CPUS : 0) |
				 (header->timed ? TRAIL_PART_TIME : 0) |
				 (header->has_state ? TRAIL_PART_STATE : 0));
	put_varint(&raw, header->isa);
	put_varint(&raw, header->started);
	put_string(&raw, header->source);
	put_strings(&raw, header->command);
	if (header->surroundings && *header->surroundings)
		put_strings(&raw, header->surroundings);

	AUTO_SEALED struct sealed_chunk sealed = {
		.chunk = {.type = CHUNK_HEADER, .owner = FORMAT_VERSION}};
	struct trail_error *err = seal_compressed(&sealed, &raw);
	return err ? err : sink_append(sink, &sealed);
}

struct trail_error *writer_create(int descriptor, const char *name,
				  const struct writer_header *header, struct trail_writer **out)
{
	struct trail_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_no_memory();
	pthread_mutex_init(&writer->lock, NULL);

	struct trail_error *err = sink_start(&writer->sink, descriptor, header->copy, name);
	if (!err)
		err = write_header(&writer->sink, header);
	if (err) {
		writer_destroy(writer);
		return err;
	}
	*out = writer;
	return NULL;
}

struct trail_error *writer_create_packing(struct bytes_out *packed, struct trail_writer **out)
{
	struct trail_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_no_memory();
	pthread_mutex_init(&writer->lock, NULL);
	writer->sink = (struct sink){.packed = packed, .name = strdup("the recording")};
	put_bytes(&writer->block_counts, &(uint32_t){0}, sizeof(uint32_t));
	if (!writer->sink.name || writer->block_counts.failed) {
		writer_destroy(writer);
		return error_no_memory();
	}
	*out = writer;
	return NULL;
}

/* The id that the module has, or the next free one. */
static uint32_t module_id(const struct trail_writer *writer, const struct known_module *module)
{
	const struct known_module *known = (const void *)writer->modules.data;
	uint32_t id = 1;
	for (; id <= writer->modules.size / sizeof(*known); id++, known++)
		if (known->checksum == module->checksum &&
		    known->payload.size == module->payload.size &&
		    memcmp(known->payload.data, module->payload.data, known->payload.size) == 0)
			break;
	return id;
}

struct trail_error *writer_add_module(struct trail_writer *writer,
				      const struct trail_module *module, uint32_t *id)
{
	if (module->build_id_size > TRAIL_BUILD_ID_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT, "a build id is over %d bytes long",
				 TRAIL_BUILD_ID_MAX);
	AUTO_BYTES struct bytes_out raw = {0};
	module_encode(&raw, module);
	AUTO_SEALED struct sealed_chunk sealed = {.chunk.type = CHUNK_MODULE};
	struct trail_error *err =
		raw.failed ? error_no_memory() : seal_as_is(&sealed, raw.data, raw.size);
	if (err)
		return err;

	HOLD_LOCK(&writer->lock);
	if (writer->sink.failure)
		return error_copy(writer->sink.failure);
	struct known_module known = {sealed.checksum, raw};
	sealed.chunk.owner = module_id(writer, &known);
	if (sealed.chunk.owner > writer->modules.size / sizeof(known)) {
		if (!bytes_room(&writer->modules, sizeof(known)))
			return error_no_memory();
		err = sink_append(&writer->sink, &sealed);
		if (err)
			return err;
		put_bytes(&writer->modules, &known, sizeof(known));
		raw = (struct bytes_out){0};
	}
	*id = sealed.chunk.owner;
	return NULL;
}

static struct trail_error *write_names(struct trail_writer *writer, uint32_t module,
				       const struct code_name *names, size_t count)
{
	AUTO_BYTES struct bytes_out raw = {0};
	code_names_encode(&raw, names, count);
	AUTO_SEALED struct sealed_chunk sealed = {.chunk = {.type = CHUNK_NAMES,
							    .flags = CHUNK_OPTIONAL,
							    .owner = module,
							    .count = count}};
	struct trail_error *err = seal_compressed(&sealed, &raw);
	if (err)
		return err;
	HOLD_LOCK(&writer->lock);
	return sink_append(&writer->sink, &sealed);
}

struct trail_error *writer_add_names(struct trail_writer *writer, uint32_t module,
				     const struct code_name *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!code_name_is_sound(&names[i]))
			return error_new(TRAIL_ERROR_ARGUMENT,
					 "the name at offset 0x%" PRIx64
					 " has an impossible size or length",
					 names[i].offset);

	struct trail_error *err = NULL;
	for (size_t done = 0; done < count && !err; done += CHUNK_NAMES_MAX)
		err = write_names(writer, module, names + done,
				  count - done < CHUNK_NAMES_MAX ? count - done : CHUNK_NAMES_MAX);
	return err;
}

/* NULL for an unknown space. */
static uint32_t *block_count(const struct trail_writer *writer, uint32_t space)
{
	if (writer->sink.packed)
		space = 1;
	if (space == 0 || space > writer->block_counts.size / sizeof(uint32_t))
		return NULL;
	return (uint32_t *)writer->block_counts.data + (space - 1);
}

static struct trail_error *unknown_space(const struct trail_writer *writer, uint32_t space)
{
	if (writer->sink.failure)
		return error_copy(writer->sink.failure);
	return error_new(TRAIL_ERROR_ARGUMENT, "%s: address space %" PRIu32 " was never added",
			 writer->sink.name, space);
}

struct trail_error *writer_add_space(struct trail_writer *writer, uint32_t parent,
				     uint32_t inherited, uint32_t *id)
{
	HOLD_LOCK(&writer->lock);
	if (parent && !block_count(writer, parent))
		return unknown_space(writer, parent);
	if (!bytes_room(&writer->block_counts, sizeof(inherited)))
		return error_no_memory();

	uint32_t space = (uint32_t)(writer->block_counts.size / sizeof(inherited)) + 1;
	struct sealed_chunk sealed = {
		.chunk = {.type = CHUNK_SPACE, .owner = space, .link = parent, .count = inherited},
		.checksum = payload_checksum(NULL, 0),
	};
	struct trail_error *err = sink_append(&writer->sink, &sealed);
	if (err)
		return err;
	put_bytes(&writer->block_counts, &inherited, sizeof(inherited));
	*id = space;
	return NULL;
}

static struct trail_error *write_blocks(struct trail_writer *writer, uint32_t space,
					const struct trail_block *blocks, size_t count)
{
	AUTO_BYTES struct bytes_out raw = {0};
	blocks_encode(&raw, blocks, count);
	AUTO_SEALED struct sealed_chunk sealed = {
		.chunk = {.type = CHUNK_CODE, .owner = space, .count = count}};
	struct trail_error *err = seal_compressed(&sealed, &raw);
	if (err)
		return err;

	HOLD_LOCK(&writer->lock);
	uint32_t *so_far = block_count(writer, space);
	if (!so_far)
		return unknown_space(writer, space);
	sealed.chunk.first = *so_far;
	err = sink_append(&writer->sink, &sealed);
	if (!err)
		*so_far += (uint32_t)count;
	return err;
}

struct trail_error *writer_add_blocks(struct trail_writer *writer, uint32_t space,
				      const struct trail_block *blocks, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!block_is_sound(&blocks[i]))
			return error_new(TRAIL_ERROR_ARGUMENT,
					 "the block at 0x%" PRIx64
					 " has impossible lengths or ending",
					 blocks[i].address);

	struct trail_error *err = NULL;
	for (size_t start = 0, end = 0; start < count && !err; start = end) {
		size_t bytes = 0;
		while (end < count && end - start < BLOCKS_PER_CHUNK && bytes < BYTES_PER_CHUNK)
			bytes += blocks[end++].size;
		err = write_blocks(writer, space, blocks + start, end - start);
	}
	return err;
}

/* Adds the stream if it is new. NULL if out of memory. */
static struct stream_progress *progress_of(struct trail_writer *writer, uint32_t id)
{
	if (!bytes_room(&writer->streams, sizeof(struct stream_progress)))
		return NULL;
	struct stream_progress *all = (void *)writer->streams.data;
	size_t count = writer->streams.size / sizeof(*all);
	size_t at = COUNT_LEADING(count, all[i].id < id);
	if (at == count || all[at].id != id) {
		memmove(all + at + 1, all + at, (count - at) * sizeof(*all));
		all[at] = (struct stream_progress){.id = id};
		writer->streams.size += sizeof(*all);
	}
	return &all[at];
}

static struct trail_error *out_of_order(const char *what, uint32_t stream, uint64_t index)
{
	return error_new(TRAIL_ERROR_ARGUMENT, "%s at %" PRIu32 ":%" PRIu64 " is out of order",
			 what, stream, index);
}

struct trail_error *writer_add_flow(struct trail_writer *writer, const struct writer_flow *where,
				    const struct flow_payload *payload)
{
	if (payload->instructions == 0)
		return NULL;
	struct sealed_chunk sealed = {.chunk = {
					      .type = CHUNK_FLOW,
					      .owner = where->first.stream,
					      .link = where->space,
					      .first = where->first.index,
					      .count = payload->instructions,
					      .passages = payload->passages,
					      .low = where->start_time,
					      .high = where->end_time,
				      }};
	struct trail_error *err = seal_as_is(&sealed, payload->bytes, payload->size);
	if (err)
		return err;

	HOLD_LOCK(&writer->lock);
	if (!block_count(writer, where->space))
		return unknown_space(writer, where->space);
	struct stream_progress *progress = progress_of(writer, where->first.stream);
	if (!progress)
		return error_no_memory();
	if (where->first.index < progress->flow_end)
		return out_of_order("the flow", where->first.stream, where->first.index);
	err = sink_append(&writer->sink, &sealed);
	if (!err)
		progress->flow_end = where->first.index + payload->instructions;
	return err;
}

static struct trail_error *check_events(const struct trail_event *events, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct trail_event *event = &events[i];
		struct trail_position at = event->position;
		if (at.stream != events[0].position.stream ||
		    (i > 0 && at.index < events[i - 1].position.index))
			return out_of_order("an event", at.stream, at.index);
		if (event->kind < TRAIL_EVENT_START || event->kind > EVENT_KIND_LAST ||
		    event_register_count(event) > TRAIL_REGISTERS_MAX ||
		    (event->text && strlen(event->text) > EVENT_TEXT_MAX))
			return error_new(TRAIL_ERROR_ARGUMENT,
					 "the event at %" PRIu32 ":%" PRIu64
					 " is of no known kind, or too large",
					 at.stream, at.index);
	}
	return NULL;
}

static void list_landmarks(struct sealed_chunk *sealed, const struct trail_event *events)
{
	struct chunk *chunk = &sealed->chunk;
	struct landmark_choice choice = {0};
	for (size_t i = 0; i < chunk->count; i++)
		choice.filtered_gaps += event_is_filtered_gap(&events[i]);

	struct event_base base = {0};
	for (const struct trail_event *event = events; event < events + chunk->count; event++) {
		if (landmark_choose(&choice, event)) {
			event_encode(&sealed->landmarks, &base, event);
			chunk->flags |= CHUNK_LANDMARKS;
		} else if (event->kind == TRAIL_EVENT_GAP) {
			chunk->gaps++;
			chunk->passages += event->gap.passage != 0;
		}
	}
}

/* Writes one chunk, and says how many events went in it. */
static struct trail_error *write_events(struct trail_writer *writer,
					const struct trail_event *events, size_t count,
					size_t *taken)
{
	AUTO_BYTES struct bytes_out raw = {0};
	AUTO_SEALED struct sealed_chunk sealed = {.chunk = {.type = CHUNK_EVENTS,
							    .owner = events->position.stream,
							    .low = events->position.index}};
	struct chunk *chunk = &sealed.chunk;
	struct event_base base = {0};
	while (chunk->count < count && chunk->count < EVENTS_PER_CHUNK &&
	       raw.size < BYTES_PER_CHUNK) {
		const struct trail_event *event = &events[chunk->count++];
		event_encode(&raw, &base, event);
		chunk->high = event->position.index;
	}
	list_landmarks(&sealed, events);
	struct trail_error *err = seal_compressed(&sealed, &raw);
	if (err)
		return err;

	HOLD_LOCK(&writer->lock);
	struct stream_progress *progress = progress_of(writer, chunk->owner);
	if (!progress)
		return error_no_memory();
	if (chunk->low < progress->event_index)
		return out_of_order("an event", chunk->owner, chunk->low);
	chunk->first = progress->event_count;
	err = sink_append(&writer->sink, &sealed);
	if (err)
		return err;
	progress->event_count += chunk->count;
	progress->event_index = chunk->high;
	*taken = (size_t)chunk->count;
	return NULL;
}

struct trail_error *writer_add_events(struct trail_writer *writer, const struct trail_event *events,
				      size_t count)
{
	struct trail_error *err = check_events(events, count);
	for (size_t done = 0, taken = 0; done < count && !err; done += taken)
		err = write_events(writer, events + done, count - done, &taken);
	return err;
}

static struct trail_error *add_bulk(struct trail_writer *writer, struct chunk chunk,
				    const struct bytes_out *raw)
{
	AUTO_SEALED struct sealed_chunk sealed = {.chunk = chunk};
	sealed.chunk.flags = CHUNK_OPTIONAL;
	struct trail_error *err = seal_quickly(&sealed, raw);
	if (err)
		return err;
	HOLD_LOCK(&writer->lock);
	return sink_append(&writer->sink, &sealed);
}

struct trail_error *writer_add_state(struct trail_writer *writer, uint32_t stream,
				     const struct state_payload *payload)
{
	struct chunk chunk = {.type = CHUNK_STATE,
			      .owner = stream,
			      .link = payload->space,
			      .first = payload->first,
			      .count = payload->count,
			      .low = payload->low,
			      .high = payload->high};
	return payload->count ? add_bulk(writer, chunk, &payload->bytes) : NULL;
}

struct trail_error *writer_add_file(struct trail_writer *writer, uint32_t file, uint64_t offset,
				    const struct bytes_out *bytes)
{
	struct chunk chunk = {
		.type = CHUNK_FILE, .owner = file, .first = offset, .count = bytes->size};
	return add_bulk(writer, chunk, bytes);
}

struct trail_error *writer_add_times(struct trail_writer *writer, uint32_t stream,
				     const struct time_payload *payload)
{
	if (payload->points == 0)
		return NULL;
	struct sealed_chunk sealed = {.chunk = {
					      .type = CHUNK_TIME,
					      .flags = CHUNK_OPTIONAL,
					      .owner = stream,
					      .count = payload->points,
					      .low = payload->low,
					      .high = payload->high,
				      }};
	struct trail_error *err = seal_as_is(&sealed, payload->bytes, payload->size);
	if (err)
		return err;

	HOLD_LOCK(&writer->lock);
	struct stream_progress *progress = progress_of(writer, stream);
	if (!progress)
		return error_no_memory();
	if (payload->low < progress->point_index)
		return out_of_order("a time", stream, payload->low);
	sealed.chunk.first = progress->point_count;
	err = sink_append(&writer->sink, &sealed);
	if (err)
		return err;
	progress->point_count += payload->points;
	progress->point_index = payload->high;
	return NULL;
}

struct trail_error *writer_add_sealed(struct trail_writer *writer,
				      const struct sealed_chunk *sealed)
{
	HOLD_LOCK(&writer->lock);
	struct sealed_chunk numbered = *sealed;
	struct chunk *chunk = &numbered.chunk;
	if (chunk->type == CHUNK_EVENTS || chunk->type == CHUNK_TIME) {
		struct stream_progress *progress = progress_of(writer, chunk->owner);
		if (!progress)
			return error_no_memory();
		uint64_t *so_far =
			chunk->type == CHUNK_TIME ? &progress->point_count : &progress->event_count;
		chunk->first = *so_far;
		*so_far += chunk->count;
	}
	return sink_append(&writer->sink, &numbered);
}

struct trail_error *writer_finish(struct trail_writer *writer)
{
	HOLD_LOCK(&writer->lock);
	return sink_finish(&writer->sink);
}

uint64_t writer_size(struct trail_writer *writer)
{
	HOLD_LOCK(&writer->lock);
	return writer->sink.size;
}

uint64_t writer_nanoseconds(struct trail_writer *writer)
{
	HOLD_LOCK(&writer->lock);
	return writer->sink.write_nanoseconds;
}

void writer_destroy(struct trail_writer *writer)
{
	if (!writer)
		return;
	struct known_module *known = (void *)writer->modules.data;
	for (size_t i = 0; i < writer->modules.size / sizeof(*known); i++)
		bytes_release(&known[i].payload);
	bytes_release(&writer->modules);
	bytes_release(&writer->block_counts);
	bytes_release(&writer->streams);
	sink_release(&writer->sink);
	pthread_mutex_destroy(&writer->lock);
	free(writer);
}
