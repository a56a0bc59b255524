#include "symbols/image.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "symbols/regular_file.h"

static struct trail_error *open_elf(const char *path, struct regular_file *file, Elf **out)
{
	AUTO_CLOSE int descriptor = -1;
	struct trail_error *error = regular_file_open(path, &descriptor, file);
	if (error)
		return error;

	Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
	if (!elf || elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD)) {
		elf_end(elf);
		return error_new(TRAIL_ERROR_FOREIGN, "%s is not an ELF file", path);
	}
	*out = elf;
	return NULL;
}

static void read_build_id(Elf *elf, struct trail_module *module)
{
	const void *id = NULL;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
	if (size > 0 && size <= TRAIL_BUILD_ID_MAX) {
		module->build_id_size = (uint32_t)size;
		memcpy(module->build_id, id, (size_t)size);
	}
}

struct trail_error *image_describe(const char *path, struct trail_module *out)
{
	elf_version(EV_CURRENT);
	struct regular_file file = {0};
	Elf *elf = NULL;
	struct trail_error *error = open_elf(path, &file, &elf);
	if (error)
		return error;
	*out = (struct trail_module){
		.path = path, .file_size = file.size, .modified = file.modified};
	read_build_id(elf, out);
	elf_end(elf);
	return NULL;
}

bool image_describe_start(void *bytes, size_t size, struct trail_module *out)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory(bytes, size);
	bool is_elf = elf && elf_kind(elf) == ELF_K_ELF;
	if (is_elf)
		read_build_id(elf, out);
	elf_end(elf);
	return is_elf;
}

bool image_is_users_own(const char *path)
{
	static const char *const system[] = {"/usr/", "/lib/", "/lib64/", "/bin/", "/sbin/"};
	for (size_t i = 0; i < ARRAY_LENGTH(system); i++)
		if (strncmp(path, system[i], strlen(system[i])) == 0)
			return strncmp(path, "/usr/src/", strlen("/usr/src/")) == 0;
	return path[0] == '/';
}

size_t image_own_vdso(const void **bytes, struct trail_module *module)
{
	const Elf64_Ehdr *header = *bytes = (const void *)getauxval(AT_SYSINFO_EHDR);
	size_t size = header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0;
	AUTO_FREE char *copy = size ? malloc(size) : NULL;
	if (copy)
		image_describe_start(memcpy(copy, header, size), size, module);
	return size;
}

static bool has_build_id(Elf *elf, const uint8_t *build_id, size_t size)
{
	const void *found = NULL;
	return dwelf_elf_gnu_build_id(elf, &found) == (ssize_t)size &&
	       memcmp(found, build_id, size) == 0;
}

/* The CRC-32 that .gnu_debuglink holds. */
static uint32_t file_crc(Elf *elf)
{
	uint32_t table[256];
	for (uint32_t byte = 0; byte < 256; byte++) {
		table[byte] = byte;
		for (int bit = 0; bit < 8; bit++)
			table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
	}
	size_t size = 0;
	const uint8_t *bytes = (const uint8_t *)elf_rawfile(elf, &size);
	uint32_t crc = UINT32_MAX;
	for (size_t i = 0; bytes && i < size; i++)
		crc = table[(crc ^ bytes[i]) & 0xff] ^ crc >> 8;
	return ~crc;
}

/* What a debug file must match: the build id, or the CRC if there is none. */
struct debug_key {
	const uint8_t *build_id;
	size_t size;
	uint32_t crc;
};

PRINTF_LIKE(2, 3) static Elf *try_debug_file(const struct debug_key *key, const char *format, ...)
{
	char path[PATH_MAX];
	va_list parts;
	va_start(parts, format);
	int length = vsnprintf(path, sizeof(path), format, parts);
	va_end(parts);
	if (length < 0 || length >= (int)sizeof(path))
		return NULL;

	struct regular_file file;
	Elf *elf = NULL;
	trail_error_destroy(open_elf(path, &file, &elf));
	if (elf &&
	    (key->size ? has_build_id(elf, key->build_id, key->size) : file_crc(elf) == key->crc))
		return elf;
	elf_end(elf);
	return NULL;
}

