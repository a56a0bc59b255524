/* A limit stands in for the target's operations, and takes back a move that went too far. */
#include "gdb/history_limit.h"

#include "base/array.h"

struct history_limit {
	struct target_ops ops; /* first, so that the target leads back here */
	const struct target_ops *original;
	bool is_alone;
	struct trail_position latest; /* that of the thread which set it */
	struct trail_position *ends;
	size_t count;
	size_t capacity;
};

static struct trail_error *resume(struct target *target, const struct resumption *how,
				  struct gdb_client *client);

static struct history_limit *limit_of(const struct target *target)
{
	return target->ops->resume == resume ? (struct history_limit *)target->ops : NULL;
}

bool history_is_limited(const struct target *target)
{
	return limit_of(target);
}

static struct trail_position *end_of(const struct history_limit *limit, uint32_t stream)
{
	for (size_t i = 0; i < limit->count; i++)
		if (limit->ends[i].stream == stream)
			return &limit->ends[i];
	return NULL;
}

/* Streams are numbered as they start, so one below a living thread's has ended. */
static bool starts_later(const struct target *target, const struct history_limit *limit,
			 uint32_t stream)
{
	const struct trail_stream *facts = trail_stream_find(target->trail, stream);
	for (size_t i = 0; i < limit->count; i++)
		if (limit->ends[i].stream > stream)
			return false;
	const struct trail_position *parent = facts ? end_of(limit, facts->parent.stream) : NULL;
	return !parent || facts->parent.index > parent->index;
}

uint64_t history_limit_of(const struct target *target, uint32_t stream)
{
	const struct history_limit *limit = limit_of(target);
	const struct trail_position *end = limit ? end_of(limit, stream) : NULL;
	if (end)
		return end->index;
	return limit && !limit->is_alone && starts_later(target, limit, stream) ? 0 : UINT64_MAX;
}

static struct trail_error *resume(struct target *target, const struct resumption *how,
				  struct gdb_client *client)
{
	const struct history_limit *limit = limit_of(target);
	const struct target_thread *threads = NULL;
	size_t count = 0;
	struct trail_error *err = limit->original->resume(target, how, client);
	if (err || how->backwards || (err = target->ops->threads(target, &threads, &count)))
		return err;

	for (size_t i = 0; i < count; i++) {
		struct trail_position at = threads[i].position;
		uint64_t end = history_limit_of(target, at.stream);
		if (at.index <= end)
			continue;
		at = limit->is_alone ? (struct trail_position){at.stream, end} : limit->latest;
		if (!(err = limit->original->go_to(target, at, client)))
			target->stop.kind = STOP_HISTORY_END;
		break;
	}
	return err;
}

static struct trail_error *go_to(struct target *target, struct trail_position position,
				 struct gdb_client *client)
{
	char text[TRAIL_POSITION_TEXT_SIZE];
	if (position.index > history_limit_of(target, position.stream))
		return error_new(TRAIL_ERROR_RANGE,
				 "%s was deleted; `record restore` brings the whole trail back",
				 trail_position_format(position, text));
	return limit_of(target)->original->go_to(target, position, client);
}

static bool set_end(struct history_limit *limit, struct trail_position at)
{
	struct trail_position *end = end_of(limit, at.stream);
	if (!end && !ARRAY_RESERVE(limit->ends, limit->capacity, limit->count + 1))
		return false;
	*(end ? end : &limit->ends[limit->count++]) = at;
	return true;
}

struct trail_error *history_limit_set(struct target *target, struct thread_id thread, bool is_alone)
{
	const struct target_thread *threads = NULL;
	size_t count = 0;
	struct trail_error *err = target->ops->threads(target, &threads, &count);
	if (err)
		return err;
	struct history_limit *limit = limit_of(target);
	if (!limit) {
		if (!(limit = malloc(sizeof(*limit))))
			return error_no_memory();
		*limit = (struct history_limit){*target->ops, target->ops, .is_alone = is_alone};
		limit->ops.resume = resume;
		limit->ops.go_to = go_to;
		target->ops = &limit->ops;
	}
	if (!is_alone)
		limit->count = 0;
	for (size_t i = 0; i < count; i++) {
		bool is_own = thread_id_equal(threads[i].id, thread);
		if (is_own)
			limit->latest = threads[i].position;
		if ((is_own || !is_alone) && !set_end(limit, threads[i].position))
			return error_no_memory();
	}
	return NULL;
}

void history_limit_lift(struct target *target)
{
	struct history_limit *limit = limit_of(target);
	if (!limit)
		return;
	target->ops = limit->original;
	free(limit->ends);
	free(limit);
}
