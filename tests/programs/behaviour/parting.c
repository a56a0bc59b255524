/* Takes one step for each letter of its argument. The tests find lines by their comments. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int total;
static jmp_buf escape;

static void tally(int times)
{
	for (int i = 0; i < times; i++) /* tally loop */
		total++;
	total += 2; /* tally end */
}

static void rare(void)
{
	total = -1000; /* rare */
}

static void leap(void)
{
	longjmp(escape, 1);
}

static void on_signal(int number)
{
	total += number;
}

static void split(int times)
{
	if (fork() == 0) {
		tally(times);
		_exit(0);
	}
	wait(NULL);
}

static void step(char letter)
{
	if (letter == 'r') /* rare test */
		rare();	   /* rare call */
	else
		total++;   /* common */
	if (letter == 'j') /* after rare */
		leap();
	if (letter == 'c')
		total = *(volatile int *)(long)total; /* NOLINT(performance-no-int-to-ptr) */
	if (letter == 'f' || letter == 'F')
		split(letter);
	(void)raise(letter == 's' ? SIGUSR1 : SIGWINCH);
	tally(letter % 8); /* after signal */
}

int main(int argc, char **argv)
{
	if (argc < 2 || signal(SIGUSR1, on_signal) == SIG_ERR)
		return 2;
	/* Only the C library's path depends on this. */
	printf("%f\n", strtod(argv[argc - 1], NULL));
	for (const char *volatile next = argv[1]; *next; next++) { /* main loop */
		if (!setjmp(escape))
			step(*next);
	}
	if (total < 0) /* verdict */
		return 1;
	return 0;
}
