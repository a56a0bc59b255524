/* Cuts a rule file into tokens, a line at a time. */
#ifndef ANALYSIS_RULES_TOKENS_H
#define ANALYSIS_RULES_TOKENS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define TOKEN_SIZE_MAX 1024

enum token_kind {
	TOKEN_END, /* of the line */
	TOKEN_WORD,
	TOKEN_QUOTED,
	TOKEN_SIGN, /* a comparison, or a bar */
};

/* The first error sticks, and all tokens after it are ends. */
struct tokens {
	const char *name;
	const char *next; /* in text that ends with a NUL, at `end` */
	const char *end;
	size_t line;
	size_t next_column; /* in characters, from 1; a tab is one */
	struct trail_error *error;

	enum token_kind kind;
	size_t column;
	char text[TOKEN_SIZE_MAX];
};

void tokens_start(struct tokens *tokens, const char *name, const char *text, size_t size);

/* Moves to the first token of the next line that has one. False at the end, or after an error. */
bool tokens_next_line(struct tokens *tokens);

void tokens_advance(struct tokens *tokens);

/* Moves past the word or sign if it is that one. */
bool tokens_accept(struct tokens *tokens, const char *text);

/* At the current token. */
PRINTF_LIKE(2, 3) void tokens_fail(struct tokens *tokens, const char *format, ...);

/* "expected WHAT, not 'TOKEN'" */
void tokens_expected(struct tokens *tokens, const char *what);

#endif
