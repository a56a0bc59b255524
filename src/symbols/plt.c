/* Names PLT stubs. Linkers order them as they please, so each stub is decoded for the GOT
 * slot that it jumps through, and named after that slot's relocation. */
#include <string.h>

#include "base/array.h"
#include "base/little_endian.h"
#include "symbols/entries.h"
#include "symbols/extents.h"
#include "symbols/plt_stubs.h"

enum {
	STUB_ALIGNMENT = 8,
	PPC64_TOC_BIAS = 0x8000,
};

/* The relocations that fill a slot with a function. */
static const struct slot_types {
	uint16_t machine;
	uint16_t by_symbol[2];
	uint16_t by_resolver[2];
} slot_types[] = {
	{EM_X86_64, {R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT}, {R_X86_64_IRELATIVE}},
	{EM_ARM, {R_ARM_JUMP_SLOT}, {R_ARM_IRELATIVE}},
	{EM_AARCH64, {R_AARCH64_JUMP_SLOT}, {R_AARCH64_IRELATIVE}},
	{EM_RISCV, {R_RISCV_JUMP_SLOT}, {R_RISCV_IRELATIVE}},
	{EM_PPC64, {R_PPC64_JMP_SLOT}, {R_PPC64_IRELATIVE, R_PPC64_JMP_IREL}},
	{EM_S390, {R_390_JMP_SLOT}, {R_390_IRELATIVE}},
};

struct slot {
	uint64_t address;
	const char *name;
};

struct slots {
	const struct slot_types *types;
	struct slot *items;
	size_t count;
	size_t capacity;
};

static const char *resolver_name(const struct extents *extents, uint64_t address)
{
	uint64_t offset = 0;
	if (!image_offset_of(extents->image, entry_address(extents->image, address), &offset))
		return NULL;
	const struct extent *best = NULL;
	for (size_t i = 0; i < extents->count; i++) {
		const struct extent *extent = &extents->items[i];
		if (extent->start == offset && extent->resolver &&
		    (!best || extent_compare(extent, best) < 0))
			best = extent;
	}
	return best ? best->name : NULL;
}

static const char *relocation_name(const struct extents *extents, const struct slot_types *types,
				   const GElf_Shdr *table, const GElf_Rela *relocation)
{
	uint64_t type = GELF_R_TYPE(relocation->r_info);
	if (type && (type == types->by_resolver[0] || type == types->by_resolver[1]))
		return resolver_name(extents, (uint64_t)relocation->r_addend);
	if (!type || (type != types->by_symbol[0] && type != types->by_symbol[1]))
		return NULL;

	Elf *elf = extents->image->binary;
	Elf_Scn *symbols = elf_getscn(elf, table->sh_link);
	GElf_Shdr header;
	GElf_Sym symbol;
	if (!gelf_getshdr(symbols, &header) ||
	    !gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol.st_name);
}

/* Arm keeps the addend in the slot. */
static bool read_relocation(const struct image *image, Elf_Data *data, int index, GElf_Rela *out)
{
	GElf_Rel plain;
	uint64_t addend = 0;
	if (data->d_type != ELF_T_REL)
		return gelf_getrela(data, index, out);
	if (!gelf_getrel(data, index, &plain))
		return false;
	entry_read_word(image, plain.r_offset, &addend);
	*out = (GElf_Rela){plain.r_offset, plain.r_info, (int64_t)addend};
	return true;
}

static void gather_slots(struct extents *extents, const char *section, struct slots *slots)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(image_section(extents->image->binary, section, &header), NULL);
	GElf_Rela relocation;
	for (int i = 0; data && read_relocation(extents->image, data, i, &relocation); i++) {
		const char *name = relocation_name(extents, slots->types, &header, &relocation);
		if (!ARRAY_RESERVE(slots->items, slots->capacity, slots->count + 1)) {
			extents->out_of_memory = true;
			return;
		}
		if (name && *name)
			slots->items[slots->count++] = (struct slot){relocation.r_offset, name};
	}
}

static int compare_slots(const void *left, const void *right)
{
	return COMPARE(((const struct slot *)left)->address, ((const struct slot *)right)->address);
}

static bool has_bytes(const Elf_Data *code, size_t at, const char *bytes)
{
	size_t length = strlen(bytes);
	return at + length <= code->d_size &&
	       memcmp((const char *)code->d_buf + at, bytes, length) == 0;
}

/* If `[endbr64] [mov $n, %r11d] [bnd] jmp *slot(%rip)` is at `at`, gives the slot and moves on to
 * the jump's last byte. */
static const struct slot *decode_stub(const struct slots *slots, const Elf_Data *code,
				      uint64_t address, size_t *at)
{
	size_t jump = *at;
	jump += has_bytes(code, jump, "\xf3\x0f\x1e\xfa") ? 4 : 0;
	jump += has_bytes(code, jump, "\x41\xbb") ? 6 : 0;
	jump += has_bytes(code, jump, "\xf2") ? 1 : 0;
	size_t end = jump + 6;
	if (!has_bytes(code, jump, "\xff\x25") || end > code->d_size || slots->count == 0)
		return NULL;

	int32_t distance;
	memcpy(&distance, (const char *)code->d_buf + jump + 2, sizeof(distance));
	little_endian_fields(&distance, "4");
	struct slot wanted = {address + end + (uint64_t)(int64_t)distance, NULL};
	*at = end - 1;
	return bsearch(&wanted, slots->items, slots->count, sizeof(wanted), compare_slots);
}

