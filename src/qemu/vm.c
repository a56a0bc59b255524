#include "qemu/vm.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "qemu/vm_drain.h"
#include "qemu/vm_scope.h"
#include "record/recording.h"
#include "record/when.h"

#define ROUND_MICROSECONDS 20000
#define PUBLISH_ROUNDS 500 /* in case QEMU has died */
#define FLUSH_NANOSECONDS 1000000000u
#define REMEDY \
	"Use QEMU 10, such as qemu-system-arm/bookworm-backports on Debian 12; `make demo-vm` " \
	"unpacks that without installing it"

struct vm {
	const struct vm_options *options;
	struct arena arena;
	struct vm_drain drain;
	pid_t qemu;
	sigset_t signals; /* blocked, and taken in each round */
	sigset_t snapshot_signals;
	uint64_t snapshot_time; /* 0 for none */
	bool snapshots_on_exit;
	bool told_of_tasks;
	_Atomic uint32_t flushes_wanted, flushes_done;
	char *path; /* the trail's, if it is one ordinary file */
};

static struct trail_error *add_trigger(struct vm *vm, const char *text)
{
	struct when when = {.kind = WHEN_CRASH};
	struct trail_error *err = strcmp(text, "panic") == 0 ? NULL : when_parse(text, &when);
	if (err)
		return error_wrap(err, "--snapshot-on %s", text);
	if (when.kind == WHEN_CRASH)
		vm->drain.snapshots_on_panic = true;
	else if (when.kind == WHEN_EXIT)
		vm->snapshots_on_exit = true;
	else if (when.kind == WHEN_SIGNAL && when.signal != SIGCHLD)
		sigaddset(&vm->snapshot_signals, when.signal);
	else if (when.kind == WHEN_TIME && !vm->snapshot_time)
		vm->snapshot_time = when.nanoseconds;
	else
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--snapshot-on %s: for a machine, it takes panic, exit, a signal "
				 "such as SIGUSR1, and one time such as 30s",
				 text);
	return NULL;
}

static struct trail_error *read_triggers(struct vm *vm)
{
	const struct record_options *options = &vm->options->record;
	sigemptyset(&vm->snapshot_signals);
	if (options->ring_bytes && !*options->snapshot_on)
		vm->drain.snapshots_on_panic = vm->snapshots_on_exit = true;
	struct trail_error *err = NULL;
	for (char *const *text = options->snapshot_on; *text && !err; text++)
		err = add_trigger(vm, *text);
	return err;
}

static struct trail_error *open_symbols(struct vm *vm)
{
	const struct vm_options *options = vm->options;
	struct trail_error *err = NULL;
	if (options->vmlinux || options->kallsyms)
		err = vm_kernel_create(options->vmlinux, options->kallsyms, options->qemu.isa,
				       &vm->drain.kernel);
	else if (options->qemu.kernel) /* only some are ELF files */
		trail_error_destroy(vm_kernel_create(options->qemu.kernel, NULL, options->qemu.isa,
						     &vm->drain.kernel));
	if (!err && *options->symfs)
		err = vm_symfs_create(options->symfs, options->qemu.isa, &vm->drain.symfs);
	return err;
}

static struct trail_error *create_store(struct vm *vm)
{
	const struct vm_options *options = vm->options;
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	struct writer_header header = {
		.isa = options->qemu.isa,
		.timed = true,
		.started = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
		.source = "qemu-system",
		.command = (const char *const *)options->record.command,
		.cpu_streams = true,
	};
	return store_create(&options->record, &header, &vm->drain.store);
}

/* Ours come first, where no option of the user's can take them for its value. */
static char **spell_command(struct vm *vm, char *stub_option, size_t room)
{
	char *const *command = vm->options->record.command;
	size_t count = 0;
	while (command[count])
		count++;
	char **words = calloc(count + 5, sizeof(*words));
	if (!words)
		return NULL;
	size_t used = 0;
	words[used++] = command[0];
	words[used++] = "-plugin";
	words[used++] = vm->arena.plugin_option;
	if (vm->options->stub_path) {
		snprintf(stub_option, room, "unix:%s,server=on,wait=off", vm->options->stub_path);
		words[used++] = "-gdb";
		words[used++] = stub_option;
	}
	memcpy(words + used, command + 1, count * sizeof(*words));
	return words;
}

static struct trail_error *launch(struct vm *vm, int *status)
{
	static const int passed_on[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
	const struct record_options *options = &vm->options->record;
	char stub_option[PATH_BYTES];
	AUTO_FREE char **words = spell_command(vm, stub_option, sizeof(stub_option));
	if (!words)
		return error_no_memory();

	vm->signals = vm->snapshot_signals;
	for (size_t i = 0; i < ARRAY_LENGTH(passed_on); i++)
		sigaddset(&vm->signals, passed_on[i]);
	sigset_t blocked = vm->signals, before;
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &blocked, &before);
	signal(SIGCHLD, SIG_DFL);

