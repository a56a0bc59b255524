#include <setjmp.h>
#include <string.h>

#include "isa/classify.h"
#include "isa/isa.h"
#include "qemu/plugin/imports.h"
#include "qemu/plugin/user.h"

#define BLOCK_BYTES_MAX (TRAIL_BLOCK_INSTRUCTIONS_MAX * ISA_INSTRUCTION_BYTES_MAX)
#define ARM_CPSR 16
#define CPSR_THUMB (1u << 5)

/* QEMU's blocks can be longer than ours, so one translation may make several. */
struct block_builder {
	struct api_tb *tb;
	size_t first; /* the index in `tb` of the block's first instruction */
	unsigned it_left;
	struct shared_block head;
	struct isa_class last;
	uint8_t lengths[TRAIL_BLOCK_INSTRUCTIONS_MAX];
	uint8_t bytes[BLOCK_BYTES_MAX];
};

/* Where the next run goes, or NULL. Until it reaches the end of its page, entering a block touches
 * nothing else, not even the log's count: each load there costs about a tenth of QEMU's own time.
 * So the callback also gets this variable's offset from the thread pointer as an immediate. */
static __thread uint32_t *lane;
static __thread uint64_t zeroed_end;
static _Atomic unsigned flushes;

void user_use_log(struct shared_log *log)
{
	user_thread.log = log;
	user_thread.undecided = NULL;
	user_thread.left_at = user_thread.started = USER_NOWHERE;
	lane = NULL;
	zeroed_end = 0;
}

void user_await_arrival(void)
{
	struct shared_log *log = user_thread.log;
	if (!lane)
		return;
	size_t uncounted = (size_t)(lane - log->words - (ptrdiff_t)log->written) % SHARED_LOG_WORDS;
	SHARED_PUBLISH(log->written, log->written + uncounted);
	SHARED_PUBLISH(log->uncounted_end, 0);
	lane = NULL;
}

static void open_lane(struct shared_log *log)
{
	uint64_t end =
		(log->written + SHARED_PAGE_WORDS - 1) / SHARED_PAGE_WORDS * SHARED_PAGE_WORDS;
	lane = &log->words[log->written % SHARED_LOG_WORDS];
	if (zeroed_end != end)
		memset(lane, 0, (end - log->written) * sizeof(*lane));
	zeroed_end = end;
	SHARED_PUBLISH(log->uncounted_end, end);
}

static uint64_t end_of(const struct plugin_block *block)
{
	return block->head.address + block->head.size;
}

/* Leaves out of the open run all from `address` on, if that is inside it, and says so. */
static bool cut_run_at(uint64_t address)
{
	uint32_t *run = log_open_run(user_thread.log);
	if (!run)
		return false;
	const struct plugin_block *block = blocks_find(*run >> 8);
	uint64_t at = block->head.address;
	for (uint32_t count = 0; count < (*run & 0xff); at += block->data[count++]) {
		if (at != address)
			continue;
		if (count)
			*run = FLOW_WORD(block->number, count);
		else
			log_take_back(user_thread.log);
		user_thread.undecided = NULL;
		return true;
	}
	return false;
}

void user_complete_block(void)
{
	if (user.settings->logs_data)
		user_data_flush();
	user_thread.undecided = NULL;
	user_thread.left_at = user_thread.started = USER_NOWHERE;
}

bool user_abandon_block(void)
{
	bool was_cut = cut_run_at(user_thread.left_at);
	user_thread.left_at = USER_NOWHERE;
	return was_cut;
}

static uint64_t last_instruction_of(const struct plugin_block *block)
{
	return end_of(block) - block->data[block->head.count - 1];
}

void user_acquit_transfer(void)
{
	const uint32_t *run = log_open_run(user_thread.log);
	const struct plugin_block *block = run ? blocks_find(*run >> 8) : NULL;
	if (block && block->head.ending != TRAIL_ENDING_NONE &&
	    user_thread.left_at == last_instruction_of(block))
		user_thread.left_at = USER_NOWHERE;
}

static bool classify_last(const struct plugin_block *block, struct isa_class *out)
{
	uint8_t length = block->data[block->head.count - 1];
	return isa_classify(block->head.isa,
			    block->data + block->head.count + block->head.size - length, length,
			    end_of(block) - length, out);
}

uint64_t user_certain_successor(void)
{
	const uint32_t *run = log_open_run(user_thread.log);
	if (!run)
		return user_thread.after_call;
	const struct plugin_block *block = blocks_find(*run >> 8);
	struct isa_class last;
	if (user_thread.undecided || !classify_last(block, &last))
		return USER_NOWHERE;
	if (block->head.ending == TRAIL_ENDING_NONE || block->head.ending == TRAIL_ENDING_SYSCALL)
		return end_of(block);
	bool is_direct =
		block->head.ending == TRAIL_ENDING_JUMP || block->head.ending == TRAIL_ENDING_CALL;
	return is_direct ? last.target : USER_NOWHERE;
}

