/* Opcodes are written as the GDB manual numbers them, so that our own names are checked too. */
#include "agent/bytecode.h"
#include "fuzz/agent_targets.h"
#include "fuzz/mutants.h"

#define CODE(...) (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})
#define BYTE(value) 0x22, value
#define MINUS(value) 0x22, 256 - (value), 0x16, 8
#define LEAST 0x25, 0x80, 0, 0, 0, 0, 0, 0, 0
#define END 0x27

static enum agent_error evaluate(const uint8_t *code, size_t size, uint64_t *value)
{
	struct toy toy;
	toy_start(&toy, 0, false);
	return agent_evaluate(code, size, &toy.machine, NULL, value);
}

static int64_t value_of(const uint8_t *code, size_t size)
{
	uint64_t value = 0;
	assert_int_equal(evaluate(code, size, &value), AGENT_OK);
	return (int64_t)value;
}

static enum agent_error error_of(const uint8_t *code, size_t size)
{
	return evaluate(code, size, &(uint64_t){0});
}

TEST(test_arithmetic)
{
	/* Of -7 and 2. */
	const int64_t expected[] = {
		[0x02] = -5,	   -9,	       -14, -3, INT64_MAX - 3, -1, 1, -28, -2,
		INT64_MAX / 2 - 1, [0x0f] = 0, -5,  -5, [0x13] = 0,    1,  0};
	for (size_t op = 0x02; op < ARRAY_LENGTH(expected); op++)
		if (op < 0x0c || (op > 0x0e && op != 0x12))
			assert_int_equal(value_of(CODE(MINUS(7), BYTE(2), (uint8_t)op, END)),
					 expected[op]);
	assert_int_equal(value_of(CODE(BYTE(6), BYTE(3), 0x10, END)), 7);
	assert_int_equal(value_of(CODE(BYTE(6), BYTE(3), 0x11, END)), 5);
	assert_int_equal(value_of(CODE(BYTE(6), BYTE(6), 0x13, END)), 1);
	assert_int_equal(value_of(CODE(BYTE(5), 0x0e, END)), 0);
	assert_int_equal(value_of(CODE(BYTE(5), 0x12, END)), -6);
	assert_int_equal(value_of(CODE(MINUS(1), 0x2a, 12, END)), 0xfff);
	assert_int_equal(value_of(CODE(0x24, 1, 2, 3, 4, END)), 0x01020304);
}

/* How many bits of its register the code keeps, after mending. */
static unsigned width_kept(const uint8_t *rest, size_t size)
{
	uint8_t code[32] = {BYTE(0x26), 0x26, 0, 7, 0x16, 32};
	memcpy(code + 7, rest, size);
	agent_widen_frame_bases(code, 7 + size);
	assert_memory_equal(code + 7, rest, size);
	return code[6];
}

TEST(test_only_frame_bases_are_widened)
{
	assert_int_equal(width_kept(CODE(BYTE(12), 0x02, BYTE(4), 0x0c, END)), 64);
	assert_int_equal(width_kept(CODE(0x23, 1, 0, 0x03, 0x19, 0x16, 32, END)), 64);
	assert_int_equal(width_kept(CODE(MINUS(20), 0x02, 0x19, END)), 64);
	assert_int_equal(width_kept(CODE(BYTE(4), 0x0c, END)), 64);
	assert_int_equal(width_kept(CODE(0x0d, 4, 0x19, END)), 64);
	/* An int that lives in the register: x + 5, x < 5, x, and code that is cut short. */
	assert_int_equal(width_kept(CODE(BYTE(5), 0x02, 0x16, 32, END)), 32);
	assert_int_equal(width_kept(CODE(MINUS(5), 0x02, 0x16, 32, END)), 32);
	assert_int_equal(width_kept(CODE(BYTE(5), 0x14, END)), 32);
	assert_int_equal(width_kept(CODE(END)), 32);
	assert_int_equal(width_kept(CODE(0x25, 0x02)), 32);
}

TEST(test_edges_that_c_leaves_undefined)
{
	assert_int_equal(value_of(CODE(LEAST, MINUS(1), 0x05, END)), INT64_MIN);
	assert_int_equal(value_of(CODE(LEAST, MINUS(1), 0x07, END)), 0);
	assert_int_equal(value_of(CODE(BYTE(1), BYTE(64), 0x09, END)), 0);
	assert_int_equal(value_of(CODE(LEAST, BYTE(200), 0x0a, END)), -1);
	assert_int_equal(value_of(CODE(LEAST, BYTE(64), 0x0b, END)), 0);
	assert_int_equal(value_of(CODE(LEAST, 0x16, 64, 0x2a, 255, END)), INT64_MIN);
	assert_int_equal(value_of(CODE(BYTE(9), 0x16, 0, END)), 0);
}

