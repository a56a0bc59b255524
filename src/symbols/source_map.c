#include "symbols/source_map.h"

#include <dwarf.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "symbols/inside.h"
#include "symbols/names.h"
#include "trail/search.h"

#define NESTING_MAX 256
#define AT_GNU_DISCRIMINATOR 0x2136 /* libdw has no name for it */

/* A C++ body with no linkage name. GCC gives none to what is local to its file. */
struct unlinked {
	const void *origin; /* the entry that all copies of its function share */
	uint32_t body;
};

struct mapper {
	struct source_map *map;
	const struct image *image;
	struct unlinked *unlinked;
	size_t unlinked_count, unlinked_capacity;
	size_t body_capacity, row_capacity;
	void *entries; /* a tree of the addresses of the functions so far */
	bool out_of_memory;

	/* Of the unit at hand. Its rows have addresses as linked until it is done. */
	size_t first_row;
	const char *folder;
	bool is_from_llvm, is_cpp;
	const char *last_file, *last_path;
};

static const char *string_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint32_t number_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number = 0;
	dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number);
	return (uint32_t)number;
}

/* Of a path from the root. */
static void drop_dots(char *path)
{
	char *end = path;
	for (const char *part = path; *part;) {
		size_t length = 1 + strcspn(part + 1, "/");
		if (length == 3 && strncmp(part, "/..", length) == 0) {
			while (end > path && *--end != '/')
				continue;
		} else if (length > 2 || (length == 2 && part[1] != '.')) {
			end = (char *)memmove(end, part, length) + length;
		}
		part += length;
	}
	*end = '\0';
}

static const char *path_of(struct mapper *mapper, const char *file)
{
	if (!file || file == mapper->last_file)
		return file ? mapper->last_path : NULL;
	/* Reproducible builds have a relative folder, which libdw has already put in front. */
	bool joins = file[0] != '/' && mapper->folder && mapper->folder[0] == '/';
	char *path = NULL;
	if (asprintf(&path, "%s%s%s", joins ? mapper->folder : "", joins ? "/" : "", file) < 0)
		path = NULL;
	if (path && path[0] == '/')
		drop_dots(path);
	mapper->last_file = file;
	mapper->last_path = name_intern(&mapper->map->texts, path);
	mapper->out_of_memory |= !mapper->last_path;
	return mapper->last_path;
}

/* libdw gives the rows in order of address. */
static void add_rows(struct mapper *mapper, Dwarf_Die *unit)
{
	struct source_map *map = mapper->map;
	Dwarf_Lines *lines = NULL;
	size_t count = 0;
	if (dwarf_getsrclines(unit, &lines, &count))
		return;
	if (!ARRAY_RESERVE(map->rows, mapper->row_capacity, map->row_count + count)) {
		mapper->out_of_memory = true;
		return;
	}
	for (size_t i = 0; i + 1 < count; i++) {
		Dwarf_Line *line = dwarf_onesrcline(lines, i);
		struct source_row row = {.body = SOURCE_MAP_NONE};
		bool is_end = false, is_statement = false;
		int number = 0;
		dwarf_lineendsequence(line, &is_end);
		dwarf_linebeginstatement(line, &is_statement);
		dwarf_lineno(line, &number);
		dwarf_linediscriminator(line, &row.discriminator);
		dwarf_lineaddr(line, &row.start);
		dwarf_lineaddr(dwarf_onesrcline(lines, i + 1), &row.end);
		if (is_end || number <= 0 || (row.start == row.end && !is_statement))
			continue;
		row.line = (uint32_t)number;
		row.file = path_of(mapper, dwarf_linesrc(line, NULL, NULL));
		if (row.file)
			map->rows[map->row_count++] = row;
	}
}

static void claim_rows(struct mapper *mapper, Dwarf_Die *die, uint32_t body)
{
	struct source_map *map = mapper->map;
	size_t first = mapper->first_row;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		size_t at = first + COUNT_LEADING(map->row_count - first,
						  map->rows[first + i].start < start);
		for (; at < map->row_count && map->rows[at].start < end; at++)
			map->rows[at].body = body;
	}
}

static int compare_entries(const void *left, const void *right)
{
	return COMPARE((uintptr_t)left, (uintptr_t)right);
}

