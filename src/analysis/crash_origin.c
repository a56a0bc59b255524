#include "analysis/crash_origin.h"

#include <signal.h>
#include <string.h>

#define POINTER_BYTES 8u
#define RED_ZONE_BYTES 128
#define USUAL_STACK_BYTES ((uint64_t)8 << 20)
/* From a load to its store, in a routine that only copies. */
#define COPY_INSTRUCTIONS_MAX 16

struct suspect {
	enum cause_role role; /* 0 if there is none */
	struct location location;
	struct moment used;
};

struct inquiry {
	struct trail_replay *replay;
	struct symbols *symbols;
	struct trail_cursor *cursor;
	struct stored_cause *cause;
	bool is_read_as_value;	      /* the location that the chain has got to */
	bool has_spoilt_pointer;      /* the cause so far */
	struct trail_position stored; /* the chain's last write to memory so far */
};

static bool is_indirect(const struct crash_cause *cause)
{
	return cause->position.stream && (cause->transfer == TRAIL_ENDING_RETURN ||
					  cause->transfer == TRAIL_ENDING_INDIRECT_CALL ||
					  cause->transfer == TRAIL_ENDING_INDIRECT_JUMP);
}

bool crash_may_have_origin(const struct crash *crash)
{
	return crash->event && crash_is_fault(crash->event) &&
	       (is_indirect(&crash->cause) || crash->signal == SIGSEGV || crash->signal == SIGBUS);
}

static struct trail_error *is_mapped(struct trail_replay *replay, uint64_t address, bool *out)
{
	uint8_t byte;
	return memory_try_read(replay, address, &byte, 1, out);
}

static struct trail_error *suspect_target(struct trail_replay *replay,
					  const struct next_instruction *insn,
					  enum trail_ending transfer, struct suspect *out)
{
	struct isa_slice slice;
	const struct isa_access *read = insn->accesses.items;
	bool is_found = isa_branch_register(insn->bytes, insn->size, &slice);
	struct trail_error *err = NULL;
	if (is_found) {
		out->location = location_of_slice(slice);
	} else if (insn->accesses.count && (read->flags & ACCESS_READ)) {
		out->location = (struct location){.address = read->address, .size = POINTER_BYTES};
		err = is_mapped(replay, read->address, &is_found);
	}
	if (is_found)
		out->role = transfer == TRAIL_ENDING_RETURN ? CAUSE_RETURN_ADDRESS
							    : CAUSE_BRANCH_TARGET;
	return err;
}

/* A protection fault gives no address: it is one that is not canonical, or else not aligned. */
static const struct isa_access *faulting_access(const struct next_instruction *insn,
						const struct trail_event *event)
{
	const struct isa_accesses *accesses = &insn->accesses;
	for (const struct isa_access *access = accesses->items;
	     access < accesses->items + accesses->count; access++) {
		if (event->signal.code == SI_KERNEL
			    ? access->address >> 47 != 0
			    : event->signal.address - access->address < access->size)
			return access;
	}
	return accesses->count ? accesses->items : NULL;
}

/* Then the pointer is sound. A pop that faults is another matter: rsp itself is bad. */
static bool overflows_stack(const struct next_instruction *insn, const struct isa_access *access)
{
	uint64_t distance = access->address - insn->registers.general[TRAIL_RSP];
	return distance + USUAL_STACK_BYTES < 2 * USUAL_STACK_BYTES &&
	       access->flags != (ACCESS_STACK | ACCESS_READ);
}

static struct trail_error *suspect_address(struct trail_replay *replay,
					   const struct next_instruction *insn,
					   const struct trail_event *event, struct suspect *out)
{
	const struct isa_access *access = faulting_access(insn, event);
	if (!access || overflows_stack(insn, access))
		return NULL;
	struct isa_slice base, index;
	bool writes = access->flags & ACCESS_WRITE;
	isa_address_registers(insn->bytes, insn->size, writes, &base, &index);
	bool base_is_sound = !base.size;
	struct trail_error *err =
		base.size && index.size
			? is_mapped(replay, insn->registers.general[base.reg], &base_is_sound)
			: NULL;
	struct isa_slice bad = base_is_sound ? index : base;
	if (bad.size) {
		out->role = base_is_sound ? CAUSE_INDEX : CAUSE_POINTER;
		out->location = location_of_slice(bad);
	}
	return err;
}

