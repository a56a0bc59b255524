/* The layout of perf.data, as tools/perf/Documentation/perf.data-file-format.txt in Linux gives it.
 * Records below PERF_USER_FIRST are the kernel's, and <linux/perf_event.h> describes them. */
#ifndef HARDWARE_PERF_FORMAT_H
#define HARDWARE_PERF_FORMAT_H

#include <linux/perf_event.h>
#include <stdint.h>
#include <string.h>

#include "base/little_endian.h"

#define PERF_MAGIC "PERFILE2"
#define PERF_MAGIC_SWAPPED "2ELIFREP"
#define PERF_MAGIC_SIZE 8u

/* A pipe has only the magic and this size, and gives the rest as records. */
#define PERF_PIPE_HEADER_SIZE 16u

struct perf_section {
	uint64_t offset;
	uint64_t size;
};

/* After the data comes a struct perf_section for each bit of `features`, in order. */
struct perf_file_header {
	char magic[PERF_MAGIC_SIZE];
	uint64_t size;
	uint64_t attr_size; /* of a struct perf_event_attr and the section of its ids after it */
	struct perf_section attrs;
	struct perf_section data;
	struct perf_section event_types;
	uint64_t features[4];
};

enum perf_feature {
	PERF_FEATURE_BUILD_ID = 2,
	PERF_FEATURE_HOSTNAME = 3,
	PERF_FEATURE_OSRELEASE = 4,
	PERF_FEATURE_ARCH = 6,
	PERF_FEATURE_NRCPUS = 7,
	PERF_FEATURE_CPUID = 9,
	PERF_FEATURE_CMDLINE = 11,
	PERF_FEATURE_EVENT_DESC = 12,
	PERF_FEATURE_PMU_MAPPINGS = 16,
	PERF_FEATURE_AUXTRACE = 18,
	PERF_FEATURE_DIR_FORMAT = 24,
	PERF_FEATURE_COMPRESSED = 27,
};

/* The records that perf adds. None ends with sample ids. */
enum perf_user_record {
	PERF_USER_FIRST = 64,
	PERF_USER_ATTR = 64,	     /* a struct perf_event_attr, then its u64 ids */
	PERF_USER_TRACING_DATA = 66, /* a u32 of how many bytes follow the record */
	PERF_USER_BUILD_ID = 67,
	PERF_USER_FINISHED_ROUND = 68,
	PERF_USER_ID_INDEX = 69, /* a u64 count, then struct perf_id_entry */
	PERF_USER_AUXTRACE_INFO = 70,
	PERF_USER_AUXTRACE = 71,
	PERF_USER_AUXTRACE_ERROR = 72,
	PERF_USER_EVENT_UPDATE = 78,
	PERF_USER_TIME_CONV = 79,
	PERF_USER_FEATURE = 80, /* a u64 enum perf_feature, then that feature's section */
	PERF_USER_COMPRESSED = 81,
	PERF_USER_FINISHED_INIT = 82,
	PERF_USER_COMPRESSED2 = 83, /* a u64 size comes before the bytes, which are padded */
};

struct perf_id_entry {
	uint64_t id;
	uint64_t index;
	uint64_t cpu;
	uint64_t tid;
};

#define PERF_BUILD_ID_MAX 20u
#define PERF_MISC_BUILD_ID_SIZE (1u << 15)

/* The file's name follows. */
struct perf_build_id_record {
	struct perf_event_header header;
	int32_t pid;
	uint8_t id[PERF_BUILD_ID_MAX];
	uint8_t size; /* only with PERF_MISC_BUILD_ID_SIZE */
	uint8_t reserved[3];
};

/* `size` bytes of trace follow, which `header.size` leaves out. They are padded to 8 with zeros. */
struct perf_auxtrace_record {
	struct perf_event_header header;
	uint64_t size;
	uint64_t offset;    /* in all that the ring has held */
	uint64_t reference; /* on x86, the TSC when it was read */
	uint32_t index;	    /* of the ring */
	int32_t tid;	    /* -1 in a CPU's trace of all threads */
	int32_t cpu;	    /* -1 in a thread's */
	uint32_t reserved;
};

