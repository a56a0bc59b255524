/* From --stream, --pid, --tid, --from and --to to a selection. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/reader.h"
#include "trail/threads.h"

#define HINT "'backtrail info' lists what it has"

/* What the options ask for. Zero leaves a thing open. */
struct request {
	const char *streams; /* numbers, with commas between */
	uint64_t stream;     /* the first of those, or that of a position */
	uint64_t pid;
	uint64_t tid;
	uint64_t from;
	uint64_t to;
	uint64_t to_stream; /* another than `stream` only for a thread that changed CPUs */
};

/* Takes the next number of a list, and sets `*list` to NULL after the last. Gives 0 for nonsense.
 */
static uint64_t next_listed(const char **list)
{
	char item[24] = "";
	size_t length = strcspn(*list, ",");
	if (length < sizeof(item))
		memcpy(item, *list, length);
	*list = (*list)[length] ? *list + length + 1 : NULL;
	uint64_t number;
	return text_to_number(item, &number) ? number : 0;
}

static bool is_listed(const char *list, uint64_t number)
{
	while (list)
		if (next_listed(&list) == number)
			return true;
	return false;
}

/* Takes STREAM:N, or only N. */
static struct trail_error *parse_position(const struct arguments *arguments, const char *option,
					  bool may_move, uint64_t *stream, uint64_t *index)
{
	const char *text = argument_text(arguments, option);
	if (!text || (text_to_number(text, index) && *index > 0))
		return NULL;

	struct trail_position position;
	struct trail_error *error = trail_position_parse(text, &position);
	if (error)
		return error_wrap(error, "--%s", option);
	if (*stream && *stream != position.stream && !may_move)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--%s %s is not in stream %" PRIu64 "; a range lies in one stream",
				 option, text, *stream);
	*stream = position.stream;
	*index = position.index;
	return NULL;
}

static struct trail_error *parse_request(const struct arguments *arguments, bool may_have_cpus,
					 struct request *request)
{
	request->streams = argument_text(arguments, "stream");
	if (is_listed(request->streams, 0))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--stream takes numbers from 1, as in 2 or 2,5; not '%s'",
				 request->streams);
	const char *rest = request->streams;
	request->stream = rest ? next_listed(&rest) : 0;
	if (rest && (argument_text(arguments, "from") || argument_text(arguments, "to")))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "a range lies in one stream, and --stream names several");
	request->pid = argument_number(arguments, "pid", 0);
	request->tid = argument_number(arguments, "tid", 0);
	struct trail_error *error =
		parse_position(arguments, "from", false, &request->stream, &request->from);
	request->to_stream = request->stream;
	if (!error)
		error = parse_position(arguments, "to", may_have_cpus && !request->streams,
				       &request->to_stream, &request->to);
	if (!request->stream)
		request->stream = request->to_stream;
	if (!error && request->to && request->from > request->to &&
	    request->stream == request->to_stream)
		return error_new(TRAIL_ERROR_ARGUMENT, "--from comes after --to");
	return error;
}

struct trail_error *reader_check_request(const struct arguments *arguments,
					 const struct trail *trail)
{
	return parse_request(arguments, !trail || trail_has_cpus(trail), &(struct request){0});
}

static struct trail_error *explain_no_streams(const struct reader *reader, uint64_t stream,
					      const struct request *request)
{
	const char *kind = request->tid ? "thread" : "process";
	uint64_t id = request->tid ? request->tid : request->pid;
	if (!id)
		return error_new(TRAIL_ERROR_RANGE, "%s has no stream %" PRIu64 "; " HINT,
				 reader->path, stream);
	if (!stream)
		return error_new(TRAIL_ERROR_RANGE, "%s has no %s %" PRIu64 "; " HINT, reader->path,
				 kind, id);
	return error_new(TRAIL_ERROR_RANGE, "%s has no stream %" PRIu64 " in %s %" PRIu64 "; " HINT,
			 reader->path, stream, kind, id);
}

static bool is_wanted_task(const struct request *request, const struct trail_stream *thread)
{
	return (!request->pid || thread->pid == request->pid) &&
	       (!request->tid || thread->tid == request->tid);
}

/* Which threads a CPU has is looked into later. */
static bool may_be_wanted(const struct trail *trail, const struct request *request,
			  const struct trail_stream *stream)
{
	return trail_is_cpu(trail, stream->id) || is_wanted_task(request, stream);
}

static struct trail_error *narrow(const struct trail *trail, uint32_t stream, uint64_t wanted,
				  uint64_t *edge)
{
	if (!wanted)
		return NULL;
	*edge = wanted;
	return trail_position_check(trail, (struct trail_position){stream, wanted});
}

