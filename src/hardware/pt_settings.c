#include "hardware/pt_settings.h"

#include <string.h>

#include "base/cleanup.h"
#include "hardware/image_spec.h"

#define MTC_PERIOD_MAX 15
#define BUS_MHZ 100
#define MHZ_MIN 10
#define MHZ_MAX 100000
#define RATE_SHIFT 24

/* Takes the number before the next slash. */
static bool take_number(char **text, uint64_t least, uint64_t most, uint64_t *out)
{
	const char *part = strsep(text, "/");
	return part && image_number_parse(part, out) && *out >= least && *out <= most;
}

struct trail_error *pt_parse_cpu(const char *text, struct pt_processor *processor)
{
	AUTO_FREE char *copy = strdup(text);
	if (!copy)
		return error_no_memory();
	char *rest = copy;
	uint64_t family = 0;
	uint64_t model = 0;
	uint64_t stepping = 0;
	if (!take_number(&rest, 0, UINT16_MAX, &family) ||
	    !take_number(&rest, 0, UINT8_MAX, &model) ||
	    (rest && !take_number(&rest, 0, UINT8_MAX, &stepping)) || rest)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--cpu %s: give the family, model and stepping, as in 6/85/4",
				 text);
	processor->family = (uint16_t)family;
	processor->model = (uint8_t)model;
	processor->stepping = (uint8_t)stepping;
	return NULL;
}

static bool parse_setting(char *value, struct pt_processor *processor, uint64_t *mhz)
{
	const char *name = strsep(&value, "=");
	uint64_t number = 0;
	uint64_t denominator = 0;
	if (strcmp(name, "mtc") == 0 && take_number(&value, 0, MTC_PERIOD_MAX, &number)) {
		processor->mtc_period = (uint8_t)number;
	} else if (strcmp(name, "nominal") == 0 && take_number(&value, 1, UINT8_MAX, &number)) {
		processor->nominal_ratio = (uint8_t)number;
	} else if (strcmp(name, "ratio") == 0 && take_number(&value, 1, UINT32_MAX, &number) &&
		   take_number(&value, 1, UINT32_MAX, &denominator)) {
		processor->tsc_numerator = (uint32_t)number;
		processor->tsc_denominator = (uint32_t)denominator;
	} else if (strcmp(name, "mhz") != 0 || !take_number(&value, MHZ_MIN, MHZ_MAX, mhz)) {
		return false;
	}
	return !value;
}

struct trail_error *pt_parse_clock(const char *text, struct pt_options *options)
{
	AUTO_FREE char *copy = strdup(text);
	if (!copy)
		return error_no_memory();
	struct pt_processor processor = options->processor;
	uint64_t mhz = 0;
	for (char *rest = copy; rest;)
		if (!parse_setting(strsep(&rest, ","), &processor, &mhz))
			return error_new(TRAIL_ERROR_ARGUMENT,
					 "--pt-clock %s: write settings as in "
					 "mtc=3,ratio=200/2,nominal=24,mhz=2400",
					 text);
	options->processor = processor;
	if (!mhz && !options->timebase.mult)
		mhz = processor.nominal_ratio * BUS_MHZ;
	if (mhz) {
		options->timebase.mult = (uint32_t)((UINT64_C(1000) << RATE_SHIFT) / mhz);
		options->timebase.shift = RATE_SHIFT;
	}
	return NULL;
}

struct trail_error *pt_parse_filters(char *const *items, struct pt_options *options)
{
	for (; items && *items; items++) {
		AUTO_FREE char *copy = strdup(*items);
		if (!copy)
			return error_no_memory();
		char *rest = copy;
		uint64_t start = 0;
		uint64_t size = 0;
		if (options->filter_count == PT_FILTERS_MAX ||
		    !take_number(&rest, 0, UINT64_MAX, &start) ||
		    !take_number(&rest, 1, UINT64_MAX - start, &size) || rest)
			return error_new(
				TRAIL_ERROR_ARGUMENT,
				"--pt-filter %s: give at most %d ranges, as in 0x401000/0x2000",
				*items, PT_FILTERS_MAX);
		options->filters[options->filter_count++] =
			(struct pt_filter){start, start + size - 1};
	}
	return NULL;
}
