#include "symbols/extents.h"

#include <string.h>

#include "base/array.h"
#include "symbols/entries.h"

enum {
	VERSION_HIDDEN = 0x8000
};

void extents_add(struct extents *extents, uint64_t address, uint64_t size, struct extent extent)
{
	if (size == 0 || !image_offset_of(extents->image, address, &extent.start) ||
	    __builtin_add_overflow(extent.start, size, &extent.end))
		return;
	if (ARRAY_RESERVE(extents->items, extents->capacity, extents->count + 1))
		extents->items[extents->count++] = extent;
	else
		extents->out_of_memory = true;
}

static bool names_old_version(const char *name)
{
	const char *version = strchr(name, '@');
	return version && version[1] != '@';
}

/* Assemblers leave local labels and mapping symbols that name no function. */
static bool is_useful_name(const char *name)
{
	return name && *name && name[0] != '$' && strncmp(name, ".L", 2) != 0;
}

/* The symbol's own, unless that holds function descriptors. */
static bool find_code_section(Elf *elf, const GElf_Sym *symbol, uint64_t address, GElf_Shdr *out)
{
	Elf_Scn *section = elf_getscn(elf, symbol->st_shndx);
	bool is_elsewhere = symbol->st_value - address > 1;
	if (is_elsewhere)
		section = elf_nextscn(elf, NULL);
	for (; gelf_getshdr(section, out);
	     section = is_elsewhere ? elf_nextscn(elf, section) : NULL) {
		if ((out->sh_flags & SHF_EXECINSTR) && address - out->sh_addr < out->sh_size)
			return true;
	}
	return false;
}

static void add_symbol(struct extents *extents, Elf *elf, const GElf_Sym *symbol,
		       struct extent extent)
{
	unsigned type = GELF_ST_TYPE(symbol->st_info);
	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
	    !is_useful_name(extent.name) || symbol->st_shndx == SHN_UNDEF)
		return;
	uint64_t address = type == STT_NOTYPE ? symbol->st_value
					      : entry_address(extents->image, symbol->st_value);
	GElf_Shdr section;
	if (!find_code_section(elf, symbol, address, &section))
		return;

	extent.kind = symbol->st_size ? EXTENT_SYMBOL : EXTENT_LABEL;
	extent.binding = GELF_ST_BIND(symbol->st_info);
	extent.resolver = type == STT_GNU_IFUNC;
	extent.old_version |= names_old_version(extent.name);
	if (extent.binding != STB_LOCAL)
		extent.unit = 0;
	uint64_t rest = section.sh_addr + section.sh_size - address;
	extents_add(extents, address, symbol->st_size ? symbol->st_size : rest, extent);
}

/* Returns whether the file has the table. */
static bool add_symbol_table(struct extents *extents, Elf *elf, const char *name,
			     Elf_Data *versions)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(image_section(elf, name, &header), NULL);
	if (!data)
		return false;

	uint32_t unit = 0;
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		GElf_Versym version = 0;
		gelf_getversym(versions, i, &version);
		unit += GELF_ST_TYPE(symbol.st_info) == STT_FILE;
		add_symbol(extents, elf, &symbol,
			   (struct extent){.name = elf_strptr(elf, header.sh_link, symbol.st_name),
					   .unit = unit,
					   .old_version = version & VERSION_HIDDEN});
	}
	return true;
}

/* Each of these sections is one function, which has no unwind entry to outlive stripping. */
static void add_section_function(struct extents *extents, const char *section, const char *name)
{
	GElf_Shdr header;
	if (image_section(extents->image->binary, section, &header))
		extents_add(extents, header.sh_addr, header.sh_size,
			    (struct extent){.kind = EXTENT_SYMBOL, .name = name});
}

void extents_add_symbols(struct extents *extents)
{
	const struct image *image = extents->image;
	if (!add_symbol_table(extents, image->debug, ".symtab", NULL))
		add_symbol_table(extents, image->binary, ".symtab", NULL);

	GElf_Shdr header;
	Elf_Data *versions =
		elf_getdata(image_section(image->binary, ".gnu.version", &header), NULL);
	add_symbol_table(extents, image->binary, ".dynsym", versions);
	add_section_function(extents, ".init", "_init");
	add_section_function(extents, ".fini", "_fini");
}

static int binding_rank(uint8_t binding)
{
	return binding == STB_LOCAL ? 2 : binding == STB_WEAK;
}

/* The name that a programmer would write: `malloc`, not `__libc_malloc`. */
int extent_compare(const void *left, const void *right)
{
	const struct extent *a = left;
	const struct extent *b = right;
	int order = COMPARE(a->start, b->start);
	order = order ? order : COMPARE(a->kind, b->kind);
	if (order || !a->name || !b->name)
		return order;
	order = COMPARE(a->old_version, b->old_version);
	order = order ? order : COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
	order = order ? order : COMPARE(binding_rank(a->binding), binding_rank(b->binding));
	order = order ? order : COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"));
	return order ? order : strcmp(a->name, b->name);
}
