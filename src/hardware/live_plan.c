#include "hardware/live_plan.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "hardware/bts.h"
#include "hardware/coresight_library.h"
#include "hardware/live_records.h"

/* A core that is traced fills this in about a tenth of a second. */
#define AUX_BYTES (16u << 20)
#define AUX_BYTES_MIN (8u << 10)
#define AUX_BYTES_MAX (1u << 30)

/* perf's own choice for both: an MTC about every 8 crystal ticks, and a PSB every 16 KiB. */
#define USUAL_PERIOD 3

#define SWITCHES_FOR_EACH_TASK 2u
#define CORESIGHT_INFO_VERSION 1u
#define FIRST_TRACE_ID 0x10u
#define ETE_ARCHITECTURE 0x5a13u

/* In TRCCONFIGR. */
#define ETM4_CONTEXT_ID (1u << 6)
#define ETM4_CONTEXT_IN_VMID (1u << 7 | 1u << 15)

static const struct {
	const char *pmu;
	const char *title;
} sources[] = {
	[LIVE_PT] = {"intel_pt", "Intel PT"},
	[LIVE_BTS] = {"intel_bts", "BTS"},
	[LIVE_CORESIGHT] = {"cs_etm", "CoreSight"},
};

struct line {
	char text[1024]; /* empty if the file is missing */
};

static struct line read_line(const char *path)
{
	struct line line = {""};
	AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC);
	if (descriptor < 0 || read(descriptor, line.text, sizeof(line.text) - 1) < 0)
		return (struct line){""};
	return line;
}

static PRINTF_LIKE(2, 3) struct line
	read_pmu(const struct live_request *request, const char *format, ...)
{
	char name[NAME_MAX];
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(name, sizeof(name), format, arguments);
	va_end(arguments);
	snprintf(path, sizeof(path), "%s/bus/event_source/devices/%s/%s", request->kernel->sysfs,
		 sources[request->source].pmu, name);
	return read_line(path);
}

static uint64_t number_in(struct line line, int base)
{
	return strtoull(line.text, NULL, base);
}

/* A format file says config:BIT or config:FIRST-LAST. Gives 0 if the PMU has no such term. */
static uint64_t term_bits(const struct live_request *request, const char *term)
{
	struct line line = read_pmu(request, "format/%s", term);
	if (strncmp(line.text, "config:", strlen("config:")) != 0)
		return 0;
	char *rest = NULL;
	uint64_t first = strtoull(line.text + strlen("config:"), &rest, 10);
	uint64_t last = *rest == '-' ? strtoull(rest + 1, NULL, 10) : first;
	return first <= last && last < 64 ? (UINT64_MAX >> (63 - last)) & (UINT64_MAX << first) : 0;
}

/* The term, set to the highest period up to the usual that the hardware has, or else its lowest. */
static uint64_t period_term(const struct live_request *request, const char *term)
{
	uint64_t periods = number_in(read_pmu(request, "caps/%ss", term), 16);
	uint64_t bits = term_bits(request, term);
	uint64_t lower = periods & ((2u << USUAL_PERIOD) - 1);
	if (!periods || !bits)
		return 0;
	uint64_t period =
		(uint64_t)(lower ? 63 - __builtin_clzll(lower) : __builtin_ctzll(periods));
	return period << __builtin_ctzll(bits) & bits;
}

static uint64_t pt_config(const struct live_request *request)
{
	uint64_t config = term_bits(request, "tsc");
	if (number_in(read_pmu(request, "caps/mtc"), 16) &&
	    number_in(read_pmu(request, "caps/mtc_periods"), 16))
		config |= term_bits(request, "mtc") | period_term(request, "mtc_period");
	if (number_in(read_pmu(request, "caps/psb_cyc"), 16))
		config |= period_term(request, "psb_period");
	/* The kernel takes `branch` only together with `pt`. */
	if (term_bits(request, "pt") && term_bits(request, "branch"))
		config |= term_bits(request, "pt") | term_bits(request, "branch");
	return config;
}

/* As in 0-3,6. A CPU with no trace unit can't open CoreSight's event. */
static struct trail_error *list_cpus(const struct live_request *request, struct live_plan *plan)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/devices/system/cpu/online", request->kernel->sysfs);
	struct line line = read_line(path);
	if (!*line.text)
		snprintf(line.text, sizeof(line.text), "0-%ld", sysconf(_SC_NPROCESSORS_ONLN) - 1);
	for (char *rest = line.text; *rest >= '0' && *rest <= '9'; rest += *rest == ',') {
		long first = strtol(rest, &rest, 10);
		long last = *rest == '-' ? strtol(rest + 1, &rest, 10) : first;
		for (long cpu = first; cpu <= last && cpu < PERF_CPUS_MAX; cpu++)
			if (request->source != LIVE_CORESIGHT ||
			    *read_pmu(request, "cpu%ld/trcidr/trcidr0", cpu).text ||
			    *read_pmu(request, "cpu%ld/mgmt/etmidr", cpu).text)
				put_bytes(&plan->cpus, &(int){(int)cpu}, sizeof(int));
	}
	if (plan->cpus.failed)
		return error_no_memory();
	return plan->cpus.size ? NULL
			       : error_new(TRAIL_ERROR_UNSUPPORTED, "no CPU has a trace unit");
}

