#include "engine/translator/translate.h"

#include <backtrail/code.h>

#include "engine/protocol.h"
#include "engine/translator/change_check.h"
#include "engine/translator/edges.h"
#include "engine/translator/left_out.h"
#include "engine/translator/observed.h"
#include "engine/translator/relocate.h"
#include "engine/translator/watch_filter.h"

#define BRANCHES_MAX 8
#define BRANCH_BYTES 6
#define JUMP_BYTES 5

struct check {
	uint8_t *last_jump;
	unsigned first;
};

bool emit_for_amd;

struct builder {
	struct emitter out;
	const struct block_source *source;
	struct translation *result;
	uint8_t *start;
	enum observed observed; /* its last instruction */
	bool r11_is_guests;
	bool r11_changed;
	unsigned check_count;
	struct check checks[BLOCK_INSNS_MAX];
	struct insn insns[BLOCK_INSNS_MAX];
};

static bool is_conditional(const struct insn *insn)
{
	return insn->kind == INSN_BRANCH || insn->kind == INSN_COUNT_BRANCH;
}

static bool is_emulated(const struct insn *insn)
{
	return insn->kind >= INSN_SYSCALL;
}

static enum trail_ending ending_of(const struct insn *insn)
{
	switch (insn->kind) {
	case INSN_BRANCH:
	case INSN_COUNT_BRANCH:
	case INSN_BEGIN_TRANSACTION:
		return TRAIL_ENDING_BRANCH;
	case INSN_JUMP:
		return TRAIL_ENDING_JUMP;
	case INSN_CALL:
		return TRAIL_ENDING_CALL;
	case INSN_INDIRECT_JUMP:
	case INSN_INTERRUPT_RETURN:
		return TRAIL_ENDING_INDIRECT_JUMP;
	case INSN_INDIRECT_CALL:
		return TRAIL_ENDING_INDIRECT_CALL;
	case INSN_RETURN:
		return TRAIL_ENDING_RETURN;
	case INSN_SYSCALL:
	case INSN_SYSCALL_32:
		return TRAIL_ENDING_SYSCALL;
	default:
		return TRAIL_ENDING_NONE;
	}
}

static bool is_control(const struct insn *insn)
{
	static const uint8_t no_op[] = {0x0f, 0x1f, 0x84, 0x37, 0x42, 0x54, 0x52, 0x4c};
	return insn->length == sizeof(no_op) &&
	       !__builtin_memcmp(insn->bytes, no_op, sizeof(no_op));
}

static enum decode_status decode_block(struct builder *builder)
{
	const struct block_source *source = builder->source;
	uint32_t count = 0;
	uint32_t size = 0;
	for (unsigned branches = 0;
	     count < BLOCK_INSNS_MAX && size < source->limit && branches < BRANCHES_MAX;) {
		struct insn *insn = &builder->insns[count];
		enum decode_status status =
			decode_insn(source->bytes + size, source->available - size, insn);
		if (status != DECODE_OK && count == 0)
			return status;
		if (status == DECODE_OK && is_control(insn))
			insn->kind = INSN_CONTROL;
		if (status != DECODE_OK || (is_emulated(insn) && count > 0))
			break;
		count++;
		size += insn->length;
		branches += is_conditional(insn);
		if (source->observes && insn->kind == INSN_PLAIN)
			builder->observed = observed_kind(insn);
		if (insn->kind >= INSN_JUMP || builder->observed || count == source->count_limit ||
		    (source->watch && count == WATCHED_INSNS_MAX) ||
		    (source->ends_at_races && insn_may_race(insn)))
			break;
	}
	builder->result->count = count;
	builder->result->size = size;
	return DECODE_OK;
}

/* r11 is swapped lazily: it stays the guest's until the log or another block needs it. */
static void give_r11_to_guest(struct builder *builder, const struct insn *insn)
{
	if (!insn->uses_r11)
		return;
	if (!builder->r11_is_guests) {
		emit_context_store(&builder->out, R11, CONTEXT_CURSOR);
		emit_give_back(&builder->out, R11);
	}
	builder->r11_is_guests = true;
	builder->r11_changed |= insn->writes_r11;
}

static void take_r11_back(struct builder *builder)
{
	if (builder->r11_changed)
		emit_borrow(&builder->out, R11);
	if (builder->r11_is_guests)
		emit_context_load(&builder->out, R11, CONTEXT_CURSOR);
	builder->r11_is_guests = builder->r11_changed = false;
}

