/* Each description has what GDB insists on for that ISA, and the floating-point registers, without
 * which it refuses a hard-float RISC-V program and misplaces return values elsewhere. */
#include "gdb/register_isas.h"

#include "base/array.h"
#include "isa/isa.h"

#define SPECS(...) ((const struct register_spec[]){__VA_ARGS__, {0}})
#define FEATURES(...) ((const struct register_feature[]){__VA_ARGS__, {0}})

#define ONE(name_, bits_) \
	{ \
		.name = (name_), .bits = (bits_) \
	}
#define TYPED(name_, bits_, type_) \
	{ \
		.name = (name_), .bits = (bits_), .type = (type_) \
	}
#define ROW(name_, bits_, first_, count_) \
	{ \
		.name = (name_), .bits = (bits_), .first = (first_), .count = (count_) \
	}
#define FLOATS(name_, bits_, type_, count_) \
	{ \
		.name = (name_), .bits = (bits_), .type = (type_), .group = "float", \
		.count = (count_) \
	}
#define FLOAT_STATUS(name_) \
	{ \
		.name = (name_), .bits = 32, .group = "float" \
	}

static const struct register_feature *const x86_32 = FEATURES(
	{"org.gnu.gdb.i386.core", NULL,
	 SPECS(ONE("eax", 32), ONE("ecx", 32), ONE("edx", 32), ONE("ebx", 32),
	       TYPED("esp", 32, "data_ptr"), TYPED("ebp", 32, "data_ptr"), ONE("esi", 32),
	       ONE("edi", 32), TYPED("eip", 32, "code_ptr"), ONE("eflags", 32), ONE("cs", 32),
	       ONE("ss", 32), ONE("ds", 32), ONE("es", 32), ONE("fs", 32), ONE("gs", 32),
	       FLOATS("st", 80, "i387_ext", 8), FLOAT_STATUS("fctrl"), FLOAT_STATUS("fstat"),
	       FLOAT_STATUS("ftag"), FLOAT_STATUS("fiseg"), FLOAT_STATUS("fioff"),
	       FLOAT_STATUS("foseg"), FLOAT_STATUS("fooff"), FLOAT_STATUS("fop"))},
	{"org.gnu.gdb.i386.sse", NULL,
	 SPECS({.name = "xmm", .bits = 128, .type = "uint128", .count = 8}, ONE("mxcsr", 32))},
	{"org.gnu.gdb.i386.linux", NULL,
	 SPECS({.name = "orig_eax", .bits = 32, .group = "system"})});

static const struct register_feature *const arm =
	FEATURES({"org.gnu.gdb.arm.core", NULL,
		  SPECS(ROW("r", 32, 0, 13), TYPED("sp", 32, "data_ptr"), ONE("lr", 32),
			TYPED("pc", 32, "code_ptr"), ONE("cpsr", 32))},
		 {"org.gnu.gdb.arm.vfp", NULL,
		  SPECS(FLOATS("d", 64, "ieee_double", 32), FLOAT_STATUS("fpscr"))});

static const struct register_feature *const aarch64 = FEATURES(
	{"org.gnu.gdb.aarch64.core", NULL,
	 SPECS(ROW("x", 64, 0, 31), TYPED("sp", 64, "data_ptr"), TYPED("pc", 64, "code_ptr"),
	       ONE("cpsr", 32))},
	{"org.gnu.gdb.aarch64.fpu", NULL,
	 SPECS(FLOATS("v", 128, "uint128", 32), FLOAT_STATUS("fpsr"), FLOAT_STATUS("fpcr"))});

static const struct register_feature *const riscv64 = FEATURES(
	{"org.gnu.gdb.riscv.cpu", NULL,
	 SPECS(ONE("zero", 64), TYPED("ra", 64, "code_ptr"), TYPED("sp", 64, "data_ptr"),
	       TYPED("gp", 64, "data_ptr"), TYPED("tp", 64, "data_ptr"), ROW("t", 64, 0, 3),
	       TYPED("fp", 64, "data_ptr"), ONE("s1", 64), ROW("a", 64, 0, 8), ROW("s", 64, 2, 10),
	       ROW("t", 64, 3, 4), TYPED("pc", 64, "code_ptr"))},
	{"org.gnu.gdb.riscv.fpu", NULL,
	 SPECS(FLOATS("f", 64, "ieee_double", 32), FLOAT_STATUS("fflags"), FLOAT_STATUS("frm"),
	       FLOAT_STATUS("fcsr"))});

static const struct register_feature *const ppc64 = FEATURES(
	{"org.gnu.gdb.power.core", NULL,
	 SPECS(ROW("r", 64, 0, 32), TYPED("pc", 64, "code_ptr"), ONE("msr", 64), ONE("cr", 32),
	       TYPED("lr", 64, "code_ptr"), ONE("ctr", 64), ONE("xer", 32))},
	{"org.gnu.gdb.power.fpu", NULL,
	 SPECS(FLOATS("f", 64, "ieee_double", 32), FLOAT_STATUS("fpscr"))});

static const struct register_feature *const s390x =
	FEATURES({"org.gnu.gdb.s390.core", NULL,
		  SPECS(ONE("pswm", 64), ONE("pswa", 64), ROW("r", 64, 0, 16))},
		 {"org.gnu.gdb.s390.acr", NULL, SPECS(ROW("acr", 32, 0, 16))},
		 {"org.gnu.gdb.s390.fpr", NULL,
		  SPECS(FLOAT_STATUS("fpc"), FLOATS("f", 64, "ieee_double", 16))});

struct trail_error *register_layout_for(enum trail_isa isa, struct register_layout *out)
{
	const char *const os = "GNU/Linux";
	const struct register_description descriptions[] = {
		{TRAIL_ISA_X86_32, "i386", os, false, "eip", "esp", "ebp", NULL, x86_32},
		{TRAIL_ISA_ARM, "arm", os, false, "pc", "sp", "r11", "pc", arm},
		{TRAIL_ISA_AARCH64, "aarch64", os, false, "pc", "sp", "x29", NULL, aarch64},
		{TRAIL_ISA_RISCV64, "riscv:rv64", os, false, "pc", "sp", "fp", "pc", riscv64},
		{TRAIL_ISA_PPC64, "powerpc:common64", os, true, "pc", "r1", "r31", NULL, ppc64},
		{TRAIL_ISA_PPC64LE, "powerpc:common64", os, false, "pc", "r1", "r31", NULL, ppc64},
		{TRAIL_ISA_S390X, "s390:64-bit", os, true, "pswa", "r15", "r11", NULL, s390x},
	};
	if (isa == TRAIL_ISA_X86_64)
		return register_layout_x86_64(0, out);
	for (size_t i = 0; i < ARRAY_LENGTH(descriptions); i++)
		if (descriptions[i].isa == (isa == TRAIL_ISA_THUMB ? TRAIL_ISA_ARM : isa))
			return register_layout_build(&descriptions[i], out);
	return error_new(TRAIL_ERROR_UNSUPPORTED, "GDB can't be told about code of the ISA \"%s\"",
			 isa_name(isa));
}

size_t register_layout_address_size(const struct register_layout *layout)
{
	return layout->slots[layout->pc].size;
}
