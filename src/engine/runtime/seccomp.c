/* The guest's seccomp filters apply to its own calls, and not to the runtime's needs. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>

#include "engine/runtime/guest_memory.h"
#include "engine/runtime/syscalls.h"
#include "engine/sys.h"

#define PROLOGUE_LENGTH 7
#define CALLER_LOW offsetof(struct seccomp_data, instruction_pointer)

/* The kernel's strict mode has no exceptions, so the runtime enforces it instead. */
long seccomp_set_strict(struct thread *thread)
{
	thread->strict_seccomp = true;
	return 0;
}

bool seccomp_strict_allows(uint64_t number)
{
	return number == SYS_read || number == SYS_write || number == SYS_exit ||
	       number == SYS_rt_sigreturn;
}

/* Allows what the runtime's own code asks for, except through the gate. The runtime is always at
 * the same address, so this goes on working after exec. */
static void write_prologue(struct sock_filter *out)
{
	const struct sock_filter prologue[PROLOGUE_LENGTH] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, CALLER_LOW + 4),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, CALLER_LOW),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, (uint32_t)(uint64_t)gate_end, 0, 2),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, (uint32_t)(uint64_t)runtime_text_end, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_LD | BPF_IMM, 0),
	};
	memcpy(out, prologue, sizeof(prologue));
}

long call_with_filter(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	(void)thread;
	static struct sock_filter combined[BPF_MAXINSNS];
	struct sock_fprog program;
	if (!guest_read(&program, arguments[2], sizeof(program)) || program.len == 0)
		return gate_call(number, arguments);
	if (program.len > BPF_MAXINSNS - PROLOGUE_LENGTH)
		return -EINVAL;

	space_lock();
	long result = -EFAULT;
	if (guest_read(combined + PROLOGUE_LENGTH, (uint64_t)program.filter,
		       program.len * sizeof(*combined))) {
		write_prologue(combined);
		program = (struct sock_fprog){(uint16_t)(program.len + PROLOGUE_LENGTH), combined};
		arguments[2] = (uint64_t)&program;
		result = gate_call(number, arguments);
	}
	space_unlock();
	return result;
}
