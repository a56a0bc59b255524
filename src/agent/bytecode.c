#include "agent/bytecode.h"

/* What each opcode takes, so that one check covers them all. */
struct shape {
	bool known : 1;
	bool has_effect : 1;
	uint8_t operand : 4; /* bytes, most significant first */
	uint8_t pops : 2;
	uint8_t pushes : 2;
};

#define PURE(operand, pops, pushes) \
	{ \
		true, false, operand, pops, pushes \
	}
#define EFFECT(operand, pops, pushes) \
	{ \
		true, true, operand, pops, pushes \
	}

static const struct shape shapes[AGENT_OP_ROT + 1] = {
	[AGENT_OP_ADD... AGENT_OP_RSH_UNSIGNED] = PURE(0, 2, 1),
	[AGENT_OP_TRACE] = EFFECT(0, 2, 0),
	[AGENT_OP_TRACE_QUICK] = EFFECT(1, 1, 1),
	[AGENT_OP_LOG_NOT] = PURE(0, 1, 1),
	[AGENT_OP_BIT_AND... AGENT_OP_BIT_XOR] = PURE(0, 2, 1),
	[AGENT_OP_BIT_NOT] = PURE(0, 1, 1),
	[AGENT_OP_EQUAL... AGENT_OP_LESS_UNSIGNED] = PURE(0, 2, 1),
	[AGENT_OP_EXT] = PURE(1, 1, 1),
	[AGENT_OP_REF8... AGENT_OP_REF64] = PURE(0, 1, 1),
	[AGENT_OP_IF_GOTO] = PURE(2, 1, 0),
	[AGENT_OP_GOTO] = PURE(2, 0, 0),
	[AGENT_OP_CONST8] = PURE(1, 0, 1),
	[AGENT_OP_CONST16] = PURE(2, 0, 1),
	[AGENT_OP_CONST32] = PURE(4, 0, 1),
	[AGENT_OP_CONST64] = PURE(8, 0, 1),
	[AGENT_OP_REG] = PURE(2, 0, 1),
	[AGENT_OP_END] = PURE(0, 0, 0),
	[AGENT_OP_DUP] = PURE(0, 1, 2),
	[AGENT_OP_POP] = PURE(0, 1, 0),
	[AGENT_OP_ZERO_EXT] = PURE(1, 1, 1),
	[AGENT_OP_SWAP] = PURE(0, 2, 2),
	[AGENT_OP_GETV] = EFFECT(2, 0, 1),
	[AGENT_OP_SETV] = EFFECT(2, 1, 1),
	/* The manual has it push the value, but GDB's compiler counts on it not to. */
	[AGENT_OP_TRACEV] = EFFECT(2, 0, 0),
	[AGENT_OP_TRACENZ] = EFFECT(0, 2, 0),
	[AGENT_OP_TRACE16] = EFFECT(2, 1, 1),
	[AGENT_OP_PICK] = PURE(1, 0, 1),
	[AGENT_OP_ROT] = PURE(0, 3, 3),
};

/* The analyser can't see that `shapes` keeps every read below the stack's depth. */
/* NOLINTBEGIN(clang-analyzer-core.CallAndMessage,clang-analyzer-core.uninitialized.*) */

static uint64_t load(const uint8_t *bytes, unsigned size, bool big_endian)
{
	uint64_t value = 0;
	for (unsigned i = 0; i < size; i++)
		value = value << 8 | bytes[big_endian ? i : size - 1 - i];
	return value;
}

static uint64_t as_address(const struct agent_machine *machine, uint64_t value)
{
	return machine->narrow_addresses ? (uint32_t)value : value;
}

static enum agent_error dereference(const struct agent_machine *machine, unsigned size,
				    uint64_t *value)
{
	uint8_t bytes[8];
	if (machine->read_memory(machine->context, as_address(machine, *value), bytes, size) !=
	    size)
		return AGENT_ERROR_MEMORY;
	*value = load(bytes, size, machine->big_endian);
	return AGENT_OK;
}

static enum agent_error divide(uint8_t opcode, uint64_t *left, uint64_t right)
{
	if (right == 0)
		return AGENT_ERROR_DIVISION;
	/* The processor traps on INT64_MIN / -1. */
	bool negates = right == UINT64_MAX;
	if (opcode == AGENT_OP_DIV_SIGNED)
		*left = negates ? -*left : (uint64_t)((int64_t)*left / (int64_t)right);
	else if (opcode == AGENT_OP_REM_SIGNED)
		*left = negates ? 0 : (uint64_t)((int64_t)*left % (int64_t)right);
	else
		*left = opcode == AGENT_OP_DIV_UNSIGNED ? *left / right : *left % right;
	return AGENT_OK;
}

