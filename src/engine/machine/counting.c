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

/* Few enough to stay in the second-level cache. */
#define LOG_WORDS ((size_t)1 << 16)

struct machine_progress machine_progress;
static const uint32_t *uncounted;

bool machine_make_log(struct thread *thread)
{
	long log = runtime_map(LOG_WORDS * sizeof(uint32_t), PROT_READ | PROT_WRITE);
	if (sys_failed(log) || sys_failed(runtime_map(PAGE_BYTES, PROT_NONE)))
		return false;
	uncounted = thread->context.cursor = thread->log_end = (uint32_t *)log + LOG_WORDS;
	return true;
}

void machine_send(const uint32_t *words, size_t count)
{
	struct machine_area *area = machine_area;
	uint64_t start = area->path_written;
	for (uint64_t read;
	     start + count - (read = SHARED_LOAD(area->path_read)) > MACHINE_PATH_WORDS;)
		machine_await_reader(read);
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
	if (machine_progress.sends_path && count)
		machine_send(words, count);
}

/* Two words at a time: the runtime may not touch vector registers. */
static uint64_t add_counts(const uint32_t *words, size_t count)
{
	const uint64_t mask = 0xff000000ff;
	uint64_t sum = 0;
	size_t i = 0;
	for (; i + 8 <= count; i += 8) {
		const uint64_t *pairs = (const uint64_t *)(words + i);
		sum += (pairs[0] & mask) + (pairs[1] & mask) + (pairs[2] & mask) +
		       (pairs[3] & mask);
	}
	for (; i < count; i++)
		sum += words[i] & 0xff;
	return (uint32_t)sum + (sum >> 32);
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
	uint64_t words = machine_progress.is_exact ? remaining / BLOCK_INSNS_MAX : LOG_WORDS;
	uncounted = thread->context.cursor = thread->log_end - (words > LOG_WORDS ? LOG_WORDS
								: words		  ? words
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