static size_t aux_bytes(const struct live_request *request, const struct live_plan *plan)
{
	uint64_t wanted = request->buffer_bytes ? request->buffer_bytes : AUX_BYTES;
	if (request->ring_bytes)
		wanted = request->ring_bytes /
			 (plan->is_per_thread ? 1 : plan->cpus.size / sizeof(int));
	wanted = MIN(MAX(wanted, AUX_BYTES_MIN), AUX_BYTES_MAX);
	return (size_t)1 << (63 - __builtin_clzll(wanted));
}

static struct trail_error *plan_trace(const struct live_request *request, struct live_plan *plan)
{
	struct perf_event_attr common = {.size = sizeof(common),
					 .sample_type = LIVE_SAMPLE_IDS,
					 .exclude_kernel = true,
					 .exclude_hv = true};
	struct perf_event *trace = &plan->events[plan->event_count++];
	struct perf_event *sideband = &plan->events[plan->event_count++];
	*trace = (struct perf_event){.attr = common};
	snprintf(trace->name, sizeof(trace->name), "%s", sources[request->source].pmu);
	trace->attr.type = (uint32_t)number_in(read_pmu(request, "type"), 10);
	trace->attr.sample_period = 1;
	if (request->source == LIVE_PT)
		trace->attr.config = pt_config(request);
	else if (request->source == LIVE_CORESIGHT)
		trace->attr.config = term_bits(request, "contextid");
	*sideband = (struct perf_event){.attr = common, .name = "dummy"};
	sideband->attr.type = PERF_TYPE_SOFTWARE;
	sideband->attr.config = PERF_COUNT_SW_DUMMY;
	sideband->attr.context_switch = true;

	/* A snapshot of BTS has nothing in it that tells a CPU's threads apart. */
	plan->overwrites = request->ring_bytes != 0;
	plan->is_per_thread = plan->overwrites && request->source == LIVE_BTS;
	plan->unit = request->source == LIVE_BTS ? BTS_RECORD_SIZE : 1;
	plan->aux_bytes = aux_bytes(request, plan);
	if (!request->filters || !*request->filters)
		return NULL;
	return live_filters_translate(request, number_in(read_pmu(request, "nr_addr_filters"), 10),
				      &plan->filter);
}

struct trail_error *live_plan_make(const struct live_request *request, struct live_plan *out)
{
	*out = (struct live_plan){.event_count = request->event_count, .unit = 1};
	memcpy(out->events, request->events, sizeof(out->events));
	if (HOST_IS_BIG_ENDIAN)
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"this machine's perf events are big-endian, which is not supported; "
			"`backtrail record` traces a program under QEMU");
	if (request->source == LIVE_SAMPLES)
		return list_cpus(request, out);
	if (!*read_pmu(request, "type").text)
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"this machine has no %s (the kernel lists no %s), as is usual in a "
			"virtual one; --source native records every instruction with no such "
			"hardware",
			sources[request->source].title, sources[request->source].pmu);
	struct trail_error *err = list_cpus(request, out);
	return err ? err : plan_trace(request, out);
}

void live_plan_release(struct live_plan *plan)
{
	free(plan->filter);
	bytes_release(&plan->cpus);
}

struct trail_error *live_probe(const struct live_kernel *kernel, enum live_source source)
{
	struct live_plan plan;
	struct trail_error *err =
		live_plan_make(&(struct live_request){kernel, .source = source}, &plan);
	if (!err && plan.cpus.size) {
		plan.events->attr.disabled = true;
		AUTO_CLOSE int descriptor =
			kernel->open(&plan.events->attr, 0, *(const int *)plan.cpus.data);
		err = descriptor < 0 ? live_explain_refusal(plan.events->name, errno) : NULL;
	}
	live_plan_release(&plan);
	return err || source != LIVE_CORESIGHT ? err : coresight_library_load();
}

static void put_word(struct bytes_out *words, uint64_t word)
{
	put_bytes(words, &word, sizeof(word));
}

