/* Unusual uses of memory that another process changes all the while. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "code_page.h"

#define STACK_PAGES 16
#define ROUNDS 2000

static volatile uint64_t *counter;
static volatile uint64_t sum;

static uint8_t *map_shared(size_t count)
{
	uint8_t *pages = mmap(NULL, count * PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require("mmap", pages != MAP_FAILED);
	return pages;
}

/* The register carries the value into a call, where replay's is compared with it. */
static void copy_by_popping(void)
{
	static uint64_t copy;
	uint64_t last = 0;
	bool grows = true;
	for (int i = 0; i < ROUNDS; i++) {
		__asm__ volatile("mov %%rsp, %%rdx; mov %1, %%rsp; popq %0; mov %%rdx, %%rsp"
				 : "=m"(copy)
				 : "r"(counter)
				 : "rdx", "memory");
		grows &= copy >= last;
		last = copy;
		lseek(-1, (off_t)last, SEEK_SET);
	}
	check("pop from shared memory into private", grows && last);
}

static void on_signal(int number)
{
	volatile uint64_t local = *counter;
	sum += (uint64_t)number + (local > 0) + (getppid() > 0);
}

static void alternate_stack(void)
{
	stack_t stack = {.ss_sp = map_shared(STACK_PAGES), .ss_size = STACK_PAGES * PAGE};
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
	require("a handler",
		sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
	raise(SIGUSR1);
	check("a handler on a shared stack", sum == SIGUSR1 + 2);
}

static void unmapping_a_part(void)
{
	uint8_t *pages = map_shared(3);
	volatile uint8_t *bytes = pages;
	bytes[0] = bytes[PAGE] = bytes[2 * PAGE] = 1;
	require("munmap", munmap(pages + PAGE, PAGE) == 0);
	map_pages(pages + PAGE, 1, READ_WRITE, 0, -1);
	check("a private page between shared ones", bytes[0] && !bytes[PAGE] && bytes[2 * PAGE]);
	bytes = mremap(pages, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, pages + PAGE);
	check("a shared page moved over it", bytes == pages + PAGE && bytes[0]);
}

int main(void)
{
	counter = (uint64_t *)map_shared(1);
	pid_t child = fork();
	require("fork", child >= 0);
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (!counter[1])
			++*counter;
		_exit(0);
	}
	while (!*counter)
		usleep(1000);
	copy_by_popping();
	alternate_stack();
	counter[1] = 1;
	waitpid(child, NULL, 0);
	unmapping_a_part();
	return check_status();
}
