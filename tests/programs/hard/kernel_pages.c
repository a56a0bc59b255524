/* Calls the vsyscall page, as old static programs do, and then unmaps the vDSO and its data, as
 * Valgrind does. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "check.h"

#define VSYSCALL_TIME_OF_DAY 0xffffffffff600000
#define VSYSCALL_TIME 0xffffffffff600400
#define VSYSCALL_CPU 0xffffffffff600800

static void call_vsyscalls(void)
{
	long start = syscall(SYS_time, NULL);
	struct timeval now = {0};
	unsigned cpu = UINT32_MAX;
	check("time", ((long (*)(long *))VSYSCALL_TIME)(NULL) >= start);
	check("gettimeofday", ((long (*)(void *, void *))VSYSCALL_TIME_OF_DAY)(&now, NULL) == 0 &&
				      now.tv_sec >= start);
	check("getcpu", ((long (*)(void *, void *, void *))VSYSCALL_CPU)(&cpu, NULL, NULL) == 0 &&
				cpu != UINT32_MAX);
}

int main(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	require("maps", maps);
	char line[512];
	while (fgets(line, sizeof(line), maps)) {
		char *start, *end;
		require("a range", sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2);
		if (strstr(line, "[vsyscall]"))
			call_vsyscalls();
		else if (strstr(line, "[vvar") || strstr(line, "[vdso]"))
			/* A kernel may have sealed them. */
			printf("munmap: %d\n", munmap(start, (size_t)(end - start)));
	}
	check("calls go on", getppid() > 0);
	return check_status();
}
