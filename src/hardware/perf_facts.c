#include "hardware/perf_facts.h"

#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "trail/code_names.h"
#include "trail/search.h"

#define COMMAND_WORDS_MAX 4096u
#define EVENT_UPDATE_NAME 2u

/* The fields that every record of the kernel's ends with, given sample_id_all. */
#define ID_FIELDS \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

/* The kernel gives each open descriptor of an event an id. */
struct known_id {
	uint64_t id;
	uint32_t event;
	uint32_t cpu;
};

struct named_build_id {
	const char *path;
	struct perf_build_id id;
	char text[];
};

static void free_words(char **words)
{
	for (char **word = words; word && *word; word++)
		free(*word);
	free(words);
}

void perf_facts_release(struct perf_facts *facts)
{
	free(facts->events);
	bytes_release(&facts->ids);
	tdestroy(facts->build_ids, free);
	free(facts->host);
	free(facts->cpuid);
	free_words(facts->command);
}

struct trail_error *perf_facts_add_event(struct perf_facts *facts, struct bytes_in attr,
					 struct bytes_in ids)
{
	if (attr.left < PERF_ATTR_SIZE_VER0)
		return error_new(TRAIL_ERROR_CORRUPT, "an event's description is cut short");
	if (facts->event_count == PERF_EVENTS_MAX ||
	    facts->ids.size / sizeof(struct known_id) + ids.left / sizeof(uint64_t) > PERF_IDS_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "it has more than %u events or %u ids, which is the limit",
				 PERF_EVENTS_MAX, PERF_IDS_MAX);
	if (!ARRAY_RESERVE(facts->events, facts->event_capacity, facts->event_count + 1))
		return error_no_memory();
	struct perf_event *event = memset(&facts->events[facts->event_count], 0, sizeof(*event));
	memcpy(&event->attr, attr.next, MIN(attr.left, sizeof(event->attr)));
	perf_attr_little_endian(&event->attr);
	event->id_count = ids.left / sizeof(uint64_t);
	while (ids.left >= sizeof(uint64_t)) {
		struct known_id known = {get_u64(&ids), (uint32_t)facts->event_count, PERF_NONE};
		put_bytes(&facts->ids, &known, sizeof(known));
	}
	facts->event_count++;
	facts->ids_are_sorted = false;
	return facts->ids.failed ? error_no_memory() : NULL;
}

static int compare_ids(const void *left, const void *right)
{
	return COMPARE(((const struct known_id *)left)->id, ((const struct known_id *)right)->id);
}

static struct known_id *find_id(struct perf_facts *facts, uint64_t id)
{
	struct known_id *all = (void *)facts->ids.data;
	size_t count = facts->ids.size / sizeof(*all);
	if (count && !facts->ids_are_sorted)
		qsort(all, count, sizeof(*all), compare_ids);
	facts->ids_are_sorted = true;
	size_t at = COUNT_LEADING(count, all[i].id < id);
	return at < count && all[at].id == id ? &all[at] : NULL;
}

void perf_facts_add_id_index(struct perf_facts *facts, struct bytes_in in)
{
	uint64_t count = get_u64(&in);
	for (struct bytes_in entries = get_items(&in, count, sizeof(struct perf_id_entry));
	     entries.left;) {
		struct perf_id_entry entry;
		memcpy(&entry, get_bytes(&entries, sizeof(entry)), sizeof(entry));
		little_endian_fields(&entry, "8888");
		struct known_id *known = find_id(facts, entry.id);
		if (known)
			known->cpu = (uint32_t)entry.cpu;
	}
}

static void name_event(struct perf_event *event, struct bytes_in name)
{
	if (name.left)
		snprintf(event->name, sizeof(event->name), "%.*s",
			 (int)MIN(name.left, sizeof(event->name) - 1), (const char *)name.next);
}

void perf_facts_update_event(struct perf_facts *facts, struct bytes_in in)
{
	uint64_t type = get_u64(&in);
	const struct known_id *known = find_id(facts, get_u64(&in));
	if (known && type == EVENT_UPDATE_NAME)
		name_event(&facts->events[known->event], in);
}

/* A u32 length, then that many bytes, padded with NULs. */
static struct bytes_in get_text(struct bytes_in *in)
{
	uint32_t length = get_u32(in);
	return get_items(in, length, 1);
}

static struct trail_error *read_text(struct bytes_in *in, char **out)
{
	struct bytes_in text = get_text(in);
	free(*out);
	*out = strndup(text.left ? (const char *)text.next : "", text.left);
	return *out ? NULL : error_no_memory();
}

static struct trail_error *read_command(struct perf_facts *facts, struct bytes_in in)
{
	uint32_t count = get_u32(&in);
	if (count > MIN(COMMAND_WORDS_MAX, in.left / sizeof(uint32_t)))
		return NULL;
	free_words(facts->command);
	facts->command = calloc(count + 1, sizeof(*facts->command));
	if (!facts->command)
		return error_no_memory();
	struct trail_error *err = NULL;
	for (uint32_t i = 0; i < count && !err && !in.failed; i++)
		err = read_text(&in, &facts->command[i]);
	return err;
}

