/* CoreSight in perf's records. Each CPU's unit is a stream. Where CPUs share a sink, any ring may
 * hold the trace of any unit. */
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "hardware/coresight_frames.h"
#include "hardware/perf_decoder.h"

/* In TRCCONFIGR. A kernel that runs at EL2 has its thread ids traced as the VMID. */
#define CONFIG_VMID (1u << 7)
#define CONFIG_VMID_IS_CONTEXT (1u << 15)

#define TRACE_ID_MASK 0x7fu

#define WRAPPED "the trace buffer wrapped"

struct unit {
	struct coresight_unit registers;
	uint32_t cpu;
	struct perf_coresight *owner;
	struct perf_queue *home;  /* its CPU's, or NULL */
	struct coresight *source; /* once it has had trace, or has lost some */

	/* Of the fragment that is being decoded. */
	struct perf_queue *entered; /* whose schedule says who ran; NULL until it has trace */
	struct bytes_out suspects;  /* the tids of those who may have */
	bool is_guess;		    /* no records say */
	bool has_ids;
	bool follows_barrier;
};

struct perf_coresight {
	struct perf_decoder base;
	struct coresight_frames frames;
	struct perf_queue *queue; /* of the fragment that is being decoded */
	struct perf_fragment fragment;
	struct perf_queue unrecorded; /* stands for a CPU that no record is of */
	bool has_mixed_threads;
	bool has_guessed;
	size_t count;
	struct unit units[];
};

static struct perf_coresight *own(struct perf_decoder *decoder)
{
	return (struct perf_coresight *)decoder;
}

static struct unit *unit_of_cpu(struct perf_coresight *coresight, uint32_t cpu)
{
	for (struct unit *unit = coresight->units; unit < coresight->units + coresight->count;
	     unit++)
		if (unit->cpu == cpu)
			return unit;
	return NULL;
}

/* A 32-bit kernel keeps the address space's id in the low byte. */
static void identify(void *owner, struct coresight_context context, struct task *task)
{
	struct unit *unit = owner;
	const struct perf_world *world = unit->owner->base.world;
	uint32_t in_vmid = CONFIG_VMID | CONFIG_VMID_IS_CONTEXT;
	bool is_older = unit->registers.protocol < CORESIGHT_ETM4;
	bool uses_vmid = !is_older && (unit->registers.control & in_vmid) == in_vmid;
	uint32_t tid = uses_vmid ? context.vmid : context.id >> (is_older ? 8 : 0);
	/* A kernel that is built without CONFIG_PID_IN_CONTEXTIDR leaves it 0. */
	if (!(uses_vmid ? context.has_vmid : context.has_id) || !tid)
		return;
	unit->has_ids = true;
	if (tid == task->tid)
		return;
	*task = perf_tasks_at(world->tasks, tid, unit->owner->fragment.time);
	task->cpu = unit->cpu + 1;
}

static struct trail_error *open_unit(struct unit *unit)
{
	struct perf_world *world = unit->owner->base.world;
	struct coresight_setup setup = {world->builder,
					&world->resumptions,
					(uint32_t)(unit - unit->owner->units) + 1,
					false,
					identify,
					unit};
	return unit->source ? NULL : coresight_create(&unit->registers, &setup, &unit->source);
}

static size_t suspect_count(const struct unit *unit)
{
	return unit->suspects.size / sizeof(uint32_t);
}

static struct task suspect_at(const struct unit *unit, size_t index)
{
	struct task task = perf_tasks_at(unit->owner->base.world->tasks,
					 ((const uint32_t *)unit->suspects.data)[index],
					 unit->owner->fragment.time);
	task.cpu = unit->cpu + 1;
	return task;
}

/* No thread; but their process, if they are all of one. */
static struct task what_suspects_share(const struct unit *unit)
{
	struct task first = suspect_at(unit, 0);
	for (size_t i = 1; i < suspect_count(unit); i++)
		if (suspect_at(unit, i).space != first.space)
			return perf_tasks_at(unit->owner->base.world->tasks, PERF_NONE, 0);
	return (struct task){first.pid, .space = first.space};
}

