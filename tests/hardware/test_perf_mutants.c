/* The seeds are made by tests/system/perf_data.py, as the build runs. */
#include <stdio.h>

#include "fuzz/mutants.h"
#include "fuzz/perf_data_target.h"

#define MUTANTS 600

static void feed_seed(const char *name)
{
	char path[4096];
	snprintf(path, sizeof(path), "%s/%s", SEED_DIR, name);
	static uint8_t seed[1 << 16];
	FILE *file = fopen(path, "re");
	REQUIRE(file);
	size_t size = fread(seed, 1, sizeof(seed), file);
	fclose(file);
	assert_true(fuzz_perf_data(seed, size));
	size_t accepted = feed_mutants(fuzz_perf_data, seed, size, MUTANTS);
	assert_in_range(accepted, MUTANTS / 10, MUTANTS - 1);
}

TEST(samples)
{
	feed_seed("samples.data");
	feed_seed("samples.piped");
}

TEST(traces)
{
	feed_seed("pt.piped");
	feed_seed("bts.data");
	feed_seed("coresight.data");
}

TEST(ini_files)
{
	static const char text[] =
		"; note\n[device]\nname = \"cpu_0\"\r\n[regs]\nR(size:64)=0x1 # x\n";
	assert_true(feed_mutants(fuzz_ini, text, sizeof(text) - 1, MUTANTS) > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(samples), cmocka_unit_test(traces),
					   cmocka_unit_test(ini_files)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
