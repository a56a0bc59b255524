#include "analysis/database.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>

#include "analysis/database_schema.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"

#define STATEMENTS_MAX 64
#define BUSY_MILLISECONDS 10000
#define QUOTED(number) #number
#define PRAGMA(name, number) "PRAGMA " name " = " QUOTED(number)

struct database {
	sqlite3 *connection;
	char *path;
	struct trail_error *failure;
	bool has_failed;
	size_t statement_count;
	struct {
		const char *sql;
		sqlite3_stmt *statement;
	} statements[STATEMENTS_MAX];
};

static void fail(struct database *database)
{
	int code = sqlite3_errcode(database->connection);
	if (!database->has_failed)
		database->failure = error_new(
			code == SQLITE_NOTADB ? TRAIL_ERROR_FOREIGN : TRAIL_ERROR_SYSTEM,
			"%s: %s%s", database->path, sqlite3_errmsg(database->connection),
			code == SQLITE_NOTADB ? "; name one that Backtrail made, or a new one"
					      : "");
	database->has_failed = true;
}

static sqlite3_stmt *prepare(struct database *database, const char *sql)
{
	size_t at = 0;
	while (at < database->statement_count && database->statements[at].sql != sql)
		at++;
	if (at < database->statement_count)
		return database->statements[at].statement;
	sqlite3_stmt *statement = NULL;
	if (at == STATEMENTS_MAX ||
	    sqlite3_prepare_v2(database->connection, sql, -1, &statement, NULL) != SQLITE_OK)
		return NULL;
	database->statements[at].sql = sql;
	database->statement_count++;
	return database->statements[at].statement = statement;
}

static int bind_text(sqlite3_stmt *statement, int place, const char *text)
{
	static const char replacement[] = "\xef\xbf\xbd";
	char *clean = text ? malloc(strlen(text) * (sizeof(replacement) - 1) + 1) : NULL;
	char *end = clean;
	if (!clean)
		return text ? SQLITE_NOMEM : sqlite3_bind_null(statement, place);
	for (uint32_t character; *text;) {
		size_t size = text_decode(text, &character);
		end = size ? mempcpy(end, text, size) : stpcpy(end, replacement);
		text += size ? size : 1;
	}
	return sqlite3_bind_text64(statement, place, clean, (size_t)(end - clean), free,
				   SQLITE_UTF8);
}

static int bind_value(sqlite3_stmt *statement, int place, struct sql_value value)
{
	switch (value.kind) {
	case SQL_NUMBER:
		return sqlite3_bind_int64(statement, place, (int64_t)value.number);
	case SQL_REAL:
		return sqlite3_bind_double(statement, place, value.real);
	case SQL_TEXT:
		return bind_text(statement, place, value.bytes);
	case SQL_BLOB:
		return sqlite3_bind_blob64(statement, place, value.bytes, value.number,
					   SQLITE_TRANSIENT);
	default:
		return sqlite3_bind_null(statement, place);
	}
}

sqlite3_stmt *database_next(struct database *database, sqlite3_stmt *row)
{
	int result = sqlite3_step(row);
	if (result == SQLITE_ROW)
		return row;
	if (result != SQLITE_DONE)
		fail(database);
	sqlite3_reset(row);
	return NULL;
}

sqlite3_stmt *database_run(struct database *database, const char *sql,
			   const struct sql_value *values, size_t count)
{
	sqlite3_stmt *statement = database->has_failed ? NULL : prepare(database, sql);
	bool is_bound = statement && sqlite3_reset(statement) == SQLITE_OK;
	for (size_t i = 0; is_bound && i < count; i++)
		is_bound = bind_value(statement, (int)i + 1, values[i]) == SQLITE_OK;
	if (!is_bound)
		fail(database);
	return is_bound ? database_next(database, statement) : NULL;
}

uint64_t database_number(sqlite3_stmt *row)
{
	uint64_t number = row ? (uint64_t)sqlite3_column_int64(row, 0) : 0;
	sqlite3_reset(row);
	return number;
}

uint64_t database_new_id(const struct database *database)
{
	return (uint64_t)sqlite3_last_insert_rowid(database->connection);
}

static void execute(struct database *database, const char *sql)
{
	if (!database->has_failed &&
	    sqlite3_exec(database->connection, sql, NULL, NULL, NULL) != SQLITE_OK)
		fail(database);
}

void database_begin(struct database *database)
{
	execute(database, "BEGIN IMMEDIATE");
}

void database_commit(struct database *database)
{
	execute(database, "COMMIT");
}

static uint64_t ask(struct database *database, const char *sql)
{
	return database_number(database_run(database, sql, NULL, 0));
}

static struct trail_error *check_or_create(struct database *database, enum database_access access)
{
	if (access == DATABASE_WRITE)
		database_begin(database);
	if (access == DATABASE_WRITE && !ask(database, "SELECT count(*) FROM sqlite_master")) {
		for (size_t i = 0; i < ARRAY_LENGTH(database_schema); i++)
			execute(database, database_schema[i]);
		execute(database, PRAGMA("application_id", DATABASE_APPLICATION));
		execute(database, PRAGMA("user_version", DATABASE_VERSION));
	}
	uint64_t application = ask(database, "PRAGMA application_id");
	uint64_t version = ask(database, "PRAGMA user_version");
	if (access == DATABASE_WRITE)
		database_commit(database);
	if (database->has_failed)
		return database_take_failure(database);
	if (application != DATABASE_APPLICATION)
		return error_new(TRAIL_ERROR_FOREIGN,
				 "%s is a database, but not Backtrail's; name another",
				 database->path);
	return version == DATABASE_VERSION
		       ? NULL
		       : error_new(TRAIL_ERROR_UNSUPPORTED,
				   "%s has version %u of the schema, and this release knows only "
				   "%d; upgrade "
				   "Backtrail",
				   database->path, (unsigned)version, DATABASE_VERSION);
}

/* Even a reader may have to write, to roll back what an interrupted run left. */
struct trail_error *database_open(const char *path, enum database_access access,
				  struct database **out)
{
	int file =
		open(path,
		     access == DATABASE_WRITE ? O_RDWR | O_CREAT | O_CLOEXEC : O_RDONLY | O_CLOEXEC,
		     0600);
	if (file < 0)
		return error_system(errno, "can't open %s", path);
	close(file);
	struct database *database = calloc(1, sizeof(*database));
	if (!database || !(database->path = strdup(path))) {
		free(database);
		return error_no_memory();
	}
	AUTO_FREE char *whole_path = realpath(path, NULL); /* so that it is no URI, or ":memory:" */
	if (sqlite3_open_v2(whole_path ? whole_path : path, &database->connection,
			    SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
		fail(database);
	else
		sqlite3_busy_timeout(database->connection, BUSY_MILLISECONDS);
	execute(database, "PRAGMA trusted_schema = OFF");
	struct trail_error *err = check_or_create(database, access);
	if (err)
		return database_close(database, err);
	*out = database;
	return NULL;
}

bool database_has_failed(const struct database *database)
{
	return database->has_failed;
}

struct trail_error *database_take_failure(struct database *database)
{
	return TAKE(database->failure);
}

struct trail_error *database_close(struct database *database, struct trail_error *error)
{
	if (!database)
		return error;
	while (database->statement_count)
		sqlite3_finalize(database->statements[--database->statement_count].statement);
	sqlite3_close(database->connection);
	struct trail_error *failure = database->failure;
	free(database->path);
	free(database);
	trail_error_destroy(error ? failure : NULL);
	return error ? error : failure;
}
