/* Running an exact number of instructions.
 *
 * A word in the log stands for at most BLOCK_INSNS_MAX of them. So the cursor starts only as far
 * before the guard page as is safe, the words are added up when it gets there, and that repeats.
 * The last few instructions run as a block that is cut short. */
#include <string.h>
#include <sys/mman.h>

#include "engine/bell.h"
#include "engine/machine/machine.h"
#include "engine/translator/translate.h"

/* Fewer words than this are copied to the path, which saves a shared log. */
#define LENT_WORDS_MIN 8192
#define WORDS_IN_GROUP 16

struct machine_progress machine_progress;
static const uint32_t *uncounted;
static size_t shared_log;
static uint64_t lent_until[MACHINE_SHARED_LOGS]; /* the controller has read this much of the path */

bool machine_make_log(struct thread *thread)
{
	long log = runtime_map(sizeof(struct machine_log), PROT_READ | PROT_WRITE);
	if (sys_failed(log))
		return false;
	struct machine_log *own = (struct machine_log *)log;
	uncounted = thread->context.cursor = thread->log_end = own->words + MACHINE_LOG_WORDS;
	for (size_t i = 0; i <= MACHINE_SHARED_LOGS; i++) {
		struct machine_log *each = i < MACHINE_SHARED_LOGS ? &machine_area->logs[i] : own;
		if (sys_failed(SYS(mprotect, each->guard, sizeof(each->guard), PROT_NONE)))
			return false;
	}
	return true;
}

static void await_reading(uint64_t words)
{
	for (uint64_t read; (read = SHARED_LOAD(machine_area->path_read)) < words;)
		machine_await_reader(read);
}

void machine_send(const uint32_t *words, size_t count)
{
	struct machine_area *area = machine_area;
	uint64_t start = area->path_written;
	if (start + count > MACHINE_PATH_WORDS)
		await_reading(start + count - MACHINE_PATH_WORDS);
	size_t offset = start % MACHINE_PATH_WORDS;
	size_t first = count < MACHINE_PATH_WORDS - offset ? count : MACHINE_PATH_WORDS - offset;
	memcpy(area->path + offset, words, first * sizeof(*words));
	memcpy(area->path, words + first, (count - first) * sizeof(*words));
	SHARED_PUBLISH(area->path_written, start + count);
	if (start / (MACHINE_PATH_WORDS / 4) != (start + count) / (MACHINE_PATH_WORDS / 4))
		bell_ring(&area->controller_bell);
}

static void send(const uint32_t *words, size_t count)
{
	if (!machine_progress.sends_path || !count)
		return;
	if (count < LENT_WORDS_MIN)
		return machine_send(words, count);
	uint32_t first = (uint32_t)(words - machine_area->logs[shared_log].words);
	machine_send((const uint32_t[]){PATH_LOG, (uint32_t)shared_log, first, (uint32_t)count}, 4);
	lent_until[shared_log] = machine_area->path_written;
	bell_ring(&machine_area->controller_bell);
}

static void take_shared_log(struct thread *thread)
{
	if (SHARED_LOAD(machine_area->path_read) < lent_until[shared_log])
		shared_log = (shared_log + 1) % MACHINE_SHARED_LOGS;
	await_reading(lent_until[shared_log]);
	thread->log_end = machine_area->logs[shared_log].words + MACHINE_LOG_WORDS;
}

_Static_assert(2 * BLOCK_INSNS_MAX <= UINT8_MAX, "sum.S adds pairs of counts in a byte");
uint64_t machine_sum_counts(const uint32_t *words, size_t groups);

static uint64_t add_counts(const uint32_t *words, size_t count)
{
	size_t groups = count / WORDS_IN_GROUP;
	uint64_t sum = groups ? machine_sum_counts(words, groups) : 0;
	for (size_t i = groups * WORDS_IN_GROUP; i < count; i++)
		sum += words[i] & 0xff;
	return sum;
}

static void count_words(const uint32_t *words, size_t count)
{
	uint64_t instructions = add_counts(words, count);
	machine_progress.index += instructions;
	machine_progress.clock += instructions;
	machine_progress.remaining -= (int64_t)instructions;
	send(words, count);
}

void machine_count(struct thread *thread)
{
	count_words(uncounted, (size_t)(thread->context.cursor - uncounted));
	uncounted = thread->context.cursor;
}

void machine_count_finished(struct thread *thread)
{
	const uint32_t *running = thread->context.cursor - 1;
	count_words(uncounted, (size_t)(running - uncounted));
	uncounted = running;
}

uint32_t machine_allow(struct thread *thread)
{
	uint64_t remaining = (uint64_t)machine_progress.remaining;
	uint64_t words =
		machine_progress.is_exact ? remaining / BLOCK_INSNS_MAX : MACHINE_LOG_WORDS;
	if (machine_progress.sends_path)
		take_shared_log(thread);
	uncounted = thread->context.cursor =
		thread->log_end - (words > MACHINE_LOG_WORDS ? MACHINE_LOG_WORDS
				   : words		     ? words
							     : 1);
	return words ? BLOCK_INSNS_MAX : (uint32_t)remaining;
}

bool machine_count_emulated(struct thread *thread, uint32_t run, bool ends_run)
{
	machine_count(thread);
	if (machine_progress.remaining <= 0)
		return false;
	count_words(&run, 1);
	machine_progress.met_call = ends_run && machine_progress.remaining > 0;
	return true;
}

void machine_note_block(uint32_t number, uint64_t pc)
{
	send((const uint32_t[]){PATH_BLOCK, number, (uint32_t)pc, (uint32_t)(pc >> 32)}, 4);
}

void machine_note_switch(void)
{
	uint64_t index = machine_progress.index;
	send((const uint32_t[]){PATH_SWITCH, machine_progress.stream, (uint32_t)index,
				(uint32_t)(index >> 32)},
	     4);
}
