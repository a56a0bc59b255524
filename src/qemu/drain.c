#include "qemu/drain.h"

#include <string.h>

#include "base/array.h"

#define BATCH_BLOCKS 2048
#define BATCH_BYTES (256 << 10)

/* Blocks on their way to the store, with their lengths and bytes. */
struct block_batch {
	struct trail_block blocks[BATCH_BLOCKS];
	size_t count;
	uint8_t data[BATCH_BYTES];
	size_t data_size;
};

/* A guest program shares QEMU's address space, and can write anywhere in it. */
static void fail_overwritten(struct store *store)
{
	store_fail(store, error_new(TRAIL_ERROR_CORRUPT, "the plugin's log was overwritten"));
}

/* Where the final words end, or `drained` if the counts are impossible. */
static uint64_t final_end(const struct shared_log *log, uint64_t drained, struct store *store)
{
	uint64_t written = SHARED_LOAD(log->written);
	uint64_t settled = SHARED_LOAD(log->settled);
	uint64_t end = settled >= written ? settled : written - 1;
	if (end <= drained)
		return drained;
	if (end - drained <= SHARED_LOG_WORDS)
		return end;
	fail_overwritten(store);
	return drained;
}

static void give_room(struct shared_log *log, uint64_t drained)
{
	SHARED_STORE(log->drained, drained);
	bell_ring(&log->room);
}

/* Returns its length in words, or 0 if no record starts at `at` and ends by `end`. */
static size_t copy_record(const struct shared_log *log, uint64_t at, uint64_t end,
			  struct drained_record *out)
{
	uint32_t first = log->words[at % SHARED_LOG_WORDS];
	size_t words = SHARED_RECORD_WORDS(first);
	size_t size = (words - 1) * sizeof(first);
	if (first & 0xff || !words || words > end - at || size > SHARED_RECORD_BYTES_MAX)
		return 0;
	size_t offset = (at + 1) % SHARED_LOG_WORDS * sizeof(first);
	size_t before_wrap =
		size < sizeof(log->words) - offset ? size : sizeof(log->words) - offset;
	memcpy(out->bytes, (const char *)log->words + offset, before_wrap);
	memcpy(out->bytes + before_wrap, log->words, size - before_wrap);
	memset(out->bytes + size, 0, sizeof(uint64_t));
	out->kind = SHARED_RECORD_KIND(first);
	out->size = size;
	return words;
}

static void fail_as_told(struct store *store, const struct drained_record *record)
{
	store_fail(store, error_new(TRAIL_ERROR_UNSUPPORTED, "%s", record->bytes));
}

static void store_batch(struct code_drain *code, struct block_batch *batch)
{
	anonymous_code_store_names(&code->space.anonymous);
	if (batch->count)
		store_add_blocks(code->space.store, code->space.id, batch->blocks, batch->count);
	code->space.block_count += (uint32_t)batch->count;
	batch->count = batch->data_size = 0;
}

static bool take_block(struct code_drain *code, const struct drained_record *record,
		       struct block_batch *batch)
{
	struct shared_block head;
	if (record->size < sizeof(head))
		return false;
	memcpy(&head, record->bytes, sizeof(head));
	size_t data_size = (size_t)head.count + head.size;
	if (!head.count || data_size > record->size - sizeof(head))
		return false;
	if (batch->count == BATCH_BLOCKS || data_size > BATCH_BYTES - batch->data_size)
		store_batch(code, batch);

	uint8_t *data =
		memcpy(batch->data + batch->data_size, record->bytes + sizeof(head), data_size);
	size_t sum = 0;
	for (size_t i = 0; i < head.count; i++)
		sum += data[i] ? data[i] : (size_t)UINT16_MAX + 1;
	if (sum != head.size)
		return false;
	batch->data_size += data_size;
	struct trail_block *block = &batch->blocks[batch->count++];
	*block = (struct trail_block){
		.address = head.address,
		.bytes = data + head.count,
		.lengths = data,
		.generation = head.generation,
		.size = head.size,
		.count = head.count,
		.isa = head.isa,
		.ending = head.ending,
	};
	if (code->hooks->locate)
		code->hooks->locate(code, &head, block);
	return true;
}

