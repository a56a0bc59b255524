#include "engine/machine/watch.h"

#include <asm/prctl.h>
#include <string.h>

#include "engine/machine/machine.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/settings.h"
#include "engine/sys.h"
#include "engine/watch_protocol.h"

#define LEGACY_COMPONENTS 3u
#define ENTRY_FIELDS 5

static struct watch watch;
static uint64_t notes_left;

static struct {
	struct watch_note note;
	uint8_t bytes[WATCH_BYTES_MAX];
} sent;

const struct watch *machine_watch(void)
{
	return watch.size ? &watch : NULL;
}

/* Completes `sent.note`, and sends it. */
static void send_note(enum note_kind kind, uint64_t index, bool with_vectors)
{
	static uint8_t vectors[XSAVE_BYTES] __attribute__((aligned(64)));
	uint64_t components = settings.processor.components;
	sent.note.kind = (uint8_t)kind;
	sent.note.stream = machine_progress.stream;
	sent.note.index = index;
	sent.note.has_vectors = with_vectors;
	sent.note.is_mapped = machine_read(sent.bytes, watch.address, watch.size);
	machine_send((const uint32_t *)&sent, (sizeof(sent.note) + watch_padded(watch.size)) / 4);
	if (!with_vectors)
		return;
	guarded_save_vectors(vectors, components ? components | LEGACY_COMPONENTS : 0);
	machine_send((const uint32_t *)vectors, sizeof(vectors) / 4);
}

static void end_watch(enum note_kind kind)
{
	send_note(kind, machine_progress.index, false);
	watch.size = 0;
}

bool machine_set_watch(const uint64_t *fields)
{
	if (fields[1] > WATCH_BYTES_MAX)
		return false;
	if (watch.size)
		end_watch(NOTE_LAST);
	watch = (struct watch){fields[0], (uint32_t)fields[1], fields[2], fields[4]};
	notes_left = fields[3];
	if (cache_start())
		cache_forget_all();
	return true;
}

static bool touches(uint64_t start, uint64_t size)
{
	return size && (start - watch.address < watch.size || watch.address - start < size);
}

/* Whatever the size of its elements. */
static bool repeat_may_touch(const struct context *context, uint64_t start)
{
	uint64_t count = context->registers[RCX];
	if (count >> 47)
		return true;
	return touches(context->flags & FLAG_DIRECTION ? start + 1 - 8 * count : start,
		       count ? 8 * count + 7 : 0);
}

static void describe_instruction(const struct context *context, uint64_t pc, bool with_segments)
{
	uint64_t *registers = sent.note.registers;
	memcpy(registers, context->registers, sizeof(context->registers));
	registers[STATE_PC] = pc;
	registers[STATE_FLAGS] = context->flags;
	registers[STATE_GS_BASE] = context->gs_base;
	if (with_segments && watch.has_fs_instructions)
		__asm__ volatile("rdfsbase %0" : "=r"(registers[STATE_FS_BASE]));
	else if (with_segments)
		SYS(arch_prctl, ARCH_GET_FS, &registers[STATE_FS_BASE]);
	for (size_t size = INSN_BYTES_MAX; size && !guest_read(sent.note.code, pc, size);)
		size--;
}

bool machine_watch_instruction(struct thread *thread, const struct exit *exit)
{
	struct context *context = &thread->context;
	uint32_t before = exit->detail % WATCHED_INSNS_MAX;
	bool needs_all = exit->detail & WATCH_NEEDS_ALL_REGISTERS;
	context->host_pc = cache_start() + exit->site + sizeof(uint32_t);
	if ((exit->detail & WATCH_IS_REPEATED) &&
	    !repeat_may_touch(context, context->registers[RDI]) &&
	    !(watch.reads && repeat_may_touch(context, context->registers[RSI])))
		return true;

	machine_count_finished(thread);
	if (notes_left-- == 0) {
		end_watch(NOTE_TOO_MANY);
		log_correct_run(thread, before);
		context->pc = exit->target;
		context->exit = EXIT_INTERRUPTED;
		cache_leave(thread);
		cache_forget_all();
		return false;
	}
	describe_instruction(context, exit->target, needs_all);
	send_note(NOTE_INSTRUCTION, machine_progress.index + before, needs_all);
	return true;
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
		return touches(fields[0], fields[1]) || touches(fields[2], fields[3]);
	default:
		return false;
	}
}

void machine_watch_entry(struct thread *thread, uint8_t kind, const uint64_t *fields, size_t size)
{
	const struct context *context = &thread->context;
	if (!watch.size)
		return;
	if (kind == STATE_INTERRUPT && fields[1] < context->registers[RCX]) {
		describe_instruction(context, context->pc, true);
		sent.note.registers[RCX] -= fields[1];
		send_note(NOTE_PARTIAL_REPEAT, machine_progress.index, false);
	} else if (entry_touches(kind, fields, size)) {
		memcpy(sent.note.fields, fields, ENTRY_FIELDS * sizeof(*fields));
		if (kind == STATE_WRITE)
			sent.note.fields[2] = size;
		sent.note.entry_kind = kind;
		send_note(NOTE_ENTRY, machine_progress.index, false);
	}
}
