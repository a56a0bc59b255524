/* The calls that are many calls in one, apart from ioctl. Commands newer than the oldest headers
 * that we build with are given by number. */
#include <asm/prctl.h>
#include <linux/bpf.h>
#include <linux/dqblk_xfs.h>
#include <linux/fcntl.h>
#include <linux/futex.h>
#include <linux/keyctl.h>
#include <linux/mman.h>
#include <linux/msg.h>
#include <linux/prctl.h>
#include <linux/ptrace.h>
#include <linux/quota.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <linux/sem.h>
#include <linux/shm.h>

#include "isa/syscall_table.h"

/* Modifiers that make a wake or an unlock clear the lock, and the robust list's pending entry. */
enum {
	ROBUST_64 = 512,
	ROBUST_32 = 512 | 1024,
};

#define ROBUST(command) \
	CASE(ROBUST_64 | (command), WRITES(ALWAYS(0, 4), ALWAYS(4, 8))), \
		CASE(ROBUST_32 | (command), WRITES(ALWAYS(0, 4), ALWAYS(4, 4)))

/* A priority-inheriting lock's word changes even if the call fails. */
static const struct syscall_case futex_cases[] = {
	CASE(FUTEX_WAKE),
	CASE(FUTEX_WAIT, BLOCKS),
	CASE(FUTEX_WAIT_BITSET, BLOCKS),
	CASE(FUTEX_WAKE_BITSET),
	CASES(FUTEX_FD, FUTEX_CMP_REQUEUE),
	CASE(FUTEX_WAKE_OP, WRITES(ALWAYS(4, 4))),
	CASE(FUTEX_LOCK_PI, BLOCKS, WRITES(ALWAYS(0, 4))),
	CASE(13 /* FUTEX_LOCK_PI2 */, BLOCKS, WRITES(ALWAYS(0, 4))),
	CASES(FUTEX_UNLOCK_PI, FUTEX_TRYLOCK_PI, WRITES(ALWAYS(0, 4))),
	CASE(FUTEX_WAIT_REQUEUE_PI, BLOCKS, WRITES(ALWAYS(4, 4))),
	CASE(FUTEX_CMP_REQUEUE_PI, WRITES(ALWAYS(4, 4))),
	ROBUST(FUTEX_WAKE),
	ROBUST(FUTEX_WAKE_BITSET),
	ROBUST(FUTEX_UNLOCK_PI),
};
CHOICE(futex, 1, ~(uint32_t)(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME));

static const struct syscall_case fcntl_cases[] = {
	CASES(F_DUPFD, F_SETFL),
	CASE(F_GETLK, WRITES(FIXED(2, SIZE_FLOCK))),
	CASE(F_OFD_GETLK, WRITES(FIXED(2, SIZE_FLOCK))),
	CASE(F_SETLKW, BLOCKS),
	CASE(F_OFD_SETLKW, BLOCKS),
	CASES(F_SETLK, F_SETOWN_EX),
	CASE(F_OFD_SETLK),
	CASES(F_GETOWN_EX, F_GETOWNER_UIDS, WRITES(FIXED(2, 8))),
	CASE(F_GET_RW_HINT, WRITES(FIXED(2, 8))),
	CASE(F_GET_FILE_RW_HINT, WRITES(FIXED(2, 8))),
	CASE(1039 /* F_GETDELEG */, WRITES(FIXED(2, 8))),
	CASES(F_SETLEASE, 1040 /* F_SETDELEG */),
};
CHOICE(fcntl, 1, UINT32_MAX);

static const struct syscall_case clock_nanosleep_cases[] = {
	CASE(0, BLOCKS, WRITES(FIELD(ON_INTERRUPT, 3, 0, SIZE_TIME))),
	OTHERWISE(BLOCKS),
};
CHOICE(clock_nanosleep, 1, 1 /* TIMER_ABSTIME */);

static const struct syscall_case clone_cases[] = {
	CASE(CLONE_VFORK, BLOCKS),
	OTHERWISE(),
};
CHOICE(clone, 0, CLONE_VFORK);

static const struct syscall_case set_mm_cases[] = {
	CASE(PR_SET_MM_MAP_SIZE, WRITES(FIXED(2, 4))),
	OTHERWISE(),
};
static CHOICE(set_mm, 1, UINT32_MAX);

static const struct syscall_case sched_core_cases[] = {
	CASE(0 /* PR_SCHED_CORE_GET */, WRITES(FIXED(4, 8))),
	OTHERWISE(),
};
static CHOICE(sched_core, 1, UINT32_MAX);

