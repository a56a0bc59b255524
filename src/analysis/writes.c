#include "analysis/writes.h"

#include <string.h>

#include "analysis/register_writes.h"
#include "isa/linux.h"

struct trail_error *location_read(struct trail_replay *replay, struct location location,
				  struct moment at, void *bytes)
{
	const struct trail_registers *registers;
	struct trail_error *err = moment_go(replay, at);
	if (err || !location.is_register)
		return err ? err
			   : trail_replay_read(replay, location.address, bytes, location.size);
	err = trail_replay_registers(replay, at.goal.position.stream, &registers);
	if (!err)
		memcpy(bytes, isa_slice_bytes(registers, location_slice(location)), location.size);
	return err;
}

struct trail_error *write_find_last(struct trail_replay *replay, struct location location,
				    struct moment before, struct write *out)
{
	struct watch_hit *hit = &out->hit;
	out->location = location;
	if (location.is_register)
		return register_find_write(replay, location, before, hit);
	for (bool is_again = false;; is_again = true) {
		struct trail_position moved = before.goal.position;
		struct watched watched = {out->location.address, location.size, false};
		struct trail_error *err = watch_find_last(replay, watched, before, hit);
		if (err || hit->writer != WRITER_MOVING || hit->end - hit->start < location.size ||
		    (is_again && moved.stream == hit->position.stream &&
		     moved.index == hit->position.index))
			return err;
		out->location.address = hit->moved_from;
		err = moment_at(replay, hit->position, true, &before);
		if (err)
			return err;
	}
}

static struct trail_error *note_events(struct trail_cursor *cursor, struct write_site *site)
{
	const struct trail_step *step;
	struct trail_error *err;
	while (!(err = trail_cursor_next(cursor, &step)) && step->event) {
		const struct trail_event *event = step->event;
		if (event->kind == TRAIL_EVENT_SIGNAL && event->signal.handler)
			site->signal = event->signal.number;
		if (event->kind == TRAIL_EVENT_SYSCALL && site->position.index > 1) {
			const struct syscall_info *call =
				linux_syscall(event->syscall.isa, event->syscall.number);
			site->system_call = call ? call->name : "a system call";
		}
	}
	site->position.index -= site->system_call != NULL;
	return err;
}

struct trail_error *write_locate(struct trail_cursor *cursor, enum writer writer,
				 struct trail_position position, struct write_site *out)
{
	struct write_site site = {.position = position};
	const struct trail_step *step;
	struct trail_error *err = NULL;
	if (writer != WRITER_INSTRUCTION && writer != WRITER_OTHERS) {
		err = trail_cursor_seek(cursor, position, TRAIL_BEFORE_EVENTS);
		err = err ? err : note_events(cursor, &site);
	}
	err = err ? err : trail_cursor_seek(cursor, site.position, TRAIL_AFTER_EVENTS);
	err = err ? err : trail_cursor_next(cursor, &step);
	if (err)
		return err;
	if (step->kind == TRAIL_STEP_RUN) {
		const struct trail_block *block = step->block;
		uint64_t inside = step->address - block->address;
		uint8_t length = block->lengths[step->first];
		site.place = (struct stack_place){step->address,
						  block->module ? block->module_offset + inside
								: step->address,
						  block->module};
		site.size = length <= sizeof(site.bytes) ? length : 0;
		memcpy(site.bytes, block->bytes + inside, site.size);
	}
	*out = site;
	return NULL;
}
