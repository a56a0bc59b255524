/* Scenes for GDB to move through, chosen by the first argument. Tests find lines by their marks. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT static __attribute__((noipa))

long ledger_post(long *account, long amount);

long balance;
volatile long cells[40];
char received[8];
__thread long own_number;
static pthread_barrier_t barrier;

KEPT long square(long n)
{
	return n * n; /* mark: square */
}

KEPT void vectors_loaded(void)
{
	__asm__ volatile("");
}

KEPT void sums(void)
{
	for (long i = 1; i <= 5; i++)
		ledger_post(&balance, square(i));
	cells[0] = square(6); /* mark: first */
	cells[1] = square(7); /* mark: second */
	cells[2] = cells[0];  /* mark: third */
	for (int i = 3; i < 40; i++)
		cells[i] = i;
	int ends[2];
	if (pipe(ends) || write(ends[1], "hello", 5) != 5 || read(ends[0], received, 5) != 5)
		abort();
	static const double pair[2] = {1.5, -2.25};
	__asm__ volatile("movupd %0, %%xmm7; fldpi" : : "m"(pair) : "xmm7");
	vectors_loaded();
	__asm__ volatile("fstp %st(0)");
}

KEPT void all_arrived(long number)
{
	cells[number] = own_number; /* mark: arrived */
}

KEPT void *work(void *argument)
{
	own_number = (long)argument * 11;
	for (long i = 0; i < (long)argument; i++)
		ledger_post(&(long){0}, 1);
	pthread_barrier_wait(&barrier);
	all_arrived((long)argument);
	pthread_barrier_wait(&barrier);
	return NULL;
}

KEPT void threads(void)
{
	pthread_t workers[3];
	pthread_barrier_init(&barrier, NULL, 3);
	for (long i = 0; i < 3; i++)
		pthread_create(&workers[i], NULL, work, (void *)(i + 1));
	for (long i = 0; i < 3; i++)
		pthread_join(workers[i], NULL);
}

KEPT void on_signal(int number)
{
	balance = number;
}

KEPT void signals(void)
{
	signal(SIGUSR1, on_signal);
	signal(SIGALRM, on_signal);
	raise(SIGUSR1);
	raise(SIGALRM); /* mark: alarm */
	cells[0] = 1;	/* mark: after alarm */
}

/* The second is delivered before the first one's handler has run. */
KEPT void nested_signals(void)
{
	static const double pair[2] = {1.5, -2.25};
	sigset_t all;
	sigfillset(&all);
	signal(SIGUSR1, on_signal);
	signal(SIGUSR2, on_signal);
	sigprocmask(SIG_BLOCK, &all, NULL);
	raise(SIGUSR1);
	raise(SIGUSR2);
	__asm__ volatile("movupd %0, %%xmm7" : : "m"(pair) : "xmm7");
	sigprocmask(SIG_UNBLOCK, &all, NULL);
}

KEPT void on_fault(int number)
{
	_exit(number != SIGSEGV && number != SIGILL);
}

KEPT void write_and_trap(void)
{
	signal(SIGILL, on_fault);
	__asm__ volatile("movq $9, %0; ud2" : "=m"(balance));
}

KEPT void *crash(void *address)
{
	*(volatile long *)address = 1;
	return NULL;
}

KEPT void in_child(void)
{
	balance = 77;
}

KEPT void plugin(const char *path)
{
#ifdef NO_PLUGIN
	(void)path;
#else
	void *library = dlopen(path, RTLD_NOW);
	((long (*)(long *, long))dlsym(library, "late_post"))(&balance, 9);
	dlclose(library);
#endif
}

int main(int argc, char **argv)
{
	const char *scene = argc > 1 ? argv[1] : "";
	own_number = 5;
	if (strcmp(scene, "threads") == 0) {
		threads();
	} else if (strcmp(scene, "signals") == 0) {
		signals();
	} else if (strcmp(scene, "nested") == 0) {
		nested_signals();
	} else if (strcmp(scene, "crash") == 0) {
		pthread_t thread;
		pthread_create(&thread, NULL, crash, (void *)8);
		pthread_join(thread, NULL);
	} else if (strcmp(scene, "fault") == 0) {
		signal(SIGSEGV, on_fault);
		crash((void *)8);
	} else if (strcmp(scene, "trap") == 0) {
		write_and_trap();
	} else if (strcmp(scene, "plugin") == 0) {
		plugin(argv[2]);
	} else if (strcmp(scene, "fork") == 0) {
		if (fork() == 0)
			in_child();
		wait(NULL);
	} else if (strcmp(scene, "exec") == 0) {
		execv(argv[2], argv + 2);
	} else if (strcmp(scene, "spin") == 0) {
		for (long i = strtol(argv[2], NULL, 10); i > 0; i--)
			cells[0] = square(i);
	} else if (strcmp(scene, "wait") == 0) {
		if (write(STDOUT_FILENO, "\n", 1) == 1 && read(STDIN_FILENO, received, 1) >= 0)
			sums();
	} else {
		sums();
	}
	return 0;
}
