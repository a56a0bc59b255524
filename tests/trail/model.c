#include "model.h"

#define SPACES_MAX 32
#define SPACE_BLOCKS_MAX 256

/* Which of the model's blocks each number of a space stands for. */
struct numbering {
	const struct trail_block *blocks[SPACE_BLOCKS_MAX];
	uint32_t count;
};

struct generator {
	struct model *model;
	uint64_t seed;
	uint32_t space_count;
	struct numbering spaces[SPACES_MAX + 1];
};

/* Of every magnitude and both signs. */
static uint64_t any_number(uint64_t *seed)
{
	uint64_t value = random_next(seed);
	value >>= random_below(seed, 64);
	return random_below(seed, 4) ? value : -value;
}

static void make_blocks(struct model *model, uint64_t *seed)
{
	for (size_t i = 0; i < ARRAY_LENGTH(model->noise); i++)
		model->noise[i] = any_number(seed);
	struct trail_module module = {.path = "/lib/model.so", .build_id_size = 20};
	uint32_t module_id = builder_module(model->builder, &module);

	for (size_t i = 0; i < MODEL_BLOCKS; i++) {
		struct trail_block *block = &model->blocks[i];
		block->address = any_number(seed);
		block->module_offset = any_number(seed);
		block->bytes = (const uint8_t *)&model->noise[i];
		block->lengths = model->lengths[i];
		block->module = random_below(seed, 2) ? module_id : 0;
		block->generation = (uint32_t)any_number(seed);
		block->count = (uint8_t)(1 + random_below(seed, MODEL_BLOCK_LENGTH_MAX));
		block->isa = (uint8_t)random_below(seed, TRAIL_ISA_S390X + 1);
		block->ending = (uint8_t)random_below(seed, TRAIL_ENDING_SYSCALL + 1);
		for (size_t j = 0; j < block->count; j++) {
			model->lengths[i][j] = (uint8_t)(1 + random_below(seed, 4));
			block->size += model->lengths[i][j];
		}
	}
}

static void add_item(struct model_stream *stream, struct item item)
{
	REQUIRE(ARRAY_RESERVE(stream->items, stream->capacity, stream->count + 1));
	stream->items[stream->count++] = item;
}

/* A time of 0 is left to the builder, and matches any. */
static void expect_event(struct model *model, uint32_t id, struct trail_event event)
{
	struct model_stream *stream = &model->streams[id];
	event.position = (struct trail_position){id, stream->instructions + 1};
	add_item(stream, (struct item){.index = event.position.index, .event = event});
}

static void fill_event(struct trail_event *event, const uint64_t *n, uint32_t register_count)
{
	switch (event->kind) {
	case TRAIL_EVENT_EXIT:
		event->exit = (__typeof__(event->exit)){n[0] & 1, (int32_t)n[1], (int32_t)n[2]};
		break;
	case TRAIL_EVENT_SYSCALL:
		event->syscall =
			(__typeof__(event->syscall)){1, (uint32_t)n[6], .in_gap = n[7] & 1};
		memcpy(event->syscall.arguments, n, sizeof(event->syscall.arguments));
		break;
	case TRAIL_EVENT_SYSCALL_RESULT:
		event->syscall =
			(__typeof__(event->syscall)){2, (uint32_t)n[0], .result = (int64_t)n[1]};
		break;
	case TRAIL_EVENT_SIGNAL:
		event->signal =
			(__typeof__(event->signal)){(int32_t)n[0],	 (int32_t)n[1],	 n[2], n[3],
						    n[4] & 1 ? n[5] : 0, register_count, n};
		break;
	case TRAIL_EVENT_SIGNAL_RETURN:
		event->signal.pc = n[0];
		break;
	case TRAIL_EVENT_MAP:
	case TRAIL_EVENT_UNMAP:
		event->map = (__typeof__(event->map)){n[0], n[1], n[2], (uint32_t)n[3]};
		break;
	case TRAIL_EVENT_GAP:
		event->gap.passage = n[0] & 1 ? (uint32_t)n[0] : 0;
		event->gap.reason = event->gap.passage ? TRAIL_GAP_FILTERED : TRAIL_GAP_UNTRACED;
		break;
	default:
		break;
	}
}

