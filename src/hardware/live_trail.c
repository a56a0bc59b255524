#include "hardware/live_trail.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/host.h"
#include "hardware/live_records.h"

/* Each time that a ring's sideband has grown by this much, the older half of its switches go. */
#define SIDEBAND_BYTES (32u << 20)

static const char *const titles[] = {[LIVE_SAMPLES] = "sampled",
				     [LIVE_PT] = "Intel PT",
				     [LIVE_BTS] = "BTS",
				     [LIVE_CORESIGHT] = "CoreSight"};

static struct perf_event_header header_of(const uint8_t *record)
{
	struct perf_event_header header;
	memcpy(&header, record, sizeof(header));
	return header;
}

static struct trail_error *give(struct live_trail *trail, const uint8_t *record)
{
	return perf_session_take(trail->session, record, (struct perf_trace_data){0},
				 &(uint64_t){0});
}

static struct trail_error *give_all(struct live_trail *trail, const struct bytes_out *records)
{
	struct trail_error *err = records->failed ? error_no_memory() : NULL;
	for (size_t at = 0; at < records->size && !err; at += header_of(records->data + at).size)
		err = give(trail, records->data + at);
	return err;
}

#ifdef __x86_64__
#include <cpuid.h>

#define read_counter __builtin_ia32_rdtsc

/* As perf writes it, for PT's errata. NULL if out of memory. */
static char *describe_processor(void)
{
	unsigned signature = 0;
	unsigned unused = 0;
	char *text = NULL;
	__get_cpuid(1, &signature, &unused, &unused, &unused);
	unsigned model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
	return asprintf(&text, "x86,%u,%u,%u", signature >> 8 & 0xf, model, signature & 0xf) < 0
		       ? NULL
		       : text;
}
#else
/* Only Intel's traces need these. */
#define read_counter() 0
#define describe_processor() strdup("")
#endif

static struct trail_error *begin(struct live_trail *trail)
{
	const struct live_request *request = trail->request;
	trail->options = (struct import_options){.warn = request->warn};
	trail->import = (struct import){.options = &trail->options, .output = -1};
	trail->facts = (struct perf_facts){.isa = HOST_ISA, .cpuid = describe_processor()};
	struct perf_session_setup setup = {
		.source = titles[request->source],
		.name = "the recording",
		.is_live = !trail->plan->overwrites,
		.is_local = true,
		.command = (const char *const *)request->command,
		.started = trail->started,
		.pid = (uint32_t)trail->target->pid,
		.origin = trail->target->is_child ? TRAIL_ORIGIN_LAUNCH : TRAIL_ORIGIN_ATTACH,
	};
	struct trail_error *err = request->begin_trail(request->context, &trail->import.output,
						       &trail->import.output_name);
	err = err ? err : live_events_describe(trail->events, trail->plan, &trail->facts);
	err = err ? err
		  : perf_session_create(&trail->import, &trail->facts, &setup, &trail->session);
	return err ? err : give_all(trail, &trail->records);
}

static struct trail_error *end(struct live_trail *trail, const int *status, struct trail_error *err)
{
	if (!trail->import.options)
		return err;
	if (trail->session && status)
		perf_session_note_exit(trail->session, *status);
	struct trail_error *unfinished = trail->session && (!err || trail->import.writer)
						 ? perf_session_finish(trail->session)
						 : NULL;
	trail_error_destroy(err ? unfinished : NULL);
	perf_session_destroy(TAKE(trail->session));
	perf_facts_release(&trail->facts);
	err = import_end(&trail->import, err ? err : unfinished);
	trail->import.options = NULL;
	return trail->import.output < 0 ? err
					: trail->request->end_trail(trail->request->context,
								    &trail->import.totals, err);
}

/* On x86-64 it is the upper half of every address space. */
static void describe_kernel(struct bytes_in ids, struct bytes_out *records)
{
	const uint64_t start = UINT64_C(1) << 63;
	struct {
		uint32_t pid;
		uint32_t tid;
		uint64_t address;
		uint64_t size;
		uint64_t offset;
		char path[24];
	} body = {PERF_NONE, 0, start, start - 1, 0, KALLSYMS_MODULE};
	live_put_record(records, PERF_RECORD_MMAP,
			(struct bytes_in){(void *)&body, sizeof(body), false}, ids);
}

