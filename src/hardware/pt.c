/* Cuts streams into jobs, runs those on threads, and writes their pieces in order.
 *
 * A job that starts after a PSB+ with an address can run before the one ahead of it has ended, from
 * a guess at the state there. When its turn comes, the guess is checked against the real state, and
 * in the rare case that they differ the job runs again. Any other job waits for the real state. */
#include "hardware/pt.h"

#include <sched.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "hardware/pt_errata.h"
#include "hardware/pt_machine.h"
#include "trail/lock.h"

#define JOB_BYTES (1u << 20)
#define JOBS_PER_THREAD 2u
#define THREADS_MAX 256u
#define HEADROOM 32u /* for a state's tail */
#define SEARCH_BYTES 8192u

enum job_status {
	JOB_WAITING,
	JOB_RUNNING,
	JOB_DONE,
	JOB_WRITING,
};

struct job {
	struct job *next;
	struct pt_stream *stream;
	uint64_t number; /* in the stream */
	enum job_status status;
	struct bytes_out buffer;
	size_t start; /* what lies between the headroom and here is only for guessing */
	bool can_guess;
	bool breaks;
	bool is_last;
	char *why;
	struct pt_state guess;
	struct pt_result result;
};

struct pt_stream {
	struct pt_stream *next;
	struct pt_decoder *decoder;
	struct pt_schedule schedule;
	uint32_t cpu;
	struct job *open; /* the feeder's */
	uint64_t submitted;
	struct track_totals totals; /* guarded by the lock */
	uint64_t written; /* this is guarded by the lock, and the rest belong to the next job */
	struct pt_state state;
	struct piece_writer writer;
};

struct worker {
	struct pt_decoder *decoder;
	struct pt_machine *machine;
	pthread_t thread;
	bool is_running;
};

struct pt_decoder {
	struct pt_shared shared;
	struct pt_stream *streams;
	struct worker *workers;
	unsigned worker_count; /* with 1, it is the caller */
	pthread_mutex_t lock;  /* guards all below */
	pthread_cond_t has_work;
	pthread_cond_t has_room;
	struct job *jobs; /* the oldest first */
	unsigned job_count;
	struct job *spare_jobs;
	bool is_closing;
	struct trail_error *failure;
	struct pt_totals totals;
};

static void destroy_jobs(struct job *job)
{
	for (struct job *next; job; job = next) {
		next = job->next;
		bytes_release(&job->buffer);
		piece_release(&job->result.piece);
		free(job->why);
		free(job);
	}
}

static struct trail_error *run_job(struct pt_machine *machine, struct job *job)
{
	struct pt_stream *stream = job->stream;
	uint8_t *bytes = job->buffer.data;
	if (job->can_guess)
		job->guess = pt_machine_guess(machine, &stream->schedule, bytes + HEADROOM,
					      job->start - HEADROOM);
	struct pt_stretch stretch = {
		&stream->schedule, bytes + job->start, job->buffer.size - job->start,
		job->breaks,	   job->why,	       job->is_last};
	return pt_machine_run(machine, job->can_guess ? &job->guess : &stream->state, &stretch,
			      &job->result);
}

static struct trail_error *write_job(struct job *job)
{
	struct pt_stream *stream = job->stream;
	stream->state = job->result.state;
	pt_schedule_drop(&stream->schedule, stream->state.entry);
	return piece_write(&stream->writer, &job->result.piece);
}

static void retire(struct pt_decoder *decoder, struct job *job)
{
	const struct pt_totals *totals = &job->result.totals;
	decoder->totals.bytes += job->buffer.size - job->start;
	decoder->totals.skipped_bytes += totals->skipped_bytes;
	decoder->totals.psbs += totals->psbs;
	decoder->totals.overflows += totals->overflows;
	decoder->totals.addresses += totals->addresses;
	job->stream->totals = job->stream->writer.totals;
	job->stream->written++;

	struct job **link = &decoder->jobs;
	while (*link != job)
		link = &(*link)->next;
	*link = job->next;
	decoder->job_count--;
	job->next = decoder->spare_jobs;
	decoder->spare_jobs = job;
}

