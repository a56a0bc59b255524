/* Memory accesses against this processor, and AVX-512's against the manual. */
#include <inttypes.h>

#include "base/array.h"
#include "isa/accesses.h"
#include "support/oracle_pipe.h"

enum {
	ARENA = 1024,
	ROUNDS = 6,
	DIRECTION_FLAG = 1 << 10,
};

struct access_case {
	const char *text;
	const uint8_t *start, *end;
};

extern const struct access_case access_cases[];
void run_access_case(struct trail_registers *registers, const uint8_t *start);

/* Below 4 GiB, since this program is not position-independent. */
_Alignas(64) uint8_t access_arena[ARENA];

struct outcome {
	struct trail_registers registers;
	uint8_t memory[ARENA];
};

static uint64_t random_number(void)
{
	static uint64_t state = 88172645463325252U;
	state ^= state << 13;
	state ^= state >> 7;
	return state ^= state << 17;
}

static void choose_start(const struct access_case *test, struct outcome *out)
{
	*out = (struct outcome){0};
	uint64_t *general = out->registers.general;
	for (size_t i = 0; i < ARENA; i++)
		out->memory[i] = (uint8_t)random_number();
	for (size_t i = 0; i < 64; i++)
		out->registers.vectors[i / 32][i % 32] = (uint8_t)random_number();
	size_t width = strstr(test->text, "gatherq") ? 8 : 4;
	for (size_t i = 0; i < 32; i += width) {
		uint64_t index = random_number() % 20 - 10;
		memcpy(&out->registers.vectors[2][i], &index, width);
	}

	uint64_t base = (uintptr_t)access_arena;
	general[TRAIL_RAX] = random_number();
	general[TRAIL_RCX] = random_number() % 6;
	general[TRAIL_RDX] = random_number() % 1000 - 500;
	general[TRAIL_RBX] = base + 200 + random_number() % 16;
	general[TRAIL_RSI] = base + 500 + random_number() % 16;
	general[TRAIL_RDI] = base + 650 + random_number() % 16;
	general[TRAIL_RSP] = base + 800;
	general[TRAIL_RBP] = base + 960;
	general[TRAIL_EFLAGS] = 2 | (random_number() & DIRECTION_FLAG);
}

static void run(const struct access_case *test, struct outcome *state)
{
	memcpy(access_arena, state->memory, ARENA);
	run_access_case(&state->registers, test->start);
	memcpy(state->memory, access_arena, ARENA);
}

/* Changes one byte, and sees whether it survives, and whether anything else comes out otherwise. */
static uint32_t observe(const struct access_case *test, const struct outcome *start,
			const struct outcome *end, size_t at)
{
	struct outcome other = *start;
	other.memory[at] ^= 0xff;
	run(test, &other);
	bool written = end->memory[at] != start->memory[at] ||
		       (other.memory[at] ^ start->memory[at]) != 0xff;
	if (!written)
		other.memory[at] = end->memory[at];
	bool read = memcmp(other.memory, end->memory, ARENA) != 0 ||
		    memcmp(other.registers.general, end->registers.general,
			   sizeof(end->registers.general)) != 0 ||
		    memcmp(other.registers.vectors[0], end->registers.vectors[0], 32) != 0;
	return (read ? ACCESS_READ : 0U) | (written ? ACCESS_WRITE : 0U);
}

static void check_case(const struct access_case *test)
{
	struct outcome start;
	choose_start(test, &start);
	struct isa_accesses accesses;
	size_t size = (size_t)(test->end - test->start);
	assert_true(isa_accesses(test->start, size, (uintptr_t)test->start, &start.registers,
				 &accesses));
	struct outcome end = start;
	run(test, &end);

	uint32_t any = 0;
	for (size_t at = 0; at < ARENA; at++) {
		uint32_t said = 0;
		for (size_t i = 0; i < accesses.count; i++)
			if ((uintptr_t)&access_arena[at] - accesses.items[i].address <
			    accesses.items[i].size)
				said |= accesses.items[i].flags;
		uint32_t seen = observe(test, &start, &end, at);
		/* A byte that is written back unchanged, or compared, may leave no sign. */
		bool may_hide = (said & ACCESS_AT_MOST) || strstr(test->text, "scas") ||
				strstr(test->text, "cmps") || strncmp(test->text, "bt", 2) == 0 ||
				strstr(test->text, "add ");
		if ((seen & ~said) || (!may_hide && seen != (said & (ACCESS_READ | ACCESS_WRITE))))
			fail_msg("%s: byte %zu had %u, not %u", test->text, at, seen, said);
		any |= seen;
	}
	assert_int_equal(any & ~isa_possible_accesses(test->start, size), 0);
}

