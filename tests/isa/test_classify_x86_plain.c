/* The classifier for hosts without Zydis, against Zydis. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "isa/classifiers.h"
#include "support/oracle_pipe.h"

#define ADDRESS 0x401000
#define SAMPLES 400000

static void make_bytes(unsigned *seed, uint8_t bytes[ISA_INSTRUCTION_BYTES_MAX])
{
	static const char *const starts[] = {
		"",
		"",
		"\x0f",
		"\x0f\x38",
		"\x0f\x3a",
		"\xc5",
		"\xc4\xe1",
		"\xc4\xe2",
		"\xc4\xe3",
		"\x62\xf1\x7d",
		"\x62\xf2\x7d",
		"\x62\xf3\x7d",
		"\x62\xf5\x7c",
		"\x8f\xe8",
		"\x8f\xea",
	};
	static const uint8_t prefixes[] = {0x66, 0x67, 0xf2, 0xf3, 0x48, 0x41, 0x64, 0xf0};
	size_t at = 0;
	for (size_t i = 0; i < ISA_INSTRUCTION_BYTES_MAX; i++)
		bytes[i] = (uint8_t)(rand_r(seed) >> 4);
	while (at < 4 && rand_r(seed) % 3 == 0)
		bytes[at++] = prefixes[(size_t)rand_r(seed) % ARRAY_LENGTH(prefixes)];
	for (const char *start = starts[(size_t)rand_r(seed) % ARRAY_LENGTH(starts)]; *start;)
		bytes[at++] = (uint8_t)*start++;
}

/* Zydis knows that coprocessor's jumps on masks, which have a VEX prefix. */
static bool is_for_knights_corner(const struct isa_class *full, const uint8_t *bytes)
{
	return full->ending == TRAIL_ENDING_BRANCH &&
	       (bytes[strspn((const char *)bytes, "\x64\x67")] & 0xfe) == 0xc4;
}

static bool agree(const struct isa_class *plain, const struct isa_class *full)
{
	return plain->length == full->length && plain->ending == full->ending &&
	       plain->target == full->target && plain->conditional == full->conditional &&
	       plain->repeats == full->repeats && plain->can_fault >= full->can_fault &&
	       plain->returns_from_exception == full->returns_from_exception;
}

static void agrees_on_every_instruction(void **state)
{
	(void)state;
	unsigned seed = 1, instructions = 0, wrong = 0;
	for (unsigned i = 0; i < SAMPLES; i++) {
		uint8_t bytes[ISA_INSTRUCTION_BYTES_MAX];
		struct isa_class full = {.can_fault = true}, plain = full, cut = full;
		bool is_64 = i % 2;
		make_bytes(&seed, bytes);
		bool is_known = classify_x86_plain(is_64, bytes, sizeof(bytes), ADDRESS, &plain);
		if (!classify_x86(is_64, bytes, sizeof(bytes), ADDRESS, &full))
			continue;
		if (is_for_knights_corner(&full, bytes))
			continue;
		instructions++;
		assert_false(classify_x86_plain(is_64, bytes, full.length - 1u, ADDRESS, &cut) &&
			     agree(&plain, &full));
		if ((is_known && agree(&plain, &full)) || wrong++ >= 30)
			continue;
		for (size_t k = 0; k < full.length; k++)
			print_error("%02x ", bytes[k]);
		print_error("in %d bits: length %u, ending %u\n", is_64 ? 64 : 32, plain.length,
			    plain.ending);
	}
	assert_int_equal(wrong, 0);
	assert_true(instructions > SAMPLES / 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_on_every_instruction)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