/* Writing comes first, since it frees a job. */
static struct job *choose_job(struct pt_decoder *decoder)
{
	struct job *runnable = NULL;
	for (struct job *job = decoder->jobs; job; job = job->next) {
		bool is_next = job->number == job->stream->written;
		if (job->status == JOB_DONE && is_next) {
			if (!job->can_guess ||
			    pt_state_confirms(&job->stream->state, &job->guess, &job->result))
				return job;
			job->status = JOB_WAITING;
			decoder->totals.repeated_jobs++;
		}
		if (job->status == JOB_WAITING && is_next)
			job->can_guess = false;
		if (!runnable && job->status == JOB_WAITING && (is_next || job->can_guess))
			runnable = job;
	}
	return runnable;
}

/* With the lock held, which it drops meanwhile. False if there is nothing to do. */
static bool work_once(struct worker *worker)
{
	struct pt_decoder *decoder = worker->decoder;
	struct job *job = decoder->failure ? NULL : choose_job(decoder);
	if (!job)
		return false;
	bool writes = job->status == JOB_DONE;
	job->status = writes ? JOB_WRITING : JOB_RUNNING;
	if (choose_job(decoder))
		pthread_cond_signal(&decoder->has_work);
	pthread_mutex_unlock(&decoder->lock);
	struct trail_error *err = writes ? write_job(job) : run_job(worker->machine, job);
	pthread_mutex_lock(&decoder->lock);

	if (decoder->failure)
		trail_error_destroy(err);
	else
		decoder->failure = err;
	job->status = JOB_DONE;
	if (writes)
		retire(decoder, job);
	if (writes || err)
		pthread_cond_signal(&decoder->has_room);
	return true;
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct pt_decoder *decoder = worker->decoder;
	HOLD_LOCK(&decoder->lock);
	while (!decoder->is_closing)
		if (!work_once(worker))
			pthread_cond_wait(&decoder->has_work, &decoder->lock);
	return NULL;
}

static unsigned usable_cores(void)
{
	cpu_set_t cores;
	return sched_getaffinity(0, sizeof(cores), &cores) ? 1 : (unsigned)CPU_COUNT(&cores);
}

static struct trail_error *start_workers(struct pt_decoder *decoder, unsigned count)
{
	decoder->workers = calloc(count, sizeof(*decoder->workers));
	if (!decoder->workers)
		return error_no_memory();
	decoder->worker_count = count;
	for (struct worker *worker = decoder->workers; worker < decoder->workers + count;
	     worker++) {
		worker->decoder = decoder;
		struct trail_error *err = pt_machine_create(&decoder->shared, &worker->machine);
		if (err)
			return err;
		int refusal = count > 1 ? pthread_create(&worker->thread, NULL, work, worker) : 0;
		if (refusal)
			return error_system(refusal, "can't start a thread to decode with");
		worker->is_running = count > 1;
	}
	return NULL;
}

struct trail_error *pt_create(struct builder *builder, const struct pt_options *options,
			      struct pt_decoder **out)
{
	AUTO_PT struct pt_decoder *decoder = calloc(1, sizeof(*decoder));
	if (!decoder)
		return error_no_memory();
	decoder->shared.builder = builder;
	decoder->shared.options = *options;
	decoder->shared.options.job_bytes = options->job_bytes ? options->job_bytes : JOB_BYTES;
	decoder->shared.errata = pt_errata_of(&options->processor);
	pthread_mutex_init(&decoder->lock, NULL);
	pthread_cond_init(&decoder->has_work, NULL);
	pthread_cond_init(&decoder->has_room, NULL);
	unsigned threads = options->threads ? options->threads : usable_cores();
	struct trail_error *err = start_workers(decoder, MIN(threads, THREADS_MAX));
	if (!err)
		*out = TAKE(decoder);
	return err;
}

