#include <string.h>
#include <sys/mman.h>

#include "agent/collect.h"
#include "agent_targets.h"
#include "base/cleanup.h"
#include "gdb/server.h"

enum {
	INSTRUCTIONS = 12,
	LOOP_LENGTH = 4
};

/* It runs a loop of four instructions at the start of its memory, three times. */
struct toy_target {
	struct target target;
	struct agent_experiment *experiment;
};

static struct trail_error *share(struct target *target, size_t size, struct agent_experiment **out)
{
	struct toy_target *toy = (struct toy_target *)target;
	free(toy->experiment);
	*out = toy->experiment = size < agent_experiment_size(1 << 20) ? calloc(1, size) : NULL;
	return *out ? NULL : error_no_memory();
}

static struct trail_error *run(struct target *target, struct gdb_client *client)
{
	(void)client;
	struct agent_experiment *experiment = ((struct toy_target *)target)->experiment;
	struct agent_stepping stepping = {0};
	for (uint64_t i = 0; i < INSTRUCTIONS; i++) {
		struct toy toy;
		struct agent_place place = {TOY_MEMORY_START + i % LOOP_LENGTH, 1, i + 1};
		toy_start(&toy, i, true);
		agent_step(experiment, &toy.machine, &place, &stepping);
		agent_hit(experiment, &toy.machine, &place, &stepping);
	}
	return NULL;
}

static struct trail_error *read_memory(struct target *target, struct thread_id thread,
				       uint64_t address, void *bytes, size_t size, size_t *done)
{
	(void)target, (void)thread;
	struct toy toy;
	toy_start(&toy, 0, true);
	*done = toy.machine.read_memory(&toy, address, bytes, size);
	return NULL;
}

static struct trail_error *read_registers(struct target *target, struct thread_id thread,
					  struct register_values *out)
{
	(void)target, (void)thread, (void)out;
	return NULL;
}

static const struct target_ops ops = {.read_registers = read_registers,
				      .read_memory = read_memory,
				      .share_experiment = share,
				      .run_experiment = run};

static const struct register_description description = {
	.architecture = "toy",
	.is_big_endian = true,
	.pc = "r3",
	.sp = "r2",
	.features = (const struct register_feature[]){
		{"toy", NULL,
		 (const struct register_spec[]){{"r", 64, .count = TOY_REGISTERS}, {0}}},
		{0}}};

/* Nothing that reaches files, or a part of the target that the toy lacks. */
static bool is_allowed(struct rsp_scanner packet)
{
	return !rsp_accept(&packet, "QTSave") &&
	       (rsp_accept(&packet, "QT") || rsp_accept(&packet, "qT") || rsp_is(packet, "g") ||
		rsp_accept(&packet, "m") || rsp_accept(&packet, "qXfer:traceframe-info:")) &&
	       !rsp_accept(&packet, "hread");
}

static int write_requests(const char *packets, size_t size)
{
	AUTO_RSP_BUFFER struct rsp_buffer framed = {0};
	rsp_put(&framed, "");
	for (struct rsp_scanner in = {packets, size, false}; in.left;) {
		struct rsp_scanner packet = rsp_get_field(&in, '\n');
		if (is_allowed(packet) && !memchr(packet.next, '$', packet.left) &&
		    !memchr(packet.next, '#', packet.left))
			rsp_encode(&framed, packet.next, packet.left);
	}
	int file = memfd_create("requests", MFD_CLOEXEC);
	if (file < 0 || pwrite(file, framed.data, framed.size, 0) != (ssize_t)framed.size)
		abort();
	return file;
}

static char *read_replies(int file)
{
	struct rsp_buffer lines = {0};
	struct rsp_decoder decoder = {0};
	char bytes[4096];
	rsp_put(&lines, "");
	lseek(file, 0, SEEK_SET);
	for (ssize_t size; (size = read(file, bytes, sizeof(bytes))) > 0;)
		for (size_t at = 0; at < (size_t)size;) {
			enum rsp_item item;
			at += rsp_decode(&decoder, bytes + at, (size_t)size - at, &item);
			struct rsp_scanner reply = {decoder.payload.data, decoder.payload.size,
						    false};
			if (item == RSP_GARBLED || item == RSP_OVERSIZED)
				abort();
			if (item == RSP_PACKET && (rsp_is(reply, "OK") || !rsp_accept(&reply, "O")))
				rsp_printf(&lines, "%.*s\n", (int)reply.left,
					   reply.left ? reply.next : "");
		}
	rsp_buffer_release(&decoder.payload);
	return lines.data;
}

char *tracing_converse(const char *packets, size_t size)
{
	struct register_layout layout;
	struct toy_target toy = {{.ops = &ops, .layout = &layout, .stop.thread = {1, 1}}, NULL};
	AUTO_CLOSE int input = write_requests(packets, size);
	AUTO_CLOSE int output = memfd_create("replies", MFD_CLOEXEC);
	if (register_layout_build(&description, &layout) ||
	    gdb_serve(&toy.target, input, output, NULL, &(bool){false}))
		abort();
	register_layout_release(&layout);
	free(toy.experiment);
	return read_replies(output);
}

bool fuzz_tracing(const uint8_t *data, size_t size)
{
	AUTO_FREE char *replies = tracing_converse((const char *)data, size);
	return !strstr(replies, "E.");
}
