#include "gdb/stub_registers.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

#define VALUE_BYTES 64
#define REGISTER_BITS_MAX 128

static struct trail_error *malformed(void)
{
	return error_new(TRAIL_ERROR_FOREIGN, "QEMU's description of its registers can't be used");
}

/* The next `<name` outside comments, or NULL. */
static const char *find_tag(const char *at, const char *name)
{
	while (at && (at = strchr(at, '<'))) {
		if (strncmp(at, "<!--", 4) == 0)
			at = strstr(at, "-->");
		else if (strncmp(at + 1, name, strlen(name)) == 0)
			return at;
		else
			at++;
	}
	return NULL;
}

static bool get_attribute(const char *tag, const char *name, char value[VALUE_BYTES])
{
	char key[VALUE_BYTES];
	size_t key_length = (size_t)snprintf(key, sizeof(key), " %s=\"", name);
	const char *at = memmem(tag, strcspn(tag, ">"), key, key_length);
	size_t length = at ? strcspn(at + key_length, "\"") : 0;
	if (!length || length >= VALUE_BYTES)
		return false;
	snprintf(value, VALUE_BYTES, "%.*s", (int)length, at + key_length);
	return true;
}

/* `tsave` copies the description into a file whose lines must be short. */
static void put_in_lines(struct rsp_buffer *out, const char *text, size_t size)
{
	for (const char *between; (between = memmem(text, size, "><", 2));) {
		size_t length = (size_t)(between + 1 - text);
		rsp_put_bytes(out, text, length);
		rsp_put(out, "\n");
		text += length;
		size -= length;
	}
	rsp_put_bytes(out, text, size);
}

static struct trail_error *gather(stub_file_fn *read_file, void *context, struct rsp_buffer *out)
{
	AUTO_RSP_BUFFER struct rsp_buffer top = {0};
	rsp_put(&top, "");
	struct trail_error *err = read_file(context, "target.xml", &top);
	if (err || top.failed)
		return err ? err : error_no_memory();
	const char *at = top.data;
	for (const char *tag; (tag = find_tag(at, "xi:include ")); at = strchr(tag, '>') + 1) {
		AUTO_RSP_BUFFER struct rsp_buffer part = {0};
		char name[VALUE_BYTES];
		if (!get_attribute(tag, "href", name) || !strchr(tag, '>') ||
		    out->size > STUB_DESCRIPTION_BYTES_MAX)
			return malformed();
		if ((err = read_file(context, name, &part)))
			return err;
		const char *feature = find_tag(part.data, "feature ");
		put_in_lines(out, at, (size_t)(tag - at));
		if (feature)
			put_in_lines(out, feature, strlen(feature));
	}
	put_in_lines(out, at, strlen(at));
	return out->failed ? error_no_memory() : NULL;
}

static bool add_register(struct register_layout *layout, const char *tag)
{
	char name[VALUE_BYTES], value[VALUE_BYTES];
	if (!get_attribute(tag, "name", name) || !get_attribute(tag, "bitsize", value))
		return false;
	unsigned long bits = strtoul(value, NULL, 10);
	unsigned long number =
		get_attribute(tag, "regnum", value) ? strtoul(value, NULL, 10) : layout->count;
	if (number < layout->count || number >= STUB_REGISTERS_MAX || !bits || bits % 8 ||
	    bits > REGISTER_BITS_MAX || strlen(name) >= sizeof(layout->slots->name))
		return false;
	while (layout->count <= number)
		layout->slots[layout->count++] =
			(struct register_slot){.offset = (uint16_t)layout->size};
	memcpy(layout->slots[number].name, name, strlen(name));
	layout->slots[number].size = (uint16_t)(bits / 8);
	layout->size += bits / 8;
	return true;
}

/* Leaves the layout alone if it fails. */
static bool add_feature(struct register_layout *layout, const char *feature)
{
	const char *end = find_tag(feature, "/feature");
	size_t count = layout->count, size = layout->size;
	for (const char *tag = feature; end && (tag = find_tag(tag + 1, "reg ")) && tag < end;) {
		if (!add_register(layout, tag)) {
			layout->count = count;
			layout->size = size;
			return false;
		}
	}
	return end != NULL;
}

static size_t find_either(const struct register_layout *layout, const char *one, const char *other)
{
	size_t number = register_find(layout, one);
	return number < layout->count ? number : register_find(layout, other);
}

struct trail_error *stub_layout_build(stub_file_fn *read_file, void *context, enum trail_isa isa,
				      bool with_floats, struct register_layout *out)
{
	AUTO_RSP_BUFFER struct rsp_buffer xml = {0};
	struct trail_error *err = gather(read_file, context, &xml);
	if (err)
		return err;
	struct register_layout layout = {
		.isa = isa, .is_big_endian = isa == TRAIL_ISA_PPC64 || isa == TRAIL_ISA_S390X};
	const char *core = find_tag(xml.data, "feature ");
	if (!core || !add_feature(&layout, core))
		return malformed();
	const char *second = find_tag(core + 1, "feature ");
	char name[VALUE_BYTES];
	if (with_floats && second && get_attribute(second, "name", name) &&
	    (strstr(name, ".fpu") || strstr(name, ".vfp")))
		add_feature(&layout, second);

	layout.bare_count = layout.fp = layout.count;
	layout.pc = find_either(&layout, "pc", isa == TRAIL_ISA_S390X ? "pswa" : "rip");
	layout.sp = find_either(&layout, "sp", "rsp");
	if (layout.pc == layout.count)
		return malformed();
	layout.xml = strdup(xml.data);
	if (!layout.xml)
		return error_no_memory();
	*out = layout;
	return NULL;
}