struct trail_error *live_trail_start(struct live_trail *trail)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	trail->started = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	struct live_ids none = {.cpu = PERF_NONE};
	struct trail_error *err = live_plan_describe(trail->request, trail->plan,
						     &trail->events->rings->ring, &trail->records);
	struct bytes_in ids = {(void *)&none, sizeof(none), false};
	if (!trail->plan->events->attr.exclude_kernel)
		describe_kernel(ids, &trail->records);
	err = err ? err : live_describe_target(trail->target, ids, &trail->records);
	return err || trail->plan->overwrites ? err : begin(trail);
}

static void trim_sideband(struct live_trail *trail)
{
	struct bytes_out *records = &trail->records;
	size_t kept = 0;
	for (size_t at = 0, size = 0; at < records->size; at += size) {
		struct perf_event_header header = header_of(records->data + at);
		size = header.size;
		if (at < records->size - SIDEBAND_BYTES / 2 &&
		    (header.type == PERF_RECORD_SWITCH || header.type == PERF_RECORD_AUX))
			continue;
		memmove(records->data + kept, records->data + at, size);
		kept += size;
	}
	records->size = trail->trimmed_size = kept;
}

struct reading {
	struct live_trail *trail;
	struct live_ring *ring;
	bool was_truncated;
};

static struct trail_error *take_record(void *context, const uint8_t *record)
{
	struct reading *reading = context;
	struct live_trail *trail = reading->trail;
	struct live_ring *ring = reading->ring;
	struct perf_event_header header = header_of(record);
	struct bytes_in body = {record + sizeof(header), header.size - sizeof(header), false};
	trail->has_new_records = true;
	if (header.type != PERF_RECORD_SAMPLE && body.left >= sizeof(ring->latest))
		memcpy(&ring->latest, record + header.size - sizeof(ring->latest),
		       sizeof(ring->latest));
	get_u64(&body);
	uint64_t second = get_u64(&body);
	trail->lost += header.type == PERF_RECORD_LOST ? second : 0;
	reading->was_truncated |=
		header.type == PERF_RECORD_AUX && (get_u64(&body) & PERF_AUX_FLAG_TRUNCATED);
	if (!trail->plan->overwrites)
		return give(trail, record);

	put_bytes(&trail->records, record, header.size);
	if (trail->records.size - trail->trimmed_size > SIDEBAND_BYTES)
		trim_sideband(trail);
	return trail->records.failed ? error_no_memory() : NULL;
}

static struct trail_error *give_trace(struct live_trail *trail, const struct live_ring *ring,
				      struct perf_ring_trace *trace)
{
	AUTO_BYTES struct bytes_out bytes = trace->bytes;
	if (bytes.failed || !bytes.size)
		return bytes.failed ? error_no_memory() : NULL;
	struct perf_auxtrace_record record = {
		{PERF_USER_AUXTRACE, 0, sizeof(record)}, bytes.size, trace->offset, read_counter(),
		(uint32_t)(ring - trail->events->rings), ring->tid,  ring->cpu,	    0};
	trail->has_new_records = true;
	return perf_session_take(
		trail->session, (const uint8_t *)&record,
		(struct perf_trace_data){.bytes = TAKE(bytes.data), .size = bytes.size},
		&(uint64_t){0});
}

/* Each stretch between two pauses counts as a snapshot of its own. */
static struct trail_error *give_snapshot(struct live_trail *trail, const struct live_ring *ring,
					 const struct perf_ring_trace *whole)
{
	const size_t *pauses = (const void *)whole->pauses.data;
	size_t count = whole->pauses.size / sizeof(*pauses);
	struct trail_error *err = whole->bytes.failed ? error_no_memory() : NULL;
	for (size_t i = 0, start = 0, end = 0; i <= count && !err; i++, start = end) {
		end = i < count ? pauses[i] : whole->bytes.size;
		struct perf_ring_trace part = {.offset = whole->offset + start};
		if (end > start)
			put_bytes(&part.bytes, whole->bytes.data + start, end - start);
		err = give_trace(trail, ring, &part);
	}
	return err;
}

