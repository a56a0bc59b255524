#include "pt_rig.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trail/testing.h"

void rig_open(struct rig *rig)
{
	*rig = (struct rig){.descriptor = memfd_create("trail", MFD_CLOEXEC),
			    .task = {.pid = 1, .tid = 1, .name = "one"}};
	struct writer_header header = {.isa = TRAIL_ISA_X86_64, .timed = true, .cpu_streams = true};
	succeeds(writer_create(rig->descriptor, "trail", &header, &rig->writer));
	succeeds(hardware_builder_create(rig->writer, &rig->builder));
	succeeds(space_create(rig->builder, NULL, &rig->task.space));
}

void rig_map(struct rig *rig, struct space *space, uint64_t time, uint64_t address,
	     const void *bytes, size_t size)
{
	struct binary *binary = NULL;
	succeeds(binary_from_memory(rig->builder, &(struct trail_module){.path = "code"}, bytes,
				    size, &binary));
	succeeds(space_load(space, time, binary, address));
}

void rig_start(struct rig *rig, const struct pt_options *options)
{
	succeeds(pt_create(rig->builder, options, &rig->decoder));
	succeeds(pt_add_stream(rig->decoder, 1, &rig->task, &rig->stream));
}

static void tell(struct rig *rig, const struct trail_event *event)
{
	static const char *const reasons[] = {"", "lost", "filtered", "missing", "untraced"};
	char line[512];
	int length = snprintf(line, sizeof(line), "%" PRIu64 " ", event->position.index);
	char *rest = line + length;
	size_t room = sizeof(line) - (size_t)length;
	if (event->kind == TRAIL_EVENT_GAP)
		snprintf(rest, room, "gap %s\n", reasons[event->gap.reason]);
	else if (event->kind == TRAIL_EVENT_CONTEXT)
		snprintf(rest, room, "task %" PRIu32 "\n", event->context.tid);
	else if (event->kind == TRAIL_EVENT_EXCEPTION)
		snprintf(rest, room,
			 "exception %d/%" PRIu32 " %" PRIx64 ">%" PRIx64 " at %" PRIx64 "\n",
			 event->exception.type, event->exception.number, event->exception.pc,
			 event->exception.handler, event->exception.address);
	else if (event->kind == TRAIL_EVENT_EXCEPTION_RETURN)
		snprintf(rest, room, "return to %" PRIx64 "\n", event->exception.pc);
	else
		snprintf(rest, room, "%s: %s\n", event->kind == TRAIL_EVENT_MARK ? "mark" : "event",
			 event->text);
	if (event->kind != TRAIL_EVENT_START)
		put_bytes(&rig->story, line, strlen(line));
}

static void read_stream(struct rig *rig)
{
	struct trail_cursor *cursor = NULL;
	succeeds(trail_cursor_create(rig->trail, (struct trail_position){1, 1}, &cursor));
	uint64_t time = 0;
	for (;;) {
		const struct trail_step *step = NULL;
		succeeds(trail_cursor_next(cursor, &step));
		if (step->kind == TRAIL_STEP_END)
			break;
		if (step->kind != TRAIL_STEP_RUN) {
			REQUIRE(step->event->time >= time);
			time = step->event->time;
			tell(rig, step->event);
			continue;
		}
		uint64_t address = step->address;
		for (unsigned i = 0; i < step->count;
		     address += step->block->lengths[step->first + i++])
			put_bytes(&rig->addresses, &address, sizeof(address));
	}
	trail_cursor_destroy(cursor);
}

void rig_finish(struct rig *rig)
{
	if (rig->decoder)
		succeeds(pt_finish(rig->decoder, &rig->totals));
	succeeds(writer_finish(rig->writer));
	char path[64];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", rig->descriptor);
	succeeds(trail_open(path, &rig->trail));
	succeeds(trail_verify(rig->trail));
	if (trail_stream_find(rig->trail, 1))
		read_stream(rig);
	put_byte(&rig->story, 0);
}

void rig_close(struct rig *rig)
{
	trail_close(rig->trail);
	pt_destroy(rig->decoder);
	hardware_builder_destroy(rig->builder);
	writer_destroy(rig->writer);
	close(rig->descriptor);
	bytes_release(&rig->addresses);
	bytes_release(&rig->story);
}

unsigned rig_count(const struct rig *rig, const char *words)
{
	unsigned count = 0;
	const uint8_t *end = rig->story.data + rig->story.size;
	for (const uint8_t *at = rig->story.data;
	     (at = memmem(at, (size_t)(end - at), words, strlen(words))); at++)
		count++;
	return count;
}
