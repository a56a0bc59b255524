/* The order is that of GDB's built-in description for Linux, which a GDB without XML assumes. */
#include <string.h>

#include "gdb/registers.h"
#include "trail/bytes.h"

#define COMPONENT_AVX 0x4u
#define COMPONENTS_AVX_512 0xe0u
#define USER_CODE_SEGMENT 0x33
#define USER_STACK_SEGMENT 0x2b

enum {
	NUMBER_CS = TRAIL_EFLAGS + 1,
	NUMBER_SS,
	NUMBER_ST0 = NUMBER_CS + 6,
	NUMBER_FCTRL = NUMBER_ST0 + 8,
	NUMBER_FSTAT,
	NUMBER_FTAG,
	NUMBER_XMM0 = NUMBER_FCTRL + 8,
	NUMBER_MXCSR = NUMBER_XMM0 + 16,
	NUMBER_ORIG_RAX,
	NUMBER_FS_BASE,
	NUMBER_GS_BASE,
	NUMBER_YMM0H,
	NUMBER_XMM16 = NUMBER_YMM0H + 16,
	NUMBER_YMM16H = NUMBER_XMM16 + 16,
	NUMBER_K0 = NUMBER_YMM16H + 16,
	NUMBER_ZMM0H = NUMBER_K0 + 8,
};

enum {
	TAG_VALID,
	TAG_ZERO,
	TAG_SPECIAL,
	TAG_EMPTY,
};

// clang-format off
#define FLAG(name, bit) "<field name=\"" #name "\" start=\"" #bit "\" end=\"" #bit "\"/>\n"
#define VECTOR(type, count) "<vector id=\"" #type #count "\" type=\"" #type "\" count=\"" #count "\"/>\n"
#define VIEW(name, type) "<field name=\"" #name "\" type=\"" #type "\"/>\n"

#define EFLAGS_TYPE \
	"<flags id=\"i386_eflags\" size=\"4\">\n" \
	FLAG(CF, 0) FLAG(, 1) FLAG(PF, 2) FLAG(AF, 4) FLAG(ZF, 6) FLAG(SF, 7) FLAG(TF, 8) \
	FLAG(IF, 9) FLAG(DF, 10) FLAG(OF, 11) FLAG(NT, 14) FLAG(RF, 16) FLAG(VM, 17) FLAG(AC, 18) \
	FLAG(VIF, 19) FLAG(VIP, 20) FLAG(ID, 21) "</flags>\n"

#define MXCSR_TYPE \
	"<flags id=\"i386_mxcsr\" size=\"4\">\n" \
	FLAG(IE, 0) FLAG(DE, 1) FLAG(ZE, 2) FLAG(OE, 3) FLAG(UE, 4) FLAG(PE, 5) FLAG(DAZ, 6) \
	FLAG(IM, 7) FLAG(DM, 8) FLAG(ZM, 9) FLAG(OM, 10) FLAG(UM, 11) FLAG(PM, 12) FLAG(FZ, 15) \
	"</flags>\n"

#define XMM_TYPE \
	VECTOR(bfloat16, 8) VECTOR(ieee_half, 8) VECTOR(ieee_single, 4) VECTOR(ieee_double, 2) \
	VECTOR(int8, 16) VECTOR(int16, 8) VECTOR(int32, 4) VECTOR(int64, 2) \
	"<union id=\"vec128\">\n" \
	VIEW(v8_bfloat16, bfloat168) VIEW(v8_half, ieee_half8) VIEW(v4_float, ieee_single4) \
	VIEW(v2_double, ieee_double2) VIEW(v16_int8, int816) VIEW(v8_int16, int168) \
	VIEW(v4_int32, int324) VIEW(v2_int64, int642) VIEW(uint128, uint128) "</union>\n"

