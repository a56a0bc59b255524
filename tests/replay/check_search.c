/* check_search TRAIL SEED: compares searches, for random points, with the stops that follow from
 * single-stepping the end of the trail's one thread. Prints how many of each kind agreed. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "isa/accesses.h"
#include "replay/search.h"

#define STEPS 6000
#define ROUNDS 12
#define STOPS_IN_ROUND 25

struct stepped {
	uint64_t pc;
	uint64_t rax;
	struct isa_accesses accesses;
};

static struct stepped steps[STEPS];
static uint64_t first_clock;
static struct point_table table;
static unsigned agreed[SEARCH_WATCHPOINT + 1];

static void must(struct trail_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "%s\n", trail_error_message(error));
	exit(1);
}

static void step_through(struct trail_replay *replay, uint32_t stream)
{
	for (size_t i = 0; i < STEPS; i++) {
		const struct trail_registers *registers;
		uint8_t code[15];
		must(replay_go_to_clock(replay, first_clock + i));
		must(trail_replay_registers(replay, stream, &registers));
		steps[i].pc = registers->general[TRAIL_RIP];
		steps[i].rax = registers->general[TRAIL_RAX];
		must(trail_replay_read(replay, steps[i].pc, code, sizeof(code)));
		isa_accesses(code, sizeof(code), steps[i].pc, registers, &steps[i].accesses);
	}
}

static uint64_t random_below(uint64_t limit)
{
	return (uint64_t)lrand48() % limit;
}

static void choose_points(unsigned round)
{
	/* reg 0; const8 1; bit_and; end */
	static const uint8_t rax_is_odd[] = {0x26, 0, 0, 0x22, 1, 0x0f, 0x27};
	static const size_t range_counts[] = {0, 1, 1, 2, 7, 40};
	point_table_clear(&table);
	for (uint64_t left = random_below(4); left > 0; left--)
		point_table_add_breakpoint(&table, steps[random_below(STEPS)].pc, rax_is_odd,
					   random_below(2) ? sizeof(rax_is_odd) : 0);
	while (table.range_count < range_counts[round % 6]) {
		const struct isa_accesses *near = &steps[random_below(STEPS)].accesses;
		if (near->count)
			point_table_add_range(
				&table,
				(struct watched_range){near->items->address + random_below(16) - 8,
						       1 + random_below(round == 2 ? 9000 : 16),
						       round < 6 ? RANGE_WRITE
								 : 1 + (uint32_t)random_below(3)});
	}
}

static bool breaks_at(const struct stepped *step)
{
	for (size_t i = 0; i < table.breakpoint_count; i++) {
		if (table.breakpoints[i].address == step->pc &&
		    (!table.breakpoints[i].condition_size || step->rax % 2))
			return true;
	}
	return false;
}

static bool touches(const struct stepped *step)
{
	for (const struct isa_access *access = step->accesses.items;
	     access < step->accesses.items + step->accesses.count; access++) {
		for (const struct watched_range *range = table.ranges;
		     range < table.ranges + table.range_count; range++) {
			bool counts =
				(access->flags & ACCESS_WRITE && range->access & RANGE_WRITE) ||
				(access->flags & ACCESS_READ && range->access & RANGE_READ);
			if (counts && access->address < range->address + range->size &&
			    range->address < access->address + access->size)
				return true;
		}
	}
	return false;
}

static enum search_result expect(bool is_forwards, size_t *at)
{
	while (is_forwards ? *at < STEPS - 1 : *at > 0) {
		size_t passed = is_forwards ? (*at)++ : --*at;
		if (touches(&steps[passed]))
			return SEARCH_WATCHPOINT;
		if (breaks_at(&steps[*at]))
			return SEARCH_BREAKPOINT;
	}
	return SEARCH_NOTHING;
}

static void search_about(struct trail_replay *replay)
{
	size_t at = random_below(STEPS);
	must(replay_go_to_clock(replay, first_clock + at));
	for (unsigned i = 0; i < STOPS_IN_ROUND; i++) {
		bool is_forwards = random_below(2);
		struct search_stop stop;
		must(replay_search(replay, &table, is_forwards ? SEARCH_FORWARDS : SEARCH_BACKWARDS,
				   first_clock + (is_forwards ? STEPS - 1 : 0), &stop));
		enum search_result result = expect(is_forwards, &at);
		if (stop.result != result || stop.clock != first_clock + at) {
			fprintf(stderr, "found %d at %" PRIu64 ", but there is %d at %" PRIu64 "\n",
				stop.result, stop.clock, result, first_clock + at);
			exit(1);
		}
		agreed[result]++;
	}
}

int main(int count, char **arguments)
{
	struct trail *trail;
	struct trail_replay *replay;
	if (count != 3)
		return 2;
	srand48(strtol(arguments[2], NULL, 10));
	must(trail_open(arguments[1], &trail));
	must(trail_replay_create(trail, NULL, &replay));
	const struct trail_stream *stream = trail_stream_at(trail, 0);
	must(trail_replay_seek(replay, (struct trail_position){stream->id, stream->end - STEPS}));
	first_clock = replay_clock(replay);
	step_through(replay, stream->id);
	for (unsigned round = 0; round < ROUNDS; round++) {
		choose_points(round);
		search_about(replay);
	}
	printf("%u %u %u\n", agreed[SEARCH_NOTHING], agreed[SEARCH_BREAKPOINT],
	       agreed[SEARCH_WATCHPOINT]);
	trail_replay_destroy(replay);
	trail_close(trail);
	return 0;
}
