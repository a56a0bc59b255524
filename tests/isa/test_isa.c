/* Instruction text against objdump, and Linux's tables against the kernel's headers. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/array.h"
#include "isa/isa.h"
#include "isa/linux.h"
#include "support/oracle_pipe.h"

static struct isa_instruction disassemble(const char *hex, uint64_t address)
{
	uint8_t bytes[16];
	size_t size = 0;
	for (char *end; size < sizeof(bytes); hex = end) {
		bytes[size] = (uint8_t)strtoul(hex, &end, 16);
		if (end == hex)
			break;
		size++;
	}
	struct isa_instruction instruction;
	isa_disassemble(TRAIL_ISA_X86_64, bytes, size, address, &instruction);
	return instruction;
}

static bool is_compared(const char *mnemonic)
{
	static const char *const starts[] = {"j",   "set", "cmov", "call", "ret",  "push",
					     "pop", "add", "sub",  "lea",  "mov ", "test"};
	for (size_t i = 0; i < ARRAY_LENGTH(starts); i++) {
		if (strncmp(mnemonic, starts[i], strlen(starts[i])) == 0)
			return true;
	}
	return false;
}

static void mnemonics_and_targets_match_objdump(void **state)
{
	(void)state;
	FILE *objdump = oracle_start("objdump -dw -M intel /bin/sh");
	size_t compared = 0;
	size_t targets = 0;
	for (char *line; (line = oracle_line(objdump));) {
		uint64_t address = strtoull(strsep(&line, "\t"), NULL, 16);
		const char *hex = strsep(&line, "\t");
		if (!line || !is_compared(line))
			continue;
		struct isa_instruction ours = disassemble(hex, address);
		bool branches = line[0] == 'j' || strncmp(line, "call", 4) == 0;
		bool direct = branches && strchr(line, '<') && !strchr(line, '[');
		assert_int_equal(ours.target, direct ? strtoull(strchr(line, ' '), NULL, 16) : 0);
		ours.text[strcspn(ours.text, " ")] = '\0';
		assert_string_equal(ours.text, strsep(&line, " "));
		compared++;
		targets += direct;
	}
	oracle_finish(objdump);
	assert_true(compared > 5000 && targets > 1000);
}

static void operands_keep_their_size_and_address(void **state)
{
	(void)state;
	assert_string_equal(disassemble("db 6c 24 18", 0).text, "fld tbyte ptr [rsp+0x18]");
	assert_string_equal(disassemble("ff 25 10 00 00 00", 0x1000).text,
			    "jmp qword ptr [0x1016]");
	assert_string_equal(disassemble("0f 97 c0", 0).text, "seta al");
	assert_string_equal(disassemble("48 0f 4f c3", 0).text, "cmovg rax, rbx");
	assert_string_equal(disassemble("e3 00", 0).text, "jrcxz 0x2");
}

static void what_cannot_be_decoded_is_bytes(void **state)
{
	(void)state;
	assert_string_equal(disassemble("48 8b", 0).text, ".byte 0x48, 0x8b");
	uint8_t many[UINT8_MAX] = {0xc3};
	struct isa_instruction instruction;
	isa_disassemble(TRAIL_ISA_UNKNOWN, many, sizeof(many), 0, &instruction);
	assert_memory_equal(instruction.text, ".byte 0xc3, 0x00", 16);
	assert_true(strlen(instruction.text) < sizeof(instruction.text));
	assert_string_equal(isa_name((enum trail_isa)200), "unknown");
}

static void system_calls_match_the_kernel_headers(void **state)
{
	(void)state;
	FILE *macros = oracle_start("cc -E -dM -include asm/unistd_64.h -xc /dev/null | "
				    "sed -n 's/^#define __NR_//p'");
	const char *never_or_no_longer =
		"create_module get_kernel_syms query_module nfsservctl getpmsg putpmsg afs_syscall "
		"tuxcall security lookup_dcookie epoll_ctl_old epoll_wait_old vserver";
	size_t known = 0;
	for (char *line; (line = oracle_line(macros));) {
		const char *name = strsep(&line, " ");
		const struct syscall_info *info =
			linux_syscall(TRAIL_ISA_X86_64, (uint32_t)strtoul(line, NULL, 10));
		if (!info) {
			const char *listed = strstr(never_or_no_longer, name);
			if (!listed || (listed[strlen(name)] != ' ' && listed[strlen(name)]))
				fail_msg("%s is not in the table", name);
			continue;
		}
		assert_string_equal(info->name, name);
		assert_in_range(strlen(info->arguments), 0, 6);
		assert_int_equal(strspn(info->arguments, "ilxopsdg"), strlen(info->arguments));
		known++;
	}
	oracle_finish(macros);
	assert_true(known > 330);
	assert_null(linux_syscall(TRAIL_ISA_X86_64, UINT32_MAX));
	assert_null(linux_syscall(TRAIL_ISA_AARCH64, 1));
}

static void signals_and_errors_are_named(void **state)
{
	(void)state;
	for (int number = 1; number < 32; number++)
		assert_string_equal(linux_signal_name(number) + strlen("SIG"),
				    number == SIGIO ? "IO" : sigabbrev_np(number));
	assert_null(linux_signal_name(-1));
	assert_null(linux_signal_name(65));
	assert_string_equal(linux_result_error(-ENOENT), "ENOENT");
	assert_null(linux_result_error(ENOENT));
	assert_null(linux_result_error(INT64_MIN));
	assert_true(linux_signal_is_fault(SIGSEGV, SEGV_MAPERR));
	assert_false(linux_signal_is_fault(SIGSEGV, SI_USER));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(mnemonics_and_targets_match_objdump),
		cmocka_unit_test(operands_keep_their_size_and_address),
		cmocka_unit_test(what_cannot_be_decoded_is_bytes),
		cmocka_unit_test(system_calls_match_the_kernel_headers),
		cmocka_unit_test(signals_and_errors_are_named),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
