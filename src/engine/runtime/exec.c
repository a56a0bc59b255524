/* exec starts a new runtime, which loads the program. Failing that, the program runs natively. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "engine/exec_plan.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/identity.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/syscalls.h"
#include "engine/sys.h"
#include "engine/text.h"

#define DESCRIPTOR_PATH_BYTES 32

/* From Linux 6.3: memory may not be both writable and executable, as the code cache is. */
#define PRCTL_GET_MDWE 66
#define MDWE_REFUSES 1
#define MDWE_NOT_INHERITED 2

struct exec_call {
	uint64_t number;
	uint64_t argv;
	uint64_t envp;
	const char *path;
	bool name_is_lost; /* exec closes the descriptor that it goes through */
	char name[DESCRIPTOR_PATH_BYTES + PATH_BYTES];
};

/* Names the file as the kernel would, which for execveat is through /dev/fd. */
static bool parse(const struct thread *thread, uint64_t *arguments, struct exec_call *call)
{
	bool at = call->number == SYS_execveat;
	int folder = at ? (int)arguments[0] : AT_FDCWD;
	uint64_t flags = at ? arguments[4] : 0;
	char given[PATH_BYTES];
	call->argv = arguments[at + 1];
	call->envp = arguments[at + 2];
	if (!guest_read_path(given, arguments[at]) || (flags & ~(uint64_t)AT_EMPTY_PATH) ||
	    (!given[0] && !flags))
		return false;

	char *end = call->name;
	if (folder != AT_FDCWD && given[0] != '/') {
		end = text_append_number(text_append(end, "/dev/fd/"), (uint32_t)folder);
		end = text_append(end, given[0] ? "/" : "");
		call->name_is_lost = SYS(fcntl, folder, F_GETFD) & FD_CLOEXEC;
	}
	end = text_append(end, given);
	call->path = call->name;
	if (identity_names_program(thread, given)) {
		call->path = identity_program_path();
		arguments[at] = (uint64_t)call->path;
	}
	return end - call->name < PATH_BYTES;
}

static void free_arguments(struct thread *thread)
{
	if (thread->exec_arguments)
		SYS(munmap, thread->exec_arguments, thread->exec_arguments_size);
	thread->exec_arguments = NULL;
}

/* A script's interpreter and name take the place of argv[0]. */
static bool rewrite_arguments(struct thread *thread, const struct exec_plan *plan,
			      struct exec_call *call)
{
	size_t count = 0;
	for (uint64_t word = call->argv; word; count += word != 0) {
		if (!guest_read(&word, call->argv + count * sizeof(word), sizeof(word)))
			return false;
	}
	size_t kept = count ? count - 1 : 0;
	size_t size = (plan->word_count + kept + 1) * sizeof(char *);
	long area =
		SYS(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (sys_failed(area))
		return false;

	const char **argv = (const char **)area;
	thread->exec_arguments = argv;
	thread->exec_arguments_size = size;
	memcpy(argv, plan->words + SCRIPT_WORDS_MAX - plan->word_count,
	       plan->word_count * sizeof(*argv));
	uint64_t rest = call->argv + sizeof(*argv);
	call->argv = (uint64_t)argv;
	return guest_read(argv + plan->word_count, rest, kept * sizeof(*argv));
}

/* Returns only on failure. Signals must be blocked; the new runtime sets the guest's mask. */
static void exec_runtime(struct thread *thread, const struct exec_plan *plan,
			 const struct exec_call *call)
{
	/* The new runtime will need both the file, and a free descriptor for it. */
	long decoder = SYS(open, settings.decoder_path, O_RDONLY | O_CLOEXEC);
	if (decoder < 0)
		return;
	SYS(close, decoder);
	int number;
	space_lock();
	struct channel *channel = channel_request(thread, REQUEST_EXEC, &number);
	if (channel)
		channel_keep_from_children(channel);
	thread->successor = channel;
	space_unlock();
	if (!channel)
		return;

	struct exec_ticket ticket = {number, plan->program, thread->signals.mask,
				     (uint16_t)signal_ignored_faults(thread->process)};
	char path[RUNTIME_PATH_BYTES];
	exec_spell_ticket(settings.runtime_path, &ticket, path);
	text_append(channel->program_name, call->name);
	uint64_t arguments[] = {
		(uint64_t)AT_FDCWD, (uint64_t)path, call->argv, call->envp, 0, 0, 0};
	gate_call(call->number, arguments + (call->number == SYS_execve));

	thread->successor = NULL;
	channel_close(channel, CHANNEL_CANCELLED);
}

/* The kernel keeps the real mask and the really ignored signals, so those must be the guest's. */
static long exec_natively(struct thread *thread, uint64_t number, const uint64_t *arguments,
			  const char *why)
{
	uint64_t ignored = signal_ignored_faults(thread->process);
	log_gap(thread, TRAIL_GAP_UNTRACED, why);
	for (int signal = 1; signal <= SIGSEGV; signal++) {
		if (ignored & SIGNAL_BIT(signal))
			signal_set_real_action(signal, &thread->process->actions[signal]);
	}
	signal_set_real_mask(thread->signals.mask);
	long result = gate_call(number, arguments);

	uint64_t faults = FAULT_SIGNALS;
	for (int signal = 1; signal <= SIGSEGV; signal++) {
		if (ignored & SIGNAL_BIT(signal))
			signal_install(thread->process, signal);
	}
	SYS(rt_sigprocmask, SIG_UNBLOCK, &faults, NULL, sizeof(faults));
	log_take_back_record(thread);
	/* The call is in the log for good by now. */
	return result == CALL_NOT_STARTED ? CALL_RESTARTED : result;
}

long call_exec(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	struct exec_call call = {.number = number};
	struct exec_plan plan;
	enum exec_verdict verdict = EXEC_FAILS;
	if (parse(thread, arguments, &call))
		verdict = exec_plan_make(call.path, call.name, &plan);
	long mdwe = verdict == EXEC_LOADABLE ? SYS(prctl, PRCTL_GET_MDWE) : 0;
	bool has_no_cache =
		mdwe > 0 && (mdwe & (MDWE_REFUSES | MDWE_NOT_INHERITED)) == MDWE_REFUSES;
	bool loadable = verdict == EXEC_LOADABLE && !has_no_cache &&
			(!plan.word_count ||
			 (!call.name_is_lost && rewrite_arguments(thread, &plan, &call)));

	bool started = signal_block_unless_caught();
	if (started && loadable)
		exec_runtime(thread, &plan, &call);
	if (verdict == EXEC_LOADABLE)
		SYS(close, plan.program);
	free_arguments(thread);
	if (!started)
		return CALL_NOT_STARTED;

	char why[sizeof(call.name) + 64];
	text_append(text_append(text_append(why, call.name), " "),
		    has_no_cache ? "may not have writable code (PR_SET_MDWE)"
				 : exec_verdict_text(verdict));
	return exec_natively(thread, number, arguments, why);
}
