#include "replay/schedule.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

void entry_cache_release(struct entry_cache *cache)
{
	for (size_t i = 0; i < ENTRY_CHUNKS_KEPT; i++)
		free(cache->items[i].payload);
}

static struct trail_error *load(const struct trail *trail, struct entry_cache *cache,
				const struct chunk *chunk)
{
	size_t oldest = 0;
	for (size_t i = 0; cache->items[cache->latest].chunk != chunk && i < ENTRY_CHUNKS_KEPT;
	     i++) {
		if (cache->items[i].chunk == chunk)
			cache->latest = i;
		else if (cache->items[i].used_at < cache->items[oldest].used_at)
			oldest = i;
	}
	if (cache->items[cache->latest].chunk != chunk) {
		uint8_t *payload;
		struct trail_error *err = trail_chunk_load(trail, chunk, &payload);
		if (err)
			return err;
		free(cache->items[oldest].payload);
		cache->items[oldest].chunk = chunk;
		cache->items[oldest].payload = payload;
		cache->latest = oldest;
	}
	cache->items[cache->latest].used_at = ++cache->uses;
	return NULL;
}

/* Leaves the kind 0 if there are no more. Of STATE_PROGRESS entries, gives only one that is last.
 */
static struct trail_error *read_entry(const struct trail *trail, struct entry_cache *cache,
				      const struct image_thread *thread, struct entry_place *place,
				      struct state_entry *entry)
{
	const struct entry_place from = *place;
	struct entry_shortcut *shortcut =
		&cache->shortcuts[(from.chunk + 31 * thread->stream) % ENTRY_SHORTCUTS];
	if (shortcut->thread == thread && shortcut->from.chunk == from.chunk &&
	    shortcut->from.offset == from.offset)
		*place = shortcut->to;
	entry->kind = 0;
	while (place->chunk < thread->chunk_count &&
	       (!entry->kind || entry->kind == STATE_PROGRESS)) {
		if (place->chunk > from.chunk + 1)
			*shortcut = (struct entry_shortcut){thread, from, *place};
		const struct chunk *chunk = trail_chunk_at(trail, CHUNK_STATE, thread->stream,
							   thread->first_chunk + place->chunk);
		struct trail_error *err = load(trail, cache, chunk);
		if (err)
			return err;
		const uint8_t *payload = cache->items[cache->latest].payload;
		struct bytes_in in = {payload + place->offset, chunk->raw_size - place->offset,
				      false};
		entry->index = place->index;
		state_entry_decode(&in, entry);
		if (in.failed || entry->index < chunk->low || entry->index > chunk->high)
			return error_new(TRAIL_ERROR_CORRUPT,
					 "%s: the state chunk at byte %" PRIu64
					 " is damaged, or from a newer release",
					 trail_info(trail)->path, chunk->offset);
		*place = in.left ? (struct entry_place){place->chunk, (uint32_t)(in.next - payload),
							entry->index}
				 : (struct entry_place){place->chunk + 1, 0, 0};
	}
	return NULL;
}

struct trail_error *schedule_start(const struct trail *trail, struct entry_cache *cache,
				   const struct replay_image *image, struct schedule *out)
{
	struct schedule schedule = {
		.image = image, .threads = calloc(image->thread_count, sizeof(*schedule.threads))};
	if (!schedule.threads)
		return error_no_memory();
	for (size_t i = 0; i < image->thread_count; i++) {
		struct entry_place place = {0};
		struct state_entry entry = {0};
		struct trail_error *err =
			i ? read_entry(trail, cache, &image->threads[i], &place, &entry) : NULL;
		if (err) {
			schedule_release(&schedule);
			return err;
		}
		schedule.threads[i].index = image->threads[i].first;
		schedule.threads[i].next_turn = entry.kind == STATE_TURN ? entry.fields[0] : 0;
	}
	*out = schedule;
	return NULL;
}

struct trail_error *schedule_copy(const struct schedule *schedule, struct schedule *out)
{
	size_t size = schedule->image->thread_count * sizeof(*schedule->threads);
	struct thread_place *threads = malloc(size);
	if (!threads)
		return error_no_memory();
	*out = *schedule;
	out->threads = memcpy(threads, schedule->threads, size);
	return NULL;
}

/* A thread that seemed to run no more may only have been waiting for a turn. */
static bool revive(const struct trail *trail, struct entry_cache *cache,
		   const struct image_thread *thread, struct thread_place *place)
{
	struct entry_place after = place->next;
	struct state_entry entry;
	struct trail_error *err = read_entry(trail, cache, thread, &after, &entry);
	bool is_readable = !err;
	trail_error_destroy(err);
	if (!is_readable || !entry.kind)
		return is_readable;
	if (entry.kind != STATE_TURN)
		return entry.index == place->index &&
		       (entry.kind == STATE_PROGRESS ||
			(entry.kind == STATE_LEAVE && place->phase == THREAD_GONE));
	place->has_left = false;
	place->next_turn = entry.fields[0];
	return entry.index == place->index && place->phase == THREAD_LIVING;
}

