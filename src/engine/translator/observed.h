/* Instructions whose results differ from one run to the next. */
#ifndef TRANSLATOR_OBSERVED_H
#define TRANSLATOR_OBSERVED_H

#include "engine/translator/decode.h"

enum observed {
	OBSERVED_NOT,
	OBSERVED_REGISTERS, /* counters, random numbers, the CPU's number */
	/* These store the host's address of the last x87 instruction, or which registers the
	 * processor happens to know are clear. */
	OBSERVED_X87_STATE, /* and have other effects, so replay runs them too */
	OBSERVED_FXSAVE,
	OBSERVED_XSAVE,
	OBSERVED_XSAVEC,
};

enum observed observed_kind(const struct insn *insn);

/* Where its prefixes end. */
const uint8_t *insn_skip_prefixes(const uint8_t *bytes, size_t length);

/* Whether it has a memory operand that another thread might well share. */
bool insn_may_race(const struct insn *insn);

#endif
