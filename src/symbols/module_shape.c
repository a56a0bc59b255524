#include "symbols/module_shape.h"

#include <sys/param.h>

#include "symbols/inside.h"

struct dynamic_marks {
	bool is_pie;
	bool has_soname;
};

static struct dynamic_marks read_dynamic(Elf *elf, const GElf_Phdr *header)
{
	struct dynamic_marks marks = {0};
	Elf_Data *data =
		elf_getdata_rawchunk(elf, (int64_t)header->p_offset, header->p_filesz, ELF_T_DYN);
	GElf_Dyn entry;
	for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
		marks.is_pie |= entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_PIE);
		marks.has_soname |= entry.d_tag == DT_SONAME;
	}
	return marks;
}

static void add_load(struct module_shape *shape, const GElf_Phdr *header, const GElf_Ehdr *file,
		     Elf *binary)
{
	shape->low = MIN(shape->low, header->p_vaddr);
	shape->high = MAX(shape->high, header->p_vaddr + header->p_memsz);
	if (file->e_phoff - header->p_offset < header->p_filesz)
		shape->headers = header->p_vaddr + file->e_phoff - header->p_offset;

	size_t size = 0;
	const char *bytes = binary ? elf_rawfile(binary, &size) : NULL;
	if (bytes && !(header->p_flags & PF_W) && header->p_offset <= size &&
	    header->p_filesz <= size - header->p_offset &&
	    shape->constant_count < SHAPE_CONSTANTS_MAX)
		shape->constants[shape->constant_count++] = (struct shape_constant){
			header->p_vaddr, header->p_filesz, bytes + header->p_offset};
}

static bool read_shape(const struct image *image, struct module_shape *out)
{
	Elf *elf = image->binary ? image->binary : image->debug;
	GElf_Ehdr file;
	if (!elf || !gelf_getehdr(elf, &file))
		return false;

	struct module_shape shape = {
		.low = UINT64_MAX, .entry = file.e_entry, .header_count = file.e_phnum};
	struct dynamic_marks marks = {0};
	bool has_interpreter = false;
	GElf_Phdr header;
	for (int i = 0; i < file.e_phnum && gelf_getphdr(elf, i, &header); i++) {
		has_interpreter |= header.p_type == PT_INTERP;
		if (header.p_type == PT_LOAD)
			add_load(&shape, &header, &file, image->binary);
		if (header.p_type == PT_DYNAMIC) {
			shape.dynamic = header.p_vaddr;
			marks = read_dynamic(elf, &header);
		}
	}
	if (shape.low >= shape.high)
		return false;
	/* glibc's libc has an interpreter too, so that it can be run. */
	shape.is_program =
		file.e_type == ET_EXEC || marks.is_pie || (has_interpreter && !marks.has_soname);
	*out = shape;
	return true;
}

bool module_shape(struct symbols *symbols, uint32_t module, struct module_shape *out)
{
	bool found = read_shape(symbols_lock_image(symbols, module), out);
	symbols_unlock(symbols, module);
	return found;
}

bool module_linked_address(struct symbols *symbols, uint32_t module, uint64_t offset, uint64_t *out)
{
	bool found = image_address_of(symbols_lock_image(symbols, module), offset, out);
	symbols_unlock(symbols, module);
	return found;
}

const struct shape_constant *module_shape_constant(const struct module_shape *shape,
						   uint64_t address)
{
	for (size_t i = 0; i < shape->constant_count; i++)
		if (address - shape->constants[i].address < shape->constants[i].size)
			return &shape->constants[i];
	return NULL;
}
