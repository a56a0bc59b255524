#include "gdb/registers.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rsp/payload.h"

static void add_register(struct register_layout *layout, const struct register_spec *spec,
			 unsigned index, struct rsp_buffer *xml)
{
	assert(layout->count < REGISTERS_MAX &&
	       layout->size + spec->bits / 8 <= REGISTER_BYTES_MAX);
	struct register_slot *slot = &layout->slots[layout->count];
	*slot = (struct register_slot){.offset = (uint16_t)layout->size, .size = spec->bits / 8};
	if (spec->count)
		snprintf(slot->name, sizeof(slot->name), "%s%u%s", spec->name, spec->first + index,
			 spec->suffix ? spec->suffix : "");
	else
		snprintf(slot->name, sizeof(slot->name), "%s", spec->name);
	rsp_printf(xml, "<reg name=\"%s\" bitsize=\"%u\" type=\"%s\" regnum=\"%zu\"", slot->name,
		   spec->bits, spec->type ? spec->type : "int", layout->count);
	if (spec->group)
		rsp_printf(xml, " group=\"%s\"", spec->group);
	rsp_put(xml, "/>\n");
	layout->count++;
	layout->size += slot->size;
}

/* `tsave` copies the description, and `target tfile` refuses long lines. */
struct trail_error *register_layout_build(const struct register_description *description,
					  struct register_layout *out)
{
	struct register_layout layout = {.isa = description->isa,
					 .is_big_endian = description->is_big_endian};
	struct rsp_buffer xml = {0};
	rsp_printf(&xml,
		   "<?xml version=\"1.0\"?>\n<!DOCTYPE target SYSTEM \"gdb-target.dtd\">\n"
		   "<target version=\"1.0\">\n<architecture>%s</architecture>\n",
		   description->architecture);
	if (description->osabi)
		rsp_printf(&xml, "<osabi>%s</osabi>\n", description->osabi);
	for (const struct register_feature *feature = description->features; feature->name;
	     feature++) {
		rsp_printf(&xml, "<feature name=\"%s\">\n%s", feature->name,
			   feature->types ? feature->types : "");
		for (const struct register_spec *spec = feature->specs; spec->name; spec++) {
			for (unsigned i = 0; i == 0 || i < spec->count; i++)
				add_register(&layout, spec, i, &xml);
		}
		rsp_put(&xml, "</feature>\n");
	}
	rsp_put(&xml, "</target>\n");
	if (xml.failed) {
		rsp_buffer_release(&xml);
		return error_no_memory();
	}
	layout.xml = xml.data;
	layout.pc = register_find(&layout, description->pc);
	layout.sp = register_find(&layout, description->sp);
	layout.fp = description->fp ? register_find(&layout, description->fp) : layout.count;
	layout.bare_count = description->last_of_bare
				    ? register_find(&layout, description->last_of_bare) + 1
				    : layout.count;
	assert(layout.pc < layout.count && layout.sp < layout.count &&
	       layout.bare_count <= layout.count);
	*out = layout;
	return NULL;
}

void register_layout_release(struct register_layout *layout)
{
	free(layout->xml);
	layout->xml = NULL;
}

size_t register_find(const struct register_layout *layout, const char *name)
{
	size_t number = 0;
	while (number < layout->count && strcmp(layout->slots[number].name, name) != 0)
		number++;
	return number;
}

/* Where the register's byte of that significance is. */
static size_t byte_at(const struct register_layout *layout, size_t number, size_t significance)
{
	const struct register_slot *slot = &layout->slots[number];
	return slot->offset +
	       (layout->is_big_endian ? slot->size - 1 - significance : significance);
}

uint64_t register_get(const struct register_layout *layout, const struct register_values *values,
		      size_t number)
{
	uint64_t value = 0;
	for (size_t i = 0; i < layout->slots[number].size && i < sizeof(value); i++)
		value |= (uint64_t)values->bytes[byte_at(layout, number, i)] << (8 * i);
	return value;
}

void register_set(const struct register_layout *layout, struct register_values *values,
		  size_t number, uint64_t value)
{
	for (size_t i = 0; i < layout->slots[number].size; i++, value >>= 8)
		values->bytes[byte_at(layout, number, i)] = (uint8_t)value;
	values->is_known[number] = true;
}
