#include "qemu/vm_symfs.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "qemu/vm_protocol.h"
#include "symbols/image.h"

struct file {
	struct trail_module module; /* owns its path; its id is 0 until it is first used */
	bool has_symbols;
	uint64_t linked_start;	       /* where offset 0 would be, going by its code */
	_Atomic uint64_t loaded_start; /* likewise; 0 until it has run */
};

struct page {
	uint64_t hash;
	uint32_t file;
	uint32_t number; /* in the file */
};

struct vm_symfs {
	enum trail_isa isa;
	struct file *files;
	size_t file_count, file_capacity;
	struct page *pages; /* by hash */
	size_t page_count, page_capacity;
};

bool vm_runs_elf_machine(enum trail_isa isa, unsigned machine)
{
	if (isa == TRAIL_ISA_X86_64)
		return machine == EM_X86_64 || machine == EM_386;
	if (isa == TRAIL_ISA_RISCV64)
		return machine == EM_RISCV;
	return machine == EM_ARM || (isa == TRAIL_ISA_AARCH64 && machine == EM_AARCH64);
}

static bool add_pages(struct vm_symfs *symfs, const struct image *image)
{
	size_t size = 0;
	const char *bytes = elf_rawfile(image->binary, &size);
	for (size_t i = 0; bytes && i < image->segment_count; i++) {
		const struct image_segment *segment = &image->segments[i];
		if (!segment->is_code || segment->offset >= size)
			continue;
		uint64_t end = segment->size < size - segment->offset
				       ? segment->offset + segment->size
				       : size;
		for (uint64_t at = segment->offset & -(uint64_t)VM_PAGE_BYTES; at < end;
		     at += VM_PAGE_BYTES) {
			char page[VM_PAGE_BYTES] = {0};
			memcpy(page, bytes + at,
			       size - at < sizeof(page) ? size - at : sizeof(page));
			if (!ARRAY_RESERVE(symfs->pages, symfs->page_capacity,
					   symfs->page_count + 1))
				return false;
			symfs->pages[symfs->page_count++] = (struct page){
				XXH3_64bits(page, sizeof(page)), (uint32_t)symfs->file_count,
				(uint32_t)(at / VM_PAGE_BYTES)};
		}
	}
	return true;
}

/* Passes over whatever is not a program for this guest. False if memory ran out. */
static bool add_file(struct vm_symfs *symfs, const char *name)
{
	AUTO_FREE char *path = realpath(name, NULL);
	struct file file = {0};
	struct image image = {0};
	GElf_Ehdr header;
	GElf_Shdr section;
	struct trail_error *err = path ? image_describe(path, &file.module) : NULL;
	if (path && !err)
		err = image_open(&file.module, &image);
	trail_error_destroy(err);
	bool has_room = true;
	if (image.binary && gelf_getehdr(image.binary, &header) &&
	    vm_runs_elf_machine(symfs->isa, header.e_machine)) {
		for (size_t i = 0; i < image.segment_count; i++) {
			if (image.segments[i].is_code)
				file.linked_start =
					image.segments[i].address - image.segments[i].offset;
		}
		file.has_symbols = image.debug || image_section(image.binary, ".symtab", &section);
		has_room =
			ARRAY_RESERVE(symfs->files, symfs->file_capacity, symfs->file_count + 1) &&
			add_pages(symfs, &image);
		if (has_room) {
			file.module.path = TAKE(path);
			symfs->files[symfs->file_count++] = file;
		}
	}
	image_close(&image);
	return has_room;
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static struct trail_error *add_folder(struct vm_symfs *symfs, char *folder)
{
	if (access(folder, R_OK) < 0)
		return error_system(errno, "can't read the guest's files in %s", folder);
	/* Its links are the guest's, and would lead to this machine's files. */
	FTS *walk = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     compare_entries);
	size_t files_before = symfs->file_count;
	bool has_room = walk != NULL;
	for (const FTSENT *entry; has_room && (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_F &&
		    entry->fts_statp->st_size > (off_t)sizeof(Elf32_Ehdr))
			has_room = add_file(symfs, entry->fts_path);
	}
	if (walk)
		fts_close(walk);
	if (!has_room)
		return error_no_memory();
	if (symfs->file_count == files_before)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s holds no ELF file for this guest; --symfs takes a folder with "
				 "its programs and libraries",
				 folder);
	return NULL;
}

/* Of files with the same page, one that has symbols comes first. */
static int compare_pages(const void *left, const void *right, void *files)
{
	const struct page *a = left, *b = right;
	const struct file *all = files;
	if (a->hash != b->hash)
		return COMPARE(a->hash, b->hash);
	int order = COMPARE(all[b->file].has_symbols, all[a->file].has_symbols);
	return order ? order : COMPARE(a->file, b->file);
}

struct trail_error *vm_symfs_create(char *const *folders, enum trail_isa isa, struct vm_symfs **out)
{
	struct vm_symfs *symfs = calloc(1, sizeof(*symfs));
	if (!symfs)
		return error_no_memory();
	symfs->isa = isa;
	for (; *folders; folders++) {
		struct trail_error *err = add_folder(symfs, *folders);
		if (err) {
			vm_symfs_destroy(symfs);
			return err;
		}
	}
	if (symfs->page_count)
		qsort_r(symfs->pages, symfs->page_count, sizeof(*symfs->pages), compare_pages,
			symfs->files);
	*out = symfs;
	return NULL;
}

void vm_symfs_destroy(struct vm_symfs *symfs)
{
	if (!symfs)
		return;
	for (size_t i = 0; i < symfs->file_count; i++)
		free((char *)symfs->files[i].module.path);
	free(symfs->files);
	free(symfs->pages);
	free(symfs);
}

bool vm_symfs_locate(struct vm_symfs *symfs, struct store *store, uint64_t page_hash,
		     struct trail_block *block)
{
	size_t low = 0, high = symfs->page_count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (symfs->pages[middle].hash < page_hash)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == symfs->page_count || symfs->pages[low].hash != page_hash)
		return false;
	const struct page *page = &symfs->pages[low];
	struct trail_module *module = &symfs->files[page->file].module;
	if (!module->id)
		module->id = store_add_module(store, module);
	block->module = module->id;
	block->module_offset =
		(uint64_t)page->number * VM_PAGE_BYTES + block->address % VM_PAGE_BYTES;
	symfs->files[page->file].loaded_start = block->address - block->module_offset;
	return true;
}

bool vm_symfs_next_loaded(const struct vm_symfs *symfs, size_t *next, const char **path,
			  uint64_t *bias)
{
	while (*next < symfs->file_count) {
		const struct file *file = &symfs->files[(*next)++];
		if (file->loaded_start) {
			*path = file->module.path;
			*bias = file->loaded_start - file->linked_start;
			return true;
		}
	}
	return false;
}
