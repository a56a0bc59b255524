/* The packets that define tracepoints and state variables. */
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analysis/tfile.h"
#include "base/array.h"
#include "gdb/tracing.h"

/* A tfile holds the number in 16 bits, which GDB reads as signed. */
#define TRACEPOINT_NUMBER_MAX 0x7fff
#define VARIABLE_NAME_MAX 256

static void release_tracepoint(struct tracepoint *tracepoint)
{
	rsp_buffer_release(&tracepoint->condition);
	rsp_buffer_release(&tracepoint->at_hit.expressions);
	rsp_buffer_release(&tracepoint->at_step.expressions);
	rsp_buffer_release(&tracepoint->sources);
}

void definitions_release(struct definitions *definitions)
{
	for (size_t i = 0; i < definitions->tracepoint_count; i++)
		release_tracepoint(&definitions->tracepoints[i]);
	for (size_t i = 0; i < definitions->variable_count; i++)
		free(definitions->variables[i].name);
	free(definitions->tracepoints);
	memset(definitions, 0, sizeof(*definitions));
}

struct tracepoint *definitions_find(struct definitions *definitions, struct rsp_scanner *in)
{
	uint64_t number = rsp_get_number(in);
	rsp_expect(in, ":");
	uint64_t address = rsp_get_number(in);
	for (size_t i = definitions->tracepoint_count; i-- && !in->failed;) {
		struct tracepoint *tracepoint = &definitions->tracepoints[i];
		if (tracepoint->number == number && tracepoint->address == address)
			return tracepoint;
	}
	return NULL;
}

static struct trail_error *no_such_tracepoint(void)
{
	return error_new(TRAIL_ERROR_ARGUMENT, "there is no such tracepoint");
}

static struct trail_error *too_large(void)
{
	return error_new(TRAIL_ERROR_RANGE,
			 "the conditions and actions are too long: their bytecode may take %d KiB",
			 AGENT_PROGRAM_MAX >> 10);
}

static struct trail_error *count_bytes(struct definitions *definitions, size_t size)
{
	definitions->bytes += size;
	return definitions->bytes > TRACING_TEXT_MAX ? too_large() : NULL;
}

static bool store(struct agent_experiment *experiment, const struct rsp_buffer *bytes,
		  struct agent_span *span)
{
	return agent_experiment_store(experiment, (const uint8_t *)bytes->data, bytes->size, span);
}

static bool install_tracepoint(struct agent_experiment *experiment, const struct tracepoint *given)
{
	struct agent_tracepoint tracepoint = {
		.address = given->address,
		.pass_count = given->pass_count,
		.step_count = given->step_count,
		.number = given->number,
		.enabled = given->is_enabled,
		.at_hit.registers = given->at_hit.has_registers,
		.at_step.registers = given->at_step.has_registers,
	};
	return store(experiment, &given->condition, &tracepoint.condition) &&
	       store(experiment, &given->at_hit.expressions, &tracepoint.at_hit.expressions) &&
	       store(experiment, &given->at_step.expressions, &tracepoint.at_step.expressions) &&
	       agent_experiment_add(experiment, &tracepoint);
}

struct trail_error *tracing_install(struct tracing *tracing)
{
	const struct definitions *definitions = &tracing->definitions;
	if (!tracing->experiment)
		return NULL;
	for (size_t i = 0; i < definitions->variable_count; i++) {
		const struct agent_variable *variable = &definitions->variables[i].initial;
		if (!agent_experiment_variable(tracing->experiment, variable->number))
			agent_experiment_define(tracing->experiment, variable);
	}
	for (; tracing->installed < definitions->tracepoint_count; tracing->installed++) {
		if (!install_tracepoint(tracing->experiment,
					&definitions->tracepoints[tracing->installed]))
			return too_large();
		tracing->is_stale = true;
	}
	return NULL;
}

static void set_enabled(struct tracing *tracing, struct tracepoint *tracepoint, bool is_enabled)
{
	size_t index = (size_t)(tracepoint - tracing->definitions.tracepoints);
	tracepoint->is_enabled = is_enabled;
	if (tracing->experiment && index < tracing->installed) {
		agent_experiment_enable(tracing->experiment, (uint32_t)index, is_enabled);
		tracing->is_stale = true;
	}
}

