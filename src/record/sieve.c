#include "record/sieve.h"

#include <stdlib.h>

#include "record/sieve_groups.h"
#include "record/stream.h"

#define BATCH_WORDS 1024u

void sieve_end_stretch(struct stream *stream)
{
	struct sieve *sieve = &stream->sieve;
	if (!sieve->hidden.open)
		return;
	sieve->stamp_words = 0;
	struct trail_event gap = {
		.kind = TRAIL_EVENT_GAP,
		.gap = {TRAIL_GAP_FILTERED, .passage = hidden_stretch_close(&sieve->hidden)}};
	stream_add_event(stream, &gap);
}

void sieve_release(struct sieve *sieve)
{
	flow_aliases_release(&sieve->aliases);
	free(sieve->shortcuts);
	sieve->shortcuts = NULL;
}

struct batch {
	struct stream *stream;
	size_t used;
	uint32_t words[BATCH_WORDS + 3];
};

static void pass_on(struct batch *batch)
{
	if (batch->used)
		stream_add_sifted_runs(batch->stream, batch->words, batch->used);
	batch->used = 0;
}

/* The word for a run that ends the stretch. */
static uint32_t come_back(struct batch *batch, uint32_t run)
{
	struct stream *stream = batch->stream;
	uint32_t passage = hidden_stretch_close(&stream->sieve.hidden);
	uint32_t alias = flow_alias_or_flag(&stream->sieve.aliases, run, passage);
	if (alias)
		return alias;

	/* Aliases belong to the chunk that uses them, so new ones need a new chunk. */
	pass_on(batch);
	stream_flush(stream);
	sieve_release(&stream->sieve);
	stream->sieve.aliases.has_flags = true;
	alias = flow_alias_or_flag(&stream->sieve.aliases, run, passage);
	if (!alias)
		store_fail(stream->store, error_no_memory());
	return alias ? alias : run;
}

/* A stamp stays if it follows a run, or ends a stretch. */
static void take_word(struct batch *batch, uint32_t word)
{
	struct sieve *sieve = &batch->stream->sieve;
	if (is_footprint(word)) {
		hidden_stretch_add(&sieve->hidden, (uint8_t)word);
		sieve->stamp_words = 0;
	} else if (!sieve->hidden.open) {
		batch->words[batch->used++] = word;
	} else if ((word & 0xff) > FOOTPRINT_MAX) {
		if (sieve->stamp_words < 2)
			sieve->stamp[sieve->stamp_words++] = word;
	} else {
		for (unsigned i = 0; i < sieve->stamp_words; i++)
			batch->words[batch->used++] = sieve->stamp[i];
		sieve->stamp_words = 0;
		word = come_back(batch, word);
		batch->words[batch->used++] = word;
	}
}

/* Stops at a record. The program can change its log at any time, so each word is read once. */
static size_t sift_words(struct stream *stream, const volatile uint32_t *words, size_t count)
{
	struct batch batch;
	batch.stream = stream;
	batch.used = 0;
	size_t taken = 0;
	for (uint32_t word; taken < count && ((word = words[taken]) & 0xff); taken++) {
		take_word(&batch, word);
		if (batch.used >= BATCH_WORDS)
			pass_on(&batch);
	}
	pass_on(&batch);
	return taken;
}

size_t sieve_add_runs(struct stream *stream, const uint32_t *words, size_t count)
{
	stream->sieve.aliases.has_flags = true;
	/* With stamps, few groups would be plain. */
	if (stream->timed)
		return sift_words(stream, words, count);

	struct sieve *sieve = &stream->sieve;
	for (size_t taken = 0;;) {
		size_t sifted =
			sift_words(stream, words + taken, MIN(count - taken, SIEVE_GROUP_WORDS));
		taken += sifted;
		if (sifted < SIEVE_GROUP_WORDS)
			return taken;
		while (sifted && sieve_groups_prepare(sieve) && stream_encoder(stream)) {
			sifted = sieve_groups_add(sieve, stream->encoder, words + taken,
						  count - taken);
			taken += sifted;
		}
	}
}
