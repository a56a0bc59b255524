#include "symbols/source.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <search.h>

#include "base/array.h"

enum {
	NESTING_MAX = 64
};

struct unit_range {
	uint64_t start;
	uint64_t end;
	Dwarf_Die unit;
};

struct source {
	Dwarf *dwarf;
	Elf *shared_elf; /* what dwz factored out of several debug files */
	char *shared_memory;
	Dwarf *shared;
	struct unit_range *ranges; /* our own, since clang writes no .debug_aranges */
	size_t range_count;
	Dwarf_Die last_function; /* the next question is usually about the same one */
	void *entries;		 /* a tree of struct known_entry */
	void *typed_unit;	 /* the latest that was found to have types */
};

struct known_entry {
	uint64_t address;
	Dwarf_Die function; /* zeroed if none starts there */
};

static int compare_ranges(const void *left, const void *right)
{
	return COMPARE(((const struct unit_range *)left)->start,
		       ((const struct unit_range *)right)->start);
}

static struct trail_error *index_units(struct source *source)
{
	size_t capacity = 0;
	struct unit_range range;
	Dwarf_CU *unit = NULL;
	while (dwarf_get_units(source->dwarf, unit, &unit, NULL, NULL, &range.unit, NULL) == 0) {
		Dwarf_Addr base;
		ptrdiff_t next = 0;
		while (range.unit.addr && (next = dwarf_ranges(&range.unit, next, &base,
							       &range.start, &range.end)) > 0) {
			/* Linkers move the code that they discard to address 0 or 1. */
			if (range.start <= 1 || range.start >= range.end)
				continue;
			if (!ARRAY_RESERVE(source->ranges, capacity, source->range_count + 1))
				return error_no_memory();
			source->ranges[source->range_count++] = range;
		}
	}
	if (source->range_count)
		qsort(source->ranges, source->range_count, sizeof(range), compare_ranges);
	return NULL;
}

/* libdw would look for this file itself, but would not check its build id. */
static struct trail_error *attach_shared_file(struct source *source, const struct image *image)
{
	const char *path = NULL;
	const void *build_id = NULL;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(source->dwarf, &path, &build_id);
	if (size <= 0)
		return NULL;
	trail_error_destroy(image_open_attached(image, ATTACHMENT_SHARED_DEBUG, &source->shared_elf,
						&source->shared_memory));
	if (!source->shared_elf)
		source->shared_elf = image_find_by_build_id(build_id, (size_t)size, path);
	if (source->shared_elf)
		source->shared = dwarf_begin_elf(source->shared_elf, DWARF_C_READ, NULL);
	if (!source->shared)
		return error_new(TRAIL_ERROR_SYSTEM, "%s is missing or has changed", path);
	dwarf_setalt(source->dwarf, source->shared);
	return NULL;
}

static bool has_dwarf(Elf *elf)
{
	GElf_Shdr header;
	return image_section(elf, ".debug_info", &header) ||
	       image_section(elf, ".zdebug_info", &header);
}

struct trail_error *source_open(const struct image *image, struct source **out)
{
	Elf *elf = has_dwarf(image->debug) ? image->debug : image->binary;
	if (!has_dwarf(elf)) {
		*out = NULL;
		return NULL;
	}
	struct source *source = calloc(1, sizeof(*source));
	if (!source)
		return error_no_memory();

	source->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	struct trail_error *error =
		source->dwarf ? attach_shared_file(source, image)
			      : error_new(TRAIL_ERROR_UNSUPPORTED, "%s", dwarf_errmsg(-1));
	if (!error)
		error = index_units(source);
	if (error)
		source_close(source);
	else
		*out = source;
	return error;
}

void source_close(struct source *source)
{
	if (!source)
		return;
	dwarf_end(source->dwarf);
	dwarf_end(source->shared);
	elf_end(source->shared_elf);
	free(source->shared_memory);
	free(source->ranges);
	tdestroy(source->entries, free);
	free(source);
}

Dwarf *source_dwarf(const struct source *source)
{
	return source->dwarf;
}

Elf *source_shared_file(const struct source *source)
{
	return source->shared_elf;
}

static int compare_address_to_range(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct unit_range *range = item;
	return address < range->start ? -1 : address >= range->end;
}

static Dwarf_Die *unit_at(struct source *source, uint64_t address)
{
	if (source->range_count == 0)
		return NULL;
	struct unit_range *range = bsearch(&address, source->ranges, source->range_count,
					   sizeof(*range), compare_address_to_range);
	return range ? &range->unit : NULL;
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool number_of(Dwarf_Die *die, unsigned name, Dwarf_Word *out)
{
	Dwarf_Attribute attribute;
	return dwarf_formudata(dwarf_attr(die, name, &attribute), out) == 0;
}

bool source_line(struct source *source, uint64_t address, struct source_scope *out)
{
	Dwarf_Die *unit = unit_at(source, address);
	Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address) : NULL;
	const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
	int line = 0;
	if (!file || dwarf_lineno(row, &line) || line <= 0)
		return false;
	out->file = file;
	out->folder = string_of(unit, DW_AT_comp_dir);
	out->line = (uint32_t)line;
	return true;
}