/* A shared sink is emptied only when its last user stops, so a fragment may hold many turns. */
static struct trail_error *enter_unit(struct unit *unit)
{
	struct perf_coresight *coresight = unit->owner;
	struct perf_queue *ring = coresight->queue;
	struct perf_queue *queue = ring->cpu == PERF_NONE ? ring : unit->home;
	if (!queue) {
		queue = &coresight->unrecorded;
		*queue = (struct perf_queue){
			.world = ring->world, .cpu = unit->cpu, .tid = ring->tid};
	}
	struct perf_fragment fragment = coresight->fragment;
	bool names_thread = queue == ring && fragment.tid != PERF_NONE;
	bool is_shared =
		coresight->count > 1 && !(fragment.flags & PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW);
	fragment.tid = names_thread ? fragment.tid : PERF_NONE;
	if (queue->has_switches && (is_shared || !names_thread))
		fragment.tid = perf_queue_list_threads(queue, &fragment, &unit->suspects);
	unit->is_guess = ring->cpu != PERF_NONE && !names_thread && !suspect_count(unit);
	if (fragment.tid == PERF_NONE && !queue->schedule.has_begun)
		fragment.tid = coresight->fragment.tid;

	queue->track = coresight_track(unit->source);
	queue->has_lost_turns |= ring->has_lost_turns;
	unit->entered = queue;
	struct task task = perf_queue_enter(queue, &fragment);
	if (suspect_count(unit) > 1) {
		perf_queue_pass_execs(queue);
		task = what_suspects_share(unit);
	}
	task.cpu = unit->cpu + 1;
	coresight_enter(unit->source, &task, fragment.time);
	coresight_expect_exec(unit->source, &queue->exec);
	coresight_lack_start(unit->source, unit->follows_barrier ? WRAPPED : NULL);
	return unit->suspects.failed ? error_no_memory() : NULL;
}

static struct trail_error *feed_unit(struct unit *unit, const uint8_t *bytes, size_t size)
{
	struct trail_error *err = open_unit(unit);
	err = err || unit->entered ? err : enter_unit(unit);
	return err ? err : coresight_feed(unit->source, bytes, size);
}

/* Since Linux 6.12, units with different sinks may have the same id. */
static struct trail_error *take_bytes(void *context, uint8_t id, const uint8_t *bytes, size_t size)
{
	struct perf_coresight *coresight = context;
	struct unit *found = NULL;
	for (struct unit *unit = coresight->units; unit < coresight->units + coresight->count;
	     unit++)
		if (unit->registers.trace_id == id &&
		    (!found || unit->cpu == coresight->queue->cpu))
			found = unit;
	return found ? feed_unit(found, bytes, size) : NULL;
}

static struct trail_error *leave_unit(struct unit *unit, const char *loss)
{
	struct trail_error *err = coresight_stop(unit->source, loss);
	struct track *track = coresight_track(unit->source);
	bool is_mixed = suspect_count(unit) > 1 && !unit->has_ids;
	for (size_t i = 0; (is_mixed || loss) && i < suspect_count(unit); i++) {
		struct task task = suspect_at(unit, i);
		coresight_enter(unit->source, &task, unit->owner->fragment.time);
		track_gap(track, TRAIL_GAP_LOST,
			  loss ? loss : "the trace does not say which thread ran");
		resumption_forget(&unit->entered->world->resumptions, &task, 0);
	}
	unit->owner->has_mixed_threads |= is_mixed;
	unit->owner->has_guessed |= unit->is_guess && !unit->has_ids;
	perf_queue_leave(TAKE(unit->entered));
	unit->suspects.size = 0;
	unit->has_ids = false;
	return err;
}

static struct trail_error *leave_units(struct perf_coresight *coresight, const char *loss)
{
	struct trail_error *err = NULL;
	for (size_t i = 0; i < coresight->count && !err; i++)
		err = coresight->units[i].entered ? leave_unit(&coresight->units[i], loss) : NULL;
	return err;
}

/* The barrier stands for what the sink overwrote, which may be whole turns of any CPU. */
static struct trail_error *restart(void *context)
{
	struct perf_coresight *coresight = context;
	struct perf_fragment so_far = {coresight->fragment.time, .tid = PERF_NONE};
	struct trail_error *err = NULL;
	for (struct unit *unit = coresight->units;
	     unit < coresight->units + coresight->count && !err; unit++) {
		unit->follows_barrier = !unit->entered;
		if (unit->entered) {
			err = coresight_stop(unit->source, NULL);
			coresight_expect_exec(unit->source, &unit->entered->exec);
			coresight_lack_start(unit->source, WRAPPED);
		} else if (unit->home && perf_queue_has_turns(unit->home, &so_far)) {
			unit->home->loss = WRAPPED;
		}
	}
	return err;
}

