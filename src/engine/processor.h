/* What recording and replay must know of the processor. The runtime is told, since each cpuid
 * traps in a virtual machine. */
#ifndef ENGINE_PROCESSOR_H
#define ENGINE_PROCESSOR_H

#include <stdbool.h>

#include "trail/state.h"

#define XSAVE_BYTES 2816 /* up to the last component that is kept */
#define XSAVE_HEADER_AT 512
#define XSAVE_HEADER_BYTES 64

/* Results of cpuid, and XCR0. */
enum feature_word {
	FEATURES_1_ECX,
	FEATURES_7_EBX,
	FEATURES_7_ECX,
	FEATURES_7_EDX,
	FEATURES_7_1_EAX,
	FEATURES_EXTENDED_ECX,
	FEATURES_XCR0,
	FEATURE_WORDS,
};

struct processor {
	uint32_t features[FEATURE_WORDS];
	uint32_t components; /* those of STATE_COMPONENT_MASK that it has; 0 without XSAVE */
	uint32_t offsets[STATE_COMPONENTS];
	uint32_t sizes[STATE_COMPONENTS];
	bool is_like_amd; /* which code runs faster; BACKTRAIL_TUNE, amd or intel, overrides it */
};

/* Not in the runtime. */
void processor_describe(struct processor *out);

/* The name of a feature in `needed` that `present` lacks, or NULL. */
const char *processor_lacks(const uint32_t present[FEATURE_WORDS],
			    const uint32_t needed[FEATURE_WORDS]);

#endif
