#include "symbols/file_bytes.h"

#include <string.h>

#include "symbols/inside.h"

size_t symbols_read_file(struct symbols *symbols, uint32_t module, uint64_t offset, uint8_t *out,
			 size_t size)
{
	if (!module)
		return 0;
	const struct image *image = symbols_lock_image(symbols, module);
	size_t whole = 0;
	const char *bytes = image->binary ? elf_rawfile(image->binary, &whole) : NULL;
	size = !bytes || offset >= whole ? 0 : whole - offset < size ? whole - offset : size;
	if (size)
		memcpy(out, bytes + offset, size);
	symbols_unlock(symbols, module);
	return size;
}