/* One that the kernel might have written next in that ring. */
static struct trail_error *give_made_up(struct live_trail *trail, const struct live_ring *ring,
					uint32_t type, const uint64_t *words, size_t count)
{
	AUTO_BYTES struct bytes_out record = {0};
	struct live_ids ids = ring->latest;
	ids.cpu = (uint32_t)ring->cpu;
	ids.id = 0;
	live_put_record(&record, type,
			(struct bytes_in){(const void *)words, count * sizeof(*words), false},
			(struct bytes_in){(const void *)&ids, sizeof(ids), false});
	return give_all(trail, &record);
}

/* The kernel disables an event whose ring is full, a moment after it writes the record that says
 * so. So a ring that has ever been full has its events enabled again at each pass. */
static struct trail_error *read_ring(struct live_trail *trail, size_t index)
{
	struct live_ring *ring = &trail->events->rings[index];
	struct perf_ring_trace trace = {0};
	bool has_trace = ring->ring.aux && !trail->plan->overwrites;
	if (has_trace)
		perf_ring_read_trace(&ring->ring, trail->plan->unit, &trace);
	struct trail_error *err = give_trace(trail, ring, &trace);
	struct reading reading = {trail, ring, false};
	err = err ? err : perf_ring_read_records(&ring->ring, take_record, &reading);
	if (!err && trace.was_full && !reading.was_truncated)
		err = give_made_up(trail, ring, PERF_RECORD_AUX,
				   (uint64_t[]){ring->ring.aux_tail, 0, PERF_AUX_FLAG_TRUNCATED},
				   3);
	/* Only now, so that no record of newer trace can come before that one. */
	if (has_trace)
		perf_ring_free_trace(&ring->ring);
	ring->has_stopped |= trace.was_full || reading.was_truncated;
	if (has_trace && ring->has_stopped && !trail->is_ending)
		live_events_switch(trail->events, 0, index, true);
	return err;
}

struct trail_error *live_trail_read(struct live_trail *trail)
{
	struct trail_error *err = NULL;
	trail->has_new_records = false;
	for (size_t i = 0; i < trail->events->ring_count && !err; i++)
		err = read_ring(trail, i);
	if (err || trail->plan->overwrites)
		return err;
	err = perf_session_end_round(trail->session);
	return err ? err : perf_session_flush(trail->session, !trail->has_new_records);
}

/* Tracing stops only while the rings are copied. */
struct trail_error *live_trail_snapshot(struct live_trail *trail, const int *status)
{
	const struct live_events *events = trail->events;
	AUTO_FREE struct perf_ring_trace *traces = calloc(events->ring_count, sizeof(*traces));
	if (!traces)
		return error_no_memory();
	live_events_switch(events, 0, LIVE_ALL, false);
	for (size_t i = 0; i < events->ring_count; i++)
		perf_ring_snapshot(&events->rings[i].ring, trail->plan->unit, &traces[i]);
	struct trail_error *err = live_trail_read(trail);
	if (!trail->is_ending)
		live_events_switch(events, 0, LIVE_ALL, true);

	err = err ? err : begin(trail);
	for (size_t i = 0; i < events->ring_count; i++) {
		err = err ? err : give_snapshot(trail, &events->rings[i], &traces[i]);
		bytes_release(&traces[i].bytes);
		bytes_release(&traces[i].pauses);
	}
	return end(trail, status, err);
}

/* The kernel tells of lost records only before the next that fits, and there may be none. */
struct trail_error *live_trail_finish(struct live_trail *trail, const int *status,
				      struct trail_error *err)
{
	uint64_t lost = trail->session && !err ? live_events_lost(trail->events, trail->plan) : 0;
	if (lost > trail->lost)
		err = give_made_up(trail, trail->events->rings, PERF_RECORD_LOST,
				   (uint64_t[]){0, lost - trail->lost}, 2);
	bytes_release(&trail->records);
	return end(trail, status, err);
}
