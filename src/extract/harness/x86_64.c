#include <asm/prctl.h>
#include <asm/unistd.h>
#include <backtrail/replay.h>
#include <cpuid.h>
#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/ucontext.h>

#include "extract/harness/target.h"

#define SIGNAL_TRAP 5
#define INT3 0xcc
/* SA_SIGINFO, SA_RESTORER and SA_ONSTACK. */
#define HANDLER_FLAGS 0x0c000004
#define XSAVE_HEADER_AT 512
#define OTHER(member) \
	(offsetof(struct trail_registers, member) - offsetof(struct trail_registers, vectors))

__asm__(".pushsection .text\n"
	".globl _start, target_trap, target_call\n"
	"_start: mov %rsp, %rdi; lea stack_top(%rip), %rsp; call harness_main\n"
	"target_trap: int3; ret\n"
	"target_call: mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx\n"
	"mov %r8, %r10; mov %r9, %r8; mov 8(%rsp), %r9; syscall; ret\n"
	"return_from_handler: mov $15, %eax; syscall\n"
	".section .bss; .balign 16; .skip 32768; stack_top:\n"
	".popsection");

void return_from_handler(void);

/* Where some vector registers lie in an XSAVE component, and in the payload. */
struct bank {
	const char *name;
	uint8_t component;
	uint8_t count;
	uint8_t size;
	uint8_t stride; /* in the payload */
	uint16_t at;
};

static const struct bank banks[] = {
	{"xmm0-15", 1, 16, 16, 64, 0},	    {"ymm0-15", 2, 16, 16, 64, 16},
	{"k0-7", 5, 8, 8, 8, OTHER(masks)}, {"zmm0-15", 6, 16, 32, 64, 32},
	{"zmm16-31", 7, 16, 64, 64, 1024},
};

#define BANK_COUNT (sizeof(banks) / sizeof(*banks))

static const uint8_t places[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
				 REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
				 REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_EFL};

static uint32_t offsets[BANK_COUNT] = {offsetof(struct _libc_fpstate, _xmm)}; /* 0 if absent */
static bool has_xsave;

bool target_catch(int number, target_handler *handler)
{
	uint64_t action[] = {(uint64_t)handler, HANDLER_FLAGS, (uint64_t)return_from_handler,
			     UINT64_MAX};
	return target_call(__NR_rt_sigaction, number, (long)action, 0, 8, 0, 0) == 0;
}

static const uint8_t *bank_byte(const struct bank *bank, const struct payload_registers *registers,
				size_t index)
{
	return registers->others + bank->at + index / bank->size * bank->stride +
	       index % bank->size;
}

static bool is_in_use(const struct bank *bank, const struct payload_registers *registers)
{
	uint8_t any = 0;
	for (size_t i = 0; i < (size_t)bank->count * bank->size; i++)
		any |= *bank_byte(bank, registers, i);
	return any;
}

/* A region that leaves its path must not make system calls. Without SPEC_ALLOW, older kernels would
 * turn on a mitigation that slows it. */
static void forbid_calls(void)
{
	extern const char own_start[] __asm__("__ehdr_start"), own_end[] __asm__("etext");
	const uint32_t at = offsetof(struct seccomp_data, instruction_pointer);
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, at + 4),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, at),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, (uint32_t)(uintptr_t)own_start, 0, 2),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)(uintptr_t)own_end, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
	};
	struct sock_fprog program = {sizeof(filter) / sizeof(*filter), filter};
	target_call(__NR_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0);
	target_call(__NR_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		    (long)&program, 0, 0, 0);
}

const char *target_prepare(const struct payload_registers *initial)
{
	uint32_t enabled = 0, eax, ebx, ecx, edx;
	__cpuid(1, eax, ebx, ecx, edx);
	has_xsave = ecx & bit_OSXSAVE;
	if (has_xsave)
		__asm__ volatile("xgetbv" : "=a"(enabled), "=d"(edx) : "c"(0));
	for (size_t i = 1; i < BANK_COUNT; i++) {
		if (enabled >> banks[i].component & 1)
			__cpuid_count(0xd, banks[i].component, eax, offsets[i], ecx, edx);
		else if (is_in_use(&banks[i], initial))
			return "the region uses AVX or AVX-512 registers, which this processor "
			       "lacks";
	}
	forbid_calls();
	return NULL;
}

