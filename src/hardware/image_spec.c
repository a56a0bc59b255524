#include "hardware/image_spec.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

bool image_number_parse(const char *text, uint64_t *out)
{
	if (strncasecmp(text, "0x", 2) != 0)
		return text_to_number(text, out);
	char *end = NULL;
	errno = 0;
	uint64_t value = strtoull(text, &end, 16);
	if (errno || *end || !isxdigit((unsigned char)text[2]))
		return false;
	*out = value;
	return true;
}

void image_specs_release(struct image_specs *specs)
{
	for (size_t i = 0; i < specs->count; i++)
		free(specs->items[i].path);
	free(specs->items);
	*specs = (struct image_specs){0};
}

static struct trail_error *parse_file(const char *text, struct image_spec *spec)
{
	const char *at = strrchr(text, '@');
	if (at && access(text, F_OK) != 0) {
		spec->has_base = true;
		if (!image_number_parse(at + 1, &spec->base))
			return error_new(TRAIL_ERROR_ARGUMENT,
					 "--image %s: the address is no number; write it as in "
					 "FILE@0x400000",
					 text);
	}
	spec->path = spec->has_base ? strndup(text, (size_t)(at - text)) : strdup(text);
	return spec->path ? NULL : error_no_memory();
}

static struct trail_error *parse_item(const char *text, struct image_specs *specs)
{
	bool is_cr3 = strncmp(text, "cr3=", strlen("cr3=")) == 0;
	if (!is_cr3 && strncmp(text, "vmcs=", strlen("vmcs=")) != 0)
		return parse_file(text, &specs->items[specs->count++]);
	uint64_t value = 0;
	if (!specs->count || !image_number_parse(strchr(text, '=') + 1, &value) || !value)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--image: %s must follow a file and give an address, as in "
				 "FILE@0x400000,cr3=0x1aa000",
				 text);
	struct image_spec *spec = &specs->items[specs->count - 1];
	*(is_cr3 ? &spec->cr3 : &spec->vmcs) = value;
	return NULL;
}

struct trail_error *image_specs_parse(char *const *items, struct image_specs *out)
{
	size_t count = 0;
	while (items && items[count])
		count++;
	AUTO_IMAGE_SPECS struct image_specs specs = {calloc(count + 1, sizeof(*specs.items)), 0};
	if (!specs.items)
		return error_no_memory();
	for (size_t i = 0; i < count; i++) {
		struct trail_error *err = parse_item(items[i], &specs);
		if (err)
			return err;
	}
	*out = specs;
	specs = (struct image_specs){0};
	return NULL;
}

struct trail_error *image_spec_load(const struct image_spec *spec, struct builder *builder,
				    struct space *space)
{
	struct binary *binary = NULL;
	struct trail_error *err = binary_open(builder, spec->path, &binary);
	if (err)
		return err;
	size_t segments = 0;
	binary_segments(binary, &segments);
	if (!segments)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s holds no code; name the file that ran",
				 spec->path);
	if (!spec->has_base && !binary_base(binary))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s does not say where it is loaded; write it as FILE@ADDRESS",
				 spec->path);
	return space_load(space, 0, binary, spec->has_base ? spec->base : binary_base(binary));
}
