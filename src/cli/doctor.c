#include "base/array.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/machine.h"
#include "cli/terminal.h"
#include "qemu/user_record.h"
#include "record/record.h"

struct diagnosis {
	const char *name;
	bool supported; /* by this version */
	struct finding finding;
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

static void print_diagnosis(const struct diagnosis *source)
{
	const struct finding *finding = &source->finding;
	print_styled(stdout, STYLE_HEADING, "%-11s", source->name);
	if (source->supported)
		print_styled(stdout, finding->present ? STYLE_GOOD : STYLE_BAD, "%-13s",
			     finding->present ? "works" : "fails");
	else
		print_styled(stdout, STYLE_FAINT, "%-13s", "unsupported");
	print_line(stdout, STYLE_PLAIN, "%s", finding->detail);
}

static void put_diagnosis(struct json_writer *json, const struct diagnosis *source)
{
	json_open_object(json, NULL);
	json_put_string(json, "name", source->name);
	json_put_bool(json, "works", source->supported && source->finding.present);
	json_put_bool(json, "supported", source->supported);
	json_put_bool(json, "present", source->finding.present);
	json_put_string(json, "detail", source->finding.detail);
	json_close_object(json);
}

static int run_doctor(const struct arguments *arguments)
{
	const struct diagnosis sources[] = {
		{"native", true, probe_native()},
		{"qemu", true, probe_qemu()},
		{"pt", false, machine_find_tracer("", "intel_pt")},
		{"bts", false, machine_find_tracer("", "intel_bts")},
		{"coresight", false, machine_find_tracer("", "cs_etm")},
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
	.description = "Checks the native recorder and qemu-user, and looks for tracing hardware: "
		       "Intel PT and BTS, and Arm CoreSight.\n"
		       "It exits with 0 if recording works, and 1 if not.",
	.operands = OPERANDS_NONE,
	.options = options,
	.examples = examples,
	.run = run_doctor,
};
