/* Ends the state while one thread is blocked in a call, and then lets that one run on. */
#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include "check.h"

static int ends[2];
static volatile bool is_about_to_block;

static void *wait_for_byte(void *result)
{
	is_about_to_block = true;
	require("read", read(ends[0], result, 1) == 1);
	for (int i = 0; i < 10; i++)
		getppid();
	return NULL;
}

int main(void)
{
	pthread_t thread;
	char byte = 0;
	require("set-up",
		pipe(ends) == 0 && pthread_create(&thread, NULL, wait_for_byte, &byte) == 0);
	while (!is_about_to_block)
		usleep(1000);
	/* Its buffer is its own description, so what it wrote can't be told afterwards. */
	int other[2];
	struct iovec itself = {&itself, sizeof(itself)};
	require("readv", pipe(other) == 0 && write(other[1], "x", 1) == 1 &&
				 readv(other[0], &itself, 1) == 1);
	require("write", write(ends[1], "y", 1) == 1);
	pthread_join(thread, NULL);
	check("the thread ran on", byte == 'y');
	return check_status();
}
