/* Reads the clock through the vDSO, and prints where that lies. */
#include <stdio.h>
#include <sys/auxv.h>
#include <time.h>

int main(void)
{
	struct timespec now;
	printf("%lx\n", getauxval(AT_SYSINFO_EHDR));
	return clock_gettime(CLOCK_REALTIME, &now) || time(NULL) + 1 < now.tv_sec;
}
