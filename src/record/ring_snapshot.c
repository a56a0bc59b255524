#include "record/ring_snapshot.h"

#include "base/array.h"
#include "trail/packed.h"

struct candidate {
	const struct ring_stretch *stretch;
	bool chosen;
};

/* The pages to write for one space. */
struct space_needs {
	uint32_t id;
	const struct ring_space *space;
	struct ring_table pages;
};

struct plan {
	struct candidate *candidates; /* oldest first */
	size_t count;
	size_t capacity;
	uint64_t history_bytes; /* of those chosen */
	uint64_t code_bytes;
	struct ring_table modules;
	struct ring_table spaces; /* struct space_needs */
	struct ring_table
		started; /* the streams that have been written to, by a position in each */
};

static void plan_release(struct plan *plan)
{
	for (size_t i = 0; i < plan->spaces.count; i++) {
		struct space_needs *needs = plan->spaces.items[i];
		ring_table_release(&needs->pages);
		free(needs);
	}
	ring_table_release(&plan->spaces);
	ring_table_release(&plan->modules);
	ring_table_release(&plan->started);
	free(plan->candidates);
}

static bool list_candidates(const struct ring_pin *pin, struct plan *plan)
{
	for (size_t i = 0; i < pin->segment_count; i++) {
		struct ring_segment *segment = pin->segments[i];
		size_t used = i + 1 < pin->segment_count ? segment->used : pin->last_used;
		const struct ring_stretch *stretch;
		for (size_t at = 0; (stretch = ring_segment_next(segment, used, &at));) {
			if (!ARRAY_RESERVE(plan->candidates, plan->capacity, plan->count + 1))
				return false;
			plan->candidates[plan->count++] = (struct candidate){stretch, false};
		}
	}
	return true;
}

static uint64_t stored_size(const struct ring_stretch *stretch)
{
	uint64_t size = 0;
	struct sealed_chunk sealed;
	for (struct bytes_in in = ring_stretch_chunks(stretch); packed_next(&in, &sealed);)
		size += CHUNK_HEADER_SIZE + sealed.chunk.size;
	return size;
}

/* If the last thing that happened is that a process crashed, the stream that did; otherwise 0. */
static uint32_t find_crash(const struct plan *plan)
{
	const struct ring_past *last =
		plan->count ? plan->candidates[plan->count - 1].stretch->end.past : NULL;
	for (size_t i = plan->count; last && last->ended_pid && i-- > 0;) {
		const struct ring_place *end = &plan->candidates[i].stretch->end;
		if (end->past && end->past->has_crashed && end->past->ended_pid == last->ended_pid)
			return end->position.stream;
	}
	return 0;
}

/* Adds its ancestors too. NULL if out of memory. */
static struct space_needs *needs_of(struct plan *plan, const struct ring_space *wanted)
{
	for (const struct ring_space *space = wanted;
	     space && !ring_table_find(&plan->spaces, space->id); space = space->parent) {
		struct space_needs *needs = malloc(sizeof(*needs));
		if (!needs)
			return NULL;
		*needs = (struct space_needs){.id = space->id, .space = space};
		if (!ring_table_add(&plan->spaces, needs)) {
			free(needs);
			return NULL;
		}
	}
	return wanted ? ring_table_find(&plan->spaces, wanted->id) : NULL;
}

static bool is_planned(const struct plan *plan, const struct ring_page *page)
{
	const struct space_needs *needs = ring_table_find(&plan->spaces, page->space->id);
	return needs && ring_table_find(&needs->pages, page->first);
}

static bool need_page(struct plan *plan, struct ring_page *page)
{
	if (is_planned(plan, page))
		return true;
	for (size_t i = 0; i < page->module_count; i++)
		if (!ring_table_add(&plan->modules, page->modules[i]))
			return false;
	struct space_needs *needs = needs_of(plan, page->space);
	plan->code_bytes += CHUNK_HEADER_SIZE + page->packed.left;
	return needs && ring_table_add(&needs->pages, page);
}

