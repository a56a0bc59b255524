#include "analysis/stack_pick.h"

#include <pthread.h>
#include <string.h>

struct picking {
	size_t step; /* the first that has not been looked at; never 0 */
	uint32_t offset;
	struct run_turn *next;
};

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8u
#define BATCH 256u

/* For each set of lanes, their numbers in order. */
static uint8_t lanes_of[1u << LANES][LANES];

static void list_lanes(void)
{
	for (unsigned set = 0; set < 1u << LANES; set++)
		for (unsigned lane = 0, count = 0; lane < LANES; lane++)
			if (set >> lane & 1)
				lanes_of[set][count++] = (uint8_t)lane;
}

#define AVX2 __attribute__((target("avx2,popcnt")))

AVX2 static inline __m256i running_sums(__m256i values)
{
	values = _mm256_add_epi32(values, _mm256_slli_si256(values, 4));
	values = _mm256_add_epi32(values, _mm256_slli_si256(values, 8));
	__m256i halves = _mm256_shuffle_epi32(values, 0xff);
	return _mm256_add_epi32(values, _mm256_permute2x128_si256(halves, halves, 0x08));
}

AVX2 static inline unsigned turning_lanes(__m256i from, __m256i to)
{
	__m256i functions = _mm256_srli_epi32(_mm256_xor_si256(from, to), KEY_FUNCTION_SHIFT);
	__m256i flags = _mm256_or_si256(_mm256_and_si256(from, _mm256_set1_epi32(KEY_TURNS_OUT)),
					_mm256_and_si256(to, _mm256_set1_epi32(KEY_TURNS_IN)));
	__m256i turning =
		_mm256_cmpgt_epi32(_mm256_or_si256(functions, flags), _mm256_setzero_si256());
	return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(turning));
}

/* `keys` has the key of each of `steps`. Both start at the step before the batch. */
AVX2 static inline void pick_batch(struct picking *picking, const uint16_t *steps,
				   const uint32_t *keys)
{
	struct run_turn *next = picking->next;
	__m256i offset = _mm256_set1_epi32((int)picking->offset);
	for (size_t i = 0; i < BATCH; i += LANES) {
		__m256i from = _mm256_loadu_si256((const void *)(keys + i));
		__m256i to = _mm256_loadu_si256((const void *)(keys + i + 1));
		unsigned set = turning_lanes(from, to);
		__m256i counts = _mm256_and_si256(to, _mm256_set1_epi32(UINT8_MAX));
		__m256i sums = running_sums(counts);
		__m256i offsets = _mm256_add_epi32(offset, _mm256_sub_epi32(sums, counts));
		offset = _mm256_add_epi32(
			offset, _mm256_permutevar8x32_epi32(sums, _mm256_set1_epi32(LANES - 1)));

		__m256i pairs = _mm256_or_si256(
			_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)(steps + i))),
			_mm256_slli_epi32(_mm256_cvtepu16_epi32(
						  _mm_loadu_si128((const void *)(steps + i + 1))),
					  16));
		__m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)lanes_of[set]));
		pairs = _mm256_permutevar8x32_epi32(pairs, order);
		offsets = _mm256_permutevar8x32_epi32(offsets, order);
		__m256i low = _mm256_unpacklo_epi32(pairs, offsets);
		__m256i high = _mm256_unpackhi_epi32(pairs, offsets);
		_mm256_storeu2_m128i((void *)(next + 4), (void *)next, low);
		_mm256_storeu2_m128i((void *)(next + 6), (void *)(next + 2), high);
		next += __builtin_popcount(set);
	}
	picking->next = next;
	picking->offset = (uint32_t)_mm256_cvtsi256_si32(offset);
	picking->step += BATCH;
}

/* Plain loads fetch the keys, since the gather instruction is slower on many processors. */
AVX2 static void pick_batches(struct picking *picking, const struct flow *flow,
			      const uint32_t *keys)
{
	static pthread_once_t listed = PTHREAD_ONCE_INIT;
	pthread_once(&listed, list_lanes);
	while (flow->step_count - picking->step >= BATCH) {
		const uint16_t *steps = flow->steps + picking->step - 1;
		uint32_t fetched[BATCH + 1];
		fetched[0] = keys[steps[0]];
#pragma GCC unroll 16
		for (size_t i = 1; i <= BATCH; i++)
			fetched[i] = keys[steps[i]];
		pick_batch(picking, steps, fetched);
	}
}
#endif

/* There is no branch on the data: each step is written as if it were a turn, and the next
 * overwrites it unless it was. */
static void pick_rest(struct picking *picking, const struct flow *flow, const uint32_t *keys)
{
	const uint16_t *steps = flow->steps;
	struct run_turn *next = picking->next;
	uint32_t offset = picking->offset;
	uint32_t from = keys[steps[picking->step - 1]];
	for (size_t i = picking->step, count = flow->step_count; i < count; i++) {
		uint32_t to = keys[steps[i]];
		memcpy(next, steps + i - 1, 2 * sizeof(*steps));
		next->offset = offset;
		next += ((from ^ to) >> KEY_FUNCTION_SHIFT | (from & KEY_TURNS_OUT) |
			 (to & KEY_TURNS_IN)) != 0;
		offset += (uint8_t)to;
		from = to;
	}
	*picking = (struct picking){flow->step_count, offset, next};
}

uint32_t pick_turns(const struct flow *flow, const uint32_t *keys, struct run_turn *turns,
		    uint32_t *turn_count)
{
	*turn_count = 0;
	if (flow->step_count == 0)
		return 0;
	struct picking picking = {1, (uint8_t)keys[flow->steps[0]], turns};
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		pick_batches(&picking, flow, keys);
#endif
	pick_rest(&picking, flow, keys);
	*turn_count = (uint32_t)(picking.next - turns);
	return picking.offset;
}
