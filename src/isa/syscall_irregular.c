/* Calls whose outputs take a little code to find. */
#include <asm/unistd.h>
#include <linux/capability.h>
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/sem.h>

#include "isa/syscall_table.h"

static uint64_t bitmap_size(uint64_t bits)
{
	return (bits + 63) / 64 * 8;
}

static void report_poll(const struct syscall_note *note, int64_t result,
			const struct syscall_memory *memory)
{
	enum {
		POLLFD = 8,
		REVENTS = 6
	};
	if (!syscall_got_to_write(result) && !syscall_was_interrupted(result))
		return;
	for (uint64_t i = 0; i < (uint32_t)note->arguments[1]; i++) {
		uint64_t at = note->arguments[0] + i * POLLFD + REVENTS;
		uint16_t events;
		if (result < 0 && !memory->read(&events, at, sizeof(events)))
			return;
		memory->wrote(memory->context, at, sizeof(events));
	}
}

const struct syscall_code syscall_code_poll = {NULL, report_poll};

/* The registers still hold the arguments of the call that it resumes, and tell which that was: only
 * poll gives a count, and only clock_nanosleep and futex can have 0 as their second. */
static void report_restart(const struct syscall_note *note, int64_t result,
			   const struct syscall_memory *memory)
{
	if (result > 0)
		report_poll(note, result, memory);
	else if (syscall_was_interrupted(result))
		syscall_wrote_mapped(memory, note->arguments[note->arguments[1] ? 1 : 3],
				     SIZE_TIME);
}

const struct syscall_code syscall_code_restart = {NULL, report_restart};

/* process_vm_writev. Signal 0 only asks whether the target is one of the caller's threads. */
static bool prepare_vm_write(struct syscall_note *note, const struct syscall_memory *memory)
{
	if (!memory->query)
		return false;
	uint64_t own = (uint64_t)memory->query(__NR_getpid, 0, 0, 0, 0);
	note->saved[0] = memory->query(__NR_tgkill, own, note->arguments[0], 0, 0) == 0;
	return !note->saved[0] ||
	       syscall_vector_survives(memory, note->arguments[3], note->arguments[4], 0, 0);
}

static void report_vm_write(const struct syscall_note *note, int64_t result,
			    const struct syscall_memory *memory)
{
	if (note->saved[0] && syscall_got_to_write(result))
		syscall_wrote_vector(memory, note->arguments[3], note->arguments[4], result);
}

const struct syscall_code syscall_code_vm_write = {prepare_vm_write, report_vm_write};

/* The kernel stops at the size of its own table of descriptors, which may be less. */
static void report_select(const struct syscall_note *note, int64_t result,
			  const struct syscall_memory *memory)
{
	int32_t count = (int32_t)note->arguments[0];
	if (count <= 0 || !syscall_got_to_write(result))
		return;
	for (int set = 1; set <= 3; set++)
		syscall_wrote_mapped(memory, note->arguments[set], bitmap_size((uint64_t)count));
}

const struct syscall_code syscall_code_select = {NULL, report_select};

/* It fills in the pages before a hole, and then fails. */
static void report_mincore(const struct syscall_note *note, int64_t result,
			   const struct syscall_memory *memory)
{
	if (syscall_got_to_write(result) || result == -ENOMEM)
		syscall_wrote_mapped(memory, note->arguments[2],
				     (note->arguments[1] + 4095) / 4096);
}

const struct syscall_code syscall_code_mincore = {NULL, report_mincore};

static void report_get_mempolicy(const struct syscall_note *note, int64_t result,
				 const struct syscall_memory *memory)
{
	/* A mask that is too long fails only after the mode was stored. */
	if (result == -EINVAL)
		syscall_wrote_mapped(memory, note->arguments[0], 4);
	if (syscall_got_to_write(result))
		syscall_wrote_mapped(memory, note->arguments[1],
				     bitmap_size(note->arguments[2] - 1));
}

const struct syscall_code syscall_code_get_mempolicy = {NULL, report_get_mempolicy};

static bool prepare_capget(struct syscall_note *note, const struct syscall_memory *memory)
{
	note->saved[0] = syscall_peek(memory, note->arguments[0], 4);
	return true;
}

/* An unknown version is replaced by the kernel's own. */
static void report_capget(const struct syscall_note *note, int64_t result,
			  const struct syscall_memory *memory)
{
	uint64_t version = note->saved[0];
	if (syscall_peek(memory, note->arguments[0], 4) != version)
		syscall_wrote_mapped(memory, note->arguments[0], 4);
	else if (syscall_got_to_write(result))
		syscall_wrote_mapped(memory, note->arguments[1],
				     (version == _LINUX_CAPABILITY_VERSION_1 ? 1 : 2) *
					     sizeof(struct __user_cap_data_struct));
}