/* Tries FOLDER/`middle`/`name` in each debug folder. */
static Elf *search_debug_folders(const struct debug_key *key, const char *middle, const char *name)
{
	const char *folders = getenv("BACKTRAIL_DEBUG_DIRS");
	if (!folders)
		folders = "/usr/lib/debug";
	Elf *elf = NULL;
	for (folders += strspn(folders, ":"); *folders && !elf; folders += strspn(folders, ":")) {
		int length = (int)strcspn(folders, ":");
		elf = try_debug_file(key, "%.*s/%s/%s", length, folders, middle, name);
		folders += length;
	}
	return elf;
}

Elf *image_find_by_build_id(const uint8_t *build_id, size_t size, const char *path)
{
	if (size < 2 || size > TRAIL_BUILD_ID_MAX)
		return NULL;
	char name[2 * TRAIL_BUILD_ID_MAX + 16];
	char *end = name;
	for (size_t i = 0; i < size; i++)
		end += snprintf(end, 4, i ? "%02x" : "%02x/", build_id[i]);
	memcpy(end, ".debug", sizeof(".debug"));

	struct debug_key key = {build_id, size, 0};
	Elf *elf = search_debug_folders(&key, ".build-id", name);
	return elf || !path ? elf : try_debug_file(&key, "%s", path);
}

static Elf *find_by_debug_link(const struct trail_module *module, Elf *binary)
{
	struct debug_key key = {module->build_id, module->build_id_size, 0};
	const char *name = dwelf_elf_gnu_debuglink(binary, &key.crc);
	size_t length = (size_t)(text_base_name(module->path) - module->path);
	AUTO_FREE char *folder = strndup(module->path, length);
	if (!name || !folder)
		return NULL;

	/* The link may have the binary's own name, and then its build id matches too. */
	bool is_self = strcmp(name, module->path + length) == 0;
	Elf *elf = is_self ? NULL : try_debug_file(&key, "%s%s", folder, name);
	if (!elf)
		elf = try_debug_file(&key, "%s.debug/%s", folder, name);
	return elf ? elf : search_debug_folders(&key, folder, name);
}

static struct trail_error *open_binary(const struct trail_module *module, struct image *image)
{
	struct regular_file file = {0};
	Elf *elf = NULL;
	struct trail_error *error = open_elf(module->path, &file, &elf);
	bool is_unchanged = file.size == module->file_size && file.modified == module->modified;
	image->is_not_elf = error && file.size && is_unchanged;
	if (image->is_not_elf)
		trail_error_destroy(TAKE(error));
	if (!elf)
		return error;

	if (module->build_id_size ? has_build_id(elf, module->build_id, module->build_id_size)
				  : is_unchanged) {
		image->binary = elf;
		return NULL;
	}
	elf_end(elf);
	return error_new(TRAIL_ERROR_FOREIGN, "%s has changed since the recording (its %s differs)",
			 module->path, module->build_id_size ? "build id" : "size or time");
}

static struct trail_error *open_vdso(const struct trail_module *module, struct image *image)
{
	const void *header = NULL;
	size_t size = image_own_vdso(&header, &(struct trail_module){0});
	if (size && module->build_id_size) {
		image->memory = malloc(size);
		if (!image->memory)
			return error_no_memory();
		Elf *elf = elf_memory(memcpy(image->memory, header, size), size);
		if (elf && has_build_id(elf, module->build_id, module->build_id_size)) {
			image->binary = elf;
			return NULL;
		}
		elf_end(elf);
	}
	return error_new(TRAIL_ERROR_FOREIGN, "the recorded vDSO is not this kernel's");
}

/* A debug file keeps the segments' addresses but not their offsets. Linkers put each segment at
 * the first offset after the last that is congruent to its address, which gives them back. */