/* Parses "SIZE,HEX". */
static void get_code(struct rsp_scanner *in, struct rsp_buffer *out)
{
	uint64_t size = rsp_get_bounded(in, AGENT_CODE_MAX);
	rsp_expect(in, ",");
	for (uint64_t i = 0; i < size && !in->failed; i++) {
		uint8_t byte = 0;
		rsp_get_hex(in, &byte, 1);
		rsp_put_bytes(out, &byte, 1);
	}
	agent_widen_frame_bases((uint8_t *)out->data, out->size);
}

static void put_operation(struct rsp_buffer *code, uint8_t opcode, uint64_t operand, size_t size)
{
	uint64_t swapped = htobe64(operand);
	rsp_put_bytes(code, &opcode, 1);
	rsp_put_bytes(code, (const uint8_t *)&swapped + sizeof(swapped) - size, size);
}

/* "REGISTER,OFFSET,SIZE" becomes bytecode, so that the agent has one kind of action. */
static void get_range_as_code(struct rsp_scanner *in, struct rsp_buffer *code)
{
	bool is_absolute = rsp_accept(in, "-1") || rsp_accept(in, "FFFFFFFF");
	uint64_t base = is_absolute ? 0 : rsp_get_bounded(in, UINT16_MAX);
	rsp_expect(in, ",");
	put_operation(code, AGENT_OP_CONST64, rsp_get_number(in), 8);
	if (!is_absolute) {
		put_operation(code, AGENT_OP_REG, base, 2);
		put_operation(code, AGENT_OP_ADD, 0, 0);
	}
	rsp_expect(in, ",");
	put_operation(code, AGENT_OP_CONST32, rsp_get_bounded(in, UINT32_MAX), 4);
	put_operation(code, AGENT_OP_TRACE, 0, 0);
	put_operation(code, AGENT_OP_END, 0, 0);
}

static struct trail_error *get_action(struct rsp_scanner *in, struct action_list *actions)
{
	AUTO_RSP_BUFFER struct rsp_buffer code = {0};
	if (rsp_accept(in, "R")) {
		/* The mask is ignored, since a tfile holds all registers or none. */
		rsp_get_hex_text(in, &code);
		actions->has_registers = true;
		return in->failed ? server_malformed() : NULL;
	}
	if (rsp_accept(in, "M"))
		get_range_as_code(in, &code);
	else if (rsp_accept(in, "X"))
		get_code(in, &code);
	else if (rsp_accept(in, "L"))
		return error_new(TRAIL_ERROR_UNSUPPORTED, "static tracepoints are not supported");
	else
		rsp_fail(in);
	if (in->failed || !code.size)
		return server_malformed();
	uint8_t size[2];
	store_le(size, code.size, sizeof(size));
	rsp_put_bytes(&actions->expressions, size, sizeof(size));
	rsp_put_bytes(&actions->expressions, code.data, code.size);
	return code.failed || actions->expressions.failed ? error_no_memory() : NULL;
}

static struct trail_error *add_actions(struct tracing *tracing, struct rsp_scanner *in)
{
	struct tracepoint *tracepoint = definitions_find(&tracing->definitions, in);
	rsp_expect(in, ":");
	if (in->failed)
		return server_malformed();
	if (tracepoint && tracepoint->is_sent_back) {
		rsp_get_field(in, '-');
		return NULL;
	}
	if (!tracepoint || tracepoint < tracing->definitions.tracepoints + tracing->installed)
		return no_such_tracepoint();
	struct trail_error *err = NULL;
	while (!err && in->left && !rsp_is(*in, "-")) {
		tracepoint->is_in_stepping |= rsp_accept(in, "S");
		err = get_action(in, tracepoint->is_in_stepping ? &tracepoint->at_step
								: &tracepoint->at_hit);
	}
	return err;
}

