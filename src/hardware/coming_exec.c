#include "hardware/coming_exec.h"

#include <elf.h>

#include "trail/bytes.h"

bool coming_exec_has_alone(const struct coming_exec *exec, const struct task *task,
			   uint64_t address)
{
	struct space_mapping mapping;
	return space_find(exec->space, exec->time, address, &mapping) &&
	       !space_find(task->space, exec->time, address, &mapping);
}

bool coming_exec_starts_at(const struct coming_exec *exec, uint64_t address)
{
	struct space_mapping mapping;
	uint8_t header[sizeof(Elf32_Ehdr)];
	if (!space_find(exec->space, exec->time, address, &mapping) || !mapping.binary ||
	    binary_format(mapping.binary) != BINARY_ELF ||
	    binary_read(mapping.binary, 0, header, sizeof(header)) < sizeof(header))
		return false;
	uint64_t entry =
		load_le(header + offsetof(Elf32_Ehdr, e_entry),
			header[EI_CLASS] == ELFCLASS32 ? sizeof(Elf32_Addr) : sizeof(Elf64_Addr));
	/* On Arm, its low bit selects Thumb. */
	if (load_le(header + offsetof(Elf32_Ehdr, e_machine), sizeof(Elf32_Half)) == EM_ARM)
		entry &= ~UINT64_C(1);

	size_t count = 0;
	const struct binary_segment *segments = binary_segments(mapping.binary, &count);
	for (size_t i = 0; i < count; i++)
		if (entry - segments[i].address < segments[i].size)
			return entry - segments[i].address + segments[i].offset ==
			       address - mapping.address + mapping.offset;
	return false;
}
