#include "analysis/model.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/cache.h"
#include "analysis/stack_pass.h"
#include "base/cleanup.h"

#define LENGTH 6000u
#define MUTANTS 600u

static struct truth truth;
static char cache_home[] = "/tmp/backtrail-cache-XXXXXX";
static uint64_t tracked;

static struct stage *make_run(void)
{
	struct stage *stage = stage_create();
	builder_chunk_limit(stage->builder, 23);
	model_run(stage, 3, LENGTH, NULL, &truth);
	return stage;
}

static void count_tracked(uint64_t instructions)
{
	tracked += instructions;
}

static void open_cached(struct stage *stage)
{
	stage_open_indexed(stage);
	stage->stacks->progress = count_tracked;
	stage->stacks->index.cache_minimum = 0;
}

static glob_t cache_files(void)
{
	char pattern[100];
	glob_t found = {0};
	(void)snprintf(pattern, sizeof(pattern), "%s/backtrail/*", cache_home);
	(void)glob(pattern, 0, NULL, &found);
	return found;
}

static size_t empty_cache(void)
{
	glob_t files = cache_files();
	size_t count = files.gl_pathc;
	for (size_t i = 0; i < count; i++)
		assert_int_equal(unlink(files.gl_pathv[i]), 0);
	globfree(&files);
	return count;
}

/* As a new process would. */
static uint64_t work_of_last_stack(struct stage *stage)
{
	open_cached(stage);
	tracked = 0;
	stage->stream = 1;
	(void)stack_text(stage, LENGTH);
	return tracked;
}

static void the_index_outlives_the_process(void **state)
{
	(void)state;
	struct stage *stage = make_run();
	assert_int_equal(work_of_last_stack(stage), LENGTH - 1);
	assert_in_range(work_of_last_stack(stage), 0, LENGTH / 3);
	model_check_probes(stage, &truth);
	stage_open(stage);

	glob_t files = cache_files();
	struct stat status;
	assert_int_equal(files.gl_pathc, 1);
	assert_int_equal(stat(files.gl_pathv[0], &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
	flip_byte(files.gl_pathv[0], status.st_size / 2);
	globfree(&files);
	assert_int_equal(work_of_last_stack(stage), LENGTH - 1);
	model_check_probes(stage, &truth);
	stage_destroy(stage);
	empty_cache();
}

static void small_trails_leave_no_file(void **state)
{
	(void)state;
	struct stage *stage = make_run();
	stage_open_indexed(stage);
	model_check_probes(stage, &truth);
	stage_destroy(stage);
	assert_int_equal(empty_cache(), 0);
}

static void an_unwritable_cache_is_passed_over(void **state)
{
	(void)state;
	struct stage *stage = make_run();
	assert_int_equal(setenv("XDG_CACHE_HOME", builder_path(stage->builder), 1), 0);
	assert_int_equal(work_of_last_stack(stage), LENGTH - 1);
	assert_int_equal(work_of_last_stack(stage), LENGTH - 1);
	stage_destroy(stage);
	assert_int_equal(setenv("XDG_CACHE_HOME", cache_home, 1), 0);
}

static void the_cache_is_bounded(void **state)
{
	(void)state;
	for (uint64_t key = 0; key < CACHE_ENTRIES_MAX + 5; key++)
		cache_write("test", key, &key, sizeof(key));
	assert_int_equal(empty_cache(), CACHE_ENTRIES_MAX);
}

/* Makes the stage's index, and gives the name and the key of its file. */
static uint64_t write_index(struct stage *stage, char path[200])
{
	(void)work_of_last_stack(stage);
	stage_open(stage);
	glob_t files = cache_files();
	assert_int_equal(files.gl_pathc, 1);
	(void)snprintf(path, 200, "%s", files.gl_pathv[0]);
	globfree(&files);
	return strtoull(strrchr(path, '-') + 1, NULL, 16);
}

static void a_file_cut_short_is_rebuilt(void **state)
{
	(void)state;
	struct stage *stage = make_run();
	for (off_t size = 0; size < 5000; size = size * 3 + 1) {
		char path[200];
		(void)write_index(stage, path);
		assert_int_equal(truncate(path, size), 0);
		assert_int_equal(work_of_last_stack(stage), LENGTH - 1);
		model_check_probes(stage, &truth);
	}
	stage_destroy(stage);
	empty_cache();
}

static size_t mutate(unsigned char *bytes, size_t size, unsigned short random[3])
{
	size_t words = size / 8;
	unsigned char *word = bytes + (size_t)nrand48(random) % words * 8;
	switch (nrand48(random) % 16) {
	case 0:
		return size - (size_t)nrand48(random) % (size / 2);
	case 1:
	case 2:
		memset(word, nrand48(random) % 2 ? 0xff : 0, 8);
		break;
	case 3:
	case 4:
		memmove(word, bytes + (size_t)nrand48(random) % words * 8, 8);
		break;
	default:
		word[nrand48(random) % 2 * 4 + nrand48(random) % 2] ^=
			(unsigned char)(1u << nrand48(random) % 8);
	}
	return size;
}

/* A mutant with a sound checksum may give wrong frames, but never a crash or a wrong count. */
static void mutants_are_refused_or_harmless(void **state)
{
	(void)state;
	struct stage *stage = make_run();
	char path[200];
	uint64_t key = write_index(stage, path);
	size_t sound_size = 0;
	AUTO_FREE unsigned char *sound = cache_read("stacks", key, &sound_size);
	AUTO_FREE unsigned char *mutant = malloc(sound_size);
	assert_true(sound && mutant);

	unsigned short random[3] = {7, 8, 9};
	size_t used = 0;
	for (unsigned i = 0; i < MUTANTS; i++) {
		size_t size = sound_size;
		memcpy(mutant, sound, size);
		for (unsigned changes = 1 + i % 8; changes > 0; changes--)
			size = mutate(mutant, size, random);
		stage_open(stage);
		cache_write("stacks", key, mutant, size);
		open_cached(stage);

		uint64_t from = LENGTH / 4 + (uint64_t)nrand48(random) % (LENGTH / 2);
		struct selection_range range = {1, from, from + LENGTH / 8};
		tracked = 0;
		struct profile profile =
			stage_profile(stage, (struct profile_request){.grouping = i % 3}, &range);
		used += tracked < LENGTH / 4;
		assert_int_equal(profile.instructions, LENGTH / 8);
		profile_release(&profile);
		assert_true(stack_text(stage, from)[0]);
	}
	assert_in_range(used, MUTANTS / 10, MUTANTS - MUTANTS / 10);
	stage_destroy(stage);
	empty_cache();
}

static int make_cache_home(void **state)
{
	(void)state;
	return !mkdtemp(cache_home) || setenv("XDG_CACHE_HOME", cache_home, 1);
}

static int remove_cache_home(void **state)
{
	(void)state;
	char folder[100];
	(void)snprintf(folder, sizeof(folder), "%s/backtrail", cache_home);
	empty_cache();
	(void)rmdir(folder);
	return rmdir(cache_home);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_index_outlives_the_process),
		cmocka_unit_test(small_trails_leave_no_file),
		cmocka_unit_test(an_unwritable_cache_is_passed_over),
		cmocka_unit_test(the_cache_is_bounded),
		cmocka_unit_test(a_file_cut_short_is_rebuilt),
		cmocka_unit_test(mutants_are_refused_or_harmless),
	};
	return cmocka_run_group_tests(tests, make_cache_home, remove_cache_home);
}
