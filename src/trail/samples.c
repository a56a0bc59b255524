#include "trail/samples.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "trail/reader.h"
#include "trail/search.h"
#include "trail/sink.h"

#define BYTES_PER_CHUNK (1u << 20)

/* Each place is stored relative to the one before it in the chunk. */
struct sample_base {
	uint64_t time;
	uint64_t address;
	uint64_t bias;
};

struct sample_writer {
	struct trail_writer *writer;
	struct sample_event event; /* `lost` is since the last chunk */
	bool has_written;
	struct chunk chunk;
	struct sample_base base;
	struct bytes_out raw;
};

static void start_chunk(struct sample_writer *samples)
{
	samples->chunk = (struct chunk){.type = CHUNK_SAMPLES,
					.flags = CHUNK_OPTIONAL,
					.owner = samples->event.id,
					.first = samples->chunk.first + samples->chunk.count};
	samples->base = (struct sample_base){0};
	samples->raw.size = 0;
	put_string(&samples->raw, samples->event.name);
	put_varint(&samples->raw, samples->event.period);
}

struct trail_error *sample_writer_create(struct trail_writer *writer,
					 const struct sample_event *event,
					 struct sample_writer **out)
{
	struct sample_writer *samples = malloc(sizeof(*samples));
	if (!samples)
		return error_no_memory();
	*samples = (struct sample_writer){.writer = writer, .event = *event};
	samples->event.lost = 0;
	start_chunk(samples);
	*out = samples;
	return NULL;
}

void sample_writer_destroy(struct sample_writer *samples)
{
	if (samples)
		bytes_release(&samples->raw);
	free(samples);
}

static void put_place(struct sample_writer *samples, struct sample_place place)
{
	uint64_t bias = place.module ? place.offset - place.address : 0;
	put_varint(&samples->raw, place.module);
	put_varint(&samples->raw, zigzag(place.address - samples->base.address));
	put_varint(&samples->raw, zigzag(bias - samples->base.bias));
	samples->base.address = place.address;
	samples->base.bias = bias;
}

static struct sample_place get_place(struct bytes_in *in, struct sample_base *base)
{
	uint32_t module = get_bounded(in, UINT32_MAX);
	base->address += unzigzag(get_varint(in));
	base->bias += unzigzag(get_varint(in));
	return (struct sample_place){base->address, base->address + base->bias, module};
}

struct trail_error *sample_writer_add(struct sample_writer *samples, const struct sample *sample)
{
	struct bytes_out *raw = &samples->raw;
	struct chunk *chunk = &samples->chunk;
	chunk->low = chunk->count++ ? MIN(chunk->low, sample->time) : sample->time;
	chunk->high = MAX(chunk->high, sample->time);

	put_varint(raw, zigzag(sample->time - samples->base.time));
	samples->base.time = sample->time;
	put_varint(raw, sample->pid);
	put_varint(raw, sample->tid);
	put_varint(raw, sample->cpu);
	put_varint(raw, sample->privilege);
	put_varint(raw, sample->weight);
	put_place(samples, sample->place);

	uint32_t callers = MIN(sample->caller_count, SAMPLE_STACK_MAX);
	put_varint(raw, callers);
	for (uint32_t i = 0; i < callers; i++)
		put_place(samples, sample->callers[i]);
	uint32_t branches = MIN(sample->branch_count, SAMPLE_BRANCHES_MAX);
	put_varint(raw, branches);
	for (uint32_t i = 0; i < branches; i++) {
		put_place(samples, sample->branches[i].to);
		put_place(samples, sample->branches[i].from);
		put_varint(raw, sample->branches[i].flags);
		put_varint(raw, sample->branches[i].cycles);
	}
	return raw->size >= BYTES_PER_CHUNK ? sample_writer_flush(samples) : NULL;
}

void sample_writer_lose(struct sample_writer *samples, uint64_t count)
{
	samples->event.lost += MIN(count, UINT32_MAX - samples->event.lost);
}

struct trail_error *sample_writer_flush(struct sample_writer *samples)
{
	if (samples->has_written && !samples->chunk.count && !samples->event.lost)
		return NULL;
	AUTO_SEALED struct sealed_chunk sealed = {.chunk = samples->chunk};
	sealed.chunk.link = (uint32_t)samples->event.lost;
	struct trail_error *err = seal_compressed(&sealed, &samples->raw);
	if (!err)
		err = writer_add_sealed(samples->writer, &sealed);
	samples->has_written = true;
	samples->event.lost = 0;
	start_chunk(samples);
	return err;
}

