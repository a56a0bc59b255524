/* Breakpoints, watchpoints and tracepoints in a live program. */
#include "engine/points/inspection.h"
#include "engine/points/points.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/probes.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/zydis_link.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/sys.h"
#include "engine/translator/watch_filter.h"
#include "engine/xsave_registers.h"
#include "isa/accesses.h"

/* What has been taken up. Under the lock. */
static struct {
	uint32_t points_version;
	int32_t segment;
	struct agent_experiment *experiment;
	uint32_t generation;
	bool is_running;
	uint32_t round; /* grows whenever tracing starts or stops */
} taken = {.segment = -1};

bool debug_shares(uint64_t address)
{
	return address == (uint64_t)debug_area || address == (uint64_t)taken.experiment;
}

static void attach_experiment(int32_t segment)
{
	points_set_experiment(NULL);
	if (taken.experiment)
		SYS(shmdt, taken.experiment);
	long address = segment < 0 ? -1 : SYS(shmat, segment, NULL, 0);
	taken.experiment = sys_failed(address) ? NULL : (struct agent_experiment *)address;
	taken.segment = segment;
	taken.is_running = false;
	taken.round++;
}

static void update_experiment(int32_t segment)
{
	if (segment != taken.segment)
		attach_experiment(segment);
	bool is_running = taken.experiment && agent_experiment_running(taken.experiment);
	if (is_running == taken.is_running &&
	    (!is_running || taken.experiment->generation == taken.generation))
		return;
	taken.round += is_running != taken.is_running;
	taken.is_running = is_running;
	taken.generation = is_running ? taken.experiment->generation : 0;
	points_set_experiment(is_running ? taken.experiment : NULL);
}

void debug_update_points(struct thread *thread)
{
	const struct debug_wishes *wishes = &debug_area->wishes;
	space_lock();
	if (taken.points_version != wishes->points_version) {
		taken.points_version = wishes->points_version;
		points_filter_ranges(true);
		points_set(&wishes->points);
	}
	update_experiment(wishes->experiment);
	if (thread->debug.experiment_round != taken.round)
		thread->debug.stepping.count = 0;
	thread->debug.experiment_round = taken.round;
	space_unlock();
}

void debug_drop_points(void)
{
	space_lock();
	points_set(NULL);
	attach_experiment(-1);
	space_unlock();
}

void debug_leave_debugger(void)
{
	if (!debug_area)
		return;
	points_set(NULL);
	attach_experiment(-1);
	SYS(shmdt, debug_area);
	debug_area = NULL;
}

/* Bytecode may read shared memory, which is hidden under `--state`. */
void debug_visit(struct thread *thread, bool may_stop)
{
	struct debug_state *debug = &thread->debug;
	bool exposes = state_is_on && shared_ranges.count;
	if (exposes)
		shared_expose_all();
	if (probes_is_first_visit(thread)) {
		debug->experiment_round = taken.round;
		points_collect(thread, &(struct agent_place){.pc = thread->context.pc},
			       &debug->stepping);
	}
	may_stop &= !debug->passes_breakpoint || thread->context.pc != debug->step_pc;
	debug->passes_breakpoint = false;
	if (may_stop && !debug->stop.reason && points_should_stop(thread))
		debug->stop.reason = DEBUG_BREAKPOINT;
	if (exposes)
		shared_hide();
}

enum debug_arrival debug_leave_at_access(struct thread *thread, const struct exit *exit)
{
	bool may_touch = points_may_touch(&thread->context, exit);
	log_correct_run(thread, exit->detail % WATCHED_INSNS_MAX);
	thread->context.pc = exit->target;
	return may_touch ? ARRIVAL_ACCESS : ARRIVAL_NEAR_ACCESS;
}

static bool find_watched(uint64_t address, uint64_t size, uint32_t access, struct debug_stop *out)
{
	const struct watched_range *range =
		point_table_find_range(points_table(), address, size, access);
	if (range)
		*out = (struct debug_stop){
			.reason = DEBUG_WATCHPOINT,
			.address = address > range->address ? address : range->address,
			.access = range->access,
		};
	return range != NULL;
}

static void list_accesses(const struct context *context, struct isa_accesses *out)
{
	struct machine_thread now;
	struct trail_registers registers;
	uint8_t code[INSN_BYTES_MAX];
	size_t size = sizeof(code);
	while (size && !guest_read(code, context->pc, size))
		size--;
	debug_get_registers(context, &now);
	registers_unpack(&settings.processor, now.registers, now.vectors, &registers);
	space_lock();
	zydis_enter();
	isa_accesses(code, size, context->pc, &registers, out);
	zydis_leave();
	space_unlock();
}

/* 0 unless the instruction repeats, and goes upwards. */
static uint64_t repeats_to_reach(const struct isa_access *access, uint64_t address)
{
	if (!access->element || access->size == access->element ||
	    (access->flags & ACCESS_DOWNWARD))
		return 0;
	return (address - access->address) / access->element + 1;
}

void debug_foresee_access(struct thread *thread)
{
	struct debug_state *debug = &thread->debug;
	struct isa_accesses accesses;
	if (!points_table()->range_count)
		return;
	list_accesses(&thread->context, &accesses);
	/* Writes come last, and matter most. */
	for (size_t i = accesses.count; i-- > 0;) {
		const struct isa_access *access = &accesses.items[i];
		uint32_t kind = (access->flags & ACCESS_READ ? RANGE_READ : 0u) |
				(access->flags & ACCESS_WRITE ? RANGE_WRITE : 0u);
		if (find_watched(access->address, access->size, kind, &debug->access)) {
			debug->access_pc = thread->context.pc;
			debug->access_count = thread->context.registers[RCX];
			debug->access_reach = repeats_to_reach(access, debug->access.address);
			return;
		}
	}
}

/* A repeated instruction may have been interrupted, or have ended, short of the range. */
void debug_finish_access(struct thread *thread, bool has_branched)
{
	struct debug_state *debug = &thread->debug;
	const struct context *context = &thread->context;
	uint64_t elements = debug->access_count - context->registers[RCX];
	bool has_run = has_branched || context->pc != debug->access_pc || elements;
	if (debug->access_pc && has_run && elements >= debug->access_reach)
		debug->stop = debug->access;
	debug->access_pc = 0;
}

void debug_note_write(struct thread *thread, uint64_t address, uint64_t size)
{
	if (thread->debug.is_on && !thread->debug.stop.reason)
		find_watched(address, size, RANGE_WRITE, &thread->debug.stop);
}
