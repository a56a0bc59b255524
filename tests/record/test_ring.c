#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "record/ring.h"
#include "simulation.h"
#include "trail/lock.h"
#include "trail/reader.h"

#define SMALL RECORD_RING_BYTES_MIN
#define MB ((uint64_t)1 << 20)

static char folder[] = "/tmp/backtrail-ring-XXXXXX";
static struct record_options options;
static struct simulation simulation;
static struct record_outcome outcome;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static char notices[1 << 16];
static bool disk_is_stuck;

/* The writing thread announces each file, so holding that up is like a disk that hangs. */
static void notify(const char *message)
{
	HOLD_LOCK(&lock);
	size_t used = strlen(notices);
	snprintf(notices + used, sizeof(notices) - used, "%s\n", message);
	pthread_cond_broadcast(&changed);
	while (disk_is_stuck && strstr(message, "wrote"))
		pthread_cond_wait(&changed, &lock);
}

static void set_disk_stuck(bool stuck)
{
	HOLD_LOCK(&lock);
	disk_is_stuck = stuck;
	pthread_cond_broadcast(&changed);
}

static void await_notice(const char *words)
{
	HOLD_LOCK(&lock);
	while (!strstr(notices, words))
		pthread_cond_wait(&changed, &lock);
}

static unsigned count_notices(const char *words)
{
	HOLD_LOCK(&lock);
	unsigned count = 0;
	for (const char *at = notices; (at = strstr(at, words)); at++)
		count++;
	return count;
}

/* Also removes them. */
static unsigned count_files(void)
{
	DIR *listing = opendir(".");
	REQUIRE(listing);
	unsigned count = 0;
	for (struct dirent *entry; (entry = readdir(listing));)
		count += unlink(entry->d_name) == 0;
	closedir(listing);
	return count;
}

static void configure(uint64_t bytes, const char *output)
{
	static char *const command[] = {"/bin/program", NULL};
	options = (struct record_options){.command = command,
					  .output = output,
					  .ring_bytes = bytes,
					  .snapshot_limit = 100,
					  .notify = notify};
	notices[0] = '\0';
}

static struct simulated_thread *launch(uint64_t seed)
{
	simulation_start(&simulation, &options, seed);
	struct simulated_thread *first = simulate_start(&simulation, NULL, TRAIL_ORIGIN_LAUNCH);
	simulate_exec(&simulation, first);
	return first;
}

static struct simulated_thread *start(uint64_t bytes, uint64_t seed)
{
	count_files();
	configure(bytes, "run.trail");
	return launch(seed);
}

static struct trail_error *finish(void)
{
	free(outcome.path);
	outcome = (struct record_outcome){0};
	return store_finish(simulation.store, &outcome);
}

static struct trail *open_checked(const char *path)
{
	struct trail *trail;
	succeeds(trail_open(path, &trail));
	simulation_check(&simulation, trail);
	return trail;
}

static struct trail *finish_with_snapshot(uint32_t stream)
{
	store_snapshot(simulation.store, "the end", stream, true);
	succeeds(finish());
	struct trail *trail = open_checked(outcome.path);
	assert_int_equal(outcome.instructions, trail_info(trail)->instructions);
	assert_int_equal(outcome.bytes, trail_info(trail)->bytes);
	simulation_release(&simulation);
	return trail;
}

static uint64_t bytes_of(const struct trail *trail, enum chunk_type type)
{
	struct entry_range chunks = catalog_of_type(trail, type);
	uint64_t bytes = 0;
	for (size_t i = 0; i < chunks.count; i++)
		bytes += CHUNK_HEADER_SIZE + chunks.entries[i].chunk.size;
	return bytes;
}

static void run_for_bytes(struct simulated_thread *thread, uint64_t bytes)
{
	/* Each run is at least 7 random bits. */
	for (uint64_t i = 0; i < bytes / 7000; i++)
		simulate_runs(&simulation, thread, 8000);
}

#define LIVE_MAX 12

