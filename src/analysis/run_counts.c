#include "analysis/run_counts.h"

#include <backtrail/cursor.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>

#include "analysis/pair_map.h"
#include "analysis/run_scan.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "trail/lock.h"

/* In a chunk of few runs the same counts would be raised again and again, and each addition must
 * wait for the last. So its steps are first counted four at a time, which makes three links. */
#define FEW_RUNS 2048u
#define STRETCHES (1u << 13)
#define STRETCH_LINKS 3u

struct stretch {
	uint16_t steps[STRETCH_LINKS + 1];
	uint32_t count; /* 0 if it is unused */
};

/* Each process lists its runs anew, so that list is dropped at this length. */
#define KNOWN_RUNS_MAX (1u << 18)

/* The tables of a large program are far bigger than the cache, so lookups are announced ahead. */
#define LOOKUPS_AHEAD 16u

/* A label is a run's number, and whether code that was left out came just before it. */
#define AFTER_PASSAGE (1u << 31)
#define NO_LABEL UINT32_MAX

/* Stands for the run that the share before ended in. */
#define EARLIER_SHARE UINT32_MAX
#define SHARES_MAX 4u
#define SHARE_INSTRUCTIONS_MIN 20000000u

/* Counts one share of the selection, on a thread of its own. */
struct counter {
	const struct code_counts_request *request;
	pthread_mutex_t *lock; /* for the request's functions */
	uint64_t skipped;      /* the selection's instructions before its share */
	uint64_t length;
	pthread_t thread;
	bool has_thread;
	struct trail_error *error;

	struct run_counts counts;
	struct run_scan scan;
	struct pair_map run_numbers;
	struct link_tally tally; /* from a number to a label */
	size_t run_capacity, code_size, code_capacity;
	uint32_t last; /* the run that came before */
	uint64_t table;
	uint32_t labels[FLOW_RUNS_MAX]; /* of that table's pieces; a new run has none until it runs
					 */
	struct pair_map known; /* to numbers from runs as chunks list them, which needs no code */
	struct stretch stretches[STRETCHES];
};

static struct pair key_of(const struct distinct_run *run, size_t size)
{
	return (struct pair){run->offset, (uint64_t)run->module << 32 | size << 16 |
						  (size_t)run->ending << 8 | run->count};
}

/* 0 if memory runs out. */
static uint32_t find_or_add_run(struct counter *counter, struct distinct_run run,
				const uint8_t *lengths, const uint8_t *bytes, size_t size)
{
	struct run_counts *counts = &counter->counts;
	struct pair key = key_of(&run, size);
	uint32_t number = pair_map_get(&counter->run_numbers, key);
	if (number)
		return number;
	if (!ARRAY_RESERVE(counts->runs, counter->run_capacity, counts->run_count + 1) ||
	    !ARRAY_RESERVE(counts->code, counter->code_capacity,
			   counter->code_size + run.count + size) ||
	    !pair_map_add(&counter->run_numbers, key, (uint32_t)counts->run_count))
		return 0;
	run.code_at = counter->code_size;
	counts->runs[counts->run_count] = run;
	memcpy(mempcpy(counts->code + run.code_at, lengths, run.count), bytes, size);
	counter->code_size += run.count + size;
	return (uint32_t)counts->run_count++;
}

static uint32_t number_of(struct counter *counter, const struct run_piece *piece)
{
	const struct trail_block *block = piece->block;
	uint64_t address = run_piece_address(piece, 0);
	size_t inside = address - block->address;
	struct distinct_run run = {
		.offset = block->module ? block->module_offset + inside : address,
		.address = address,
		.module = block->module,
		.count = (uint8_t)piece->count,
		.isa = block->isa,
		.ending = piece->first + piece->count == block->count ? block->ending : 0,
	};
	return find_or_add_run(counter, run, block->lengths + piece->first, block->bytes + inside,
			       run_piece_address(piece, piece->count) - address);
}

static uint32_t label_for(const struct run_slice *slice, size_t piece, uint32_t number)
{
	return number | (slice->passages && slice->passages[piece] ? AFTER_PASSAGE : 0);
}

