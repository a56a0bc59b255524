#include "record/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "record/ring_pin.h"
#include "trail/flow_blocks.h"
#include "trail/lock.h"

#define SEGMENT_BYTES ((size_t)512 << 10)
#define FIRST_STREAM 1

struct ring_stream {
	uint32_t id;
	struct ring_place end;
	struct ring_claim claim;
};

struct ring {
	pthread_mutex_t lock; /* guards all below, and every count of references */
	uint64_t capacity;
	uint64_t weight; /* of the segments */
	uint64_t added_weight;
	struct ring_segment *oldest;
	struct ring_segment *newest;
	size_t segment_count;
	struct ring_table streams;
	struct ring_code code;
};

struct trail_error *ring_create(uint64_t bytes, struct ring **out)
{
	struct ring *ring = calloc(1, sizeof(*ring));
	if (!ring)
		return error_no_memory();
	pthread_mutex_init(&ring->lock, NULL);
	ring->capacity = bytes + RING_SPARE_BYTES;
	*out = ring;
	return NULL;
}

struct trail_error *ring_add_module(struct ring *ring, const struct trail_module *module,
				    uint32_t *id)
{
	AUTO_BYTES struct bytes_out packed = {0};
	AUTO_WRITER struct trail_writer *packer = NULL;
	uint32_t unused;
	struct trail_error *err = writer_create_packing(&packed, &packer);
	if (err || (err = writer_add_module(packer, module, &unused)))
		return err;
	HOLD_LOCK(&ring->lock);
	return ring_modules_add(&ring->code.modules, &packed, id);
}

struct trail_error *ring_add_names(struct ring *ring, uint32_t module,
				   const struct code_name *names, size_t count)
{
	AUTO_BYTES struct bytes_out packed = {0};
	AUTO_WRITER struct trail_writer *packer = NULL;
	struct trail_error *err = writer_create_packing(&packed, &packer);
	if (err || (err = writer_add_names(packer, module, names, count)) || packed.size == 0)
		return err;
	HOLD_LOCK(&ring->lock);
	return ring_modules_add_names(&ring->code.modules, module, &packed);
}

struct trail_error *ring_add_space(struct ring *ring, uint32_t parent, uint32_t inherited,
				   uint32_t *id)
{
	HOLD_LOCK(&ring->lock);
	return ring_code_add_space(&ring->code, parent, inherited, id);
}

struct trail_error *ring_add_blocks(struct ring *ring, uint32_t space,
				    const struct trail_block *blocks, size_t count)
{
	AUTO_BYTES struct bytes_out packed = {0};
	AUTO_WRITER struct trail_writer *packer = NULL;
	struct trail_error *err = writer_create_packing(&packed, &packer);
	if (err || (err = writer_add_blocks(packer, space, blocks, count)))
		return err;
	HOLD_LOCK(&ring->lock);
	return ring_code_add_pages(&ring->code, space, blocks,
				   (struct bytes_in){packed.data, packed.size, false});
}

/* Adds the stream if it is new. NULL if out of memory. */
static struct ring_stream *stream_of(struct ring *ring, uint32_t id)
{
	struct ring_stream *stream = ring_table_find(&ring->streams, id);
	if (stream)
		return stream;
	stream = malloc(sizeof(*stream));
	if (!stream)
		return NULL;
	*stream = (struct ring_stream){.id = id};
	if (ring_table_add(&ring->streams, stream))
		return stream;
	free(stream);
	return NULL;
}

struct trail_error *ring_enter_space(struct ring *ring, uint32_t id, uint32_t space)
{
	HOLD_LOCK(&ring->lock);
	struct ring_stream *stream = stream_of(ring, id);
	if (!stream)
		return error_no_memory();
	ring_claim_move(&ring->code, &stream->claim, space);
	return NULL;
}

static void forget_stream(struct ring *ring, struct ring_stream *stream)
{
	ring_table_remove(&ring->streams, stream);
	ring_past_drop(stream->end.past);
	free(stream);
}

void ring_end_stream(struct ring *ring, uint32_t id)
{
	HOLD_LOCK(&ring->lock);
	struct ring_stream *stream = ring_table_find(&ring->streams, id);
	if (!stream)
		return;
	ring_claim_move(&ring->code, &stream->claim, 0);
	/* Readers take the first stream's end for the program's. */
	if (id != FIRST_STREAM)
		forget_stream(ring, stream);
}

void ring_set_block_base(struct ring *ring, uint32_t id, uint32_t base)
{
	HOLD_LOCK(&ring->lock);
	struct ring_stream *stream = ring_table_find(&ring->streams, id);
	if (stream)
		ring_claim_set_base(&ring->code, &stream->claim, base);
}

void ring_note_drained(struct ring *ring, uint32_t id)
{
	HOLD_LOCK(&ring->lock);
	struct ring_stream *stream = ring_table_find(&ring->streams, id);
	if (stream)
		ring_claim_note_drained(&ring->code, &stream->claim);
}

