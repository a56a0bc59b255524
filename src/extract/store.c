#include "extract/store.h"

#include <inttypes.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "isa/isa.h"

struct trail_error *store_open(const char *path, const struct region_source *source,
			       struct database **out)
{
	struct database *store = NULL;
	struct trail_error *err = database_open(path, DATABASE_WRITE, &store);
	if (err)
		return err;
	database_begin(store);
	err = database_describe(store, source->trail, source->symbols);
	if (!err)
		database_commit(store);
	if (err || database_has_failed(store))
		return database_close(store, err);
	*out = store;
	return NULL;
}

struct trail_error *store_add_regions(struct database *store, const struct region_rule *rule,
				      const struct regions *regions,
				      const struct clustering *clustering, uint64_t *id)
{
	static const char *const kinds[] = {"function", "between", "window", "window at"};
	database_begin(store);
	SQL(store, "INSERT INTO regions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
	    TEXT(kinds[rule->kind]), TEXT(rule->function), NUMBER_UNLESS_0(rule->begin),
	    NUMBER_UNLESS_0(rule->end), NUMBER_UNLESS_0(rule->instructions),
	    NUMBER_UNLESS_0(rule->nanoseconds), NUMBER(rule->depth), NUMBER(rule->group),
	    NUMBER(rule->splits_at_calls));
	*id = database_new_id(store);
	for (const struct region *region = regions->items; region < regions->items + regions->count;
	     region++)
		SQL(store, "INSERT INTO invocations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
		    NUMBER(*id), NUMBER(region->invocation), NUMBER_UNLESS_0(region->part),
		    NUMBER(region->span.stream), NUMBER(region->span.first),
		    NUMBER(region_length(region->span)), NUMBER_UNLESS_0(region->pages),
		    NUMBER_UNLESS_0(region->cluster));
	for (size_t i = 0; clustering && i < clustering->count; i++)
		SQL(store, "INSERT INTO clusters VALUES (?, ?, ?, ?)", NUMBER(*id), NUMBER(i + 1),
		    REAL(clustering->clusters[i].weight),
		    NUMBER(clustering->clusters[i].member_count));
	database_commit(store);
	return database_take_failure(store);
}

static void add_page(struct database *store, uint64_t id, const struct capture_page *page)
{
	uint64_t hash = payload_hash_page(page->bytes);
	uint64_t stored =
		database_number(SQL(store, "SELECT id FROM pages WHERE hash = ? AND bytes = ?",
				    NUMBER(hash), BLOB(page->bytes, PAYLOAD_PAGE_BYTES)));
	if (!stored) {
		SQL(store, "INSERT INTO pages VALUES (NULL, ?, ?)", NUMBER(hash),
		    BLOB(page->bytes, PAYLOAD_PAGE_BYTES));
		stored = database_new_id(store);
	}
	SQL(store, "INSERT INTO page_uses VALUES (?, ?, ?, ?, ?)", NUMBER(id),
	    NUMBER(page->head.address), NUMBER(stored), NUMBER(page->head.use),
	    NUMBER(page->head.final_hash));
}

static void add_script(struct database *store, uint64_t id, const struct capture *capture)
{
	for (size_t i = 0; i < capture->stop_count; i++) {
		const struct payload_stop *stop = &capture->stops[i];
		SQL(store, "INSERT INTO stops VALUES (?, ?, ?, ?, ?, ?, ?)", NUMBER(id),
		    NUMBER(i + 1), NUMBER(stop->address), NUMBER(stop->skip),
		    NUMBER(stop->change_count), NUMBER(stop->passes), NUMBER(stop->hop));
	}
	for (size_t i = 0; i < capture->change_count; i++) {
		const struct payload_change *change = &capture->changes[i];
		struct sql_value value =
			change->size ? (struct sql_value)BLOB(capture->data + change->value,
							      change->size)
				     : (struct sql_value)NUMBER(change->value);
		SQL(store, "INSERT INTO changes VALUES (?, ?, ?, ?)", NUMBER(id), NUMBER(i + 1),
		    NUMBER(change->place), value);
	}
	for (size_t i = 0; i < capture->ignored_count; i++)
		SQL(store, "INSERT INTO ignored VALUES (?, ?, ?)", NUMBER(id),
		    NUMBER(capture->ignored[i].address), NUMBER(capture->ignored[i].size));
}

