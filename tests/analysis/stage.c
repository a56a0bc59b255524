#include "analysis/stage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/stack_pass.h"
#include "base/cleanup.h"

/* CMakeLists.txt has the linker put `main` here, and gives the file this build id. */
#define TEXT_OFFSET 0x1000u
#define BUILD_ID \
	{ \
		0x57, 0xa6, 0xe0, 0x01, 0x02, 0x03, 0x04, 0x05 \
	}

#define LOAD_ADDRESS 0x400000u
#define SLOT_SIZE 4u
#define KNOWN_BLOCKS 4093u

struct known_block {
	uint64_t key;
	uint32_t number;
};

void assert_ok(struct trail_error *error)
{
	if (error)
		fail_msg("%s", trail_error_message(error));
}

void flip_byte(const char *path, off_t offset)
{
	int file = open(path, O_RDWR);
	unsigned char byte = 0;
	assert_int_equal(pread(file, &byte, 1, offset), 1);
	byte ^= 1;
	assert_int_equal(pwrite(file, &byte, 1, offset), 1);
	close(file);
}

struct stage *stage_create(void)
{
	struct stage *stage = calloc(1, sizeof(*stage));
	assert_non_null(stage);
	stage->known = calloc(KNOWN_BLOCKS, sizeof(*stage->known));
	stage->builder = builder_create();
	struct trail_module module = {.path = STAGE_PATH, .build_id_size = 8, .build_id = BUILD_ID};
	stage->module = builder_module(stage->builder, &module);
	stage->stream =
		builder_stream(stage->builder, builder_space(stage->builder, 0), 100, 100, "stage");
	return stage;
}

void stage_add_twin(struct stage *stage)
{
	struct trail_module module = {
		.path = STAGE_PATH, .modified = 1, .build_id_size = 8, .build_id = BUILD_ID};
	stage->twin = builder_module(stage->builder, &module);
	assert_int_not_equal(stage->twin, stage->module);
}

void stage_destroy(struct stage *stage)
{
	stacks_destroy(stage->stacks);
	symbols_destroy(stage->symbols);
	builder_destroy(stage->builder);
	free(stage->known);
	free(stage);
}

uint64_t stage_address(unsigned actor, unsigned slot)
{
	return LOAD_ADDRESS + TEXT_OFFSET + (actor * SLOTS + slot) * SLOT_SIZE;
}

uint64_t stage_now(const struct stage *stage)
{
	return builder_position(stage->builder, stage->stream).index;
}

static uint32_t add_block(struct stage *stage, uint64_t address, unsigned count, unsigned ending)
{
	static const uint8_t no_op[SLOT_SIZE] = {0x0f, 0x1f, 0x40, 0x00};
	static const uint8_t load_rsp[SLOT_SIZE] = {0x48, 0x8b, 0x67, 0x08};
	uint8_t bytes[SLOTS * SLOT_SIZE];
	uint8_t lengths[SLOTS];
	for (size_t i = 0; i < count; i++) {
		memcpy(bytes + i * SLOT_SIZE, i == 0 && (ending & LOADING_SP) ? load_rsp : no_op,
		       SLOT_SIZE);
		lengths[i] = SLOT_SIZE;
	}
	bool in_twin = (address - stage_address(MAIN, 0)) / SLOT_SIZE / SLOTS % 2;
	struct trail_block block = {
		.address = address,
		.module_offset = address - LOAD_ADDRESS,
		.bytes = bytes,
		.lengths = lengths,
		.module = stage->twin && in_twin ? stage->twin : stage->module,
		.size = (uint16_t)(count * SLOT_SIZE),
		.count = (uint8_t)count,
		.isa = TRAIL_ISA_X86_64,
		.ending = (uint8_t)ending,
	};
	return builder_block(stage->builder, builder_stream_space(stage->builder, stage->stream),
			     &block);
}

