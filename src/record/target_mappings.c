/* The mappings of a stopped process. Build ids come from its memory, since a long-running server's
 * files may have been replaced. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file_time.h"
#include "base/maps_line.h"
#include "engine/build_id.h"
#include "engine/exec_plan.h"
#include "record/target.h"
#include "symbols/image.h"

#define KERNEL_ADDRESSES ((uint64_t)1 << 63)

static bool read_memory(int memory, uint64_t address, void *out, size_t size)
{
	return pread(memory, out, size, (off_t)address) == (ssize_t)size;
}

/* Returns false if no ELF file starts at `base`. */
static bool read_build_id(int memory, uint64_t base, struct request *module)
{
	struct elf_headers headers;
	const Elf64_Ehdr *file = &headers.file;
	if (!read_memory(memory, base, &headers.file, sizeof(*file)) ||
	    memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 || file->e_phnum > ELF_SEGMENTS_MAX ||
	    !read_memory(memory, base + file->e_phoff, headers.segments,
			 file->e_phnum * sizeof(*headers.segments)))
		return false;

	uint64_t bias = base;
	for (unsigned i = file->e_phnum; i-- > 0;) {
		if (headers.segments[i].p_type == PT_LOAD)
			bias = base - (headers.segments[i].p_vaddr - headers.segments[i].p_offset);
	}
	for (unsigned i = 0; i < file->e_phnum; i++) {
		const Elf64_Phdr *segment = &headers.segments[i];
		uint8_t notes[NOTES_BYTES_MAX];
		size_t size = segment->p_filesz < sizeof(notes) ? segment->p_filesz : sizeof(notes);
		if (segment->p_type == PT_NOTE &&
		    read_memory(memory, bias + segment->p_vaddr, notes, size))
			find_build_id(notes, size, segment, module);
	}
	return true;
}

static struct attached_mapping describe(const struct maps_line *line,
					const struct maps_line *file_start, int memory)
{
	struct attached_mapping mapping = {line->start, line->end, line->offset,
					   (line->permissions[0] == 'r' ? PROT_READ : 0u) |
						   (line->permissions[1] == 'w' ? PROT_WRITE : 0u) |
						   (line->permissions[2] == 'x' ? PROT_EXEC : 0u),
					   .is_shared = line->permissions[3] == 's'};
	struct request *module = &mapping.module;
	bool is_vdso = strcmp(line->path, "[vdso]") == 0;
	if (!(mapping.protection & PROT_EXEC) || (!is_vdso && !line->inode))
		return mapping;
	snprintf(module->path, sizeof(module->path), "%s", line->path);
	mapping.is_module = file_start->inode == line->inode &&
			    read_build_id(memory, file_start->start, module);

	struct stat status;
	if (!is_vdso && stat(line->path, &status) == 0 && status.st_ino == line->inode) {
		module->file_size = (uint64_t)status.st_size;
		module->modified = file_time(status.st_mtim);
	}
	return mapping;
}

/* The kernel aborts such a section by its address, which translated code is never at. Its users
 * list theirs in this ELF section. */
static bool has_restartable_sequences(const struct request *request)
{
	struct trail_module module = {.path = request->path,
				      .file_size = request->file_size,
				      .modified = request->modified,
				      .build_id_size = request->build_id_size};
	memcpy(module.build_id, request->build_id, sizeof(module.build_id));
	struct image image = {0};
	GElf_Shdr header;
	trail_error_destroy(image_open(&module, &image));
	bool has_them = image_section(image.binary, "__rseq_cs", &header) != NULL;
	image_close(&image);
	return has_them;
}

struct trail_error *target_parse_mappings(FILE *maps, int memory, struct target_mappings *out)
{
	AUTO_FREE char *text = NULL;
	size_t capacity = 0;
	for (struct maps_line file_start = {0}; getline(&text, &capacity, maps) > 0;) {
		struct maps_line line;
		if (!maps_line_parse(text, &line))
			return error_new(
				TRAIL_ERROR_UNSUPPORTED,
				"the kernel lists the process's mappings in an unknown form; start "
				"the program under `backtrail record` instead");
		if (line.offset == 0)
			file_start = line;
		if (strcmp(line.path, "[vdso]") == 0)
			out->vdso = line.start;
		bool matters =
			out->wants_all || line.permissions[2] == 'x' || line.permissions[3] == 's';
		if (!matters || line.start >= KERNEL_ADDRESSES ||
		    strncmp(line.path, "[vvar", 5) == 0)
			continue;
		if (!ARRAY_RESERVE(out->items, out->capacity, out->count + 1))
			return error_no_memory();
		struct attached_mapping *mapping = &out->items[out->count++];
		*mapping = describe(&line, &file_start, memory);
		if (mapping->is_module && has_restartable_sequences(&mapping->module))
			return error_new(
				TRAIL_ERROR_UNSUPPORTED,
				"%s uses restartable sequences, which can't be taken over; "
				"start the program under `backtrail record` instead",
				line.path);
	}
	return NULL;
}

struct trail_error *target_read_mappings(pid_t tid, int memory, struct target_mappings *out)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/maps", tid);
	FILE *maps = fopen(path, "re");
	if (!maps)
		return error_system(errno, "can't read %s", path);
	struct trail_error *err = target_parse_mappings(maps, memory, out);
	fclose(maps);
	return err;
}
