/* An ordinary, deterministic use of libc, which is linked in every way that there is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	WORDS = 12,
	WORD_SIZE = 24,
};

static int compare(const void *one, const void *other)
{
	return strcmp(one, other);
}

int main(void)
{
	char(*words)[WORD_SIZE] = calloc(WORDS, WORD_SIZE);
	if (!words)
		return 1;
	for (unsigned i = 0; i < WORDS; i++)
		snprintf(words[i], WORD_SIZE, "%x/%.2f", i * 2654435761U, i / 7.0);
	qsort(words, WORDS, WORD_SIZE, compare);
	for (unsigned i = 0; i < WORDS; i++)
		puts(words[i]);
	free(words);
	return 0;
}
