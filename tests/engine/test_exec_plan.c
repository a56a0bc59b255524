/* A plan must agree with the kernel, which is asked to run the same files. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/exec_plan.h"
#include "fuzz/mutants.h"
#include "fuzz/recorder_targets.h"

#define OUTCOME_BYTES 4096

static char folder[] = P_tmpdir "/backtrail-test-XXXXXX";

/* Scripts name only "e", which prints its arguments, each other, and files that don't exist. */
static int enter_folder(void **state)
{
	(void)state;
	return !mkdtemp(folder) || chdir(folder) || symlink(PRINT_ARGUMENTS, "e");
}

static int remove_folder(void **state)
{
	(void)state;
	for (const char *name = "es0123456"; *name; name++)
		unlink((char[]){*name, '\0'});
	return rmdir(folder);
}

static void write_script(const char *path, const char *text, size_t size)
{
	int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0700);
	REQUIRE(write(file, text, size) == (ssize_t)size && close(file) == 0);
}

static void ask_kernel(char *path, char outcome[OUTCOME_BYTES])
{
	int ends[2];
	REQUIRE(pipe(ends) == 0);
	pid_t child = fork();
	if (child == 0) {
		dup2(ends[1], STDOUT_FILENO);
		execv(path, (char *[]){path, NULL});
		dprintf(STDOUT_FILENO, "error %d", errno);
		_exit(0);
	}
	close(ends[1]);
	REQUIRE(waitpid(child, NULL, 0) == child && read(ends[0], outcome, OUTCOME_BYTES - 1) > 0);
	close(ends[0]);
}

/* Returns whether it ran. */
static bool compare(char *path)
{
	char wanted[OUTCOME_BYTES] = "";
	char planned[OUTCOME_BYTES] = "";
	ask_kernel(path, wanted);
	struct exec_plan plan;
	enum exec_verdict verdict = exec_plan_make(path, path, &plan);
	if (verdict == EXEC_LOADABLE) {
		close(plan.program);
		for (unsigned i = SCRIPT_WORDS_MAX - plan.word_count; i < SCRIPT_WORDS_MAX; i++)
			sprintf(strchr(planned, '\0'), "[%s]", plan.words[i]);
		assert_string_equal(planned, wanted);
	} else if (verdict == EXEC_FAILS) {
		sprintf(planned, "error %d", plan.error);
		assert_string_equal(planned, wanted);
	} else {
		/* Such a file is left to the kernel, which must not be able to run it either. */
		assert_memory_equal(wanted, "error", 5);
	}
	return verdict == EXEC_LOADABLE;
}

TEST(first_lines_are_split_as_by_the_kernel)
{
	static const char letters[] = "eee  \t\n\0";
	size_t ran = 0;
	for (uint64_t number = 0; number < 600; number++) {
		uint64_t seed = number;
		char text[2 * SCRIPT_LINE_BYTES] = "#!";
		size_t size = 2;
		size_t parts = 1 + random_below(&seed, 6);
		/* Half of the lines end near the most that the kernel reads. */
		size_t long_part = random_below(&seed, 2 * parts);
		for (size_t i = 0; i < parts; i++) {
			size_t length =
				i == long_part ? SCRIPT_LINE_BYTES - 8 + random_below(&seed, 8) : 1;
			memset(text + size, letters[random_below(&seed, sizeof(letters) - 1)],
			       length);
			size += length;
		}
		write_script("s", text, size);
		ran += compare("s");
	}
	assert_in_range(ran, 100, 500);
}

TEST(scripts_nest_as_deep_as_the_kernel_allows)
{
	size_t ran = 0;
	for (int depth = 0; depth < 7; depth++) {
		char name[] = {(char)('0' + depth), '\0'};
		char text[] = "#!e a b\n";
		text[2] = depth ? (char)(*name - 1) : 'e';
		write_script(name, text, strlen(text));
		ran += compare(name);
	}
	assert_int_equal(ran, SCRIPT_DEPTH_MAX);
}

TEST(mutants_break_no_promise)
{
	static const char script[] = "#! e  an argument \nbody";
	assert_in_range(feed_mutants(fuzz_exec_plan, script, sizeof(script), 2000), 200, 1900);

	uint8_t start[1024];
	int file = open("e", O_RDONLY);
	REQUIRE(read(file, start, sizeof(start)) == sizeof(start) && close(file) == 0);
	assert_in_range(feed_mutants(fuzz_exec_plan, start, sizeof(start), 4000), 400, 3900);

	char path[RUNTIME_PATH_BYTES];
	exec_spell_ticket("/runtime", &(struct exec_ticket){-1, 3, 0x55, 1}, path);
	assert_int_equal(feed_mutants(fuzz_exec_plan, path, strlen(path), 500), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(first_lines_are_split_as_by_the_kernel),
		cmocka_unit_test(scripts_nest_as_deep_as_the_kernel_allows),
		cmocka_unit_test(mutants_break_no_promise),
	};
	return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
