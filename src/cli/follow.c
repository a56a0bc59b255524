#include "cli/follow.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cleanup.h"
#include "cli/interrupt.h"
#include "cli/terminal.h"
#include "trail/growth.h"
#include "trail/search.h"
#include "trail/threads.h"

#define TICK_NANOSECONDS 5000000
#define TICKS_PER_SECOND (1000000000 / TICK_NANOSECONDS)

/* A chunk of flow is written before its events, so a stream's newest waits this long for them. */
#define SETTLING_TICKS 3

/* How long a file may be missing, or have no writer, before nothing more is expected. */
#define PATIENCE_TICKS (3 * TICKS_PER_SECOND)

/* What has been told of one stored stream. */
struct progress {
	uint32_t stream;
	uint64_t told; /* up to this position */
	uint64_t told_events;
	struct stream_growth seen;
	uint64_t seen_at; /* the tick when that last changed */
};

struct follower {
	struct growth growth;
	struct bytes_out streams; /* struct progress, by ascending stream */
	struct bytes_out tids;	  /* uint32_t, of the threads that `growth.stacks` knows */
	uint64_t tick;
	bool is_unsettled;
	bool only_events;
};

static void wait_a_tick(void)
{
	nanosleep(&(struct timespec){0, TICK_NANOSECONDS}, NULL);
}

/* A read lease is refused while anyone has the file open for writing. Where leases are refused
 * outright, there may be a writer. */
static bool may_have_writer(const char *path)
{
	AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (descriptor < 0)
		return false;
	/* A writer that comes during the lease sends this signal, which does nothing, not SIGIO. */
	return fcntl(descriptor, F_SETSIG, SIGURG) != 0 ||
	       fcntl(descriptor, F_SETLEASE, F_RDLCK) != 0;
}

void follow_await_file(const char *path)
{
	for (unsigned idle = 0; idle < PATIENCE_TICKS;
	     idle = may_have_writer(path) ? 0 : idle + 1) {
		struct stat status;
		if (stat(path, &status) != 0 ? errno != ENOENT
					     : !S_ISREG(status.st_mode) || trail_has_header(path))
			return;
		wait_a_tick();
	}
}

/* Adds the stream if it is new. NULL if out of memory. */
static struct progress *progress_of(struct follower *follower, const struct trail_stream *stream)
{
	if (!bytes_room(&follower->streams, sizeof(struct progress)))
		return NULL;
	struct progress *all = (void *)follower->streams.data;
	size_t count = follower->streams.size / sizeof(*all);
	size_t at = COUNT_LEADING(count, all[i].stream < stream->id);
	if (at == count || all[at].stream != stream->id) {
		memmove(all + at + 1, all + at, (count - at) * sizeof(*all));
		all[at] = (struct progress){stream->id, .told = stream->first};
		follower->streams.size += sizeof(*all);
	}
	return &all[at];
}

/* False if the stream has nothing new that has settled. */
static bool advance(struct follower *follower, const struct trail_stream *stream,
		    struct progress *progress, struct selection_range *out)
{
	struct stream_growth now = trail_stream_growth(follower->growth.reader->trail, stream->id);
	if (now.end != progress->seen.end || now.events != progress->seen.events)
		progress->seen_at = follower->tick;
	progress->seen = now;

	bool is_quiet = follower->growth.is_last || follower->growth.is_first ||
			follower->tick - progress->seen_at >= SETTLING_TICKS;
	*out = (struct selection_range){stream->id, progress->told,
					MAX(progress->told, is_quiet ? now.end : now.settled)};
	follower->is_unsettled |= out->to < now.end;
	bool has_events = out->to == now.end && now.events != progress->told_events;
	if (has_events)
		progress->told_events = now.events;
	progress->told = out->to;
	return out->from < out->to || has_events;
}

/* However late events come after their flow, none lies before what had settled. */
static bool advance_events(const struct trail *trail, struct progress *progress,
			   struct selection_range *out)
{
	struct stream_growth now = trail_stream_growth(trail, progress->stream);
	if (now.events == progress->told_events)
		return false;
	*out = (struct selection_range){progress->stream, progress->told, now.end};
	progress->told = MAX(progress->told, MIN(now.settled, now.end));
	progress->told_events = now.events;
	return true;
}

