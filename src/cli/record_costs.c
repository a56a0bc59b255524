#include "cli/record_costs.h"

#include "base/json.h"
#include "cli/terminal.h"

#define PHASE_COUNT 7

struct phases {
	struct {
		const char *key;
		const char *label;
		uint64_t nanoseconds;
		uint64_t count;
		const char *unit;
	} items[PHASE_COUNT];
};

static struct phases list_phases(const struct record_outcome *outcome)
{
	const struct record_costs *costs = &outcome->costs;
	return (struct phases){{
		{"startup", "start-up", costs->starting, 0, NULL},
		{"translation", "translation", costs->translating, costs->blocks, "blocks"},
		{"execution", "execution", costs->executing, 0, NULL},
		{"system_calls", "system calls", costs->calling, costs->calls, "calls"},
		{"waiting", "waiting for the recorder", costs->waiting, 0, NULL},
		{"compression", "compression", costs->compressing, 0, NULL},
		{"io", "I/O", outcome->write_nanoseconds, outcome->written_bytes, "bytes"},
	}};
}

void record_costs_print(FILE *out, const struct record_outcome *outcome)
{
	struct phases phases = list_phases(outcome);
	uint64_t total = 1;
	for (size_t i = 0; i < PHASE_COUNT; i++)
		total += phases.items[i].nanoseconds;
	fprintf(out, "%-26s%10s%8s\n", "phase", "time", "share");
	for (size_t i = 0; i < PHASE_COUNT; i++) {
		uint64_t spent = phases.items[i].nanoseconds;
		fprintf(out, "%-26s%7.1f ms%7.1f%%", phases.items[i].label, (double)spent / 1e6,
			100 * (double)spent / (double)total);
		if (phases.items[i].unit)
			fprintf(out, "  %s %s", format_count(phases.items[i].count).text,
				phases.items[i].unit);
		fputc('\n', out);
	}
	fprintf(out, "%-26s%7.1f ms\n", "elapsed", (double)outcome->costs.elapsed / 1e6);
	fputs("Times are summed over threads. The last two phases run beside the program.\n", out);
}

void record_costs_print_json(FILE *out, const struct record_outcome *outcome)
{
	struct phases phases = list_phases(outcome);
	struct json_writer json = {.out = out};
	json_open_object(&json, NULL);
	json_put_unsigned(&json, "elapsed", outcome->costs.elapsed);
	json_put_unsigned(&json, "instructions", outcome->instructions);
	json_open_object(&json, "phases");
	for (size_t i = 0; i < PHASE_COUNT; i++)
		json_put_unsigned(&json, phases.items[i].key, phases.items[i].nanoseconds);
	json_close_object(&json);
	for (size_t i = 0; i < PHASE_COUNT; i++) {
		if (phases.items[i].unit)
			json_put_unsigned(&json, phases.items[i].unit, phases.items[i].count);
	}
	json_close_object(&json);
}