#define ONE(register_name, register_bits, register_type) \
	{.name = #register_name, .bits = (register_bits), .type = #register_type}
#define X87_WORD(register_name) {.name = #register_name, .bits = 32, .group = "float"}

static const struct register_spec core_registers[] = {
	ONE(rax, 64, int64), ONE(rbx, 64, int64), ONE(rcx, 64, int64), ONE(rdx, 64, int64),
	ONE(rsi, 64, int64), ONE(rdi, 64, int64), ONE(rbp, 64, data_ptr), ONE(rsp, 64, data_ptr),
	{"r", 64, "int64", .count = 8, .first = 8},
	ONE(rip, 64, code_ptr), ONE(eflags, 32, i386_eflags),
	ONE(cs, 32, int32), ONE(ss, 32, int32), ONE(ds, 32, int32), ONE(es, 32, int32),
	ONE(fs, 32, int32), ONE(gs, 32, int32),
	{"st", 80, "i387_ext", .count = 8},
	X87_WORD(fctrl), X87_WORD(fstat), X87_WORD(ftag), X87_WORD(fiseg), X87_WORD(fioff),
	X87_WORD(foseg), X87_WORD(fooff), X87_WORD(fop),
	{0},
};

static const struct register_spec sse_registers[] = {
	{"xmm", 128, "vec128", .count = 16}, {"mxcsr", 32, "i386_mxcsr", .group = "vector"}, {0},
};
static const struct register_spec linux_registers[] = {{"orig_rax", 64, .group = "system"}, {0}};
static const struct register_spec bases[] = {ONE(fs_base, 64, int), ONE(gs_base, 64, int), {0}};
static const struct register_spec avx_registers[] = {
	{"ymm", 128, "uint128", .count = 16, .suffix = "h"}, {0},
};
static const struct register_spec avx_512_registers[] = {
	{"xmm", 128, "vec128", .count = 16, .first = 16},
	{"ymm", 128, "uint128", .count = 16, .first = 16, .suffix = "h"},
	{"k", 64, "uint64", .count = 8},
	{"zmm", 256, "uint1282", .count = 32, .suffix = "h"},
	{0},
};
// clang-format on

struct trail_error *register_layout_x86_64(uint64_t components, struct register_layout *out)
{
	bool has_avx_512 = (components & COMPONENTS_AVX_512) == COMPONENTS_AVX_512;
	const struct register_feature features[] = {
		{"org.gnu.gdb.i386.core", EFLAGS_TYPE, core_registers},
		{"org.gnu.gdb.i386.sse", XMM_TYPE MXCSR_TYPE, sse_registers},
		{"org.gnu.gdb.i386.linux", NULL, linux_registers},
		{"org.gnu.gdb.i386.segments", NULL, bases},
		{components & COMPONENT_AVX ? "org.gnu.gdb.i386.avx" : NULL, NULL, avx_registers},
		{has_avx_512 ? "org.gnu.gdb.i386.avx512" : NULL, XMM_TYPE VECTOR(uint128, 2),
		 avx_512_registers},
		{0},
	};
	return register_layout_build(
		&(struct register_description){TRAIL_ISA_X86_64, "i386:x86-64", "GNU/Linux", false,
					       "rip", "rsp", "rbp", "gs_base", features},
		out);
}

/* Where a register's bytes lie in `struct trail_registers`. The size is 0 if they don't. */
struct home {
	size_t offset;
	size_t size;
};

#define HOME(member) \
	((struct home){offsetof(struct trail_registers, member), \
		       sizeof(((struct trail_registers *)0)->member)})

static struct home vector_home(size_t vector, size_t offset, size_t size)
{
	return (struct home){HOME(vectors[vector]).offset + offset, size};
}

static struct home home_of(size_t number)
{
	if (number >= NUMBER_ZMM0H)
		return vector_home(number - NUMBER_ZMM0H, 32, 32);
	if (number >= NUMBER_K0)
		return HOME(masks[number - NUMBER_K0]);
	if (number >= NUMBER_YMM16H)
		return vector_home(16 + number - NUMBER_YMM16H, 16, 16);
	if (number >= NUMBER_XMM16)
		return vector_home(16 + number - NUMBER_XMM16, 0, 16);
	if (number >= NUMBER_YMM0H)
		return vector_home(number - NUMBER_YMM0H, 16, 16);
	if (number >= NUMBER_FS_BASE)
		return HOME(general[TRAIL_FS_BASE + number - NUMBER_FS_BASE]);
	if (number == NUMBER_MXCSR)
		return HOME(mxcsr);
	if (number >= NUMBER_XMM0 && number < NUMBER_MXCSR)
		return vector_home(number - NUMBER_XMM0, 0, 16);
	if (number == NUMBER_FCTRL || number == NUMBER_FSTAT)
		return number == NUMBER_FCTRL ? HOME(x87_control) : HOME(x87_status);
	if (number >= NUMBER_ST0 && number < NUMBER_FCTRL)
		return HOME(x87[number - NUMBER_ST0]);
	if (number == TRAIL_EFLAGS)
		return (struct home){HOME(general[TRAIL_EFLAGS]).offset, 4};
	return number < TRAIL_EFLAGS ? HOME(general[number]) : (struct home){0};
}

static unsigned tag_of(const uint8_t value[10])
{
	uint64_t exponent = load_le(value + 8, 2) & 0x7fff;
	uint64_t significand = load_le(value, 8);
	if (!exponent && !significand)
		return TAG_ZERO;
	return exponent && exponent != 0x7fff && significand >> 63 ? TAG_VALID : TAG_SPECIAL;
}

/* fxsave keeps only whether each physical register is in use. */
static uint64_t full_tags(const struct trail_registers *from)
{
	unsigned top = from->x87_status >> 11 & 7;
	uint64_t tags = 0;
	for (unsigned i = 0; i < 8; i++)
		tags |= (from->x87_tags >> i & 1 ? tag_of(from->x87[(i - top) & 7]) : TAG_EMPTY)
			<< (2 * i);
	return tags;
}

void registers_from_x86_64(const struct register_layout *layout, const struct trail_registers *from,
			   struct register_values *out)
{
	for (size_t i = 0; i < layout->count; i++) {
		struct home home = home_of(i);
		register_set(layout, out, i, 0);
		memcpy(out->bytes + layout->slots[i].offset, (const char *)from + home.offset,
		       home.size);
	}
	register_set(layout, out, NUMBER_CS, USER_CODE_SEGMENT);
	register_set(layout, out, NUMBER_SS, USER_STACK_SEGMENT);
	register_set(layout, out, NUMBER_FTAG, full_tags(from));
	register_set(layout, out, NUMBER_ORIG_RAX, UINT64_MAX);
	/* Where the last x87 instruction was is not kept. */
	for (size_t i = NUMBER_FTAG + 1; i < NUMBER_XMM0; i++)
		out->is_known[i] = false;
}

void registers_to_x86_64(const struct register_layout *layout, const struct register_values *values,
			 struct trail_registers *out)
{
	for (size_t i = 0; i < layout->count; i++) {
		struct home home = home_of(i);
		if (values->is_known[i])
			memcpy((char *)out + home.offset, values->bytes + layout->slots[i].offset,
			       home.size);
	}
	if (!values->is_known[NUMBER_FTAG])
		return;
	uint64_t tags = register_get(layout, values, NUMBER_FTAG);
	out->x87_tags = 0;
	for (unsigned i = 0; i < 8; i++)
		out->x87_tags |= (uint8_t)(((tags >> (2 * i) & 3) != TAG_EMPTY) << i);
}
