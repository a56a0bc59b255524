#include "record/module_filter.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "trail/lock.h"

#define ANONYMOUS "[anonymous]"

struct wanted {
	const char *name;
	char *file; /* what it leads to as a path or a command, through any links; may be NULL */
	bool matched;
};

struct module_filter {
	pthread_mutex_t lock;
	bool *kept; /* by module */
	size_t capacity;
	size_t wanted_count;
	struct wanted wanted[];
};

/* `sh` and `python3` are links, and a module has the name of the file that they lead to. */
static char *resolve(const char *name)
{
	if (strchr(name, '/'))
		return realpath(name, NULL);
	for (const char *folder = getenv("PATH"); folder && *folder; folder += *folder == ':') {
		int length = (int)strcspn(folder, ":");
		AUTO_FREE char *path = NULL;
		if (asprintf(&path, "%.*s/%s", length, folder, name) < 0)
			return path = NULL;
		if (length && access(path, X_OK) == 0)
			return realpath(path, NULL);
		folder += length;
	}
	return NULL;
}

struct trail_error *module_filter_create(char *const *names, struct module_filter **out)
{
	size_t count = 0;
	while (names[count])
		count++;
	struct module_filter *filter = calloc(1, sizeof(*filter) + count * sizeof(struct wanted));
	if (!filter)
		return error_no_memory();
	pthread_mutex_init(&filter->lock, NULL);
	filter->wanted_count = count;
	for (size_t i = 0; i < count; i++)
		filter->wanted[i] = (struct wanted){names[i], resolve(names[i]), false};
	*out = filter;
	return NULL;
}

void module_filter_destroy(struct module_filter *filter)
{
	if (!filter)
		return;
	for (size_t i = 0; i < filter->wanted_count; i++)
		free(filter->wanted[i].file);
	free(filter->kept);
	free(filter);
}

/* What may follow "libc" in "libc.so.6" and "libc-2.31.so", but not in "libc-client.so". */
static bool is_version(const char *rest)
{
	return rest[0] == '.' ||
	       (rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9' && strstr(rest, ".so"));
}

bool module_name_matches(const char *name, const char *path)
{
	const char *text = strchr(name, '/') ? path : text_base_name(path);
	size_t length = strlen(name);
	if (length && strncmp(text, name, length) == 0 &&
	    (!text[length] || is_version(text + length)))
		return true;
	/* "vdso" is easier to type in a shell than "[vdso]". */
	if (text[0] == '[' && strncmp(text + 1, name, length) == 0 &&
	    !strcmp(text + 1 + length, "]"))
		return true;
	return fnmatch(name, text, 0) == 0;
}

/* Needs the lock. */
static bool is_wanted(struct module_filter *filter, const char *path)
{
	bool any = false;
	for (size_t i = 0; i < filter->wanted_count; i++) {
		struct wanted *wanted = &filter->wanted[i];
		if (module_name_matches(wanted->name, path) ||
		    (wanted->file && !strcmp(wanted->file, path)))
			any = wanted->matched = true;
	}
	return any;
}

struct trail_error *module_filter_meet(struct module_filter *filter, uint32_t id, const char *path)
{
	HOLD_LOCK(&filter->lock);
	size_t known = filter->capacity;
	if (!ARRAY_RESERVE(filter->kept, filter->capacity, (size_t)id + 1))
		return error_no_memory();
	memset(filter->kept + known, 0, filter->capacity - known);
	filter->kept[id] = is_wanted(filter, path);
	return NULL;
}

bool module_filter_keeps(struct module_filter *filter, uint32_t id)
{
	HOLD_LOCK(&filter->lock);
	return id ? id < filter->capacity && filter->kept[id] : is_wanted(filter, ANONYMOUS);
}

bool module_filter_wants_anonymous(const struct module_filter *filter)
{
	for (size_t i = 0; i < filter->wanted_count; i++) {
		if (module_name_matches(filter->wanted[i].name, ANONYMOUS))
			return true;
	}
	return false;
}

void module_filter_empty_blocks(struct module_filter *filter, uint32_t anonymous,
				struct trail_block *blocks, size_t count)
{
	bool kept = false;
	for (size_t i = 0; i < count; i++) {
		uint32_t module = blocks[i].module;
		if (i == 0 || module != blocks[i - 1].module)
			kept = module_filter_keeps(filter, module == anonymous ? 0 : module);
		if (!kept)
			blocks[i].count = 0;
	}
}

void module_filter_report(const struct module_filter *filter, void (*notify)(const char *message))
{
	for (size_t i = 0; i < filter->wanted_count; i++) {
		if (filter->wanted[i].matched)
			continue;
		char message[512];
		(void)snprintf(message, sizeof(message),
			       "--module '%.300s' matched nothing that was loaded; `backtrail info "
			       "--all` lists the modules",
			       filter->wanted[i].name);
		notify(message);
	}
}
