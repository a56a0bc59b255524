/* Aborts if its input starts with four particular bytes. Chance would take 2^32 tries; a fuzzer
 * that sees each comparison pass takes some 100,000. */
#include <stdlib.h>
#include <unistd.h>

/* Keeps a compiler from joining the comparisons. */
static volatile int depth;

int main(void)
{
	char input[16] = {0};
	if (read(STDIN_FILENO, input, sizeof(input)) < 4)
		return 1;
	if (input[0] == 'P') {
		depth++;
		if (input[1] == 'A') {
			depth++;
			if (input[2] == 'T') {
				depth++;
				if (input[3] == 'H')
					abort();
			}
		}
	}
	return 0;
}
