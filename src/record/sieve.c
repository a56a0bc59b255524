#include "record/sieve.h"

#include <string.h>

#include "record/sieve_group.h"
#include "record/stream.h"
#include "trail/passage.h"

#define BATCH_WORDS 2048u
#define SPARE_WORDS (GROUP_WORDS + GROUP_STRIDE)
#define PREFETCH_WORDS 512u

#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* A loop gives the same few groups again and again, so their results are remembered. */
#define MEMO_BITS 8
#define MEMO_COUNT (1u << MEMO_BITS)
/* After this many more misses than hits, the memos are left alone for a while. */
#define MEMO_PATIENCE 256
#define MEMO_REST_GROUPS 4096

struct memo {
	struct hidden_stretch before;
	struct hidden_stretch after;
	size_t kept_count;
	uint32_t words[GROUP_WORDS];
	uint32_t kept[GROUP_WORDS];
};

/* It lasts for one call, during which blocks keep their numbers. */
struct batch {
	struct stream *stream;
	size_t used;
	uint32_t words[BATCH_WORDS + SPARE_WORDS];
	int patience; /* while it is negative, the groups of rest that are left */
	bool remembered[MEMO_COUNT];
	struct memo memos[MEMO_COUNT];
};

static struct mark_table table_of(const struct stream *stream)
{
	const struct block_marks *all = &stream->space->marks;
	uint32_t count = all->count;
	if (count <= stream->block_base)
		return (struct mark_table){0};
	return (struct mark_table){all->marks + stream->block_base,
				   MIN(count - stream->block_base, FLOW_ALIAS_FIRST)};
}

/* The program can change its log at any time. */
static inline uint32_t read_once(const uint32_t *word)
{
	return *(const volatile uint32_t *)word;
}

/* Neither a record's first word, with a count of 0, nor half of a stamp, with 0xfe or 0xff. */
static inline bool is_run(uint32_t word)
{
	return (uint8_t)(word + 2) > 2;
}

static void pass_on(struct batch *batch)
{
	if (batch->used)
		stream_add_sifted_runs(batch->stream, batch->words, batch->used);
	batch->used = 0;
}

static inline uint32_t close_stretch(struct hidden_stretch *hidden)
{
	uint32_t passage = passage_pack((struct passage){
		.returns = (uint32_t)MIN(-hidden->least, PASSAGE_COUNT_MAX),
		.calls = (uint32_t)MIN(hidden->depth - hidden->least, PASSAGE_COUNT_MAX),
		.ending = (enum trail_ending)(hidden->last >> MARK_ENDING_SHIFT & 7),
		.leapt = hidden->seen,
	});
	*hidden = (struct hidden_stretch){0};
	return passage;
}

void sieve_end_stretch(struct stream *stream)
{
	struct sieve *sieve = &stream->sieve;
	if (!sieve->hidden.open)
		return;
	sieve->stamp_words = 0;
	struct trail_event gap = {
		.kind = TRAIL_EVENT_GAP,
		.gap = {TRAIL_GAP_FILTERED, .passage = close_stretch(&sieve->hidden)}};
	stream_add_event(stream, &gap);
}

/* Aliases belong to the chunk that uses them, so new ones need a new chunk. */
static __attribute__((noinline)) uint32_t renew_aliases(struct batch *batch, uint32_t word,
							uint32_t passage)
{
	struct stream *stream = batch->stream;
	pass_on(batch);
	stream_flush(stream);
	flow_aliases_release(&stream->sieve.aliases);
	memset(batch->remembered, 0, sizeof(batch->remembered));
	batch->patience = -MEMO_REST_GROUPS;
	uint32_t alias = flow_alias(&stream->sieve.aliases, word, passage);
	if (!alias)
		store_fail(stream->store, error_no_memory());
	return alias ? alias : word;
}

static inline void hide_run(struct hidden_stretch *hidden, int mark)
{
	hidden->depth += hidden->last >> MARK_DEPTH_SHIFT;
	hidden->least = MIN(hidden->least, hidden->depth);
	hidden->last = mark;
	hidden->seen |= mark & MARK_LEAPS;
	hidden->open = true;
}