static void mark_op(struct builder *builder, unsigned index, const uint8_t *op, uint32_t borrowed)
{
	builder->result->ops[index] = (struct op){
		.offset = (uint16_t)(op - builder->start),
		.borrowed = (uint8_t)(borrowed | (builder->r11_is_guests ? OP_HOLDS_GUEST_R11 : 0)),
		.length = builder->insns[index].length,
	};
}

/* Ends a jump whose opcode has been written. */
static void add_exit(struct builder *builder, enum exit_kind kind, uint64_t target, unsigned detail)
{
	struct translation *result = builder->result;
	result->exits[result->exit_count++] =
		(struct block_exit){target, builder->out.at, (uint8_t)kind, (uint8_t)detail};
	emit_32(&builder->out, 0);
}

static uint8_t *emit_exit(struct builder *builder, enum exit_kind kind, uint64_t target,
			  unsigned detail)
{
	emit_jump_padding(&builder->out, JUMP_BYTES);
	uint8_t *jump = builder->out.at;
	EMIT(&builder->out, 0xe9);
	add_exit(builder, kind, target, detail);
	return jump;
}

static void emit_word(struct emitter *out, uint32_t word)
{
	EMIT(out, 0x41, 0xc7, 0x03); /* movl $, (%r11) */
	emit_32(out, word);
	EMIT(out, 0x4d, 0x8d, 0x5b, 0x04); /* lea 4(%r11), %r11 */
}

/* Logs the run as it will stand if the next branch is taken. */
static void emit_log(struct builder *builder, unsigned first)
{
	const struct block_source *source = builder->source;
	if (source->left_out && !builder->result->quiet && first == 0)
		emit_word(&builder->out, footprint_word(source->number, TRAIL_ENDING_JUMP));
	if (source->logs_nothing || source->left_out)
		return;
	unsigned count = first + 1;
	while (count < builder->result->count && !is_conditional(&builder->insns[count - 1]))
		count++;

	if (first > 0) {
		EMIT(&builder->out, 0x41, 0xc6, 0x43, 0xfc, (uint8_t)count); /* movb $, -4(%r11) */
		return;
	}
	emit_word(&builder->out, source->number << 8 | count);
}

/* How far code is known to stay as it is once checked: to the end of the next store. */
static unsigned unchanging_end(const struct builder *builder, unsigned first)
{
	for (unsigned i = first; i < builder->result->count; i++) {
		/* What follows a loop seldom runs. */
		if (is_conditional(&builder->insns[i]) && builder->insns[i].immediate < 0)
			return i + 1;
		struct operands operands;
		decode_operands(&builder->insns[i], &operands);
		if (operands.stores && (!operands.stores_to_stack || builder->source->on_stack))
			return i + 1;
	}
	return builder->result->count;
}

/* Leaves by EXIT_CHANGED unless the instructions from `first` to `end` are still what was
 * translated.
 */
static void emit_change_check(struct builder *builder, unsigned first, unsigned end)
{
	const uint8_t *bytes = builder->source->bytes;
	const struct insn *last = &builder->insns[end - 1];
	take_r11_back(builder);
	builder->checks[builder->check_count++] = (struct check){
		change_check_emit(&builder->out, builder->source, builder->result->size,
				  (size_t)(builder->insns[first].bytes - bytes),
				  (size_t)(last->bytes + last->length - bytes)),
		first};
}

/* They follow the block's last jump, out of the way. */
static void emit_changed_exits(struct builder *builder)
{
	const struct block_source *source = builder->source;
	for (const struct check *check = builder->checks;
	     check < builder->checks + builder->check_count; check++) {
		change_check_emit_failure(&builder->out, check->last_jump);
		emit_exit(builder, EXIT_CHANGED,
			  source->pc +
				  (uint64_t)(builder->insns[check->first].bytes - source->bytes),
			  check->first);
	}
}

static void emit_push_address(struct builder *builder, uint64_t address)
{
	if (fits_32(address)) {
		EMIT(&builder->out, 0x68);
		emit_32(&builder->out, (uint32_t)address);
		return;
	}
	/* One 8-byte store, so that it can be forwarded to the return's load. */
	*builder->result->literal = address;
	EMIT(&builder->out, 0xff, 0x35);
	emit_distance(&builder->out, builder->result->literal++);
}

