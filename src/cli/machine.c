#include "cli/machine.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

/* From here up, perf_event_open refuses ordinary users. Only some distributions have the level. */
enum {
	PARANOID_REFUSES = 3
};

/* Reads the file's first line that starts with `start`. NULL if there is none. */
static char *read_line(const char *root, const char *name, const char *start)
{
	char path[PATH_MAX];
	(void)snprintf(path, sizeof(path), "%s/%s", root, name);
	FILE *file = fopen(path, "re");
	if (!file)
		return NULL;
	AUTO_FREE char *line = NULL;
	size_t room = 0;
	bool found = false;
	while (!found && getline(&line, &room, file) > 0)
		found = strncmp(line, start, strlen(start)) == 0;
	(void)fclose(file);
	return found ? TAKE(line) : NULL;
}

static const char *why_absent(const char *root, const char *device)
{
	AUTO_FREE char *vendor = read_line(root, "proc/cpuinfo", "vendor_id");
	AUTO_FREE char *flags = read_line(root, "proc/cpuinfo", "flags");
	bool needs_intel = strncmp(device, "intel_", strlen("intel_")) == 0;
	if (vendor && !needs_intel)
		return "it needs an Arm processor";
	if (vendor && !strstr(vendor, "GenuineIntel"))
		return "it needs an Intel processor";
	if (flags && strstr(flags, " hypervisor"))
		return "this virtual machine does not expose it";
	return "the processor lacks it, or the kernel has no driver for it";
}

struct finding machine_find_tracer(const char *root, const char *device)
{
	char type_file[NAME_MAX];
	(void)snprintf(type_file, sizeof(type_file), "sys/bus/event_source/devices/%s/type",
		       device);
	AUTO_FREE char *type = read_line(root, type_file, "");
	AUTO_FREE char *level = read_line(root, "proc/sys/kernel/perf_event_paranoid", "");
	struct finding finding = {.present = type != NULL};
	if (!type)
		(void)snprintf(finding.detail, sizeof(finding.detail),
			       "the kernel has no %s device: %s", device, why_absent(root, device));
	else
		(void)snprintf(
			finding.detail, sizeof(finding.detail), "the kernel has the %s device%s",
			device,
			level && strtol(level, NULL, 10) >= PARANOID_REFUSES
				? ", but kernel.perf_event_paranoid keeps it from ordinary users"
				: "");
	return finding;
}

static bool is_emulator(DIR *folder, const char *name)
{
	static const char *const machines[] = {"system-", "x86_64", "i386",  "aarch64", "arm",
					       "riscv64", "ppc64",  "s390x", NULL};
	if (strncmp(name, "qemu-", strlen("qemu-")) != 0)
		return false;
	for (const char *const *machine = machines; *machine; machine++) {
		if (strncmp(name + strlen("qemu-"), *machine, strlen(*machine)) == 0)
			return faccessat(dirfd(folder), name, X_OK, 0) == 0;
	}
	return false;
}

struct finding machine_find_qemu(const char *path)
{
	struct finding finding = {false, "no QEMU emulator is on the PATH"};
	AUTO_FREE char *folders = strdup(path ? path : "");
	char *rest = folders;
	for (const char *name; !finding.present && (name = strsep(&rest, ":"));) {
		DIR *folder = opendir(name);
		if (!folder)
			continue;
		unsigned count = 0;
		for (const struct dirent *entry; (entry = readdir(folder));)
			count += is_emulator(folder, entry->d_name);
		closedir(folder);
		finding.present = count > 0;
		if (count)
			(void)snprintf(finding.detail, sizeof(finding.detail),
				       "%s has %u QEMU emulator%s", name, count,
				       count == 1 ? "" : "s");
	}
	return finding;
}