static uint64_t original_offset(const GElf_Phdr *segment, uint64_t previous_end)
{
	uint64_t alignment = segment->p_align ? segment->p_align : 1;
	return previous_end + (segment->p_vaddr - previous_end) % alignment;
}

static struct trail_error *read_segments(struct image *image)
{
	Elf *elf = image->binary ? image->binary : image->debug;
	size_t count = 0;
	if (elf_getphdrnum(elf, &count) || count == 0)
		return NULL;
	image->segments = calloc(count, sizeof(*image->segments));
	if (!image->segments)
		return error_no_memory();

	uint64_t end = 0;
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;
		if (!gelf_getphdr(elf, (int)i, &header) || header.p_type != PT_LOAD)
			continue;
		struct image_segment segment = {header.p_offset, header.p_vaddr, header.p_filesz,
						header.p_flags & PF_X};
		if (!image->binary) {
			segment.offset = original_offset(&header, end);
			segment.size = header.p_memsz;
		}
		end = segment.offset + segment.size;
		image->segments[image->segment_count++] = segment;
	}
	return NULL;
}

struct trail_error *image_open_attached(const struct image *image, enum attachment_role role,
					Elf **out, char **memory)
{
	AUTO_FREE char *bytes = NULL;
	size_t size = 0;
	struct attachment_key key = {image->module, role, NULL};
	struct trail_error *error =
		image->trail ? attachment_read(image->trail, key, &bytes, &size) : NULL;
	Elf *elf = bytes ? elf_memory(bytes, size) : NULL;
	if (elf && elf_kind(elf) == ELF_K_ELF) {
		*out = elf;
		*memory = TAKE(bytes);
	} else {
		elf_end(elf);
	}
	return error;
}

struct trail_error *image_open(const struct trail_module *module, struct image *out)
{
	return image_open_in(NULL, module, out);
}

struct trail_error *image_open_in(const struct trail *trail, const struct trail_module *module,
				  struct image *out)
{
	elf_version(EV_CURRENT);
	struct image image = {.trail = trail, .module = module->id};
	/* Where the trail's copy is damaged, this machine's may do. */
	struct trail_error *damage =
		image_open_attached(&image, ATTACHMENT_BINARY, &image.binary, &image.memory);
	trail_error_destroy(
		image_open_attached(&image, ATTACHMENT_DEBUG, &image.debug, &image.debug_memory));
	struct trail_error *error = NULL;
	if (!image.binary)
		error = (strcmp(module->path, "[vdso]") == 0 ? open_vdso : open_binary)(module,
											&image);
	trail_error_destroy(damage ? TAKE(error) : NULL);
	error = damage ? damage : error;
	if (!image.debug)
		image.debug = image_find_by_build_id(module->build_id, module->build_id_size, NULL);
	if (!image.debug && image.binary)
		image.debug = find_by_debug_link(module, image.binary);
	if (image.binary || image.debug) {
		trail_error_destroy(error);
		error = read_segments(&image);
	}
	if (error)
		image_close(&image);
	else
		*out = image;
	return error;
}

void image_close(struct image *image)
{
	elf_end(image->binary);
	elf_end(image->debug);
	free(image->memory);
	free(image->debug_memory);
	free(image->segments);
	*image = (struct image){0};
}

bool image_offset_of(const struct image *image, uint64_t address, uint64_t *offset)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const struct image_segment *segment = &image->segments[i];
		if (address - segment->address < segment->size) {
			*offset = address - segment->address + segment->offset;
			return true;
		}
	}
	return false;
}

bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const struct image_segment *segment = &image->segments[i];
		if (offset - segment->offset < segment->size) {
			*address = offset - segment->offset + segment->address;
			return true;
		}
	}
	return false;
}

Elf_Scn *image_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t names = 0;
	if (!elf || elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS)
			continue;
		const char *found = elf_strptr(elf, names, header->sh_name);
		if (found && strcmp(found, name) == 0)
			return section;
	}
	return NULL;
}
