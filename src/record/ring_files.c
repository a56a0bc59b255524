#include "record/ring_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "record/trail_file.h"

static void take_next_number(struct ring_files *files)
{
	files->number++;
	snprintf(files->next_name, sizeof(files->next_name), "%.*s.%u.trail",
		 (int)sizeof(files->stem) - 1, files->stem, files->number);
}

static struct trail_error *name_after(const char *output, struct ring_files *files)
{
	struct stat status;
	if (strcmp(output, "-") == 0 || (stat(output, &status) == 0 && !S_ISREG(status.st_mode)))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "a ring writes a file for each snapshot, so it can't write to %s; "
				 "give -o a name, such as run.trail",
				 strcmp(output, "-") == 0 ? "standard output" : output);
	size_t length = trail_file_stem_length(output);
	if (length >= sizeof(files->stem))
		return error_system(ENAMETOOLONG, "can't name snapshots after -o");
	memcpy(files->stem, output, length);
	files->replaces = true;
	return NULL;
}

struct trail_error *ring_files_prepare(const char *output, const char *program,
				       struct ring_files *out)
{
	struct ring_files files = {0};
	struct trail_error *err = output ? name_after(output, &files) : NULL;
	if (err)
		return err;
	if (!output)
		snprintf(files.stem, sizeof(files.stem), "%.*s", TRAIL_FILE_STEM_BYTES_MAX,
			 text_base_name(program));
	take_next_number(&files);

	struct ring_draft trial = {.descriptor = -1};
	err = ring_files_begin(&files, &trial);
	if (err)
		return err;
	ring_files_discard(&trial);
	*out = files;
	return NULL;
}

struct trail_error *ring_files_begin(const struct ring_files *files, struct ring_draft *out)
{
	struct ring_draft draft;
	/* This is as long as any final name, so the trial at the start covers those. */
	snprintf(draft.path, sizeof(draft.path), "%.*s.unfinished-XXXXXX",
		 (int)sizeof(files->stem) - 1, files->stem);
	AUTO_CLOSE int opened = mkostemp(draft.path, O_CLOEXEC);
	draft.descriptor = opened < 0 ? -1 : trail_file_move_up(opened);
	if (draft.descriptor >= 0) {
		*out = draft;
		return NULL;
	}
	int cause = errno;
	if (opened >= 0)
		unlink(draft.path);
	return error_new(TRAIL_ERROR_SYSTEM, "can't create %s: %s; choose another with -o",
			 files->next_name, strerror(cause));
}

static int rename_unless_taken(const char *from, const char *to)
{
	if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
		return 0;
	/* Some file systems, such as NFS, lack that flag. */
	if (errno != EINVAL || link(from, to) < 0)
		return -1;
	unlink(from);
	return 0;
}

static int give_name(struct ring_files *files, const char *draft)
{
	if (files->replaces)
		return rename(draft, files->next_name);
	int result;
	while ((result = rename_unless_taken(draft, files->next_name)) < 0 && errno == EEXIST)
		take_next_number(files);
	return result;
}

struct trail_error *ring_files_publish(struct ring_files *files, const struct ring_draft *draft,
				       char **path)
{
	struct trail_error *err = NULL;
	if (close(draft->descriptor) < 0 || give_name(files, draft->path) < 0) {
		err = error_system(errno, "writing %s", files->next_name);
		unlink(draft->path);
	} else if (!(*path = strdup(files->next_name))) {
		err = error_no_memory();
	}
	/* Whatever stands in the way of this name must not stop the next. */
	take_next_number(files);
	return err;
}

void ring_files_discard(const struct ring_draft *draft)
{
	close(draft->descriptor);
	unlink(draft->path);
}
