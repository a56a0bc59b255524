#include "engine/processor.h"

#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>

#define LEAF_XSAVE 0xd

void processor_describe(struct processor *out)
{
	uint32_t *words = out->features;
	unsigned a = 0, b = 0, c = 0, d = 0;
	*out = (struct processor){0};
	const char *tune = getenv("BACKTRAIL_TUNE");
	out->is_like_amd = tune ? strcmp(tune, "amd") == 0 : __builtin_cpu_is("amd");
	__get_cpuid(1, &a, &b, &words[FEATURES_1_ECX], &d);
	__get_cpuid_count(7, 0, &a, &words[FEATURES_7_EBX], &words[FEATURES_7_ECX],
			  &words[FEATURES_7_EDX]);
	__get_cpuid_count(7, 1, &words[FEATURES_7_1_EAX], &b, &c, &d);
	__get_cpuid(0x80000001, &a, &b, &words[FEATURES_EXTENDED_ECX], &d);
	if (!(words[FEATURES_1_ECX] & bit_OSXSAVE))
		return;
	__asm__ volatile("xgetbv" : "=a"(words[FEATURES_XCR0]), "=d"(d) : "c"(0));
	out->components = words[FEATURES_XCR0] & STATE_COMPONENT_MASK;
	for (unsigned i = 2; i < STATE_COMPONENTS; i++) {
		if (words[FEATURES_XCR0] >> i & 1)
			__get_cpuid_count(LEAF_XSAVE, i, &out->sizes[i], &out->offsets[i], &c, &d);
	}
}
#else
void processor_describe(struct processor *out)
{
	*out = (struct processor){0};
}
#endif

/* Those that add instructions which replay runs. The names are /proc/cpuinfo's. */
static const struct {
	uint8_t word;
	uint8_t bit;
	const char *name;
} known[] = {
	{FEATURES_1_ECX, 0, "pni"},
	{FEATURES_1_ECX, 1, "pclmulqdq"},
	{FEATURES_1_ECX, 9, "ssse3"},
	{FEATURES_1_ECX, 12, "fma"},
	{FEATURES_1_ECX, 13, "cx16"},
	{FEATURES_1_ECX, 19, "sse4_1"},
	{FEATURES_1_ECX, 20, "sse4_2"},
	{FEATURES_1_ECX, 22, "movbe"},
	{FEATURES_1_ECX, 23, "popcnt"},
	{FEATURES_1_ECX, 25, "aes"},
	{FEATURES_1_ECX, 27, "xsave"},
	{FEATURES_1_ECX, 28, "avx"},
	{FEATURES_1_ECX, 29, "f16c"},
	{FEATURES_7_EBX, 3, "bmi1"},
	{FEATURES_7_EBX, 5, "avx2"},
	{FEATURES_7_EBX, 8, "bmi2"},
	{FEATURES_7_EBX, 16, "avx512f"},
	{FEATURES_7_EBX, 17, "avx512dq"},
	{FEATURES_7_EBX, 19, "adx"},
	{FEATURES_7_EBX, 21, "avx512ifma"},
	{FEATURES_7_EBX, 28, "avx512cd"},
	{FEATURES_7_EBX, 29, "sha_ni"},
	{FEATURES_7_EBX, 30, "avx512bw"},
	{FEATURES_7_EBX, 31, "avx512vl"},
	{FEATURES_7_ECX, 1, "avx512vbmi"},
	{FEATURES_7_ECX, 6, "avx512_vbmi2"},
	{FEATURES_7_ECX, 8, "gfni"},
	{FEATURES_7_ECX, 9, "vaes"},
	{FEATURES_7_ECX, 10, "vpclmulqdq"},
	{FEATURES_7_ECX, 11, "avx512_vnni"},
	{FEATURES_7_ECX, 12, "avx512_bitalg"},
	{FEATURES_7_ECX, 14, "avx512_vpopcntdq"},
	{FEATURES_7_EDX, 23, "avx512_fp16"},
	{FEATURES_7_1_EAX, 4, "avx_vnni"},
	{FEATURES_7_1_EAX, 5, "avx512_bf16"},
	{FEATURES_EXTENDED_ECX, 5, "abm"},
	{FEATURES_EXTENDED_ECX, 6, "sse4a"},
	{FEATURES_7_ECX, 4, "ospke"},
	{FEATURES_7_EBX, 11, "rtm"},
};

const char *processor_lacks(const uint32_t present[FEATURE_WORDS],
			    const uint32_t needed[FEATURE_WORDS])
{
	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++) {
		if ((needed[known[i].word] & ~present[known[i].word]) >> known[i].bit & 1)
			return known[i].name;
	}
	return NULL;
}
