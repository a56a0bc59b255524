#include "analysis/normal_model.h"

#include <string.h>

#include "base/cleanup.h"
#include "trail/format.h"

#define MAGIC "\211backtrail model\n"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define MODEL_VERSION 1
#define RUNS_MAX (1u << 24)
#define WORD 8

bool model_is_one(const void *data, size_t size)
{
	return size >= MAGIC_SIZE && memcmp(data, MAGIC, MAGIC_SIZE) == 0;
}

static uint64_t get_word(struct bytes_in *in)
{
	const uint8_t *bytes = get_bytes(in, WORD);
	return bytes ? load_le(bytes, WORD) : 0;
}

static void put_word(struct bytes_out *out, uint64_t value)
{
	uint8_t bytes[WORD];
	store_le(bytes, value, WORD);
	put_bytes(out, bytes, WORD);
}

struct trail_error *model_decode(const char *name, const void *data, size_t size,
				 struct normal_model *out)
{
	if (!model_is_one(data, size))
		return error_new(TRAIL_ERROR_FOREIGN,
				 "%s is not a model, and --learn replaces nothing else", name);
	struct bytes_in in = {(const uint8_t *)data + MAGIC_SIZE, size - MAGIC_SIZE, false};
	if (get_varint(&in) > MODEL_VERSION)
		return error_new(TRAIL_ERROR_UNSUPPORTED, "%s needs a newer Backtrail", name);
	out->keeps_libraries = get_bounded(&in, 1);
	out->runs = get_bounded(&in, RUNS_MAX);
	while (in.left > WORD) {
		struct pair key;
		key.first = get_word(&in);
		key.second = get_word(&in);
		uint32_t run = get_bounded(&in, out->runs);
		if (pair_map_get(&out->features, key))
			bytes_fail(&in);
		else if (!pair_map_add(&out->features, key, run ? run : MODEL_SEVERAL))
			return error_no_memory();
	}
	if (get_word(&in) != payload_checksum(data, size - WORD) || in.failed)
		return error_new(TRAIL_ERROR_CORRUPT, "%s is damaged; remove it and learn it again",
				 name);
	return NULL;
}

void model_encode(const struct normal_model *model, struct bytes_out *out)
{
	put_bytes(out, MAGIC, MAGIC_SIZE);
	put_varint(out, MODEL_VERSION);
	put_varint(out, model->keeps_libraries);
	put_varint(out, model->runs);
	/* In the table's own order, each would land on the last when they are read back. */
	const size_t stride = 0x9e3779b1;
	for (size_t i = 0; i < model->features.capacity; i++) {
		const struct pair_slot *slot =
			&model->features.slots[i * stride % model->features.capacity];
		if (!slot->value)
			continue;
		put_word(out, slot->key.first);
		put_word(out, slot->key.second);
		put_varint(out, slot->value == MODEL_SEVERAL ? 0 : slot->value);
	}
	if (!out->failed)
		put_word(out, payload_checksum(out->data, out->size));
}

struct trail_error *model_learn(struct normal_model *model, const struct pair_map *features)
{
	if (model->runs == RUNS_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT, "a model holds at most %u runs", RUNS_MAX);
	model->runs++;
	for (size_t i = 0; i < features->capacity; i++) {
		struct pair key = features->slots[i].key;
		if (!features->slots[i].value)
			continue;
		if (pair_map_get(&model->features, key))
			pair_map_slot(&model->features, key)->value = MODEL_SEVERAL;
		else if (!pair_map_add(&model->features, key, model->runs))
			return error_no_memory();
	}
	return NULL;
}

struct trail_error *model_tolerance(const struct normal_model *model, uint64_t *out)
{
	AUTO_FREE uint32_t *own = calloc(model->runs + 1ul, sizeof(*own));
	if (!own)
		return error_no_memory();
	*out = 0;
	for (size_t i = 0; model->runs > 1 && i < model->features.capacity; i++) {
		uint32_t run = model->features.slots[i].value;
		if (run && run != MODEL_SEVERAL && ++own[run] > *out)
			*out = own[run];
	}
	return NULL;
}

void model_release(struct normal_model *model)
{
	pair_map_release(&model->features);
}
