#include "perf_data_target.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "hardware/import.h"
#include "hardware/ini.h"
#include "recorder_targets.h"
#include "trail/samples.h"

#define PATH_BYTES 32

static bool count_sample(void *context, const struct sample *sample)
{
	(void)sample;
	++*(uint64_t *)context;
	return true;
}

static void refuse_damage(void *context, struct trail_error *error)
{
	(void)context;
	promise(!error);
}

static void check_trail(int descriptor, const struct import_totals *totals)
{
	char path[PATH_BYTES];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
	struct trail *trail = NULL;
	promise(!trail_open(path, &trail) && !trail_verify(trail) && trail_info(trail)->complete);

	uint64_t samples = 0;
	struct sample_visitor visitor = {&samples, count_sample, refuse_damage};
	for (struct sample_event event = {0};
	     !trail_sample_event(trail, event.id, &event) && event.id;)
		promise(!trail_samples_visit(trail, event.id, 0, &visitor));
	promise(!totals || (trail_info(trail)->instructions == totals->instructions &&
			    samples == totals->samples));
	trail_close(trail);
}

bool fuzz_perf_data(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int input = memfd_create("perf.data", 0);
	AUTO_CLOSE int output = memfd_create("trail", 0);
	promise(input >= 0 && output >= 0 && write(input, data, size) == (ssize_t)size);
	char path[PATH_BYTES];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", input);
	struct capture capture;
	promise(!capture_open(path, &capture));
	/* So that half of all inputs take the paths for a pipe. */
	capture.is_pipe = size > 16 && data[8] == 16 && size / 8 % 2;

	struct import_options options = {IMPORT_PERF, .build_id_cache = "/nonexistent", .jobs = 1};
	struct import import = {&options, &capture, 1, output, .output_name = "trail"};
	struct trail_error *err = import_run(&import);
	if (import.totals.bytes)
		check_trail(output, err ? NULL : &import.totals);
	capture_close(&capture);
	bool succeeded = !err;
	trail_error_destroy(err);
	return succeeded;
}

bool fuzz_ini(const uint8_t *data, size_t size)
{
	AUTO_INI struct ini ini = {0};
	promise(!ini_parse((const char *)data, size, &ini));
	for (size_t i = 0; i < ini.count; i++)
		promise(ini_get(&ini, ini.entries[i].section, ini.entries[i].key) &&
			!strchr(ini.entries[i].value, '\n'));
	return ini.count > 0;
}

/* OpenCSD 1.3, the only C++ here, never frees the 32 bytes that wrap each decoder's callback. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming) */
const char *__lsan_default_suppressions(void);

const char *__lsan_default_suppressions(void)
{
	return "leak:ocsd_dt_set_gen_elem_outfn\nleak:libstdc++";
}
