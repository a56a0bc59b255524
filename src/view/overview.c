/* What the page needs before it can draw: the tracks, the functions' names, and any crash. */
#include <sys/param.h>

#include "isa/linux.h"
#include "trail/threads.h"
#include "view/tracks.h"

#define CRASH_FRAMES_MAX 64u

/* Past this many in a thread, the page gives the thread's own positions, not the CPUs'. */
#define SEGMENTS_MAX 100000u

static void put_segments(const struct trail *trail, uint32_t stream, struct json_writer *json)
{
	bool listed = trail_is_thread_view(trail, stream) &&
		      !trail_segment_at(trail, stream, SEGMENTS_MAX);
	const struct thread_segment *segment;
	json_open_array(json, "segments");
	for (size_t i = 0; listed && (segment = trail_segment_at(trail, stream, i)); i++) {
		if (!segment->instructions)
			continue;
		json_open_array(json, NULL);
		json_put_unsigned(json, NULL, segment->in_thread.index);
		json_put_unsigned(json, NULL, segment->on_cpu.stream);
		json_put_unsigned(json, NULL, segment->on_cpu.index);
		json_put_unsigned(json, NULL, segment->instructions);
		json_close_array(json);
	}
	json_close_array(json);
}

static void put_track(const struct view *view, const struct view_track *track,
		      struct json_writer *json)
{
	unsigned depth = 0;
	for (size_t i = 0; i < track->calls.count; i++)
		depth = MAX(depth, track->calls.items[i].depth + 1u);
	json_open_object(json, NULL);
	json_put_unsigned(json, "stream", track->range.stream);
	json_put_unsigned(json, "pid", track->pid);
	json_put_unsigned(json, "tid", track->tid);
	json_put_string(json, "name", track->name);
	json_put_unsigned(json, "from", track->range.from);
	json_put_unsigned(json, "to", track->range.to);
	json_put_unsigned(json, "start", track->start_time);
	json_put_unsigned(json, "end", track->end_time);
	json_put_unsigned(json, "depth", depth);
	put_segments(view->source.trail, view->is_sampled ? 0 : track->range.stream, json);
	json_close_object(json);
}

static void put_crash_stack(const struct view *view, const struct call_stack *stack,
			    struct json_writer *json)
{
	json_open_array(json, "stack");
	for (size_t i = 0; i < MIN(stack->depth, CRASH_FRAMES_MAX); i++) {
		struct stack_place place = crash_frame_place(stack, i);
		const char *file = NULL;
		uint32_t line = 0;
		symbols_line(view->source.symbols, place.module, place.offset, &file, &line);
		json_open_object(json, NULL);
		json_put_unsigned(json, "id", stack->frames[i].function->id);
		json_put_unsigned(json, "offset", place.offset);
		json_put_string(json, "file", file);
		json_put_unsigned(json, "line", line);
		json_close_object(json);
	}
	json_close_array(json);
}

static void put_crash(const struct view *view, struct json_writer *json)
{
	const struct crash *crash = &view->crash;
	if (!crash->stream) {
		json_put_null(json, "crash");
		return;
	}
	struct trail_position at = trail_position_in_thread(view->source.trail, crash->position);
	struct trail_position cause = crash->cause.position;
	json_open_object(json, "crash");
	json_put_unsigned(json, "stream", at.stream);
	json_put_unsigned(json, "at", at.index);
	json_put_string(json, "signal", linux_signal_name(crash->signal));
	json_put_string(json, "reason",
			crash->event ? linux_signal_cause(crash->signal, crash->event->signal.code)
				     : NULL);
	json_put_string(json, "transfer",
			cause.stream ? crash_transfer_name(crash->cause.transfer) : NULL);
	json_put_unsigned(json, "cause",
			  cause.stream ? trail_position_in_thread(view->source.trail, cause).index
				       : 0);
	put_crash_stack(view, &crash->stack, json);
	json_close_object(json);
}

struct trail_error *view_put_overview(struct view *view, struct json_writer *json)
{
	const struct trail_info *info = trail_info(view->source.trail);
	struct symbols *symbols = view->source.symbols;
	json_open_object(json, NULL);
	json_put_string(json, "path", info->path);
	json_open_array(json, "command");
	for (const char *const *word = info->command; *word; word++)
		json_put_string(json, NULL, *word);
	json_close_array(json);
	json_put_string(json, "sampled", view->is_sampled ? view->sample_event.name : NULL);
	json_put_bool(json, "timed", info->parts & TRAIL_PART_TIME);
	json_put_bool(json, "measured", trail_has_timing(view->source.trail));
	json_put_bool(json, "complete", info->complete);
	json_put_bool(json, "damaged", view->is_damaged);
	json_put_unsigned(json, "depthLimit", view->is_too_deep ? VIEW_DEPTH_MAX : 0);
	put_crash(view, json);

	json_open_array(json, "tracks");
	for (size_t i = 0; i < view->track_count; i++)
		put_track(view, &view->tracks[i], json);
	json_close_array(json);

	json_open_array(json, "functions");
	for (uint32_t id = 0; id < view->function_count; id++) {
		const struct symbol_function *function = symbols_function_by_id(symbols, id);
		json_open_array(json, NULL);
		json_put_string(json, NULL, function->name);
		json_put_string(json, NULL, symbols_module_name(symbols, function->module));
		json_close_array(json);
	}
	json_close_array(json);
	json_close_object(json);
	return NULL;
}
