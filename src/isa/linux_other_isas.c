/* On other ISAs, a call is printed as x86-64's of the same name is. */
#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "isa/linux.h"
#include "isa/linux_numbers.h"

#define NAME_BYTES 32

struct numbering {
	const char *text;
	bool is_32_bit;
	bool maps_through_memory; /* mmap takes a pointer to its arguments */
	bool is_ready;
	char names[LINUX_COMMON_NUMBERS_START][NAME_BYTES];
	struct syscall_info calls[LINUX_COMMON_NUMBERS_START];
};

static const struct syscall_info without_counterpart[] = {
	{.name = "_llseek", .arguments = "iiipi"},
	{.name = "_newselect", .arguments = "ipppp"},
	{.name = "fstatat64", .arguments = "dspx"},
	{.name = "mmap2", .arguments = "plxxil", .returns_pointer = true},
	{.name = "recv", .arguments = "iplx"},
	{.name = "send", .arguments = "iplx"},
	{.name = "sigaction", .arguments = "gpp"},
	{.name = "sigreturn", .arguments = ""},
	{.name = "swapcontext", .arguments = "ppl"},
	{.name = "ugetrlimit", .arguments = "ip"},
	{.name = "waitpid", .arguments = "ipx"},
};

/* These split a 64-bit argument in two, on a 32-bit ISA. */
static const char *const with_split_arguments[] = {
	"pread64",   "pwrite64",  "truncate64",	   "ftruncate64",     "fadvise64",
	"fallocate", "readahead", "fanotify_mark", "sync_file_range",
};

static const struct syscall_info *find_by_name(const char *name, size_t length)
{
	for (uint32_t i = 0; i < LINUX_COMMON_NUMBERS_START; i++) {
		const struct syscall_info *info = linux_syscall(TRAIL_ISA_X86_64, i);
		if (info && strncmp(info->name, name, length) == 0 && !info->name[length])
			return info;
	}
	return NULL;
}

static const struct syscall_info *find_counterpart(const struct numbering *numbering,
						   const char *name)
{
	static const char *const suffixes[] = {"", "_time64", "64", "32"};
	for (size_t i = 0; i < ARRAY_LENGTH(without_counterpart); i++) {
		if (strcmp(name, without_counterpart[i].name) == 0)
			return &without_counterpart[i];
	}
	for (size_t i = 0; numbering->is_32_bit && i < ARRAY_LENGTH(with_split_arguments); i++) {
		if (strcmp(name, with_split_arguments[i]) == 0)
			return NULL;
	}
	const struct syscall_info *info = NULL;
	for (size_t i = 0; !info && i < ARRAY_LENGTH(suffixes); i++) {
		size_t stem = strlen(name) - strlen(suffixes[i]);
		if (stem < NAME_BYTES && strcmp(name + stem, suffixes[i]) == 0)
			info = find_by_name(name, stem);
	}
	return info;
}

static void add_call(struct numbering *numbering, size_t number, const char *word, size_t length)
{
	const char *name = memcpy(numbering->names[number], word, length);
	const struct syscall_info *like = find_counterpart(numbering, name);
	numbering->calls[number] = (struct syscall_info){
		.name = name,
		.arguments = like ? like->arguments : "pppppp",
		.returns_pointer = like && like->returns_pointer,
	};
	if (numbering->maps_through_memory && strcmp(name, "mmap") == 0)
		numbering->calls[number].arguments = "p";
}

static void prepare(struct numbering *numbering)
{
	size_t number = 0;
	for (const char *word = numbering->text; *word; word = strchr(word, ' ') + 1) {
		if (isdigit((unsigned char)*word))
			number = strtoul(word, NULL, 10);
		else
			add_call(numbering, number++, word, strcspn(word, " "));
	}
	numbering->is_ready = true;
}

/* The tables stay out of the file, and are touched only if they are used. */
static struct numbering *numbering_of(enum trail_isa isa)
{
	static struct numbering generic, arm, ppc64, s390x, x86_32;
	struct numbering *numbering;
	switch (isa) {
	case TRAIL_ISA_AARCH64:
	case TRAIL_ISA_RISCV64:
		(numbering = &generic)->text = linux_numbers_generic;
		break;
	case TRAIL_ISA_ARM:
	case TRAIL_ISA_THUMB:
		(numbering = &arm)->text = linux_numbers_arm;
		break;
	case TRAIL_ISA_PPC64:
	case TRAIL_ISA_PPC64LE:
		(numbering = &ppc64)->text = linux_numbers_ppc64;
		break;
	case TRAIL_ISA_S390X:
		(numbering = &s390x)->text = linux_numbers_s390x;
		break;
	case TRAIL_ISA_X86_32:
		(numbering = &x86_32)->text = linux_numbers_x86_32;
		break;
	default:
		return NULL;
	}
	numbering->is_32_bit = numbering == &arm || numbering == &x86_32;
	numbering->maps_through_memory = numbering == &s390x || numbering == &x86_32;
	return numbering;
}

const struct syscall_info *linux_syscall_to_print(enum trail_isa isa, uint32_t number)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	if (isa == TRAIL_ISA_X86_64)
		return linux_syscall(isa, number);

	pthread_mutex_lock(&lock);
	struct numbering *numbering = numbering_of(isa);
	if (numbering && !numbering->is_ready)
		prepare(numbering);
	pthread_mutex_unlock(&lock);
	if (!numbering)
		return NULL;
	if (number >= LINUX_COMMON_NUMBERS_START)
		return linux_syscall(TRAIL_ISA_X86_64, number);
	return numbering->calls[number].name ? &numbering->calls[number] : NULL;
}