void pt_destroy(struct pt_decoder *decoder)
{
	if (!decoder)
		return;
	pthread_mutex_lock(&decoder->lock);
	decoder->is_closing = true;
	pthread_cond_broadcast(&decoder->has_work);
	pthread_mutex_unlock(&decoder->lock);
	for (unsigned i = 0; i < decoder->worker_count; i++) {
		if (decoder->workers[i].is_running)
			pthread_join(decoder->workers[i].thread, NULL);
		pt_machine_destroy(decoder->workers[i].machine);
	}
	for (struct pt_stream *stream = decoder->streams, *next; stream; stream = next) {
		next = stream->next;
		destroy_jobs(stream->open);
		pt_schedule_release(&stream->schedule);
		piece_writer_release(&stream->writer);
		free(stream);
	}
	destroy_jobs(decoder->jobs);
	destroy_jobs(decoder->spare_jobs);
	trail_error_destroy(decoder->failure);
	pthread_cond_destroy(&decoder->has_work);
	pthread_cond_destroy(&decoder->has_room);
	pthread_mutex_destroy(&decoder->lock);
	free(decoder->workers);
	free(decoder);
}

struct trail_error *pt_add_stream(struct pt_decoder *decoder, uint32_t number,
				  const struct task *task, struct pt_stream **out)
{
	struct pt_stream *stream = malloc(sizeof(*stream));
	if (!stream)
		return error_no_memory();
	*stream = (struct pt_stream){
		.next = decoder->streams,
		.decoder = decoder,
		.cpu = task->cpu,
		.state = pt_state_initial(&decoder->shared, task),
		.writer = {.builder = decoder->shared.builder, .stream = number},
	};
	pt_schedule_init(&stream->schedule, task);
	*out = decoder->streams = stream;
	return NULL;
}

struct trail_error *pt_switch(struct pt_stream *stream, uint64_t time, const struct task *task)
{
	struct pt_entry entry = {.time = time, .is_switch = true, .task = *task};
	if (!task->cpu)
		entry.task.cpu = stream->cpu;
	return pt_schedule_add(&stream->schedule, entry);
}

struct trail_error *pt_event(struct pt_stream *stream, const struct trail_event *event)
{
	return pt_schedule_add(&stream->schedule,
			       (struct pt_entry){.time = event->time, .event = *event});
}

/* Returns once at most that many jobs are unwritten. */
static struct trail_error *wait_for_jobs(struct pt_decoder *decoder, unsigned most)
{
	HOLD_LOCK(&decoder->lock);
	while (decoder->worker_count == 1 && work_once(decoder->workers))
		continue;
	while (decoder->job_count > most && !decoder->failure)
		pthread_cond_wait(&decoder->has_room, &decoder->lock);
	return decoder->failure ? error_copy(decoder->failure) : NULL;
}

/* NULL if memory ran out. */
static struct job *new_job(struct pt_stream *stream)
{
	struct pt_decoder *decoder = stream->decoder;
	HOLD_LOCK(&decoder->lock);
	struct job *job = decoder->spare_jobs ? decoder->spare_jobs : calloc(1, sizeof(*job));
	if (!job)
		return NULL;
	decoder->spare_jobs = job->next;
	free(job->why);
	*job = (struct job){.stream = stream,
			    .buffer = job->buffer,
			    .start = HEADROOM,
			    .result.piece = job->result.piece};
	job->buffer.size = 0;
	put_bytes(&job->buffer, (uint8_t[HEADROOM]){0}, HEADROOM);
	return job;
}

static struct trail_error *open_job(struct pt_stream *stream)
{
	if (!stream->open)
		stream->open = new_job(stream);
	return stream->open && !stream->open->buffer.failed ? NULL : error_no_memory();
}

static struct trail_error *submit(struct pt_stream *stream, struct job *successor)
{
	struct pt_decoder *decoder = stream->decoder;
	struct job *job = stream->open;
	stream->open = successor;
	job->number = stream->submitted++;
	pthread_mutex_lock(&decoder->lock);
	struct job **link = &decoder->jobs;
	while (*link)
		link = &(*link)->next;
	*link = job;
	decoder->job_count++;
	pthread_cond_signal(&decoder->has_work);
	pthread_mutex_unlock(&decoder->lock);
	return wait_for_jobs(decoder, JOBS_PER_THREAD * decoder->worker_count);
}

