#include "symbols/variables.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "symbols/inside.h"
#include "symbols/loaded.h"
#include "symbols/names.h"

enum {
	LISTED_MAX = 5,
	NEAR_NAME_MAX = 64,
};

struct candidate {
	struct variable variable;
	const char *source; /* of a static one; otherwise "" */
	bool is_global;
	size_t distance; /* from the name that was asked for */
};

struct search {
	const char *name;
	const char *scope; /* may be NULL */
	uint64_t address;
	const char *module_name;
	void (*see)(struct search *search, struct candidate *candidate);
	struct candidate found[LISTED_MAX];
	size_t count; /* may exceed LISTED_MAX */
	bool is_done;
};

static void walk_table(struct search *search, Elf *elf, const char *table, uint32_t module,
		       uint64_t bias)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(image_section(elf, table, &header), NULL);
	const char *source = "";
	GElf_Sym symbol;
	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
		unsigned type = GELF_ST_TYPE(symbol.st_info);
		if (name && type == STT_FILE)
			source = text_base_name(name);
		if (!name || (type != STT_OBJECT && type != STT_TLS) || !symbol.st_size ||
		    symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS)
			continue;
		bool is_global = GELF_ST_BIND(symbol.st_info) != STB_LOCAL;
		struct candidate candidate = {
			.variable = {name, module, symbol.st_value, symbol.st_size,
				     symbol.st_value + bias, type == STT_TLS, 0},
			.source = is_global ? "" : source,
			.is_global = is_global,
		};
		search->see(search, &candidate);
	}
}

/* Returns false if the module's files are not at hand. */
static bool find_bias(const struct image *image, const struct loaded_module *loaded, uint64_t *out)
{
	/* The mapping starts on a page, which may lie before its segment, and in the one before. */
	for (size_t i = 0; i < image->segment_count; i++) {
		const struct image_segment *segment = &image->segments[i];
		if (segment->is_code && segment->offset < loaded->offset + loaded->size &&
		    loaded->offset < segment->offset + segment->size) {
			*out = loaded->address - loaded->offset + segment->offset -
			       segment->address;
			return true;
		}
	}
	return false;
}

/* Stops after the first module that finishes the search. */
static void walk_modules(struct symbols *symbols, const struct loaded_modules *loaded,
			 struct search *search)
{
	for (size_t i = 0; i < loaded->count && !search->is_done; i++) {
		uint32_t module = loaded->items[i].module;
		const struct image *image = symbols_lock_image(symbols, module);
		uint64_t bias = 0;
		search->module_name = symbols_module_name(symbols, module);
		if (find_bias(image, &loaded->items[i], &bias)) {
			walk_table(search, image->debug, ".symtab", module, bias);
			walk_table(search, image->binary, ".symtab", module, bias);
			walk_table(search, image->binary, ".dynsym", module, bias);
		}
		symbols_unlock(symbols, module);
	}
}

static bool is_listed(const struct search *search, const struct candidate *candidate)
{
	for (size_t i = 0; i < search->count && i < LISTED_MAX; i++)
		if (search->found[i].variable.address == candidate->variable.address)
			return true;
	return false;
}

/* Clang writes a function's static as `FUNCTION.NAME`, and GCC as `NAME.NUMBER`. */
static bool is_named(const char *symbol, const char *name)
{
	const char *dot = strchr(symbol, '.');
	return symbol_matches(symbol, name) || (dot && strcmp(dot + 1, name) == 0);
}

static void see_named(struct search *search, struct candidate *candidate)
{
	const char *symbol = candidate->variable.symbol;
	if ((search->scope && strcmp(search->scope, candidate->source) != 0 &&
	     strcmp(search->scope, search->module_name) != 0) ||
	    !is_named(symbol, search->name))
		return;
	/* A global of just that name beats the others, which can be asked for by their file. */
	candidate->distance = !candidate->is_global || strcspn(symbol, "@") != strlen(search->name);
	if (search->count && candidate->distance < search->found[0].distance)
		search->count = 0;
	if ((search->count && candidate->distance > search->found[0].distance) ||
	    is_listed(search, candidate))
		return;
	if (search->count < LISTED_MAX)
		search->found[search->count] = *candidate;
	search->count++;
	search->is_done = true;
}

static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t row[NEAR_NAME_MAX + 1];
	for (size_t j = 0; j <= b_length; j++)
		row[j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t diagonal = row[0];
		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			size_t replaced = diagonal + (a[i - 1] != b[j - 1]);
			size_t skipped = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
			diagonal = row[j];
			row[j] = replaced < skipped ? replaced : skipped;
		}
	}
	return row[b_length];
}

/* Keeps the nearest, in order. */
static void see_near(struct search *search, struct candidate *candidate)
{
	const char *symbol = candidate->variable.symbol;
	AUTO_FREE char *demangled =
		strncmp(symbol, "_Z", 2) == 0 ? name_demangled(symbol, "") : NULL;
	const char *last_colon = demangled ? strrchr(demangled, ':') : NULL;
	if (demangled)
		symbol = last_colon && !strchr(search->name, ':') ? last_colon + 1 : demangled;
	size_t length = strcspn(symbol, "@.");
	size_t typed = strlen(search->name);
	size_t allowed = 1 + typed / 4;
	if (length > NEAR_NAME_MAX || typed > NEAR_NAME_MAX || is_listed(search, candidate))
		return;
	candidate->distance = edit_distance(symbol, length, search->name, typed);
	if (candidate->distance > allowed && (typed < 4 || !strcasestr(symbol, search->name)))
		return;

	size_t at = search->count < LISTED_MAX ? search->count++ : LISTED_MAX;
	for (; at > 0 && search->found[at - 1].distance > candidate->distance; at--)
		if (at < LISTED_MAX)
			search->found[at] = search->found[at - 1];
	if (at < LISTED_MAX)
		search->found[at] = *candidate;
}