uint64_t target_cycles(void)
{
	uint32_t low, high;
	__asm__ volatile("lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
	return (uint64_t)high << 32 | low;
}

size_t target_set_trap(uint8_t *instruction, uint8_t kept[TARGET_TRAP_BYTES_MAX])
{
	*kept = *instruction;
	*instruction = INT3;
	return 1;
}

void target_code_changed(const uint8_t *start, size_t size)
{
	(void)start;
	(void)size;
}

uint64_t target_stopped_at(const void *context, int number)
{
	return (uint64_t)((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] -
	       (number == SIGNAL_TRAP);
}

void target_set_pc(void *context, uint64_t pc)
{
	target_set_register(context, TRAIL_RIP, pc);
}

void target_set_register(void *context, uint64_t number, uint64_t value)
{
	if (number < sizeof(places))
		((ucontext_t *)context)->uc_mcontext.gregs[places[number]] = (greg_t)value;
	else
		target_call(__NR_arch_prctl, number == TRAIL_FS_BASE ? ARCH_SET_FS : ARCH_SET_GS,
			    (long)value, 0, 0, 0, 0);
}

static uint32_t other_number(const struct payload_registers *registers, size_t at)
{
	uint32_t value;
	__builtin_memcpy(&value, registers->others + at, sizeof(value));
	return value;
}

static void load_x87(struct _libc_fpstate *area, const struct payload_registers *registers)
{
	const size_t size = sizeof(((struct trail_registers *)NULL)->x87[0]);
	area->cwd = (uint16_t)other_number(registers, OTHER(x87_control));
	area->swd = (uint16_t)other_number(registers, OTHER(x87_status));
	area->ftw = registers->others[OTHER(x87_tags)];
	area->mxcsr = other_number(registers, OTHER(mxcsr));
	for (size_t i = 0; i < 8 * size; i++)
		((uint8_t *)&area->_st[i / size])[i % size] = registers->others[OTHER(x87) + i];
}

/* A bank of zeros is marked unused, as it most likely was: SSE code is slower otherwise. */
void target_load(void *context, const struct payload_registers *registers)
{
	uint8_t *area = (uint8_t *)((ucontext_t *)context)->uc_mcontext.fpregs;
	for (unsigned i = 0; i < TRAIL_REGISTER_COUNT; i++)
		target_set_register(context, i, registers->general[i]);
	load_x87((struct _libc_fpstate *)area, registers);
	uint8_t in_use = 3;
	for (size_t i = 0; i < BANK_COUNT; i++) {
		const struct bank *bank = &banks[i];
		for (size_t at = 0; offsets[i] && at < (size_t)bank->count * bank->size; at++)
			area[offsets[i] + at] = *bank_byte(bank, registers, at);
		in_use |= (uint8_t)(is_in_use(bank, registers) << bank->component);
	}
	if (has_xsave)
		area[XSAVE_HEADER_AT] = in_use;
}

/* Not the flags, some of which are undefined, and differ between processors. */
const char *target_compare(const void *context, const struct payload_registers *registers)
{
	static const char names[][4] = {"rax", "rbx", "rcx", "rdx", "rsi", "rdi",
					"rbp", "rsp", "r8",  "r9",  "r10", "r11",
					"r12", "r13", "r14", "r15", "rip"};
	const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;
	const uint8_t *area = (const uint8_t *)machine->fpregs;
	for (unsigned i = 0; i <= TRAIL_RIP; i++) {
		if ((uint64_t)machine->gregs[places[i]] != registers->general[i])
			return names[i];
	}
	for (size_t i = 0; i < BANK_COUNT; i++) {
		const struct bank *bank = &banks[i];
		bool is_saved =
			offsets[i] && (!has_xsave || area[XSAVE_HEADER_AT] >> bank->component & 1);
		for (size_t at = 0; at < (size_t)bank->count * bank->size; at++) {
			if ((is_saved ? area[offsets[i] + at] : 0) !=
			    *bank_byte(bank, registers, at))
				return bank->name;
		}
	}
	for (size_t i = 0; registers->others[OTHER(x87_tags)] && i < 10; i++) {
		if (((const uint8_t *)machine->fpregs->_st)[i] != registers->others[OTHER(x87) + i])
			return "st0";
	}
	return NULL;
}
