#include "analysis/code_origin.h"

#include <string.h>
#include <sys/mman.h>

#include "analysis/acts.h"
#include "analysis/code_identity.h"
#include "base/array.h"
#include "isa/classify.h"
#include "isa/linux.h"
#include "symbols/file_bytes.h"
#include "trail/search.h"
#include "trail/threads.h"

#define PAGE 4096u
#define ARM_HELPERS_ADDRESS 0xffff0000u

static bool add_change(struct code_origins *origins, struct protection_change change)
{
	if (!ARRAY_RESERVE(origins->changes, origins->capacity, origins->count + 1))
		return false;
	origins->changes[origins->count++] = change;
	return true;
}

/* All of these take an address, a size and a protection, on every ISA that passes them in
 * registers.
 */
static bool sets_protection(const struct trail_event *call)
{
	const struct syscall_info *info =
		linux_syscall_to_print(call->syscall.isa, call->syscall.number);
	return info && (strncmp(info->name, "mmap", 4) == 0 || strstr(info->name, "mprotect")) &&
	       strlen(info->arguments) >= 3;
}

/* `pending` is what the system call in progress will do if it succeeds. */
static bool take_event(struct code_origins *origins, const struct trail_stream *stream,
		       const struct trail_event *event, struct protection_change *pending)
{
	struct protection_change whole = {event->time, 0, UINT64_MAX, stream->pid,
					  .protection = PROT_EXEC};
	switch (event->kind) {
	case TRAIL_EVENT_MAP:
		origins->knows_files |= event->map.module != 0;
		return true;
	case TRAIL_EVENT_START:
		whole.heir_of = event->start.parent_pid;
		return event->start.origin != TRAIL_ORIGIN_FORK || add_change(origins, whole);
	case TRAIL_EVENT_EXEC:
		return add_change(origins, whole);
	case TRAIL_EVENT_SYSCALL:
		*pending = (struct protection_change){
			.address = event->syscall.arguments[0],
			.size = sets_protection(event) ? event->syscall.arguments[1] : 0,
			.pid = stream->pid,
			.protection = (uint32_t)event->syscall.arguments[2],
		};
		return true;
	case TRAIL_EVENT_SYSCALL_RESULT:
		if (!pending->size || linux_result_error(event->syscall.result))
			return true;
		whole = *pending;
		whole.time = event->time;
		whole.address =
			event->syscall.result ? (uint64_t)event->syscall.result : whole.address;
		pending->size = 0;
		return add_change(origins, whole);
	default:
		return true;
	}
}

/* The events at the last position are read again next time. Repeating a change does no harm. */
static struct trail_error *scan_stream(struct code_origins *origins,
				       const struct trail_stream *stream, uint64_t *scanned)
{
	struct trail_events *events;
	struct trail_error *err =
		trail_events_create(origins->trail, (struct trail_position){stream->id, *scanned},
				    TRAIL_BEFORE_EVENTS, &events);
	if (err)
		return err;
	struct protection_change pending = {0};
	for (const struct trail_event *event; !err;) {
		if ((err = trail_events_next(events, &event))) {
			/* The walk that follows reports damage. */
			if (!trail_events_skip(events))
				break;
			trail_error_destroy(err);
			err = NULL;
			continue;
		}
		if (!event)
			break;
		*scanned = event->position.index;
		if (!take_event(origins, stream, event, &pending))
			err = error_no_memory();
	}
	trail_events_destroy(events);
	return err;
}

static int compare_changes(const void *left, const void *right)
{
	return COMPARE(((const struct protection_change *)left)->time,
		       ((const struct protection_change *)right)->time);
}

struct trail_error *code_origins_update(struct code_origins *origins, const struct trail *trail,
					struct symbols *symbols)
{
	origins->trail = trail;
	origins->symbols = symbols;
	size_t before = origins->count;
	const struct trail_stream *stream;
	for (size_t i = 0; (stream = trail_thread_at(trail, i)); i++) {
		struct pair key = {stream->id, 0};
		uint32_t number = pair_map_get(&origins->by_stream, key);
		if (!number) {
			number = (uint32_t)origins->by_stream.count + 1;
			if (!ARRAY_RESERVE(origins->scanned, origins->scanned_capacity, number) ||
			    !pair_map_add(&origins->by_stream, key, number))
				return error_no_memory();
			origins->scanned[number - 1] = stream->first;
		}
		struct trail_error *err =
			scan_stream(origins, stream, &origins->scanned[number - 1]);
		if (err)
			return err;
	}
	if (origins->count > before)
		qsort(origins->changes, origins->count, sizeof(*origins->changes), compare_changes);
	return NULL;
}

