/* Standing between QEMU and the C library. */
#ifndef QEMU_PLUGIN_IMPORTS_H
#define QEMU_PLUGIN_IMPORTS_H

#include <stdbool.h>

/* From now on, the main program's calls to the function `name` go to `replacement`. Ours, and those
 * of other libraries, are as before. Returns false if it makes none. */
bool imports_redirect(const char *name, void *replacement);

#endif