static struct trail_error *find_suspect(struct trail_replay *replay, const struct crash *crash,
					struct suspect *out)
{
	struct next_instruction insn;
	bool is_branch = is_indirect(&crash->cause);
	struct trail_error *err = moment_at(
		replay, is_branch ? crash->cause.position : crash->position, false, &out->used);
	err = err ? err : next_instruction_read(replay, out->used, &insn);
	if (!err && is_branch)
		err = suspect_target(replay, &insn, crash->cause.transfer, out);
	return err || out->role ? err : suspect_address(replay, &insn, crash->event, out);
}

/* Whether the write replaced a sound pointer. On the stack that means nothing: slots are reused. */
static struct trail_error *spoils_pointer(struct trail_replay *replay, const struct write *write,
					  bool *out)
{
	const struct watch_hit *hit = &write->hit;
	const struct trail_registers *registers;
	*out = false;
	if (write->location.size != POINTER_BYTES || !hit->was_mapped ||
	    (hit->writer != WRITER_INSTRUCTION && hit->writer != WRITER_KERNEL) ||
	    memcmp(hit->old_bytes, hit->new_bytes, POINTER_BYTES) == 0)
		return NULL;
	struct trail_error *err = trail_replay_seek(replay, hit->position);
	err = err ? err : trail_replay_registers(replay, hit->position.stream, &registers);
	if (err || write->location.address + RED_ZONE_BYTES - registers->general[TRAIL_RSP] <
			   USUAL_STACK_BYTES)
		return err;
	return is_mapped(replay, load_le(hit->old_bytes, POINTER_BYTES), out);
}

static struct trail_error *judge_store(struct inquiry *inquiry, const struct write *write)
{
	const struct watch_hit *hit = &write->hit;
	struct stored_cause *cause = inquiry->cause;
	bool spoils;
	struct trail_error *err = spoils_pointer(inquiry->replay, write, &spoils);
	bool is_constant = hit->writer == WRITER_LOADING || hit->writer == WRITER_MAPPING;
	bool is_better = spoils || (inquiry->is_read_as_value &&
				    !(is_constant && inquiry->has_spoilt_pointer));
	inquiry->stored = hit->position;
	if (err || !hit->writer || !hit->is_mapped || (cause->position.stream && !is_better))
		return err;
	inquiry->has_spoilt_pointer = spoils;
	cause->position = hit->position;
	cause->writer = (uint8_t)hit->writer;
	cause->size = (uint8_t)write->location.size;
	cause->start = (uint8_t)hit->start;
	cause->end = (uint8_t)hit->end;
	cause->was_mapped = hit->was_mapped;
	cause->address = write->location.address;
	cause->old_value = hit->was_mapped ? load_le(hit->old_bytes, cause->size) : 0;
	cause->new_value = load_le(hit->new_bytes, cause->size);
	return NULL;
}

/* The C library copies short strings and blocks through general registers too. */
static bool only_copies(struct symbols *symbols, struct stack_place place)
{
	const struct symbol_function *function =
		symbols_function(symbols, place.module, place.offset, NULL);
	if (function->flags & SYMBOL_UNNAMED)
		return strncmp(symbols_module_name(symbols, place.module), "libc.",
			       strlen("libc.")) == 0;
	return strstr(function->name, "cpy") || strstr(function->name, "memmove") ||
	       strstr(function->name, "strcat") || strstr(function->name, "strncat");
}

