#include "qemu/arena.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/shm.h>

#include "engine/installation.h"
#include "qemu/api_versions.h"
#include "record/recording.h"

/* QEMU's options double their commas. */
struct trail_error *arena_spell_plugin(char out[2 * PATH_BYTES])
{
	char path[PATH_BYTES];
	struct trail_error *err = installation_find_file("backtrail-qemu.so", path);
	if (err)
		return err;
	char *end = stpcpy(out, "file=");
	for (const char *at = path; *at && end < out + PATH_BYTES; at++) {
		*end++ = *at;
		if (*at == ',')
			*end++ = ',';
	}
	*end = '\0';
	return NULL;
}

struct trail_error *arena_create(uint32_t log_count, struct arena *out)
{
	size_t size = sizeof(struct shared_arena) + log_count * sizeof(struct shared_log);
	int id = shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | 0600);
	if (id < 0)
		return error_system(
			errno,
			"can't reserve %zu MB of System V shared memory (see the sysctl "
			"kernel.shmmax)",
			size >> 20);
	struct shared_arena *shared = shmat(id, NULL, 0);
	int failure = errno;
	/* Linux lets a removed segment be attached for as long as anyone has it. */
	shmctl(id, IPC_RMID, NULL);
	if ((intptr_t)shared == -1)
		return error_system(failure, "can't attach %zu MB of shared memory", size >> 20);

	struct arena arena = {shared, id, log_count, monotonic_now(), ""};
	struct trail_error *err = arena_spell_plugin(arena.plugin_option);
	if (err) {
		shmdt(shared);
		return err;
	}
	snprintf(strchr(arena.plugin_option, '\0'), PATH_BYTES / 2, ",arena=%d", id);
	shared->version = SHARED_VERSION;
	shared->log_count = log_count;
	shared_life_begin(&shared->recorder_alive);
	*out = arena;
	return NULL;
}

void arena_dismiss(struct arena *arena)
{
	SHARED_STORE(arena->shared->dismissed, 1);
}

void arena_destroy(struct arena *arena)
{
	arena_dismiss(arena);
	pthread_mutex_unlock(&arena->shared->recorder_alive.mutex);
	shmdt(arena->shared);
}

void arena_free_log(struct shared_log *log)
{
	log->written = log->limit = log->lap_end = log->settled = log->drained = 0;
	log->uncounted_end = 0;
	log->pending = log->pid = log->tid = 0;
	SHARED_STORE(log->state, SHARED_LOG_FREE);
}

struct trail_error *arena_check_plugin(const struct arena *arena, const char *qemu,
				       const char *remedy)
{
	uint32_t version = SHARED_LOAD(arena->shared->api_version);
	if (api_version_is_tested(version))
		return NULL;
	if (!version)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s did not load Backtrail's plugin: it may have been built "
				 "without plugin support, as static builds are. %s",
				 qemu, remedy);
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "%s has version %u of the plugin interface, and Backtrail has been tested "
			 "only with " API_VERSIONS_TESTED ". %s",
			 qemu, version, remedy);
}
