/* Counts under keys that mean the same in every trail, so that many trails add up. */
#ifndef EXPORT_LEDGER_H
#define EXPORT_LEDGER_H

#include "analysis/pair_map.h"

#define LEDGER_KEY_PARTS 3

/* Texts come from ledger_text(), or are NULL. */
struct ledger_key {
	struct {
		const char *text;
		uint64_t number;
	} part[LEDGER_KEY_PARTS];
};

struct ledger_row {
	struct ledger_key key;
	uint64_t count;
	uint64_t extra;
};

/* Zero it before use. When memory runs out it says so, and hands out stand-ins. */
struct ledger {
	struct ledger_row *rows;
	size_t count;
	bool out_of_memory;

	size_t capacity;
	struct pair_map places;
	struct ledger_row spare;
	char **texts;
	size_t text_count, text_capacity;
	struct pair_map text_places;
};

/* The one copy of a text, with control characters, stray bytes and any of `specials` as \xNN. */
const char *ledger_text(struct ledger *ledger, const char *text, const char *specials);

/* Rows are numbered from 1 as they are added, until they are sorted. */
uint32_t ledger_number(struct ledger *ledger, struct ledger_key key);

static inline struct ledger_row *ledger_at(struct ledger *ledger, uint64_t number)
{
	return number ? &ledger->rows[number - 1] : &ledger->spare;
}

/* It lasts until the next is added. */
static inline struct ledger_row *ledger_row(struct ledger *ledger, struct ledger_key key)
{
	return ledger_at(ledger, ledger_number(ledger, key));
}

/* By each part's text, NULL first, and then its number. Nothing can be added afterwards. */
void ledger_sort(struct ledger *ledger);

struct ledger_span {
	const struct ledger_row *first;
	const struct ledger_row *end;
};

/* Of a sorted ledger, the rows whose key starts with that part. */
struct ledger_span ledger_find(const struct ledger *ledger, const char *text, uint64_t number);

void ledger_release(struct ledger *ledger);

#endif
