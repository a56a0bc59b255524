/* From the kernel's exec of the runtime to the program's first instruction. */
#include <asm/hwcap2.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "engine/runtime/cache.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/costs.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/identity.h"
#include "engine/runtime/initial_stack.h"
#include "engine/runtime/mappings.h"
#include "engine/runtime/probes.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/syscalls.h"
#include "engine/runtime/zydis_link.h"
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

static void load_program(struct thread *thread, const struct launch *launch, uint64_t *stack)
{
	struct elf_image program;
	identity_set_program(launch->program, launch->name);
	char interpreter[PATH_BYTES];
	bool is_dynamic = exec_read_headers(launch->program, &program.headers) &&
			  exec_read_interpreter(launch->program, &program.headers, interpreter) &&
			  interpreter[0];
	load(thread, launch->program, launch->name,
	     is_dynamic ? below_libraries() : above_vdso(stack), &program);
	thread->context.pc = program.headers.file.e_entry + program.bias;
	identity_set_mapping(regions_code_at(thread->context.pc));
	uint64_t interpreter_base = is_dynamic ? load_interpreter(thread, interpreter, stack) : 0;
	SYS(close, launch->program);
	add_vdso(thread, initial_stack_value(stack, AT_SYSINFO_EHDR));

	stack = initial_stack_rebuild(stack, &program, interpreter_base, launch->name);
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

/* Every signal is blocked until the end. */
void runtime_start(uint64_t *stack)
{
	const char *own_path = (const char *)initial_stack_value(stack, AT_EXECFN);
	struct channel *channel = channel_attach(exec_spelled_channel(own_path));
	if (!channel)
		runtime_fail("the runtime found no recorder of its own version",
			     "it is not a command; use `backtrail record`");
	channel_keep_from_children(channel);
	channel_use_code_ring(channel);
	settings = channel->settings;
	clock_prepare(initial_stack_value(stack, AT_SYSINFO_EHDR));
	uint64_t start = costs_start();
	probes_start();

	if (!zydis_load(settings.decoder_path,
			initial_stack_value(stack, AT_HWCAP2) & HWCAP2_FSGSBASE))
		runtime_fail(settings.decoder_path, "can't be loaded; reinstall Zydis");
	/* The program and its libraries come next, so that they land within reach of the cache. */
	struct thread *thread = thread_allocate();
	if (!thread || !cache_create(affordable_cache_bytes()))
		runtime_fail("can't make the code cache",
			     "memory is short (see ulimit -v), or may not be executable");

	SYS(prctl, PR_SET_NAME, text_file_name(channel->launch.name));
	thread->process = &thread->own_process;
	thread->process->threads = 1;
	thread->signals.mask = channel->launch.signal_mask;
	thread_adopt(thread);
	signal_take_over(thread->process, channel->launch.ignored_signals);
	log_start(thread, channel);
	log_record(thread, RECORD_EXEC, NULL, 0, channel->launch.name);
	load_program(thread, &channel->launch, stack);
	channel->costs.starting = costs_since(start);
	signal_apply_mask(thread);
	enter_interrupted();
}
