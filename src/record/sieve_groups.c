#include "record/sieve_groups.h"

#include <immintrin.h>
#include <pthread.h>
#include <stdlib.h>

#define VECTORIZED __attribute__((target("avx2,bmi,bmi2,popcnt")))

#define LANES 8u
#define VECTORS (SIEVE_GROUP_WORDS / LANES)
#define PREFETCH_WORDS 512u
#define SHORTCUT_BITS 11
/* Two bits for each, an ending and a run make a key of 63 bits. */
#define SHORTCUT_FOOTPRINTS 14u

_Static_assert(SIEVE_GROUP_WORDS + LANES <= FLOW_ROOM_MIN, "a group must fit");

/* The alias for a whole short stretch and the run after it. */
struct sieve_shortcut {
	uint64_t key;
	uint32_t alias;
};

/* The masks have a bit for each word. */
struct group {
	uint64_t footprints;
	uint64_t calls;
	uint64_t returns;
	uint8_t low_bytes[SIEVE_GROUP_WORDS + sizeof(__m128i)];
};

/* For each set of lanes, their numbers in order. */
static uint8_t lanes_of[1u << LANES][LANES];

static void list_lanes(void)
{
	for (unsigned set = 0; set < 1u << LANES; set++) {
		for (unsigned left = set, at = 0; left; left &= left - 1)
			lanes_of[set][at++] = (uint8_t)__builtin_ctz(left);
	}
}

bool sieve_groups_prepare(struct sieve *sieve)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (!sieve->shortcuts && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
		pthread_once(&once, list_lanes);
		sieve->shortcuts = calloc(1u << SHORTCUT_BITS, sizeof(*sieve->shortcuts));
	}
	return sieve->shortcuts;
}

