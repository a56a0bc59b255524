#include <sqlite3.h>

#include <stdlib.h>

#include "base/json.h"
#include "cli/command.h"
#include "cli/extract_view.h"
#include "cli/terminal.h"
#include "extract/store.h"

static const char *const tables[] = {"regions",	  "invocations", "clusters", "captures",
				     "registers", "samples",	 NULL};

/* Each takes the region and the invocation that were asked for, or 0. */
static const char *const queries[] = {
	"SELECT *, (SELECT count(*) FROM invocations WHERE region = regions.id) AS invocations, "
	"(SELECT count(*) FROM captures JOIN invocations ON invocations.id = invocation "
	"WHERE region = regions.id) AS captures FROM regions WHERE ?1 IN (0, id) AND ?2 >= 0",
	"SELECT * FROM invocations WHERE ?1 IN (0, region) AND ?2 IN (0, id)",
	"SELECT * FROM clusters WHERE ?1 IN (0, region) AND ?2 >= 0",
	"SELECT invocation, region, name, isa, captures.instructions, cluster, "
	"(SELECT count(*) FROM page_uses WHERE capture = invocation) AS pages FROM captures "
	"JOIN invocations ON id = invocation WHERE ?1 IN (0, region) AND ?2 IN (0, id)",
	"SELECT capture, name, format('0x%x', initial) AS initial, format('0x%x', final) AS final "
	"FROM registers JOIN invocations ON id = capture WHERE ?1 IN (0, region) AND ?2 IN (0, id)",
	"SELECT event, pid, tid, time, weight, format('0x%x', address) AS address, name AS "
	"function "
	"FROM samples JOIN functions ON functions.id = function WHERE ?1 + ?2 >= 0 ORDER BY "
	"samples.id",
};

static void put_row(struct json_writer *json, sqlite3_stmt *row)
{
	json_open_object(json, NULL);
	for (int i = 0; i < sqlite3_column_count(row); i++) {
		const char *key = sqlite3_column_name(row, i);
		if (sqlite3_column_type(row, i) == SQLITE_INTEGER)
			json_put_signed(json, key, sqlite3_column_int64(row, i));
		else if (sqlite3_column_type(row, i) == SQLITE_FLOAT)
			json_put_real(json, key, sqlite3_column_double(row, i));
		else
			json_put_string(json, key, (const char *)sqlite3_column_text(row, i));
	}
	json_close_object(json);
}

static void print_row(sqlite3_stmt *row, bool as_heading)
{
	for (int i = 0; i < sqlite3_column_count(row); i++) {
		const char *text = as_heading ? sqlite3_column_name(row, i)
					      : (const char *)sqlite3_column_text(row, i);
		if (i)
			putchar('\t');
		print_styled(stdout, as_heading ? STYLE_HEADING : STYLE_PLAIN, "%s",
			     text ? text : "");
	}
	print_newline(stdout);
}

static void list(struct database *store, const struct arguments *arguments)
{
	const size_t captures = 3;
	size_t table = argument_choice(arguments, "list", captures);
	bool is_json = argument_flag(arguments, "json");
	struct json_writer json = {.out = stdout};
	sqlite3_stmt *row =
		SQL(store, queries[table], NUMBER(argument_number(arguments, "region", 0)),
		    NUMBER(argument_number(arguments, "invocation", 0)));
	if (is_json) {
		json_open_object(&json, NULL);
		json_open_array(&json, tables[table]);
	} else if (row) {
		print_row(row, true);
	}
	for (; row; row = database_next(store, row)) {
		if (is_json)
			put_row(&json, row);
		else
			print_row(row, false);
	}
	if (is_json) {
		json_close_array(&json);
		json_close_object(&json);
	}
}

static struct trail_error *write_out(struct database *store, const struct arguments *arguments)
{
	struct extraction_request request = {.folder = argument_text(arguments, "output"),
					     .format = (enum benchmark_format)argument_choice(
						     arguments, "format", BENCHMARK_ELF)};
	struct extraction result = {0};
	struct trail_error *error =
		extraction_restore(store, argument_number(arguments, "region", 0),
				   argument_number(arguments, "invocation", 0), &request, &result);
	error = error ? error
		      : extraction_write_manifest(request.folder, arguments->operands[0], &result);
	if (!error && argument_flag(arguments, "json"))
		extraction_put_json(stdout, &result, false);
	else if (!error)
		extraction_print(&request, &result);
	extraction_release(&result);
	return error;
}

static int run_store(const struct arguments *arguments)
{
	if (arguments->operand_count != 1)
		return usage_error(arguments->command, "name one database");
	struct database *store = NULL;
	struct trail_error *error = database_open(arguments->operands[0], DATABASE_READ, &store);
	if (!error && argument_text(arguments, "output"))
		error = write_out(store, arguments);
	else if (!error)
		list(store, arguments);
	error = database_close(store, error);
	return error ? print_error(error) : EXIT_SUCCESS;
}

static const struct command_option options[] = {
	{"list", 0, OPTION_CHOICE, "WHAT", tables, .group = 1,
	 .help = "What to list. The default is the captures."},
	{"output", 'o', OPTION_PATH, "DIR", .group = 1,
	 .help = "Write the captures there, as benchmarks."},
	{"format", 0, OPTION_CHOICE, "FORMAT", benchmark_formats,
	 .help = "With mpt, also write Microprobe's test, state and access trace for each."},
	{"region", 0, OPTION_NUMBER, "ID", .minimum = 1,
	 .help = "Only what belongs to this region."},
	{"invocation", 0, OPTION_NUMBER, "ID", .minimum = 1,
	 .help = "Only this invocation, by its id in the store."},
	{"json", .help = "Print JSON."},
	{0},
};

const struct command command_store = {
	.name = "store",
	.summary = "List what `extract --store` kept, or write its benchmarks again",
	.description = "It needs only the database: neither the trail nor the program.",
	.operands = OPERANDS_CAPTURES,
	.synopsis = "[OPTION]... DATABASE",
	.options = options,
	.examples =
		(const struct command_example[]){
			{"backtrail store run.db", "What has been captured."},
			{"backtrail store --region 2 -o phases run.db",
			 "Those of the second `extract`."},
			{0},
		},
	.run = run_store,
};