static struct trail_error *find_arrivals(struct follower *follower, struct selection *out)
{
	const struct trail *trail = follower->growth.reader->trail;
	out->ranges = calloc(trail_stream_count(trail) + 1, sizeof(*out->ranges));
	follower->is_unsettled = false;
	const struct trail_stream *stream;
	for (size_t i = 0; out->ranges && (stream = trail_stream_at(trail, i)); i++) {
		struct progress *progress = progress_of(follower, stream);
		if (!progress)
			return error_no_memory();
		struct selection_range *range = &out->ranges[out->count];
		out->count += follower->only_events ? advance_events(trail, progress, range)
						    : advance(follower, stream, progress, range);
	}
	return out->ranges ? NULL : error_no_memory();
}

/* A CPU whose trace comes late can bring threads that take the numbers of others. */
static bool were_threads_renumbered(struct follower *follower)
{
	const struct trail *trail = follower->growth.reader->trail;
	const uint32_t *tids = (const void *)follower->tids.data;
	bool were = false;
	for (size_t i = 0; i < follower->tids.size / sizeof(*tids); i++)
		were |= !trail_thread_at(trail, i) || trail_thread_at(trail, i)->tid != tids[i];
	follower->tids.size = 0;
	for (size_t i = 0; trail_has_cpus(trail) && i < trail_thread_count(trail); i++)
		put_bytes(&follower->tids, &trail_thread_at(trail, i)->tid, sizeof(*tids));
	return were || follower->tids.failed;
}

static struct trail_error *prepare_stacks(struct follower *follower,
					  const struct selection *threads)
{
	struct growth *growth = &follower->growth;
	if (were_threads_renumbered(follower))
		stacks_destroy(TAKE(growth->stacks));
	if (!growth->stacks)
		return stacks_create(growth->reader->trail, growth->reader->symbols, NULL,
				     &growth->stacks);
	for (size_t i = 0; i < threads->count; i++)
		stacks_forget_after(growth->stacks,
				    (struct trail_position){threads->ranges[i].stream,
							    threads->ranges[i].from});
	return NULL;
}

/* What was asked for may not have arrived yet. */
static struct trail_error *select_so_far(struct growth *growth)
{
	struct trail_error *err = reader_select(growth->reader);
	if (!err || growth->is_last || trail_error_code(err) != TRAIL_ERROR_RANGE)
		return err;
	trail_error_destroy(err);
	selection_release(&growth->reader->selection);
	selection_release(&growth->reader->threads);
	return NULL;
}

static struct trail_error *select_told(struct follower *follower)
{
	const struct reader *reader = follower->growth.reader;
	const struct progress *all = (const void *)follower->streams.data;
	size_t count = follower->streams.size / sizeof(*all);
	AUTO_SELECTION struct selection told = {calloc(count + 1, sizeof(*told.ranges)), count};
	AUTO_SELECTION struct selection threads = {0};
	if (!told.ranges)
		return error_no_memory();
	for (size_t i = 0; i < count; i++)
		told.ranges[i] = (struct selection_range){
			all[i].stream, trail_stream_find(reader->trail, all[i].stream)->first,
			all[i].told};
	struct trail_error *err = selection_of_threads(reader->trail, &told, &threads);
	return err ? err
		   : selection_intersect(&threads, &reader->threads,
					 &follower->growth.told_threads);
}