static struct trail_error *prepare(struct perf_decoder *decoder, struct bytes_in head,
				   uint64_t reference, struct writer_header *header)
{
	(void)head;
	(void)reference;
	if (header->isa != TRAIL_ISA_ARM && header->isa != TRAIL_ISA_AARCH64)
		header->isa = own(decoder)->units->registers.protocol < CORESIGHT_ETM4
				      ? TRAIL_ISA_ARM
				      : TRAIL_ISA_AARCH64;
	decoder->world->facts->isa = header->isa;
	return NULL;
}

static void add_queue(struct perf_decoder *decoder, struct perf_queue *queue)
{
	struct unit *unit = unit_of_cpu(own(decoder), queue->cpu);
	if (unit)
		unit->home = queue;
}

static void take_id(struct perf_decoder *decoder, uint32_t cpu, uint64_t id)
{
	struct unit *unit = unit_of_cpu(own(decoder), cpu);
	if (unit)
		unit->registers.trace_id = (uint32_t)id & TRACE_ID_MASK;
}

static struct trail_error *begin(struct perf_decoder *decoder, struct perf_queue *queue,
				 const struct perf_fragment *fragment)
{
	own(decoder)->queue = queue;
	own(decoder)->fragment = *fragment;
	coresight_frames_reset(&own(decoder)->frames);
	for (size_t i = 0; i < own(decoder)->count; i++)
		own(decoder)->units[i].follows_barrier = false;
	return NULL;
}

/* For a thread's ring, any will do. */
static struct unit *unit_of_ring(struct perf_coresight *coresight)
{
	struct unit *unit = unit_of_cpu(coresight, coresight->queue->cpu);
	return unit ? unit : coresight->units;
}

/* TRBE, each CPU's own sink, writes no frames. */
static struct trail_error *feed(struct perf_decoder *decoder, struct perf_queue *queue,
				const uint8_t *bytes, size_t size)
{
	struct perf_coresight *coresight = own(decoder);
	(void)queue;
	if (!(coresight->fragment.flags & PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW))
		return coresight_frames_feed(&coresight->frames, bytes, size);
	return feed_unit(unit_of_ring(coresight), bytes, size);
}

static struct trail_error *end(struct perf_decoder *decoder, struct perf_queue *queue,
			       const struct perf_fragment *fragment, const char *loss)
{
	struct perf_coresight *coresight = own(decoder);
	if (!loss && (fragment->flags & PERF_AUX_FLAG_COLLISION))
		loss = WRAPPED;
	bool has_entered = false;
	for (size_t i = 0; i < coresight->count; i++)
		has_entered |= coresight->units[i].entered == queue;
	/* The ring may have nothing of its own CPU, whose thread still needs its gap. */
	struct trail_error *err = (loss || queue->has_lost_turns) && !has_entered
					  ? feed_unit(unit_of_ring(coresight), NULL, 0)
					  : NULL;
	return err ? err : leave_units(coresight, loss);
}

static struct trail_error *flush(struct perf_decoder *decoder)
{
	struct trail_error *err = NULL;
	for (size_t i = 0; i < own(decoder)->count && !err; i++)
		if (own(decoder)->units[i].source)
			err = track_flush(coresight_track(own(decoder)->units[i].source));
	return err;
}

static struct trail_error *finish_queue(struct perf_coresight *coresight, struct perf_queue *queue)
{
	struct unit *unit = unit_of_cpu(coresight, queue->cpu);
	if (!queue->track && unit && queue->has_switches) {
		struct trail_error *err = open_unit(unit);
		if (err)
			return err;
		queue->track = coresight_track(unit->source);
		queue->loss = queue->loss ? queue->loss : PERF_NO_TRACE;
	}
	if (queue->track)
		perf_queue_finish(queue);
	return NULL;
}

static void warn_of_threads(const struct perf_coresight *coresight)
{
	const struct perf_world *world = coresight->base.world;
	bool may_be_wrong = coresight->has_guessed && perf_tasks_count(world->tasks) > 1;
	if (may_be_wrong || coresight->has_mixed_threads)
		import_warn(world->import,
			    "the trace in %s has no context ids, so %s; they need a kernel with "
			    "CONFIG_PID_IN_CONTEXTIDR, and no PID namespace",
			    world->setup.name,
			    may_be_wrong ? "its instructions may be given to the wrong thread"
					 : "where threads shared a buffer it names none of them");
}

