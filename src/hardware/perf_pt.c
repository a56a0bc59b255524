/* Intel PT in perf's records. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "hardware/perf_decoder.h"
#include "hardware/pt_packet.h"
#include "hardware/pt_settings.h"

#define SWITCHES_FROM_TRACEPOINT 1u

/* The packet lacks the top byte. */
#define TSC_PACKET_MASK (UINT64_MAX >> 8)

struct perf_pt {
	struct perf_decoder base;
	uint64_t words[PERF_PT_INFO_WORDS];
	struct perf_time_conversion conversion;
	struct pt_options options;
	struct pt_decoder *decoder; /* made for the first stream */
};

static struct perf_pt *pt_of(struct perf_decoder *decoder)
{
	return (struct perf_pt *)decoder;
}

static struct trail_error *describe_processor(struct perf_pt *pt, uint64_t config)
{
	const struct perf_world *world = pt->base.world;
	struct pt_processor *processor = &pt->options.processor;
	uint64_t period_bits = pt->words[PERF_PT_MTC_FREQUENCY_BITS];
	uint64_t period = period_bits ? (config & period_bits) >> __builtin_ctzll(period_bits) : 0;
	*processor = (struct pt_processor){
		.mtc_period = (uint8_t)(period & 0xf),
		.nominal_ratio = (uint8_t)pt->words[PERF_PT_MAX_NONTURBO_RATIO],
		.tsc_numerator = (uint32_t)pt->words[PERF_PT_TSC_CTC_NUMERATOR],
		.tsc_denominator = (uint32_t)pt->words[PERF_PT_TSC_CTC_DENOMINATOR],
	};
	if (world->import->options->cpu)
		return pt_parse_cpu(world->import->options->cpu, processor);

	/* As in GenuineIntel,6,85,4. */
	const char *numbers = world->facts->cpuid ? strchr(world->facts->cpuid, ',') : NULL;
	char text[32];
	snprintf(text, sizeof(text), "%s", numbers ? numbers + 1 : "");
	for (char *comma; (comma = strchr(text, ','));)
		*comma = '/';
	trail_error_destroy(pt_parse_cpu(text, processor));
	return NULL;
}

static uint64_t first_tsc(struct bytes_in head, uint64_t reference)
{
	const uint8_t *psb = pt_find_psb(head.next, head.left);
	struct pt_header header;
	if (!psb || !pt_read_header(psb, head.left - (size_t)(psb - head.next), 0, &header) ||
	    !header.has_tsc)
		return 0;
	return (reference & ~TSC_PACKET_MASK) | header.tsc;
}

static struct trail_error *prepare(struct perf_decoder *decoder, struct bytes_in head,
				   uint64_t reference, struct writer_header *header)
{
	struct perf_pt *pt = pt_of(decoder);
	struct perf_world *world = decoder->world;
	const uint64_t *words = pt->words;
	uint64_t config = perf_facts_event_of_type(world->facts, decoder->pmu_type)->attr.config;
	struct perf_time_conversion conversion = {
		words[PERF_PT_TIME_SHIFT], words[PERF_PT_TIME_MULT], words[PERF_PT_TIME_ZERO]};
	bool has_clock = (config & words[PERF_PT_TSC_BIT]) && words[PERF_PT_HAS_TIME_ZERO] &&
			 conversion.shift < 64 && conversion.multiplier &&
			 conversion.multiplier <= UINT32_MAX;

	/* A thread's own trace has times, though the records around it may have none. */
	uint64_t tsc = has_clock ? first_tsc(head, reference) : 0;
	uint64_t first = tsc ? perf_time_from_tsc(&conversion, tsc) : 0;
	if (first && (world->is_timeless || first <= world->start))
		world->start = first - 1;
	world->is_timeless |= !has_clock;
	pt->conversion = conversion;
	header->timed = has_clock && (header->timed || first);
	header->isa = header->isa ? header->isa : TRAIL_ISA_X86_64;
	if (has_clock)
		pt->options.timebase = (struct pt_timebase){conversion.zero - world->start,
							    (uint32_t)conversion.multiplier,
							    (uint32_t)conversion.shift, reference};
	pt->options.threads = world->import->options->jobs;
	struct trail_error *refusal =
		pt_parse_filters(world->import->options->pt_filters, &pt->options);
	return refusal ? refusal : describe_processor(pt, config);
}

/* Who ran before the first record that says. */
static struct task first_task(const struct perf_world *world, const struct perf_queue *queue)
{
	const struct perf_turn *turn = perf_schedule_peek(&queue->schedule);
	if (world->is_timeless)
		return perf_tasks_at(world->tasks,
				     queue->tid != PERF_NONE || !turn ? queue->tid : turn->tid,
				     UINT64_MAX);
	if (!turn)
		return perf_tasks_at(world->tasks, queue->tid, UINT64_MAX);
	return perf_tasks_at(world->tasks, turn->tid == PERF_NONE ? queue->tid : turn->tid,
			     turn->time);
}

static struct trail_error *add_stream(struct perf_pt *pt, struct perf_queue *queue)
{
	struct trail_error *err =
		pt->decoder ? NULL : pt_create(pt->base.world->builder, &pt->options, &pt->decoder);
	struct task task = first_task(pt->base.world, queue);
	task.cpu = queue->cpu + 1;
	return err ? err
		   : pt_add_stream(pt->decoder, queue->stream, &task,
				   (struct pt_stream **)&queue->state);
}