static const struct syscall_case prctl_cases[] = {
	CASE(PR_GET_PDEATHSIG, WRITES(FIXED(1, 4))),
	CASE(PR_GET_NAME, WRITES(FIXED(1, 16))),
	CASE(PR_GET_TSC, WRITES(FIXED(1, 4))),
	CASE(PR_SET_MM, CHOOSE(set_mm)),
	CASE(PR_GET_CHILD_SUBREAPER, WRITES(FIXED(1, 4))),
	CASE(PR_GET_TID_ADDRESS, WRITES(FIXED(1, 8))),
	CASE(62 /* PR_SCHED_CORE */, CHOOSE(sched_core)),
	CASES(0, 81 /* PR_SET_CFI */),
	CASE(0x41555856 /* PR_GET_AUXV */, WRITES(BYTES(1, 2))),
	CASE(0x53564d41 /* PR_SET_VMA */),
	CASE(PR_SET_PTRACER),
};
CHOICE(prctl, 0, UINT32_MAX);

static const struct syscall_case arch_prctl_cases[] = {
	CASES(ARCH_SET_GS, ARCH_SET_FS),
	CASES(ARCH_GET_FS, ARCH_GET_GS, WRITES(FIXED(1, 8))),
	CASES(ARCH_GET_CPUID, ARCH_SET_CPUID),
	CASE(0x1023 /* ARCH_REQ_XCOMP_PERM */),
	CASE(0x1025 /* ARCH_REQ_XCOMP_GUEST_PERM */),
	CASES(0x1021 /* ARCH_GET_XCOMP_SUPP */, 0x1024, WRITES(FIXED(1, 8))),
	/* Never in a released kernel, but some builds of glibc ask at every start. */
	CASE(0x3001 /* ARCH_CET_STATUS */, WRITES(FIXED(1, 24))),
	CASE(0x4001 /* ARCH_GET_UNTAG_MASK */, WRITES(FIXED(1, 8))),
	CASE(0x4003 /* ARCH_GET_MAX_TAG_BITS */, WRITES(FIXED(1, 8))),
	CASES(0x4002 /* ARCH_ENABLE_TAGGED_ADDR */, 0x4004 /* ARCH_FORCE_TAGGED_SVA */),
	CASES(0x5001 /* ARCH_SHSTK_ENABLE */, 0x5004 /* ARCH_SHSTK_UNLOCK */),
	CASE(0x5005 /* ARCH_SHSTK_STATUS */, WRITES(FIXED(1, 8))),
};
CHOICE(arch_prctl, 0, UINT32_MAX);

static const struct syscall_case semctl_cases[] = {
	CASE(IPC_STAT, WRITES(FIXED(3, sizeof(struct semid64_ds)))),
	CASE(SEM_STAT, WRITES(FIXED(3, sizeof(struct semid64_ds)))),
	CASE(SEM_STAT_ANY, WRITES(FIXED(3, sizeof(struct semid64_ds)))),
	CASE(IPC_INFO, WRITES(FIXED(3, sizeof(struct seminfo)))),
	CASE(SEM_INFO, WRITES(FIXED(3, sizeof(struct seminfo)))),
	CASE(GETALL, CODE(semaphores)),
	CASES(IPC_RMID, SETALL),
};
CHOICE(semctl, 2, UINT32_MAX);

static const struct syscall_case shmctl_cases[] = {
	CASE(IPC_STAT, WRITES(FIXED(2, sizeof(struct shmid64_ds)))),
	CASE(SHM_STAT, WRITES(FIXED(2, sizeof(struct shmid64_ds)))),
	CASE(SHM_STAT_ANY, WRITES(FIXED(2, sizeof(struct shmid64_ds)))),
	CASE(IPC_INFO, WRITES(FIXED(2, sizeof(struct shminfo64)))),
	CASE(SHM_INFO, WRITES(FIXED(2, sizeof(struct shm_info)))),
	CASES(IPC_RMID, SHM_UNLOCK),
};
CHOICE(shmctl, 1, UINT32_MAX);

