/* Paths repeat, so a chunk is cut into phrases, each a new run or a copy from where an earlier
 * phrase began. Only a phrase's start is hashed or looked up: the words inside it are merely
 * compared, 16 at a time, which is what lets one core keep up with a program. */
#include <stdlib.h>
#include <string.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include "base/huge_pages.h"
#include "trail/bytes.h"
#include "trail/flow_aliases.h"
#include "trail/flow_vectors.h"

#define STEPS_PER_CHUNK (1u << STEP_BITS)
#define STEPS_PER_PARSE 16384u

#define SLOT_BITS 17
#define SLOT_COUNT (1u << SLOT_BITS)

/* How many words each table of phrases is keyed by. */
#define SHORT_KEY 8u
#define LONG_KEY 16u
#define KEY_BITS 13

/* A distinct run, and the latest phrase that began with it. A word of 0 marks a free slot. */
struct slot {
	uint32_t word;
	uint32_t phrase;
};

/* The latest phrase with some key: more bits of the hash, its number, and its first step. Having
 * the step here saves a cache miss on the path from one phrase to the next. */
#define STEP_BITS 20
#define STEP_MASK (STEPS_PER_CHUNK - 1)
#define ENTRY_MASK (((uint64_t)1 << 2 * STEP_BITS) - 1)

struct flow_encoder {
	uint32_t run_count;
	uint32_t step_count;
	uint32_t parsed;
	uint32_t phrase_count;
	uint32_t counted; /* the steps whose aliases are in `alias_count` */
	uint32_t alias_count;
	uint64_t instructions;
	ZSTD_CCtx *zstd;
	struct bytes_out payload;
	struct bytes_out columns[FLOW_COLUMNS];
	struct bytes_out passages;
	uint64_t by_short_key[1u << KEY_BITS];
	uint64_t by_long_key[1u << KEY_BITS];
	uint32_t run_slots[FLOW_RUNS_MAX];
	struct slot slots[SLOT_COUNT];
	uint32_t phrase_starts[STEPS_PER_CHUNK];
	uint32_t words[STEPS_PER_CHUNK + GROUP]; /* those past the end may be read */
};

struct trail_error *flow_encoder_create(struct flow_encoder **out)
{
	struct flow_encoder *encoder = calloc(1, sizeof(*encoder));
	if (!encoder)
		return error_no_memory();
	encoder->zstd = ZSTD_createCCtx();
	if (!encoder->zstd) {
		free(encoder);
		return error_no_memory();
	}
	/* Phrases leave few repeats to find, so only the entropy coder is wanted. A library that
	 * refuses these just gives larger chunks. */
	ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, -100);
	ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
	*out = encoder;
	return NULL;
}

void flow_encoder_destroy(struct flow_encoder *encoder)
{
	if (!encoder)
		return;
	ZSTD_freeCCtx(encoder->zstd);
	bytes_release(&encoder->payload);
	bytes_release(&encoder->passages);
	for (unsigned i = 0; i < FLOW_COLUMNS; i++)
		bytes_release(&encoder->columns[i]);
	free(encoder);
}

void flow_encoder_prefer_huge_pages(struct flow_encoder *encoder)
{
	prefer_huge_pages(encoder, sizeof(*encoder));
}

bool flow_encoder_is_full(const struct flow_encoder *encoder)
{
	return encoder->step_count == STEPS_PER_CHUNK ||
	       encoder->run_count > FLOW_RUNS_MAX - STEPS_PER_PARSE;
}

uint64_t flow_encoder_instructions(const struct flow_encoder *encoder)
{
	return encoder->instructions;
}

static inline uint64_t hash_pair(const uint32_t *words, unsigned first)
{
	static const uint64_t factors[LONG_KEY / 2] = {
		0x9e3779b97f4a7c15, 0xc2b2ae3d27d4eb4f, 0xd6e8feb86659fd93, 0xa0761d6478bd642f,
		0xe7037ed1a0b428db, 0x8ebc6af09c88c6e3, 0x589965cc75374cc3, 0xbf58476d1ce4e5b9,
	};
	words += first;
	return (words[0] | (uint64_t)words[1] << 32) * factors[first / 2];
}

/* Of SHORT_KEY words. The next phrase waits for it, so no product waits for another. */
static inline uint64_t hash_words(const uint32_t *words, unsigned first)
{
	return (hash_pair(words, first) + hash_pair(words, first + 2)) +
	       (hash_pair(words, first + 4) + hash_pair(words, first + 6));
}

/* Enters a phrase, and returns an earlier one with the same hash, or a number above ENTRY_MASK. */
static uint64_t exchange(uint64_t *table, uint64_t hash, uint64_t phrase)
{
	uint64_t *entry = &table[hash >> (64 - KEY_BITS)];
	uint64_t check = (hash << KEY_BITS | (ENTRY_MASK + 1)) & ~ENTRY_MASK;
	uint64_t earlier = *entry ^ check;
	*entry = check | phrase;
	return earlier;
}