static inline VECTORIZED __m256i low_bytes_of(const __m256i words[4])
{
	const __m256i low = _mm256_set1_epi32(0xff);
	__m256i mixed = _mm256_packus_epi16(_mm256_packs_epi32(_mm256_and_si256(words[0], low),
							       _mm256_and_si256(words[1], low)),
					    _mm256_packs_epi32(_mm256_and_si256(words[2], low),
							       _mm256_and_si256(words[3], low)));
	return _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

static inline VECTORIZED uint64_t top_bits(__m256i first, __m256i second)
{
	return (uint32_t)_mm256_movemask_epi8(first) | (uint64_t)_mm256_movemask_epi8(second) << 32;
}

static inline VECTORIZED uint64_t bit_of_each(const __m256i bytes[2], int bit)
{
	return top_bits(_mm256_slli_epi16(bytes[0], 7 - bit), _mm256_slli_epi16(bytes[1], 7 - bit));
}

/* hidden_stretch_add() for each of at least one, 16 at a time. */
static inline VECTORIZED void add_footprints(struct hidden_stretch *hidden, const uint8_t *bytes,
					     size_t count)
{
	const __m128i lanes = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
	__m128i depth = _mm_setzero_si128();
	__m128i least = depth;
	for (size_t at = 0; at < count - 1; at += sizeof(lanes)) {
		__m128i sums = _mm_srli_epi16(_mm_loadu_si128((const __m128i *)(bytes + at)),
					      FOOTPRINT_DEPTH_SHIFT);
		sums = _mm_sub_epi8(_mm_and_si128(sums, _mm_set1_epi8(3)), _mm_set1_epi8(1));
		sums = _mm_and_si128(sums,
				     _mm_cmplt_epi8(lanes, _mm_set1_epi8((char)(count - 1 - at))));
		sums = _mm_add_epi8(sums, _mm_slli_si128(sums, 1));
		sums = _mm_add_epi8(sums, _mm_slli_si128(sums, 2));
		sums = _mm_add_epi8(sums, _mm_slli_si128(sums, 4));
		sums = _mm_add_epi8(_mm_add_epi8(sums, _mm_slli_si128(sums, 8)), depth);
		least = _mm_min_epi8(least, sums);
		depth = _mm_shuffle_epi8(sums, _mm_set1_epi8(15));
	}
	/* The only minimum across lanes is of unsigned pairs, so each pair's goes to its low byte.
	 */
	least = _mm_xor_si128(least, _mm_set1_epi8(INT8_MIN));
	least = _mm_minpos_epu16(_mm_min_epu8(least, _mm_srli_epi16(least, 8)));

	hidden_stretch_add(hidden, bytes[count - 1]);
	hidden->least = MIN(hidden->least, hidden->depth + _mm_extract_epi16(least, 0) + INT8_MIN);
	hidden->depth += (int8_t)_mm_cvtsi128_si32(depth);
}

/* The alias for the open stretch, if any, the footprints from `start` to `end`, and the run. */
static VECTORIZED uint32_t find_alias(struct sieve *sieve, const struct group *group,
				      unsigned start, unsigned end, uint32_t run)
{
	struct hidden_stretch hidden = sieve->hidden;
	sieve->hidden = (struct hidden_stretch){0};
	if (start < end)
		add_footprints(&hidden, group->low_bytes + start, end - start);
	return flow_alias_or_flag(&sieve->aliases, run, hidden_stretch_close(&hidden));
}

/* The same, when no stretch is open. */
static inline VECTORIZED uint32_t recall_alias(struct sieve *sieve, const struct group *group,
					       unsigned start, unsigned end, uint32_t run)
{
	unsigned count = end - start;
	if (count > SHORTCUT_FOOTPRINTS)
		return find_alias(sieve, group, start, end, run);
	uint64_t calls = _bzhi_u64(group->calls >> start, count);
	uint64_t returns = _bzhi_u64(group->returns >> start, count);
	uint64_t ending = group->low_bytes[end - 1] & FOOTPRINT_ENDING_MASK;
	uint64_t key = ((ending << SHORTCUT_FOOTPRINTS | calls) << SHORTCUT_FOOTPRINTS | returns)
			       << 32 |
		       run;
	struct sieve_shortcut *shortcut =
		&sieve->shortcuts[key * 0x9e3779b97f4a7c15u >> (64 - SHORTCUT_BITS)];
	if (__builtin_expect(shortcut->key != key, 0))
		*shortcut = (struct sieve_shortcut){key, find_alias(sieve, group, start, end, run)};
	return shortcut->alias;
}

/* Where the footprints that come just before `end` start. */
static inline VECTORIZED unsigned stretch_start(uint64_t footprints, unsigned end)
{
	uint64_t runs = _bzhi_u64(~footprints, end);
	return runs ? 64 - (unsigned)__builtin_clzll(runs) : 0;
}

/* Stores the runs alone, and flags some. It may write a vector's worth beyond them. */
static inline VECTORIZED void store_runs(uint32_t *to, const __m256i words[VECTORS], uint64_t runs,
					 uint64_t flagged)
{
	const __m256i to_top = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
	const __m256i flag = _mm256_set1_epi32((int)FLOW_AFTER_RETURN);
#pragma GCC unroll 8
	for (unsigned i = 0; i < VECTORS; i++) {
		uint8_t set = (uint8_t)(runs >> i * LANES);
		__m256i flags = _mm256_sllv_epi32(
			_mm256_set1_epi32((int)(flagged >> i / 4 * 32)),
			_mm256_sub_epi32(to_top, _mm256_set1_epi32((int)(i % 4 * LANES))));
		__m256i order =
			_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)lanes_of[set]));
		_mm256_storeu_si256(
			(__m256i *)to,
			_mm256_permutevar8x32_epi32(
				_mm256_or_si256(words[i], _mm256_and_si256(flags, flag)), order));
		to += __builtin_popcount(set);
	}
}

/* For a group with at least one run. Returns how many stretches end in it. */
static inline VECTORIZED size_t store_mixed(struct sieve *sieve, const struct group *group,
					    const __m256i words[VECTORS], uint32_t *to)
{
	uint64_t footprints = group->footprints;
	uint64_t was_open = sieve->hidden.open;
	uint64_t ends = ~footprints & (footprints << 1 | was_open);
	/* Most stretches are jumps and then a return. In any other, adding the footprints that do
	 * not fit carries a bit to its end. */
	uint64_t misfits = group->calls | (group->returns ^ (footprints & ends >> 1));
	uint64_t others = ends & ((footprints + ((misfits | was_open) & footprints)) | was_open);
	store_runs(to, words, ~footprints, ends & ~others);

	for (; others; others &= others - 1) {
		unsigned end = (unsigned)__builtin_ctzll(others);
		unsigned start = stretch_start(footprints, end);
		uint32_t *run = to + __builtin_popcountll(_bzhi_u64(~footprints, end));
		*run = sieve->hidden.open ? find_alias(sieve, group, start, end, *run)
					  : recall_alias(sieve, group, start, end, *run);
	}
	if (footprints >> 63) {
		unsigned start = stretch_start(footprints, SIEVE_GROUP_WORDS);
		add_footprints(&sieve->hidden, group->low_bytes + start, SIEVE_GROUP_WORDS - start);
	}
	return (size_t)__builtin_popcountll(ends);
}