static void drop_segment(struct ring *ring, struct ring_segment *segment)
{
	if (--segment->references > 0)
		return;
	const struct ring_stretch *stretch;
	for (size_t at = 0; (stretch = ring_segment_next(segment, segment->used, &at));) {
		for (uint32_t i = 0; i < stretch->page_count; i++)
			ring_page_drop(&ring->code, stretch->held[i]);
		for (uint32_t i = 0; i < stretch->module_count; i++)
			ring_module_drop(&ring->code.modules,
					 stretch->held[stretch->page_count + i]);
		ring_space_drop(stretch->space);
		ring_past_drop(stretch->start.past);
		ring_past_drop(stretch->end.past);
	}
	munmap(segment, sizeof(*segment) + segment->capacity);
}

static void evict_oldest(struct ring *ring)
{
	struct ring_segment *segment = ring->oldest;
	const struct ring_stretch *stretch;
	for (size_t at = 0; (stretch = ring_segment_next(segment, segment->used, &at));) {
		for (uint32_t i = 0; i < stretch->page_count; i++)
			ring_page_leave(&ring->code, stretch->held[i]);
	}
	ring->oldest = segment->next;
	ring->segment_count--;
	ring->weight -= segment->weight;
	drop_segment(ring, segment);
}

/* Code that has retired counts, but one large program that ends must not empty the ring. */
static bool is_overfull(const struct ring *ring)
{
	const struct ring_code *code = &ring->code;
	return ring->weight > ring->capacity ||
	       ring->weight + code->retired_weight > ring->capacity + code->most_retired;
}

/* History goes a segment at a time, so the code that one holds on to must be bounded too. */
static bool has_room(const struct ring *ring, size_t size)
{
	const struct ring_segment *segment = ring->newest;
	return segment && segment->capacity - segment->used >= size &&
	       ring->code.added_weight - segment->code_before < SEGMENT_BYTES;
}

static struct trail_error *make_room(struct ring *ring, size_t size)
{
	if (has_room(ring, size))
		return NULL;
	size_t capacity = size > SEGMENT_BYTES ? size : SEGMENT_BYTES;
	struct ring_segment *segment =
		mmap(NULL, sizeof(*segment) + capacity, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (segment == MAP_FAILED)
		return error_system(errno, "can't grow the ring; choose a smaller --ring");
	*segment = (struct ring_segment){.references = 1,
					 .capacity = capacity,
					 .weight = (uint64_t)getpagesize(),
					 .code_before = ring->code.added_weight};
	*(ring->newest ? &ring->newest->next : &ring->oldest) = segment;
	ring->newest = segment;
	ring->segment_count++;
	ring->weight += segment->weight;
	return NULL;
}

/* A stretch on its way in. */
struct arrival {
	const struct stretch *stretch;
	struct bytes_out packed;
	struct bytes_out blocks; /* uint32_t */
	struct ring_space *space;
	struct ring_table pages;
	struct ring_table modules;
};

static void arrival_release(struct arrival *arrival)
{
	bytes_release(&arrival->packed);
	bytes_release(&arrival->blocks);
	ring_table_release(&arrival->pages);
	ring_table_release(&arrival->modules);
}

static struct trail_error *pack(struct arrival *arrival, const struct stretch *stretch)
{
	AUTO_WRITER struct trail_writer *packer = NULL;
	arrival->packed.size = 0;
	struct trail_error *err = writer_create_packing(&arrival->packed, &packer);
	return err ? err : stretch_write(stretch, packer);
}

static struct trail_error *find_code(struct ring *ring, struct arrival *arrival)
{
	const struct stretch *stretch = arrival->stretch;
	bool complete = false;
	arrival->space = ring_table_find(&ring->code.spaces, stretch->where.space);
	if (arrival->space) {
		struct trail_error *err = ring_space_gather(
			arrival->space, (const void *)arrival->blocks.data,
			arrival->blocks.size / sizeof(uint32_t), &arrival->pages, &complete);
		if (err || complete)
			return err;
	}
	/* Flow without its code can't be read. Readers report the hole as a gap. */
	struct stretch rest = *stretch;
	rest.flow = (struct flow_payload){0};
	arrival->space = NULL;
	arrival->pages.count = 0;
	return pack(arrival, &rest);
}

/* The block that a fatal signal stopped at may not have run at all, but it names the place. */
static bool find_event_needs(struct ring *ring, const struct ring_space *space,
			     const struct trail_event *event, struct arrival *arrival)
{
	if (event->kind == TRAIL_EVENT_MAP || event->kind == TRAIL_EVENT_UNMAP)
		return ring_modules_gather(&ring->code.modules, event->map.module,
					   &arrival->modules);
	if (event->kind == TRAIL_EVENT_SIGNAL && !event->signal.handler && space)
		return ring_space_gather_near(space, event->signal.pc, &arrival->pages);
	return true;
}

static struct trail_error *find_needs(struct ring *ring, const struct ring_stream *stream,
				      struct arrival *arrival)
{
	const struct stretch *stretch = arrival->stretch;
	struct trail_error *err = stretch->flow.instructions ? find_code(ring, arrival) : NULL;
	const struct ring_space *space = arrival->space ? arrival->space : stream->claim.space;
	for (size_t i = 0; i < stretch->event_count && !err; i++)
		if (!find_event_needs(ring, space, &stretch->events[i], arrival))
			err = error_no_memory();
	return err;
}

static void take_holds(struct ring *ring, const struct arrival *arrival, struct ring_stretch *kept)
{
	void **held = kept->held;
	for (size_t i = 0; i < arrival->pages.count; i++)
		ring_page_hold(*held++ = arrival->pages.items[i]);
	for (size_t i = 0; i < arrival->modules.count; i++)
		ring_module_hold(&ring->code.modules, *held++ = arrival->modules.items[i]);
	if (kept->space)
		kept->space->references++;
	ring_past_hold(kept->start.past);
	ring_past_hold(kept->end.past);
	if (arrival->packed.size)
		memcpy(held, arrival->packed.data, arrival->packed.size);
}

static struct trail_error *keep(struct ring *ring, struct ring_stream *stream,
				const struct arrival *arrival)
{
	const struct stretch *stretch = arrival->stretch;
	const struct writer_flow *where = &stretch->where;
	struct ring_stretch head = {
		.start = {where->first, where->start_time, stream->end.past},
		.space = arrival->space,
		.end = {{stream->id, where->first.index + stretch->flow.instructions},
			where->end_time},
		.gaps = (uint32_t)stretch_gaps(stretch),
		.page_count = (uint32_t)arrival->pages.count,
		.module_count = (uint32_t)arrival->modules.count,
		.packed_size = (uint32_t)arrival->packed.size,
	};
	size_t size = ring_stretch_size(&head);
	struct ring_past *past = NULL;
	struct trail_error *err = make_room(ring, size);
	if (err || (err = ring_past_extend(stream->end.past, stretch->events, stretch->event_count,
					   &past)))
		return err;

	head.end.past = past ? past : stream->end.past;
	struct ring_segment *segment = ring->newest;
	take_holds(ring, arrival, memcpy(segment->bytes + segment->used, &head, sizeof(head)));
	segment->used += size;
	uint64_t weight = size + (past ? sizeof(*past) + past->size : 0);
	segment->weight += weight;
	ring->weight += weight;
	ring->added_weight += weight;

	if (past)
		ring_past_drop(stream->end.past);
	stream->end = head.end;
	while (is_overfull(ring) && ring->segment_count > 2)
		evict_oldest(ring);
	return NULL;
}

struct trail_error *ring_add_stretch(struct ring *ring, const struct stretch *stretch)
{
	__attribute__((cleanup(arrival_release))) struct arrival arrival = {.stretch = stretch};
	struct trail_error *err = pack(&arrival, stretch);
	if (!err && stretch->flow.instructions)
		err = flow_list_blocks(stretch->flow.bytes, stretch->flow.size, &arrival.blocks);
	if (err || arrival.packed.size == 0)
		return err;