static void accesses_match_the_processor(void **state)
{
	(void)state;
	if (!__builtin_cpu_supports("avx2")) {
		print_message("this processor has no AVX2\n");
		skip();
	}
	for (const struct access_case *test = access_cases; test->text; test++)
		for (int round = 0; round < ROUNDS; round++)
			check_case(test);
}

#define CHECK_SAVE(mnemonic, wanted) \
	do { \
		static _Alignas(64) uint8_t area[16384]; \
		const uint8_t *start, *end; \
		memset(area, 0xa5, sizeof(area)); \
		__asm__ volatile("vpcmpeqd %%ymm15, %%ymm15, %%ymm15\n1: " mnemonic " (%%rbx)\n" \
				 "2: lea 1b(%%rip), %0; lea 2b(%%rip), %1" \
				 : "=r"(start), "=r"(end) \
				 : "b"(area), "a"(wanted), "d"(0) \
				 : "memory", "xmm15"); \
		struct trail_registers registers = {.general = {wanted, (uintptr_t)area}}; \
		struct isa_accesses found; \
		assert_true(isa_accesses(start, (size_t)(end - start), 0, &registers, &found)); \
		size_t used = sizeof(area); \
		while (area[used - 1] == 0xa5) \
			used--; \
		assert_int_equal(found.count, 1); \
		assert_int_equal(found.items[0].address, (uintptr_t)area); \
		assert_int_equal(found.items[0].size, used); \
	} while (0)

static void saved_state_ends_where_the_processor_stops(void **state)
{
	(void)state;
	if (!__builtin_cpu_supports("avx2")) {
		print_message("this processor has no AVX2\n");
		skip();
	}
	CHECK_SAVE("xsave", 7);
	CHECK_SAVE("fxsave", 0);
}

