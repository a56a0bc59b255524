#include "record/trail_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"

#define PRIVATE_MODE 0600

size_t trail_file_stem_length(const char *path)
{
	const char *dot = strrchr(path, '.');
	return dot && dot > path && strcmp(dot, ".trail") == 0 ? (size_t)(dot - path)
							       : strlen(path);
}

int trail_file_move_up(int descriptor)
{
	return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static struct trail_error *use_standard_output(struct trail_file *out)
{
	if (isatty(STDOUT_FILENO))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "a trail is not text; redirect standard output, or name a file");
	int descriptor = trail_file_move_up(STDOUT_FILENO);
	if (descriptor < 0)
		return error_system(errno, "can't write to standard output");
	*out = (struct trail_file){.descriptor = descriptor};
	return NULL;
}

static int create_new(const char *program, char name[NAME_MAX])
{
	const char *stem = text_base_name(program);
	for (unsigned number = 1;; number++) {
		if (number == 1)
			snprintf(name, NAME_MAX, "%.*s.trail", TRAIL_FILE_STEM_BYTES_MAX, stem);
		else
			snprintf(name, NAME_MAX, "%.*s-%u.trail", TRAIL_FILE_STEM_BYTES_MAX, stem,
				 number);
		int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_MODE);
		if (descriptor >= 0 || errno != EEXIST)
			return descriptor;
	}
}

struct trail_error *trail_file_create(const char *output, const char *program,
				      struct trail_file *out)
{
	if (output && strcmp(output, "-") == 0)
		return use_standard_output(out);

	char new_name[NAME_MAX];
	const char *path = output ? output : new_name;
	AUTO_CLOSE int opened =
		output ? open(output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, PRIVATE_MODE)
		       : create_new(program, new_name);
	struct stat status;
	if (opened < 0 || fstat(opened, &status) < 0 ||
	    (S_ISREG(status.st_mode) && fchmod(opened, PRIVATE_MODE) < 0))
		return error_new(TRAIL_ERROR_SYSTEM, "can't create %s: %s; choose another with -o",
				 path, strerror(errno));

	AUTO_FREE char *copy = strdup(path);
	int descriptor = copy ? trail_file_move_up(opened) : -1;
	if (descriptor < 0)
		return error_system(errno, "can't create %s", path);
	*out = (struct trail_file){descriptor, TAKE(copy), S_ISREG(status.st_mode)};
	return NULL;
}

const char *trail_file_name(const struct trail_file *file)
{
	return file->path ? file->path : "standard output";
}

void trail_file_discard(struct trail_file *file)
{
	close(file->descriptor);
	if (file->is_regular)
		unlink(file->path);
	free(file->path);
}
