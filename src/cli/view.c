#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/event_view.h"
#include "cli/interrupt.h"
#include "cli/output_file.h"
#include "cli/reader.h"
#include "view/page.h"
#include "view/server.h"

extern const struct command command_view;

static struct trail_error *make_view(struct reader *reader, struct view **out)
{
	struct view_source source = {reader->trail,    reader->symbols, &reader->threads,
				     reader->narrowed, event_print,	reader_take_damage,
				     reader,	       progress_add};
	progress_start("Reading", reader_selected_length(reader));
	struct trail_error *error = view_create(&source, out);
	progress_stop();
	return error;
}

static struct trail_error *check_size(const struct reader *reader, const struct view *view)
{
	struct page_estimate estimate = page_estimate(view);
	struct selection_range range = estimate.fitting;
	if (estimate.bytes <= PAGE_BYTES_MAX)
		return NULL;
	if (!trail_info(reader->trail)->instructions)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "the file would be about %s; choose a thread with --tid, or "
				 "add --coarse to leave out the short calls",
				 format_size(estimate.bytes).text);
	return error_new(TRAIL_ERROR_ARGUMENT,
			 "the file would be about %s, for %s calls, and the limit is %s; choose a "
			 "range, such as --from %s --to %s, or add --coarse to leave out the "
			 "short calls",
			 format_size(estimate.bytes).text, format_count(estimate.calls).text,
			 format_size(PAGE_BYTES_MAX).text,
			 format_position((struct trail_position){range.stream, range.from}).text,
			 format_position((struct trail_position){range.stream, range.to}).text);
}

static struct trail_error *write_page(struct reader *reader)
{
	const char *path = argument_text(reader->arguments, "output");
	bool coarse = argument_flag(reader->arguments, "coarse");
	struct view *view = NULL;
	FILE *out = stdout;
	struct trail_error *error = make_view(reader, &view);
	if (!error && !coarse)
		error = check_size(reader, view);
	if (!error && strcmp(path, "-") != 0)
		error = output_open(path, reader->path, &out);
	if (!error)
		error = page_write_whole(view, coarse, out);
	view_destroy(view);
	return out == stdout ? error : output_finish(path, out, error);
}

/* Without a display, xdg-open would start a text browser, which can't run the page. */
static void open_browser(const char *address)
{
	const char *program = getenv("BROWSER");
	if (!program || !*program)
		program = getenv("DISPLAY") || getenv("WAYLAND_DISPLAY") ? "xdg-open" : NULL;
	if (!program)
		return;

	/* In a session of its own, the browser outlives Ctrl-C. */
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);
	for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
		posix_spawn_file_actions_addopen(&actions, descriptor, "/dev/null", O_RDWR, 0);
	int failure = posix_spawnp(NULL, program, &actions, &attributes,
				   (char *[]){(char *)program, (char *)address, NULL}, environ);
	if (failure)
		print_warning("can't run %s: %s; open the address yourself", program,
			      strerror(failure));
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
}

static void print_address(const struct reader *reader, const char *address)
{
	if (reader->json) {
		struct json_writer json = {.out = stdout};
		json_open_object(&json, NULL);
		json_put_string(&json, "url", address);
		json_close_object(&json);
	} else {
		print_line(stdout, STYLE_POSITION, "%s", address);
	}
	(void)fflush(stdout);
	print_notice("serving %s at that address; Ctrl-C stops", reader->path);
}

static struct trail_error *serve(struct reader *reader)
{
	const struct arguments *arguments = reader->arguments;
	struct view_server *server = NULL;
	struct view *view = NULL;
	struct trail_error *error =
		view_server_create((uint16_t)argument_number(arguments, "port", 0), &server);
	error = error ? error : make_view(reader, &view);
	if (error) {
		view_server_destroy(server);
		return error;
	}
	interrupt_catch();
	print_address(reader, view_server_address(server));
	if (!argument_flag(arguments, "no-open"))
		open_browser(view_server_ticket(server));
	error = view_server_run(server, view, interrupt_flag());
	/* An answer may be under way, and take long. */
	_exit(terminal_finish(error ? print_error(error) : reader->damaged ? EXIT_FAILURE : 0));
}

static int run_view(const struct arguments *arguments)
{
	bool writes = argument_flag(arguments, "output");
	if (argument_number(arguments, "port", 0) > UINT16_MAX)
		return usage_error(&command_view, "--port must be at most %u", UINT16_MAX);
	if (argument_flag(arguments, "coarse") && !writes)
		return usage_error(&command_view, "--coarse is for a file; add -o FILE");
	return reader_run(arguments, writes ? write_page : serve);
}

static const struct command_option options[] = {
	{"output", 'o', OPTION_PATH, "FILE", .group = 1,
	 .help = "Write one self-contained HTML file, replacing it, and serve nothing."},
	{"coarse", .help = "With -o, leave out short calls, so that a run of any length fits."},
	{"port", 0, OPTION_NUMBER, "N", .group = 1,
	 .help = "Serve on this port of 127.0.0.1. The default is any that is free."},
	{"no-open", .help = "Only print the address. Otherwise $BROWSER or xdg-open is given it."},
	{0},
};

const struct command command_view = {
	.name = "view",
	.summary = "Explore a trail in the browser",
	.description =
		"Shows a zoomable flame chart of each thread with its system calls, signals and "
		"gaps, a flame graph, a table of functions, and source and disassembly with "
		"counts. A crashed run opens at the crash. It serves only on loopback, behind a "
		"secret token, and needs no network.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples =
		(const struct command_example[]){
			{"backtrail view", "The newest trail in this folder."},
			{"backtrail view --from 1:5000000 --to 1:9000000 -o slow.html",
			 "One range, as a file to send to someone."},
			{0},
		},
	.run = run_view,
};