static void random_action(struct simulated_thread **live, size_t *count)
{
	size_t at = random_below(&simulation.seed, *count);
	struct simulated_thread *thread = live[at];
	uint32_t choice = random_below(&simulation.seed, 20);
	if (choice < 3 && *count < LIVE_MAX) {
		live[(*count)++] = simulate_start(&simulation, thread,
						  choice ? TRAIL_ORIGIN_FORK : TRAIL_ORIGIN_THREAD);
	} else if (choice < 5 && *count > 1) {
		simulate_exit(&simulation, thread, 0);
		live[at] = live[--*count];
	} else if (choice == 5) {
		simulate_exec(&simulation, thread);
	} else if (choice == 6) {
		simulate_emptying(thread->space);
	} else if (choice < 9) {
		store_note_drained(simulation.store, thread->id);
	} else if (choice < 12) {
		simulate_new_code(&simulation, thread->space,
				  1 + random_below(&simulation.seed, 5000));
	} else {
		simulate_runs(&simulation, thread, 1 + random_below(&simulation.seed, 3000));
	}
}

TEST(snapshots_are_the_newest_history)
{
	for (uint64_t seed = 1; seed <= 3; seed++) {
		struct simulated_thread *live[LIVE_MAX] = {start(SMALL << (seed - 1), seed)};
		size_t count = 1;
		struct trail_position ends[10][LIVE_MAX + 1] = {0};
		for (size_t round = 0; round < ARRAY_LENGTH(ends); round++) {
			for (unsigned i = 0; i < 200; i++)
				random_action(live, &count);
			for (size_t i = 0; i < count; i++)
				ends[round][i] =
					(struct trail_position){live[i]->id, live[i]->index};
			store_snapshot(simulation.store, "a round", 0, false);
		}
		succeeds(finish());
		assert_int_equal(outcome.snapshots, ARRAY_LENGTH(ends));

		for (size_t round = 0; round < ARRAY_LENGTH(ends); round++) {
			char path[32];
			snprintf(path, sizeof(path), "run.%zu.trail", round + 1);
			struct trail *trail = open_checked(path);
			for (const struct trail_position *end = ends[round]; end->stream; end++) {
				const struct trail_stream *stream =
					trail_stream_find(trail, end->stream);
				REQUIRE(stream && stream->end == end->index);
			}
			assert_in_range(bytes_of(trail, CHUNK_FLOW), SMALL / 4, options.ring_bytes);
			trail_close(trail);
		}
		assert_int_equal(count_files(), ARRAY_LENGTH(ends));
		simulation_release(&simulation);
	}
}

TEST(the_trigger_keeps_its_history_and_gets_the_mark)
{
	struct simulated_thread *first = start(SMALL, 1);
	struct simulated_thread *other = simulate_start(&simulation, first, TRAIL_ORIGIN_THREAD);
	simulate_runs(&simulation, first, 200000); /* larger than the ring */
	simulate_runs(&simulation, first, 3);
	run_for_bytes(other, MB);
	uint64_t end = first->index;

	struct trail *trail = finish_with_snapshot(1);
	assert_int_equal(trail_stream_find(trail, 1)->instructions, end - 1);
	struct trail_cursor *cursor;
	const struct trail_step *step;
	succeeds(trail_cursor_create_at_end(trail, 1, &cursor));
	succeeds(trail_cursor_prev(cursor, &step));
	REQUIRE(step->event->kind == TRAIL_EVENT_MARK && step->position.index == end);
	assert_string_equal(step->event->text, "snapshot: the end");
	assert_int_equal(count_notices("run.1.trail (the end)"), 1);
	trail_cursor_destroy(cursor);
	trail_close(trail);
}

TEST(a_full_snapshot_is_as_large_as_the_ring)
{
	struct simulated_thread *first = start(MB, 1);
	simulate_new_code(&simulation, first->space, 5000);
	run_for_bytes(first, MB);
	struct trail *trail = finish_with_snapshot(0);
	assert_in_range(trail_info(trail)->bytes, MB * 95 / 100, MB * 101 / 100);
	trail_close(trail);
}

