/* Each entry of .eh_frame covers one function, and stripping leaves them. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "symbols/extents.h"

enum {
	FORMAT_MASK = 0x0f,
	BASE_MASK = 0xf0
};

/* 0 for the variable-length formats, which compilers don't use for code addresses. */
static size_t encoded_size(uint8_t encoding, size_t pointer_size)
{
	switch (encoding & FORMAT_MASK & ~DW_EH_PE_signed) {
	case DW_EH_PE_absptr:
		return pointer_size;
	case DW_EH_PE_udata2:
		return 2;
	case DW_EH_PE_udata4:
		return 4;
	case DW_EH_PE_udata8:
		return 8;
	default:
		return 0;
	}
}

/* How the CIE's entries write addresses, or DW_EH_PE_omit if that can't be told. */
static uint8_t address_encoding(const Dwarf_CIE *cie, size_t pointer_size)
{
	if (cie->augmentation[0] != 'z')
		return cie->augmentation[0] ? DW_EH_PE_omit : DW_EH_PE_absptr;

	size_t at = 0;
	for (const char *letter = cie->augmentation + 1; *letter; letter++) {
		if (*letter == 'S')
			continue;
		if (at >= cie->augmentation_data_size || !strchr("RPL", *letter))
			return DW_EH_PE_omit;
		uint8_t encoding = cie->augmentation_data[at++];
		if (*letter == 'R')
			return encoding;
		if (*letter == 'P')
			at += encoded_size(encoding, pointer_size);
	}
	return DW_EH_PE_absptr;
}

static uint64_t read_encoded(const uint8_t *bytes, size_t size, uint8_t encoding,
			     bool is_big_endian)
{
	uint64_t value = 0;
	for (size_t i = 0; i < size; i++)
		value |= (uint64_t)bytes[is_big_endian ? size - 1 - i : i] << 8 * i;
	uint64_t sign = encoding & DW_EH_PE_signed ? UINT64_C(1) << (8 * size - 1) : 0;
	return (value ^ sign) - sign;
}

/* `address` is where the entry's own first field is loaded. */
static void add_range(struct extents *extents, const Dwarf_FDE *entry, uint64_t address,
		      uint8_t encoding, size_t pointer_size)
{
	size_t size = encoded_size(encoding, pointer_size);
	unsigned base = encoding & BASE_MASK;
	if (size == 0 || entry->end - entry->start < (ptrdiff_t)(2 * size) ||
	    (base != DW_EH_PE_absptr && base != DW_EH_PE_pcrel))
		return;
	bool is_big_endian = elf_getident(extents->image->binary, NULL)[EI_DATA] == ELFDATA2MSB;
	uint64_t start = read_encoded(entry->start, size, encoding, is_big_endian);
	extents_add(extents, base == DW_EH_PE_pcrel ? start + address : start,
		    read_encoded(entry->start + size, size, encoding, is_big_endian),
		    (struct extent){.kind = EXTENT_UNWIND});
}

void extents_add_unwind_ranges(struct extents *extents)
{
	Elf *elf = extents->image->binary;
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(image_section(elf, ".eh_frame", &header), NULL);
	const unsigned char *ident = data ? (const unsigned char *)elf_getident(elf, NULL) : NULL;
	if (!ident)
		return;

	size_t pointer_size = ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	Dwarf_Off next = 0;
	Dwarf_CFI_Entry entry;
	for (Dwarf_Off at = 0; dwarf_next_cfi(ident, data, true, at, &next, &entry) == 0;
	     at = next) {
		Dwarf_Off unused;
		Dwarf_CFI_Entry common;
		if (dwarf_cfi_cie_p(&entry) ||
		    dwarf_next_cfi(ident, data, true, entry.fde.CIE_pointer, &unused, &common) ||
		    !dwarf_cfi_cie_p(&common))
			continue;
		uint64_t field = (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf);
		add_range(extents, &entry.fde, header.sh_addr + field,
			  address_encoding(&common.cie, pointer_size), pointer_size);
	}
}
