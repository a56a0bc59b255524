#include "hardware/perf_kernel.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"

#define NOTES_BYTES_MAX 4096

void perf_kernel_release(struct perf_kernel *kernel)
{
	kallsyms_release(&kernel->symbols);
	free(kernel->is_named);
	bytes_release(&kernel->names);
}

/* Takes `path`, and gives it back if it names an ordinary file. */
static char *if_present(char *path)
{
	struct stat status;
	if (path && (stat(path, &status) != 0 || !S_ISREG(status.st_mode)))
		free(TAKE(path));
	return path;
}

char *perf_cached_file(const struct perf_world *world, const struct perf_build_id *id,
		       const char *name)
{
	const char *chosen = world->import->options->build_id_cache;
	chosen = chosen ? chosen : getenv("PERF_BUILDID_DIR");
	const char *folder = chosen ? chosen : getenv("HOME");
	char hex[2 * PERF_BUILD_ID_MAX + 1];
	char *path = NULL;
	if (!folder || id->size < 2)
		return NULL;
	text_to_hex(id->bytes, id->size, hex);
	if (asprintf(&path, "%s%s/.build-id/%.2s/%s%s%s", folder, chosen ? "" : "/.debug", hex,
		     hex + 2, *name ? "/" : "", name) < 0)
		return NULL;
	return if_present(path);
}

/* What the user named, or else what `perf record --kcore` saved. */
static char *find_saved(const struct perf_world *world, const char *chosen, const char *name)
{
	char *path = NULL;
	if (chosen)
		return strdup(chosen);
	if (!world->setup.folder ||
	    asprintf(&path, "%s/kcore_dir/%s", world->setup.folder, name) < 0)
		return NULL;
	return if_present(path);
}

static bool is_running_kernel(const struct perf_build_id *id)
{
	uint8_t notes[NOTES_BYTES_MAX];
	AUTO_CLOSE int descriptor = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	ssize_t size = descriptor < 0 ? -1 : read(descriptor, notes, sizeof(notes));
	return id->size && size > 0 && memmem(notes, (size_t)size, id->bytes, id->size);
}

/* A kernel is loaded at a new address at each boot, which its reference symbol tells. */
static void read_symbols(struct perf_kernel *kernel)
{
	const struct perf_world *world = kernel->world;
	const char *chosen = world->import->options->kallsyms;
	struct perf_build_id id = perf_facts_build_id(world->facts, KALLSYMS_MODULE);
	AUTO_FREE char *path = find_saved(world, chosen, "kallsyms");
	if (!path)
		path = perf_cached_file(world, &id, "kallsyms");
	if (!path && (world->setup.is_local || is_running_kernel(&id)))
		path = strdup("/proc/kallsyms");
	kernel->has_tried_symbols = true;
	struct trail_error *err = path ? kallsyms_read(path, &kernel->symbols) : NULL;
	if (err)
		import_warn(world->import, "%s; the kernel's functions go unnamed",
			    trail_error_message(err));
	trail_error_destroy(err);

	const struct kallsyms_symbol *reference =
		*kernel->reference ? kallsyms_named(&kernel->symbols, kernel->reference) : NULL;
	uint64_t slide = reference ? kernel->reference_address - reference->address : 0;
	for (size_t i = 0; slide && i < kernel->symbols.count; i++)
		if (kernel->symbols.symbols[i].is_in_module)
			kernel->symbols.symbols[i].is_code = false;
	kernel->slide = slide;
}

static void add_name(struct perf_kernel *kernel, const struct kallsyms_symbol *symbol,
		     uint64_t offset)
{
	struct code_name name = {offset, symbol->size, symbol->name};
	if (code_name_is_sound(&name))
		put_bytes(&kernel->names, &name, sizeof(name));
}