/* QEMU gives up an instruction and starts it again: an atomic one that needs the other threads
 * stopped, or a store into its own block. It also leaves between blocks, to flush its cache. */
static void undo_if_restarted(uint64_t address)
{
	const uint32_t *run = log_open_run(user_thread.log);
	bool may_have_jumped = run && blocks_find(*run >> 8)->head.ending != TRAIL_ENDING_NONE;
	bool is_restart = address == user_thread.left_at &&
			  !(may_have_jumped && flushes != user_thread.flushes_when_left);
	/* A debugger can make a fault go away. */
	if (is_restart || user_signals_saw_fault())
		cut_run_at(user_thread.left_at);
}

static void decide(const struct plugin_block *block, uint64_t address)
{
	uint32_t *run = log_open_run(user_thread.log);
	if (run && block->twin && address == end_of(block))
		*run = block_whole_run(block->twin);
	else if (!block->twin && address == last_instruction_of(block))
		cut_run_at(address);
}

void user_arrive(uint64_t address)
{
	user_await_arrival();
	if (user_thread.left_at != USER_NOWHERE)
		undo_if_restarted(address);
	if (user_thread.undecided)
		decide(user_thread.undecided, address);
	user_complete_block();
	user_signals_arrive(address);
}

__attribute__((noinline)) static void enter_slowly(uint32_t run)
{
	if (!user_thread.log)
		return;
	user_arrive(blocks_find(run >> 8)->head.address);
	log_run(user_thread.log, run);
	open_lane(user_thread.log);
}

#ifdef __x86_64__
/* The callback's datum carries the lane's place in the thread's storage, which saves a load. */
#define LANE_OFFSET ((uintptr_t)&lane - (uintptr_t)__builtin_thread_pointer())
#define LANE_OF(data) ((uint32_t * __seg_fs *)((intptr_t)(data) >> 32))
#else
#define LANE_OFFSET ((uintptr_t)0)
#define LANE_OF(data) (&lane)
#endif

static void *data_for_enter(const struct plugin_block *block)
{
	return (void *)(LANE_OFFSET << 32 | block_whole_run(block));
}

static void enter(unsigned cpu, void *data)
{
	(void)cpu;
	__auto_type own = LANE_OF(data);
	uint32_t *place = *own;
	if (__builtin_expect((uintptr_t)place % (SHARED_PAGE_WORDS * sizeof(*place)) == 0, 0)) {
		enter_slowly((uint32_t)(uintptr_t)data);
		return;
	}
	*place = (uint32_t)(uintptr_t)data;
	*own = place + 1;
}

static void enter_undecided(unsigned cpu, void *block)
{
	enter(cpu, data_for_enter(block));
	user_thread.undecided = block;
	user_await_arrival();
}

static void note_start(unsigned cpu, void *address)
{
	(void)cpu;
	user_thread.started = (uintptr_t)address;
}

static void finish_block(struct block_builder *builder)
{
	struct shared_block *head = &builder->head;
	head->ending = builder->last.ending;
	user_place_block(head);
	struct plugin_block *block = blocks_define(head, builder->lengths, builder->bytes);
	if (block && isa_class_needs_twin(&builder->last)) {
		head->ending = TRAIL_ENDING_BRANCH;
		block->twin = blocks_define(head, builder->lengths, builder->bytes);
	}
	if (block) {
		bool is_undecided = block->twin || builder->last.repeats;
		api_exec_callback *callback = is_undecided ? enter_undecided : enter;
		void *data = is_undecided ? block : data_for_enter(block);
		if (builder->first == 0)
			qemu_plugin_register_vcpu_tb_exec_cb(builder->tb, callback,
							     API_NO_REGISTERS, data);
		else
			qemu_plugin_register_vcpu_insn_exec_cb(
				qemu_plugin_tb_get_insn(builder->tb, builder->first), callback,
				API_NO_REGISTERS, data);
	}
	builder->first += head->count;
	*head = (struct shared_block){.address = head->address + head->size, .isa = head->isa};
}

