/* The SQLite database that `export --format sqlite` and `extract --store` write: see
 * docs/database.md.
 *
 * The first failure sticks. Later calls then do nothing, and database_close() reports it. */
#ifndef ANALYSIS_DATABASE_H
#define ANALYSIS_DATABASE_H

#include <backtrail/trail.h>

#include "symbols/symbols.h"

#define DATABASE_VERSION 1

struct database;

enum database_access {
	DATABASE_READ,
	DATABASE_WRITE, /* makes the file, with mode 0600, and the tables, if need be */
};

struct trail_error *database_open(const char *path, enum database_access access,
				  struct database **out);

/* Accepts NULL. Rolls back what was not committed. Returns `error`, or else the first failure. */
struct trail_error *database_close(struct database *database, struct trail_error *error);

/* Hands over the first failure, if there was one. The database does no more after it. */
struct trail_error *database_take_failure(struct database *database);
bool database_has_failed(const struct database *database);

/* Numbers are stored as signed 64-bit ones. Text that is not UTF-8 gets U+FFFD. */
struct sql_value {
	enum {
		SQL_NULL,
		SQL_NUMBER,
		SQL_REAL,
		SQL_TEXT,
		SQL_BLOB,
	} kind;
	uint64_t number; /* or a blob's size */
	double real;
	const void *bytes;
};

#define NUMBER(value) \
	{ \
		SQL_NUMBER, .number = (uint64_t)(value) \
	}
#define NUMBER_UNLESS_0(value) \
	{ \
		(value) ? SQL_NUMBER : SQL_NULL, .number = (uint64_t)(value) \
	}
#define REAL(value) \
	{ \
		SQL_REAL, .real = (value) \
	}
#define TEXT(value) \
	{ \
		SQL_TEXT, .bytes = (value) \
	}
#define BLOB(start, size) \
	{ \
		SQL_BLOB, .number = (size), .bytes = (start) \
	}

struct sqlite3_stmt;

/* `sql` must be a literal, since its address names the prepared statement. Returns the statement at
 * its first row, or NULL if it has none. */
struct sqlite3_stmt *database_run(struct database *database, const char *sql,
				  const struct sql_value *values, size_t count);

#define SQL(database, sql, ...) \
	database_run(database, sql, (const struct sql_value[]){__VA_ARGS__}, \
		     sizeof((const struct sql_value[]){__VA_ARGS__}) / sizeof(struct sql_value))

/* Likewise for the next row. */
struct sqlite3_stmt *database_next(struct database *database, struct sqlite3_stmt *row);

/* The first column of a statement's only row; 0 without one. It ends the statement. */
uint64_t database_number(struct sqlite3_stmt *row);

/* The id of the latest new row. */
uint64_t database_new_id(const struct database *database);

void database_begin(struct database *database);
void database_commit(struct database *database);

/* In database_trail.c. */

/* Writes the trail's facts, processes, streams, modules and samples, unless they are there already.
 * Fails if the database is another trail's. */
struct trail_error *database_describe(struct database *database, const struct trail *trail,
				      struct symbols *symbols);

/* Returns its id, adding it if it is new. */
uint64_t database_function(struct database *database, struct symbols *symbols,
			   const struct symbol_function *function);

#endif