/* Only adds it to the model. */
static struct trail_event random_event(struct generator *generator, uint32_t id)
{
	static const char *const texts[] = {"", "", "/etc/passwd", "\x1b[2J\xff\n"};
	uint64_t *seed = &generator->seed;
	struct trail_event event = {0};
	event.kind = TRAIL_EVENT_EXIT + random_below(seed, TRAIL_EVENT_MARK - TRAIL_EVENT_EXIT + 1);
	event.time = any_number(seed) | 1;
	event.text = texts[random_below(seed, ARRAY_LENGTH(texts))];
	const uint64_t *numbers = &generator->model->noise[random_below(seed, MODEL_BLOCKS)];
	fill_event(&event, numbers,
		   random_below(seed, 8) ? random_below(seed, 3) : TRAIL_REGISTERS_MAX);

	expect_event(generator->model, id, event);
	const struct model_stream *stream = &generator->model->streams[id];
	return stream->items[stream->count - 1].event;
}

static void random_run(struct generator *generator, uint32_t id)
{
	struct model *model = generator->model;
	uint64_t *seed = &generator->seed;
	uint32_t space = builder_stream_space(model->builder, id);
	struct numbering *numbering = &generator->spaces[space];
	if (numbering->count == 0 ||
	    (numbering->count < SPACE_BLOCKS_MAX && !random_below(seed, 4))) {
		const struct trail_block *fresh = &model->blocks[random_below(seed, MODEL_BLOCKS)];
		assert_int_equal(builder_block(model->builder, space, fresh), numbering->count);
		numbering->blocks[numbering->count++] = fresh;
	}

	uint32_t number = random_below(seed, numbering->count);
	const struct trail_block *block = numbering->blocks[number];
	uint32_t count =
		random_below(seed, 3) ? block->count : 1 + random_below(seed, block->count);
	uint32_t passage = random_below(seed, 4) ? 0 : (uint32_t)any_number(seed) | 1;
	builder_passage(model->builder, id, passage);
	builder_run_part(model->builder, id, number, count);

	struct model_stream *stream = &model->streams[id];
	uint64_t address = block->address;
	for (uint32_t i = 0; i < count; address += block->lengths[i++]) {
		while (!random_below(seed, 12))
			builder_event(model->builder, id, random_event(generator, id));
		if (passage && i == 0) {
			expect_event(
				model, id,
				(struct trail_event){.kind = TRAIL_EVENT_GAP,
						     .text = "",
						     .gap = {TRAIL_GAP_FILTERED, passage, true}});
		}
		add_item(stream,
			 (struct item){++stream->instructions, block, i, .address = address});
	}
}

/* The pid says which process it belongs to; the tid is the stream's id. */
static void expect_start(struct model *model, uint32_t id, struct trail_event start, uint32_t pid)
{
	start.kind = TRAIL_EVENT_START;
	start.text = "";
	expect_event(model, id, start);
	expect_event(model, id,
		     (struct trail_event){.kind = TRAIL_EVENT_CONTEXT,
					  .text = "task",
					  .context = {pid, id, TRAIL_PRIVILEGE_USER}});
}

static void random_child(struct generator *generator, uint32_t parent)
{
	struct model *model = generator->model;
	uint32_t id = ++model->stream_count;
	uint32_t parent_pid = model->streams[parent].items[1].event.context.pid;
	bool forks = random_below(&generator->seed, 3);
	uint32_t pid = forks ? id : parent_pid;
	struct trail_event start = {.start = {forks ? TRAIL_ORIGIN_FORK : TRAIL_ORIGIN_THREAD,
					      {parent, model->streams[parent].instructions + 1},
					      parent_pid}};
	assert_int_equal(builder_child(model->builder, parent, pid, id, "task"), id);
	expect_start(model, id, start, pid);
	if (forks)
		generator->spaces[++generator->space_count] =
			generator->spaces[builder_stream_space(model->builder, parent)];
}

static void random_action(struct generator *generator)
{
	struct model *model = generator->model;
	uint32_t id = 1 + random_below(&generator->seed, model->stream_count);
	uint32_t choice = random_below(&generator->seed, 100);
	bool room = generator->space_count < SPACES_MAX;
	if (choice < 4 && room && model->stream_count < MODEL_STREAMS_MAX) {
		random_child(generator, id);
	} else if (choice == 4 && room) {
		generator->space_count = builder_space(model->builder, 0);
		builder_exec(model->builder, id, generator->space_count, "/bin/next");
		expect_event(model, id,
			     (struct trail_event){.kind = TRAIL_EVENT_EXEC, .text = "/bin/next"});
	} else if (choice < 20) {
		builder_event(model->builder, id, random_event(generator, id));
	} else {
		random_run(generator, id);
	}
}

