/* Symbols' names as people write them. */
#ifndef SYMBOLS_NAMES_H
#define SYMBOLS_NAMES_H

#include <stdbool.h>

/* The caller frees these. NULL means that memory ran out. Any "@VERSION" is dropped, and `suffix`
 * is added. */
char *name_plain(const char *symbol, const char *suffix);
char *name_demangled(const char *symbol, const char *suffix);

/* Whether the pattern is, or as a shell pattern matches, the name. */
bool name_matches(const char *name, const char *pattern);

/* The same for any spelling of the symbol: mangled or not, without a compiler's suffix such as
 * ".isra.0", without parameters, or without leading scopes. */
bool symbol_matches(const char *symbol, const char *pattern);

/* Whether a compiler split it off a function. Entering one is not a call of that function. */
bool symbol_is_fragment(const char *symbol);

/* Keeps one copy of each string. `*pool` starts as NULL. Takes `text`, which may be NULL. */
const char *name_intern(void **pool, char *text);
void name_pool_release(void **pool);

#endif
