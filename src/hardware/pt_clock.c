#include "hardware/pt_clock.h"

#include "hardware/pt_errata.h"

#define MTC_BITS 8
#define TMA_BITS 16
#define TMA_FAST_COUNTER_SHIFT 24

/* SKL168 drops a CYC that the counter's wrap, after 4,096 cycles, would have made. Past this MTC
 * period, so few can't be told from noise. */
#define DROPPED_CYCLES 0xf00u
#define DROP_VISIBLE_BELOW_PERIOD 10

static unsigned period_of(const struct pt_processor *processor)
{
	return processor->mtc_period & 0xf;
}

static uint32_t edge_mask(const struct pt_processor *processor)
{
	return (1u << (period_of(processor) + MTC_BITS)) - 1;
}

static bool knows_crystal(const struct pt_processor *processor)
{
	return processor->tsc_numerator && processor->tsc_denominator;
}

static uint64_t ticks_between(const struct pt_processor *processor, uint32_t from, uint32_t to)
{
	uint64_t crystal = (to - from) & edge_mask(processor);
	return crystal * processor->tsc_numerator / processor->tsc_denominator;
}

/* The value with these low bits that is nearest to the reference. */
static uint64_t whole_tsc(uint64_t low, uint64_t reference)
{
	const uint64_t span = UINT64_C(1) << PT_TSC_BITS;
	uint64_t lowest = reference > span / 2 ? reference - span / 2 : 0;
	return lowest + ((low - lowest) & (span - 1));
}

static void apply_tsc(struct pt_clock *clock, uint64_t tsc, bool in_header)
{
	/* Outside PSB+, a TSC follows a time in which cycles were not counted. */
	struct pt_calibration *calibration = &clock->calibration;
	if (in_header && calibration->tsc && calibration->cycles_since_tsc &&
	    !calibration->has_edge && tsc >= calibration->tsc)
		calibration->cycle = ((tsc - calibration->tsc) << PT_CYCLE_FRACTION_BITS) /
				     calibration->cycles_since_tsc;
	calibration->tsc = tsc;
	calibration->cycles_since_tsc = 0;

	clock->tsc = clock->at_edge = tsc;
	clock->since_edge = clock->edge = 0;
	clock->alignment = PT_CLOCK_AWAITS_TMA;
	clock->has_tsc = true;
	clock->lost_cycles = false;
}

static void apply_tma(struct pt_clock *clock, const struct pt_processor *processor,
		      uint64_t payload)
{
	if (clock->alignment != PT_CLOCK_AWAITS_TMA)
		return;
	uint64_t fast_counter = payload >> TMA_FAST_COUNTER_SHIFT;
	clock->at_edge -= fast_counter;
	clock->since_edge += fast_counter;
	clock->edge = clock->counted_edge = (uint16_t)payload & edge_mask(processor);
	clock->alignment = period_of(processor) + MTC_BITS <= TMA_BITS ? PT_CLOCK_ALIGNED
								       : PT_CLOCK_HAS_LOW_BITS;
}

static void apply_cbr(struct pt_clock *clock, const struct pt_processor *processor, uint8_t ratio,
		      bool in_header)
{
	if (!in_header)
		clock->calibration = (struct pt_calibration){0};
	if (ratio && processor->nominal_ratio)
		clock->calibration.cycle =
			((uint64_t)processor->nominal_ratio << PT_CYCLE_FRACTION_BITS) / ratio;
}

static bool dropped_cycles(const struct pt_calibration *calibration,
			   const struct pt_processor *processor, uint32_t edge, uint64_t ticks)
{
	if (((edge - calibration->edge) & edge_mask(processor)) > 1u << period_of(processor))
		return true;
	uint64_t cycles = calibration->cycles_since_edge + DROPPED_CYCLES;
	return period_of(processor) < DROP_VISIBLE_BELOW_PERIOD && calibration->cycle &&
	       cycles * calibration->cycle >> PT_CYCLE_FRACTION_BITS < ticks;
}

