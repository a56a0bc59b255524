/* Chrome's trace events, in JSON, with one on each line. */
#include <inttypes.h>

#include "base/json.h"
#include "export/timeline.h"

/* Besides its name. */
#define ITEM_BYTES 62

struct chrome_writer {
	FILE *out;
	bool needs_comma;
};

static void put_text(FILE *out, const char *text)
{
	json_put_string(&(struct json_writer){.out = out}, NULL, text);
}

static void start_event(struct chrome_writer *writer, char phase,
			const struct timeline_thread *thread, const char *name)
{
	fprintf(writer->out, "%s{\"ph\":\"%c\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"name\":",
		writer->needs_comma ? ",\n" : "", phase, thread->pid, thread->tid);
	put_text(writer->out, name);
	writer->needs_comma = true;
}

static void put_name(struct chrome_writer *writer, const struct timeline_thread *thread,
		     const char *kind, const char *name)
{
	if (!name || !*name)
		return;
	start_event(writer, 'M', thread, kind);
	fputs(",\"args\":{\"name\":", writer->out);
	put_text(writer->out, name);
	fputs("}}", writer->out);
}

static void put_thread(void *context, const struct timeline_thread *thread)
{
	put_name(context, thread, "process_name", thread->process_name);
	put_name(context, thread, "thread_name", thread->name);
}

static void put_item(void *context, const struct timeline_item *item)
{
	struct chrome_writer *writer = context;
	static const char letters[] = {
		[TIMELINE_BEGIN] = 'B', [TIMELINE_END] = 'E', [TIMELINE_INSTANT] = 'i'};
	start_event(writer, letters[item->phase], item->thread, item->name);
	fprintf(writer->out, ",\"ts\":%" PRIu64 ".%03" PRIu64, item->time / 1000,
		item->time % 1000);
	/* To speedscope, slices with different arguments are different functions. */
	if (item->phase == TIMELINE_INSTANT) {
		char position[TRAIL_POSITION_TEXT_SIZE];
		fprintf(writer->out, ",\"s\":\"t\",\"args\":{\"position\":\"%s\",\"detail\":",
			trail_position_format(item->position, position));
		put_text(writer->out, item->detail);
		putc('}', writer->out);
	}
	putc('}', writer->out);
}

struct trail_error *export_chrome(struct export_job *job)
{
	struct chrome_writer writer = {.out = job->out};
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n", job->out);
	struct trail_error *err =
		timeline_write(job, &(struct timeline_writer){&writer, put_thread, put_item});
	fputs("\n]}\n", job->out);
	return err;
}

struct trail_error *export_chrome_size(const struct export_job *job, uint64_t *out)
{
	return timeline_measure(job, ITEM_BYTES, true, out);
}
