// Crosses between the program, its library and libc in every way that can confuse a call stack.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "crossing.h"
#include "probe.h"

static const char *words[] = {"pear", "fig", "apple", "plum", "date", "lime", "kiwi", "yam"};
static const size_t word_count = sizeof(words) / sizeof(*words);
static std::jmp_buf landing;
static const char *volatile nowhere;

static FUNCTION void leaf()
{
	STAY();
}

static FUNCTION int compare_backwards(const void *a, const void *b)
{
	leaf();
	return std::strcmp(*static_cast<const char *const *>(b),
			   *static_cast<const char *const *>(a));
}

static FUNCTION void sort_backwards()
{
	std::qsort(words, word_count, sizeof(*words), compare_backwards);
}

static FUNCTION void sort_forwards()
{
	library_sort(words, word_count);
}

static FUNCTION void jump_out()
{
	std::longjmp(landing, 1);
}

static FUNCTION void long_jump()
{
	if (!setjmp(landing))
		library_descend(3, jump_out);
	library_descend(1, leaf);
}

static FUNCTION void catch_one()
{
	try {
		library_descend(2, library_throw);
	} catch (int) {
		library_descend(1, leaf);
	}
}

static FUNCTION void on_signal(int)
{
	library_descend(2, sort_forwards);
}

static FUNCTION void say_goodbye()
{
	std::puts("goodbye");
}

static FUNCTION int measure_nothing(const void *, const void *)
{
	return static_cast<int>(library_length(nowhere)) + 1;
}

// With "crash" it faults inside libc, with "leap" it ends in a longjmp that only the program sees,
// and with a number it calls libc that often.
int main(int argc, char **argv)
{
	if (argc > 1 && !std::strcmp(argv[1], "crash"))
		std::qsort(words, word_count, sizeof(*words), measure_nothing);
	if (argc > 1 && !std::strcmp(argv[1], "leap")) {
		long_jump();
		return 0;
	}
	size_t total = 0;
	for (long left = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 0; left > 0; left--)
		total += library_length(words[left % word_count]);

	(void)std::signal(SIGUSR1, on_signal);
	for (int round = 0; round < 3; round++) {
		sort_backwards();
		sort_forwards();
		library_descend(2, sort_backwards);
		library_jump_to(sort_forwards);
		total += library_length(words[0]);
		catch_one();
		(void)std::raise(SIGUSR1);
		(void)std::atexit(say_goodbye);
	}
	std::printf("%zu\n", total);
	return 0;
}
