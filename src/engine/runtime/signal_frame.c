/* Signal frames and the alternate stack, as in the kernel's arch/x86/kernel/signal.c. */
#include <asm/prctl.h>
#include <errno.h>
#include <string.h>
#include <ucontext.h>

#include "engine/runtime/channel.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/probes.h"
#include "engine/runtime/signals.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/sys.h"

#define RED_ZONE_BYTES 128
#define ALTERNATE_STACK_MIN 2048
#define ALTERNATE_AUTO_DISARM ((int)(1u << 31))
#define RESTORABLE_FLAGS 0x50dd5u

#define LEGACY_VECTOR_BYTES 512
#define VECTOR_HEADER_BYTES 64
#define VECTOR_DESCRIPTION_AT 464
#define VECTOR_BYTES_MAX 16384
#define VECTOR_MAGIC 0x46505853u
#define VECTOR_END_MAGIC 0x46505845u
#define FEATURES_LEGACY 3u
#define FEATURE_PROTECTION_KEYS 0x200u
#define PROTECTION_KEYS_INITIAL 0x55555554u

/* libc's ucontext_t starts with the kernel's. */
struct kernel_ucontext {
	uint64_t flags;
	uint64_t link;
	stack_t stack;
	mcontext_t machine;
	uint64_t mask;
};

struct frame {
	uint64_t return_address;
	struct kernel_ucontext ucontext;
	siginfo_t info;
};

/* What the kernel writes into the spare bytes of the fxsave area. */
struct vector_description {
	uint32_t magic;
	uint32_t extended_size;
	uint64_t features;
	uint32_t size;
	uint32_t padding[7];
};

