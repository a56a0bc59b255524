/* `faults N`: touch() takes N page faults in the first thread, and twice as many in another. */
#include "check.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PAGE 4096

static size_t pages;

static __attribute__((noinline)) void touch(volatile char *memory, size_t count)
{
	for (size_t i = 0; i < count; i++)
		memory[i * PAGE] = 1;
}

static void *fresh(size_t count)
{
	void *memory = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);
	require("mmap", memory != MAP_FAILED);
	(void)madvise(memory, count * PAGE, MADV_NOHUGEPAGE);
	return memory;
}

static void *in_thread(void *memory)
{
	touch(memory, 2 * pages);
	return NULL;
}

int main(int argc, char **argv)
{
	require("a count", argc > 1);
	pages = strtoul(argv[1], NULL, 10);
	pthread_t thread;
	touch(fresh(pages), pages);
	require("pthread_create", !pthread_create(&thread, NULL, in_thread, fresh(2 * pages)));
	return pthread_join(thread, NULL);
}