struct trail_error *code_origins_enter(struct code_origins *origins, struct trail_position at)
{
	const struct trail_stream *stream = trail_stream_find(origins->trail, at.stream);
	struct trail_events *events;
	struct trail_error *err =
		trail_events_create(origins->trail, at, TRAIL_BEFORE_EVENTS, &events);
	if (err)
		return err;
	const struct trail_event *latest = NULL;
	trail_error_destroy(trail_events_prev(events, &latest));
	uint64_t time = latest ? latest->time : stream->start_time;
	trail_events_destroy(events);
	origins->pid = stream->pid;
	origins->passed = COUNT_LEADING(origins->count, origins->changes[i].time <= time);
	origins->epoch++;
	return NULL;
}

void code_origins_pass(struct code_origins *origins, uint64_t time)
{
	for (; origins->passed < origins->count && origins->changes[origins->passed].time <= time;
	     origins->passed++) {
		const struct protection_change *change = &origins->changes[origins->passed];
		if (change->pid != origins->pid)
			continue;
		if (change->size / PAGE >= ORIGIN_PAGES_CACHED) {
			origins->epoch++;
			continue;
		}
		for (uint64_t i = 0; i <= change->size / PAGE; i++)
			origins->pages[(change->address / PAGE + i) % ORIGIN_PAGES_CACHED].epoch =
				0;
	}
}

static bool covers(const struct protection_change *change, uint32_t pid, uint64_t page)
{
	return change->pid == pid && page * PAGE - change->address < change->size;
}

static bool is_writable(const struct code_origins *origins, uint64_t page)
{
	const struct protection_change *found = NULL;
	uint32_t pid = origins->pid;
	for (size_t i = origins->passed; !found && i-- > 0;) {
		const struct protection_change *change = &origins->changes[i];
		if (covers(change, pid, page) && change->heir_of)
			pid = change->heir_of;
		else if (covers(change, pid, page))
			found = change;
	}
	/* It runs, so another thread must have made it executable since this one's last event. */
	for (size_t i = origins->passed;
	     found && !(found->protection & PROT_EXEC) && i < origins->count; i++)
		if (covers(&origins->changes[i], origins->pid, page) &&
		    (origins->changes[i].protection & PROT_EXEC))
			found = &origins->changes[i];
	return found && (found->protection & PROT_WRITE);
}

static bool is_the_kernels(const struct trail_block *block)
{
	bool is_arm = block->isa == TRAIL_ISA_ARM || block->isa == TRAIL_ISA_THUMB;
	return block->address >> 63 || (is_arm && block->address >= ARM_HELPERS_ADDRESS);
}

static uint32_t origin_of_block(struct code_origins *origins, const struct trail_block *block)
{
	const struct trail_info *info = trail_info(origins->trail);
	const struct trail_module *module = trail_module_find(origins->trail, block->module);
	if (is_the_kernels(block))
		return 0;
	if (origins->module != block->module)
		origins->is_anonymous = module_identify(origins->trail, block->module).is_anonymous;
	origins->module = block->module;
	if (!block->module || origins->is_anonymous)
		return origins->knows_files ? ACT_ANONYMOUS | ACT_WRITTEN : 0;
	if (!module || module->path[0] == '[')
		return 0;
	if (info->started && module->modified > info->started &&
	    (!info->complete || module->modified - info->started <= info->duration))
		return ACT_WRITTEN;
	uint8_t bytes[TRAIL_BLOCK_INSTRUCTIONS_MAX * ISA_INSTRUCTION_BYTES_MAX];
	size_t size =
		symbols_read_file(origins->symbols, block->module, block->module_offset, bytes,
				  block->size < sizeof(bytes) ? block->size : sizeof(bytes));
	return memcmp(bytes, block->bytes, size) != 0 ? ACT_WRITTEN : 0;
}

uint32_t code_origin_of(struct code_origins *origins, const struct trail_step *step)
{
	uint64_t key = (uint64_t)step->space << 32 | step->block_number;
	struct cached_origin *block = &origins->blocks[step->block_number % ORIGIN_BLOCKS_CACHED];
	if (block->key != key)
		*block = (struct cached_origin){key, 0, origin_of_block(origins, step->block)};

	uint64_t number = step->address / PAGE;
	struct cached_origin *page = &origins->pages[number % ORIGIN_PAGES_CACHED];
	if (page->key != number || page->epoch != origins->epoch)
		*page = (struct cached_origin){number, origins->epoch,
					       is_writable(origins, number) ? ACT_WRITABLE : 0};
	return block->flags | page->flags;
}

void code_origins_release(struct code_origins *origins)
{
	free(origins->changes);
	free(origins->scanned);
	pair_map_release(&origins->by_stream);
}
