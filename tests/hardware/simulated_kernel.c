/* Runs the recorder for trace hardware on a kernel that is simulated, as far as its rings go.
 *
 *   simulated_kernel SYSFS SCRIPT STEM SOURCE BUFFER-BYTES RING-BYTES [FILTER]...
 *
 * The script, from tests/system/test_record_hardware.py, says what each CPU writes. The trails are
 * STEM.1, STEM.2 and so on. It prints what it was asked for, and fails on what Linux would refuse.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "hardware/live_events.h"

#define CPUS 2
#define PAGE 4096u
#define FILE_BYTES (64u << 20)
#define DESCRIPTORS_MAX 256

enum operation {
	WRITE_RECORD, /* its header and body */
	WRITE_TRACE,
	LET_READER_RUN,
	SEND_SIGNAL,
};

struct step {
	uint32_t operation;
	uint32_t size; /* of the bytes that follow, which are padded to 8 */
	uint64_t flags;
	struct live_ids ids;
};

struct simulated_cpu {
	int descriptor;
	uint8_t *memory;
	bool is_enabled;
	uint64_t head; /* which for a ring that overwrites is not what the reader sees */
};

static struct {
	struct simulated_cpu cpus[CPUS];
	int cpu_of[DESCRIPTORS_MAX];
	struct bytes_in script;
	struct perf_time_conversion conversion;
	pid_t child;
	bool is_per_thread;
	bool overwrites;
	size_t unit;
	const char *stem;
	int trails;
	int output;
} kernel;

static void require(bool holds, const char *rule)
{
	if (holds)
		return;
	fprintf(stderr, "simulated_kernel: %s\n", rule);
	exit(EXIT_FAILURE);
}

static struct perf_event_mmap_page *page_of(const struct simulated_cpu *cpu)
{
	return (void *)cpu->memory;
}

static int open_event(struct perf_event_attr *attr, pid_t tid, int number)
{
	require(number >= 0 || !attr->inherit, "an inherited event has a ring only on one CPU");
	require(attr->sample_id_all && attr->sample_type == LIVE_SAMPLE_IDS && attr->exclude_kernel,
		"the script's records need other ids");
	int descriptor = memfd_create("event", MFD_CLOEXEC);
	require(descriptor >= 0 && descriptor < DESCRIPTORS_MAX && number < CPUS &&
			ftruncate(descriptor, FILE_BYTES) == 0,
		"no room for an event");
	kernel.child = tid;
	kernel.is_per_thread = number < 0;
	kernel.cpu_of[descriptor] = MAX(number, 0);
	if (attr->type == PERF_TYPE_SOFTWARE) {
		require(attr->mmap2 && attr->comm_exec && attr->task && attr->context_switch,
			"the sideband is not all asked for");
		return descriptor;
	}

	struct simulated_cpu *cpu = &kernel.cpus[MAX(number, 0)];
	printf("event %u 0x%" PRIx64 " on %d\n", attr->type, (uint64_t)attr->config, number);
	*cpu = (struct simulated_cpu){
		descriptor,
		mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0),
		.is_enabled = attr->enable_on_exec};
	require(cpu->memory != MAP_FAILED, "no room for a ring");
	page_of(cpu)->cap_user_time_zero = true;
	page_of(cpu)->time_shift = (uint16_t)kernel.conversion.shift;
	page_of(cpu)->time_mult = (uint32_t)kernel.conversion.multiplier;
	page_of(cpu)->time_zero = kernel.conversion.zero;
	return descriptor;
}

static int control(int descriptor, unsigned long request, unsigned long argument)
{
	struct simulated_cpu *cpu = &kernel.cpus[kernel.cpu_of[descriptor]];
	if (request == PERF_EVENT_IOC_ID)
		*(uint64_t *)argument = (uint64_t)descriptor;
	else if (request == PERF_EVENT_IOC_SET_OUTPUT)
		require((int)argument == cpu->descriptor, "events share a ring only on one CPU");
	else if (request == PERF_EVENT_IOC_SET_FILTER)
		printf("%s\n", (const char *)argument);
	else if (descriptor == cpu->descriptor)
		cpu->is_enabled = request == PERF_EVENT_IOC_ENABLE;
	return 0;
}

static void write_record(struct simulated_cpu *cpu, const uint8_t *bytes, size_t size,
			 struct live_ids ids)
{
	struct perf_event_mmap_page *page = page_of(cpu);
	size_t ring_size = page->aux_offset - PAGE;
	uint8_t record[PAGE];
	require(size + sizeof(ids) <= sizeof(record), "a record is too long");
	ids.id = (uint64_t)cpu->descriptor;
	memcpy(mempcpy(record, bytes, size), &ids, sizeof(ids));
	/* A thread's own ring tells of that thread, whatever the script calls it. */
	if (kernel.is_per_thread && record[0] != PERF_RECORD_AUX)
		memcpy(record + sizeof(struct perf_event_header),
		       (pid_t[]){kernel.child, kernel.child}, 2 * sizeof(pid_t));
	size += sizeof(ids);
	memcpy(record + offsetof(struct perf_event_header, size), &(uint16_t){(uint16_t)size},
	       sizeof(uint16_t));
	require(page->data_head + size - page->data_tail <= ring_size, "the records were not read");
	for (size_t i = 0; i < size; i++)
		cpu->memory[PAGE + (page->data_head + i) % ring_size] = record[i];
	page->data_head += size;
}