const struct syscall_code syscall_code_capget = {prepare_capget, report_capget};

static void report_file_handle(const struct syscall_note *note, int64_t result,
			       const struct syscall_memory *memory)
{
	enum {
		HEADER = 8,
		UNIQUE_MOUNT_ID = 1
	};
	if (!syscall_got_to_write(result) && result != -EOVERFLOW)
		return;
	uint64_t handle = note->arguments[2];
	syscall_wrote_mapped(memory, handle,
			     HEADER + (result == -EOVERFLOW ? 0 : syscall_peek(memory, handle, 4)));
	syscall_wrote_mapped(memory, note->arguments[3],
			     note->arguments[4] & UNIQUE_MOUNT_ID ? 8 : 4);
}

const struct syscall_code syscall_code_file_handle = {NULL, report_file_handle};

/* The answer starts with its own size. */
static void report_statmount(const struct syscall_note *note, int64_t result,
			     const struct syscall_memory *memory)
{
	uint64_t buffer = note->arguments[1], room = note->arguments[2];
	if (result >= 0 && room >= 4)
		room = syscall_least(room, syscall_peek(memory, buffer, 4));
	if (syscall_got_to_write(result))
		syscall_wrote_mapped(memory, buffer, room);
}

const struct syscall_code syscall_code_statmount = {NULL, report_statmount};

static bool prepare_getxattrat(struct syscall_note *note, const struct syscall_memory *memory)
{
	note->saved[0] = syscall_peek(memory, note->arguments[4], 8);
	note->saved[1] = syscall_peek(memory, note->arguments[4] + 8, 4);
	return true;
}

static void report_getxattrat(const struct syscall_note *note, int64_t result,
			      const struct syscall_memory *memory)
{
	if (syscall_got_to_write(result))
		syscall_wrote_mapped(memory, note->saved[0],
				     syscall_least(note->saved[1], (uint64_t)result));
}

const struct syscall_code syscall_code_getxattrat = {prepare_getxattrat, report_getxattrat};

static bool prepare_lsm_attributes(struct syscall_note *note, const struct syscall_memory *memory)
{
	note->saved[0] = syscall_peek(memory, note->arguments[2], 4);
	return true;
}

/* Each module writes its part before the next one can fail. */
static void report_lsm_attributes(const struct syscall_note *note, int64_t result,
				  const struct syscall_memory *memory)
{
	if (result == -ENOSYS)
		return;
	uint64_t length = syscall_peek(memory, note->arguments[2], 4);
	syscall_wrote_mapped(memory, note->arguments[1], syscall_least(note->saved[0], length));
	syscall_wrote_mapped(memory, note->arguments[2], 4);
}

const struct syscall_code syscall_code_lsm_attributes = {prepare_lsm_attributes,
							 report_lsm_attributes};

/* With FUTEX2_NUMA a second word follows the futex, and the kernel fills in a node there. */
static void report_futex_node(uint64_t futex, uint64_t flags, const struct syscall_memory *memory)
{
	enum {
		SIZE_MASK = 3,
		NUMA = 4
	};
	uint64_t size = 1U << (flags & SIZE_MASK);
	if (flags & NUMA)
		syscall_wrote_mapped(memory, futex + size, size);
}

static void report_futex2(const struct syscall_note *note, int64_t result,
			  const struct syscall_memory *memory)
{
	if (result != -ENOSYS)
		report_futex_node(note->arguments[0], note->arguments[3], memory);
}

const struct syscall_code syscall_code_futex2 = {NULL, report_futex2};

static void report_waiters(uint64_t at, uint64_t count, const struct syscall_memory *memory)
{
	struct {
		uint64_t value, futex;
		uint32_t flags, reserved;
	} waiter;
	for (; count && memory->read(&waiter, at, sizeof(waiter)); count--, at += sizeof(waiter))
		report_futex_node(waiter.futex, waiter.flags, memory);
}

static void report_futex_waitv(const struct syscall_note *note, int64_t result,
			       const struct syscall_memory *memory)
{
	enum {
		WAITERS_MAX = 128
	};
	uint32_t count = (uint32_t)note->arguments[1];
	if (result != -ENOSYS && count <= WAITERS_MAX)
		report_waiters(note->arguments[0], count, memory);
}

