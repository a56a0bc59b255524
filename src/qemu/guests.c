#include "qemu/guests.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"

const struct guest guests[GUEST_COUNT] = {
	{"arm", TRAIL_ISA_ARM, EM_ARM, 4, false, "arm-linux-gnueabihf", "armhf"},
	{"aarch64", TRAIL_ISA_AARCH64, EM_AARCH64, 8, false, "aarch64-linux-gnu", "arm64"},
	{"riscv64", TRAIL_ISA_RISCV64, EM_RISCV, 8, false, "riscv64-linux-gnu", "riscv64"},
	{"ppc64", TRAIL_ISA_PPC64, EM_PPC64, 8, true, "powerpc64-linux-gnu", "ppc64"},
	{"ppc64le", TRAIL_ISA_PPC64LE, EM_PPC64, 8, false, "powerpc64le-linux-gnu", "ppc64el"},
	{"s390x", TRAIL_ISA_S390X, EM_S390, 8, true, "s390x-linux-gnu", "s390x"},
	{"x86_64", TRAIL_ISA_X86_64, EM_X86_64, 8, false, "x86_64-linux-gnu", "amd64"},
	{"i386", TRAIL_ISA_X86_32, EM_386, 4, false, "i686-linux-gnu", "i386"},
};

const struct guest *guest_named(const char *name)
{
	for (size_t i = 0; i < GUEST_COUNT; i++) {
		if (strcmp(guests[i].name, name) == 0)
			return &guests[i];
	}
	return NULL;
}

uint64_t guest_number(const struct guest *guest, const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;
	for (size_t i = 0; i < size; i++)
		value = value << 8 | bytes[guest->is_big_endian ? i : size - 1 - i];
	return value;
}

