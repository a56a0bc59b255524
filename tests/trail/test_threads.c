/* Threads over CPUs, against a model that deals out each thread's own path among the CPUs. */
#include <backtrail/clock.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "trail/chunks.h"
#include "trail/testing.h"
#include "trail/threads.h"
#include "trail/writer.h"

enum {
	CPUS = 3,
	THREADS = 5,
	BLOCKS = 40,
	TURNS = 120,
	ITEMS_MAX = 1 << 14,
	FIRST_TID = 100,
	SEEDS = 60,
};

/* A run of a whole block, or an event. */
struct item {
	uint64_t index; /* in the thread */
	struct trail_position on_cpu;
	uint64_t time;
	uint32_t block;
	enum trail_event_kind kind; /* 0 for a run */
};

struct thread {
	struct item items[ITEMS_MAX];
	size_t count;
	uint64_t end;
	uint64_t gaps;
};

struct cpu {
	struct flow_encoder *encoder;
	struct writer_flow chunk;
	uint64_t end;
	struct trail_event events[ITEMS_MAX];
	size_t event_count;
};

struct machine {
	struct trail_writer *writer;
	uint64_t seed;
	uint64_t time;
	struct cpu cpus[CPUS];
	struct thread threads[THREADS];
};

static uint32_t length_of(uint32_t block)
{
	return 1 + block % 4;
}

static void add_code(struct machine *machine)
{
	static const uint8_t nops[4] = {0x90, 0x90, 0x90, 0x90};
	static const uint8_t lengths[4] = {1, 1, 1, 1};
	struct trail_block blocks[BLOCKS];
	for (uint32_t i = 0; i < BLOCKS; i++)
		blocks[i] = (struct trail_block){.address = 0x1000 + 16 * i,
						 .bytes = nops,
						 .lengths = lengths,
						 .size = (uint16_t)length_of(i),
						 .count = (uint8_t)length_of(i),
						 .isa = TRAIL_ISA_X86_64};
	uint32_t space = 0;
	succeeds(writer_add_space(machine->writer, 0, 0, &space));
	succeeds(writer_add_blocks(machine->writer, space, blocks, BLOCKS));
}

static void flush(struct machine *machine, struct cpu *cpu)
{
	struct flow_payload payload;
	cpu->chunk.end_time = machine->time;
	succeeds(flow_encoder_finish(cpu->encoder, 0, &payload));
	succeeds(writer_add_flow(machine->writer, &cpu->chunk, &payload));
	succeeds(writer_add_events(machine->writer, cpu->events, cpu->event_count));
	cpu->event_count = 0;
	cpu->chunk.first.index = cpu->end;
	cpu->chunk.start_time = machine->time;
}

/* `thread` is NULL for what is nobody's. */
static void add_event(struct machine *machine, struct cpu *cpu, struct thread *thread,
		      struct trail_event event)
{
	event.position = (struct trail_position){cpu->chunk.first.stream, cpu->end};
	event.time = ++machine->time;
	cpu->events[cpu->event_count++] = event;
	if (thread)
		thread->items[thread->count++] =
			(struct item){thread->end, event.position, event.time, 0, event.kind};
}

static void add_run(struct machine *machine, struct cpu *cpu, struct thread *thread)
{
	uint32_t block = random_below(&machine->seed, BLOCKS);
	uint32_t word = FLOW_WORD(block, length_of(block));
	REQUIRE(flow_encoder_add(cpu->encoder, &word, 1) == 1);
	thread->items[thread->count++] =
		(struct item){thread->end, {cpu->chunk.first.stream, cpu->end}, 0, block, 0};
	thread->end += length_of(block);
	cpu->end += length_of(block);
}

/* Many have no instruction, so that several switches fall at one position. */
static void take_turn(struct machine *machine, uint32_t number)
{
	struct cpu *cpu = &machine->cpus[random_below(&machine->seed, CPUS)];
	struct thread *thread = &machine->threads[number];
	struct trail_event context = {.kind = TRAIL_EVENT_CONTEXT,
				      .text = "worker",
				      .context = {.pid = 1, .tid = FIRST_TID + number}};
	add_event(machine, cpu, thread, context);
	uint32_t steps = random_below(&machine->seed, 3) ? random_below(&machine->seed, 6) : 0;
	for (steps *= random_below(&machine->seed, 20) ? 1 : 120; steps > 0; steps--) {
		uint32_t choice = random_below(&machine->seed, 40);
		context.context.privilege = 1 + choice % 2;
		struct trail_event gap = {.kind = TRAIL_EVENT_GAP, .gap.reason = 1 + choice % 2};
		if (choice < 4)
			add_event(machine, cpu, thread,
				  (struct trail_event){.kind = TRAIL_EVENT_MARK});
		else if (choice < 8)
			add_event(machine, cpu, thread, choice < 6 ? context : gap);
		else if (choice == 8 && steps < 6)
			flush(machine, cpu);
		else
			add_run(machine, cpu, thread);
		thread->gaps += choice == 6 || choice == 7;
	}
	add_event(machine, cpu, NULL, (struct trail_event){.kind = TRAIL_EVENT_CONTEXT});
}

