/* Control groups' limits, on a made-up tree of both versions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory_limit.h"

static void put(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");
	assert_non_null(file);
	fputs(text, file);
	assert_int_equal(fclose(file), 0);
}

static uint64_t limit_for(const char *list)
{
	put("list", list);
	return memory_limit_of_groups("list", ".");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	return remove(path);
}

static void the_tightest_group_counts(void **state)
{
	(void)state;
	char tree[] = "/tmp/backtrail-test-XXXXXX";
	assert_non_null(mkdtemp(tree));
	assert_int_equal(chdir(tree), 0);
	assert_int_equal(mkdir("a", 0700) | mkdir("a/b", 0700) | mkdir("memory", 0700), 0);
	put("a/memory.max", "5000\n");
	put("a/b/memory.max", "max\n");
	put("memory/memory.limit_in_bytes", "7000\n");

	assert_int_equal(limit_for("0::/a/b\n"), 5000);
	assert_int_equal(limit_for("0::/\n"), UINT64_MAX);
	assert_int_equal(limit_for("5:cpu:/a\n4:memory:/hidden/by/a/container\n0::/\n"), 7000);
	assert_int_equal(limit_for("no colon\n3:\n"), UINT64_MAX);
	put("a/b/memory.max", "4000\n");
	assert_int_equal(limit_for("4:memory:/\n0::/a/b"), 4000);
	assert_int_equal(memory_limit_of_groups("absent", "."), UINT64_MAX);
	assert_int_equal(nftw(tree, remove_entry, 4, FTW_DEPTH), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(the_tightest_group_counts)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
