/* The sieve's fast path. It takes 64 words at a time, straight into the encoder, while they are all
 * runs or footprints that did not leap. */
#ifndef RECORD_SIEVE_GROUPS_H
#define RECORD_SIEVE_GROUPS_H

#include "record/sieve.h"

#define SIEVE_GROUP_WORDS 64u

/* False if the processor lacks AVX2, or memory is short. */
bool sieve_groups_prepare(struct sieve *sieve);

/* Returns how many words it took, which is 0 if the next must be taken one by one. */
size_t sieve_groups_add(struct sieve *sieve, struct flow_encoder *encoder, const uint32_t *from,
			size_t count);

#endif
