/* The registers in a Microprobe state file. */
#ifndef EXTRACT_MPT_REGISTERS_H
#define EXTRACT_MPT_REGISTERS_H

#include <stdio.h>

#include "extract/capture.h"

static inline bool mpt_is_big_endian(enum trail_isa isa)
{
	return isa == TRAIL_ISA_PPC64 || isa == TRAIL_ISA_S390X;
}

void mpt_write_registers(enum trail_isa isa, const struct payload_registers *registers, FILE *out);

#endif
