#include "qemu/plugin/imports.h"

#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES ((uintptr_t)getpagesize())

/* The relocations that fill in an imported function's address. */
#if defined(__x86_64__)
#define IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#elif defined(__aarch64__)
#define IS_IMPORT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#elif defined(__s390x__)
#define IS_IMPORT(type) ((type) == R_390_JMP_SLOT || (type) == R_390_GLOB_DAT)
#elif defined(__riscv)
#define IS_IMPORT(type) ((type) == R_RISCV_JUMP_SLOT || (type) == R_RISCV_64)
#elif defined(__powerpc64__) && _CALL_ELF == 2
#define IS_IMPORT(type) ((type) == R_PPC64_JMP_SLOT || (type) == R_PPC64_ADDR64)
#else
#define IS_IMPORT(type) ((void)(type), false)
#endif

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

static uintptr_t dynamic_value(const struct main_program *program, int64_t tag)
{
	for (const Elf64_Dyn *entry = program->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	}
	return 0;
}

/* glibc has already added the base, except on RISC-V. */
static const void *dynamic_address(const struct main_program *program, int64_t tag)
{
	uintptr_t value = dynamic_value(program, tag);
	return (const void *)(value && value < program->base ? program->base + value : value);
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
	const Elf64_Sym *symbols = dynamic_address(program, DT_SYMTAB);
	const char *names = dynamic_address(program, DT_STRTAB);
	const Elf64_Rela *table = dynamic_address(program, table_tag);
	size_t count =
		table && symbols && names ? dynamic_value(program, size_tag) / sizeof(*table) : 0;
	bool found = false;
	for (size_t i = 0; i < count; i++) {
		uint64_t type = ELF64_R_TYPE(table[i].r_info);
		if (IS_IMPORT(type) &&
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
