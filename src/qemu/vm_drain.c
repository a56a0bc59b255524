#include "qemu/vm_drain.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "trail/event_codec.h"

#define LANDMARKS_MAX 1400000u
#define HARD_FAULT "HardFault"

static struct vm_drain *drain_of(struct code_drain *code)
{
	return (struct vm_drain *)code;
}

static void locate(struct code_drain *code, const struct shared_block *head,
		   struct trail_block *block)
{
	struct vm_drain *drain = drain_of(code);
	bool is_privileged = head->flags & VM_BLOCK_PRIVILEGED;
	bool is_found = (!is_privileged && drain->symfs &&
			 vm_symfs_locate(drain->symfs, drain->store, head->tag, block)) ||
			(drain->kernel && vm_kernel_locate(drain->kernel, drain->store,
							   is_privileged, head->tag, block));
	if (!is_found)
		block->module_offset = block->address;
	drain->user_blocks += !is_privileged;
	drain->named_user_blocks += !is_privileged && is_found;
}

/* Readers refuse a trail with too many, so the recording ends while it can still be read. */
static void count_landmarks(struct vm_drain *drain, uint32_t stream,
			    const struct trail_event *event)
{
	if (event->kind == TRAIL_EVENT_CONTEXT) {
		uint64_t thread = event->context.tid ^ event->context.address_space;
		drain->landmarks += thread != drain->threads[stream - 1];
		drain->threads[stream - 1] = thread;
	} else {
		drain->landmarks += event_is_landmark(event);
	}
	if (drain->landmarks < LANDMARKS_MAX || drain->has_ring || store_has_failed(drain->store))
		return;
	store_fail(drain->store,
		   error_new(TRAIL_ERROR_UNSUPPORTED,
			     "a trail holds at most %u switches between threads; use --ring or a "
			     "narrower scope",
			     LANDMARKS_MAX));
}

static void take_event(struct flow_drain *flow, struct trail_event *event)
{
	struct vm_drain *drain = drain_of(flow->code);
	stream_add_event(&flow->stream, event);
	count_landmarks(drain, flow->stream.id, event);
	bool is_panic = event->kind == TRAIL_EVENT_MARK;
	if (!is_panic &&
	    !(event->kind == TRAIL_EVENT_EXCEPTION && !strcmp(event->text, HARD_FAULT)))
		return;
	char message[SHARED_RECORD_BYTES_MAX];
	snprintf(message, sizeof(message), "at %u:%ju, %s", flow->stream.id,
		 (uintmax_t)stream_position(&flow->stream).index, event->text);
	if (is_panic || !drain->has_panicked)
		drain->notify(message);
	drain->has_panicked = true;
	if (drain->snapshots_on_panic && !drain->busy_stream) {
		drain->busy_stream = flow->stream.id;
		vm_drain_snapshot(drain, is_panic ? "kernel panic" : HARD_FAULT);
		drain->busy_stream = 0;
	}
}

void vm_drain_open(struct vm_drain *drain)
{
	static const struct drain_hooks hooks = {.locate = locate, .event = take_event};
	drain->pool = (struct encoder_pool)ENCODER_POOL_EMPTY;
	code_drain_open(&drain->code, drain->store, &hooks, &drain->arena->shared->logs[0], NULL,
			0);
}

static struct flow_drain *open_cpu(struct vm_drain *drain, uint32_t index)
{
	struct shared_log *log = &drain->arena->shared->logs[index + 1];
	if (drain->cpus[index] || SHARED_LOAD(log->state) != SHARED_LOG_STARTED)
		return drain->cpus[index];
	struct flow_drain *cpu = calloc(1, sizeof(*cpu));
	if (cpu)
		flow_drain_open(cpu, index + 1, &drain->code, log, &drain->pool,
				drain->arena->epoch);
	else
		store_fail(drain->store, error_no_memory());
	return drain->cpus[index] = cpu;
}

uint64_t vm_drain_run(struct vm_drain *drain)
{
	uint64_t words = 0;
	uint32_t count = SHARED_LOAD(vm_settings_of(drain->arena->shared)->cpu_count);
	for (uint32_t i = 0; i < count && i < VM_CPUS_MAX; i++) {
		struct flow_drain *cpu = open_cpu(drain, i);
		if (cpu && cpu->stream.id != drain->busy_stream)
			words += flow_drain_run(cpu);
	}
	code_drain_run(&drain->code);
	return words;
}

void vm_drain_flush(struct vm_drain *drain)
{
	for (size_t i = 0; i < VM_CPUS_MAX; i++) {
		if (drain->cpus[i])
			stream_flush(&drain->cpus[i]->stream);
	}
	if (drain->kernel)
		vm_kernel_store_names(drain->kernel, drain->store);
}

void vm_drain_renew_space(struct vm_drain *drain)
{
	struct vm_settings *settings = vm_settings_of(drain->arena->shared);
	if (!SHARED_LOAD(settings->wants_new_space))
		return;
	vm_drain_run(drain);
	vm_drain_flush(drain);
	struct space *space = &drain->code.space;
	space->block_count = 0;
	space_start(space);
	for (size_t i = 0; i < VM_CPUS_MAX; i++) {
		if (drain->cpus[i])
			store_enter_space(drain->store, drain->cpus[i]->stream.id, space->id);
	}
	SHARED_STORE(settings->wants_new_space, false);
	bell_ring(&settings->space_made);
}

void vm_drain_snapshot(struct vm_drain *drain, const char *why)
{
	vm_drain_run(drain);
	vm_drain_flush(drain);
	store_snapshot(drain->store, why, drain->busy_stream, false);
}

void vm_drain_close(struct vm_drain *drain)
{
	vm_drain_run(drain);
	for (size_t i = 0; i < VM_CPUS_MAX; i++) {
		if (drain->cpus[i]) {
			flow_drain_take_rest(drain->cpus[i]);
			stream_pause(&drain->cpus[i]->stream);
		}
	}
	vm_drain_flush(drain);
	for (size_t i = 0; i < VM_CPUS_MAX; i++) {
		if (drain->cpus[i]) {
			flow_drain_close(drain->cpus[i]);
		}
		free(drain->cpus[i]);
		drain->cpus[i] = NULL;
	}
	code_drain_close(&drain->code);
	encoder_pool_release(&drain->pool);
}
