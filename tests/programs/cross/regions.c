/* Functions to extract, on any ISA. */
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define REGION __attribute__((noinline))

static uint8_t from[40000], to[40000];
static __thread uint64_t own = 5;
_Alignas(4096) uint64_t table[512] = {0x1122334455667788};
volatile uint64_t sink;
volatile double three = 3;

REGION uint64_t mix(uint64_t rounds)
{
	uint64_t value = table[0];
	for (uint64_t i = 0; i < rounds; i++)
		table[1 + i % 500] = value = value * 33 + (value >> 7) + i;
	return value;
}

/* The C library uses vectors, and instructions whose accesses QEMU does not report. */
REGION size_t bulk(size_t size)
{
	memset(from, 0, size);
	memset(from, 'x', size / 2);
	memcpy(to, from, size);
	return strlen((const char *)to) + own++;
}

/* Its result depends on the rounding mode that its caller set. */
REGION double divide(double total)
{
	for (int i = 0; i < 200; i++)
		total = total / three + i;
	return total;
}

REGION uint64_t calls(void)
{
	uint64_t *fresh =
		mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int file = open("/dev/urandom", O_RDONLY);
	fresh[0] = (uint64_t)getpid();
	uint64_t total = (uint64_t)read(file, fresh + 1, 5000) + (uint64_t)close(-1);
	total += fresh[0] + fresh[1] + fresh[600];
	close(file);
	munmap(fresh, 8192);
	return total;
}

REGION uint64_t ticks(void)
{
	uint64_t count = 0;
#if defined(__aarch64__)
	__asm__ volatile("hint #25; mrs %0, cntvct_el0; hint #29" : "=r"(count));
#elif defined(__riscv)
	__asm__ volatile("rdtime %0" : "=r"(count));
#elif defined(__powerpc64__)
	__asm__ volatile("mfspr %0, 268" : "=r"(count));
#elif defined(__s390x__)
	__asm__ volatile("stck %0" : "=Q"(count) : : "cc");
#endif
	return count * 3;
}

REGION void *in_thread(void *argument)
{
	sink = mix((uintptr_t)argument) + own;
	return NULL;
}

REGION void in_child(void)
{
	sink = mix(70);
}

REGION void if_file_exists(void)
{
	sink = mix(3);
}

REGION void steered(void)
{
	if (access("steer", F_OK) == 0)
		if_file_exists();
	sink++;
}

static void on_signal(int number)
{
	sink = (uint64_t)number;
}

REGION void signalled(void)
{
	raise(SIGUSR1);
	sink++;
}

REGION void digest(int byte)
{
	sink = mix((uint64_t)byte);
}

static volatile int has_started, must_stop;

/* It writes the page that mix() does. */
static void *meddle(void *argument)
{
	for (has_started = 1; !must_stop;)
		++*(volatile uint64_t *)&table[511];
	return argument;
}

REGION void beside_another(void)
{
	sink = mix(5000);
}

static void run_beside_another(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, meddle, NULL);
	while (!has_started)
		usleep(100);
	for (int i = 0; i < 8; i++)
		beside_another();
	must_stop = 1;
	pthread_join(thread, NULL);
}

static int answer[2];
static volatile uint64_t is_asked, given;

static void *give(void *unused)
{
	while (!is_asked) {
	}
	given = 77;
	close(answer[1]);
	return unused;
}

REGION void await_another(void)
{
	char byte;
	is_asked = 1;
	if (read(answer[0], &byte, 1) == 0)
		sink = given;
}

static void share_with_another(void)
{
	pthread_t thread;
	if (pipe(answer) < 0 || pthread_create(&thread, NULL, give, NULL))
		abort();
	await_another();
	pthread_join(thread, NULL);
}

static void start_others(void)
{
	run_beside_another();
	for (uintptr_t rounds = 30; rounds <= 40; rounds += 10) {
		pthread_t thread;
		pthread_create(&thread, NULL, in_thread, (void *)rounds);
		pthread_join(thread, NULL);
	}
	if (fork() == 0) {
		in_child();
		_exit(0);
	}
	wait(NULL);
}

int main(int argc, char **argv)
{
	for (uint64_t i = 1; i <= 20; i++)
		sink = mix(100 * i) + bulk(2000 * i);
	fesetround(FE_UPWARD);
	sink = (uint64_t)divide(three);
	sink = calls() + ticks();
	steered();
	digest(getchar() & 0xff);
	signal(SIGUSR1, on_signal);
	signalled();
	if (argc > 1 && strcmp(argv[1], "others") == 0)
		start_others();
	if (argc > 1 && strcmp(argv[1], "sharing") == 0)
		share_with_another();
	puts("done");
	return 0;
}