static struct trail_error *finish(struct perf_decoder *decoder, struct perf_queue *queue)
{
	if (queue)
		return finish_queue(own(decoder), queue);
	warn_of_threads(own(decoder));
	struct trail_error *err = flush(decoder);
	for (size_t i = 0; i < own(decoder)->count; i++)
		if (own(decoder)->units[i].source)
			import_add_totals(
				decoder->world->import,
				track_totals(coresight_track(own(decoder)->units[i].source)));
	return err;
}

static void destroy(struct perf_decoder *decoder, struct perf_queue *queue)
{
	if (queue)
		return;
	for (size_t i = 0; i < own(decoder)->count; i++) {
		coresight_destroy(own(decoder)->units[i].source);
		bytes_release(&own(decoder)->units[i].suspects);
	}
	coresight_frames_release(&own(decoder)->frames);
	free(decoder);
}

static void read_older_unit(struct bytes_in *words, struct coresight_unit *unit)
{
	unit->control = (uint32_t)get_u64(words);
	unit->trace_id = (uint32_t)get_u64(words) & TRACE_ID_MASK;
	unit->features = (uint32_t)get_u64(words);
	unit->ids[0] = (uint32_t)get_u64(words);
	unit->protocol = (unit->ids[0] >> 8 & 0xf) == 3 ? CORESIGHT_PTM : CORESIGHT_ETM3;
}

static void read_newer_unit(struct bytes_in *words, bool is_ete, struct coresight_unit *unit)
{
	unit->control = (uint32_t)get_u64(words);
	unit->trace_id = (uint32_t)get_u64(words) & TRACE_ID_MASK;
	for (unsigned i = 0; i < 3; i++)
		unit->ids[i] = (uint32_t)get_u64(words);
	unit->ids[8] = (uint32_t)get_u64(words);
	get_u64(words);
	unit->features = is_ete ? (uint32_t)get_u64(words) : 0;
	unit->protocol = is_ete ? CORESIGHT_ETE : CORESIGHT_ETM4;
	unit->architecture =
		is_ete || (unit->ids[1] >> 4 & 0xf) >= 4 ? CORESIGHT_LATEST : CORESIGHT_V8;
}

/* Version 0 does not say how many registers follow. */
static bool read_unit(struct bytes_in *in, uint64_t version, struct unit *unit)
{
	uint64_t magic = get_u64(in);
	unit->cpu = (uint32_t)get_u64(in);
	unit->registers.profile = 'A';
	uint64_t count = magic == PERF_ETM3_MAGIC ? PERF_ETM3_REGISTERS : PERF_ETM4_REGISTERS;
	count = version ? get_u64(in) : count;
	struct bytes_in words = get_items(in, count, sizeof(uint64_t));
	if (magic == PERF_ETM3_MAGIC)
		read_older_unit(&words, &unit->registers);
	else
		read_newer_unit(&words, magic == PERF_ETE_MAGIC, &unit->registers);
	return !words.failed && unit->cpu < PERF_CPUS_MAX &&
	       (magic == PERF_ETM3_MAGIC || magic == PERF_ETM4_MAGIC || magic == PERF_ETE_MAGIC);
}

struct trail_error *perf_coresight_create(struct perf_world *world, struct bytes_in words,
					  struct perf_decoder **out)
{
	static const struct perf_decoder_kind kind = {
		prepare, add_queue, take_id,	       begin, feed, end, flush, finish,
		destroy, .unit = 1, .mixes_cpus = true};
	uint64_t version = get_u64(&words);
	uint32_t count = get_u32(&words);
	uint32_t pmu_type = get_u32(&words);
	bool is_snapshot = get_u64(&words);
	AUTO_FREE struct perf_coresight *coresight = NULL;
	bool is_sound = count > 0 && count <= words.left / (PERF_ETM3_REGISTERS * sizeof(uint64_t));
	if (is_sound && !(coresight = calloc(1, sizeof(*coresight) + count * sizeof(struct unit))))
		return error_no_memory();
	for (uint32_t i = 0; is_sound && i < count; i++) {
		coresight->units[i].owner = coresight;
		is_sound = read_unit(&words, version, &coresight->units[i]);
	}
	if (!is_sound)
		return error_new(TRAIL_ERROR_CORRUPT,
				 "the description of its CoreSight does not decode");
	coresight->base = (struct perf_decoder){&kind, world, pmu_type, .is_snapshot = is_snapshot};
	coresight->frames.take = take_bytes;
	coresight->frames.restart = restart;
	coresight->frames.context = coresight;
	coresight->count = count;
	*out = &TAKE(coresight)->base;
	return NULL;
}
