/* The loop that nearly all of a trace goes through: short TNTs, TIPs, MTCs, CYCs and padding.
 *
 * It copies a path's words and calls whole, whatever their number, and chooses the next node
 * without a branch. So the only branches that depend on the trace are on a packet's kind, and on
 * whether a path used up its bits. */
#include <string.h>
#include <sys/param.h>

#include "hardware/pt_inside.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))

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

ALWAYS_INLINE void apply(struct pt_machine *machine, struct hot *hot, struct pt_path *path)
{
	if (UNLIKELY(hot->word >= hot->limit)) {
		store(machine, hot);
		track_make_room(machine->track);
		*hot = load(machine);
	}
	__builtin_prefetch(pt_path_slot(hot->paths, path->later));
	hot->earlier->later = path->key;
	hot->earlier = hot->latest;
	hot->latest = path;

	uint32_t caller = hot->top[-1];
	hot->node = path->next | (uint32_t)((int32_t)caller & path->returns);
	hot->instructions += path->instructions;
	size_t words = path->word_count;
	ptrdiff_t calls = path->call_count + (path->returns & -(caller != 0));
	memcpy(hot->word, path->words, sizeof(path->words));
	memcpy(hot->top, (char *)path + offsetof(struct pt_path, calls),
	       sizeof(path->calls) + sizeof(path->later));
	hot->word += words;
	hot->top += calls;
}

/* Returns the bits that no path takes. */
ALWAYS_INLINE unsigned follow(struct pt_machine *machine, struct hot *hot, unsigned bits)
{
	for (;;) {
		struct pt_path *path = pt_graph_path(&machine->graph, hot->paths, hot->node, bits);
		unsigned rest = path->rest;
		apply(machine, hot, path);
		if (rest == PT_NO_BITS || UNLIKELY(rest == bits))
			return rest;
		bits = rest;
	}
}

void pt_fast_bits(struct pt_machine *machine)
{
	uint64_t bits = machine->state.bits;
	struct hot hot = load(machine);
	unsigned rest = PT_NO_BITS;
	while (bits != PT_NO_BITS && rest == PT_NO_BITS) {
		uint64_t group = pt_take_bits(&bits, MIN(pt_bit_count(bits), PT_PATH_BITS_MAX));
		rest = follow(machine, &hot, (unsigned)group);
	}
	store(machine, &hot);
	machine->state.bits = bits + ((uint64_t)(rest - 1) << pt_bit_count(bits));
}

ALWAYS_INLINE bool is_short_tnt(uint8_t first)
{
	return !(first & 1) && first > PT_OPCODE_EXTENDED;
}

/* The bytes of a TIP's address, or 0 for any other packet. */
ALWAYS_INLINE size_t tip_address_bytes(uint8_t first)
{
	return (first & 0x1f) == PT_OPCODE_TIP ? pt_address_bytes(first >> 5) : 0;
}

/* Returns the size of a TIP that it took, or 0. */
ALWAYS_INLINE size_t take_tip(struct pt_machine *machine, struct hot *hot, const uint8_t *packet)
{
	uint64_t payload;
	memcpy(&payload, packet + 1, sizeof(payload));
	uint64_t address = machine->state.parser.last_address;
	size_t size = 3;
	/* Most are the shortest, and a branch keeps the next packet from waiting for this size. */
	if (LIKELY(*packet == (PT_OPCODE_TIP | PT_ADDRESS_LOW_16 << 5)))
		address = pt_expand_address(PT_ADDRESS_LOW_16, payload, address);
	else if ((size = 1 + tip_address_bytes(*packet)) > 1)
		address = pt_expand_address(*packet >> 5, payload, address);
	else
		return 0;

	const struct pt_slot *slot = pt_graph_slot(&machine->graph, machine->view, address);
	uint32_t target = slot->node;
	if (UNLIKELY(slot->address != address || slot->view != machine->view))
		target = pt_graph_node(&machine->graph, machine->view, address);
	struct pt_path *path = pt_graph_path(&machine->graph, hot->paths, hot->node, PT_NO_BITS);
	if (UNLIKELY(!path->word_count))
		return 0;
	apply(machine, hot, path);
	hot->node = target;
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
			next += eight ? (unsigned)__builtin_ctzll(eight) / 8 : sizeof(eight);
		} else {
			break;
		}
	}
	return next;
}

/* The time is that of the next packet's first branch. False if this loop won't take that. */
static inline bool stamp_ahead(struct pt_machine *machine, uint32_t node, uint64_t instructions,
			       uint8_t first)
{
	uint64_t now = pt_now(machine);
	bool is_tnt = is_short_tnt(first);
	if (UNLIKELY(now >= machine->entry_due || now >= machine->view_until || !now ||
		     !(is_tnt | (tip_address_bytes(first) != 0))))
		return false;
	const struct pt_path *path = pt_graph_path(&machine->graph, machine->graph.paths, node,
						   is_tnt ? first >> 1 : PT_NO_BITS);
	if (UNLIKELY(!path->instructions && path->rest == (is_tnt ? first >> 1 : PT_NO_BITS)))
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
	if (pt_stamp_is_due(state) && next < end && stamp_ahead(machine, node, instructions, *next))
		state->stamped_tsc = state->clock.tsc;
	return next;
}

const uint8_t *pt_fast_packets(struct pt_machine *machine, const uint8_t *next, const uint8_t *end)
{
	if (end - next <= PT_PACKET_BYTES_MAX)
		return next;
	end -= PT_PACKET_BYTES_MAX;
	struct hot hot = load(machine);
	while (LIKELY(next < end)) {
		uint8_t first = *next;
		if (is_short_tnt(first)) {
			next++;
			unsigned rest = follow(machine, &hot, first >> 1);
			if (LIKELY(rest == PT_NO_BITS))
				continue;
			machine->state.bits = rest;
			break;
		}
		const uint8_t *start = next;
		next += take_tip(machine, &hot, next);
		if (LIKELY(next != start))
			continue;
		next = pass_time(machine, hot.node, hot.instructions, next, end);
		if (next == start || pt_stamp_is_due(&machine->state))
			break;
	}
	store(machine, &hot);
	return next;
}
