/* The loop that nearly all of a trace goes through: short TNTs, TIPs, MTCs, CYCs and padding.
 *
 * It is bound by its number of instructions. So it copies a path's words and calls whole, however
 * many there are, and takes a TNT and the TIP after it as one path. */
#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "hardware/pt_inside.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef uint32_t aligned_words __attribute__((vector_size(16), may_alias));
typedef uint32_t four_words __attribute__((vector_size(16), may_alias, aligned(4)));

/* The parts of a machine that change with every packet, to be kept in registers. */
struct hot {
	struct pt_paths paths;
	uint32_t node;
	uint32_t *top;
	uint32_t *word;
	uint32_t *limit;
	uint64_t instructions;
	struct pt_path *latest;
	struct pt_path *earlier;
};

ALWAYS_INLINE struct hot load(struct pt_machine *machine)
{
	const struct track *track = machine->track;
	if (machine->top > machine->stack + 2 * PT_RETURNS_MAX)
		pt_trim_stack(machine, PT_RETURNS_MAX);
	return (struct hot){machine->graph.paths,
			    machine->node,
			    machine->top,
			    track->next,
			    track->limit,
			    track->instructions,
			    &machine->graph.uncached,
			    &machine->graph.uncached};
}

ALWAYS_INLINE void store(struct pt_machine *machine, const struct hot *hot)
{
	machine->node = hot->node;
	machine->top = hot->top;
	machine->track->next = hot->word;
	machine->track->instructions = hot->instructions;
}

ALWAYS_INLINE void apply(struct pt_machine *machine, struct hot *hot, struct pt_path *path,
			 bool prefetches)
{
	if (UNLIKELY(hot->word >= hot->limit)) {
		store(machine, hot);
		track_make_room(machine->track);
		*hot = load(machine);
	}
	if (prefetches) {
		__builtin_prefetch(pt_path_slot(hot->paths, path->later));
		hot->earlier->later = path->key;
		hot->earlier = hot->latest;
		hot->latest = path;
	}

	const aligned_words *parts = (const void *)path->words;
	four_words last = parts[2];
	*(four_words *)hot->word = parts[0];
	*(four_words *)(hot->word + 4) = parts[1];
	*(four_words *)(hot->word + PT_PATH_WORDS) = last;
	*(four_words *)hot->top = last;
	hot->word += path->word_count;
	hot->top += path->call_count;
	hot->instructions += path->instructions;
	hot->node = path->next;
}

/* Returns the bits that no path takes. */
ALWAYS_INLINE unsigned follow(struct pt_machine *machine, struct hot *hot, unsigned bits,
			      bool prefetches)
{
	for (;;) {
		struct pt_path *path = pt_graph_path(&machine->graph, hot->paths, hot->node, bits);
		apply(machine, hot, path, prefetches);
		if (LIKELY(path->ending == PT_PATH_WHOLE))
			return PT_NO_BITS;
		if (path->ending == PT_PATH_RETURNS) {
			hot->node = hot->top[-1];
			hot->top -= hot->node != 0;
		}
		if (path->rest == PT_NO_BITS || UNLIKELY(path->rest == bits))
			return path->rest;
		bits = path->rest;
	}
}

void pt_fast_bits(struct pt_machine *machine)
{
	uint64_t bits = machine->state.bits;
	struct hot hot = load(machine);
	unsigned rest = PT_NO_BITS;
	while (bits != PT_NO_BITS && rest == PT_NO_BITS) {
		uint64_t group = pt_take_bits(&bits, MIN(pt_bit_count(bits), PT_PATH_BITS_MAX));
		rest = follow(machine, &hot, (unsigned)group, false);
	}
	store(machine, &hot);
	machine->state.bits = bits + ((uint64_t)(rest - 1) << pt_bit_count(bits));
}

ALWAYS_INLINE bool is_short_tnt(uint8_t first)
{
	return !(first & 1) && first > PT_OPCODE_EXTENDED;
}

/* PT_THEN_TIP for the first byte of a TIP with an address, and otherwise 0. */
#define TIP_FORM(form) [PT_OPCODE_TIP | (form) << 5] = PT_THEN_TIP
static const uint8_t tip_flags[256] = {
	TIP_FORM(PT_ADDRESS_LOW_16), TIP_FORM(PT_ADDRESS_LOW_32), TIP_FORM(PT_ADDRESS_SIGNED_48),
	TIP_FORM(PT_ADDRESS_LOW_48), TIP_FORM(PT_ADDRESS_FULL),
};

/* For the path of the TNT or TIP here, with the TIP after a TNT. PT_NO_BITS for other packets. */
ALWAYS_INLINE unsigned bits_at(const uint8_t *packet)
{
	return is_short_tnt(packet[0]) ? packet[0] >> 1 | tip_flags[packet[1]]
				       : PT_NO_BITS | tip_flags[packet[0]];
}

