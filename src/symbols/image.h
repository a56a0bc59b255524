/* The ELF files that describe a recorded module. Each was checked to be the one that ran, or its
 * debug file. They are looked for only in the trail and on this machine. */
#ifndef SYMBOLS_IMAGE_H
#define SYMBOLS_IMAGE_H

#include <backtrail/code.h>
#include <gelf.h>
#include <stdbool.h>

#include "base/error.h"
#include "trail/attachment.h"

struct image_segment {
	uint64_t offset;
	uint64_t address; /* as linked */
	uint64_t size;
	bool is_code;
};

/* At least one of `binary` and `debug` is set, unless `is_not_elf`. */
struct image {
	Elf *binary;
	Elf *debug;
	char *memory; /* behind `binary`, for the vDSO or a file from the trail */
	char *debug_memory;
	const struct trail *trail; /* may be NULL */
	uint32_t module;
	struct image_segment *segments;
	size_t segment_count;
	bool is_not_elf; /* a PE file, a dump of memory, or code with only names */
};

/* Whether the file lies outside the folders that the system's packages fill. */
bool image_is_users_own(const char *path);

/* Gives the size of this process's vDSO, or 0, and sets the module's build id. */
size_t image_own_vdso(const void **bytes, struct trail_module *module);

/* Fills in what identifies the ELF file at `path`, which `*out` borrows. */
struct trail_error *image_describe(const char *path, struct trail_module *out);

/* Sets the build id if these first bytes of a file hold it. False unless they are an ELF file's. */
bool image_describe_start(void *bytes, size_t size, struct trail_module *out);

/* The error says why neither file can be used. */
struct trail_error *image_open(const struct trail_module *module, struct image *out);

/* The same, preferring what the trail carries. */
struct trail_error *image_open_in(const struct trail *trail, const struct trail_module *module,
				  struct image *out);

/* Leaves both results alone if the trail has no such ELF file. Free `*memory` after `*out` ends. */
struct trail_error *image_open_attached(const struct image *image, enum attachment_role role,
					Elf **out, char **memory);

/* Accepts a zeroed image. */
void image_close(struct image *image);

/* Opens the file with this build id, from the debug folders or else at `path`. May give NULL. */
Elf *image_find_by_build_id(const uint8_t *build_id, size_t size, const char *path);

/* These return false outside the loaded parts of the file. */
bool image_offset_of(const struct image *image, uint64_t address, uint64_t *offset);
bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address);

/* NULL if the section is missing or has no bytes in this file. `elf` may be NULL. */
Elf_Scn *image_section(Elf *elf, const char *name, GElf_Shdr *header);

#endif