struct trail_error *store_add_capture(struct database *store, uint64_t rule_id,
				      const struct benchmark *benchmark,
				      const struct capture *capture)
{
	struct region_span span = capture->span;
	database_begin(store);
	uint64_t id = database_number(
		SQL(store,
		    "SELECT id FROM invocations WHERE region = ? AND stream = ? AND position = ?",
		    NUMBER(rule_id), NUMBER(span.stream), NUMBER(span.first)));
	SQL(store, "INSERT INTO captures VALUES (?, ?, ?, ?, ?, ?)", NUMBER(id),
	    TEXT(benchmark->name), TEXT(isa_name(capture->isa)), NUMBER(region_length(span)),
	    BLOB(capture->initial.others, PAYLOAD_OTHER_REGISTER_BYTES),
	    BLOB(capture->final.others, PAYLOAD_OTHER_REGISTER_BYTES));
	for (size_t i = 0; i < PAYLOAD_GENERAL_REGISTERS; i++) {
		const char *name = capture_register_name(capture->isa, i);
		if (name || capture->initial.general[i] || capture->final.general[i])
			SQL(store, "INSERT INTO registers VALUES (?, ?, ?, ?, ?)", NUMBER(id),
			    NUMBER(i), TEXT(name), NUMBER(capture->initial.general[i]),
			    NUMBER(capture->final.general[i]));
	}
	for (size_t i = 0; i < capture->page_count; i++)
		add_page(store, id, &capture->pages[i]);
	add_script(store, id, capture);
	database_commit(store);
	return database_take_failure(store);
}

uint64_t store_next_capture(struct database *store, uint64_t rule_id, uint64_t after)
{
	return database_number(
		SQL(store,
		    "SELECT min(invocation) FROM captures JOIN invocations ON id = invocation "
		    "WHERE id > ?2 AND ?1 IN (0, region)",
		    NUMBER(rule_id), NUMBER(after)));
}

static uint64_t number_at(sqlite3_stmt *row, int column)
{
	return (uint64_t)sqlite3_column_int64(row, column);
}

static bool copy_blob(sqlite3_stmt *row, int column, void *to, size_t size)
{
	const void *bytes = sqlite3_column_blob(row, column);
	return bytes && (size_t)sqlite3_column_bytes(row, column) == size &&
	       memcpy(to, bytes, size);
}

static struct trail_error *damaged(uint64_t id)
{
	return error_new(TRAIL_ERROR_CORRUPT,
			 "the capture of invocation %" PRIu64 " is damaged; extract it again", id);
}

static bool load_head(sqlite3_stmt *row, struct benchmark *benchmark, struct capture *capture)
{
	const char *name = (const char *)sqlite3_column_text(row, 0);
	const char *isa = (const char *)sqlite3_column_text(row, 1);
	struct region *region = &benchmark->region;
	snprintf(benchmark->name, sizeof(benchmark->name), "%s", name ? name : "");
	for (enum trail_isa each = TRAIL_ISA_X86_64; isa && each <= TRAIL_ISA_S390X; each++)
		capture->isa = strcmp(isa, isa_name(each)) == 0 ? each : capture->isa;
	region->span = (struct region_span){(uint32_t)number_at(row, 2), number_at(row, 3),
					    number_at(row, 3) + number_at(row, 4)};
	region->invocation = number_at(row, 5);
	region->part = (uint32_t)number_at(row, 6);
	region->cluster = (uint32_t)number_at(row, 7);
	region->weight = sqlite3_column_double(row, 8);
	capture->span = region->span;
	return capture->isa && *benchmark->name && *benchmark->name != '.' &&
	       !strchr(benchmark->name, '/') &&
	       copy_blob(row, 9, capture->initial.others, PAYLOAD_OTHER_REGISTER_BYTES) &&
	       copy_blob(row, 10, capture->final.others, PAYLOAD_OTHER_REGISTER_BYTES);
}

