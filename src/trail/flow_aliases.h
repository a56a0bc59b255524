/* A run that follows a passage does not fit in a word, so it is handed to the encoder under an
 * alias: a word whose block number is one of the highest. */
#ifndef TRAIL_FLOW_ALIASES_H
#define TRAIL_FLOW_ALIASES_H

#include "trail/flow.h"
#include "trail/passage.h"

#define FLOW_ALIASES_MAX 65536u
#define FLOW_ALIAS_FIRST ((1u << 24) - FLOW_ALIASES_MAX)

/* The commonest passage only returns. If all blocks are below FLOW_FLAGGED_BLOCKS, this bit in a
 * run can stand for it, which takes no search. */
#define FLOW_AFTER_RETURN (1u << 31)
#define FLOW_FLAGGED_BLOCKS (FLOW_ALIAS_FIRST - (FLOW_AFTER_RETURN >> 8))
#define FLOW_RETURN_PASSAGE passage_pack((struct passage){.ending = TRAIL_ENDING_RETURN})

struct flow_alias {
	uint32_t word; /* 0 in a free slot */
	uint32_t passage;
	uint32_t alias;
};

/* Zero it before first use. */
struct flow_aliases {
	struct flow_alias *slots;
	struct flow_alias *by_number;
	uint32_t count;
	uint32_t slot_count; /* a power of two, and at least four times `count` */
	bool has_flags;	     /* set it if the chunk may use FLOW_AFTER_RETURN */
};

static inline struct flow_alias *flow_alias_slot(const struct flow_aliases *aliases, uint32_t word,
						 uint32_t passage)
{
	uint64_t hash = ((uint64_t)passage << 32 | word) * 0x9e3779b97f4a7c15u;
	for (uint32_t at = (uint32_t)(hash >> 46);; at++) {
		struct flow_alias *slot = &aliases->slots[at & (aliases->slot_count - 1)];
		if ((slot->word == word && slot->passage == passage) || !slot->word)
			return slot;
	}
}

uint32_t flow_alias_add(struct flow_aliases *aliases, uint32_t word, uint32_t passage);

/* The word that stands for the passage and then the run. 0 if there is no room: finish the chunk,
 * release the aliases and ask again. If that fails too, memory has run out. */
static inline uint32_t flow_alias(struct flow_aliases *aliases, uint32_t word, uint32_t passage)
{
	uint32_t known = aliases->count ? flow_alias_slot(aliases, word, passage)->alias : 0;
	return known ? known : flow_alias_add(aliases, word, passage);
}

static inline uint32_t flow_alias_or_flag(struct flow_aliases *aliases, uint32_t word,
					  uint32_t passage)
{
	return passage == FLOW_RETURN_PASSAGE ? word | FLOW_AFTER_RETURN
					      : flow_alias(aliases, word, passage);
}

bool flow_aliases_grow(struct flow_aliases *aliases, uint32_t more);

/* Whether flow_alias() is sure to succeed that many times. */
static inline bool flow_aliases_reserve(struct flow_aliases *aliases, uint32_t more)
{
	return aliases->count + more <= aliases->slot_count / 4 || flow_aliases_grow(aliases, more);
}

/* They can be used again. */
void flow_aliases_release(struct flow_aliases *aliases);

/* Lets a source that uses flags write up to `room` runs straight into an encoder that is not full.
 * With less than FLOW_ROOM_MIN, it may take flow_encoder_add() to make more. */
#define FLOW_ROOM_MIN 128u
uint32_t *flow_encoder_room(struct flow_encoder *encoder, size_t *room);

struct flow_written {
	size_t steps;
	size_t aliases; /* among them, with those that are flagged */
	uint64_t instructions;
};

void flow_encoder_advance(struct flow_encoder *encoder, struct flow_written written);

/* flow_encoder_finish(), for a chunk in which every block from FLOW_ALIAS_FIRST on is an alias. */
struct trail_error *flow_encoder_finish_aliased(struct flow_encoder *encoder, uint32_t block_base,
						const struct flow_aliases *aliases,
						struct flow_payload *out);

#endif
