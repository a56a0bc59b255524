#include "gdb/flow_ppc.h"

#define STACK_SIZE 4096u
#define TABLE_MIDDLE (PPC_STAGE + PPC_STAGE_SIZE / 2)
#define STUB_RUNS_MAX 4

void flow_ppc_registers(struct symbols *symbols, const struct flow_instruction *here,
			const struct register_layout *layout, struct register_values *values)
{
	if ((layout->isa != TRAIL_ISA_PPC64 && layout->isa != TRAIL_ISA_PPC64LE) || !here->block ||
	    !(symbols_function(symbols, here->place.module, here->place.offset, NULL)->flags &
	      SYMBOL_PLT))
		return;
	register_set(layout, values, register_find(layout, "r1"), PPC_STAGE);
	register_set(layout, values, register_find(layout, "r2"), TABLE_MIDDLE);
}

/* Where the next jump led; 0 if none comes soon. */
static struct trail_error *find_destination(struct trail_cursor *cursor, uint64_t *out)
{
	uint64_t end = 0;
	for (int runs = 0; runs < STUB_RUNS_MAX; runs++) {
		const struct trail_step *step = NULL;
		struct trail_error *err = flow_walk_move(cursor, false, &step);
		if (err || step->kind != TRAIL_STEP_RUN)
			return err;
		if (end && step->address != end) {
			*out = step->address;
			break;
		}
		end = step->address + flow_run_size(step, step->count);
	}
	return NULL;
}

struct trail_error *flow_ppc_read(const struct trail *trail, struct trail_cursor **cursor,
				  struct trail_position at, const struct register_layout *layout,
				  uint64_t address, uint8_t *bytes, size_t size)
{
	bool is_stack = address - PPC_STAGE < STACK_SIZE;
	uint64_t word = is_stack ? TABLE_MIDDLE : 0;
	struct trail_error *err = flow_walk_seek(trail, cursor, at, TRAIL_AFTER_EVENTS);
	if (!err && !is_stack)
		err = find_destination(*cursor, &word);
	for (size_t i = 0; i < size; i++) {
		size_t place = (address + i) % 8;
		bytes[i] = (uint8_t)(word >> 8 * (layout->is_big_endian ? 7 - place : place));
	}
	return err;
}
