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

/* Most steps are between two of the chunk's runs that have followed each other just before. */
#define RECENT_LINKS (1u << 15)

struct recent_link {
	uint32_t steps; /* the earlier in the high half */
	uint32_t count; /* 0 if it is unused */
};

/* The tables of a large program are far bigger than the cache, so lookups are announced ahead. */
#define LOOKUPS_AHEAD 16u
#define LINKS_WAITING_MAX 1024u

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
	struct pair_map link_places; /* from 1 */
	size_t run_capacity, link_capacity, code_size, code_capacity;
	uint32_t last; /* the run that came before */
	uint64_t table;
	uint32_t numbers[FLOW_RUNS_MAX]; /* of that table's pieces; 0 until needed */
	struct pair keys[FLOW_RUNS_MAX];
	struct recent_link recent[RECENT_LINKS];
	struct run_link waiting[LINKS_WAITING_MAX];
	size_t waiting_count;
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

static inline struct distinct_run describe(const struct run_piece *piece, size_t *size)
{
	const struct trail_block *block = piece->block;
	bool ends_block = piece->first + piece->count == block->count;
	uint64_t address = piece->first ? run_piece_address(piece, 0) : block->address;
	*size = (ends_block ? block->address + block->size
			    : run_piece_address(piece, piece->count)) -
		address;
	return (struct distinct_run){
		.offset =
			block->module ? block->module_offset + (address - block->address) : address,
		.address = address,
		.module = block->module,
		.count = (uint8_t)piece->count,
		.isa = block->isa,
		.ending = ends_block ? block->ending : 0,
	};
}

static uint32_t number_of(struct counter *counter, const struct run_piece *piece)
{
	const struct trail_block *block = piece->block;
	size_t size;
	struct distinct_run run = describe(piece, &size);
	return find_or_add_run(counter, run, block->lengths + piece->first,
			       block->bytes + (run.address - block->address), size);
}

/* Looks up all the pieces of a new table at once. Those never seen before stay 0. */
static void start_table(struct counter *counter, const struct run_slice *slice)
{
	size_t count = slice->piece_count;
	counter->table = slice->table;
	for (size_t i = 0; i < count; i++) {
		if (i + LOOKUPS_AHEAD < count) {
			__builtin_prefetch(slice->pieces[i + LOOKUPS_AHEAD].block);
			__builtin_prefetch(slice->pieces[i + LOOKUPS_AHEAD / 2].block->lengths);
		}
		size_t size;
		struct distinct_run run = describe(&slice->pieces[i], &size);
		counter->keys[i] = key_of(&run, size);
	}
	for (size_t i = 0; i < count; i++) {
		if (i + LOOKUPS_AHEAD < count)
			pair_map_prefetch(&counter->run_numbers, counter->keys[i + LOOKUPS_AHEAD]);
		counter->numbers[i] = pair_map_get(&counter->run_numbers, counter->keys[i]);
	}
}

static uint32_t number_in(struct counter *counter, const struct run_slice *slice, size_t piece)
{
	if (!slice->steps)
		return number_of(counter, slice->pieces);
	if (!counter->numbers[piece])
		counter->numbers[piece] = number_of(counter, &slice->pieces[piece]);
	return counter->numbers[piece];
}

static struct pair link_key(const struct run_link *link)
{
	return (struct pair){link->from, link->to};
}

static bool settle_links(struct counter *counter)
{
	struct run_counts *counts = &counter->counts;
	const struct run_link *links = counter->waiting;
	size_t count = counter->waiting_count;
	uint32_t places[LINKS_WAITING_MAX];
	counter->waiting_count = 0;
	if (!ARRAY_RESERVE(counts->links, counter->link_capacity, counts->link_count + count))
		return false;
	for (size_t i = 0; i < count; i++) {
		if (i + LOOKUPS_AHEAD < count)
			pair_map_prefetch(&counter->link_places,
					  link_key(&links[i + LOOKUPS_AHEAD]));
		places[i] = pair_map_get(&counter->link_places, link_key(&links[i]));
		if (places[i])
			continue;
		counts->links[counts->link_count++] =
			(struct run_link){links[i].from, links[i].to, 0};
		places[i] = (uint32_t)counts->link_count;
		if (!pair_map_add(&counter->link_places, link_key(&links[i]), places[i]))
			return false;
	}
	for (size_t i = 0; i < count; i++)
		counts->links[places[i] - 1].count += links[i].count;
	return true;
}

static bool queue_link(struct counter *counter, struct run_link link)
{
	counter->waiting[counter->waiting_count++] = link;
	return (counter->waiting_count < LINKS_WAITING_MAX || settle_links(counter)) && link.to;
}

/* Code that was left out came between, if the piece has a passage. */
static bool add_link(struct counter *counter, const struct run_slice *slice, uint32_t from,
		     size_t piece, uint64_t count)
{
	return queue_link(counter,
			  (struct run_link){slice->passages && slice->passages[piece] ? 0 : from,
					    number_in(counter, slice, piece), count});
}

static bool retire(struct counter *counter, const struct run_slice *slice, struct recent_link *link)
{
	struct recent_link old = *link;
	link->count = 0;
	if (!old.count)
		return true;
	uint32_t from = number_in(counter, slice, old.steps >> 16);
	return from && add_link(counter, slice, from, old.steps & UINT16_MAX, old.count);
}

static struct recent_link *recent_for(struct counter *counter, uint32_t steps)
{
	return &counter->recent[(steps * 0x9e3779b1u) / (UINT32_MAX / RECENT_LINKS + 1)];
}

static struct trail_error *count_slice(void *context, const struct run_slice *slice)
{
	struct counter *counter = context;
	const uint16_t *steps = slice->steps;
	if (steps && counter->table != slice->table)
		start_table(counter, slice);
	bool is_whole = add_link(counter, slice, counter->last, steps ? *steps : 0, 1);
	for (size_t i = 1; steps && i < slice->step_count; i++) {
		uint32_t pair = (uint32_t)steps[i - 1] << 16 | steps[i];
		struct recent_link *link = recent_for(counter, pair);
		if (__builtin_expect(link->steps != pair, 0)) {
			is_whole &= retire(counter, slice, link);
			link->steps = pair;
		}
		link->count++;
	}
	bool is_short = slice->step_count < RECENT_LINKS;
	for (size_t i = is_short; steps && i < (is_short ? slice->step_count : RECENT_LINKS); i++)
		is_whole &= retire(
			counter, slice,
			is_short ? recent_for(counter, (uint32_t)steps[i - 1] << 16 | steps[i])
				 : &counter->recent[i]);
	counter->last = number_in(counter, slice, steps ? steps[slice->step_count - 1] : 0);
	return is_whole ? NULL : error_no_memory();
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
	if (!counter->error && !settle_links(counter))
		counter->error = error_no_memory();
	run_scan_release(&counter->scan);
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
	for (size_t i = 0; is_whole && i < counts->link_count; i++) {
		struct run_link link = counts->links[i];
		link.from = link.from == EARLIER_SHARE ? whole->last : numbers[link.from];
		link.to = numbers[link.to];
		is_whole = queue_link(whole, link);
	}
	if (is_whole && share->last != EARLIER_SHARE)
		whole->last = numbers[share->last];
	return is_whole && settle_links(whole);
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
		pair_map_release(&counters[i].run_numbers);
		pair_map_release(&counters[i].link_places);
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
