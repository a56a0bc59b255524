#include "trail/flow_aliases.h"

#include <stdlib.h>

#define SLOTS_MIN 64u

static bool grow(struct flow_aliases *aliases)
{
	uint32_t slot_count = aliases->slot_count ? 2 * aliases->slot_count : SLOTS_MIN;
	struct flow_alias *by_number =
		reallocarray(aliases->by_number, slot_count / 4, sizeof(*by_number));
	if (!by_number)
		return false;
	aliases->by_number = by_number;
	struct flow_alias *slots = calloc(slot_count, sizeof(*slots));
	if (!slots)
		return false;

	free(aliases->slots);
	aliases->slots = slots;
	aliases->slot_count = slot_count;
	for (uint32_t i = 0; i < aliases->count; i++)
		*flow_alias_slot(aliases, by_number[i].word, by_number[i].passage) = by_number[i];
	return true;
}

bool flow_aliases_grow(struct flow_aliases *aliases, uint32_t more)
{
	while (aliases->count + more > aliases->slot_count / 4) {
		if (aliases->count + more > FLOW_ALIASES_MAX || !grow(aliases))
			return false;
	}
	return true;
}

uint32_t flow_alias_add(struct flow_aliases *aliases, uint32_t word, uint32_t passage)
{
	if (!flow_aliases_reserve(aliases, 1))
		return 0;
	struct flow_alias added = {word, passage,
				   FLOW_WORD(FLOW_ALIAS_FIRST + aliases->count, word & 0xff)};
	*flow_alias_slot(aliases, word, passage) = aliases->by_number[aliases->count++] = added;
	return added.alias;
}

void flow_aliases_release(struct flow_aliases *aliases)
{
	free(aliases->slots);
	free(aliases->by_number);
	*aliases = (struct flow_aliases){0};
}
