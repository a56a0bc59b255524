#include "hardware/bts.h"

#include <elf.h>
#include <stdlib.h>

#include "isa/classify.h"
#include "trail/bytes.h"

#define KNOWN_BITS 12

/* How far code may run with no branch taken, before an interruption that has no record. */
#define STRAIGHT_BYTES_MAX (64u << 10)

struct instruction {
	uint64_t address;
	const struct space *space;
	uint32_t epoch;
	struct isa_class class; /* its length is 0 if the code is missing */
	uint8_t isa;
};

struct bts {
	struct track *track;
	struct resumptions *resumptions;
	uint32_t stream;
	struct task task;
	uint64_t time;
	uint32_t epoch;
	/* Its address is where the latest branch went. For a thread that has left for a kernel
	 * whose branches are not recorded, it is the next in its own code. */
	struct resumption *place;
	uint64_t entered_kernel; /* where the latest record did that, or 0 */
	struct trail_event entry;
	struct instruction known[1u << KNOWN_BITS];
};

struct trail_error *bts_create(struct builder *builder, uint32_t stream,
			       struct resumptions *resumptions, struct bts **out)
{
	struct bts *bts = calloc(1, sizeof(*bts));
	if (!bts)
		return error_no_memory();
	struct trail_error *err = track_create(builder, stream, &bts->track);
	if (err) {
		free(bts);
		return err;
	}
	bts->resumptions = resumptions;
	bts->stream = stream;
	*out = bts;
	return NULL;
}

void bts_destroy(struct bts *bts)
{
	if (bts)
		track_destroy(bts->track);
	free(bts);
}

struct track *bts_track(const struct bts *bts)
{
	return bts->track;
}

struct trail_error *bts_enter(struct bts *bts, const struct task *task, uint64_t time)
{
	if (task->tid != bts->task.tid || task->space != bts->task.space)
		bts->entered_kernel = 0;
	bts->task = *task;
	bts->time = time;
	bts->epoch = space_epoch(task->space, time).number;
	track_enter(bts->track, task);
	bts->place = resumption_of(bts->resumptions, task, bts->stream);
	return bts->place ? NULL : error_no_memory();
}

static bool is_kernel(uint64_t address)
{
	return address >> 63;
}

/* No record says which mode the processor was in, but the file that holds the code does. */
static enum trail_isa isa_at(const struct bts *bts, uint64_t address)
{
	struct space_mapping mapping;
	uint8_t class = 0;
	if (address >> 32 == 0 && space_find(bts->task.space, bts->time, address, &mapping) &&
	    mapping.binary && binary_format(mapping.binary) == BINARY_ELF)
		binary_read(mapping.binary, EI_CLASS, &class, 1);
	return class == ELFCLASS32 ? TRAIL_ISA_X86_32 : TRAIL_ISA_X86_64;
}

static const struct instruction *instruction_at(struct bts *bts, uint64_t address)
{
	struct instruction *known = &bts->known[address * 0x9e3779b97f4a7c15u >> (64 - KNOWN_BITS)];
	if (known->address == address && known->space == bts->task.space &&
	    known->epoch == bts->epoch && known->class.length)
		return known;
	uint8_t bytes[ISA_INSTRUCTION_BYTES_MAX];
	size_t size = space_read(bts->task.space, bts->time, address, bytes, sizeof(bytes));
	*known = (struct instruction){address, bts->task.space, bts->epoch,
				      .isa = (uint8_t)isa_at(bts, address)};
	if (!isa_classify(known->isa, bytes, size, address, &known->class))
		known->class = (struct isa_class){0};
	return known;
}

/* Whether code can get from the one to the other with no branch taken. */
static bool runs_on_to(struct bts *bts, uint64_t from, uint64_t to)
{
	if (to - from > STRAIGHT_BYTES_MAX)
		return false;
	while (from < to) {
		const struct isa_class *class = &instruction_at(bts, from)->class;
		if (!class->length ||
		    (class->ending > TRAIL_ENDING_BRANCH && class->ending != TRAIL_ENDING_SYSCALL))
			return false;
		from += class->length;
	}
	return from == to;
}

