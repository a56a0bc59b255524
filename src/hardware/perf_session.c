#include "hardware/perf_session.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "hardware/perf_order.h"
#include "hardware/perf_samples.h"
#include "hardware/perf_trace.h"

/* In the middle of a round, silence more likely means that the source has lost its CPU. */
#define MID_ROUND_MILLISECONDS 1000
#define NO_ROUND_MILLISECONDS 40

struct perf_session {
	struct perf_world world;
	struct perf_order order;
	uint64_t settled;	      /* the latest time before the round that is being read */
	struct perf_trace *trace;     /* NULL if there is none */
	struct perf_samples *samples; /* set once the trail has begun */
	bool has_failed_to_begin;     /* unless it has */
	bool has_had_round;
	bool is_in_round;
	uint64_t lost_records;
	bool has_warned_of_trace;
	bool has_text_pokes;
	bool was_throttled;
	bool was_cut;
	bool has_exit;
	int exit_status;
};

struct trail_error *perf_session_create(struct import *import, struct perf_facts *facts,
					const struct perf_session_setup *setup,
					struct perf_session **out)
{
	struct perf_session *session = calloc(1, sizeof(*session));
	if (!session)
		return error_no_memory();
	session->world = (struct perf_world){import, facts, .setup = *setup};
	*out = session;
	return NULL;
}

void perf_session_destroy(struct perf_session *session)
{
	if (!session)
		return;
	perf_trace_destroy(session->trace);
	perf_samples_destroy(session->samples);
	perf_tasks_destroy(session->world.tasks);
	perf_images_destroy(session->world.images);
	hardware_builder_destroy(session->world.builder);
	resumptions_release(&session->world.resumptions);
	perf_order_release(&session->order);
	free(session);
}

static bool has_sampled_event(const struct perf_session *session)
{
	const struct perf_facts *facts = session->world.facts;
	for (size_t i = 0; i < facts->event_count; i++)
		if (perf_event_is_sampled(&facts->events[i]) &&
		    !(session->trace && perf_trace_is_its(session->trace, &facts->events[i])))
			return true;
	return false;
}

/* Put off until the first record is due, since only then is it known what the trail will hold. */
static struct trail_error *begin(struct perf_session *session)
{
	struct perf_world *world = &session->world;
	if (session->samples)
		return NULL;
	if (session->has_failed_to_begin)
		return error_new(TRAIL_ERROR_CORRUPT, "%s can't be imported", world->setup.name);
	session->has_failed_to_begin = true;
	if (!world->facts->event_count)
		return error_new(TRAIL_ERROR_CORRUPT, "%s describes no event; record it again",
				 world->setup.name);
	world->start = session->order.earliest - (session->order.earliest != 0);
	struct writer_header header = {
		.isa = world->facts->isa,
		.timed = session->order.earliest != 0 || world->setup.is_local,
		.started = world->setup.started,
		.source = world->setup.source,
		.command = world->setup.command ? world->setup.command
						: (const char *const *)world->facts->command,
		.cpu_streams = session->trace,
		.has_samples = !session->trace || has_sampled_event(session),
		.lacks_flow = !session->trace,
	};
	struct trail_error *err =
		session->trace ? perf_trace_prepare(session->trace, &header) : NULL;
	err = err ? err : import_begin(world->import, &header);
	err = err ? err : hardware_builder_create(world->import->writer, &world->builder);
	err = err ? err : perf_images_create(world, session->trace, &world->images);
	err = err ? err : perf_tasks_create(world, &world->tasks);
	return err ? err : perf_samples_create(world, !session->trace, &session->samples);
}

static struct trail_error *take_task_record(struct perf_session *session,
					    const struct perf_record *record)
{
	struct perf_thread *thread = NULL;
	struct trail_error *err = perf_tasks_take(session->world.tasks, record, &thread);
	if (err || !thread)
		return err;
	return session->trace ? perf_trace_note_change(session->trace, record, thread)
			      : perf_samples_note_change(session->samples, thread);
}

static struct trail_error *take_loss(struct perf_session *session, const struct perf_record *record)
{
	if (!session->trace)
		return perf_samples_take(session->samples, record);
	struct bytes_in in = record->body;
	get_u64(&in);
	session->lost_records += get_u64(&in);
	return perf_trace_take(session->trace, record);
}