static struct trail_error *select_streams(struct reader *reader, const struct request *request)
{
	const struct trail *trail = reader->trail;
	bool of_views = trail_is_thread_view(trail, (uint32_t)request->stream);
	struct selection *selection = &reader->selection;
	selection->ranges = calloc(trail_stream_count(trail) + trail_thread_count(trail) + 1,
				   sizeof(*selection->ranges));
	if (!selection->ranges)
		return error_no_memory();

	const struct trail_stream *stream;
	for (const char *rest = request->streams; rest;) {
		uint64_t id = next_listed(&rest);
		stream = id <= UINT32_MAX ? trail_stream_find(trail, (uint32_t)id) : NULL;
		if (!stream || !may_be_wanted(trail, request, stream))
			return explain_no_streams(reader, id, request);
		if (trail_is_thread_view(trail, stream->id) != of_views)
			return error_new(TRAIL_ERROR_ARGUMENT,
					 "--stream takes CPUs or threads, but not both");
	}
	for (size_t i = 0; (stream = (of_views ? trail_thread_at : trail_stream_at)(trail, i)); i++)
		if ((!request->stream || stream->id == request->stream ||
		     is_listed(request->streams, stream->id)) &&
		    may_be_wanted(trail, request, stream))
			selection->ranges[selection->count++] =
				(struct selection_range){stream->id, stream->first, stream->end};
	if (selection->count == 0)
		return request->stream || request->pid || request->tid
			       ? explain_no_streams(reader, request->stream, request)
			       : NULL;
	if (selection->count > 1 && (request->from || request->to))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s has several streams, so write positions as STREAM:N",
				 reader->path);

	struct selection_range *range = selection->ranges;
	struct trail_error *error = narrow(trail, range->stream, request->from, &range->from);
	return error ? error : narrow(trail, range->stream, request->to, &range->to);
}

/* Turns a CPU's index into the thread's, if the thread ran there or stopped there. */
static bool find_in_thread(const struct trail *trail, uint32_t thread, uint64_t cpu,
			   uint64_t *index)
{
	const struct thread_segment *segment;
	for (size_t i = 0; *index && (segment = trail_segment_at(trail, thread, i)); i++) {
		if (segment->on_cpu.stream == cpu &&
		    *index - segment->on_cpu.index <= segment->instructions) {
			*index = thread_position_of(segment, *index).index;
			return true;
		}
	}
	return !*index;
}

/* With --tid, or from one CPU to another, a range goes wherever its thread does. */
static struct trail_error *follow_thread(const struct reader *reader, struct request *request)
{
	const struct trail *trail = reader->trail;
	bool moves = request->stream != request->to_stream;
	if (!trail_has_cpus(trail) || request->streams || !request->stream ||
	    !(moves || request->tid))
		return NULL;

	struct trail_position inside = {(uint32_t)request->stream,
					request->from ? request->from : request->to - 1};
	const struct trail_stream *thread =
		trail_stream_find(trail, trail_position_in_thread(trail, inside).stream);
	struct request moved = *request;
	if (thread && trail_is_thread_view(trail, thread->id) && is_wanted_task(request, thread) &&
	    find_in_thread(trail, thread->id, request->stream, &moved.from) &&
	    find_in_thread(trail, thread->id, request->to_stream, &moved.to)) {
		moved.stream = moved.to_stream = thread->id;
		*request = moved;
		return moved.to && moved.from > moved.to
			       ? error_new(TRAIL_ERROR_ARGUMENT, "--from comes after --to")
			       : NULL;
	}
	return moves ? error_new(TRAIL_ERROR_RANGE,
				 "--from and --to are on different CPUs, so they must be in one "
				 "thread, and are not")
		     : NULL;
}

/* Leaves both selections with only the wanted threads. */
static struct trail_error *keep_wanted_tasks(struct reader *reader, const struct request *request)
{
	struct selection *threads = &reader->threads;
	size_t kept = 0;
	for (size_t i = 0; i < threads->count; i++)
		if (is_wanted_task(request,
				   trail_stream_find(reader->trail, threads->ranges[i].stream)))
			threads->ranges[kept++] = threads->ranges[i];
	threads->count = kept;
	selection_release(&reader->selection);
	return kept ? selection_copy(threads, &reader->selection)
		    : explain_no_streams(reader, request->stream, request);
}

struct trail_error *reader_select(struct reader *reader)
{
	selection_release(&reader->selection);
	selection_release(&reader->threads);
	struct request request = {0};
	struct trail_error *error =
		parse_request(reader->arguments, trail_has_cpus(reader->trail), &request);
	reader->narrowed =
		request.stream || request.pid || request.tid || request.from || request.to;
	if (!error)
		error = follow_thread(reader, &request);
	if (!error)
		error = select_streams(reader, &request);
	if (!error)
		error = selection_of_threads(reader->trail, &reader->selection, &reader->threads);
	if (!error && (request.pid || request.tid))
		error = keep_wanted_tasks(reader, &request);
	return error;
}
