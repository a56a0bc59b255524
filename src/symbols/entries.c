#include "symbols/entries.h"

static bool read_number(Elf *elf, uint64_t offset, size_t size, uint64_t *out)
{
	size_t file_size = 0;
	const uint8_t *file = elf ? (const uint8_t *)elf_rawfile(elf, &file_size) : NULL;
	if (!file || file_size < EI_NIDENT || offset > file_size - size)
		return false;
	*out = 0;
	for (size_t i = 0; i < size; i++)
		*out = *out << 8 | file[offset + (file[EI_DATA] == ELFDATA2MSB ? i : size - 1 - i)];
	return true;
}

bool entry_read_word(const struct image *image, uint64_t address, uint64_t *out)
{
	uint64_t offset;
	return image->binary && image_offset_of(image, address, &offset) &&
	       read_number(image->binary, offset,
			   gelf_getclass(image->binary) == ELFCLASS64 ? 8 : 4, out);
}

static unsigned machine_of(const struct image *image)
{
	GElf_Ehdr header;
	return gelf_getehdr(image->binary ? image->binary : image->debug, &header)
		       ? header.e_machine
		       : EM_NONE;
}

static bool is_code(const struct image *image, uint64_t address)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		if (address - image->segments[i].address < image->segments[i].size)
			return image->segments[i].is_code;
	}
	return false;
}

uint64_t entry_address(const struct image *image, uint64_t pointer)
{
	unsigned machine = machine_of(image);
	if (machine == EM_ARM)
		return pointer & ~(uint64_t)1;
	if (machine == EM_PPC64 && !is_code(image, pointer))
		entry_read_word(image, pointer, &pointer);
	return pointer;
}

uint32_t entry_local_distance(const struct image *image, uint64_t start)
{
	uint64_t first, second;
	if (machine_of(image) != EM_PPC64 || !read_number(image->binary, start, 4, &first) ||
	    !read_number(image->binary, start + 4, 4, &second))
		return 0;
	/* addis r2, r12, high, or lis r2, high; then addi r2, r2, low */
	bool finds_toc = (first >> 16 == 0x3c4c || first >> 16 == 0x3c40) && second >> 16 == 0x3842;
	return finds_toc ? 8 : 0;
}