static inline void hide_group(struct hidden_stretch *hidden, const struct group *group)
{
	struct group_sum sum = group_sum(group);
	hide_run(hidden, group->marks[GROUP_WORDS - 1]);
	hidden->least = MIN(hidden->least, hidden->depth + sum.least);
	hidden->depth += sum.change;
	hidden->seen |= sum.seen & MARK_LEAPS;
}

/* The word for a kept run that ends the stretch. It may empty the batch. */
static inline uint32_t come_back(struct batch *batch, struct hidden_stretch *hidden, uint32_t word)
{
	uint32_t passage = close_stretch(hidden);
	uint32_t alias = flow_alias(&batch->stream->sieve.aliases, word, passage);
	return RARELY(!alias) ? renew_aliases(batch, word, passage) : alias;
}

/* How many bits are set in a row, from `at` on. */
static inline unsigned run_of_ones(uint64_t bits, unsigned at)
{
	uint64_t zeros = ~(bits >> at);
	return zeros ? (unsigned)__builtin_ctzll(zeros) : GROUP_WORDS;
}

static inline void sift_group(struct batch *batch, struct hidden_stretch *hidden,
			      const struct group *group)
{
	for (unsigned at = 0; at < GROUP_WORDS;) {
		for (unsigned end = at + run_of_ones(~group->kept, at); at < end; at++)
			hide_run(hidden, group->marks[at]);
		if (at == GROUP_WORDS)
			return;

		unsigned length = run_of_ones(group->kept, at);
		uint32_t first = group->words[at];
		if (hidden->open)
			first = come_back(batch, hidden, first);
		uint32_t *to = batch->words + batch->used;
		for (unsigned i = 0; i < length; i += GROUP_STRIDE)
			memcpy(to + i, group->words + at + i, GROUP_STRIDE * sizeof(*to));
		*to = first;
		batch->used += length;
		at += length;
	}
}

static bool is_same_stretch(const struct hidden_stretch *a, const struct hidden_stretch *b)
{
	return a->open == b->open && a->seen == b->seen && a->last == b->last &&
	       a->depth == b->depth && a->least == b->least;
}

static bool recall(struct batch *batch, size_t slot, struct hidden_stretch *hidden,
		   const uint32_t *words)
{
	const struct memo *memo = &batch->memos[slot];
	if (!batch->remembered[slot] || !is_same_stretch(&memo->before, hidden) ||
	    memcmp(memo->words, words, sizeof(memo->words)) != 0)
		return false;
	memcpy(batch->words + batch->used, memo->kept, sizeof(memo->kept));
	batch->used += memo->kept_count;
	*hidden = memo->after;
	batch->patience += batch->patience < MEMO_PATIENCE;
	return true;
}

/* False if the words are not all runs of known blocks. */
static bool take_group(struct batch *batch, struct mark_table table, struct hidden_stretch *hidden,
		       const uint32_t *words)
{
	size_t slot = batch->patience > 0 ? group_hash(words) >> (64 - MEMO_BITS) : 0;
	if (batch->patience > 0 && recall(batch, slot, hidden, words))
		return true;
	struct group group;
	if (!group_copy(&group, table, words))
		return false;

	struct hidden_stretch before = *hidden;
	size_t first = batch->used;
	group_mark(&group, table);
	if (group.kept)
		sift_group(batch, hidden, &group);
	else
		hide_group(hidden, &group);

	if (batch->patience < 0) {
		batch->patience = batch->patience == -1 ? MEMO_PATIENCE : batch->patience + 1;
		return true;
	}
	batch->patience = batch->patience == 1 ? -MEMO_REST_GROUPS : batch->patience - 1;
	struct memo *memo = &batch->memos[slot];
	memo->before = before;
	memo->after = *hidden;
	memo->kept_count = batch->used - first;
	memcpy(memo->words, group.words, sizeof(memo->words));
	memcpy(memo->kept, batch->words + first, sizeof(memo->kept));
	batch->remembered[slot] = true;
	return true;
}

