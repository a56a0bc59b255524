#include "analysis/stack_pipeline.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

/* Tracking stays in order, and by here it is what limits the speed. More would only cost memory. */
#define SCANNERS_MAX 6u
#define SLOTS_MAX (SCANNERS_MAX + 2)

struct worker {
	struct pipeline *pipeline;
	struct scanner *scanner;
	pthread_t thread;
	bool started;
};

struct pipeline {
	const struct scan_job *jobs;
	size_t job_count;
	struct worker workers[SCANNERS_MAX]; /* the first is the caller, when it would be idle */
	size_t worker_count;
	struct scan scans[SLOTS_MAX]; /* job N uses slot N % slot_count */
	size_t slot_count;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	bool ready[SLOTS_MAX];
	size_t claimed;	 /* jobs that a worker has started */
	size_t given;	 /* that the caller has been given */
	size_t finished; /* that the caller is done with */
};

static size_t core_count(void)
{
	cpu_set_t cores;
	return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

/* Scans a job if one can start, or else waits for a change. The lock is held on entry and exit. */
static void work_or_wait(struct pipeline *pipeline, struct scanner *scanner)
{
	size_t job = pipeline->claimed;
	if (job == pipeline->job_count || job == pipeline->finished + pipeline->slot_count) {
		pthread_cond_wait(&pipeline->changed, &pipeline->lock);
		return;
	}

	size_t slot = job % pipeline->slot_count;
	pipeline->claimed++;
	pthread_mutex_unlock(&pipeline->lock);
	scanner_scan(scanner, &pipeline->jobs[job], &pipeline->scans[slot]);
	pthread_mutex_lock(&pipeline->lock);
	pipeline->ready[slot] = true;
	pthread_cond_broadcast(&pipeline->changed);
}

static void *run_worker(void *argument)
{
	struct worker *worker = argument;
	struct pipeline *pipeline = worker->pipeline;
	pthread_mutex_lock(&pipeline->lock);
	while (pipeline->claimed < pipeline->job_count)
		work_or_wait(pipeline, worker->scanner);
	pthread_mutex_unlock(&pipeline->lock);
	return NULL;
}

struct trail_error *pipeline_create(const struct trail *trail, struct symbols *symbols,
				    const struct scan_job *jobs, size_t count,
				    const struct fold_request *folding, struct pipeline **out)
{
	struct pipeline *pipeline = malloc(sizeof(*pipeline));
	if (!pipeline)
		return error_no_memory();

	size_t chunks = 0;
	for (size_t i = 0; i < count; i++)
		chunks += jobs[i].chunk != NULL;
	size_t cores = core_count();
	size_t workers = 1;
	while (workers < cores && workers < chunks && workers < SCANNERS_MAX)
		workers++;
	*pipeline = (struct pipeline){.jobs = jobs,
				      .job_count = count,
				      .worker_count = workers,
				      .slot_count = workers == 1 ? 1 : workers + 2,
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .changed = PTHREAD_COND_INITIALIZER};

	for (size_t i = 0; i < workers; i++) {
		struct worker *worker = &pipeline->workers[i];
		worker->pipeline = pipeline;
		struct trail_error *err = scanner_create(trail, symbols, folding, &worker->scanner);
		if (err) {
			pipeline_destroy(pipeline);
			return err;
		}
		/* A thread that can't start leaves its share to the others. */
		worker->started =
			i > 0 && pthread_create(&worker->thread, NULL, run_worker, worker) == 0;
	}
	*out = pipeline;
	return NULL;
}

void pipeline_destroy(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	pthread_mutex_lock(&pipeline->lock);
	pipeline->job_count = pipeline->claimed;
	pthread_cond_broadcast(&pipeline->changed);
	pthread_mutex_unlock(&pipeline->lock);

	for (size_t i = 0; i < pipeline->worker_count; i++) {
		if (pipeline->workers[i].started)
			pthread_join(pipeline->workers[i].thread, NULL);
		scanner_destroy(pipeline->workers[i].scanner);
	}
	for (size_t i = 0; i < pipeline->slot_count; i++)
		scan_release(&pipeline->scans[i]);
	free(pipeline);
}

struct scan *pipeline_next(struct pipeline *pipeline)
{
	pthread_mutex_lock(&pipeline->lock);
	pipeline->finished = pipeline->given;
	pthread_cond_broadcast(&pipeline->changed);

	size_t slot = pipeline->given++ % pipeline->slot_count;
	while (!pipeline->ready[slot])
		work_or_wait(pipeline, pipeline->workers[0].scanner);
	pipeline->ready[slot] = false;
	pthread_mutex_unlock(&pipeline->lock);
	return &pipeline->scans[slot];
}
