#include "gdb/flow_move.h"

#include "base/cleanup.h"
#include "gdb/flow_walk.h"
#include "isa/classify.h"
#include "trail/bytes.h"

/* `addis r2,r12,N` or `lis r2,N`, and one more instruction. */
#define PPC_TOC_SETUP_SIZE 8u
#define PPC_ADDIS_R2_R12 0x3c4cu
#define PPC_LIS_R2 0x3c40u

static bool has_point_at(const struct stop_points *points, uint64_t address)
{
	for (size_t i = 0; i < points->count; i++)
		if (points->items[i].address == address)
			return true;
	return false;
}

static struct trail_error *instruction_at(const struct flow_mover *mover,
					  const struct flow_thread *thread, uint64_t index,
					  struct flow_instruction *out)
{
	return flow_walk_instruction(mover->trail, mover->cursor,
				     (struct trail_position){thread->span.stream, index}, out);
}

static bool depends_on_registers(const struct flow_instruction *next)
{
	struct isa_class class;
	return next->block &&
	       isa_classify(TRAIL_ISA_RISCV64, next->bytes, next->size, next->place.address,
			    &class) &&
	       class.ending != TRAIL_ENDING_NONE && class.ending != TRAIL_ENDING_SYSCALL &&
	       (class.conditional || !class.target);
}

/* GDB steps RISC-V code by continuing to a breakpoint where it expects to arrive, which it can't
 * work out for a branch with no registers. So continuing from one stops at once, as if at a
 * breakpoint that is gone: GDB ends a step there, and otherwise continues again. */
static struct trail_error *continue_riscv(const struct flow_mover *mover,
					  const struct flow_thread *thread,
					  const struct resumption *how, struct gdb_client *client,
					  struct flow_arrival *out)
{
	struct flow_instruction next;
	struct trail_error *err = instruction_at(mover, thread, thread->place.index, &next);
	if (err)
		return err;
	bool is_blind = !thread->place.at_signal && depends_on_registers(&next) &&
			!has_point_at(how->points, next.place.address);
	struct resumption step = {.steps = true, .points = how->points};
	err = flow_search_run(mover->search, &thread->span, thread->place, is_blind ? &step : how,
			      client, out);
	if (!err && is_blind && out->kind == STOP_STEPPED)
		out->kind = STOP_BREAKPOINT;
	return err;
}

static bool is_global_entry(const struct flow_mover *mover, uint64_t address)
{
	uint8_t word[4];
	if (flow_image_read(mover->image, NULL, address, word, sizeof(word)) != sizeof(word))
		return false;
	uint64_t opcode = load_le(word + 2, 2);
	return opcode == PPC_ADDIS_R2_R12 || opcode == PPC_LIS_R2;
}

/* To go back over a call, GDB 13 waits at the function's start, which a ppc64le caller in the same
 * module jumps past. So arriving at the local entry counts as arriving at the start. */
static struct trail_error *reverse_ppc64le(const struct flow_mover *mover,
					   const struct flow_thread *thread,
					   const struct resumption *how, struct gdb_client *client,
					   struct flow_arrival *out)
{
	AUTO_FREE struct stop_point *items = calloc(2 * how->points->count + 1, sizeof(*items));
	if (!items)
		return error_no_memory();
	struct stop_points points = {items, .passed_signals = how->points->passed_signals};
	for (size_t i = 0; i < how->points->count; i++) {
		uint64_t address = how->points->items[i].address;
		items[points.count++].address = address;
		if (is_global_entry(mover, address))
			items[points.count++].address = address + PPC_TOC_SETUP_SIZE;
	}
	struct resumption wider = *how;
	wider.points = &points;

	/* A thread that stands at a local entry has yet to pass the start. */
	struct flow_place from = thread->place;
	if (!from.pc_shortfall && !from.at_signal)
		from = (struct flow_place){from.index + 1, .at_signal = true};
	for (;; from = out->place) {
		struct flow_instruction there;
		struct flow_instruction before = {0};
		struct trail_error *err =
			flow_search_run(mover->search, &thread->span, from, &wider, client, out);
		if (err)
			return err;
		bool has_moved = out->place.index < thread->place.index;
		if (out->kind != STOP_BREAKPOINT)
			return NULL;
		if ((err = instruction_at(mover, thread, out->place.index, &there)))
			return err;
		uint64_t pc = there.place.address;
		if (has_moved && has_point_at(how->points, pc))
			return NULL;
		if (out->place.index > thread->span.first &&
		    (err = instruction_at(mover, thread, out->place.index - 1, &before)))
			return err;
		uint64_t start = pc - PPC_TOC_SETUP_SIZE;
		if (before.place.address != pc - 4 && has_point_at(how->points, start) &&
		    is_global_entry(mover, start)) {
			out->place.pc_shortfall = PPC_TOC_SETUP_SIZE;
			return NULL;
		}
	}
}

struct trail_error *flow_move(const struct flow_mover *mover, const struct flow_thread *thread,
			      const struct resumption *how, struct gdb_client *client,
			      struct flow_arrival *out)
{
	if (mover->isa == TRAIL_ISA_RISCV64 && !how->steps && !how->backwards && client &&
	    client->has_swbreak)
		return continue_riscv(mover, thread, how, client, out);
	if (mover->isa == TRAIL_ISA_PPC64LE && !how->steps && how->backwards)
		return reverse_ppc64le(mover, thread, how, client, out);
	return flow_search_run(mover->search, &thread->span, thread->place, how, client, out);
}
