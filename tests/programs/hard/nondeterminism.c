/* Reads what changes from run to run and needs no system call: rdtsc, rdtscp, rdrand, rdpid,
 * cpuid, the vDSO, AT_RANDOM and a shared page. With any argument, it prints the values. */
#include "check.h"

#include <cpuid.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static bool verbose;

static void show(const char *name, unsigned long long value)
{
	if (verbose)
		printf("%s %llx\n", name, value);
}

static unsigned long long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (unsigned long long)time.tv_sec * 1000000000U + (unsigned long long)time.tv_nsec;
}

static void read_processor(void)
{
	unsigned a, b, c, d;
	unsigned long value = 0;
	__cpuid(1, a, b, c, d);
	show("cpuid", b);
	if (c & bit_RDRND)
		__asm__ volatile("1: rdrand %0; jnc 1b" : "=r"(value) : : "cc");
	show("rdrand", value);
	__cpuid_count(7, 0, a, b, c, d);
	if (c & bit_RDPID)
		__asm__ volatile("rdpid %0" : "=r"(value));
	show("rdpid", value);
}

static unsigned long spin_until_child_writes(void)
{
	volatile int *shared =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require("mmap", shared != MAP_FAILED);
	if (!fork()) {
		*shared = 1;
		_exit(0);
	}
	unsigned long spins = 0;
	while (!*shared)
		spins++;
	wait(NULL);
	return spins;
}

int main(int argc, char **argv)
{
	(void)argv;
	verbose = argc > 1;
	unsigned long long start = now(), first_cycle = __builtin_ia32_rdtsc();
	read_processor();
	show("cpu", (unsigned)sched_getcpu());
	show("AT_RANDOM", *(unsigned long *)getauxval(AT_RANDOM));
	show("spins", spin_until_child_writes());

	unsigned processor;
	unsigned long long last_cycle = __builtin_ia32_rdtscp(&processor), end = now();
	show("rdtsc", first_cycle);
	show("rdtscp", last_cycle);
	show("elapsed", end - start);
	check("time runs forward", last_cycle > first_cycle && end > start);
	return check_status();
}
