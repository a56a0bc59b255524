/* continuity TRAIL: checks that each run starts where the instruction before it could lead, and
 * that each signal came there too. It needs no second run, so it suits programs that never run the
 * same way twice. Prints how many joints it checked. */
#include <backtrail/cursor.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define RESULT_RESTARTED (-512)
#define SYSCALL_BYTES 2

/* Where the stream may go next: anywhere if `first` is 0. */
struct ways {
	uint64_t first;
	uint64_t second;
};

static uint64_t joints;

static void must(struct trail_error *error)
{
	if (error)
		errx(2, "%s", trail_error_message(error));
}

static bool is_prefix(uint8_t byte)
{
	return (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 || (byte & 0xf0) == 0x40 ||
	       byte == 0xf0 || byte == 0xf2 || byte == 0xf3;
}

static struct ways ways_after(const struct trail_step *run)
{
	const struct trail_block *block = run->block;
	const uint8_t *end = block->bytes;
	for (uint32_t i = 0; i < run->first + run->count; i++)
		end += block->lengths[i];
	const uint8_t *opcode = end - block->lengths[run->first + run->count - 1];
	while (is_prefix(*opcode))
		opcode++;

	uint64_t next = block->address + (uint64_t)(end - block->bytes);
	int32_t distance = (end[-1] ^ 0x80) - 0x80;
	if (end - opcode > 4)
		memcpy(&distance, end - sizeof(distance), sizeof(distance));
	uint64_t target = next + (uint64_t)(int64_t)distance;
	switch (*opcode) {
	case 0x0f:
		return (struct ways){next, (opcode[1] & 0xf0) == 0x80 ? target : 0};
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return (struct ways){next, target};
	case 0xc7: /* xbegin */
		return (struct ways){next, opcode[1] == 0xf8 ? target : 0};
	case 0xe8:
	case 0xe9:
	case 0xeb:
		return (struct ways){target, 0};
	case 0xc2:
	case 0xc3:
	case 0xcf:
		return (struct ways){0};
	case 0xff:
		return (struct ways){
			(opcode[1] >> 3 & 7) == 2 || (opcode[1] >> 3 & 7) == 4 ? 0 : next, 0};
	default:
		return (struct ways){next, 0};
	}
}

static void arrive(struct ways ways, uint64_t address, struct trail_position at)
{
	if (!ways.first)
		return;
	if (address != ways.first && address != ways.second)
		errx(1, "%" PRIu32 ":%" PRIu64 " is at %#" PRIx64 ", not %#" PRIx64 " or %#" PRIx64,
		     at.stream, at.index, address, ways.first, ways.second);
	joints++;
}

static struct ways take_event(struct ways ways, const struct trail_event *event)
{
	switch (event->kind) {
	case TRAIL_EVENT_SIGNAL:
		arrive(ways, event->signal.pc, event->position);
		return (struct ways){event->signal.handler, 0};
	case TRAIL_EVENT_SIGNAL_RETURN:
		return (struct ways){event->signal.pc, 0};
	case TRAIL_EVENT_SYSCALL_RESULT:
		ways.first -= event->syscall.result == RESULT_RESTARTED ? SYSCALL_BYTES : 0;
		return ways;
	case TRAIL_EVENT_EXEC:
	case TRAIL_EVENT_GAP:
		return (struct ways){0};
	default:
		return ways;
	}
}

static void check_stream(const struct trail *trail, const struct trail_stream *stream)
{
	struct trail_cursor *cursor;
	must(trail_cursor_create(trail, (struct trail_position){stream->id, stream->first},
				 &cursor));
	struct ways ways = {0};
	for (;;) {
		const struct trail_step *step;
		must(trail_cursor_next(cursor, &step));
		if (step->kind == TRAIL_STEP_END)
			break;
		if (step->kind == TRAIL_STEP_RUN)
			arrive(ways, step->address, step->position);
		ways = step->kind == TRAIL_STEP_RUN ? ways_after(step)
						    : take_event(ways, step->event);
	}
	trail_cursor_destroy(cursor);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: continuity TRAIL");
	struct trail *trail;
	must(trail_open(argv[1], &trail));
	for (size_t i = 0; i < trail_stream_count(trail); i++)
		check_stream(trail, trail_stream_at(trail, i));
	trail_close(trail);
	printf("%" PRIu64 "\n", joints);
	return 0;
}
