/* Loads a plugin as a QEMU would whose interface has a version that nobody has seen. */
#include <dlfcn.h>
#include <string.h>

#include "qemu/plugin/api.h"

int main(int argc, char **argv)
{
	char *arguments[8];
	int count = 0;
	char *rest = argc > 2 ? argv[2] : NULL;
	while (count < 8 && (arguments[count] = strsep(&rest, ",")))
		count++;
	void *plugin = count ? dlopen(arguments[0] + strlen("file="), RTLD_LAZY) : NULL;
	int (*install)(api_id, const struct api_info *, int, char **) =
		plugin ? dlsym(plugin, "qemu_plugin_install") : NULL;
	struct api_info info = {.target_name = "aarch64", .version = {2, 99}};
	return !install || install(1, &info, count - 1, arguments + 1);
}
