#include "extract/benchmark_output.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "extract/benchmark_file.h"
#include "extract/mpt.h"

#define STEM_BYTES_MAX 64

const char *const benchmark_formats[] = {"elf", "mpt", NULL};

/* A function's name may hold anything. */
void benchmark_name(const struct extraction_request *request, struct benchmark *benchmark)
{
	const struct region *region = &benchmark->region;
	const char *stem = request->rule.kind == REGION_FUNCTION  ? request->rule.function
			   : request->finds_phases		  ? "phase"
			   : request->rule.kind == REGION_BETWEEN ? "region"
								  : "window";
	char *name = benchmark->name;
	size_t size = 0;
	for (; stem[size] && size < STEM_BYTES_MAX; size++)
		name[size] = isalnum((unsigned char)stem[size]) ? stem[size] : '_';
	size += (size_t)snprintf(name + size, BENCHMARK_NAME_BYTES - size, "-%" PRIu64,
				 region->invocation);
	if (region->part)
		snprintf(name + size, BENCHMARK_NAME_BYTES - size, ".%" PRIu32, region->part);
}

/* A file that gets its name once it is whole. */
struct draft {
	char *path;
	char *temporary;
	FILE *file;
};

static struct trail_error *begin_draft(const char *stem, const char *suffix, struct draft *draft)
{
	char *path, *temporary;
	draft->path = asprintf(&path, "%s%s", stem, suffix) < 0 ? NULL : path;
	draft->temporary = asprintf(&temporary, "%s.XXXXXX", stem) < 0 ? NULL : temporary;
	if (!draft->path || !draft->temporary)
		return error_no_memory();
	int descriptor = mkostemp(draft->temporary, O_CLOEXEC);
	draft->file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
	return draft->file ? NULL : error_system(errno, "can't write %s", draft->path);
}

/* Accepts a zeroed draft. Keeps the file unless given an error, and returns the first. */
static struct trail_error *end_draft(struct draft *draft, mode_t mode, struct trail_error *err)
{
	if (draft->file) {
		bool is_written = !ferror(draft->file) && fchmod(fileno(draft->file), mode) == 0;
		is_written &= fclose(draft->file) == 0;
		if (!err && (!is_written || rename(draft->temporary, draft->path) < 0))
			err = error_system(errno, "can't write %s", draft->path);
		if (err)
			unlink(draft->temporary);
	}
	free(draft->path);
	free(draft->temporary);
	return err;
}

/* These hold the program's memory, so they are as private as the trail. */
static struct trail_error *write_elf(const struct capture *capture, const char *path)
{
	struct draft draft = {0};
	struct trail_error *err = begin_draft(path, "", &draft);
	return end_draft(&draft, S_IRWXU, err ? err : benchmark_file_write(capture, draft.file));
}

static struct trail_error *write_mpt(const struct capture *capture, const char *elf_path)
{
	struct draft drafts[MPT_FILE_COUNT] = {0};
	FILE *files[MPT_FILE_COUNT];
	struct trail_error *err = NULL;
	for (size_t i = 0; !err && i < MPT_FILE_COUNT; i++) {
		err = begin_draft(elf_path, mpt_suffixes[i], &drafts[i]);
		files[i] = drafts[i].file;
	}
	err = err ? err : mpt_write(capture, elf_path, files);
	for (size_t i = 0; i < MPT_FILE_COUNT; i++)
		err = end_draft(&drafts[i], S_IRUSR | S_IWUSR, err);
	return err;
}

struct trail_error *benchmark_output(const struct extraction_request *request,
				     const struct capture *capture, struct benchmark *benchmark,
				     char **path)
{
	benchmark->pages = capture->page_count;
	for (size_t i = 0; i < capture->page_count; i++)
		benchmark->written_pages += (capture->pages[i].head.use & PAYLOAD_WRITTEN) != 0;
	if (mkdir(request->folder, ACCESSPERMS) < 0 && errno != EEXIST)
		return error_system(errno, "can't make the folder %s", request->folder);
	if (asprintf(path, "%s/%s", request->folder, benchmark->name) < 0) {
		*path = NULL;
		return error_no_memory();
	}
	bool wants_mpt = request->format == BENCHMARK_MPT;
	struct trail_error *err = wants_mpt ? mpt_check_isa(capture->isa) : NULL;
	err = err ? err : write_elf(capture, *path);
	return err || !wants_mpt ? err : write_mpt(capture, *path);
}