/* Clobbers rax and rdx. The second word is stored first, so that is what meets a guard page. */
static void emit_stamp(struct emitter *out)
{
	EMIT(out, 0x0f, 0x31);		   /* rdtsc */
	EMIT(out, 0x0f, 0xca);		   /* bswap %edx */
	EMIT(out, 0x88, 0xc6);		   /* mov %al, %dh */
	EMIT(out, 0xb2, STAMP_FIRST);	   /* mov $, %dl */
	EMIT(out, 0xb0, STAMP_SECOND);	   /* mov $, %al */
	EMIT(out, 0x41, 0x89, 0x43, 0x04); /* mov %eax, 4(%r11) */
	EMIT(out, 0x41, 0x89, 0x13);	   /* mov %edx, (%r11) */
	EMIT(out, 0x4d, 0x8d, 0x5b, 0x08); /* lea 8(%r11), %r11 */
}

static void emit_direct_stamp(struct emitter *out)
{
	emit_borrow(out, RAX);
	emit_borrow(out, RDX);
	emit_stamp(out);
	emit_give_back(out, RAX);
	emit_give_back(out, RDX);
}

/* A branch to beyond user space may yet be undone, which a stamp after its run would prevent. So
 * there is none unless the top 17 bits of the target, in rax, are 0. */
static void emit_indirect_stamp(struct emitter *out)
{
	emit_borrow(out, RDX);
	EMIT(out, 0x48, 0x89, 0xc1);		       /* mov %rax, %rcx */
	EMIT(out, 0x48, 0x8d, 0x14, 0x00);	       /* lea (%rax,%rax), %rdx */
	EMIT(out, 0x48, 0x0f, 0xc9, 0x48, 0x0f, 0xca); /* bswap both */
	EMIT(out, 0x0f, 0xb7, 0xc9, 0x0f, 0xb7, 0xd2); /* movzwl both */
	EMIT(out, 0x8d, 0x0c, 0x11);		       /* lea (%rcx,%rdx), %ecx */
	EMIT(out, 0xe3, 2, 0xeb, 0);		       /* jrcxz over a jmp */
	uint8_t *skipped = out->at;
	EMIT(out, 0x48, 0x89, 0xc1); /* mov %rax, %rcx */
	emit_stamp(out);
	EMIT(out, 0x48, 0x89, 0xc8); /* mov %rcx, %rax */
	skipped[-1] = (uint8_t)(out->at - skipped);
	emit_give_back(out, RDX);
}

static void emit_indirect(struct builder *builder, unsigned index, uint64_t next_pc)
{
	const uint32_t borrowed = 1u << RAX | 1u << RCX;
	const struct insn *insn = &builder->insns[index];
	struct emitter *out = &builder->out;
	give_r11_to_guest(builder, insn);
	emit_borrow(out, RAX);
	emit_borrow(out, RCX);

	if (insn->kind == INSN_RETURN) {
		mark_op(builder, index, out->at, borrowed);
		EMIT(out, 0x58); /* pop %rax */
		builder->result->popped = (uint16_t)insn->immediate;
		if (builder->result->popped) {
			EMIT(out, 0x48, 0x8d, 0xa4, 0x24); /* lea n(%rsp), %rsp */
			emit_32(out, builder->result->popped);
		}
	} else {
		struct relocated load = relocate_target_load(out, insn, next_pc);
		mark_op(builder, index, load.op, borrowed | load.borrowed);
		if (insn->kind == INSN_INDIRECT_CALL)
			emit_push_address(builder, next_pc);
	}

	take_r11_back(builder);
	if (builder->source->left_out)
		emit_word(out, left_out_footprint(builder->source, builder->result));
	if (builder->source->logs_stamps && insn->kind != INSN_INDIRECT_JUMP)
		emit_indirect_stamp(out);
	if (builder->source->count_limit) {
		EMIT(out, 0xff, 0x24, 0x25); /* jmp *routine */
		emit_32(out, builder->source->miss_routine);
		return;
	}
	EMIT(out, 0x0f, 0xb7, 0xc8); /* movzwl %ax, %ecx */
	emit_jump_padding(out, 7);
	EMIT(out, 0xff, 0x24, 0xcd); /* jmp *table(,%rcx,8) */
	emit_32(out, builder->source->lookup_table);
}

