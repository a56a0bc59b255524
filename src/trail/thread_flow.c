/* A thread's flow chunk is some slices of a stored one. A thread that moves among CPUs comes back
 * to the same stored chunks again and again, so the latest few are kept decoded. */
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "trail/lock.h"
#include "trail/search.h"
#include "trail/thread_view.h"

#define MILESTONE_STEPS 256u

/* Each takes up to 4 MiB, and usually far less. */
#define DECODED_MAX 32u
#define DECODED_SPARE 2u

struct decoded {
	const struct flow_chunk *chunk; /* NULL while unused */
	uint64_t used;
	struct flow flow;
	struct bytes_out milestones; /* uint32_t: the instructions before every so many steps */
};

struct slice_cache {
	pthread_mutex_t lock; /* guards all below */
	uint64_t uses;
	/* For each run of the stored chunk, 1 more than its number in the thread's; or 0. */
	uint32_t numbers[FLOW_RUNS_MAX];
	uint16_t numbered[FLOW_RUNS_MAX];
	size_t count;
	struct decoded decoded[];
};

struct slice_cache *slice_cache_create(size_t cpus)
{
	size_t count = MIN(cpus + DECODED_SPARE, DECODED_MAX);
	struct slice_cache *cache = calloc(1, sizeof(*cache) + count * sizeof(struct decoded));
	if (cache) {
		pthread_mutex_init(&cache->lock, NULL);
		cache->count = count;
	}
	return cache;
}

void slice_cache_destroy(struct slice_cache *cache)
{
	if (!cache)
		return;
	for (size_t i = 0; i < cache->count; i++) {
		flow_release(&cache->decoded[i].flow);
		bytes_release(&cache->decoded[i].milestones);
	}
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

static size_t milestone_count(const struct flow *flow)
{
	return (flow->step_count + MILESTONE_STEPS - 1) / MILESTONE_STEPS;
}

static struct trail_error *decode(const struct trail *trail, const struct flow_chunk *chunk,
				  struct decoded *decoded)
{
	const struct flow *flow = &decoded->flow;
	decoded->chunk = NULL;
	struct trail_error *err = trail_flow_read_unchecked(trail, chunk, &decoded->flow);
	if (err)
		return err;
	uint32_t *milestones =
		(void *)bytes_room(&decoded->milestones, milestone_count(flow) * sizeof(uint32_t));
	if (!milestones)
		return error_no_memory();

	uint32_t instructions = 0;
	for (uint32_t step = 0; step < flow->step_count;) {
		*milestones++ = instructions;
		for (uint32_t end = MIN(step + MILESTONE_STEPS, flow->step_count); step < end;
		     step++)
			instructions += flow->runs[flow->steps[step]].count;
	}
	err = trail_flow_check(trail, chunk, instructions);
	decoded->chunk = err ? NULL : chunk;
	return err;
}

/* The one that has the chunk, or else the longest unused. */
static struct decoded *choose(struct slice_cache *cache, const struct flow_chunk *chunk)
{
	struct decoded *chosen = cache->decoded;
	for (size_t i = 1; i < cache->count && chosen->chunk != chunk; i++)
		if (cache->decoded[i].chunk == chunk || cache->decoded[i].used < chosen->used)
			chosen = &cache->decoded[i];
	chosen->used = ++cache->uses;
	return chosen;
}

/* False if no step starts, or ends, at that instruction. */
static bool find_step(const struct decoded *decoded, uint64_t offset, uint32_t *out)
{
	const struct flow *flow = &decoded->flow;
	const uint32_t *milestones = (const void *)decoded->milestones.data;
	size_t milestone = COUNT_LEADING(milestone_count(flow), milestones[i] <= offset) - 1;
	uint32_t step = (uint32_t)milestone * MILESTONE_STEPS;
	uint64_t reached = milestones[milestone];
	while (reached < offset)
		reached += flow->runs[flow->steps[step++]].count;
	*out = step;
	return reached == offset;
}

/* Numbers the runs anew, so that readers work only on those that the thread ran. */
static void copy_steps(struct slice_cache *cache, const struct flow *whole, uint32_t first,
		       uint32_t end, struct flow *flow)
{
	uint16_t *to = flow->steps + flow->step_count;
	for (uint32_t step = first; step < end; step++) {
		uint16_t run = whole->steps[step];
		if (!cache->numbers[run]) {
			cache->numbered[flow->run_count] = run;
			flow->runs[flow->run_count++] = whole->runs[run];
			cache->numbers[run] = flow->run_count;
		}
		*to++ = (uint16_t)(cache->numbers[run] - 1);
	}
	flow->step_count += end - first;
}

struct trail_error *thread_flow_read(const struct trail *trail, const struct flow_chunk *chunk,
				     struct flow *flow)
{
	struct slice_cache *cache = trail->slices;
	HOLD_LOCK(&cache->lock);
	struct decoded *decoded = choose(cache, chunk->whole);
	struct trail_error *err =
		decoded->chunk == chunk->whole ? NULL : decode(trail, chunk->whole, decoded);
	if (!err)
		err = flow_reserve(flow, decoded->flow.run_count, decoded->flow.step_count);
	if (err)
		return err;

	for (size_t i = 0; i < chunk->slice_count && !err; i++) {
		const struct flow_slice *slice = &chunk->slices[i];
		uint32_t first;
		uint32_t end;
		if (find_step(decoded, slice->offset, &first) &&
		    find_step(decoded, slice->offset + slice->count, &end))
			copy_steps(cache, &decoded->flow, first, end, flow);
		else
			err = chunk_damaged(trail, chunk->stored,
					    "its thread changes inside a run");
	}
	for (uint32_t i = 0; i < flow->run_count; i++)
		cache->numbers[cache->numbered[i]] = 0;
	return err;
}
