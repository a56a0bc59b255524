/* Finds a region's pages by protecting all of the guest's. QEMU's callbacks would not do: they come
 * after a store, and leave out what it copies in bulk, as for mvc, dcbz and SVE. */
#include <errno.h>
#include <sys/mman.h>

#include "engine/page_protocol.h"
#include "qemu/plugin/rerun.h"
#include "trail/lock.h"

/* QEMU's flags for a page. One that has been translated is not writable until it is written. */
#define GUEST_ACCESSIBLE 7
#define GUEST_WRITABLE 2

/* Each may split a mapping in three, and Linux allows 65,530 of those. */
#define OPEN_PAGES_MAX 30000
#define SLOTS 65536

struct open_page {
	uint64_t address;
	uint32_t epoch; /* the slot is free unless this is the current one */
	bool is_written;
};

typedef int range_visitor(void *context, uint64_t start, uint64_t end, unsigned long flags);

struct rerun_pages rerun_pages;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int (*walk_ranges)(void *context, range_visitor *visit);
static int (*flags_of)(uint64_t address);
static struct sigaction qemu_action;
static struct open_page slots[SLOTS];
static uint64_t written[OPEN_PAGES_MAX];
static size_t written_count, open_count;

static __thread bool is_own_thread;
static __thread uint32_t retried_in_epoch;

static void protect(uint64_t address, uint64_t size, int protection)
{
	if (mprotect((void *)(user.guest_base + address), size, protection) < 0)
		rerun_fail(
			"it can't protect the program's memory; see the sysctl vm.max_map_count");
}

static int protect_range(void *opens, uint64_t start, uint64_t end, unsigned long flags)
{
	int usual = flags & GUEST_WRITABLE ? PROT_READ | PROT_WRITE : PROT_READ;
	if (flags & GUEST_ACCESSIBLE)
		protect(start, end - start, opens ? usual : PROT_NONE);
	return 0;
}

static void note(uint64_t page, enum page_note_kind kind)
{
	rerun_send(RERUN_PAGE + kind, page, rerun_pages.offset, user_host_address(page),
		   RERUN_PAGE_BYTES);
}

static void note_written(void)
{
	for (size_t i = 0; i < written_count; i++)
		note(written[i], PAGE_AFTER_WRITES);
	written_count = 0;
}

static void close_all(void)
{
	note_written();
	rerun_pages.epoch++;
	open_count = 0;
	walk_ranges(NULL, protect_range);
}

static struct open_page *slot_of(uint64_t page)
{
	size_t at = page * 0x9e3779b97f4a7c15u >> 48;
	while (slots[at].epoch == rerun_pages.epoch && slots[at].address != page)
		at = (at + 1) % SLOTS;
	return &slots[at];
}

/* Returns false if it was open already. */
static bool open_to_read(uint64_t page, enum page_note_kind kind)
{
	if (slot_of(page)->epoch == rerun_pages.epoch)
		return false;
	if (open_count == OPEN_PAGES_MAX)
		close_all();
	open_count++;
	*slot_of(page) = (struct open_page){page, rerun_pages.epoch, false};
	protect(page, RERUN_PAGE_BYTES, PROT_READ);
	note(page, kind);
	return true;
}

/* A second fault on a page is a write. Returns false if QEMU must see the fault. */
static bool take_fault(uint64_t page)
{
	HOLD_LOCK(&lock);
	int flags = flags_of(page);
	if (!(flags & GUEST_ACCESSIBLE))
		return false;
	/* Another thread may have faulted just before they were opened. */
	if (!rerun_pages.are_closed) {
		bool is_first_try = retried_in_epoch != rerun_pages.epoch;
		retried_in_epoch = rerun_pages.epoch;
		return is_first_try;
	}
	if (open_to_read(page, PAGE_BEFORE_READ))
		return true;
	struct open_page *slot = slot_of(page);
	if (!slot->is_written) {
		slot->is_written = true;
		written[written_count++] = page;
		note(page, PAGE_BEFORE_WRITE);
		if (!is_own_thread && !(flags & GUEST_WRITABLE))
			return true;
	}
	if (flags & GUEST_WRITABLE)
		protect(page, RERUN_PAGE_BYTES, PROT_READ | PROT_WRITE);
	return flags & GUEST_WRITABLE;
}

static void catch_fault(int number, siginfo_t *info, void *context)
{
	int kept_errno = errno;
	uint64_t page = ((uintptr_t)info->si_addr - user.guest_base) & -(uint64_t)RERUN_PAGE_BYTES;
	bool is_ours = info->si_code == SEGV_ACCERR && take_fault(page);
	errno = kept_errno;
	if (!is_ours)
		qemu_action.sa_sigaction(number, info, context);
}

static void install(void)
{
	walk_ranges = rerun_need("walk_memory_regions");
	flags_of = rerun_need("page_get_flags");
	sigaction(SIGSEGV, NULL, &qemu_action);
	struct sigaction ours = qemu_action;
	ours.sa_sigaction = catch_fault;
	sigaction(SIGSEGV, &ours, NULL);
	is_own_thread = true;
}

void rerun_pages_close(void)
{
	HOLD_LOCK(&lock);
	if (!walk_ranges)
		install();
	rerun_pages.are_closed = true;
	close_all();
}

void rerun_pages_open(void)
{
	HOLD_LOCK(&lock);
	note_written();
	walk_ranges(&rerun_pages, protect_range);
	rerun_pages.are_closed = false;
}

void rerun_pages_fetch(uint64_t address)
{
	HOLD_LOCK(&lock);
	open_to_read(address & -(uint64_t)RERUN_PAGE_BYTES, PAGE_BEFORE_FETCH);
}