static void read_event_names(struct perf_facts *facts, struct bytes_in in)
{
	uint32_t count = get_u32(&in);
	uint32_t attr_size = get_u32(&in);
	for (uint32_t i = 0; i < count && i < facts->event_count && !in.failed; i++) {
		get_bytes(&in, attr_size);
		uint32_t id_count = get_u32(&in);
		struct bytes_in name = get_text(&in);
		struct bytes_in ids = get_items(&in, id_count, sizeof(uint64_t));
		const struct known_id *known = ids.left ? find_id(facts, get_u64(&ids)) : NULL;
		name_event(&facts->events[known ? known->event : i], name);
	}
}

/* By the start of what uname(2) calls the machine. */
static struct trail_error *read_isa(struct perf_facts *facts, struct bytes_in in)
{
	static const struct {
		const char *prefix;
		enum trail_isa isa;
	} machines[] = {
		{"x86_64", TRAIL_ISA_X86_64},	{"i686", TRAIL_ISA_X86_32},
		{"i386", TRAIL_ISA_X86_32},	{"aarch64", TRAIL_ISA_AARCH64},
		{"arm64", TRAIL_ISA_AARCH64},	{"arm", TRAIL_ISA_ARM},
		{"riscv64", TRAIL_ISA_RISCV64}, {"ppc64le", TRAIL_ISA_PPC64LE},
	};
	AUTO_FREE char *name = NULL;
	struct trail_error *err = read_text(&in, &name);
	for (size_t i = 0; !err && !facts->isa && i < ARRAY_LENGTH(machines); i++)
		if (strncmp(name, machines[i].prefix, strlen(machines[i].prefix)) == 0)
			facts->isa = machines[i].isa;
	return err;
}

struct trail_error *perf_facts_add_feature(struct perf_facts *facts, uint64_t feature,
					   struct bytes_in in)
{
	switch (feature) {
	case PERF_FEATURE_BUILD_ID:
		return perf_facts_add_build_ids(facts, in);
	case PERF_FEATURE_HOSTNAME:
		return read_text(&in, &facts->host);
	case PERF_FEATURE_ARCH:
		return read_isa(facts, in);
	case PERF_FEATURE_NRCPUS:
		get_u32(&in); /* those that could be online */
		facts->online_cpus = get_u32(&in);
		return NULL;
	case PERF_FEATURE_CPUID:
		return read_text(&in, &facts->cpuid);
	case PERF_FEATURE_CMDLINE:
		return read_command(facts, in);
	case PERF_FEATURE_EVENT_DESC:
		read_event_names(facts, in);
		return NULL;
	default:
		return NULL;
	}
}

static int compare_paths(const void *left, const void *right)
{
	return strcmp(((const struct named_build_id *)left)->path,
		      ((const struct named_build_id *)right)->path);
}

static bool add_build_id(struct perf_facts *facts, const struct perf_build_id_record *record,
			 struct bytes_in path)
{
	struct named_build_id *named = calloc(1, sizeof(*named) + path.left + 1);
	if (!named)
		return false;
	named->path = memcpy(named->text, path.next, path.left);
	named->id.size = record->header.misc & PERF_MISC_BUILD_ID_SIZE
				 ? (uint8_t)MIN(record->size, PERF_BUILD_ID_MAX)
				 : PERF_BUILD_ID_MAX;
	memcpy(named->id.bytes, record->id, named->id.size);
	struct named_build_id **kept = tsearch(named, &facts->build_ids, compare_paths);
	if (!kept || *kept != named)
		free(named);
	return kept;
}

/* Once perf has found a vmlinux, it lists the kernel under that file's path. */
static bool names_vmlinux(unsigned mode, struct bytes_in path)
{
	char text[PATH_MAX];
	snprintf(text, sizeof(text), "%.*s", (int)path.left, (const char *)path.next);
	return mode == PERF_RECORD_MISC_KERNEL && *text != '[' &&
	       !strstr(text_base_name(text), ".ko");
}

struct trail_error *perf_facts_add_build_ids(struct perf_facts *facts, struct bytes_in records)
{
	struct perf_build_id_record record;
	while (records.left >= sizeof(record)) {
		memcpy(&record, get_bytes(&records, sizeof(record)), sizeof(record));
		little_endian_fields(&record, PERF_HEADER_FIELDS "4");
		struct bytes_in path = get_items(&records, record.header.size - sizeof(record), 1);
		unsigned mode = record.header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
		bool is_guests = mode == PERF_RECORD_MISC_GUEST_KERNEL ||
				 mode == PERF_RECORD_MISC_GUEST_USER;
		if (!path.left || is_guests)
			continue;
		struct bytes_in kernel = {(const uint8_t *)KALLSYMS_MODULE, strlen(KALLSYMS_MODULE),
					  false};
		if (!add_build_id(facts, &record, names_vmlinux(mode, path) ? kernel : path))
			return error_no_memory();
	}
	return NULL;
}

