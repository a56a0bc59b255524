#include "symbols/types.h"

#include <dwarf.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
	NESTING_MAX = 3,
	PAGE_BYTES = 4096,
	X87_BYTES = 10,
};

uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number = 0;
	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) ? otherwise
										     : number;
}

bool die_flag(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	bool flag = false;
	return dwarf_formflag(dwarf_attr_integrate(die, name, &attribute), &flag) == 0 && flag;
}

bool type_of(Dwarf_Die *die, Dwarf_Die *out)
{
	Dwarf_Attribute attribute;
	if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), out) ||
	    dwarf_peel_type(out, out) != 0)
		return false;
	dwarf_formref_die(dwarf_attr(out, DW_AT_signature, &attribute), out);
	return true;
}

uint64_t type_size(Dwarf_Die *type)
{
	Dwarf_Word size = 0;
	if (dwarf_tag(type) == DW_TAG_unspecified_type) /* nullptr_t */
		return sizeof(uint64_t);
	return dwarf_aggregate_size(type, &size) ? 0 : size;
}

bool type_is_record(Dwarf_Die *type)
{
	int tag = dwarf_tag(type);
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool type_is_x87(Dwarf_Die *type)
{
	const char *name = dwarf_diename(type);
	return type_size(type) == 16 && name &&
	       (strcmp(name, "long double") == 0 || strcmp(name, "_Float64x") == 0);
}

bool type_member(Dwarf_Die *child, struct type_member *out)
{
	int tag = dwarf_tag(child);
	if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
	    die_flag(child, DW_AT_declaration) || !type_of(child, &out->type))
		return false;
	uint64_t unplaced = dwarf_hasattr(child, DW_AT_data_member_location) ? UINT64_MAX : 0;
	uint64_t offset = die_number(child, DW_AT_data_member_location, unplaced);
	out->bit_size = die_number(child, DW_AT_bit_size, 0);
	out->bit_offset = offset == UINT64_MAX
				  ? offset
				  : die_number(child, DW_AT_data_bit_offset, offset * 8);
	/* Before DWARF 5, bits count from the top of their storage unit. */
	if (dwarf_hasattr(child, DW_AT_bit_offset))
		out->bit_offset += die_number(child, DW_AT_byte_size, type_size(&out->type)) * 8 -
				   die_number(child, DW_AT_bit_offset, 0) - out->bit_size;
	return true;
}

/* Some bytes to read as a type. */
struct reading {
	const char *name;
	const uint8_t *bytes;
	size_t size;
	unsigned first_bit, bit_size; /* of a bit field */
	unsigned nesting;
	const struct value_memory *memory;
	struct values *out;
};

static void read_any(Dwarf_Die *type, struct reading reading);

static uint64_t integer_bits(const struct reading *reading, bool is_signed)
{
	unsigned __int128 wide = 0;
	memcpy(&wide, reading->bytes, MIN(reading->size, sizeof(wide)));
	unsigned unused =
		64 - (reading->bit_size ? reading->bit_size : (unsigned)reading->size * 8);
	uint64_t bits = (uint64_t)(wide >> reading->first_bit) << unused;
	return is_signed ? (uint64_t)((int64_t)bits >> unused) : bits >> unused;
}