static void name_all(struct perf_kernel *kernel)
{
	read_symbols(kernel);
	for (size_t i = 0; i < kernel->symbols.count; i++) {
		const struct kallsyms_symbol *symbol = &kernel->symbols.symbols[i];
		struct space_mapping mapping;
		if (kallsyms_function_at(&kernel->symbols, symbol->address) == symbol &&
		    space_find(kernel->space, 0, symbol->address, &mapping))
			add_name(kernel, symbol,
				 symbol->address - mapping.address + mapping.offset);
	}
}

struct trail_error *perf_kernel_start(struct perf_kernel *kernel, bool needs_code)
{
	const struct perf_world *world = kernel->world;
	AUTO_FREE char *path = find_saved(world, world->import->options->kcore, "kcore");
	if (!path || !needs_code)
		return NULL;
	struct trail_error *err = binary_open(world->builder, path, &kernel->core);
	if (!err && binary_format(kernel->core) != BINARY_ELF)
		err = error_new(TRAIL_ERROR_FOREIGN, "%s is not a copy of /proc/kcore", path);
	if (err || (err = space_load(kernel->space, 0, kernel->core, binary_base(kernel->core))))
		return err;
	name_all(kernel);
	return perf_kernel_flush(kernel);
}

struct trail_error *perf_kernel_map(struct perf_kernel *kernel, const struct perf_mapping *mapping,
				    struct binary *vmlinux)
{
	if (kernel->core)
		return NULL;
	/* The kernel's own record is named after a symbol, whose address is its offset. */
	size_t prefix = strlen(KALLSYMS_MODULE);
	if (strncmp(mapping->path, KALLSYMS_MODULE, prefix) == 0 && mapping->offset) {
		snprintf(kernel->reference, sizeof(kernel->reference), "%s",
			 mapping->path + prefix);
		kernel->reference_address = mapping->offset;
	}
	if (vmlinux && strcmp(kernel->reference, "_text") == 0)
		return space_load(kernel->space, 0, vmlinux, kernel->reference_address);

	struct trail_error *err =
		kernel->unknown
			? NULL
			: binary_from_memory(kernel->world->builder,
					     &(struct trail_module){.path = KALLSYMS_MODULE}, NULL,
					     0, &kernel->unknown);
	/* Old versions of perf start the kernel at 0, or at a per-CPU variable's offset. */
	bool starts_low = !mapping->address || (mapping->offset >> 63 && !(mapping->address >> 63));
	uint64_t start = starts_low ? mapping->offset : mapping->address;
	uint64_t size = mapping->size - MIN(mapping->size, start - mapping->address);
	return err || !start
		       ? err
		       : space_map(kernel->space,
				   &(struct space_mapping){0, start, size, kernel->unknown, start});
}

struct trail_error *perf_kernel_note(struct perf_kernel *kernel, const struct binary *binary,
				     uint64_t address)
{
	if (binary != kernel->unknown)
		return NULL;
	if (!kernel->has_tried_symbols) {
		read_symbols(kernel);
		kernel->is_named = calloc(kernel->symbols.count + 1, 1);
	}
	if (!kernel->is_named)
		return error_no_memory();
	const struct kallsyms_symbol *symbol =
		kallsyms_function_at(&kernel->symbols, address - kernel->slide);
	if (symbol && !kernel->is_named[symbol - kernel->symbols.symbols]) {
		kernel->is_named[symbol - kernel->symbols.symbols] = true;
		add_name(kernel, symbol, symbol->address + kernel->slide);
	}
	return NULL;
}

struct trail_error *perf_kernel_flush(struct perf_kernel *kernel)
{
	if (!kernel->names.size || kernel->names.failed)
		return kernel->names.failed ? error_no_memory() : NULL;
	uint32_t module = 0;
	struct trail_error *err =
		binary_module(kernel->core ? kernel->core : kernel->unknown, &module);
	if (!err)
		err = writer_add_names(hardware_builder_writer(kernel->world->builder), module,
				       (const void *)kernel->names.data,
				       kernel->names.size / sizeof(struct code_name));
	kernel->names.size = 0;
	return err;
}
