#include "gdb/client.h"

#include <poll.h>
#include <stdarg.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/text.h"

/* GDB's packet buffer grows, but a small piece is safe in any release. */
#define OUTPUT_PIECE 2048

bool client_interrupted(struct gdb_client *client)
{
	if (client && client->is_awaited)
		client->has_interrupted |=
			poll(&(struct pollfd){client->connection.input, POLLIN, 0}, 1, 0) > 0;
	else if (client && !client->has_interrupted)
		client->has_interrupted = rsp_take_interrupt(&client->connection) ||
					  ((client->yields || client->is_probed) &&
					   rsp_has_packet(&client->connection, 0));
	return client && client->has_interrupted;
}

int client_descriptor(const struct gdb_client *client)
{
	return client ? client->connection.input : -1;
}

bool client_still_waits(struct gdb_client *client)
{
	return !client->is_probed || rsp_await_answers(&client->connection);
}

static void send_output(struct gdb_client *client, const char *payload, size_t size)
{
	if (!client_still_waits(client))
		return;
	rsp_send(&client->connection, payload, size);
	if (client->is_probed)
		rsp_send_probe(&client->connection);
}

void client_keep_waiting(struct gdb_client *client)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
	int64_t now = 2 * time.tv_sec + time.tv_nsec / 500000000;
	if (!client || !client->takes_output || client->last_reassured == now)
		return;
	client->last_reassured = now;
	client_interrupted(client);
	if (client->is_probed && client->connection.unanswered)
		return;
	client->is_probed = client->is_gdb_itself && !client->connection.acknowledges;
	send_output(client, "O", 1);
}

static void send_line(struct gdb_client *client, const char *message)
{
	AUTO_FREE char *line = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&line, &size);
	if (!out)
		return;
	text_write_escaped(out, message);
	fputc('\n', out);
	if (fclose(out) != 0)
		return;
	for (size_t at = 0; at < size; at += OUTPUT_PIECE) {
		AUTO_RSP_BUFFER struct rsp_buffer packet = {0};
		rsp_put(&packet, "O");
		rsp_put_hex(&packet, line + at,
			    size - at < OUTPUT_PIECE ? size - at : OUTPUT_PIECE);
		if (!packet.failed)
			send_output(client, packet.data, packet.size);
	}
}

void client_print(struct gdb_client *client, const char *format, ...)
{
	char *message;
	va_list arguments;
	va_start(arguments, format);
	int size = client ? vasprintf(&message, format, arguments) : -1;
	va_end(arguments);
	if (size < 0)
		return;
	if (client->takes_output)
		send_line(client, message);
	else if (client->notice)
		client->notice(message);
	free(message);
}

void client_explain(struct gdb_client *client, const char *message)
{
	client_print(client, "%s", message);
	if (client && client->is_gdb_itself && !client->takes_output && !client->sees_notices)
		rsp_send_aside(&client->connection, message);
}
