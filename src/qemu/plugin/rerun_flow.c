/* Follows one thread to each region, and through it.
 *
 * Registers are right only at the start of a block. When they are needed inside one, that block is
 * abandoned before it has done anything, and QEMU goes on an instruction at a time. */
#include <stdlib.h>

#include "isa/classify.h"
#include "isa/isa.h"
#include "qemu/plugin/rerun.h"

#define NOBODY UINT32_MAX

/* Of an instruction that a benchmark can't run. */
enum effect {
	EFFECT_NONE,
	EFFECT_ON_REGISTERS,
	EFFECT_ON_MEMORY, /* too */
};

struct block {
	uint64_t address;
	uint32_t size;
	uint32_t count;
	uint32_t epoch; /* in which its pages were last noted */
	enum effect effect;
};

static struct {
	long children[RERUN_GENERATIONS_MAX];
	size_t count;
	size_t reached;
	unsigned ancestor; /* the CPU of that generation's thread */
} lineage;

static unsigned followed = NOBODY;
static int *steps_singly;
static struct rerun_order order;
static bool has_order, is_inside, has_threads;
static uint64_t count; /* instructions since the order, or the region's start */
static enum effect last_effect;
static uint64_t before_effect[RERUN_GENERAL_REGISTERS];

static void stop_following(void)
{
	followed = lineage.ancestor = NOBODY;
	rerun_link_close();
}

__attribute__((noreturn)) static void start_again_singly(const struct block *block)
{
	void (*leave)(void *cpu) = rerun_need("cpu_loop_exit_noexc");
	if (!user_write_pc(block->address))
		rerun_fail("its registers can't be written");
	*steps_singly = 1;
	leave(*(void **)rerun_need("thread_cpu"));
	abort();
}

static void close_pages(void)
{
	rerun_others_hold();
	rerun_pages_close();
}

static void open_pages(void)
{
	rerun_pages_open();
	rerun_others_release();
}

static void begin_effect(const struct block *block)
{
	*steps_singly = 0;
	last_effect = block->effect;
	rerun_read_general(block->address, before_effect);
	rerun_send(RERUN_EFFECT, block->address, count, NULL, 0);
	if (last_effect != EFFECT_ON_MEMORY)
		return;
	open_pages();
	rerun_flush(); /* it may never return */
}

static void end_effect(const struct block *next)
{
	uint64_t after[RERUN_GENERAL_REGISTERS] = {0};
	rerun_read_general(next->address, after);
	for (size_t i = 0; i < RERUN_GENERAL_REGISTERS; i++) {
		if (after[i] != before_effect[i] && i != isa_pc_register(user.guest->isa))
			rerun_send(RERUN_CHANGE, i, after[i], NULL, 0);
	}
	if (last_effect == EFFECT_ON_MEMORY)
		close_pages();
	last_effect = EFFECT_NONE;
}

/* Returns false if the region ends before the block. */
static bool run_inside(struct block *block)
{
	rerun_pages.offset = count;
	if (last_effect)
		end_effect(block);
	if (count == order.length) {
		rerun_pages_fetch(block->address);
		rerun_sharing_end();
		open_pages();
		rerun_send_registers(RERUN_ENDED, block->address, count);
		*steps_singly = 0;
		is_inside = has_order = false;
		return false;
	}
	if (block->count > 1 && (block->effect || count + block->count > order.length))
		start_again_singly(block);
	if (block->epoch != rerun_pages.epoch) {
		block->epoch = rerun_pages.epoch;
		rerun_pages_fetch(block->address);
		rerun_pages_fetch(block->address + block->size - 1);
	}
	rerun_send(RERUN_RUN, block->address, block->count, NULL, 0);
	if (block->effect)
		begin_effect(block);
	count += block->count;
	return true;
}

static void seek(struct block *block)
{
	if (order.address - block->address >= block->size || order.occurrence > 1) {
		order.occurrence -= order.address - block->address < block->size;
		count += block->count;
	} else if (block->address != order.address && block->count > 1) {
		start_again_singly(block);
	} else {
		rerun_send_registers(RERUN_BEGUN, block->address, count);
		*steps_singly = 0;
		count = 0;
		is_inside = true;
		close_pages();
		rerun_sharing_begin(followed);
		run_inside(block);
		return;
	}
	if (count > order.patience) {
		rerun_send(RERUN_LOST, 0, count, NULL, 0);
		rerun_flush();
		stop_following();
	}
}

static void enter(unsigned cpu, void *block)
{
	if (cpu != followed) {
		rerun_others_enter_block();
		return;
	}
	if (is_inside && run_inside(block))
		return;
	if (!has_order) {
		count = 0;
		has_order = rerun_receive(&order);
	}
	if (has_order)
		seek(block);
	else
		stop_following();
}

