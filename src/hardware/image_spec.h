/* The files that a user names with --image, for a capture that does not say what code it ran. */
#ifndef HARDWARE_IMAGE_SPEC_H
#define HARDWARE_IMAGE_SPEC_H

#include "hardware/space.h"

/* FILE[@ADDRESS][,cr3=N][,vmcs=N]. With neither of the last two, it is in every address space. */
struct image_spec {
	char *path;
	bool has_base;
	uint64_t base;
	uint64_t cr3; /* 0 for any */
	uint64_t vmcs;
};

struct image_specs {
	struct image_spec *items;
	size_t count;
};

/* `items` is the option's values, split at their commas. It ends with NULL, or is NULL. */
struct trail_error *image_specs_parse(char *const *items, struct image_specs *out);
void image_specs_release(struct image_specs *specs);

#define AUTO_IMAGE_SPECS __attribute__((cleanup(image_specs_release)))

/* Opens it and maps it, from time 0, whatever its CR3 and VMCS. */
struct trail_error *image_spec_load(const struct image_spec *spec, struct builder *builder,
				    struct space *space);

/* A whole number, in decimal or after 0x. */
bool image_number_parse(const char *text, uint64_t *out);

#endif
