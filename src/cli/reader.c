#include "cli/reader.h"

#include <backtrail/trail.h>
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/terminal.h"

static int is_trail_name(const struct dirent *entry)
{
	return fnmatch("*.trail", entry->d_name, FNM_PERIOD) == 0;
}

static struct trail_error *find_newest_trail(char **out)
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

/* What the options ask for. Zero leaves a thing open. */
struct request {
	const char *streams; /* numbers, with commas between */
	uint64_t stream;     /* the first of those, or that of a position */
	uint64_t pid;
	uint64_t from;
	uint64_t to;
};

/* Takes the next number of a list, and sets `*list` to NULL after the last. Gives 0 for nonsense.
 */
static uint64_t next_listed(const char **list)
{
	char item[24] = "";
	size_t length = strcspn(*list, ",");
	if (length < sizeof(item))
		memcpy(item, *list, length);
	*list = (*list)[length] ? *list + length + 1 : NULL;
	uint64_t number;
	return text_to_number(item, &number) ? number : 0;
}

static bool is_listed(const char *list, uint64_t number)
{
	while (list)
		if (next_listed(&list) == number)
			return true;
	return false;
}

/* Takes STREAM:N, or only N. */
static struct trail_error *parse_position(const struct arguments *arguments, const char *option,
					  uint64_t *stream, uint64_t *index)
{
	const char *text = argument_text(arguments, option);
	if (!text || (text_to_number(text, index) && *index > 0))
		return NULL;

	struct trail_position position;
	struct trail_error *error = trail_position_parse(text, &position);
	if (error)
		return error_wrap(error, "--%s", option);
	if (*stream && *stream != position.stream)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--%s %s is not in stream %" PRIu64 "; a range lies in one stream",
				 option, text, *stream);
	*stream = position.stream;
	*index = position.index;
	return NULL;
}

static struct trail_error *parse_request(const struct arguments *arguments, struct request *request)
{
	request->streams = argument_text(arguments, "stream");
	if (is_listed(request->streams, 0))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--stream takes numbers from 1, as in 2 or 2,5; not '%s'",
				 request->streams);
	const char *rest = request->streams;
	request->stream = rest ? next_listed(&rest) : 0;
	if (rest && (argument_text(arguments, "from") || argument_text(arguments, "to")))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "a range lies in one stream, and --stream names several");
	request->pid = argument_number(arguments, "pid", 0);
	struct trail_error *error =
		parse_position(arguments, "from", &request->stream, &request->from);
	if (!error)
		error = parse_position(arguments, "to", &request->stream, &request->to);
	if (!error && request->to && request->from > request->to)
		return error_new(TRAIL_ERROR_ARGUMENT, "--from comes after --to");
	return error;
}

static struct trail_error *explain_no_streams(const struct reader *reader, uint64_t stream,
					      uint64_t pid)
{
	const char *hint = "'backtrail info' lists what it has";
	if (!pid)
		return error_new(TRAIL_ERROR_RANGE, "%s has no stream %" PRIu64 "; %s",
				 reader->path, stream, hint);
	if (!stream)
		return error_new(TRAIL_ERROR_RANGE, "%s has no process %" PRIu64 "; %s",
				 reader->path, pid, hint);
	return error_new(TRAIL_ERROR_RANGE,
			 "%s has no stream %" PRIu64 " in process %" PRIu64 "; %s", reader->path,
			 stream, pid, hint);
}

static struct trail_error *narrow(const struct trail *trail, uint32_t stream, uint64_t wanted,
				  uint64_t *edge)
{
	if (!wanted)
		return NULL;
	*edge = wanted;
	return trail_position_check(trail, (struct trail_position){stream, wanted});
}

static struct trail_error *select_streams(struct reader *reader, const struct request *request)
{
	struct selection *selection = &reader->selection;
	selection->ranges =
		calloc(trail_stream_count(reader->trail) + 1, sizeof(*selection->ranges));
	if (!selection->ranges)
		return error_no_memory();

	const struct trail_stream *stream;
	for (const char *rest = request->streams; rest;) {
		uint64_t id = next_listed(&rest);
		stream = id <= UINT32_MAX ? trail_stream_find(reader->trail, (uint32_t)id) : NULL;
		if (!stream || (request->pid && stream->pid != request->pid))
			return explain_no_streams(reader, id, request->pid);
	}
	for (size_t i = 0; (stream = trail_stream_at(reader->trail, i)); i++) {
		if ((!request->stream || stream->id == request->stream ||
		     is_listed(request->streams, stream->id)) &&
		    (!request->pid || stream->pid == request->pid))
			selection->ranges[selection->count++] =
				(struct selection_range){stream->id, stream->first, stream->end};
	}
	reader->narrowed = request->stream || request->pid || request->from || request->to;
	if (selection->count == 0)
		return request->stream || request->pid
			       ? explain_no_streams(reader, request->stream, request->pid)
			       : NULL;
	if (selection->count > 1 && (request->from || request->to))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s has several streams, so write positions as STREAM:N",
				 reader->path);

	struct selection_range *range = selection->ranges;
	struct trail_error *error =
		narrow(reader->trail, range->stream, request->from, &range->from);
	return error ? error : narrow(reader->trail, range->stream, request->to, &range->to);
}

static void warn_of_symbols(const char *message)
{
	print_warning("%s", message);
}

static void report_problems(struct reader *reader)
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

void reader_close(struct reader *reader)
{
	trail_error_destroy(reader->last_damage);
	free(reader->selection.ranges);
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

int reader_run(const struct arguments *arguments, struct trail_error *(*read)(struct reader *))
{
	struct request request = {0};
	struct trail_error *error = parse_request(arguments, &request);
	if (error) {
		int status = usage_error(arguments->command, "%s", trail_error_message(error));
		trail_error_destroy(error);
		return status;
	}

	AUTO_FREE char *newest = NULL;
	const char *named = arguments->operands[arguments->command->subject ? 1 : 0];
	if (!named && (error = find_newest_trail(&newest)))
		return print_error(error);

	struct reader reader = {
		.arguments = arguments,
		.path = newest ? newest : named,
		.json = argument_flag(arguments, "json"),
	};
	error = reader_open(&reader);
	if (!error) {
		report_problems(&reader);
		error = select_streams(&reader, &request);
	}
	if (!error)
		error = read(&reader);
	progress_stop();
	reader_close(&reader);
	if (error)
		return print_error(error);
	return reader.damaged ? EXIT_FAILURE : EXIT_SUCCESS;
}
