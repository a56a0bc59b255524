/* Feeds seeded mutations of random trails to the fuzz target, with no need for libFuzzer. */
#include "record/timed_model.h"
#include "trail/files.h"
#include "trail/model.h"
#include "trail_target.h"

#define TRAILS 10
#define MUTANTS 400

static void mutate(struct bytes_out *file, uint64_t *seed)
{
	size_t at = random_below(seed, file->size);
	size_t from = random_below(seed, file->size);
	size_t room = file->size - (at > from ? at : from);
	switch (random_below(seed, 8)) {
	case 0:
		memmove(file->data + at, file->data + from,
			random_below(seed, room < 300 ? room : 300));
		break;
	case 1:
		memset(file->data + at, 0xff, room < 8 ? room : 8);
		break;
	case 2:
		file->size = at + 1;
		break;
	default:
		file->data[at] += (uint8_t)(random_below(seed, 7) - 3);
	}
}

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
				mutate(&file, &seed);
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
				mutate(&file, &seed);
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
