#include "simulation.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "trail/reader.h"
#include "trail/search.h"

#define BLOCK_SPACING 64

void simulation_start(struct simulation *simulation, const struct record_options *options,
		      uint64_t seed)
{
	*simulation = (struct simulation){.seed = seed};
	struct writer_header header = {.isa = TRAIL_ISA_X86_64,
				       .timed = true,
				       .source = "test",
				       .command = (const char *const *)options->command};
	succeeds(store_create(options, &header, &simulation->store));
	succeeds(flow_encoder_create(&simulation->encoder));
}

static void leave_space(struct simulated_thread *thread)
{
	struct simulated_space *space = TAKE(thread->space);
	if (space && --space->threads == 0) {
		free(space->addresses);
		free(space);
	}
}

void simulation_release(struct simulation *simulation)
{
	while (simulation->threads) {
		struct simulated_thread *thread = simulation->threads;
		simulation->threads = thread->next;
		leave_space(thread);
		free(thread->runs);
		free(thread);
	}
	flow_encoder_destroy(simulation->encoder);
}

static void enter_new_space(struct simulation *simulation, struct simulated_thread *thread,
			    const struct simulated_space *parent)
{
	struct simulated_space *space = calloc(1, sizeof(*space));
	REQUIRE(space);
	if (parent) {
		*space = *parent;
		space->addresses = calloc(parent->count + 1, sizeof(uint64_t));
		REQUIRE(space->addresses);
		for (uint32_t i = 0; i < parent->count; i++)
			space->addresses[i] = parent->addresses[i];
	}
	space->id = store_add_space(simulation->store, space->id, space->base + space->count);
	space->threads = 1;
	leave_space(thread);
	thread->space = space;
	thread->base = 0;
	store_enter_space(simulation->store, thread->id, space->id);
}

static void add_stretch(struct simulation *simulation, struct simulated_thread *thread,
			struct flow_payload flow, struct trail_event *events, size_t count)
{
	struct stretch stretch = {
		.where = {.first = {thread->id, thread->index},
			  .space = flow.instructions ? thread->space->id : 0,
			  .start_time = simulation->time,
			  .end_time = simulation->time + 1},
		.flow = flow,
		.events = events,
		.event_count = count,
	};
	/* The store never looks inside. */
	if (flow.instructions)
		stretch.times = (struct time_payload){(const uint8_t *)"time", 4, 1, thread->index,
						      thread->index};
	simulation->time++;
	thread->index += flow.instructions;
	for (size_t i = 0; i < count; i++) {
		events[i].position = (struct trail_position){thread->id, thread->index};
		events[i].time = simulation->time;
	}
	store_add_stretch(simulation->store, &stretch);
	REQUIRE(!store_has_failed(simulation->store));
}

struct simulated_thread *simulate_start(struct simulation *simulation,
					struct simulated_thread *parent, enum trail_origin origin)
{
	struct simulated_thread *thread = malloc(sizeof(*thread));
	REQUIRE(thread);
	*thread = (struct simulated_thread){
		.id = ++simulation->thread_count, .index = 1, .next = simulation->threads};
	simulation->threads = thread;
	if (parent)
		store_enter_space(simulation->store, thread->id, parent->space->id);
	if (parent && origin == TRAIL_ORIGIN_THREAD) {
		thread->space = parent->space;
		thread->space->threads++;
	} else {
		enter_new_space(simulation, thread, parent ? parent->space : NULL);
	}
	struct trail_event events[] = {
		{.kind = TRAIL_EVENT_START, .start.origin = origin},
		{.kind = TRAIL_EVENT_CONTEXT, .text = "task", .context = {thread->id, thread->id}},
	};
	add_stretch(simulation, thread, (struct flow_payload){0}, events, ARRAY_LENGTH(events));
	return thread;
}

void simulate_exec(struct simulation *simulation, struct simulated_thread *thread)
{
	enter_new_space(simulation, thread, NULL);
	snprintf(thread->program, sizeof(thread->program), "program %u", thread->space->id);
	thread->exec_index = thread->index;
	struct trail_event exec = {.kind = TRAIL_EVENT_EXEC, .text = thread->program};
	add_stretch(simulation, thread, (struct flow_payload){0}, &exec, 1);
}

void simulate_exit(struct simulation *simulation, struct simulated_thread *thread, int code)
{
	struct trail_event exit = {.kind = TRAIL_EVENT_EXIT, .exit = {true, code}};
	add_stretch(simulation, thread, (struct flow_payload){0}, &exit, 1);
	store_end_stream(simulation->store, thread->id);
	leave_space(thread);
	if (simulation->forgets) {
		struct simulated_thread **link = &simulation->threads;
		while (*link != thread)
			link = &(*link)->next;
		*link = thread->next;
		free(thread);
	}
}

