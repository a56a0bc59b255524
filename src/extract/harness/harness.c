/* The start of every extracted benchmark. It has no libc, and does all its work in a signal
 * handler: returning from that is how it enters the region, with every register set. */
#include <asm/unistd.h>
#include <elf.h>

#include "extract/harness/target.h"

/* Linux's numbers, which are the same on all our ISAs. */
enum {
	SIGNAL_ILL = 4,
	SIGNAL_TRAP = 5,
	SIGNAL_BUS = 7,
	SIGNAL_FPE = 8,
	SIGNAL_SEGV = 11,
	SIGNAL_SYS = 31,
	READ_WRITE = 3,
	EXECUTE = 4,
	PRIVATE_FIXED_ANONYMOUS = 0x32,
	MONOTONIC_RAW = 4,
	PAGE_SIZE_ENTRY = 6,
};

enum {
	EXIT_DIFFERS = 1,
	EXIT_CANNOT_RUN,
};

#define SIGNAL_STACK_BYTES 131072
#define EMPTY_TRAPS 501

static const struct payload_header *header;
static const struct payload_page *pages;
static const struct payload_stop *stops;
static const struct payload_change *changes;
static const struct payload_range *ignored;
static const uint8_t *data;
static const uint8_t *page_bytes;

static uint64_t iterations = 1;
static uint64_t empty_traps[EMPTY_TRAPS]; /* the cycles that each took, in order of size */
static size_t empty_trap_count;
static uint64_t left_at; /* the handler, in cycles */
static uint64_t first_cycles;
static uint64_t first_nanoseconds;

static struct progress {
	uint64_t iteration;
	const struct payload_stop *stop;
	const struct payload_change *change;
	uint64_t passes;
	bool is_hopping;
	uint64_t traps;
	uint64_t counted;
	uint64_t started;
	uint64_t cycles;
} run;

static struct {
	uint8_t *place;
	uint8_t *fires_at;
	size_t size;
	uint8_t kept[TARGET_TRAP_BYTES_MAX + TARGET_JUMP_BYTES];
} trap;

static char line[256];
static size_t line_size;

/* Not memcpy, which the compiler would otherwise call here. */
static void copy(void *to, const void *from, size_t size)
{
	typedef uint64_t word __attribute__((aligned(1), may_alias));
	size_t i = 0;
	for (; i + sizeof(word) <= size; i += sizeof(word))
		*(volatile word *)((uint8_t *)to + i) = *(const word *)((const uint8_t *)from + i);
	for (; i < size; i++)
		((volatile uint8_t *)to)[i] = ((const uint8_t *)from)[i];
}

static void say(const char *text)
{
	while (*text && line_size < sizeof(line))
		line[line_size++] = *text++;
}

static void say_number(const char *before, uint64_t number, unsigned base)
{
	char digits[24];
	char *first = digits + sizeof(digits) - 1;
	for (*first = '\0'; number || !*first; number /= base)
		*--first = "0123456789abcdef"[number % base];
	say(before);
	say(first);
}

static void end_line(int descriptor)
{
	say("\n");
	target_call(__NR_write, descriptor, (long)line, (long)line_size, 0, 0, 0);
	line_size = 0;
}

__attribute__((noreturn)) static void finish(int status)
{
	end_line(status ? 2 : 1);
	for (;;)
		target_call(__NR_exit_group, status, 0, 0, 0, 0, 0);
}

static uint64_t nanoseconds(void)
{
	uint64_t time[2] = {0};
	target_call(__NR_clock_gettime, MONOTONIC_RAW, (long)time, 0, 0, 0, 0);
	return time[0] * 1000000000 + time[1];
}

static void set_trap(uint64_t address)
{
	trap.place = trap.fires_at = (uint8_t *)address;
	trap.size = target_set_trap(trap.place, trap.kept);
	target_code_changed(trap.place, trap.size);
}

static void set_counter(const struct payload_stop *stop)
{
	trap.place = (uint8_t *)stop->address;
	trap.size = TARGET_JUMP_BYTES;
	copy(trap.kept, trap.place, trap.size);
	trap.fires_at = target_set_counter
				? target_set_counter(trap.place, stop->skip, stop->passes)
				: NULL;
	if (!trap.fires_at) {
		say_number("can't map a counter near 0x", stop->address, 16);
		finish(EXIT_CANNOT_RUN);
	}
	run.counted += stop->passes;
}

static void clear_trap(void)
{
	copy(trap.place, trap.kept, trap.size);
	target_code_changed(trap.place, trap.size);
}

