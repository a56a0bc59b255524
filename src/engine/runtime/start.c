/* From the kernel's exec of the runtime to the program's first instruction. */
#include <asm/hwcap2.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "engine/fuzz/fork_server.h"
#include "engine/machine/machine.h"
#include "engine/runtime/cache.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/costs.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/identity.h"
#include "engine/runtime/initial_stack.h"
#include "engine/runtime/mappings.h"
#include "engine/runtime/probes.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/syscalls.h"
#include "engine/runtime/zydis_link.h"
#include "engine/state/state.h"
#include "engine/sys.h"
#include "engine/text.h"

struct settings settings;

NORETURN void runtime_start(uint64_t *stack);

#define MEGABYTE ((uint64_t)1 << 20)

/* The kernel puts the loader, or a static program, above the vDSO, and leaves at least 128 MiB from
 * there for the stack. Loaders sort by address, so keeping that order keeps them on one path. */
static struct elf_wish above_vdso(uint64_t *stack)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
	uint64_t vdso = initial_stack_value(stack, AT_SYSINFO_EHDR);
	SYS(getrlimit, RLIMIT_STACK, &limit);
	if (!vdso || limit.rlim_cur > 64 * MEGABYTE)
		return (struct elf_wish){0};
	return (struct elf_wish){vdso + MEGABYTE, vdso + 4 * MEGABYTE};
}

/* A dynamic program goes below its libraries, as it would, but within reach of the cache. */
static struct elf_wish below_libraries(void)
{
	return (struct elf_wish){0, cache_start() - 768 * MEGABYTE};
}

static void load(struct thread *thread, int file, const char *name, struct elf_wish wish,
		 struct elf_image *image)
{
	if (elf_image_map(file, wish, image) < 0)
		runtime_fail(name, "can't be loaded: it is malformed, memory is short, or it "
				   "needs the runtime's own addresses");
	mappings_add_image(thread, image, module_of_file(thread, file));
	state_add_elf(thread, file, image);
}

/* Returns its base address. */
static uint64_t load_interpreter(struct thread *thread, const char *path, uint64_t *stack)
{
	struct elf_image image;
	int file = (int)SYS(open, path, O_RDONLY | O_CLOEXEC);
	load(thread, file, path, above_vdso(stack), &image);
	SYS(close, file);
	thread->context.pc = image.headers.file.e_entry + image.bias;
	return image.bias;
}

static void add_vdso(struct thread *thread, uint64_t address)
{
	struct elf_image vdso;
	if (address && elf_image_view(address, &vdso))
		mappings_add_image(thread, &vdso, module_of_vdso(thread, &vdso));
	state_add_vdso(thread, address);
}

static void allow_code_on_stack(struct thread *thread, const struct elf_image *program,
				uint64_t *stack)
{
	const Elf64_Phdr *wish = elf_image_segment(program, PT_GNU_STACK);
	if (!wish || !(wish->p_flags & PF_X))
		return;
	uint64_t arguments[6] = {page_down((uint64_t)stack), PAGE_BYTES,
				 PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN};
	call_mprotect(thread, SYS_mprotect, arguments);
}

static void load_program(struct thread *thread, int file, const char *name, uint64_t *stack)
{
	struct elf_image program;
	identity_set_program(file, name);
	char interpreter[PATH_BYTES];
	bool is_dynamic = exec_read_headers(file, &program.headers) &&
			  exec_read_interpreter(file, &program.headers, interpreter) &&
			  interpreter[0];
	load(thread, file, name, is_dynamic ? below_libraries() : above_vdso(stack), &program);
	thread->context.pc = program.headers.file.e_entry + program.bias;
	fork_server_prepare(&program);
	identity_set_mapping(regions_code_at(thread->context.pc));
	uint64_t interpreter_base = is_dynamic ? load_interpreter(thread, interpreter, stack) : 0;
	SYS(close, file);
	add_vdso(thread, initial_stack_value(stack, AT_SYSINFO_EHDR));

	stack = initial_stack_rebuild(stack, &program, interpreter_base, name);
	allow_code_on_stack(thread, &program, stack);
	thread->context.registers[RSP] = (uint64_t)stack;
	thread->context.flags = FLAGS_INITIAL;
}

