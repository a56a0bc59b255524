#include "export/cut_samples.h"

#include "analysis/sampled.h"

struct copy {
	struct export_job *job;
	struct cut_code *code;
	struct sample_writer *samples;
	struct trail_error *error;
};

static void need_module(struct copy *copy, struct sample_place place)
{
	if (!copy->error)
		copy->error = cut_code_write_module(copy->code, place.module);
}

static bool copy_sample(void *context, const struct sample *sample)
{
	struct copy *copy = context;
	need_module(copy, sample->place);
	for (uint32_t i = 0; i < sample->caller_count; i++)
		need_module(copy, sample->callers[i]);
	for (uint32_t i = 0; i < sample->branch_count; i++) {
		need_module(copy, sample->branches[i].from);
		need_module(copy, sample->branches[i].to);
	}
	if (!copy->error)
		copy->error = sample_writer_add(copy->samples, sample);
	return !copy->error;
}

static void pass_damage(void *context, struct trail_error *error)
{
	const struct export_job *job = ((struct copy *)context)->job;
	job->damage(job->context, error);
}

static struct trail_error *copy_event(struct copy copy, const struct sample_event *event,
				      const struct selection *threads, struct trail_writer *writer)
{
	struct trail_error *err = sample_writer_create(writer, event, &copy.samples);
	if (err)
		return err;
	sample_writer_lose(copy.samples, event->lost);
	err = sampled_visit(copy.job->trail, threads, event->id, 0,
			    &(struct sample_visitor){&copy, copy_sample, pass_damage});
	if (!err)
		err = copy.error ? copy.error : sample_writer_flush(copy.samples);
	sample_writer_destroy(copy.samples);
	return err;
}

struct trail_error *cut_samples_write(struct export_job *job, struct cut_code *code,
				      struct trail_writer *writer)
{
	AUTO_SELECTION struct selection threads = {0};
	struct sample_event event = {0};
	struct trail_error *err = selection_of_threads(job->trail, job->selection, &threads);
	while (!err && !(err = trail_sample_event(job->trail, event.id, &event)) && event.id)
		err = copy_event((struct copy){job, code, NULL, NULL}, &event, &threads, writer);
	return err;
}