TEST(idle_threads_and_the_first_exit_outlast_their_history)
{
	struct simulated_thread *first = start(SMALL, 1);
	struct simulated_thread *idle = simulate_start(&simulation, first, TRAIL_ORIGIN_FORK);
	struct simulated_thread *gone = simulate_start(&simulation, first, TRAIL_ORIGIN_FORK);
	struct simulated_thread *busy = simulate_start(&simulation, first, TRAIL_ORIGIN_FORK);
	simulate_exec(&simulation, idle);
	simulate_runs(&simulation, idle, 100);
	simulate_exit(&simulation, first, 7);
	simulate_exit(&simulation, gone, 8);
	run_for_bytes(busy, 2 * RING_SPARE_BYTES / 3);
	simulate_exit(&simulation, busy, 9);
	uint64_t end = idle->index;

	struct trail *trail = finish_with_snapshot(0);
	const struct trail_stream *stream = trail_stream_find(trail, 2);
	REQUIRE(stream && stream->first == end && stream->end == end && !stream->exit);
	REQUIRE(trail_landmark_at(stream, 2)->exec.restated);
	assert_null(trail_stream_find(trail, 3));
	REQUIRE(trail_info(trail)->exit && trail_info(trail)->exit->exit.code == 7);
	assert_int_equal(trail_module_count(trail), 1);
	trail_close(trail);
}

TEST(code_stays_for_a_thread_whose_log_is_read_late)
{
	struct simulated_thread *first = start(SMALL, 1);
	struct simulated_thread *late = simulate_start(&simulation, first, TRAIL_ORIGIN_THREAD);
	struct simulated_space *space = first->space;
	uint64_t addresses[3][20];
	struct simulated_space epochs[3];
	for (size_t i = 0; i < ARRAY_LENGTH(epochs); i++) {
		simulate_runs(&simulation, first, 10);
		epochs[i] = *space;
		epochs[i].addresses = memcpy(addresses[i], space->addresses, sizeof(addresses[i]));
		simulate_emptying(space);
	}
	simulate_runs(&simulation, first, 10);
	store_note_drained(simulation.store, late->id);
	for (size_t i = 0; i < ARRAY_LENGTH(epochs); i++) {
		late->space = &epochs[i];
		simulate_runs(&simulation, late, 10);
	}
	late->space = space;
	trail_close(finish_with_snapshot(0));
}

TEST(flow_without_its_code_is_a_gap)
{
	struct simulated_thread *first = start(SMALL, 1);
	simulate_runs(&simulation, first, 10);
	first->space->base += 1000;
	simulate_runs(&simulation, first, 10);
	store_snapshot(simulation.store, "now", 0, false);
	succeeds(finish());
	struct trail *trail;
	succeeds(trail_open(outcome.path, &trail));
	REQUIRE(trail_info(trail)->gaps == 1 && trail_stream_at(trail, 0)->end == first->index);
	trail_close(trail);
	simulation_release(&simulation);
}

/* A sanitizer keeps freed memory, so under one only the heap's contents count. */
static uint64_t memory_in_use(void)
{
#ifdef __SANITIZE_ADDRESS__
	extern size_t __sanitizer_get_current_allocated_bytes(void);
	return __sanitizer_get_current_allocated_bytes();
#else
	char line[128] = "";
	FILE *file = fopen("/proc/self/statm", "re");
	REQUIRE(file && fgets(line, sizeof(line), file) && strchr(line, ' '));
	fclose(file);
	malloc_trim(0);
	return strtoul(strchr(line, ' '), NULL, 10) * (uint64_t)getpagesize();
#endif
}

/* Each round brings at least 4 KB, so the later ones would add 8 MB or more. */
static void assert_flat(void (*round)(struct simulated_thread *first))
{
	struct simulated_thread *first = start(SMALL, 1);
	simulation.forgets = true;
	simulate_start(&simulation, first, TRAIL_ORIGIN_THREAD);
	uint64_t memory[2];
	for (size_t half = 0; half < 2; half++) {
		for (unsigned i = 0; i < 2000; i++)
			round(first);
		memory_in_use();
		memory[half] = memory_in_use();
	}
	assert_in_range(memory[1], 1, memory[0] + 3 * MB);
	succeeds(finish());
	assert_null(outcome.path);
	simulation_release(&simulation);
}