static bool take(struct plan *plan, struct candidate *candidate)
{
	const struct ring_stretch *stretch = candidate->stretch;
	candidate->chosen = true;
	plan->history_bytes += stored_size(stretch);
	for (uint32_t i = 0; i < stretch->page_count; i++)
		if (!need_page(plan, stretch->held[i]))
			return false;
	for (uint32_t i = 0; i < stretch->module_count; i++)
		if (!ring_table_add(&plan->modules, stretch->held[stretch->page_count + i]))
			return false;
	return !stretch->space || needs_of(plan, stretch->space);
}

static uint64_t size_with(const struct plan *plan, const struct ring_stretch *stretch)
{
	uint64_t size = plan->history_bytes + plan->code_bytes + stored_size(stretch);
	for (uint32_t i = 0; i < stretch->page_count; i++) {
		const struct ring_page *page = stretch->held[i];
		size += is_planned(plan, page) ? 0 : CHUNK_HEADER_SIZE + page->packed.left;
	}
	return size;
}

/* The stream that set it off gets up to half, and then the newest of all get the rest. Until half
 * is history, a stretch is taken whatever its size and however much code it ran. */
static bool choose(const struct ring_snapshot *snapshot, struct plan *plan)
{
	uint64_t half = snapshot->bytes / 2;
	for (size_t i = plan->count; i-- > 0 && plan->history_bytes < half;) {
		struct candidate *candidate = &plan->candidates[i];
		if (candidate->stretch->start.position.stream == snapshot->stream &&
		    !take(plan, candidate))
			return false;
	}
	for (size_t i = plan->count; i-- > 0;) {
		struct candidate *candidate = &plan->candidates[i];
		if (candidate->chosen)
			continue;
		if (plan->history_bytes >= half &&
		    size_with(plan, candidate->stretch) > snapshot->bytes)
			break;
		if (!take(plan, candidate))
			return false;
	}
	return true;
}

static struct trail_error *write_module(const struct ring_module *module,
					struct trail_writer *writer)
{
	struct sealed_chunk sealed;
	packed_next(&(struct bytes_in){module->packed, module->size, false}, &sealed);
	sealed.chunk.owner = module->id;
	struct trail_error *err = writer_add_sealed(writer, &sealed);
	for (const struct ring_names *names = module->names; names; names = names->next) {
		struct bytes_in in = {names->packed, names->size, false};
		while (!err && packed_next(&in, &sealed))
			err = writer_add_sealed(writer, &sealed);
	}
	return err;
}

static struct trail_error *write_space(const struct space_needs *needs, struct trail_writer *writer)
{
	const struct ring_space *space = needs->space;
	struct sealed_chunk sealed = {
		.chunk = {.type = CHUNK_SPACE,
			  .owner = space->id,
			  .link = space->parent ? space->parent->id : 0,
			  .count = space->inherited},
		.checksum = payload_checksum(NULL, 0),
	};
	struct trail_error *err = writer_add_sealed(writer, &sealed);
	for (size_t i = 0; i < needs->pages.count && !err; i++) {
		const struct ring_page *page = needs->pages.items[i];
		struct bytes_in packed = page->packed;
		packed_next(&packed, &sealed);
		sealed.chunk.first = page->first;
		err = writer_add_sealed(writer, &sealed);
	}
	return err;
}

static struct trail_error *write_code(struct plan *plan, struct trail_writer *writer)
{
	struct trail_error *err = NULL;
	for (size_t i = 0; i < plan->modules.count && !err; i++)
		err = write_module(plan->modules.items[i], writer);
	for (size_t i = 0; i < plan->spaces.count && !err; i++)
		err = write_space(plan->spaces.items[i], writer);
	return err;
}

