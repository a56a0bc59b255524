/* A remembered shape gives exactly what Zydis does. */
#include "engine/translator/shapes.h"
#include "trail/testing.h"

static bool are_equal(const struct insn *a, const struct insn *b)
{
	return a->bytes == b->bytes && a->immediate == b->immediate && a->kind == b->kind &&
	       a->length == b->length && a->opcode == b->opcode && a->modrm_at == b->modrm_at &&
	       a->extension_at == b->extension_at && a->tail_at == b->tail_at &&
	       a->inverted_extension == b->inverted_extension &&
	       a->rip_relative == b->rip_relative && a->short_address == b->short_address &&
	       a->through_fs == b->through_fs && a->through_gs == b->through_gs &&
	       a->uses_r11 == b->uses_r11 && a->writes_r11 == b->writes_r11;
}

/* Returns whether the shape was known. */
static bool compare(const uint8_t *bytes)
{
	struct insn remembered, fresh;
	if (!shapes_decode(bytes, &remembered)) {
		decode_insn(bytes, INSN_BYTES_MAX, &fresh);
		return false;
	}
	if (decode_insn_afresh(bytes, INSN_BYTES_MAX, &fresh) != DECODE_OK ||
	    !are_equal(&remembered, &fresh))
		fail_msg("%02x %02x %02x %02x %02x %02x", bytes[0], bytes[1], bytes[2], bytes[3],
			 bytes[4], bytes[5]);
	return true;
}

static void fill(uint8_t *bytes, uint64_t *seed)
{
	uint64_t noise[2] = {random_next(seed), random_next(seed)};
	memcpy(bytes, noise, INSN_BYTES_MAX);
}

static size_t compare_every_modrm(uint8_t prefix, uint8_t rex, unsigned opcode, uint64_t *seed)
{
	size_t known = 0;
	for (unsigned modrm = 0; modrm < 256; modrm++) {
		uint8_t bytes[INSN_BYTES_MAX];
		fill(bytes, seed);
		uint8_t *at = bytes;
		if (prefix)
			*at++ = prefix;
		if (rex)
			*at++ = rex;
		if (opcode > 0xff)
			*at++ = 0x0f;
		*at++ = (uint8_t)opcode;
		*at = (uint8_t)modrm;
		known += compare(bytes);
	}
	return known;
}

TEST(every_prefix_opcode_and_modrm)
{
	static const uint8_t prefixes[] = {0, 0x66, 0xf2, 0xf3};
	/* Each value of W is met twice, so that its shapes are all learned before the last time. */
	static const uint8_t extensions[] = {0x40, 0x48, 0x47, 0x4f, 0, 0x48};
	uint64_t seed = 1;
	size_t known = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
		for (size_t j = 0; j < ARRAY_LENGTH(extensions); j++)
			for (unsigned opcode = 0; opcode < 0x200; opcode++)
				known += compare_every_modrm(prefixes[i], extensions[j], opcode,
							     &seed);
	assert_true(known > 1000000);
}

TEST(random_bytes)
{
	uint64_t seed = 2;
	size_t known = 0;
	for (int i = 0; i < 1000000; i++) {
		uint8_t bytes[INSN_BYTES_MAX];
		fill(bytes, &seed);
		if (i % 2)
			bytes[0] = 0x40 | (bytes[0] & 15);
		known += compare(bytes);
	}
	assert_true(known > 500000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_prefix_opcode_and_modrm),
		cmocka_unit_test(random_bytes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