/* The same for its first word. A run that is new gives `phrase` itself. */
static uint32_t exchange_run(struct flow_encoder *encoder, uint32_t word, uint32_t phrase)
{
	/* Blocks that were numbered together run together, so the first try keeps them close. */
	uint32_t at = ((word >> 8) * 4 + ((word & 0xff) * 0x9e3779b1u >> 30)) % SLOT_COUNT;
	while (encoder->slots[at].word != word) {
		if (encoder->slots[at].word == 0) {
			encoder->slots[at] = (struct slot){word, phrase};
			encoder->run_slots[encoder->run_count++] = at;
			break;
		}
		at = (at + (word * 0x9e3779b1u >> (32 - SLOT_BITS) | 1)) % SLOT_COUNT;
	}
	uint32_t earlier = encoder->slots[at].phrase;
	encoder->slots[at].phrase = phrase;
	return earlier;
}

/* `ends` have room. */
static inline void put_phrase(uint8_t *ends[FLOW_COLUMNS], uint32_t back, uint32_t length)
{
	uint32_t high = back >> 8;
	*ends[FLOW_COLUMN_BACK_LOW]++ = (uint8_t)back;
	ends[FLOW_COLUMN_BACK_HIGH] = store_varint(ends[FLOW_COLUMN_BACK_HIGH], high);
	if (back)
		ends[FLOW_COLUMN_LENGTHS] = store_varint(ends[FLOW_COLUMN_LENGTHS], length - 1);
}

/* Cuts phrases until fewer than `spare` words are left. */
static void parse(struct flow_encoder *encoder, uint32_t spare)
{
	uint32_t at = encoder->parsed;
	uint32_t end = encoder->step_count;
	uint32_t phrase = encoder->phrase_count;
	uint8_t *ends[FLOW_COLUMNS];
	for (unsigned i = 0; i < FLOW_COLUMNS; i++) {
		ends[i] = bytes_room(&encoder->columns[i], 2 * (size_t)(end - at));
		if (!ends[i]) {
			encoder->parsed = end;
			return;
		}
	}

	for (; at + spare < end; phrase++) {
		const uint32_t *next = encoder->words + at;
		uint64_t short_hash = hash_words(next, 0);
		uint64_t long_hash = short_hash + hash_words(next, SHORT_KEY);
		uint64_t entry = (uint64_t)phrase << STEP_BITS | at;
		uint64_t by_long = exchange(encoder->by_long_key, long_hash, entry);
		uint64_t by_short = exchange(encoder->by_short_key, short_hash, entry);
		uint64_t best = by_long <= ENTRY_MASK ? by_long : by_short;
		const uint32_t *earlier = encoder->words + (best & STEP_MASK);
		for (unsigned line = 1; line < 4; line++)
			__builtin_prefetch(earlier + line * GROUP);
		encoder->phrase_starts[phrase] = at;

		uint32_t length = 0;
		uint32_t source = (uint32_t)(best >> STEP_BITS);
		if (best < entry)
			length = common_length(earlier, next, end - at);
		if (!length) {
			source = exchange_run(encoder, *next, phrase);
			length = source == phrase
					 ? 1
					 : common_length(encoder->words +
								 encoder->phrase_starts[source],
							 next, end - at);
		}
		put_phrase(ends, phrase - source, length);
		at += length;
	}
	encoder->parsed = at;
	encoder->phrase_count = phrase;
	for (unsigned i = 0; i < FLOW_COLUMNS; i++)
		encoder->columns[i].size = (size_t)(ends[i] - encoder->columns[i].data);
}

/* Each word is read once, so a source that changes under us can't get a non-run in. */
static size_t copy_runs(struct flow_encoder *encoder, const uint32_t *words, size_t count)
{
	uint32_t *to = encoder->words + encoder->step_count;
	uint64_t sum;
	size_t taken = copy_groups_of_runs(to, words, count, &sum);
	for (; taken < count && ((to[taken] = words[taken]) & 0xff); taken++)
		sum += to[taken] & 0xff;
	encoder->instructions += sum;
	encoder->step_count += (uint32_t)taken;
	return taken;
}

size_t flow_encoder_add(struct flow_encoder *encoder, const uint32_t *words, size_t count)
{
	size_t taken = 0;
	while (taken < count && !flow_encoder_is_full(encoder)) {
		uint32_t end = encoder->parsed + STEPS_PER_PARSE;
		size_t room = (end < STEPS_PER_CHUNK ? end : STEPS_PER_CHUNK) - encoder->step_count;
		size_t copied = copy_runs(encoder, words + taken,
					  room < count - taken ? room : count - taken);
		taken += copied;
		if (copied < room)
			break;
		parse(encoder, LONG_KEY);
	}
	return taken;
}

