/* Feeds seeded mutations to the fuzz targets. With --sample or --pe-sample, prints a sound input.
 */
#include <stdio.h>

#include "fuzz/mutants.h"
#include "fuzz/pt_target.h"
#include "hardware/pt_packet.h"
#include "pt_model.h"

#define PE_BYTES 0x300u

/* The model's addresses are moved down to the target's code. */
static struct bytes_out sample_input(uint64_t seed)
{
	struct model_trace *trace = model_run(seed, MODEL_FEATURES - 1 - (seed & 7), 6000);
	struct bytes_out input = {0};
	put_bytes(&input,
		  (uint8_t[]){0x4e, (uint8_t)(0x32 | seed << 6), 0, MODEL_REGION_BYTES >> 8}, 4);
	put_bytes(&input, trace->regions[0].bytes, MODEL_REGION_BYTES);
	struct pt_parser parser = {0};
	for (size_t at = 0; at < trace->bytes.size;) {
		uint8_t *bytes = trace->bytes.data + at;
		struct pt_packet packet = pt_parse(&parser, bytes, trace->bytes.size - at);
		REQUIRE(packet.size);
		for (unsigned i = 0; i < MODEL_REGIONS; i++)
			if (packet.type >= PT_PACKET_TIP && packet.type <= PT_PACKET_FUP &&
			    packet.value - trace->regions[i].address < MODEL_REGION_BYTES)
				store_le(bytes + 1, packet.value - trace->regions[i].address,
					 packet.size - 1u);
		at += packet.size;
	}
	put_bytes(&input, trace->bytes.data, trace->bytes.size);
	model_destroy(trace);
	return input;
}

/* One section, at address 0x200 and the same offset, with a function that it exports. */
static void sample_pe(uint8_t file[PE_BYTES])
{
	static const uint32_t fields[][2] = {
		{0x00, 0x5a4d}, {0x3c, 0x40},	{0x40, 0x4550}, {0x44, 0x18664},
		{0x54, 0xf0},	{0x58, 0x20b},	{0xc4, 16},	{0xc8, 0x200},
		{0xcc, 0x60},	{0xe0, 0x260},	{0xe4, 12},	{0x150, 0x100},
		{0x154, 0x200}, {0x158, 0x100}, {0x15c, 0x200}, {0x16c, 1u << 29},
		{0x214, 1},	{0x218, 1},	{0x21c, 0x230}, {0x220, 0x234},
		{0x224, 0x238}, {0x230, 0x280}, {0x234, 0x240}, {0x240, 0x6e7566},
		{0x260, 0x290},
	};
	memset(file, 0, PE_BYTES);
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
		store_le(file + fields[i][0], fields[i][1], 4);
}

static const struct bytes_out *whole_input;

/* Most of an input is code, so only its trace is mutated. */
static bool fuzz_trace(const uint8_t *trace, size_t size)
{
	AUTO_BYTES struct bytes_out input = {0};
	put_bytes(&input, whole_input->data, 4 + MODEL_REGION_BYTES);
	put_bytes(&input, trace, size);
	return fuzz_pt(input.data, input.size);
}

TEST(mutated_traces_decode)
{
	for (uint64_t seed = 0; seed < 8; seed++) {
		AUTO_BYTES struct bytes_out input = sample_input(seed);
		whole_input = &input;
		size_t head = 4 + MODEL_REGION_BYTES;
		assert_true(feed_mutants(fuzz_trace, input.data + head, input.size - head, 25) >
			    10);
		whole_input = NULL;
	}
}

TEST(mutated_pe_files_are_read_or_refused)
{
	uint8_t file[PE_BYTES];
	sample_pe(file);
	assert_true(fuzz_pe(file, sizeof(file)));
	assert_in_range(feed_mutants(fuzz_pe, file, sizeof(file), 1000), 100, 999);
}

int main(int count, char **arguments)
{
	if (count == 2) {
		uint8_t file[PE_BYTES];
		sample_pe(file);
		AUTO_BYTES struct bytes_out input = sample_input(0);
		if (strcmp(arguments[1], "--pe-sample") == 0)
			return fwrite(file, sizeof(file), 1, stdout) != 1;
		return fwrite(input.data, input.size, 1, stdout) != 1;
	}
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(mutated_traces_decode),
		cmocka_unit_test(mutated_pe_files_are_read_or_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
