#include "engine/runtime/initial_stack.h"

#include <linux/prctl.h>
#include <string.h>

#include "engine/runtime/guest_memory.h"
#include "engine/sys.h"
#include "engine/text.h"

/* Where the kernel puts a position-independent program, and so its heap, before randomising. */
#define DYNAMIC_BASE 0x555555554000

static Elf64_auxv_t *auxiliary_vector(uint64_t *stack)
{
	uint64_t *word = stack + stack[0] + 2;
	while (*word++)
		;
	return (Elf64_auxv_t *)word;
}

const uint64_t *initial_stack_auxv(uint64_t *stack)
{
	return (const uint64_t *)auxiliary_vector(stack);
}

/* The terminating entry, whose value is 0, if there is no such type. */
static Elf64_auxv_t *find_entry(uint64_t *stack, uint64_t type)
{
	Elf64_auxv_t *entry = auxiliary_vector(stack);
	while (entry->a_type != AT_NULL && entry->a_type != type)
		entry++;
	return entry;
}

uint64_t initial_stack_value(uint64_t *stack, uint64_t type)
{
	return find_entry(stack, type)->a_un.a_val;
}

static void set_value(uint64_t *stack, uint64_t type, uint64_t value)
{
	Elf64_auxv_t *entry = find_entry(stack, type);
	if (entry->a_type == type)
		entry->a_un.a_val = value;
}

static uint64_t headers_address(const struct elf_image *program)
{
	uint64_t offset = program->headers.file.e_phoff;
	for (unsigned i = 0; i < program->headers.file.e_phnum; i++) {
		const Elf64_Phdr *segment = &program->headers.segments[i];
		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz)
			return offset - segment->p_offset + segment->p_vaddr + program->bias;
	}
	return program->bias;
}

/* The kernel randomised the runtime's heap, unless that is off, so its choice is used again. */
static uint64_t heap_start(const struct elf_image *program)
{
	uint64_t random = page_down((uint64_t)SYS(brk, 0) - page_up((uint64_t)runtime_end));
	if (program->headers.file.e_type == ET_EXEC)
		return program->end + random;
	return DYNAMIC_BASE + (program->end - program->start) + (random << 10);
}

static bool describe_to_kernel(uint64_t *stack, struct prctl_mm_map *map)
{
	Elf64_auxv_t *vector = auxiliary_vector(stack);
	map->auxv = (__u64 *)vector;
	map->auxv_size =
		(uint32_t)((size_t)(find_entry(stack, AT_NULL) + 1 - vector) * sizeof(*vector));
	return SYS(prctl, PR_SET_MM, PR_SET_MM_MAP, map, sizeof(*map)) == 0;
}

/* The strings move by `shift`. What is below them moves too, keeping its 16-byte alignment. */
static uint64_t *move_stack(uint64_t *stack, uint64_t shift, const struct prctl_mm_map *map)
{
	uint64_t strings = map->arg_start;
	uint64_t lower_end = strings & ~(uint64_t)15;
	uint64_t lower_shift = ((strings + shift) & ~(uint64_t)15) - lower_end;
	uint64_t *vector = (uint64_t *)auxiliary_vector(stack);
	for (uint64_t *word = stack + 1; word < vector; word++)
		*word += *word ? shift : 0;
	set_value(stack, AT_RANDOM, initial_stack_value(stack, AT_RANDOM) + lower_shift);
	set_value(stack, AT_PLATFORM, initial_stack_value(stack, AT_PLATFORM) + lower_shift);

	uint64_t *moved = (uint64_t *)((uint64_t)stack + lower_shift);
	bool upwards = (int64_t)shift > 0;
	if (!upwards)
		memmove(moved, stack, lower_end - (uint64_t)stack);
	memmove((void *)(strings + shift), (void *)strings, map->env_end - strings);
	if (upwards) {
		memmove(moved, stack, lower_end - (uint64_t)stack);
		memset(stack, 0, lower_shift);
	}
	return moved;
}

uint64_t *initial_stack_rebuild(uint64_t *stack, const struct elf_image *program,
				uint64_t interpreter_base, const char *name)
{
	set_value(stack, AT_PHDR, headers_address(program));
	set_value(stack, AT_PHNUM, program->headers.file.e_phnum);
	set_value(stack, AT_ENTRY, program->headers.file.e_entry + program->bias);
	set_value(stack, AT_BASE, interpreter_base);

	/* From low to high, the strings are the arguments, the environment and the file's name. */
	uint64_t own_name = initial_stack_value(stack, AT_EXECFN);
	uint64_t first_variable = stack[stack[0] + 2] ? stack[stack[0] + 2] : own_name;
	uint64_t heap = heap_start(program);
	struct prctl_mm_map map = {
		.start_code = program->start,
		.end_code = program->end,
		.start_data = program->end,
		.end_data = program->end,
		.start_brk = heap,
		.brk = heap,
		.start_stack = (uint64_t)stack,
		.arg_start = stack[0] ? stack[1] : first_variable,
		.arg_end = first_variable,
		.env_start = first_variable,
		.env_end = own_name,
		.exe_fd = (uint32_t)-1,
	};
	if (!describe_to_kernel(stack, &map)) {
		/* The kernel will go on looking for the strings where they are. */
		static char kept_name[PATH_BYTES];
		text_append(kept_name, name);
		set_value(stack, AT_EXECFN, (uint64_t)kept_name);
		return stack;
	}

	uint64_t shift = strlen((const char *)own_name) - strlen(name);
	stack = move_stack(stack, shift, &map);
	text_append((char *)(own_name + shift), name);
	set_value(stack, AT_EXECFN, own_name + shift);
	map.start_stack = (uint64_t)stack;
	map.arg_start += shift;
	map.arg_end += shift;
	map.env_start += shift;
	map.env_end += shift;
	describe_to_kernel(stack, &map);
	return stack;
}