static struct trail_error *mark_overwritten(struct perf_queue *queue, uint64_t time)
{
	return pt_event(queue->state, &(struct trail_event){.kind = TRAIL_EVENT_GAP,
							    .time = time,
							    .text = PERF_OVERWRITTEN,
							    .gap.reason = TRAIL_GAP_LOST});
}

/* With no times there is no placing a switch, so the first task runs throughout. */
static struct trail_error *hand_over_schedule(struct perf_pt *pt, struct perf_queue *queue,
					      uint64_t until, bool was_overwritten)
{
	const struct perf_world *world = pt->base.world;
	struct trail_error *err = NULL;
	for (const struct perf_turn *turn;
	     !err && (turn = perf_schedule_peek(&queue->schedule)) && turn->time <= until;
	     perf_schedule_drop(&queue->schedule)) {
		struct task task = perf_tasks_at(world->tasks, turn->tid, turn->time);
		if (turn->event)
			err = pt_event(queue->state, turn->event);
		else if (!world->is_timeless)
			err = pt_switch(queue->state, turn->time, &task);
		if (!err && was_overwritten && !turn->event && turn->tid != PERF_NONE)
			err = mark_overwritten(queue, turn->time);
	}
	return err;
}

static struct trail_error *begin(struct perf_decoder *decoder, struct perf_queue *queue,
				 const struct perf_fragment *fragment)
{
	struct trail_error *err = queue->state ? NULL : add_stream(pt_of(decoder), queue);
	/* With no times, turns can't say what was lost. */
	if (!err && fragment->lacks_start && decoder->world->is_timeless)
		err = mark_overwritten(queue, 0);
	return err || decoder->is_snapshot
		       ? err
		       : hand_over_schedule(pt_of(decoder), queue, fragment->time, false);
}

/* A ring that has wrapped starts amid packets. Another CPU's may reach further back, so each turn
 * that this one has lost is a gap in its thread. */
static struct trail_error *begin_snapshot(struct perf_pt *pt, struct perf_queue *queue,
					  struct bytes_in head)
{
	const struct perf_world *world = pt->base.world;
	bool has_wrapped = !world->is_timeless && pt_find_psb(head.next, head.left) != head.next;
	uint64_t tsc = has_wrapped ? first_tsc(head, pt->options.timebase.reference) : 0;
	uint64_t first = tsc ? perf_time_from_tsc(&pt->conversion, tsc) : 0;
	if (has_wrapped && !tsc)
		first = UINT64_MAX;
	struct trail_error *err =
		first > world->start ? hand_over_schedule(pt, queue, first - world->start, true)
				     : NULL;
	return err ? err : hand_over_schedule(pt, queue, UINT64_MAX, false);
}

static struct trail_error *feed(struct perf_decoder *decoder, struct perf_queue *queue,
				const uint8_t *bytes, size_t size)
{
	struct trail_error *err = decoder->is_snapshot && perf_schedule_peek(&queue->schedule)
					  ? begin_snapshot(pt_of(decoder), queue,
							   (struct bytes_in){bytes, size, false})
					  : NULL;
	return err ? err : pt_feed(queue->state, bytes, size);
}

static struct trail_error *end(struct perf_decoder *decoder, struct perf_queue *queue,
			       const struct perf_fragment *fragment, const char *loss)
{
	(void)decoder;
	(void)fragment;
	return loss ? pt_break(queue->state, loss) : NULL;
}

static struct trail_error *flush(struct perf_decoder *decoder)
{
	return pt_of(decoder)->decoder ? pt_flush(pt_of(decoder)->decoder) : NULL;
}

static struct trail_error *finish(struct perf_decoder *decoder, struct perf_queue *queue)
{
	struct perf_pt *pt = pt_of(decoder);
	if (queue)
		return queue->state ? hand_over_schedule(pt, queue, UINT64_MAX, false) : NULL;
	struct pt_totals totals = {0};
	struct trail_error *err = pt->decoder ? pt_finish(pt->decoder, &totals) : NULL;
	import_add_totals(decoder->world->import, totals.track);
	decoder->world->import->totals.addresses = totals.addresses;
	return err;
}

static void destroy(struct perf_decoder *decoder, struct perf_queue *queue)
{
	if (queue)
		return;
	pt_destroy(pt_of(decoder)->decoder);
	free(decoder);
}

struct trail_error *perf_pt_create(struct perf_world *world, struct bytes_in words,
				   struct perf_decoder **out)
{
	static const struct perf_decoder_kind kind = {
		prepare,	  NULL, NULL, begin, feed, end, flush, finish, destroy, .unit = 1,
		.has_times = true};
	if (words.left <= PERF_PT_PER_CPU * sizeof(uint64_t))
		return error_new(TRAIL_ERROR_CORRUPT,
				 "the description of its Intel PT is cut short");
	struct perf_pt *pt = calloc(1, sizeof(*pt));
	if (!pt)
		return error_no_memory();
	memcpy(pt->words, words.next, MIN(words.left, sizeof(pt->words)));
	little_endian_array(pt->words, PERF_PT_INFO_WORDS, sizeof(*pt->words));
	pt->base = (struct perf_decoder){&kind, world, (uint32_t)pt->words[PERF_PT_PMU_TYPE],
					 pt->words[PERF_PT_SNAPSHOT_MODE],
					 pt->words[PERF_PT_SWITCH_RECORDS] ==
						 SWITCHES_FROM_TRACEPOINT};
	*out = &pt->base;
	return NULL;
}
