#include "engine/translator/change_check.h"

#define WORD_BYTES 4

static void emit_save_flags(struct emitter *out)
{
	EMIT(out, 0x9f, 0x0f, 0x90, 0xc0); /* lahf; seto %al */
}

static void emit_restore_flags(struct emitter *out)
{
	EMIT(out, 0x04, 0x7f, 0x9e); /* add $127, %al; sahf */
}

/* cmp $bytes, distance(%rcx). Two bytes would need a prefix that stalls Intel's decoders. */
static void emit_compare(struct emitter *out, const uint8_t *bytes, size_t size, int32_t distance)
{
	bool is_near = distance == (int8_t)distance;
	EMIT(out, size == 1 ? 0x80 : 0x81, modrm(is_near ? 1 : 2, 7, RCX));
	emit_bytes(out, &distance, is_near ? 1 : sizeof(distance));
	emit_bytes(out, bytes, size);
}

/* Every load is aligned, since the guest may have set the alignment-check flag. None reaches
 * outside the block: data may lie there. */
uint8_t *change_check_emit(struct emitter *out, const struct block_source *source, size_t size,
			   size_t from, size_t to)
{
	size_t base = from + 128 - WORD_BYTES;
	emit_borrow(out, RAX);
	emit_borrow(out, RCX);
	emit_save_flags(out);
	emit_constant(out, RCX, source->pc + base);

	uint8_t *last_jump = NULL;
	while (from < to) {
		size_t before = (source->pc + from) % WORD_BYTES;
		bool is_word = before <= from && from - before + WORD_BYTES <= size;
		size_t step = is_word ? WORD_BYTES : 1;
		from -= is_word ? before : 0;
		emit_compare(out, source->bytes + from, step, (int32_t)(from - base));
		EMIT(out, 0x0f, 0x85); /* jne */
		uint8_t *jump = out->at;
		emit_32(out, last_jump ? (uint32_t)(jump - last_jump) : 0);
		last_jump = jump;
		from += step;
	}

	emit_restore_flags(out);
	emit_give_back(out, RAX);
	emit_give_back(out, RCX);
	return last_jump;
}

void change_check_emit_failure(struct emitter *out, uint8_t *last_jump)
{
	for (uint32_t back = 1; back; last_jump -= back) {
		__builtin_memcpy(&back, last_jump, sizeof(back));
		emit_distance(&(struct emitter){last_jump}, out->at);
	}
	emit_restore_flags(out);
}

const uint8_t *change_check_failure_of(const uint8_t *instruction)
{
	bool is_near = instruction[1] == modrm(1, 7, RCX);
	if ((instruction[0] & 0xfe) != 0x80 || (!is_near && instruction[1] != modrm(2, 7, RCX)))
		return NULL;
	const uint8_t *jump =
		instruction + 2 + (is_near ? 1 : 4) + (instruction[0] & 1 ? WORD_BYTES : 1);
	int32_t distance;
	__builtin_memcpy(&distance, jump + 2, sizeof(distance));
	return jump + 2 + sizeof(distance) + distance;
}