struct perf_build_id perf_facts_build_id(const struct perf_facts *facts, const char *path)
{
	struct named_build_id **found =
		tfind(&(struct named_build_id){.path = path}, &facts->build_ids, compare_paths);
	return found ? (*found)->id : (struct perf_build_id){0};
}

const struct perf_event *perf_facts_event_of_type(const struct perf_facts *facts, uint32_t type)
{
	for (size_t i = 0; i < facts->event_count; i++)
		if (facts->events[i].attr.type == type)
			return &facts->events[i];
	return NULL;
}

static size_t bytes_of_fields(uint64_t fields)
{
	return (size_t)__builtin_popcountll(fields) * sizeof(uint64_t);
}

/* perf sees to it that every event has its id at the same place. Gives 0 if there is none. */
static uint64_t id_of(const struct perf_event_attr *attr, const struct perf_record *record)
{
	uint64_t type = attr->sample_type;
	bool is_sample = record->type == PERF_RECORD_SAMPLE;
	if (!(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)) ||
	    !(is_sample || attr->sample_id_all))
		return 0;
	uint64_t between =
		is_sample ? PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR
			  : PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	size_t from_edge = type & PERF_SAMPLE_IDENTIFIER ? 0 : bytes_of_fields(type & between);
	struct bytes_in in = record->body;
	get_bytes(&in, is_sample ? from_edge : in.left - from_edge - sizeof(uint64_t));
	return get_u64(&in);
}

/* Samples have two more fields among these than other records have. */
static void read_ids(struct bytes_in *in, uint64_t type, struct perf_record *record)
{
	get_bytes(in, bytes_of_fields(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP)));
	if (type & PERF_SAMPLE_TID) {
		record->pid = get_u32(in);
		record->tid = get_u32(in);
	}
	if (type & PERF_SAMPLE_TIME)
		record->time = get_u64(in);
	get_bytes(in, bytes_of_fields(type &
				      (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)));
	if (type & PERF_SAMPLE_CPU)
		record->cpu = (uint32_t)get_u64(in);
}

bool perf_record_parse(struct perf_facts *facts, const uint8_t *bytes, struct perf_record *out)
{
	struct perf_event_header header = perf_header_at(bytes);
	*out = (struct perf_record){
		header.type,
		header.misc,
		{bytes + sizeof(header), header.size - sizeof(header), false},
		.pid = PERF_NONE,
		.tid = PERF_NONE,
		.cpu = PERF_NONE,
	};
	if (header.type >= PERF_USER_FIRST)
		return true;
	if (!facts->event_count)
		return false;

	/* The records that perf makes up for what was there before it started have an id of 0. */
	const struct known_id *known = find_id(facts, id_of(&facts->events->attr, out));
	if (known) {
		out->event = known->event;
		out->cpu = known->cpu;
	}
	const struct perf_event_attr *attr = &facts->events[out->event].attr;
	struct bytes_in in = out->body;
	if (header.type == PERF_RECORD_SAMPLE) {
		read_ids(&in, attr->sample_type, out);
	} else if (attr->sample_id_all) {
		uint64_t body = in.left - bytes_of_fields(attr->sample_type & ID_FIELDS);
		out->body = get_items(&in, body, 1);
		read_ids(&in, attr->sample_type & ID_FIELDS & ~(uint64_t)PERF_SAMPLE_IDENTIFIER,
			 out);
	}
	if (out->time == UINT64_MAX)
		out->time = 0;
	if (out->cpu >= PERF_CPUS_MAX)
		out->cpu = PERF_NONE;
	return !in.failed;
}

static void skip_counts(struct bytes_in *in, uint64_t format)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? get_u64(in) : 1;
	get_bytes(in, bytes_of_fields(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
						PERF_FORMAT_TOTAL_TIME_RUNNING)));
	get_items(in, count,
		  sizeof(uint64_t) + bytes_of_fields(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
}

bool perf_sample_parse(const struct perf_event_attr *attr, struct bytes_in body,
		       struct perf_sample *out)
{
	uint64_t type = attr->sample_type;
	*out = (struct perf_sample){.period = attr->freq ? 1 : attr->sample_period};
	get_bytes(&body, bytes_of_fields(type & PERF_SAMPLE_IDENTIFIER));
	if (type & PERF_SAMPLE_IP)
		out->ip = get_u64(&body);
	get_bytes(&body, bytes_of_fields(type & (ID_FIELDS | PERF_SAMPLE_ADDR) &
					 ~(uint64_t)PERF_SAMPLE_IDENTIFIER));
	if (type & PERF_SAMPLE_PERIOD)
		out->period = get_u64(&body);
	if (type & PERF_SAMPLE_READ)
		skip_counts(&body, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		uint64_t count = get_u64(&body);
		out->chain = get_items(&body, count, sizeof(uint64_t));
	}
	if (type & PERF_SAMPLE_RAW)
		out->raw = get_text(&body);
	if (type & PERF_SAMPLE_BRANCH_STACK) {
		uint64_t count = get_u64(&body);
		if (attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX)
			get_u64(&body);
		out->branches = get_items(&body, count, sizeof(struct perf_branch_entry));
	}
	return !body.failed;
}
