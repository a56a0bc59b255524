#include "record/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

#include "base/cleanup.h"
#include "engine/bell.h"
#include "engine/exec_plan.h"
#include "record/tracees.h"

#define TRIES_MAX 50
#define RETRY_MICROSECONDS 10000
#define RESIDUE_AREAS_MAX 1000000

#define CALL(tracees, name, ...) tracees_call(tracees, SYS_##name, (const uint64_t[6]){__VA_ARGS__})

static siginfo_t make_kick(void)
{
	siginfo_t kick = {.si_signo = KICK_SIGNAL, .si_code = SI_QUEUE};
	kick.si_ptr = (void *)KICK_MARK;
	return kick;
}

/* The program can write to the channel, so the pid there is only a hint. From another namespace it
 * may even be a thread of the recorder, which has every segment. */
static bool kick_if_holder(const struct segment *segment, pid_t pid)
{
	siginfo_t kick = make_kick();
	return pid > 0 && SYS(tgkill, getpid(), pid, 0) != 0 &&
	       process_has_segment(pid, segment->number) &&
	       SYS(rt_sigqueueinfo, pid, KICK_SIGNAL, &kick) == 0;
}

static bool begin_kick(struct channel *channel)
{
	uint32_t state = SHARED_LOAD(channel->kick);
	return SHARED_LOAD(channel->state) == CHANNEL_STARTED && state <= KICK_SENT &&
	       __sync_bool_compare_and_swap(&channel->kick, state, KICK_SENDING);
}

bool attach_kick_thread(struct channel *channel, pid_t pid, pid_t tid)
{
	siginfo_t kick = make_kick();
	if (!begin_kick(channel))
		return false;
	bool is_sent = SYS(rt_tgsigqueueinfo, pid, tid, KICK_SIGNAL, &kick) == 0;
	SHARED_STORE(channel->kick, KICK_SENT);
	return is_sent;
}

void attach_kick(const struct segment *segment, pid_t other_pid)
{
	struct channel *channel = segment->channel;
	if (!begin_kick(channel))
		return;
	if (!kick_if_holder(segment, (pid_t)channel->pid) &&
	    !kick_if_holder(segment, segment_last_user(segment)))
		kick_if_holder(segment, other_pid);
	SHARED_STORE(channel->kick, KICK_SENT);
}

static bool peek(const struct tracees *tracees, uint64_t address, void *out, size_t size)
{
	return pread(tracees->memory, out, size, (off_t)address) == (ssize_t)size;
}

