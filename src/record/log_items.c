#include "record/log_items.h"

#include "engine/bell.h"

#ifdef __x86_64__
#include <emmintrin.h>

static size_t groups_of_flow(const uint32_t *words, size_t count)
{
	const __m128i *fours = (const __m128i *)words;
	size_t length = 0;
	for (; length + 16 <= count; length += 16, fours += 4) {
		__builtin_prefetch(fours + 128);
		__m128i least = _mm_min_epu8(
			_mm_min_epu8(_mm_loadu_si128(fours), _mm_loadu_si128(fours + 1)),
			_mm_min_epu8(_mm_loadu_si128(fours + 2), _mm_loadu_si128(fours + 3)));
		if (_mm_movemask_epi8(_mm_cmpeq_epi8(least, _mm_setzero_si128())) & 0x1111)
			break;
	}
	return length;
}
#else
static size_t groups_of_flow(const uint32_t *words, size_t count)
{
	(void)words, (void)count;
	return 0;
}
#endif

size_t log_flow_length(const uint32_t *words, size_t count)
{
	size_t length = groups_of_flow(words, count);
	while (length < count && log_is_flow(SHARED_LOAD(words[length])))
		length++;
	return length;
}

/* Where the next item starts, if there is one; otherwise 0. A record that replaces this item writes
 * its body first, so the item is read again afterwards. */
static size_t skip_final_item(const uint32_t *words, size_t at)
{
	uint32_t word = at < LOG_BUFFER_WORDS ? SHARED_LOAD(words[at]) : 0;
	size_t next = at + (log_is_flow(word) ? 1 : RECORD_WORDS(word));
	bool final = next > at && next < LOG_BUFFER_WORDS && SHARED_LOAD(words[next]) &&
		     SHARED_LOAD(words[at]) == word && SHARED_LOAD(words[next]);
	return final ? next : 0;
}

size_t log_last_item(const uint32_t *words, size_t at)
{
	for (size_t next; (next = skip_final_item(words, at));)
		at = next;
	return at;
}
