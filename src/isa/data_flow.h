/* Which registers an x86-64 instruction writes, and where it takes the values that it writes. */
#ifndef ISA_DATA_FLOW_H
#define ISA_DATA_FLOW_H

#include "isa/accesses.h"

/* Registers are numbered as in enum trail_register, and then these follow. */
enum {
	SLICE_VECTORS = 32,
	SLICE_MASKS = 64,
};

/* Some bytes of a register. */
struct isa_slice {
	uint8_t reg;
	uint8_t offset;
	uint8_t size;
};

/* Takes general, vector and mask registers of any width. */
bool isa_slice_parse(const char *name, struct isa_slice *out);

/* The name of the narrowest register that holds it. `*is_whole` tells if that is all of it. */
const char *isa_slice_name(struct isa_slice slice, bool *is_whole);

static inline const uint8_t *isa_slice_bytes(const struct trail_registers *registers,
					     struct isa_slice slice)
{
	if (slice.reg >= SLICE_MASKS)
		return (const uint8_t *)&registers->masks[slice.reg - SLICE_MASKS] + slice.offset;
	if (slice.reg >= SLICE_VECTORS)
		return registers->vectors[slice.reg - SLICE_VECTORS] + slice.offset;
	return (const uint8_t *)&registers->general[slice.reg] + slice.offset;
}

/* Whether it may change any of those bytes. */
bool isa_writes_slice(const uint8_t *bytes, size_t size, struct isa_slice slice);

enum isa_flow_kind {
	FLOW_MAKES,    /* a constant, or a computation */
	FLOW_COPIES,   /* each source's bytes land at its `lands_at` */
	FLOW_PERMUTES, /* or anywhere else */
	FLOW_ADJUSTS,  /* it adds to one of its sources, or aligns it */
};

struct isa_source {
	struct isa_slice slice; /* size 0 for the memory that the instruction reads */
	int8_t lands_at;	/* its first byte's offset in the destination */
};

struct isa_flow {
	enum isa_flow_kind kind;
	uint8_t width; /* of what it adjusts */
	size_t count;
	struct isa_source sources[6]; /* the likeliest first */
};

/* For what it writes to `target`, or to memory if that is NULL. */
void isa_flow(const uint8_t *bytes, size_t size, const struct trail_registers *before,
	      const struct isa_slice *target, struct isa_flow *out);

/* The registers that make up the address of a read, or of a write. Their size is 0 if absent. */
void isa_address_registers(const uint8_t *bytes, size_t size, bool of_write, struct isa_slice *base,
			   struct isa_slice *index);

/* The register that an indirect jump or call goes through, if it is one. */
bool isa_branch_register(const uint8_t *bytes, size_t size, struct isa_slice *out);

/* Whether it neither uses its own address nor, as x87 does, leaves it in a register. */
bool isa_runs_anywhere(const uint8_t *bytes, size_t size);

#endif