	posix_spawnattr_t attributes;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &before);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	if (options->output && strcmp(options->output, "-") == 0)
		posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	int failure = posix_spawnp(&vm->qemu, words[0], &actions, &attributes, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (!failure)
		return NULL;
	*status = failure == ENOENT ? RECORD_STATUS_NOT_FOUND : RECORD_STATUS_CANNOT_RUN;
	return failure == ENOENT
		       ? error_new(TRAIL_ERROR_SYSTEM, "%s was not found. " REMEDY, words[0])
		       : error_system(failure, "can't run %s", words[0]);
}

enum trail_isa vm_isa(const struct vm *vm)
{
	return vm->options->qemu.isa;
}

struct vm_settings *vm_settings(struct vm *vm)
{
	return vm_settings_of(vm->arena.shared);
}

void vm_publish_settings(struct vm *vm)
{
	struct vm_settings *settings = vm_settings(vm);
	uint32_t generation = settings->generation + 1;
	SHARED_STORE(settings->generation, generation);
	bell_ring(&settings->changed);
	for (unsigned round = 0; round < PUBLISH_ROUNDS; round++) {
		uint32_t seen = bell_read(&settings->noticed);
		if (SHARED_LOAD(settings->noticed_generation) == generation)
			break;
		bell_wait(&settings->noticed, seen, ROUND_MICROSECONDS);
	}
}

const char *vm_flush(struct vm *vm)
{
	uint32_t ticket = ++vm->flushes_wanted;
	bell_ring(&vm->arena.shared->work);
	for (unsigned round = 0; round < PUBLISH_ROUNDS && vm->flushes_done != ticket; round++)
		usleep(ROUND_MICROSECONDS);
	return vm->path;
}

size_t vm_list_loaded(struct vm *vm, vm_loaded_fn *each, void *context)
{
	vm_flush(vm);
	size_t count = 0;
	const char *path;
	uint64_t bias;
	if (vm->drain.kernel && vm_kernel_loaded(vm->drain.kernel, &path, &bias)) {
		each(context, path, bias);
		count++;
	}
	for (size_t next = 0;
	     vm->drain.symfs && vm_symfs_next_loaded(vm->drain.symfs, &next, &path, &bias); count++)
		each(context, path, bias);
	return count;
}

static struct trail_error *prepare(struct vm *vm)
{
	struct trail_error *err = read_triggers(vm);
	if (!err)
		err = open_symbols(vm);
	if (!err)
		err = arena_create(VM_CPUS_MAX + 1, &vm->arena);
	if (err)
		return err;
	*vm_settings(vm) = (struct vm_settings){
		.scope = vm->options->scope,
		.logs_data = vm->options->logs_data,
		.hashes_pages = vm->drain.symfs != NULL,
		.awaits_panic = vm->drain.snapshots_on_panic,
		.may_change = vm->options->stub_path != NULL,
		.blocks_per_space = vm->options->blocks_per_space,
		.experiment_id = -1,
		.generation = 1,
	};
	return create_store(vm);
}

struct trail_error *vm_start(const struct vm_options *options, struct vm **out, int *status)
{
	*status = RECORD_STATUS_FAILED;
	struct vm *vm = calloc(1, sizeof(*vm));
	if (!vm)
		return error_no_memory();
	vm->options = options;
	vm->drain.arena = &vm->arena;
	vm->drain.has_ring = options->record.ring_bytes > 0;
	vm->drain.notify = options->record.notify;
	struct trail_error *err = prepare(vm);
	if (!err)
		err = launch(vm, status);
	if (err) {
		if (vm->drain.store)
			store_discard(vm->drain.store);
		vm_destroy(vm);
		return err;
	}
	vm_drain_open(&vm->drain);
	const char *path = store_path(vm->drain.store);
	vm->path = path ? strdup(path) : NULL;
	*out = vm;
	return NULL;
}

void vm_destroy(struct vm *vm)
{
	if (vm->arena.shared)
		arena_destroy(&vm->arena);
	vm_kernel_destroy(vm->drain.kernel);
	vm_symfs_destroy(vm->drain.symfs);
	free(vm->path);
	free(vm);
}

static void take_signals(struct vm *vm)
{
	siginfo_t info;
	while (sigtimedwait(&vm->signals, &info, &(struct timespec){0}) > 0) {
		char why[32];
		snprintf(why, sizeof(why), "SIG%s", sigabbrev_np(info.si_signo) ?: "RT");
		if (sigismember(&vm->snapshot_signals, info.si_signo))
			vm_drain_snapshot(&vm->drain, why);
		else if (info.si_code != SI_KERNEL) /* the terminal tells QEMU itself */
			kill(vm->qemu, info.si_signo);
	}
}

