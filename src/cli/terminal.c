#include "cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/text.h"

/* Nothing here touches signals or descriptors until a reader asks for the pager, since a recorded
 * program inherits both. */
static struct {
	volatile pid_t process; /* 0 if there is none */
	FILE *notices;		/* held back while it owns the screen */
	char *notice_text;
	size_t notice_size;
} pager;

static bool is_capable_terminal(int descriptor)
{
	const char *type = getenv("TERM");
	return isatty(descriptor) && !(type && strcmp(type, "dumb") == 0);
}

static bool has_colour(const FILE *out)
{
	static _Atomic int answers[2]; /* for stderr and stdout: 1 is yes, -1 no, 0 unasked */
	bool is_stdout = out == stdout;
	if (!is_stdout && out != stderr && out != pager.notices)
		return false;
	if (!answers[is_stdout]) {
		const char *refusal = getenv("NO_COLOR");
		bool wanted = !(refusal && *refusal) &&
			      is_capable_terminal(is_stdout ? STDOUT_FILENO : STDERR_FILENO);
		answers[is_stdout] = wanted ? 1 : -1;
	}
	return answers[is_stdout] > 0;
}

PRINTF_LIKE(3, 0)
static int print_formatted(FILE *out, enum style style, const char *format, va_list values)
{
	static const char *const codes[] = {
		[STYLE_HEADING] = "\033[1m",   [STYLE_FAINT] = "\033[2m",
		[STYLE_POSITION] = "\033[33m", [STYLE_FUNCTION] = "\033[1;34m",
		[STYLE_SOURCE] = "\033[32m",   [STYLE_EVENT] = "\033[35m",
		[STYLE_GOOD] = "\033[1;32m",   [STYLE_WARNING] = "\033[1;33m",
		[STYLE_BAD] = "\033[1;31m",
	};
	char small[512];
	va_list again;
	va_copy(again, values);
	int length = vsnprintf(small, sizeof(small), format, values);
	AUTO_FREE char *large = NULL;
	if (length >= (int)sizeof(small) && vasprintf(&large, format, again) < 0)
		large = NULL;
	va_end(again);

	bool coloured = style != STYLE_PLAIN && has_colour(out);
	if (coloured)
		(void)fputs(codes[style], out);
	size_t columns = text_write_escaped(out, large ? large : small);
	if (coloured)
		(void)fputs("\033[0m", out);
	return (int)columns;
}

int print_styled(FILE *out, enum style style, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	int columns = print_formatted(out, style, format, values);
	va_end(values);
	return columns;
}

void print_line(FILE *out, enum style style, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	print_formatted(out, style, format, values);
	va_end(values);
	print_newline(out);
}

void print_newline(FILE *out)
{
	(void)putc('\n', out);
}

void print_spaces(FILE *out, int count)
{
	static const char spaces[] = "                                ";
	const int most = (int)sizeof(spaces) - 1;
	for (; count > 0; count -= most)
		(void)fwrite(spaces, 1, (size_t)(count < most ? count : most), out);
}

PRINTF_LIKE(2, 0) static void print_message(bool warning, const char *format, va_list values)
{
	FILE *out = pager.notices ? pager.notices : stderr;
	flockfile(out);
	progress_erase();
	print_styled(out, STYLE_PLAIN, "backtrail: ");
	if (warning)
		print_styled(out, STYLE_WARNING, "warning: ");
	print_formatted(out, STYLE_PLAIN, format, values);
	print_newline(out);
	(void)fflush(out);
	funlockfile(out);
}

void print_notice(const char *format, ...)
{
	va_list values;
	va_start(values, format);
	print_message(false, format, values);
	va_end(values);
}

void print_warning(const char *format, ...)
{
	va_list values;
	va_start(values, format);
	print_message(true, format, values);
	va_end(values);
}

int print_error(struct trail_error *error)
{
	print_notice("%s", trail_error_message(error));
	trail_error_destroy(error);
	return EXIT_FAILURE;
}

bool terminal_shows_progress(void)
{
	return !pager.process && is_capable_terminal(STDERR_FILENO);
}

/* Safe in a signal handler. The shell must not get the terminal back while the pager has it. */
static void close_pager(void)
{
	close(STDOUT_FILENO);
	/* NOLINTNEXTLINE(bugprone-signal-handler): POSIX lets a handler read errno */
	while (waitpid(pager.process, NULL, 0) < 0 && errno == EINTR)
		;
	pager.process = 0;
	if (pager.notice_size && write(STDERR_FILENO, pager.notice_text, pager.notice_size) < 0)
		_exit(EXIT_FAILURE);
}

static void leave_with_pager(int number)
{
	if (pager.process)
		close_pager();
	_exit(number == SIGPIPE ? EXIT_SUCCESS : 128 + number);
}

/* NULL if the user wants none. */
static const char *pager_command(void)
{
	const char *chosen = getenv("BACKTRAIL_PAGER");
	if (!chosen)
		chosen = getenv("PAGER");
	if (!chosen)
		return "command -v less >/dev/null && exec less; exec cat";
	return *chosen ? chosen : NULL;
}

static pid_t spawn_pager(const char *command, int input)
{
	/* Leave if one screen is enough, pass colours, and keep the text on the screen. */
	setenv("LESS", "FRX", false);
	posix_spawn_file_actions_t actions;
	if (posix_spawn_file_actions_init(&actions))
		return 0;
	/* The shell outlasts a Ctrl-C that the pager does, and stands in for one that is missing.
	 */
	char script[] = "trap : INT; eval \"$1\"; [ $? != 127 ] || exec cat";
	char *const words[] = {"sh", "-c", script, "sh", (char *)command, NULL};
	pid_t process = 0;
	if (posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) ||
	    posix_spawn(&process, "/bin/sh", &actions, NULL, words, environ))
		process = 0;
	posix_spawn_file_actions_destroy(&actions);
	return process;
}

void terminal_page(void)
{
	progress_stop();
	const char *command = pager_command();
	int ends[2];
	if (pager.process || !command || !is_capable_terminal(STDOUT_FILENO) ||
	    pipe2(ends, O_CLOEXEC))
		return;

	has_colour(stdout); /* settle it while stdout is still the terminal */
	(void)fflush(stdout);
	pager.process = spawn_pager(command, ends[0]);
	if (pager.process) {
		dup2(ends[1], STDOUT_FILENO);
		pager.notices = open_memstream(&pager.notice_text, &pager.notice_size);
		(void)signal(SIGPIPE, leave_with_pager);
		(void)signal(SIGINT, leave_with_pager);
		(void)signal(SIGTERM, leave_with_pager);
	}
	close(ends[0]);
	close(ends[1]);
}

int terminal_finish(int status)
{
	progress_stop();
	errno = 0;
	bool lost = fflush(stdout) != 0 || ferror(stdout);
	if (lost && errno != EPIPE) {
		print_notice("can't write the output: %s", strerror(errno ? errno : EIO));
		status = status ? status : EXIT_FAILURE;
	}
	if (pager.process)
		close_pager();
	return status;
}
