#include "packets_target.h"

#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "gdb/server.h"

#define PAGE_AT 0x1000

static const struct target_thread threads[] = {{.id = {7, 7}, .name = "a<\1\xff"}, {.id = {7, 8}}};
static uint8_t page[4096];

static struct trail_error *list_threads(struct target *target, const struct target_thread **out,
					size_t *count)
{
	(void)target;
	*out = threads;
	*count = 2;
	return NULL;
}

static struct trail_error *read_registers(struct target *target, struct thread_id thread,
					  struct register_values *out)
{
	register_set(target->layout, out, target->layout->pc, PAGE_AT + thread.tid);
	register_set(target->layout, out, register_find(target->layout, "fs_base"), PAGE_AT);
	return NULL;
}

static size_t part_in_page(uint64_t address, size_t size)
{
	size_t room = address - PAGE_AT < sizeof(page) ? PAGE_AT + sizeof(page) - address : 0;
	return size < room ? size : room;
}

static struct trail_error *read_memory(struct target *target, struct thread_id thread,
				       uint64_t address, void *bytes, size_t size, size_t *done)
{
	(void)target;
	(void)thread;
	*done = part_in_page(address, size);
	if (*done)
		memcpy(bytes, page + (address - PAGE_AT), *done);
	return NULL;
}

static struct trail_error *write_memory(struct target *target, struct thread_id thread,
					uint64_t address, const void *bytes, size_t size)
{
	(void)target;
	(void)thread;
	if (part_in_page(address, size) < size)
		return error_new(TRAIL_ERROR_RANGE, "no memory");
	memcpy(page + (address - PAGE_AT), bytes, size);
	return NULL;
}

/* It stops at the first point, with the sum of that one's conditions as the address. */
static struct trail_error *resume(struct target *target, const struct resumption *how,
				  struct gdb_client *client)
{
	(void)client;
	const struct stop_point *point = how->points->count ? how->points->items : NULL;
	target->stop = (struct stop){point ? STOP_WATCHPOINT : STOP_SIGNAL, how->thread,
				     .number = how->signal};
	for (size_t i = 0; point && i < point->condition_count; i++)
		for (size_t j = 0; j < point->conditions[i].size; j++)
			target->stop.address += point->conditions[i].code[j];
	return NULL;
}

static void read_replies(int output, struct rsp_buffer *replies)
{
	struct rsp_connection connection;
	struct rsp_scanner packet;
	lseek(output, 0, SEEK_SET);
	rsp_connection_start(&connection, RSP_CLIENT, output, -1);
	connection.acknowledges = false;
	rsp_put(replies, "");
	for (enum rsp_item item; (item = rsp_receive(&connection, -1, &packet)) != RSP_CLOSED;) {
		if (item != RSP_PACKET)
			abort();
		rsp_put_bytes(replies, packet.next, packet.left);
		rsp_put(replies, "\n");
	}
	rsp_connection_release(&connection);
}

void packets_serve(const void *bytes, size_t size, struct rsp_buffer *replies)
{
	static const struct target_ops ops = {.threads = list_threads,
					      .read_registers = read_registers,
					      .read_memory = read_memory,
					      .write_memory = write_memory,
					      .resume = resume};
	static struct register_layout layout;
	if (!layout.xml && register_layout_x86_64(0, &layout))
		abort();
	struct target target = {.ops = &ops,
				.abilities = TARGET_REVERSES | TARGET_CATCHES_SYSCALLS,
				.layout = &layout,
				.stop.thread = threads[0].id};
	memset(page, 0, sizeof(page));
	AUTO_CLOSE int input = memfd_create("input", 0);
	AUTO_CLOSE int output = memfd_create("output", 0);
	if (pwrite(input, bytes, size, 0) != (ssize_t)size ||
	    gdb_serve(&target, input, output, NULL, &(bool){false}))
		abort();
	read_replies(output, replies);
}

bool fuzz_packets(const uint8_t *data, size_t size)
{
	AUTO_RSP_BUFFER struct rsp_buffer replies = {0};
	AUTO_RSP_BUFFER struct rsp_buffer framed = {0};
	packets_serve(data, size, &replies);
	for (struct rsp_scanner in = {(const char *)data, size, false}; in.left;) {
		struct rsp_scanner line = rsp_get_field(&in, '\n');
		rsp_encode(&framed, line.next, line.left);
	}
	rsp_buffer_clear(&replies);
	rsp_put(&replies, "\n");
	packets_serve(framed.data, framed.size, &replies);
	return !memmem(replies.data, replies.size, "\nE", 2);
}
