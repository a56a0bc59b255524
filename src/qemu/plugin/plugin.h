/* What the two halves of the plugin share. QEMU loads it as `-plugin FILE,arena=ID[,NAME=VALUE]`.
 */
#ifndef QEMU_PLUGIN_PLUGIN_H
#define QEMU_PLUGIN_PLUGIN_H

#include "qemu/plugin/api.h"
#include "qemu/shared.h"

struct plugin {
	api_id id;
	int api_version;
	int arena_id;
	struct shared_arena *arena;
};

extern struct plugin plugin;

/* The value of the argument `name`, or -1. */
long plugin_argument(int argc, char **argv, const char *name);

/* CLOCK_MONOTONIC, in nanoseconds. */
uint64_t plugin_now(void);

/* For a struct agent_machine. */
uint64_t plugin_agent_microseconds(void *context);
void plugin_agent_yield(void *context);

/* Each is called once `plugin` is set, and returns 0, or else QEMU exits. */
int user_install(const struct api_info *info, int argc, char **argv);
int rerun_install(const struct api_info *info, int argc, char **argv); /* it has no arena */
API_OPTIONAL int system_install(const struct api_info *info, int argc, char **argv);

#endif
