#include "qemu/vm_command.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define PREFIX "qemu-system-"

static struct trail_error *read_isa(const char *program, enum trail_isa *out)
{
	static const struct {
		const char *name;
		enum trail_isa isa;
	} targets[] = {{"arm", TRAIL_ISA_ARM},
		       {"aarch64", TRAIL_ISA_AARCH64},
		       {"riscv64", TRAIL_ISA_RISCV64},
		       {"x86_64", TRAIL_ISA_X86_64}};
	const char *target = strstr(text_base_name(program), PREFIX);
	for (size_t i = 0; target && i < ARRAY_LENGTH(targets); i++) {
		if (!strncmp(target + strlen(PREFIX), targets[i].name, strlen(targets[i].name))) {
			*out = targets[i].isa;
			return NULL;
		}
	}
	return error_new(TRAIL_ERROR_ARGUMENT,
			 "%s is not qemu-system-arm, -aarch64, -riscv64 or -x86_64%s", program,
			 target ? "" : "; to trace one program, use `backtrail record`");
}

static bool uses_kvm(const char *option, const char *value)
{
	if (!strcmp(option, "accel"))
		return !strncmp(value, "kvm", 3) || strstr(value, "accel=kvm");
	if (!strcmp(option, "M") || !strcmp(option, "machine"))
		return strstr(value, "accel=kvm");
	return !strcmp(option, "enable-kvm");
}

struct trail_error *vm_command_read(char *const *words, struct vm_command *out)
{
	struct vm_command command = {0};
	struct trail_error *err = read_isa(words[0], &command.isa);
	if (err)
		return err;
	for (char *const *word = words + 1; *word; word++) {
		if (**word != '-')
			continue;
		const char *option = *word + ((*word)[1] == '-' ? 2 : 1);
		if (uses_kvm(option, word[1] ? word[1] : ""))
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "under KVM, QEMU does not see the guest's instructions; "
					 "use -accel tcg");
		if (!strcmp(option, "daemonize"))
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "-daemonize would leave the recorder behind; put "
					 "`backtrail vm` itself in the background");
		command.has_stub |= !strcmp(option, "s") || !strcmp(option, "gdb");
		command.starts_stopped |= !strcmp(option, "S");
		if (!strcmp(option, "kernel"))
			command.kernel = word[1];
		/* The guest's own options are not QEMU's. */
		if (!strcmp(option, "append") && word[1])
			word++;
	}
	*out = command;
	return NULL;
}
