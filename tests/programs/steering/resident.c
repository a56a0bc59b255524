/* A process to attach to. Its threads work or wait in many ways, and each checks that nothing was
 * done to it. It answers every line on standard input, and sums up at the end of that. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

#define NAP_NANOSECONDS 30000000

static atomic_bool finished;
static atomic_int harm;
static atomic_int naps;
static volatile sig_atomic_t ticks;
static int idle_pipe[2];

static void expect(const char *what, bool holds)
{
	if (!holds && harm++ < 10)
		fprintf(stderr, "%s went wrong (errno %d)\n", what, errno);
}

__attribute__((noinline)) double crunch(void)
{
	double sum = 0;
	unsigned long state = 1;
	for (int i = 0; i < 20000; i++) {
		state = state * 6364136223846793005u + 1;
		sum = sum * 0.999 + (double)(state >> 40);
	}
	__asm__ volatile("" : "+x"(sum));
	return sum;
}

__attribute__((noinline)) void answer(void)
{
	puts("here");
	fflush(stdout);
}

static void on_tick(int number)
{
	stack_t stack;
	ticks += number == SIGALRM;
	sigaltstack(NULL, &stack);
	expect("the alternate stack", stack.ss_flags == SS_ONSTACK);
}

static void *compute(void *unused)
{
	static char stack[1 << 16];
	sigset_t alarms;
	sigemptyset(&alarms);
	sigaddset(&alarms, SIGALRM);
	sigaltstack(&(stack_t){stack, 0, sizeof(stack)}, NULL);
	pthread_sigmask(SIG_UNBLOCK, &alarms, NULL);
	for (double first = crunch(); !finished;)
		expect("arithmetic", crunch() == first);
	return unused;
}

static void *come_and_go(void *unused)
{
	return unused;
}

static void *multiply(void *unused)
{
	while (!finished) {
		pthread_t thread;
		int status = -1;
		expect("a new thread", pthread_create(&thread, NULL, come_and_go, NULL) == 0 &&
					       pthread_join(thread, NULL) == 0);
		pid_t child = fork();
		if (child == 0) {
			execl("/bin/true", "true", NULL);
			_exit(1);
		}
		expect("a child", waitpid(child, &status, 0) == child && status == 0);
		usleep(2000);
	}
	return unused;
}

static long long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void *nap(void *unused)
{
	for (; !finished; naps++) {
		long long start = now();
		expect("a nap", nanosleep(&(struct timespec){0, NAP_NANOSECONDS}, NULL) == 0 &&
					now() - start >= NAP_NANOSECONDS);
	}
	return unused;
}

static void *sleep_through(void *unused)
{
	sleep(100000);
	expect("a long sleep", false);
	return unused;
}

static void *wait_in_read(void *unused)
{
	char byte;
	expect("read", read(idle_pipe[0], &byte, 1) == 0);
	return unused;
}

static void *wait_in_poll(void *unused)
{
	expect("poll", poll(&(struct pollfd){idle_pipe[0], POLLIN, 0}, 1, 100000000) == 1);
	return unused;
}

static void *wait_in_epoll(void *unused)
{
	struct epoll_event event = {.events = EPOLLIN};
	int set = epoll_create1(EPOLL_CLOEXEC);
	epoll_ctl(set, EPOLL_CTL_ADD, idle_pipe[0], &event);
	expect("epoll_wait", epoll_wait(set, &event, 1, -1) == 1);
	return unused;
}

static void *wait_in_sigsuspend(void *unused)
{
	sigset_t all;
	sigfillset(&all);
	sigsuspend(&all);
	expect("sigsuspend", false);
	return unused;
}

int main(int count, char **arguments)
{
	static void *(*const roles[])(void *) = {
		sleep_through, wait_in_sigsuspend, wait_in_read,
		wait_in_poll,  wait_in_epoll,	   compute,
		nap,	       multiply,
	};
	const size_t endless = 2;
	const size_t role_count = sizeof(roles) / sizeof(*roles);
	pthread_t threads[sizeof(roles) / sizeof(*roles)];
	bool is_private = count > 1 && strcmp(arguments[1], "private") == 0;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	prctl(PR_SET_DUMPABLE, !is_private);

	sigset_t alarms;
	sigemptyset(&alarms);
	sigaddset(&alarms, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &alarms, NULL);
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_ONSTACK},
		  NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
	require("pipe", pipe(idle_pipe) == 0);
	for (size_t i = 0; i < role_count; i++)
		require("a thread", pthread_create(&threads[i], NULL, roles[i], NULL) == 0);

	printf("%d\n", getpid());
	fflush(stdout);
	for (char line[16]; fgets(line, sizeof(line), stdin);)
		answer();
	expect("standard input", feof(stdin));
	while (!naps || !ticks)
		usleep(1000);
	finished = true;
	close(idle_pipe[1]);
	for (size_t i = endless; i < role_count; i++)
		pthread_join(threads[i], NULL);
	check("unharmed", !harm);
	return check_status();
}
