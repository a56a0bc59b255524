/* What can be wrong with an import's options, before any trace is read. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "hardware/image_spec.h"
#include "hardware/import.h"

/* Both paths may be NULL. */
static struct trail_error *check_input(const char *option, const char *path, const char *output)
{
	struct stat input;
	struct stat ours;
	if (!path)
		return NULL;
	if (stat(path, &input) != 0 || access(path, R_OK) != 0)
		return error_system(errno, "--%s: can't open %s", option, path);
	if (output && stat(output, &ours) == 0 && ours.st_dev == input.st_dev &&
	    ours.st_ino == input.st_ino)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s is the file of --%s; name another file with -o", output,
				 option);
	return NULL;
}

struct trail_error *import_check_files(const struct import_options *options, const char *output)
{
	AUTO_IMAGE_SPECS struct image_specs specs = {0};
	struct trail_error *err = image_specs_parse(options->images, &specs);
	for (size_t i = 0; i < specs.count && !err; i++)
		err = check_input("image", specs.items[i].path, output);
	err = err ? err : check_input("symfs", options->symfs, output);
	err = err ? err : check_input("kcore", options->kcore, output);
	return err ? err : check_input("kallsyms", options->kallsyms, output);
}

void import_warn_of_idle_options(const struct import *import)
{
	const struct import_options *options = import->options;
	const struct {
		const char *name;
		bool is_given;
		enum import_format format;
	} all[] = {
		{"wrap", options->wraps && *options->wraps, IMPORT_PT},
		{"pt-clock", options->pt_clock, IMPORT_PT},
		{"symfs", options->symfs, IMPORT_PERF},
		{"kcore", options->kcore, IMPORT_PERF},
		{"kallsyms", options->kallsyms, IMPORT_PERF},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
		if (all[i].is_given && all[i].format != options->format)
			import_warn(import, "--%s is only for %s, and is ignored", all[i].name,
				    all[i].format == IMPORT_PT ? "raw Intel PT" : "perf.data");
}
