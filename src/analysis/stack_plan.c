#include "analysis/stack_plan.h"

#include "base/array.h"
#include "trail/threads.h"

static int compare_leg(const void *id, const void *leg)
{
	return COMPARE(*(const uint32_t *)id, ((const struct leg *)leg)->stream->id);
}

static struct leg *find_leg(const struct plan *plan, uint32_t stream)
{
	return bsearch(&stream, plan->legs, plan->leg_count, sizeof(struct leg), compare_leg);
}

static int compare_stops(const void *left, const void *right)
{
	const struct stop *a = left;
	const struct stop *b = right;
	return a->position != b->position ? COMPARE(a->position, b->position)
					  : COMPARE(a->kind, b->kind);
}

static struct trail_error *add_stop(struct leg *leg, struct stop stop)
{
	if (!ARRAY_RESERVE(leg->stops, leg->stop_capacity, leg->stop_count + 1))
		return error_no_memory();
	leg->stops[leg->stop_count++] = stop;
	if (stop.position > leg->to)
		leg->to = stop.position;
	return NULL;
}

static struct trail_error *add_range(const struct trail *trail, struct plan *plan,
				     const struct selection_range *range)
{
	struct trail_error *err =
		trail_position_check(trail, (struct trail_position){range->stream, range->from});
	if (!err)
		err = trail_position_check(trail,
					   (struct trail_position){range->stream, range->to});
	if (err)
		return err;

	struct leg *leg = find_leg(plan, range->stream);
	if (leg->range &&
	    (err = add_stop(leg, (struct stop){.position = leg->range->to, .kind = STOP_CLOSE})))
		return err;
	leg->range = range;
	leg->to = range->to;
	return add_stop(leg, (struct stop){.position = range->from, .kind = STOP_OPEN});
}

static struct leg *forking_leg(const struct plan *plan, const struct trail_stream *child)
{
	struct trail_position at = child->parent;
	if (child->origin != TRAIL_ORIGIN_FORK || child->first != 1 || at.stream >= child->id)
		return NULL;
	struct leg *leg = find_leg(plan, at.stream);
	return leg && at.index >= leg->stream->first && at.index <= leg->stream->end ? leg : NULL;
}

/* Its children have all added their stops by now. */
static struct trail_error *choose_start(struct stacks *stacks, struct plan *plan, struct leg *leg)
{
	if (leg->range && leg->range->to < leg->to) {
		struct trail_error *err = add_stop(
			leg, (struct stop){.position = leg->range->to, .kind = STOP_CLOSE});
		if (err)
			return err;
	}
	qsort(leg->stops, leg->stop_count, sizeof(struct stop), compare_stops);

	const struct trail_stream *stream = leg->stream;
	const struct snapshot *snapshot = index_find(
		&stacks->index, (struct trail_position){stream->id, leg->stops[0].position});
	if (snapshot && snapshot->position >= stream->first) {
		leg->from = snapshot->position;
		leg->start = snapshot_copy(snapshot);
		return leg->start ? NULL : error_no_memory();
	}

	leg->from = stream->first;
	struct leg *parent = forking_leg(plan, stream);
	return parent ? add_stop(parent, (struct stop){stream->parent.index, STOP_FORK, leg})
		      : NULL;
}

/* Gives the job its share of the `*left` positions at `*stops`. */
static struct trail_error *add_job(struct plan *plan, struct scan_job job, bool last,
				   const uint64_t **stops, size_t *left)
{
	job.stops = *stops;
	while (job.stop_count < *left && (last || job.stops[job.stop_count] < job.to))
		job.stop_count++;
	*stops += job.stop_count;
	*left -= job.stop_count;

	if (!ARRAY_RESERVE(plan->jobs, plan->job_capacity, plan->job_count + 1))
		return error_no_memory();
	plan->jobs[plan->job_count++] = job;
	return NULL;
}

static struct trail_error *add_jobs(const struct trail *trail, struct plan *plan, struct leg *leg,
				    const uint64_t *stops)
{
	size_t first_job = plan->job_count;
	size_t stops_left = leg->stop_count;
	size_t count;
	const struct flow_chunk *chunks = trail_flow_chunks(trail, leg->stream->id, &count);
	struct scan_job job = {.stream = leg->stream->id, .from = leg->from};
	for (size_t i = 0; i < count && chunks[i].first.index < leg->to; i++) {
		if (chunks[i].first.index < leg->from)
			continue;
		uint64_t end = chunks[i].first.index + chunks[i].instructions;
		job.chunk = &chunks[i];
		job.to = end < leg->to ? end : leg->to;
		struct trail_error *err = add_job(plan, job, false, &stops, &stops_left);
		if (err)
			return err;
		job.from = job.to;
	}

	const struct selection_range *range = leg->range;
	job.chunk = NULL;
	job.to = leg->to;
	job.with_last_events = range && range->to == leg->stream->end && range->from < range->to;
	struct trail_error *err = add_job(plan, job, true, &stops, &stops_left);
	leg->job_count = plan->job_count - first_job;
	return err;
}

static struct trail_error *add_all_jobs(const struct trail *trail, struct plan *plan)
{
	size_t total = 0;
	for (size_t i = 0; i < plan->leg_count; i++)
		total += plan->legs[i].stop_count;
	uint64_t *positions = plan->stop_positions = calloc(total + 1, sizeof(*positions));
	if (!positions)
		return error_no_memory();

	for (struct leg *leg = plan->legs; leg < plan->legs + plan->leg_count; leg++) {
		for (size_t i = 0; i < leg->stop_count; i++)
			positions[i] = leg->stops[i].position;
		struct trail_error *err = leg->to ? add_jobs(trail, plan, leg, positions) : NULL;
		if (err)
			return err;
		positions += leg->stop_count;
	}
	return NULL;
}

struct trail_error *plan_make(struct stacks *stacks, const struct selection *selection,
			      struct plan *plan)
{
	const struct trail *trail = stacks->trail;
	size_t streams = trail_stream_count(trail);
	size_t count = streams + (trail_has_cpus(trail) ? trail_thread_count(trail) : 0);
	*plan = (struct plan){.legs = calloc(count + 1, sizeof(struct leg))};
	if (!plan->legs)
		return error_no_memory();
	plan->leg_count = count;
	for (size_t i = 0; i < count; i++)
		plan->legs[i].stream = i < streams ? trail_stream_at(trail, i)
						   : trail_thread_at(trail, i - streams);

	struct trail_error *err = NULL;
	for (size_t i = 0; !err && i < selection->count; i++)
		err = add_range(stacks->trail, plan, &selection->ranges[i]);
	for (size_t i = count; !err && i-- > 0;)
		if (plan->legs[i].stop_count)
			err = choose_start(stacks, plan, &plan->legs[i]);
	return err ? err : add_all_jobs(stacks->trail, plan);
}

void plan_release(struct plan *plan)
{
	for (size_t i = 0; i < plan->leg_count; i++) {
		free(plan->legs[i].start);
		free(plan->legs[i].stops);
	}
	free(plan->legs);
	free(plan->jobs);
	free(plan->stop_positions);
}