static struct trail *run_machine(struct machine *machine, bool finishes)
{
	AUTO_CLOSE int file = memfd_create("trail", 0);
	succeeds(writer_create(file, "trail", &(struct writer_header){.cpu_streams = true},
			       &machine->writer));
	add_code(machine);
	for (uint32_t i = 0; i < CPUS; i++) {
		struct cpu *cpu = &machine->cpus[i];
		cpu->chunk = (struct writer_flow){{i + 1, 1}, .space = 1};
		cpu->end = 1;
		succeeds(flow_encoder_create(&cpu->encoder));
		add_event(machine, cpu, NULL, (struct trail_event){.kind = TRAIL_EVENT_START});
	}
	for (uint32_t i = 0; i < THREADS; i++)
		machine->threads[i].end = 1;
	for (uint32_t i = 0; i < TURNS; i++)
		take_turn(machine, i < THREADS ? i : random_below(&machine->seed, THREADS));
	for (uint32_t i = 0; i < CPUS; i++) {
		flush(machine, &machine->cpus[i]);
		flow_encoder_destroy(machine->cpus[i].encoder);
	}
	if (finishes)
		succeeds(writer_finish(machine->writer));
	writer_destroy(machine->writer);

	char path[32];
	struct trail *trail = NULL;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	succeeds(trail_open(path, &trail));
	return trail;
}

static void check_step(const struct trail *trail, const struct trail_step *step,
		       const struct item *item)
{
	assert_int_equal(step->position.index, item->index);
	if (item->kind) {
		REQUIRE(step->event);
		assert_int_equal(step->event->kind, item->kind);
		assert_int_equal(step->event->time, item->time);
		return;
	}
	assert_int_equal(step->kind, TRAIL_STEP_RUN);
	assert_int_equal(step->block_number, item->block);
	assert_int_equal(step->count, length_of(item->block));
	struct trail_position on_cpu = trail_position_on_cpu(trail, step->position);
	struct trail_position back = trail_position_in_thread(trail, on_cpu);
	assert_true(on_cpu.stream == item->on_cpu.stream && on_cpu.index == item->on_cpu.index);
	assert_true(back.stream == step->position.stream && back.index == item->index);
}

static void check_walks(const struct trail *trail, uint32_t id, const struct thread *thread)
{
	struct trail_cursor *cursor = NULL;
	const struct trail_step *step = NULL;
	succeeds(trail_cursor_create(trail, (struct trail_position){id, 1}, &cursor));
	for (size_t i = 0; i < thread->count; i++) {
		succeeds(trail_cursor_next(cursor, &step));
		check_step(trail, step, &thread->items[i]);
	}
	succeeds(trail_cursor_next(cursor, &step));
	assert_int_equal(step->kind, TRAIL_STEP_END);
	for (size_t i = thread->count; i > 0; i--) {
		succeeds(trail_cursor_prev(cursor, &step));
		check_step(trail, step, &thread->items[i - 1]);
	}

	for (size_t i = 1; i < thread->count; i++) {
		const struct item *item = &thread->items[i];
		if (item->kind && item[-1].kind)
			continue;
		succeeds(trail_cursor_seek(cursor, (struct trail_position){id, item->index},
					   item->kind ? TRAIL_BEFORE_EVENTS : TRAIL_AFTER_EVENTS));
		succeeds((i % 2 ? trail_cursor_next : trail_cursor_prev)(cursor, &step));
		check_step(trail, step, i % 2 ? item : item - 1);
	}
	trail_cursor_destroy(cursor);
}

/* Each instruction ran after the event before it. */
static void check_times(const struct trail *trail, uint32_t id, const struct thread *thread)
{
	struct trail_clock *clock = NULL;
	succeeds(trail_clock_create(trail, &clock));
	struct trail_moment latest = {0};
	for (const struct item *item = thread->items; item < thread->items + thread->count;
	     item++) {
		struct trail_moment moment = {item->time, latest.off_cpu, false};
		if (!item->kind)
			succeeds(trail_clock_read(clock, (struct trail_position){id, item->index},
						  TRAIL_AFTER_EVENTS, &moment));
		assert_true(moment.time >= latest.time && moment.off_cpu >= latest.off_cpu);
		latest = moment;
	}
	assert_true(latest.off_cpu > 0);
	trail_clock_destroy(clock);
}

TEST(each_thread_reads_as_its_own_path)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		AUTO_FREE struct machine *machine = calloc(1, sizeof(*machine));
		REQUIRE(machine);
		machine->seed = seed;
		struct trail *trail = run_machine(machine, seed % 2);
		assert_int_equal(trail_stream_count(trail), CPUS);
		assert_int_equal(trail_thread_count(trail), THREADS);
		for (uint32_t i = 0; i < THREADS; i++) {
			const struct trail_stream *stream = trail_thread_at(trail, i);
			const struct thread *thread = &machine->threads[i];
			struct gap_counts gaps;
			succeeds(trail_count_gaps(trail, (struct trail_position){stream->id, 1},
						  stream->end, &gaps));
			assert_int_equal(stream->tid, FIRST_TID + i);
			assert_int_equal(stream->instructions, thread->end - 1);
			assert_int_equal(gaps.all, thread->gaps);
			check_walks(trail, stream->id, thread);
			check_times(trail, stream->id, thread);
		}
		trail_close(trail);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(each_thread_reads_as_its_own_path)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
