#include "engine/runtime/elf_image.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/runtime/guest_memory.h"
#include "engine/sys.h"

#define TAG_RELR_SIZE 35
#define TAG_RELR 36

int elf_segment_protection(const Elf64_Phdr *segment)
{
	return (segment->p_flags & (PF_R | PF_X) ? PROT_READ : 0) |
	       (segment->p_flags & PF_W ? PROT_WRITE : 0) |
	       (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

const Elf64_Phdr *elf_image_segment(const struct elf_image *image, uint32_t type)
{
	for (unsigned i = 0; i < image->headers.file.e_phnum; i++) {
		if (image->headers.segments[i].p_type == type)
			return &image->headers.segments[i];
	}
	return NULL;
}

/* Sets `start` and `end` as the file gives them, and returns the alignment that it asks for. */
static uint64_t measure(struct elf_image *image)
{
	uint64_t alignment = PAGE_BYTES;
	image->start = UINT64_MAX;
	image->end = 0;
	for (unsigned i = 0; i < image->headers.file.e_phnum; i++) {
		const Elf64_Phdr *segment = &image->headers.segments[i];
		if (segment->p_type != PT_LOAD)
			continue;
		if (page_down(segment->p_vaddr) < image->start)
			image->start = page_down(segment->p_vaddr);
		if (page_up(segment->p_vaddr + segment->p_memsz) > image->end)
			image->end = page_up(segment->p_vaddr + segment->p_memsz);
		if (segment->p_align > alignment && !(segment->p_align & (segment->p_align - 1)))
			alignment = segment->p_align;
	}
	return alignment;
}

static void place(struct elf_image *image, uint64_t start)
{
	image->bias = start - image->start;
	image->start = start;
	image->end += image->bias;
}

static long map_segment(int file, const Elf64_Phdr *segment, uint64_t bias, int placement)
{
	int protection = elf_segment_protection(segment);
	uint64_t start = page_down(segment->p_vaddr + bias);
	uint64_t file_end = segment->p_vaddr + bias + segment->p_filesz;
	uint64_t end = page_up(segment->p_vaddr + bias + segment->p_memsz);
	if (segment->p_filesz) {
		long result = SYS(mmap, start, page_up(file_end) - start, protection,
				  MAP_PRIVATE | placement, file, page_down(segment->p_offset));
		if (sys_failed(result))
			return result;
		start = page_up(file_end);
		if (segment->p_memsz > segment->p_filesz && (protection & PROT_WRITE))
			memset((void *)file_end, 0, start - file_end);
	}
	if (start >= end)
		return 0;
	long result = SYS(mmap, start, end - start, protection | PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | placement, -1, 0);
	return sys_failed(result) ? result : 0;
}

/* Finds room, and gives it up again so that the holes between segments stay holes. */
static long choose_place(struct elf_image *image, uint64_t alignment, struct elf_wish wish)
{
	bool fixed = image->headers.file.e_type == ET_EXEC;
	uint64_t size = image->end - image->start + (fixed ? 0 : alignment - PAGE_BYTES);
	uint64_t hint = size <= wish.high - wish.low ? wish.high - size : 0;
	long area = SYS(mmap, fixed ? image->start : hint, size, PROT_NONE,
			MAP_PRIVATE | MAP_ANONYMOUS | (fixed ? MAP_FIXED_NOREPLACE : 0), -1, 0);
	if (sys_failed(area))
		return area;
	SYS(munmap, area, size);
	if (fixed && (uint64_t)area != image->start)
		return -EEXIST;
	place(image, fixed ? image->start : ((uint64_t)area + alignment - 1) & -alignment);
	return 0;
}

long elf_image_map(int file, struct elf_wish wish, struct elf_image *out)
{
	if (!exec_read_headers(file, &out->headers))
		return -ENOEXEC;
	uint64_t alignment = measure(out);
	if (out->start >= out->end)
		return -ENOEXEC;

	long result = choose_place(out, alignment, wish);
	for (unsigned i = 0; result == 0 && i < out->headers.file.e_phnum; i++) {
		if (out->headers.segments[i].p_type == PT_LOAD)
			result = map_segment(file, &out->headers.segments[i], out->bias, MAP_FIXED);
	}
	return result;
}

bool elf_image_view(uint64_t address, struct elf_image *out)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)address;
	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phnum > ELF_SEGMENTS_MAX)
		return false;
	out->headers.file = *header;
	memcpy(out->headers.segments, (const void *)(address + header->e_phoff),
	       header->e_phnum * sizeof(Elf64_Phdr));
	measure(out);
	place(out, address);
	return true;
}

