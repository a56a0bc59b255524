/* ELF files in memory: the program and its loader, as the kernel would map them, and Zydis. */
#ifndef RUNTIME_ELF_IMAGE_H
#define RUNTIME_ELF_IMAGE_H

#include "engine/exec_plan.h"

struct elf_image {
	struct elf_headers headers;
	uint64_t bias; /* add it to an address in the file */
	uint64_t start;
	uint64_t end;
};

struct elf_import {
	const char *name;
	void *address;
};

/* Where a position-independent image should go, if there is room. Zeros leave it to the kernel. */
struct elf_wish {
	uint64_t low;
	uint64_t high;
};

/* Returns 0 or -errno. */
long elf_image_map(int file, struct elf_wish wish, struct elf_image *out);

/* Describes one that is in memory already, from its first byte on. */
bool elf_image_view(uint64_t address, struct elf_image *out);

const Elf64_Phdr *elf_image_segment(const struct elf_image *image, uint32_t type);
int elf_segment_protection(const Elf64_Phdr *segment);

/* The address of an exported symbol, or 0. */
uint64_t elf_image_symbol(const struct elf_image *image, const char *name);

/* `imports` ends with one that has no name, whose address stands in for all others. */
bool elf_image_relocate(const struct elf_image *image, const struct elf_import *imports);

#endif
