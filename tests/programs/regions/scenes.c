/* Functions to cut out as benchmarks. The argument names the scene. */
#include <cpuid.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE ((size_t)4096)
#define REGION __attribute__((noinline, used))

static uint8_t table[64][PAGE] __attribute__((aligned(PAGE)));
static volatile uint64_t sink;
static struct {
	volatile int has_begun;
	volatile int has_written;
	volatile uint64_t theirs;
	volatile uint64_t ours;
} shared;

static void require(int holds)
{
	if (!holds)
		abort();
}

REGION uint64_t touch_pages(size_t count)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < count; i++)
		sum += table[2 * i][7];
	table[63][0] = (uint8_t)sum;
	return sum;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
REGION uint64_t descend(unsigned depth)
{
	uint64_t below = depth ? descend(depth - 1) : 0;
	sink = below;
	return 3 * below + 1;
}

REGION uint64_t read_and_write(void)
{
	uint64_t value = 0;
	int file = open("/dev/urandom", O_RDONLY);
	require(read(file, &value, sizeof(value)) == sizeof(value));
	close(file);
	close(open("made-by-region", O_WRONLY | O_CREAT, 0600));
	return value;
}

REGION uint64_t ask_machine(void)
{
	unsigned a, b, c, d;
	struct timespec now;
	fenv_t environment;
	__cpuid(1, a, b, c, d);
	clock_gettime(CLOCK_MONOTONIC, &now);
	feholdexcept(&environment);
	fesetenv(&environment);
	return __builtin_ia32_rdtsc() + b + (uint64_t)now.tv_nsec;
}

REGION uint64_t map_again(void)
{
	const int how = MAP_PRIVATE | MAP_ANONYMOUS;
	volatile uint8_t *first = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, how, -1, 0);
	first[1] = 9;
	require(mmap((void *)first, PAGE, PROT_READ | PROT_WRITE, how | MAP_FIXED, -1, 0) == first);
	uint64_t sum = first[1];
	first[PAGE] = 5;
	volatile uint8_t *moved = mremap((void *)first, 2 * PAGE, 4096 * PAGE, MREMAP_MAYMOVE);
	sum += moved[PAGE];
	madvise((void *)moved, 2 * PAGE, MADV_DONTNEED);
	return sum + moved[PAGE];
}

REGION uint64_t grow_stack(void)
{
	volatile uint8_t room[300 * PAGE];
	for (size_t i = sizeof(room); i > 0; i -= PAGE)
		room[i - 1] = (uint8_t)(i / PAGE);
	return room[PAGE - 1];
}

REGION uint64_t load_library(void)
{
	void *library = dlopen("libresolv.so.2", RTLD_LAZY);
	require(library != NULL);
	return dlsym(library, "ns_get16") != NULL;
}

REGION double scale(double value, long double factor)
{
	return (double)(value * factor);
}

static void on_signal(int number)
{
	sink = (uint64_t)number;
}

REGION uint64_t take_signal(void)
{
	raise(SIGUSR1);
	return sink;
}

static void *write_meanwhile(void *pipe_end)
{
	while (!shared.has_begun)
		sched_yield();
	shared.theirs = 77;
	require(write(*(int *)pipe_end, "", 1) == 1);
	return NULL;
}

REGION uint64_t await_thread(int input, int reads_its_value)
{
	char byte;
	shared.has_begun = 1;
	require(read(input, &byte, 1) == 1);
	shared.ours++;
	return reads_its_value ? shared.theirs : shared.ours;
}

static void run_threads(int reads_its_value)
{
	pthread_t thread;
	int ends[2];
	require(pipe(ends) == 0 && pthread_create(&thread, NULL, write_meanwhile, &ends[1]) == 0);
	sink = await_thread(ends[0], reads_its_value);
	pthread_join(thread, NULL);
}

static void *convert_meanwhile(void *pipe_end)
{
	shared.theirs = (uint64_t)strtod("1e3", NULL);
	require(write(*(int *)pipe_end, "", 1) == 1);
	pause();
	return NULL;
}

/* The other thread is the first to run strtod. */
REGION uint64_t share_code(void)
{
	pthread_t thread;
	int ends[2];
	char byte;
	require(pipe(ends) == 0 && pthread_create(&thread, NULL, convert_meanwhile, &ends[1]) == 0);
	require(read(ends[0], &byte, 1) == 1);
	return (uint64_t)strtod("1e3", NULL);
}

/* Three kinds of call, which differ in their blocks or their length. */
REGION uint64_t serve(unsigned kind)
{
	uint64_t value = kind;
	for (unsigned i = 0; i < (kind == 2 ? 4000 : 200); i++) {
		if (kind == 1)
			sink = value /= 3;
		else
			sink = value += table[i % 8][i % PAGE];
	}
	return value;
}

REGION void never_called(void)
{
	sink = 1;
}

REGION void never_returns(void)
{
	exit(0);
}

static int compare_bytes(const void *a, const void *b)
{
	return *(const uint8_t *)a - *(const uint8_t *)b;
}

static void run_phases(void)
{
	char text[64];
	for (unsigned round = 0; round < 3; round++) {
		for (size_t i = 0; i < sizeof(table); i++)
			((uint8_t *)table)[i] = (uint8_t)(i * 2654435761u >> 11);
		qsort(table, 8 * PAGE, 1, compare_bytes);
		for (unsigned i = 0; i < 4000; i++)
			sink = (uint64_t)snprintf(text, sizeof(text), "%f %u", i / 7.0, i);
	}
}

int main(int count, char **arguments)
{
	const char *scene = count > 1 ? arguments[1] : "";
	for (size_t i = 0; i < 32; i++)
		table[2 * i][7] = (uint8_t)(0xa0 + i);
	signal(SIGUSR1, on_signal);
	if (strcmp(scene, "phases") == 0)
		run_phases();
	if (strcmp(scene, "racing") == 0 || strcmp(scene, "apart") == 0)
		run_threads(*scene == 'r');
	if (strcmp(scene, "sharing") == 0)
		sink = share_code();
	for (unsigned i = 0; strcmp(scene, "kinds") == 0 && i < 100; i++)
		sink = serve(i % 10 == 0 ? 2 : i % 2);
	for (size_t i = 0; !*scene && i < 6; i++)
		sink = touch_pages(5 * i) + descend(3);
	if (!*scene) {
		sink = read_and_write() + ask_machine() + map_again() + grow_stack() +
		       take_signal();
		sink = load_library() + (uint64_t)scale(1.5 * count, 2.25L);
	}
	never_returns();
}
