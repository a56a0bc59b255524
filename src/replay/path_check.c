#include "replay/path_check.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "engine/replay_protocol.h"
#include "engine/translator/translate.h"
#include "trail/chunks.h"
#include "trail/search.h"

#define WALKS_KEPT 8

/* A place in one decoded chunk of a stream's flow. */
struct walk {
	const struct flow_chunk *chunk; /* NULL if it is unused */
	struct space_code *code;
	struct flow flow;
	const struct trail_block **blocks; /* for each distinct run */
	uint32_t *words;		   /* likewise: the machine's word that matched it, or 0 */
	uint32_t step;
	uint32_t done; /* instructions of that step */
	uint64_t index;
	uint64_t used_at;
};

struct path_check {
	const struct trail *trail;
	struct machines *machines;
	uint64_t *addresses; /* of the machine's blocks */
	size_t address_count;
	size_t address_capacity;
	uint32_t note[4]; /* one that is being read */
	size_t note_size;
	uint32_t stream;
	uint64_t index; /* while there is no walk */
	struct walk *walk;
	struct walk walks[WALKS_KEPT];
	uint64_t uses;
};

struct trail_error *path_check_create(const struct trail *trail, const struct path_check *parent,
				      struct machines *machines, struct path_check **out)
{
	AUTO_FREE struct path_check *check = calloc(1, sizeof(*check));
	size_t known = parent ? parent->address_count : 0;
	if (!check || !(check->addresses = calloc(known + 1, sizeof(*check->addresses))))
		return error_no_memory();
	for (size_t i = 0; i < known; i++)
		check->addresses[i] = parent->addresses[i];
	check->address_count = known;
	check->address_capacity = known + 1;
	check->trail = trail;
	check->machines = machines;
	*out = TAKE(check);
	return NULL;
}

void path_check_destroy(struct path_check *check)
{
	if (!check)
		return;
	for (struct walk *walk = check->walks; walk < check->walks + WALKS_KEPT; walk++) {
		space_code_close(walk->code);
		flow_release(&walk->flow);
		free(walk->blocks);
		free(walk->words);
	}
	free(check->addresses);
	free(check);
}

static struct trail_error *decode(const struct trail *trail, const struct flow_chunk *chunk,
				  struct walk *walk)
{
	walk->chunk = NULL;
	if (!walk->blocks)
		walk->blocks = malloc(FLOW_RUNS_MAX * sizeof(const struct trail_block *));
	if (!walk->words)
		walk->words = malloc(FLOW_RUNS_MAX * sizeof(*walk->words));
	if (!walk->blocks || !walk->words)
		return error_no_memory();
	if (walk->code && space_code_space(walk->code) != chunk->space)
		space_code_close(TAKE(walk->code));
	if (walk->code)
		space_code_unpin(walk->code);
	struct trail_error *err =
		walk->code ? NULL : space_code_open(trail, chunk->space, &walk->code);
	err = err ? err : trail_flow_read_unchecked(trail, chunk, &walk->flow);
	err = err ? err : space_code_resolve(walk->code, &walk->flow, walk->blocks);
	if (err)
		return err;
	memset(walk->words, 0, walk->flow.run_count * sizeof(*walk->words));
	walk->chunk = chunk;
	walk->step = walk->done = 0;
	walk->index = chunk->first.index;
	return NULL;
}

static struct trail_error *diverge(struct path_check *check, uint64_t index, const char *how,
				   uint64_t address)
{
	check->machines->divergence = (struct trail_position){check->stream, index};
	return error_new(TRAIL_ERROR_DIVERGED,
			 "the replay diverges at %" PRIu32 ":%" PRIu64 ": %s 0x%" PRIx64,
			 check->stream, index, how, address);
}

/* A walk that a thread has just used up is the best to decode its next chunk into. */
static struct walk *choose_walk(struct path_check *check, const struct flow_chunk *chunk)
{
	struct walk *chosen = check->walks;
	for (struct walk *walk = check->walks; walk < check->walks + WALKS_KEPT; walk++) {
		if (walk->chunk == chunk)
			return walk;
		if (walk->chunk && walk->step == walk->flow.step_count)
			walk->used_at = 0;
		if (walk->used_at < chosen->used_at)
			chosen = walk;
	}
	return chosen;
}

static struct trail_error *find_walk(struct path_check *check, uint64_t address)
{
	size_t count;
	uint64_t index = check->walk ? check->walk->index : check->index;
	const struct flow_chunk *chunks = trail_flow_chunks(check->trail, check->stream, &count);
	size_t at = COUNT_LEADING(count, chunks[i].first.index + chunks[i].instructions <= index);
	if (at == count || chunks[at].first.index > index)
		return diverge(check, index,
			       "the recorded flow has nothing there, but it runs on at", address);
	struct walk *walk = choose_walk(check, &chunks[at]);
	struct trail_error *err =
		walk->chunk == &chunks[at] ? NULL : decode(check->trail, &chunks[at], walk);
	if (err)
		return err;
	while (walk->index < index && walk->step < walk->flow.step_count) {
		uint32_t left = walk->flow.runs[walk->flow.steps[walk->step]].count - walk->done;
		bool is_whole = left <= index - walk->index;
		walk->done = is_whole ? 0 : walk->done + (uint32_t)(index - walk->index);
		walk->index = is_whole ? walk->index + left : index;
		walk->step += is_whole;
	}
	if (walk->step == walk->flow.step_count || walk->index != index)
		return error_new(TRAIL_ERROR_CORRUPT,
				 "%s: the flow at %" PRIu32 ":%" PRIu64 " is damaged",
				 trail_info(check->trail)->path, check->stream, index);
	walk->used_at = ++check->uses;
	check->walk = walk;
	return NULL;
}