/* As the BTS driver does, it skips the end of the ring where a record would not fit. */
static void write_trace(struct simulated_cpu *cpu, const struct step *step, const uint8_t *bytes)
{
	struct perf_event_mmap_page *page = page_of(cpu);
	uint64_t size = page->aux_size;
	require(size >= PAGE && (size & (size - 1)) == 0 && page->aux_offset % PAGE == 0,
		"the AUX ring must be a power of two of pages");
	struct {
		struct perf_event_header header;
		uint64_t offset;
		uint64_t size;
		uint64_t flags;
	} told = {{PERF_RECORD_AUX, 0, 0}, cpu->head, 0, step->flags};
	if (!cpu->is_enabled)
		return;
	for (size_t done = 0; done < step->size && cpu->is_enabled; done += kernel.unit) {
		uint64_t left = size - cpu->head % size;
		uint64_t at = cpu->head + (left < kernel.unit ? left : 0);
		cpu->is_enabled = kernel.overwrites || at + kernel.unit - page->aux_tail <= size;
		if (!cpu->is_enabled)
			break;
		memcpy(cpu->memory + page->aux_offset + at % size, bytes + done, kernel.unit);
		cpu->head = at + kernel.unit;
	}
	told.size = cpu->head - told.offset;
	told.flags |= cpu->is_enabled ? 0 : PERF_AUX_FLAG_TRUNCATED;
	if (!kernel.overwrites || told.flags)
		write_record(cpu, (const uint8_t *)&told, sizeof(told), step->ids);
	page->aux_head = kernel.overwrites ? cpu->head % size : cpu->head;
}

/* The program ends with the script. */
static int run_machine(struct pollfd *waits, nfds_t count, int milliseconds)
{
	if (!kernel.script.left) {
		kill(kernel.child, SIGKILL);
		return poll(waits + count - 1, 1, milliseconds);
	}
	for (struct step step = {0}; kernel.script.left && step.operation < LET_READER_RUN;) {
		memcpy(&step, get_bytes(&kernel.script, sizeof(step)), sizeof(step));
		const uint8_t *bytes = get_bytes(&kernel.script, (step.size + 7) & ~7u);
		struct simulated_cpu *cpu = &kernel.cpus[step.ids.cpu];
		if (step.operation == WRITE_RECORD)
			write_record(cpu, bytes, step.size, step.ids);
		else if (step.operation == WRITE_TRACE)
			write_trace(cpu, &step, bytes);
		else if (step.operation == SEND_SIGNAL)
			kill(getpid(), SIGUSR2);
	}
	return 0;
}

static struct trail_error *begin_trail(void *context, int *descriptor, const char **name)
{
	char path[4096];
	(void)context;
	snprintf(path, sizeof(path), "%s.%d", kernel.stem, ++kernel.trails);
	*descriptor = kernel.output = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	*name = kernel.stem;
	return *descriptor < 0 ? error_system(errno, "%s", path) : NULL;
}

static struct trail_error *end_trail(void *context, const struct import_totals *totals,
				     struct trail_error *err)
{
	(void)context;
	(void)totals;
	close(kernel.output);
	return err;
}

static void warn(const char *message)
{
	fprintf(stderr, "%s\n", message);
}

int main(int argc, char **argv)
{
	static struct capture script;
	require(argc >= 7 && !capture_open(argv[2], &script) &&
			!capture_map(&script, &kernel.script.next),
		"bad usage");
	kernel.script.left = script.size;
	memcpy(&kernel.conversion, get_bytes(&kernel.script, sizeof(kernel.conversion)),
	       sizeof(kernel.conversion));
	struct live_kernel simulated = {open_event, control, run_machine, argv[1]};
	struct live_request request = {
		.kernel = &simulated,
		.source = !strcmp(argv[4], "pt")    ? LIVE_PT
			  : !strcmp(argv[4], "bts") ? LIVE_BTS
						    : LIVE_CORESIGHT,
		.command = (char *[]){"sleep", "100", NULL},
		.filters = argv + 7,
		.buffer_bytes = strtoull(argv[5], NULL, 0),
		.ring_bytes = strtoull(argv[6], NULL, 0),
		.snapshots = {.on_exit = true, .limit = 1},
		.begin_trail = begin_trail,
		.end_trail = end_trail,
		.warn = warn,
	};
	sigaddset(&request.snapshots.signals, SIGUSR2);
	kernel.stem = argv[3];
	kernel.overwrites = request.ring_bytes != 0;
	kernel.unit = request.source == LIVE_BTS ? 24 : 1;

	struct live_outcome outcome;
	struct trail_error *err = live_run(&request, &outcome);
	if (err)
		warn(trail_error_message(err));
	int status = err ? EXIT_FAILURE : EXIT_SUCCESS;
	trail_error_destroy(err);
	capture_close(&script);
	return status;
}
