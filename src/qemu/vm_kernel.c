#include "qemu/vm_kernel.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "isa/classify.h"
#include "qemu/vm_symfs.h"
#include "symbols/image.h"
#include "symbols/kallsyms.h"

/* Of a random offset from where Linux was linked. */
#define SLIDE_ALIGNMENT 0x10000u
#define X86_TEXT_ALIGNMENT 0x200000u
#define CALLS_TO_JUDGE 100

struct vm_kernel {
	struct trail_module module;
	char *path;
	uint64_t anchor;	      /* as linked or listed; 0 if the kernel never moves */
	uint64_t agreeing, differing; /* blocks, or calls, that bear the symbols out or don't */
	bool has_privileged_code;
	_Atomic bool has_run;
	_Atomic uint64_t slide;

	struct image image;

	struct kallsyms list;
	bool *is_stored; /* for each of those */
	struct code_name *unstored;
	size_t unstored_count, unstored_capacity;
};

static const char *anchor_name(enum trail_isa isa)
{
	return isa == TRAIL_ISA_AARCH64 ? "vectors" : isa == TRAIL_ISA_X86_64 ? "_text" : NULL;
}

static uint64_t elf_symbol(Elf *elf, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = name ? image_section(elf, ".symtab", &header) : NULL;
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Sym symbol;
	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		const char *found = elf_strptr(elf, header.sh_link, symbol.st_name);
		if (found && strcmp(found, name) == 0)
			return symbol.st_value;
	}
	return 0;
}

static struct trail_error *open_elf(struct vm_kernel *kernel, const char *name, enum trail_isa isa)
{
	kernel->path = realpath(name, NULL);
	if (!kernel->path)
		return error_system(errno, "can't open %s", name);
	struct trail_error *err = image_describe(kernel->path, &kernel->module);
	if (!err)
		err = image_open(&kernel->module, &kernel->image);
	if (err)
		return err;
	GElf_Ehdr header;
	if (!gelf_getehdr(kernel->image.binary, &header) ||
	    !vm_runs_elf_machine(isa, header.e_machine))
		return error_new(TRAIL_ERROR_FOREIGN,
				 "%s is for another processor than this QEMU's", name);
	kernel->anchor = elf_symbol(kernel->image.binary, anchor_name(isa));
	if (!kernel->anchor)
		kernel->anchor = elf_symbol(kernel->image.debug, anchor_name(isa));
	return NULL;
}

static struct trail_error *open_list(struct vm_kernel *kernel, const char *path, enum trail_isa isa)
{
	struct trail_error *err = kallsyms_read(path, &kernel->list);
	if (err)
		return err;
	kernel->module.path = KALLSYMS_MODULE;
	kernel->is_stored = calloc(kernel->list.count, sizeof(*kernel->is_stored));
	const struct kallsyms_symbol *anchor =
		anchor_name(isa) ? kallsyms_named(&kernel->list, anchor_name(isa)) : NULL;
	kernel->anchor = anchor ? anchor->address : 0;
	return kernel->is_stored ? NULL : error_no_memory();
}

struct trail_error *vm_kernel_create(const char *elf, const char *kallsyms, enum trail_isa isa,
				     struct vm_kernel **out)
{
	struct vm_kernel *kernel = calloc(1, sizeof(*kernel));
	if (!kernel)
		return error_no_memory();
	struct trail_error *err =
		elf ? open_elf(kernel, elf, isa) : open_list(kernel, kallsyms, isa);
	if (err) {
		vm_kernel_destroy(kernel);
		return err;
	}
	if (isa == TRAIL_ISA_X86_64)
		kernel->anchor -= kernel->anchor % X86_TEXT_ALIGNMENT;
	*out = kernel;
	return NULL;
}

void vm_kernel_destroy(struct vm_kernel *kernel)
{
	if (!kernel)
		return;
	image_close(&kernel->image);
	kallsyms_release(&kernel->list);
	free(kernel->is_stored);
	free(kernel->unstored);
	free(kernel->path);
	free(kernel);
}

