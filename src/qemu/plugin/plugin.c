#include "qemu/plugin/plugin.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>

#include "qemu/api_versions.h"

#define EXPORTED __attribute__((visibility("default")))
#define ARENA_DISTANCE ((uintptr_t)32 << 30)
#define ARENA_ALIGNMENT (1u << 21)

API_OPTIONAL void *qemu_plugin_scoreboard_new(size_t size);

/* Version 3 changed its signature. */
size_t qemu_plugin_insn_data(const struct api_insn *insn, void *out, size_t room);
const void *insn_data_in_place(const struct api_insn *insn) __asm__("qemu_plugin_insn_data");

struct plugin plugin;

/* QEMU reads it after loading us, and no one number suits every version. */
EXPORTED int qemu_plugin_version = 1;

__attribute__((constructor)) static void choose_version(void)
{
	if (qemu_plugin_scoreboard_new)
		qemu_plugin_version = 2;
}

size_t api_copy_instruction(const struct api_insn *insn, uint8_t *out, size_t room)
{
	if (plugin.api_version > 2)
		return qemu_plugin_insn_data(insn, out, room);
	size_t size = qemu_plugin_insn_size(insn);
	size = size < room ? size : room;
	if (size)
		memcpy(out, insn_data_in_place(insn), size);
	return size;
}

long plugin_argument(int argc, char **argv, const char *name)
{
	size_t length = strlen(name);
	for (int i = 0; i < argc; i++) {
		if (strncmp(argv[i], name, length) == 0 && argv[i][length] == '=')
			return strtol(argv[i] + length + 1, NULL, 10);
	}
	return -1;
}

uint64_t plugin_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t plugin_agent_microseconds(void *context)
{
	struct timespec now;
	(void)context;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

void plugin_agent_yield(void *context)
{
	(void)context;
	sched_yield();
}

/* QEMU maps its buffer for generated code next, and calls us directly only from within 2 GB. The
 * arena would come between the two, and make every block pay for an indirect call. */
static struct shared_arena *attach_arena(int id)
{
	void *far = (void *)(((uintptr_t)&plugin - ARENA_DISTANCE) & -(uintptr_t)ARENA_ALIGNMENT);
	void *arena = shmat(id, far, 0);
	return (intptr_t)arena == -1 ? shmat(id, NULL, 0) : arena;
}

EXPORTED int qemu_plugin_install(api_id id, const struct api_info *info, int argc, char **argv)
{
	/* Signals are blocked across an exec, lest the old QEMU catch one and lose it. */
	long mask = plugin_argument(argc, argv, "mask");
	if (mask != -1)
		SYS(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));

	plugin = (struct plugin){.id = id, .api_version = info->version.cur};
	if (plugin_argument(argc, argv, "rerun") >= 0)
		return rerun_install(info, argc, argv);

	int arena_id = (int)plugin_argument(argc, argv, "arena");
	struct shared_arena *arena = attach_arena(arena_id);
	/* After an exec, the recorder may be gone. The program then runs on without us. */
	if ((intptr_t)arena == -1)
		return plugin_argument(argc, argv, "exec") > 0 ? 0 : -1;
	if (arena->version != SHARED_VERSION)
		return -1;

	plugin = (struct plugin){id, info->version.cur, arena_id, arena};
	SHARED_STORE(arena->api_version, (uint32_t)info->version.cur);
	if (!api_version_is_tested((uint32_t)info->version.cur))
		return -1;
	if (!info->system_emulation)
		return user_install(info, argc, argv);
	return system_install ? system_install(info, argc, argv) : -1;
}
