/* A made-up processor for testing the PT decoder. It runs seeded random programs, knows every
 * instruction that it ran, and writes its trace with libipt's encoder. */
#ifndef TESTS_HARDWARE_PT_MODEL_H
#define TESTS_HARDWARE_PT_MODEL_H

#include "trail/bytes.h"

/* The 64-bit code lies in two mappings that are far apart, and the 32-bit code in a third. */
#define MODEL_REGIONS 3
#define MODEL_REGION_BYTES 0x4000u

#define MODEL_MTC_PERIOD 2
#define MODEL_TSC_NUMERATOR 175
#define MODEL_TSC_DENOMINATOR 2
#define MODEL_NOMINAL_RATIO 21

enum model_feature {
	MODEL_COMPRESSES_RETURNS = 1 << 0,
	MODEL_LONG_TNTS = 1 << 1,
	MODEL_DEFERS_TIPS = 1 << 2,
	MODEL_MTC = 1 << 3,
	MODEL_CYC = 1 << 4,
	MODEL_INTERRUPTS = 1 << 5, /* with transactions, power events and tracing turned off */
	MODEL_OVERFLOWS = 1 << 6,
	MODEL_FEATURES = 1 << 7,
};

struct model_region {
	uint64_t address;
	uint8_t bytes[MODEL_REGION_BYTES];
};

struct model_trace {
	struct model_region regions[MODEL_REGIONS];
	struct bytes_out bytes;
	struct bytes_out addresses; /* uint64_t: of each instruction that the trace proves */
	unsigned overflows;
	unsigned marks;	     /* ptwrites, transactions' begins and commits, and power events */
	unsigned exceptions; /* interrupts and aborts whose targets are traced */
};

struct model_trace *model_run(uint64_t seed, unsigned features, size_t instructions);
void model_destroy(struct model_trace *trace);

/* What libipt says of an instruction. */
struct oracle_step {
	uint64_t address;
	uint64_t tsc; /* if the instruction took a packet, when that was; otherwise 0 */
};

/* Appends a struct oracle_step for each. */
void oracle_decode(const struct model_trace *trace, struct bytes_out *steps);

#endif