static uint64_t extend(uint64_t value, uint64_t bits, bool is_signed)
{
	if (bits >= 64)
		return value;
	uint64_t limit = (uint64_t)1 << bits, sign = is_signed ? limit >> 1 : 0;
	return ((value & (limit - 1)) ^ sign) - sign;
}

static uint64_t combine(uint8_t opcode, uint64_t left, uint64_t right)
{
	switch (opcode) {
	case AGENT_OP_ADD:
		return left + right;
	case AGENT_OP_SUB:
		return left - right;
	case AGENT_OP_MUL:
		return left * right;
	case AGENT_OP_LSH:
		return right < 64 ? left << right : 0;
	case AGENT_OP_RSH_SIGNED:
		return (uint64_t)((int64_t)left >> (right < 64 ? right : 63));
	case AGENT_OP_RSH_UNSIGNED:
		return right < 64 ? left >> right : 0;
	case AGENT_OP_BIT_AND:
		return left & right;
	case AGENT_OP_BIT_OR:
		return left | right;
	case AGENT_OP_BIT_XOR:
		return left ^ right;
	case AGENT_OP_EQUAL:
		return left == right;
	case AGENT_OP_LESS_SIGNED:
		return (int64_t)left < (int64_t)right;
	default:
		return left < right;
	}
}

/* Here and below, `values` starts at the deepest value that the opcode pops or pushes. */
static enum agent_error take_effect(uint8_t opcode, uint64_t operand, uint64_t *values,
				    const struct agent_machine *machine,
				    const struct agent_effects *effects)
{
	switch (opcode) {
	case AGENT_OP_GETV:
		return effects->get_variable(effects->context, (unsigned)operand, values);
	case AGENT_OP_SETV:
		return effects->set_variable(effects->context, (unsigned)operand, values[0]);
	case AGENT_OP_TRACEV:
		return effects->trace_variable(effects->context, (unsigned)operand);
	case AGENT_OP_TRACE:
	case AGENT_OP_TRACENZ:
		return effects->trace_memory(effects->context, as_address(machine, values[0]),
					     values[1], opcode == AGENT_OP_TRACENZ);
	default:
		return effects->trace_memory(effects->context, as_address(machine, values[0]),
					     operand, false);
	}
}

static void exchange(uint64_t *left, uint64_t *right)
{
	uint64_t kept = *left;
	*left = *right;
	*right = kept;
}

static enum agent_error compute(uint8_t opcode, uint64_t operand, uint64_t *values,
				const struct agent_machine *machine)
{
	switch (opcode) {
	case AGENT_OP_DIV_SIGNED ... AGENT_OP_REM_UNSIGNED:
		return divide(opcode, values, values[1]);
	case AGENT_OP_REF8 ... AGENT_OP_REF64:
		return dereference(machine, 1U << (opcode - AGENT_OP_REF8), values);
	case AGENT_OP_REG:
		return machine->read_register(machine->context, (unsigned)operand, values)
			       ? AGENT_OK
			       : AGENT_ERROR_REGISTER;
	case AGENT_OP_CONST8 ... AGENT_OP_CONST64:
		values[0] = operand;
		break;
	case AGENT_OP_LOG_NOT:
		values[0] = !values[0];
		break;
	case AGENT_OP_BIT_NOT:
		values[0] = ~values[0];
		break;
	case AGENT_OP_EXT:
	case AGENT_OP_ZERO_EXT:
		values[0] = extend(values[0], operand, opcode == AGENT_OP_EXT);
		break;
	case AGENT_OP_DUP:
		values[1] = values[0];
		break;
	case AGENT_OP_POP:
		break;
	case AGENT_OP_ROT:
		exchange(&values[1], &values[2]);
		exchange(&values[0], &values[1]);
		break;
	case AGENT_OP_SWAP:
		exchange(&values[0], &values[1]);
		break;
	default:
		values[0] = combine(opcode, values[0], values[1]);
	}
	return AGENT_OK;
}