static void tell_of_tasks(struct vm *vm)
{
	const struct vm_settings *settings = vm_settings(vm);
	if (vm->told_of_tasks || !vm_scope_needs_tasks(&settings->scope) ||
	    SHARED_LOAD(settings->tasks) != VM_TASKS_MISSED)
		return;
	struct trail_error *err = vm_scope_lacks_tasks(&settings->scope);
	vm->options->record.notify(trail_error_message(err));
	trail_error_destroy(err);
	vm->told_of_tasks = true;
}

/* Returns QEMU's wait status. */
static int follow(struct vm *vm)
{
	struct bell *work = &vm->arena.shared->work;
	uint64_t flushed = vm->arena.epoch;
	int status = 0;
	while (waitpid(vm->qemu, &status, WNOHANG) == 0) {
		uint32_t seen = bell_read(work);
		uint32_t ticket = vm->flushes_wanted;
		vm_drain_run(&vm->drain);
		vm_drain_renew_space(&vm->drain);
		take_signals(vm);
		tell_of_tasks(vm);
		uint64_t now = monotonic_now();
		if (vm->snapshot_time && now - vm->arena.epoch >= vm->snapshot_time) {
			vm->snapshot_time = 0;
			vm_drain_snapshot(&vm->drain, "its time came");
		}
		if (now - flushed >= FLUSH_NANOSECONDS || ticket != vm->flushes_done) {
			vm_drain_flush(&vm->drain);
			flushed = now;
			vm->flushes_done = ticket;
		}
		if (store_has_failed(vm->drain.store))
			arena_dismiss(&vm->arena);
		bell_wait(work, seen, ROUND_MICROSECONDS);
	}
	return status;
}

/* Why QEMU ran nothing under the plugin, if that is known. */
static struct trail_error *explain_no_start(struct vm *vm, int status)
{
	const struct vm_settings *settings = vm_settings(vm);
	const char *qemu = vm->options->record.command[0];
	if (*settings->refusal)
		return error_new(TRAIL_ERROR_UNSUPPORTED, "can't trace with %s: %.255s", qemu,
				 settings->refusal);
	if (!vm->arena.shared->api_version)
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"%s ended before it loaded Backtrail's plugin. Unless it gave another "
			"reason, it was built without plugin support. " REMEDY,
			qemu);
	struct trail_error *err = arena_check_plugin(&vm->arena, qemu, REMEDY);
	if (err || !status)
		return err;
	return error_new(TRAIL_ERROR_SYSTEM, "%s failed before the guest ran", qemu);
}

static void give_warnings(struct vm *vm)
{
	const struct vm_options *options = vm->options;
	const struct vm_settings *settings = vm_settings(vm);
	const char *symbols = options->vmlinux ? options->vmlinux : options->kallsyms;
	char message[PATH_BYTES + 200];
	if (symbols && vm_kernel_is_wrong(vm->drain.kernel)) {
		snprintf(message, sizeof(message),
			 "%s does not fit the kernel that ran, so its names are missing or wrong",
			 symbols);
		options->record.notify(message);
	}
	if (vm->drain.symfs && vm->drain.user_blocks && !vm->drain.named_user_blocks)
		options->record.notify("no user code that ran was found under --symfs");
	if (vm_scope_needs_tasks(&settings->scope) && settings->tasks == VM_TASKS_FOUND &&
	    !settings->has_matched) {
		snprintf(message, sizeof(message),
			 "no process was in the scope %s; `backtrail info` lists those that ran",
			 vm_scope_format(&settings->scope).text);
		options->record.notify(message);
	}
	if (*options->record.snapshot_on && settings->awaits_panic && !settings->knows_panic &&
	    !vm->drain.has_panicked)
		options->record.notify("no Linux kernel was found to watch for a panic");
}

struct trail_error *vm_finish(struct vm *vm, struct record_outcome *out)
{
	int status = follow(vm);
	const struct vm_settings *settings = vm_settings(vm);
	struct store *store = vm->drain.store;
	*out = (struct record_outcome){.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status)
								     : WEXITSTATUS(status)};
	vm_drain_close(&vm->drain);
	struct trail_error *err = settings->has_run ? NULL : explain_no_start(vm, status);
	if (err) {
		store_discard(store);
		out->status = RECORD_STATUS_FAILED;
		return err;
	}

	if (vm->snapshots_on_exit)
		store_snapshot(store, "exit", 0, true);
	out->crashed = vm->drain.has_panicked;
	give_warnings(vm);
	err = store_finish(store, out);
	if (!err && vm_scope_needs_tasks(&settings->scope) && settings->tasks != VM_TASKS_FOUND)
		err = vm_scope_lacks_tasks(&settings->scope);
	if (err)
		out->status = RECORD_STATUS_FAILED;
	return err;
}