static void restore_pages(uint64_t use)
{
	for (size_t i = 0; i < header->page_count; i++) {
		if (!(pages[i].use & use))
			continue;
		copy((void *)pages[i].address, page_bytes + i * PAYLOAD_PAGE_BYTES,
		     PAYLOAD_PAGE_BYTES);
		if (pages[i].use & PAYLOAD_EXECUTED)
			target_code_changed((uint8_t *)pages[i].address, PAYLOAD_PAGE_BYTES);
	}
}

static void begin_iteration(void *context)
{
	restore_pages(run.iteration ? PAYLOAD_WRITTEN : UINT64_MAX);
	target_load(context, &header->initial);
	run.iteration++;
	run.stop = stops;
	run.change = changes;
	run.traps = run.counted = run.cycles = 0;
	run.started = target_cycles();
}

static void check_results(const void *context)
{
	const char *name = target_compare(context, &header->final);
	if (name) {
		say("FAILED: this register differs from the recording's: ");
		say(name);
		finish(EXIT_DIFFERS);
	}
	for (const struct payload_range *range = ignored; range < ignored + header->ignored_count;
	     range++) {
		for (size_t i = 0; i < range->size; i++)
			((volatile uint8_t *)range->address)[i] = 0;
	}
	for (const struct payload_page *page = pages; page < pages + header->page_count; page++) {
		if ((page->use & PAYLOAD_WRITTEN) &&
		    payload_hash_page((const uint8_t *)page->address) != page->final_hash) {
			say_number("FAILED: this page differs from the recording's: 0x",
				   page->address, 16);
			finish(EXIT_DIFFERS);
		}
	}
}

/* Both factors are cut to 32 bits, as there is no libgcc to divide a wider product. */
static uint64_t to_nanoseconds(uint64_t cycles)
{
	uint64_t time = nanoseconds() - first_nanoseconds;
	uint64_t passed = target_cycles() - first_cycles;
	for (; (time | passed) >> 31; passed /= 2)
		time /= 2;
	return passed ? cycles / passed * time + cycles % passed * time / passed : 0;
}

static void end_iteration(const void *context, uint64_t now)
{
	uint64_t trapping = run.traps * empty_traps[EMPTY_TRAPS / 2];
	uint64_t cycles = run.cycles > trapping ? run.cycles - trapping : 0;
	check_results(context);
	say_number("iteration=", run.iteration, 10);
	say_number(" instructions=", header->instructions, 10);
	say_number(" cycles=", cycles, 10);
	say_number(" nanoseconds=", to_nanoseconds(cycles), 10);
	say_number(" patches=", run.traps, 10);
	say_number(" patch_cycles=", now - run.started - cycles, 10);
	say_number(" counted=", run.counted, 10);
	end_line(1);
	if (run.iteration < iterations)
		return;
	say("ok: the registers and the written memory match the recording");
	finish(0);
}

static void apply_stop(void *context)
{
	const struct payload_stop *stop = run.stop++;
	target_set_pc(context, stop->address + stop->skip);
	for (size_t i = 0; i < stop->change_count; i++, run.change++) {
		if (run.change->size)
			copy((void *)run.change->place, data + run.change->value, run.change->size);
		else
			target_set_register(context, run.change->place, run.change->value);
	}
}

static void pass_stop(void *context, uint64_t address)
{
	target_set_pc(context, address);
	run.is_hopping = !run.is_hopping;
	if (!run.is_hopping && ++run.passes == run.stop->passes) {
		run.passes = 0;
		run.stop++;
	}
}

static void take_trap(void *context, int number, uint64_t now)
{
	uint64_t address = target_stopped_at(context, number);
	if (address != (uint64_t)trap.fires_at || (number != SIGNAL_TRAP && number != SIGNAL_ILL)) {
		say_number("FAILED: the region left the recorded path, and got signal ",
			   (uint64_t)number, 10);
		say_number(" at 0x", address, 16);
		finish(EXIT_DIFFERS);
	}
	clear_trap();
	run.cycles += now - left_at;
	run.traps++;
	if (run.stop->passes && run.stop->skip)
		target_set_pc(context, run.stop++->address);
	else if (run.stop->passes)
		pass_stop(context, address);
	else
		apply_stop(context);
	if (run.stop == stops + header->stop_count) {
		end_iteration(context, now);
		begin_iteration(context);
	}
}

static void note_empty_trap(uint64_t cycles)
{
	size_t at = empty_trap_count++;
	for (; at > 0 && empty_traps[at - 1] > cycles; at--)
		((volatile uint64_t *)empty_traps)[at] = empty_traps[at - 1];
	empty_traps[at] = cycles;
}

