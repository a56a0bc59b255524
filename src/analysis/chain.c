/* The instruction says which operands the value may have come from, and their contents settle it.
 * So no link is ever given whose source did not hold the value. */
#include "analysis/chain.h"

#include <string.h>

#include "base/cleanup.h"

#define FOLLOWED_BYTES_MAX 8u
#define OPERAND_BYTES_MAX 64u
#define SMALL_ADJUSTMENT ((uint64_t)1 << 20)

/* The part of a write that is followed. */
struct piece {
	const uint8_t *value;
	uint32_t size;
	uint64_t offset; /* in the instruction's destination */
};

struct operand {
	struct location location;
	int lands_at;
	uint8_t bytes[OPERAND_BYTES_MAX];
};

struct operands {
	size_t count;
	struct operand items[ISA_ACCESSES_MAX];
};

struct trail_error *memory_try_read(struct trail_replay *replay, uint64_t address, void *bytes,
				    size_t size, bool *is_mapped)
{
	struct trail_error *err = trail_replay_read(replay, address, bytes, size);
	*is_mapped = !err;
	if (err && trail_error_code(err) == TRAIL_ERROR_RANGE)
		trail_error_destroy(TAKE(err));
	return err;
}

struct trail_error *next_instruction_read(struct trail_replay *replay, struct moment at,
					  struct next_instruction *out)
{
	const struct trail_registers *registers;
	struct trail_error *err = moment_go(replay, at);
	err = err ? err : trail_replay_registers(replay, at.goal.position.stream, &registers);
	if (err)
		return err;
	uint64_t pc = registers->general[TRAIL_RIP];
	out->registers = *registers;
	bool is_mapped = false;
	for (out->size = sizeof(out->bytes); out->size; out->size--) {
		err = memory_try_read(replay, pc, out->bytes, out->size, &is_mapped);
		if (err || is_mapped)
			break;
	}
	if (!is_mapped || !isa_accesses(out->bytes, out->size, pc, registers, &out->accesses))
		out->accesses.count = 0;
	return err;
}

static const struct isa_access *find_access(const struct next_instruction *insn, uint32_t flags,
					    const uint64_t *address)
{
	for (size_t i = 0; i < insn->accesses.count; i++) {
		const struct isa_access *access = &insn->accesses.items[i];
		if ((access->flags & flags) &&
		    (!address || *address - access->address < access->size))
			return access;
	}
	return NULL;
}

static struct trail_error *add_reads(struct trail_replay *replay,
				     const struct next_instruction *insn, int lands_at,
				     struct operands *out)
{
	for (size_t i = 0; i < insn->accesses.count && out->count < ISA_ACCESSES_MAX; i++) {
		const struct isa_access *access = &insn->accesses.items[i];
		struct operand *operand = &out->items[out->count];
		bool is_mapped = false;
		if (!(access->flags & ACCESS_READ) || access->size > OPERAND_BYTES_MAX)
			continue;
		operand->location = (struct location){.address = access->address,
						      .size = (uint32_t)access->size};
		operand->lands_at = lands_at;
		struct trail_error *err = memory_try_read(replay, access->address, operand->bytes,
							  access->size, &is_mapped);
		if (err)
			return err;
		out->count += is_mapped;
	}
	return NULL;
}

static struct trail_error *read_operands(struct trail_replay *replay,
					 const struct next_instruction *insn,
					 const struct isa_flow *flow, struct operands *out)
{
	struct trail_error *err = NULL;
	out->count = 0;
	for (size_t i = 0; !err && i < flow->count && out->count < ISA_ACCESSES_MAX; i++) {
		struct isa_source source = flow->sources[i];
		if (!source.slice.size) {
			err = add_reads(replay, insn, source.lands_at, out);
			continue;
		}
		struct operand *operand = &out->items[out->count++];
		operand->location = location_of_slice(source.slice);
		operand->lands_at = (int)source.lands_at;
		memcpy(operand->bytes, isa_slice_bytes(&insn->registers, source.slice),
		       source.slice.size);
	}
	return err;
}

