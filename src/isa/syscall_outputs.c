/* Applies the table's rules to one call. */
#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/fcntl.h>

#include "base/array.h"
#include "isa/linux.h"
#include "isa/syscall_table.h"

enum {
	PAGE = 4096,
	SECTOR = 512,
	BLOCK_MAX = 65536,	   /* the largest block of a file system */
	TRANSFER_MAX = 0x7ffff000, /* MAX_RW_COUNT */
	RESTART_FIRST = 512,	   /* ERESTARTSYS */
	RESTART_LAST = 516,	   /* ERESTART_RESTARTBLOCK */
	SAVED_ROOM = 0,		   /* where EXTENT_SIZED keeps its length */
};

struct span {
	uint64_t address, size;
};

bool syscall_was_interrupted(int64_t result)
{
	return result == -EINTR || (result <= -RESTART_FIRST && result >= -RESTART_LAST);
}

bool syscall_got_to_write(int64_t result)
{
	return result >= 0 || result == -EFAULT;
}

uint64_t syscall_peek(const struct syscall_memory *memory, uint64_t address, size_t size)
{
	uint64_t value = 0;
	return address && memory->read(&value, address, size) ? value : 0;
}

static bool is_mapped(const struct syscall_memory *memory, uint64_t address)
{
	uint8_t byte;
	return memory->read(&byte, address, 1);
}

static void wrote(const struct syscall_memory *memory, uint64_t address, uint64_t size)
{
	if (size)
		memory->wrote(memory->context, address, size);
}

void syscall_wrote_mapped(const struct syscall_memory *memory, uint64_t address, uint64_t size)
{
	if (!address)
		return;
	size = syscall_least(size, TRANSFER_MAX);
	uint64_t mapped = 0;
	while (mapped < size && is_mapped(memory, address + mapped))
		mapped += PAGE - (address + mapped) % PAGE;
	wrote(memory, address, syscall_least(mapped, size));
}

/* Pipes and sockets copy piece by piece, and don't count a piece that faults half way. */
static void wrote_start_of(const struct syscall_memory *memory, struct span buffer, uint64_t size)
{
	uint64_t last = buffer.address + syscall_least(buffer.size, TRANSFER_MAX) - 1;
	bool may_have_faulted = size < buffer.size && last / PAGE != (buffer.address + size) / PAGE;
	if (may_have_faulted && !is_mapped(memory, last))
		syscall_wrote_mapped(memory, buffer.address, buffer.size);
	else if (size >= buffer.size)
		/* With MSG_TRUNC, TCP counts bytes that it drops, and needs no buffer. */
		wrote(memory, buffer.address,
		      size && is_mapped(memory, buffer.address) ? buffer.size : 0);
	else
		wrote(memory, buffer.address, size);
}

static bool overlap(struct span a, struct span b)
{
	return a.size && b.size &&
	       (a.address - b.address < b.size || b.address - a.address < a.size);
}

bool syscall_vector_survives(const struct syscall_memory *memory, uint64_t vector, uint64_t count,
			     uint64_t header, uint64_t size)
{
	if (count > SYSCALL_VECTOR_MAX)
		return true;
	struct span all = {vector, count * sizeof(struct span)}, piece;
	for (uint64_t at = 0; at < all.size; at += sizeof(piece)) {
		if (!memory->read(&piece, vector + at, sizeof(piece)))
			break;
		if ((int64_t)piece.size < 0)
			break; /* EINVAL */
		if (overlap(piece, all) || overlap(piece, (struct span){header, size}))
			return false;
	}
	return true;
}

void syscall_wrote_vector(const struct syscall_memory *memory, uint64_t vector, uint64_t count,
			  int64_t result)
{
	uint64_t left = result > 0 ? (uint64_t)result : 0;
	for (uint64_t i = 0; i < syscall_least(count, SYSCALL_VECTOR_MAX); i++) {
		struct span piece;
		if (!memory->read(&piece, vector + i * sizeof(piece), sizeof(piece)))
			return;
		if (result == -EFAULT) {
			syscall_wrote_mapped(memory, piece.address, piece.size);
			continue;
		}
		wrote_start_of(memory, piece, left);
		if (left < piece.size)
			return;
		left -= piece.size;
	}
}

/* At the end of a file, O_DIRECT fills the rest of the block too, and may zero all of a hole. */
static bool was_direct(const struct syscall_note *note, const struct syscall_memory *memory,
		       uint64_t size)
{
	if (size % SECTOR || !memory->query || note->number == __NR_process_vm_readv)
		return false;
	int64_t flags = memory->query(__NR_fcntl, note->arguments[0], F_GETFL, 0, 0);
	return flags > 0 && (flags & O_DIRECT);
}