static void get_tracepoint(struct rsp_scanner *in, struct tracepoint *out)
{
	out->number = (uint32_t)rsp_get_bounded(in, UINT32_MAX);
	rsp_expect(in, ":");
	out->address = rsp_get_number(in);
	out->is_enabled = rsp_accept(in, ":E");
	if (!out->is_enabled)
		rsp_expect(in, ":D");
	rsp_expect(in, ":");
	out->step_count = rsp_get_number(in);
	rsp_expect(in, ":");
	out->pass_count = rsp_get_number(in);
	if (rsp_accept(in, ":F"))
		out->fast_size = rsp_get_number(in);
	if (rsp_accept(in, ":X"))
		get_code(in, &out->condition);
	if (in->left && !rsp_is(*in, "-"))
		rsp_fail(in);
}

static bool is_alike(const struct tracepoint *a, const struct tracepoint *b)
{
	size_t size = a->condition.size;
	return a->address == b->address && a->step_count == b->step_count &&
	       a->pass_count == b->pass_count && size == b->condition.size &&
	       (!size || memcmp(a->condition.data, b->condition.data, size) == 0);
}

/* GDB 13 sends back the tracepoints that it has just learned of, under its own numbers. Adding them
 * would collect each hit twice. */
static bool take_back(struct tracing *tracing, const struct tracepoint *sent)
{
	for (size_t i = 0; tracing->experiment && i < tracing->installed; i++) {
		struct tracepoint *known = &tracing->definitions.tracepoints[i];
		if (!known->is_inherited || known->is_replaced || !is_alike(known, sent))
			continue;
		known->is_inherited = false;
		known->is_sent_back = true;
		known->number = tracing->experiment->tracepoints[i].number = sent->number;
		rsp_buffer_clear(&known->sources);
		set_enabled(tracing, known, sent->is_enabled);
		return true;
	}
	return false;
}

static struct trail_error *add_tracepoint(struct tracing *tracing, struct rsp_scanner *in)
{
	struct definitions *definitions = &tracing->definitions;
	struct rsp_scanner again = *in;
	struct tracepoint added = {0};
	get_tracepoint(in, &added);
	struct trail_error *err = NULL;
	if (in->failed)
		err = server_malformed();
	else if (!added.number || added.number > TRACEPOINT_NUMBER_MAX)
		err = error_new(TRAIL_ERROR_RANGE, "a tracepoint's number must be from 1 to %d",
				TRACEPOINT_NUMBER_MAX);
	else if (definitions->tracepoint_count == AGENT_TRACEPOINTS_MAX)
		err = error_new(TRAIL_ERROR_RANGE, "tracepoints may have %d locations in all",
				AGENT_TRACEPOINTS_MAX);
	else if (added.condition.failed ||
		 !ARRAY_RESERVE(definitions->tracepoints, definitions->tracepoint_capacity,
				definitions->tracepoint_count + 1))
		err = error_no_memory();
	err = err ? err : tracing_install(tracing);
	if (err || take_back(tracing, &added)) {
		release_tracepoint(&added);
		return err;
	}
	/* GDB sends a location again when its library is loaded again. */
	struct tracepoint *earlier = definitions_find(definitions, &again);
	if (earlier) {
		set_enabled(tracing, earlier, false);
		earlier->is_replaced = true;
	}
	definitions->tracepoints[definitions->tracepoint_count++] = added;
	return NULL;
}

struct trail_error *tracing_define_tracepoint(struct gdb_server *server, void *state,
					      struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	struct tracing *tracing = state;
	struct trail_error *err = count_bytes(&tracing->definitions, in->left);
	if (!err)
		err = rsp_accept(in, "-") ? add_actions(tracing, in) : add_tracepoint(tracing, in);
	/* A last "-" promises more actions. */
	if (!err && !in->left)
		err = tracing_install(tracing);
	rsp_put(reply, "OK");
	return err;
}

static void add_source(struct tracepoint *tracepoint, const char *kind,
		       const struct rsp_buffer *text)
{
	struct rsp_buffer *lines = &tracepoint->sources;
	char start[64];
	int size = snprintf(start, sizeof(start),
			    "tp Z%" PRIx32 ":%" PRIx64 "%s0:%zx:", tracepoint->number,
			    tracepoint->address, kind, text->size);
	/* Without its source the action still works, whereas a long line spoils a whole tfile. */
	if ((size_t)size + 2 * text->size > TFILE_LINE_MAX)
		return;
	rsp_put(lines, start);
	rsp_put_hex(lines, text->data, text->size);
	rsp_put(lines, "\n");
}

