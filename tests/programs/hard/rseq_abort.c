/* A signal aborts a restartable sequence. Refusing rseq altogether also passes. */
#include "check.h"

#include <signal.h>
#include <sys/rseq.h>
#include <sys/time.h>

static volatile int ticks;

static void on_tick(int number)
{
	ticks += number == SIGALRM;
}

/* Spins inside the sequence: only an abort leaves it before 20 ticks. */
static bool sequence_is_aborted(void)
{
	struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
	int aborted = 1;

	signal(SIGALRM, on_tick);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
	__asm__ volatile(".pushsection __rseq_cs,\"aw\"; .balign 32\n"
			 "9: .long 0,0; .quad 1f, 2f-1f, 3f; .popsection\n"
			 ".pushsection __rseq_cs_ptr_array,\"aw\"; .quad 9b; .popsection\n"
			 "lea 9b(%%rip),%%rax; mov %%rax,%1\n"
			 "1: cmpl $20,%2; jl 1b; movl $0,%0\n"
			 "2: jmp 4f; .long 0x53053053\n"
			 "3: nop\n"
			 "4:"
			 : "+m"(aborted), "=m"(area->rseq_cs)
			 : "m"(ticks)
			 : "rax", "cc", "memory");
	return aborted;
}

int main(void)
{
	check("aborted or refused", !__rseq_size || sequence_is_aborted());
	return check_status();
}
