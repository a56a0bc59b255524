/* Notices when a region reads what another thread has stored since it began. */
#include "qemu/plugin/rerun.h"
#include "trail/lock.h"

#define WORD_BYTES 64
#define SLOTS ((size_t)1 << 18)

/* A bit for each byte that another thread was the last to store. */
static struct stored {
	uint64_t word;
	uint64_t bytes;
	uint32_t region; /* the slot is free unless this is the current one */
} slots[SLOTS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_watching;
static uint32_t region;
static size_t used;
static unsigned own_cpu;

static struct stored *slot_of(uint64_t word)
{
	size_t at = (word * 0x9e3779b97f4a7c15u >> 40) % SLOTS;
	while (slots[at].region == region && slots[at].word != word)
		at = (at + 1) % SLOTS;
	return &slots[at];
}

static void refuse(uint64_t address)
{
	is_watching = false;
	rerun_send(RERUN_SHARED, address, 0, NULL, 0);
}

static void note_byte(uint64_t address, bool is_own, bool is_store)
{
	struct stored *slot = slot_of(address / WORD_BYTES);
	uint64_t bit = (uint64_t)1 << address % WORD_BYTES;
	if (slot->region != region && is_own)
		return;
	if (slot->region != region) {
		*slot = (struct stored){address / WORD_BYTES, 0, region};
		used++;
	}
	if (used > SLOTS / 2)
		refuse(0);
	else if (is_store)
		slot->bytes = is_own ? slot->bytes & ~bit : slot->bytes | bit;
	else if (slot->bytes & bit)
		refuse(address);
}

static void note_access(unsigned cpu, uint32_t kind, uint64_t address, void *data)
{
	(void)data;
	if (!is_watching)
		return;
	bool is_store = qemu_plugin_mem_is_store(kind);
	HOLD_LOCK(&lock);
	if (cpu == own_cpu ? !used : !is_store)
		return;
	for (uint64_t i = 0; is_watching && i >> qemu_plugin_mem_size_shift(kind) == 0; i++)
		note_byte(address + i, cpu == own_cpu, is_store);
}

void rerun_sharing_instrument(struct api_tb *tb)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++)
		qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(tb, i), note_access,
						 API_NO_REGISTERS, API_LOADS_AND_STORES, NULL);
}

void rerun_sharing_begin(unsigned cpu)
{
	HOLD_LOCK(&lock);
	region++;
	used = 0;
	own_cpu = cpu;
	is_watching = true;
}

void rerun_sharing_end(void)
{
	HOLD_LOCK(&lock);
	is_watching = false;
}