static struct pair known_key(const struct counter *counter, size_t piece)
{
	struct flow_run run = counter->scan.flow.runs[piece];
	return (struct pair){counter->scan.chunk->space, (uint64_t)run.block << 8 | run.count};
}

static void start_table(struct counter *counter, const struct run_slice *slice)
{
	counter->table = slice->table;
	if (counter->known.count > KNOWN_RUNS_MAX)
		pair_map_release(&counter->known);
	for (size_t i = 0; i < slice->piece_count; i++) {
		if (i + LOOKUPS_AHEAD < slice->piece_count)
			pair_map_prefetch(&counter->known, known_key(counter, i + LOOKUPS_AHEAD));
		uint32_t number = pair_map_get(&counter->known, known_key(counter, i));
		counter->labels[i] = number ? label_for(slice, i, number) : NO_LABEL;
	}
}

static uint32_t label_of(struct counter *counter, const struct run_slice *slice, size_t piece)
{
	if (slice->steps && counter->labels[piece] != NO_LABEL)
		return counter->labels[piece];
	uint32_t number = number_of(counter, &slice->pieces[piece]);
	counter->tally.out_of_memory |= !number;
	if (!slice->steps)
		return label_for(slice, piece, number);
	struct pair key = known_key(counter, piece);
	if (number && !pair_map_get(&counter->known, key))
		counter->tally.out_of_memory |= !pair_map_add(&counter->known, key, number);
	return counter->labels[piece] = label_for(slice, piece, number);
}

/* Adds to the link from each of `steps` to the next. */
static void count_links(struct counter *counter, const struct run_slice *slice,
			const uint16_t *steps, size_t links, uint32_t times)
{
	struct link_slot *slots = counter->tally.slots;
	uint32_t mask = counter->tally.mask;
	uint32_t from = label_of(counter, slice, *steps);
	for (const uint16_t *step = steps + 1; step <= steps + links; step++) {
		uint32_t to = counter->labels[*step];
		/* The mask also drops AFTER_PASSAGE. */
		struct link_slot *slot = link_slot_for(slots, mask, from, to);
		if (__builtin_expect(slot->to != to, 0)) {
			to = label_of(counter, slice, *step);
			slot = link_tally_claim(&counter->tally, from, to);
		}
		slot->count += times;
		from = to;
	}
}

static void retire(struct counter *counter, const struct run_slice *slice, struct stretch *stretch)
{
	if (stretch->count)
		count_links(counter, slice, stretch->steps, STRETCH_LINKS, stretch->count);
	stretch->count = 0;
}

/* Gives the number of links that it has counted. */
static size_t count_stretches(struct counter *counter, const struct run_slice *slice)
{
	const uint16_t *steps = slice->steps;
	const uint16_t *end = steps + (slice->step_count - 1) / STRETCH_LINKS * STRETCH_LINKS;
	for (; steps < end; steps += STRETCH_LINKS) {
		uint64_t word;
		memcpy(&word, steps, sizeof(word));
		struct stretch *stretch = &counter->stretches[word * UINT64_C(0x9e3779b97f4a7c15) /
							      (UINT64_MAX / STRETCHES + 1)];
		if (__builtin_expect(memcmp(stretch->steps, &word, sizeof(word)) != 0, 0)) {
			retire(counter, slice, stretch);
			memcpy(stretch->steps, &word, sizeof(word));
		}
		stretch->count++;
	}
	for (size_t i = 0; i < STRETCHES; i++)
		retire(counter, slice, &counter->stretches[i]);
	return (size_t)(end - slice->steps);
}

static struct trail_error *count_slice(void *context, const struct run_slice *slice)
{
	struct counter *counter = context;
	const uint16_t *steps = slice->steps;
	size_t links = slice->step_count - 1;
	if (!link_tally_expect(&counter->tally, counter->counts.run_count + slice->piece_count,
			       (uint32_t)links))
		return error_no_memory();
	if (steps && counter->table != slice->table)
		start_table(counter, slice);
	uint32_t first = label_of(counter, slice, steps ? *steps : 0);
	link_tally_add(&counter->tally, (struct run_link){counter->last, first, 1});
	if (steps) {
		size_t done = slice->piece_count <= FEW_RUNS && links > 8 * STRETCHES
				      ? count_stretches(counter, slice)
				      : 0;
		count_links(counter, slice, steps + done, links - done, 1);
	}
	counter->last = (steps ? counter->labels[steps[links]] : first) & ~AFTER_PASSAGE;
	return counter->tally.out_of_memory ? error_no_memory() : NULL;
}