static bool take_code_record(struct code_drain *code, const struct drained_record *record,
			     struct block_batch *batch)
{
	if (record->kind == SHARED_BLOCK)
		return take_block(code, record, batch);
	if (record->kind == SHARED_FAILURE) {
		fail_as_told(code->space.store, record);
		return true;
	}
	return record->kind >= SHARED_USER_KINDS && code->hooks->code_record &&
	       code->hooks->code_record(code, record);
}

void code_drain_run(struct code_drain *code)
{
	struct store *store = code->space.store;
	uint64_t end = final_end(code->log, code->drained, store);
	if (end == code->drained)
		return;
	struct block_batch *batch = malloc(sizeof(*batch));
	if (!batch) {
		store_fail(store, error_no_memory());
		return;
	}
	batch->count = batch->data_size = 0;
	for (uint64_t at = code->drained; at < end;) {
		struct drained_record record;
		size_t words = copy_record(code->log, at, end, &record);
		if (!words || !take_code_record(code, &record, batch)) {
			fail_overwritten(store);
			break;
		}
		at += words;
	}
	store_batch(code, batch);
	free(batch);
	code->drained = end;
	give_room(code->log, end);
}

static void drain_space(struct space *space)
{
	code_drain_run((struct code_drain *)space);
}

void code_drain_open(struct code_drain *code, struct store *store, const struct drain_hooks *hooks,
		     struct shared_log *log, struct code_drain *parent, uint32_t inherited)
{
	*code = (struct code_drain){.hooks = hooks, .log = log};
	space_prepare(&code->space, store, NULL, parent ? &parent->space : NULL);
	code->space.drain = drain_space;
	if (inherited > code->space.block_count)
		fail_overwritten(store);
	code->space.block_count = inherited;
	space_start(&code->space);
}

void code_drain_close(struct code_drain *code)
{
	space_finish(&code->space);
}

void flow_drain_open(struct flow_drain *flow, uint32_t id, struct code_drain *code,
		     struct shared_log *log, struct encoder_pool *pool, uint64_t epoch)
{
	struct space *space = &code->space;
	*flow = (struct flow_drain){
		.stream =
			{.store = space->store, .pool = pool, .space = space, .id = id, .first = 1},
		.code = code,
		.log = log,
		.epoch = epoch,
	};
	store_enter_space(space->store, id, space->id);
}

static void advance_time(struct flow_drain *flow, uint64_t clock)
{
	stream_advance_time(&flow->stream, clock > flow->epoch ? clock - flow->epoch : 0);
}

static bool is_boolean(const bool *value)
{
	return *(const uint8_t *)value <= 1;
}

static bool is_sound(const struct trail_event *event)
{
	switch (event->kind) {
	case TRAIL_EVENT_EXEC:
		return is_boolean(&event->exec.restated);
	case TRAIL_EVENT_EXIT:
		return is_boolean(&event->exit.process);
	case TRAIL_EVENT_GAP:
		return is_boolean(&event->gap.in_flow);
	case TRAIL_EVENT_ACCESS:
		return false; /* those have a record of their own */
	default:
		return event->kind != 0;
	}
}

static bool take_event(struct flow_drain *flow, const struct drained_record *record)
{
	struct trail_event event;
	if (record->size < sizeof(event))
		return false;
	memcpy(&event, record->bytes, sizeof(event));
	if (!is_sound(&event))
		return false;
	size_t text_offset = sizeof(event);
	if (event.kind == TRAIL_EVENT_SIGNAL) {
		event.signal.registers = (const void *)(record->bytes + sizeof(event));
		text_offset += event.signal.register_count * sizeof(uint64_t);
		if (event.signal.register_count > TRAIL_REGISTERS_MAX || text_offset > record->size)
			return false;
	}
	event.text = record->bytes + text_offset;
	advance_time(flow, event.time);
	if (event.kind == TRAIL_EVENT_START && stream_position(&flow->stream).index == 1)
		flow->stream.start_time = flow->stream.time;
	if (flow->code->hooks->event)
		flow->code->hooks->event(flow, &event);
	else
		stream_add_event(&flow->stream, &event);
	return true;
}