static uint64_t address_in(const struct trail_block *block, uint32_t count)
{
	uint64_t address = block->address;
	for (uint32_t i = 0; i < count; i++)
		address += block->lengths[i];
	return address;
}

/* Instructions that start at one address and run straight on are the same on both sides. */
static struct trail_error *compare_run(struct path_check *check, uint32_t word)
{
	uint64_t address = word >> 8 < check->address_count ? check->addresses[word >> 8] : 0;
	for (uint32_t left = word & 0xff; left;) {
		struct trail_error *err =
			!check->walk || check->walk->step == check->walk->flow.step_count
				? find_walk(check, address)
				: NULL;
		if (err)
			return err;
		struct walk *walk = check->walk;
		assert(walk);
		uint16_t run = walk->flow.steps[walk->step];
		uint32_t length = walk->flow.runs[run].count;
		if (address_in(walk->blocks[run], walk->done) != address)
			return diverge(check, walk->index, "the recording went elsewhere than",
				       address);
		if (walk->done == 0 && left == length && left == (word & 0xff))
			walk->words[run] = word;
		uint32_t shared = left < length - walk->done ? left : length - walk->done;
		left -= shared;
		walk->done += shared;
		walk->index += shared;
		if (left)
			address = address_in(walk->blocks[run], walk->done);
		if (walk->done == length) {
			walk->step++;
			walk->done = 0;
		}
	}
	return NULL;
}

static size_t skip_known_runs(struct walk *walk, const uint32_t *words, size_t count)
{
	const uint16_t *steps = walk->flow.steps + walk->step;
	const uint32_t *known = walk->words;
	size_t left = walk->flow.step_count - walk->step;
	size_t same = 0;
	uint64_t instructions = 0;
	count = count < left ? count : left;
	for (; same + 4 <= count; same += 4) {
		const uint32_t *four = words + same;
		__builtin_prefetch(four + 512);
		if ((four[0] ^ known[steps[same]]) | (four[1] ^ known[steps[same + 1]]) |
		    (four[2] ^ known[steps[same + 2]]) | (four[3] ^ known[steps[same + 3]]))
			break;
		instructions +=
			(four[0] & 0xff) + (four[1] & 0xff) + (four[2] & 0xff) + (four[3] & 0xff);
	}
	for (; same < count && words[same] == known[steps[same]]; same++)
		instructions += words[same] & 0xff;
	walk->step += (uint32_t)same;
	walk->index += instructions;
	return same;
}

/* Compares runs up to the next note, and moves `*at` there. */
static struct trail_error *compare_runs(struct path_check *check, const uint32_t *words,
					size_t count, size_t *at)
{
	for (;; ++*at) {
		if (check->walk && !check->walk->done)
			*at += skip_known_runs(check->walk, words + *at, count - *at);
		if (*at == count || !(words[*at] & 0xff))
			return NULL;
		struct trail_error *err = compare_run(check, words[*at]);
		if (err)
			return err;
	}
}

/* The guest may have overwritten the note, or the log. */
static struct trail_error *compare_log(struct path_check *check, size_t log, size_t first,
				       size_t count)
{
	size_t at = 0;
	struct trail_error *err =
		log < MACHINE_SHARED_LOGS && first + count <= MACHINE_LOG_WORDS
			? compare_runs(check, check->machines->area->logs[log].words + first, count,
				       &at)
			: NULL;
	return err || at == count ? err
				  : diverge(check, check->walk ? check->walk->index : check->index,
					    "its own log was overwritten, at word", first + at);
}

static struct trail_error *take_note(struct path_check *check)
{
	const uint32_t *note = check->note;
	uint64_t value = note[2] | (uint64_t)note[3] << 32;
	check->note_size = 0;
	if (note[0] == PATH_LOG)
		return compare_log(check, note[1], note[2], note[3]);
	if (note[0] == PATH_SWITCH) {
		check->stream = note[1];
		check->index = value;
		check->walk = NULL;
		return NULL;
	}
	if (note[1] > check->address_count || note[1] >= BLOCK_NUMBER_LIMIT ||
	    !ARRAY_RESERVE(check->addresses, check->address_capacity, (size_t)note[1] + 1))
		return error_no_memory();
	/* The machine has emptied its cache, and numbers its blocks anew. */
	for (size_t i = 0; note[1] < check->address_count && i < WALKS_KEPT; i++) {
		if (check->walks[i].chunk)
			memset(check->walks[i].words, 0, FLOW_RUNS_MAX * sizeof(uint32_t));
	}
	check->addresses[note[1]] = value;
	check->address_count = note[1] + 1;
	return NULL;
}

struct trail_error *path_check_read(void *context, const uint32_t *words, size_t count)
{
	struct path_check *check = context;
	struct trail_error *err = NULL;
	for (size_t at = 0; !err && at < count; at++) {
		err = check->note_size ? NULL : compare_runs(check, words, count, &at);
		if (err || at == count)
			break;
		check->note[check->note_size++] = words[at];
		if (check->note_size == ARRAY_LENGTH(check->note))
			err = take_note(check);
	}
	return err;
}
