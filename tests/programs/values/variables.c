/* A thread of a forked child prints where each variable is. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHOW(name, variable) printf("%s %p %zu\n", name, (void *)&(variable), sizeof(variable))

int initialized = 5;
long zeroed[1000];
static short twin;
__thread char own_letter = 'a';
__thread _Alignas(64) long own_count;

int *other_twin(void);

static void *show(void *unused)
{
	static int inner;
	SHOW("initialized", initialized);
	SHOW("zeroed", zeroed);
	SHOW("variables.c:twin", twin);
	SHOW("twin.c:twin", *other_twin());
	SHOW("inner", inner);
	SHOW("own_letter", own_letter);
	SHOW("own_count", own_count);
	SHOW("errno", errno);
	SHOW("optind", optind);
	SHOW("_IO_2_1_stdout_", *(char(*)[sizeof(FILE) + sizeof(void *)]) stdout);
	return unused;
}

int main(void)
{
	pthread_t thread;
	if (fork())
		return wait(NULL) < 0;
	return pthread_create(&thread, NULL, show, NULL) || pthread_join(thread, NULL);
}