static bool breaks_flow(const struct trail_event *event)
{
	return event->kind == TRAIL_EVENT_SIGNAL || event->kind == TRAIL_EVENT_SIGNAL_RETURN ||
	       event->kind == TRAIL_EVENT_EXCEPTION ||
	       event->kind == TRAIL_EVENT_EXCEPTION_RETURN || event->kind == TRAIL_EVENT_GAP ||
	       event->kind == TRAIL_EVENT_EXEC;
}

static struct trail_error *get_past(const struct counter *counter, struct trail_error *err)
{
	const struct code_counts_request *request = counter->request;
	if (!err || !request->damage || trail_error_code(err) != TRAIL_ERROR_CORRUPT)
		return err;
	HOLD_LOCK(counter->lock);
	request->damage(request->context, err);
	return NULL;
}

static struct trail_error *find_break(const struct counter *counter, struct trail_events *events,
				      uint64_t *out)
{
	for (const struct trail_event *event = NULL;;) {
		struct trail_error *err = trail_events_next(events, &event);
		if (err) {
			err = get_past(counter, err);
			if (err || !trail_events_skip(events))
				return err;
		} else if (!event || breaks_flow(event)) {
			*out = event ? event->position.index : UINT64_MAX;
			return NULL;
		}
	}
}

static struct trail_error *count_chunk(struct counter *counter, struct region_span part,
				       struct trail_events *events, uint64_t *next_break)
{
	struct trail_error *err = NULL;
	while (!err && part.first < part.end) {
		if (*next_break <= part.first) {
			counter->last = 0;
			*next_break = UINT64_MAX;
			err = find_break(counter, events, next_break);
			continue;
		}
		struct region_span span = {part.stream, part.first,
					   *next_break < part.end ? *next_break : part.end};
		err = run_scan_span(&counter->scan, span, count_slice, counter);
		part.first = span.end;
	}
	if (err)
		counter->last = 0;
	return get_past(counter, err);
}

static struct trail_error *count_range(struct counter *counter, struct selection_range range)
{
	const struct code_counts_request *request = counter->request;
	struct trail_events *events = NULL;
	uint64_t next_break = 0;
	size_t count;
	const struct flow_chunk *chunks = trail_flow_chunks(request->trail, range.stream, &count);
	struct trail_error *err = trail_events_create(
		request->trail, (struct trail_position){range.stream, range.from},
		TRAIL_BEFORE_EVENTS, &events);
	if (!err && counter->last == EARLIER_SHARE) {
		next_break = UINT64_MAX;
		err = find_break(counter, events, &next_break);
	}
	for (const struct flow_chunk *chunk = chunks;
	     !err && chunk < chunks + count && chunk->first.index < range.to; chunk++) {
		struct region_span part = run_scan_overlap(chunk, range);
		err = count_chunk(counter, part, events, &next_break);
		HOLD_LOCK(counter->lock);
		if (request->progress)
			request->progress(region_length(part));
	}
	trail_events_destroy(events);
	return err;
}

static void *count_share(void *context)
{
	struct counter *counter = context;
	const struct selection *selection = counter->request->selection;
	uint64_t skipped = counter->skipped, left = counter->length;
	for (size_t i = 0; !counter->error && left && i < selection->count; i++) {
		struct selection_range range = selection->ranges[i];
		if (skipped >= range.to - range.from) {
			skipped -= range.to - range.from;
			continue;
		}
		counter->last = skipped ? EARLIER_SHARE : 0;
		range.from += skipped;
		range.to = range.to - range.from > left ? range.from + left : range.to;
		skipped = 0;
		left -= range.to - range.from;
		counter->error = count_range(counter, range);
	}
	if (!counter->error && !link_tally_settle(&counter->tally))
		counter->error = error_no_memory();
	run_scan_release(&counter->scan);
	pair_map_release(&counter->known);
	return NULL;
}

