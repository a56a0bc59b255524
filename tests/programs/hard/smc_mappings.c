/* Code that changes though it is never writable and executable at once: mprotect flips, a new
 * mapping in its place, mremap, and dropped pages. */
#include <setjmp.h>
#include <signal.h>
#include <sys/personality.h>
#include <unistd.h>

#include "code_page.h"

static sigjmp_buf escape;
static void *volatile fault_address;

static void on_fault(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)context;
	fault_address = info->si_addr;
	siglongjmp(escape, 1);
}

static bool faults(void *code)
{
	if (sigsetjmp(escape, 1))
		return fault_address == code;
	call(code);
	return false;
}

static uint8_t *make(void *place, int value)
{
	uint8_t *page = map_pages(place, 1, READ_WRITE, 0, -1);
	write_function(page, value);
	protect(page, READ_RUN);
	return page;
}

static void flip_protection(void)
{
	uint8_t *page = make(NULL, 0);
	int sum = 0;
	for (int value = 1; value <= 100; value++) {
		protect(page, READ_WRITE);
		write_function(page, value);
		protect(page, READ_RUN);
		sum += call(page);
	}
	check("mprotect flips", sum == 5050);
	protect(page, PROT_READ);
	check("code that ran is no longer executable", faults(page));
	protect(page, PROT_EXEC);
	check("code that is only executable", call(page) == 100);
}

static void remap(void)
{
	uint8_t *page = make(NULL, 1);
	check("a mapping over it", call(page) == 1 && call(make(page, 2)) == 2);
	munmap(page, PAGE);
	check("unmapped code faults", faults(page));
	check("a mapping after munmap", call(make(page, 3)) == 3);

	uint8_t *other = make(NULL, 4);
	call(other);
	require("mremap", mremap(other, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) == page);
	check("mremap over it", call(page) == 4);
	check("moved code faults", faults(other));
}

/* The kernel changes the mappings before the hole, and then fails. */
static void fail_halfway(void)
{
	uint8_t *pages = map_pages(NULL, 3, READ_WRITE, 0, -1);
	call(make(pages, 1));
	munmap(pages + PAGE, PAGE);
	require("a failure", mprotect(pages, 3 * PAGE, READ_WRITE) < 0);
	write_function(pages, 2);
	check("an mprotect that failed halfway takes code away", faults(pages));
	require("a failure", mprotect(pages, 3 * PAGE, READ_RUN) < 0);
	check("and gives it back", !faults(pages) && call(pages) == 2);
}

static void drop_private_copy(void)
{
	int file = memfd_create("code", 0);
	struct constant_function original = returning(1);
	require("write", write(file, &original, sizeof(original)) > 0);
	uint8_t *page = map_pages(NULL, 1, READ_WRITE, MAP_PRIVATE, file);
	write_function(page, 2);
	protect(page, READ_RUN);
	int before = call(page);
	madvise(page, PAGE, MADV_DONTNEED);
	check("MADV_DONTNEED brings back the file's code", before == 2 && call(page) == 1);
}

static void truncate_file(void)
{
	int file = memfd_create("code", 0);
	require("ftruncate", ftruncate(file, PAGE) == 0);
	uint8_t *page = map_pages(NULL, 1, READ_WRITE | PROT_EXEC, MAP_SHARED, file);
	write_function(page, 1);
	call(page);
	require("ftruncate", ftruncate(file, 0) == 0);
	check("code that was cut from its file faults", faults(page));
}

static void straddle(void)
{
	uint8_t *pages = map_pages(NULL, 2, READ_WRITE, 0, -1);
	uint8_t *code = pages + PAGE - 1;
	write_function(code, 1);
	mprotect(pages, 2 * PAGE, READ_RUN);
	int before = call(code);
	protect(pages + PAGE, READ_WRITE);
	pages[PAGE] = 2;
	protect(pages + PAGE, READ_RUN);
	check("an instruction across two pages", before == 1 && call(code) == 2);
}

static void shrink_heap(void)
{
	uint8_t *top = sbrk(0);
	uint8_t *page = top + -(uintptr_t)top % PAGE;
	int sum = 0;
	for (int value = 1; value <= 2; value++) {
		require("brk", brk(page + PAGE) == 0);
		write_function(page, value);
		protect(page, READ_RUN);
		sum += call(page);
		require("brk", brk(top) == 0);
	}
	check("code on a heap that shrank", sum == 3 && faults(page));
}

static void let_reading_execute(void)
{
	if (personality(READ_IMPLIES_EXEC) < 0)
		return;
	uint8_t *page = map_pages(NULL, 1, READ_WRITE, 0, -1);
	write_function(page, 1);
	check("READ_IMPLIES_EXEC", !faults(page) && call(page) == 1);
}

/* HotSpot sets the alignment-check flag in code that it made, to tell a 386 from a 486. */
static void check_alignment(void)
{
	static const uint8_t toggle[] = {0x9c, 0x80, 0x74, 0x24, 0x02, 0x04, 0x9d, 0xeb, 0x00};
	uint8_t *page = map_pages(NULL, 1, READ_WRITE | PROT_EXEC, 0, -1);
	int sum = 0;
	for (size_t i = 0; i < 8; i++) {
		/* Twice: pushf; xorb $4, 2(%rsp); popf; jmp to the next instruction */
		memcpy(page + i, toggle, sizeof(toggle));
		memcpy(page + i + sizeof(toggle), toggle, sizeof(toggle));
		write_function(page + i + 2 * sizeof(toggle), 1);
		sum += call(page + i);
	}
	check("writable code under the alignment-check flag", sum == 8);
}

int main(void)
{
	struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGBUS, &action, NULL);
	flip_protection();
	remap();
	fail_halfway();
	drop_private_copy();
	truncate_file();
	straddle();
	check_alignment();
	shrink_heap();
	let_reading_execute();
	return check_status();
}