static struct trail_error *load_register(sqlite3_stmt *row, struct capture *capture)
{
	uint64_t number = number_at(row, 1);
	if (number >= PAYLOAD_GENERAL_REGISTERS)
		return damaged(number_at(row, 0));
	capture->initial.general[number] = number_at(row, 2);
	capture->final.general[number] = number_at(row, 3);
	return NULL;
}

static struct trail_error *load_page(sqlite3_stmt *row, struct capture *capture)
{
	uint8_t *bytes = malloc(PAYLOAD_PAGE_BYTES);
	if (bytes && capture->page_count < CAPTURE_PAGES_MAX &&
	    copy_blob(row, 4, bytes, PAYLOAD_PAGE_BYTES))
		return capture_add_page(capture,
					(struct payload_page){number_at(row, 1), number_at(row, 2),
							      number_at(row, 3)},
					bytes);
	free(bytes);
	return damaged(number_at(row, 0));
}

static struct trail_error *load_stop(sqlite3_stmt *row, struct capture *capture)
{
	return capture_add_stop(capture, (struct payload_stop){number_at(row, 0), number_at(row, 1),
							       number_at(row, 2), number_at(row, 3),
							       number_at(row, 4)});
}

static struct trail_error *load_change(sqlite3_stmt *row, struct capture *capture)
{
	const uint8_t *bytes =
		sqlite3_column_type(row, 1) == SQLITE_BLOB ? sqlite3_column_blob(row, 1) : NULL;
	return bytes ? capture_add_memory_change(capture, number_at(row, 0), bytes,
						 (size_t)sqlite3_column_bytes(row, 1))
		     : capture_add_register_change(capture, (unsigned)number_at(row, 0),
						   number_at(row, 1));
}

static struct trail_error *load_ignored(sqlite3_stmt *row, struct capture *capture)
{
	return capture_add_ignored(capture,
				   (struct payload_range){number_at(row, 0), number_at(row, 1)});
}

struct trail_error *store_load_capture(struct database *store, uint64_t id,
				       struct benchmark *benchmark, struct capture *capture)
{
	static const struct {
		const char *sql;
		struct trail_error *(*load)(sqlite3_stmt *row, struct capture *capture);
	} parts[] = {
		{"SELECT capture, number, initial, final FROM registers WHERE capture = ?",
		 load_register},
		{"SELECT capture, address, use, final_hash, bytes FROM page_uses LEFT JOIN pages "
		 "ON id = page "
		 "WHERE capture = ? ORDER BY address",
		 load_page},
		{"SELECT address, skip, changes, passes, hop FROM stops WHERE capture = ? ORDER BY "
		 "number",
		 load_stop},
		{"SELECT place, value FROM changes WHERE capture = ? ORDER BY number", load_change},
		{"SELECT address, size FROM ignored WHERE capture = ? ORDER BY rowid",
		 load_ignored},
	};
	sqlite3_stmt *row = SQL(
		store,
		"SELECT name, isa, stream, position, captures.instructions, invocations.number, "
		"part, "
		"cluster, weight, initial_vectors, final_vectors FROM captures JOIN invocations ON "
		"id = invocation LEFT JOIN clusters ON (clusters.region, clusters.number) = "
		"(invocations.region, cluster) WHERE id = ?",
		NUMBER(id));
	struct trail_error *err = database_take_failure(store);
	if (!err && !row)
		return error_new(TRAIL_ERROR_RANGE,
				 "the store has no capture of invocation %" PRIu64
				 "; without -o, it lists those that it has",
				 id);
	err = err || load_head(row, benchmark, capture) ? err : damaged(id);
	sqlite3_reset(row);
	for (size_t i = 0; !err && i < sizeof(parts) / sizeof(*parts); i++) {
		for (row = SQL(store, parts[i].sql, NUMBER(id)); row && !err;
		     row = database_next(store, row))
			err = parts[i].load(row, capture);
	}
	err = err ? err : database_take_failure(store);
	return err || capture->stop_count ? err : damaged(id);
}