/* `share` comes right after all that `whole` has. */
static bool take_share(struct counter *whole, const struct counter *share)
{
	const struct run_counts *counts = &share->counts;
	AUTO_FREE uint32_t *numbers = calloc(counts->run_count, sizeof(*numbers));
	bool is_whole = numbers;
	for (size_t i = 1; is_whole && i < counts->run_count; i++) {
		struct distinct_run run = counts->runs[i];
		const uint8_t *lengths = counts->code + run.code_at;
		size_t end =
			i + 1 < counts->run_count ? counts->runs[i + 1].code_at : share->code_size;
		numbers[i] = find_or_add_run(whole, run, lengths, lengths + run.count,
					     end - run.code_at - run.count);
		is_whole = numbers[i];
	}
	for (size_t i = 0; is_whole && i < share->tally.count; i++) {
		struct run_link link = share->tally.links[i];
		link.from = link.from == EARLIER_SHARE ? whole->last : numbers[link.from];
		link.to = numbers[link.to & ~AFTER_PASSAGE] | (link.to & AFTER_PASSAGE);
		link_tally_add(&whole->tally, link);
	}
	if (is_whole && share->last != EARLIER_SHARE)
		whole->last = numbers[share->last];
	return is_whole && !whole->tally.out_of_memory;
}

/* A passage is a break in the flow. */
static void finish_counter(struct counter *counter)
{
	struct run_link *links = counter->counts.links = counter->tally.links;
	counter->counts.link_count = counter->tally.count;
	for (size_t i = 0; i < counter->tally.count; i++)
		if (links[i].to & AFTER_PASSAGE)
			links[i] =
				(struct run_link){0, links[i].to & ~AFTER_PASSAGE, links[i].count};
	link_tally_release(&counter->tally);
	pair_map_release(&counter->run_numbers);
}

static size_t count_shares(uint64_t length)
{
	cpu_set_t cores;
	uint64_t count =
		sched_getaffinity(0, sizeof(cores), &cores) ? 1 : (uint64_t)CPU_COUNT(&cores);
	count = MIN(MIN(count, SHARES_MAX), length / SHARE_INSTRUCTIONS_MIN);
	return count ? count : 1;
}

struct trail_error *run_counts_make(const struct code_counts_request *request,
				    struct run_counts *out)
{
	uint64_t length = 0;
	for (size_t i = 0; i < request->selection->count; i++)
		length += request->selection->ranges[i].to - request->selection->ranges[i].from;
	size_t count = count_shares(length);
	pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	AUTO_FREE struct counter *counters = calloc(count, sizeof(*counters));
	if (!counters)
		return error_no_memory();
	for (size_t i = 0; i < count; i++) {
		struct counter *counter = &counters[i];
		counter->request = request;
		counter->lock = &lock;
		counter->scan.trail = request->trail;
		counter->skipped = length / count * i;
		counter->length = i + 1 < count ? length / count : length - counter->skipped;
		counter->counts.runs = calloc(1, sizeof(*counter->counts.runs));
		counter->counts.run_count = counter->run_capacity = 1;
		counter->error = counter->counts.runs ? NULL : error_no_memory();
		counter->has_thread =
			i && !pthread_create(&counter->thread, NULL, count_share, counter);
	}

	struct trail_error *err = NULL;
	for (size_t i = 0; i < count; i++) {
		if (counters[i].has_thread)
			pthread_join(counters[i].thread, NULL);
		else
			count_share(&counters[i]);
		trail_error_destroy(err ? counters[i].error : NULL);
		err = err ? err : counters[i].error;
		if (!err && i && !take_share(counters, &counters[i]))
			err = error_no_memory();
	}
	for (size_t i = 0; i < count; i++) {
		finish_counter(&counters[i]);
		if (i)
			run_counts_release(&counters[i].counts);
	}
	*out = counters->counts;
	return err;
}

void run_counts_release(struct run_counts *counts)
{
	free(counts->runs);
	free(counts->links);
	free(counts->code);
}
