/* Counting the gaps in a range, from the chunks' headers where they will do. */
#include "base/cleanup.h"
#include "trail/event_codec.h"
#include "trail/thread_view.h"

struct tally {
	const struct trail *trail;
	uint64_t from;
	uint64_t to; /* the first position whose gaps are left out */
	struct gap_counts counts;
};

static bool is_within(const struct tally *tally, uint64_t index)
{
	return index >= tally->from && index < tally->to;
}

static struct trail_error *unless_damage(struct trail_error *err)
{
	if (err && trail_error_code(err) != TRAIL_ERROR_CORRUPT)
		return err;
	trail_error_destroy(err);
	return NULL;
}

static struct trail_error *count_in_flow(struct tally *tally, const struct flow_chunk *chunk)
{
	uint64_t index = chunk->first.index;
	uint64_t last = index + chunk->instructions - 1;
	if (!chunk->passages || last < tally->from || index >= tally->to)
		return NULL;

	uint64_t passages = is_within(tally, index) && is_within(tally, last) ? chunk->passages : 0;
	struct flow flow = {0};
	struct trail_error *err = passages ? NULL : trail_flow_read(tally->trail, chunk, &flow);
	for (uint32_t i = 0; !err && i < flow.step_count; i++) {
		passages += is_within(tally, index) && flow_passage(&flow, flow.steps[i]);
		index += flow.runs[flow.steps[i]].count;
	}
	flow_release(&flow);
	tally->counts.all += passages;
	tally->counts.passages += passages;
	return unless_damage(err);
}

static void count_landmarks(struct tally *tally, const struct stream *stream)
{
	for (size_t i = 0; i < stream->facts.landmark_count; i++) {
		const struct trail_event *event = stream->landmarks[i];
		tally->counts.all +=
			event->kind == TRAIL_EVENT_GAP && is_within(tally, event->position.index);
	}
}

static struct trail_error *count_in_page(struct tally *tally, const struct chunk *page)
{
	if (!page->gaps || page->high < tally->from || page->low >= tally->to)
		return NULL;
	if (is_within(tally, page->low) && is_within(tally, page->high)) {
		tally->counts.all += page->gaps;
		tally->counts.passages += page->passages;
		return NULL;
	}

	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(tally->trail, page, &payload);
	if (err)
		return unless_damage(err);
	struct bytes_in in = {payload, page->raw_size, false};
	struct landmark_choice choice = landmark_choice_for(in);
	struct event_base base = {0};
	while (in.left > 0 && !in.failed) {
		struct trail_event event;
		uint64_t registers[TRAIL_REGISTERS_MAX];
		event_decode(&in, &base, &event, registers);
		if (!landmark_choose(&choice, &event) && event.kind == TRAIL_EVENT_GAP &&
		    is_within(tally, event.position.index)) {
			tally->counts.all++;
			tally->counts.passages += event.gap.passage != 0;
		}
	}
	return NULL;
}

/* Whether any CPU has gaps that are not landmarks. */
static bool has_lesser_gaps(const struct trail *trail)
{
	struct entry_range pages = catalog_of_type(trail, CHUNK_EVENTS);
	for (size_t i = 0; i < pages.count; i++)
		if (pages.entries[i].chunk.gaps)
			return true;
	return false;
}

static struct trail_error *count_in_thread(struct tally *tally, struct trail_position from)
{
	struct trail_events *events = NULL;
	struct trail_error *err =
		trail_events_create(tally->trail, from, TRAIL_BEFORE_EVENTS, &events);
	while (!err) {
		const struct trail_event *event = NULL;
		if ((err = trail_events_next(events, &event)) && trail_events_skip(events))
			trail_error_destroy(TAKE(err));
		else if (!event || event->position.index >= tally->to)
			break;
		else
			tally->counts.all += event->kind == TRAIL_EVENT_GAP;
	}
	trail_events_destroy(events);
	return err;
}

struct trail_error *trail_count_gaps(const struct trail *trail, struct trail_position from,
				     uint64_t to, struct gap_counts *out)
{
	struct trail_error *err = trail_position_check(trail, from);
	if (err)
		return err;
	const struct stream *stream = reader_stream(trail, from.stream);
	struct tally tally = {trail, from.index, to + (to == stream->facts.end), {0}};
	if (stream->is_view && has_lesser_gaps(trail))
		err = count_in_thread(&tally, from);
	else
		count_landmarks(&tally, stream);
	for (size_t i = 0; i < stream->chunk_count && !err; i++)
		err = count_in_flow(&tally, &stream->chunks[i]);
	for (size_t i = 0; i < stream->pages.count && !err; i++)
		err = count_in_page(&tally, &stream->pages.entries[i].chunk);
	if (!err)
		*out = tally.counts;
	return err;
}

bool trail_leaves_modules_out(const struct trail *trail)
{
	return trail->has_passages;
}