static uint64_t dynamic_value(const struct elf_image *image, int64_t tag)
{
	const Elf64_Phdr *segment = elf_image_segment(image, PT_DYNAMIC);
	if (!segment)
		return 0;
	const Elf64_Dyn *entry = (const Elf64_Dyn *)(segment->p_vaddr + image->bias);
	while (entry->d_tag != DT_NULL && entry->d_tag != tag)
		entry++;
	return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

static const void *dynamic_table(const struct elf_image *image, int64_t tag)
{
	uint64_t address = dynamic_value(image, tag);
	return address ? (const void *)(address + image->bias) : NULL;
}

/* Only the hash tables say how many symbols there are. */
static uint32_t symbol_count(const struct elf_image *image)
{
	const uint32_t *table = dynamic_table(image, DT_HASH);
	if (table)
		return table[1];
	table = dynamic_table(image, DT_GNU_HASH);
	if (!table)
		return 0;

	const uint32_t *buckets = table + 4 + 2 * (size_t)table[2];
	const uint32_t *chains = buckets + table[0];
	uint32_t last = 0;
	for (uint32_t i = 0; i < table[0]; i++)
		last = buckets[i] > last ? buckets[i] : last;
	if (last < table[1])
		return 0;
	while (!(chains[last - table[1]] & 1))
		last++;
	return last + 1;
}

uint64_t elf_image_symbol(const struct elf_image *image, const char *name)
{
	const Elf64_Sym *symbols = dynamic_table(image, DT_SYMTAB);
	const char *names = dynamic_table(image, DT_STRTAB);
	for (uint32_t i = symbols && names ? symbol_count(image) : 0; i-- > 0;) {
		if (symbols[i].st_shndx != SHN_UNDEF && !strcmp(names + symbols[i].st_name, name))
			return symbols[i].st_value + image->bias;
	}
	return 0;
}

static uint64_t resolve(const struct elf_image *image, uint64_t index,
			const struct elf_import *imports)
{
	const Elf64_Sym *symbols = dynamic_table(image, DT_SYMTAB);
	const char *names = dynamic_table(image, DT_STRTAB);
	if (symbols && symbols[index].st_shndx != SHN_UNDEF)
		return symbols[index].st_value + image->bias;
	while (imports->name &&
	       (!symbols || !names || strcmp(imports->name, names + symbols[index].st_name) != 0))
		imports++;
	return (uint64_t)imports->address;
}

static bool apply_relocations(const struct elf_image *image, int64_t tag, int64_t size_tag,
			      const struct elf_import *imports)
{
	const Elf64_Rela *entry = dynamic_table(image, tag);
	for (uint64_t left = entry ? dynamic_value(image, size_tag) / sizeof(*entry) : 0; left--;
	     entry++) {
		uint64_t *target = (uint64_t *)(entry->r_offset + image->bias);
		switch (ELF64_R_TYPE(entry->r_info)) {
		case R_X86_64_RELATIVE:
			*target = image->bias + (uint64_t)entry->r_addend;
			break;
		case R_X86_64_64:
		case R_X86_64_GLOB_DAT:
		case R_X86_64_JUMP_SLOT:
			*target = resolve(image, ELF64_R_SYM(entry->r_info), imports) +
				  (uint64_t)entry->r_addend;
			break;
		default:
			return false;
		}
	}
	return true;
}

/* An even entry is an address; an odd one is a bitmap of the 63 words that come next. */
static void apply_packed_relocations(const struct elf_image *image)
{
	const uint64_t *entries = dynamic_table(image, TAG_RELR);
	uint64_t count = entries ? dynamic_value(image, TAG_RELR_SIZE) / sizeof(*entries) : 0;
	uint64_t next = image->bias;
	for (uint64_t i = 0; i < count; i++) {
		bool bitmap = entries[i] & 1;
		uint64_t at = bitmap ? next : entries[i] + image->bias;
		next = at + sizeof(uint64_t) * (bitmap ? 63 : 1);
		for (uint64_t bits = bitmap ? entries[i] >> 1 : 1; bits; bits >>= 1) {
			if (bits & 1)
				*(uint64_t *)at += image->bias;
			at += sizeof(uint64_t);
		}
	}
}

bool elf_image_relocate(const struct elf_image *image, const struct elf_import *imports)
{
	apply_packed_relocations(image);
	return apply_relocations(image, DT_RELA, DT_RELASZ, imports) &&
	       apply_relocations(image, DT_JMPREL, DT_PLTRELSZ, imports);
}