/* With its tables the cache takes about three times this. Most of a limit is left to the program.
 */
static uint64_t affordable_cache_bytes(void)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
	SYS(getrlimit, RLIMIT_AS, &limit);
	uint64_t share = limit.rlim_cur / 32 / MEGABYTE * MEGABYTE;
	return share < settings.cache_bytes ? share : settings.cache_bytes;
}

NORETURN static void run_natively(const struct exec_ticket *ticket, uint64_t *stack)
{
	char path[PATH_BYTES];
	uint64_t *arguments = stack + 1;
	uint64_t *environment = arguments + stack[0] + 1;
	for (int number = 1; number <= SIGSEGV; number++) {
		if (ticket->ignored_faults & SIGNAL_BIT(number))
			signal_set_real_action(number, &(struct action){.handler = HANDLER_IGNORE});
	}
	identity_path_of(ticket->program, path);
	SYS(fcntl, ticket->program, F_SETFD, FD_CLOEXEC);
	signal_set_real_mask(ticket->signal_mask);
	SYS(execve, path, arguments, environment);
	SYS(execveat, ticket->program, "", arguments, environment, AT_EMPTY_PATH);
	runtime_fail(path, "can't be run, and the recorder is gone");
}

/* Every signal is blocked until the end. */
void runtime_start(uint64_t *stack)
{
	const char *own_path = (const char *)initial_stack_value(stack, AT_EXECFN);
	struct exec_ticket ticket;
	if (!exec_read_ticket(own_path, &ticket))
		runtime_fail("the runtime is not a command", "use `backtrail record`");
	if (ticket.channel == TICKET_FOR_REPLAY)
		machine_start(ticket.program, initial_stack_value(stack, AT_HWCAP2));
	struct channel *channel =
		ticket.channel <= TICKET_FOR_FUZZING
			? fork_server_make_channel(TICKET_FOR_FUZZING - ticket.channel)
			: channel_attach(ticket.channel);
	if (!channel)
		run_natively(&ticket, stack);
	if (!channel->settings.fuzzing.is_on)
		channel_keep_from_children(channel);
	channel_use_code_ring(channel);
	settings = channel->settings;
	clock_prepare(initial_stack_value(stack, AT_SYSINFO_EHDR));
	uint64_t start = costs_start();
	probes_start();

	if (!zydis_load(settings.decoder_path, 0,
			initial_stack_value(stack, AT_HWCAP2) & HWCAP2_FSGSBASE))
		runtime_fail(settings.decoder_path, "can't be loaded; reinstall Zydis");
	/* The program and its libraries come next, so that they land within reach of the cache. */
	struct thread *thread = thread_allocate();
	if (!thread || !cache_create(affordable_cache_bytes()))
		runtime_fail("can't make the code cache",
			     "memory is short (see ulimit -v), or may not be executable");

	SYS(prctl, PR_SET_NAME, text_file_name(channel->program_name));
	thread->process = &thread->own_process;
	thread->process->threads = 1;
	thread->signals.mask = ticket.signal_mask;
	thread_adopt(thread);
	signal_take_over(thread->process, ticket.ignored_faults);
	log_start(thread, channel);
	log_record(thread, RECORD_EXEC, NULL, 0, channel->program_name);
	signal_set_real_mask(~FAULT_SIGNALS);
	state_begin_image(thread);
	load_program(thread, ticket.program, channel->program_name, stack);
	state_finish_image(thread);
	debug_begin_program(thread);
	channel->costs.starting = costs_since(start);
	signal_apply_mask(thread);
	enter_interrupted();
}
