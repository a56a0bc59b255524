/* Names x86-64 PLT stubs. Linkers order them as they please, so each stub is decoded for the GOT
 * slot that it jumps through, and named after that slot's relocation. */
#include <string.h>

#include "base/array.h"
#include "symbols/extents.h"

enum {
	STUB_ALIGNMENT = 8
};

struct slot {
	uint64_t address;
	const char *name;
};

struct slots {
	struct slot *items;
	size_t count;
	size_t capacity;
};

static const char *resolver_name(const struct extents *extents, uint64_t address)
{
	uint64_t offset = 0;
	if (!image_offset_of(extents->image, address, &offset))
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

static const char *relocation_name(const struct extents *extents, const GElf_Shdr *table,
				   const GElf_Rela *relocation)
{
	uint64_t type = GELF_R_TYPE(relocation->r_info);
	if (type == R_X86_64_IRELATIVE)
		return resolver_name(extents, (uint64_t)relocation->r_addend);
	if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT)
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

static void gather_slots(struct extents *extents, const char *section, struct slots *slots)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(image_section(extents->image->binary, section, &header), NULL);
	GElf_Rela relocation;
	for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
		const char *name = relocation_name(extents, &header, &relocation);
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

void extents_add_plt(struct extents *extents)
{
	static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	GElf_Ehdr header;
	if (!gelf_getehdr(extents->image->binary, &header) || header.e_machine != EM_X86_64)
		return;

	struct slots slots = {0};
	gather_slots(extents, ".rela.plt", &slots);
	gather_slots(extents, ".rela.dyn", &slots);
	if (slots.count)
		qsort(slots.items, slots.count, sizeof(*slots.items), compare_slots);
	for (size_t i = 0; i < ARRAY_LENGTH(sections); i++)
		add_stubs(extents, sections[i], &slots);
	free(slots.items);
}