/* An interrupt or a fault leaves a record too, whose source has not run. */
static bool is_own_branch(const struct isa_class *class, uint64_t from, uint64_t to)
{
	switch (class->ending) {
	case TRAIL_ENDING_NONE:
		return !class->length;
	case TRAIL_ENDING_BRANCH:
	case TRAIL_ENDING_JUMP:
	case TRAIL_ENDING_CALL:
		return class->target == to;
	case TRAIL_ENDING_SYSCALL:
		return true;
	default:
		return is_kernel(from) || !is_kernel(to);
	}
}

/* The kernel was not traced, and now goes back to user code. */
static void come_back(struct bts *bts, uint64_t to)
{
	struct resumption *place = bts->place;
	bts->entered_kernel = 0;
	if (place->address && runs_on_to(bts, place->address, to))
		return;
	/* A system call that is restarted goes back by one instruction. */
	if (place->has_run && !(place->address && runs_on_to(bts, to, place->address) &&
				instruction_at(bts, to)->class.ending == TRAIL_ENDING_SYSCALL))
		track_gap(bts->track, TRAIL_GAP_FILTERED,
			  "the kernel went back to another place, as for a signal");
	place->address = to;
}

static void take_branch(struct bts *bts, uint64_t from, uint64_t to)
{
	struct resumption *place = bts->place;
	if (is_kernel(from) && !is_kernel(to) && !is_kernel(place->address)) {
		come_back(bts, to);
		return;
	}
	if (bts->entered_kernel && is_kernel(from)) {
		track_event(bts->track, &bts->entry);
		place->address = bts->entered_kernel;
	}
	bts->entered_kernel = 0;

	struct instruction last = *instruction_at(bts, from);
	bool has_run = is_own_branch(&last.class, from, to);
	uint64_t start = place->address ? place->address : from;
	(has_run ? track_through : track_range)(bts->track, last.isa, start, from);
	place->has_run = true;
	place->address = to;

	uint64_t next = has_run ? from + last.class.length : from;
	struct trail_event event = {
		.kind = TRAIL_EVENT_EXCEPTION,
		.exception = {has_run ? TRAIL_EXCEPTION_CALL : TRAIL_EXCEPTION_UNKNOWN, .pc = next,
			      .handler = to}};
	if (is_kernel(to) && !is_kernel(from)) {
		bts->entered_kernel = to;
		bts->entry = event;
		place->address = next;
	} else if (!has_run) {
		track_event(bts->track, &event);
	} else if (last.class.returns_from_exception) {
		track_event(bts->track, &(struct trail_event){.kind = TRAIL_EVENT_EXCEPTION_RETURN,
							      .exception.pc = to});
	}
}

/* Where both programs have code, the kernel's return to an entry point shows the new one. */
static bool follows_exec(const struct bts *bts, const struct coming_exec *exec, uint64_t from,
			 uint64_t to)
{
	if (!is_kernel(from))
		return coming_exec_has_alone(exec, &bts->task, from);
	return !is_kernel(to) && (coming_exec_has_alone(exec, &bts->task, to) ||
				  (bts->place->has_run && to != bts->place->address &&
				   coming_exec_starts_at(exec, to)));
}

/* The kernel fills the ends of its pages with zeros, but may leave an old record's last words. */
struct trail_error *bts_feed(struct bts *bts, const uint8_t *records, size_t size,
			     struct coming_exec *exec)
{
	for (const uint8_t *record = records; record < records + size; record += BTS_RECORD_SIZE) {
		uint64_t from = load_le(record, sizeof(from));
		uint64_t to = load_le(record + sizeof(from), sizeof(to));
		if (!from && !is_kernel(to))
			continue;
		if (exec && exec->space && follows_exec(bts, exec, from, to)) {
			struct task task = exec->pass(exec);
			struct trail_error *err = bts_enter(bts, &task, bts->time);
			if (err)
				return err;
		}
		take_branch(bts, from, to);
	}
	return NULL;
}

void bts_break(struct bts *bts, const char *why)
{
	track_gap(bts->track, TRAIL_GAP_LOST, why);
	bts->entered_kernel = 0;
	*bts->place = (struct resumption){.space = bts->task.space};
}