static bool poke(const struct tracees *tracees, uint64_t address, const void *bytes, size_t size)
{
	return pwrite(tracees->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static bool read_residue(const struct tracees *tracees, struct residue *out)
{
	return peek(tracees, RESIDUE_ADDRESS, out, sizeof(*out)) && out->magic == RESIDUE_MAGIC;
}

static bool is_in_runtime(const struct residue *residue, uint64_t pc)
{
	return pc >= RUNTIME_START && pc < (uint64_t)residue->image_end;
}

/* A runtime whose recorder has died leaves when it is kicked. The process is stopped, so one that
 * has not left yet is sure to take the kick. */
static bool earlier_runtime_runs(const struct tracees *tracees, pid_t pid, bool kicks)
{
	struct residue residue;
	if (!read_residue(tracees, &residue))
		return false;
	siginfo_t kick = make_kick();
	bool runs = !residue.has_left;
	if (runs && kicks && task_catches(tracees->items[0].tid, KICK_SIGNAL))
		SYS(rt_sigqueueinfo, pid, KICK_SIGNAL, &kick);
	for (size_t i = 0; i < tracees->count; i++)
		runs |= is_in_runtime(&residue, tracees->items[i].registers.rip);
	return runs;
}

static void remove_runtime(struct tracees *tracees)
{
	struct residue residue;
	struct residue_area area;
	if (!read_residue(tracees, &residue))
		return;
	area.next = residue.areas;
	for (unsigned i = 0; i < RESIDUE_AREAS_MAX && area.next; i++) {
		if (!peek(tracees, (uint64_t)area.next, &area, sizeof(area)))
			break;
		CALL(tracees, munmap, area.start, area.size);
	}
	CALL(tracees, munmap, RUNTIME_START, (uint64_t)residue.image_end - RUNTIME_START);
}

static struct trail_error *find_syscall_instruction(struct tracees *tracees, uint64_t vdso)
{
	uint8_t code[PAGE_BYTES];
	for (uint64_t at = vdso; vdso && at < vdso + 2 * PAGE_BYTES; at += PAGE_BYTES) {
		const uint8_t *found =
			peek(tracees, at, code, sizeof(code))
				? memmem(code, sizeof(code), "\x0f\x05", SYSCALL_BYTES)
				: NULL;
		if (found) {
			tracees->syscall_address = at + (uint64_t)(found - code);
			return NULL;
		}
	}
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "it has no vDSO; start it under `backtrail record` instead");
}

static bool copy_segment(struct tracees *tracees, int file, const Elf64_Phdr *segment)
{
	AUTO_FREE uint8_t *bytes = malloc(segment->p_filesz + 1);
	return bytes &&
	       pread(file, bytes, segment->p_filesz, (off_t)segment->p_offset) ==
		       (ssize_t)segment->p_filesz &&
	       poke(tracees, segment->p_vaddr, bytes, segment->p_filesz) &&
	       (!(segment->p_flags & PF_X) ||
		CALL(tracees, mprotect, segment->p_vaddr & -PAGE_BYTES,
		     segment->p_vaddr % PAGE_BYTES + segment->p_memsz, PROT_READ | PROT_EXEC) == 0);
}

static struct trail_error *copy_runtime(struct tracees *tracees, const char *path, uint64_t *entry)
{
	struct elf_headers headers;
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
	if (!exec_read_headers(file, &headers))
		return error_new(TRAIL_ERROR_SYSTEM, "can't read %s; reinstall Backtrail", path);
	uint64_t end = 0;
	for (unsigned i = 0; i < headers.file.e_phnum; i++) {
		const Elf64_Phdr *segment = &headers.segments[i];
		if (segment->p_type == PT_LOAD && segment->p_vaddr + segment->p_memsz > end)
			end = segment->p_vaddr + segment->p_memsz;
	}
	if (CALL(tracees, mmap, RUNTIME_START, end - RUNTIME_START, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX) != RUNTIME_START)
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"its memory is short, or it uses the addresses from %#x, which the "
			"runtime needs; start it under `backtrail record` instead",
			RUNTIME_START);
	for (unsigned i = 0; i < headers.file.e_phnum; i++) {
		if (headers.segments[i].p_type != PT_LOAD ||
		    copy_segment(tracees, file, &headers.segments[i]))
			continue;
		CALL(tracees, munmap, RUNTIME_START, end - RUNTIME_START);
		return error_new(TRAIL_ERROR_SYSTEM, "a security policy forbids it new code");
	}
	*entry = headers.file.e_entry;
	return NULL;
}

static struct attached_thread describe_thread(const struct tracee *tracee)
{
	const struct user_regs_struct *r = &tracee->registers;
	return (struct attached_thread){
		.registers = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi, r->r8,
			      r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15},
		.flags = r->eflags,
		.pc = r->rip,
		.gs_base = r->gs_base,
		.signal_mask = tracee->signal_mask,
		.tid = (uint32_t)tracee->tid,
		.restart = tracee->restart,
	};
}

static struct trail_error *explain(enum attach_failure outcome)
{
	switch (outcome) {
	case ATTACH_NO_CHANNEL:
		return error_new(TRAIL_ERROR_SYSTEM, "it can't attach System V shared memory");
	case ATTACH_NO_DECODER:
		return error_new(TRAIL_ERROR_SYSTEM,
				 "it can't open libZydis: it has no descriptor free, or sees other "
				 "files; run the recorder in its container");
	case ATTACH_NO_MEMORY:
		return error_new(TRAIL_ERROR_SYSTEM, "its memory is short (see ulimit -v and "
						     "--cache), or may not be executable");
	default:
		return error_new(TRAIL_ERROR_SYSTEM, "it ended, or the runtime failed to start");
	}
}

