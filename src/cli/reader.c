#include "cli/reader.h"

#include <backtrail/trail.h>
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/pair_map.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "cli/follow.h"
#include "cli/terminal.h"
#include "trail/format.h"
#include "trail/lock.h"

static int is_trail_name(const struct dirent *entry)
{
	return fnmatch("*.trail", entry->d_name, FNM_PERIOD) == 0;
}

struct trail_error *reader_find_newest(char **out)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(".", &entries, is_trail_name, versionsort);
	if (count < 0)
		return error_system(errno, "can't look for a trail in this folder");

	const char *newest = NULL;
	struct timespec latest = {0};
	for (int i = 0; i < count; i++) {
		struct stat status;
		if (stat(entries[i]->d_name, &status) || !S_ISREG(status.st_mode))
			continue;
		int order = COMPARE(status.st_mtim.tv_sec, latest.tv_sec);
		if (!newest || (order ? order > 0 : status.st_mtim.tv_nsec >= latest.tv_nsec)) {
			newest = entries[i]->d_name;
			latest = status.st_mtim;
		}
	}
	*out = newest ? strdup(newest) : NULL;
	for (int i = 0; i < count; i++)
		free(entries[i]);
	if (!newest)
		return error_new(TRAIL_ERROR_SYSTEM,
				 "there is no *.trail in this folder; name one, or "
				 "make one with 'backtrail record -- PROGRAM'");
	return *out ? NULL : error_no_memory();
}

static void warn_of_symbols(const char *message)
{
	/* A trail that is followed gets new symbols whenever it gains a module. */
	static struct pair_map said;
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct pair key = {payload_checksum((const uint8_t *)message, strlen(message)), 0};
	HOLD_LOCK(&lock);
	if (pair_map_get(&said, key))
		return;
	(void)pair_map_add(&said, key, 1);
	print_warning("%s", message);
}

void reader_report_problems(struct reader *reader)
{
	const struct trail_problem *problem;
	for (size_t i = 0; (problem = trail_problem_at(reader->trail, i)); i++) {
		if (problem->kind == TRAIL_PROBLEM_CUT_SHORT)
			print_warning("%s", problem->message);
		else
			print_notice("%s", problem->message);
	}
	reader->damaged = trail_info(reader->trail)->damaged;
}

struct trail_error *reader_open(struct reader *reader)
{
	struct trail_error *error = trail_open(reader->path, &reader->trail);
	return error ? error : symbols_create(reader->trail, warn_of_symbols, &reader->symbols);
}

struct trail_error *reader_renew_symbols(struct reader *reader)
{
	symbols_destroy(TAKE(reader->symbols));
	return symbols_create(reader->trail, warn_of_symbols, &reader->symbols);
}

void reader_close(struct reader *reader)
{
	trail_error_destroy(reader->last_damage);
	selection_release(&reader->selection);
	selection_release(&reader->threads);
	symbols_destroy(reader->symbols);
	trail_close(reader->trail);
}

void reader_note_damage(struct reader *reader, struct trail_error *error)
{
	if (!error)
		return;
	reader->damaged = true;
	/* A command may pass over the same chunk several times. */
	if (!reader->last_damage ||
	    strcmp(trail_error_message(error), trail_error_message(reader->last_damage)) != 0)
		print_notice("%s", trail_error_message(error));
	trail_error_destroy(reader->last_damage);
	reader->last_damage = error;
}

void reader_take_damage(void *reader, struct trail_error *error)
{
	reader_note_damage(reader, error);
}

uint64_t reader_selected_length(const struct reader *reader)
{
	uint64_t length = 0;
	for (size_t i = 0; i < reader->selection.count; i++)
		length += reader->selection.ranges[i].to - reader->selection.ranges[i].from;
	return length;
}

struct trail_error *reader_require_flow(const struct reader *reader)
{
	uint32_t parts = trail_info(reader->trail)->parts;
	if (parts & TRAIL_PART_FLOW || !(parts & TRAIL_PART_SAMPLES))
		return NULL;
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "%s has only samples, which `report` and `history --samples` show; "
			 "`backtrail record` takes every instruction",
			 reader->path);
}

static int complain(const struct arguments *arguments, struct trail_error *error)
{
	int status = usage_error(arguments->command, "%s", trail_error_message(error));
	trail_error_destroy(error);
	return status;
}

static int run(const struct arguments *arguments, bool follows,
	       struct trail_error *(*read)(struct reader *))
{
	struct trail_error *error = reader_check_request(arguments, NULL);
	if (error)
		return complain(arguments, error);

	AUTO_FREE char *newest = NULL;
	const char *named = arguments->operands[arguments->command->subject ? 1 : 0];
	if (!named && (error = reader_find_newest(&newest)))
		return print_error(error);

	struct reader reader = {
		.arguments = arguments,
		.path = newest ? newest : named,
		.json = argument_flag(arguments, "json"),
	};
	reader.follows = follows;
	if (follows)
		follow_await_file(reader.path);
	error = reader_open(&reader);
	if (!error && (error = reader_check_request(arguments, reader.trail))) {
		reader_close(&reader);
		return complain(arguments, error);
	}
	if (!error && !follows) {
		reader_report_problems(&reader);
		error = reader_select(&reader);
	}
	if (!error)
		error = read(&reader);
	progress_stop();
	reader_close(&reader);
	if (error)
		return print_error(error);
	return reader.damaged ? EXIT_FAILURE : EXIT_SUCCESS;
}

int reader_run(const struct arguments *arguments, struct trail_error *(*read)(struct reader *))
{
	return run(arguments, false, read);
}

int reader_run_following(const struct arguments *arguments,
			 struct trail_error *(*read)(struct reader *))
{
	if (argument_text(arguments, "to"))
		return usage_error(arguments->command, "--follow has no end, so it takes no --to");
	return run(arguments, true, read);
}