/* Clocks and random numbers; and pointer authentication, whose keys are new in each process. */
static enum effect effect_of(const uint8_t *bytes, size_t size)
{
	struct isa_class class;
	if (isa_classify(user.guest->isa, bytes, size, 0, &class) &&
	    class.ending == TRAIL_ENDING_SYSCALL)
		return EFFECT_ON_MEMORY;
	uint32_t word = size < 4 ? 0 : (uint32_t)guest_number(user.guest, bytes, 4);
	bool varies;
	switch (user.guest->isa) {
	case TRAIL_ISA_AARCH64:
		varies = (word & 0xffffff00) == 0xd53be000 || /* mrs of a counter */
			 (word & 0xffffffc0) == 0xd53b2400 || /* rndr, rndrrs */
			 (word & 0xffffff1f) == 0xd503231f || /* paciasp, autiasp and kin */
			 (word & 0xffffff3f) == 0xd503211f;   /* pacia1716 and kin */
		break;
	case TRAIL_ISA_RISCV64:
		varies = (word & 0xfe00007f) == 0xc0000073; /* rdcycle, rdtime and kin */
		break;
	case TRAIL_ISA_S390X:
		word >>= 16; /* stck, stcke, stckf, prno */
		return word == 0xb205 || word == 0xb278 || word == 0xb27c || word == 0xb93c
			       ? EFFECT_ON_MEMORY
			       : EFFECT_NONE;
	default:
		varies = (word & 0xfc1effbe) == 0x7c0c42a6 || /* mftb, in either encoding */
			 (word & 0xfc0007fe) == 0x7c0005e6;   /* darn */
	}
	return varies ? EFFECT_ON_REGISTERS : EFFECT_NONE;
}

bool rerun_is_execute_target(const struct api_insn *insn)
{
	uint8_t opcode = 0;
	return user.guest->isa == TRAIL_ISA_S390X && api_copy_instruction(insn, &opcode, 1) &&
	       opcode != *(const uint8_t *)user_host_address(qemu_plugin_insn_vaddr(insn));
}

/* QEMU does not say when it drops a translation, so a block is never freed. */
void rerun_flow_instrument(struct api_tb *tb)
{
	struct block *block = calloc(1, sizeof(*block));
	if (!block)
		rerun_fail("it is out of memory");
	block->address = qemu_plugin_tb_vaddr(tb);
	for (; block->count < qemu_plugin_tb_n_insns(tb); block->count++) {
		uint8_t bytes[ISA_INSTRUCTION_BYTES_MAX];
		size_t size = api_copy_instruction(qemu_plugin_tb_get_insn(tb, block->count), bytes,
						   sizeof(bytes));
		block->size += (uint32_t)size;
		block->effect = block->effect ? block->effect : effect_of(bytes, size);
	}
	qemu_plugin_register_vcpu_tb_exec_cb(tb, enter, API_NO_REGISTERS, block);
	if (has_threads)
		rerun_sharing_instrument(tb);
}

static void reach_generation(unsigned cpu)
{
	lineage.ancestor = ++lineage.reached < lineage.count ? cpu : NOBODY;
	followed = lineage.reached < lineage.count ? NOBODY : cpu;
}

static bool starts_child(int64_t number)
{
	bool is_generic =
		user.guest->isa == TRAIL_ISA_AARCH64 || user.guest->isa == TRAIL_ISA_RISCV64;
	/* clone; or fork, clone and vfork. QEMU 7.2 has no clone3. */
	int64_t vfork_number = user.guest->isa == TRAIL_ISA_S390X ? 190 : 189;
	return is_generic ? number == 220 : number == 2 || number == 120 || number == vfork_number;
}

static __thread bool is_in_chosen_clone;

static void start_call(api_id id, unsigned cpu, int64_t number, uint64_t a, uint64_t b, uint64_t c,
		       uint64_t d, uint64_t e, uint64_t f, uint64_t g, uint64_t h)
{
	(void)id, (void)a, (void)b, (void)c, (void)d, (void)e, (void)f, (void)g, (void)h;
	if (cpu != followed)
		rerun_others_enter_call();
	is_in_chosen_clone = cpu == lineage.ancestor && starts_child(number) &&
			     --lineage.children[lineage.reached] == 0;
}

/* It is called in the parent. */
static void start_thread(api_id id, unsigned cpu)
{
	(void)id;
	if (is_in_chosen_clone)
		reach_generation(cpu);
	is_in_chosen_clone = false;
}

static void end_thread(api_id id, unsigned cpu)
{
	(void)id;
	if (cpu == followed || cpu == lineage.ancestor)
		stop_following();
}

static void after_fork_in_parent(void)
{
	if (is_in_chosen_clone)
		stop_following();
}

static void after_fork_in_child(void)
{
	rerun_others_forget();
	if (is_in_chosen_clone)
		reach_generation(lineage.ancestor);
	else
		stop_following();
}

void rerun_flow_install(int argc, char **argv)
{
	for (int i = 0; i < argc && lineage.count < RERUN_GENERATIONS_MAX; i++) {
		lineage.children[lineage.count] = plugin_argument(1, argv + i, "child");
		lineage.count += lineage.children[lineage.count] > 0;
	}
	has_threads = plugin_argument(argc, argv, "threads") > 0;
	followed = lineage.count ? NOBODY : 0;
	lineage.ancestor = lineage.count ? 0 : NOBODY;
	steps_singly = rerun_need("singlestep");
	qemu_plugin_register_vcpu_syscall_cb(plugin.id, start_call);
	qemu_plugin_register_vcpu_init_cb(plugin.id, start_thread);
	qemu_plugin_register_vcpu_exit_cb(plugin.id, end_thread);
	pthread_atfork(NULL, after_fork_in_parent, after_fork_in_child);
}
