#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <limits.h>
#include <string.h>

#include "hardware/binary_layout.h"

#define PAGE_BYTES UINT64_C(4096)

/* The first is the lowest, but for a vmlinux, whose later segment of per-CPU data is at 0. */
static void add_segments(Elf *elf, size_t count, struct binary_layout *layout)
{
	bool has_base = false;
	GElf_Phdr header;
	for (size_t i = 0; i < count && i < INT_MAX && gelf_getphdr(elf, (int)i, &header); i++) {
		if (header.p_type != PT_LOAD)
			continue;
		if (!has_base)
			layout->base = header.p_vaddr & ~(PAGE_BYTES - 1);
		has_base = true;
		struct binary_segment segment = {header.p_vaddr, header.p_offset, header.p_filesz};
		if (header.p_flags & PF_X)
			put_bytes(&layout->segments, &segment, sizeof(segment));
	}
}

/* A kernel module has no segments. Its base is where its first code section went. */
static void add_first_code_section(Elf *elf, struct binary_layout *layout)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) &&
		    header.sh_type == SHT_PROGBITS && header.sh_size) {
			struct binary_segment segment = {0, header.sh_offset, header.sh_size};
			put_bytes(&layout->segments, &segment, sizeof(segment));
			return;
		}
	}
}

struct trail_error *elf_read_layout(int descriptor, struct trail_module *module,
				    struct binary_layout *layout)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
	size_t count = 0;
	if (!elf || elf_kind(elf) != ELF_K_ELF || elf_getphdrnum(elf, &count)) {
		elf_end(elf);
		return error_new(TRAIL_ERROR_CORRUPT, "its ELF headers are damaged");
	}
	if (count)
		add_segments(elf, count, layout);
	else
		add_first_code_section(elf, layout);

	const void *id = NULL;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
	if (size > 0 && size <= TRAIL_BUILD_ID_MAX) {
		module->build_id_size = (uint32_t)size;
		memcpy(module->build_id, id, (size_t)size);
	}
	elf_end(elf);
	return NULL;
}