static const struct syscall_case msgctl_cases[] = {
	CASE(IPC_STAT, WRITES(FIXED(2, sizeof(struct msqid64_ds)))),
	CASE(MSG_STAT, WRITES(FIXED(2, sizeof(struct msqid64_ds)))),
	CASE(MSG_STAT_ANY, WRITES(FIXED(2, sizeof(struct msqid64_ds)))),
	CASE(IPC_INFO, WRITES(FIXED(2, sizeof(struct msginfo)))),
	CASE(MSG_INFO, WRITES(FIXED(2, sizeof(struct msginfo)))),
	CASES(IPC_RMID, IPC_SET),
};
CHOICE(msgctl, 1, UINT32_MAX);

static const struct syscall_case tracee_base_cases[] = {
	CASES(ARCH_SET_GS, ARCH_SET_FS),
	CASES(ARCH_GET_FS, ARCH_GET_GS, WRITES(FIXED(2, 8))),
};
static CHOICE(tracee_base, 3, UINT32_MAX);

static const struct syscall_case ptrace_cases[] = {
	CASE(PTRACE_TRACEME),
	CASES(PTRACE_PEEKTEXT, PTRACE_PEEKUSR, WRITES(FIXED(3, 8))),
	CASES(PTRACE_POKETEXT, PTRACE_SINGLESTEP),
	CASE(PTRACE_SETREGS),
	CASE(PTRACE_SETFPREGS),
	CASE(PTRACE_SETREGSET, WRITES(FIELD(ON_SUCCESS, 3, 8, 8))),
	CASE(PTRACE_SET_THREAD_AREA),
	CASE(PTRACE_ARCH_PRCTL, CHOOSE(tracee_base)),
	CASES(PTRACE_SYSEMU, PTRACE_SINGLEBLOCK),
	CASE(PTRACE_GETREGS, WRITES(FIXED(3, 27 * 8))),
	CASE(PTRACE_GETFPREGS, WRITES(FIXED(3, 512))),
	CASES(PTRACE_ATTACH, PTRACE_DETACH, BLOCKS),
	CASE(PTRACE_OLDSETOPTIONS),
	CASE(PTRACE_SYSCALL),
	CASE(PTRACE_GET_THREAD_AREA, WRITES(FIXED(3, SIZE_USER_DESC))),
	CASE(PTRACE_SETOPTIONS),
	CASE(PTRACE_GETEVENTMSG, WRITES(FIXED(3, 8))),
	CASE(PTRACE_GETSIGINFO, WRITES(FIXED(3, SIZE_SIGINFO))),
	CASE(PTRACE_SETSIGINFO),
	CASE(PTRACE_GETREGSET, CODE(regset)),
	CASES(PTRACE_SEIZE, PTRACE_LISTEN, BLOCKS),
	CASE(PTRACE_PEEKSIGINFO, CODE(peek_siginfo)),
	CASE(PTRACE_GETSIGMASK, WRITES(FIXED(3, 8))),
	CASE(PTRACE_SETSIGMASK),
	/* The address serves as a limit that no filter reaches. */
	CASE(PTRACE_SECCOMP_GET_FILTER, WRITES(ITEMS(3, 3, 8))),
	CASES(PTRACE_SECCOMP_GET_METADATA, 0x420f /* PTRACE_GET_RSEQ_CONFIGURATION */,
	      WRITES(BYTES(3, 2))),
	CASE(0x4211 /* PTRACE_GET_SYSCALL_USER_DISPATCH_CONFIG */, WRITES(ARRAY(3, 2, 1))),
};
CHOICE(ptrace, 0, UINT32_MAX);

static const struct syscall_case keyctl_cases[] = {
	CASE(KEYCTL_DESCRIBE, WRITES(BYTES(2, 3))),
	CASE(KEYCTL_READ, WRITES(BYTES(2, 3))),
	CASE(KEYCTL_GET_SECURITY, WRITES(BYTES(2, 3))),
	CASE(KEYCTL_DH_COMPUTE, WRITES(BYTES(2, 3))),
	CASE(KEYCTL_PKEY_QUERY, WRITES(FIXED(4, sizeof(struct keyctl_pkey_query)))),
	/* The result always fits, so the address serves as the limit. */
	CASES(KEYCTL_PKEY_ENCRYPT, KEYCTL_PKEY_SIGN, WRITES(BYTES(4, 4))),
	CASE(KEYCTL_CAPABILITIES, WRITES(ARRAY(1, 2, 1))),
	CASES(KEYCTL_GET_KEYRING_ID, KEYCTL_WATCH_KEY),
};
CHOICE(keyctl, 0, UINT32_MAX);