void act(struct stage *stage, unsigned actor, unsigned slot, unsigned count, unsigned ending)
{
	uint64_t address = stage_address(actor, slot);
	uint64_t space = builder_stream_space(stage->builder, stage->stream);
	uint64_t key = space << 48 | address << 20 | count << 12 | ending;
	struct known_block *known = &stage->known[key % KNOWN_BLOCKS];
	/* A taken branch leaves from the middle of a block, whose own ending must not count. */
	bool leaves_early = ending == BRANCH;
	if (known->key != key)
		*known = (struct known_block){key, add_block(stage, address, count + leaves_early,
							     leaves_early ? CALL : ending)};
	builder_run_part(stage->builder, stage->stream, known->number, count);
}

void act_signal(struct stage *stage, uint64_t pc, uint64_t handler)
{
	struct trail_event event = {
		.kind = TRAIL_EVENT_SIGNAL,
		.signal = {.number = 11, .code = 1, .pc = pc, .handler = handler}};
	builder_event(stage->builder, stage->stream, event);
}

void act_event(struct stage *stage, enum trail_event_kind kind)
{
	struct trail_event event = {.kind = kind};
	if (kind == TRAIL_EVENT_GAP)
		event.gap.reason = TRAIL_GAP_FILTERED;
	builder_event(stage->builder, stage->stream, event);
}

void act_set_mask(struct stage *stage, uint64_t loaded, uint64_t saved)
{
	struct trail_event event = {.kind = TRAIL_EVENT_SYSCALL,
				    .syscall = {TRAIL_ISA_X86_64, 14, {2, loaded, saved, 8}}};
	builder_event(stage->builder, stage->stream, event);
}

void stage_open(struct stage *stage)
{
	if (!stage->trail)
		stage->trail = builder_open(stage->builder);
	stacks_destroy(stage->stacks);
	symbols_destroy(stage->symbols);
	assert_ok(symbols_create(stage->trail, NULL, &stage->symbols));
	assert_ok(stacks_create(stage->trail, stage->symbols, NULL, &stage->stacks));
}

void stage_open_indexed(struct stage *stage)
{
	stage_open(stage);
	stage->stacks->index.spacing = 200;
}

const char *stack_text(struct stage *stage, uint64_t position)
{
	static char text[16384];
	if (!stage->stacks)
		stage_open(stage);
	struct call_stack stack;
	assert_ok(
		stacks_at(stage->stacks, (struct trail_position){stage->stream, position}, &stack));

	text[0] = '\0';
	FILE *out = fmemopen(text, sizeof(text), "w");
	assert_non_null(out);
	for (size_t i = stack.depth; i-- > 0;) {
		uint32_t flags = stack.frames[i].flags;
		(void)fprintf(out, "%s%s%s%s%s%s", flags & STACK_INHERITED ? "^" : "",
			      flags & STACK_TAIL_CALLED ? ">" : "", flags & STACK_SIGNAL ? "!" : "",
			      flags & STACK_INFERRED ? "?" : "", stack.frames[i].function->name,
			      i ? " " : "");
	}
	assert_int_equal(fclose(out), 0);
	call_stack_release(&stack);
	return text;
}

struct profile stage_profile(struct stage *stage, struct profile_request request,
			     struct selection_range *range)
{
	if (!stage->stacks)
		stage_open(stage);
	size_t count = trail_stream_count(stage->trail);
	AUTO_FREE struct selection_range *all = calloc(count, sizeof(*all));
	for (size_t i = 0; i < count; i++) {
		const struct trail_stream *stream = trail_stream_at(stage->trail, i);
		all[i] = (struct selection_range){stream->id, stream->first, stream->end};
	}

	struct selection selection = {range ? range : all, range ? 1 : count};
	struct profile profile = {0};
	request.selection = &selection;
	assert_ok(profile_make(stage->stacks, &request, &profile));
	return profile;
}

struct profile_row row_named(const struct profile *profile, const char *name)
{
	for (size_t i = 0; i < profile->count; i++)
		if (strcmp(profile->rows[i].name, name) == 0)
			return profile->rows[i];
	return (struct profile_row){0};
}
