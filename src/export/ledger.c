#include "export/ledger.h"

#include <string.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/text.h"
#include "trail/search.h"

/* At 128 bits, a hash can stand for what was hashed. */
static struct pair digest(const void *bytes, size_t size, uint64_t seed)
{
	XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, size, seed);
	return (struct pair){hash.low64, hash.high64};
}

static char *escape(const char *text, const char *specials)
{
	char *copy = malloc(strlen(text) * strlen("\\xNN") + 1);
	char *next = copy;
	while (copy && *text) {
		uint32_t character = 0;
		size_t length = text_decode(text, &character);
		if (length && !text_is_control(character) && !strchr(specials, *text)) {
			next = mempcpy(next, text, length);
			text += length;
		} else {
			next += sprintf(next, "\\x%02x", (unsigned char)*text++);
		}
	}
	if (!copy)
		return NULL;
	*next = '\0';
	char *shorter = realloc(copy, (size_t)(next - copy) + 1);
	return shorter ? shorter : copy;
}

const char *ledger_text(struct ledger *ledger, const char *text, const char *specials)
{
	struct pair key = digest(text, strlen(text), XXH3_64bits(specials, strlen(specials)));
	uint32_t place = pair_map_get(&ledger->text_places, key);
	if (place)
		return ledger->texts[place - 1];
	char *copy = escape(text, specials);
	if (copy && ARRAY_RESERVE(ledger->texts, ledger->text_capacity, ledger->text_count + 1) &&
	    pair_map_add(&ledger->text_places, key, (uint32_t)ledger->text_count + 1))
		return ledger->texts[ledger->text_count++] = copy;
	free(copy);
	ledger->out_of_memory = true;
	return "";
}

uint32_t ledger_number(struct ledger *ledger, struct ledger_key key)
{
	uint64_t words[LEDGER_KEY_PARTS][2];
	for (size_t i = 0; i < LEDGER_KEY_PARTS; i++) {
		words[i][0] = (uintptr_t)key.part[i].text;
		words[i][1] = key.part[i].number;
	}
	struct pair hash = digest(words, sizeof(words), 0);
	uint32_t number = pair_map_get(&ledger->places, hash);
	if (number)
		return number;
	if (!ARRAY_RESERVE(ledger->rows, ledger->capacity, ledger->count + 1) ||
	    !pair_map_add(&ledger->places, hash, (uint32_t)ledger->count + 1)) {
		ledger->out_of_memory = true;
		return 0;
	}
	ledger->rows[ledger->count++] = (struct ledger_row){.key = key};
	return (uint32_t)ledger->count;
}

static int compare_keys(const struct ledger_key *a, const struct ledger_key *b, size_t parts)
{
	int order = 0;
	for (size_t i = 0; !order && i < parts; i++) {
		const char *left = a->part[i].text, *right = b->part[i].text;
		if (left != right)
			order = left && right ? strcmp(left, right) : left ? 1 : -1;
		if (!order)
			order = COMPARE(a->part[i].number, b->part[i].number);
	}
	return order;
}

static int compare_rows(const void *left, const void *right)
{
	return compare_keys(left, right, LEDGER_KEY_PARTS);
}

void ledger_sort(struct ledger *ledger)
{
	pair_map_release(&ledger->places);
	if (ledger->count)
		qsort(ledger->rows, ledger->count, sizeof(*ledger->rows), compare_rows);
}

struct ledger_span ledger_find(const struct ledger *ledger, const char *text, uint64_t number)
{
	const struct ledger_key key = {.part[0] = {text, number}};
	const struct ledger_row *rows = ledger->count ? ledger->rows : &ledger->spare;
	size_t first = COUNT_LEADING(ledger->count, compare_keys(&rows[i].key, &key, 1) < 0);
	size_t end = COUNT_LEADING(ledger->count, compare_keys(&rows[i].key, &key, 1) <= 0);
	return (struct ledger_span){rows + first, rows + end};
}

void ledger_release(struct ledger *ledger)
{
	for (size_t i = 0; i < ledger->text_count; i++)
		free(ledger->texts[i]);
	free(ledger->texts);
	free(ledger->rows);
	pair_map_release(&ledger->places);
	pair_map_release(&ledger->text_places);
}
