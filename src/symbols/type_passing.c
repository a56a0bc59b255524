/* The classification of the x86-64 System V ABI, section 3.2.3. */
#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/types.h"

enum {
	WORD = 8,
	IN_REGISTERS_MAX = 16,
	PARTS_MAX = 4096, /* that are looked at in one type */
	NESTING_MAX = 32,
};

struct classing {
	struct abi_passing passing;
	enum abi_class whole; /* ABI_NONE, unless something overrides the words */
	bool has_wide_vector;
	bool is_packed;
	unsigned parts;
	unsigned nesting;
};

static void override(struct classing *classing, enum abi_class whole)
{
	/* One part that can't be copied decides, whatever else is unknown. */
	if (classing->whole != ABI_REFERENCE && (whole == ABI_REFERENCE || whole > classing->whole))
		classing->whole = whole;
}

static void merge(struct classing *classing, uint64_t offset, uint64_t size, enum abi_class new)
{
	for (uint64_t word = offset / WORD; word < 2 && word * WORD < offset + size; word++) {
		enum abi_class *old = &classing->passing.words[word];
		if (*old == ABI_NONE || new == ABI_INTEGER)
			*old = new;
		else if (*old != new &&*old != ABI_INTEGER && (*old == ABI_X87 || new == ABI_X87))
			override(classing, ABI_MEMORY);
		else if (*old != new &&*old != ABI_INTEGER)
			*old = ABI_SSE;
	}
}

static void add_scalar(struct classing *classing, uint64_t offset, uint64_t size,
		       uint64_t alignment, enum abi_class class)
{
	if (alignment == 0) {
		override(classing, ABI_UNKNOWN);
		return;
	}
	classing->passing.alignment = MAX(classing->passing.alignment, alignment);
	classing->is_packed |= offset % alignment != 0;
	if (class == ABI_SSE && alignment > WORD) {
		merge(classing, offset, WORD, ABI_SSE);
		merge(classing, offset + WORD, WORD, ABI_SSE_UPPER);
	} else {
		merge(classing, offset, size, class);
	}
}

/* Whether its one parameter besides `this` is a reference to the class. */
static bool takes_own_class(Dwarf_Die *function, Dwarf_Die *class)
{
	Dwarf_Die die;
	Dwarf_Die type;
	unsigned count = 0;
	bool is_own = false;
	for (int end = dwarf_child(function, &die); !end; end = dwarf_siblingof(&die, &die)) {
		if (dwarf_tag(&die) != DW_TAG_formal_parameter || die_flag(&die, DW_AT_artificial))
			continue;
		count++;
		is_own = type_of(&die, &type) &&
			 (dwarf_tag(&type) == DW_TAG_reference_type ||
			  dwarf_tag(&type) == DW_TAG_rvalue_reference_type) &&
			 type_of(&type, &type) && type.addr == class->addr;
	}
	return count == 1 && is_own;
}

/* GCC does not say how a class is passed, so apply the C++ ABI's rule to what it declares. */
static bool has_own_copying(Dwarf_Die *class)
{
	const char *class_name = dwarf_diename(class);
	size_t length = class_name ? strcspn(class_name, "<") : 0;
	unsigned copiers = 0;
	unsigned deleted = 0;
	Dwarf_Die die;
	for (int end = dwarf_child(class, &die); !end; end = dwarf_siblingof(&die, &die)) {
		const char *name = dwarf_diename(&die);
		if (die_number(&die, DW_AT_virtuality, 0))
			return true;
		if (dwarf_tag(&die) != DW_TAG_subprogram || !name ||
		    die_flag(&die, DW_AT_artificial))
			continue;
		bool copies = length && strlen(name) == length &&
			      strncmp(name, class_name, length) == 0 &&
			      takes_own_class(&die, class);
		bool is_deleted = die_flag(&die, DW_AT_deleted);
		copiers += copies;
		deleted += copies && is_deleted;
		if ((copies || name[0] == '~') && !is_deleted &&
		    die_number(&die, DW_AT_defaulted, 0) != DW_DEFAULTED_in_class)
			return true;
	}
	return copiers && copiers == deleted;
}

