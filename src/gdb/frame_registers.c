#include "gdb/frame_registers.h"

#include "replay/session.h"

bool registers_unpack_frame_x86_64(struct target *target, const void *bytes, size_t size,
				   struct register_values *out)
{
	struct trail_registers registers;
	if (!registers_unpack_collected(bytes, size, &registers))
		return false;
	registers_from_x86_64(target->layout, &registers, out);
	return true;
}