/* A module's size is the address of its first block. */
void simulate_new_code(struct simulation *simulation, struct simulated_space *space, uint32_t count)
{
	static const uint8_t lengths[SIMULATED_BLOCK_LENGTH] = {2, 2, 2, 2, 2, 2, 2, 2};
	uint64_t start = ++simulation->blocks_made * BLOCK_SPACING;
	simulation->blocks_made += count;
	uint32_t module = store_add_module(
		simulation->store, &(struct trail_module){.path = "/lib", .file_size = start});

	AUTO_FREE struct trail_block *blocks = calloc(count, sizeof(*blocks));
	AUTO_FREE uint64_t *noise = calloc(count, 2 * sizeof(*noise));
	uint64_t *addresses = reallocarray(space->addresses, space->count + count, sizeof(start));
	REQUIRE(blocks && noise && addresses);
	space->addresses = addresses;
	for (size_t i = 0; i < count; i++) {
		noise[2 * i] = random_next(&simulation->seed);
		noise[2 * i + 1] = random_next(&simulation->seed);
		blocks[i] = (struct trail_block){
			.address = addresses[space->count++] = start + i * BLOCK_SPACING,
			.module_offset = i * BLOCK_SPACING,
			.bytes = (const uint8_t *)&noise[2 * i],
			.lengths = lengths,
			.module = module,
			.size = 2 * SIMULATED_BLOCK_LENGTH,
			.count = SIMULATED_BLOCK_LENGTH,
		};
	}
	store_add_blocks(simulation->store, space->id, blocks, count);
}

void simulate_emptying(struct simulated_space *space)
{
	space->base += space->count;
	space->count = 0;
}

void simulate_runs(struct simulation *simulation, struct simulated_thread *thread, uint32_t runs)
{
	struct simulated_space *space = thread->space;
	if (space->count == 0)
		simulate_new_code(simulation, space, 20);
	if (thread->base != space->base)
		store_set_block_base(simulation->store, thread->id, thread->base = space->base);

	uint64_t index = thread->index;
	for (uint32_t i = 0; i < runs; i++) {
		uint32_t block = random_below(&simulation->seed, space->count);
		uint32_t count = 1 + random_below(&simulation->seed, SIMULATED_BLOCK_LENGTH);
		uint32_t word = FLOW_WORD(block, count);
		REQUIRE(flow_encoder_add(simulation->encoder, &word, 1) == 1);
		if (!simulation->forgets) {
			REQUIRE(ARRAY_RESERVE(thread->runs, thread->run_capacity,
					      thread->run_count + 1));
			thread->runs[thread->run_count++] =
				(struct simulated_run){index, space->addresses[block]};
		}
		index += count;
	}
	struct flow_payload flow;
	succeeds(flow_encoder_finish(simulation->encoder, thread->base, &flow));
	struct trail_event call = {.kind = TRAIL_EVENT_SYSCALL, .syscall.arguments[0] = index};
	add_stretch(simulation, thread, flow, &call, 1);
}

static void check_run(const struct trail *trail, const struct simulated_run *run,
		      const struct trail_step *step)
{
	REQUIRE(step->position.index == run->index && step->address == run->address);
	const struct trail_module *module = trail_module_find(trail, step->block->module);
	REQUIRE(module && module->file_size + step->block->module_offset == step->address);
}

static void check_times(const struct trail *trail, uint32_t stream)
{
	struct entry_range flow = catalog_find(trail, CHUNK_FLOW, stream);
	struct entry_range times = catalog_find(trail, CHUNK_TIME, stream);
	REQUIRE(times.count == flow.count);
	for (size_t i = 0; i < times.count; i++)
		REQUIRE(times.entries[i].chunk.first == i &&
			times.entries[i].chunk.low == flow.entries[i].chunk.first);
}

static void check_stream(const struct trail *trail, const struct trail_stream *stream,
			 const struct simulated_thread *thread)
{
	REQUIRE(stream->tid == thread->id && stream->gaps == 0);
	if (stream->end > thread->exec_index)
		assert_string_equal(stream->program, thread->program);

	struct trail_cursor *cursor;
	succeeds(trail_cursor_create(trail, (struct trail_position){stream->id, stream->first},
				     &cursor));
	const struct trail_step *step;
	for (enum trail_event_kind kind = TRAIL_EVENT_START; kind <= TRAIL_EVENT_CONTEXT; kind++) {
		succeeds(trail_cursor_next(cursor, &step));
		REQUIRE(step->kind == TRAIL_STEP_EVENT && step->event->kind == kind);
	}
	size_t run = COUNT_LEADING(thread->run_count, thread->runs[i].index < stream->first);
	uint64_t last_call = stream->first;
	while (succeeds(trail_cursor_next(cursor, &step)), step->kind != TRAIL_STEP_END) {
		if (step->kind == TRAIL_STEP_RUN) {
			REQUIRE(run < thread->run_count);
			check_run(trail, &thread->runs[run++], step);
		} else if (step->event->kind == TRAIL_EVENT_SYSCALL) {
			last_call = step->event->syscall.arguments[0];
			REQUIRE(last_call == step->position.index);
		} else {
			REQUIRE(step->event->kind > TRAIL_EVENT_CONTEXT);
		}
	}
	REQUIRE(last_call == stream->end);
	trail_cursor_destroy(cursor);
	check_times(trail, stream->id);
}

void simulation_check(const struct simulation *simulation, const struct trail *trail)
{
	REQUIRE(trail_info(trail)->complete);
	succeeds(trail_verify(trail));
	size_t found = 0;
	for (const struct simulated_thread *thread = simulation->threads; thread;
	     thread = thread->next) {
		const struct trail_stream *stream = trail_stream_find(trail, thread->id);
		if (stream)
			check_stream(trail, stream, thread);
		found += stream != NULL;
	}
	REQUIRE(found == trail_stream_count(trail));
}
