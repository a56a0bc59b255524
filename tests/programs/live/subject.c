/* What the live debugger's tests work on. The first argument chooses a scene. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline, used))
#define WORKERS 3

volatile long total;
volatile long cells[8];
volatile int keeps_going = 1;
volatile sig_atomic_t handled;
volatile long *volatile shared;
unsigned char buffer[4096];

NOINLINE static void add(long amount)
{
	total += amount;
}

NOINLINE static double scale(double value, long factor)
{
	return value * (double)factor;
}

NOINLINE static void ready(void)
{
	__asm__ volatile("");
}

NOINLINE static void done(void)
{
	__asm__ volatile("");
}

static void count(long limit)
{
	for (long i = 1; i <= limit; i++) {
		add(i);
		cells[i % 8] = i;
	}
}

static void sum(void)
{
	ready();
	count(10);
}

static void spin(void)
{
	puts("spinning");
	fflush(stdout);
	while (keeps_going) {
		total++;
		usleep(100);
	}
	total = 7;
}

static void fill(void)
{
	int ends[2];
	void *to = buffer;
	size_t size = sizeof(buffer);
	ready();
	__asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(1) : "memory");
	if (pipe(ends) < 0 || write(ends[1], "\2", 1) != 1 || read(ends[0], buffer + 100, 1) != 1)
		abort();
	total = buffer[100];
}

static void share(void)
{
	shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ready();
	for (long i = 1; i <= 3; i++)
		add(*shared += i);
}

NOINLINE static void on_signal(int number)
{
	handled += number;
}

static void take_signals(void)
{
	signal(SIGUSR1, on_signal);
	signal(SIGUSR2, on_signal);
	ready();
	raise(SIGUSR1);
	raise(SIGUSR1);
	total = handled;
}

static void crash(void)
{
	count(3);
	*shared = 1;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

static void *work(void *argument)
{
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < 5; i++) {
		pthread_mutex_lock(&lock);
		add((long)argument);
		pthread_mutex_unlock(&lock);
	}
	pthread_barrier_wait(&barrier);
	return NULL;
}

static void run_threads(void)
{
	pthread_t workers[WORKERS];
	pthread_barrier_init(&barrier, NULL, WORKERS + 1);
	for (long i = 0; i < WORKERS; i++)
		pthread_create(&workers[i], NULL, work, (void *)(i + 1));
	ready();
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
}

/* Each stop interrupts the other thread's sleep, and it must not notice. */
static void *doze(void *argument)
{
	pthread_barrier_wait(&barrier);
	while (keeps_going) {
		if (nanosleep(&(struct timespec){0, 20000000}, NULL) < 0)
			abort();
	}
	return argument;
}

static void *tick(void *argument)
{
	pthread_barrier_wait(&barrier);
	while (keeps_going) {
		cells[0]++;
		sched_yield();
	}
	return argument;
}

static void sum_beside(void *(*other)(void *))
{
	pthread_t thread;
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, other, NULL);
	pthread_barrier_wait(&barrier);
	sum();
	keeps_going = 0;
	pthread_join(thread, NULL);
}

static void disturb(void)
{
	sum_beside(doze);
}

static void race(void)
{
	sum_beside(tick);
}

/* Yama lets only a process's ancestors attach, unless it says otherwise. */
static void reside(void)
{
	pthread_t thread;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, doze, NULL);
	pthread_barrier_wait(&barrier);
	spin();
	pthread_join(thread, NULL);
}

static void wait_for(pid_t child)
{
	int status = 0;
	if (waitpid(child, &status, 0) != child || !WIFEXITED(status))
		abort();
	add(WEXITSTATUS(status));
}

static void make_children(void)
{
	ready();
	pid_t child = fork();
	if (child == 0) {
		count(4);
		_exit((int)total);
	}
	wait_for(child);
	child = vfork(); /* NOLINT: it is what is tested */
	if (child == 0) {
		add(100); /* NOLINT */
		_exit(5);
	}
	wait_for(child);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = {
		{"sum", sum},
		{"resident", reside},
		{"race", race},
		{"spin", spin},
		{"fill", fill},
		{"share", share},
		{"crash", crash},
		{"signals", take_signals},
		{"threads", run_threads},
		{"disturb", disturb},
		{"children", make_children},
	};
	const char *name = argc > 1 ? argv[1] : "";
	if (strcmp(name, "exec") == 0)
		execl(argv[0], argv[0], "sum", NULL);
	if (strcmp(name, "suspend") == 0)
		raise(SIGSTOP);
	if (strcmp(name, "input") == 0)
		total = getchar();
	for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (strcmp(name, scenes[i].name) == 0)
			scenes[i].run();
	}
	done();
	printf("total %ld\n", total);
	return 0;
}