/* The program can change its log at any time, so each word is read once. */
static inline VECTORIZED void load_group(__m256i words[VECTORS], const uint32_t *from,
					 const uint32_t *to)
{
#pragma GCC unroll 8
	for (unsigned i = 0; i < VECTORS; i++) {
		if (i % 2 == 0) {
			__builtin_prefetch(from + i * LANES + PREFETCH_WORDS);
			__builtin_prefetch(to + i * LANES + PREFETCH_WORDS);
		}
		words[i] = _mm256_loadu_si256((const __m256i *)(from + i * LANES));
		__asm__("" : "+x"(words[i]));
	}
}

static inline VECTORIZED uint64_t sum_of_lanes(__m256i sums)
{
	__m128i two =
		_mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
	return (uint64_t)(_mm_cvtsi128_si64(two) + _mm_extract_epi64(two, 1));
}

VECTORIZED size_t sieve_groups_add(struct sieve *sieve, struct flow_encoder *encoder,
				   const uint32_t *from, size_t count)
{
	const __m256i zero = _mm256_setzero_si256();
	size_t room;
	uint32_t *first = flow_encoder_room(encoder, &room);
	struct flow_written written = {0};
	struct group group = {0};
	__m256i instructions = zero;
	size_t taken = 0;
	for (; count - taken >= SIEVE_GROUP_WORDS && room - written.steps >= FLOW_ROOM_MIN;
	     taken += SIEVE_GROUP_WORDS) {
		uint32_t *to = first + written.steps;
		__m256i words[VECTORS];
		load_group(words, from + taken, to);
		__m256i bytes[2] = {low_bytes_of(words), low_bytes_of(words + 4)};
		uint64_t runs = top_bits(_mm256_cmpgt_epi8(bytes[0], zero),
					 _mm256_cmpgt_epi8(bytes[1], zero));
		if (runs == UINT64_MAX && !sieve->hidden.open) {
#pragma GCC unroll 8
			for (unsigned i = 0; i < VECTORS; i++)
				_mm256_storeu_si256((__m256i *)(to + i * LANES), words[i]);
		} else {
			group.footprints = top_bits(bytes[0], bytes[1]) &
					   ~bit_of_each(bytes, __builtin_ctz(FOOTPRINT_LEAPT));
			if (group.footprints != ~runs ||
			    !flow_aliases_reserve(&sieve->aliases, SIEVE_GROUP_WORDS))
				break;
			group.calls =
				group.footprints & bit_of_each(bytes, FOOTPRINT_DEPTH_SHIFT + 1);
			group.returns = group.footprints & ~group.calls &
					~bit_of_each(bytes, FOOTPRINT_DEPTH_SHIFT);
			_mm256_storeu_si256((__m256i *)group.low_bytes, bytes[0]);
			_mm256_storeu_si256((__m256i *)group.low_bytes + 1, bytes[1]);
			if (runs)
				written.aliases += store_mixed(sieve, &group, words, to);
			else
				add_footprints(&sieve->hidden, group.low_bytes, SIEVE_GROUP_WORDS);
		}
		written.steps += (size_t)__builtin_popcountll(runs);
		__m256i counts = _mm256_add_epi8(_mm256_max_epi8(bytes[0], zero),
						 _mm256_max_epi8(bytes[1], zero));
		instructions = _mm256_add_epi64(instructions, _mm256_sad_epu8(counts, zero));
	}
	written.instructions = sum_of_lanes(instructions);
	flow_encoder_advance(encoder, written);
	return taken;
}
