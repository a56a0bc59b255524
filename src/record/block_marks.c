#include "record/block_marks.h"

#include <stdlib.h>
#include <string.h>

#include "isa/stack_pointer.h"

#define CAPACITY_MIN 4096u

static struct trail_error *reserve(struct block_marks *marks, size_t needed)
{
	if (needed <= marks->capacity)
		return NULL;
	size_t capacity = marks->capacity ? marks->capacity : CAPACITY_MIN;
	while (capacity < needed)
		capacity *= 2;
	int16_t *larger = calloc(capacity, sizeof(*larger));
	if (!larger)
		return error_no_memory();
	if (marks->capacity) {
		memcpy(larger, marks->marks, marks->count * sizeof(*larger));
		marks->outgrown[marks->outgrown_count++] = marks->marks;
	}
	marks->marks = larger;
	marks->capacity = capacity;
	return NULL;
}

/* The lazy resolver looks like longjmp, but only it ends with `jmp *%r11`. */
static bool leaps(const struct trail_block *block)
{
	static const uint8_t jump_r11[] = {0x41, 0xff, 0xe3};
	return block->ending == TRAIL_ENDING_INDIRECT_JUMP && block->size >= sizeof(jump_r11) &&
	       memcmp(block->bytes + block->size - sizeof(jump_r11), jump_r11, sizeof(jump_r11)) !=
		       0 &&
	       isa_may_load_stack_pointer(block);
}

static int16_t mark_left_out(const struct trail_block *block)
{
	int ending = block->ending & 7;
	int depth = (ending == TRAIL_ENDING_CALL || ending == TRAIL_ENDING_INDIRECT_CALL) -
		    (ending == TRAIL_ENDING_RETURN);
	return (int16_t)(depth * (1 << MARK_DEPTH_SHIFT) + (ending << MARK_ENDING_SHIFT) +
			 (leaps(block) ? MARK_LEAPS : 0) + block->count);
}

struct trail_error *block_marks_add(struct block_marks *marks, struct module_filter *filter,
				    uint32_t anonymous, struct trail_block *blocks, size_t count)
{
	struct trail_error *err = reserve(marks, marks->count + count);
	if (err || !count)
		return err;

	int16_t *next = marks->marks + marks->count;
	bool kept = false;
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || blocks[i].module != blocks[i - 1].module)
			kept = module_filter_keeps(
				filter, blocks[i].module == anonymous ? 0 : blocks[i].module);
		next[i] = MARK_KEPT;
		if (!kept) {
			next[i] = mark_left_out(&blocks[i]);
			blocks[i].count = 0;
		}
	}
	marks->count += (uint32_t)count;
	return NULL;
}

struct trail_error *block_marks_copy(struct block_marks *marks, const struct block_marks *parent)
{
	uint32_t count = parent->count;
	struct trail_error *err = reserve(marks, count);
	if (err || !count)
		return err;
	memcpy(marks->marks, parent->marks, count * sizeof(int16_t));
	marks->count = count;
	return NULL;
}

void block_marks_release(struct block_marks *marks)
{
	free(marks->marks);
	while (marks->outgrown_count)
		free(marks->outgrown[--marks->outgrown_count]);
	marks->marks = NULL;
	marks->count = 0;
	marks->capacity = 0;
}