/* Goes to a TIP's target, and returns its size. */
ALWAYS_INLINE size_t take_target(struct pt_machine *machine, struct hot *hot, const uint8_t *packet)
{
	uint64_t payload;
	memcpy(&payload, packet + 1, sizeof(payload));
	payload = le64toh(payload);
	uint64_t address = machine->state.parser.last_address;
	size_t size = 3;
	/* Most are the shortest, and a branch keeps the next packet from waiting for this size. */
	if (LIKELY(*packet >> 5 == PT_ADDRESS_LOW_16)) {
		address = pt_expand_address(PT_ADDRESS_LOW_16, payload, address);
	} else {
		size = 1 + pt_address_bytes(*packet >> 5);
		address = pt_expand_address(*packet >> 5, payload, address);
	}

	const struct pt_slot *slot = pt_graph_slot(&machine->graph, machine->view, address);
	hot->node = slot->node;
	if (UNLIKELY(slot->address != address || slot->view != machine->view))
		hot->node = pt_graph_node(&machine->graph, machine->view, address);
	machine->state.parser.last_address = address;
	machine->totals.addresses++;
	return size;
}

/* Takes the MTCs, short CYCs and PADs that start here. */
static inline const uint8_t *take_timing(struct pt_machine *machine, const uint8_t *next,
					 const uint8_t *end)
{
	struct pt_clock *clock = &machine->state.clock;
	const struct pt_processor *processor = &machine->shared->options.processor;
	while (next < end) {
		if (*next == PT_OPCODE_MTC) {
			pt_clock_mtc(clock, processor, machine->shared->errata, next[1]);
			next += 2;
		} else if ((*next & 7) == PT_OPCODE_CYC) {
			pt_clock_cyc(clock, processor, *next++ >> 3);
		} else if ((*next & 3) == PT_OPCODE_CYC && !(next[1] & 1) &&
			   next[2] != PT_EXTENSION_OVF) {
			pt_clock_cyc(clock, processor,
				     (uint64_t)(next[0] >> 3 | next[1] >> 1 << 5));
			next += 2;
		} else if (*next == PT_OPCODE_PAD) {
			uint64_t eight;
			memcpy(&eight, next, sizeof(eight));
			next += eight ? (unsigned)__builtin_ctzll(le64toh(eight)) / 8
				      : sizeof(eight);
		} else {
			break;
		}
	}
	return next;
}

/* The time is that of the next packet's first branch. False if this loop won't take that. */
static inline bool stamp_ahead(struct pt_machine *machine, uint32_t node, uint64_t instructions,
			       unsigned bits)
{
	uint64_t now = pt_now(machine);
	if (UNLIKELY(now >= machine->entry_due || now >= machine->view_until || !now ||
		     bits == PT_NO_BITS))
		return false;
	const struct pt_path *path =
		pt_graph_path(&machine->graph, machine->graph.paths, node, bits);
	if (UNLIKELY(path->rest == bits))
		return false;
	track_stamp(machine->track, instructions + path->reach, now);
	return true;
}

/* Kept out of line, to leave the registers to the branches. If the loop must end, it returns
 * `next` itself or leaves a stamp due. */
static __attribute__((noinline)) const uint8_t *pass_time(struct pt_machine *machine, uint32_t node,
							  uint64_t instructions,
							  const uint8_t *next, const uint8_t *end)
{
	struct pt_state *state = &machine->state;
	next = take_timing(machine, next, end);
	if (pt_stamp_is_due(state) && next < end &&
	    stamp_ahead(machine, node, instructions, bits_at(next)))
		state->stamped_tsc = state->clock.tsc;
	return next;
}

ALWAYS_INLINE const uint8_t *run_packets(struct pt_machine *machine, const uint8_t *next,
					 const uint8_t *end, bool prefetches)
{
	struct hot hot = load(machine);
	while (LIKELY(next < end)) {
		unsigned bits = PT_NO_BITS | PT_THEN_TIP;
		if (LIKELY(is_short_tnt(*next))) {
			bits = bits_at(next++);
		} else if (!tip_flags[*next]) {
			const uint8_t *start = next;
			next = pass_time(machine, hot.node, hot.instructions, next, end);
			if (next == start || pt_stamp_is_due(&machine->state))
				break;
			continue;
		}
		unsigned rest = follow(machine, &hot, bits, prefetches);
		if (UNLIKELY(rest != PT_NO_BITS)) {
			machine->state.bits = rest & ~PT_THEN_TIP;
			break;
		}
		if (bits & PT_THEN_TIP)
			next += take_target(machine, &hot, next);
	}
	store(machine, &hot);
	return next;
}

/* Prefetching pays only once the paths have outgrown the processor's caches. */
const uint8_t *pt_fast_packets(struct pt_machine *machine, const uint8_t *next, const uint8_t *end)
{
	if (end - next <= PT_PACKET_BYTES_MAX)
		return next;
	end -= PT_PACKET_BYTES_MAX;
	return machine->graph.paths.mask >= PT_PATH_BYTES_MIN
		       ? run_packets(machine, next, end, true)
		       : run_packets(machine, next, end, false);
}