/* Returns false for the start of an x86 instruction that QEMU put off to its next block. */
static bool read_instruction(const struct api_insn *insn, enum trail_isa isa, bool is_first,
			     uint8_t *bytes, struct isa_class *out)
{
	size_t size = api_copy_instruction(insn, bytes, ISA_INSTRUCTION_BYTES_MAX);
	/* For s390x's execute, QEMU gives the bytes of its target. */
	if (isa == TRAIL_ISA_S390X)
		memcpy(bytes, qemu_plugin_insn_haddr(insn), size);
	/* QEMU 7.2's size includes what it peeked at, before the end of a page of Thumb. */
	if (isa_classify(isa, bytes, size, qemu_plugin_insn_vaddr(insn), out))
		return true;

	bool is_x86 = isa == TRAIL_ISA_X86_64 || isa == TRAIL_ISA_X86_32;
	*out = (struct isa_class){.length = (uint8_t)size, .can_fault = true};
	if (!size) {
		/* QEMU does the work of the kernel's helper pages itself, and returns. */
		*out = (struct isa_class){.length = is_x86 ? 1 : 4, .ending = TRAIL_ENDING_RETURN};
		memset(bytes, 0, out->length);
	}
	return is_first || !is_x86;
}

static void choose_arm_state(struct block_builder *builder)
{
	uint64_t cpsr = 0;
	if (!user_read_register(ARM_CPSR, &cpsr))
		blocks_fail(
			"this QEMU does not let plugins tell Arm code from Thumb; install Debian "
			"12's qemu-user");
	if (!(cpsr & CPSR_THUMB))
		return;
	builder->head.isa = TRAIL_ISA_THUMB;
	unsigned it_mask = (cpsr >> 8 & 0xc) | (cpsr >> 25 & 3);
	builder->it_left = it_mask ? 4 - (unsigned)__builtin_ctz(it_mask) : 0;
}

static void add_instruction(struct block_builder *builder, struct isa_class class)
{
	if (builder->it_left)
		isa_class_make_conditional(&class);
	builder->it_left = builder->it_left ? builder->it_left - 1 : class.it_count;
	builder->last = class;
	builder->lengths[builder->head.count++] = class.length;
	builder->head.size += class.length;
	if (builder->head.count == TRAIL_BLOCK_INSTRUCTIONS_MAX || class.repeats ||
	    class.ending > TRAIL_ENDING_BRANCH)
		finish_block(builder);
}

static void mark_starts(struct api_tb *tb, const bool *can_fault, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct api_insn *insn = qemu_plugin_tb_get_insn(tb, i);
		bool is_blamed = can_fault[i];
		if (is_blamed || i == 0 || can_fault[i - 1])
			qemu_plugin_register_vcpu_insn_exec_cb(
				insn, note_start, API_NO_REGISTERS,
				(void *)(is_blamed ? qemu_plugin_insn_vaddr(insn) : USER_NOWHERE));
	}
}

void user_flow_instrument(struct api_tb *tb)
{
	struct block_builder builder;
	builder.tb = tb;
	builder.first = builder.it_left = 0;
	builder.head = (struct shared_block){.address = qemu_plugin_tb_vaddr(tb),
					     .isa = (uint8_t)user.guest->isa};
	if (user.guest->isa == TRAIL_ISA_ARM)
		choose_arm_state(&builder);

	size_t count = qemu_plugin_tb_n_insns(tb), taken = 0;
	bool can_fault[count + 1];
	for (struct isa_class class; taken < count; taken++) {
		if (!read_instruction(qemu_plugin_tb_get_insn(tb, taken), builder.head.isa,
				      taken == 0, builder.bytes + builder.head.size, &class))
			break;
		can_fault[taken] = class.can_fault;
		if (user.settings->logs_data)
			user_data_instrument(qemu_plugin_tb_get_insn(tb, taken),
					     builder.head.count);
		add_instruction(&builder, class);
	}
	if (builder.head.count)
		finish_block(&builder);
	if (!user.sees_registers)
		mark_starts(tb, can_fault, taken);
}

/* QEMU has put the registers in order by now. Other values restart a translation. */
__attribute__((noreturn)) static void leave_generated_code(sigjmp_buf target, int value)
{
	user_signals_note_leaving();
	if (value == 1 && user_thread.log && !user_thread.in_call) {
		user_thread.left_at = user_thread.started;
		if (user.sees_registers)
			user_read_register(isa_pc_register(user.guest->isa), &user_thread.left_at);
		user_thread.flushes_when_left = flushes;
		user_await_arrival();
	}
	siglongjmp(target, value);
}

static void note_flush(api_id id)
{
	(void)id;
	flushes++;
	user_tracepoints_follow_settings();
}

bool user_flow_install(void)
{
	qemu_plugin_register_flush_cb(plugin.id, note_flush);
	bool is_fortified = imports_redirect("__longjmp_chk", leave_generated_code);
	return imports_redirect("siglongjmp", leave_generated_code) || is_fortified;
}
