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
	const struct pt_path *paths;
	uint32_t node;
	uint32_t *top;
	uint32_t *word;
	uint32_t *limit;
	uint64_t instructions;
};

ALWAYS_INLINE struct hot load(struct pt_machine *machine)
{
	const struct track *track = machine->track;
	if (machine->top > machine->stack + 2 * PT_RETURNS_MAX)
		pt_trim_stack(machine, PT_RETURNS_MAX);
	return (struct hot){machine->graph.paths, machine->node, machine->top,
			    track->next,	  track->limit,	 track->instructions};
}

ALWAYS_INLINE void store(struct pt_machine *machine, const struct hot *hot)
{
	machine->node = hot->node;
	machine->top = hot->top;
	machine->track->next = hot->word;
	machine->track->instructions = hot->instructions;
}

ALWAYS_INLINE void apply(struct pt_machine *machine, struct hot *hot, const struct pt_path *path)
{
	if (UNLIKELY(hot->word >= hot->limit)) {
		store(machine, hot);
		track_make_room(machine->track);
		*hot = load(machine);
	}
	uint32_t caller = hot->top[-1];
	uint32_t returns = path->returns;
	hot->node = path->next | (caller & -returns);
	hot->instructions += path->instructions;
	size_t words = path->word_count;
	ptrdiff_t calls = (ptrdiff_t)path->call_count - (returns & (caller != 0));
	memcpy(hot->word, path->words, sizeof(path->words));
	memcpy(hot->top, path->calls, sizeof(path->calls));
	hot->word += words;
	hot->top += calls;
}

/* Returns the bits that no path takes. */
ALWAYS_INLINE unsigned follow(struct pt_machine *machine, struct hot *hot, unsigned bits)
{
	for (;;) {
		const struct pt_path *path =
			pt_graph_path(&machine->graph, hot->paths, hot->node, bits);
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

/* Returns its size, or 0 if it is not for this loop. */
ALWAYS_INLINE size_t take_tip(struct pt_machine *machine, struct hot *hot, const uint8_t *packet)
{
	unsigned form = *packet >> 5;
	size_t size = pt_address_bytes(form);
	if (UNLIKELY(!size))
		return 0;
	uint64_t payload;
	memcpy(&payload, packet + 1, sizeof(payload));
	uint64_t address = pt_expand_address(form, payload, machine->state.parser.last_address);
	const struct pt_slot *slot = pt_graph_slot(&machine->graph, machine->view, address);
	uint32_t target = slot->node;
	if (UNLIKELY(slot->address != address || slot->view != machine->view))
		target = pt_graph_node(&machine->graph, machine->view, address);

	const struct pt_path *path =
		pt_graph_path(&machine->graph, hot->paths, hot->node, PT_NO_BITS);
	if (UNLIKELY(!path->word_count))
		return 0;
	apply(machine, hot, path);
	hot->node = target;
	machine->state.parser.last_address = address;
	machine->totals.addresses++;
	return 1 + size;
}

ALWAYS_INLINE bool is_short_tnt(uint8_t first)
{
	return !(first & 1) && first > PT_OPCODE_EXTENDED;
}

ALWAYS_INLINE bool is_tip(uint8_t first)
{
	return (first & 0x1f) == PT_OPCODE_TIP;
}

/* Takes the MTCs, short CYCs and PADs that start here. */
ALWAYS_INLINE const uint8_t *take_timing(struct pt_machine *machine, const uint8_t *next,
					 const uint8_t *end)
{
	struct pt_clock *clock = &machine->state.clock;
	const struct pt_processor *processor = &machine->shared->options.processor;
	while (next < end) {
		if ((*next & 7) == PT_OPCODE_CYC) {
			pt_clock_cyc(clock, processor, *next++ >> 3);
		} else if ((*next & 3) == PT_OPCODE_CYC && !(next[1] & 1) &&
			   next[2] != PT_EXTENSION_OVF) {
			pt_clock_cyc(clock, processor,
				     (uint64_t)(next[0] >> 3 | next[1] >> 1 << 5));
			next += 2;
		} else if (*next == PT_OPCODE_MTC) {
			pt_clock_mtc(clock, processor, machine->shared->errata, next[1]);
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

/* The time is that of the next packet's first branch. False if that is not for this loop. */
ALWAYS_INLINE bool stamp_ahead(struct pt_machine *machine, const struct hot *hot,
			       const uint8_t *next)
{
	uint64_t now = pt_now(machine);
	bool is_tnt = is_short_tnt(*next);
	if (UNLIKELY(now >= machine->entry_due || now >= machine->view_until || !now ||
		     !(is_tnt || (is_tip(*next) && pt_address_bytes(*next >> 5)))))
		return false;
	const struct pt_path *path = pt_graph_path(&machine->graph, hot->paths, hot->node,
						   is_tnt ? *next >> 1 : PT_NO_BITS);
	if (UNLIKELY(is_tnt ? path->rest == *next >> 1 : !path->word_count))
		return false;
	track_stamp(machine->track, hot->instructions + path->reach, now);
	return true;
}

const uint8_t *pt_fast_packets(struct pt_machine *machine, const uint8_t *next, const uint8_t *end)
{
	if (end - next <= PT_PACKET_BYTES_MAX)
		return next;
	end -= PT_PACKET_BYTES_MAX;
	struct hot hot = load(machine);
	while (LIKELY(next < end)) {
		uint8_t first = *next;
		if (LIKELY(is_short_tnt(first))) {
			next++;
			unsigned rest = follow(machine, &hot, first >> 1);
			if (LIKELY(rest == PT_NO_BITS))
				continue;
			machine->state.bits = rest;
			break;
		}
		if (is_tip(first)) {
			size_t size = take_tip(machine, &hot, next);
			next += size;
			if (LIKELY(size))
				continue;
			break;
		}

		const uint8_t *start = next;
		uint64_t before = machine->state.clock.tsc;
		next = take_timing(machine, next, end);
		if (next == start)
			break;
		if (machine->state.clock.tsc != before &&
		    (next >= end || !stamp_ahead(machine, &hot, next))) {
			machine->state.stamp_is_due = true;
			break;
		}
	}
	store(machine, &hot);
	return next;
}
