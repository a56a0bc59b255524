/* Making errors. Only the command line prints them. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <backtrail/error.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL PRINTF_LIKE(2, 3) struct trail_error *error_new(enum trail_error_code code,
							   const char *format, ...);

/* "MESSAGE: strerror(number)". */
NEVER_NULL PRINTF_LIKE(2, 3) struct trail_error *error_system(int number, const char *format, ...);

/* "MESSAGE: the cause's message", with the cause's code. Consumes `cause`. */
NEVER_NULL PRINTF_LIKE(2, 3) struct trail_error *error_wrap(struct trail_error *cause,
							    const char *format, ...);

NEVER_NULL struct trail_error *error_copy(const struct trail_error *error);

/* Allocates nothing. */
NEVER_NULL struct trail_error *error_no_memory(void);

#endif
