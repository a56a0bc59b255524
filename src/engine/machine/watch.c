#include "engine/machine/watch.h"

#include <string.h>
#include <sys/mman.h>

#include "engine/bell.h"
#include "engine/machine/guard.h"
#include "engine/machine/machine.h"
#include "engine/points/inspection.h"
#include "engine/points/points.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/settings.h"
#include "engine/translator/watch_filter.h"
#include "engine/watch_protocol.h"

#define LEGACY_COMPONENTS 3u
#define ENTRY_FIELDS 5

struct stepper {
	uint32_t stream;
	struct agent_stepping stepping;
};

static bool is_watching;
static uint64_t notes_left;
static size_t shown_bytes;
/* A fault, or the log's end, can bring a thread to the same instruction again. */
static uint64_t visited_clock = UINT64_MAX;

static struct stepper *steppers; /* by slot; NULL without an experiment */
static uint64_t current_slot;

static struct {
	struct watch_note note;
	uint8_t bytes[WATCH_BYTES_MAX];
} sent;

/* Completes `sent.note`, and sends it. It is about `ahead` instructions after those counted. */
static void send_note(enum note_kind kind, uint32_t ahead, bool with_vectors)
{
	static uint8_t vectors[XSAVE_BYTES] __attribute__((aligned(64)));
	uint64_t components = settings.processor.components;
	sent.note.kind = (uint8_t)kind;
	sent.note.stream = machine_progress.stream;
	sent.note.index = machine_progress.index + ahead;
	sent.note.clock = machine_progress.clock + ahead;
	sent.note.has_vectors = with_vectors;
	sent.note.is_mapped =
		shown_bytes &&
		machine_read(sent.bytes, points_table()->ranges->address, shown_bytes);
	machine_send((const uint32_t *)&sent, (sizeof(sent.note) + watch_padded(shown_bytes)) / 4);
	if (!with_vectors)
		return;
	guarded_save_vectors(vectors, components ? components | LEGACY_COMPONENTS : 0);
	machine_send((const uint32_t *)vectors, sizeof(vectors) / 4);
}

/* Outside the cache. */
static void end_watch(enum note_kind kind)
{
	send_note(kind, 0, false);
	is_watching = false;
	guard_stop();
	points_set(NULL);
}

static bool may_send_more(void)
{
	return notes_left-- > 0 && !SHARED_LOAD(machine_area->has_enough_notes);
}

bool machine_set_watch(const uint64_t *fields)
{
	if (fields[1] > WATCH_BYTES_MAX)
		return false;
	if (is_watching)
		end_watch(NOTE_LAST);
	is_watching = fields[0];
	shown_bytes = fields[1];
	notes_left = fields[2];
	visited_clock = UINT64_MAX;
	if (is_watching) {
		points_set(&machine_area->points);
		guard_start(machine_progress.clock);
	}
	return true;
}

bool machine_set_experiment(const uint64_t *fields)
{
	long own = runtime_map(MACHINE_THREADS_MAX * sizeof(*steppers), PROT_READ | PROT_WRITE);
	long shared = runtime_map(page_up(fields[1]), PROT_NONE);
	if (sys_failed(own) || sys_failed(shared) ||
	    sys_failed(SYS(mmap, shared, fields[1], PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			   machine_area->files, fields[0])))
		return false;
	steppers = (struct stepper *)own;
	steppers[current_slot].stream = machine_progress.stream;
	points_set_experiment((struct agent_experiment *)shared);
	return true;
}

void machine_watch_switch(uint64_t slot, uint32_t stream)
{
	current_slot = slot;
	if (steppers && steppers[slot].stream != stream)
		steppers[slot] = (struct stepper){.stream = stream};
}

bool machine_is_stepping(void)
{
	return steppers && steppers[current_slot].stepping.count;
}

