/* From the kernel's exec of the runtime to the program's first instruction. */
#include <asm/hwcap2.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "engine/runtime/cache.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/clock.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/identity.h"
#include "engine/runtime/initial_stack.h"
#include "engine/runtime/mappings.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/syscalls.h"
#include "engine/runtime/zydis_link.h"
#include "engine/sys.h"
#include "engine/text.h"

NORETURN void runtime_start(uint64_t *stack);

static void load(struct thread *thread, int file, const char *name, struct elf_image *image)
{
	if (elf_image_map(file, image) < 0)
		runtime_fail(name, "can't be loaded: it is malformed, memory is short, or it "
				   "needs the runtime's own addresses");
	mappings_add_image(thread, image, module_of_file(thread, file));
}

/* Returns the loader's base address, or 0 for a static program. */
static uint64_t load_interpreter(struct thread *thread, int program_file,
				 const struct elf_image *program)
{
	char path[PATH_BYTES];
	if (!exec_read_interpreter(program_file, &program->headers, path) || !path[0])
		return 0;
	struct elf_image image;
	int file = (int)SYS(open, path, O_RDONLY | O_CLOEXEC);
	load(thread, file, path, &image);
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
	load(thread, launch->program, launch->name, &program);
	thread->context.pc = program.headers.file.e_entry + program.bias;
	uint64_t interpreter_base = load_interpreter(thread, launch->program, &program);
	SYS(close, launch->program);
	add_vdso(thread, initial_stack_value(stack, AT_SYSINFO_EHDR));

	stack = initial_stack_rebuild(stack, &program, interpreter_base, launch->name);
	allow_code_on_stack(thread, &program, stack);
	thread->context.registers[RSP] = (uint64_t)stack;
	thread->context.flags = FLAGS_INITIAL;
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
	exec_remember_settings(&channel->settings);
	clock_prepare(initial_stack_value(stack, AT_SYSINFO_EHDR));

	if (!zydis_load(channel->settings.decoder_path,
			initial_stack_value(stack, AT_HWCAP2) & HWCAP2_FSGSBASE))
		runtime_fail(channel->settings.decoder_path, "can't be loaded; reinstall Zydis");
	/* The program and its libraries come next, so that they land within reach of the cache. */
	struct thread *thread = thread_allocate();
	if (!thread || !cache_create(channel->settings.cache_bytes))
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
	signal_apply_mask(thread);
	enter_interrupted();
}
