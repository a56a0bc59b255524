/* Writes the Intel PT that one CPU would for some runs, when it traces user code with perf's
 * default settings: compressed returns, TSC and MTC packets, and a PSB every 16 KiB. */
#ifndef HARDWARE_PT_EMITTER_H
#define HARDWARE_PT_EMITTER_H

#include "hardware/pt_instruction.h"
#include "hardware/pt_packet.h"
#include "trail/bytes.h"

/* The TSC counts nanoseconds, and the crystal clock has 25 MHz. */
#define PT_EMITTED_TSC_PER_CRYSTAL 40u
#define PT_EMITTED_MTC_PERIOD 3u
#define PT_EMITTED_RATIO 10u

/* What a run means to PT. */
struct pt_run {
	uint64_t address;
	uint64_t end;
	uint64_t target;   /* of a direct branch */
	uint8_t not_taken; /* the branches before its last instruction */
	uint8_t kind;	   /* of that one */
	uint8_t isa;
};

/* Zero it before first use. The caller takes bytes from `out`, and may empty it. */
struct pt_emitter {
	struct bytes_out out;
	uint64_t time;
	size_t psb_due; /* as a size of `out` */
	bool is_on;
	bool is_settled;   /* it is known where the latest run went */
	struct pt_run run; /* the latest; once it is settled, `target` is where */
	uint8_t isa;
	uint8_t bit_count;
	uint8_t bits;
	uint64_t last_address;
	uint64_t next_edge;
	uint64_t returns[PT_RETURNS_MAX];
	unsigned return_top;
	unsigned return_count;
};

/* Describes `count` instructions of the block from its `first`, and returns how many it took. Those
 * are fewer if one before the last is a far transfer, such as int3. */
unsigned pt_run_describe(const struct trail_block *block, unsigned first, unsigned count,
			 struct pt_run *out);

/* The instruction at this address is next. If the latest run can't lead there, tracing stops. */
void pt_emit_arrival(struct pt_emitter *emitter, uint64_t address);

/* Starts tracing if it is off. A system call stops it. */
void pt_emit_run(struct pt_emitter *emitter, const struct pt_run *run);

/* A time that goes back is ignored. */
void pt_emit_time(struct pt_emitter *emitter, uint64_t time);

/* As for an interrupt. A conditional branch that is not settled counts as not taken. */
void pt_emit_stop(struct pt_emitter *emitter);

/* Stops, and says that instructions were lost. */
void pt_emit_overflow(struct pt_emitter *emitter);

/* Stops, and makes the next bytes start with a PSB. */
void pt_emit_end(struct pt_emitter *emitter);

#endif
