#include "state_target.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "replay/schedule.h"
#include "trail/writer.h"

#define STREAMS_MAX 4

static volatile uint8_t touched;

static void must(struct trail_error *error)
{
	if (error)
		abort();
}

static void write_trail(int descriptor, const uint8_t *data, size_t size)
{
	AUTO_WRITER struct trail_writer *writer = NULL;
	must(writer_create(descriptor, "fuzz", &(struct writer_header){.has_state = true},
			   &writer));
	for (uint32_t stream = 1; stream <= STREAMS_MAX && size; stream++) {
		const uint8_t *split = memmem(data, size, "\xff\xff", 2);
		size_t part = split ? (size_t)(split - data) : size;
		struct trail_event start = {
			.kind = TRAIL_EVENT_START, .position = {stream, 1}, .text = ""};
		struct state_payload payload = {.bytes = {(uint8_t *)data, part, part, false},
						.space = 1,
						.count = part > 0,
						.low = 1,
						.high = 1000000};
		must(writer_add_events(writer, &start, 1));
		must(writer_add_state(writer, stream, &payload));
		data += split ? part + 2 : part;
		size -= split ? part + 2 : part;
	}
	must(writer_finish(writer));
}

static size_t walk(const struct trail *trail, const struct replay_image *image, size_t most)
{
	struct entry_cache cache = {0};
	struct schedule schedule = {0};
	struct trail_error *error = schedule_start(trail, &cache, image, &schedule);
	size_t steps = 0;
	for (struct step step; !error && !schedule.has_ended; steps++) {
		error = schedule_peek(trail, &cache, &schedule, &step);
		if (error)
			break;
		/* It must come to an end. */
		if (steps > most || (step.kind == STEP_RUN && step.count == 0))
			abort();
		for (uint32_t i = 0; step.kind == STEP_ENTRY && i < step.entry.data_size; i++)
			touched = step.entry.data[i];
		schedule_take(&schedule, &step);
	}
	trail_error_destroy(error);
	schedule_release(&schedule);
	entry_cache_release(&cache);
	return steps;
}

size_t fuzz_state(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int descriptor = memfd_create("trail", 0);
	char path[32];
	struct trail *trail = NULL;
	struct images images = {0};
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
	write_trail(descriptor, data, size);
	must(trail_open(path, &trail));
	must(images_list(trail, &images));
	size_t steps = images.count ? walk(trail, images.items, size + 16) : 0;
	images_release(&images);
	trail_close(trail);
	return steps;
}