uint64_t trail_sample_count(const struct trail *trail)
{
	struct entry_range all = catalog_of_type(trail, CHUNK_SAMPLES);
	uint64_t count = 0;
	for (size_t i = 0; i < all.count; i++)
		count += all.entries[i].chunk.count;
	return count;
}

static struct trail_error *read_name(const struct trail *trail, const struct chunk *chunk,
				     struct sample_event *event)
{
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, chunk, &payload);
	if (err)
		return err;
	struct bytes_in in = {payload, chunk->raw_size, false};
	snprintf(event->name, sizeof(event->name), "%s", get_string(&in));
	event->period = get_varint(&in);
	return NULL;
}

struct trail_error *trail_sample_event(const struct trail *trail, uint32_t after,
				       struct sample_event *out)
{
	struct entry_range all = catalog_of_type(trail, CHUNK_SAMPLES);
	size_t at = COUNT_LEADING(all.count, all.entries[i].chunk.owner <= after);
	struct sample_event event = {.id = at < all.count ? all.entries[at].chunk.owner : 0};
	for (bool is_named = false; at < all.count && all.entries[at].chunk.owner == event.id;
	     at++) {
		const struct chunk *chunk = &all.entries[at].chunk;
		event.samples += chunk->count;
		event.lost += chunk->link;
		/* Every chunk has the name, and damage is for whoever reads the samples to report.
		 */
		struct trail_error *err = is_named ? NULL : read_name(trail, chunk, &event);
		if (err && trail_error_code(err) != TRAIL_ERROR_CORRUPT)
			return err;
		is_named = !err;
		trail_error_destroy(err);
	}
	*out = event;
	return NULL;
}

struct decoded_sample {
	struct sample sample;
	struct sample_place callers[SAMPLE_STACK_MAX];
	struct sample_branch branches[SAMPLE_BRANCHES_MAX];
};

static void get_sample(struct bytes_in *in, struct sample_base *base, struct decoded_sample *out)
{
	struct sample *sample = &out->sample;
	sample->time = base->time += unzigzag(get_varint(in));
	sample->pid = get_bounded(in, UINT32_MAX);
	sample->tid = get_bounded(in, UINT32_MAX);
	sample->cpu = get_bounded(in, UINT32_MAX);
	sample->privilege = get_bounded(in, UINT8_MAX);
	sample->weight = get_varint(in);
	sample->place = get_place(in, base);

	sample->callers = out->callers;
	sample->caller_count = get_bounded(in, SAMPLE_STACK_MAX);
	for (uint32_t i = 0; i < sample->caller_count; i++)
		out->callers[i] = get_place(in, base);
	sample->branches = out->branches;
	sample->branch_count = get_bounded(in, SAMPLE_BRANCHES_MAX);
	for (uint32_t i = 0; i < sample->branch_count; i++) {
		out->branches[i].to = get_place(in, base);
		out->branches[i].from = get_place(in, base);
		out->branches[i].flags = get_bounded(in, UINT32_MAX);
		out->branches[i].cycles = get_bounded(in, UINT32_MAX);
	}
}

static struct trail_error *visit_chunk(const struct trail *trail, const struct chunk *chunk,
				       uint64_t first, const struct sample_visitor *visitor,
				       bool *go_on)
{
	AUTO_FREE uint8_t *payload = NULL;
	AUTO_FREE struct decoded_sample *decoded = malloc(sizeof(*decoded));
	if (!decoded)
		return error_no_memory();
	struct trail_error *err = chunk_load(trail, chunk, &payload);
	if (err)
		return err;

	struct bytes_in in = {payload, chunk->raw_size, false};
	struct sample_base base = {0};
	get_string(&in);
	get_varint(&in);
	decoded->sample.event = chunk->owner;
	for (uint64_t i = 0; i < chunk->count && *go_on; i++) {
		get_sample(&in, &base, decoded);
		if (in.failed)
			return chunk_damaged(trail, chunk, "its samples don't decode");
		if (chunk->first + i >= first)
			*go_on = visitor->sample(visitor->context, &decoded->sample);
	}
	return NULL;
}

struct trail_error *trail_samples_visit(const struct trail *trail, uint32_t event, uint64_t first,
					const struct sample_visitor *visitor)
{
	struct entry_range all = catalog_find(trail, CHUNK_SAMPLES, event);
	bool go_on = true;
	for (size_t i = 0; i < all.count && go_on; i++) {
		const struct chunk *chunk = &all.entries[i].chunk;
		struct trail_error *err =
			chunk->first + chunk->count > first
				? visit_chunk(trail, chunk, first, visitor, &go_on)
				: NULL;
		if (err && trail_error_code(err) != TRAIL_ERROR_CORRUPT)
			return err;
		if (err)
			visitor->damage(visitor->context, err);
	}
	return NULL;
}
