#include "base/array.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/machine.h"
#include "cli/terminal.h"
#include "hardware/live.h"
#include "qemu/user_record.h"
#include "record/record.h"

struct diagnosis {
	const char *name;
	struct finding finding;
	bool is_refused; /* the hardware is present, but this user can't record with it */
};

static struct finding probe_native(void)
{
	struct trail_error *error = record_probe();
	struct finding finding = {.present = !error};
	(void)snprintf(finding.detail, sizeof(finding.detail), "%s",
		       error ? trail_error_message(error) : "it needs no root, hardware or ptrace");
	trail_error_destroy(error);
	return finding;
}

static struct finding probe_qemu(void)
{
	struct finding finding = machine_find_qemu(getenv("PATH"));
	struct trail_error *error = finding.present ? user_record_probe() : NULL;
	if (error) {
		finding.present = false;
		(void)snprintf(finding.detail, sizeof(finding.detail), "%s",
			       trail_error_message(error));
	}
	trail_error_destroy(error);
	return finding;
}

static struct diagnosis diagnose_tracer(const char *name, const char *device,
					enum live_source source)
{
	struct diagnosis diagnosis = {name, .finding = machine_find_tracer("", device)};
	struct trail_error *error =
		diagnosis.finding.present ? live_probe(&live_real_kernel, source) : NULL;
	diagnosis.is_refused = error != NULL;
	if (error)
		(void)snprintf(diagnosis.finding.detail, sizeof(diagnosis.finding.detail), "%s",
			       trail_error_message(error));
	trail_error_destroy(error);
	return diagnosis;
}

static bool works(const struct diagnosis *source)
{
	return source->finding.present && !source->is_refused;
}

static void print_diagnosis(const struct diagnosis *source)
{
	print_styled(stdout, STYLE_HEADING, "%-11s", source->name);
	print_styled(stdout, works(source) ? STYLE_GOOD : STYLE_BAD, "%-13s",
		     works(source) ? "works" : "fails");
	print_line(stdout, STYLE_PLAIN, "%s", source->finding.detail);
}

static void put_diagnosis(struct json_writer *json, const struct diagnosis *source)
{
	json_open_object(json, NULL);
	json_put_string(json, "name", source->name);
	json_put_bool(json, "works", works(source));
	json_put_bool(json, "supported", true);
	json_put_bool(json, "present", source->finding.present);
	json_put_string(json, "detail", source->finding.detail);
	json_close_object(json);
}

static int run_doctor(const struct arguments *arguments)
{
	const struct diagnosis sources[] = {
		{"native", .finding = probe_native()},
		{"qemu", .finding = probe_qemu()},
		diagnose_tracer("pt", "intel_pt", LIVE_PT),
		diagnose_tracer("bts", "intel_bts", LIVE_BTS),
		diagnose_tracer("coresight", "cs_etm", LIVE_CORESIGHT),
	};
	if (argument_flag(arguments, "json")) {
		struct json_writer json = {.out = stdout};
		json_open_object(&json, NULL);
		json_put_string(&json, "version", BACKTRAIL_VERSION);
		json_open_array(&json, "sources");
		for (size_t i = 0; i < ARRAY_LENGTH(sources); i++)
			put_diagnosis(&json, &sources[i]);
		json_close_array(&json);
		json_close_object(&json);
	} else {
		for (size_t i = 0; i < ARRAY_LENGTH(sources); i++)
			print_diagnosis(&sources[i]);
	}
	return sources[0].finding.present ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct command_option options[] = {
	{"json", .help = "Print JSON."},
	{0},
};

static const struct command_example examples[] = {
	{"backtrail doctor", "Whether recording works here."},
	{0},
};

const struct command command_doctor = {
	.name = "doctor",
	.summary = "Say which sources of traces work on this machine, and why not",
	.description = "Checks the native recorder, qemu-user, and tracing hardware: "
		       "Intel PT and BTS, and Arm CoreSight.\n"
		       "It exits with 0 if recording works, and 1 if not.",
	.operands = OPERANDS_NONE,
	.options = options,
	.examples = examples,
	.run = run_doctor,
};
