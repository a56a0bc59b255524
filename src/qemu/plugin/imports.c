#include "qemu/plugin/imports.h"

#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_BYTES ((uintptr_t)4096)

struct main_program {
	uintptr_t base;
	const Elf64_Dyn *dynamic;
	/* The pages that became read-only after relocation. */
	uintptr_t sealed_start;
	uintptr_t sealed_end;
};

static int describe_first(struct dl_phdr_info *info, size_t size, void *data)
{
	(void)size;
	struct main_program *program = data;
	program->base = info->dlpi_addr;
	for (const Elf64_Phdr *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum;
	     at++) {
		uintptr_t start = info->dlpi_addr + at->p_vaddr;
		if (at->p_type == PT_DYNAMIC)
			program->dynamic = (const Elf64_Dyn *)start;
		if (at->p_type == PT_GNU_RELRO) {
			program->sealed_start = start & -PAGE_BYTES;
			program->sealed_end = (start + at->p_memsz) & -PAGE_BYTES;
		}
	}
	return 1;
}

/* glibc has already added the base to those that are addresses. */
static uintptr_t dynamic_value(const struct main_program *program, int64_t tag)
{
	for (const Elf64_Dyn *entry = program->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	}
	return 0;
}

static bool overwrite(const struct main_program *program, uintptr_t slot, void *value)
{
	void *page = (void *)(slot & -PAGE_BYTES);
	bool is_sealed = slot >= program->sealed_start && slot < program->sealed_end;
	if (is_sealed && mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE) < 0)
		return false;
	*(void **)slot = value;
	if (is_sealed)
		mprotect(page, PAGE_BYTES, PROT_READ);
	return true;
}

static bool redirect_in(const struct main_program *program, int64_t table_tag, int64_t size_tag,
			const char *name, void *replacement)
{
	const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_value(program, DT_SYMTAB);
	const char *names = (const char *)dynamic_value(program, DT_STRTAB);
	const Elf64_Rela *table = (const Elf64_Rela *)dynamic_value(program, table_tag);
	size_t count =
		table && symbols && names ? dynamic_value(program, size_tag) / sizeof(*table) : 0;
	bool found = false;
	for (size_t i = 0; i < count; i++) {
		uint64_t type = ELF64_R_TYPE(table[i].r_info);
		if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
		    strcmp(names + symbols[ELF64_R_SYM(table[i].r_info)].st_name, name) == 0)
			found |= overwrite(program, program->base + table[i].r_offset, replacement);
	}
	return found;
}

bool imports_redirect(const char *name, void *replacement)
{
	struct main_program program = {0};
	dl_iterate_phdr(describe_first, &program);
	bool through_plt = redirect_in(&program, DT_JMPREL, DT_PLTRELSZ, name, replacement);
	return redirect_in(&program, DT_RELA, DT_RELASZ, name, replacement) || through_plt;
}
