/* What every database says of its trail. */
#include "analysis/database.h"
#include "isa/isa.h"
#include "trail/chunks.h"
#include "trail/samples.h"

uint64_t database_function(struct database *database, struct symbols *symbols,
			   const struct symbol_function *function)
{
	const char *file = NULL;
	uint32_t line = 0;
	uint64_t id = database_number(SQL(database,
					  "SELECT id FROM functions WHERE module = ? AND start = ?",
					  NUMBER(function->module), NUMBER(function->start)));
	if (id)
		return id;
	if (function->module != SYMBOLS_FILTERED)
		symbols_line(symbols, function->module, function->start, &file, &line);
	SQL(database, "INSERT INTO functions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
	    NUMBER(function->module), NUMBER(function->start),
	    NUMBER_UNLESS_0(function->flags & SYMBOL_UNBOUNDED ? 0
							       : function->end - function->start),
	    TEXT(function->name), TEXT(function->linkage_name), TEXT(file), NUMBER_UNLESS_0(line));
	return database_new_id(database);
}

static void add_fact(struct database *database, const char *key, struct sql_value value)
{
	database_run(database, "INSERT INTO facts VALUES (?, ?)",
		     (struct sql_value[]){TEXT(key), value}, 2);
}

static void add_stream(struct database *database, const struct trail_stream *stream)
{
	const struct trail_event *exit =
		stream->exit && stream->exit->exit.process ? stream->exit : NULL;
	SQL(database, "INSERT INTO streams VALUES (?, ?, ?, ?, ?, ?)", NUMBER(stream->id),
	    NUMBER_UNLESS_0(stream->pid), NUMBER_UNLESS_0(stream->tid), TEXT(stream->name),
	    NUMBER(stream->first), NUMBER(stream->instructions));
	if (stream->pid)
		SQL(database,
		    "INSERT INTO processes VALUES (?1, ?2, coalesce(nullif(?3, ''), "
		    "(SELECT program FROM processes WHERE pid = ?2)), NULL, NULL) "
		    "ON CONFLICT DO UPDATE SET program = coalesce(nullif(?3, ''), program)",
		    NUMBER(stream->pid), NUMBER_UNLESS_0(stream->parent_pid),
		    TEXT(stream->program));
	if (exit)
		SQL(database,
		    "UPDATE processes SET exit_code = iif(?3 IS NULL, ?2, NULL), exit_signal = ?3 "
		    "WHERE pid = ?1",
		    NUMBER(stream->pid), NUMBER(exit->exit.code),
		    NUMBER_UNLESS_0(exit->exit.signal));
}

struct sample_adder {
	struct database *database;
	struct symbols *symbols;
	struct sample_event event;
	struct trail_error *damage;
};

static bool add_sample(void *context, const struct sample *sample)
{
	struct sample_adder *adder = context;
	uint64_t function = database_function(
		adder->database, adder->symbols,
		symbols_function(adder->symbols, sample->place.module, sample->place.offset, NULL));
	SQL(adder->database, "INSERT INTO samples VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
	    TEXT(adder->event.name), NUMBER_UNLESS_0(sample->pid), NUMBER_UNLESS_0(sample->tid),
	    NUMBER(sample->time), NUMBER(sample->weight), NUMBER(function),
	    NUMBER(sample->place.address));
	return !database_has_failed(adder->database);
}

static void keep_damage(void *context, struct trail_error *error)
{
	struct sample_adder *adder = context;
	trail_error_destroy(adder->damage);
	adder->damage = error;
}

static struct trail_error *add_samples(struct database *database, const struct trail *trail,
				       struct symbols *symbols)
{
	struct sample_adder adder = {database, symbols, .damage = NULL};
	struct sample_visitor visitor = {&adder, add_sample, keep_damage};
	struct trail_error *err;
	while (!(err = trail_sample_event(trail, adder.event.id, &adder.event)) && adder.event.id &&
	       !(err = trail_samples_visit(trail, adder.event.id, 0, &visitor))) {
	}
	trail_error_destroy(err ? adder.damage : NULL);
	return err ? err : adder.damage;
}

struct trail_error *database_describe(struct database *database, const struct trail *trail,
				      struct symbols *symbols)
{
	const struct trail_info *info = trail_info(trail);
	struct sqlite3_stmt *known =
		SQL(database, "SELECT value FROM facts WHERE key = ?", TEXT("identity"));
	if (known)
		return database_number(known) == trail_identity(trail)
			       ? NULL
			       : error_new(
					 TRAIL_ERROR_ARGUMENT,
					 "the database is of another trail than %s; name a new one",
					 info->path);
	add_fact(database, "identity", (struct sql_value)NUMBER(trail_identity(trail)));
	add_fact(database, "source", (struct sql_value)TEXT(info->source));
	add_fact(database, "isa", (struct sql_value)TEXT(isa_name(info->isa)));
	add_fact(database, "program", (struct sql_value)TEXT(info->command[0]));
	add_fact(database, "started", (struct sql_value)NUMBER(info->started));
	add_fact(database, "instructions", (struct sql_value)NUMBER(info->instructions));
	add_fact(database, "complete", (struct sql_value)NUMBER(info->complete));
	for (size_t i = 0; i < trail_stream_count(trail); i++)
		add_stream(database, trail_stream_at(trail, i));
	for (size_t i = 0; i < trail_module_count(trail); i++) {
		const struct trail_module *module = trail_module_at(trail, i);
		SQL(database, "INSERT INTO modules VALUES (?, ?, nullif(?, x''))",
		    NUMBER(module->id), TEXT(module->path),
		    BLOB(module->build_id, module->build_id_size));
	}
	return add_samples(database, trail, symbols);
}
