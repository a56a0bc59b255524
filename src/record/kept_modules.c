#include "record/kept_modules.h"

#include "symbols/image.h"
#include "trail/attachment.h"

/* The program waits while it is compressed. */
#define KEPT_BYTES_MAX (64u << 20)

static struct trail_error *append(void *writer, const struct sealed_chunk *sealed)
{
	return writer_add_sealed(writer, sealed);
}

struct trail_error *kept_module_write(struct trail_writer *writer,
				      const struct trail_module *module, uint32_t id)
{
	if (!image_is_users_own(module->path) || module->file_size > KEPT_BYTES_MAX)
		return NULL;
	struct image image = {0};
	trail_error_destroy(image_open(module, &image));
	size_t size = 0;
	const char *bytes = image.binary ? elf_rawfile(image.binary, &size) : NULL;
	struct attachment_key key = {id, ATTACHMENT_BINARY, NULL};
	struct trail_error *err = bytes && size <= KEPT_BYTES_MAX
					  ? attachment_write(key, bytes, size, append, writer)
					  : NULL;
	image_close(&image);
	return err;
}
