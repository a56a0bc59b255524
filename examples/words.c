/* A program with three phases, for docs/tutorial.md: it makes words up, sorts them, and counts
 * them. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORDS 200000
#define WORD_BYTES 8
#define BUCKETS 65536

static char words[WORDS][WORD_BYTES];
static unsigned counts[BUCKETS];

__attribute__((noinline)) static void make_word(char *word)
{
	static uint32_t seed = 1;
	for (int i = 0; i < WORD_BYTES - 1; i++) {
		seed = seed * 1664525 + 1013904223;
		word[i] = (char)('a' + (seed >> 24) % 26);
	}
}

static int compare_words(const void *left, const void *right)
{
	return strcmp(left, right);
}

__attribute__((noinline)) static unsigned count_prefixes(size_t length)
{
	unsigned most = 0;
	memset(counts, 0, sizeof(counts));
	for (size_t i = 0; i < WORDS; i++) {
		unsigned hash = 0;
		for (size_t j = 0; j < length; j++)
			hash = hash * 31 + (unsigned char)words[i][j];
		if (++counts[hash % BUCKETS] > most)
			most = counts[hash % BUCKETS];
	}
	return most;
}

int main(void)
{
	for (size_t i = 0; i < WORDS; i++)
		make_word(words[i]);
	qsort(words, WORDS, WORD_BYTES, compare_words);
	for (size_t length = 1; length < WORD_BYTES; length++)
		printf("%zu letters: %u in the fullest bucket\n", length, count_prefixes(length));
	return 0;
}
