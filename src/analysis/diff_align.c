#include "analysis/diff_path.h"

struct side {
	struct diff_path path;
	struct diff_branch *branch;
	uint32_t stream;
	int64_t base; /* its depth where the runs were last in step */
	bool met_gap;
};

static struct stretch *peek(struct side *side)
{
	struct stretch *at = diff_path_peek(&side->path);
	side->met_gap |= at ? at->follows_gap : side->path.is_in_gap;
	return side->met_gap ? NULL : at;
}

static void skip(struct side *side, uint8_t count, uint16_t size)
{
	side->branch->instructions += count;
	diff_path_take(&side->path, count, size);
}

/* Moves to the instruction if the stretch holds it. */
static bool stop_inside(struct side *side, const struct shared_code *code, const struct stretch *at,
			uint32_t wanted)
{
	struct pair key = code->instructions[wanted].key;
	if (key.first != at->key.first || key.second - at->key.second >= at->size)
		return false;
	uint8_t count = 0;
	uint32_t number = shared_code_find(code, at->key);
	for (; number && number != wanted && count < at->count; count++)
		number = shared_code_after(code, number);
	if (number != wanted || count == at->count)
		return false;
	if (count)
		skip(side, count, (uint16_t)(key.second - at->key.second));
	return true;
}

/* Moves on until the current call reaches `join`, which may be 0, or has ended. */
static void finish_call(struct side *side, const struct shared_code *code, uint32_t join)
{
	const struct stretch *at = peek(side);
	for (uint32_t depth = at ? at->depth : 0; at;) {
		if (join && at->depth == depth && stop_inside(side, code, at, join))
			return;
		skip(side, at->count, at->size);
		if ((at = peek(side)) && at->floor < depth)
			return;
	}
}

static void come_up_to(struct side *side, int64_t level)
{
	const struct stretch *at;
	while ((at = peek(side)) && at->depth - side->base > level)
		skip(side, at->count, at->size);
}

static struct trail_error *find_meeting(struct side sides[2], struct shared_code *code)
{
	const struct stretch *a, *b;
	while ((a = peek(&sides[0])) && (b = peek(&sides[1]))) {
		int64_t levels[2] = {a->depth - sides[0].base, b->depth - sides[1].base};
		if (levels[0] != levels[1]) {
			int deeper = levels[1] > levels[0];
			come_up_to(&sides[deeper], levels[!deeper]);
			continue;
		}
		if (code_key_equal(a->key, b->key)) {
			sides[0].branch->meets =
				(struct trail_position){sides[0].stream, a->position};
			sides[1].branch->meets =
				(struct trail_position){sides[1].stream, b->position};
			return NULL;
		}
		uint32_t join;
		struct trail_error *err = shared_code_join(code, shared_code_find(code, a->key),
							   shared_code_find(code, b->key), &join);
		if (err)
			return err;
		finish_call(&sides[0], code, join);
		finish_call(&sides[1], code, join);
	}
	come_up_to(&sides[0], INT64_MIN);
	come_up_to(&sides[1], INT64_MIN);
	return NULL;
}

/* Returns false if both end with no difference. */
static bool walk_in_step(struct side sides[2], struct diff_parting *parting)
{
	for (;;) {
		const struct stretch *at[2] = {diff_path_peek(&sides[0].path),
					       diff_path_peek(&sides[1].path)};
		if (!at[0] || !at[1] || !code_key_equal(at[0]->key, at[1]->key)) {
			for (int i = 0; i < 2; i++) {
				parting->is_at_gap |=
					at[i] ? at[i]->follows_gap : sides[i].path.is_in_gap;
				if (at[i])
					parting->sides[i].first = (struct trail_position){
						sides[i].stream, at[i]->position};
			}
			return at[0] || at[1];
		}
		struct stretch shorter = *at[at[1]->count < at[0]->count];
		for (int i = 0; i < 2; i++) {
			parting->sides[i].common = (struct trail_position){
				sides[i].stream, at[i]->position + shorter.count - 1};
			sides[i].base = at[i]->depth;
			diff_path_take(&sides[i].path, shorter.count, shorter.size);
		}
	}
}

static struct trail_error *align(struct side sides[2], struct shared_code *code,
				 struct diff_parting *partings, size_t most, size_t *count)
{
	for (*count = 0; *count < most;) {
		struct diff_parting *parting = &partings[*count];
		*parting = (struct diff_parting){0};
		if (!walk_in_step(sides, parting))
			break;
		++*count;
		sides[0].branch = &parting->sides[0];
		sides[1].branch = &parting->sides[1];
		struct trail_error *err = find_meeting(sides, code);
		parting->has_gap = sides[0].met_gap || sides[1].met_gap;
		if (err || !parting->sides[0].meets.stream)
			return err;
	}
	return NULL;
}

struct trail_error *diff_align(const struct diff_run runs[2], struct shared_code *code,
			       const struct diff_pair *pair, struct diff_parting *partings,
			       size_t most, size_t *count)
{
	struct side sides[2] = {{.stream = pair->ranges[0].stream},
				{.stream = pair->ranges[1].stream}};
	struct trail_error *err = NULL;
	for (int i = 0; !err && i < 2; i++)
		err = diff_path_open(&sides[i].path, &runs[i], pair->ranges[i],
				     code->keeps_libraries);
	err = err ? err : align(sides, code, partings, most, count);
	for (int i = 0; i < 2; i++) {
		struct trail_error *early = diff_path_close(&sides[i].path);
		trail_error_destroy(err ? early : NULL);
		err = err ? err : early;
	}
	return err;
}
