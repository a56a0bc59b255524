#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"

struct trail_error {
	enum trail_error_code code;
	const char *message;
};

static struct trail_error no_memory = {TRAIL_ERROR_MEMORY, "out of memory"};

struct trail_error *error_no_memory(void)
{
	return &no_memory;
}

PRINTF_LIKE(3, 0)
static struct trail_error *error_format(enum trail_error_code code, const char *cause,
					const char *format, va_list arguments)
{
	AUTO_FREE char *text = NULL;
	if (vasprintf(&text, format, arguments) < 0) {
		text = NULL;
		return &no_memory;
	}

	size_t size = strlen(text) + (cause ? strlen(cause) + 2 : 0) + 1;
	struct trail_error *error = malloc(sizeof(*error) + size);
	if (!error)
		return &no_memory;

	char *message = (char *)(error + 1);
	(void)snprintf(message, size, "%s%s%s", text, cause ? ": " : "", cause ? cause : "");
	*error = (struct trail_error){code, message};
	return error;
}

struct trail_error *error_new(enum trail_error_code code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	struct trail_error *error = error_format(code, NULL, format, arguments);
	va_end(arguments);
	return error;
}

struct trail_error *error_system(int number, const char *format, ...)
{
	char buffer[128];
	const char *cause = strerror_r(number, buffer, sizeof(buffer));
	va_list arguments;
	va_start(arguments, format);
	struct trail_error *error = error_format(TRAIL_ERROR_SYSTEM, cause, format, arguments);
	va_end(arguments);
	return error;
}

struct trail_error *error_wrap(struct trail_error *cause, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	struct trail_error *error = error_format(cause->code, cause->message, format, arguments);
	va_end(arguments);
	trail_error_destroy(cause);
	return error;
}

struct trail_error *error_copy(const struct trail_error *error)
{
	return error_new(error->code, "%s", error->message);
}

enum trail_error_code trail_error_code(const struct trail_error *error)
{
	return error->code;
}

const char *trail_error_message(const struct trail_error *error)
{
	return error->message;
}

void trail_error_destroy(struct trail_error *error)
{
	if (error != &no_memory)
		free(error);
}
