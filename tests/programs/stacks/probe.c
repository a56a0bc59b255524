#include "probe.h"

#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FRAMES_MAX 200

FUNCTION void probe(void)
{
	/* This call marks the place in the trail, even of a stripped program. */
	syscall(SYS_getpriority, -1L, 0L);

	void *frames[FRAMES_MAX];
	int count = getenv("WITHOUT_BACKTRACE") ? 0 : backtrace(frames, FRAMES_MAX);
	char line[FRAMES_MAX * 20];
	char *end = line + snprintf(line, 20, "%d", gettid());
	for (int i = 1; i < count; i++)
		end += snprintf(end, 20, " %#lx", (unsigned long)frames[i]);
	*end++ = '\n';
	if (write(STDOUT_FILENO, line, (size_t)(end - line)) != end - line)
		abort();
}
