/* A call whose effects are unknown ends the state half-way. */
#include <sys/syscall.h>
#include <unistd.h>

static int doubled(int n)
{
	return 2 * n;
}

int main(void)
{
	int sum = doubled(1);
	syscall(SYS_io_cancel, 0, 0, 0); /* fails with EFAULT */
	;
	return sum + doubled(2) + doubled(-3);
}
