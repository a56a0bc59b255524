#include "replay/watch_pass.h"

#include <asm/hwcap2.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/cleanup.h"
#include "engine/context.h"
#include "isa/accesses.h"

/* How soon a pass with too many candidates is given up. */
#define WORK_OF_SLICE ((uint64_t)50000000)

struct note_reader {
	struct watch_pass *pass;
	const struct processor *processor;
	size_t gathered;
	union {
		struct watch_note note;
		uint8_t bytes[sizeof(struct watch_note) + WATCH_BYTES_MAX + XSAVE_BYTES];
	};
	struct trail_registers registers;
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
	const uint8_t *old = reader->bytes + sizeof(reader->note);
	const uint64_t *registers = reader->note.registers;
	return access->size <= sizeof(uint64_t) && access->address >= watched.address &&
	       access->address + access->size <= watched.address + watched.size &&
	       memcmp(old + (access->address - watched.address), &registers[RAX], access->size) ==
		       0;
}

static void examine_instruction(struct note_reader *reader, struct touch *touch)
{
	const struct watch_note *note = &reader->note;
	struct watched watched = reader->pass->watched;
	const uint8_t *vectors = reader->bytes + sizeof(*note) + watch_padded(watched.size);
	struct isa_accesses accesses;
	registers_unpack(reader->processor, note->registers, note->has_vectors ? vectors : NULL,
			 &reader->registers);
	touch->writer = WRITER_INSTRUCTION;
	if (!isa_accesses(note->code, sizeof(note->code), note->registers[STATE_PC],
			  &reader->registers, &accesses)) {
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
	const uint64_t *fields = reader->note.fields;
	add_range(touch, reader->pass->watched, fields[0], fields[2]);
	switch (fields[1]) {
	case STATE_BY_LOADING:
		touch->writer = WRITER_LOADING;
		break;
	case STATE_BY_OTHERS:
		touch->writer = WRITER_OTHERS;
		touch->needs_change = reader->is_shared = true;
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
	const uint64_t *fields = reader->note.fields;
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
	const struct watch_note *note = &reader->note;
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
	hit->is_mapped = reader->note.is_mapped;
	hit->is_shared = reader->is_shared;
	memcpy(hit->new_bytes, reader->bytes + sizeof(reader->note), size);
	bool is_void =
		(reader->needs_change && memcmp(hit->old_bytes, hit->new_bytes, size) == 0) ||
		(hit->writer == WRITER_UNMAPPING && !hit->was_mapped);
	struct trail_error *err = is_void ? NULL : reader->pass->visit(reader->pass->context, hit);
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

static struct trail_error *take_note(struct note_reader *reader)
{
	const struct watch_note *note = &reader->note;
	struct watch_hit *hit = &reader->pending;
	struct touch touch = {.position = {note->stream, note->index}};
	if (note->kind == NOTE_ENTRY)
		examine_entry(reader, &touch);
	else if (note->kind < NOTE_ENTRY)
		examine_instruction(reader, &touch);
	reader->pass->had_too_many |= note->kind == NOTE_TOO_MANY;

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
	memcpy(hit->old_bytes, reader->bytes + sizeof(*note), reader->pass->watched.size);
	reader->needs_change = touch.needs_change;
	return err;
}

static size_t note_size(const struct note_reader *reader)
{
	size_t size = sizeof(reader->note) + watch_padded(reader->pass->watched.size);
	return reader->gathered >= size && reader->note.has_vectors ? size + XSAVE_BYTES : size;
}

static struct trail_error *read_notes(void *context, const uint32_t *words, size_t count)
{
	struct note_reader *reader = context;
	const uint8_t *next = (const uint8_t *)words;
	for (size_t left = count * sizeof(*words); left;) {
		size_t missing = note_size(reader) - reader->gathered;
		size_t step = left < missing ? left : missing;
		memcpy(reader->bytes + reader->gathered, next, step);
		reader->gathered += step;
		next += step;
		left -= step;
		if (reader->gathered < note_size(reader))
			continue;
		reader->gathered = 0;
		struct trail_error *err = take_note(reader);
		if (err)
			return err;
	}
	return NULL;
}

static struct trail_error *run(struct replayer *replayer, struct session *session, struct goal goal,
			       struct watch_pass *pass)
{
	struct machines *machines = &replayer->machines;
	struct watched watched = pass->watched;
	struct trail_error *err =
		ORDER(machines, session->machine, ORDER_WATCH, watched.address, watched.size,
		      watched.reads, pass->candidates_max, getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE);
	for (enum arrival arrival = ARRIVED_AT_WORK;
	     !err && arrival == ARRIVED_AT_WORK && !pass->had_too_many;) {
		goal.work = session->work + WORK_OF_SLICE;
		err = session_advance(replayer, session, goal, NULL, &arrival);
	}
	pass->clock = session->schedule.clock;
	err = err ? err : ORDER(machines, session->machine, ORDER_WATCH, 0, 0);
	return err ? err : machines_flush(machines);
}

struct trail_error *watch_pass_run(struct replayer *replayer, const struct session *start,
				   struct goal goal, struct watch_pass *pass)
{
	struct machines *machines = &replayer->machines;
	AUTO_FREE struct note_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return error_no_memory();
	struct session session;
	struct trail_error *err = session_copy(replayer, start, &session);
	if (err)
		return err;
	reader->pass = pass;
	reader->processor = &machines->area->processor;
	machines->read_path = read_notes;
	machines->path_context = reader;
	err = run(replayer, &session, goal, pass);
	machines->read_path = NULL;
	session_end(replayer, &session);
	return err;
}
