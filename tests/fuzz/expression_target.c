#include "expression_target.h"

#include <string.h>

#include "analysis/expression.h"
#include "base/cleanup.h"

bool fuzz_expression(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)data, size);
	struct expression expression;
	struct trail_error *error = text ? expression_parse(text, &expression) : NULL;
	bool parsed = text && !error;
	if (error && trail_error_code(error) != TRAIL_ERROR_ARGUMENT)
		abort();
	if (parsed && strnlen(expression.name, sizeof(expression.name)) > strlen(text))
		abort();
	trail_error_destroy(error);
	return parsed;
}
