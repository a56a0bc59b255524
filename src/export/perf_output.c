#include "export/perf_output.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "hardware/pt_emitter.h"

/* The kernel numbers PMUs as it finds them, so any free number will do. */
#define PMU_TYPE 8
#define FIRST_ID 1u
#define NAME_BYTES 16u
#define SWITCH_RECORDS_CPU_WIDE 3

/* Bits of the event's config, which are those of IA32_RTIT_CTL. */
enum {
	CONFIG_PT = 1 << 0,
	CONFIG_CYC = 1 << 1,
	CONFIG_MTC = 1 << 9,
	CONFIG_TSC = 1 << 10,
	CONFIG_NO_RETURN_COMPRESSION = 1 << 11,
	CONFIG_BRANCHES = 1 << 13,
	CONFIG_MTC_PERIOD_SHIFT = 14,
};

struct sample_id {
	struct perf_task task;
	uint64_t time;
	uint64_t cpu;
	uint64_t id;
};

/* What a file has between its header and its data. */
struct file_start {
	uint64_t ids[PERF_OUTPUT_CPUS];
	struct perf_event_attr attr;
	struct perf_section id_section;
};

static void put_padded(struct perf_output *output, const void *bytes, size_t size, size_t padded)
{
	static const uint8_t zeros[sizeof(uint64_t)];
	if (size)
		fwrite(bytes, 1, size, output->file);
	fwrite(zeros, 1, padded - size, output->file);
	output->data_size += padded;
}

static void put(struct perf_output *output, const void *bytes, size_t size)
{
	put_padded(output, bytes, size, size);
}

static void put_fields(struct perf_output *output, void *record, size_t size, const char *sizes)
{
	little_endian_fields(record, sizes);
	put(output, record, size);
}

struct record {
	uint32_t type;
	uint16_t misc;
	void *body;
	size_t size;
	const char *fields; /* their sizes */
	const char *text;   /* or NULL */
};

static void put_record(struct perf_output *output, struct perf_origin origin, struct record record)
{
	size_t length = record.text ? strnlen(record.text, PATH_MAX - 1) : 0;
	size_t padded = record.text ? roundup(length + 1, sizeof(uint64_t)) : 0;
	struct sample_id id = {origin.task, origin.time, origin.cpu, FIRST_ID + origin.cpu};
	struct perf_event_header header = {
		record.type, record.misc,
		(uint16_t)(sizeof(header) + record.size + padded + sizeof(id))};
	put_fields(output, &header, sizeof(header), PERF_HEADER_FIELDS);
	put_fields(output, record.body, record.size, record.fields);
	put_padded(output, record.text, length, padded);
	put_fields(output, &id, sizeof(id), "44888");
}

/* In the file's byte order. */
static struct file_start describe_event(void)
{
	struct file_start start = {
		.attr = {.type = PMU_TYPE,
			 .size = sizeof(start.attr),
			 .config = CONFIG_PT | CONFIG_MTC | CONFIG_TSC | CONFIG_BRANCHES |
				   PT_EMITTED_MTC_PERIOD << CONFIG_MTC_PERIOD_SHIFT,
			 .sample_period = 1,
			 .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
					PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
			 .exclude_kernel = 1,
			 .exclude_hv = 1,
			 .mmap = 1,
			 .comm = 1,
			 .task = 1,
			 .sample_id_all = 1,
			 .mmap2 = 1,
			 .comm_exec = 1,
			 .context_switch = 1},
		.id_section = {sizeof(struct perf_file_header), sizeof(start.ids)},
	};
	for (unsigned cpu = 0; cpu < PERF_OUTPUT_CPUS; cpu++)
		start.ids[cpu] = htole64(FIRST_ID + cpu);
	perf_attr_little_endian(&start.attr);
	little_endian_fields(&start.id_section, "88");
	return start;
}

static void put_file_header(struct perf_output *output)
{
	size_t attr_size = sizeof(struct file_start) - offsetof(struct file_start, attr);
	struct perf_file_header header = {
		.size = sizeof(header),
		.attr_size = attr_size,
		.attrs = {sizeof(header) + offsetof(struct file_start, attr), attr_size},
		.data = {sizeof(header) + sizeof(struct file_start), output->data_size},
	};
	memcpy(header.magic, PERF_MAGIC, PERF_MAGIC_SIZE);
	little_endian_fields(&header, PERF_FILE_HEADER_FIELDS);
	fwrite(&header, sizeof(header), 1, output->file);
}

static void put_pipe_header(struct perf_output *output, const struct file_start *start)
{
	struct perf_event_header header = {
		PERF_USER_ATTR, 0, sizeof(header) + sizeof(start->attr) + sizeof(start->ids)};
	put(output, PERF_MAGIC, PERF_MAGIC_SIZE);
	put(output, &(uint64_t){htole64(PERF_PIPE_HEADER_SIZE)}, sizeof(uint64_t));
	put_fields(output, &header, sizeof(header), PERF_HEADER_FIELDS);
	put(output, &start->attr, sizeof(start->attr));
	put(output, start->ids, sizeof(start->ids));
}