/* Each of these takes runs of known blocks until the batch is full, and returns the first word that
 * it left. The first takes only whole groups. */
static const uint32_t *sift_groups(struct batch *batch, struct mark_table table,
				   const uint32_t *next, const uint32_t *end)
{
	struct hidden_stretch hidden = batch->stream->sieve.hidden;
	for (; end - next >= GROUP_WORDS && batch->used < BATCH_WORDS &&
	       take_group(batch, table, &hidden, next);
	     next += GROUP_WORDS)
		for (unsigned i = 0; i < GROUP_WORDS; i += 16)
			__builtin_prefetch(next + PREFETCH_WORDS + i);
	batch->stream->sieve.hidden = hidden;
	return next;
}

static const uint32_t *sift_words(struct batch *batch, struct mark_table table,
				  const uint32_t *next, const uint32_t *end)
{
	struct sieve *sieve = &batch->stream->sieve;
	for (; next < end && batch->used < BATCH_WORDS; next++) {
		uint32_t word = read_once(next);
		if (!is_run(word) || word >> 8 >= table.count)
			break;
		int mark = table.marks[word >> 8];
		if (mark & MARK_KEPT) {
			for (unsigned i = 0; i < sieve->stamp_words; i++)
				batch->words[batch->used++] = sieve->stamp[i];
			if (sieve->hidden.open)
				word = come_back(batch, &sieve->hidden, word);
			batch->words[batch->used++] = word;
		} else {
			hide_run(&sieve->hidden, (uint8_t)mark == (uint8_t)word ? mark : 0);
		}
		sieve->stamp_words = 0;
	}
	return next;
}

/* With stamps, few groups would be all runs. */
static const uint32_t *sift(struct batch *batch, struct mark_table table, const uint32_t *next,
			    const uint32_t *end)
{
	if (!batch->stream->timed)
		next = sift_groups(batch, table, next, end);
	return sift_words(batch, table, next, end);
}

/* A stamp stays if its run does, or is the last before one that does. */
static void take_stamp(struct batch *batch, uint32_t word)
{
	struct sieve *sieve = &batch->stream->sieve;
	if (!sieve->hidden.open)
		batch->words[batch->used++] = word;
	else if (sieve->stamp_words < 2)
		sieve->stamp[sieve->stamp_words++] = word;
}

/* The runtime lists a block before it runs it. */
static bool learn_of(struct stream *stream, uint32_t block, struct mark_table *table)
{
	space_drain(stream->space);
	*table = table_of(stream);
	if (block < table->count)
		return true;
	store_fail(stream->store,
		   block >= FLOW_ALIAS_FIRST && table->count == FLOW_ALIAS_FIRST
			   ? error_new(TRAIL_ERROR_UNSUPPORTED,
				       "--module can't follow so much code at once; lower --cache")
			   : error_new(TRAIL_ERROR_CORRUPT,
				       "the program overwrote the recorder's log"));
	return false;
}

size_t sieve_add_runs(struct stream *stream, const uint32_t *words, size_t count)
{
	struct batch batch;
	batch.stream = stream;
	batch.used = 0;
	batch.patience = MEMO_PATIENCE;
	memset(batch.remembered, 0, sizeof(batch.remembered));
	struct mark_table table = table_of(stream);
	const uint32_t *next = words;
	const uint32_t *end = words + count;
	while ((next = sift(&batch, table, next, end)) < end) {
		uint32_t word = read_once(next);
		if (batch.used >= BATCH_WORDS) {
			pass_on(&batch);
		} else if (!(word & 0xff)) {
			break;
		} else if (!is_run(word)) {
			take_stamp(&batch, word);
			next++;
		} else if (!learn_of(stream, word >> 8, &table)) {
			return count;
		}
	}
	pass_on(&batch);
	return (size_t)(next - words);
}