static void calibrate(struct pt_calibration *calibration, const struct pt_processor *processor,
		      unsigned errata, uint32_t edge)
{
	bool is_suspect = calibration->follows_psb && (errata & PT_ERRATUM_SKL168);
	calibration->follows_psb = false;
	if (calibration->has_edge && !calibration->cycles_since_edge)
		return;
	if (calibration->has_edge && knows_crystal(processor)) {
		uint64_t ticks = ticks_between(processor, calibration->edge, edge);
		if (!is_suspect || !dropped_cycles(calibration, processor, edge, ticks))
			calibration->cycle =
				(ticks << PT_CYCLE_FRACTION_BITS) / calibration->cycles_since_edge;
	}
	calibration->has_edge = true;
	calibration->edge = edge;
	calibration->cycles_since_edge = 0;
}

void pt_clock_mtc(struct pt_clock *clock, const struct pt_processor *processor, unsigned errata,
		  uint8_t payload)
{
	uint32_t edge = (uint32_t)payload << period_of(processor);
	calibrate(&clock->calibration, processor, errata, edge);
	enum pt_alignment alignment = clock->alignment;
	if (alignment == PT_CLOCK_AWAITS_TMA)
		return;

	/* With only the low bits known, the TMA lay as little before this edge as they allow. */
	uint32_t previous = alignment == PT_CLOCK_HAS_LOW_BITS
				    ? edge - (uint16_t)(edge - clock->edge)
				    : clock->edge;
	if (clock->since_edge || clock->lost_cycles || alignment != PT_CLOCK_ALIGNED)
		clock->counted_edge = edge;
	clock->edge = edge;
	clock->since_edge = 0;
	clock->lost_cycles = false;
	clock->alignment = PT_CLOCK_ALIGNED;
	if (alignment != PT_CLOCK_UNSET && knows_crystal(processor))
		clock->tsc = clock->at_edge += ticks_between(processor, previous, edge);
	else if (!knows_crystal(processor))
		clock->at_edge = clock->tsc;
}

uint64_t pt_clock_cycles_after_edge(const struct pt_clock *clock,
				    const struct pt_processor *processor, uint64_t cycles)
{
	if (!knows_crystal(processor))
		return cycles;
	uint64_t ticks = ticks_between(processor, clock->counted_edge, clock->edge);
	uint64_t earlier = (ticks << PT_CYCLE_FRACTION_BITS) / clock->calibration.cycle;
	return cycles > earlier ? cycles - earlier : 0;
}

void pt_clock_apply(struct pt_clock *clock, const struct pt_options *options, unsigned errata,
		    struct pt_packet packet, bool in_header)
{
	const struct pt_processor *processor = &options->processor;
	switch (packet.type) {
	case PT_PACKET_TSC:
		apply_tsc(clock, whole_tsc(packet.value, options->timebase.reference), in_header);
		break;
	case PT_PACKET_TMA:
		apply_tma(clock, processor, packet.value);
		break;
	case PT_PACKET_MTC:
		pt_clock_mtc(clock, processor, errata, (uint8_t)packet.value);
		break;
	case PT_PACKET_CYC:
		pt_clock_cyc(clock, processor, packet.value);
		break;
	case PT_PACKET_CBR:
		apply_cbr(clock, processor, (uint8_t)packet.value, in_header);
		break;
	case PT_PACKET_PSB:
		clock->calibration.follows_psb = true;
		break;
	case PT_PACKET_OVF:
		clock->calibration = (struct pt_calibration){.cycle = clock->calibration.cycle};
		break;
	default:
		break;
	}
}

static bool calibration_agrees(const struct pt_calibration *a, const struct pt_calibration *b)
{
	return a->cycle == b->cycle && a->tsc == b->tsc &&
	       a->cycles_since_tsc == b->cycles_since_tsc && a->has_edge == b->has_edge &&
	       (!a->has_edge || (a->cycles_since_edge == b->cycles_since_edge &&
				 a->edge == b->edge && a->follows_psb == b->follows_psb));
}

bool pt_clock_agrees(const struct pt_clock *a, const struct pt_clock *b)
{
	if (a->tsc != b->tsc || a->at_edge != b->at_edge || a->since_edge != b->since_edge ||
	    a->edge != b->edge || a->alignment != b->alignment)
		return false;
	return (!a->has_cycles && !b->has_cycles) ||
	       (a->counted_edge == b->counted_edge && a->lost_cycles == b->lost_cycles &&
		calibration_agrees(&a->calibration, &b->calibration));
}
