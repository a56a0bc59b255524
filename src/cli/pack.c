#include "export/pack.h"

#include <errno.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "cli/terminal.h"
#include "cli/trail_output.h"

struct listed_file {
	struct attachment_key key;
	const char *path;
	bool is_packed;
};

struct listing {
	struct listed_file *files;
	size_t count;
	size_t capacity;
	bool out_of_memory;
};

static void note_file(void *context, struct attachment_key key, const char *path, bool is_packed)
{
	struct listing *listing = context;
	if (ARRAY_RESERVE(listing->files, listing->capacity, listing->count + 1))
		listing->files[listing->count++] = (struct listed_file){key, path, is_packed};
	else
		listing->out_of_memory = true;
}

static void put_files(struct json_writer *json, const struct reader *reader,
		      const struct listing *listing, bool packed)
{
	static const char *const kinds[] = {
		[ATTACHMENT_BINARY] = "binary",
		[ATTACHMENT_DEBUG] = "debug",
		[ATTACHMENT_SHARED_DEBUG] = "shared_debug",
		[ATTACHMENT_SOURCE] = "source",
	};
	json_open_array(json, packed ? "packed" : "missing");
	for (size_t i = 0; i < listing->count; i++) {
		const struct listed_file *file = &listing->files[i];
		if (file->is_packed != packed)
			continue;
		json_open_object(json, NULL);
		json_put_string(json, "kind", kinds[file->key.role]);
		json_put_string(json, "module",
				symbols_module_name(reader->symbols, file->key.module));
		json_put_string(json, "path", file->path);
		json_close_object(json);
	}
	json_close_array(json);
}

static void print_json(const struct reader *reader, const struct listing *listing,
		       const char *output, uint64_t bytes)
{
	struct json_writer json = {.out = stdout};
	json_open_object(&json, NULL);
	json_put_string(&json, "output", output);
	json_put_unsigned(&json, "bytes", bytes);
	put_files(&json, reader, listing, true);
	put_files(&json, reader, listing, false);
	json_close_object(&json);
}

/* A system library lacks hundreds of sources, so those get one line a module. */
static void print_missing(const struct reader *reader, const struct listing *listing)
{
	static const char *const kinds[] = {
		[ATTACHMENT_BINARY] = "the recorded version",
		[ATTACHMENT_DEBUG] = "the debug file",
		[ATTACHMENT_SHARED_DEBUG] = "the shared debug file",
	};
	const struct listed_file *first = NULL;
	size_t count = 0;
	for (size_t i = 0; i < listing->count; i++) {
		const struct listed_file *file = &listing->files[i];
		if (!file->is_packed && file->key.role != ATTACHMENT_SOURCE)
			print_warning("can't find %s of %s", kinds[file->key.role], file->path);
		else if (!file->is_packed && count++ == 0)
			first = file;
		if (!count || (i + 1 < listing->count && file[1].key.module == file->key.module))
			continue;
		print_warning("%s source file%s of %s %s missing or changed since the build: %s%s",
			      format_count(count).text, format_plural(count),
			      symbols_module_name(reader->symbols, file->key.module),
			      count == 1 ? "is" : "are", first->path,
			      count == 1 ? "" : ", ... (--json lists them)");
		count = 0;
	}
}

static void print_text(const struct reader *reader, const struct listing *listing,
		       const char *output, uint64_t bytes)
{
	size_t counts[ATTACHMENT_SOURCE + 1] = {0};
	for (size_t i = 0; i < listing->count; i++)
		counts[listing->files[i].key.role] += listing->files[i].is_packed;
	size_t debug = counts[ATTACHMENT_DEBUG] + counts[ATTACHMENT_SHARED_DEBUG];
	print_missing(reader, listing);
	print_notice("wrote %s (%s), with %zu module%s, %zu debug file%s and %zu source file%s",
		     output, format_size(bytes).text, counts[ATTACHMENT_BINARY],
		     format_plural(counts[ATTACHMENT_BINARY]), debug, format_plural(debug),
		     counts[ATTACHMENT_SOURCE], format_plural(counts[ATTACHMENT_SOURCE]));
}

static struct trail_error *read_pack(struct reader *reader)
{
	if (reader->narrowed)
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"pack takes the whole trail; choose a part with `backtrail cut` first");
	struct trail_file file = {.descriptor = -1};
	struct trail_error *error = trail_output_create(reader, "packed", &file);
	if (error)
		return error;
	struct listing listing = {0};
	struct pack_job job = {reader->trail, reader->symbols, &listing, note_file, progress_add};
	uint64_t bytes = 0;
	progress_start("Packing", trail_info(reader->trail)->bytes);
	error = pack_write(&job, file.descriptor, trail_file_name(&file), &bytes);
	progress_stop();
	if (error || listing.out_of_memory) {
		trail_file_discard(&file);
		free(listing.files);
		return error ? error : error_no_memory();
	}
	if (close(file.descriptor) < 0)
		error = error_system(errno, "writing %s", trail_file_name(&file));
	else
		(reader->json ? print_json : print_text)(reader, &listing, trail_file_name(&file),
							 bytes);
	free(listing.files);
	free(file.path);
	return error;
}

static int run_pack(const struct arguments *arguments)
{
	return trail_output_run(arguments, read_pack);
}

static const struct command_option options[] = {
	{"output", 'o', .kind = OPTION_PATH, .value = "TRAIL",
	 .help = "Write this file, replacing it; - is standard output. The default is a new file, "
		 "NAME-packed.trail."},
	{0},
};

static const struct command_example examples[] = {
	{"backtrail pack -o bug.trail crashy.trail", "Make one file to send to someone."},
	{0},
};

const struct command command_pack = {
	.name = "pack",
	.summary = "Copy a trail with all that another machine needs to read it",
	.description =
		"Adds each module's ELF file and debug file, and the source files that ran. Every "
		"command then uses those, and needs nothing else. It warns of what it can't find.\n"
		"Whoever gets the file gets that source code, and with --state the program's "
		"memory.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples = examples,
	.run = run_pack,
};
