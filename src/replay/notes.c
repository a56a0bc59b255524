#include "replay/notes.h"

#include <string.h>

#include "base/cleanup.h"
#include "engine/bell.h"

/* A pass can be given up only between slices, so they start small. */
#define WORK_OF_FIRST_SLICE ((uint64_t)2000000)
#define WORK_OF_SLICE_MAX ((uint64_t)50000000)

struct note_reader {
	const struct note_pass *pass;
	struct pass_outcome *outcome;
	struct machine_area *area;
	size_t gathered;
	union {
		struct watch_note head;
		uint8_t bytes[sizeof(struct watch_note) + WATCH_BYTES_MAX + XSAVE_BYTES];
	};
};

bool note_accesses(const struct note *note, struct isa_accesses *out)
{
	const struct watch_note *head = note->head;
	struct trail_registers registers;
	registers_unpack(note->processor, head->registers, note->vectors, &registers);
	return isa_accesses(head->code, sizeof(head->code), head->registers[STATE_PC], &registers,
			    out);
}

static size_t size_before_vectors(const struct note_reader *reader)
{
	return sizeof(reader->head) + watch_padded(reader->pass->shown_bytes);
}

static size_t note_size(const struct note_reader *reader)
{
	size_t size = size_before_vectors(reader);
	return reader->gathered >= size && reader->head.has_vectors ? size + XSAVE_BYTES : size;
}

static bool has_enough(const struct note_reader *reader)
{
	const struct note_pass *pass = reader->pass;
	return pass->has_enough && pass->has_enough(pass->context, reader->outcome->clock);
}

static struct trail_error *take_note(struct note_reader *reader)
{
	struct note note = {&reader->head, reader->bytes + sizeof(reader->head),
			    reader->head.has_vectors ? reader->bytes + size_before_vectors(reader)
						     : NULL,
			    &reader->area->processor};
	reader->outcome->had_too_many |=
		reader->head.kind == NOTE_TOO_MANY && !reader->area->has_enough_notes;
	struct trail_error *err = reader->pass->take(reader->pass->context, &note);
	if (err || has_enough(reader))
		SHARED_STORE(reader->area->has_enough_notes, 1);
	return err;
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
			       const struct note_reader *reader)
{
	struct machines *machines = &replayer->machines;
	struct pass_outcome *outcome = reader->outcome;
	struct trail_error *err =
		ORDER(machines, session->machine, ORDER_WATCH, 1, reader->pass->shown_bytes,
		      reader->pass->notes_max, outcome->clock);
	for (uint64_t slice = WORK_OF_FIRST_SLICE; !err && outcome->arrival == ARRIVED_AT_WORK &&
						   !outcome->had_too_many && !has_enough(reader);
	     slice = 2 * slice < WORK_OF_SLICE_MAX ? 2 * slice : WORK_OF_SLICE_MAX) {
		goal.work = session->work + slice;
		err = session_advance(replayer, session, goal, NULL, &outcome->arrival);
		outcome->clock = err ? outcome->clock : session->schedule.clock;
	}
	err = err ? err : ORDER(machines, session->machine, ORDER_WATCH, 0, 0, 0, outcome->clock);
	return err ? err : machines_flush(machines);
}

struct trail_error *note_pass_run(struct replayer *replayer, const struct session *start,
				  struct goal goal, const struct note_pass *pass,
				  struct pass_outcome *out)
{
	struct machines *machines = &replayer->machines;
	*out = (struct pass_outcome){.arrival = ARRIVED_AT_WORK, .clock = start->schedule.clock};
	AUTO_FREE struct note_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return error_no_memory();
	struct session session;
	struct trail_error *err = session_copy(replayer, start, &session);
	if (err)
		return err;
	reader->pass = pass;
	reader->outcome = out;
	reader->area = machines->area;
	machines->area->has_enough_notes = 0;
	machines->read_path = read_notes;
	machines->path_context = reader;
	err = run(replayer, &session, goal, reader);
	machines->read_path = NULL;
	session_end(replayer, &session);
	return err;
}
