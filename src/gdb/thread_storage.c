/* Where a thread's thread-local variables are, with glibc on x86-64. The C library describes its
 * own structures for debuggers, in symbols that GDB looks up for us. */
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "gdb/service.h"
#include "trail/bytes.h"

#define TABLE_POINTER_AT 8 /* in the thread's control block */
#define TABLE_ENTRY_BYTES 16
#define PROGRAM_MODULE 1
#define DESCRIPTOR_OFFSET_AT 8

enum field {
	FIELD_MODULE,
	FIELD_STATIC_OFFSET,
	FIELD_COUNT,
};

static const char *const descriptor_names[FIELD_COUNT] = {
	"_thread_db_link_map_l_tls_modid",
	"_thread_db_link_map_l_tls_offset",
};

struct thread_storage {
	uint64_t descriptors[FIELD_COUNT]; /* their addresses */
};

/* Gives 0 for memory that can't be read. */
static uint64_t peek(struct gdb_server *server, uint64_t address, size_t size)
{
	struct target *target = server->target;
	uint8_t bytes[sizeof(uint64_t)];
	size_t done = 0;
	struct trail_error *err =
		target->ops->read_memory(target, server->thread, address, bytes, size, &done);
	trail_error_destroy(err);
	return !err && done == size ? load_le(bytes, size) : 0;
}

/* GDB offers again after each library that it loads. */
static struct trail_error *handle_symbol(struct gdb_server *server, void *state,
					 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct thread_storage *storage = state;
	uint64_t address = rsp_accept(in, ":") ? 0 : rsp_get_number(in);
	AUTO_RSP_BUFFER struct rsp_buffer name = {0};
	rsp_accept(in, ":");
	rsp_get_hex_text(in, &name);
	if (!rsp_at_end(in))
		return server_malformed();
	size_t next = name.size ? FIELD_COUNT : 0;
	for (size_t i = 0; i < FIELD_COUNT; i++) {
		if (strcmp(name.data, descriptor_names[i]) == 0) {
			storage->descriptors[i] = address;
			next = i + 1;
		}
	}
	if (next == FIELD_COUNT || server->target->layout->isa != TRAIL_ISA_X86_64) {
		rsp_put(reply, "OK");
		return NULL;
	}
	rsp_put(reply, "qSymbol:");
	rsp_put_hex(reply, descriptor_names[next], strlen(descriptor_names[next]));
	return NULL;
}

static uint64_t read_field(struct gdb_server *server, const struct thread_storage *storage,
			   uint64_t link_map, enum field field)
{
	uint64_t descriptor = storage->descriptors[field];
	uint64_t offset = descriptor ? peek(server, descriptor + DESCRIPTOR_OFFSET_AT, 4) : 0;
	return offset ? peek(server, link_map + offset, 8) : 0;
}

/* 0 if the thread has none yet. */
static uint64_t find_block(struct gdb_server *server, const struct thread_storage *storage,
			   uint64_t thread_pointer, uint64_t link_map)
{
	uint64_t module = PROGRAM_MODULE;
	if (link_map) {
		uint64_t below = read_field(server, storage, link_map, FIELD_STATIC_OFFSET);
		if ((int64_t)below > 0)
			return thread_pointer - below;
		module = read_field(server, storage, link_map, FIELD_MODULE);
	}
	uint64_t table = peek(server, thread_pointer + TABLE_POINTER_AT, 8);
	if (!module || !table || module > peek(server, table - TABLE_ENTRY_BYTES, 8))
		return 0;
	uint64_t block = peek(server, table + module * TABLE_ENTRY_BYTES, 8);
	return block == UINT64_MAX ? 0 : block;
}

static struct trail_error *handle_address(struct gdb_server *server, void *state,
					  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct target *target = server->target;
	struct thread_id id = server_get_thread(in);
	rsp_expect(in, ",");
	uint64_t offset = rsp_get_number(in);
	rsp_expect(in, ",");
	uint64_t link_map = rsp_get_number(in);
	if (!rsp_at_end(in))
		return server_malformed();
	struct target_thread thread;
	struct register_values values = {0};
	struct trail_error *err = target_find_thread(target, id, &thread);
	err = err ? err : target->ops->read_registers(target, thread.id, &values);
	if (err)
		return err;
	size_t base = register_find(target->layout, "fs_base");
	if (base == target->layout->count || !values.is_known[base])
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"thread-local variables need an x86-64 trail from `record --state`");
	uint64_t pointer = register_get(target->layout, &values, base);
	uint64_t block = pointer ? find_block(server, state, pointer, link_map) : 0;
	if (!block)
		return error_new(TRAIL_ERROR_RANGE,
				 "the thread has no storage for that module's variables yet");
	rsp_printf(reply, "%" PRIx64, block + offset);
	return NULL;
}

const struct gdb_service gdb_service_thread_storage = {
	.state_size = sizeof(struct thread_storage),
	.packets =
		(const struct gdb_packet[]){
			{"qSymbol", handle_symbol, 0},
			{"qGetTLSAddr", handle_address, PACKET_PRINTS_ERRORS},
			{0},
		},
};