/* A source that is narrower gives only the value's first bytes. */
static bool try_copy(const struct operand *operand, uint64_t at, struct piece piece,
		     struct link *link)
{
	if (at >= operand->location.size)
		return false;
	uint32_t rest = operand->location.size - (uint32_t)at;
	uint32_t size = piece.size < rest ? piece.size : rest;
	if (memcmp(operand->bytes + at, piece.value, size) != 0)
		return false;
	link->kind = LINK_COPY;
	link->source = operand->location;
	link->source.address += at;
	link->source.size = size;
	return true;
}

static void find_copy(const struct operands *operands, bool permutes, struct piece piece,
		      struct link *link)
{
	const struct operand *end = operands->items + operands->count;
	for (const struct operand *operand = operands->items; operand < end; operand++) {
		if (try_copy(operand, piece.offset - (uint64_t)operand->lands_at, piece, link))
			return;
	}
	for (const struct operand *operand = operands->items; permutes && operand < end;
	     operand++) {
		for (uint64_t at = 0; at == 0 || at + piece.size <= operand->location.size; at++) {
			if (try_copy(operand, at, piece, link))
				return;
		}
	}
}

static void find_adjusted(const struct operands *operands, uint8_t width, struct piece piece,
			  struct link *link)
{
	if (piece.offset || width > piece.size)
		return;
	for (size_t i = 0; i < operands->count; i++) {
		const struct operand *operand = &operands->items[i];
		uint64_t change = load_le(piece.value, width) - load_le(operand->bytes, width);
		if (operand->location.size >= width &&
		    change + SMALL_ADJUSTMENT <= 2 * SMALL_ADJUSTMENT) {
			link->kind = LINK_ADJUSTMENT;
			link->source = operand->location;
			link->source.size = width;
			return;
		}
	}
}

static struct trail_error *find_source(struct trail_replay *replay, struct moment at,
				       struct link *link)
{
	const struct watch_hit *hit = &link->write.hit;
	struct location location = link->write.location;
	struct next_instruction insn;
	struct trail_error *err = next_instruction_read(replay, at, &insn);
	if (err)
		return err;
	uint64_t address = location.address + hit->start;
	uint32_t size = hit->end - hit->start;
	struct piece piece = {hit->new_bytes + hit->start,
			      size < FOLLOWED_BYTES_MAX ? size : FOLLOWED_BYTES_MAX, address};
	const struct isa_access *store =
		location.is_register ? NULL : find_access(&insn, ACCESS_WRITE, &address);
	const struct isa_access *load = find_access(&insn, ACCESS_READ, NULL);
	if (store)
		piece.offset -= store->address;
	if (store && store->element && load) {
		struct operand source = {
			.location = {.address = load->address + piece.offset, .size = piece.size}};
		bool is_mapped;
		err = memory_try_read(replay, source.location.address, source.bytes, piece.size,
				      &is_mapped);
		if (is_mapped)
			try_copy(&source, 0, piece, link);
		return err;
	}
	if (store && store->element)
		piece.offset %= store->element;

	struct isa_flow flow;
	struct operands operands;
	struct isa_slice target = location_slice(location);
	isa_flow(insn.bytes, insn.size, &insn.registers, location.is_register ? &target : NULL,
		 &flow);
	err = read_operands(replay, &insn, &flow, &operands);
	if (!err && flow.kind == FLOW_ADJUSTS)
		find_adjusted(&operands, flow.width, piece, link);
	else if (!err)
		find_copy(&operands, flow.kind == FLOW_PERMUTES, piece, link);
	return err;
}

struct trail_error *chain_next(struct trail_replay *replay, struct chain *chain, struct link *out)
{
	const struct watch_hit *hit = &out->write.hit;
	out->kind = LINK_ORIGIN;
	out->source = (struct location){0};
	struct trail_error *err =
		write_find_last(replay, chain->location, chain->before, &out->write);
	if (!err && hit->writer == WRITER_INSTRUCTION) {
		err = moment_at(replay, hit->position, false, &chain->before);
		err = err ? err : find_source(replay, chain->before, out);
	}
	chain->location = out->source;
	chain->has_ended = ++chain->length == CHAIN_LINKS_MAX || out->kind == LINK_ORIGIN;
	return err;
}
