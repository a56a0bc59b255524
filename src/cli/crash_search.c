#include "cli/crash_search.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "analysis/crash_origin.h"
#include "base/cleanup.h"
#include "cli/crash_view.h"
#include "cli/terminal.h"
#include "record/trail_file.h"

static bool is_regular(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

int crash_search_open_copy(void)
{
	const char *folder = getenv("TMPDIR");
	if (is_regular("/proc/self/fd/1"))
		return 0;
	AUTO_CLOSE int opened = open(folder && *folder ? folder : "/var/tmp",
				     O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
	int copy = trail_file_move_up(opened);
	return copy < 0 ? 0 : copy;
}

static bool note_progress(void *context, uint64_t instructions)
{
	sigset_t pending;
	(void)context;
	progress_add(instructions);
	return sigpending(&pending) < 0 ||
	       !(sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
		 sigismember(&pending, SIGQUIT) || sigismember(&pending, SIGHUP));
}

static struct trail_error *search(struct reader *reader, const struct crash *crash,
				  struct stored_cause *out)
{
	struct trail_replay *replay;
	struct trail_replay_options options = {sizeof(options), .progress = note_progress};
	struct trail_error *error = trail_replay_create(reader->trail, &options, &replay);
	if (error)
		return error;
	progress_start("Finding the crash's cause (Ctrl-C skips this)",
		       3 * trail_info(reader->trail)->instructions);
	error = crash_find_origin(replay, reader->symbols, crash, out);
	progress_stop();
	trail_replay_destroy(replay);
	return error;
}

/* The stack is wanted only if there was a fault. */
static struct trail_error *examine(struct reader *reader, struct stored_cause *out)
{
	struct selection *selection = &reader->selection;
	selection->ranges =
		calloc(trail_stream_count(reader->trail) + 1, sizeof(*selection->ranges));
	if (!selection->ranges)
		return error_no_memory();
	for (const struct trail_stream *stream;
	     (stream = trail_stream_at(reader->trail, selection->count));)
		selection->ranges[selection->count++] =
			(struct selection_range){stream->id, stream->first, stream->end};
	const struct selection_range *range = crash_find(reader->trail, selection);
	const struct trail_event *event =
		range ? trail_stream_find(reader->trail, range->stream)->fatal_signal : NULL;
	if (!event || !crash_is_fault(event))
		return NULL;

	struct crash_report report;
	struct trail_error *error = crash_report_make(reader, &report);
	if (!error && crash_may_have_origin(&report.crash))
		error = search(reader, &report.crash, out);
	crash_report_release(&report);
	return error;
}

static struct trail_error *append(const char *path, const struct stored_cause *cause)
{
	if (!path)
		return cause_append(STDOUT_FILENO, "standard output", cause);
	AUTO_CLOSE int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	return file < 0 ? error_system(errno, "can't open %s", path)
			: cause_append(file, path, cause);
}

void crash_search(const char *path, int copy)
{
	char own_path[32];
	(void)snprintf(own_path, sizeof(own_path), "/proc/self/fd/%d", copy ? copy : STDOUT_FILENO);
	struct reader reader = {.path = path ? path : own_path};
	struct stored_cause cause = {0};
	if (!is_regular(reader.path))
		return;
	struct trail_error *error = reader_open(&reader);
	if (!error && trail_info(reader.trail)->complete)
		error = examine(&reader, &cause);
	reader_close(&reader);
	if (!error && cause.position.stream)
		error = append(path, &cause);
	if (error && trail_error_code(error) == TRAIL_ERROR_CANCELLED)
		print_notice("skipped the crash's cause; `backtrail who-wrote --chain` can find it "
			     "later");
	else if (error)
		print_warning("can't look for a crash's cause: %s", trail_error_message(error));
	trail_error_destroy(error);
}
