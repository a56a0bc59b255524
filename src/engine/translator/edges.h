/* Counts the edges between basic blocks in a map of bytes, as AFL++ expects. */
#ifndef TRANSLATOR_EDGES_H
#define TRANSLATOR_EDGES_H

#include "engine/translator/emit.h"

#define EDGE_MAP_BYTES 65536u

/* For the start of a basic block. `place` must be the same in every run, whatever the addresses. */
static inline void emit_edge(struct emitter *out, uint32_t map, uint64_t place)
{
	uint64_t hash = (place + 1) * 0x9e3779b97f4a7c15u;
	hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9u;
	emit_borrow(out, RCX);
	emit_borrow(out, RAX);
	emit_context_load(out, RCX, CONTEXT_EDGE);
	EMIT(out, 0x8d, 0x89); /* lea as_target(%rcx), %ecx */
	emit_32(out, (uint32_t)(hash >> 48));
	EMIT(out, 0x0f, 0xb7, 0xc9); /* movzwl %cx, %ecx */
	EMIT(out, 0x0f, 0xb6, 0x81); /* movzbl map(%rcx), %eax */
	emit_32(out, map);
	EMIT(out, 0x8d, 0x40, 0x01); /* lea 1(%rax), %eax */
	EMIT(out, 0x88, 0x81);	     /* mov %al, map(%rcx) */
	emit_32(out, map);
	EMIT(out, 0x65, 0x48, 0xc7, 0x04, 0x25); /* movq $as_source, %gs:edge */
	emit_32(out, CONTEXT_EDGE);
	emit_32(out, (uint16_t)(hash >> 32));
	emit_give_back(out, RAX);
	emit_give_back(out, RCX);
}

#endif