static void emit_direct(struct builder *builder, unsigned index, uint64_t next_pc)
{
	const struct insn *insn = &builder->insns[index];
	struct emitter *out = &builder->out;
	uint64_t target = next_pc + (uint64_t)(int64_t)insn->immediate;
	take_r11_back(builder);
	if (insn->kind == INSN_BRANCH || insn->kind == INSN_JUMP)
		emit_jump_padding(out, BRANCH_BYTES);
	mark_op(builder, index, out->at, 0);

	uint8_t *skipped = NULL;
	switch (insn->kind) {
	case INSN_BRANCH:
		EMIT(out, 0x0f, (uint8_t)(0x80 | (insn->opcode & 15)));
		add_exit(builder, EXIT_BRANCH, target, builder->result->quiet);
		return;
	case INSN_COUNT_BRANCH:
		if (insn->short_address)
			EMIT(out, 0x67);
		EMIT(out, insn->opcode, 2, 0xeb, 0);
		skipped = out->at;
		break;
	case INSN_CALL:
		emit_push_address(builder, next_pc);
		if (builder->source->left_out)
			emit_word(out, left_out_footprint(builder->source, builder->result));
		if (builder->source->logs_stamps &&
		    !(builder->source->left_out && left_out_includes(builder->source, target)))
			emit_direct_stamp(out);
		break;
	case INSN_BEGIN_TRANSACTION:
		/* A transaction may always abort, and one that did would undo its log. */
		EMIT(out, 0xb8, 0, 0, 0, 0);
		break;
	default:
		break;
	}
	emit_exit(builder, EXIT_BRANCH, target, builder->result->quiet && insn->kind != INSN_CALL);
	if (skipped)
		skipped[-1] = (uint8_t)(out->at - skipped);
}

static void emit_gs_base_access(struct builder *builder, unsigned index)
{
	const struct insn *insn = &builder->insns[index];
	struct emitter *out = &builder->out;
	uint8_t rex = insn->extension_at == INSN_NOWHERE ? 0 : insn->bytes[insn->extension_at];
	unsigned reg = (rex & 1u) << 3 | (insn->bytes[insn->modrm_at] & 7u);
	bool reads = insn->kind == INSN_READ_GS_BASE;
	uint8_t *op = out->at;
	mark_op(builder, index, op, 0);
	emit_context_access(out, reads ? 0x8b : 0x89, reg, CONTEXT_GS_BASE);
	if (rex & 8)
		return;

	op[1] &= 0xf7; /* the 32-bit form */
	if (!reads) {
		EMIT(out, 0x65, 0xc7, 0x04, 0x25);
		emit_32(out, CONTEXT_GS_BASE + 4);
		emit_32(out, 0);
	}
}

static void emit_straight(struct builder *builder, unsigned index, uint64_t next_pc)
{
	const struct insn *insn = &builder->insns[index];
	if (builder->source->replays && index + 1 == builder->result->count && builder->observed &&
	    builder->observed != OBSERVED_X87_STATE) {
		mark_op(builder, index, builder->out.at, 0);
		EMIT(&builder->out, 0x90);
		return;
	}
	give_r11_to_guest(builder, insn);
	if (insn->kind == INSN_READ_GS_BASE || insn->kind == INSN_WRITE_GS_BASE) {
		emit_gs_base_access(builder, index);
		return;
	}

	/* A comparison and its branch fuse only if nothing comes between them. */
	if (index + 1 < builder->result->count && insn[1].kind == INSN_BRANCH) {
		if (!insn->uses_r11)
			take_r11_back(builder);
		emit_jump_padding(&builder->out, insn->length + (size_t)BRANCH_BYTES);
	}
	struct relocated copy = relocate_insn(&builder->out, insn, next_pc);
	mark_op(builder, index, copy.op, copy.borrowed);

	/* A newly set trap flag lets one instruction by: make that ours, not the next op. */
	if (insn->kind == INSN_POP_FLAGS)
		EMIT(&builder->out, 0x90);
}

/* What an observed instruction stores is in a state entry. */
static void emit_watch_filter(struct builder *builder, unsigned index, uint64_t next_pc)
{
	const struct insn *insn = &builder->insns[index];
	struct watch_filter filter;
	if ((index + 1 == builder->result->count && builder->observed &&
	     builder->observed != OBSERVED_X87_STATE) ||
	    !watch_filter_plan(builder->source->watch, insn, next_pc, &filter))
		return;
	take_r11_back(builder);
	watch_filter_open(&builder->out, &filter);
	emit_exit(builder, EXIT_WATCH, next_pc - insn->length, index | filter.detail);
	watch_filter_close(&builder->out, &filter);
}