/* Each unit that had a copy of an inline function describes the one copy that the linker kept. */
static bool is_first_at(struct mapper *mapper, uint64_t address)
{
	const void *key = (const void *)(uintptr_t)address;
	if (tfind(key, &mapper->entries, compare_entries))
		return false;
	mapper->out_of_memory |= !tsearch(key, &mapper->entries, compare_entries);
	return true;
}

/* dwarf_decl_file() refuses file 0, which DWARF 5 allows and clang uses. */
static const char *declaring_file(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Word index;
	Dwarf_Die unit;
	Dwarf_Files *files;
	if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), &index) ||
	    !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
	    dwarf_getsrcfiles(&unit, &files, NULL))
		return NULL;
	return dwarf_filesrc(files, index, NULL, NULL);
}

/* A lambda is artificial too, but someone wrote it. */
static bool is_implicit(Dwarf_Die *die)
{
	const char *name = string_of(die, DW_AT_name);
	return dwarf_hasattr_integrate(die, DW_AT_artificial) &&
	       dwarf_hasattr_integrate(die, DW_AT_object_pointer) && name &&
	       strncmp(name, "operator()", strlen("operator()")) != 0;
}

static void add_unlinked(struct mapper *mapper, Dwarf_Die *die, uint32_t body)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin = *die;
	dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin);
	if (ARRAY_RESERVE(mapper->unlinked, mapper->unlinked_capacity, mapper->unlinked_count + 1))
		mapper->unlinked[mapper->unlinked_count++] = (struct unlinked){origin.addr, body};
	else
		mapper->out_of_memory = true;
}

static uint32_t add_body(struct mapper *mapper, Dwarf_Die *die, uint32_t parent)
{
	struct source_map *map = mapper->map;
	struct source_body body = {.parent = parent, .is_from_llvm = mapper->is_from_llvm};
	Dwarf_Addr base, entry, end;
	/* Linkers move the code that they discard to address 0 or 1. */
	if ((dwarf_entrypc(die, &entry) && dwarf_ranges(die, 0, &base, &entry, &end) <= 0) ||
	    entry <= 1 || !image_offset_of(mapper->image, entry, &body.entry) ||
	    (parent == SOURCE_MAP_NONE && !is_first_at(mapper, entry)))
		return SOURCE_MAP_NONE;
	if (!ARRAY_RESERVE(map->bodies, mapper->body_capacity, map->body_count + 1)) {
		mapper->out_of_memory = true;
		return SOURCE_MAP_NONE;
	}
	body.name = string_of(die, DW_AT_linkage_name) ?: string_of(die, DW_AT_MIPS_linkage_name);
	if (!body.name && mapper->is_cpp)
		add_unlinked(mapper, die, (uint32_t)map->body_count);
	body.name = body.name ?: string_of(die, DW_AT_name);
	body.is_implicit = mapper->is_cpp && is_implicit(die);
	body.name = body.name && *body.name ? body.name : "[unknown]";
	body.file = path_of(mapper, declaring_file(die));
	body.line = number_of(die, DW_AT_decl_line);
	body.call_line = number_of(die, DW_AT_call_line);
	body.call_discriminator = number_of(die, AT_GNU_DISCRIMINATOR);
	map->bodies[map->body_count] = body;
	claim_rows(mapper, die, (uint32_t)map->body_count);
	return (uint32_t)map->body_count++;
}