static const uint8_t register_places[NO_REG] = {
	REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
	REG_R8,	 REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

static struct vector_description vectors;
static uint64_t ucontext_flags;

void signal_frame_learn(const void *ucontext)
{
	const struct kernel_ucontext *real = ucontext;
	const struct vector_description *seen =
		(const void *)((const char *)real->machine.fpregs + VECTOR_DESCRIPTION_AT);
	ucontext_flags = real->flags;
	if (seen->magic != VECTOR_MAGIC)
		vectors.size = vectors.extended_size = LEGACY_VECTOR_BYTES;
	else if (seen->size > vectors.size)
		vectors = *seen;
}

void signal_frame_prepare(void)
{
	char byte;
	if (!vectors.size)
		guest_read(&byte, (uint64_t)1 << 63, 1);
}

static struct vector_description describe_vectors(void)
{
	signal_frame_prepare();
	return vectors;
}

static bool save_vectors(uint64_t area, const struct vector_description *description)
{
	uint64_t header[VECTOR_HEADER_BYTES / sizeof(uint64_t)] = {0};
	uint32_t end_magic = VECTOR_END_MAGIC;
	uint64_t header_at = area + LEGACY_VECTOR_BYTES;
	if (!description->features)
		return guarded_save_vectors((void *)area, 0) == 0;
	if (!guest_write(header_at, header, sizeof(header)) ||
	    guarded_save_vectors((void *)area, description->features) != 0)
		return false;

	/* So that a handler's edits to the legacy area count even if it was in its initial state.
	 */
	*(uint64_t *)header_at |= FEATURES_LEGACY;
	return guest_write(area + VECTOR_DESCRIPTION_AT, description, sizeof(*description)) &&
	       guest_write(area + description->size, &end_magic, sizeof(end_magic));
}

static void reset_vectors(void)
{
	/* xrstor may touch the whole area even when it loads nothing from it. */
	static struct {
		uint16_t control;
		uint8_t unused[22];
		uint32_t mxcsr;
		uint8_t rest[VECTOR_BYTES_MAX];
	} __attribute__((aligned(64))) initial;
	initial.control = 0x37f;
	initial.mxcsr = 0x1f80;
	guarded_load_vectors(&initial, vectors.features & ~(uint64_t)FEATURE_PROTECTION_KEYS);
	if (vectors.features & FEATURE_PROTECTION_KEYS)
		__asm__ volatile("wrpkru" : : "a"(PROTECTION_KEYS_INITIAL), "c"(0), "d"(0));
}

static bool load_vectors(uint64_t area)
{
	struct vector_description given = {0};
	uint64_t known = describe_vectors().features;
	if (area && !guest_read(&given, area + VECTOR_DESCRIPTION_AT, sizeof(given)))
		return false;
	uint64_t features = given.magic == VECTOR_MAGIC ? given.features & known : 0;
	if (!area || features != known)
		reset_vectors();
	return !area || guarded_load_vectors((const void *)area, features) == 0;
}

void signal_context_capture(const void *ucontext, struct context *context)
{
	const greg_t *saved = ((const struct kernel_ucontext *)ucontext)->machine.gregs;
	for (unsigned reg = 0; reg < NO_REG; reg++)
		context->registers[reg] = (uint64_t)saved[register_places[reg]];
	context->pc = (uint64_t)saved[REG_RIP];
	context->flags = (uint64_t)saved[REG_EFL];
}

static struct kernel_ucontext make_ucontext(const struct thread *thread, uint64_t vector_area)
{
	const struct context *context = &thread->context;
	struct kernel_ucontext made = {
		.flags = ucontext_flags,
		.stack = thread->signals.alternate,
		.machine.fpregs = (fpregset_t)vector_area,
		.mask = thread->signals.mask,
	};
	greg_t *saved = made.machine.gregs;
	for (unsigned reg = 0; reg < NO_REG; reg++)
		saved[register_places[reg]] = (greg_t)context->registers[reg];
	saved[REG_RIP] = (greg_t)context->pc;
	saved[REG_EFL] = (greg_t)context->flags;
	saved[REG_CSGSFS] = (greg_t)USER_STACK_SEGMENT << 48 | USER_CODE_SEGMENT;
	saved[REG_OLDMASK] = (greg_t)made.mask;
	return made;
}

static bool is_inside(const stack_t *stack, uint64_t pointer)
{
	return pointer > (uint64_t)stack->ss_sp &&
	       pointer - (uint64_t)stack->ss_sp <= stack->ss_size;
}

static bool is_on(const stack_t *stack, uint64_t pointer)
{
	return !(stack->ss_flags & ALTERNATE_AUTO_DISARM) && is_inside(stack, pointer);
}

bool signal_frame_push(struct thread *thread, const struct fault *cause,
		       const struct action *action)
{
	struct context *context = &thread->context;
	stack_t *alternate = &thread->signals.alternate;
	uint64_t top = context->registers[RSP] - RED_ZONE_BYTES;
	bool on_alternate = is_on(alternate, context->registers[RSP]);
	if ((action->flags & SA_ONSTACK) && alternate->ss_size && !is_on(alternate, top)) {
		top = (uint64_t)alternate->ss_sp + alternate->ss_size;
		on_alternate = true;
	}

	struct vector_description description = describe_vectors();
	uint64_t vector_area = (top - description.extended_size) & ~(uint64_t)63;
	uint64_t at = ((vector_area - sizeof(struct frame)) & ~(uint64_t)15) - sizeof(uint64_t);
	struct frame frame = {action->restorer, make_ucontext(thread, vector_area), cause->info};
	frame.ucontext.machine.gregs[REG_TRAPNO] = (greg_t)cause->trap_number;
	frame.ucontext.machine.gregs[REG_ERR] = (greg_t)cause->error_code;
	frame.ucontext.machine.gregs[REG_CR2] = (greg_t)cause->address;
	if (shared_ranges.count && ranges_find(&shared_ranges, at, top))
		shared_expose_all();
	if (!(action->flags & ACTION_HAS_RESTORER) || (on_alternate && !is_inside(alternate, at)) ||
	    !save_vectors(vector_area, &description) || !guest_write(at, &frame, sizeof(frame)))
		return false;
	state_log_memory(thread, at, vector_area + description.extended_size - at, STATE_BY_KERNEL);
	shared_hide();

	if (alternate->ss_flags & ALTERNATE_AUTO_DISARM)
		*alternate = (stack_t){.ss_flags = SS_DISABLE};
	reset_vectors();
	context->pc = action->handler;
	context->flags &= ~(uint64_t)(FLAG_DIRECTION | FLAG_RESUME | FLAG_TRAP);
	context->registers[RSP] = at;
	context->registers[RAX] = 0;
	context->registers[RDI] = (uint64_t)cause->info.si_signo;
	context->registers[RSI] = at + offsetof(struct frame, info);
	context->registers[RDX] = at + offsetof(struct frame, ucontext);
	return true;
}

static long set_alternate_stack(struct thread *thread, stack_t wanted)
{
	int mode = wanted.ss_flags & ~ALTERNATE_AUTO_DISARM;
	if (is_on(&thread->signals.alternate, thread->context.registers[RSP]))
		return -EPERM;
	if (mode != SS_DISABLE && mode != SS_ONSTACK && mode != 0)
		return -EINVAL;
	if (mode == SS_DISABLE)
		wanted = (stack_t){.ss_flags = wanted.ss_flags};
	else if (wanted.ss_size < ALTERNATE_STACK_MIN)
		return -ENOMEM;
	thread->signals.alternate = wanted;
	return 0;
}

long call_sigaltstack(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	(void)number;
	stack_t old = thread->signals.alternate;
	int state = is_on(&old, thread->context.registers[RSP]) ? SS_ONSTACK : 0;
	old.ss_flags = (old.ss_flags & ALTERNATE_AUTO_DISARM) | (old.ss_size ? state : SS_DISABLE);
	if (arguments[0]) {
		stack_t wanted;
		if (!guest_read(&wanted, arguments[0], sizeof(wanted)))
			return -EFAULT;
		long result = set_alternate_stack(thread, wanted);
		if (result != 0)
			return result;
	}
	return arguments[1] && !guest_write(arguments[1], &old, sizeof(old)) ? -EFAULT : 0;
}

long call_sigreturn(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	(void)number;
	(void)arguments;
	struct context *context = &thread->context;
	struct kernel_ucontext saved;
	if (!guest_read(&saved, context->registers[RSP], sizeof(saved))) {
		signal_raise_fault(thread, SIGSEGV, SI_KERNEL, 0);
		return 0;
	}
	if (signal_change_mask(thread, saved.mask) == CALL_NOT_STARTED)
		return CALL_NOT_STARTED;

	set_alternate_stack(thread, saved.stack);
	signal_context_capture(&saved, context);
	context->flags = (context->flags & RESTORABLE_FLAGS) | FLAGS_INITIAL;
	if (!load_vectors((uint64_t)saved.machine.fpregs))
		signal_raise_fault(thread, SIGSEGV, SI_KERNEL, 0);
	probes_note_handler(thread, context, false);
	log_record(thread, RECORD_SIGNAL_RETURN, &context->pc, sizeof(context->pc), NULL);
	return 0;
}

void signal_frame_return_quietly(const void *ucontext)
{
	const struct kernel_ucontext *frame = ucontext;
	guarded_load_vectors(frame->machine.fpregs, vectors.features);
	return_to_registers(frame, &frame->mask);
}

void signal_frame_go_native(struct thread *thread, const siginfo_t *last)
{
	uint8_t vector_area[VECTOR_BYTES_MAX] __attribute__((aligned(64)));
	struct vector_description description = describe_vectors();
	signal_set_real_mask(ALL_SIGNALS);
	if (last)
		signal_requeue(thread, last);

	save_vectors((uint64_t)vector_area, &description);
	struct frame frame = {.ucontext = make_ucontext(thread, (uint64_t)vector_area)};
	SYS(arch_prctl, ARCH_SET_GS, thread->context.gs_base);
	if (!last && thread->context.registers[RAX] == SYS_restart_syscall) {
		SYS(sigaltstack, &frame.ucontext.stack, NULL);
		signal_frame_return_quietly(&frame.ucontext);
	}
	return_through_frame(&frame.ucontext);
}