static struct trail_error *start_stream(struct plan *plan, const struct ring_place *place,
					struct trail_writer *writer)
{
	if (ring_table_find(&plan->started, place->position.stream))
		return NULL;
	if (!ring_table_add(&plan->started, (void *)&place->position.stream))
		return error_no_memory();
	return ring_past_write(place->past, place->position, place->time, writer);
}

static struct trail_error *write_stretch(struct ring_snapshot *snapshot, struct plan *plan,
					 const struct ring_stretch *stretch,
					 struct trail_writer *writer)
{
	struct trail_error *err = start_stream(plan, &stretch->start, writer);
	struct sealed_chunk sealed;
	for (struct bytes_in in = ring_stretch_chunks(stretch);
	     !err && packed_next(&in, &sealed);) {
		err = writer_add_sealed(writer, &sealed);
		snapshot->instructions += sealed.chunk.type == CHUNK_FLOW ? sealed.chunk.count : 0;
	}
	snapshot->gaps += stretch->gaps;
	return err;
}

/* A process whose end is in the snapshot has all the threads that ended with it. */
static struct trail_error *add_fellow_threads(struct plan *plan, struct trail_writer *writer)
{
	AUTO_TABLE struct ring_table ended = {0};
	for (size_t i = 0; i < plan->count; i++) {
		struct ring_past *past = plan->candidates[i].stretch->end.past;
		if (plan->candidates[i].chosen && past && past->ended_pid &&
		    !ring_table_find(&ended, past->ended_pid) && !ring_table_add(&ended, past))
			return error_no_memory();
	}
	struct trail_error *err = NULL;
	for (size_t i = plan->count; !err && i-- > 0;) {
		const struct ring_place *end = &plan->candidates[i].stretch->end;
		if (end->past && ring_table_find(&ended, end->past->ended_pid))
			err = start_stream(plan, end, writer);
	}
	return err;
}

/* At the end of the stream that set it off, or else of the one that was heard from last. */
static struct trail_error *write_mark(const struct ring_snapshot *snapshot, const struct plan *plan,
				      struct trail_writer *writer)
{
	struct trail_event mark = {.kind = TRAIL_EVENT_MARK, .text = snapshot->note};
	for (size_t i = 0; i < plan->count; i++) {
		const struct ring_stretch *stretch = plan->candidates[i].stretch;
		uint32_t stream = stretch->start.position.stream;
		if (!plan->candidates[i].chosen)
			continue;
		if (!snapshot->stream || stream == snapshot->stream ||
		    mark.position.stream != snapshot->stream)
			mark.position = stretch->end.position;
		mark.time = stretch->end.time > mark.time ? stretch->end.time : mark.time;
	}
	for (size_t i = 0; i < snapshot->pin->stream_count; i++) {
		const struct ring_place *end = &snapshot->pin->streams[i];
		if (end->position.stream == snapshot->stream)
			mark.position = end->position;
		mark.time = end->time > mark.time ? end->time : mark.time;
	}
	return mark.position.stream ? writer_add_events(writer, &mark, 1) : NULL;
}

struct trail_error *ring_snapshot_write(struct ring_snapshot *snapshot, struct trail_writer *writer)
{
	__attribute__((cleanup(plan_release))) struct plan plan = {0};
	const struct ring_pin *pin = snapshot->pin;
	if (!list_candidates(pin, &plan))
		return error_no_memory();
	if (!snapshot->stream)
		snapshot->stream = find_crash(&plan);
	if (!choose(snapshot, &plan))
		return error_no_memory();

	struct trail_error *err = write_code(&plan, writer);
	for (size_t i = 0; i < plan.count && !err; i++)
		if (plan.candidates[i].chosen)
			err = write_stretch(snapshot, &plan, plan.candidates[i].stretch, writer);
	for (size_t i = 0; i < pin->stream_count && !err; i++)
		err = start_stream(&plan, &pin->streams[i], writer);
	if (!err)
		err = add_fellow_threads(&plan, writer);
	return err ? err : write_mark(snapshot, &plan, writer);
}
