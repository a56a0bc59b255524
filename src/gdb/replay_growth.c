/* A replay target on a trail that is still being recorded. */
#include "gdb/replay_inside.h"

struct trail_error *replay_target_grow(struct target *target, const struct trail *longer,
				       struct symbols *symbols)
{
	struct replay_target *own = (struct replay_target *)target;
	struct trail_error *err = replay_grow(own->replay, longer);
	if (err)
		return err;
	trail_cursor_destroy(own->cursor);
	chronicle_release(&own->chronicle);
	own->cursor = NULL;
	own->described = own->place.moment.image = NULL;
	target->trail = longer;
	target->symbols = symbols;
	return NULL;
}

struct trail_error *replay_target_go_to_end(struct target *target, struct trail_position last)
{
	struct replay_target *own = (struct replay_target *)target;
	const struct replay_image *image = NULL;
	struct trail_error *err = replay_image_at(own->replay, last, &image);
	if (err)
		return err;
	own->place = replay_place_at_clock(image, (struct instant){UINT64_MAX, RANK_AFTER_EVENTS});
	own->stream = last.stream;
	own->skipped.stream = 0;
	own->is_there = false;
	return NULL;
}

struct trail_error *replay_target_catch_up(struct target *target, struct gdb_client *client)
{
	struct replay_target *own = (struct replay_target *)target;
	own->client = client;
	own->is_resuming = true;
	struct trail_error *err = replay_target_settle(own);
	own->is_resuming = false;
	own->client = NULL;
	return err;
}
