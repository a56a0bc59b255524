#include "replay/watch_pass.h"

#include <string.h>

#include "base/cleanup.h"
#include "engine/context.h"

struct note_reader {
	const struct watch_pass *pass;
	const struct note *note;
	bool has_hit;
	struct watch_hit pending; /* it waits for its new bytes */
	bool needs_change;	  /* or else it wrote nothing */
	bool is_shared;
};

/* What one note says. */
struct touch {
	enum writer writer;
	struct trail_position position;
	uint32_t start;
	uint32_t end;
	bool writes;
	bool needs_change;
};

static bool add_range(struct touch *touch, struct watched watched, uint64_t address, uint64_t size)
{
	uint64_t start = address > watched.address ? address - watched.address : 0;
	uint64_t skipped = address > watched.address ? 0 : watched.address - address;
	if (start >= watched.size || skipped >= size)
		return false;
	uint64_t end =
		size - skipped < watched.size - start ? start + size - skipped : watched.size;
	touch->start = touch->end && touch->start < start ? touch->start : (uint32_t)start;
	touch->end = touch->end > end ? touch->end : (uint32_t)end;
	return true;
}

/* A cmpxchg that fails stores the old value back, and one that succeeds may store it again. */
static bool comparison_holds(const struct note_reader *reader, const struct isa_access *access)
{
	struct watched watched = reader->pass->watched;
	const uint8_t *old = reader->note->shown;
	const uint64_t *registers = reader->note->head->registers;
	return access->size <= sizeof(uint64_t) && access->address >= watched.address &&
	       access->address + access->size <= watched.address + watched.size &&
	       memcmp(old + (access->address - watched.address), &registers[RAX], access->size) ==
		       0;
}

static void examine_instruction(struct note_reader *reader, struct touch *touch)
{
	struct watched watched = reader->pass->watched;
	struct isa_accesses accesses;
	touch->writer = WRITER_INSTRUCTION;
	if (!note_accesses(reader->note, &accesses)) {
		touch->writes = touch->needs_change = true;
		touch->end = watched.size;
		return;
	}
	for (const struct isa_access *access = accesses.items;
	     access < accesses.items + accesses.count; access++) {
		bool writes = access->flags & ACCESS_WRITE;
		if (!(writes || watched.reads) ||
		    !add_range(touch, watched, access->address, access->size) || !writes)
			continue;
		touch->writes = true;
		touch->needs_change = !watched.reads && (access->flags & ACCESS_IF_EQUAL) &&
				      !comparison_holds(reader, access);
	}
}

static void examine_write(struct note_reader *reader, struct touch *touch)
{
	const uint64_t *fields = reader->note->head->fields;
	add_range(touch, reader->pass->watched, fields[0], fields[2]);
	switch (fields[1]) {
	case STATE_BY_LOADING:
		touch->writer = WRITER_LOADING;
		break;
	case STATE_BY_OTHERS:
		touch->writer = WRITER_OTHERS;
		touch->needs_change = reader->is_shared = true;
		break;
	case STATE_BY_DEBUGGER:
		touch->writer = WRITER_OTHERS;
		break;
	case STATE_BY_INSTRUCTION: /* these entries cover more than was stored */
		touch->writer = WRITER_INSTRUCTION;
		touch->needs_change = true;
		touch->position.index--;
		break;
	default:
		touch->writer = WRITER_KERNEL;
	}
}

static void examine_move(const struct note_reader *reader, struct touch *touch)
{
	const uint64_t *fields = reader->note->head->fields;
	struct watched watched = reader->pass->watched;
	uint64_t kept = fields[1] < fields[3] ? fields[1] : fields[3];
	uint64_t stays = fields[0] == fields[2] ? kept : 0;
	if (!stays && add_range(touch, watched, fields[2], kept))
		touch->writer = WRITER_MOVING;
	else if (add_range(touch, watched, fields[2] + kept, fields[3] - kept))
		touch->writer = WRITER_MAPPING;
	else if (add_range(touch, watched, fields[0] + stays, fields[1] - stays))
		touch->writer = fields[4] ? WRITER_DISCARDING : WRITER_UNMAPPING;
}