static void add_type(struct classing *classing, Dwarf_Die *type, uint64_t offset);

static void add_record(struct classing *classing, Dwarf_Die *type, uint64_t offset)
{
	uint64_t convention = die_number(type, DW_AT_calling_convention, 0);
	if (convention ? convention == DW_CC_pass_by_reference : has_own_copying(type))
		override(classing, ABI_REFERENCE);
	if (die_flag(type, DW_AT_declaration))
		override(classing, ABI_UNKNOWN);

	Dwarf_Die die;
	struct type_member member;
	for (int end = dwarf_child(type, &die); !end && classing->whole != ABI_REFERENCE;
	     end = dwarf_siblingof(&die, &die)) {
		if (!type_member(&die, &member))
			continue;
		uint64_t at = offset + member.bit_offset / 8;
		classing->passing.alignment =
			MAX(classing->passing.alignment, die_number(&die, DW_AT_alignment, 0));
		if (member.bit_size)
			merge(classing, at, (member.bit_offset % 8 + member.bit_size + 7) / 8,
			      ABI_INTEGER);
		else
			add_type(classing, &member.type, at);
	}
}

static void add_array(struct classing *classing, Dwarf_Die *type, uint64_t offset)
{
	uint64_t size = type_size(type);
	Dwarf_Die element;
	uint64_t step = type_of(type, &element) ? type_size(&element) : 0;
	if (die_flag(type, DW_AT_GNU_vector)) {
		classing->has_wide_vector |= size > IN_REGISTERS_MAX;
		add_scalar(classing, offset, size, size < WORD ? 0 : size, ABI_SSE);
		return;
	}
	for (uint64_t at = 0; step && at < size && at < IN_REGISTERS_MAX; at += step)
		add_type(classing, &element, offset + at);
}

static void add_type(struct classing *classing, Dwarf_Die *type, uint64_t offset)
{
	if (++classing->parts > PARTS_MAX || classing->nesting == NESTING_MAX) {
		override(classing, ABI_UNKNOWN);
		return;
	}
	uint64_t size = type_size(type);
	uint64_t encoding = die_number(type, DW_AT_encoding, 0);
	classing->nesting++;
	classing->passing.alignment =
		MAX(classing->passing.alignment, die_number(type, DW_AT_alignment, 0));
	if (type_is_record(type))
		add_record(classing, type, offset);
	else if (dwarf_tag(type) == DW_TAG_array_type)
		add_array(classing, type, offset);
	else if (dwarf_tag(type) == DW_TAG_ptr_to_member_type)
		override(classing, ABI_UNKNOWN);
	else if (encoding == DW_ATE_complex_float)
		add_scalar(classing, offset, size, size > IN_REGISTERS_MAX ? 0 : size / 2, ABI_SSE);
	else if (encoding == DW_ATE_float || encoding == DW_ATE_decimal_float)
		add_scalar(classing, offset, size, size, type_is_x87(type) ? ABI_X87 : ABI_SSE);
	else
		add_scalar(classing, offset, size, size, ABI_INTEGER);
	classing->nesting--;
}

struct abi_passing type_passing(Dwarf_Die *type)
{
	struct classing classing = {.passing = {.size = type_size(type), .alignment = WORD}};
	struct abi_passing *passing = &classing.passing;
	add_type(&classing, type, 0);

	if (classing.is_packed)
		passing->alignment = WORD;
	if (classing.is_packed || passing->size > IN_REGISTERS_MAX ||
	    (passing->words[0] == ABI_X87) != (passing->words[1] == ABI_X87))
		override(&classing, ABI_MEMORY);
	/* That goes in a register only if the compiler was told of AVX. */
	if (classing.has_wide_vector)
		override(&classing, ABI_UNKNOWN);
	if (passing->words[1] == ABI_SSE_UPPER && passing->words[0] != ABI_SSE)
		passing->words[1] = ABI_SSE;
	if (classing.whole != ABI_NONE)
		passing->words[0] = passing->words[1] = classing.whole;
	return *passing;
}