TEST(test_stack_and_jumps)
{
	/* rot makes "a b c" into "c a b". */
	assert_int_equal(value_of(CODE(BYTE(1), BYTE(2), BYTE(3), 0x33, END)), 2);
	assert_int_equal(value_of(CODE(BYTE(1), BYTE(2), BYTE(3), 0x33, 0x29, END)), 1);
	assert_int_equal(value_of(CODE(BYTE(1), BYTE(2), BYTE(3), 0x33, 0x32, 2, END)), 3);
	assert_int_equal(value_of(CODE(BYTE(1), BYTE(5), 0x2b, 0x03, 0x28, 0x04, END)), 16);
	assert_int_equal(value_of(CODE(BYTE(1), 0x20, 0, 8, BYTE(7), END, BYTE(8), END)), 8);
	assert_int_equal(value_of(CODE(BYTE(0), 0x20, 0, 8, BYTE(7), END, BYTE(8), END)), 7);
	assert_int_equal(value_of(CODE(BYTE(200), BYTE(1), 0x03, 0x28, 0x20, 0, 2, END)), 0);
}

TEST(test_byte_order_and_address_size)
{
	struct toy toy;
	uint64_t value = 0;
	assert_int_equal(value_of(CODE(0x23, 0x10, 0x01, 0x19, END)), 0x04030201);
	toy_start(&toy, 0, true);
	assert_false(agent_evaluate(CODE(0x23, 0x10, 0x01, 0x1a, END), &toy.machine, NULL, &value));
	assert_int_equal(value, 0x0102030405060708);

	const uint8_t wraps[] = {0x25, 0, 0, 0, 1, 0, 0, 0x10, 0x07, 0x17, END};
	assert_int_equal(error_of(wraps, sizeof(wraps)), AGENT_ERROR_MEMORY);
	toy.machine.narrow_addresses = true;
	assert_false(agent_evaluate(wraps, sizeof(wraps), &toy.machine, NULL, &value));
	assert_int_equal(value, 7);
}

TEST(test_bounds)
{
	assert_int_equal(error_of(CODE(0x21, 0, 0)), AGENT_ERROR_TOO_LONG);
	assert_int_equal(error_of(CODE(BYTE(0), 0x21, 0, 0)), AGENT_ERROR_STACK_OVERFLOW);
	assert_int_equal(error_of(CODE(BYTE(0), 0x02, END)), AGENT_ERROR_STACK_UNDERFLOW);
	assert_int_equal(error_of(CODE(BYTE(0), 0x32, 1, END)), AGENT_ERROR_STACK_UNDERFLOW);
	assert_int_equal(error_of(CODE(0x21, 0, 4, END)), AGENT_ERROR_TRUNCATED);
	assert_int_equal(error_of(CODE(0x25, 1, 2)), AGENT_ERROR_TRUNCATED);
	assert_int_equal(error_of(CODE(BYTE(1), BYTE(0), 0x06, END)), AGENT_ERROR_DIVISION);
	assert_int_equal(error_of(CODE(0x26, 0, TOY_REGISTERS, END)), AGENT_ERROR_REGISTER);
	assert_int_equal(error_of(CODE(0x2c, 0, 1, END)), AGENT_ERROR_OPCODE);
	assert_int_equal(error_of(CODE(0x01, END)), AGENT_ERROR_OPCODE);
	assert_int_equal(error_of(CODE(0xff, END)), AGENT_ERROR_OPCODE);
}

TEST(test_mutants)
{
	const uint8_t sample[] = {0x26, 0,    1,    0x0d, 40,	   0x28, BYTE(200), 0x2f, 0x30,
				  0,	9,    0x18, 0x2c, 0,	   1,	 0x02,	    0x2d, 0,
				  1,	0x2e, 0,    1,	  BYTE(3), 0x07, 0x28,	    0x20, 0,
				  31,	0x12, 0x32, 0,	  0x28,	   0x33, END};
	assert_true(fuzz_bytecode(sample, sizeof(sample)));
	assert_in_range(feed_mutants(fuzz_bytecode, sample, sizeof(sample), 20000), 1000, 19000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_arithmetic),
		cmocka_unit_test(test_only_frame_bases_are_widened),
		cmocka_unit_test(test_edges_that_c_leaves_undefined),
		cmocka_unit_test(test_stack_and_jumps),
		cmocka_unit_test(test_byte_order_and_address_size),
		cmocka_unit_test(test_bounds),
		cmocka_unit_test(test_mutants),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