struct trail_error *tracing_define_source(struct gdb_server *server, void *state,
					  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	struct tracing *tracing = state;
	AUTO_RSP_BUFFER struct rsp_buffer text = {0};
	struct tracepoint *tracepoint = definitions_find(&tracing->definitions, in);
	const char *kind = rsp_accept(in, ":cmd:")    ? ":cmd:"
			   : rsp_accept(in, ":cond:") ? ":cond:"
						      : NULL;
	if (!kind)
		rsp_expect(in, kind = ":at:");
	rsp_expect(in, "0:"); /* GDB never sends a text in pieces */
	rsp_get_number(in);
	rsp_expect(in, ":");
	rsp_get_hex_text(in, &text);
	if (!rsp_at_end(in))
		return server_malformed();
	if (!tracepoint)
		return no_such_tracepoint();
	struct trail_error *err = count_bytes(&tracing->definitions, text.size + 1);
	if (err)
		return err;
	add_source(tracepoint, kind, &text);
	rsp_put(reply, "OK");
	/* GDB breaks its promise of actions if they turn out to collect nothing. */
	return tracepoint->sources.failed ? error_no_memory() : tracing_install(tracing);
}

struct trail_error *tracing_define_variable(struct gdb_server *server, void *state,
					    struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	struct tracing *tracing = state;
	struct definitions *definitions = &tracing->definitions;
	AUTO_RSP_BUFFER struct rsp_buffer name = {0};
	struct agent_variable initial = {.number = (uint32_t)rsp_get_bounded(in, UINT16_MAX)};
	rsp_expect(in, ":");
	initial.value = rsp_get_number(in);
	rsp_expect(in, ":");
	initial.is_clock = rsp_get_number(in) != 0;
	rsp_expect(in, ":");
	struct rsp_scanner hex = *in;
	rsp_get_hex_text(in, &name);
	if (!rsp_at_end(in))
		return server_malformed();

	size_t at = 0;
	while (at < definitions->variable_count &&
	       definitions->variables[at].initial.number != initial.number)
		at++;
	if (at == AGENT_VARIABLES_MAX || name.size > VARIABLE_NAME_MAX)
		return error_new(TRAIL_ERROR_RANGE,
				 "there may be %d state variables, with names of %d bytes",
				 AGENT_VARIABLES_MAX, VARIABLE_NAME_MAX);
	char *copy = strndup(hex.next, hex.left);
	if (!copy)
		return error_no_memory();
	free(definitions->variables[at].name);
	definitions->variables[at] = (struct state_variable){initial, copy};
	definitions->variable_count += at == definitions->variable_count;
	rsp_put(reply, "OK");
	return tracing_install(tracing);
}

struct trail_error *tracing_define_constant(struct gdb_server *server, void *state,
					    struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	struct definitions *definitions = &((struct tracing *)state)->definitions;
	definitions->constant_count = 0;
	do {
		struct address_range range = {.start = rsp_get_number(in)};
		rsp_expect(in, ",");
		range.end = rsp_get_number(in);
		if (!in->failed && definitions->constant_count < TRACING_RANGES_MAX)
			definitions->constant[definitions->constant_count++] = range;
	} while (rsp_accept(in, ":"));
	rsp_put(reply, "OK");
	return rsp_at_end(in) ? NULL : server_malformed();
}

static struct trail_error *change(struct tracing *tracing, struct rsp_scanner *in, bool is_enabled,
				  struct rsp_buffer *reply)
{
	struct tracepoint *tracepoint = definitions_find(&tracing->definitions, in);
	if (!rsp_at_end(in))
		return server_malformed();
	if (!tracepoint)
		return no_such_tracepoint();
	set_enabled(tracing, tracepoint, is_enabled);
	rsp_put(reply, "OK");
	return NULL;
}

struct trail_error *tracing_enable(struct gdb_server *server, void *state, struct rsp_scanner *in,
				   struct rsp_buffer *reply)
{
	(void)server;
	return change(state, in, true, reply);
}

struct trail_error *tracing_disable(struct gdb_server *server, void *state, struct rsp_scanner *in,
				    struct rsp_buffer *reply)
{
	(void)server;
	return change(state, in, false, reply);
}