static struct trail_error *tell(struct follower *follower, follow_fn *take, void *context)
{
	struct growth *growth = &follower->growth;
	const struct reader *reader = growth->reader;
	AUTO_SELECTION struct selection arrived = {0};
	AUTO_SELECTION struct selection threads = {0};
	struct trail_error *err = select_so_far(growth);
	err = err ? err : find_arrivals(follower, &arrived);
	err = err ? err : selection_of_threads(reader->trail, &arrived, &threads);
	err = err ? err : prepare_stacks(follower, &threads);
	err = err ? err : selection_intersect(&threads, &reader->threads, &growth->fresh_threads);
	if (!err && growth->has_new_symbols)
		err = select_told(follower);
	bool of_views = reader->selection.count &&
			trail_is_thread_view(reader->trail, reader->selection.ranges->stream);
	if (!err)
		err = selection_intersect(of_views ? &threads : &arrived, &reader->selection,
					  &growth->fresh);
	growth->wants_another = false;
	err = err ? err : take(context, growth);
	selection_release(&growth->fresh);
	selection_release(&growth->told_threads);
	selection_release(&growth->fresh_threads);
	growth->is_first = growth->has_new_symbols = false;
	fflush(stdout);
	return err ? err : stacks_let_go(growth->stacks);
}

static struct trail_error *refresh(struct growth *growth, bool *grew)
{
	struct reader *reader = growth->reader;
	size_t described = trail_description_count(reader->trail);
	struct trail_error *err = trail_refresh(reader->trail, grew);
	if (err || described == trail_description_count(reader->trail))
		return err;
	stacks_destroy(TAKE(growth->stacks));
	growth->has_new_symbols = true;
	return reader_renew_symbols(reader);
}

static struct trail_error *await_growth(struct follower *follower)
{
	struct growth *growth = &follower->growth;
	const struct reader *reader = growth->reader;
	for (unsigned quiet = 1;; quiet++) {
		wait_a_tick();
		follower->tick++;
		bool grew = false;
		struct trail_error *err = refresh(growth, &grew);
		bool is_deserted =
			!grew && quiet % PATIENCE_TICKS == 0 && !may_have_writer(reader->path);
		growth->is_last =
			!trail_may_grow(reader->trail) || *interrupt_flag() || is_deserted;
		if (err || grew || growth->is_last || follower->is_unsettled ||
		    growth->wants_another)
			return err;
	}
}

static struct trail_error *run(struct reader *reader, bool only_events, follow_fn *take,
			       void *context)
{
	struct follower follower = {
		.growth = {reader, .is_first = true, .is_last = !trail_may_grow(reader->trail)},
		.only_events = only_events,
	};
	interrupt_catch();
	struct trail_error *err = tell(&follower, take, context);
	while (!err && !follower.growth.is_last && !ferror(stdout))
		if (!(err = await_growth(&follower)))
			err = tell(&follower, take, context);
	if (!err && !*interrupt_flag())
		reader_report_problems(reader);
	stacks_destroy(follower.growth.stacks);
	bytes_release(&follower.streams);
	bytes_release(&follower.tids);
	return err;
}

struct trail_error *follow_run(struct reader *reader, follow_fn *take, void *context)
{
	return run(reader, false, take, context);
}

struct trail_error *follow_run_events(struct reader *reader, follow_fn *take, void *context)
{
	return run(reader, true, take, context);
}

/* The position of a stream's latest event. */
struct echo {
	uint64_t index;
	uint64_t shown; /* events there, in all growths */
	uint64_t met;	/* in this one */
};

bool follow_is_echo(struct follow_echoes *echoes, struct trail_position event)
{
	struct pair key = {event.stream, 0};
	uint32_t number = pair_map_get(&echoes->by_stream, key);
	if (!number) {
		put_bytes(&echoes->latest, &(struct echo){0}, sizeof(struct echo));
		number = (uint32_t)(echoes->latest.size / sizeof(struct echo));
		if (echoes->latest.failed || !pair_map_add(&echoes->by_stream, key, number))
			return false;
	}
	struct echo *echo = (struct echo *)echoes->latest.data + number - 1;
	if (echo->index != event.index)
		*echo = (struct echo){.index = event.index};
	if (++echo->met <= echo->shown)
		return true;
	echo->shown = echo->met;
	return false;
}

void follow_echoes_rewind(struct follow_echoes *echoes)
{
	struct echo *all = (void *)echoes->latest.data;
	for (size_t i = 0; i < echoes->latest.size / sizeof(*all); i++)
		all[i].met = 0;
}

void follow_echoes_release(struct follow_echoes *echoes)
{
	pair_map_release(&echoes->by_stream);
	bytes_release(&echoes->latest);
}
