/* replaced NEW: moves NEW over this program's file, and calls NAME.
 * replaced NEW LIBRARY: moves NEW over the library once it is mapped, and calls its `old`. */
#include <dlfcn.h>
#include <stdio.h>

#ifndef NAME
#define NAME old
#endif

int NAME(void);

__attribute__((noinline)) int NAME(void)
{
	__asm__ volatile("");
	return 0;
}

int main(int argc, char **argv)
{
	if (argc == 2)
		return rename(argv[1], argv[0]) || NAME();
	void *library = argc == 3 ? dlopen(argv[2], RTLD_NOW) : NULL;
	if (!library || rename(argv[1], argv[2]))
		return 1;
	return ((int (*)(void))dlsym(library, "old"))();
}
