#include "record/sieve.h"

#include <sys/param.h>

#include "record/stream.h"
#include "trail/passage.h"

#define BATCH_WORDS 2048u
/* Those of a stamp, and the run after it. */
#define SPARE_WORDS 3u

#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* The marks of the blocks that words can name. */
struct table {
	const int16_t *marks;
	uint32_t count;
};

struct batch {
	struct stream *stream;
	size_t used;
	uint32_t words[BATCH_WORDS + SPARE_WORDS];
};

static struct table table_of(const struct stream *stream)
{
	const struct block_marks *all = &stream->space->marks;
	uint32_t count = all->count;
	if (count <= stream->block_base)
		return (struct table){0};
	return (struct table){all->marks + stream->block_base,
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
		.leapt = hidden->seen & MARK_LEAPS,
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
	struct trail_event gap = {.kind = TRAIL_EVENT_GAP,
				  .gap = {TRAIL_GAP_FILTERED, close_stretch(&sieve->hidden)}};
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
	uint32_t alias = flow_alias(&stream->sieve.aliases, word, passage);
	if (!alias)
		store_fail(stream->store, error_no_memory());
	return alias ? alias : word;
}

/* Takes runs that are left out, and returns the first word that is not one. */
static inline const uint32_t *skip_hidden(struct hidden_stretch *hidden, struct table table,
					  const uint32_t *next, const uint32_t *end)
{
	for (; next < end; next++) {
		uint32_t word = read_once(next);
		if (RARELY(!is_run(word) || word >> 8 >= table.count))
			break;
		int mark = table.marks[word >> 8];
		if (mark & MARK_KEPT)
			break;
		hidden->depth += hidden->last >> MARK_DEPTH_SHIFT;
		hidden->least = MIN(hidden->least, hidden->depth);
		hidden->last = (uint8_t)mark == (uint8_t)word ? mark : 0;
		hidden->seen |= hidden->last;
	}
	return next;
}

/* Takes runs of known blocks until the batch is full, and returns the first word that it left. */
static const uint32_t *sift(struct batch *batch, struct table table, const uint32_t *next,
			    const uint32_t *end)
{
	struct sieve *sieve = &batch->stream->sieve;
	struct hidden_stretch hidden = sieve->hidden;
	size_t used = batch->used;
	while (next < end && used < BATCH_WORDS) {
		uint32_t word = read_once(next);
		if (RARELY(!is_run(word) || word >> 8 >= table.count))
			break;
		if (!(table.marks[word >> 8] & MARK_KEPT)) {
			hidden.open = true;
			sieve->stamp_words = 0;
			next = skip_hidden(&hidden, table, next, end);
			continue;
		}
		if (hidden.open) {
			for (unsigned i = 0; RARELY(i < sieve->stamp_words); i++)
				batch->words[used++] = sieve->stamp[i];
			uint32_t passage = close_stretch(&hidden);
			uint32_t alias = flow_alias(&sieve->aliases, word, passage);
			if (RARELY(!alias)) {
				batch->used = used;
				sieve->hidden = hidden;
				alias = renew_aliases(batch, word, passage);
				used = 0;
			}
			word = alias;
		}
		batch->words[used++] = word;
		next++;
	}
	sieve->hidden = hidden;
	batch->used = used;
	return next;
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
static bool learn_of(struct stream *stream, uint32_t block, struct table *table)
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
	struct table table = table_of(stream);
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
