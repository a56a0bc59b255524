#include "hardware/perf_images.h"

#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "hardware/perf_kernel.h"
#include "symbols/image.h"

#define VDSO "[vdso]"
#define IMPOSTORS_NAMED 5u

struct known_image {
	const char *path;
	struct perf_build_id build_id;
	struct binary *binary;
	char text[];
};

struct perf_images {
	struct perf_world *world;
	struct space *shared; /* the user's images, over the kernel's space */
	struct perf_kernel kernel;
	void *known;
	bool needs_code;
	unsigned impostors;
	bool is_foreign; /* the capture was made on another machine */
};

struct trail_error *perf_images_create(struct perf_world *world, bool needs_code,
				       struct perf_images **out)
{
	struct perf_images *images = calloc(1, sizeof(*images));
	if (!images)
		return error_no_memory();
	struct utsname here;
	images->needs_code = needs_code;
	images->world = images->kernel.world = world;
	images->is_foreign = world->facts->host && uname(&here) == 0 &&
			     strcmp(world->facts->host, here.nodename) != 0;

	struct trail_error *err = space_create(world->builder, NULL, &images->kernel.space);
	err = err ? err : space_create(world->builder, images->kernel.space, &images->shared);
	err = err ? err : perf_kernel_start(&images->kernel, needs_code);
	err = err ? err : import_load_images(world->import, world->builder, images->shared);
	if (err)
		perf_images_destroy(images);
	else
		*out = images;
	return err;
}

void perf_images_destroy(struct perf_images *images)
{
	if (!images)
		return;
	perf_kernel_release(&images->kernel);
	tdestroy(images->known, free);
	free(images);
}

struct space *perf_images_shared_space(const struct perf_images *images)
{
	return images->shared;
}

/* perf used to pad shorter ids with zeros. */
static bool has_build_id(const struct trail_module *module, const struct perf_build_id *id)
{
	uint8_t padded[TRAIL_BUILD_ID_MAX] = {0};
	memcpy(padded, module->build_id, module->build_id_size);
	return memcmp(padded, id->bytes, id->size) == 0;
}

struct search {
	struct perf_images *images;
	const struct perf_mapping *mapping;
	struct binary *found;
	char *impostor; /* the first file that has the name, but is not the one */
};

/* With no build id to go by, only the inode can tell that this machine's file is another. */
static bool is_namesake(const struct search *search, const char *path)
{
	struct stat status;
	return search->images->is_foreign && !search->images->world->import->options->symfs &&
	       search->mapping->inode && stat(path, &status) == 0 &&
	       status.st_ino != search->mapping->inode;
}

/* Takes `path`, which may be NULL. */
static void try_file(struct search *search, char *path)
{
	const struct perf_build_id *id = &search->mapping->build_id;
	struct binary *binary = NULL;
	if (path && !search->found)
		trail_error_destroy(binary_open(search->images->world->builder, path, &binary));
	if (binary &&
	    (id->size ? has_build_id(binary_facts(binary), id) : !is_namesake(search, path)))
		search->found = binary;
	else if (binary && !search->impostor)
		search->impostor = TAKE(path);
	free(path);
}

static char *join(const char *folder, const char *path)
{
	char *joined = NULL;
	return asprintf(&joined, "%s%s%s", folder, *path == '/' ? "" : "/", path) < 0 ? NULL
										      : joined;
}

static void try_files(struct search *search, const char *cached_name)
{
	const struct perf_world *world = search->images->world;
	const struct perf_mapping *mapping = search->mapping;
	const char *symfs = world->import->options->symfs;
	if (symfs) {
		try_file(search, join(symfs, mapping->path));
		try_file(search, join(symfs, text_base_name(mapping->path)));
	}
	/* A build id makes it safe to look outside --symfs. */
	if (*mapping->path == '/' && (!symfs || mapping->build_id.size))
		try_file(search, strdup(mapping->path));
	try_file(search, perf_cached_file(world, &mapping->build_id, cached_name));
	try_file(search, perf_cached_file(world, &mapping->build_id, ""));
}

/* A 32-bit process has another vDSO, which lies below 4 GiB. */
static struct trail_error *try_own_vdso(struct search *search)
{
	const struct perf_world *world = search->images->world;
	const struct perf_build_id *id = &search->mapping->build_id;
	struct trail_module module = {.path = VDSO};
	const void *bytes = NULL;
	size_t size = image_own_vdso(&bytes, &module);
	bool may_be_ours = !search->images->is_foreign &&
			   (!world->facts->isa || world->facts->isa == TRAIL_ISA_X86_64);
	if (!size || search->mapping->address >> 32 == 0 ||
	    !(id->size ? has_build_id(&module, id) : may_be_ours))
		return NULL;
	return binary_from_memory(world->builder, &module, bytes, size, &search->found);
}