static struct trail_error *take_in_order(void *context, const uint8_t *bytes)
{
	struct perf_session *session = context;
	struct perf_world *world = &session->world;
	struct perf_record record;
	struct trail_error *err = begin(session);
	if (err || !perf_record_parse(world->facts, bytes, &record))
		return err;
	world->now = MAX(world->now, record.time - MIN(record.time, world->start));

	switch (record.type) {
	case PERF_RECORD_FORK:
	case PERF_RECORD_COMM:
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return take_task_record(session, &record);
	case PERF_RECORD_LOST:
		return take_loss(session, &record);
	case PERF_RECORD_LOST_SAMPLES:
		return perf_samples_take(session->samples, &record);
	case PERF_RECORD_SAMPLE:
		if (!session->trace ||
		    !perf_trace_is_its(session->trace, &world->facts->events[record.event]))
			return perf_samples_take(session->samples, &record);
		break;
	case PERF_RECORD_THROTTLE:
		session->was_throttled = true;
		break;
	case PERF_RECORD_TEXT_POKE:
		session->has_text_pokes = true;
		break;
	default:
		break;
	}
	return session->trace ? perf_trace_take(session->trace, &record) : NULL;
}

static struct trail_error *drain(struct perf_session *session, uint64_t until,
				 enum perf_moment moment)
{
	/* Those with no time only describe what was there at the start, which is not known yet. */
	if (!session->samples && (until < session->order.earliest || !session->order.earliest) &&
	    !perf_order_is_full(&session->order) &&
	    !(session->trace && session->world.setup.is_live &&
	      perf_trace_has_data(session->trace)))
		return NULL;
	struct trail_error *err = begin(session);
	err = err ? err : perf_order_drain(&session->order, until, take_in_order, session);
	if (err || !session->trace || !session->world.setup.is_live)
		return err;
	return perf_trace_decode(session->trace, moment);
}

/* A ring that is read late in one round may hold records as old as the end of the round before. */
struct trail_error *perf_session_end_round(struct perf_session *session)
{
	uint64_t until = session->settled;
	session->has_had_round = true;
	session->is_in_round = false;
	session->settled = session->order.latest;
	return drain(session, until, PERF_MOMENT_ROUND);
}

static struct trail_error *take_trace_info(struct perf_session *session, struct bytes_in body)
{
	if (session->trace)
		return NULL;
	if (session->samples)
		return error_new(TRAIL_ERROR_CORRUPT,
				 "its trace is described only after its samples");
	return perf_trace_create(&session->world, body, &session->trace);
}

static struct trail_error *take_trace(struct perf_session *session, const uint8_t *bytes,
				      struct perf_trace_data data)
{
	struct perf_auxtrace_record record;
	memcpy(&record, bytes, sizeof(record));
	little_endian_fields(&record, PERF_AUXTRACE_FIELDS);
	if (session->trace)
		return perf_trace_add_data(session->trace, &record, data);
	free(data.bytes);
	if (!session->has_warned_of_trace)
		import_warn(session->world.import,
			    "the trace in %s is not Intel PT, BTS or CoreSight, and is left out",
			    session->world.setup.name);
	session->has_warned_of_trace = true;
	return NULL;
}

static struct trail_error *take_event(struct perf_facts *facts, struct bytes_in body)
{
	struct bytes_in start = body;
	get_u32(&start);
	struct bytes_in attr = get_items(&body, get_u32(&start), 1);
	return perf_facts_add_event(facts, attr, body);
}

static struct trail_error *take_perfs_own(struct perf_session *session, const uint8_t *bytes,
					  struct perf_record *record)
{
	struct perf_facts *facts = session->world.facts;
	switch (record->type) {
	case PERF_USER_ATTR:
		return take_event(facts, record->body);
	case PERF_USER_FEATURE: {
		uint64_t feature = get_u64(&record->body);
		return perf_facts_add_feature(facts, feature, record->body);
	}
	case PERF_USER_BUILD_ID:
		return perf_facts_add_build_ids(
			facts, (struct bytes_in){
				       bytes, sizeof(struct perf_event_header) + record->body.left,
				       false});
	case PERF_USER_ID_INDEX:
		perf_facts_add_id_index(facts, record->body);
		return NULL;
	case PERF_USER_EVENT_UPDATE:
		perf_facts_update_event(facts, record->body);
		return NULL;
	case PERF_USER_AUXTRACE_INFO:
		return take_trace_info(session, record->body);
	case PERF_USER_FINISHED_ROUND:
		return session->world.setup.has_rounds ? perf_session_end_round(session) : NULL;
	default:
		return NULL;
	}
}

