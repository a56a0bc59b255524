/* Taking over a process that is running already: see engine/attachment.h. */
#include <asm/hwcap2.h>
#include <linux/rseq.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/runtime/cache.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/costs.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/mappings.h"
#include "engine/runtime/probes.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/zydis_link.h"
#include "engine/state/state.h"
#include "engine/sys.h"

NORETURN void runtime_attach(struct attachment *attachment);

static uint64_t vdso;

NORETURN static void begin_thread(struct thread *thread, uint64_t rseq_address, uint32_t rseq_size,
				  uint32_t rseq_signature)
{
	bool has_log = thread->context.cursor != NULL;
	SYS(sigaltstack, NULL, &thread->signals.alternate);
	space_lock();
	thread_adopt(thread);
	thread->context.attention = thread->process->detaching;
	space_unlock();
	if (!has_log)
		log_start(thread, thread->channel);
	debug_begin_thread(thread, false);
	if (settings.logs_state && rseq_address)
		SYS(rseq, rseq_address, rseq_size, RSEQ_FLAG_UNREGISTER, rseq_signature);
	signal_cut_call_short(thread);
	signal_set_real_mask(~FAULT_SIGNALS);
	if (has_log)
		state_log_snapshot(thread, vdso);
	state_begin_thread(thread);
	if (!thread->context.attention)
		thread->signals.restart = RESTART_ALWAYS;
	signal_apply_mask(thread);
	enter_interrupted();
}

static bool make_threads(struct attached_thread *given, uint32_t count)
{
	struct process *process = NULL;
	for (uint32_t i = 0; i < count; i++) {
		struct thread *thread = thread_allocate();
		if (!thread)
			return false;
		process = process ? process : &thread->own_process;
		process->threads++;
		thread->process = process;
		memcpy(thread->context.registers, given[i].registers, sizeof(given[i].registers));
		thread->context.flags = given[i].flags;
		thread->context.pc = given[i].pc;
		thread->context.gs_base = given[i].gs_base;
		thread->signals.mask = given[i].signal_mask;
		thread->signals.restart = (uint8_t)given[i].restart;
		given[i].state = (uint64_t)thread;
	}
	return true;
}

static bool give_channel(struct thread *first, struct thread *thread, uint32_t tid)
{
	int number;
	thread->channel = channel_request(first, REQUEST_ATTACHED_THREAD, &number);
	if (!thread->channel) {
		struct record_task lost = {first->pid, tid};
		log_record(first, RECORD_LOST_CHILD, &lost, sizeof(lost), NULL);
		state_end(first, "a thread could not be recorded");
		thread->channel = channel_make_private();
	}
	if (thread->channel)
		channel_keep_from_children(thread->channel);
	return thread->channel != NULL;
}

static void add_mapping(struct thread *thread, const struct attached_mapping *mapping)
{
	struct region region = {mapping->start, mapping->end, mapping->offset, 0,
				region_flags(mapping->protection, mapping->is_shared)};
	if (mapping->is_module) {
		thread->channel->request = mapping->module;
		region.module = module_of_request(thread);
	}
	mappings_replace(thread, region, mapping->module.path);
}

static enum attach_failure take_over(struct attachment *attachment, struct channel *channel)
{
	struct attached_thread *threads = (struct attached_thread *)(attachment + 1);
	const struct attached_mapping *mappings = (void *)(threads + attachment->thread_count);
	settings = channel->settings;
	settings.allows_rseq = true;
	clock_prepare(attachment->vdso);
	uint64_t start = costs_start();
	probes_start();
	if (!zydis_load(settings.decoder_path, 0, attachment->hardware_features & HWCAP2_FSGSBASE))
		return ATTACH_NO_DECODER;
	if (!cache_create(settings.cache_bytes) || !make_threads(threads, attachment->thread_count))
		return ATTACH_NO_MEMORY;

	struct thread *first = (struct thread *)threads[0].state;
	first->pid = (uint32_t)SYS(getpid);
	first->tid = (uint32_t)SYS(gettid);
	log_start(first, channel);
	state_begin_image(first);
	vdso = attachment->vdso;
	for (uint32_t i = 0; i < attachment->mapping_count; i++) {
		if (mappings[i].is_shared || (mappings[i].protection & PROT_EXEC))
			add_mapping(first, &mappings[i]);
		if (settings.logs_state && !state_note_mapping(&mappings[i]))
			return ATTACH_NO_MEMORY;
	}
	for (uint32_t i = 1; i < attachment->thread_count; i++) {
		if (!give_channel(first, (struct thread *)threads[i].state, threads[i].tid))
			return ATTACH_NO_MEMORY;
	}
	if (!debug_meet_debugger(first))
		return ATTACH_NO_CHANNEL;
	signal_take_over(first->process, 0);
	attachment->thread_entry = (uint64_t)begin_thread;
	channel->costs.starting = costs_since(start);
	return ATTACH_WORKED;
}

static void give_up(struct channel *channel)
{
	for (struct thread *thread = thread_list(); thread; thread = thread->next) {
		if (thread->channel && thread->channel != channel)
			channel_close(thread->channel, CHANNEL_CANCELLED);
	}
	channel_close(channel, channel->pid ? CHANNEL_FINISHED : CHANNEL_CANCELLED);
	channel_release_code_ring();
	cache_destroy();
}

/* Every signal is blocked, and the other threads are stopped. */
void runtime_attach(struct attachment *attachment)
{
	struct channel *channel = channel_attach(attachment->channel);
	attachment->outcome = ATTACH_NO_CHANNEL;
	if (channel) {
		channel_keep_from_children(channel);
		channel_use_code_ring(channel);
		attachment->outcome = take_over(attachment, channel);
	}
	if (channel && attachment->outcome != ATTACH_WORKED)
		give_up(channel);
	for (;;)
		SYS(getpid, ATTACH_DONE);
}
