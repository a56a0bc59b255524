#include "symbols/linked.h"

#include <string.h>

#include "base/array.h"
#include "symbols/inside.h"

#define PAGE_MASK UINT64_C(0xfff)

static uint64_t first_page(const struct image *image)
{
	return image->segment_count ? image->segments[0].address & ~PAGE_MASK : 0;
}

uint64_t linked_distance(struct symbols *symbols, uint32_t module, uint64_t offset)
{
	const struct image *image = symbols_lock_image(symbols, module);
	uint64_t address;
	if (image_address_of(image, offset, &address))
		offset = address - first_page(image);
	symbols_unlock(symbols, module);
	return offset;
}

uint64_t linked_extent(struct symbols *symbols, uint32_t module)
{
	const struct image *image = symbols_lock_image(symbols, module);
	uint64_t extent = 0;
	if (image->segment_count) {
		const struct image_segment *last = &image->segments[image->segment_count - 1];
		extent = last->address + last->size - first_page(image);
	}
	symbols_unlock(symbols, module);
	return extent;
}

static int compare_starts(const void *left, const void *right)
{
	const struct linked_function *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : strcmp(a->name, b->name);
}

static int compare_names(const void *left, const void *right)
{
	const struct linked_function *a = left, *b = right;
	int order = COMPARE(a->local_number, b->local_number);
	order = order ? order : strcmp(a->name, b->name);
	return order ? order : COMPARE(a->start, b->start);
}

/* Gives addresses, and leaves symbols of data empty: they only take up numbers. */
static size_t read_table(Elf *elf, Elf_Data *data, size_t names, struct linked_function *out)
{
	size_t count = 0;
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		unsigned type = GELF_ST_TYPE(symbol.st_info);
		const char *name = elf_strptr(elf, names, symbol.st_name);
		if (name && *name && type != STT_FILE && symbol.st_shndx != SHN_UNDEF)
			out[count++] = (struct linked_function){
				symbol.st_value,
				symbol.st_value + (type == STT_FUNC ? symbol.st_size : 0), name,
				GELF_ST_BIND(symbol.st_info) == STB_LOCAL};
	}
	return count;
}

static size_t keep_functions(const struct image *image, struct linked_function *all, size_t count)
{
	qsort(all, count, sizeof(*all), compare_names);
	for (size_t i = 1; i < count; i++)
		if (all[i - 1].local_number && strcmp(all[i].name, all[i - 1].name) == 0)
			all[i].local_number = all[i - 1].local_number + 1;
	qsort(all, count, sizeof(*all), compare_starts);
	size_t kept = 0;
	for (size_t i = 0; i < count; i++) {
		struct linked_function function = all[i];
		uint64_t size = function.end - function.start;
		if (!size || !image_offset_of(image, function.start, &function.start) ||
		    (kept && all[kept - 1].start >= function.start))
			continue;
		function.end = function.start + size;
		all[kept++] = function;
	}
	return kept;
}

struct trail_error *linked_functions(struct symbols *symbols, uint32_t module,
				     struct linked_function **out, size_t *count)
{
	const struct image *image = symbols_lock_image(symbols, module);
	GElf_Shdr header;
	Elf *elf = image_section(image->binary, ".symtab", &header) ? image->binary : image->debug;
	Elf_Scn *section = image_section(elf, ".symtab", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	struct linked_function *all =
		calloc((data ? data->d_size / sizeof(Elf32_Sym) : 0) + 1, sizeof(*all));
	if (all) {
		*count = data ? keep_functions(image, all,
					       read_table(elf, data, header.sh_link, all))
			      : 0;
		*out = all;
	}
	symbols_unlock(symbols, module);
	return all ? NULL : error_no_memory();
}
