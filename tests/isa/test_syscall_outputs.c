/* What system calls are said to write, against what the running kernel writes.
 * A call's slack is its padding, and the fields that it writes back unchanged. */
#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/ethtool.h>
#include <linux/fiemap.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <mqueue.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "isa/kernel_oracle.h"
#include "isa/syscall_table.h"
#include "support/oracle_pipe.h"

/* Buffers, none of them aligned as O_DIRECT would want. */
#define A ((void *)(arena + 64))
#define B ((void *)(arena + 4096 + 64))
#define C ((void *)(arena + 2 * 4096 + 64))
#define D ((void *)(arena + 3 * 4096 + 64))
#define BEFORE_GUARD(size) ((void *)(arena + ARENA_SIZE - (size)))
#define PUT(buffer, type, ...) memcpy(buffer, &(type){__VA_ARGS__}, sizeof(type))
#define GOT(buffer, type) (*(type *)(outcome + ((uint8_t *)(buffer)-arena)))

/* Numbers that the oldest headers that we build with lack. */
enum {
	NR_CACHESTAT = 451,
	NR_FUTEX_WAKE = 454,
	NR_STATMOUNT = 457,
	NR_LISTMOUNT = 458,
	NR_LSM_LIST_MODULES = 461,
	NR_GETXATTRAT = 464,
	NR_LISTXATTRAT = 465,
	NR_FILE_GETATTR = 468,
	NR_LISTNS = 470,
};

static const char zeros[ARENA_SIZE];

static void feed(int fd, size_t size)
{
	assert_int_equal(write(fd, zeros, size), size);
}

static int file_of(size_t size)
{
	int fd = open(".", O_TMPFILE | O_RDWR, 0600);
	assert_true(fd >= 0);
	feed(fd, size);
	lseek(fd, 0, SEEK_SET);
	return fd;
}

static void need(bool condition, const char *what)
{
	if (!condition) {
		print_message("needs %s\n", what);
		skip();
	}
}

static void on_alarm(int number)
{
	(void)number;
}

