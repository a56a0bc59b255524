#include "engine/runtime/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#include "engine/bell.h"
#include "engine/footprint.h"
#include "engine/runtime/cache.h"
#include "engine/runtime/costs.h"
#include "engine/state/turn.h"

/* How long a dead recorder can hold the program up. */
#define PATIENCE_MICROSECONDS 20000

static uint64_t identity;
static struct channel *code_channel;

struct channel *channel_attach(int number)
{
	struct shmid_ds status = {0};
	if (SYS(shmctl, number, IPC_STAT, &status) < 0 || status.shm_segsz != CHANNEL_BYTES)
		return NULL;
	long address = SYS(shmat, number, NULL, 0);
	if (sys_failed(address))
		return NULL;

	struct channel *channel = (struct channel *)address;
	if (channel->version != PROTOCOL_VERSION || (identity && channel->identity != identity)) {
		SYS(shmdt, channel);
		return NULL;
	}
	identity = channel->identity;
	return channel;
}

struct channel *channel_request(struct thread *thread, enum request_kind kind, int *number)
{
	thread->channel->request.owner = (uint32_t)SYS(geteuid);
	int64_t answer = channel_ask(thread->channel, kind);
	struct channel *channel = answer < 0 ? NULL : channel_attach((int)answer);
	if (!channel)
		return NULL;
	SHARED_STORE(channel->state, CHANNEL_CLAIMED);
	*number = (int)answer;
	return channel;
}

