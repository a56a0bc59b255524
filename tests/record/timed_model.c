#include "timed_model.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "record/timeline.h"
#include "trail/files.h"
#include "trail/testing.h"
#include "trail/writer.h"

#define CYCLES_PER_NANOSECOND 3
#define FIRST_CYCLES ((UINT64_C(5) << STAMP_CYCLE_BITS) - 100000)

struct thread {
	uint64_t seed;
	struct time_point now;
	struct bytes_out log;

	struct trail_writer *writer;
	struct flow_encoder *encoder;
	struct writer_flow where;
	struct timeline timeline;
	uint32_t half;
};

void make_stamp(uint64_t cycles, uint32_t words[2])
{
	words[0] = __builtin_bswap32((uint16_t)(cycles >> 32)) | (uint32_t)(uint8_t)cycles << 8 |
		   STAMP_FIRST;
	words[1] = ((uint32_t)cycles & ~0xffu) | STAMP_SECOND;
}

static uint64_t cycles_now(const struct thread *thread)
{
	return FIRST_CYCLES + thread->now.time * CYCLES_PER_NANOSECOND;
}

static uint64_t position_read(const struct thread *thread)
{
	return thread->where.first.index + flow_encoder_instructions(thread->encoder);
}

static void write_chunks(struct thread *thread)
{
	struct flow_payload flow;
	struct time_payload times;
	succeeds(flow_encoder_finish(thread->encoder, 0, &flow));
	succeeds(writer_add_flow(thread->writer, &thread->where, &flow));
	succeeds(timeline_take(&thread->timeline, &times));
	succeeds(writer_add_times(thread->writer, 1, &times));
	timeline_trim(&thread->timeline);
	thread->where.first.index += flow.instructions;
	thread->where.start_time = thread->where.end_time;
}

/* In pieces of any size, with a chunk's end now and then. */
static void read_log(struct thread *thread)
{
	static struct stamp_batch batch;
	const uint32_t *words = (const void *)thread->log.data;
	for (size_t left = thread->log.size / sizeof(*words); left > 0;) {
		size_t taken = stamps_split(words, 1 + random_below(&thread->seed, left),
					    &thread->half, &batch);
		timeline_add_stamps(&thread->timeline, position_read(thread), &batch);
		flow_encoder_add(thread->encoder, batch.runs, batch.run_count);
		words += taken;
		left -= taken;
		if (random_below(&thread->seed, 12) == 0)
			write_chunks(thread);
	}
	thread->log.size = 0;
}

static void read_clocks(struct thread *thread)
{
	const struct time_point *now = &thread->now;
	read_log(thread);
	thread->where.end_time = now->time;
	timeline_add_reading(&thread->timeline,
			     &(struct clock_reading){now->position, now->time, cycles_now(thread),
						     now->time - now->off_cpu});
}

/* Each instruction takes a nanosecond. Some stamps are far apart, and are still all work. */
static void run_to_stamp(struct thread *thread, uint64_t wait)
{
	uint32_t runs = 1 + random_below(&thread->seed, random_below(&thread->seed, 20) ? 3 : 300);
	while (runs--) {
		uint32_t count = 1 + random_below(&thread->seed, 96);
		uint32_t word = FLOW_WORD(random_below(&thread->seed, 4), count);
		put_bytes(&thread->log, &word, sizeof(word));
		thread->now.position += count;
		thread->now.time += count;
	}
	thread->now.time += wait;
	thread->now.off_cpu += wait;
	uint32_t stamp[2];
	make_stamp(cycles_now(thread), stamp);
	put_bytes(&thread->log, stamp, sizeof(stamp));
}

struct timed_model timed_model_create(uint64_t seed, size_t stamps)
{
	int descriptor = memfd_create("timed", 0);
	struct thread thread = {.seed = seed, .now = {1, 0, 0}, .where.first = {1, 1}};
	succeeds(writer_create(descriptor, "timed", &(struct writer_header){.timed = true},
			       &thread.writer));
	succeeds(writer_add_space(thread.writer, 0, 0, &thread.where.space));
	succeeds(flow_encoder_create(&thread.encoder));

	struct timed_model model = {0};
	read_clocks(&thread);
	for (bool has_waited = false; stamps > 0; stamps--) {
		bool waits = !has_waited && random_below(&thread.seed, 60) == 0;
		run_to_stamp(&thread, waits ? 3000 + random_below(&thread.seed, 1000000) : 0);
		put_bytes(&model.truth, &thread.now, sizeof(thread.now));
		has_waited |= waits;
		if (stamps == 1 || random_below(&thread.seed, 50) == 0) {
			read_clocks(&thread);
			has_waited = false;
		}
	}
	write_chunks(&thread);
	succeeds(writer_finish(thread.writer));

	char path[32];
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
	model.file = file_load(path);
	close(descriptor);
	writer_destroy(thread.writer);
	flow_encoder_destroy(thread.encoder);
	bytes_release(&thread.log);
	return model;
}

void timed_model_release(struct timed_model *model)
{
	bytes_release(&model->file);
	bytes_release(&model->truth);
}