static void on_signal(int number, void *info, void *context)
{
	uint64_t now = target_cycles();
	(void)info;
	if (run.iteration) {
		take_trap(context, number, now);
	} else if (empty_trap_count < EMPTY_TRAPS) {
		note_empty_trap(now - left_at);
		target_set_pc(context, (uint64_t)target_trap);
	} else {
		begin_iteration(context);
	}
	if (run.iteration && run.stop->passes && run.stop->skip)
		set_counter(run.stop);
	else if (run.iteration)
		set_trap(run.is_hopping ? run.stop->hop : run.stop->address);
	left_at = target_cycles();
}

static void find_payload(void)
{
	extern const Elf64_Ehdr own_header __asm__("__ehdr_start");
	const Elf64_Phdr *segments =
		(const Elf64_Phdr *)((uint64_t)&own_header + own_header.e_phoff);
	for (size_t i = 0; i < own_header.e_phnum; i++) {
		if (segments[i].p_type == PT_LOAD)
			header = (const struct payload_header *)segments[i].p_vaddr;
	}
	if (!header || header->magic != PAYLOAD_MAGIC) {
		say("this is only the harness; `backtrail extract` makes benchmarks from it");
		finish(EXIT_CANNOT_RUN);
	}
	pages = (const struct payload_page *)(header + 1);
	stops = (const struct payload_stop *)(pages + header->page_count);
	changes = (const struct payload_change *)(stops + header->stop_count);
	ignored = (const struct payload_range *)(changes + header->change_count);
	data = (const uint8_t *)(ignored + header->ignored_count);
	page_bytes = data + (header->data_size + 7) / 8 * 8;
}

static void read_arguments(const uint64_t *stack)
{
	const char *text = stack[0] > 1 ? (const char *)stack[2] : "1";
	for (iterations = 0; *text >= '0' && *text <= '9' && iterations < UINT32_MAX; text++)
		iterations = iterations * 10 + (uint64_t)(*text - '0');
	if (stack[0] > 2 || *text || !iterations) {
		say("usage: BENCHMARK [ITERATIONS]");
		finish(EXIT_CANNOT_RUN);
	}
}

static uint64_t read_page_size(const uint64_t *stack)
{
	const uint64_t *entry = stack + stack[0] + 2;
	while (*entry)
		entry++;
	for (entry++; entry[0]; entry += 2) {
		if (entry[0] == PAGE_SIZE_ENTRY)
			return entry[1];
	}
	return PAYLOAD_PAGE_BYTES;
}

/* This may replace the stack and the vDSO that the kernel gave us, which we no longer need. */
static void map_pages(uint64_t page_size)
{
	for (size_t first = 0, next = 0; first < header->page_count; first = next) {
		uint64_t start = pages[first].address & -page_size;
		uint64_t end = start;
		uint64_t use = 0;
		for (; next < header->page_count && (pages[next].address & -page_size) <= end;
		     next++) {
			end = (pages[next].address & -page_size) + page_size;
			use |= pages[next].use;
		}
		if (target_call(__NR_mmap, (long)start, (long)(end - start),
				READ_WRITE | (use & PAYLOAD_EXECUTED ? EXECUTE : 0),
				PRIVATE_FIXED_ANONYMOUS, -1, 0) != (long)start) {
			say_number("can't map the region's memory at 0x", start, 16);
			finish(EXIT_CANNOT_RUN);
		}
	}
}

static bool catch_signals(void)
{
	static const uint8_t numbers[] = {SIGNAL_ILL, SIGNAL_TRAP, SIGNAL_BUS,
					  SIGNAL_FPE, SIGNAL_SEGV, SIGNAL_SYS};
	static uint8_t stack[SIGNAL_STACK_BYTES] __attribute__((aligned(64)));
	static const uint64_t description[] = {(uint64_t)stack, 0, sizeof(stack)};
	static const uint64_t no_signals;
	bool is_ready = target_call(__NR_sigaltstack, (long)description, 0, 0, 0, 0, 0) == 0 &&
			target_call(__NR_rt_sigprocmask, 2, (long)&no_signals, 0, 8, 0, 0) == 0;
	for (size_t i = 0; is_ready && i < sizeof(numbers); i++)
		is_ready = target_catch(numbers[i], on_signal);
	return is_ready;
}

void harness_main(const uint64_t *initial_stack)
{
	first_nanoseconds = nanoseconds();
	first_cycles = target_cycles();
	read_arguments(initial_stack);
	find_payload();
	map_pages(read_page_size(initial_stack));
	const char *obstacle =
		catch_signals() ? target_prepare(&header->initial) : "can't catch signals";
	if (!obstacle)
		target_trap();
	say(obstacle ? obstacle : "a trap raised no signal");
	finish(EXIT_CANNOT_RUN);
}
