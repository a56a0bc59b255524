/* Copies an instruction so that it reaches the same memory from the code cache. */
#ifndef TRANSLATOR_RELOCATE_H
#define TRANSLATOR_RELOCATE_H

#include "engine/translator/decode.h"
#include "engine/translator/emit.h"

struct relocated {
	uint8_t *op;	   /* the copy itself */
	uint32_t borrowed; /* a bit for each register that waits in its slot meanwhile */
};

/* `next_pc` is the guest address after the instruction. */
struct relocated relocate_insn(struct emitter *out, const struct insn *insn, uint64_t next_pc);

/* Emits a load of an indirect jump's or call's target into rax. */
struct relocated relocate_target_load(struct emitter *out, const struct insn *insn,
				      uint64_t next_pc);

#endif