/* A pipe has no build ids, and a file that was built again may well have its old inode. */
static void warn_if_newer(struct perf_images *images, const struct perf_mapping *mapping,
			  const struct binary *binary)
{
	const struct import *import = images->world->import;
	struct stat capture;
	struct stat file;
	if (!images->needs_code || mapping->build_id.size || import->options->symfs ||
	    !import->capture_count || fstat(import->captures->descriptor, &capture) != 0 ||
	    !S_ISREG(capture.st_mode) || stat(binary_facts(binary)->path, &file) != 0)
		return;
	if (file.st_mtime > capture.st_mtime && images->impostors++ < IMPOSTORS_NAMED)
		import_warn(
			import,
			"%s is newer than the capture, which has no build id for it; if it is not "
			"the file that ran, the trail is wrong, so give that with --symfs",
			mapping->path);
}

static struct trail_error *search_for(struct perf_images *images,
				      const struct perf_mapping *mapping, struct binary **out)
{
	struct search search = {images, mapping, NULL, NULL};
	bool is_vdso = strcmp(mapping->path, VDSO) == 0;
	struct trail_error *err = is_vdso ? try_own_vdso(&search) : NULL;
	try_files(&search, is_vdso ? "vdso" : "elf");
	AUTO_FREE char *impostor = search.impostor;
	*out = search.found;
	if (search.found)
		warn_if_newer(images, mapping, search.found);
	if (err || search.found)
		return err;

	if (impostor && images->needs_code && images->impostors++ < IMPOSTORS_NAMED)
		import_warn(images->world->import, "%s is not the file that ran (its %s differs)%s",
			    impostor, mapping->build_id.size ? "build id" : "inode",
			    images->world->setup.is_local ? ", so that code is gaps"
							  : "; give that with --symfs");
	struct trail_module module = {.path = mapping->path,
				      .build_id_size = mapping->build_id.size};
	memcpy(module.build_id, mapping->build_id.bytes, mapping->build_id.size);
	return binary_from_memory(images->world->builder, &module, NULL, 0, out);
}

static int compare_images(const void *left, const void *right)
{
	const struct known_image *a = left;
	const struct known_image *b = right;
	int order = strcmp(a->path, b->path);
	return order ? order : memcmp(&a->build_id, &b->build_id, sizeof(a->build_id));
}

static bool is_backed(const char *path)
{
	static const char *const anonymous[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV"};
	for (size_t i = 0; i < sizeof(anonymous) / sizeof(*anonymous); i++)
		if (strncmp(path, anonymous[i], strlen(anonymous[i])) == 0)
			return false;
	return *path && (*path != '[' || strcmp(path, VDSO) == 0);
}

struct trail_error *perf_images_find(struct perf_images *images, const struct perf_mapping *mapping,
				     struct binary **out)
{
	*out = NULL;
	if (!is_backed(mapping->path))
		return NULL;
	struct perf_mapping wanted = *mapping;
	if (!wanted.build_id.size)
		wanted.build_id = perf_facts_build_id(images->world->facts, mapping->path);
	struct known_image key = {mapping->path, wanted.build_id, NULL};
	key.build_id.bytes[0] ^= wanted.address >> 32 == 0 && strcmp(mapping->path, VDSO) == 0;
	struct known_image **known = tfind(&key, &images->known, compare_images);
	if (known) {
		*out = (*known)->binary;
		return NULL;
	}

	size_t size = strlen(mapping->path) + 1;
	AUTO_FREE struct known_image *added = malloc(sizeof(*added) + size);
	if (!added)
		return error_no_memory();
	struct trail_error *err = search_for(images, &wanted, out);
	if (err)
		return err;
	*added = (struct known_image){added->text, key.build_id, *out};
	memcpy(added->text, mapping->path, size);
	if (!tsearch(added, &images->known, compare_images))
		return error_no_memory();
	added = NULL;
	return NULL;
}

struct trail_error *perf_images_map_kernel(struct perf_images *images,
					   const struct perf_mapping *mapping)
{
	struct perf_mapping wanted = {
		.path = "vmlinux",
		.build_id = perf_facts_build_id(images->world->facts, KALLSYMS_MODULE)};
	struct search search = {images, &wanted, NULL, NULL};
	if (strncmp(mapping->path, KALLSYMS_MODULE, strlen(KALLSYMS_MODULE)) == 0)
		try_files(&search, "elf");
	free(search.impostor);
	return perf_kernel_map(&images->kernel, mapping, search.found);
}

struct trail_error *perf_images_place(struct perf_images *images, struct space *space,
				      uint64_t address, struct sample_place *out)
{
	struct space_mapping mapping;
	*out = (struct sample_place){address, address, 0};
	if (!space_find(space, images->world->now, address, &mapping) || !mapping.binary)
		return NULL;
	out->offset = address - mapping.address + mapping.offset;
	struct trail_error *err = binary_module(mapping.binary, &out->module);
	return err ? err : perf_kernel_note(&images->kernel, mapping.binary, address);
}

struct trail_error *perf_images_flush(struct perf_images *images)
{
	return perf_kernel_flush(&images->kernel);
}