static void add_bodies(struct mapper *mapper, Dwarf_Die *scope, uint32_t outer, unsigned nesting)
{
	Dwarf_Die die;
	if (nesting > NESTING_MAX || dwarf_child(scope, &die))
		return;
	do {
		uint32_t body = outer;
		switch (dwarf_tag(&die)) {
		case DW_TAG_subprogram:
			body = add_body(mapper, &die, SOURCE_MAP_NONE);
			break;
		case DW_TAG_inlined_subroutine:
			body = outer == SOURCE_MAP_NONE ? outer : add_body(mapper, &die, outer);
			break;
		case DW_TAG_lexical_block:
		case DW_TAG_namespace:
		case DW_TAG_module:
		case DW_TAG_class_type:
		case DW_TAG_structure_type:
		case DW_TAG_union_type:
			break;
		default:
			continue;
		}
		add_bodies(mapper, &die, body, nesting + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static int compare_rows(const void *left, const void *right)
{
	const struct source_row *a = left, *b = right;
	if (a->body != b->body)
		return COMPARE(a->body, b->body);
	if (a->file != b->file)
		return strcmp(a->file, b->file);
	if (a->line != b->line)
		return COMPARE(a->line, b->line);
	return a->discriminator != b->discriminator ? COMPARE(a->discriminator, b->discriminator)
						    : COMPARE(a->start, b->start);
}

static void add_unit(struct mapper *mapper, Dwarf_Die *unit, Dwarf_Die *contents)
{
	struct source_map *map = mapper->map;
	const char *producer = string_of(contents, DW_AT_producer);
	mapper->first_row = map->row_count;
	mapper->folder = string_of(unit, DW_AT_comp_dir);
	mapper->is_from_llvm = producer && strstr(producer, "clang");
	mapper->is_cpp = producer && (mapper->is_from_llvm || strstr(producer, "C++"));
	mapper->last_file = NULL;
	add_rows(mapper, unit);
	add_bodies(mapper, contents, SOURCE_MAP_NONE, 0);

	size_t kept = mapper->first_row;
	for (size_t i = kept; i < map->row_count; i++) {
		struct source_row row = map->rows[i];
		uint64_t size = row.end - row.start;
		if (row.body == SOURCE_MAP_NONE ||
		    !image_offset_of(mapper->image, row.start, &row.start))
			continue;
		row.end = row.start + size;
		map->rows[kept++] = row;
	}
	map->row_count = kept;
	if (kept > mapper->first_row)
		qsort(map->rows + mapper->first_row, kept - mapper->first_row, sizeof(*map->rows),
		      compare_rows);
}

static int compare_unlinked(const void *left, const void *right)
{
	const struct unlinked *a = left, *b = right;
	return a->origin != b->origin ? COMPARE((uintptr_t)a->origin, (uintptr_t)b->origin)
				      : COMPARE(a->body, b->body);
}

/* The mangled symbol of a copy that stands alone, less any ending such as ".isra.0"; or NULL. */
static const char *symbol_of(struct mapper *mapper, struct symbols *symbols, uint32_t module,
			     const struct source_body *body)
{
	if (body->parent != SOURCE_MAP_NONE)
		return NULL;
	const struct symbol_function *function =
		symbols_function(symbols, module, body->entry, NULL);
	const char *name = function->linkage_name;
	if (function->start != body->entry || strncmp(name, "_Z", 2) != 0)
		return NULL;
	name = name_intern(&mapper->map->texts, strndup(name, strcspn(name, ".")));
	mapper->out_of_memory |= !name;
	return name;
}

static void name_unlinked(struct mapper *mapper, struct symbols *symbols, uint32_t module)
{
	struct unlinked *all = mapper->unlinked;
	qsort(all, mapper->unlinked_count, sizeof(*all), compare_unlinked);
	for (size_t first = 0, end = 0; first < mapper->unlinked_count; first = end) {
		const char *name = NULL;
		for (; end < mapper->unlinked_count && all[end].origin == all[first].origin; end++)
			name = name
				       ?: symbol_of(mapper, symbols, module,
						    &mapper->map->bodies[all[end].body]);
		for (size_t i = first; name && i < end; i++)
			mapper->map->bodies[all[i].body].name = name;
	}
}

static void keep_key(void *key)
{
	(void)key;
}

struct trail_error *source_map_make(struct symbols *symbols, uint32_t module,
				    struct source_map *out)
{
	struct mapper mapper = {out, .image = symbols_lock_image(symbols, module)};
	symbols_unlock(symbols, module);
	uint64_t address, offset = mapper.image->segment_count ? mapper.image->segments->offset : 0;
	struct source *source = symbols_lock_source(symbols, module, offset, &address);
	Dwarf_CU *unit = NULL;
	Dwarf_Die die, split;
	uint8_t type;
	while (source && !mapper.out_of_memory &&
	       dwarf_get_units(source_dwarf(source), unit, &unit, NULL, &type, &die, &split) == 0)
		if (type == DW_UT_compile || type == DW_UT_skeleton)
			add_unit(&mapper, &die,
				 type == DW_UT_skeleton && split.addr ? &split : &die);
	symbols_unlock(symbols, module);
	if (mapper.unlinked && !mapper.out_of_memory)
		name_unlinked(&mapper, symbols, module);
	free(mapper.unlinked);
	tdestroy(mapper.entries, keep_key);
	return mapper.out_of_memory ? error_no_memory() : NULL;
}

void source_map_release(struct source_map *map)
{
	free(map->bodies);
	free(map->rows);
	name_pool_release(&map->texts);
}