static void rare_instructions_match_the_manual(void **state)
{
	(void)state;
	/* rax is 0x1000, rsp 0x2000, k1 0b1101, k2 0x100, and zmm2's dwords count down from 0. */
	static const struct {
		const char *bytes, *accesses;
	} cases[] = {
		{"\x62\xf1\x7f\x49\x7f\x08", "w1000+1 w1002+2 "}, /* vmovdqu8 [rax]{k1} */
		{"\x62\xf1\xfe\x49\x6f\x48\x01",
		 "r1040+8 r1050+16 "},				  /* vmovdqu64 {k1}, [rax+64] */
		{"\x62\xf1\x7f\x48\x7f\x08", "w1000+64 "},	  /* vmovdqu8 [rax] */
		{"\x62\xf1\x7e\x0a\x7f\x08", ""},		  /* vmovdqu32 [rax]{k2}, xmm */
		{"\x62\xf2\x7d\x49\x8b\x08", "w1000+12 "},	  /* vpcompressd [rax]{k1} */
		{"\x62\xf2\xfd\x49\x89\x08", "r1000+24 "},	  /* vpexpandq {k1}, [rax] */
		{"\x62\xf2\x7d\x49\x63\x08", "w1000+3 "},	  /* vpcompressb [rax]{k1} */
		{"\x62\xf2\x7e\x49\x32\x08", "w1000+1 w1002+2 "}, /* vpmovqb [rax]{k1} */
		{"\x62\xf2\x7d\x49\x31\x08", "r1000+1 r1002+2 "}, /* vpmovzxbd {k1}, [rax] */
		{"\x62\xf1\x74\x5a\x58\x08", "r1000+4 "},	  /* vaddps {k2}, [rax]{1to16} */
		{"\x62\xf1\x74\x1a\x58\x08", ""},		  /* vaddps {k2}, [rax]{1to4} */
		{"\x62\xf2\x7d\x4a\x5a\x08", "r1000+4 "},	  /* vbroadcasti32x4 {k2} */
		{"\x62\xf2\x75\x49\x36\x08", "r1000+64 "},	  /* vpermd {k1}, [rax] */
		{"\x62\xf3\x7d\x49\x39\x08\x01", "w1000+4 w1008+8 "}, /* vextracti32x4 [rax]{k1} */
		{"\x62\xf1\x75\x49\x74\x08", "r1000+1 r1002+2 "},     /* vpcmpeqb k{k1}, [rax] */
		{"\x62\xf1\x7e\x0a\x11\x08", ""},		      /* vmovss [rax]{k2} */
		{"\x62\xf2\x7d\x49\xa0\x0c\x90", "w1000+4 wff8+4 wff4+4 "}, /* vpscatterdd */
		{"\x62\xf2\xfd\x49\x90\x0c\xd0", "r1000+8 rff0+8 rfe8+8 "}, /* vpgatherdq */
		{"\x64\x48\x8b\x08", "r71000+8 "},			    /* mov rcx, fs:[rax] */
		{"\x65\x88\x08", "w91000+1 "},				    /* mov gs:[rax], cl */
		{"\xc3", "r2000+8 "},					    /* ret */
		{"\xc2\x08\x01", "r2000+8 "},				    /* ret 0x108 */
		{"\xff\x10", "r1000+8 w1ff8+8 "},			    /* call [rax] */
		{"\x67\xff\x20", "r1000+8 "},				    /* jmp [eax] */
		{"\x48\x0f\xc7\x08", "rw1000+16 "},			    /* cmpxchg16b [rax] */
		{"\x0f\x05", ""},					    /* syscall */
		{"\xcc", ""},						    /* int3 */
		{"\x66\x0f\x1b\x08", ""},				    /* bndmov [rax] */
	};
	struct trail_registers registers = {
		.general = {[TRAIL_RAX] = 0x1000,
			    [TRAIL_RSP] = 0x2000,
			    [TRAIL_FS_BASE] = 0x70000,
			    [TRAIL_GS_BASE] = 0x90000},
		.masks = {0, 13, 0x100},
	};
	for (int32_t i = 0; i < 16; i++)
		memcpy(&registers.vectors[2][(size_t)i * 4], &(int32_t){-i}, 4);

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct isa_accesses found;
		assert_true(isa_accesses((const uint8_t *)cases[i].bytes, strlen(cases[i].bytes), 0,
					 &registers, &found));
		char text[200] = "";
		for (const struct isa_access *at = found.items; at < found.items + found.count;
		     at++)
			snprintf(text + strlen(text), sizeof(text) - strlen(text),
				 "%s%s%" PRIx64 "+%" PRIu64 " ", at->flags & ACCESS_READ ? "r" : "",
				 at->flags & ACCESS_WRITE ? "w" : "", at->address, at->size);
		if (strcmp(text, cases[i].accesses) != 0)
			fail_msg("case %zu gave '%s', not '%s'", i, text, cases[i].accesses);
	}
}

static void any_bytes_give_sound_ranges(void **state)
{
	(void)state;
	struct trail_registers registers;
	for (int round = 0; round < 300000; round++) {
		for (size_t i = 0; round % 1000 == 0 && i < sizeof(registers); i++)
			((uint8_t *)&registers)[i] = (uint8_t)random_number();
		uint64_t bytes[2] = {random_number(), random_number()};
		if (round % 2)
			bytes[0] = (bytes[0] & ~UINT64_C(0x0cff)) | 0x08780062 | 0x040000;
		struct isa_accesses found;
		if (!isa_accesses((uint8_t *)bytes, 15, 0, &registers, &found))
			continue;
		uint32_t possible = isa_possible_accesses((uint8_t *)bytes, 15);
		for (size_t i = 0; i < found.count; i++) {
			assert_int_not_equal(found.items[i].size, 0);
			assert_int_not_equal(found.items[i].flags & possible, 0);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(accesses_match_the_processor),
		cmocka_unit_test(saved_state_ends_where_the_processor_stops),
		cmocka_unit_test(rare_instructions_match_the_manual),
		cmocka_unit_test(any_bytes_give_sound_ranges),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