struct model *model_create(uint64_t seed, uint32_t actions, uint32_t chunk_limit)
{
	struct model *model = calloc(1, sizeof(*model));
	REQUIRE(model);
	model->builder = builder_create();
	builder_chunk_limit(model->builder, chunk_limit);
	make_blocks(model, &seed);

	struct generator generator = {model, seed, builder_space(model->builder, 0), {{{0}, 0}}};
	model->stream_count = builder_stream(model->builder, 1, 1, 1, "task");
	expect_start(model, 1, (struct trail_event){.start.origin = TRAIL_ORIGIN_LAUNCH}, 1);
	for (uint32_t i = 0; i < actions; i++)
		random_action(&generator);
	return model;
}

void model_destroy(struct model *model)
{
	builder_destroy(model->builder);
	for (uint32_t id = 1; id <= model->stream_count; id++)
		free(model->streams[id].items);
	free(model);
}

#define SAME(member) (a->member == b->member)

static bool details_equal(const struct trail_event *a, const struct trail_event *b)
{
	switch (a->kind) {
	case TRAIL_EVENT_START:
		return SAME(start.origin) && SAME(start.parent.stream) &&
		       SAME(start.parent.index) && SAME(start.parent_pid);
	case TRAIL_EVENT_CONTEXT:
		return SAME(context.pid) && SAME(context.tid) && SAME(context.privilege);
	case TRAIL_EVENT_EXIT:
		return SAME(exit.process) && SAME(exit.code) && SAME(exit.signal);
	case TRAIL_EVENT_SYSCALL:
	case TRAIL_EVENT_SYSCALL_RESULT:
		return SAME(syscall.isa) && SAME(syscall.number) && SAME(syscall.result) &&
		       SAME(syscall.in_gap) &&
		       !memcmp(a->syscall.arguments, b->syscall.arguments,
			       sizeof(a->syscall.arguments));
	case TRAIL_EVENT_SIGNAL:
	case TRAIL_EVENT_SIGNAL_RETURN:
		return SAME(signal.number) && SAME(signal.code) && SAME(signal.address) &&
		       SAME(signal.pc) && SAME(signal.handler) && SAME(signal.register_count) &&
		       (!a->signal.register_count ||
			!memcmp(a->signal.registers, b->signal.registers,
				a->signal.register_count * sizeof(uint64_t)));
	case TRAIL_EVENT_MAP:
	case TRAIL_EVENT_UNMAP:
		return SAME(map.address) && SAME(map.size) && SAME(map.offset) && SAME(map.module);
	case TRAIL_EVENT_GAP:
		return SAME(gap.reason) && SAME(gap.passage) && SAME(gap.in_flow);
	default:
		return true;
	}
}

bool events_equal(const struct trail_event *a, const struct trail_event *b)
{
	return SAME(kind) && SAME(position.stream) && SAME(position.index) &&
	       (a->time == 0 || SAME(time)) && !strcmp(a->text, b->text) && details_equal(a, b);
}

static bool blocks_equal(const struct trail_block *a, const struct trail_block *b)
{
	return SAME(address) && SAME(module_offset) && SAME(module) && SAME(generation) &&
	       SAME(size) && SAME(count) && SAME(isa) && SAME(ending) &&
	       !memcmp(a->bytes, b->bytes, a->size) && !memcmp(a->lengths, b->lengths, a->count);
}

size_t step_length(const struct trail_step *step)
{
	return step->kind == TRAIL_STEP_RUN ? step->count : step->kind != TRAIL_STEP_END;
}

bool model_matches(const struct model_stream *stream, size_t at, const struct trail_step *step)
{
	if (at >= stream->count || step_length(step) - 1 >= stream->count - at)
		return false;
	const struct item *item = &stream->items[at];
	if (item->index != step->position.index)
		return false;
	if (step->kind != TRAIL_STEP_RUN)
		return !item->block && events_equal(&item->event, step->event) &&
		       (step->kind == TRAIL_STEP_GAP) == (item->event.kind == TRAIL_EVENT_GAP);

	for (uint32_t i = 0; i < step->count; i++)
		if (!item[i].block || item[i].in_block != step->first + i)
			return false;
	return item->block && item->address == step->address &&
	       blocks_equal(item->block, step->block);
}

size_t model_place(const struct model_stream *stream, uint64_t index, enum trail_side side)
{
	size_t at = 0;
	while (at < stream->count && stream->items[at].index < index)
		at++;
	while (side == TRAIL_AFTER_EVENTS && at < stream->count && !stream->items[at].block)
		at++;
	return at;
}
