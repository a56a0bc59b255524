/* What this machine has for each source of traces other than the native one. */
#ifndef CLI_MACHINE_H
#define CLI_MACHINE_H

#include <stdbool.h>

struct finding {
	bool present;
	char detail[256];
};

/* A tracing unit, by the name of its perf device: "intel_pt", "intel_bts" or "cs_etm". `root` is
 * the folder that holds proc and sys: "" but in tests. */
struct finding machine_find_tracer(const char *root, const char *device);

/* QEMU's emulators in `path`, a list of folders like $PATH, which may be NULL. */
struct finding machine_find_qemu(const char *path);

#endif
