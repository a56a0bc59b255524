/* For unit tests that compare with what another program prints. Includes cmocka. */
#ifndef SUPPORT_ORACLE_PIPE_H
#define SUPPORT_ORACLE_PIPE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* Starts a shell command, whose output the result reads. */
__attribute__((format(printf, 1, 2))) static inline FILE *oracle_start(const char *format, ...)
{
	char command[4096];
	va_list values;
	va_start(values, format);
	int length = vsnprintf(command, sizeof(command), format, values);
	va_end(values);
	assert_in_range(length, 1, sizeof(command) - 1);
	FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c): the tests' own commands */
	assert_non_null(output);
	return output;
}

/* The next line without its newline, until the next call. NULL at the end. */
static inline char *oracle_line(FILE *output)
{
	static char line[1 << 14];
	if (!fgets(line, sizeof(line), output))
		return NULL;
	line[strcspn(line, "\n")] = '\0';
	return line;
}

/* Fails the test unless the command succeeded. */
static inline void oracle_finish(FILE *output)
{
	while (oracle_line(output))
		;
	assert_int_equal(pclose(output), 0);
}

#define RUN_SHELL(...) oracle_finish(oracle_start(__VA_ARGS__))

#endif
