#include "cli/trail_output.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static bool is_standard_output(const char *output)
{
	return output && strcmp(output, "-") == 0;
}

static bool is_same_file(const char *output, const char *input)
{
	struct stat ours;
	struct stat theirs;
	int result = is_standard_output(output) ? fstat(STDOUT_FILENO, &ours) : stat(output, &ours);
	return result == 0 && stat(input, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino;
}

struct trail_error *trail_output_create(const struct reader *reader, const char *suffix,
					struct trail_file *out)
{
	const char *output = argument_text(reader->arguments, "output");
	if (output && is_same_file(output, reader->path))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s is the trail itself; name another file with -o",
				 is_standard_output(output) ? "standard output" : output);
	const char *name = text_base_name(reader->path);
	char stem[NAME_MAX];
	snprintf(stem, sizeof(stem), "%.*s-%s", (int)trail_file_stem_length(name), name, suffix);
	return trail_file_create(output, stem, out);
}

int trail_output_run(const struct arguments *arguments,
		     struct trail_error *(*read)(struct reader *))
{
	if (is_standard_output(argument_text(arguments, "output")) &&
	    argument_flag(arguments, "json"))
		return usage_error(arguments->command,
				   "--json prints a summary on standard output, "
				   "so the trail can't go there too");
	return reader_run(arguments, read);
}
