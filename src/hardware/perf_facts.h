/* What a capture of perf's says about itself, and how to read its records by that. */
#ifndef HARDWARE_PERF_FACTS_H
#define HARDWARE_PERF_FACTS_H

#include <backtrail/code.h>

#include "base/error.h"
#include "hardware/perf_format.h"
#include "trail/bytes.h"

#define PERF_EVENTS_MAX 4096u
#define PERF_IDS_MAX (1u << 22)
#define PERF_CPUS_MAX 8192u
#define PERF_EVENT_NAME_BYTES 128

/* For a CPU, a process or a thread. */
#define PERF_NONE UINT32_MAX

struct perf_event {
	struct perf_event_attr attr;
	char name[PERF_EVENT_NAME_BYTES]; /* empty unless the capture gives one */
	size_t id_count;		  /* one for each CPU and thread that it was opened on */
};

struct perf_build_id {
	uint8_t size; /* 0 if unknown */
	uint8_t bytes[PERF_BUILD_ID_MAX];
};

/* Zero it before use. */
struct perf_facts {
	struct perf_event *events;
	size_t event_count;
	size_t event_capacity;
	struct bytes_out ids;
	bool ids_are_sorted;
	void *build_ids; /* a tree, by path */

	enum trail_isa isa;
	uint32_t online_cpus; /* 0 if unknown */
	char *host;	      /* may be NULL, as may the next two */
	char *cpuid;
	char **command;
};

void perf_facts_release(struct perf_facts *facts);

/* `attr` may be of an older or a newer size than ours. `ids` are u64s. */
struct trail_error *perf_facts_add_event(struct perf_facts *facts, struct bytes_in attr,
					 struct bytes_in ids);

/* What does not decode is left unknown: the trace can do without all of these. */
struct trail_error *perf_facts_add_feature(struct perf_facts *facts, uint64_t feature,
					   struct bytes_in in);
struct trail_error *perf_facts_add_build_ids(struct perf_facts *facts, struct bytes_in records);
void perf_facts_add_id_index(struct perf_facts *facts, struct bytes_in in);
void perf_facts_update_event(struct perf_facts *facts, struct bytes_in in);

struct perf_build_id perf_facts_build_id(const struct perf_facts *facts, const char *path);

/* NULL if there is none. */
const struct perf_event *perf_facts_event_of_type(const struct perf_facts *facts, uint32_t type);

/* It borrows its bytes. What a record does not say is PERF_NONE, or a time of 0. */
struct perf_record {
	uint32_t type;
	uint16_t misc;
	struct bytes_in body; /* after the header, and before the sample ids at the end */
	uint32_t event;	      /* its index */
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint64_t time;
};

/* `bytes` start with a header whose size they have. False if it is too short for its fields. */
bool perf_record_parse(struct perf_facts *facts, const uint8_t *bytes, struct perf_record *out);

struct perf_sample {
	uint64_t ip;
	uint64_t period;
	struct bytes_in chain; /* u64s */
	struct bytes_in raw;
	struct bytes_in branches; /* struct perf_branch_entry */
};

bool perf_sample_parse(const struct perf_event_attr *attr, struct bytes_in body,
		       struct perf_sample *out);

static inline uint64_t get_le(struct bytes_in *in, size_t size)
{
	const uint8_t *bytes = get_bytes(in, size);
	return bytes ? load_le(bytes, size) : 0;
}

static inline uint64_t get_u64(struct bytes_in *in)
{
	return get_le(in, sizeof(uint64_t));
}

static inline uint32_t get_u32(struct bytes_in *in)
{
	return (uint32_t)get_le(in, sizeof(uint32_t));
}

/* So many items of that size, or none if they are not all there. */
static inline struct bytes_in get_items(struct bytes_in *in, uint64_t count, size_t size)
{
	const uint8_t *bytes = get_bytes(in, count <= in->left / size ? count * size : UINT64_MAX);
	return (struct bytes_in){bytes, bytes ? count * size : 0, in->failed};
}

#endif
