/* Reading and writing registers and memory. */
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "gdb/service.h"

static struct target *viewed(struct gdb_server *server)
{
	return server->view ? server->view : server->target;
}

/* A GDB that has not read the description refuses more registers than it expects. */
static size_t register_count(const struct gdb_server *server)
{
	const struct register_layout *layout = server->target->layout;
	return server->has_description ? layout->count : layout->bare_count;
}

static struct trail_error *put_registers(struct gdb_server *server, size_t first, size_t end,
					 struct rsp_buffer *reply)
{
	struct target *target = viewed(server);
	struct register_values values = {0};
	struct trail_error *err = target->ops->read_registers(target, server->thread, &values);
	for (size_t i = first; !err && i < end; i++) {
		const struct register_slot *slot = &server->target->layout->slots[i];
		if (values.is_known[i])
			rsp_put_hex(reply, values.bytes + slot->offset, slot->size);
		for (size_t byte = 0; !values.is_known[i] && byte < slot->size; byte++)
			rsp_put(reply, "xx");
	}
	return err;
}

static struct trail_error *handle_read_registers(struct gdb_server *server, void *state,
						 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	return in->left ? server_malformed()
			: put_registers(server, 0, register_count(server), reply);
}

static struct trail_error *handle_read_register(struct gdb_server *server, void *state,
						struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	uint64_t number = rsp_get_bounded(in, REGISTERS_MAX * 16);
	if (!rsp_at_end(in))
		return server_malformed();
	if (number < register_count(server))
		return put_registers(server, number, number + 1, reply);
	rsp_put(reply, "xx");
	return NULL;
}

static struct trail_error *refuse_write(const struct gdb_server *server)
{
	return error_new(TRAIL_ERROR_UNSUPPORTED, "%s",
			 server->view ? "a trace frame can't be changed; leave it with `tfind none`"
				      : "the past can't be changed: a recording is read-only, and "
					"its functions can't be called");
}

static struct trail_error *write_registers(struct gdb_server *server, struct rsp_scanner *in,
					   size_t first, size_t end, struct rsp_buffer *reply)
{
	struct target *target = server->target;
	struct register_values values = {0};
	for (size_t i = first; i < end && (i == first || in->left); i++) {
		const struct register_slot *slot = &target->layout->slots[i];
		rsp_get_hex(in, values.bytes + slot->offset, slot->size);
		values.is_known[i] = true;
	}
	if (!rsp_at_end(in))
		return server_malformed();
	if (server->view || !target->ops->write_registers)
		return refuse_write(server);
	rsp_put(reply, "OK");
	return target->ops->write_registers(target, server->thread, &values);
}

static struct trail_error *handle_write_registers(struct gdb_server *server, void *state,
						  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	return write_registers(server, in, 0, register_count(server), reply);
}

static struct trail_error *handle_write_register(struct gdb_server *server, void *state,
						 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	size_t number = rsp_get_bounded(in, server->target->layout->count - 1);
	rsp_expect(in, "=");
	return write_registers(server, in, number, number + 1, reply);
}

static struct trail_error *handle_read_memory(struct gdb_server *server, void *state,
					      struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	uint64_t address = rsp_get_number(in);
	rsp_expect(in, ",");
	uint64_t size = rsp_get_number(in);
	if (!rsp_at_end(in) || !size)
		return server_malformed();
	size = size < RSP_PACKET_MAX / 2 ? size : RSP_PACKET_MAX / 2;
	size = address + size < address ? -address : size;
	AUTO_FREE uint8_t *bytes = malloc(size);
	if (!bytes)
		return error_no_memory();
	struct target *target = viewed(server);
	size_t done = 0;
	struct trail_error *err =
		target->ops->read_memory(target, server->thread, address, bytes, size, &done);
	if (!err && !done)
		return error_new(TRAIL_ERROR_RANGE, "there is no memory at 0x%" PRIx64, address);
	rsp_put_hex(reply, bytes, err ? 0 : done);
	return err;
}

/* M and X. */
static struct trail_error *handle_write_memory(struct gdb_server *server, void *state,
					       struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	struct target *target = server->target;
	bool is_binary = in->next[-1] == 'X';
	uint64_t address = rsp_get_number(in);
	rsp_expect(in, ",");
	uint64_t size = rsp_get_number(in);
	rsp_expect(in, ":");
	AUTO_RSP_BUFFER struct rsp_buffer bytes = {0};
	(is_binary ? rsp_get_binary : rsp_get_hex_text)(in, &bytes);
	if (!rsp_at_end(in) || bytes.size != size)
		return server_malformed();
	rsp_put(reply, "OK");
	if (!size) /* GDB is asking whether X works */
		return NULL;
	if (server->view || !target->ops->write_memory)
		return refuse_write(server);
	return target->ops->write_memory(target, server->thread, address, bytes.data, size);
}

static struct trail_error *read_description(struct gdb_server *server, void *state,
					    const char *annex, struct rsp_buffer *out)
{
	(void)state;
	if (strcmp(annex, "target.xml") != 0)
		return server_malformed();
	server->has_description = true;
	rsp_put(out, server->target->layout->xml);
	return NULL;
}

static void put_features(struct gdb_server *server, void *state, struct rsp_buffer *reply)
{
	(void)state;
	/* A GDB without XML would read it, and drop it. Only one that knows x86 says if it has XML.
	 */
	enum trail_isa isa = server->target->layout->isa;
	if (server->client.has_xml || (isa != TRAIL_ISA_X86_64 && isa != TRAIL_ISA_X86_32))
		rsp_put(reply, ";qXfer:features:read+");
}

const struct gdb_service gdb_service_values = {
	.features = put_features,
	.packets =
		(const struct gdb_packet[]){
			{"g", handle_read_registers, 0},
			{"p", handle_read_register, 0},
			{"G", handle_write_registers, 0},
			{"P", handle_write_register, 0},
			{"m", handle_read_memory, PACKET_NUMERIC_ERRORS},
			{"M", handle_write_memory, PACKET_NUMERIC_ERRORS | PACKET_PRINTS_ERRORS},
			{"X", handle_write_memory, PACKET_NUMERIC_ERRORS | PACKET_PRINTS_ERRORS},
			{0},
		},
	.objects = (const struct gdb_object[]){{"features", read_description}, {0}},
};
