#include "engine/exec_plan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "engine/sys.h"
#include "engine/text.h"

bool exec_read_headers(int file, struct elf_headers *out)
{
	const Elf64_Ehdr *header = &out->file;
	if (SYS(pread64, file, &out->file, sizeof(*header), 0) != sizeof(*header) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64 ||
	    (header->e_type != ET_EXEC && header->e_type != ET_DYN) ||
	    header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phnum == 0 ||
	    header->e_phnum > ELF_SEGMENTS_MAX)
		return false;
	long size = header->e_phnum * (long)sizeof(Elf64_Phdr);
	return SYS(pread64, file, out->segments, size, header->e_phoff) == size;
}

bool exec_read_interpreter(int file, const struct elf_headers *headers, char path[PATH_BYTES])
{
	path[0] = '\0';
	for (unsigned i = 0; i < headers->file.e_phnum; i++) {
		const Elf64_Phdr *segment = &headers->segments[i];
		if (segment->p_type != PT_INTERP)
			continue;
		long size = (long)segment->p_filesz;
		return size >= 2 && size <= PATH_BYTES &&
		       SYS(pread64, file, path, size, segment->p_offset) == size && !path[size - 1];
	}
	return true;
}

static enum exec_verdict fail(struct exec_plan *plan, long result)
{
	plan->error = (int)-result;
	return EXEC_FAILS;
}

/* The checks that exec makes, then an open descriptor in `plan->program`. */
static enum exec_verdict open_executable(const char *path, struct exec_plan *plan)
{
	struct stat status = {0};
	long result = SYS(newfstatat, AT_FDCWD, path, &status, 0);
	if (result < 0)
		return fail(plan, result);
	if (!S_ISREG(status.st_mode))
		return fail(plan, -EACCES);

	result = SYS(faccessat2, AT_FDCWD, path, X_OK, AT_EACCESS);
	if (result == -ENOSYS || result == -EPERM)
		result = SYS(faccessat, AT_FDCWD, path, X_OK);
	if (result < 0)
		return fail(plan, result);

	result = SYS(openat, AT_FDCWD, path, O_RDONLY | O_NOCTTY);
	if (result < 0)
		return EXEC_UNREADABLE;
	plan->program = (int)result;
	return EXEC_LOADABLE;
}

static bool gains_privilege(int file)
{
	struct stat status = {0};
	SYS(fstat, file, &status);
	long user = SYS(geteuid);
	bool sets_group = (status.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP);
	return ((status.st_mode & S_ISUID) && status.st_uid != user) ||
	       (sets_group && status.st_gid != SYS(getegid)) ||
	       (user != 0 && SYS(fgetxattr, file, "security.capability", NULL, 0) > 0);
}

static enum exec_verdict check_elf(struct exec_plan *plan)
{
	struct elf_headers headers = {0};
	if (!exec_read_headers(plan->program, &headers)) {
		const Elf64_Ehdr *header = &headers.file;
		bool native =
			header->e_machine == EM_X86_64 && header->e_ident[EI_CLASS] == ELFCLASS64;
		if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || native)
			return EXEC_UNKNOWN_FORMAT;
		plan->machine = (header->e_ident[EI_DATA] == ELFDATA2MSB) != HOST_IS_BIG_ENDIAN
					? __builtin_bswap16(header->e_machine)
					: header->e_machine;
		return EXEC_OTHER_ISA;
	}
	if (gains_privilege(plan->program))
		return EXEC_PRIVILEGED;
	if (!exec_read_interpreter(plan->program, &headers, plan->interpreter))
		return EXEC_UNKNOWN_FORMAT;
	if (!plan->interpreter[0])
		return EXEC_LOADABLE;

	int program = plan->program;
	plan->in_interpreter = true;
	enum exec_verdict verdict = open_executable(plan->interpreter, plan);
	if (verdict == EXEC_LOADABLE) {
		if (!exec_read_headers(plan->program, &headers))
			verdict = fail(plan, -ELIBBAD);
		SYS(close, plan->program);
	}
	plan->program = program;
	return verdict;
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

static void prepend_word(struct exec_plan *plan, const char *word)
{
	plan->words[SCRIPT_WORDS_MAX - ++plan->word_count] = word;
}

