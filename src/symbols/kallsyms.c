#include "symbols/kallsyms.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"

#define READ_BYTES 65536
#define BLANKS " \t\r"

/* "ADDRESS TYPE NAME", and then maybe "[MODULE]". */
static bool parse_line(char *line, struct kallsyms_symbol *out)
{
	char *rest = NULL;
	const char *address = strtok_r(line, BLANKS, &rest);
	const char *type = strtok_r(NULL, BLANKS, &rest);
	const char *name = strtok_r(NULL, BLANKS, &rest);
	const char *module = strtok_r(NULL, BLANKS, &rest);
	if (!name || type[1] || strlen(name) > CODE_NAME_BYTES_MAX || strlen(address) > 16 ||
	    address[strspn(address, "0123456789abcdefABCDEF")])
		return false;
	*out = (struct kallsyms_symbol){
		.address = strtoull(address, NULL, 16),
		.name = name,
		.is_code = strchr("tTwW", *type) != NULL,
		.is_global = isupper((unsigned char)*type),
		.is_in_module = module && *module == '[',
	};
	return out->address != 0;
}

/* A function often shares its address with a section's marker, such as __irqentry_text_start. */
static int rank(const struct kallsyms_symbol *symbol)
{
	bool is_marker = strstr(symbol->name, "text_start") || strstr(symbol->name, "text_end") ||
			 !strcmp(symbol->name, "_stext") || !strcmp(symbol->name, "_text");
	return 4 * symbol->is_code + 2 * !is_marker + symbol->is_global;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct kallsyms_symbol *a = left, *b = right;
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	return rank(a) != rank(b) ? COMPARE(rank(a), rank(b)) : COMPARE(b->name, a->name);
}

struct trail_error *kallsyms_parse(const char *text, size_t size, struct kallsyms *out)
{
	AUTO_FREE char *copy = strndup(text, size);
	AUTO_FREE struct kallsyms_symbol *symbols = NULL;
	size_t count = 0, capacity = 0;
	if (!copy)
		return error_no_memory();
	char *rest = NULL;
	for (char *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		if (!ARRAY_RESERVE(symbols, capacity, count + 1))
			return error_no_memory();
		count += parse_line(line, &symbols[count]);
	}
	if (!count)
		return error_new(TRAIL_ERROR_FOREIGN,
				 "it lists no symbol with an address; copy /proc/kallsyms as root, "
				 "or use System.map");
	qsort(symbols, count, sizeof(*symbols), compare_symbols);
	for (size_t i = count - 1; i-- > 0;) {
		uint64_t distance = symbols[i + 1].address - symbols[i].address;
		symbols[i].size = distance ? distance : symbols[i + 1].size;
	}
	*out = (struct kallsyms){TAKE(symbols), count, TAKE(copy)};
	return NULL;
}

struct trail_error *kallsyms_read(const char *path, struct kallsyms *out)
{
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return error_system(errno, "can't open %s", path);
	AUTO_FREE char *text = NULL;
	size_t size = 0, capacity = 0;
	for (ssize_t got = 1; got; size += (size_t)got) {
		if (size > KALLSYMS_BYTES_MAX)
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "%s has over %u MB, so it is no list of symbols", path,
					 KALLSYMS_BYTES_MAX >> 20);
		if (!ARRAY_RESERVE(text, capacity, size + READ_BYTES))
			return error_no_memory();
		got = read(file, text + size, READ_BYTES);
		if (got < 0)
			return error_system(errno, "can't read %s", path);
	}
	struct trail_error *err = kallsyms_parse(text, size, out);
	return err ? error_wrap(err, "%s", path) : NULL;
}

void kallsyms_release(struct kallsyms *kallsyms)
{
	free(kallsyms->symbols);
	free(kallsyms->text);
	*kallsyms = (struct kallsyms){0};
}

const struct kallsyms_symbol *kallsyms_function_at(const struct kallsyms *kallsyms,
						   uint64_t address)
{
	size_t low = 0, high = kallsyms->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (kallsyms->symbols[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	const struct kallsyms_symbol *symbol = low ? &kallsyms->symbols[low - 1] : NULL;
	return symbol && symbol->is_code && address - symbol->address < symbol->size ? symbol
										     : NULL;
}

const struct kallsyms_symbol *kallsyms_named(const struct kallsyms *kallsyms, const char *name)
{
	for (size_t i = 0; i < kallsyms->count; i++) {
		if (!kallsyms->symbols[i].is_in_module && !strcmp(kallsyms->symbols[i].name, name))
			return &kallsyms->symbols[i];
	}
	return NULL;
}
