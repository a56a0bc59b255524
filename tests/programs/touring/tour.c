/* A program to walk through in GDB, on any ISA. The tests find its lines by their comments.
 * Its argument adds a scene: threads, signal, null, exec or long. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, used))

const char motto[] = "read-only";
volatile int total = 7;

KEPT int leaf(int value)
{
	total += value; /* leaf */
	return total;	/* leaf end */
}

KEPT int middle(int value)
{
	int first = leaf(value);  /* middle 1 */
	int second = leaf(first); /* middle 2 */
	return first + second;	  /* middle 3 */
}

KEPT int descend(int depth)
{
	if (depth == 0)
		return leaf(1) + 1;	/* bottom */
	int below = descend(depth - 1); /* descend */
	total += below;			/* ascend */
	return below;
}

KEPT int forward(int value)
{
	return middle(value + 1); /* a tail call, if optimised */
}

KEPT int compare(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right; /* compare */
}

KEPT void on_signal(int number)
{
	total += number; /* handler */
}

KEPT void *work(void *argument)
{
	middle(1); /* work 1 */
	total++;   /* work 2 */
	return argument;
}

KEPT void run_threads(void)
{
	for (int i = 0; i < 2; i++) {
		pthread_t thread;
		pthread_create(&thread, NULL, work, NULL);
		pthread_join(thread, NULL);
	}
}

KEPT void take_signal(void)
{
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1); /* raise */
	total++;	/* raised */
}

static void (*volatile nowhere)(void);

KEPT void call_nowhere(void)
{
	nowhere(); /* null */
	total++;
}

KEPT void spin(void)
{
	for (int i = 0; i < 2000000; i++)
		leaf(0);
}

KEPT void play(char **argv)
{
	if (strcmp(argv[1], "threads") == 0)
		run_threads();
	if (strcmp(argv[1], "signal") == 0)
		take_signal();
	if (strcmp(argv[1], "null") == 0)
		call_nowhere();
	if (strcmp(argv[1], "long") == 0)
		spin();
	if (strcmp(argv[1], "exec") == 0)
		execv(argv[2], argv + 2);
	total++;
}

int main(int argc, char **argv)
{
	int numbers[] = {2, 1};
	middle(1);					/* main 1 */
	descend(3);					/* main 2 */
	qsort(numbers, 2, sizeof(numbers[0]), compare); /* main 3 */
	forward(2);					/* main 4 */
	if (argc > 1)					/* main 5 */
		play(argv);				/* main 6 */
	return 0;					/* main 7 */
}