enum perf_auxtrace_type {
	PERF_AUXTRACE_INTEL_PT = 1,
	PERF_AUXTRACE_INTEL_BTS,
	PERF_AUXTRACE_CS_ETM,
	PERF_AUXTRACE_ARM_SPE,
};

/* u64 words follow, as the type defines them. */
struct perf_auxtrace_info_record {
	struct perf_event_header header;
	uint32_t type;
	uint32_t reserved;
};

/* Intel PT's words. Older files end sooner. Each _BIT is a mask of the event's `config`. */
enum perf_pt_info {
	PERF_PT_PMU_TYPE,
	PERF_PT_TIME_SHIFT,
	PERF_PT_TIME_MULT,
	PERF_PT_TIME_ZERO,
	PERF_PT_HAS_TIME_ZERO,
	PERF_PT_TSC_BIT,
	PERF_PT_NORETCOMP_BIT,
	PERF_PT_SWITCH_RECORDS, /* 0 none, 1 a tracepoint, 2 SWITCH, 3 SWITCH_CPU_WIDE */
	PERF_PT_SNAPSHOT_MODE,
	PERF_PT_PER_CPU,
	PERF_PT_MTC_BIT,
	PERF_PT_MTC_FREQUENCY_BITS,
	PERF_PT_TSC_CTC_NUMERATOR,
	PERF_PT_TSC_CTC_DENOMINATOR,
	PERF_PT_CYC_BIT,
	PERF_PT_MAX_NONTURBO_RATIO,
	PERF_PT_FILTER_LENGTH, /* the address filter's text follows, padded to words */
	PERF_PT_INFO_WORDS,
};

enum perf_bts_info {
	PERF_BTS_PMU_TYPE,
	PERF_BTS_TIME_SHIFT,
	PERF_BTS_TIME_MULT,
	PERF_BTS_TIME_ZERO,
	PERF_BTS_HAS_TIME_ZERO,
	PERF_BTS_SNAPSHOT_MODE,
	PERF_BTS_INFO_WORDS,
};

/* CoreSight's words are a version, a u32 count of CPUs, a u32 PMU type, and the snapshot mode. Each
 * CPU then has a magic, its number, from version 1 a count, and its unit's registers. */
#define PERF_ETM3_MAGIC UINT64_C(0x3030303030303030)
#define PERF_ETM4_MAGIC UINT64_C(0x4040404040404040)
#define PERF_ETE_MAGIC UINT64_C(0x5050505050505050)
#define PERF_ETM3_REGISTERS 4u /* CR, TRACEIDR, CCER, IDR */
#define PERF_ETM4_REGISTERS \
	7u /* CONFIGR, TRACEIDR, IDR0 to 2, IDR8, AUTHSTATUS; ETE adds DEVARCH */

/* Only little-endian files are read and written. These are for little_endian_fields(). */
#define PERF_HEADER_FIELDS "422"
#define PERF_FILE_HEADER_FIELDS "11111111888888888888"
#define PERF_AUXTRACE_FIELDS PERF_HEADER_FIELDS "888444"

/* The same for the fields that we use. A big-endian ABI allots bit-fields from each byte's top. */
static inline void perf_attr_little_endian(struct perf_event_attr *attr)
{
	little_endian_fields(attr, "4488881111111144888844842244");
	for (size_t i = 0; HOST_IS_BIG_ENDIAN && i < sizeof(uint64_t); i++) {
		uint8_t *flags = (uint8_t *)(&attr->read_format + 1);
		unsigned reversed = 0;
		for (unsigned bit = 0; bit < 8; bit++)
			reversed = reversed << 1 | (flags[i] >> bit & 1);
		flags[i] = (uint8_t)reversed;
	}
}

static inline struct perf_event_header perf_header_at(const uint8_t *record)
{
	struct perf_event_header header;
	memcpy(&header, record, sizeof(header));
	little_endian_fields(&header, PERF_HEADER_FIELDS);
	return header;
}

/* Turns the TSC into the clock of the records. */
struct perf_time_conversion {
	uint64_t shift; /* below 64 */
	uint64_t multiplier;
	uint64_t zero;
};

static inline uint64_t perf_time_from_tsc(const struct perf_time_conversion *conversion,
					  uint64_t tsc)
{
	return conversion->zero +
	       (uint64_t)((unsigned __int128)tsc * conversion->multiplier >> conversion->shift);
}

#endif