static void short_process(struct simulated_thread *first)
{
	struct simulated_thread *child = simulate_start(&simulation, first, TRAIL_ORIGIN_FORK);
	simulate_runs(&simulation, child, 10);
	simulate_exec(&simulation, child);
	simulate_new_code(&simulation, child->space, 250);
	simulate_runs(&simulation, child, 50);
	simulate_exit(&simulation, child, 0);
}

/* The second thread sleeps through it all. */
static void emptied_cache(struct simulated_thread *first)
{
	simulate_emptying(first->space);
	simulate_new_code(&simulation, first->space, 250);
	simulate_runs(&simulation, first, 50);
	store_note_drained(simulation.store, 2);
}

static void unused_module(struct simulated_thread *first)
{
	char path[4096] = "";
	memset(path, 'x', sizeof(path) - 1);
	store_add_module(simulation.store,
			 &(struct trail_module){.path = path, .modified = simulation.time});
	simulate_runs(&simulation, first, 1);
}

TEST(memory_is_flat_with_short_processes)
{
	assert_flat(short_process);
}

TEST(memory_is_flat_with_an_emptied_cache)
{
	assert_flat(emptied_cache);
}

TEST(memory_is_flat_with_ever_new_modules)
{
	assert_flat(unused_module);
}

TEST(a_stuck_disk_holds_bounded_memory)
{
	struct simulated_thread *first = start(SMALL, 1);
	simulation.forgets = true;
	set_disk_stuck(true);
	uint64_t before = memory_in_use();
	for (unsigned round = 0; round < 30; round++) {
		for (unsigned i = 0; i < 10; i++) {
			simulate_emptying(first->space);
			simulate_new_code(&simulation, first->space, 20000);
			simulate_runs(&simulation, first, 100);
		}
		store_snapshot(simulation.store, "again", 0, false);
	}
	uint64_t after = memory_in_use();
	set_disk_stuck(false);
	store_snapshot(simulation.store, "the end", 0, true);
	succeeds(finish());
	assert_in_range(after, 1, before + 56 * MB);
	assert_int_equal(count_notices("until the disk catches up"), 1);
	assert_int_equal(count_notices("(the end)"), 1);
	assert_in_range(outcome.snapshots, 3, 20);
	simulation_release(&simulation);
}

TEST(the_limit_is_told_once_and_spares_a_final_snapshot)
{
	struct simulated_thread *first = start(SMALL, 1);
	options.snapshot_limit = 2;
	for (unsigned i = 0; i < 5; i++) {
		simulate_runs(&simulation, first, 10);
		store_snapshot(simulation.store, "again", 0, false);
	}
	trail_close(finish_with_snapshot(0));
	assert_string_equal(outcome.path, "run.3.trail");
	assert_int_equal(count_notices("limit of 2"), 1);
	assert_int_equal(count_files(), 3);
}

TEST(a_full_disk_costs_one_snapshot)
{
	struct simulated_thread *first = start(SMALL, 1);
	run_for_bytes(first, SMALL);
	struct rlimit before;
	REQUIRE(getrlimit(RLIMIT_FSIZE, &before) == 0);
	REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){SMALL / 4, before.rlim_max}) == 0);
	store_snapshot(simulation.store, "too large", 0, false);
	await_notice("no snapshot");
	REQUIRE(setrlimit(RLIMIT_FSIZE, &before) == 0);

	simulate_runs(&simulation, first, 10);
	store_snapshot(simulation.store, "fits", 0, false);
	fails(finish(), TRAIL_ERROR_SYSTEM, "1 snapshot could not be written");
	assert_int_equal(count_notices("(too large): writing run.1.trail: File too large"), 1);
	trail_close(open_checked("run.1.trail"));
	assert_int_equal(count_files(), 1);
	simulation_release(&simulation);
}

