/* Estimates the time stamp counter from a trace's timing packets.
 *
 * A TSC gives it whole, and a TMA says where the crystal clock stood then. Each MTC is an edge of
 * that clock. CYCs count core cycles since, whose length comes from a CBR or from how many lay
 * between the last two edges. The rounding is libipt's, so that the two give equal times. */
#ifndef HARDWARE_PT_CLOCK_H
#define HARDWARE_PT_CLOCK_H

#include "hardware/pt.h"
#include "hardware/pt_packet.h"

#define PT_CYCLE_FRACTION_BITS 8

enum pt_alignment {
	PT_CLOCK_UNSET,
	PT_CLOCK_AWAITS_TMA,
	PT_CLOCK_HAS_LOW_BITS, /* the TMA lacks some that MTCs have */
	PT_CLOCK_ALIGNED,
};

struct pt_calibration {
	uint64_t cycle; /* TSC ticks in one, in fixed point; 0 if unknown */
	uint64_t tsc;	/* the latest packet's, or 0 */
	uint64_t cycles_since_tsc;
	uint64_t cycles_since_edge;
	uint32_t edge;
	bool has_edge;
	bool follows_psb;
};

/* It starts zeroed. Edges are counts of the crystal clock. */
struct pt_clock {
	uint64_t tsc;
	uint64_t at_edge;    /* the TSC at the latest edge, or TSC packet */
	uint64_t since_edge; /* in TSC ticks */
	uint32_t edge;
	uint32_t counted_edge; /* where the cycles that no CYC has given yet began */
	uint8_t alignment;
	bool has_tsc;
	bool has_cycles;
	bool lost_cycles;
	struct pt_calibration calibration;
};

/* Takes any packet, and ignores those that say nothing of time. */
void pt_clock_apply(struct pt_clock *clock, const struct pt_options *options, unsigned errata,
		    struct pt_packet packet, bool in_header);

void pt_clock_mtc(struct pt_clock *clock, const struct pt_processor *processor, unsigned errata,
		  uint8_t payload);

/* Leaves out the cycles that fell before the latest edge. */
uint64_t pt_clock_cycles_after_edge(const struct pt_clock *clock,
				    const struct pt_processor *processor, uint64_t cycles);

static inline void pt_clock_cyc(struct pt_clock *clock, const struct pt_processor *processor,
				uint64_t cycles)
{
	struct pt_calibration *calibration = &clock->calibration;
	clock->has_cycles = true;
	calibration->cycles_since_tsc += cycles;
	calibration->cycles_since_edge += cycles;
	if (!calibration->cycle) {
		clock->lost_cycles = true;
		return;
	}
	if (!clock->since_edge && clock->counted_edge != clock->edge)
		cycles = pt_clock_cycles_after_edge(clock, processor, cycles);
	clock->since_edge += cycles * calibration->cycle >> PT_CYCLE_FRACTION_BITS;
	clock->tsc = clock->at_edge + clock->since_edge;
}

/* Whether the same packets would give the same times from here on. */
bool pt_clock_agrees(const struct pt_clock *a, const struct pt_clock *b);

static inline uint64_t pt_time_of(const struct pt_timebase *timebase, uint64_t tsc)
{
	if (timebase->mult)
		tsc = (uint64_t)((unsigned __int128)tsc * timebase->mult >> (timebase->shift & 63));
	uint64_t time = timebase->zero + tsc;
	return time >> 63 ? 0 : time;
}

#endif
