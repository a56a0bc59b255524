/* A machine's life as a process. The first one never runs a guest: it is the parent of all others,
 * which die with it. */
#include <asm/hwcap2.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "engine/bell.h"
#include "engine/machine/machine.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/zydis_link.h"

#define DECODER_BYTES_MAX ((uint64_t)64 << 20)
#define LIFELINE_MICROSECONDS 200000
#define ENDLESS_MICROSECONDS 1000000000
#define SPINS 2000

struct machine_area *machine_area;
static uint32_t own_slot;
static uint32_t batches_taken;
static uint32_t first_pid;
static uint64_t faults_at_fork;

static void await_batch(void)
{
	struct machine_slot *slot = &machine_area->slots[own_slot];
	for (unsigned spins = 0;; spins++) {
		uint32_t seen = bell_read(&slot->bell);
		if (SHARED_LOAD(slot->batches) != batches_taken)
			break;
		if (spins < SPINS) {
			__builtin_ia32_pause();
			continue;
		}
		bell_wait(&slot->bell, seen,
			  own_slot ? ENDLESS_MICROSECONDS : LIFELINE_MICROSECONDS);
		if (!own_slot &&
		    SYS(poll, (&(struct pollfd){machine_area->lifeline, POLLIN}), 1, 0))
			SYS(exit_group, 0);
	}
	batches_taken++;
}

static void announce(void)
{
	batches_taken = SHARED_LOAD(machine_area->slots[own_slot].batches);
	SHARED_STORE(machine_area->slots[own_slot].pid, (uint32_t)SYS(getpid));
	bell_ring(&machine_area->controller_bell);
}

void machine_finish_batch(enum machine_status status, uint64_t detail)
{
	machine_area->status = status;
	machine_area->detail = detail;
	machine_area->stream = machine_progress.stream;
	machine_area->index = machine_progress.index;
	SHARED_STORE(machine_area->is_done, 1);
	bell_ring(&machine_area->controller_bell);
	await_batch();
}

void machine_await_reader(uint64_t read)
{
	struct bell *bell = &machine_area->slots[own_slot].bell;
	uint32_t seen = bell_read(bell);
	bell_ring(&machine_area->controller_bell);
	if (SHARED_LOAD(machine_area->path_read) == read)
		bell_wait(bell, seen, ENDLESS_MICROSECONDS);
}

bool machine_fork(uint32_t slot, enum machine_status *status)
{
	struct rusage usage = {0};
	SYS(getrusage, RUSAGE_SELF, &usage);
	machine_area->resident_bytes = (uint64_t)usage.ru_maxrss * 1024;
	machine_area->page_faults = (uint64_t)usage.ru_minflt - faults_at_fork;
	faults_at_fork = (uint64_t)usage.ru_minflt;
	long pid = SYS(clone, own_slot ? CLONE_PARENT : SIGCHLD);
	if (pid < 0)
		*status = MACHINE_NO_MEMORY;
	if (pid != 0)
		return false;

	SYS(prctl, PR_SET_PDEATHSIG, SIGKILL);
	if (SYS(getppid) != first_pid)
		SYS(exit_group, 0);
	own_slot = slot;
	faults_at_fork = 0;
	announce();
	await_batch();
	return true;
}

#define ALLOW(name) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* The guest's calls are never made. This is for a guest that has overwritten the runtime. */
static void confine(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(rt_sigreturn),
		ALLOW(futex),
		ALLOW(arch_prctl),
		ALLOW(rt_sigprocmask),
		ALLOW(mmap),
		ALLOW(munmap),
		ALLOW(mremap),
		ALLOW(mprotect),
		ALLOW(madvise),
		ALLOW(msync),
		ALLOW(clone),
		ALLOW(getpid),
		ALLOW(getppid),
		ALLOW(getrusage),
		ALLOW(poll),
		ALLOW(sched_yield),
		ALLOW(exit_group),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PR_SET_PDEATHSIG, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	struct sock_fprog program = {sizeof(filter) / sizeof(*filter), filter};
	SYS(prctl, PR_SET_NO_NEW_PRIVS, 1);
	SYS(seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

static void take_signals(struct thread *thread)
{
	thread->process = &thread->own_process;
	thread_adopt(thread);
	for (int number = 1; number <= SIGSEGV; number++) {
		if (SIGNAL_BIT(number) & FAULT_SIGNALS)
			signal_install(thread->process, number);
	}
	signal_set_real_action(SIGCHLD, &(struct action){.handler = HANDLER_IGNORE});
	signal_set_real_mask(~FAULT_SIGNALS);
}

void machine_start(int area_file, uint64_t hardware_features)
{
	static struct channel unread;
	long area = SYS(mmap, MACHINE_ARENA + DECODER_BYTES_MAX, sizeof(*machine_area),
			PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, area_file, 0);
	machine_area = (struct machine_area *)area;
	if (sys_failed(area) || machine_area->version != PROTOCOL_VERSION)
		runtime_fail("can't replay",
			     "memory is short, or the runtime is another version's");
	SYS(close, area_file);
	settings.replays = true;
	settings.processor = machine_area->processor;
	runtime_map_from(page_up((uint64_t)(machine_area + 1)));
	if (!zydis_load(machine_area->decoder_path, MACHINE_ARENA + DECODER_BYTES_MAX,
			hardware_features & HWCAP2_FSGSBASE))
		runtime_fail(machine_area->decoder_path, "can't be loaded; reinstall Zydis");
	struct thread *thread = thread_allocate();
	if (!thread || !machine_make_log(thread) || !machine_make_threads())
		runtime_fail("can't replay", "memory is short (see ulimit -v)");
	thread->channel = &unread;
	thread->context.flags = FLAGS_INITIAL;
	take_signals(thread);
	first_pid = thread->pid;

	/* The guest may need the addresses of our first stack and vDSO. */
	SYS(munmap, MACHINE_ARENA + MACHINE_ARENA_BYTES,
	    USER_ADDRESS_END - PAGE_BYTES - MACHINE_ARENA - MACHINE_ARENA_BYTES);
	SYS(setrlimit, RLIMIT_CORE, (&(struct rlimit){0, 0}));
	SYS(prctl, PR_SET_NAME, "backtrail-replay");
	SYS(close, 2);
	confine();
	announce();
	await_batch();
	enter_interrupted();
}
