#include "base/array.h"
#include "isa/isa.h"

static const char *const x86_64[] = {
	"rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "r8",
	"r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip", "eflags",
};
static const char *const x86_32[] = {
	"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip", "eflags",
};
static const char *const arm[] = {
	"r0", "r1",  "r2",  "r3",  "r4", "r5", "r6", "r7",   "r8",
	"r9", "r10", "r11", "r12", "sp", "lr", "pc", "cpsr",
};
static const char *const aarch64[] = {
	"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",	 "x7",	"x8",  "x9",   "x10", "x11",
	"x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",  "x22", "x23",
	"x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",	"pc",  "cpsr",
};
static const char *const riscv64[] = {
	"zero", "ra", "sp", "gp", "tp",	 "t0",	"t1", "t2", "fp", "s1", "a0",
	"a1",	"a2", "a3", "a4", "a5",	 "a6",	"a7", "s2", "s3", "s4", "s5",
	"s6",	"s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6", "pc",
};
static const char *const ppc64[] = {
	"r0",  "r1",  "r2",  "r3",  "r4",  "r5",  "r6",	 "r7",	"r8",  "r9",  "r10", "r11", "r12",
	"r13", "r14", "r15", "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25",
	"r26", "r27", "r28", "r29", "r30", "r31", "pc",	 "msr", "cr",  "lr",  "ctr", "xer",
};
static const char *const s390x[] = {
	"pswm", "pswa", "r0", "r1",  "r2",  "r3",  "r4",  "r5",	 "r6",
	"r7",	"r8",	"r9", "r10", "r11", "r12", "r13", "r14", "r15",
};

static const struct {
	const char *const *names;
	size_t count;
	size_t pc;
} files[] = {
	[TRAIL_ISA_X86_64] = {x86_64, ARRAY_LENGTH(x86_64), 16},
	[TRAIL_ISA_X86_32] = {x86_32, ARRAY_LENGTH(x86_32), 8},
	[TRAIL_ISA_ARM] = {arm, ARRAY_LENGTH(arm), 15},
	[TRAIL_ISA_THUMB] = {arm, ARRAY_LENGTH(arm), 15},
	[TRAIL_ISA_AARCH64] = {aarch64, ARRAY_LENGTH(aarch64), 32},
	[TRAIL_ISA_RISCV64] = {riscv64, ARRAY_LENGTH(riscv64), 32},
	[TRAIL_ISA_PPC64] = {ppc64, ARRAY_LENGTH(ppc64), 32},
	[TRAIL_ISA_PPC64LE] = {ppc64, ARRAY_LENGTH(ppc64), 32},
	[TRAIL_ISA_S390X] = {s390x, ARRAY_LENGTH(s390x), 1},
};

const char *isa_register_name(enum trail_isa isa, size_t index)
{
	bool is_known = (size_t)isa < ARRAY_LENGTH(files) && index < files[isa].count;
	return is_known ? files[isa].names[index] : NULL;
}

size_t isa_pc_register(enum trail_isa isa)
{
	return (size_t)isa < ARRAY_LENGTH(files) ? files[isa].pc : 0;
}