void machine_visit(struct thread *thread)
{
	if (visited_clock == machine_progress.clock)
		return;
	visited_clock = machine_progress.clock;
	struct agent_place place = {thread->context.pc, machine_progress.stream,
				    machine_progress.index};
	if (steppers)
		points_collect(thread, &place, &steppers[current_slot].stepping);
	if (!is_watching || !points_should_stop(thread))
		return;
	if (may_send_more())
		send_note(NOTE_BREAKPOINT, 0, false);
	else
		end_watch(NOTE_TOO_MANY);
}

void machine_collect_fault(struct thread *thread, uint64_t pc, uint64_t index)
{
	struct agent_place place = {pc, machine_progress.stream, index};
	static uint64_t collected_clock = UINT64_MAX;
	if (!steppers || thread->context.pc != pc || collected_clock == machine_progress.clock)
		return;
	collected_clock = machine_progress.clock;
	points_collect(thread, &place, &steppers[current_slot].stepping);
}

static bool pass_probe(struct thread *thread, const struct exit *exit)
{
	uint32_t epoch = cache_epoch();
	thread->context.pc = exit->target;
	thread->context.exit = EXIT_INTERRUPTED;
	machine_count(thread);
	if (machine_progress.remaining <= 0)
		return false;
	cache_leave(thread);
	machine_visit(thread);
	cache_enter(thread);
	return epoch == cache_epoch() && !machine_is_stepping();
}

static void describe_instruction(const struct context *context)
{
	inspection_read_general(context, sent.note.registers);
	for (size_t size = INSN_BYTES_MAX; size && !guest_read(sent.note.code, context->pc, size);)
		size--;
}

static bool pass_filter(struct thread *thread, const struct exit *exit)
{
	struct context *context = &thread->context;
	uint32_t before = exit->detail % WATCHED_INSNS_MAX;
	if (!points_may_touch(context, exit))
		return true;

	context->pc = exit->target;
	machine_count_finished(thread);
	if (!may_send_more()) {
		log_correct_run(thread, before);
		context->exit = EXIT_INTERRUPTED;
		cache_leave(thread);
		end_watch(NOTE_TOO_MANY);
		return false;
	}
	describe_instruction(context);
	send_note(NOTE_INSTRUCTION, before, exit->detail & WATCH_NEEDS_ALL_REGISTERS);
	return true;
}

bool machine_watch_exit(struct thread *thread, const struct exit *exit)
{
	thread->context.host_pc = cache_start() + exit->site + sizeof(uint32_t);
	return exit->kind == EXIT_WATCH	  ? pass_filter(thread, exit)
	       : exit->kind == EXIT_PROBE ? pass_probe(thread, exit)
					  : false;
}

static bool touches(uint64_t start, uint64_t size)
{
	guard_yield(start, size);
	return point_table_find_range(points_table(), start, size, RANGE_WRITE);
}

static bool entry_touches(uint8_t kind, const uint64_t *fields, size_t size)
{
	switch (kind) {
	case STATE_WRITE:
		return touches(fields[0], size);
	case STATE_MAP:
	case STATE_UNMAP:
	case STATE_DISCARD:
		return touches(fields[0], fields[1]);
	case STATE_MOVE:
		guard_yield(fields[2], fields[3]);
		return touches(fields[0], fields[1]) || touches(fields[2], fields[3]);
	default:
		return false;
	}
}

void machine_watch_entry(struct thread *thread, uint8_t kind, const uint64_t *fields, size_t size)
{
	const struct context *context = &thread->context;
	if (!is_watching || !points_table()->range_count)
		return;
	if (kind == STATE_INTERRUPT && fields[1] < context->registers[RCX]) {
		describe_instruction(context);
		sent.note.registers[RCX] -= fields[1];
		send_note(NOTE_PARTIAL_REPEAT, 0, false);
	} else if (entry_touches(kind, fields, size)) {
		memcpy(sent.note.fields, fields, ENTRY_FIELDS * sizeof(*fields));
		if (kind == STATE_WRITE)
			sent.note.fields[2] = size;
		sent.note.entry_kind = kind;
		send_note(NOTE_ENTRY, 0, false);
	}
}
