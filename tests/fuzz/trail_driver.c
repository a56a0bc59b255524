/* Feeds seeded mutations of random trails to the fuzz target, with no need for libFuzzer. */
#include "mutants.h"
#include "record/timed_model.h"
#include "trail/files.h"
#include "trail/model.h"
#include "trail_target.h"

#define TRAILS 10
#define MUTANTS 400

TEST(mutants_break_no_promise)
{
	size_t walked = 0;
	for (uint64_t number = 0; number < TRAILS; number++) {
		uint64_t seed = number;
		struct model *model = model_create(number, 40, 2 + (uint32_t)number);
		builder_flush(model->builder);
		AUTO_BYTES struct bytes_out original = file_load(
			number % 2 ? builder_path(model->builder) : builder_finish(model->builder));
		model_destroy(model);

		for (int i = 0; i < MUTANTS; i++) {
			AUTO_BYTES struct bytes_out file = {0};
			put_bytes(&file, original.data, original.size);
			for (uint32_t changes = 1 + random_below(&seed, 8); changes > 0; changes--)
				file.size = mutate(file.data, file.size, &seed);
			walked += fuzz_trail(file.data, file.size) > 0;
		}
	}
	assert_true(walked > TRAILS * MUTANTS / 2);
}

TEST(nor_do_those_with_times)
{
	for (uint64_t number = 0; number < TRAILS; number++) {
		uint64_t seed = number;
		struct timed_model model = timed_model_create(number, 150);
		for (int i = 0; i < MUTANTS / 2; i++) {
			AUTO_BYTES struct bytes_out file = {0};
			put_bytes(&file, model.file.data, model.file.size);
			for (uint32_t changes = 1 + random_below(&seed, 8); changes > 0; changes--)
				file.size = mutate(file.data, file.size, &seed);
			fuzz_trail(file.data, file.size);
		}
		timed_model_release(&model);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(mutants_break_no_promise),
					   cmocka_unit_test(nor_do_those_with_times)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