static uint32_t count_aliases(struct flow_encoder *encoder, bool has_flags)
{
	uint32_t first = has_flags ? FLOW_AFTER_RETURN >> 8 : FLOW_ALIAS_FIRST;
	uint32_t count = count_blocks_from(encoder->words + encoder->counted,
					   encoder->step_count - encoder->counted, first);
	encoder->counted = encoder->step_count;
	return encoder->alias_count += count;
}

uint32_t *flow_encoder_room(struct flow_encoder *encoder, size_t *room)
{
	uint32_t end = encoder->parsed + STEPS_PER_PARSE;
	*room = (end < STEPS_PER_CHUNK ? end : STEPS_PER_CHUNK) - encoder->step_count;
	count_aliases(encoder, true);
	return encoder->words + encoder->step_count;
}

void flow_encoder_advance(struct flow_encoder *encoder, struct flow_written written)
{
	encoder->counted = encoder->step_count += (uint32_t)written.steps;
	encoder->alias_count += (uint32_t)written.aliases;
	encoder->instructions += written.instructions;
	if (encoder->parsed + STEPS_PER_PARSE - encoder->step_count < FLOW_ROOM_MIN)
		parse(encoder, LONG_KEY);
}

/* Turns the distinct runs that are aliases into what they stand for. */
static void put_passages(struct flow_encoder *encoder, const struct flow_aliases *aliases)
{
	for (uint32_t i = 0; i < encoder->run_count; i++) {
		struct slot *slot = &encoder->slots[encoder->run_slots[i]];
		uint32_t number = (slot->word >> 8) - FLOW_ALIAS_FIRST;
		struct flow_alias meant = {.word = slot->word};
		if (number < aliases->count)
			meant = aliases->by_number[number];
		else if (aliases->has_flags && (slot->word & FLOW_AFTER_RETURN))
			meant = (struct flow_alias){.word = slot->word & ~FLOW_AFTER_RETURN,
						    .passage = FLOW_RETURN_PASSAGE};
		put_varint(&encoder->passages, meant.passage);
		slot->word = meant.word;
	}
}

/* Also frees the runs' slots for the next chunk. */
static void put_runs(struct flow_encoder *encoder, uint32_t block_base)
{
	uint64_t previous = 0;
	for (uint32_t i = 0; i < encoder->run_count; i++) {
		struct slot *slot = &encoder->slots[encoder->run_slots[i]];
		uint64_t block = (uint64_t)block_base + (slot->word >> 8);
		put_varint(&encoder->columns[FLOW_COLUMN_BLOCKS], zigzag(block - previous));
		put_byte(&encoder->columns[FLOW_COLUMN_COUNTS], (uint8_t)slot->word);
		previous = block;
		slot->word = 0;
	}
}

/* Empties it. */
static void put_column(struct flow_encoder *encoder, struct bytes_out *column)
{
	struct bytes_out *payload = &encoder->payload;
	size_t bound = ZSTD_compressBound(column->size);
	put_varint(payload, column->size);
	uint8_t *room = bytes_room(payload, bound);
	size_t size =
		room ? ZSTD_compress2(encoder->zstd, room, bound, column->data, column->size) : 0;
	payload->failed |= column->failed || ZSTD_isError(size);
	payload->size += payload->failed ? 0 : size;
	column->size = 0;
	column->failed = false;
}

struct trail_error *flow_encoder_finish(struct flow_encoder *encoder, uint32_t block_base,
					struct flow_payload *out)
{
	return flow_encoder_finish_aliased(encoder, block_base, &(struct flow_aliases){0}, out);
}

struct trail_error *flow_encoder_finish_aliased(struct flow_encoder *encoder, uint32_t block_base,
						const struct flow_aliases *aliases,
						struct flow_payload *out)
{
	parse(encoder, 0);
	uint32_t passages = aliases->count || aliases->has_flags
				    ? count_aliases(encoder, aliases->has_flags)
				    : 0;
	if (passages)
		put_passages(encoder, aliases);
	put_runs(encoder, block_base);
	struct bytes_out *payload = &encoder->payload;
	payload->size = 0;
	payload->failed = false;
	put_byte(payload, passages ? FLOW_ENCODING_PASSAGES : FLOW_ENCODING_PHRASES);
	put_varint(payload, encoder->step_count);
	for (unsigned i = 0; i < FLOW_COLUMNS; i++)
		put_column(encoder, &encoder->columns[i]);
	if (passages)
		put_column(encoder, &encoder->passages);

	memset(encoder->by_short_key, 0, sizeof(encoder->by_short_key));
	memset(encoder->by_long_key, 0, sizeof(encoder->by_long_key));
	uint64_t instructions = encoder->instructions;
	encoder->run_count = encoder->step_count = encoder->parsed = encoder->phrase_count = 0;
	encoder->counted = encoder->alias_count = 0;
	encoder->instructions = 0;
	if (payload->failed)
		return error_no_memory();
	*out = (struct flow_payload){payload->data, payload->size, instructions, passages};
	return NULL;
}
