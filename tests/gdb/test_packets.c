/* The server's side of the protocol, against a made-up target. */
#include <string.h>

#include "base/array.h"
#include "fuzz/mutants.h"
#include "fuzz/packets_target.h"
#include "gdb/registers.h"
#include "gdb/signals.h"
#include "rsp/framing.h"
#include "rsp/socket.h"

/* Each is lines of payloads. */
static void assert_replies(const char *packets, const char *expected)
{
	AUTO_RSP_BUFFER struct rsp_buffer framed = {0};
	AUTO_RSP_BUFFER struct rsp_buffer replies = {0};
	for (struct rsp_scanner in = rsp_scan(packets); in.left;) {
		struct rsp_scanner line = rsp_get_field(&in, '\n');
		rsp_encode(&framed, line.next, line.left);
	}
	packets_serve(framed.data, framed.size, &replies);
	assert_string_equal(replies.data, expected);
}

static void answers_plain_packets(void **state)
{
	(void)state;
	assert_replies("?", "T0510:0710000000000000;thread:7;\n");
	assert_replies("Hg8\np10\np0\nqC", "OK\n0810000000000000\nxxxxxxxxxxxxxxxx\nQC8\n");
	assert_replies("X1ffe,2:}\3a\nm1ffd,10\nm2000,1", "OK\n002361\nE01\n");
	assert_replies("qfThreadInfo\nqsThreadInfo\nT8\nT9", "m7,8\nl\nOK\nE01\n");
	assert_replies("vCont;C1e:8;c", "T1e10:0810000000000000;thread:8;\n");
	assert_replies("Z0,5,1;X1,09\nZ0,5,1;X2,0102X1,04\nbc\nz0,5,1\nbs",
		       "OK\nOK\nT05watch:7;10:0710000000000000;thread:7;\nOK\n"
		       "T0010:0710000000000000;thread:7;\n");
	assert_replies("qXfer:threads:read::a,20\nqXfer:threads:read::ffff,1",
		       "m<thread id=\"7\" name=\"a&}\00360;??\"/>\nl\n");
	assert_replies("vMustReplyEmpty\nqCRC:0,1\nZ9,0,0\nqXfer:osdata:read::0,1", "\n\n\n\n");
}

static void describes_registers_only_to_a_gdb_with_xml(void **state)
{
	(void)state;
	static const char *const greetings[] = {"qSupported:swbreak+",
						"qSupported:xmlRegisters=i386"};
	for (size_t has_xml = 0; has_xml < 2; has_xml++) {
		AUTO_RSP_BUFFER struct rsp_buffer framed = {0};
		AUTO_RSP_BUFFER struct rsp_buffer replies = {0};
		rsp_encode(&framed, greetings[has_xml], strlen(greetings[has_xml]));
		packets_serve(framed.data, framed.size, &replies);
		assert_int_equal(strstr(replies.data, "qXfer:features") != NULL, has_xml);
	}
}

static void refuses_malformed_packets(void **state)
{
	(void)state;
	static const char *const packets[] = {"m",
					      "m1000",
					      "m1000,",
					      "m1000,0",
					      "m1000,1x",
					      "m10000000000000000,1",
					      "M1000,2:00",
					      "M1000,1:0",
					      "X1000,1:}",
					      "X1000,ffffffffffffffff:a",
					      "p",
					      "pffffffff",
					      "P0=00",
					      "Pfff=00",
					      "G0",
					      "g0",
					      "Z0",
					      "Z0,1",
					      "Z2,1000,0",
					      "Z2,ffffffffffffffff,2",
					      "Z0,1,1;X",
					      "Z0,1,1;Xffffffff,00",
					      "Z0,1,1;X2,00",
					      "z0,1,1x",
					      "H",
					      "Hgp",
					      "Hg100000000",
					      "T",
					      "C",
					      "C100",
					      "bx",
					      "vCont;",
					      "vCont;r1",
					      "vCont;s:;c",
					      "vCont;c;",
					      "qRcmd,0",
					      "qXfer:features:read:target.xml:0",
					      "qXfer:features:read:../x:0,1",
					      "QPassSignals:x",
					      "QCatchSyscalls:2",
					      "qGetTLSAddr:7",
					      "qSymbol:x",
					      "D;x",
					      "vKill;x"};
	for (size_t i = 0; i < ARRAY_LENGTH(packets); i++) {
		AUTO_RSP_BUFFER struct rsp_buffer framed = {0};
		AUTO_RSP_BUFFER struct rsp_buffer replies = {0};
		rsp_encode(&framed, packets[i], strlen(packets[i]));
		rsp_encode(&framed, "qC", 2);
		packets_serve(framed.data, framed.size, &replies);
		const char *reply =
			replies.data[0] == 'O' ? strchr(replies.data, '\n') + 1 : replies.data;
		if (reply[0] != 'E' || strcmp(strchr(reply, '\n'), "\nQC7\n") != 0)
			fail_msg("%s got %s", packets[i], replies.data);
	}
}

