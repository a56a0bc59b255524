/* Between the runtime's layout of the registers and the library's. */
#ifndef ENGINE_XSAVE_REGISTERS_H
#define ENGINE_XSAVE_REGISTERS_H

#include <backtrail/replay.h>

#include "engine/processor.h"

/* From a machine's layout. With no `vectors`, it sets only the general registers. */
void registers_unpack(const struct processor *processor, const uint64_t *registers,
		      const uint8_t *vectors, struct trail_registers *out);

/* From a tracepoint's frame. Returns false if it is malformed. */
bool registers_unpack_collected(const void *bytes, size_t size, struct trail_registers *out);

/* `vectors` is an area that xsave has filled. What `from` has no place for stays. */
void registers_pack(const struct processor *processor, const struct trail_registers *from,
		    uint64_t *registers, uint8_t *vectors);

#endif
