/* Looks at 64 words of a log at once, so that the sieve branches for each stretch of them rather
 * than for each word. */
#ifndef RECORD_SIEVE_GROUP_H
#define RECORD_SIEVE_GROUP_H

#include <emmintrin.h>
#include <sys/param.h>

#include "record/block_marks.h"

#define GROUP_WORDS 64u
/* Copies go this many words at a time, and may run over their end. */
#define GROUP_STRIDE 8u

/* The marks of the blocks that words can name. */
struct mark_table {
	const int16_t *marks;
	uint32_t count;
};

struct group {
	uint64_t kept; /* a bit for each word */
	uint32_t words[GROUP_WORDS + GROUP_STRIDE];
	int16_t marks[GROUP_WORDS]; /* 0 for a run that is not whole */
};

static inline __m128i group_load(const void *from)
{
	return _mm_loadu_si128(from);
}

static inline uint64_t group_hash(const uint32_t *words)
{
	__m128i sum = _mm_setzero_si128();
#pragma GCC unroll 16
	for (unsigned i = 0; i < GROUP_WORDS; i += 8)
		sum = _mm_add_epi32(_mm_add_epi32(sum, _mm_slli_epi32(sum, 3)),
				    _mm_sub_epi32(group_load(words + i),
						  _mm_slli_epi32(group_load(words + i + 4), 1)));
	return (uint64_t)_mm_cvtsi128_si64(sum) * 0x9e3779b97f4a7c15u +
	       (uint64_t)_mm_cvtsi128_si64(_mm_unpackhi_epi64(sum, sum)) * 0xc2b2ae3d27d4eb4fu;
}

/* Copies the words, which the program can change. False unless all are runs of known blocks. */
static inline bool group_copy(struct group *group, struct mark_table table, const uint32_t *words)
{
	__m128i low = _mm_set1_epi8(-1);
	__m128i beyond = _mm_setzero_si128();
	const __m128i last_block = _mm_set1_epi32((int)table.count - 1);
#pragma GCC unroll 16
	for (unsigned i = 0; i < GROUP_WORDS; i += 4) {
		__m128i four = group_load(words + i);
		__asm__("" : "+x"(four)); /* so that it is read only once */
		_mm_storeu_si128((__m128i *)(group->words + i), four);
		low = _mm_min_epu8(low, _mm_add_epi8(four, _mm_set1_epi32(2)));
		beyond = _mm_or_si128(beyond, _mm_cmpgt_epi32(_mm_srli_epi32(four, 8), last_block));
	}
	/* Counts of 0xfe, 0xff and 0 are now below 3. */
	__m128i odd = _mm_cmplt_epi32(_mm_and_si128(low, _mm_set1_epi32(0xff)), _mm_set1_epi32(3));
	return !_mm_movemask_epi8(_mm_or_si128(odd, beyond));
}

static inline __m128i group_marks_of(const int16_t *marks, const uint32_t *words)
{
	return _mm_setr_epi16(marks[words[0] >> 8], marks[words[1] >> 8], marks[words[2] >> 8],
			      marks[words[3] >> 8], marks[words[4] >> 8], marks[words[5] >> 8],
			      marks[words[6] >> 8], marks[words[7] >> 8]);
}

static inline void group_mark(struct group *group, struct mark_table table)
{
	const __m128i low_byte = _mm_set1_epi32(0xff);
	uint64_t kept = 0;
#pragma GCC unroll 8
	for (unsigned i = 0; i < GROUP_WORDS; i += 8) {
		const uint32_t *words = group->words + i;
		__m128i marks = group_marks_of(table.marks, words);
		__m128i counts = _mm_packs_epi32(_mm_and_si128(group_load(words), low_byte),
						 _mm_and_si128(group_load(words + 4), low_byte));
		__m128i whole = _mm_cmpeq_epi16(counts, _mm_and_si128(marks, _mm_set1_epi16(0xff)));
		_mm_storeu_si128((__m128i *)(group->marks + i), _mm_and_si128(marks, whole));
		_Static_assert(MARK_KEPT << 7 == 0x8000, "it must become the sign");
		__m128i signs = _mm_packs_epi16(_mm_slli_epi16(marks, 7), _mm_setzero_si128());
		kept |= (uint64_t)_mm_movemask_epi8(signs) << i;
	}
	group->kept = kept;
}

/* What a whole group of runs that are left out does. */
struct group_sum {
	int change; /* to the depth of calls, by all but the last */
	int least;  /* of those changes so far, at any point */
	int seen;   /* the marks, or'ed */
};

static inline struct group_sum group_sum(const struct group *group)
{
	__m128i depth = _mm_setzero_si128();
	__m128i least = depth;
	__m128i seen = depth;
#pragma GCC unroll 8
	for (unsigned i = 0; i < GROUP_WORDS; i += 8) {
		__m128i marks = group_load(group->marks + i);
		__m128i changes = _mm_srai_epi16(marks, MARK_DEPTH_SHIFT);
		__m128i sums = _mm_add_epi16(changes, _mm_slli_si128(changes, 2));
		sums = _mm_add_epi16(sums, _mm_slli_si128(sums, 4));
		sums = _mm_add_epi16(sums, _mm_slli_si128(sums, 8));
		least = _mm_min_epi16(least, _mm_add_epi16(depth, _mm_sub_epi16(sums, changes)));
		depth = _mm_add_epi16(depth,
				      _mm_shuffle_epi32(_mm_shufflehi_epi16(sums, 0xff), 0xff));
		seen = _mm_or_si128(seen, marks);
	}
	int16_t leasts[8];
	int16_t seens[8];
	_mm_storeu_si128((__m128i *)leasts, least);
	_mm_storeu_si128((__m128i *)seens, seen);
	struct group_sum sum = {.change = (int16_t)_mm_cvtsi128_si32(depth) -
					  (group->marks[GROUP_WORDS - 1] >> MARK_DEPTH_SHIFT)};
#pragma GCC unroll 8
	for (unsigned i = 0; i < 8; i++) {
		sum.least = MIN(sum.least, leasts[i]);
		sum.seen |= seens[i];
	}
	return sum;
}

#endif
