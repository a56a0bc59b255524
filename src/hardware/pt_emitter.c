#include "hardware/pt_emitter.h"

#include <sys/param.h>

#define PSB_PERIOD_BYTES 16384u
#define TNT_BITS 6u
#define EDGE_TICKS (PT_EMITTED_TSC_PER_CRYSTAL << PT_EMITTED_MTC_PERIOD)

/* MTCs hold 8 bits. Past half of that, a TSC is both safer and shorter. */
#define EDGES_IN_A_ROW_MAX 128u

unsigned pt_run_describe(const struct trail_block *block, unsigned first, unsigned count,
			 struct pt_run *out)
{
	size_t offset = 0;
	for (unsigned i = 0; i < first; i++)
		offset += block->lengths[i];
	*out = (struct pt_run){.address = block->address + offset, .isa = block->isa};
	for (unsigned taken = 1;; taken++) {
		unsigned index = first + taken - 1;
		size_t length = block->lengths[index];
		const uint8_t *bytes = block->bytes + offset;
		enum pt_kind kind = pt_instruction_kind(
			block->isa, bytes, length,
			index + 1 == block->count ? block->ending : TRAIL_ENDING_NONE);
		if (taken == count || (kind >= PT_JUMP && kind != PT_BRANCH)) {
			out->kind = (uint8_t)kind;
			out->end = block->address + offset + length;
			out->target = kind < PT_JUMP || kind > PT_BRANCH
					      ? out->end
					      : pt_instruction_target(block->isa, bytes, length,
								      block->address + offset);
			return taken;
		}
		if (kind == PT_BRANCH)
			out->not_taken++;
		offset += length;
	}
}

static void put_number(struct pt_emitter *emitter, uint64_t value, size_t size)
{
	uint8_t *to = bytes_room(&emitter->out, size);
	if (to) {
		store_le(to, value, size);
		emitter->out.size += size;
	}
}

static void put_extended(struct pt_emitter *emitter, enum pt_extension kind, uint64_t payload,
			 size_t size)
{
	put_number(emitter, PT_OPCODE_EXTENDED | kind << 8, 2);
	put_number(emitter, payload, size);
}

static void flush_bits(struct pt_emitter *emitter)
{
	if (emitter->bit_count)
		put_byte(&emitter->out, (uint8_t)((1u << emitter->bit_count | emitter->bits) << 1));
	emitter->bit_count = emitter->bits = 0;
}

static inline void put_bit(struct pt_emitter *emitter, bool taken)
{
	emitter->bits = (uint8_t)(emitter->bits << 1 | taken);
	if (++emitter->bit_count == TNT_BITS)
		flush_bits(emitter);
}

static void put_address(struct pt_emitter *emitter, enum pt_opcode opcode, uint64_t address)
{
	unsigned form = PT_ADDRESS_LOW_16;
	while (form <= PT_ADDRESS_SIGNED_48 &&
	       pt_expand_address(form, address, emitter->last_address) != address)
		form++;
	form = form > PT_ADDRESS_SIGNED_48 ? PT_ADDRESS_FULL : form;
	flush_bits(emitter);
	put_byte(&emitter->out, (uint8_t)(opcode | form << 5));
	put_number(emitter, address, pt_address_bytes(form));
	emitter->last_address = address;
}

static void put_mode(struct pt_emitter *emitter, uint8_t isa)
{
	put_byte(&emitter->out, PT_OPCODE_MODE);
	put_byte(&emitter->out, isa == TRAIL_ISA_X86_64 ? PT_MODE_64 : PT_MODE_32);
	emitter->isa = isa;
}

static void put_tsc(struct pt_emitter *emitter)
{
	uint64_t crystal = emitter->time / PT_EMITTED_TSC_PER_CRYSTAL;
	uint64_t fast_counter = emitter->time % PT_EMITTED_TSC_PER_CRYSTAL;
	put_byte(&emitter->out, PT_OPCODE_TSC);
	put_number(emitter, emitter->time, PT_TSC_BITS / 8);
	put_extended(emitter, PT_EXTENSION_TMA, (uint16_t)crystal | fast_counter << 24, 5);
	emitter->next_edge = (emitter->time / EDGE_TICKS + 1) * EDGE_TICKS;
}

