#include "symbols/module_files.h"

#include "symbols/inside.h"

static struct module_file file_of(Elf *elf, bool is_needed)
{
	struct module_file file = {.is_needed = is_needed};
	file.bytes = elf ? elf_rawfile(elf, &file.size) : NULL;
	return file;
}

struct module_file module_file(struct symbols *symbols, uint32_t module, enum attachment_role role)
{
	const struct image *image = symbols_lock_image(symbols, module);
	GElf_Shdr header;
	bool has_link = image_section(image->binary, ".gnu_debuglink", &header);
	bool has_dwarf = image_section(image->binary, ".debug_info", &header);
	bool is_shared = image_section(image->debug ? image->debug : image->binary,
				       ".gnu_debugaltlink", &header);
	uint64_t offset = image->segment_count ? image->segments[0].offset : 0;
	struct module_file file = role == ATTACHMENT_BINARY
					  ? file_of(image->binary, !image->is_not_elf)
					  : file_of(image->debug, has_link && !has_dwarf);
	symbols_unlock(symbols, module);
	if (role != ATTACHMENT_SHARED_DEBUG)
		return file;

	uint64_t address = 0;
	struct source *source = symbols_lock_source(symbols, module, offset, &address);
	file = file_of(source ? source_shared_file(source) : NULL, is_shared);
	symbols_unlock(symbols, module);
	return file;
}
