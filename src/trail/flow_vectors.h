/* The flow encoder's inner loops, for SSE2 and for any other host. Both give the same file. */
#ifndef TRAIL_FLOW_VECTORS_H
#define TRAIL_FLOW_VECTORS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define GROUP 16u
#define PREFETCH_WORDS 512u

#ifdef __x86_64__
#include <emmintrin.h>

static inline __m128i load_four(const uint32_t *words)
{
	return _mm_loadu_si128((const __m128i *)words);
}

static uint32_t common_length(const uint32_t *a, const uint32_t *b, uint32_t limit)
{
	for (uint32_t length = 0; length < limit; length += GROUP) {
		__m128i same[4];
#pragma GCC unroll 4
		for (unsigned i = 0; i < 4; i++)
			same[i] = _mm_cmpeq_epi32(load_four(a + length + 4 * i),
						  load_four(b + length + 4 * i));
		unsigned differing = 0xffffu ^ (unsigned)_mm_movemask_epi8(_mm_packs_epi16(
						       _mm_packs_epi32(same[0], same[1]),
						       _mm_packs_epi32(same[2], same[3])));
		if (differing) {
			length += (uint32_t)__builtin_ctz(differing);
			return length < limit ? length : limit;
		}
	}
	return limit;
}

/* Stops before a group with a word that is no run, and returns how many words it took. */
static inline size_t copy_groups_of_runs(uint32_t *to, const uint32_t *words, size_t count,
					 uint64_t *instructions)
{
	const __m128i zero = _mm_setzero_si128();
	const __m128i count_mask = _mm_set1_epi32(0xff);
	__m128i sums = zero;
	size_t taken = 0;
	for (; taken + GROUP <= count; taken += GROUP) {
		__m128i counts[4];
		__builtin_prefetch(words + taken + PREFETCH_WORDS);
		__builtin_prefetch(to + taken + PREFETCH_WORDS);
#pragma GCC unroll 4
		for (unsigned i = 0; i < 4; i++) {
			__m128i four = load_four(words + taken + 4 * i);
			_mm_storeu_si128((__m128i *)(to + taken + 4 * i), four);
			counts[i] = _mm_and_si128(four, count_mask);
		}
		__m128i bytes = _mm_packus_epi16(_mm_packs_epi32(counts[0], counts[1]),
						 _mm_packs_epi32(counts[2], counts[3]));
		if (_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, zero)))
			break;
		sums = _mm_add_epi64(sums, _mm_sad_epu8(bytes, zero));
	}

	*instructions = (uint64_t)_mm_cvtsi128_si64(_mm_add_epi64(sums, _mm_srli_si128(sums, 8)));
	return taken;
}

static inline uint32_t count_blocks_from(const uint32_t *words, uint32_t size, uint32_t first)
{
	const __m128i last_block = _mm_set1_epi32((int)first - 1);
	__m128i sums = _mm_setzero_si128();
	uint32_t at = 0;
	for (; at + 4 <= size; at += 4)
		sums = _mm_sub_epi32(sums, _mm_cmpgt_epi32(_mm_srli_epi32(load_four(words + at), 8),
							   last_block));
	uint32_t lanes[4];
	memcpy(lanes, &sums, sizeof(lanes));
	uint32_t count = lanes[0] + lanes[1] + lanes[2] + lanes[3];
	for (; at < size; at++)
		count += words[at] >> 8 >= first;
	return count;
}
#else
static inline uint32_t common_length(const uint32_t *a, const uint32_t *b, uint32_t limit)
{
	uint32_t length = 0;
	while (length + 4 <= limit && memcmp(a + length, b + length, 4 * sizeof(*a)) == 0)
		length += 4;
	while (length < limit && a[length] == b[length])
		length++;
	return length;
}

static inline size_t copy_groups_of_runs(uint32_t *to, const uint32_t *words, size_t count,
					 uint64_t *instructions)
{
	size_t taken = 0;
	for (*instructions = 0; taken + GROUP <= count; taken += GROUP) {
		uint32_t sum = 0, empty = 0;
		memcpy(to + taken, words + taken, GROUP * sizeof(*to));
		for (unsigned i = 0; i < GROUP; i++) {
			sum += to[taken + i] & 0xff;
			empty |= !(to[taken + i] & 0xff);
		}
		if (empty)
			break;
		*instructions += sum;
	}
	return taken;
}

static inline uint32_t count_blocks_from(const uint32_t *words, uint32_t size, uint32_t first)
{
	uint32_t count = 0;
	for (uint32_t at = 0; at < size; at++)
		count += words[at] >> 8 >= first;
	return count;
}
#endif

#endif