/* Each stub extends to the next. What comes before the first calls the dynamic linker. */
static void add_stubs(struct extents *extents, const char *section, const struct slots *slots)
{
	GElf_Shdr header;
	Elf_Data *code = elf_rawdata(image_section(extents->image->binary, section, &header), NULL);
	if (!code)
		return;

	struct extent stub = {.kind = EXTENT_PLT, .name = "[bind]"};
	size_t start = 0;
	for (size_t at = 0; at < code->d_size; at = (at | (STUB_ALIGNMENT - 1)) + 1) {
		size_t candidate = at;
		const struct slot *slot = decode_stub(slots, code, header.sh_addr, &at);
		bool is_header = candidate < 16 && has_bytes(code, 0, "\xff\x35");
		if (!slot && (at == candidate || is_header))
			continue;
		extents_add(extents, header.sh_addr + start, candidate - start, stub);
		stub.name = slot ? slot->name : "[unknown]";
		start = candidate;
	}
	extents_add(extents, header.sh_addr + start, code->d_size - start, stub);
}

/* Stubs follow one another, after the code that calls the dynamic linker. But ppc64's lie among the
 * functions, and only those with a known slot are told from them. */
static void add_other_stubs(struct extents *extents, const char *section, const struct slots *slots,
			    struct stub_code code)
{
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(image_section(extents->image->binary, section, &header), NULL);
	if (!data || !(header.sh_flags & SHF_EXECINSTR) || !slots->count)
		return;
	code.bytes = data->d_buf;
	code.size = data->d_size;
	code.address = header.sh_addr;

	bool has_header = code.machine != EM_PPC64;
	for (size_t at = 0, size; at < code.size; at += size ? size : sizeof(uint32_t)) {
		struct slot wanted = {0};
		size = plt_stub_decode(&code, at, &wanted.address);
		const struct slot *slot = size ? bsearch(&wanted, slots->items, slots->count,
							 sizeof(wanted), compare_slots)
					       : NULL;
		if (!slot) {
			size = 0;
			continue;
		}
		if (has_header)
			extents_add(extents, code.address, at,
				    (struct extent){.kind = EXTENT_PLT, .name = "[bind]"});
		has_header = false;
		extents_add(extents, code.address + at, size,
			    (struct extent){.kind = EXTENT_PLT, .name = slot->name});
	}
}

static uint64_t dynamic_value(Elf *elf, int64_t tag)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(image_section(elf, ".dynamic", &header), NULL);
	GElf_Dyn entry;
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
		if (entry.d_tag == tag)
			return entry.d_un.d_val;
	}
	return 0;
}

/* ppc64 calls the dynamic linker through a table of branches, which comes last in its section.
 * Each leads back to a common part. */
static void add_ppc64_binder(struct extents *extents, const struct stub_code *code)
{
	enum {
		TABLE_DISTANCE = 32,
		COMMON_PART_MAX = 128,
	};
	Elf *elf = extents->image->binary;
	uint64_t glink = dynamic_value(elf, DT_PPC64_GLINK), table = glink + TABLE_DISTANCE, words;
	GElf_Shdr header;
	if (!glink || !entry_read_word(extents->image, table, &words) ||
	    !(image_section(elf, ".glink", &header) || image_section(elf, ".text", &header)))
		return;
	/* The big-endian ABI loads an index first. The low word is the branch in both. */
	uint64_t branch = table + (code->is_big_endian ? sizeof(uint32_t) : 0);
	uint64_t back = -words & 0x3fffffc;
	if (back <= COMMON_PART_MAX && table - header.sh_addr < header.sh_size)
		extents_add(extents, branch - back,
			    header.sh_addr + header.sh_size - (branch - back),
			    (struct extent){.kind = EXTENT_PLT, .name = "[bind]"});
}

static void add_all_stubs(struct extents *extents, const GElf_Ehdr *file, const struct slots *slots)
{
	static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	struct stub_code code = {.machine = file->e_machine,
				 .is_big_endian = file->e_ident[EI_DATA] == ELFDATA2MSB};
	GElf_Shdr got;
	if (code.machine == EM_PPC64 && image_section(extents->image->binary, ".got", &got)) {
		code.toc = got.sh_addr + PPC64_TOC_BIAS;
		add_other_stubs(extents, ".init", slots, code);
		add_other_stubs(extents, ".text", slots, code);
		add_ppc64_binder(extents, &code);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(sections); i++) {
		if (code.machine == EM_X86_64)
			add_stubs(extents, sections[i], slots);
		else
			add_other_stubs(extents, sections[i], slots, code);
	}
}

void extents_add_plt(struct extents *extents)
{
	static const char *const tables[] = {".rela.plt", ".rela.dyn", ".rela.iplt", ".rel.plt",
					     ".rel.dyn"};
	GElf_Ehdr header;
	if (!gelf_getehdr(extents->image->binary, &header))
		return;
	struct slots slots = {.types = slot_types};
	while (slots.types->machine != header.e_machine) {
		if (++slots.types == slot_types + ARRAY_LENGTH(slot_types))
			return;
	}

	for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
		gather_slots(extents, tables[i], &slots);
	if (slots.count)
		qsort(slots.items, slots.count, sizeof(*slots.items), compare_slots);
	add_all_stubs(extents, &header, &slots);
	free(slots.items);
}
