/* Which program an image runs, and where it was loaded. */
#include <elf.h>
#include <stdlib.h>

#include "gdb/flow_image.h"
#include "gdb/replay_inside.h"
#include "symbols/loaded.h"

#define STACK_WORDS_MAX ((uint64_t)1 << 20)
#define AUXV_ENTRIES_MAX 256

/* The one that it descends from by forks alone. */
static const struct replay_image *root_of(const struct replayer *replayer,
					  const struct replay_image *image)
{
	for (size_t depth = 0; image->fork.stream && depth < REPLAY_FORKS_DEEP_MAX; depth++) {
		const struct replay_image *parent =
			images_find(&replayer->images, replayer->trail, image->fork, true);
		if (!parent)
			break;
		image = parent;
	}
	return image;
}

/* The stack begins with the arguments' count, the arguments, the environment and the vector. */
static struct trail_error *copy_vector(struct replayer *replayer, const struct session *session,
				       uint64_t at, struct rsp_buffer *out)
{
	uint64_t word = 0;
	struct trail_error *err = session_read(replayer, session, at, &word, sizeof(word));
	at += (word + 2) * sizeof(word);
	word = 1;
	for (uint64_t i = 0; !err && word && i < STACK_WORDS_MAX; i++, at += sizeof(word))
		err = session_read(replayer, session, at, &word, sizeof(word));
	Elf64_auxv_t entry = {.a_type = AT_IGNORE};
	for (size_t i = 0; !err && entry.a_type != AT_NULL && i < AUXV_ENTRIES_MAX; i++) {
		err = session_read(replayer, session, at + i * sizeof(entry), &entry,
				   sizeof(entry));
		rsp_put_bytes(out, &entry, sizeof(entry));
	}
	return err;
}

/* The program may overwrite its vector, so this replays the image's start. */
static struct trail_error *read_auxv(struct replayer *replayer, const struct replay_image *image,
				     struct rsp_buffer *out)
{
	struct session session = {0};
	struct goal goal = GOAL_NONE;
	struct trail_registers registers;
	enum arrival arrival;
	goal.clock = 0;
	struct trail_error *err = session_start(replayer, image, NULL, &session);
	err = err ? err : session_advance(replayer, &session, goal, NULL, &arrival);
	err = err ? err
		  : session_registers(replayer, &session, image->threads[0].stream, &registers);
	err = err ? err : copy_vector(replayer, &session, registers.general[TRAIL_RSP], out);
	session_end(replayer, &session);
	return err;
}

static uint64_t auxv_value(const struct rsp_buffer *auxv, uint64_t type)
{
	const Elf64_auxv_t *entries = (const void *)auxv->data;
	for (size_t i = 0; i < auxv->size / sizeof(*entries); i++)
		if (entries[i].a_type == type)
			return entries[i].a_un.a_val;
	return 0;
}

/* After a `#!` line, it is not the file that was executed. */
static struct trail_error *find_program(struct replay_target *target, struct trail_position start)
{
	const struct trail *trail = target->base.trail;
	uint64_t entry = auxv_value(&target->auxv, AT_ENTRY);
	struct loaded_modules loaded = {0};
	struct trail_error *err = loaded_modules_at(trail, start, &loaded);
	target->program = trail_stream_find(trail, start.stream)->program;
	for (size_t i = 0; i < loaded.count; i++) {
		const struct trail_module *module =
			trail_module_find(trail, loaded.items[i].module);
		if (module && entry - loaded.items[i].address < loaded.items[i].size)
			target->program = module->path;
	}
	free(loaded.items);
	return err;
}

/* An attached process's first stack was not recorded, so its vector is made from its mappings. */
static struct trail_error *describe_attached(struct replay_target *target,
					     struct trail_position start)
{
	const struct target *base = &target->base;
	struct flow_threads threads = {0};
	struct flow_image *image = NULL;
	struct trail_error *err = flow_threads_find(base->trail, start, &threads);
	err = err ? err : flow_image_create(base->trail, base->symbols, &threads, &image);
	if (!err)
		flow_image_auxv(image, base->layout, &target->auxv);
	flow_image_destroy(image);
	free(threads.items);
	return err;
}

struct trail_error *replay_target_describe(struct replay_target *target)
{
	if (target->described == target->place.moment.image)
		return NULL;
	struct replayer *replayer = &target->replay->replayer;
	const struct replay_image *root = root_of(replayer, target->place.moment.image);
	struct trail_position start = {root->threads[0].stream, root->threads[0].first};
	rsp_buffer_clear(&target->auxv);
	bool was_attached =
		!root->threads[0].first_chunk &&
		trail_stream_find(replayer->trail, start.stream)->origin == TRAIL_ORIGIN_ATTACH;
	struct trail_error *err = was_attached ? describe_attached(target, start)
					       : read_auxv(replayer, root, &target->auxv);
	err = err ? err : find_program(target, start);
	target->described = err ? NULL : target->place.moment.image;
	return err;
}