static void see_holder(struct search *search, struct candidate *candidate)
{
	const struct variable *variable = &candidate->variable;
	if (search->is_done || variable->is_thread_local ||
	    search->address - variable->address >= variable->size)
		return;
	search->found[0] = *candidate;
	search->is_done = true;
}

static struct trail_error *not_one(const struct search *search, const char *typed, bool is_unknown)
{
	AUTO_FREE char *list = NULL;
	size_t size = 0;
	FILE *text = open_memstream(&list, &size);
	if (!text)
		return error_no_memory();
	for (size_t i = 0; i < search->count && i < LISTED_MAX; i++) {
		const struct candidate *candidate = &search->found[i];
		const char *source = is_unknown ? "" : candidate->source;
		AUTO_FREE char *name = name_demangled(candidate->variable.symbol, "");
		fprintf(text, "%s%s%s%s", i ? ", " : "", source, *source ? ":" : "",
			name ? name : "");
	}
	if (fclose(text))
		return error_no_memory();
	if (!is_unknown)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "several variables are named '%s'; choose from %s%s", typed, list,
				 search->count > LISTED_MAX ? " and more" : "");
	return error_new(
		TRAIL_ERROR_ARGUMENT,
		"no module that is loaded there has a global or static variable '%s'; %s%s", typed,
		size ? "near names: " : "a stripped file has only exported names", list);
}

/* The program's block ends at the thread pointer, as the x86-64 TLS ABI lays down. */
static bool place_in_program(Elf *elf, struct variable *variable)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_TLS)
			continue;
		uint64_t alignment = segment.p_align ? segment.p_align : 1;
		uint64_t padding = (0 - segment.p_vaddr - segment.p_memsz) % alignment;
		variable->address = variable->linked - segment.p_memsz - padding;
		return true;
	}
	return false;
}

/* A library's block has a fixed place only if the loader writes that into its GOT. */
static bool place_in_library(Elf *elf, struct variable *variable)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(image_section(elf, ".rela.dyn", &header), NULL);
	GElf_Rela relocation;
	for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
		if (relocation.r_info != GELF_R_INFO(0, R_X86_64_TPOFF64))
			continue;
		variable->tls_slot = variable->address - variable->linked + relocation.r_offset;
		variable->address = variable->linked - (uint64_t)relocation.r_addend;
		return true;
	}
	return false;
}

static bool is_program(Elf *elf)
{
	GElf_Ehdr file;
	GElf_Shdr header;
	GElf_Dyn entry;
	Elf_Data *data = elf_getdata(image_section(elf, ".dynamic", &header), NULL);
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_PIE))
			return true;
	return gelf_getehdr(elf, &file) && file.e_type == ET_EXEC;
}

static struct trail_error *place_thread_local(struct symbols *symbols, struct variable *variable)
{
	Elf *elf = symbols_lock_image(symbols, variable->module)->binary;
	bool is_placed = elf && (is_program(elf) ? place_in_program(elf, variable)
						 : place_in_library(elf, variable));
	symbols_unlock(symbols, variable->module);
	return is_placed ? NULL
			 : error_new(TRAIL_ERROR_UNSUPPORTED,
				     "'%s' is thread-local, and %s places it at run time; give its "
				     "address",
				     variable->symbol,
				     symbols_module_name(symbols, variable->module));
}

/* The first colon that is not half of a "::". */
static char *scope_end(char *name)
{
	char *colon = strchr(name, ':');
	return colon && colon[1] != ':' ? colon : NULL;
}

struct trail_error *variable_find(struct symbols *symbols, struct trail_position at,
				  const char *name, struct variable *out)
{
	AUTO_FREE char *parts = strdup(name);
	if (!parts)
		return error_no_memory();
	struct loaded_modules loaded = {0};
	struct trail_error *err = loaded_modules_at(symbols_trail(symbols), at, &loaded);
	if (err)
		return err;

	struct search search = {.name = parts, .see = see_named};
	char *colon = scope_end(parts);
	if (colon) {
		*colon = '\0';
		search.scope = text_base_name(parts);
		search.name = colon + 1;
	}
	walk_modules(symbols, &loaded, &search);
	bool is_unknown = search.count == 0;
	search.see = see_near;
	walk_modules(symbols, &loaded, &search);
	free(loaded.items);
	if (is_unknown || search.count > 1)
		return not_one(&search, name, is_unknown);

	struct variable *variable = &search.found[0].variable;
	err = variable->is_thread_local ? place_thread_local(symbols, variable) : NULL;
	if (!err)
		*out = *variable;
	return err;
}

struct trail_error *variable_at(struct symbols *symbols, struct trail_position at, uint64_t address,
				struct variable *out)
{
	struct loaded_modules loaded = {0};
	struct trail_error *err = loaded_modules_at(symbols_trail(symbols), at, &loaded);
	if (err)
		return err;
	struct search search = {.address = address, .see = see_holder};
	walk_modules(symbols, &loaded, &search);
	free(loaded.items);
	*out = search.found[0].variable;
	return NULL;
}