static bool is_signed_encoding(uint64_t encoding)
{
	return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

static bool is_character(Dwarf_Die *type)
{
	const char *name = dwarf_diename(type);
	return dwarf_tag(type) == DW_TAG_base_type && name && strcmp(name, "char") == 0;
}

static char *real_text(const uint8_t *bytes, size_t size)
{
	float single = 0;
	double twice = 0;
	long double real = 0;
	if (size == sizeof(single))
		real = *(float *)memcpy(&single, bytes, size);
	else if (size == sizeof(twice))
		real = *(double *)memcpy(&twice, bytes, size);
	else
		memcpy(&real, bytes, X87_BYTES);

	char text[48];
	for (int digits = FLT_DIG; digits <= LDBL_DECIMAL_DIG; digits++) {
		snprintf(text, sizeof(text), "%.*Lg", digits, real);
		if (real == (size == sizeof(single)  ? strtof(text, NULL)
			     : size == sizeof(twice) ? strtod(text, NULL)
						     : strtold(text, NULL)))
			break;
	}
	return strdup(text);
}

/* A 128-bit integer is read only if 64 bits hold it. */
static bool narrow(struct reading *reading, bool is_signed)
{
	if (reading->bit_size || reading->size <= sizeof(uint64_t))
		return true;
	uint8_t filling = is_signed && reading->bytes[7] >> 7 ? 0xff : 0;
	for (; reading->size > sizeof(uint64_t); reading->size--)
		if (reading->bytes[reading->size - 1] != filling)
			return false;
	return true;
}

static struct value base_value(Dwarf_Die *type, struct reading reading)
{
	uint64_t encoding = die_number(type, DW_AT_encoding, 0);
	bool is_signed = is_signed_encoding(encoding);
	if (encoding == DW_ATE_float &&
	    (reading.size == 4 || reading.size == 8 || type_is_x87(type)))
		return (struct value){VALUE_REAL, .text = real_text(reading.bytes, reading.size)};
	if ((!is_signed && encoding != DW_ATE_unsigned && encoding != DW_ATE_unsigned_char &&
	     encoding != DW_ATE_boolean && encoding != DW_ATE_UTF) ||
	    !narrow(&reading, is_signed))
		return (struct value){VALUE_UNKNOWN};

	struct value value = {is_signed ? VALUE_SIGNED : VALUE_UNSIGNED,
			      .bits = integer_bits(&reading, is_signed)};
	if (encoding == DW_ATE_boolean && value.bits <= 1)
		value.kind = VALUE_BOOL;
	if (is_character(type))
		value.kind = VALUE_CHARACTER;
	return value;
}

static struct value enum_value(Dwarf_Die *type, struct reading reading)
{
	Dwarf_Die die;
	bool is_signed =
		!type_of(type, &die) || is_signed_encoding(die_number(&die, DW_AT_encoding, 0));
	if (!narrow(&reading, is_signed))
		return (struct value){VALUE_UNKNOWN};
	uint64_t bits = integer_bits(&reading, is_signed);
	for (int end = dwarf_child(type, &die); !end; end = dwarf_siblingof(&die, &die))
		if (die_number(&die, DW_AT_const_value, ~bits) == bits && dwarf_diename(&die))
			return (struct value){VALUE_ENUM, .bits = bits,
					      .text = strdup(dwarf_diename(&die))};
	return (struct value){is_signed ? VALUE_SIGNED : VALUE_UNSIGNED, .bits = bits};
}

static struct value pointer_value(Dwarf_Die *type, struct reading reading)
{
	if (reading.size != sizeof(uint64_t))
		return (struct value){VALUE_UNKNOWN};
	struct value value = {VALUE_POINTER, .bits = integer_bits(&reading, false)};
	Dwarf_Die target;
	if (!value.bits || dwarf_tag(type) != DW_TAG_pointer_type || !type_of(type, &target) ||
	    !is_character(&target))
		return value;

	/* A page at a time, since the next may be unmapped. */
	char text[VALUE_STRING_MAX + 1];
	size_t size = 0;
	while (size < sizeof(text) && !memchr(text, 0, size)) {
		size_t step =
			MIN(sizeof(text) - size, PAGE_BYTES - (value.bits + size) % PAGE_BYTES);
		if (!reading.memory->read(reading.memory->context, value.bits + size, text + size,
					  step))
			break;
		size += step;
	}
	if (size == 0)
		return value;
	value.kind = VALUE_STRING;
	value.is_cut = !memchr(text, 0, size);
	value.text = strndup(text, MIN(size, (size_t)VALUE_STRING_MAX));
	return value;
}

/* Counts one more member of the value at `whole`. Returns false if that has enough. */
static bool admit_member(struct values *out, size_t whole)
{
	if (out->out_of_memory)
		return false;
	struct value *value = &out->items[whole];
	value->is_cut |= value->members == VALUE_MEMBERS_MAX;
	value->members += !value->is_cut;
	return !value->is_cut;
}

static struct reading part_of(struct reading whole, const char *name, uint64_t offset)
{
	struct reading part = whole;
	offset = MIN(offset, whole.size);
	part.name = name;
	part.bytes += offset;
	part.size -= offset;
	part.nesting++;
	return part;
}

static void read_record(Dwarf_Die *type, struct reading reading)
{
	size_t whole = reading.out->count;
	values_add(reading.out, (struct value){VALUE_STRUCT, reading.name,
					       .is_cut = reading.nesting == NESTING_MAX});
	Dwarf_Die die;
	struct type_member member;
	for (int end = dwarf_child(type, &die); !end; end = dwarf_siblingof(&die, &die)) {
		if (!type_member(&die, &member))
			continue;
		if (!admit_member(reading.out, whole))
			return;
		Dwarf_Die *named = dwarf_tag(&die) == DW_TAG_inheritance ? &member.type : &die;
		struct reading part = part_of(reading, dwarf_diename(named), member.bit_offset / 8);
		part.first_bit = member.bit_offset % 8;
		part.bit_size = (unsigned)MIN(member.bit_size, (uint64_t)UINT8_MAX);
		read_any(&member.type, part);
	}
}

/* One of several dimensions is read as a flat list. */
static void read_array(Dwarf_Die *type, struct reading reading)
{
	size_t whole = reading.out->count;
	Dwarf_Die element;
	uint64_t step = type_of(type, &element) ? type_size(&element) : 0;
	values_add(reading.out, (struct value){VALUE_ARRAY, reading.name,
					       .is_cut = !step || reading.nesting == NESTING_MAX});
	for (uint64_t at = 0; at < type_size(type) && admit_member(reading.out, whole); at += step)
		read_any(&element, part_of(reading, NULL, at));
}

static void read_any(Dwarf_Die *type, struct reading reading)
{
	int tag = dwarf_tag(type);
	uint64_t size = type_size(type);
	uint64_t needed = reading.bit_size ? (reading.first_bit + reading.bit_size + 7) / 8 : size;
	struct value value = {VALUE_UNKNOWN};
	if (type_is_record(type) && !die_flag(type, DW_AT_declaration))
		return read_record(type, reading);
	if (tag == DW_TAG_array_type)
		return read_array(type, reading);

	if (needed && needed <= reading.size && reading.bit_size <= 64) {
		reading.size = needed;
		if (tag == DW_TAG_base_type)
			value = base_value(type, reading);
		else if (tag == DW_TAG_enumeration_type)
			value = enum_value(type, reading);
		else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
			 tag == DW_TAG_rvalue_reference_type || tag == DW_TAG_unspecified_type)
			value = pointer_value(type, reading);
	}
	bool has_text =
		value.kind == VALUE_ENUM || value.kind == VALUE_REAL || value.kind == VALUE_STRING;
	reading.out->out_of_memory |= has_text && !value.text;
	value.name = reading.name;
	values_add(reading.out, value);
}

void type_read(Dwarf_Die *type, const char *name, const uint8_t *bytes, size_t size,
	       const struct value_memory *memory, struct values *out)
{
	read_any(type, (struct reading){name, bytes, size, .memory = memory, .out = out});
}
