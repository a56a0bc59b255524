#include "replay/machines.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/host.h"
#include "engine/bell.h"
#include "engine/exec_plan.h"
#include "engine/installation.h"

#define PATIENCE_MICROSECONDS 50000
#define SPINS 2000
#define FEW_WORDS 64

/* The descriptors that a machine gets. */
enum {
	CHILD_AREA = 3,
	CHILD_FILES,
	CHILD_LIFELINE,
	CHILD_END,
};

static bool has_died(const struct machines *machines, uint32_t machine)
{
	siginfo_t info = {0};
	pid_t pid = (pid_t)SHARED_LOAD(machines->area->slots[machine].pid);
	if (waitid(P_PID, (id_t)machines->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
	    info.si_pid)
		return true;
	return pid && kill(pid, 0) < 0;
}

static struct trail_error *death(void)
{
	return error_new(TRAIL_ERROR_SYSTEM, "the replaying process died; memory may be short");
}

static struct trail_error *await_start(struct machines *machines, uint32_t machine)
{
	struct bell *bell = &machines->area->controller_bell;
	for (unsigned waits = 0;; waits++) {
		uint32_t seen = bell_read(bell);
		if (SHARED_LOAD(machines->area->slots[machine].pid))
			return NULL;
		if (!bell_wait(bell, seen, PATIENCE_MICROSECONDS) &&
		    (has_died(machines, machine) || waits > 1200))
			return death();
	}
}

/* In a session of its own, so that the terminal's signals are only the controller's. */
static int spawn(const char *runtime_path, const int descriptors[3], pid_t *out)
{
	char path[RUNTIME_PATH_BYTES];
	exec_spell_ticket(runtime_path, &(struct exec_ticket){TICKET_FOR_REPLAY, CHILD_AREA, 0, 0},
			  path);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	for (int i = 0; i < 3; i++)
		posix_spawn_file_actions_adddup2(&actions, descriptors[i], CHILD_AREA + i);
	posix_spawn_file_actions_addclose(&actions, STDIN_FILENO);
	posix_spawn_file_actions_addclose(&actions, STDOUT_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, CHILD_END);
	int failure = posix_spawn(out, path, &actions, &attributes,
				  (char *[]){"backtrail-replay", NULL}, (char *[]){NULL});
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return failure;
}

/* Above the numbers that the child's get. */
static int move_up(int descriptor)
{
	AUTO_CLOSE int original = descriptor;
	return fcntl(original, F_DUPFD_CLOEXEC, CHILD_END);
}

static int make_memory_file(const char *name, off_t size)
{
	AUTO_CLOSE int file = memfd_create(name, MFD_CLOEXEC);
	return ftruncate(file, size) < 0 ? -1 : fcntl(file, F_DUPFD_CLOEXEC, CHILD_END);
}

static struct trail_error *start(struct machines *machines)
{
	struct settings settings;
	struct rlimit file_size;
	struct trail_error *err = installation_find(&settings);
	if (err)
		return err;
	if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < MACHINE_FILES_BYTES)
		return error_new(
			TRAIL_ERROR_SYSTEM,
			"replay maps a huge sparse file, so it needs `ulimit -f unlimited`");
	int ends[2];
	AUTO_CLOSE int area_file = make_memory_file("backtrail-orders", sizeof(*machines->area));
	machines->files = make_memory_file("backtrail-files", MACHINE_FILES_BYTES);
	if (area_file < 0 || machines->files < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return error_system(errno, "can't start replaying");
	AUTO_CLOSE int far_end = move_up(ends[0]);
	machines->lifeline = ends[1];
	struct machine_area *area =
		mmap(NULL, sizeof(*area), PROT_READ | PROT_WRITE, MAP_SHARED, area_file, 0);
	if (area == MAP_FAILED)
		return error_system(errno, "can't start replaying");

	machines->area = area;
	area->version = PROTOCOL_VERSION;
	area->files = CHILD_FILES;
	area->lifeline = CHILD_LIFELINE;
	processor_describe(&area->processor);
	memcpy(area->decoder_path, settings.decoder_path, PATH_BYTES);
	int failure = spawn(settings.runtime_path, (int[]){area_file, machines->files, far_end},
			    &machines->pid);
	return failure ? error_system(failure, "can't start %s", settings.runtime_path)
		       : await_start(machines, MACHINE_EMPTY);
}

struct trail_error *machines_start(struct machines *out)
{
	*out = (struct machines){.files = -1, .lifeline = -1, .in_use[MACHINE_EMPTY] = true};
	struct trail_error *err = start(out);
	if (err)
		machines_stop(out);
	return err;
}

void machines_stop(struct machines *machines)
{
	if (machines->pid > 0 && waitpid(machines->pid, NULL, WNOHANG) == 0) {
		kill(machines->pid, SIGKILL);
		waitpid(machines->pid, NULL, 0);
	}
	if (machines->area)
		munmap(machines->area, sizeof(*machines->area));
	if (machines->files >= 0)
		close(machines->files);
	if (machines->lifeline >= 0)
		close(machines->lifeline);
}

struct trail_error *machines_order(struct machines *machines, uint32_t machine, struct order order,
				   const uint64_t *fields, const void *data)
{
	size_t fields_size = order.field_count * sizeof(*fields);
	size_t size = sizeof(order) + fields_size + (order.data_size + 7u) / 8 * 8;
	if (machine != machines->target || size > MACHINE_ORDERS_BYTES - machines->orders_size) {
		struct trail_error *err = machines_flush(machines);
		if (err)
			return err;
	}
	uint8_t *at = machines->area->orders + machines->orders_size;
	memcpy(at, &order, sizeof(order));
	memcpy(at + sizeof(order), fields, fields_size);
	if (order.data_size)
		memcpy(at + sizeof(order) + fields_size, data, order.data_size);
	machines->target = machine;
	machines->orders_size += size;
	return NULL;
}

/* After the reader has failed, the rest is only thrown away. */
static void drain_path(struct machines *machines, struct trail_error **err)
{
	struct machine_area *area = machines->area;
	for (uint64_t written; (written = SHARED_LOAD(area->path_written)) != area->path_read;) {
		size_t offset = area->path_read % MACHINE_PATH_WORDS;
		size_t most = MACHINE_PATH_WORDS / 4 - offset % (MACHINE_PATH_WORDS / 4);
		/* A few words may stand for whole logs, which the machine is waiting for. */
		most = written - area->path_read <= FEW_WORDS && most > 4 ? 4 : most;
		size_t count = written - area->path_read < most ? written - area->path_read : most;
		if (!*err && machines->read_path)
			*err = machines->read_path(machines->path_context, area->path + offset,
						   count);
		SHARED_STORE(area->path_read, area->path_read + count);
		bell_ring(&area->slots[machines->target].bell);
	}
}

static struct trail_error *explain_divergence(struct machines *machines, const char *how)
{
	const struct machine_area *area = machines->area;
	machines->divergence = (struct trail_position){area->stream, area->index};
	return error_new(TRAIL_ERROR_DIVERGED, "the replay diverges at %" PRIu32 ":%" PRIu64 ": %s",
			 area->stream, area->index, how);
}

static struct trail_error *explain(struct machines *machines)
{
	uint64_t detail = machines->area->detail;
	switch (machines->area->status) {
	case MACHINE_OK:
		return NULL;
	case MACHINE_OTHER_REGISTERS:
		return explain_divergence(machines, "the registers differ from those recorded");
	case MACHINE_OTHER_CALL:
		return explain_divergence(machines, "a system call is not where it was recorded");
	case MACHINE_FAULTED:
		return explain_divergence(
			machines, detail == SIGILL ? "this processor can't run that instruction"
						   : "an instruction faults that did not");
	case MACHINE_UNMAPPED:
		return error_new(TRAIL_ERROR_RANGE, "the memory at 0x%" PRIx64 " is not all mapped",
				 detail);
	case MACHINE_NO_MEMORY:
		return error_new(TRAIL_ERROR_SYSTEM,
				 "can't replay the memory at 0x%" PRIx64
				 ": memory is short (see ulimit -v), or the address is reserved",
				 detail);
	default:
		return error_new(TRAIL_ERROR_CORRUPT,
				 "the state at %" PRIu32 ":%" PRIu64 " is damaged",
				 machines->area->stream, machines->area->index);
	}
}

static void send_batch(struct machines *machines)
{
	struct machine_area *area = machines->area;
	struct machine_slot *slot = &area->slots[machines->target];
	area->orders_size = (uint32_t)machines->orders_size;
	area->output_size = area->is_done = 0;
	machines->orders_size = 0;
	SHARED_STORE(slot->batches, slot->batches + 1);
	bell_ring(&slot->bell);
}

struct trail_error *machines_flush(struct machines *machines)
{
	struct machine_area *area = machines->area;
	struct trail_error *err = NULL;
	if (!machines->orders_size)
		return NULL;
	send_batch(machines);
	for (unsigned spins = 0;; spins++) {
		uint32_t seen = bell_read(&area->controller_bell);
		bool is_done = SHARED_LOAD(area->is_done);
		drain_path(machines, &err);
		if (is_done)
			return err ? err : explain(machines);
		if (spins < SPINS)
			host_pause();
		else if (!bell_wait(&area->controller_bell, seen, PATIENCE_MICROSECONDS) &&
			 has_died(machines, machines->target))
			return err ? err : death();
	}
}

struct trail_error *machines_fork(struct machines *machines, uint32_t machine, uint32_t *out)
{
	/* A machine that was killed may wait on its slot a moment longer, so slots go round. */
	uint32_t slot = machines->latest_slot;
	do
		slot = (slot + 1) % MACHINE_SLOTS;
	while (machines->in_use[slot] && slot != machines->latest_slot);
	if (machines->in_use[slot])
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "replay needs over %d processes at once, which is the limit",
				 MACHINE_SLOTS);
	machines->latest_slot = slot;
	machines->area->slots[slot].pid = 0;
	struct trail_error *err = ORDER(machines, machine, ORDER_FORK, slot);
	err = err ? err : machines_flush(machines);
	err = err ? err : await_start(machines, slot);
	if (err)
		return err;
	machines->in_use[slot] = true;
	*out = slot;
	return NULL;
}

/* If it has died and its pid is another's by now, that is in another session. */
void machines_discard(struct machines *machines, uint32_t machine)
{
	if (machine == MACHINE_EMPTY)
		return;
	if (machines->target == machine)
		machines->orders_size = 0;
	machines->in_use[machine] = false;
	pid_t pid = (pid_t)machines->area->slots[machine].pid;
	if (pid > 0 && getsid(pid) == machines->pid)
		kill(pid, SIGKILL);
}