/* Linux patches its own code, so a few blocks may differ from the file. */
static bool find_in_elf(struct vm_kernel *kernel, const struct trail_block *block, uint64_t address,
			bool is_privileged, uint64_t *offset)
{
	size_t size = 0;
	const char *bytes = elf_rawfile(kernel->image.binary, &size);
	if (!image_offset_of(&kernel->image, address, offset) || *offset > size ||
	    block->size > size - *offset)
		return false;
	bool is_same = memcmp(bytes + *offset, block->bytes, block->size) == 0;
	if (is_same || is_privileged)
		++*(is_same ? &kernel->agreeing : &kernel->differing);
	return is_same || (is_privileged && kernel->agreeing > kernel->differing);
}

/* A list has no code to compare, but the right one has a symbol where each call leads. */
static void judge_by_call(struct vm_kernel *kernel, const struct trail_block *block,
			  uint64_t address)
{
	struct isa_class class;
	size_t start = (size_t)block->size - block->lengths[block->count - 1];
	if (block->ending != TRAIL_ENDING_CALL ||
	    !isa_classify(block->isa, block->bytes + start, block->size - start, address + start,
			  &class))
		return;
	const struct kallsyms_symbol *called = kallsyms_function_at(&kernel->list, class.target);
	++*(called && called->address == class.target ? &kernel->agreeing : &kernel->differing);
}

static bool find_in_list(struct vm_kernel *kernel, struct store *store,
			 const struct trail_block *block, uint64_t address)
{
	const struct kallsyms_symbol *symbol = kallsyms_function_at(&kernel->list, address);
	/* A loadable module lies elsewhere at each boot. */
	if (!symbol || symbol->is_in_module)
		return false;
	judge_by_call(kernel, block, address);
	if (kernel->differing > kernel->agreeing && kernel->differing > CALLS_TO_JUDGE)
		return false;
	bool *is_stored = &kernel->is_stored[symbol - kernel->list.symbols];
	if (*is_stored)
		return true;
	if (!ARRAY_RESERVE(kernel->unstored, kernel->unstored_capacity, kernel->unstored_count + 1))
		return !store_fail(store, error_no_memory());
	kernel->unstored[kernel->unstored_count++] =
		(struct code_name){symbol->address, symbol->size, symbol->name};
	*is_stored = true;
	return true;
}

bool vm_kernel_locate(struct vm_kernel *kernel, struct store *store, bool is_privileged,
		      uint64_t anchor, struct trail_block *block)
{
	kernel->has_privileged_code |= is_privileged;
	uint64_t slide =
		is_privileged && anchor > 1 && kernel->anchor ? anchor - kernel->anchor : 0;
	uint64_t address = block->address - slide;
	uint64_t offset = address;
	bool is_found = kernel->image.binary
				? find_in_elf(kernel, block, address, is_privileged, &offset)
				: is_privileged && slide % SLIDE_ALIGNMENT == 0 &&
					  (anchor || (int64_t)address >= 0) &&
					  find_in_list(kernel, store, block, address);
	if (!is_found)
		return false;
	if (!kernel->module.id)
		kernel->module.id = store_add_module(store, &kernel->module);
	if (is_privileged)
		kernel->slide = slide;
	kernel->has_run = true;
	block->module = kernel->module.id;
	block->module_offset = offset;
	return true;
}

void vm_kernel_store_names(struct vm_kernel *kernel, struct store *store)
{
	if (kernel->unstored_count)
		store_add_names(store, kernel->module.id, kernel->unstored, kernel->unstored_count);
	kernel->unstored_count = 0;
}

bool vm_kernel_loaded(const struct vm_kernel *kernel, const char **path, uint64_t *bias)
{
	if (!kernel->path || !kernel->has_run)
		return false;
	*path = kernel->path;
	*bias = kernel->slide;
	return true;
}

bool vm_kernel_is_wrong(const struct vm_kernel *kernel)
{
	return kernel->has_privileged_code &&
	       (!kernel->module.id || kernel->differing > kernel->agreeing);
}