/* Finds the end of the job's last PSB+ that can be guessed from, and the PSB before that one. */
static bool find_seam(const struct job *job, unsigned errata, size_t *warm_up, size_t *seam)
{
	const uint8_t *bytes = job->buffer.data;
	const uint8_t *end = bytes + job->buffer.size;
	size_t size = job->buffer.size - job->start;
	bool found = false;
	for (size_t reach = MIN(SEARCH_BYTES, size);; reach = MIN(4 * reach, size)) {
		const uint8_t *previous = NULL;
		const uint8_t *psb = pt_find_psb(end - reach, reach);
		bool is_warm = false;
		for (; psb; previous = psb, psb = pt_find_psb(psb + 2, (size_t)(end - psb) - 2)) {
			struct pt_header header;
			if (!pt_read_header(psb, (size_t)(end - psb), errata, &header) ||
			    !header.has_address || !header.has_mode)
				continue;
			*warm_up = (size_t)((previous ? previous : psb) - bytes);
			*seam = (size_t)(psb - bytes) + header.size;
			is_warm = previous;
			found = true;
		}
		if (is_warm || reach == size)
			return found;
	}
}

static struct trail_error *submit_full(struct pt_stream *stream)
{
	struct job *job = stream->open;
	size_t warm_up = 0;
	size_t seam = 0;
	if (stream->decoder->worker_count == 1 ||
	    !find_seam(job, stream->decoder->shared.errata, &warm_up, &seam))
		return submit(stream, NULL);
	struct job *successor = new_job(stream);
	if (!successor)
		return error_no_memory();
	put_bytes(&successor->buffer, job->buffer.data + warm_up, job->buffer.size - warm_up);
	successor->start += seam - warm_up;
	successor->can_guess = true;
	job->buffer.size = seam;
	return submit(stream, successor);
}

struct trail_error *pt_feed(struct pt_stream *stream, const void *bytes, size_t size)
{
	size_t job_bytes = stream->decoder->shared.options.job_bytes;
	struct trail_error *err = NULL;
	for (const uint8_t *next = bytes; size && !err && !(err = open_job(stream));) {
		struct job *job = stream->open;
		size_t taken = MIN(size, job_bytes - MIN(job_bytes, job->buffer.size - job->start));
		put_bytes(&job->buffer, next, taken);
		next += taken;
		size -= taken;
		if (job->buffer.failed)
			err = error_no_memory();
		else if (job->buffer.size - job->start >= job_bytes)
			err = submit_full(stream);
	}
	return err;
}

struct trail_error *pt_break(struct pt_stream *stream, const char *why)
{
	struct trail_error *err = open_job(stream);
	if (err)
		return err;
	if (why && !(stream->open->why = strdup(why)))
		return error_no_memory();
	stream->open->breaks = true;
	return submit(stream, NULL);
}

struct trail_error *pt_flush(struct pt_decoder *decoder)
{
	struct trail_error *err = wait_for_jobs(decoder, UINT32_MAX);
	for (struct pt_stream *stream = decoder->streams; stream && !err; stream = stream->next)
		if (stream->open && !(err = open_job(stream)))
			err = submit(stream, NULL);
	return err;
}

struct trail_error *pt_finish(struct pt_decoder *decoder, struct pt_totals *out)
{
	struct trail_error *err = NULL;
	for (struct pt_stream *stream = decoder->streams; stream && !err; stream = stream->next) {
		if (!(err = open_job(stream))) {
			stream->open->is_last = true;
			err = submit(stream, NULL);
		}
	}
	if (!err)
		err = wait_for_jobs(decoder, 0);
	HOLD_LOCK(&decoder->lock);
	*out = decoder->totals;
	for (struct pt_stream *stream = decoder->streams; stream; stream = stream->next) {
		out->track.instructions += stream->totals.instructions;
		out->track.lost_gaps += stream->totals.lost_gaps;
		out->track.missing_code_gaps += stream->totals.missing_code_gaps;
	}
	return err;
}
