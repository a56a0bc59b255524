/* PE32 and PE32+ files: their code sections, and their exports as the names of functions. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "hardware/binary_layout.h"
#include "trail/search.h"

enum {
	DOS_HEADER_POINTER = 0x3c,
	COFF_MACHINE = 4,
	COFF_SECTION_COUNT = 6,
	COFF_OPTIONAL_SIZE = 20,
	COFF_BYTES = 24,
	MACHINE_AMD64 = 0x8664,
	MAGIC_32 = 0x10b,
	MAGIC_64 = 0x20b,
	DIRECTORY_EXPORTS = 0,
	DIRECTORY_UNWIND = 3,
	SECTION_BYTES = 40,
	SECTIONS_MAX = 1024,
	SECTION_EXECUTABLE = 0x20000000,
	EXPORT_ORDINAL_BASE = 16,
	EXPORT_ADDRESS_COUNT = 20,
	EXPORT_NAME_COUNT = 24,
	EXPORT_ADDRESSES = 28,
	EXPORT_NAMES = 32,
	EXPORT_NAME_ORDINALS = 36,
	EXPORTS_MAX = 1 << 16, /* ordinals have 16 bits */
	UNWIND_ENTRY_BYTES = 12,
};

struct pe {
	struct bytes_in file;
	uint64_t base;
	bool is_amd64;
	uint64_t directories; /* offsets in the file */
	uint64_t sections;
	uint64_t directory_count;
	uint64_t section_count;
};

/* Addresses are relative to the base. */
struct section {
	uint64_t address;
	uint64_t offset;
	uint64_t size;
	bool is_code;
};

struct directory {
	uint64_t address;
	uint64_t size;
};

struct pe_export {
	uint64_t address;
	const char *name; /* NULL if it has only an ordinal */
	char ordinal[24];
};

/* 0 outside the file. */
static uint64_t number_at(struct bytes_in file, uint64_t offset, size_t size)
{
	return offset < file.left && size <= file.left - offset ? load_le(file.next + offset, size)
								: 0;
}

bool pe_recognise(struct bytes_in file)
{
	return number_at(file, 0, 2) == ('M' | 'Z' << 8) &&
	       number_at(file, number_at(file, DOS_HEADER_POINTER, 4), 4) == ('P' | 'E' << 8);
}

static bool read_headers(struct bytes_in file, struct pe *out)
{
	uint64_t coff = number_at(file, DOS_HEADER_POINTER, 4);
	uint64_t optional = coff + COFF_BYTES;
	uint64_t magic = number_at(file, optional, 2);
	bool wide = magic == MAGIC_64;
	*out = (struct pe){
		.file = file,
		.base = wide ? number_at(file, optional + 24, 8)
			     : number_at(file, optional + 28, 4),
		.is_amd64 = number_at(file, coff + COFF_MACHINE, 2) == MACHINE_AMD64,
		.directories = optional + (wide ? 112 : 96),
		.sections = optional + number_at(file, coff + COFF_OPTIONAL_SIZE, 2),
		.section_count = number_at(file, coff + COFF_SECTION_COUNT, 2),
	};
	out->directory_count = number_at(file, out->directories - 4, 4);
	return (wide || magic == MAGIC_32) && out->section_count <= SECTIONS_MAX &&
	       out->sections + out->section_count * SECTION_BYTES <= file.left;
}

static struct section section_at(const struct pe *pe, uint64_t index)
{
	uint64_t header = pe->sections + index * SECTION_BYTES;
	uint64_t loaded = number_at(pe->file, header + 8, 4);
	uint64_t stored = number_at(pe->file, header + 16, 4);
	return (struct section){
		.address = number_at(pe->file, header + 12, 4),
		.offset = number_at(pe->file, header + 20, 4),
		.size = loaded ? MIN(loaded, stored) : stored,
		.is_code = number_at(pe->file, header + 36, 4) & SECTION_EXECUTABLE,
	};
}

/* The rest of the section from that address. Its size is 0 if there is none. */
static struct section section_from(const struct pe *pe, uint64_t address)
{
	for (uint64_t i = 0; i < pe->section_count; i++) {
		struct section section = section_at(pe, i);
		uint64_t into = address - section.address;
		if (into < section.size)
			return (struct section){address, section.offset + into, section.size - into,
						section.is_code};
	}
	return (struct section){0};
}

static struct bytes_in bytes_from(const struct pe *pe, uint64_t address)
{
	struct section rest = section_from(pe, address);
	if (rest.offset >= pe->file.left)
		return (struct bytes_in){0};
	return (struct bytes_in){pe->file.next + rest.offset,
				 MIN(rest.size, pe->file.left - rest.offset), false};
}

static struct directory directory_at(const struct pe *pe, uint64_t index)
{
	if (index >= pe->directory_count)
		return (struct directory){0};
	return (struct directory){number_at(pe->file, pe->directories + 8 * index, 4),
				  number_at(pe->file, pe->directories + 8 * index + 4, 4)};
}

