/* If an interrupt is raised while QEMU translates the instruction to step, it reports the step
 * without making it, and GDB then hits the same breakpoint twice. Such a step is made again. */
#include "gdb/stub_inside.h"

/* An instruction that jumps to itself changes nothing either. */
#define ATTEMPTS_MAX 4

void stub_step_release(struct stub_step *step)
{
	rsp_buffer_release(&step->registers);
}

void stub_step_begin(struct stub_target *self, struct thread_id cpu, struct stub_step *step)
{
	struct rsp_scanner reply;
	step->cpu = (struct thread_id){cpu.pid ? cpu.pid : 1, cpu.tid};
	struct trail_error *err = stub_select_cpu(self, step->cpu);
	err = err ? err : stub_ask(self, &reply, "g");
	if (!err)
		rsp_put_bytes(&step->registers, reply.next, reply.left);
	trail_error_destroy(err);
}

bool stub_step_is_owed(struct stub_target *self, struct stub_step *step, const struct stop *stop)
{
	struct rsp_scanner reply;
	if (!step->registers.size || stop->kind != STOP_STEPPED ||
	    !thread_id_equal(stop->thread, step->cpu) || ++step->attempts == ATTEMPTS_MAX)
		return false;
	struct trail_error *err = stub_ask(self, &reply, "g");
	bool is_owed = !err && rsp_is(reply, step->registers.data);
	trail_error_destroy(err);
	return is_owed;
}
