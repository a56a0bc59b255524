#include "analysis/register_writes.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"

#define KNOWN_BLOCKS 4096
#define REGISTER_BYTES_MAX 64

/* Which of a block's instructions write the register. */
struct known_block {
	uint32_t space; /* 0 if unused */
	uint32_t number;
	uint64_t writers[(TRAIL_BLOCK_INSTRUCTIONS_MAX + 63) / 64];
};

struct search {
	struct isa_slice slice;
	struct trail_cursor *cursor;
	enum writer writer; /* once it is found */
	struct trail_position position;
	size_t handlers; /* that it is passing over, since their returns undid what they wrote */
	struct trail_position handler_end; /* of the latest; stream 0 if there was none */
	struct known_block known[KNOWN_BLOCKS];
};

static void conclude(struct search *search, enum writer writer, struct trail_position position)
{
	search->writer = writer;
	search->position = position;
}

static void take_run(struct search *search, const struct trail_step *run)
{
	struct known_block *known = &search->known[run->block_number % KNOWN_BLOCKS];
	if (known->space != run->space || known->number != run->block_number) {
		const uint8_t *bytes = run->block->bytes;
		*known = (struct known_block){run->space, run->block_number, {0}};
		for (unsigned i = 0; i < run->block->count; bytes += run->block->lengths[i++]) {
			if (isa_writes_slice(bytes, run->block->lengths[i], search->slice))
				known->writers[i / 64] |= (uint64_t)1 << i % 64;
		}
	}
	if (!(known->writers[0] | known->writers[1] | known->writers[2] | known->writers[3]))
		return;
	for (uint32_t i = run->count; i-- > 0;) {
		if (known->writers[(run->first + i) / 64] >> (run->first + i) % 64 & 1)
			return conclude(search, WRITER_INSTRUCTION,
					(struct trail_position){run->position.stream,
								run->position.index + i});
	}
}

static bool is_set_for_handler(uint8_t reg)
{
	return reg == TRAIL_RAX || reg == TRAIL_RDX || reg == TRAIL_RSI || reg == TRAIL_RDI ||
	       reg == TRAIL_RSP || reg >= SLICE_VECTORS;
}

/* A new thread or process has its creator's registers, but for the call's result and its stack. */
static struct trail_error *take_start(struct search *search, const struct trail_event *event)
{
	uint8_t reg = search->slice.reg;
	struct trail_position parent = event->start.parent;
	if (!parent.stream || parent.stream >= event->position.stream)
		conclude(search, WRITER_LOADING, event->position);
	else if (reg == TRAIL_RAX ||
		 (reg == TRAIL_RSP && event->start.origin == TRAIL_ORIGIN_THREAD))
		conclude(search, WRITER_KERNEL, parent);
	else
		return trail_cursor_seek(search->cursor, parent, TRAIL_BEFORE_EVENTS);
	return NULL;
}

static struct trail_error *take_event(struct search *search, const struct trail_event *event)
{
	bool starts_handler = event->kind == TRAIL_EVENT_SIGNAL && event->signal.handler;
	if (event->kind == TRAIL_EVENT_SIGNAL_RETURN) {
		if (!search->handler_end.stream)
			search->handler_end = event->position;
		search->handlers++;
	} else if (search->handlers) {
		search->handlers -= starts_handler;
	} else if ((starts_handler && is_set_for_handler(search->slice.reg)) ||
		   (event->kind == TRAIL_EVENT_SYSCALL_RESULT && search->slice.reg == TRAIL_RAX)) {
		conclude(search, WRITER_KERNEL, event->position);
	} else if (event->kind == TRAIL_EVENT_EXEC) {
		conclude(search, WRITER_LOADING, event->position);
	} else if (event->kind == TRAIL_EVENT_START) {
		return take_start(search, event);
	}
	return NULL;
}

static struct trail_error *walk_back(struct search *search)
{
	struct trail_error *err = NULL;
	for (const struct trail_step *step;
	     !err && !search->writer && !(err = trail_cursor_prev(search->cursor, &step));) {
		if (step->kind == TRAIL_STEP_GAP)
			err = error_new(TRAIL_ERROR_RANGE,
					"the register was not written since the gap at %" PRIu32
					":%" PRIu64,
					step->position.stream, step->position.index);
		else if (step->kind == TRAIL_STEP_EVENT)
			err = take_event(search, step->event);
		else if (step->kind == TRAIL_STEP_END && search->handlers)
			conclude(search, WRITER_KERNEL, search->handler_end);
		else if (step->kind == TRAIL_STEP_END)
			conclude(search, WRITER_LOADING, step->position);
		else if (!search->handlers)
			take_run(search, step);
	}
	return err;
}

static struct trail_error *read_at(struct trail_replay *replay, struct location location,
				   struct trail_position position, bool on_arrival, void *bytes)
{
	struct moment moment;
	struct trail_error *err = moment_at(replay, position, on_arrival, &moment);
	return err ? err : location_read(replay, location, moment, bytes);
}

/* A handler may change the registers that its return restores. */
static struct trail_error *check_handlers(struct trail_replay *replay, struct location location,
					  const uint8_t *value, struct search *search)
{
	struct trail_position after = search->position;
	after.index += search->writer == WRITER_INSTRUCTION;
	for (int on_arrival = search->writer != WRITER_LOADING; on_arrival >= 0; on_arrival--) {
		uint8_t written[REGISTER_BYTES_MAX];
		struct trail_error *err = read_at(replay, location, after, on_arrival, written);
		if (err || memcmp(written, value, location.size) == 0)
			return err;
	}
	conclude(search, WRITER_KERNEL, search->handler_end);
	return NULL;
}

struct trail_error *register_find_write(struct trail_replay *replay, struct location location,
					struct moment before, struct watch_hit *out)
{
	AUTO_FREE struct search *search = calloc(1, sizeof(*search));
	if (!search)
		return error_no_memory();
	struct trail_position position = before.goal.position;
	search->slice = location_slice(location);
	*out = (struct watch_hit){.end = location.size, .is_mapped = true};
	struct trail_error *err = location_read(replay, location, before, out->new_bytes);
	err = err ? err : trail_cursor_create(replay->replayer.trail, position, &search->cursor);
	if (!err && !before.goal.on_arrival)
		err = trail_cursor_seek(search->cursor, position, TRAIL_AFTER_EVENTS);
	err = err ? err : walk_back(search);
	trail_cursor_destroy(search->cursor);
	if (!err && search->handler_end.stream)
		err = check_handlers(replay, location, out->new_bytes, search);

	out->writer = search->writer;
	out->position = search->position;
	out->was_mapped = search->writer != WRITER_LOADING;
	if (err || !out->was_mapped)
		return err;
	return read_at(replay, location, out->position, out->writer == WRITER_KERNEL,
		       out->old_bytes);
}