static bool take_access(struct flow_drain *flow, const struct drained_record *record)
{
	struct shared_access access;
	if (record->size < sizeof(access))
		return false;
	memcpy(&access, record->bytes, sizeof(access));
	if (!is_boolean(&access.is_write))
		return false;
	if (!ARRAY_RESERVE(flow->accesses, flow->access_capacity, flow->access_count + 1))
		return store_fail(flow->stream.store, error_no_memory());
	flow->accesses[flow->access_count++] = (struct trail_event){
		.kind = TRAIL_EVENT_ACCESS,
		.position.index = access.instruction,
		.access = {access.address,
			   {access.value[0], access.value[1]},
			   access.size,
			   access.is_write},
	};
	return true;
}

static bool take_flow_record(struct flow_drain *flow, const struct drained_record *record)
{
	switch (record->kind) {
	case SHARED_TIME:
		advance_time(flow, record->alignment);
		return true;
	case SHARED_EVENT:
		return take_event(flow, record);
	case SHARED_ACCESS:
		return take_access(flow, record);
	case SHARED_RUNS:
		stream_add_runs_with_events(&flow->stream, (const void *)record->bytes,
					    record->size / sizeof(uint32_t), flow->accesses,
					    flow->access_count);
		flow->access_count = 0;
		return true;
	case SHARED_FAILURE:
		fail_as_told(flow->stream.store, record);
		return true;
	default:
		return record->kind >= SHARED_USER_KINDS && flow->code->hooks->flow_record &&
		       flow->code->hooks->flow_record(flow, record);
	}
}

/* Returns how many words it took: none if they are malformed. */
static size_t take_items(struct flow_drain *flow, uint64_t end)
{
	size_t offset = flow->drained % SHARED_LOG_WORDS;
	const uint32_t *words = flow->log->words + offset;
	if (*words & 0xff) {
		size_t left = end - flow->drained;
		size_t before_wrap = SHARED_LOG_WORDS - offset;
		return stream_add_runs(&flow->stream, words,
				       left < before_wrap ? left : before_wrap);
	}
	struct drained_record record;
	size_t length = copy_record(flow->log, flow->drained, end, &record);
	return length && take_flow_record(flow, &record) ? length : 0;
}

static uint64_t drain_to(struct flow_drain *flow, uint64_t end)
{
	uint64_t total = end - flow->drained;
	while (flow->drained < end) {
		size_t taken = take_items(flow, end);
		if (!taken)
			fail_overwritten(flow->stream.store);
		flow->drained = taken ? flow->drained + taken : end;
	}
	if (total) {
		give_room(flow->log, end);
		stream_pause(&flow->stream);
	}
	return total;
}

uint64_t flow_drain_run(struct flow_drain *flow)
{
	return drain_to(flow, final_end(flow->log, flow->drained, flow->stream.store));
}

void flow_drain_count_rest(struct flow_drain *flow)
{
	struct shared_log *log = flow->log;
	while (log->uncounted_end - log->written - 1 < SHARED_PAGE_WORDS &&
	       log->words[log->written % SHARED_LOG_WORDS] & 0xff)
		log->written++;
}

void flow_drain_take_rest(struct flow_drain *flow)
{
	struct shared_log *log = flow->log;
	if (log->settled < log->written)
		log->settled = log->written;
	flow_drain_run(flow);
	uint32_t pending = log->pending;
	if (pending & 0xff)
		stream_add_runs(&flow->stream, &pending, 1);
	log->pending = 0;
}

void flow_drain_close(struct flow_drain *flow)
{
	stream_close(&flow->stream);
	free(flow->accesses);
}
