#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "trail/bytes.h"
#include "trail/flow.h"

#define STEPS_PER_CHUNK (1u << 20)
#define SLOT_BITS 17
#define SLOT_COUNT (1u << SLOT_BITS)

/* Maps a word to its place among the distinct runs. A word of 0 marks a free slot. */
struct slot {
	uint32_t word;
	uint32_t run;
};

struct flow_encoder {
	uint32_t run_count;
	uint32_t step_count;
	uint64_t instructions;
	ZSTD_CCtx *zstd;
	struct bytes_out payload;
	uint32_t run_slots[FLOW_RUNS_MAX];
	struct slot slots[SLOT_COUNT];
	uint8_t steps[STEPS_PER_CHUNK * 2]; /* little-endian */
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
	*out = encoder;
	return NULL;
}

void flow_encoder_destroy(struct flow_encoder *encoder)
{
	if (!encoder)
		return;
	ZSTD_freeCCtx(encoder->zstd);
	bytes_release(&encoder->payload);
	free(encoder);
}

bool flow_encoder_is_full(const struct flow_encoder *encoder)
{
	return encoder->step_count == STEPS_PER_CHUNK || encoder->run_count == FLOW_RUNS_MAX;
}

uint64_t flow_encoder_instructions(const struct flow_encoder *encoder)
{
	return encoder->instructions;
}

static uint32_t run_of(struct flow_encoder *encoder, uint32_t word)
{
	uint32_t at = word * 0x9e3779b1u >> (32 - SLOT_BITS);
	while (encoder->slots[at].word != word) {
		if (encoder->slots[at].word == 0) {
			encoder->slots[at] = (struct slot){word, encoder->run_count};
			encoder->run_slots[encoder->run_count++] = at;
			break;
		}
		at = (at + 1) % SLOT_COUNT;
	}
	return encoder->slots[at].run;
}

size_t flow_encoder_add(struct flow_encoder *encoder, const uint32_t *words, size_t count)
{
	size_t taken = 0;
	for (; taken < count && (words[taken] & 0xff) && !flow_encoder_is_full(encoder); taken++) {
		store_le(&encoder->steps[2 * encoder->step_count++], run_of(encoder, words[taken]),
			 2);
		encoder->instructions += words[taken] & 0xff;
	}
	return taken;
}

/* Also frees the runs' slots for the next chunk. */
static void put_runs(struct flow_encoder *encoder, uint32_t block_base)
{
	uint64_t previous = 0;
	for (uint32_t i = 0; i < encoder->run_count; i++) {
		struct slot *slot = &encoder->slots[encoder->run_slots[i]];
		uint64_t block = (uint64_t)block_base + (slot->word >> 8);
		put_varint(&encoder->payload, zigzag(block - previous));
		put_byte(&encoder->payload, (uint8_t)slot->word);
		previous = block;
		slot->word = 0;
	}
}

struct trail_error *flow_encoder_finish(struct flow_encoder *encoder, uint32_t block_base,
					struct flow_payload *out)
{
	struct bytes_out *payload = &encoder->payload;
	payload->size = 0;
	payload->failed = false;
	put_byte(payload, FLOW_ENCODING_ZSTD);
	put_varint(payload, encoder->run_count);
	put_varint(payload, encoder->step_count);
	put_runs(encoder, block_base);

	size_t steps_size = 2 * (size_t)encoder->step_count;
	uint64_t instructions = encoder->instructions;
	encoder->run_count = 0;
	encoder->step_count = 0;
	encoder->instructions = 0;

	size_t bound = ZSTD_compressBound(steps_size);
	uint8_t *room = bytes_room(payload, bound);
	if (payload->failed)
		return error_no_memory();
	size_t size = ZSTD_compressCCtx(encoder->zstd, room, bound, encoder->steps, steps_size, 1);
	if (ZSTD_isError(size))
		return error_no_memory();

	*out = (struct flow_payload){payload->data, payload->size + size, instructions};
	return NULL;
}
