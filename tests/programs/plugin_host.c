/* Loads, runs and unloads each library in turn, and prints whether it took the first's place. */
#include "check.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
	void *first = NULL;
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void *entry = library ? dlsym(library, "plugin_run") : NULL;
		if (!entry)
			errx(2, "%s", dlerror());
		if (!first)
			first = entry;
		int result = ((int (*)(int))entry)(10);
		printf("%d %s\n", result, entry == first ? "same address" : "moved");
		dlclose(library);
	}
	return 0;
}