static void put_trace_info(struct perf_output *output)
{
	uint64_t words[PERF_PT_INFO_WORDS] = {
		[PERF_PT_PMU_TYPE] = PMU_TYPE,
		[PERF_PT_TIME_MULT] = 1,
		[PERF_PT_HAS_TIME_ZERO] = 1,
		[PERF_PT_TSC_BIT] = CONFIG_TSC,
		[PERF_PT_NORETCOMP_BIT] = CONFIG_NO_RETURN_COMPRESSION,
		[PERF_PT_SWITCH_RECORDS] = SWITCH_RECORDS_CPU_WIDE,
		[PERF_PT_PER_CPU] = 1,
		[PERF_PT_MTC_BIT] = CONFIG_MTC,
		[PERF_PT_MTC_FREQUENCY_BITS] = 0xf << CONFIG_MTC_PERIOD_SHIFT,
		[PERF_PT_TSC_CTC_NUMERATOR] = PT_EMITTED_TSC_PER_CRYSTAL,
		[PERF_PT_TSC_CTC_DENOMINATOR] = 1,
		[PERF_PT_CYC_BIT] = CONFIG_CYC,
		[PERF_PT_MAX_NONTURBO_RATIO] = PT_EMITTED_RATIO,
	};
	struct perf_auxtrace_info_record record = {
		.header = {PERF_USER_AUXTRACE_INFO, 0, sizeof(record) + sizeof(words)},
		.type = PERF_AUXTRACE_INTEL_PT};
	put_fields(output, &record, sizeof(record), PERF_HEADER_FIELDS "4");
	little_endian_array(words, PERF_PT_INFO_WORDS, sizeof(*words));
	put(output, words, sizeof(words));
}

static bool can_rewrite_start(FILE *file)
{
	struct stat status;
	return fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) && ftello(file) == 0 &&
	       !(fcntl(fileno(file), F_GETFL) & O_APPEND);
}

void perf_output_start(struct perf_output *output, FILE *file)
{
	*output = (struct perf_output){.file = file, .is_pipe = !can_rewrite_start(file)};
	struct file_start start = describe_event();
	if (output->is_pipe) {
		put_pipe_header(output, &start);
	} else {
		put_file_header(output);
		fwrite(&start, sizeof(start), 1, file);
	}
	put_trace_info(output);
}

void perf_output_finish(struct perf_output *output)
{
	if (output->is_pipe || fseeko(output->file, 0, SEEK_SET))
		return;
	put_file_header(output);
	fseeko(output->file, 0, SEEK_END);
}

void perf_output_switch(struct perf_output *output, struct perf_origin origin,
			struct perf_task next)
{
	struct perf_task previous = origin.task, coming = next;
	put_record(output, origin,
		   (struct record){PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT,
				   &coming, sizeof(coming), "44", NULL});
	origin.task = next;
	put_record(output, origin,
		   (struct record){PERF_RECORD_SWITCH_CPU_WIDE, 0, &previous, sizeof(previous),
				   "44", NULL});
}

static void put_life(struct perf_output *output, struct perf_origin origin, uint32_t type,
		     struct perf_task task, struct perf_task parent)
{
	struct {
		uint32_t pid, parent_pid, tid, parent_tid;
		uint64_t time;
	} body = {task.pid, parent.pid, task.tid, parent.tid, origin.time};
	put_record(output, origin, (struct record){type, 0, &body, sizeof(body), "44448", NULL});
}

void perf_output_fork(struct perf_output *output, struct perf_origin origin,
		      struct perf_task parent)
{
	put_life(output, origin, PERF_RECORD_FORK, origin.task, parent);
}

void perf_output_exit(struct perf_output *output, struct perf_origin origin)
{
	put_life(output, origin, PERF_RECORD_EXIT, origin.task, origin.task);
}

void perf_output_name(struct perf_output *output, struct perf_origin origin, const char *name,
		      bool is_exec)
{
	char cut[NAME_BYTES];
	struct perf_task task = origin.task;
	snprintf(cut, sizeof(cut), "%s", name);
	put_record(output, origin,
		   (struct record){PERF_RECORD_COMM, is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0,
				   &task, sizeof(task), "44", cut});
}

void perf_output_map(struct perf_output *output, struct perf_origin origin, uint64_t address,
		     uint64_t size, uint64_t offset, const struct trail_module *module)
{
	struct {
		struct perf_task task;
		uint64_t address, size, offset;
		uint8_t build_id_size, reserved[3], build_id[PERF_BUILD_ID_MAX];
		uint32_t protection, flags;
	} body = {origin.task,
		  address,
		  size,
		  offset,
		  .protection = htole32(PROT_READ | PROT_EXEC),
		  .flags = htole32(MAP_PRIVATE)};
	uint16_t misc = PERF_RECORD_MISC_USER;
	if (module && module->build_id_size && module->build_id_size <= PERF_BUILD_ID_MAX) {
		misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
		body.build_id_size = (uint8_t)module->build_id_size;
		memcpy(body.build_id, module->build_id, module->build_id_size);
	}
	put_record(output, origin,
		   (struct record){PERF_RECORD_MMAP2, misc, &body, sizeof(body), "44888",
				   module ? module->path : "//anon"});
}

void perf_output_trace(struct perf_output *output, uint32_t cpu, uint64_t time,
		       const struct bytes_out *trace)
{
	if (!trace->size)
		return;
	struct perf_auxtrace_record record = {
		.header = {PERF_USER_AUXTRACE, 0, sizeof(record)},
		.size = roundup(trace->size, sizeof(uint64_t)),
		.offset = output->trace_sizes[cpu],
		.reference = time,
		.index = cpu,
		.tid = -1,
		.cpu = (int32_t)cpu,
	};
	size_t padded = record.size;
	put_fields(output, &record, sizeof(record), PERF_AUXTRACE_FIELDS);
	put_padded(output, trace->data, trace->size, padded);
	output->trace_sizes[cpu] += padded;
}

void perf_output_round(struct perf_output *output)
{
	struct perf_event_header header = {PERF_USER_FINISHED_ROUND, 0, sizeof(header)};
	put_fields(output, &header, sizeof(header), PERF_HEADER_FIELDS);
}
