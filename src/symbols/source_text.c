#include "symbols/source_text.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "symbols/regular_file.h"
#include "trail/attachment.h"

static void split_lines(struct source_file *file, char *end)
{
	size_t capacity = 0;
	char *line = file->text;
	for (char *at = line; at <= end; at++) {
		if (*at == '\t' || *at == '\r')
			*at = ' ';
		if (at < end && *at != '\n')
			continue;
		if (!ARRAY_RESERVE(file->lines, capacity, file->line_count + 1))
			return;
		*at = '\0';
		file->lines[file->line_count++] = line + strspn(line, " ");
		line = at + 1;
	}
}

char *source_text_read(const struct trail *trail, const struct trail_module *module,
		       const char *path, size_t *size)
{
	AUTO_FREE char *text = NULL;
	struct attachment_key key = {module->id, ATTACHMENT_SOURCE, path};
	trail_error_destroy(trail ? attachment_read(trail, key, &text, size) : NULL);
	if (text)
		return TAKE(text);

	AUTO_CLOSE int descriptor = -1;
	struct regular_file found = {0};
	trail_error_destroy(regular_file_open(path, &descriptor, &found));
	if (descriptor < 0 || found.size > SOURCE_TEXT_SIZE_MAX ||
	    found.modified > module->modified)
		return NULL;
	text = calloc(found.size + 1, 1);
	if (!text || read(descriptor, text, found.size) != (ssize_t)found.size)
		return NULL;
	*size = found.size;
	return TAKE(text);
}

static struct source_file *find(struct source_text *cache, const struct trail *trail,
				const struct trail_module *module, const char *path)
{
	for (size_t i = 0; i < ARRAY_LENGTH(cache->files); i++)
		if (cache->files[i].path == path && cache->files[i].module == module)
			return &cache->files[i];

	struct source_file *file = &cache->files[cache->next++ % ARRAY_LENGTH(cache->files)];
	size_t size = 0;
	free(file->text);
	free(file->lines);
	*file = (struct source_file){path, module,
				     .text = source_text_read(trail, module, path, &size)};
	if (file->text)
		split_lines(file, file->text + size);
	return file;
}

const char *source_text_line(struct source_text *cache, const struct trail *trail,
			     const struct trail_module *module, const char *path, uint32_t line)
{
	const struct source_file *file = module ? find(cache, trail, module, path) : NULL;
	return file && line > 0 && line <= file->line_count ? file->lines[line - 1] : NULL;
}

void source_text_release(struct source_text *cache)
{
	for (size_t i = 0; i < ARRAY_LENGTH(cache->files); i++) {
		free(cache->files[i].text);
		free(cache->files[i].lines);
	}
}