static void survives_bad_frames(void **state)
{
	(void)state;
	AUTO_RSP_BUFFER struct rsp_buffer huge = {0};
	AUTO_RSP_BUFFER struct rsp_buffer bytes = {0};
	AUTO_RSP_BUFFER struct rsp_buffer replies = {0};
	rsp_printf(&huge, "M1000,%x:%0*d", RSP_PACKET_MAX, 2 * RSP_PACKET_MAX, 0);
	rsp_encode(&bytes, huge.data, huge.size);
	/* A wrong sum is asked for again, and so is a reply; a cut frame is dropped. */
	rsp_put(&bytes, "$qC#00noise\3$qC#b4-$m10$QStartNoAckMode#b0-$qC#zz$qC#b4$qC#");
	packets_serve(bytes.data, bytes.size, &replies);
	assert_string_equal(replies.data, "E01\nQC7\nQC7\nOK\nE01\nQC7\n");
}

static void any_bytes_survive_framing(void **state)
{
	(void)state;
	struct rsp_decoder decoder = {.expands_runs = true};
	for (uint64_t seed = 1, round = 0; round < 200; round++) {
		uint8_t bytes[300];
		size_t size = random_below(&seed, sizeof(bytes));
		for (size_t i = 0; i < size; i++)
			bytes[i] = (uint8_t)random_below(&seed, 256);
		AUTO_RSP_BUFFER struct rsp_buffer payload = {0};
		AUTO_RSP_BUFFER struct rsp_buffer frame = {0};
		rsp_put_binary(&payload, bytes, size);
		rsp_encode(&frame, payload.data, payload.size);
		enum rsp_item item = RSP_NOTHING;
		for (size_t at = 0; at < frame.size;)
			at += rsp_decode(&decoder, frame.data + at,
					 1 + random_below(&seed, frame.size - at), &item);
		assert_int_equal(item, RSP_PACKET);
		rsp_buffer_clear(&payload);
		rsp_get_binary(
			&(struct rsp_scanner){decoder.payload.data, decoder.payload.size, false},
			&payload);
		assert_int_equal(payload.size, size);
		assert_memory_equal(payload.data, bytes, size);
	}
	enum rsp_item item;
	rsp_decode(&decoder, "$0* 1#ab", 8, &item);
	assert_int_equal(item, RSP_PACKET);
	assert_string_equal(decoder.payload.data, "00001");
	rsp_buffer_release(&decoder.payload);
}

static void survives_mutants(void **state)
{
	(void)state;
	static const char *const samples[] = {
		"qSupported:multiprocess+;swbreak+;xmlRegisters=i386\nHgp7.8\ng\np10\nTp7.7\n?",
		"Z0,1000,1;X3,220127X2,2200\nZ2,1000,8\nvCont;r1000,1010:p7.8;c:p7.-1\nz2,1000,"
		"8\nbs",
		"M1000,2:0102\nX1002,2:a}]\nm1000,20\nQPassSignals:e;10;\nQCatchSyscalls:1;3;4",
		"qXfer:features:read:target.xml:0,100\nqXfer:threads:read::0,20\nqRcmd,68656c70",
		"vFile:open:2f78,0,1c0\nvFile:pread:1,10,0\nvFile:fstat:1\nqSymbol::\nqSymbol:10:"
		"41",
	};
	for (size_t i = 0; i < ARRAY_LENGTH(samples); i++) {
		assert_true(fuzz_packets((const uint8_t *)samples[i], strlen(samples[i])));
		assert_in_range(feed_mutants(fuzz_packets, samples[i], strlen(samples[i]), 400), 1,
				400);
	}
}

static void signals_and_registers_map_both_ways(void **state)
{
	(void)state;
	for (int number = 0; number <= 64; number++)
		assert_int_equal(signal_from_gdb(signal_to_gdb(number)), number);

	struct register_layout layout;
	struct trail_registers registers;
	struct trail_registers copy;
	struct register_values values = {0};
	uint64_t seed = 1;
	for (size_t i = 0; i < sizeof(registers); i++)
		((uint8_t *)&registers)[i] = (uint8_t)random_below(&seed, 256);
	registers.general[TRAIL_EFLAGS] &= UINT32_MAX;
	memset(&copy, 0, sizeof(copy));
	assert_null(register_layout_x86_64(UINT64_MAX, &layout));
	registers_from_x86_64(&layout, &registers, &values);
	registers_to_x86_64(&layout, &values, &copy);
	assert_memory_equal(&copy, &registers, offsetof(struct trail_registers, x87_tags) + 1);
	assert_int_equal(copy.mxcsr, registers.mxcsr);
	register_layout_release(&layout);
}

static void listens_on_loopback_by_default(void **state)
{
	(void)state;
	static const char *const good[] = {":0", "0", "localhost:0", "tcp:127.0.0.1:0"};
	static const char *const bad[] = {"", ":", "localhost", ":65536", ":-1", "unix:"};
	struct rsp_listener listener;
	for (size_t i = 0; i < ARRAY_LENGTH(good); i++) {
		assert_null(rsp_listen(good[i], &listener));
		assert_true(listener.is_local && listener.port);
		rsp_listener_close(&listener);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++) {
		struct trail_error *err = rsp_listen(bad[i], &listener);
		REQUIRE(err);
		assert_int_equal(trail_error_code(err), TRAIL_ERROR_ARGUMENT);
		trail_error_destroy(err);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(answers_plain_packets),
		cmocka_unit_test(describes_registers_only_to_a_gdb_with_xml),
		cmocka_unit_test(refuses_malformed_packets),
		cmocka_unit_test(survives_bad_frames),
		cmocka_unit_test(any_bytes_survive_framing),
		cmocka_unit_test(survives_mutants),
		cmocka_unit_test(signals_and_registers_map_both_ways),
		cmocka_unit_test(listens_on_loopback_by_default),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
