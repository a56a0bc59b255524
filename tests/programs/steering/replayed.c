/* Scenes for replay. Each stores what it learns in `seen`, calls sample(), and prints it. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "check.h"

volatile uint64_t seen;

/* Only the test looks at what it is given. */
__attribute__((noinline)) void sample(uint64_t value)
{
	__asm__ volatile("" : : "D"(value) : "memory");
}

static void tell(uint64_t value)
{
	seen = value;
	sample(value);
	printf("%lx\n", value);
	fflush(stdout);
}

static void tell_inputs(void)
{
	uint64_t random;
	struct timespec now;
	require("getrandom", getrandom(&random, sizeof(random), 0) == sizeof(random));
	tell(random);
	clock_gettime(CLOCK_MONOTONIC, &now);
	tell((uint64_t)now.tv_nsec);
	tell(__rdtsc());
}

static void *tell_in_thread(void *unused)
{
	tell_inputs();
	return unused;
}

static void family(void)
{
	pthread_t thread;
	tell_inputs();
	pthread_create(&thread, NULL, tell_in_thread, NULL);
	pthread_join(thread, NULL);
	if (fork() == 0) {
		tell(seen + 1);
		execl("/proc/self/exe", "replayed", "inputs", NULL);
	}
	wait(NULL);
	tell(seen + 2);
}

/* Long enough for several checkpoints, with memory that changes between them. */
static void churn(void)
{
	const size_t words = (size_t)1 << 14;
	uint64_t *table = calloc(words, sizeof(*table));
	uint64_t state = __rdtsc();
	require("calloc", table);
	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < 3000000; i++) {
			state = state * 6364136223846793005u + table[state >> 50] + 1;
			table[(size_t)i % words] = state;
		}
		tell(state);
	}
	free(table);
}

static void use_files(void)
{
	uint64_t word;
	int input = open("input", O_RDONLY);
	const uint64_t *mapped = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, input, 0);
	require("input", mapped != MAP_FAILED && read(input, &word, sizeof(word)) == sizeof(word));
	tell(word);
	tell(mapped[1]);
	int output = open("output", O_WRONLY | O_CREAT, 0600);
	require("output", write(output, &word, sizeof(word)) == sizeof(word));
}

/* A process that is not recorded answers each word in the file with its own. */
static void share(void)
{
	volatile uint64_t *words =
		mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, open("input", O_RDWR), 0);
	require("mmap", words != MAP_FAILED);
	for (uint64_t round = 1; round <= 3; round++) {
		uint64_t copy[1024] = {0};
		__atomic_fetch_add(&words[0], 1, __ATOMIC_SEQ_CST);
		while (words[1] != round)
			usleep(200);
		tell(words[2]);
		void *to = copy;
		const volatile void *from = words;
		size_t size = sizeof(copy);
		__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
		tell(copy[1023]);
	}
}

static void try_io_uring(void)
{
	uint32_t parameters[30] = {0};
	tell(syscall(SYS_io_uring_setup, 1, parameters) < 0 ? (uint64_t)errno : 0);
}

static void make_unknown_call(void)
{
	unsigned long context = 0;
	tell(1);
	require("io_setup", syscall(SYS_io_setup, 1, &context) == 0);
	tell(2);
}

static void die(void)
{
	tell_inputs();
	raise(SIGKILL);
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{"inputs", tell_inputs},	{"family", family}, {"churn", churn},
		{"files", use_files},		{"share", share},   {"io_uring", try_io_uring},
		{"unknown", make_unknown_call}, {"die", die},
	};
	for (size_t i = 0; count > 1 && i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (strcmp(arguments[1], scenes[i].name) == 0)
			scenes[i].play();
	}
	return check_status();
}
