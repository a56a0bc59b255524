#include "analysis/code_identity.h"

#include <fnmatch.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "trail/format.h"

static bool matches_any(const char *const *patterns, size_t count, const char *path)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], path, 0) == 0)
			return true;
	return false;
}

static bool is_system(const char *path)
{
	static const char *const libraries[] = {"*.so", "*.so.*"};
	static const char *const folders[] = {"/lib*", "/usr/lib*", "/usr/*-linux-*/lib*"};
	static const char *const others[] = {"\\[v*]", "\\[kernel*", "*/ld-*.so*", "*/libc.so.*"};
	return matches_any(others, ARRAY_LENGTH(others), path) ||
	       (matches_any(libraries, ARRAY_LENGTH(libraries), text_base_name(path)) &&
		matches_any(folders, ARRAY_LENGTH(folders), path));
}

uint64_t code_hash_text(const char *text)
{
	return payload_checksum((const uint8_t *)text, strlen(text));
}

struct module_identity module_identify(const struct trail *trail, uint32_t module)
{
	static const char *const fileless[] = {"\\[anonymous]", "/memfd:*", "/dev/zero*", "/SYSV*"};
	const struct trail_module *found = trail_module_find(trail, module);
	if (!found)
		return (struct module_identity){.hash = 2};
	if (matches_any(fileless, ARRAY_LENGTH(fileless), found->path))
		return (struct module_identity){.hash = 4, .is_anonymous = true};
	uint64_t hash =
		found->build_id_size
			? payload_checksum(found->build_id, found->build_id_size)
			: code_hash_text(text_base_name(found->path)) + 2 * found->file_size;
	return (struct module_identity){hash | 1, .is_system = is_system(found->path)};
}
