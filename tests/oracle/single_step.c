/* The tests' oracle: single-steps a program with ptrace, and writes the address of each executed
 * instruction as a little-endian 64-bit word. It shares no code with the recorder.
 *
 *     single_step OUTPUT PROGRAM ARG...
 *
 * With SINGLE_STEP_REGISTERS set, each address is followed by the registers before that
 * instruction: a struct user_regs_struct, a struct user_fpregs_struct, and the upper halves of ymm.
 *
 * It counts as a trail does: a `rep` instruction once, one that faults not at all, and the system
 * call that ends the process. It follows the first thread only, through signal handlers and exec,
 * and exits as the program did.
 *
 * The kernel resets SIGTRAP's handler if a step ends while that signal is blocked, so a program
 * that handles SIGTRAP must use SA_NODEFER. The program can also see the trap flag.
 */
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	EXIT_ORACLE_FAILED = 125,
	EXIT_SIGNALLED = 128,
	INSTRUCTION_SIZE_MAX = 15,
	XSAVE_BYTES_MAX = 16384,
	YMM_AT = 576,
	YMM_BYTES = 256,
	/* The si_code of the stop at a handler's first instruction, where nothing has run. */
	CODE_HANDLER_ENTERED = SIGTRAP,
};

static long request(enum __ptrace_request what, pid_t pid, uint64_t address, uint64_t data)
{
	errno = 0;
	long result = ptrace(what, pid, address, data);
	if (errno)
		err(EXIT_ORACLE_FAILED, "ptrace request %d", what);
	return result;
}

static uint64_t read_pc(pid_t pid)
{
	return (uint64_t)request(PTRACE_PEEKUSER, pid, offsetof(struct user, regs.rip), 0);
}

static uint8_t read_byte(pid_t pid, uint64_t address)
{
	/* An aligned word never reaches into the next page. */
	uint64_t word = (uint64_t)request(PTRACE_PEEKTEXT, pid, address & ~7UL, 0);
	return (uint8_t)(word >> (address % 8 * 8));
}

static bool is_prefix(uint8_t byte)
{
	return (byte & 0xf0) == 0x40 || (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 ||
	       byte == 0xf2 || byte == 0xf3;
}

/* Tells another iteration of `rep` from a jump to itself. */
static bool is_string_instruction(pid_t pid, uint64_t pc)
{
	for (unsigned i = 0; i < INSTRUCTION_SIZE_MAX; i++) {
		uint8_t byte = read_byte(pid, pc + i);
		if (!is_prefix(byte))
			return (byte >= 0xa4 && byte <= 0xa7) || (byte >= 0xaa && byte <= 0xaf);
	}
	return false;
}

static bool writes_registers;
static struct {
	struct user_regs_struct general;
	struct user_fpregs_struct legacy;
	uint8_t ymm[YMM_BYTES];
} registers;

static void read_registers(pid_t pid)
{
	static uint8_t area[XSAVE_BYTES_MAX];
	request(PTRACE_GETREGS, pid, 0, (uint64_t)&registers.general);
	request(PTRACE_GETREGSET, pid, NT_X86_XSTATE,
		(uint64_t)(&(struct iovec){area, sizeof area}));
	memcpy(&registers.legacy, area, sizeof registers.legacy);
	memcpy(registers.ymm, area + YMM_AT, sizeof registers.ymm);
}

static void write_address(FILE *output, uint64_t address)
{
	if (fwrite(&address, sizeof address, 1, output) != 1 ||
	    (writes_registers && fwrite(&registers, sizeof registers, 1, output) != 1))
		err(EXIT_ORACLE_FAILED, "writing addresses");
}

static int wait_for(pid_t pid)
{
	int status;
	if (waitpid(pid, &status, 0) != pid)
		err(EXIT_ORACLE_FAILED, "waitpid");
	return status;
}

static pid_t launch(char **command)
{
	/* Steps are several times faster when both processes share a core. */
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET((size_t)sched_getcpu(), &one);
	sched_setaffinity(0, sizeof one, &one);

	pid_t pid = fork();
	if (pid < 0)
		err(EXIT_ORACLE_FAILED, "fork");
	if (pid == 0) {
		request(PTRACE_TRACEME, 0, 0, 0);
		execvp(command[0], command);
		err(EXIT_ORACLE_FAILED, "%s", command[0]);
	}
	if (!WIFSTOPPED(wait_for(pid)))
		errx(EXIT_ORACLE_FAILED, "%s did not start", command[0]);
	request(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL);
	return pid;
}

/* Accounts for a stop after stepping from `*pc`. Returns the signal that the program is owed. */
static int handle_stop(pid_t pid, int signal, uint64_t *pc, FILE *output)
{
	siginfo_t info;
	request(PTRACE_GETSIGINFO, pid, 0, (uint64_t)&info);
	uint64_t before = *pc;
	*pc = read_pc(pid);

	if (signal != SIGTRAP)
		return signal;
	if (info.si_code == CODE_HANDLER_ENTERED)
		return 0;
	if (*pc != before || !is_string_instruction(pid, before))
		write_address(output, before);
	/* The step over a system call ends with TRAP_BRKPT; int3 gives SI_KERNEL. */
	return info.si_code == TRAP_TRACE || info.si_code == TRAP_BRKPT ? 0 : SIGTRAP;
}

static int step_to_end(pid_t pid, FILE *output)
{
	uint64_t pc = read_pc(pid);
	int owed = 0;

	for (uint64_t last_pc = 0;;) {
		if (writes_registers && (pc != last_pc || !is_string_instruction(pid, pc)))
			read_registers(pid);
		last_pc = pc;
		request(PTRACE_SINGLESTEP, pid, 0, (uint64_t)owed);
		int status = wait_for(pid);
		if (!WIFSTOPPED(status)) {
			if (WIFEXITED(status) || WTERMSIG(status) != owed)
				write_address(output, pc);
			return WIFEXITED(status) ? WEXITSTATUS(status)
						 : EXIT_SIGNALLED + WTERMSIG(status);
		}
		/* An exec stops once in the middle of its system call, and again at the end. */
		bool within_exec = status >> 16 == PTRACE_EVENT_EXEC;
		owed = within_exec ? 0 : handle_stop(pid, WSTOPSIG(status), &pc, output);
	}
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(EXIT_ORACLE_FAILED, "usage: single_step OUTPUT PROGRAM ARG...");

	writes_registers = getenv("SINGLE_STEP_REGISTERS");
	unsetenv("SINGLE_STEP_REGISTERS");
	pid_t pid = launch(argv + 2);
	FILE *output = fopen(argv[1], "wb");
	if (!output)
		err(EXIT_ORACLE_FAILED, "%s", argv[1]);
	int status = step_to_end(pid, output);
	if (fclose(output))
		err(EXIT_ORACLE_FAILED, "%s", argv[1]);
	return status;
}
