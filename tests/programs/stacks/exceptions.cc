// Throws through destructors, recursion, a library and a rethrow, and probes the stack at each.
#include <cstdlib>
#include <stdexcept>
#include <vector>

#include "probe.h"

struct Guard {
	FUNCTION ~Guard()
	{
		PROBE();
	}
};

// Every frame has the same handler's address, but only the one at `catcher` keeps the exception.
FUNCTION void dive(int depth, int catcher)
{
	if (depth == 0)
		throw std::runtime_error("bottom");
	Guard guard;
	try {
		dive(depth - 1, catcher);
	} catch (const std::exception &) {
		PROBE();
		if (depth != catcher)
			throw;
	}
}

// The innermost frames call from outside the `try`, so the unwinder passes them by.
FUNCTION void skip(int depth)
{
	if (depth == 0)
		throw 1;
	if (depth != 3) {
		skip(depth - 1);
		STAY();
		return;
	}
	try {
		skip(depth - 1);
	} catch (int) {
		PROBE();
	}
}

FUNCTION int compare(const void *, const void *)
{
	throw 2;
}

FUNCTION void through_libraries()
{
	try {
		char pair[] = {2, 1};
		std::qsort(pair, 2, 1, compare);
	} catch (int) {
		PROBE();
	}
	try {
		(void)std::vector<int>().at(1);
	} catch (const std::out_of_range &) {
		PROBE();
	}
}

int main()
{
	dive(4, 3);
	skip(5);
	through_libraries();
	PROBE();
}
