#include "gdb/flow_arm.h"

#include <sys/param.h>

#include "gdb/flow_walk.h"
#include "trail/bytes.h"

#define ARM_LINK 14u
#define ARM_PC 15u
#define ARM_USER_MODE 0x10u
#define ARM_THUMB_STATE 0x20u

/* The pc's number unless it is a `bx`. */
static size_t branch_register(const struct flow_instruction *instruction)
{
	uint64_t code = load_le(instruction->bytes, MIN(instruction->size, 4));
	if (instruction->block->isa == TRAIL_ISA_THUMB)
		return (code & 0xffffff87) == 0x4700 ? code >> 3 & 0xf : ARM_PC;
	return (code & 0x0ffffff0) == 0x012fff10 ? code & 0xf : ARM_PC;
}

/* Where the instruction that the cursor stands before led, as `bx` takes it; 0 if that is unknown.
 */
static struct trail_error *find_destination(struct trail_cursor *cursor, uint64_t *out)
{
	const struct trail_step *step = NULL;
	struct trail_error *err = flow_walk_move(cursor, false, &step);
	if (!err && step->kind == TRAIL_STEP_RUN)
		*out = step->address | (step->block->isa == TRAIL_ISA_THUMB);
	else if (!err && flow_is_placed_signal(step->event))
		*out = step->event->signal.pc;
	return err;
}

struct trail_error *flow_arm_registers(const struct trail *trail, struct trail_cursor **cursor,
				       struct stack_windows *stacks, struct trail_position at,
				       const struct register_layout *layout,
				       struct register_values *values)
{
	struct flow_instruction here;
	struct trail_error *err = flow_walk_instruction(trail, cursor, at, &here);
	if (err)
		return err;
	bool is_thumb = here.block && here.block->isa == TRAIL_ISA_THUMB;
	register_set(layout, values, register_find(layout, "cpsr"),
		     ARM_USER_MODE | (is_thumb ? ARM_THUMB_STATE : 0));
	size_t number = here.block ? branch_register(&here) : ARM_PC;
	if (number == ARM_PC || here.place.address != register_get(layout, values, layout->pc))
		return NULL;

	uint64_t value = 0;
	struct trail_position next = {at.stream, here.index + 1};
	if ((err = trail_cursor_seek(*cursor, next, TRAIL_BEFORE_EVENTS)) ||
	    (err = find_destination(*cursor, &value)))
		return err;
	/* A conditional one fell through. If it was a return, the stack knows where to. */
	if (!value || value >> 1 == (here.place.address + here.size) >> 1) {
		const struct stack_node *node = NULL;
		err = number == ARM_LINK ? stack_windows_at(stacks, at, &node) : NULL;
		value = node ? node->frame.return_address : 0;
	}
	if (value)
		register_set(layout, values, number, value);
	return err;
}