static struct trail_error *describe_pt(const struct live_request *request,
				       const struct live_plan *plan, const struct perf_ring *ring,
				       struct bytes_out *words)
{
	struct perf_time_conversion conversion;
	if (!perf_ring_time_conversion(ring, &conversion))
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"the kernel's clock is not the TSC, so threads can't be told apart in "
			"Intel PT; use --source native");
	struct line ratio = read_pmu(request, "tsc_art_ratio");
	char *rest = NULL;
	uint64_t info[PERF_PT_INFO_WORDS] = {
		[PERF_PT_PMU_TYPE] = plan->events->attr.type,
		[PERF_PT_TIME_SHIFT] = conversion.shift,
		[PERF_PT_TIME_MULT] = conversion.multiplier,
		[PERF_PT_TIME_ZERO] = conversion.zero,
		[PERF_PT_HAS_TIME_ZERO] = true,
		[PERF_PT_TSC_BIT] = term_bits(request, "tsc"),
		[PERF_PT_SWITCH_RECORDS] = SWITCHES_FOR_EACH_TASK,
		[PERF_PT_SNAPSHOT_MODE] = plan->overwrites,
		[PERF_PT_PER_CPU] = true,
		[PERF_PT_MTC_BIT] = term_bits(request, "mtc"),
		[PERF_PT_MTC_FREQUENCY_BITS] = term_bits(request, "mtc_period"),
		[PERF_PT_TSC_CTC_NUMERATOR] = strtoull(ratio.text, &rest, 10),
		[PERF_PT_MAX_NONTURBO_RATIO] =
			number_in(read_pmu(request, "max_nonturbo_ratio"), 10),
	};
	info[PERF_PT_TSC_CTC_DENOMINATOR] = *rest == ':' ? strtoull(rest + 1, NULL, 10) : 0;
	put_word(words, PERF_AUXTRACE_INTEL_PT);
	put_bytes(words, info, sizeof(info));
	return NULL;
}

/* A kernel from 6.3 on chooses other trace ids, and says which in records. */
static void describe_unit(const struct live_request *request, uint64_t config, int cpu,
			  struct bytes_out *words)
{
	static const char *const older[] = {"mgmt/etmccer", "mgmt/etmidr", NULL};
	static const char *const newer[] = {"trcidr/trcidr0",
					    "trcidr/trcidr1",
					    "trcidr/trcidr2",
					    "trcidr/trcidr8",
					    "mgmt/trcauthstatus",
					    "mgmt/trcdevarch",
					    NULL};
	bool is_newer = *read_pmu(request, "cpu%d/trcidr/trcidr0", cpu).text;
	bool is_ete = (number_in(read_pmu(request, "cpu%d/mgmt/trcdevarch", cpu), 16) & 0xffff) ==
		      ETE_ARCHITECTURE;
	uint64_t control = config & term_bits(request, "contextid2") ? ETM4_CONTEXT_IN_VMID
			   : config				     ? ETM4_CONTEXT_ID
								     : 0;
	put_word(words, !is_newer ? PERF_ETM3_MAGIC : is_ete ? PERF_ETE_MAGIC : PERF_ETM4_MAGIC);
	put_word(words, (uint64_t)cpu);
	put_word(words, is_newer ? PERF_ETM4_REGISTERS + 1 : PERF_ETM3_REGISTERS);
	put_word(words, is_newer ? control : config);
	put_word(words, FIRST_TRACE_ID + 2 * (uint64_t)cpu);
	for (const char *const *name = is_newer ? newer : older; *name; name++)
		put_word(words, number_in(read_pmu(request, "cpu%d/%s", cpu, *name), 16));
}

static void describe_coresight(const struct live_request *request, const struct live_plan *plan,
			       struct bytes_out *words)
{
	const int *cpus = (const void *)plan->cpus.data;
	size_t count = plan->cpus.size / sizeof(*cpus);
	put_word(words, PERF_AUXTRACE_CS_ETM);
	put_word(words, CORESIGHT_INFO_VERSION);
	put_word(words, (uint64_t)plan->events->attr.type << 32 | count);
	put_word(words, plan->overwrites);
	for (size_t i = 0; i < count; i++)
		describe_unit(request, plan->events->attr.config, cpus[i], words);
}

struct trail_error *live_plan_describe(const struct live_request *request,
				       const struct live_plan *plan, const struct perf_ring *ring,
				       struct bytes_out *records)
{
	AUTO_BYTES struct bytes_out words = {0};
	struct trail_error *err = NULL;
	if (request->source == LIVE_PT) {
		err = describe_pt(request, plan, ring, &words);
	} else if (request->source == LIVE_BTS) {
		uint64_t info[PERF_BTS_INFO_WORDS] = {[PERF_BTS_PMU_TYPE] = plan->events->attr.type,
						      [PERF_BTS_SNAPSHOT_MODE] = plan->overwrites};
		put_word(&words, PERF_AUXTRACE_INTEL_BTS);
		put_bytes(&words, info, sizeof(info));
	} else if (request->source == LIVE_CORESIGHT) {
		describe_coresight(request, plan, &words);
	}
	if (words.size > UINT16_MAX - sizeof(struct perf_event_header))
		return error_new(TRAIL_ERROR_UNSUPPORTED, "this machine has too many trace units");
	if (words.size)
		live_put_record(records, PERF_USER_AUXTRACE_INFO,
				(struct bytes_in){words.data, words.size, false},
				(struct bytes_in){0});
	return !err && (words.failed || records->failed) ? error_no_memory() : err;
}
