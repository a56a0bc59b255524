#include "base/text.h"
#include "cli/event_view.h"
#include "cli/info_view.h"
#include "cli/sample_view.h"
#include "isa/isa.h"
#include "trail/threads.h"

static bool is_detached(const struct trail_event *parting)
{
	return parting && parting->gap.reason == TRAIL_GAP_FILTERED;
}

/* A CPU goes by the thread that had the longest turn on it; a thread by itself. */
static const struct trail_stream *namesake(const struct trail *trail,
					   const struct trail_stream *stream)
{
	static const struct trail_stream nobody = {.name = ""};
	const struct thread_segment *segment, *longest = NULL;
	if (!trail_is_cpu(trail, stream->id))
		return stream;
	for (size_t i = 0; (segment = trail_segment_at(trail, stream->id, i)); i++) {
		if (segment->in_thread.stream &&
		    segment->instructions > (longest ? longest->instructions : 0))
			longest = segment;
	}
	return longest ? trail_stream_find(trail, longest->in_thread.stream) : &nobody;
}

static void put_stream(struct json_writer *json, const struct trail *trail,
		       const struct trail_stream *stream, uint64_t instructions)
{
	const struct trail_stream *thread = namesake(trail, stream);
	json_open_object(json, NULL);
	json_put_unsigned(json, "id", stream->id);
	if (trail_is_cpu(trail, stream->id))
		json_put_unsigned(json, "cpu", trail_cpu_number(trail, stream->id));
	json_put_unsigned(json, "pid", thread->pid);
	json_put_unsigned(json, "tid", thread->tid);
	json_put_string(json, "name", thread->name);
	json_put_unsigned(json, "instructions", instructions);
	json_put_position(
		json, "first",
		trail_position_on_cpu(trail, (struct trail_position){stream->id, stream->first}));
	json_put_position(
		json, "end",
		trail_position_on_cpu(trail, (struct trail_position){stream->id, stream->end}));
	json_put_string(json, "origin", event_origin_name(stream->origin));
	if (stream->parent.stream)
		json_put_position(json, "parent", trail_position_on_cpu(trail, stream->parent));
	json_close_object(json);
}

static void put_streams(struct json_writer *json, const struct reader *reader,
			const struct summary *summary)
{
	const struct trail *trail = reader->trail;
	json_open_array(json, "streams");
	if (trail_has_cpus(trail)) {
		const struct trail_stream *cpu;
		for (size_t i = 0; (cpu = trail_stream_at(trail, i)); i++) {
			uint64_t instructions = info_cpu_instructions(reader, cpu->id);
			if (instructions || !reader->narrowed)
				put_stream(json, trail, cpu, instructions);
		}
		json_close_array(json);
		json_open_array(json, "threads");
	}
	for (size_t i = 0; i < summary->thread_count; i++)
		put_stream(json, trail, summary->threads[i].stream,
			   summary->threads[i].instructions);
	json_close_array(json);
}

static void put_processes(struct json_writer *json, const struct summary *summary)
{
	json_open_array(json, "processes");
	for (size_t i = 0; i < summary->process_count; i++) {
		const struct summary_process *process = &summary->processes[i];
		json_open_object(json, NULL);
		json_put_unsigned(json, "pid", process->threads->stream->pid);
		if (process->parent)
			json_put_unsigned(json, "parent", process->parent->threads->stream->pid);
		json_put_string(json, "name", process->threads->stream->name);
		json_put_string(json, "program", process->program);
		json_put_unsigned(json, "instructions", process->instructions);
		event_put_exit(json, "exit", process->exit);
		json_put_bool(json, "detached", is_detached(process->parting));
		json_open_array(json, "streams");
		for (const struct summary_thread *thread = process->threads; thread;
		     thread = thread->next)
			json_put_unsigned(json, NULL, thread->stream->id);
		json_close_array(json);
		json_close_object(json);
	}
	json_close_array(json);
}

static void put_gaps(struct json_writer *json, const struct reader *reader)
{
	json_open_array(json, "gap_list");
	for (size_t i = 0; i < reader->selection.count; i++) {
		const struct trail_event *gap;
		size_t cursor = 0;
		while ((gap = summary_next_gap(reader->trail, reader->selection.ranges[i],
					       &cursor))) {
			json_open_object(json, NULL);
			json_put_position(json, "position",
					  trail_position_on_cpu(reader->trail, gap->position));
			event_put(json, gap, NULL);
			json_close_object(json);
		}
	}
	json_close_array(json);
}

static void put_modules(struct json_writer *json, const struct trail *trail)
{
	json_open_array(json, "modules");
	const struct trail_module *module;
	for (size_t i = 0; (module = trail_module_at(trail, i)); i++) {
		char id[2 * TRAIL_BUILD_ID_MAX + 1];
		text_to_hex(module->build_id, module->build_id_size, id);
		json_open_object(json, NULL);
		json_put_string(json, "path", module->path);
		json_put_string(json, "build_id", *id ? id : NULL);
		json_close_object(json);
	}
	json_close_array(json);
}

struct trail_error *info_print_json(struct reader *reader, const struct summary *summary,
				    const struct crash_report *crash)
{
	const struct trail_info *info = trail_info(reader->trail);
	struct json_writer json = {.out = stdout};
	json_open_object(&json, NULL);
	json_put_string(&json, "path", reader->path);
	json_open_array(&json, "command");
	for (const char *const *word = info->command; *word; word++)
		json_put_string(&json, NULL, *word);
	json_close_array(&json);
	json_put_string(&json, "source", info->source);
	json_put_string(&json, "isa", isa_name(info->isa));
	if (info->started)
		json_put_unsigned(&json, "started", info->started / 1000000000);
	if (info->parts & TRAIL_PART_TIME)
		json_put_unsigned(&json, "duration", info->duration);
	json_put_unsigned(&json, "instructions", summary->instructions);
	json_put_unsigned(&json, "bytes", info->bytes);
	json_put_bool(&json, "complete", info->complete);
	json_put_bool(&json, "damaged", reader->damaged);
	json_put_unsigned(&json, "gaps", summary->gaps);
	json_put_unsigned(&json, "module_gaps", summary->passages);
	event_put_exit(&json, "exit", info->exit);
	json_put_bool(&json, "detached", is_detached(summary->parting));
	crash_report_put(&json, crash);
	put_streams(&json, reader, summary);
	put_processes(&json, summary);
	put_gaps(&json, reader);
	put_modules(&json, reader->trail);
	struct trail_error *error = samples_put_summary(&json, reader);
	json_close_object(&json);
	return error;
}
