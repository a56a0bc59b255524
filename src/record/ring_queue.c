#include "record/ring_queue.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "record/ring_files.h"
#include "record/ring_snapshot.h"
#include "trail/lock.h"

#define WHY_BYTES_MAX 256
/* With the ring's size, what waiting snapshots may hold beyond the first. */
#define BACKLOG_SPARE_BYTES ((uint64_t)32 << 20)

struct job {
	struct job *next;
	struct ring_pin *pin;
	uint64_t weight; /* of what no job before it holds */
	uint32_t stream;
	char why[WHY_BYTES_MAX];
};

struct ring_queue {
	const struct record_options *options;
	struct writer_header header;
	struct ring *ring;

	/* The writing thread's own. */
	struct ring_files files;
	struct record_outcome outcome;
	unsigned failures;

	pthread_mutex_t lock; /* guards all below */
	pthread_cond_t changed;
	pthread_t thread;
	struct job *first; /* stays while it is written */
	struct job *last;
	uint64_t backlog; /* the weight of all but the first */
	unsigned taken;
	bool has_thread;
	bool finishing;
	_Atomic bool told_of_limit;
	bool told_of_backlog;
	unsigned unpinned; /* for want of memory */
};

static PRINTF_LIKE(2, 3) void tell(const struct ring_queue *queue, const char *format, ...)
{
	char message[PATH_MAX + 512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	queue->options->notify(message);
}

static void tell_of_failure(const struct ring_queue *queue, const char *why,
			    struct trail_error *err)
{
	tell(queue, "no snapshot (%s): %s", why, trail_error_message(err));
	trail_error_destroy(err);
}

struct trail_error *ring_queue_create(const struct record_options *options,
				      const struct writer_header *header, struct ring *ring,
				      struct ring_queue **out)
{
	AUTO_FREE struct ring_queue *queue = malloc(sizeof(*queue));
	if (!queue)
		return error_no_memory();
	*queue = (struct ring_queue){.options = options,
				     .header = *header,
				     .ring = ring,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER};
	struct trail_error *err =
		options->level == RECORD_LEVEL_WRITE
			? ring_files_prepare(options->output, header->command[0], &queue->files)
			: NULL;
	if (!err)
		*out = TAKE(queue);
	return err;
}

static struct trail_error *write_trail(struct ring_queue *queue, struct ring_snapshot *snapshot,
				       int descriptor, uint64_t *bytes)
{
	AUTO_WRITER struct trail_writer *writer = NULL;
	struct trail_error *err =
		writer_create(descriptor, queue->files.next_name, &queue->header, &writer);
	if (err)
		return err;
	err = ring_snapshot_write(snapshot, writer);
	if (!err)
		err = writer_finish(writer);
	*bytes = writer_size(writer);
	queue->outcome.written_bytes += *bytes;
	queue->outcome.write_nanoseconds += writer_nanoseconds(writer);
	return err;
}

static struct trail_error *write_job(struct ring_queue *queue, const struct job *job)
{
	char note[WHY_BYTES_MAX + 16];
	snprintf(note, sizeof(note), "snapshot: %s", job->why);
	struct ring_snapshot snapshot = {.pin = job->pin,
					 .bytes = queue->options->ring_bytes,
					 .stream = job->stream,
					 .note = note};
	struct ring_draft draft;
	struct trail_error *err = ring_files_begin(&queue->files, &draft);
	if (err)
		return err;
	uint64_t bytes = 0;
	err = write_trail(queue, &snapshot, draft.descriptor, &bytes);
	if (err) {
		ring_files_discard(&draft);
		return err;
	}
	char *path;
	err = ring_files_publish(&queue->files, &draft, &path);
	if (err)
		return err;

	struct record_outcome *outcome = &queue->outcome;
	free(outcome->path);
	outcome->path = path;
	outcome->instructions = snapshot.instructions;
	outcome->gaps = snapshot.gaps;
	outcome->bytes = bytes;
	outcome->snapshots++;
	tell(queue, "wrote the snapshot %s (%s)", path, job->why);
	return NULL;
}

/* NULL once there will be no more. */
static struct job *await_job(struct ring_queue *queue)
{
	HOLD_LOCK(&queue->lock);
	while (!queue->first && !queue->finishing)
		pthread_cond_wait(&queue->changed, &queue->lock);
	return queue->first;
}

static void end_job(struct ring_queue *queue, struct job *job)
{
	pthread_mutex_lock(&queue->lock);
	queue->first = job->next;
	if (queue->first) {
		queue->backlog -= queue->first->weight;
	} else {
		queue->last = NULL;
		queue->told_of_backlog = false;
	}
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	ring_unpin(queue->ring, job->pin);
	free(job);
}

static void *write_jobs(void *argument)
{
	struct ring_queue *queue = argument;
	for (struct job *job; (job = await_job(queue)); end_job(queue, job)) {
		struct trail_error *err = write_job(queue, job);
		if (err) {
			queue->failures++;
			tell_of_failure(queue, job->why, err);
		}
	}
	return NULL;
}

/* With every signal blocked, a file that grows past its limit is an error and not a death. If there
 * is no thread to be had, the jobs wait for a later one, or for the end. */
static void start_thread(struct ring_queue *queue)
{
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	queue->has_thread = pthread_create(&queue->thread, NULL, write_jobs, queue) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static uint64_t weight_after(const struct ring_pin *pin, const struct ring_pin *earlier)
{
	uint64_t added = pin->added_weight - earlier->added_weight;
	return sizeof(struct job) + pin->size + (added < pin->weight ? added : pin->weight);
}

static bool has_backlog(const struct ring_queue *queue)
{
	return queue->backlog > queue->options->ring_bytes + BACKLOG_SPARE_BYTES;
}

static struct trail_error *append(struct ring_queue *queue, const char *why, uint32_t stream)
{
	AUTO_FREE struct job *job = calloc(1, sizeof(*job));
	if (!job)
		return error_no_memory();
	struct trail_error *err = ring_pin(queue->ring, &job->pin);
	if (err)
		return err;
	job->stream = stream;
	snprintf(job->why, sizeof(job->why), "%s", why);
	job->weight = queue->last ? weight_after(job->pin, queue->last->pin) : 0;
	queue->backlog += job->weight;
	*(queue->last ? &queue->last->next : &queue->first) = job;
	queue->last = TAKE(job);
	if (!queue->has_thread)
		start_thread(queue);
	pthread_cond_broadcast(&queue->changed);
	return NULL;
}

static bool admit(struct ring_queue *queue, const char *why)
{
	unsigned limit = queue->options->snapshot_limit ? queue->options->snapshot_limit
							: RECORD_SNAPSHOTS_DEFAULT;
	if (queue->taken >= limit) {
		if (!queue->told_of_limit)
			tell(queue,
			     "no snapshot (%s): the limit of %u is reached, and only a final one "
			     "will follow; raise it with --max-snapshots",
			     why, limit);
		queue->told_of_limit = true;
		return false;
	}
	if (has_backlog(queue)) {
		if (!queue->told_of_backlog)
			tell(queue,
			     "no snapshot (%s), and none until the disk catches up with the "
			     "earlier ones",
			     why);
		queue->told_of_backlog = true;
		return false;
	}
	return true;
}

void ring_queue_add(struct ring_queue *queue, const char *why, uint32_t stream, bool is_final)
{
	if (queue->options->level != RECORD_LEVEL_WRITE)
		return;
	HOLD_LOCK(&queue->lock);
	if (!is_final && !admit(queue, why))
		return;
	queue->taken++;
	struct trail_error *err = append(queue, why, stream);
	if (err) {
		queue->unpinned++;
		tell_of_failure(queue, why, err);
	}
	/* It has its history already. Waiting keeps a caller from piling up more. */
	while (is_final && queue->has_thread && has_backlog(queue))
		pthread_cond_wait(&queue->changed, &queue->lock);
}

struct trail_error *ring_queue_finish(struct ring_queue *queue, struct record_outcome *outcome)
{
	pthread_mutex_lock(&queue->lock);
	queue->finishing = true;
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	if (queue->has_thread)
		pthread_join(queue->thread, NULL);
	else
		write_jobs(queue);

	const struct record_outcome *ours = &queue->outcome;
	outcome->path = ours->path;
	outcome->instructions = ours->instructions;
	outcome->bytes = ours->bytes;
	outcome->gaps = ours->gaps;
	outcome->snapshots = ours->snapshots;
	outcome->written_bytes = ours->written_bytes;
	outcome->write_nanoseconds = ours->write_nanoseconds;
	unsigned failures = queue->failures + queue->unpinned;
	free(queue);
	if (failures)
		return error_new(TRAIL_ERROR_SYSTEM, "%u snapshot%s could not be written", failures,
				 failures == 1 ? "" : "s");
	return NULL;
}

bool ring_queue_has_refused(const struct ring_queue *queue)
{
	return queue->told_of_limit;
}
