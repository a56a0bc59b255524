#include "base/array.h"
#include "isa/isa.h"

#define EIGHT(p, a, b, c, d, e, f, g, h) p #a, p #b, p #c, p #d, p #e, p #f, p #g, p #h
#define FIRST_16(p) EIGHT(p, 0, 1, 2, 3, 4, 5, 6, 7), EIGHT(p, 8, 9, 10, 11, 12, 13, 14, 15)
#define FIRST_31(p) \
	FIRST_16(p), EIGHT(p, 16, 17, 18, 19, 20, 21, 22, 23), p "24", p "25", p "26", p "27", \
		p "28", p "29", p "30"

static const char *const x86_64[] = {
	"rax", "rbx",	 "rcx",
	"rdx", "rsi",	 "rdi",
	"rbp", "rsp",	 EIGHT("r", 8, 9, 10, 11, 12, 13, 14, 15),
	"rip", "eflags",
};
static const char *const x86_32[] = {
	"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip", "eflags",
};
static const char *const arm[] = {
	EIGHT("r", 0, 1, 2, 3, 4, 5, 6, 7),
	"r8",
	"r9",
	"r10",
	"r11",
	"r12",
	"sp",
	"lr",
	"pc",
	"cpsr",
};
static const char *const aarch64[] = {FIRST_31("x"), "sp", "pc", "cpsr"};
static const char *const riscv64[] = {
	"zero",
	"ra",
	"sp",
	"gp",
	"tp",
	"t0",
	"t1",
	"t2",
	"fp",
	"s1",
	EIGHT("a", 0, 1, 2, 3, 4, 5, 6, 7),
	EIGHT("s", 2, 3, 4, 5, 6, 7, 8, 9),
	"s10",
	"s11",
	"t3",
	"t4",
	"t5",
	"t6",
	"pc",
};
static const char *const ppc64[] = {FIRST_31("r"), "r31", "pc", "msr", "cr", "lr", "ctr", "xer"};
static const char *const s390x[] = {"pswm", "pswa", FIRST_16("r")};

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