static void examine_entry(struct note_reader *reader, struct touch *touch)
{
	const struct watch_note *note = reader->note->head;
	touch->writes = true;
	if (note->entry_kind == STATE_WRITE)
		return examine_write(reader, touch);
	if (note->entry_kind == STATE_MOVE)
		return examine_move(reader, touch);
	add_range(touch, reader->pass->watched, note->fields[0], note->fields[1]);
	touch->writer = note->entry_kind == STATE_MAP	  ? WRITER_MAPPING
			: note->entry_kind == STATE_UNMAP ? WRITER_UNMAPPING
							  : WRITER_DISCARDING;
}

static struct trail_error *finish_pending(struct note_reader *reader)
{
	struct watch_hit *hit = &reader->pending;
	size_t size = reader->pass->watched.size;
	hit->is_mapped = reader->note->head->is_mapped;
	hit->is_shared = reader->is_shared;
	memcpy(hit->new_bytes, reader->note->shown, size);
	bool is_void =
		(reader->needs_change && memcmp(hit->old_bytes, hit->new_bytes, size) == 0) ||
		(hit->writer == WRITER_UNMAPPING && !hit->was_mapped);
	struct trail_error *err = is_void ? NULL : reader->pass->visit(reader->pass->context, hit);
	reader->has_hit |= !is_void;
	hit->writer = WRITER_NONE;
	return err;
}

/* An instruction starts again after an interruption, and may have its result put right by an entry.
 */
static bool continues_pending(const struct watch_hit *hit, const struct touch *touch)
{
	return (hit->writer == WRITER_INSTRUCTION || hit->writer == WRITER_KERNEL) &&
	       hit->writer == touch->writer && hit->position.stream == touch->position.stream &&
	       hit->position.index == touch->position.index;
}

static struct trail_error *take_note(void *context, const struct note *whole)
{
	struct note_reader *reader = context;
	const struct watch_note *note = whole->head;
	struct watch_hit *hit = &reader->pending;
	struct touch touch = {.position = {note->stream, note->index}};
	reader->note = whole;
	if (note->kind == NOTE_ENTRY)
		examine_entry(reader, &touch);
	else if (note->kind < NOTE_ENTRY)
		examine_instruction(reader, &touch);

	if (touch.end && continues_pending(hit, &touch)) {
		hit->start = touch.start < hit->start ? touch.start : hit->start;
		hit->end = touch.end > hit->end ? touch.end : hit->end;
		return NULL;
	}
	if (!touch.end && note->kind < NOTE_LAST)
		return NULL;
	struct trail_error *err = hit->writer ? finish_pending(reader) : NULL;
	hit->writer = touch.writer;
	hit->position = touch.position;
	hit->start = touch.start;
	hit->end = touch.end;
	hit->only_reads = !touch.writes;
	hit->is_from_file = note->entry_kind == STATE_MAP && note->fields[3];
	hit->moved_from = reader->pass->watched.address - note->fields[2] + note->fields[0];
	hit->was_mapped = note->is_mapped;
	memcpy(hit->old_bytes, reader->note->shown, reader->pass->watched.size);
	reader->needs_change = touch.needs_change;
	return err;
}

static bool has_enough(void *context, uint64_t clock)
{
	const struct watch_pass *pass = ((const struct note_reader *)context)->pass;
	return pass->has_enough && pass->has_enough(pass->context, clock);
}

struct trail_error *watch_pass_run(struct replayer *replayer, const struct session *start,
				   struct goal goal, const struct watch_pass *pass,
				   struct pass_outcome *out)
{
	struct watched watched = pass->watched;
	AUTO_FREE struct note_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return error_no_memory();
	reader->pass = pass;
	point_table_clear(note_points(replayer));
	point_table_add_range(
		note_points(replayer),
		(struct watched_range){watched.address, watched.size,
				       RANGE_WRITE | (watched.reads ? RANGE_READ : 0)});
	struct note_pass notes = {watched.size, pass->candidates_max, take_note, has_enough,
				  reader};
	struct trail_error *err = note_pass_run(replayer, start, goal, &notes, out);
	out->has_hit = reader->has_hit;
	return err;
}

void watch_hit_copy(struct watch_hit *to, const struct watch_hit *from, size_t size)
{
	memcpy(to, from, offsetof(struct watch_hit, old_bytes));
	memcpy(to->old_bytes, from->old_bytes, size);
	memcpy(to->new_bytes, from->new_bytes, size);
}