const struct syscall_code syscall_code_futex_waitv = {NULL, report_futex_waitv};

static void report_futex_requeue(const struct syscall_note *note, int64_t result,
				 const struct syscall_memory *memory)
{
	if (result != -ENOSYS)
		report_waiters(note->arguments[0], 2, memory);
}

const struct syscall_code syscall_code_futex_requeue = {NULL, report_futex_requeue};

/* It reads from a pipe only if the descriptor can't write. */
static bool prepare_vmsplice(struct syscall_note *note, const struct syscall_memory *memory)
{
	int64_t flags =
		memory->query ? memory->query(__NR_fcntl, note->arguments[0], F_GETFL, 0, 0) : -1;
	note->saved[0] = flags < 0 || (flags & O_ACCMODE) == O_RDONLY;
	return !note->saved[0] ||
	       syscall_vector_survives(memory, note->arguments[1], note->arguments[2], 0, 0);
}

static void report_vmsplice(const struct syscall_note *note, int64_t result,
			    const struct syscall_memory *memory)
{
	if (note->saved[0] && syscall_got_to_write(result))
		syscall_wrote_vector(memory, note->arguments[1], note->arguments[2], result);
}

const struct syscall_code syscall_code_vmsplice = {prepare_vmsplice, report_vmsplice};

/* GETALL. If the set can't be asked for its size, it can't be read either. */
static bool prepare_semaphores(struct syscall_note *note, const struct syscall_memory *memory)
{
	if (!memory->query)
		return false;
	struct semid64_ds set = {0};
	memory->query(__NR_semctl, note->arguments[0], 0, IPC_STAT, (uintptr_t)&set);
	note->saved[0] = set.sem_nsems;
	return true;
}

static void report_semaphores(const struct syscall_note *note, int64_t result,
			      const struct syscall_memory *memory)
{
	if (syscall_got_to_write(result))
		syscall_wrote_mapped(memory, note->arguments[3], note->saved[0] * sizeof(uint16_t));
}

const struct syscall_code syscall_code_semaphores = {prepare_semaphores, report_semaphores};

/* PTRACE_GETREGSET shortens its one iovec to what it wrote. */
static void report_regset(const struct syscall_note *note, int64_t result,
			  const struct syscall_memory *memory)
{
	if (!syscall_got_to_write(result))
		return;
	uint64_t vector = note->arguments[3];
	syscall_wrote_mapped(memory, syscall_peek(memory, vector, 8),
			     syscall_peek(memory, vector + 8, 8));
	syscall_wrote_mapped(memory, vector + 8, 8);
}

const struct syscall_code syscall_code_regset = {NULL, report_regset};

static void report_peek_siginfo(const struct syscall_note *note, int64_t result,
				const struct syscall_memory *memory)
{
	if (syscall_got_to_write(result))
		syscall_wrote_mapped(memory, note->arguments[3],
				     (result < 0 ? 1 : (uint64_t)result) * SIZE_SIGINFO);
}

const struct syscall_code syscall_code_peek_siginfo = {NULL, report_peek_siginfo};

/* The verifier's log, which it may rotate within the buffer. */
static void report_bpf_load(const struct syscall_note *note, int64_t result,
			    const struct syscall_memory *memory)
{
	enum {
		LOG_SIZE = 28,
		LOG_BUFFER = 32,
		LOG_TRUE_SIZE = 140
	};
	uint64_t attributes = note->arguments[1];
	uint32_t size = (uint32_t)note->arguments[2];
	if (result == -ENOSYS || result == -EPERM || size < LOG_BUFFER + 8)
		return;
	syscall_wrote_mapped(memory, syscall_peek(memory, attributes + LOG_BUFFER, 8),
			     syscall_peek(memory, attributes + LOG_SIZE, 4));
	if (size >= LOG_TRUE_SIZE + 4)
		syscall_wrote_mapped(memory, attributes + LOG_TRUE_SIZE, 4);
}

const struct syscall_code syscall_code_bpf_load = {NULL, report_bpf_load};

static void report_sysfs_name(const struct syscall_note *note, int64_t result,
			      const struct syscall_memory *memory)
{
	if (!syscall_got_to_write(result))
		return;
	uint64_t length = 0;
	while (syscall_peek(memory, note->arguments[2] + length, 1))
		length++;
	syscall_wrote_mapped(memory, note->arguments[2], length + 1);
}

const struct syscall_code syscall_code_sysfs_name = {NULL, report_sysfs_name};
