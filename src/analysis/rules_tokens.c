#include "analysis/rules_tokens.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

#define SIGNS "<>=!&|"
#define NO_BREAK_SPACE 0xa0

void tokens_fail(struct tokens *tokens, const char *format, ...)
{
	char message[TOKEN_SIZE_MAX + 256];
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (!tokens->error)
		tokens->error = error_new(TRAIL_ERROR_ARGUMENT, "%s:%zu:%zu: %s", tokens->name,
					  tokens->line, tokens->column, message);
	tokens->kind = TOKEN_END;
}

void tokens_expected(struct tokens *tokens, const char *what)
{
	if (tokens->kind == TOKEN_END)
		tokens_fail(tokens, "expected %s before the end of the line", what);
	else
		tokens_fail(tokens, "expected %s, not '%s'", what, tokens->text);
}

void tokens_start(struct tokens *tokens, const char *name, const char *text, size_t size)
{
	*tokens =
		(struct tokens){name, text, text + size, .line = 1, .next_column = 1, .column = 1};
	if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
		tokens->next += 3;
	else if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
		tokens_fail(tokens, "this is UTF-16; save it as UTF-8");
}

static bool is_at_line_end(const struct tokens *tokens)
{
	return tokens->error || tokens->next == tokens->end || *tokens->next == '\n' ||
	       *tokens->next == '\r';
}

/* Gives its length, or 0 after failing. */
static size_t peek_character(struct tokens *tokens, uint32_t *character)
{
	size_t length = *tokens->next ? text_decode(tokens->next, character) : 0;
	if (length && (*character == '\t' || !text_is_control(*character)))
		return length;
	tokens->column = tokens->next_column;
	tokens_fail(tokens, "byte 0x%02x is not text; rules are in UTF-8", (uint8_t)*tokens->next);
	return 0;
}

static void keep_character(struct tokens *tokens, size_t *used)
{
	uint32_t character;
	size_t length = peek_character(tokens, &character);
	if (*used + length >= sizeof(tokens->text)) {
		tokens_fail(tokens, "a word may have %d bytes at most", TOKEN_SIZE_MAX - 1);
		return;
	}
	memcpy(tokens->text + *used, tokens->next, length);
	tokens->text[ *used += length] = '\0';
	tokens->next += length;
	tokens->next_column++;
}

static size_t blank_length(const char *text)
{
	uint32_t character = 0;
	size_t length = *text ? text_decode(text, &character) : 0;
	return character == ' ' || character == '\t' || character == NO_BREAK_SPACE ? length : 0;
}

static bool is_sign(char character)
{
	return character && strchr(SIGNS, character);
}

static void read_quoted(struct tokens *tokens)
{
	size_t used = 0;
	tokens->kind = TOKEN_QUOTED;
	tokens->next++, tokens->next_column++;
	while (!is_at_line_end(tokens) && *tokens->next != '"') {
		if (tokens->next[0] == '\\' && tokens->next[1] == '"')
			tokens->next++, tokens->next_column++;
		keep_character(tokens, &used);
	}
	if (is_at_line_end(tokens))
		tokens_fail(tokens, "this quote is never closed");
	else
		tokens->next++, tokens->next_column++;
}

void tokens_advance(struct tokens *tokens)
{
	for (size_t length; (length = blank_length(tokens->next)); tokens->next += length)
		tokens->next_column++;
	tokens->column = tokens->next_column;
	tokens->kind = TOKEN_END;
	tokens->text[0] = '\0';
	if (*tokens->next == '#')
		tokens->next += strcspn(tokens->next, "\r\n");
	if (is_at_line_end(tokens))
		return;

	size_t used = 0;
	if (*tokens->next == '"') {
		read_quoted(tokens);
	} else if (*tokens->next == '\'' || strncmp(tokens->next, "\xe2\x80", 2) == 0) {
		tokens_fail(tokens, "quote with a plain \", and write a plain - for a dash");
	} else {
		bool signs = is_sign(*tokens->next);
		tokens->kind = signs ? TOKEN_SIGN : TOKEN_WORD;
		do
			keep_character(tokens, &used);
		while (!is_at_line_end(tokens) && !blank_length(tokens->next) &&
		       *tokens->next != '"' && *tokens->next != '#' &&
		       is_sign(*tokens->next) == signs);
	}
}

bool tokens_next_line(struct tokens *tokens)
{
	for (;;) {
		tokens_advance(tokens);
		if (tokens->kind != TOKEN_END)
			return true;
		if (tokens->error || tokens->next == tokens->end)
			return false;
		tokens->next += strncmp(tokens->next, "\r\n", 2) == 0 ? 2 : 1;
		tokens->line++;
		tokens->next_column = 1;
	}
}

bool tokens_accept(struct tokens *tokens, const char *text)
{
	if ((tokens->kind != TOKEN_WORD && tokens->kind != TOKEN_SIGN) ||
	    strcmp(tokens->text, text) != 0)
		return false;
	tokens_advance(tokens);
	return true;
}
