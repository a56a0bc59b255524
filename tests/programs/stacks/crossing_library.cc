#include <cstdlib>
#include <cstring>

#include "crossing.h"
#include "probe.h"

size_t library_length(const char *text)
{
	return std::strlen(text);
}

static FUNCTION int library_compare(const void *a, const void *b)
{
	return std::strcmp(*static_cast<const char *const *>(a),
			   *static_cast<const char *const *>(b));
}

void library_sort(const char **words, size_t count)
{
	std::qsort(words, count, sizeof(*words), library_compare);
}

FUNCTION void library_descend(int depth, void (*last)(void))
{
	if (depth > 1)
		library_descend(depth - 1, last);
	else
		last();
	STAY();
}

void library_jump_to(void (*function)(void))
{
	function();
}

void library_throw()
{
	throw 1;
}