static void interrupt_every(long microseconds)
{
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

static void files(void)
{
	int fd = file_of(100), directory = open("/proc/self/fdinfo", O_RDONLY);
	EXACT(SYS_read, fd, A, 30);
	EXACT(SYS_read, fd, A, 9000);
	EXACT(SYS_read, fd, A, 9000);
	FAILS(EBADF, 0, SYS_read, -1, A, 30);
	EXACT(SYS_pread64, fd, A, 200, 90);
	EXACT(SYS_write, fd, memset(A, 0, 10), 10);
	struct iovec vector[] = {{A, 7}, {NULL, 0}, {B, 500}, {C, 5}};
	EXACT(SYS_preadv, fd, vector, 4);
	EXACT(SYS_preadv2, fd, vector, 4, 105);
	EXACT(SYS_process_vm_readv, getpid(), vector, 4, (&(struct iovec){(void *)zeros, 509}), 1);
	EXACT(SYS_process_vm_writev, getpid(), (&(struct iovec){(void *)zeros, 509}), 1, vector, 4);
	EXACT(SYS_stat, ".", A);
	EXACT(SYS_lstat, ".", A);
	EXACT(SYS_fstat, fd, A);
	EXACT(SYS_newfstatat, AT_FDCWD, ".", A);
	FAILS(ENOENT, 0, SYS_stat, "", A);
	EXACT(SYS_statx, AT_FDCWD, ".", 0, STATX_BASIC_STATS, A);
	EXACT(SYS_statfs, ".", A);
	EXACT(SYS_fstatfs, fd, A);
	EXACT(SYS_getcwd, A, 4000);
	EXACT(SYS_readlink, "/proc/self/exe", A, 5);
	EXACT(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", A, 4000);
	WITHIN(3 * 7, SYS_getdents64, directory, A, 80);
	WITHIN(3 * 7, SYS_getdents, directory, A, 80);
	EXACT(SYS_getrandom, A, 0);
	WITHIN(1, SYS_getrandom, A, 33);
	EXACT(SYS_mincore, arena, 4097, A);
	WITHIN(sizeof(struct flock) - 1, SYS_fcntl, fd, F_GETLK, PUT(A, struct flock, F_WRLCK));
	WITHIN(sizeof(struct flock) - 1, SYS_fcntl, fd, F_OFD_GETLK, PUT(A, struct flock, F_WRLCK));
	EXACT(SYS_fcntl, fd, F_GETOWN_EX, A);
	EXACT(SYS_fcntl, fd, F_GETFL, A);
	EXACT(SYS_ioctl, fd, FIONREAD, A);
	EXACT(SYS_ioctl, fd, FIOQSIZE, A);
	EXACT(SYS_ioctl, fd, FIGETBSZ, A);
	FAILS(ENOTTY, 0, SYS_ioctl, fd, TCGETS, A);
	close(fd);
	close(directory);
}

static void extents(void)
{
	int fd = file_of(5000);
	need(ioctl(fd, FS_IOC_FIEMAP, &(struct fiemap){.fm_length = 1}) == 0, "FIEMAP");
	for (uint32_t room = 0; room < 5; room += 4)
		WITHIN(sizeof(struct fiemap), SYS_ioctl, fd, FS_IOC_FIEMAP,
		       PUT(A, struct fiemap, .fm_length = 9000, .fm_extent_count = room));
	EXACT(SYS_ioctl, fd, FS_IOC_GETFLAGS, A);
	EXACT(SYS_ioctl, fd, FS_IOC_FSGETXATTR, A);
	close(fd);
}

static void direct_reads(void)
{
	int fd = file_of(100);
	EXACT(SYS_pread64, fd, arena, 4096);
	need(fcntl(fd, F_SETFL, O_DIRECT) == 0, "O_DIRECT");
	WITHIN(4096 - 100, SYS_pread64, fd, arena, 4096);
	WITHIN(4096 - 100, SYS_preadv, fd, (&(struct iovec){arena, 4096}), 1);
	close(fd);
}

static void handles(void)
{
	int fd = file_of(1), mount;
	struct file_handle empty = {0};
	name_to_handle_at(fd, "", &empty, &mount, AT_EMPTY_PATH);
	need(errno == EOVERFLOW, "file handles");
	FAILS(EOVERFLOW, 3, SYS_name_to_handle_at, fd, "", PUT(A, int, 0), B, AT_EMPTY_PATH);
	WITHIN(3, SYS_name_to_handle_at, fd, "", PUT(A, int, 128), B, AT_EMPTY_PATH);
	close(fd);
}

static int file_with_attribute(void)
{
	int fd = file_of(1);
	need(syscall(SYS_fsetxattr, fd, "user.a", "value", 5, 0) == 0, "extended attributes");
	return fd;
}

static void attributes(void)
{
	int fd = file_with_attribute();
	EXACT(SYS_fgetxattr, fd, "user.a", A, 100);
	EXACT(SYS_fgetxattr, fd, "user.a", A, 0);
	EXACT(SYS_flistxattr, fd, A, 1000);
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	EXACT(SYS_getxattr, path, "user.a", A, 100);
	EXACT(SYS_listxattr, path, A, 1000);
	close(fd);
}

static void pipes(void)
{
	EXACT(SYS_pipe, A);
	close(GOT(A, int));
	close((&GOT(A, int))[1]);
	EXACT(SYS_pipe2, A, O_CLOEXEC);
	int in = GOT(A, int), out = (&GOT(A, int))[1], file = file_of(100), copy = file_of(0);
	WITHIN(7, SYS_sendfile, out, file, PUT(A, off_t, 1), 10);
	WITHIN(7, SYS_splice, file, PUT(A, off_t, 1), out, NULL, 10);
	WITHIN(7, SYS_splice, in, NULL, copy, PUT(A, off_t, 1), 5);
	WITHIN(14, SYS_copy_file_range, file, PUT(A, off_t, 1), copy, PUT(B, off_t, 2), 5);
	EXACT(SYS_vmsplice, in, (&(struct iovec){A, 9}), 1);
	EXACT(SYS_vmsplice, out, (&(struct iovec){A, 9}), 1);

	struct pollfd polled[] = {{in, POLLIN, 0x7777}, {-1, POLLIN, 0x7777}};
	EXACT(SYS_poll, memcpy(A, polled, sizeof(polled)), 2);
	WITHIN(SIZE_TIME, SYS_ppoll, memcpy(A, polled, sizeof(polled)), 2,
	       PUT(B, struct timespec, 9));
	PUT(A, uint64_t, 1ULL << in | 1ULL << out);
	WITHIN(8 + SIZE_TIME, SYS_select, out + 1, A, NULL, NULL, PUT(B, struct timeval, 9));
	PUT(A, uint64_t, 1ULL << in | 1ULL << out);
	WITHIN(8 + SIZE_TIME, SYS_pselect6, out + 1, NULL, A, NULL, PUT(B, struct timespec, 9));
	int epoll = epoll_create1(0);
	epoll_ctl(epoll, EPOLL_CTL_ADD, in, &(struct epoll_event){.events = EPOLLIN});
	epoll_ctl(epoll, EPOLL_CTL_ADD, out, &(struct epoll_event){.events = EPOLLOUT});
	assert_int_equal(EXACT(SYS_epoll_wait, epoll, A, 9), 2);
	EXACT(SYS_epoll_pwait, epoll, A, 1);
	close_range((unsigned)in, (unsigned)epoll, 0);
}

static void faults(void)
{
	int ends[2], file = file_of(5000);
	assert_int_equal(pipe(ends), 0);
	feed(ends[1], 8192);
	FAILS(EFAULT, 100, SYS_read, ends[0], BEFORE_GUARD(100), 200);
	assert_int_equal(WITHIN(1000, SYS_read, ends[0], BEFORE_GUARD(5096), 8192), 4096);
	struct iovec vector[] = {{A, 10}, {BEFORE_GUARD(100), 200}};
	FAILS(EFAULT, 100, SYS_readv, ends[0], vector, 2);
	FAILS(EFAULT, 0, SYS_readv, ends[0], BEFORE_GUARD(0), 2);
	FAILS(EFAULT, 0, SYS_read, ends[0], NULL, 2);
	EXACT(SYS_read, file, BEFORE_GUARD(100), 200);
	FAILS(EFAULT, 100, SYS_fstat, file, BEFORE_GUARD(100));
	FAILS(EFAULT, 0, SYS_getresuid, A, B, BEFORE_GUARD(0));
	close_range((unsigned)file, (unsigned)ends[1], 0);
}

static void interruptions(void)
{
	const struct timespec forever = {1L << 31, 0};
	interrupt_every(2000);
	FAILS(EINTR, 1, SYS_nanosleep, &forever, A);
	FAILS(EINTR, 1, SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &forever, A);
	FAILS(EINTR, 0, SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &forever, A);
	FAILS(EINTR, 15, SYS_select, 1, PUT(A, long, 0), NULL, NULL, PUT(B, struct timeval, 99));
	FAILS(EINTR, 15, SYS_ppoll, PUT(A, struct pollfd, -1, 0, 0x7777), 1,
	      PUT(B, struct timespec, 99));
	interrupt_every(0);
	EXACT(SYS_nanosleep, &(struct timespec){0}, A);
}

static void scattered_reads(void)
{
	unsigned seed = 1;
	for (int i = 0; i < 100; i++) {
		struct iovec vector[12];
		size_t count = 1 + (size_t)rand_r(&seed) % 12;
		for (size_t j = 0; j < count; j++)
			vector[j] = (struct iovec){arena + 1 + 2 * (rand_r(&seed) % 7000),
						   (size_t)rand_r(&seed) % 4 * 333};
		int ends[2];
		assert_int_equal(socketpair(AF_UNIX, i % 2 ? SOCK_DGRAM : SOCK_STREAM, 0, ends), 0);
		feed(ends[1], 1 + (size_t)rand_r(&seed) % 6000);
		if (i % 3)
			EXACT(SYS_readv, ends[0], vector, count);
		else
			WITHIN(12, SYS_recvmsg, ends[0],
			       PUT(arena + 15600, struct msghdr, .msg_iov = vector,
				   .msg_iovlen = count),
			       MSG_TRUNC);
		close(ends[0]);
		close(ends[1]);
	}
}

static void name_socket(int fd)
{
	struct sockaddr any = {.sa_family = AF_UNIX};
	assert_int_equal(bind(fd, &any, sizeof(any.sa_family)), 0);
}

static void messages(void)
{
	EXACT(SYS_socketpair, AF_UNIX, SOCK_DGRAM, 0, A);
	int in = GOT(A, int), out = (&GOT(A, int))[1];
	name_socket(out);
	setsockopt(in, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
	for (int i = 0; i < 4; i++)
		feed(out, 50);
	WITHIN(3, SYS_recvfrom, in, A, 100, 0, B, PUT(C, int, 100));
	WITHIN(3, SYS_recvfrom, in, A, 10, MSG_TRUNC, B, PUT(C, int, 3));
	EXACT(SYS_recvfrom, in, NULL, 0, MSG_TRUNC | MSG_PEEK);
	struct iovec vector[] = {{B, 20}, {arena + 5000, 100}};
	for (socklen_t room = 3; room < 200; room += 100)
		WITHIN(3 + 12 + 4, SYS_recvmsg, in,
		       PUT(A, struct msghdr, C, room, vector, 2, D, 200));
	FAILS(EAGAIN, 0, SYS_recvmsg, in, PUT(A, struct msghdr, C, 9, vector, 2), MSG_DONTWAIT);

	struct mmsghdr several[3] = {{{.msg_iov = vector, .msg_iovlen = 1}, ~0U},
				     {{.msg_iov = vector + 1, .msg_iovlen = 1}, ~0U}};
	struct mmsghdr sent[2] = {several[0], several[0]};
	sent[0].msg_hdr.msg_iov = sent[1].msg_hdr.msg_iov = &(struct iovec){(void *)zeros, 30};
	EXACT(SYS_sendmmsg, out, memcpy(A, sent, sizeof(sent)), 2);
	several[1].msg_hdr.msg_name = C;
	several[1].msg_hdr.msg_namelen = 100;
	assert_int_equal(WITHIN(2 * 12 + 3 + SIZE_TIME, SYS_recvmmsg, in,
				memcpy(A, several, sizeof(several)), 3, MSG_DONTWAIT,
				PUT(D, struct timespec, 9)),
			 2);

	WITHIN(3, SYS_getsockname, out, A, PUT(B, int, 100));
	WITHIN(3, SYS_getsockname, out, NULL, PUT(B, int, 0));
	WITHIN(3, SYS_getpeername, in, A, PUT(B, int, 4));
	WITHIN(3, SYS_getsockopt, in, SOL_SOCKET, SO_PEERCRED, A, PUT(B, int, 100));
	WITHIN(4, SYS_getsockopt, in, SOL_SOCKET, SO_TYPE, A, PUT(B, int, 2));
	struct sock_filter pass[] = {BPF_STMT(BPF_LD, 0), BPF_STMT(BPF_RET, 99)};
	setsockopt(in, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){2, pass}, 16);
	WITHIN(3, SYS_getsockopt, in, SOL_SOCKET, SO_GET_FILTER, A, PUT(B, int, 9));
	WITHIN(3, SYS_getsockopt, in, SOL_SOCKET, SO_GET_FILTER, A, PUT(B, int, 0));
	EXACT(SYS_ioctl, out, TIOCOUTQ, A);
	close(in);
	close(out);
}

static void connections(void)
{
	int server = socket(AF_UNIX, SOCK_STREAM, 0), last = server;
	name_socket(server);
	listen(server, 2);
	struct sockaddr name;
	socklen_t size = sizeof(name);
	getsockname(server, &name, &size);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(connect(socket(AF_UNIX, SOCK_STREAM, 0), &name, size), 0);
		last = (int)WITHIN(3, i ? SYS_accept4 : SYS_accept, server, A, PUT(B, int, 100));
	}
	close_range((unsigned)server, (unsigned)last, 0);
}

static void interfaces(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	need(fd >= 0, "IPv4");
	WITHIN(3, SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, A, PUT(B, int, 1000));
	WITHIN(3, SYS_getsockopt, fd, IPPROTO_IP, IP_TTL, A, PUT(B, int, 1000));
	WITHIN(4, SYS_ioctl, fd, SIOCGIFCONF, PUT(A, struct ifconf, 2000, {B}));
	WITHIN(4, SYS_ioctl, fd, SIOCGIFCONF, PUT(A, struct ifconf, 0));
	const unsigned requests[] = {SIOCGIFFLAGS, SIOCGIFMTU, SIOCGIFINDEX, SIOCGIFHWADDR};
	for (size_t i = 0; i < 4; i++)
		WITHIN(SIZE_IFREQ - 1, SYS_ioctl, fd, requests[i], memcpy(A, "lo", 3));
	struct ifreq link = {.ifr_name = "lo", .ifr_data = PUT(B, int, ETHTOOL_GLINK)};
	WITHIN(SIZE_IFREQ + 4, SYS_ioctl, fd, SIOCETHTOOL, memcpy(A, &link, sizeof(link)));
	EXACT(SYS_ioctl, fd, SIOCATMARK, A);
	EXACT(SYS_ioctl, fd, SIOCGPGRP, A);
	close(fd);
}

static void terminals(void)
{
	int fd = posix_openpt(O_RDWR | O_NOCTTY);
	need(fd >= 0, "a pseudo-terminal");
	const unsigned requests[] = {TCGETS,	 TCGETA,       0x802c542a /* TCGETS2 */,
				     TIOCGWINSZ, TIOCGPGRP,    TIOCOUTQ,
				     TIOCGETD,	 TIOCGPTN,     TIOCGDEV,
				     TIOCGPKT,	 TIOCGPTLCK,   TIOCGEXCL,
				     FIONREAD,	 TIOCGSOFTCAR, TIOCGLCKTRMIOS,
				     TIOCSWINSZ, FIONBIO,      TIOCEXCL};
	for (size_t i = 0; i < sizeof(requests) / sizeof(requests[0]); i++)
		EXACT(SYS_ioctl, fd, requests[i], A);
	close(fd);
}

static void process(void)
{
	EXACT(SYS_uname, A);
	EXACT(SYS_sysinfo, A);
	EXACT(SYS_times, A);
	EXACT(SYS_getrusage, RUSAGE_SELF, A);
	EXACT(SYS_getrlimit, RLIMIT_STACK, A);
	EXACT(SYS_prlimit64, 0, RLIMIT_STACK, NULL, A);
	EXACT(SYS_getresuid, A, B, C);
	EXACT(SYS_getresgid, A, B, C);
	EXACT(SYS_getgroups, 1000, A);
	EXACT(SYS_getgroups, 0, A);
	EXACT(SYS_getcpu, A, B, C);
	EXACT(SYS_sched_getaffinity, 0, 1024, A);
	EXACT(SYS_sched_getparam, 0, A);
	EXACT(SYS_sched_rr_get_interval, 0, A);
	EXACT(SYS_sched_getattr, 0, A, 48);
	WITHIN(200 - 48, SYS_sched_getattr, 0, A, 200);
	FAILS(E2BIG, 3, SYS_sched_setattr, 0, PUT(A, int, 1));
	EXACT(SYS_get_robust_list, 0, A, B);
	EXACT(SYS_capget, PUT(A, uint64_t, _LINUX_CAPABILITY_VERSION_1), B);
	EXACT(SYS_capget, PUT(A, uint64_t, _LINUX_CAPABILITY_VERSION_3), B);
	FAILS(EINVAL, 0, SYS_capget, A, B);
	EXACT(SYS_capget, A, NULL);
	FAILS(EINVAL, 0, SYS_capset, A, B);
	EXACT(SYS_prctl, PR_GET_NAME, A);
	EXACT(SYS_prctl, PR_GET_PDEATHSIG, A);
	EXACT(SYS_prctl, PR_GET_TSC, A);
	EXACT(SYS_prctl, PR_GET_CHILD_SUBREAPER, A);
	EXACT(SYS_prctl, PR_GET_DUMPABLE, A);
	EXACT(SYS_arch_prctl, ARCH_GET_FS, A);
	EXACT(SYS_arch_prctl, ARCH_GET_GS, A);
	EXACT(SYS_seccomp, SECCOMP_GET_NOTIF_SIZES, 0, A);
}

static void clocks(void)
{
	const struct itimerspec never = {0};
	EXACT(SYS_time, A);
	EXACT(SYS_gettimeofday, A, B);
	EXACT(SYS_clock_gettime, CLOCK_MONOTONIC, A);
	EXACT(SYS_clock_getres, CLOCK_MONOTONIC, A);
	EXACT(SYS_getitimer, ITIMER_REAL, A);
	EXACT(SYS_setitimer, ITIMER_REAL, &never, A);
	EXACT(SYS_timer_create, CLOCK_MONOTONIC, NULL, A);
	int timer = GOT(A, int), fd = (int)EXACT(SYS_timerfd_create, CLOCK_MONOTONIC);
	EXACT(SYS_timer_settime, timer, 0, &never, A);
	EXACT(SYS_timer_gettime, timer, A);
	EXACT(SYS_timer_delete, timer);
	EXACT(SYS_timerfd_settime, fd, 0, &never, A);
	EXACT(SYS_timerfd_gettime, fd, A);
	/* With no modes it only reads the clock. */
	WITHIN(64, SYS_adjtimex, PUT(A, int, 0));
	WITHIN(64, SYS_clock_adjtime, CLOCK_REALTIME, PUT(A, int, 0));
	close(fd);
}

static void signals(void)
{
	uint64_t set = 1 << (SIGUSR1 - 1);
	EXACT(SYS_rt_sigaction, SIGUSR1, NULL, A, 8);
	EXACT(SYS_rt_sigprocmask, SIG_BLOCK, &set, A, 8);
	EXACT(SYS_kill, getpid(), SIGUSR1);
	EXACT(SYS_rt_sigpending, A, 8);
	EXACT(SYS_rt_sigpending, A, 4);
	EXACT(SYS_rt_sigtimedwait, &set, A, NULL, 8);
	EXACT(SYS_sigaltstack, NULL, A);
}

static pid_t stopped_child(bool traced)
{
	pid_t child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (!traced || ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
			raise(SIGSTOP);
		_exit(0);
	}
	return child;
}

static void children(void)
{
	pid_t child = stopped_child(false);
	EXACT(SYS_waitid, P_PID, child, A, WSTOPPED | WNOWAIT, B);
	EXACT(SYS_wait4, child, A, WNOHANG, B);
	kill(child, SIGKILL);
	EXACT(SYS_wait4, child, A, 0, B);
	FAILS(ECHILD, 0, SYS_waitid, P_PID, child, A, WEXITED, B);
}

static void tracing(void)
{
	pid_t child = stopped_child(true);
	int status;
	waitpid(child, &status, 0);
	need(WIFSTOPPED(status), "ptrace");
	EXACT(SYS_ptrace, PTRACE_PEEKDATA, child, zeros, A);
	EXACT(SYS_ptrace, PTRACE_PEEKUSER, child, 0, A);
	EXACT(SYS_ptrace, PTRACE_GETREGS, child, 0, A);
	EXACT(SYS_ptrace, PTRACE_GETFPREGS, child, 0, A);
	EXACT(SYS_ptrace, PTRACE_GETSIGINFO, child, 0, A);
	EXACT(SYS_ptrace, PTRACE_GETEVENTMSG, child, 0, A);
	EXACT(SYS_ptrace, PTRACE_GETSIGMASK, child, 8, A);
	EXACT(SYS_ptrace, PTRACE_GET_SYSCALL_INFO, child, 200, A);
	kill(child, SIGUSR2);
	struct __ptrace_peeksiginfo_args peek = {0, PTRACE_PEEKSIGINFO_SHARED, 4};
	assert_int_equal(EXACT(SYS_ptrace, PTRACE_PEEKSIGINFO, child, &peek, A), 1);
	WITHIN(7, SYS_ptrace, PTRACE_GETREGSET, child, 1, PUT(A, struct iovec, B, 800));
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

static void futexes(void)
{
	EXACT(SYS_futex, A, FUTEX_WAKE_PRIVATE, 1);
	FAILS(EAGAIN, 0, SYS_futex, A, FUTEX_WAIT_PRIVATE, 1);
	EXACT(SYS_futex, A, FUTEX_WAKE_OP_PRIVATE, 1, 1, B, FUTEX_OP(FUTEX_OP_SET, 7, 0, 0));
	WITHIN(3, SYS_futex, PUT(A, int, 0), FUTEX_LOCK_PI_PRIVATE);
	WITHIN(3, SYS_futex, PUT(A, int, 0), FUTEX_TRYLOCK_PI_PRIVATE);
	WITHIN(3, SYS_futex, PUT(A, int, gettid()), FUTEX_UNLOCK_PI_PRIVATE);
}

static void system_v(void)
{
	int set = (int)EXACT(SYS_semget, IPC_PRIVATE, 5, 0600);
	EXACT(SYS_semctl, set, 0, IPC_STAT, A);
	EXACT(SYS_semctl, set, 0, GETALL, A);
	EXACT(SYS_semctl, set, 0, GETVAL, A);
	EXACT(SYS_semctl, set, 0, SEM_INFO, A);
	EXACT(SYS_semctl, set, 0, IPC_RMID, A);
	int segment = (int)EXACT(SYS_shmget, IPC_PRIVATE, 4096, 0600);
	EXACT(SYS_shmctl, segment, IPC_STAT, A);
	EXACT(SYS_shmctl, segment, IPC_INFO, A);
	EXACT(SYS_shmctl, segment, SHM_INFO, A);
	EXACT(SYS_shmctl, segment, IPC_RMID, A);
	int queue = (int)EXACT(SYS_msgget, IPC_PRIVATE, 0600);
	const long message[4] = {1};
	EXACT(SYS_msgsnd, queue, message, 20);
	EXACT(SYS_msgrcv, queue, A, 100);
	EXACT(SYS_msgsnd, queue, message, 0);
	EXACT(SYS_msgrcv, queue, A, 100);
	EXACT(SYS_msgctl, queue, IPC_STAT, A);
	EXACT(SYS_msgctl, queue, MSG_INFO, A);
	EXACT(SYS_msgctl, queue, IPC_RMID, A);
}

static void queues(void)
{
	char name[32];
	snprintf(name, sizeof(name), "backtrail-test-%d", getpid());
	struct mq_attr limits = {.mq_maxmsg = 1, .mq_msgsize = 100};
	int fd = (int)EXACT(SYS_mq_open, name, O_CREAT | O_EXCL | O_RDWR, 0600, &limits);
	EXACT(SYS_mq_unlink, name);
	EXACT(SYS_mq_timedsend, fd, zeros, 9, 1);
	EXACT(SYS_mq_timedreceive, fd, A, 100, B);
	EXACT(SYS_mq_getsetattr, fd, NULL, A);
	close(fd);
}

static void keys(void)
{
	long key = syscall(SYS_add_key, "user", "test", "value", 5, KEY_SPEC_THREAD_KEYRING);
	need(key > 0, "key rings");
	EXACT(SYS_keyctl, KEYCTL_READ, key, A, 100);
	EXACT(SYS_keyctl, KEYCTL_DESCRIBE, key, A, 100);
	EXACT(SYS_keyctl, KEYCTL_GET_SECURITY, key, A, 100);
	EXACT(SYS_keyctl, KEYCTL_CAPABILITIES, A, 100);
}

static void memory_policy(void)
{
	need(syscall(SYS_get_mempolicy, NULL, NULL, 0, NULL, 0) == 0, "NUMA policies");
	EXACT(SYS_get_mempolicy, A, B, 1025);
	EXACT(SYS_get_mempolicy, A, B, 1026);
	EXACT(SYS_move_pages, 0, 2, ((void *[]){A, B}), NULL, C);
}

static void descriptor_table(void)
{
	EXACT(SYS_modify_ldt, 0, A, 100);
	EXACT(SYS_modify_ldt, 2, A, 200);
}

/* Oldest first, since one that is missing skips the rest. */
static void recent_calls(void)
{
	int fd = file_with_attribute();
	EXACT(NR_CACHESTAT, fd, zeros, A);
	EXACT(SYS_prctl, 0x41555856 /* PR_GET_AUXV */, A, 2000);
	EXACT(NR_FUTEX_WAKE, A, ~0U, 1, 2 /* 32 bits */);
	uint64_t request[4] = {24, UINT64_MAX /* the root */};
	EXACT(NR_LISTMOUNT, request, A, 3);
	request[1] = GOT(A, uint64_t);
	request[2] = 0x3f; /* the basics, and the strings */
	EXACT(NR_STATMOUNT, request, A, 4000);
	EXACT(NR_GETXATTRAT, fd, "", AT_EMPTY_PATH, "user.a", ((uint64_t[]){(uintptr_t)A, 100}),
	      16);
	EXACT(NR_LISTXATTRAT, fd, "", AT_EMPTY_PATH, A, 1000);
	int self = (int)EXACT(SYS_pidfd_open, getpid());
	WITHIN(8, SYS_ioctl, self, _IOWR(0xff, 11, char[64]), PUT(A, uint64_t, 0));
	close(self);
	WITHIN(4, NR_FUTEX_WAKE, PUT(A, int64_t, -1), ~0U, 1, 6 /* and a node */);
	EXACT(NR_FILE_GETATTR, fd, "", A, 40, AT_EMPTY_PATH);
	EXACT(SYS_futex, A, FUTEX_WAKE_PRIVATE | 512 /* FUTEX_ROBUST_UNLOCK */, 1, NULL, B);
	EXACT(SYS_futex, A, FUTEX_WAKE_PRIVATE | 512 | 1024 /* in 32 bits */, 1, NULL, B);
	close(fd);
}

static void namespaces(void)
{
	EXACT(NR_LISTNS, ((uint64_t[4]){32}), A, 3);
}

static void waiting_on_nodes(void)
{
	const int64_t no_node = -(1LL << 32);
	need(syscall(NR_FUTEX_WAKE, &(int64_t){no_node}, ~0U, 1, 6) == 0, "FUTEX2_NUMA");
	uint64_t waiter[] = {1, (uintptr_t)PUT(A, int64_t, no_node), 6};
	FAILS(EAGAIN, 0, SYS_futex_waitv, waiter, 1);
}

static void old_calls(void)
{
	struct stat status;
	stat("/proc", &status);
	EXACT(SYS_ustat, status.st_dev, A);
	EXACT(SYS_sysfs, 2, 0, A);
}

static void performance_events(void)
{
	need(syscall(SYS_perf_event_open, ((int[64]){0, 1}), 0, -1, -1, 0) < 0 && errno == E2BIG,
	     "perf events");
	FAILS(E2BIG, 3, SYS_perf_event_open, PUT(A, uint64_t, 1ULL << 32), 0, -1, -1);
}

static void security_modules(void)
{
	WITHIN(4, NR_LSM_LIST_MODULES, A, PUT(B, int, 1000));
	FAILS(E2BIG, 3, NR_LSM_LIST_MODULES, A, PUT(B, int, 0));
}

static void sizes_match_the_headers(void **state)
{
	(void)state;
	assert_int_equal(SIZE_EPOLL_EVENT, sizeof(struct epoll_event));
	assert_int_equal(SIZE_FLOCK, sizeof(struct flock));
	assert_int_equal(SIZE_IFREQ, sizeof(struct ifreq));
	assert_int_equal(SIZE_ITIMER, sizeof(struct itimerspec));
	assert_int_equal(SIZE_MQ_ATTR, sizeof(struct mq_attr));
	assert_int_equal(SIZE_RLIMIT, sizeof(struct rlimit));
	assert_int_equal(SIZE_RUSAGE, sizeof(struct rusage));
	assert_int_equal(SIZE_SIGINFO, sizeof(siginfo_t));
	assert_int_equal(SIZE_STACK, sizeof(stack_t));
	assert_int_equal(SIZE_STAT, sizeof(struct stat));
	assert_int_equal(SIZE_STATFS, sizeof(struct statfs));
	assert_int_equal(SIZE_STATX, sizeof(struct statx));
	assert_int_equal(SIZE_SYSINFO, sizeof(struct sysinfo));
	assert_int_equal(SIZE_TIME, sizeof(struct timespec));
	assert_int_equal(SIZE_TIMEX, sizeof(struct timex));
	assert_int_equal(SIZE_TMS, sizeof(struct tms));
	assert_int_equal(SIZE_UTSNAME, sizeof(struct utsname));
}

enum verdict {
	UNKNOWN,
	QUICK,
	MAY_BLOCK,
};

static enum verdict judge(const uint64_t *words)
{
	struct syscall_note note = {.number = words[0]};
	memcpy(note.arguments, words + 1, sizeof(note.arguments));
	if (!syscall_outputs_prepare(&note, &own_memory))
		return UNKNOWN;
	return note.may_block ? MAY_BLOCK : QUICK;
}

#define IS(verdict, ...) \
	assert_int_equal(judge((uint64_t[]){WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)}), verdict)

static void calls_are_told_apart(void **state)
{
	(void)state;
	IS(UNKNOWN, 400);
	IS(UNKNOWN, -1);
	IS(UNKNOWN, 0x40000000 | SYS_read); /* x32 */
	IS(UNKNOWN, SYS_io_setup);
	IS(UNKNOWN, SYS_userfaultfd);
	IS(UNKNOWN, SYS_ioctl, 0, _IOWR('d', 0, char[64]));
	IS(UNKNOWN, SYS_ioctl, 0, TIOCLINUX);
	IS(UNKNOWN, SYS_prctl, 9999);
	IS(UNKNOWN, SYS_setsockopt, 0, IPPROTO_IP, 64 /* IPT_SO_SET_REPLACE */);
	struct iovec itself = {&itself, sizeof(itself)};
	IS(UNKNOWN, SYS_readv, 0, &itself, 1);

	IS(QUICK, SYS_getpid);
	IS(QUICK, SYS_mmap);
	IS(QUICK, SYS_setsockopt, 0, IPPROTO_IP, IP_TTL);
	IS(QUICK, SYS_futex, 0, FUTEX_WAKE_PRIVATE);
	IS(QUICK, SYS_fcntl, 0, F_SETLK);
	IS(MAY_BLOCK, SYS_fcntl, 0, F_SETLKW);
	IS(MAY_BLOCK, SYS_futex, 0, FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME);
	IS(MAY_BLOCK, SYS_ioctl, 0, TCSETSW);
	IS(MAY_BLOCK, SYS_openat);
	IS(MAY_BLOCK, SYS_sched_yield);
	IS(MAY_BLOCK, SYS_write);
}

/* clang-format off */
#define SCENARIO(scenario) {#scenario, kernel_oracle_run, NULL, NULL, scenario}
/* clang-format on */

int main(void)
{
	/* The scenarios close their descriptors by range, so they must get consecutive ones. */
	close_range(3, ~0U, 0);
	const struct CMUnitTest tests[] = {
		SCENARIO(pipes),
		SCENARIO(faults),
		SCENARIO(connections),
		SCENARIO(files),
		SCENARIO(extents),
		SCENARIO(direct_reads),
		SCENARIO(handles),
		SCENARIO(attributes),
		SCENARIO(interruptions),
		SCENARIO(scattered_reads),
		SCENARIO(messages),
		SCENARIO(interfaces),
		SCENARIO(terminals),
		SCENARIO(process),
		SCENARIO(clocks),
		SCENARIO(signals),
		SCENARIO(children),
		SCENARIO(tracing),
		SCENARIO(futexes),
		SCENARIO(system_v),
		SCENARIO(queues),
		SCENARIO(keys),
		SCENARIO(memory_policy),
		SCENARIO(descriptor_table),
		SCENARIO(recent_calls),
		SCENARIO(namespaces),
		SCENARIO(waiting_on_nodes),
		SCENARIO(old_calls),
		SCENARIO(performance_events),
		SCENARIO(security_modules),
		cmocka_unit_test(sizes_match_the_headers),
		cmocka_unit_test(calls_are_told_apart),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