static bool may_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
	       tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block;
}

static bool find_function(Dwarf_Die *parent, uint64_t address, unsigned nesting, Dwarf_Die *out)
{
	Dwarf_Die die;
	if (nesting > NESTING_MAX || dwarf_child(parent, &die))
		return false;
	do {
		int tag = dwarf_tag(&die);
		if (tag == DW_TAG_subprogram && dwarf_haspc(&die, address) == 1) {
			*out = die;
			return true;
		}
		if (may_hold_functions(tag) && find_function(&die, address, nesting + 1, out))
			return true;
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

static bool function_at(struct source *source, Dwarf_Die *unit, uint64_t address)
{
	if (source->last_function.addr && dwarf_haspc(&source->last_function, address) == 1)
		return true;
	uint8_t type = 0;
	Dwarf_Die split = {0};
	dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
	return find_function(type == DW_UT_skeleton && split.addr ? &split : unit, address, 0,
			     &source->last_function);
}

static int compare_entries(const void *left, const void *right)
{
	return COMPARE(((const struct known_entry *)left)->address,
		       ((const struct known_entry *)right)->address);
}

/* One with a cold part has no entry address, but lists its main range first. */
static bool starts_at(Dwarf_Die *function, uint64_t address)
{
	Dwarf_Addr base, start, end;
	return (dwarf_entrypc(function, &start) == 0 ||
		dwarf_ranges(function, 0, &base, &start, &end) > 0) &&
	       start == address;
}

bool source_function(struct source *source, uint64_t address, Dwarf_Die *out)
{
	struct known_entry entry = {.address = address};
	struct known_entry **known = tfind(&entry, &source->entries, compare_entries);
	if (known) {
		*out = (*known)->function;
		return out->addr;
	}
	Dwarf_Die *unit = unit_at(source, address);
	if (unit && function_at(source, unit, address) &&
	    starts_at(&source->last_function, address))
		entry.function = source->last_function;
	struct known_entry *kept = malloc(sizeof(*kept));
	if (kept)
		*kept = entry;
	if (kept && !tsearch(kept, &source->entries, compare_entries))
		free(kept);
	*out = entry.function;
	return out->addr;
}

bool source_has_types(struct source *source, Dwarf_Die *unit)
{
	Dwarf_Die die;
	for (int end = dwarf_child(unit, &die); !end && source->typed_unit != unit->addr;
	     end = dwarf_siblingof(&die, &die))
		if (dwarf_tag(&die) == DW_TAG_base_type || dwarf_tag(&die) == DW_TAG_pointer_type ||
		    dwarf_hasattr(&die, DW_AT_type) || dwarf_hasattr(&die, DW_AT_prototyped))
			source->typed_unit = unit->addr;
	return source->typed_unit == unit->addr;
}

/* Moves `*scope` to its block or inlined call that holds the address. */
static bool descend(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die die;
	if (dwarf_child(scope, &die))
		return false;
	do {
		int tag = dwarf_tag(&die);
		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(&die, address) == 1) {
			*scope = die;
			return true;
		}
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

static const char *function_name(Dwarf_Die *die)
{
	const char *name = string_of(die, DW_AT_linkage_name);
	if (!name)
		name = string_of(die, DW_AT_MIPS_linkage_name);
	/* In C, a linkage name is only an internal alias. */
	return name && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R')
		       ? name
		       : string_of(die, DW_AT_name);
}

static struct source_scope call_site(Dwarf_Die *unit, Dwarf_Die *call)
{
	struct source_scope scope = {.folder = string_of(unit, DW_AT_comp_dir)};
	Dwarf_Word file = 0;
	Dwarf_Word line = 0;
	Dwarf_Files *files = NULL;
	if (number_of(call, DW_AT_call_file, &file) && number_of(call, DW_AT_call_line, &line) &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0) {
		scope.file = dwarf_filesrc(files, file, NULL, NULL);
		scope.line = (uint32_t)line;
	}
	return scope;
}

size_t source_scopes(struct source *source, uint64_t address,
		     struct source_scope scopes[SOURCE_SCOPES_MAX])
{
	Dwarf_Die calls[SOURCE_SCOPES_MAX];
	size_t depth = 0;
	Dwarf_Die *unit = unit_at(source, address);
	if (unit && function_at(source, unit, address)) {
		Dwarf_Die scope = source->last_function;
		while (depth < SOURCE_SCOPES_MAX - 1 && descend(&scope, address)) {
			if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
				calls[depth++] = scope;
		}
	}

	scopes[0] = (struct source_scope){0};
	source_line(source, address, &scopes[0]);
	for (size_t i = 0; i < depth; i++) {
		Dwarf_Die *call = &calls[depth - 1 - i];
		scopes[i].name = function_name(call);
		scopes[i + 1] = call_site(unit, call);
	}
	return depth + 1;
}
