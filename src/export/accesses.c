#include <inttypes.h>

#include "export/data_traces.h"

#define PROGRESS_STEP 65536

struct counted_visitor {
	struct export_job *job;
	data_visitor *visit;
	void *context;
};

static struct trail_error *count_and_visit(void *context, const struct executed *executed)
{
	const struct counted_visitor *visitor = context;
	struct export_job *job = visitor->job;
	if (++job->instructions % PROGRESS_STEP == 0) {
		job->progress(PROGRESS_STEP);
		if (ferror(job->out))
			return error_new(TRAIL_ERROR_CANCELLED, "the output failed");
	}
	return visitor->visit(visitor->context, executed);
}

struct trail_error *export_walk_data(struct export_job *job, data_visitor *visit, void *context)
{
	struct counted_visitor visitor = {job, visit, context};
	struct data_walk *walk = NULL;
	struct trail_error *err = data_walk_create(job->trail, &walk);
	for (size_t i = 0; !err && i < job->selection->count; i++)
		err = data_walk_range(walk, job->selection->ranges[i], count_and_visit, &visitor);
	data_walk_destroy(walk);
	if (!ferror(job->out))
		return err;
	trail_error_destroy(err);
	return NULL;
}

static struct trail_error *write_lines(void *out, const struct executed *executed)
{
	for (const struct data_access *access = executed->accesses;
	     access < executed->accesses + executed->access_count; access++)
		fprintf(out, "%" PRIu32 ":%" PRIu64 " 0x%" PRIx64 " %c 0x%" PRIx64 " %" PRIu64 "\n",
			executed->position.stream, executed->position.index, executed->address,
			access->is_write ? 'W' : 'R', access->address, access->size);
	return NULL;
}

struct trail_error *export_accesses(struct export_job *job)
{
	return export_walk_data(job, write_lines, job->out);
}