bool schedule_extend(const struct trail *trail, struct entry_cache *cache,
		     struct schedule *schedule, const struct replay_image *image)
{
	const struct replay_image *old = schedule->image;
	struct schedule longer = {0};
	struct trail_error *err = schedule_start(trail, cache, image, &longer);
	if (!longer.threads) {
		trail_error_destroy(err);
		return false;
	}
	bool is_sound = !schedule->has_ended;
	longer.current = image->thread_count;
	for (size_t i = 0; is_sound && i < old->thread_count; i++) {
		size_t at = image_thread_of(image, old->threads[i].stream);
		if (at == image->thread_count) {
			is_sound = false;
			break;
		}
		longer.threads[at] = schedule->threads[i];
		longer.current = i == schedule->current ? at : longer.current;
		if (longer.threads[at].has_left)
			is_sound = revive(trail, cache, &image->threads[at], &longer.threads[at]);
	}
	free(schedule->threads);
	schedule->image = image;
	schedule->threads = longer.threads;
	schedule->current = longer.current;
	return is_sound;
}

void schedule_release(struct schedule *schedule)
{
	free(schedule->threads);
	*schedule = (struct schedule){0};
}

static void find_next_turn(const struct schedule *schedule, struct step *out)
{
	size_t count = schedule->image->thread_count;
	out->entry.kind = 0;
	for (out->thread = 0; out->thread < count; out->thread++) {
		if (schedule->threads[out->thread].next_turn == schedule->turn + 1)
			break;
	}
	out->kind = out->thread < count ? STEP_SWITCH : STEP_END;
}

static bool has_exited(const struct trail *trail, const struct schedule *schedule)
{
	const struct trail_stream *stream =
		trail_stream_find(trail, schedule->image->threads[schedule->current].stream);
	return schedule->threads[schedule->current].index < stream->end ||
	       (stream->exit && !stream->exit->exit.process) ||
	       (stream->exit &&
		stream->pid != trail_stream_find(trail, schedule->image->threads[0].stream)->pid);
}

struct trail_error *schedule_peek(const struct trail *trail, struct entry_cache *cache,
				  struct schedule *schedule, struct step *out)
{
	const struct state_entry *entry = &out->entry;
	out->thread = schedule->current;
	if (schedule->current == schedule->image->thread_count) {
		find_next_turn(schedule, out);
		return NULL;
	}
	struct thread_place *thread = &schedule->threads[schedule->current];
	if (thread->phase == THREAD_UNBORN) {
		out->kind = STEP_SWITCH;
		return NULL;
	}
	out->after = thread->next;
	struct trail_error *err =
		read_entry(trail, cache, &schedule->image->threads[schedule->current], &out->after,
			   &out->entry);
	if (err)
		return err;

	if (entry->kind && entry->index > thread->index) {
		out->kind = STEP_RUN;
		out->count = entry->index - thread->index;
		out->ends_by_itself = entry->kind == STATE_RETURN ||
				      entry->kind == STATE_OBSERVED || entry->kind == STATE_TURN;
	} else if (entry->kind == STATE_TURN && entry->fields[0] != schedule->turn + 1) {
		thread->next_turn = entry->fields[0];
		find_next_turn(schedule, out);
	} else if (entry->kind == STATE_END) {
		out->kind = STEP_END;
	} else {
		bool is_last =
			!entry->kind || entry->kind == STATE_LEAVE || entry->kind == STATE_PROGRESS;
		out->kind = is_last ? STEP_LEAVE : STEP_ENTRY;
		out->has_exited = is_last && has_exited(trail, schedule);
	}
	return NULL;
}

/* Threads that exit leave their slots to later ones. */
static uint32_t free_slot(const struct schedule *schedule)
{
	uint32_t highest = 0;
	for (size_t i = 0; i < schedule->image->thread_count; i++) {
		if (schedule->threads[i].phase == THREAD_LIVING &&
		    schedule->threads[i].slot >= highest)
			highest = schedule->threads[i].slot + 1;
	}
	return highest;
}

void schedule_take(struct schedule *schedule, const struct step *step)
{
	schedule->has_just_run = step->kind == STEP_RUN;
	if (step->kind == STEP_END) {
		schedule->has_ended = true;
		return;
	}
	struct thread_place *thread = &schedule->threads[step->thread];
	switch (step->kind) {
	case STEP_SWITCH:
		if (thread->phase == THREAD_UNBORN)
			thread->slot = free_slot(schedule);
		thread->phase = THREAD_LIVING;
		thread->next_turn = 0;
		schedule->current = step->thread;
		break;
	case STEP_RUN:
		thread->index += step->count;
		schedule->clock += step->count;
		break;
	case STEP_ENTRY:
		thread->next = step->after;
		schedule->turn += step->entry.kind == STATE_TURN;
		schedule->entries++;
		break;
	default:
		thread->phase = step->has_exited ? THREAD_GONE : THREAD_LIVING;
		thread->has_left = true;
		schedule->current = schedule->image->thread_count;
	}
}