struct channel *channel_make_private(void)
{
	long address = SYS(mmap, NULL, CHANNEL_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (sys_failed(address))
		return NULL;
	struct channel *channel = (struct channel *)address;
	channel->dismissed = 1;
	return channel;
}

void channel_refuse_kicks(struct channel *channel)
{
	for (;;) {
		uint32_t kick = SHARED_LOAD(channel->kick);
		if (kick == KICK_SENDING && !channel_is_abandoned(channel))
			SYS(sched_yield);
		else if (__sync_bool_compare_and_swap(&channel->kick, kick, KICK_REFUSED))
			return;
	}
}

void channel_close(struct channel *channel, enum channel_state state)
{
	if (state == CHANNEL_FINISHED)
		channel_refuse_kicks(channel);
	if (state != CHANNEL_CLAIMED) {
		SHARED_STORE(channel->state, state);
		bell_ring(&channel->recorder_bell);
	}
	if (channel != code_channel)
		SYS(munmap, channel, CHANNEL_BYTES);
}

/* The recorder learns of a thread's death when nobody else has its channel attached. */
void channel_keep_from_children(struct channel *channel)
{
	SYS(madvise, channel, CHANNEL_BYTES, MADV_DONTFORK);
}

void channel_use_code_ring(struct channel *channel)
{
	code_channel = channel;
}

void channel_release_code_ring(void)
{
	SYS(munmap, code_channel, CHANNEL_BYTES);
	code_channel = NULL;
}

bool channel_is_ours(uint64_t address)
{
	for (const struct thread *thread = thread_list(); thread; thread = thread->next) {
		if (thread->in_use && thread->channel &&
		    address - (uint64_t)thread->channel < CHANNEL_BYTES)
			return true;
	}
	return address - (uint64_t)code_channel < CHANNEL_BYTES;
}

bool channel_is_abandoned(struct channel *channel)
{
	return SHARED_LOAD(channel->dismissed) ||
	       (SHARED_LOAD(channel->recorder_alive.word) & FUTEX_OWNER_DIED);
}

int64_t channel_ask(struct channel *channel, enum request_kind kind)
{
	uint32_t ticket = channel->requests + 1;
	channel->request.kind = kind;
	SHARED_STORE(channel->requests, ticket);
	bell_ring(&channel->recorder_bell);
	for (;;) {
		uint32_t seen = bell_read(&channel->runtime_bell);
		if (SHARED_LOAD(channel->answers) == ticket)
			return channel->answer;
		if (channel_is_abandoned(channel))
			return -EPIPE;
		bell_wait(&channel->runtime_bell, seen, PATIENCE_MICROSECONDS);
	}
}

static uint64_t code_ring_write(uint64_t at, const void *bytes, size_t size)
{
	uint8_t *ring = channel_code_ring(code_channel);
	size_t offset = at % CODE_RING_BYTES;
	size_t first = size < CODE_RING_BYTES - offset ? size : CODE_RING_BYTES - offset;
	memcpy(ring + offset, bytes, first);
	memcpy(ring, (const uint8_t *)bytes + first, size - first);
	return at + size;
}

void channel_add_block(const struct code_record *record, const uint8_t *lengths,
		       const uint8_t *bytes)
{
	struct channel *channel = code_channel;
	uint64_t start = channel->code_written;
	uint64_t end = start + sizeof(*record) + record->count + record->size;
	for (;;) {
		uint32_t seen = bell_read(&channel->code_bell);
		if (channel_is_abandoned(channel))
			return;
		if (end - SHARED_LOAD(channel->code_drained) <= CODE_RING_BYTES)
			break;
		bell_ring(&channel->recorder_bell);
		thread_wait_for_bell(thread_current(), &channel->code_bell, seen,
				     PATIENCE_MICROSECONDS);
	}

	uint64_t at = code_ring_write(start, record, sizeof(*record));
	at = code_ring_write(at, lengths, record->count);
	code_ring_write(at, bytes, record->size);
	SHARED_PUBLISH(channel->code_written, end);
	if (start / (CODE_RING_BYTES / 4) != end / (CODE_RING_BYTES / 4))
		bell_ring(&channel->recorder_bell);
}

static void use_buffer(struct thread *thread, uint64_t sequence)
{
	thread->context.cursor = channel_buffer(thread->channel, sequence);
	thread->log_end = thread->context.cursor + LOG_BUFFER_WORDS;
	/* Most threads never get far, so each guard page is made when its buffer is first used. */
	if (sequence < LOG_BUFFERS && SYS(mprotect, thread->log_end, PAGE_BYTES, PROT_NONE) < 0)
		runtime_fail("can't protect a log buffer", "raise the sysctl vm.max_map_count");
}

static void read_name(char name[TASK_NAME_BYTES + 1])
{
	memset(name, 0, TASK_NAME_BYTES + 1);
	SYS(prctl, PR_GET_NAME, name);
}

static void log_task(struct thread *thread)
{
	struct record_task task = {thread->pid, thread->tid};
	log_record(thread, RECORD_TASK, &task, sizeof(task), thread->name);
}

void log_start(struct thread *thread, struct channel *channel)
{
	thread->channel = channel;
	thread->block_base = 0;
	channel->pid = thread->pid;
	use_buffer(thread, 0);
	read_name(thread->name);
	log_task(thread);
	log_clocks(thread);
	SHARED_STORE(channel->state, CHANNEL_STARTED);
	bell_ring(&channel->recorder_bell);
}

void log_name_if_changed(struct thread *thread)
{
	char name[TASK_NAME_BYTES + 1];
	read_name(name);
	if (strcmp(name, thread->name) == 0)
		return;
	memcpy(thread->name, name, sizeof(name));
	log_task(thread);
}

void log_clocks(struct thread *thread)
{
	if (!settings.logs_clocks)
		return;
	struct record_clocks record = clock_read_all(thread->channel->costs.translating);
	log_record(thread, RECORD_CLOCKS, &record, sizeof(record), NULL);
}

void log_next_buffer(struct thread *thread)
{
	struct channel *channel = thread->channel;
	uint64_t next = channel->buffers_filled + 1;
	uint64_t filled_at = clock_now();
	channel->filled_at[(next - 1) % LOG_BUFFERS] = filled_at;
	SHARED_STORE(channel->buffers_filled, next);
	/* Waking another processor is dear in a VM, so it is done for two buffers at a time. */
	if (next - SHARED_LOAD(channel->buffers_drained) >= 2)
		bell_ring(&channel->recorder_bell);
	for (;;) {
		uint32_t seen = bell_read(&channel->runtime_bell);
		if (next - SHARED_LOAD(channel->buffers_drained) < LOG_BUFFERS ||
		    channel_is_abandoned(channel))
			break;
		thread_wait_for_bell(thread, &channel->runtime_bell, seen, PATIENCE_MICROSECONDS);
	}
	if (settings.measures_costs)
		channel->costs.waiting += costs_since(filled_at);
	use_buffer(thread, next);
	log_clocks(thread);
	log_name_if_changed(thread);
	turn_note_time(thread, filled_at);
}

static uint32_t *log_reserve(struct thread *thread, size_t words)
{
	if ((size_t)(thread->log_end - thread->context.cursor) < words)
		log_next_buffer(thread);
	uint32_t *place = thread->context.cursor;
	thread->context.cursor += words;
	return place;
}

void log_run(struct thread *thread, uint32_t word)
{
	*log_reserve(thread, 1) = word;
}

void log_record(struct thread *thread, enum record_kind kind, const void *fields, size_t size,
		const char *text)
{
	size_t text_size = text ? strlen(text) : 0;
	size_t words = RECORD_HEADER_WORDS + (size + text_size) / sizeof(uint32_t) + 1;
	uint32_t *record = log_reserve(thread, words);
	uint64_t time = clock_now();
	uint8_t *body = (uint8_t *)(record + RECORD_HEADER_WORDS);
	record[words - 1] = 0;
	__builtin_memcpy(record + 1, &time, sizeof(time));
	if (size)
		memcpy(body, fields, size);
	if (text_size)
		memcpy(body + size, text, text_size + 1);
	SHARED_PUBLISH(record[0], RECORD_WORD(kind, words));
	thread->last_record = record;
}

static size_t bulk_words(size_t size)
{
	return (sizeof(struct record_bulk) + size + sizeof(uint32_t) - 1) / sizeof(uint32_t);
}

uint8_t *log_open_bulk(struct thread *thread, size_t most)
{
	thread->context.cursor = log_reserve(thread, bulk_words(most));
	return (uint8_t *)thread->context.cursor + sizeof(struct record_bulk);
}

void log_close_bulk(struct thread *thread, enum record_kind kind, struct record_bulk bulk)
{
	uint32_t *record = thread->context.cursor;
	bulk.word = 0;
	memcpy(record, &bulk, sizeof(bulk));
	SHARED_PUBLISH(record[0], RECORD_WORD(kind, bulk_words(bulk.size)));
	thread->context.cursor += bulk_words(bulk.size);
	thread->last_record = record;
}

void log_gap(struct thread *thread, enum trail_gap_reason reason, const char *why)
{
	struct record_gap gap = {reason};
	log_record(thread, RECORD_GAP, &gap, sizeof(gap), why);
}

void log_take_back_record(struct thread *thread)
{
	uint32_t *record = thread->last_record;
	SHARED_STORE(record[0], 0);
	memset(record, 0, (size_t)(thread->context.cursor - record) * sizeof(*record));
	thread->context.cursor = record;
}

void log_correct_run(struct thread *thread, uint32_t count)
{
	if (settings.logs_nothing)
		return;
	uint32_t *run = thread->context.cursor - 1;
	if (count) {
		*run = (*run & ~0xffu) | count;
	} else {
		*run = 0;
		thread->context.cursor = run;
	}
}

void log_stop_in_block(struct thread *thread, const struct block *block, uint32_t count)
{
	/* Even with a count of 0, since other quiet blocks may have led here. */
	if (block->quiet)
		log_run(thread, footprint_word(cache_block_number(block), TRAIL_ENDING_NONE));
	else if (!block->left_out || count == 0)
		log_correct_run(thread, count);
}
