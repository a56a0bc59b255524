#include "hardware/ini.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "symbols/regular_file.h"

/* Cuts the text at the first of `stops`, and takes the spaces off both ends. */
static char *trim(char *text, const char *stops)
{
	size_t length = strcspn(text, stops);
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	text[length] = '\0';
	return text + strspn(text, " \t");
}

static char *unquote(char *text)
{
	size_t length = strlen(text);
	if (length < 2 || text[0] != '"' || text[length - 1] != '"')
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

struct trail_error *ini_parse(const char *text, size_t size, struct ini *out)
{
	struct ini ini = {.text = strndup(text, size)};
	if (!ini.text)
		return error_no_memory();
	size_t capacity = 0;
	const char *section = "";
	for (char *rest = ini.text, *line; (line = strsep(&rest, "\n"));) {
		line = trim(line, ";#");
		char *equals = strchr(line, '=');
		if (*line == '[') {
			section = trim(line + 1, "]");
		} else if (equals) {
			if (!ARRAY_RESERVE(ini.entries, capacity, ini.count + 1)) {
				ini_release(&ini);
				return error_no_memory();
			}
			const char *value = unquote(trim(equals + 1, ""));
			ini.entries[ini.count++] =
				(struct ini_entry){section, trim(line, "=("), value};
		}
	}
	*out = ini;
	return NULL;
}

struct trail_error *ini_read(const char *path, struct ini *out)
{
	AUTO_CLOSE int descriptor = -1;
	struct regular_file file;
	struct trail_error *err = regular_file_open(path, &descriptor, &file);
	if (err)
		return err;
	if (file.size > INI_BYTES_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED, "%s is over %u MB, which is the limit",
				 path, INI_BYTES_MAX >> 20);
	AUTO_FREE char *text = malloc(file.size + 1);
	if (!text)
		return error_no_memory();
	ssize_t size = pread(descriptor, text, file.size, 0);
	return size < 0 ? error_system(errno, "can't read %s", path)
			: ini_parse(text, (size_t)size, out);
}

void ini_release(struct ini *ini)
{
	free(ini->entries);
	free(ini->text);
	*ini = (struct ini){0};
}

const char *ini_get(const struct ini *ini, const char *section, const char *key)
{
	for (const struct ini_entry *entry = ini->entries;
	     entry && entry < ini->entries + ini->count; entry++)
		if (strcasecmp(entry->section, section) == 0 && strcasecmp(entry->key, key) == 0)
			return entry->value;
	return NULL;
}