struct trail_error *pe_read_layout(struct bytes_in file, struct binary_layout *layout)
{
	struct pe pe;
	if (!read_headers(file, &pe))
		return error_new(TRAIL_ERROR_CORRUPT,
				 "its PE headers are damaged, or list over %d sections",
				 SECTIONS_MAX);
	layout->base = pe.base;
	for (uint64_t i = 0; i < pe.section_count; i++) {
		struct section section = section_at(&pe, i);
		struct binary_segment segment = {pe.base + section.address, section.offset,
						 section.size};
		if (section.is_code)
			put_bytes(&layout->segments, &segment, sizeof(segment));
	}
	return NULL;
}

/* Fills `exports` by ordinal. A forwarder, which points into the directory, gets the address 0. */
static size_t list_exports(const struct pe *pe, struct pe_export *exports)
{
	struct directory directory = directory_at(pe, DIRECTORY_EXPORTS);
	struct bytes_in table = bytes_from(pe, directory.address);
	struct bytes_in addresses = bytes_from(pe, number_at(table, EXPORT_ADDRESSES, 4));
	struct bytes_in names = bytes_from(pe, number_at(table, EXPORT_NAMES, 4));
	struct bytes_in ordinals = bytes_from(pe, number_at(table, EXPORT_NAME_ORDINALS, 4));
	size_t count = MIN(number_at(table, EXPORT_ADDRESS_COUNT, 4), EXPORTS_MAX);
	count = MIN(count, addresses.left / 4);
	for (size_t i = 0; i < count; i++) {
		uint64_t address = number_at(addresses, 4 * i, 4);
		exports[i].address = address - directory.address < directory.size ? 0 : address;
		snprintf(exports[i].ordinal, sizeof(exports[i].ordinal), "ordinal_%zu",
			 number_at(table, EXPORT_ORDINAL_BASE, 4) + i);
	}

	size_t name_count = MIN(number_at(table, EXPORT_NAME_COUNT, 4), EXPORTS_MAX);
	for (size_t i = 0; i < MIN(name_count, names.left / 4); i++) {
		uint64_t ordinal = number_at(ordinals, 2 * i, 2);
		struct bytes_in name = bytes_from(pe, number_at(names, 4 * i, 4));
		if (ordinal < count && !exports[ordinal].name && name.left && *name.next &&
		    memchr(name.next, 0, MIN(name.left, CODE_NAME_BYTES_MAX)))
			exports[ordinal].name = (const char *)name.next;
	}
	return count;
}

/* Of aliases, one with a name comes first. */
static int compare_exports(const void *left, const void *right)
{
	const struct pe_export *a = left;
	const struct pe_export *b = right;
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	return a->name && b->name ? strcmp(a->name, b->name) : COMPARE(!a->name, !b->name);
}

/* Exports have no sizes, but x86-64 files list all functions but leaves for the unwinder. */
static uint64_t unwind_bound(const struct pe *pe, uint64_t address)
{
	struct directory directory = directory_at(pe, DIRECTORY_UNWIND);
	struct bytes_in table = bytes_from(pe, directory.address);
	size_t count = pe->is_amd64 ? MIN(directory.size, table.left) / UNWIND_ENTRY_BYTES : 0;
	size_t next = COUNT_LEADING(count, number_at(table, i * UNWIND_ENTRY_BYTES, 4) <= address);
	uint64_t bound = next < count ? number_at(table, next * UNWIND_ENTRY_BYTES, 4) : 0;
	return bound > address ? bound : UINT64_MAX;
}

struct trail_error *pe_write_exports(struct bytes_in file, struct trail_writer *writer,
				     uint32_t module)
{
	struct pe pe;
	if (!read_headers(file, &pe) || !directory_at(&pe, DIRECTORY_EXPORTS).size)
		return NULL;
	AUTO_FREE struct pe_export *exports = calloc(EXPORTS_MAX, sizeof(*exports));
	AUTO_FREE struct code_name *names = calloc(EXPORTS_MAX, sizeof(*names));
	if (!exports || !names)
		return error_no_memory();
	size_t count = list_exports(&pe, exports);
	qsort(exports, count, sizeof(*exports), compare_exports);

	size_t named = 0;
	for (size_t i = 0, next = 0; i < count; i = next) {
		const struct pe_export *export = &exports[i];
		while (next < count && exports[next].address == export->address)
			next++;
		struct section rest = section_from(&pe, export->address);
		uint64_t end = MIN(next < count ? exports[next].address : UINT64_MAX,
				   unwind_bound(&pe, export->address));
		if (export->address && rest.is_code)
			names[named++] = (struct code_name){
				rest.offset, MIN(rest.size, end - export->address),
				export->name ? export->name : export->ordinal};
	}
	return writer_add_names(writer, module, names, named);
}
