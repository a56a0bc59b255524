#include "symbols/source_text.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "symbols/regular_file.h"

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

static void load(struct source_file *file, const char *path)
{
	free(file->text);
	free(file->lines);
	*file = (struct source_file){.path = path};

	AUTO_CLOSE int descriptor = -1;
	struct regular_file found = {0};
	trail_error_destroy(regular_file_open(path, &descriptor, &found));
	if (descriptor < 0 || found.size > SOURCE_TEXT_SIZE_MAX)
		return;
	file->modified = found.modified;
	file->text = calloc(found.size + 1, 1);
	if (file->text && read(descriptor, file->text, found.size) == (ssize_t)found.size)
		split_lines(file, file->text + found.size);
}

const char *source_text_line(struct source_text *cache, const char *path, uint32_t line,
			     uint64_t built)
{
	size_t index = 0;
	while (index < ARRAY_LENGTH(cache->files) && cache->files[index].path != path)
		index++;
	if (index == ARRAY_LENGTH(cache->files)) {
		index = cache->next++ % ARRAY_LENGTH(cache->files);
		load(&cache->files[index], path);
	}
	const struct source_file *file = &cache->files[index];
	return line > 0 && line <= file->line_count && file->modified <= built
		       ? file->lines[line - 1]
		       : NULL;
}

void source_text_release(struct source_text *cache)
{
	for (size_t i = 0; i < ARRAY_LENGTH(cache->files); i++) {
		free(cache->files[i].text);
		free(cache->files[i].lines);
	}
}
