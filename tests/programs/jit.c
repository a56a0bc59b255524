/* A tiny JIT compiler. It puts three functions at one address in turn, and calls the Nth 10 * N
 * times. All begin with the same block. It prints its process id and the address.
 *
 *   jit early    names each in /tmp/perf-PID.map before it runs, and removes the file at the end
 *   jit crash    the same, and then calls a named function that faults
 *   jit late     runs only the first, and names it afterwards
 *   jit wait     runs only the first, names nothing, and runs it again for each byte of its input
 */
#include <unistd.h>

#include "code_page.h"

#define FUNCTION_BYTES 8

static const char *const names[] = {"first", "JS:*second @scope/a b.js:1", "third \033[31m\xff"};

static void compile(uint8_t *code, int value)
{
	memcpy(code, (uint8_t[]){0xeb, 0}, 2); /* jmp to the next instruction */
	write_function(code + 2, value);
}

static void name(FILE *map, const uint8_t *code, const char *text)
{
	fprintf(map, "%p %x %s\n", (const void *)code, FUNCTION_BYTES, text);
	fflush(map);
}

static __attribute__((noinline)) void run(uint8_t *code, int value)
{
	for (int i = 0; i < 10 * value; i++)
		require("the function's value", call(code) == value);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "early";
	uint8_t *code = map_pages(NULL, 1, READ_WRITE | PROT_EXEC, 0, -1);
	char path[32];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	bool waits = !strcmp(mode, "wait");
	if (waits || !strcmp(mode, "late")) {
		compile(code, 1);
		run(code, 1);
	}
	printf("%d %p\n", getpid(), (void *)code);
	fflush(stdout);
	while (waits && getchar() != EOF)
		run(code, 1);
	if (waits)
		return 0;

	FILE *map = fopen(path, "w");
	require(path, map && unlink(path) == 0);
	if (!strcmp(mode, "late")) {
		name(map, code, names[0]);
		return 0;
	}
	for (int i = 0; i < 3; i++) {
		compile(code, i + 1);
		name(map, code, names[i]);
		run(code, i + 1);
	}
	if (!strcmp(mode, "crash")) {
		memcpy(code + FUNCTION_BYTES, (uint8_t[]){0x0f, 0x0b}, 2); /* ud2 */
		name(map, code + FUNCTION_BYTES, "doomed");
		run(code + FUNCTION_BYTES, 1);
	}
	return 0;
}
