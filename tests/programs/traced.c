/* For tracepoints. It prints what they should collect. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define KEPT __attribute__((noinline, noclone))

enum {
	ROUNDS = 10,
	THREADS = 3,
	VISITS = 200
};

struct node {
	int value;
	const struct node *next;
};

long total;
const char *label;
const char constant[] = "never collected";

KEPT __attribute__((section(".traced"))) static long work(int round, const struct node *node,
							  double scale)
{
	long square = (long)round * round;
	total += square + node->value + (long)scale;
	__asm__ volatile("" ::"r"(round), "r"(node), "r"(square) : "memory"); /* after the sum */
	return square;
}

KEPT static void visit(long thread, long number)
{
	__asm__ volatile("" ::"r"(thread), "r"(number));
}

KEPT static void handle(int number)
{
	__asm__ volatile("" ::"r"(number));
}

KEPT static void halfway(void)
{
	__asm__ volatile("nop");
}

KEPT static void done(void)
{
	__asm__ volatile("");
}

static void *visit_often(void *thread)
{
	for (long number = 0; number < VISITS; number++)
		visit((long)thread, number);
	return NULL;
}

int main(void)
{
	char labels[][8] = {"even", "odd"};
	char digits[] = "0";
	for (int round = 0; round < ROUNDS; round++) {
		struct node last = {100 + round, NULL}, first = {round, round % 2 ? &last : NULL};
		label = labels[round % 2];
		digits[0] = (char)('0' + round);
		printf("work %d %ld %s\n", round, total, label);
		work((int)strtol(digits, NULL, 10), &first, round / 2.0);
		if (round == ROUNDS / 2 - 1)
			halfway();
	}
	pthread_t threads[THREADS];
	for (long i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, visit_often, (void *)i);
	for (long i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	signal(SIGALRM, handle);
	raise(SIGALRM);
	printf("code %02x\n", *(const volatile unsigned char *)work);
	fflush(stdout);
	done();
	return 0;
}
