/* The tracepoint packets, on a big-endian toy. Real GDB drives them in tests/system. */
#include "fuzz/agent_targets.h"
#include "fuzz/mutants.h"

/* On the loop's second instruction, when r0 is above 1: the registers, two bytes and a counter,
 * and then the byte that r0 indexes at one more step. */
#define EXPERIMENT \
	"QTinit\n" \
	"QTDP:5:1001:E:1:0:X7,22012600001427-\n" \
	"QTDP:-5:1001:R0F-\n" \
	"QTDP:-5:1001:M-1,1010,2X0000000D,2c00012201022d00012e000127-\n" \
	"QTDP:-5:1001:SM0,1000,1\n" \
	"QTDPsrc:5:1001:at:0:1:66\n" \
	"QTDV:1:a:0:6e\n" \
	"QTro:2000,2002\n" \
	"QTBuffer:circular:0\n" \
	"QTBuffer:size:1000\n" \
	"QTNotes:user:61;notes:62;\n" \
	"QTStart\n" \
	"QTStop\n"
#define EXPERIMENT_REPLIES "OK\nOK\nOK\nOK\nOK\nOK\nOK\nOK\nOK\nOK\nOK\nOK\nOK\n"

static void check(const char *packets, const char *expected)
{
	AUTO_FREE char *replies = tracing_converse(packets, strlen(packets));
	assert_string_equal(replies, expected);
}

TEST(test_finding_frames)
{
	check(EXPERIMENT "QTFrame:pc:1002\nQTFrame:tdp:5\nQTFrame:outside:1002:1003\n"
			 "QTFrame:range:1002:1002\nQTFrame:4\nQTFrame:0\nQTFrame:tdp:6\n",
	      EXPERIMENT_REPLIES "F1T5\nF2T5\nF-1\nF3T5\nF-1\nF0T5\nF-1\n");
}

TEST(test_a_frame_shows_only_what_it_collected)
{
	check(EXPERIMENT "QTFrame:0\ng\nm1010,4\nm1012,1\nm2000,4\nqTV:1\n"
			 "QTFrame:1\ng\nm1006,1\nqTV:1\nQTFrame:ffffffff\nqTV:1\nm1012,1\n",
	      EXPERIMENT_REPLIES
	      "F0T5\n0000000000000005000000000000000600000000000000070000000000000008\n"
	      "1516\nE01\n0001\nVb\n"
	      "F1T5\nxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx0000000000001002\n"
	      "0c\nU\nOK\nVc\n12\n");
}

TEST(test_upload_is_in_the_targets_byte_order)
{
	check(EXPERIMENT "qTBuffer:0,f\nqTBuffer:27,2c\nqTBuffer:1,1\nqTBuffer:a6,1\n"
			 "qTfP\nqTsP\nqTsP\nqTsP\nqTfV\nqTsV\n",
	      EXPERIMENT_REPLIES
	      "00050000003b520000000000000005\n"
	      "4d000000000000101000021516"
	      "5600000001000000000000000b"
	      "00050000000c4d000000000000100600010c\n05\nl\n"
	      "T5:1001:E:1:0:X7,22012600001427\nZ5:1001:at:0:1:66\nV5:1001:2:160\nl\n"
	      "1:a:0:6e\nl\n");
}

TEST(test_a_change_collects_again)
{
	check("QTBuffer:size:1000\nQTDP:1:1000:E:0:0\nQTStart\nQTDP:2:1003:E:0:0\nQTDisable:1:"
	      "1000\n"
	      "QTStop\nQTFrame:0\nQTFrame:2\nQTFrame:3\n",
	      "OK\nOK\nOK\nOK\nOK\nOK\nF0T2\nF2T2\nF-1\n");
}

TEST(test_malformed_packets_are_refused)
{
	const char *const packets[] = {
		"QTDP:0:1000:E:0:0",
		"QTDP:8000:1000:E:0:0",
		"QTDP:1:1000:Q:0:0",
		"QTDP:1:1000:E:0:0:S",
		"QTDP:1:1000:E:0:0:X2,27",
		"QTDP:1:1000:E:0:0:X10000,27",
		"QTDP:-1:1000:R01",
		"QTDV:10000:0:0:6e",
		"QTDPsrc:1:1000:at:0:1:66",
		"QTBuffer:circular:2",
		"QTBuffer:size:",
		"QTFrame:pc:",
		"QTFrame:range:1",
		"QTNotes:colour:61;",
		"qTBuffer:0",
		"QTEnable:1:1000",
		"QTro:1",
		"qTV:",
	};
	for (size_t i = 0; i < ARRAY_LENGTH(packets); i++)
		if (fuzz_tracing((const uint8_t *)packets[i], strlen(packets[i])))
			fail_msg("%s was accepted", packets[i]);
}

TEST(test_mutants)
{
	const char sample[] =
		EXPERIMENT "qTStatus\nqTP:5:1001\nqTfP\nqTsP\nqTfV\nQTFrame:1\ng\n"
			   "m1006,1\nqTV:1\nqXfer:traceframe-info:read::0,100\n"
			   "QTFrame:range:1000:1003\nqTBuffer:10,80\nQTDisable:5:1001\n";
	assert_true(fuzz_tracing((const uint8_t *)sample, strlen(sample)));
	assert_in_range(feed_mutants(fuzz_tracing, sample, strlen(sample), 4000), 100, 3900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_finding_frames),
		cmocka_unit_test(test_a_frame_shows_only_what_it_collected),
		cmocka_unit_test(test_upload_is_in_the_targets_byte_order),
		cmocka_unit_test(test_a_change_collects_again),
		cmocka_unit_test(test_malformed_packets_are_refused),
		cmocka_unit_test(test_mutants),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