/* A member of an Ehdr or a Phdr, in the guest's size and byte order. */
#define ELF_MEMBER(guest, bytes, type, member) \
	((guest)->word_bytes == 8 ? guest_number(guest, (bytes) + offsetof(Elf64_##type, member), \
						 sizeof(((Elf64_##type *)0)->member)) \
				  : guest_number(guest, (bytes) + offsetof(Elf32_##type, member), \
						 sizeof(((Elf32_##type *)0)->member)))

static const struct guest *guest_of_header(const uint8_t *header)
{
	for (const struct guest *guest = guests; guest < guests + GUEST_COUNT; guest++) {
		if (header[EI_CLASS] == (guest->word_bytes == 8 ? ELFCLASS64 : ELFCLASS32) &&
		    header[EI_DATA] == (guest->is_big_endian ? ELFDATA2MSB : ELFDATA2LSB) &&
		    ELF_MEMBER(guest, header, Ehdr, e_machine) == guest->machine)
			return guest;
	}
	return NULL;
}

static bool read_exactly(int file, uint64_t offset, void *out, size_t size)
{
	return offset <= INT64_MAX && pread(file, out, size, (off_t)offset) == (ssize_t)size;
}

static bool read_interpreter(int file, const uint8_t *header, struct guest_program *program)
{
	const struct guest *guest = program->guest;
	size_t entry_size = guest->word_bytes == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
	uint64_t table = ELF_MEMBER(guest, header, Ehdr, e_phoff);
	uint64_t count = ELF_MEMBER(guest, header, Ehdr, e_phnum);
	for (uint64_t i = 0; i < count; i++) {
		uint8_t entry[sizeof(Elf64_Phdr)];
		if (!read_exactly(file, table + i * entry_size, entry, entry_size))
			return false;
		if (ELF_MEMBER(guest, entry, Phdr, p_type) != PT_INTERP)
			continue;
		uint64_t size = ELF_MEMBER(guest, entry, Phdr, p_filesz);
		return size && size <= PATH_BYTES &&
		       read_exactly(file, ELF_MEMBER(guest, entry, Phdr, p_offset),
				    program->interpreter, size) &&
		       !program->interpreter[size - 1];
	}
	return count != 0;
}

bool guest_program_examine(const char *path, struct guest_program *out)
{
	struct exec_plan *plan = &out->plan;
	enum exec_verdict verdict = exec_plan_make(path, path, plan);
	if (verdict == EXEC_LOADABLE)
		close(plan->program);
	else if (verdict != EXEC_OTHER_ISA)
		return false;

	out->path = plan->word_count ? plan->words[SCRIPT_WORDS_MAX - plan->word_count] : path;
	out->interpreter[0] = out->sysroot[0] = '\0';
	AUTO_CLOSE int file = open(out->path, O_RDONLY | O_CLOEXEC);
	uint8_t header[sizeof(Elf64_Ehdr)];
	if (!read_exactly(file, 0, header, sizeof(header)))
		return false;
	out->guest = guest_of_header(header);
	if (!out->guest)
		return false;
	uint64_t type = ELF_MEMBER(out->guest, header, Ehdr, e_type);
	return (type == ET_EXEC || type == ET_DYN) && read_interpreter(file, header, out);
}

/* Several ISAs may name the same linker, so it must be for this one. */
static bool try_sysroot(struct guest_program *program, const char *folder)
{
	char path[2 * PATH_BYTES];
	snprintf(path, sizeof(path), "%s%s", folder, program->interpreter);
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	uint8_t header[sizeof(Elf64_Ehdr)];
	if (!read_exactly(file, 0, header, sizeof(header)) ||
	    guest_of_header(header) != program->guest)
		return false;
	return !*folder || realpath(folder, program->sysroot);
}

/* As in an unpacked root file system. The last that is tried is this machine's own. */
static bool try_folders_above(struct guest_program *program)
{
	char folder[PATH_BYTES];
	if (!realpath(program->path, folder))
		return false;
	for (char *slash; (slash = strrchr(folder, '/'));) {
		*slash = '\0';
		if (try_sysroot(program, folder))
			return true;
	}
	return false;
}

bool guest_program_find_sysroot(struct guest_program *program, const char *preferred)
{
	const struct guest *guest = program->guest;
	const char *const places[][3] = {
		{"/usr/", guest->triple, ""},		{"/usr/", guest->triple, "/sys-root"},
		{"/usr/", guest->triple, "/libc"},	{"/usr/", "arm-linux-gnueabi", ""},
		{"/usr/gnemul/qemu-", guest->name, ""}, {"/etc/qemu-binfmt/", guest->name, ""},
	};
	if (!*program->interpreter) {
		snprintf(program->sysroot, PATH_BYTES, "%s", preferred);
		return true;
	}
	if ((*preferred && try_sysroot(program, preferred)) || try_folders_above(program))
		return true;
	for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
		char folder[PATH_BYTES];
		snprintf(folder, sizeof(folder), "%s%s%s", places[i][0], places[i][1],
			 places[i][2]);
		if (try_sysroot(program, folder))
			return true;
	}
	return false;
}

static size_t count_of(const char *const *list)
{
	size_t count = 0;
	while (list[count])
		count++;
	return count;
}

const char **guest_program_command(const struct guest_program *program, const char *qemu,
				   const char *const *options, const char *const *arguments)
{
	const struct exec_plan *plan = &program->plan;
	size_t option_count = count_of(options), argument_count = count_of(arguments);
	const char **command =
		calloc(option_count + argument_count + SCRIPT_WORDS_MAX + 8, sizeof(*command));
	if (!command)
		return NULL;

	const char **end = command;
	*end++ = qemu;
	end = mempcpy(end, options, option_count * sizeof(*end));
	if (*program->sysroot) {
		*end++ = "-L";
		*end++ = program->sysroot;
	}
	if (!plan->word_count) {
		*end++ = "-0";
		*end++ = argument_count ? arguments[0] : "";
	}
	*end++ = "--";
	if (!plan->word_count)
		*end++ = program->path;
	end = mempcpy(end, plan->words + SCRIPT_WORDS_MAX - plan->word_count,
		      plan->word_count * sizeof(*end));
	if (argument_count)
		memcpy(end, arguments + 1, (argument_count - 1) * sizeof(*end));
	return command;
}