static void emit_body(struct builder *builder)
{
	unsigned count = builder->result->count;
	unsigned checked = builder->source->may_change ? 0 : count;
	uint64_t pc = builder->source->pc;
	for (unsigned i = 0; i < count; i++) {
		const struct insn *insn = &builder->insns[i];
		pc += insn->length;
		if (i == 0 || is_conditional(insn - 1))
			emit_log(builder, i);
		if (builder->source->edge_map && (i == 0 || is_conditional(insn - 1)))
			emit_edge(&builder->out, builder->source->edge_map,
				  pc - insn->length - builder->source->region_start);
		if (i == checked) {
			checked = unchanging_end(builder, i);
			emit_change_check(builder, i, checked);
		}
		if (builder->source->watch)
			emit_watch_filter(builder, i, pc);

		if (insn->kind < INSN_BRANCH)
			emit_straight(builder, i, pc);
		else if (insn->kind < INSN_INDIRECT_JUMP)
			emit_direct(builder, i, pc);
		else
			emit_indirect(builder, i, pc);
	}
	if (builder->insns[count - 1].kind < INSN_JUMP) {
		take_r11_back(builder);
		if (builder->observed)
			emit_exit(builder, EXIT_OBSERVE, pc, builder->observed);
		else
			emit_exit(builder, EXIT_BRANCH, pc, builder->result->quiet);
	}
}

static void emit_emulated(struct builder *builder)
{
	const struct insn *insn = &builder->insns[0];
	if (builder->source->may_change) {
		/* EXIT_CHANGED expects a word in the log, which it takes back. */
		emit_log(builder, 0);
		emit_change_check(builder, 0, 1);
	}
	if (builder->source->may_change && !builder->result->quiet &&
	    !builder->source->logs_nothing) {
		EMIT(&builder->out, 0x4d, 0x8d, 0x5b, 0xfc);	   /* lea -4(%r11), %r11 */
		EMIT(&builder->out, 0x41, 0xc7, 0x03, 0, 0, 0, 0); /* movl $0, (%r11) */
	}
	builder->result->ops[0] = (struct op){.length = insn->length};
	emit_exit(builder, EXIT_EMULATE, builder->source->pc, insn->kind);
}

enum decode_status translate_block(const struct block_source *source, struct translation *out)
{
	struct builder builder;
	builder.out.at = builder.start = out->code;
	builder.source = source;
	builder.result = out;
	builder.check_count = 0;
	builder.observed = OBSERVED_NOT;
	builder.r11_is_guests = builder.r11_changed = false;

	enum decode_status status = decode_block(&builder);
	if (status != DECODE_OK)
		return status;

	const struct insn *last = &builder.insns[out->count - 1];
	out->exit_count = 0;
	out->popped = 0;
	out->ending = (uint8_t)ending_of(last);
	out->emulated = is_emulated(last);
	out->left_out = source->left_out;
	out->quiet = source->left_out && left_out_is_quiet(source, builder.insns, out->count);
	if (source->probed)
		emit_exit(&builder, EXIT_PROBE, source->pc, 0);
	out->probe_size = (uint8_t)(builder.out.at - builder.start);
	if (out->emulated)
		emit_emulated(&builder);
	else
		emit_body(&builder);
	emit_changed_exits(&builder);
	out->code = builder.out.at;
	return DECODE_OK;
}

/* Sets rcx to rax less `value`. */
static void emit_subtraction(struct emitter *out, uint64_t value)
{
	if (fits_32(-value)) {
		EMIT(out, 0x48, 0x8d, 0x88); /* lea -value(%rax), %rcx */
		emit_32(out, (uint32_t)-value);
	} else {
		emit_constant(out, RCX, -value);
		EMIT(out, 0x48, 0x8d, 0x0c, 0x08); /* lea (%rax,%rcx), %rcx */
	}
}

struct lookup_entry translate_lookup_entry(uint8_t *code, uint64_t pc)
{
	struct emitter out = {code};
	struct lookup_entry entry = {.start = code};
	if (emit_for_amd) {
		/* With the miss behind it, a hit takes no branch. */
		emit_jump_padding(&out, JUMP_BYTES);
		uint8_t *miss = out.at;
		EMIT(&out, 0xe9, 0, 0, 0, 0);
		entry = (struct lookup_entry){out.at, miss + 1, NULL};
		emit_subtraction(&out, pc - 1);
		EMIT(&out, 0xe2, (uint8_t)(miss - out.at - 2)); /* loop */
	} else {
		emit_subtraction(&out, pc);
		emit_jump_padding(&out, 2 + JUMP_BYTES);
		EMIT(&out, 0xe3, JUMP_BYTES, 0xe9); /* jrcxz over a jmp */
		entry.miss_site = out.at;
		emit_32(&out, 0);
	}
	emit_give_back(&out, RAX);
	emit_give_back(&out, RCX);
	entry.end = out.at;
	return entry;
}
