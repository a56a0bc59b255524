/* Version 1 of the database. A later version must come with a migration from this one. */
#ifndef ANALYSIS_DATABASE_SCHEMA_H
#define ANALYSIS_DATABASE_SCHEMA_H

#define DATABASE_APPLICATION 0x4254524c

static const char *const database_schema[] = {
	"CREATE TABLE facts (key TEXT PRIMARY KEY, value) WITHOUT ROWID",
	"CREATE TABLE processes (pid INTEGER PRIMARY KEY, parent INTEGER, program TEXT, "
	"exit_code INTEGER, exit_signal INTEGER)",
	"CREATE TABLE streams (id INTEGER PRIMARY KEY, pid INTEGER REFERENCES processes, "
	"tid INTEGER, name TEXT, first INTEGER, instructions INTEGER)",
	"CREATE TABLE modules (id INTEGER PRIMARY KEY, path TEXT, build_id BLOB)",
	"CREATE TABLE functions (id INTEGER PRIMARY KEY, module INTEGER NOT NULL, "
	"start INTEGER NOT NULL, size INTEGER, name TEXT, linkage_name TEXT, file TEXT, line "
	"INTEGER, "
	"UNIQUE (module, start))",
	"CREATE TABLE blocks (id INTEGER PRIMARY KEY, function INTEGER REFERENCES functions, "
	"start INTEGER, address INTEGER, size INTEGER, instructions INTEGER, count INTEGER, "
	"file TEXT, line INTEGER)",
	"CREATE TABLE edges (source INTEGER REFERENCES blocks, target INTEGER REFERENCES blocks, "
	"kind TEXT, count INTEGER, PRIMARY KEY (source, target)) WITHOUT ROWID",
	"CREATE TABLE calls (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES calls, "
	"function INTEGER REFERENCES functions, stream INTEGER, position INTEGER, "
	"instructions INTEGER, depth INTEGER, returned INTEGER)",
	"CREATE TABLE events (id INTEGER PRIMARY KEY, stream INTEGER, position INTEGER, time "
	"INTEGER, "
	"kind TEXT, name TEXT, number INTEGER, result INTEGER, address INTEGER, text TEXT)",
	"CREATE TABLE samples (id INTEGER PRIMARY KEY, event TEXT, pid INTEGER, tid INTEGER, "
	"time INTEGER, weight INTEGER, function INTEGER REFERENCES functions, address INTEGER)",

	"CREATE TABLE regions (id INTEGER PRIMARY KEY, kind TEXT, function TEXT, begin_address "
	"INTEGER, "
	"end_address INTEGER, window_instructions INTEGER, window_nanoseconds INTEGER, depth "
	"INTEGER, "
	"group_size INTEGER, split INTEGER)",
	"CREATE TABLE invocations (id INTEGER PRIMARY KEY, region INTEGER REFERENCES regions, "
	"number INTEGER, part INTEGER, stream INTEGER, position INTEGER, instructions INTEGER, "
	"pages INTEGER, cluster INTEGER, UNIQUE (region, stream, position))",
	"CREATE TABLE clusters (region INTEGER REFERENCES regions, number INTEGER, weight REAL, "
	"members INTEGER, PRIMARY KEY (region, number)) WITHOUT ROWID",
	"CREATE TABLE captures (invocation INTEGER PRIMARY KEY REFERENCES invocations, name TEXT, "
	"isa TEXT, instructions INTEGER, initial_vectors BLOB, final_vectors BLOB)",
	"CREATE TABLE registers (capture INTEGER REFERENCES captures, number INTEGER, name TEXT, "
	"initial INTEGER, final INTEGER, PRIMARY KEY (capture, number)) WITHOUT ROWID",
	"CREATE TABLE pages (id INTEGER PRIMARY KEY, hash INTEGER, bytes BLOB)",
	"CREATE INDEX pages_by_hash ON pages (hash)",
	"CREATE TABLE page_uses (capture INTEGER REFERENCES captures, address INTEGER, "
	"page INTEGER REFERENCES pages, use INTEGER, final_hash INTEGER, "
	"PRIMARY KEY (capture, address)) WITHOUT ROWID",
	"CREATE TABLE stops (capture INTEGER REFERENCES captures, number INTEGER, address INTEGER, "
	"skip INTEGER, changes INTEGER, passes INTEGER, hop INTEGER, "
	"PRIMARY KEY (capture, number)) WITHOUT ROWID",
	"CREATE TABLE changes (capture INTEGER REFERENCES captures, number INTEGER, place INTEGER, "
	"value, PRIMARY KEY (capture, number))",
	"CREATE TABLE ignored (capture INTEGER REFERENCES captures, address INTEGER, size INTEGER)",

	"CREATE VIEW profile AS SELECT functions.id AS function, name, "
	"sum(count * instructions) AS self FROM functions JOIN blocks ON function = functions.id "
	"GROUP BY functions.id",
};

#endif
