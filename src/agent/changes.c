#include "agent/changes.h"

enum {
	WORDS_MAX = AGENT_CHANGES_BYTES_MAX / 8
};

/* The spans of baselines are in words. */
static bool is_sound(struct agent_span baseline)
{
	return baseline.size <= WORDS_MAX &&
	       baseline.offset <= AGENT_BASELINE_WORDS - baseline.size;
}

static bool adopt(struct agent_experiment *experiment, struct agent_span *baseline,
		  const uint64_t *words, uint32_t count)
{
	struct agent_span added = {experiment->baseline_words, count};
	if (!is_sound(added))
		return false;
	__builtin_memcpy(experiment->baselines + added.offset, words, count * sizeof(*words));
	experiment->baseline_words += count;
	*baseline = added;
	return true;
}

void agent_registers_shrink(struct agent_experiment *experiment, struct agent_span *baseline,
			    struct agent_block *block, uint64_t *words)
{
	uint32_t count = block->size / 8, kept = 0;
	if (block->size % 8 || !count || count > WORDS_MAX ||
	    (!baseline->size && !adopt(experiment, baseline, words, count)))
		return;
	struct agent_span span = {baseline->offset, count};
	if (!is_sound(span))
		return;
	/* Words past the baseline's end may yet be given to another, so they always count as new.
	 */
	uint32_t comparable = baseline->size;
	const uint64_t *old = experiment->baselines + span.offset;
	uint64_t masks[WORDS_MAX / 64];
	for (uint32_t start = 0; start < count; start += 64) {
		uint64_t mask = 0;
		for (uint32_t i = start; i < count && i < start + 64; i++)
			if (words[i] != old[i] || i >= comparable) {
				words[kept++] = words[i];
				mask |= (uint64_t)1 << (i - start);
			}
		masks[start / 64] = mask;
	}
	for (uint32_t start = 0; start < count; start += 64)
		words[kept++] = masks[start / 64];
	block->size = 8 * kept;
	block->key = (uint64_t)span.offset << 32 | count;
}

bool agent_registers_restore(const struct agent_experiment *experiment, uint64_t key,
			     struct agent_bytes *registers, uint64_t room[WORDS_MAX])
{
	struct agent_span span = {(uint32_t)(key >> 32), (uint32_t)key};
	uint64_t mask_bytes = ((uint64_t)span.size + 63) / 64 * 8, used = 0;
	if (!key)
		return true;
	if (!is_sound(span) || registers->size < mask_bytes)
		return false;
	uint64_t word_bytes = registers->size - mask_bytes;
	const uint8_t *masks = registers->start + word_bytes;
	for (uint32_t i = 0; i < span.size; i++) {
		room[i] = experiment->baselines[span.offset + i];
		if (!(masks[i / 8] >> i % 8 & 1))
			continue;
		if (word_bytes - used < 8)
			return false;
		__builtin_memcpy(&room[i], registers->start + used, 8);
		used += 8;
	}
	*registers = (struct agent_bytes){(const uint8_t *)room, 8 * (uint64_t)span.size};
	return used == word_bytes;
}
