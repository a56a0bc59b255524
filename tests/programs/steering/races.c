/* Races that an ordinary schedule all but never shows. Exits with 1 if one did. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define DEPOSITS 20

static volatile long balance;

static struct message {
	volatile int value;
} message;
static struct message *volatile published;

static void *deposit(void *unused)
{
	for (int i = 0; i < DEPOSITS; i++)
		balance = balance + 1;
	return unused;
}

static bool loses_an_update(void)
{
	pthread_t threads[2];
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, deposit, NULL);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	printf("balance %ld\n", balance);
	return balance != 2L * DEPOSITS;
}

/* It runs once, and the window is one instruction wide. */
static void *publish(void *unused)
{
	published = &message;
	message.value = 42;
	return unused;
}

static bool publishes_early(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, publish, NULL);
	while (!published)
		;
	int seen = published->value;
	pthread_join(thread, NULL);
	printf("value %d\n", seen);
	return seen != 42;
}

int main(int count, char **arguments)
{
	return count > 1 && strcmp(arguments[1], "publish") == 0 ? publishes_early()
								 : loses_an_update();
}
