#include "extract/benchmark_output.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "extract/benchmark_file.h"

#define STEM_BYTES_MAX 64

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

/* It holds the program's memory, so it is as private as the trail. */
static struct trail_error *write_file(const struct capture *capture, const char *path)
{
	AUTO_FREE char *draft = NULL;
	if (asprintf(&draft, "%s.XXXXXX", path) < 0)
		return error_no_memory();
	int descriptor = mkostemp(draft, O_CLOEXEC);
	FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
	if (!file)
		return error_system(errno, "can't write %s", path);
	struct trail_error *err = benchmark_file_write(capture, file);
	bool is_written = !ferror(file) && fchmod(descriptor, S_IRWXU) == 0;
	is_written &= fclose(file) == 0;
	if (!err && (!is_written || rename(draft, path) < 0))
		err = error_system(errno, "can't write %s", path);
	if (err)
		unlink(draft);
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
	return write_file(capture, *path);
}