TEST(a_failed_recording_leaves_its_history)
{
	simulate_runs(&simulation, start(SMALL, 1), 10);
	store_fail(simulation.store, error_new(TRAIL_ERROR_CORRUPT, "trouble"));
	store_snapshot(simulation.store, "too late", 0, true);
	fails(finish(), TRAIL_ERROR_CORRUPT, "trouble");
	trail_close(open_checked("run.1.trail"));
	assert_int_equal(count_files(), 1);
	simulation_release(&simulation);
}

TEST(unnamed_snapshots_replace_nothing)
{
	count_files();
	for (unsigned run = 1; run <= 2; run++) {
		configure(SMALL, NULL);
		simulate_runs(&simulation, launch(1), 10);
		trail_close(finish_with_snapshot(0));
	}
	assert_string_equal(outcome.path, "program.2.trail");
	struct stat status;
	REQUIRE(stat(outcome.path, &status) == 0 && (status.st_mode & 0777) == 0600);
	assert_int_equal(count_files(), 2);
}

static void assert_refused(uint64_t bytes, const char *output, enum trail_error_code code,
			   const char *words)
{
	configure(bytes, output);
	struct writer_header header = {.command = (const char *const *)options.command};
	struct store *store;
	fails(store_create(&options, &header, &store), code, words);
}

TEST(what_cannot_work_is_refused_at_the_start)
{
	assert_refused(SMALL - 1, NULL, TRAIL_ERROR_ARGUMENT, "the least is 64K");
	assert_refused(UINT64_MAX, NULL, TRAIL_ERROR_ARGUMENT, "kept in memory");
	assert_refused(SMALL, "-", TRAIL_ERROR_ARGUMENT, "standard output");
	assert_refused(SMALL, ".", TRAIL_ERROR_ARGUMENT, "give -o a name");
	assert_refused(SMALL, "missing/run", TRAIL_ERROR_SYSTEM,
		       "can't create missing/run.1.trail");
}

TEST(only_the_write_level_makes_a_file)
{
	count_files();
	for (uint64_t ring = 0; ring <= SMALL; ring += SMALL) {
		configure(ring, "run.trail");
		options.level = RECORD_LEVEL_COMPRESS;
		simulate_runs(&simulation, launch(1), 1000);
		store_snapshot(simulation.store, "the end", 0, true);
		succeeds(finish());
		REQUIRE(!outcome.path && outcome.written_bytes == 0 && count_files() == 0);
		REQUIRE(ring || outcome.bytes > 1000);
		simulation_release(&simulation);
	}
	simulate_runs(&simulation, start(0, 1), 1000);
	succeeds(finish());
	REQUIRE(outcome.written_bytes == outcome.bytes && outcome.write_nanoseconds > 0);
	trail_close(open_checked("run.trail"));
	simulation_release(&simulation);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(snapshots_are_the_newest_history),
		cmocka_unit_test(the_trigger_keeps_its_history_and_gets_the_mark),
		cmocka_unit_test(a_full_snapshot_is_as_large_as_the_ring),
		cmocka_unit_test(idle_threads_and_the_first_exit_outlast_their_history),
		cmocka_unit_test(code_stays_for_a_thread_whose_log_is_read_late),
		cmocka_unit_test(flow_without_its_code_is_a_gap),
		cmocka_unit_test(memory_is_flat_with_short_processes),
		cmocka_unit_test(memory_is_flat_with_an_emptied_cache),
		cmocka_unit_test(memory_is_flat_with_ever_new_modules),
		cmocka_unit_test(a_stuck_disk_holds_bounded_memory),
		cmocka_unit_test(the_limit_is_told_once_and_spares_a_final_snapshot),
		cmocka_unit_test(a_full_disk_costs_one_snapshot),
		cmocka_unit_test(a_failed_recording_leaves_its_history),
		cmocka_unit_test(unnamed_snapshots_replace_nothing),
		cmocka_unit_test(what_cannot_work_is_refused_at_the_start),
		cmocka_unit_test(only_the_write_level_makes_a_file),
	};
	if (!mkdtemp(folder) || chdir(folder) < 0)
		return 1;
	int failures = cmocka_run_group_tests(tests, NULL, NULL);
	count_files();
	free(outcome.path);
	return rmdir(folder) < 0 || failures;
}