static void report_stream(const struct syscall_note *note, struct span buffer, uint64_t size,
			  const struct syscall_memory *memory)
{
	/* Asking costs a call, so only a buffer aligned as O_DIRECT wants is suspected. */
	if (size && size < buffer.size && was_direct(note, memory, buffer.address | buffer.size))
		syscall_wrote_mapped(memory, buffer.address,
				     syscall_least(buffer.size, size + BLOCK_MAX));
	else
		wrote_start_of(memory, buffer, size);
}

static void report_vector(const struct syscall_note *note, uint64_t vector, uint32_t count,
			  int64_t result, const struct syscall_memory *memory)
{
	struct span first;
	if (result > 0 && memory->read(&first, vector, sizeof(first)) &&
	    was_direct(note, memory, first.address | first.size))
		result += BLOCK_MAX;
	syscall_wrote_vector(memory, vector, count, result);
}

static bool happened(enum syscall_outcome outcome, int64_t result)
{
	switch (outcome) {
	case ON_SUCCESS:
		return result >= 0;
	case ON_POSITIVE:
		return result > 0;
	case ON_INTERRUPT:
		return syscall_was_interrupted(result);
	case ON_TOO_BIG:
		return result == -E2BIG;
	case ON_ANY:
		break;
	}
	return result != -ENOSYS;
}

static void report_output(const struct syscall_note *note, const struct syscall_output *output,
			  int64_t result, const struct syscall_memory *memory)
{
	uint64_t address = note->arguments[output->pointer];
	bool faulted = result == -EFAULT;
	if (!(faulted || happened(output->outcome, result)))
		return;
	uint64_t count = note->arguments[output->count], size = output->size;
	/* Without a buffer, some calls still give the length that one would need. */
	if (!address && output->extent == EXTENT_SIZED &&
	    syscall_peek(memory, count, 4) != note->saved[SAVED_ROOM])
		syscall_wrote_mapped(memory, count, 4);
	if (!address)
		return;
	address += output->offset;

	switch ((enum syscall_extent)output->extent) {
	case EXTENT_NONE:
	case EXTENT_FIXED:
		break;
	case EXTENT_ARRAY:
		size *= (uint32_t)count;
		break;
	case EXTENT_STREAM:
		if (!faulted) {
			report_stream(note, (struct span){address, count}, (uint64_t)result,
				      memory);
			return;
		}
		size = count;
		break;
	case EXTENT_RESULT:
		size *= syscall_least(count, faulted ? TRANSFER_MAX : (uint64_t)result);
		break;
	case EXTENT_VECTOR:
		report_vector(note, address, (uint32_t)count, result, memory);
		return;
	case EXTENT_SIZED:
		size = syscall_least(note->saved[SAVED_ROOM], syscall_peek(memory, count, 4));
		syscall_wrote_mapped(memory, count, 4);
		break;
	case EXTENT_ENCODED:
		size = count >> 16 & 0x3fff;
		break;
	}
	syscall_wrote_mapped(memory, address, size);
}

static const struct syscall_rule *choose(const struct syscall_choice *choice,
					 const uint64_t *arguments)
{
	uint32_t value = (uint32_t)arguments[choice->argument] & choice->mask;
	for (size_t i = 0; i < choice->count; i++)
		if (value >= choice->cases[i].first && value <= choice->cases[i].last)
			return &choice->cases[i].rule;
	return NULL;
}

static bool prepare_output(struct syscall_note *note, const struct syscall_output *output,
			   const struct syscall_memory *memory)
{
	uint64_t pointer = note->arguments[output->pointer], count = note->arguments[output->count];
	if (output->extent == EXTENT_SIZED)
		note->saved[SAVED_ROOM] = syscall_peek(memory, count, 4);
	return output->extent != EXTENT_VECTOR ||
	       syscall_vector_survives(memory, pointer, (uint32_t)count, 0, 0);
}

bool syscall_outputs_prepare(struct syscall_note *note, const struct syscall_memory *memory)
{
	/* The kernel ignores the number's upper half. */
	const struct syscall_info *info = linux_syscall(TRAIL_ISA_X86_64, (uint32_t)note->number);
	const struct syscall_rule *rule = info ? &info->rule : NULL;
	while (rule && rule->choice)
		rule = choose(rule->choice, note->arguments);

	note->rule = NULL;
	note->may_block = !rule || rule->may_block;
	if (!rule || rule->unknowable)
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(rule->outputs) && rule->outputs[i].extent; i++)
		if (!prepare_output(note, &rule->outputs[i], memory))
			return false;
	if (rule->code && rule->code->prepare && !rule->code->prepare(note, memory))
		return false;
	note->rule = rule;
	return true;
}

void syscall_outputs_report(const struct syscall_note *note, int64_t result,
			    const struct syscall_memory *memory)
{
	const struct syscall_rule *rule = note->rule;
	if (!rule)
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(rule->outputs) && rule->outputs[i].extent; i++)
		report_output(note, &rule->outputs[i], result, memory);
	if (rule->code)
		rule->code->report(note, result, memory);
}
