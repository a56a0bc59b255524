#include "qemu/plugin/system/panic.h"

#include "qemu/plugin/system/arch.h"

#define SEARCH_PAGES_MAX 16384
#define RETRY_AFTER 200 /* translations */
#define MESSAGE_BYTES 256

/* It starts with KERN_EMERG. */
static const char format[] = "\0010Kernel panic - not syncing: %s\n";

static uint64_t format_address;

/* Early page tables may map only the start of the kernel, so a search that failed is repeated. */
static struct {
	uint64_t around; /* 0 unless it failed */
	unsigned translations;
} retry;

/* Returns false if the page is not mapped. */
static bool search_page(struct cpu *cpu, uint64_t page, uint64_t *found)
{
	size_t size = VM_PAGE_BYTES + sizeof(format);
	if (!qemu_plugin_read_memory_vaddr(page, cpu->bytes, size)) {
		size = VM_PAGE_BYTES;
		if (!qemu_plugin_read_memory_vaddr(page, cpu->bytes, size))
			return false;
	}
	const uint8_t *match = memmem(cpu->bytes->data, size, format, sizeof(format));
	if (match)
		*found = page + (uint64_t)(match - cpu->bytes->data);
	return true;
}

void panic_expect(struct cpu *cpu, uint64_t inside_kernel)
{
	uint64_t middle = inside_kernel - inside_kernel % VM_PAGE_BYTES;
	uint64_t found = 0;
	bool goes_up = true, goes_down = true;
	if (SHARED_LOAD(format_address) && search_page(cpu, format_address, &found) && found)
		return;
	for (uint64_t i = 0; i < SEARCH_PAGES_MAX && !found && (goes_up || goes_down); i++) {
		goes_up = goes_up && search_page(cpu, middle + i * VM_PAGE_BYTES, &found);
		goes_down = goes_down && search_page(cpu, middle - (i + 1) * VM_PAGE_BYTES, &found);
	}
	SHARED_STORE(retry.around, found ? 0 : inside_kernel);
	SHARED_STORE(format_address, found);
	SHARED_STORE(machine.settings->knows_panic, found != 0);
}

/* At this block, and the one that it calls. */
static void look_ahead(struct cpu *cpu)
{
	cpu->panic_looks = 2;
	cpu_want_next_block(cpu);
}

void panic_note_translation(struct cpu *cpu, const struct translation *translation)
{
	uint8_t ending = translation->first.ending;
	uint64_t around = SHARED_LOAD(retry.around);
	if (around && __atomic_add_fetch(&retry.translations, 1, __ATOMIC_RELAXED) == RETRY_AFTER)
		panic_expect(cpu, around);
	if (!format_address ||
	    (ending != TRAIL_ENDING_CALL && ending != TRAIL_ENDING_INDIRECT_CALL))
		return;
	if (!machine.shares_thread) {
		look_ahead(cpu);
		return;
	}
	FOR_EACH_CPU(any)
	look_ahead(any);
}

void panic_look(struct cpu *cpu)
{
	cpu->panic_looks--;
	if (!format_address || cpu_read(cpu, REGISTER_ARGUMENT) != format_address)
		return;
	char text[sizeof(VM_PANIC_PREFIX) + MESSAGE_BYTES] = VM_PANIC_PREFIX;
	cpu_read_mapped(cpu, cpu_read(cpu, REGISTER_ARGUMENT + 1), text + strlen(text),
			MESSAGE_BYTES);
	log_event(cpu->log, &(struct trail_event){.kind = TRAIL_EVENT_MARK, .text = text});
	log_wake_recorder();
	SHARED_STORE(format_address, 0);
}
