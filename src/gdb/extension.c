#include "gdb/extension.h"

#include <string.h>

#include "engine/installation.h"

struct trail_error *extension_find(char **out)
{
	char path[PATH_BYTES];
	struct trail_error *err = installation_find_file("backtrail-gdb.py", path);
	if (err)
		return err;
	char *copy = strdup(path);
	if (!copy)
		return error_no_memory();
	*out = copy;
	return NULL;
}
