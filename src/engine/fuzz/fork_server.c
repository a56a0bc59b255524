#include "engine/fuzz/fork_server.h"

#include <linux/sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "engine/runtime/channel.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/signals.h"
#include "engine/sys.h"
#include "engine/translator/edges.h"

/* AFL++'s descriptors, and its greeting with the option that gives the map's size. */
#define ORDERS 198
#define REPLIES 199
#define GREETING (0x80000001u | 0x40000000u | (EDGE_MAP_BYTES - 1u) << 1)

#define MISSES_MAX 16384
#define FOR_LOOKUP ((uint64_t)1 << 63)

struct misses {
	uint64_t count;
	uint64_t addresses[MISSES_MAX];
};

uint64_t fork_server_address;

/* In the runtime's own image, so that translated code can reach it by a 32-bit address. */
static uint8_t edge_map[EDGE_MAP_BYTES] __attribute__((aligned(PAGE_BYTES)));
static uint64_t program_start;
static uint64_t program_end;
static struct misses *reported; /* set only in a run */

struct channel *fork_server_make_channel(int file)
{
	struct channel *channel = channel_make_private();
	if (!channel || SYS(pread64, file, channel, sizeof(*channel), 0) != sizeof(*channel) ||
	    channel->version != PROTOCOL_VERSION)
		runtime_fail("can't start", "memory is short, or the runtime is another version's");
	SYS(close, file);
	return channel;
}

void fork_server_prepare(const struct elf_image *program)
{
	const struct fuzz_plan *plan = &settings.fuzzing;
	if (!plan->is_on)
		return;
	program_start = program->start;
	program_end = program->end;
	fork_server_address =
		program->bias + (plan->start ? plan->start : program->headers.file.e_entry);
	if (plan->map < 0)
		return;
	long map = SYS(shmat, plan->map, NULL, 0);
	if (sys_failed(map) || sys_failed(SYS(mremap, map, EDGE_MAP_BYTES, EDGE_MAP_BYTES,
					      MREMAP_MAYMOVE | MREMAP_FIXED, edge_map)))
		runtime_fail("can't use the map that __AFL_SHM_ID names",
			     "run this under afl-fuzz, with an AFL_MAP_SIZE of 65536 or more");
}

void fork_server_shape_block(struct block_source *source)
{
	bool is_programs = source->pc >= program_start && source->pc < program_end;
	if (settings.fuzzing.is_on && (is_programs || settings.fuzzing.covers_libraries))
		source->edge_map = (uint32_t)(uintptr_t)edge_map;
}

void fork_server_note_miss(uint64_t pc, bool for_lookup)
{
	if (!reported)
		return;
	/* Processes that a run starts share the list. */
	uint64_t at = __atomic_fetch_add(&reported->count, 1, __ATOMIC_RELAXED);
	if (at < MISSES_MAX)
		reported->addresses[at] = pc | (for_lookup ? FOR_LOOKUP : 0);
}

/* Code is read from the server's own memory, so a wrong address does no harm. */
static void warm_up(const struct thread *thread, struct misses *misses)
{
	struct cache_failure failure;
	if (!misses->count)
		return;
	space_lock();
	for (uint64_t i = 0; i < misses->count && i < MISSES_MAX; i++) {
		uint64_t address = misses->addresses[i];
		cache_get(address & ~FOR_LOOKUP, thread->context.registers[RSP],
			  address & FOR_LOOKUP, &failure);
	}
	cache_link_all();
	space_unlock();
	misses->count = 0;
}

static bool reply(uint32_t word)
{
	return SYS(write, REPLIES, &word, sizeof(word)) == sizeof(word);
}

/* Returns in the child. libc keeps the thread's id, which its own fork() would correct. */
static void fork_runs(const struct thread *thread, struct misses *misses)
{
	uint64_t tid_address = 0;
	SYS(prctl, PR_GET_TID_ADDRESS, &tid_address);
	uint64_t flags = SIGCHLD | (tid_address ? CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID : 0);
	for (uint32_t word = 0; SYS(read, ORDERS, &word, sizeof(word)) == sizeof(word);) {
		long pid = SYS(clone, flags, 0, NULL, tid_address);
		if (pid == 0)
			return;
		if (pid < 0 || !reply((uint32_t)pid) || SYS(wait4, pid, &word, 0, NULL) < 0 ||
		    !reply(word))
			break;
		warm_up(thread, misses);
	}
	SYS(exit_group, 0);
}

void fork_server_serve(struct thread *thread)
{
	fork_server_address = 0;
	thread->context.edge = 0;
	/* afl-showmap runs a single input with no server, and must see what a fork would count. */
	memset(edge_map, 0, sizeof(edge_map));
	long misses = SYS(mmap, NULL, sizeof(struct misses), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (settings.fuzzing.map < 0 || sys_failed(misses) || !reply(GREETING))
		return;
	if (thread->process->threads > 1)
		runtime_fail("the program has started threads already",
			     "name an earlier function with --fork-at");

	uint64_t robust_list = 0, robust_size = 0;
	SYS(get_robust_list, 0, &robust_list, &robust_size);
	signal_set_real_mask(~FAULT_SIGNALS);
	fork_runs(thread, (struct misses *)misses);
	reported = (struct misses *)misses;
	SYS(close, ORDERS);
	SYS(close, REPLIES);
	SYS(set_robust_list, robust_list, robust_size);
	thread->pid = thread->tid = (uint32_t)SYS(getpid);
	signal_apply_mask(thread);
}