static void put_psb(struct pt_emitter *emitter)
{
	flush_bits(emitter);
	emitter->psb_due = emitter->out.size + PSB_PERIOD_BYTES;
	put_bytes(&emitter->out, PT_PSB, PT_PSB_BYTES);
	emitter->last_address = emitter->return_count = 0;
	put_tsc(emitter);
	put_extended(emitter, PT_EXTENSION_CBR, PT_EMITTED_RATIO, 2);
	if (emitter->is_on) {
		put_mode(emitter, emitter->isa);
		put_address(emitter, PT_OPCODE_FUP, emitter->run.target);
	} else {
		emitter->isa = TRAIL_ISA_UNKNOWN;
	}
	put_extended(emitter, PT_EXTENSION_PSBEND, 0, 0);
}

static void turn_off(struct pt_emitter *emitter)
{
	flush_bits(emitter);
	put_byte(&emitter->out, PT_OPCODE_TIP_PGD);
	emitter->is_on = false;
	emitter->return_count = 0;
}

static void push_return(struct pt_emitter *emitter)
{
	emitter->returns[++emitter->return_top % PT_RETURNS_MAX] = emitter->run.end;
	emitter->return_count = MIN(emitter->return_count + 1, PT_RETURNS_MAX);
}

/* Decoders differ on whether a return with a TIP pops, so no older call is matched after one. */
static void put_return(struct pt_emitter *emitter, uint64_t address)
{
	if (emitter->return_count &&
	    emitter->returns[emitter->return_top-- % PT_RETURNS_MAX] == address) {
		emitter->return_count--;
		put_bit(emitter, true);
	} else {
		emitter->return_count = 0;
		put_address(emitter, PT_OPCODE_TIP, address);
	}
}

/* Says where the latest run went: there, if it can. */
static void settle(struct pt_emitter *emitter, uint64_t address)
{
	struct pt_run *run = &emitter->run;
	emitter->is_settled = true;
	if (run->kind == PT_CALL || run->kind == PT_INDIRECT_CALL)
		push_return(emitter);
	if (run->kind == PT_BRANCH) {
		put_bit(emitter, address == run->target);
		run->target = address == run->target ? address : run->end;
	} else if (run->kind > PT_BRANCH) {
		if (run->kind == PT_RETURN)
			put_return(emitter, address);
		else
			put_address(emitter, PT_OPCODE_TIP, address);
		run->target = address;
	}
}

void pt_emit_stop(struct pt_emitter *emitter)
{
	if (!emitter->is_on)
		return;
	if (!emitter->is_settled && emitter->run.kind <= PT_BRANCH)
		settle(emitter, emitter->run.end);
	if (emitter->is_settled)
		put_address(emitter, PT_OPCODE_FUP, emitter->run.target);
	turn_off(emitter);
}

void pt_emit_arrival(struct pt_emitter *emitter, uint64_t address)
{
	if (emitter->is_on && !emitter->is_settled)
		settle(emitter, address);
	if (emitter->run.target != address)
		pt_emit_stop(emitter);
}

void pt_emit_run(struct pt_emitter *emitter, const struct pt_run *run)
{
	if (run->isa != emitter->isa)
		pt_emit_stop(emitter);
	pt_emit_arrival(emitter, run->address);
	if (emitter->out.size >= emitter->psb_due)
		put_psb(emitter);
	else if (!emitter->is_on)
		put_tsc(emitter);
	if (!emitter->is_on) {
		if (run->isa != emitter->isa)
			put_mode(emitter, run->isa);
		put_address(emitter, PT_OPCODE_TIP_PGE, run->address);
	}

	for (unsigned i = 0; i < run->not_taken; i++)
		put_bit(emitter, false);
	emitter->run = *run;
	emitter->is_on = true;
	emitter->is_settled = false;
	if (run->kind == PT_SYSTEM_CALL)
		turn_off(emitter);
}

void pt_emit_time(struct pt_emitter *emitter, uint64_t time)
{
	emitter->time = MAX(emitter->time, time);
	if (!emitter->is_on || emitter->time < emitter->next_edge)
		return;
	if (emitter->time - emitter->next_edge > EDGES_IN_A_ROW_MAX * EDGE_TICKS)
		put_tsc(emitter);
	for (; emitter->next_edge <= emitter->time; emitter->next_edge += EDGE_TICKS)
		put_number(emitter, PT_OPCODE_MTC | emitter->next_edge / EDGE_TICKS << 8, 2);
}

void pt_emit_overflow(struct pt_emitter *emitter)
{
	pt_emit_stop(emitter);
	if (!emitter->psb_due)
		put_psb(emitter);
	put_extended(emitter, PT_EXTENSION_OVF, 0, 0);
	emitter->psb_due = 0; /* decoders differ on what an OVF makes them forget */
}

void pt_emit_end(struct pt_emitter *emitter)
{
	pt_emit_stop(emitter);
	emitter->psb_due = 0;
}
