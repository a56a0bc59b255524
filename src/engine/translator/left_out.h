/* Decides which footprints a block that is left out must log. */
#ifndef TRANSLATOR_LEFT_OUT_H
#define TRANSLATOR_LEFT_OUT_H

#include "engine/footprint.h"
#include "engine/translator/translate.h"

/* Whether the code at `pc` is surely left out too. */
static inline bool left_out_includes(const struct block_source *source, uint64_t pc)
{
	return pc >= source->region_start && pc < source->region_end;
}

/* Whether it can do without a footprint on entry: no direct jump leads to kept code or a probe. */
bool left_out_is_quiet(const struct block_source *source, const struct insn *insns, uint32_t count);

/* The footprint that follows its last instruction. */
uint32_t left_out_footprint(const struct block_source *source, const struct translation *block);

#endif
