#include "symbols/names.h"

#include <fnmatch.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "base/cleanup.h"

char *name_plain(const char *symbol, const char *suffix)
{
	char *name = NULL;
	return asprintf(&name, "%.*s%s", (int)strcspn(symbol, "@"), symbol, suffix) < 0 ? NULL
											: name;
}

char *name_demangled(const char *symbol, const char *suffix)
{
	AUTO_FREE char *plain = name_plain(symbol, "");
	AUTO_FREE char *readable =
		plain ? cplus_demangle(plain, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI) : NULL;
	return name_plain(readable ? readable : symbol, suffix);
}

bool name_matches(const char *name, const char *pattern)
{
	return name && (strcmp(name, pattern) == 0 || fnmatch(pattern, name, 0) == 0);
}

/* Drops what is in angle brackets and ABI tags, unless an operator makes them ambiguous. */
static void drop_template_arguments(char *name)
{
	if (strstr(name, "operator"))
		return;
	size_t depth = 0;
	char *kept = name;
	for (; *name; name++) {
		depth += *name == '<' || *name == '[';
		if (depth == 0)
			*kept++ = *name;
		depth -= depth > 0 && (*name == '>' || *name == ']');
	}
	*kept = '\0';
}

static bool matches_in_any_scope(const char *name, const char *pattern)
{
	while (!name_matches(name, pattern)) {
		name = strstr(name, "::");
		if (!name)
			return false;
		name += 2;
	}
	return true;
}

bool symbol_matches(const char *symbol, const char *pattern)
{
	AUTO_FREE char *plain = name_plain(symbol, "");
	if (!plain || name_matches(plain, pattern))
		return plain != NULL;

	AUTO_FREE char *bare = cplus_demangle(plain, DMGL_AUTO);
	if (!bare) {
		plain[strcspn(plain, ".")] = '\0';
		return name_matches(plain, pattern);
	}
	if (name_matches(bare, pattern))
		return true;
	drop_template_arguments(bare);
	return matches_in_any_scope(bare, pattern);
}

bool symbol_is_fragment(const char *symbol)
{
	return strstr(symbol, ".cold") || strstr(symbol, ".part");
}

static int compare_strings(const void *left, const void *right)
{
	return strcmp(left, right);
}

const char *name_intern(void **pool, char *text)
{
	char **kept = text ? tsearch(text, pool, compare_strings) : NULL;
	if (!kept || *kept != text)
		free(text);
	return kept ? *kept : NULL;
}

void name_pool_release(void **pool)
{
	tdestroy(*pool, free);
	*pool = NULL;
}
