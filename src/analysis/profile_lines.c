/* A line is live while a frame that it called is on the stack, and that frame's ticket is the
 * line's group. Its own instructions add to its total only while it is not live. */
#include "analysis/profile_groups.h"
#include "base/array.h"
#include "base/cleanup.h"

/* Past this, what is known about pieces is forgotten and worked out again as they come. */
#define SHARES_MAX (1u << 20)

/* Consecutive instructions of a piece that are on one line. */
struct share {
	uint32_t group;
	uint16_t instructions;
	bool last;
};

struct line_profiler {
	struct profiler base;
	struct groups groups;
	struct space_code *code;
	struct pair_map by_site;
	struct pair_map by_piece; /* to its first share, counting from 1 */
	struct share *shares;
	size_t share_count;
	size_t share_capacity;
};

static struct trail_error *prepare(void *context, const struct scan_job *job)
{
	struct line_profiler *profiler = context;
	if (profiler->base.error || !job->chunk)
		return TAKE(profiler->base.error);
	if (profiler->share_count + profiler->by_site.count > SHARES_MAX) {
		pair_map_release(&profiler->by_site);
		pair_map_release(&profiler->by_piece);
		profiler->share_count = 0;
	}

	space_code_close(TAKE(profiler->code));
	struct trail_error *err =
		space_code_open(profiler->base.stacks->trail, job->chunk->space, &profiler->code);
	if (err && trail_error_code(err) == TRAIL_ERROR_CORRUPT)
		trail_error_destroy(TAKE(err)); /* the scan met it too, and has no pieces */
	return err;
}

static uint32_t group_at(struct line_profiler *profiler, uint32_t module, uint64_t offset)
{
	struct symbols *symbols = profiler->base.stacks->symbols;
	const struct symbol_function *function = symbols_function(symbols, module, offset, NULL);
	struct profile_row row = {.name = function->name, .module = module, .function = function};
	struct pair key = {0, function->id};
	const char *file;
	uint32_t line;
	if (symbols_line(symbols, module, offset, &file, &line) && line) {
		row.name = file;
		row.line = line;
		key = (struct pair){(uintptr_t)file, line};
	}

	uint32_t index = groups_find(&profiler->groups, key, &row);
	if (!index)
		profiler_fail(&profiler->base, error_no_memory());
	struct group *group = &profiler->groups.items[index];
	group->wanted = group->wanted || profiler_wants(&profiler->base, function);
	return index;
}

static struct trail_error *add_shares(struct line_profiler *profiler, const struct piece *piece,
				      struct pair key)
{
	const struct trail_block *block;
	struct trail_error *err = space_code_block(profiler->code, piece->block, &block);
	if (err)
		return err;
	size_t start = profiler->share_count;
	if (!ARRAY_RESERVE(profiler->shares, profiler->share_capacity, start + piece->count) ||
	    !pair_map_add(&profiler->by_piece, key, (uint32_t)start + 1))
		return error_no_memory();

	struct share *shares = profiler->shares + start;
	size_t count = 0;
	uint64_t offset = piece_place(piece).offset;
	for (unsigned i = 0; i < piece->count; offset += block->lengths[piece->first + i++]) {
		uint32_t group = group_at(profiler, piece->last.module, offset);
		if (count == 0 || shares[count - 1].group != group)
			shares[count++] = (struct share){.group = group};
		shares[count - 1].instructions++;
		shares[count - 1].last = i + 1 == piece->count;
	}
	profiler->share_count += count;
	return NULL;
}

static void take_piece(void *context, const struct piece *piece)
{
	struct line_profiler *profiler = context;
	uint64_t size = piece->last.end - piece->address;
	struct pair key = {piece->last.end_offset,
			   (uint64_t)piece->last.module << 32 | size << 8 | piece->count};
	size_t first = pair_map_get(&profiler->by_piece, key);
	if (!first) {
		first = profiler->share_count + 1;
		struct trail_error *err = add_shares(profiler, piece, key);
		if (err) {
			profiler_fail(&profiler->base, err);
			return;
		}
	}

	const struct share *share = &profiler->shares[first - 1];
	do {
		struct tally *tally = &profiler->groups.items[share->group].tally;
		tally->self.instructions += share->instructions;
		tally->total.instructions += tally->live ? 0 : share->instructions;
	} while (!share++->last);
}

static uint32_t group_of_site(struct line_profiler *profiler, const struct site *site)
{
	struct stack_place place = site_place(site);
	struct pair key = {place.offset, place.module};
	uint32_t group = pair_map_get(&profiler->by_site, key);
	if (!group && (group = group_at(profiler, place.module, place.offset)))
		(void)pair_map_add(&profiler->by_site, key, group);
	return group;
}

static void change(void *context, enum stack_change change, struct frame *frame, size_t depth,
		   uint64_t position)
{
	(void)depth;
	struct line_profiler *profiler = context;
	/* Stamps are too sparse to time a line. */
	const struct stopwatch untimed = {.now.instructions = position};
	if (!change_starts_frame(change)) {
		tally_close(&profiler->groups.items[frame->ticket].tally, &untimed);
		return;
	}

	frame->ticket = frame->flags & FRAME_ROOT ? 0 : group_of_site(profiler, &frame->site);
	struct tally *tally = &profiler->groups.items[frame->ticket].tally;
	tally_open(tally, &untimed);
	if (change == STACK_ENTER &&
	    !(frame->flags & (STACK_INFERRED | STACK_SIGNAL | FRAME_SUCCESSOR)))
		tally->calls++;
}

struct trail_error *profile_lines(struct profiler base, struct profile *out)
{
	struct line_profiler profiler = {.base = base};
	struct pass_client client = {
		.observer = {.change = change}, .prepare = prepare, .piece = take_piece};
	struct trail_error *err = groups_init(&profiler.groups);
	if (!err)
		err = profiler_run(&profiler.base, client);
	if (!err)
		err = groups_gather(&profiler.groups, out);
	groups_release(&profiler.groups);
	space_code_close(profiler.code);
	pair_map_release(&profiler.by_site);
	pair_map_release(&profiler.by_piece);
	free(profiler.shares);
	return err;
}