	HOLD_LOCK(&ring->lock);
	struct ring_stream *stream = stream_of(ring, stretch->where.first.stream);
	if (!stream)
		return error_no_memory();
	err = find_needs(ring, stream, &arrival);
	return err ? err : keep(ring, stream, &arrival);
}

struct trail_error *ring_pin(struct ring *ring, struct ring_pin **out)
{
	HOLD_LOCK(&ring->lock);
	size_t size = sizeof(struct ring_pin) + ring->segment_count * sizeof(void *) +
		      ring->streams.count * sizeof(struct ring_place);
	struct ring_pin *pin = malloc(size);
	if (!pin)
		return error_no_memory();
	*pin = (struct ring_pin){
		.segments = (void *)(pin + 1),
		.last_used = ring->newest ? ring->newest->used : 0,
		.size = size,
		.weight = ring->weight + ring->code.retired_weight,
		.added_weight = ring->added_weight + ring->code.added_weight,
	};
	for (struct ring_segment *segment = ring->oldest; segment; segment = segment->next) {
		segment->references++;
		pin->segments[pin->segment_count++] = segment;
	}
	pin->streams = (void *)(pin->segments + pin->segment_count);
	for (size_t i = 0; i < ring->streams.count; i++) {
		const struct ring_stream *stream = ring->streams.items[i];
		if (ring_past_hold(stream->end.past))
			pin->streams[pin->stream_count++] = stream->end;
	}
	*out = pin;
	return NULL;
}

void ring_unpin(struct ring *ring, struct ring_pin *pin)
{
	/* One at a time, so that streams are not kept waiting. */
	for (size_t i = 0; i < pin->segment_count; i++) {
		HOLD_LOCK(&ring->lock);
		drop_segment(ring, pin->segments[i]);
	}
	HOLD_LOCK(&ring->lock);
	for (size_t i = 0; i < pin->stream_count; i++)
		ring_past_drop(pin->streams[i].past);
	free(pin);
}

void ring_destroy(struct ring *ring)
{
	if (!ring)
		return;
	while (ring->oldest)
		evict_oldest(ring);
	while (ring->streams.count)
		forget_stream(ring, ring->streams.items[ring->streams.count - 1]);
	ring_table_release(&ring->streams);
	ring_code_release(&ring->code);
	pthread_mutex_destroy(&ring->lock);
	free(ring);
}
