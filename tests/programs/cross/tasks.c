/* Runs work() in threads, in children, after an exec, or under a hail of signals. Each call runs
 * the same instructions, so their count tells whether any were lost. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define THREADS 4

static volatile int ticks;
static _Alignas(16) uint64_t wide[2];
static long shared;

NOINLINE static int step(int n, volatile int *out)
{
	if (n % 3)
		return n;
	*out = n;
	*out = n + 1;
	*out = n + 2;
	*out = n + 3;
	*out = n + 4;
	return n;
}

NOINLINE static void work(void)
{
	volatile int scratch;
	for (int i = 0; i < 100000; i++)
		step(i, &scratch);
}

/* Once there are threads, QEMU may give these up halfway through a block, and start them again. */
NOINLINE static void load_wide(void)
{
	for (int i = 0; i < 100; i++) {
#if defined(__s390x__)
		__asm__ volatile("nopr %%r7; lpq %%r2, %0; nopr %%r7" : : "Q"(wide) : "r2", "r3");
#elif defined(__powerpc64__)
		__asm__ volatile("mr 9, %0; .long 0x7d404a28; nop"
				 :
				 : "r"(wide)
				 : "r9", "r10", "r11");
#elif defined(__x86_64__)
		__asm__ volatile("nop; lock addl $0, 1(%0); nop" : : "r"(wide) : "cc");
#else
		__asm__ volatile("" : : "r"(wide));
#endif
	}
}

static void *run_thread(void *name)
{
	prctl(PR_SET_NAME, name);
	work();
	load_wide();
	for (int i = 0; i < 1000; i++)
		__atomic_add_fetch(&shared, 1, __ATOMIC_SEQ_CST);
	return NULL;
}

static void *crash_thread(void *address)
{
	work();
	*(volatile int *)address = 1;
	return NULL;
}

/* It makes no system call, which would bring its log up to date. */
static void *busy_thread(void *unused)
{
	work();
	ticks = 1;
	for (;;)
		__asm__ volatile("");
	return unused;
}

static void *idle_thread(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static void run_threads(void *(*function)(void *), int count, void *argument)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, function, argument);
	for (int i = 0; i < count && function != idle_thread; i++)
		pthread_join(threads[i], NULL);
}

NOINLINE static void run_child(int death)
{
	pid_t child = fork();
	if (!child) {
		work();
		if (death)
			raise(death);
		_exit(3);
	}
	int status;
	waitpid(child, &status, 0);
	printf("%#x\n", status);
}

NOINLINE static void tick(int number)
{
	ticks += number != 0;
}

static void run_under_timer(void)
{
	signal(SIGALRM, tick);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
	while (ticks < 100)
		work();
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	printf("%d\n", ticks);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	work();
	load_wide();
	if (strcmp(mode, "threads") == 0) {
		run_threads(run_thread, THREADS, "worker");
		printf("%ld\n", shared);
	} else if (strcmp(mode, "crash") == 0) {
		run_threads(idle_thread, 1, NULL);
		run_threads(crash_thread, 1, (void *)8);
	} else if (strcmp(mode, "kill") == 0) {
		pthread_t thread;
		pthread_create(&thread, NULL, busy_thread, NULL);
		while (!ticks)
			usleep(1000);
		raise(SIGKILL);
	} else if (strcmp(mode, "fork") == 0) {
		run_child(0);
		run_child(SIGKILL);
		run_child(SIGTERM);
	} else if (strcmp(mode, "exec") == 0) {
		run_threads(idle_thread, 1, NULL);
		execv("/nonexistent", argv);
		execv(argv[2], argv + 3);
		return 1;
	} else if (strcmp(mode, "timer") == 0) {
		run_under_timer();
	} else if (strcmp(mode, "echo") == 0) {
		for (char line[100]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
			for (int i = 0; i < 20; i++)
				work();
			fputs(line, stdout);
		}
	} else {
		printf("%s %s\n", argv[0], mode);
	}
	return 0;
}