static struct trail_error *judge_load(struct inquiry *inquiry, const struct link *link)
{
	struct trail_position position = link->write.hit.position;
	struct location loaded = link->write.location;
	struct write_site site;
	inquiry->is_read_as_value =
		link->kind == LINK_ADJUSTMENT || (loaded.is_register && loaded.reg < SLICE_VECTORS);
	if (link->kind != LINK_COPY || !inquiry->is_read_as_value ||
	    inquiry->stored.stream != position.stream ||
	    inquiry->stored.index - position.index > COPY_INSTRUCTIONS_MAX)
		return NULL;
	struct trail_error *err =
		write_locate(inquiry->cursor, WRITER_INSTRUCTION, position, &site);
	if (!err)
		inquiry->is_read_as_value = !only_copies(inquiry->symbols, site.place);
	return err;
}

static bool changes_nothing(const struct write *write)
{
	const struct watch_hit *hit = &write->hit;
	return hit->writer == WRITER_INSTRUCTION && hit->was_mapped &&
	       memcmp(hit->old_bytes, hit->new_bytes, write->location.size) == 0;
}

/* memcpy's stores overlap, and it is the first of them that replaces the old value. */
static struct trail_error *next_link(struct trail_replay *replay, struct chain *chain,
				     struct link *link)
{
	struct trail_error *err = chain_next(replay, chain, link);
	while (!err && !link->write.location.is_register && changes_nothing(&link->write) &&
	       load_le(link->write.hit.new_bytes, link->write.location.size)) {
		struct trail_position stored = link->write.hit.position;
		struct chain again = {link->write.location, chain->before, .length = chain->length};
		struct link earlier;
		err = chain->length < CHAIN_LINKS_MAX ? chain_next(replay, &again, &earlier) : NULL;
		if (err || again.length == chain->length ||
		    earlier.write.hit.position.stream != stored.stream ||
		    stored.index - earlier.write.hit.position.index > COPY_INSTRUCTIONS_MAX)
			break;
		*chain = again;
		*link = earlier;
	}
	return err;
}

static struct trail_error *follow(struct inquiry *inquiry, const struct suspect *suspect)
{
	struct chain chain = {suspect->location, suspect->used, .length = 0};
	struct trail_error *err = NULL;
	for (struct link link;
	     !err && !chain.has_ended && !(err = next_link(inquiry->replay, &chain, &link));) {
		const struct write *write = &link.write;
		if (!write->location.is_register) {
			err = judge_store(inquiry, write);
			/* What came in pieces was no pointer before. */
			if (err || suspect->role == CAUSE_RETURN_ADDRESS ||
			    write->hit.end - write->hit.start < write->location.size)
				break;
		}
		if (link.kind != LINK_ORIGIN && !link.source.is_register)
			err = judge_load(inquiry, &link);
	}
	/* As when a pointer ran off a buffer's end, step by step. */
	if (chain.length == CHAIN_LINKS_MAX)
		inquiry->cause->position.stream = 0;
	return err;
}

struct trail_error *crash_find_origin(struct trail_replay *replay, struct symbols *symbols,
				      const struct crash *crash, struct stored_cause *out)
{
	struct suspect suspect = {0};
	struct trail_error *err = find_suspect(replay, crash, &suspect);
	*out = (struct stored_cause){.crashed = crash->stream->id, .role = (uint8_t)suspect.role};
	if (err || !suspect.role)
		return err;
	struct inquiry inquiry = {replay, symbols, .cause = out, .is_read_as_value = true};
	err = trail_cursor_create(replay->replayer.trail, crash->position, &inquiry.cursor);
	err = err ? err : follow(&inquiry, &suspect);
	trail_cursor_destroy(inquiry.cursor);
	return err;
}

void crash_origin_as_write(const struct stored_cause *cause, struct write *out)
{
	out->location = (struct location){.address = cause->address, .size = cause->size};
	out->hit = (struct watch_hit){cause->writer,
				      cause->position,
				      cause->start,
				      cause->end,
				      .was_mapped = cause->was_mapped,
				      .is_mapped = true};
	store_le(out->hit.old_bytes, cause->old_value, cause->size);
	store_le(out->hit.new_bytes, cause->new_value, cause->size);
}
