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

struct unit {
	struct coresight_unit registers;
	uint32_t cpu;
	struct perf_coresight *owner;
	struct coresight *source; /* once it has had trace */
	bool is_in_fragment;
	bool has_lost_turns; /* in another CPU's ring */
};

struct perf_coresight {
	struct perf_decoder base;
	struct resumptions resumptions;
	struct coresight_frames frames;
	struct perf_queue *queue; /* of the fragment that is being decoded */
	struct perf_fragment fragment;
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
	const struct unit *unit = owner;
	const struct perf_world *world = unit->owner->base.world;
	uint32_t in_vmid = CONFIG_VMID | CONFIG_VMID_IS_CONTEXT;
	bool is_older = unit->registers.protocol < CORESIGHT_ETM4;
	bool uses_vmid = !is_older && (unit->registers.control & in_vmid) == in_vmid;
	uint32_t tid = uses_vmid ? context.vmid : context.id >> (is_older ? 8 : 0);
	/* A kernel that is built without CONFIG_PID_IN_CONTEXTIDR leaves it 0. */
	if (!(uses_vmid ? context.has_vmid : context.has_id) || !tid || tid == task->tid)
		return;
	*task = perf_tasks_at(world->tasks, tid, unit->owner->fragment.time);
	task->cpu = unit->cpu + 1;
}

static struct trail_error *feed_unit(struct unit *unit, const uint8_t *bytes, size_t size)
{
	struct perf_coresight *coresight = unit->owner;
	struct perf_world *world = coresight->base.world;
	struct coresight_setup setup = {world->builder,
					&coresight->resumptions,
					(uint32_t)(unit - coresight->units) + 1,
					false,
					identify,
					unit};
	struct trail_error *err =
		unit->source ? NULL : coresight_create(&unit->registers, &setup, &unit->source);
	if (err)
		return err;
	if (!unit->is_in_fragment) {
		struct perf_queue *queue = coresight->queue;
		struct track *track = coresight_track(unit->source);
		bool is_its_queue = queue->cpu == unit->cpu || queue->cpu == PERF_NONE;
		if (is_its_queue)
			queue->state = unit;
		else if (coresight->fragment.time != UINT64_MAX)
			track_time(track, coresight->fragment.time);
		struct task task = perf_queue_enter(world, queue, &coresight->fragment,
						    is_its_queue ? track : NULL);
		task.cpu = unit->cpu + 1;
		coresight_enter(unit->source, &task, coresight->fragment.time);
		unit->has_lost_turns |= !is_its_queue && queue->has_lost_turns;
		if (!is_its_queue && coresight->fragment.lacks_start)
			track_gap(track, TRAIL_GAP_LOST, PERF_OVERWRITTEN);
	}
	unit->is_in_fragment = true;
	return coresight_feed(unit->source, bytes, size);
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

static struct trail_error *stop_units(struct perf_coresight *coresight, const char *loss)
{
	struct trail_error *err = NULL;
	for (size_t i = 0; i < coresight->count && !err; i++) {
		struct unit *unit = &coresight->units[i];
		if (unit->is_in_fragment ||
		    (loss && unit->source && unit == coresight->queue->state))
			err = coresight_stop(unit->source, loss);
		unit->is_in_fragment = false;
	}
	return err;
}

/* The barrier starts a fragment, so what was overwritten came after the one before. */
static struct trail_error *restart(void *context)
{
	return stop_units(context, "the trace buffer wrapped");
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
	/* The ring may have nothing left of its own CPU, whose turns still need their gaps. */
	struct unit *unit = queue->has_lost_turns ? unit_of_cpu(own(decoder), queue->cpu) : NULL;
	return unit ? feed_unit(unit, NULL, 0) : NULL;
}

/* TRBE, each CPU's own sink, writes no frames. */
static struct trail_error *feed(struct perf_decoder *decoder, struct perf_queue *queue,
				const uint8_t *bytes, size_t size)
{
	struct perf_coresight *coresight = own(decoder);
	if (!(coresight->fragment.flags & PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW))
		return coresight_frames_feed(&coresight->frames, bytes, size);
	struct unit *unit = unit_of_cpu(coresight, queue->cpu);
	return feed_unit(unit ? unit : coresight->units, bytes, size);
}

static struct trail_error *end(struct perf_decoder *decoder, struct perf_queue *queue,
			       const struct perf_fragment *fragment, const char *loss)
{
	if (!loss && (fragment->flags & PERF_AUX_FLAG_COLLISION))
		loss = "the trace buffer wrapped";
	struct trail_error *err = stop_units(own(decoder), loss);
	const struct unit *unit = queue->state;
	if (unit)
		perf_queue_leave(queue, fragment, coresight_track(unit->source));
	return err;
}

static struct trail_error *flush(struct perf_decoder *decoder)
{
	struct trail_error *err = NULL;
	for (size_t i = 0; i < own(decoder)->count && !err; i++)
		if (own(decoder)->units[i].source)
			err = track_flush(coresight_track(own(decoder)->units[i].source));
	return err;
}

static struct trail_error *finish(struct perf_decoder *decoder, struct perf_queue *queue)
{
	struct unit *unit = queue ? unit_of_cpu(own(decoder), queue->cpu) : NULL;
	if (unit && unit->has_lost_turns) {
		queue->has_lost_turns = true;
		queue->state = unit;
	}
	if (queue && queue->state)
		perf_queue_finish(decoder->world, queue,
				  coresight_track(((struct unit *)queue->state)->source));
	if (queue)
		return NULL;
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
	for (size_t i = 0; i < own(decoder)->count; i++)
		coresight_destroy(own(decoder)->units[i].source);
	coresight_frames_release(&own(decoder)->frames);
	resumptions_release(&own(decoder)->resumptions);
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
	static const struct perf_decoder_kind kind = {prepare, take_id, begin,	 feed,	   end,
						      flush,   finish,	destroy, .unit = 1};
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