/* As the kernel's binfmt_script: an interpreter, then at most one argument, spaces and all. */
static const char *parse_script_line(char *line, struct exec_plan *plan)
{
	char *end = line + 2;
	while (end < line + SCRIPT_LINE_BYTES - 1 && *end && *end != '\n')
		end++;
	/* With no newline the line is the whole buffer, so blanks before a NUL are kept. */
	if (*end != '\n')
		end = line + SCRIPT_LINE_BYTES - 1;
	bool cut_short = *end && *end != '\n';
	char *interpreter = line + 2;
	while (interpreter < end && is_blank(*interpreter))
		interpreter++;
	char *argument = interpreter;
	while (argument < end && *argument && !is_blank(*argument))
		argument++;
	if (argument == interpreter || (cut_short && argument == end && !is_blank(*end)))
		return NULL;

	while (is_blank(end[-1]))
		end--;
	*end = '\0';
	if (argument < end && *argument) {
		*argument++ = '\0';
		while (is_blank(*argument))
			argument++;
		prepend_word(plan, argument);
	}
	prepend_word(plan, interpreter);
	return interpreter;
}

enum exec_verdict exec_plan_make(const char *path, const char *name, struct exec_plan *plan)
{
	memset(plan, 0, sizeof(*plan));
	for (unsigned depth = 0;; depth++) {
		enum exec_verdict verdict = open_executable(path, plan);
		if (verdict != EXEC_LOADABLE)
			return verdict;

		char magic[2] = {0};
		SYS(pread64, plan->program, magic, sizeof(magic), 0);
		if (magic[0] != '#' || magic[1] != '!') {
			verdict = check_elf(plan);
			if (verdict != EXEC_LOADABLE)
				SYS(close, plan->program);
			return verdict;
		}

		if (depth < SCRIPT_DEPTH_MAX)
			SYS(pread64, plan->program, plan->lines[depth], SCRIPT_LINE_BYTES, 0);
		SYS(close, plan->program);
		if (depth == SCRIPT_DEPTH_MAX)
			return fail(plan, -ELOOP);
		if (depth == 0)
			prepend_word(plan, name);
		path = parse_script_line(plan->lines[depth], plan);
		if (!path)
			return EXEC_UNKNOWN_FORMAT;
		plan->in_interpreter = true;
		text_append(plan->interpreter, path);
	}
}

const char *exec_verdict_text(enum exec_verdict verdict)
{
	switch (verdict) {
	case EXEC_UNKNOWN_FORMAT:
		return "is neither an ELF program nor a script";
	case EXEC_OTHER_ISA:
		return "is not an x86-64 program";
	case EXEC_PRIVILEGED:
		return "is setuid, setgid or has file capabilities";
	case EXEC_UNREADABLE:
		return "can't be opened for reading";
	default:
		return "runs where the recorder can't be reached";
	}
}

/* Before the file's name comes "./" for each 1 and "/" for each 0, lowest bit first. */
void exec_spell_ticket(const char *runtime_path, const struct exec_ticket *ticket,
		       char out[RUNTIME_PATH_BYTES])
{
	const char *name = text_file_name(runtime_path);
	const uint8_t *bytes = (const uint8_t *)ticket;
	size_t folder = (size_t)(name - runtime_path);
	memcpy(out, runtime_path, folder);
	char *at = out + folder;
	for (unsigned bit = 0; bit < 8 * sizeof(*ticket); bit++)
		at = text_append(at, bytes[bit / 8] >> bit % 8 & 1 ? "./" : "/");
	text_append(at, name);
}

bool exec_read_ticket(const char *path, struct exec_ticket *out)
{
	const char *at = text_file_name(path);
	uint8_t *bytes = (uint8_t *)out;
	for (unsigned bit = 8 * sizeof(*out); bit-- > 0;) {
		if (at - path < 2 || at[-1] != '/')
			return false;
		bool one = at[-2] == '.';
		bytes[bit / 8] = (uint8_t)((bit % 8 == 7 ? 0 : bytes[bit / 8] << 1) | one);
		at -= one ? 2 : 1;
	}
	return true;
}