enum agent_error agent_evaluate(const uint8_t *code, size_t size,
				const struct agent_machine *machine,
				const struct agent_effects *effects, uint64_t *result)
{
	uint64_t stack[AGENT_STACK_MAX];
	size_t depth = 0, backward_jumps = 0;
	if (size > AGENT_CODE_MAX)
		return AGENT_ERROR_TOO_LONG;
	for (size_t at = 0; at < size;) {
		uint8_t opcode = code[at++];
		struct shape shape = shapes[opcode <= AGENT_OP_ROT ? opcode : 0];
		if (!shape.known || (shape.has_effect && !effects))
			return AGENT_ERROR_OPCODE;
		if (shape.operand > size - at)
			return AGENT_ERROR_TRUNCATED;
		uint64_t operand = load(code + at, shape.operand, true);
		at += shape.operand;
		if (depth < shape.pops || (opcode == AGENT_OP_PICK && operand >= depth))
			return AGENT_ERROR_STACK_UNDERFLOW;
		uint64_t *values = stack + depth - shape.pops;
		depth = depth - shape.pops + shape.pushes;
		if (depth > AGENT_STACK_MAX)
			return AGENT_ERROR_STACK_OVERFLOW;

		enum agent_error error = AGENT_OK;
		if (opcode == AGENT_OP_END) {
			*result = depth ? stack[depth - 1] : 0;
			return AGENT_OK;
		} else if (opcode == AGENT_OP_GOTO || opcode == AGENT_OP_IF_GOTO) {
			if (opcode == AGENT_OP_IF_GOTO && !values[0])
				continue;
			if (operand < at && ++backward_jumps > AGENT_BACKWARD_JUMPS_MAX)
				return AGENT_ERROR_TOO_LONG;
			at = operand;
		} else if (opcode == AGENT_OP_PICK) {
			values[0] = stack[depth - 2 - operand];
		} else if (shape.has_effect) {
			error = take_effect(opcode, operand, values, machine, effects);
		} else {
			error = compute(opcode, operand, values, machine);
		}
		if (error)
			return error;
	}
	return AGENT_ERROR_TRUNCATED;
}

/* NOLINTEND(clang-analyzer-core.CallAndMessage,clang-analyzer-core.uninitialized.*) */

static bool is_narrowing(uint8_t opcode)
{
	return opcode == AGENT_OP_EXT || opcode == AGENT_OP_ZERO_EXT;
}

/* GDB narrows the result of every sum in the source, so a sum that stays wide is an address. */
static bool uses_address(const uint8_t *code, size_t size)
{
	if (size && code[0] >= AGENT_OP_CONST8 && code[0] <= AGENT_OP_CONST64) {
		size_t at = 1u + shapes[code[0]].operand;
		at += at < size && code[at] == AGENT_OP_EXT ? 2 : 0; /* a negative constant's */
		return at + 1 < size && (code[at] == AGENT_OP_TRACE ||
					 ((code[at] == AGENT_OP_ADD || code[at] == AGENT_OP_SUB) &&
					  !is_narrowing(code[at + 1])));
	}
	return size && (code[0] == AGENT_OP_TRACE_QUICK ||
			(code[0] >= AGENT_OP_REF8 && code[0] <= AGENT_OP_REF64));
}

void agent_widen_frame_bases(uint8_t *code, size_t size)
{
	for (size_t at = 0; at < size && code[at] <= AGENT_OP_ROT && shapes[code[at]].known;) {
		bool is_register = code[at] == AGENT_OP_REG;
		at += 1u + shapes[code[at]].operand;
		if (is_register && at + 2 < size && is_narrowing(code[at]) &&
		    uses_address(code + at + 2, size - at - 2))
			code[at + 1] = 64;
	}
}

const char *agent_error_text(enum agent_error error)
{
	switch (error) {
	case AGENT_OK:
		return "no error";
	case AGENT_ERROR_OPCODE:
		return "unsupported opcode";
	case AGENT_ERROR_TRUNCATED:
		return "the expression runs past its end";
	case AGENT_ERROR_STACK_OVERFLOW:
		return "the expression is nested too deeply";
	case AGENT_ERROR_STACK_UNDERFLOW:
		return "stack underflow";
	case AGENT_ERROR_TOO_LONG:
		return "the expression runs for too long";
	case AGENT_ERROR_DIVISION:
		return "divide by zero";
	case AGENT_ERROR_MEMORY:
		return "the expression reads unmapped memory";
	case AGENT_ERROR_REGISTER:
		return "the expression reads an unavailable register";
	case AGENT_ERROR_VARIABLE:
		return "the expression reads an unavailable state variable";
	case AGENT_ERROR_FULL:
		return "the buffer is full";
	case AGENT_ERROR_STEPPING:
		return "too many while-stepping runs overlap";
	case AGENT_ERROR_LOCKED:
		return "a thread never finished collecting";
	default:
		return "the program overwrote the trace buffer";
	}
}
