/* Moving a replay over to a longer version of its trail. */
#include "replay/replay.h"

static const struct replay_image *same_image(const struct images *images,
					     const struct replay_image *old)
{
	for (size_t i = 0; i < images->count; i++) {
		if (images->items[i].space == old->space)
			return &images->items[i];
	}
	return NULL;
}

static bool extend(struct replayer *replayer, struct session *session)
{
	const struct replay_image *image = same_image(&replayer->images, session->schedule.image);
	return image &&
	       schedule_extend(replayer->trail, &replayer->entries, &session->schedule, image);
}

struct trail_error *replay_grow(struct trail_replay *replay, const struct trail *longer)
{
	struct replayer *replayer = &replay->replayer;
	struct images old = replayer->images;
	struct trail_error *err = images_list(longer, &replayer->images);
	if (err) {
		replayer->images = old;
		return err;
	}
	replayer->trail = longer;
	entry_cache_release(&replayer->entries);
	files_release(&replayer->files);
	replayer->entries = (struct entry_cache){0};
	replayer->files = (struct unpacked_files){0};
	session_end(replayer, &replay->now);
	session_end(replayer, &replay->nearby);
	session_end(replayer, &replay->closest);

	size_t kept = 0;
	while (kept < replay->checkpoint_count &&
	       extend(replayer, &replay->checkpoints[kept].session))
		kept++;
	while (replay->checkpoint_count > kept)
		session_end(replayer, &replay->checkpoints[--replay->checkpoint_count].session);
	images_release(&old);
	return NULL;
}