/* Lookups are left out, since only the map knows the size of its keys and values. */
static const struct syscall_case bpf_cases[] = {
	CASE(BPF_MAP_CREATE),
	CASES(BPF_MAP_UPDATE_ELEM, BPF_MAP_DELETE_ELEM),
	CASE(BPF_PROG_LOAD, CODE(bpf_load)),
	CASES(BPF_OBJ_PIN, BPF_PROG_DETACH),
	CASES(BPF_PROG_GET_NEXT_ID, BPF_MAP_GET_NEXT_ID, WRITES(FIELD(ON_SUCCESS, 1, 4, 4))),
	CASE(BPF_BTF_GET_NEXT_ID, WRITES(FIELD(ON_SUCCESS, 1, 4, 4))),
	CASE(BPF_LINK_GET_NEXT_ID, WRITES(FIELD(ON_SUCCESS, 1, 4, 4))),
	CASES(BPF_PROG_GET_FD_BY_ID, BPF_MAP_GET_FD_BY_ID),
	CASE(BPF_RAW_TRACEPOINT_OPEN),
	CASE(BPF_BTF_GET_FD_BY_ID),
	CASE(BPF_MAP_FREEZE),
	CASES(BPF_LINK_CREATE, BPF_PROG_BIND_MAP),
};
CHOICE(bpf, 0, UINT32_MAX);

#define QUOTA(command) ((uint32_t)(command) << SUBCMDSHIFT)

static const struct syscall_case quotactl_cases[] = {
	CASE(QUOTA(Q_GETFMT), WRITES(FIXED(3, 4))),
	CASE(QUOTA(Q_GETINFO), WRITES(FIXED(3, sizeof(struct if_dqinfo)))),
	CASE(QUOTA(Q_GETQUOTA), WRITES(FIXED(3, sizeof(struct if_dqblk)))),
	CASE(QUOTA(Q_GETNEXTQUOTA), WRITES(FIXED(3, sizeof(struct if_nextdqblk)))),
	CASES(QUOTA(Q_SYNC), QUOTA(Q_SETQUOTA), BLOCKS),
	CASE(QUOTA(Q_XGETQUOTA), WRITES(FIXED(3, sizeof(struct fs_disk_quota)))),
	CASE(QUOTA(Q_XGETNEXTQUOTA), WRITES(FIXED(3, sizeof(struct fs_disk_quota)))),
	CASE(QUOTA(Q_XGETQSTAT), WRITES(FIXED(3, sizeof(struct fs_quota_stat)))),
	CASE(QUOTA(Q_XGETQSTATV), WRITES(FIXED(3, sizeof(struct fs_quota_statv)))),
	CASES(QUOTA(Q_XQUOTAON), QUOTA(Q_XQUOTASYNC), BLOCKS),
};
CHOICE(quotactl, 0, ~(uint32_t)SUBCMDMASK);

#define quotactl_fd_cases quotactl_cases
CHOICE(quotactl_fd, 1, ~(uint32_t)SUBCMDMASK);

static const struct syscall_case seccomp_cases[] = {
	CASES(SECCOMP_SET_MODE_STRICT, SECCOMP_GET_ACTION_AVAIL),
	CASE(SECCOMP_GET_NOTIF_SIZES, WRITES(FIXED(2, sizeof(struct seccomp_notif_sizes)))),
};
CHOICE(seccomp, 0, UINT32_MAX);

/* Its errors come as 32 bits, so they look like large counts. */
static const struct syscall_case modify_ldt_cases[] = {
	CASE(0, WRITES(BYTES(1, 2))),
	CASE(2, WRITES(BYTES(1, 2))),
	OTHERWISE(),
};
CHOICE(modify_ldt, 0, UINT32_MAX);

/* Other advice can discard the caller's own pages. */
static const struct syscall_case process_madvise_cases[] = {
	CASE(MADV_WILLNEED),
	CASES(MADV_COLD, MADV_PAGEOUT),
	CASE(25 /* MADV_COLLAPSE */),
};
CHOICE(process_madvise, 3, UINT32_MAX);

static const struct syscall_case sysfs_cases[] = {
	CASE(2, CODE(sysfs_name)),
	OTHERWISE(),
};
CHOICE(sysfs, 0, UINT32_MAX);

static const struct syscall_case syslog_cases[] = {
	CASES(2 /* SYSLOG_ACTION_READ */, 4 /* _READ_CLEAR */, BLOCKS, WRITES(BYTES(1, 2))),
	CASES(0, 10 /* SYSLOG_ACTION_SIZE_BUFFER */),
};
CHOICE(syslog, 0, UINT32_MAX);