static void redirect_threads(struct tracees *tracees, const struct attachment *attachment)
{
	const struct attached_thread *threads = (const void *)(attachment + 1);
	for (size_t i = 0; i < tracees->count; i++) {
		struct tracee *tracee = &tracees->items[i];
		tracee->registers.rip = attachment->thread_entry;
		struct __ptrace_rseq_configuration rseq = {0};
		ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->tid, sizeof(rseq), &rseq);
		tracee->registers.rdi = threads[i].state;
		tracee->registers.rsi = rseq.rseq_abi_pointer;
		tracee->registers.rdx = rseq.rseq_abi_size;
		tracee->registers.rcx = rseq.signature;
		tracee->registers.rsp = threads[i].state - sizeof(uint64_t);
		tracee->registers.eflags = FLAGS_INITIAL;
		tracee->signal_mask = UINT64_MAX;
	}
}

static struct trail_error *start_runtime(struct tracees *tracees, uint64_t entry, int channel,
					 const struct target_mappings *mappings)
{
	size_t size = sizeof(struct attachment) + tracees->count * sizeof(struct attached_thread);
	size_t mappings_size = mappings->count * sizeof(*mappings->items);
	AUTO_FREE struct attachment *attachment = malloc(size);
	if (!attachment)
		return error_no_memory();
	*attachment =
		(struct attachment){channel, (uint32_t)tracees->count, (uint32_t)mappings->count,
				    0,	     mappings->vdso,	       getauxval(AT_HWCAP2),
				    0};
	struct attached_thread *threads = (void *)(attachment + 1);
	for (size_t i = 0; i < tracees->count; i++)
		threads[i] = describe_thread(&tracees->items[i]);

	long mapped = CALL(tracees, mmap, 0, size + mappings_size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX);
	if (sys_failed(mapped))
		return explain(ATTACH_NO_MEMORY);
	uint64_t area = (uint64_t)mapped;
	bool ran = poke(tracees, area, attachment, size) &&
		   poke(tracees, area + size, mappings->items, mappings_size) &&
		   tracees_run(tracees, entry, area) && peek(tracees, area, attachment, size);
	CALL(tracees, munmap, area, size + mappings_size);
	if (!ran || attachment->outcome != ATTACH_WORKED)
		return explain(ran ? attachment->outcome : 0);
	redirect_threads(tracees, attachment);
	return NULL;
}

static struct trail_error *inject(struct tracees *tracees, const struct segment *segment,
				  const struct settings *settings)
{
	pid_t tid = tracees->items[0].tid;
	struct trail_error *err = find_syscall_instruction(tracees, task_vdso(tid));
	if (err)
		return err;
	remove_runtime(tracees);

	struct target_mappings mappings = {.wants_all = settings->logs_state};
	uint64_t entry = 0;
	err = target_read_mappings(tid, tracees->memory, &mappings);
	err = err ? err : copy_runtime(tracees, settings->runtime_path, &entry);
	err = err ? err : start_runtime(tracees, entry, segment->number, &mappings);
	if (err)
		remove_runtime(tracees);
	free(mappings.items);
	return err;
}

struct trail_error *attach(const struct target *target, const struct segment *segment,
			   const struct settings *settings)
{
	for (unsigned tries = 0; tries < TRIES_MAX; tries++) {
		struct tracees tracees;
		struct trail_error *err = tracees_stop(target, &tracees);
		bool must_wait = !err && earlier_runtime_runs(&tracees, target->pid, tries == 0);
		if (!err && !must_wait && settings->logs_state)
			tracees_leave_vdso(&tracees);
		if (!err && !must_wait)
			err = inject(&tracees, segment, settings);
		tracees_release(&tracees);
		if (!must_wait)
			return err ? error_wrap(err, "can't attach to %d", target->pid) : NULL;
		usleep(RETRY_MICROSECONDS);
	}
	return error_new(
		TRAIL_ERROR_ARGUMENT,
		"can't attach to %d: it is being recorded already; end that recording first",
		target->pid);
}