struct trail_error *perf_session_take(struct perf_session *session, const uint8_t *record,
				      struct perf_trace_data trace, uint64_t *time)
{
	struct perf_record parsed;
	if (!perf_record_parse(session->world.facts, record, &parsed))
		return error_new(TRAIL_ERROR_CORRUPT, "a record of type %" PRIu32 " is too short",
				 parsed.type);
	session->is_in_round = true;
	if (parsed.type == PERF_USER_AUXTRACE)
		return take_trace(session, record, trace);
	if (parsed.type >= PERF_USER_FIRST)
		return take_perfs_own(session, record, &parsed);
	*time = MAX(*time, parsed.time);
	struct trail_error *err = perf_order_add(&session->order, record, parsed.time);
	if (err || !perf_order_is_full(&session->order))
		return err;
	return drain(session, perf_order_middle(&session->order), PERF_MOMENT_ROUND);
}

int perf_session_patience(const struct perf_session *session)
{
	if (!session->is_in_round)
		return 0;
	return session->has_had_round ? MID_ROUND_MILLISECONDS : NO_ROUND_MILLISECONDS;
}

struct trail_error *perf_session_flush(struct perf_session *session, bool has_paused)
{
	struct trail_error *err = has_paused ? drain(session, UINT64_MAX, PERF_MOMENT_PAUSE) : NULL;
	if (err || !session->samples)
		return err;
	err = session->trace ? perf_trace_flush(session->trace) : NULL;
	return err ? err : perf_samples_flush(session->samples);
}

void perf_session_note_exit(struct perf_session *session, int status)
{
	session->has_exit = true;
	session->exit_status = status;
}

void perf_session_note_cut(struct perf_session *session)
{
	session->was_cut = true;
}

static struct trail_error *write_exit(struct perf_session *session)
{
	int status = session->exit_status;
	uint32_t pid = session->world.setup.pid;
	struct trail_event event = {
		.kind = TRAIL_EVENT_EXIT,
		.time = session->world.now,
		.exit = {true, WIFEXITED(status) ? WEXITSTATUS(status) : 0,
			 WIFSIGNALED(status) ? WTERMSIG(status) : 0},
	};
	struct perf_thread *thread = NULL;
	struct trail_error *err = perf_tasks_get(session->world.tasks, pid, pid, &thread);
	if (!thread)
		return err;
	return session->trace ? perf_trace_add_exit(session->trace, event)
			      : perf_samples_add_event(session->samples, thread, event);
}

static void warn_of_losses(const struct perf_session *session)
{
	const struct perf_world *world = &session->world;
	if (session->lost_records)
		import_warn(world->import,
			    "the kernel lost %" PRIu64
			    " records of switches and mappings; the trace "
			    "after each loss has no thread until the next switch",
			    session->lost_records);
	if (session->was_throttled && world->import->totals.samples)
		import_warn(world->import,
			    "the kernel paused sampling to limit its rate, so the busiest code has "
			    "too few samples; a longer period avoids that");
	if (session->has_text_pokes && session->trace)
		import_warn(world->import, "the kernel patched its own code during the trace; "
					   "expect gaps in the kernel where it did");
}

struct trail_error *perf_session_finish(struct perf_session *session)
{
	struct trail_error *err = begin(session);
	if (err)
		return err;
	/* Damage among the records must not cost the trace that they describe. */
	struct trail_error *damage =
		perf_order_drain(&session->order, UINT64_MAX, take_in_order, session);
	if (damage && trail_error_code(damage) != TRAIL_ERROR_CORRUPT)
		return damage;
	err = session->has_exit ? write_exit(session) : NULL;
	if (!err && session->trace && (session->was_cut || damage))
		err = perf_trace_add_cut(session->trace);
	if (!err && session->trace)
		err = perf_trace_decode(session->trace, PERF_MOMENT_END);
	err = err ? err : perf_samples_finish(session->samples);
	warn_of_losses(session);
	if (!damage)
		return err;
	trail_error_destroy(err);
	return error_wrap(damage, "%s is damaged", session->world.setup.name);
}
