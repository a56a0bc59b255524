/* Self-modifying code on a writable, executable page: patched between calls, by read(2), and by
 * the instruction just before it. */
#include "check.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* mov $imm,%eax; ret */
static const unsigned char return_constant[] = {0xb8, 0, 0, 0, 0, 0xc3};
/* mov %edi,imm(%rip); mov $imm,%eax; ret */
static const unsigned char patch_next[] = {0x89, 0x3d, 1, 0, 0, 0, 0xb8, 0, 0, 0, 0, 0xc3};

int main(void)
{
	unsigned char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int (*function)(int) = (int (*)(int))code;
	int pipe_ends[2];
	require("mmap or pipe", code != MAP_FAILED && !pipe(pipe_ends));

	bool agrees = true;
	memcpy(code, return_constant, sizeof return_constant);
	for (int i = 0; i < 100; i++) {
		memcpy(code + 1, &i, sizeof i);
		agrees &= function(0) == i;
	}
	check("between calls", agrees);

	int value = 777;
	require("write", write(pipe_ends[1], &value, sizeof value) == sizeof value);
	check("by the kernel",
	      read(pipe_ends[0], code + 1, sizeof value) == sizeof value && function(0) == value);

	agrees = true;
	memcpy(code, patch_next, sizeof patch_next);
	for (int i = 1; i < 100; i++)
		agrees &= function(i) == i;
	check("the next instruction", agrees);
	return check_status();
}
