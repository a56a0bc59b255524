#include "rsp/connection.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void rsp_connection_start(struct rsp_connection *connection, enum rsp_role role, int input,
			  int output)
{
	*connection = (struct rsp_connection){.input = input,
					      .output = output,
					      .acknowledges = true,
					      .decoder.expands_runs = role == RSP_CLIENT};
}

void rsp_connection_release(struct rsp_connection *connection)
{
	rsp_buffer_release(&connection->decoder.payload);
	rsp_buffer_release(&connection->sent);
}

static void write_all(struct rsp_connection *connection, const char *bytes, size_t size)
{
	while (size && !connection->is_closed) {
		ssize_t done = send(connection->output, bytes, size, MSG_NOSIGNAL);
		if (done < 0 && errno == ENOTSOCK)
			done = write(connection->output, bytes, size);
		if (done >= 0) {
			bytes += done;
			size -= (size_t)done;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){connection->output, POLLOUT, 0}, 1, -1);
		} else if (errno != EINTR) {
			connection->is_closed = true;
		}
	}
}

/* Whether there are bytes to decode. */
static bool fill(struct rsp_connection *connection, int milliseconds)
{
	while (connection->unread_at == connection->unread_end && !connection->is_closed) {
		int ready = poll(&(struct pollfd){connection->input, POLLIN, 0}, 1, milliseconds);
		if (ready == 0)
			return false;
		ssize_t size = ready < 0 ? -1
					 : read(connection->input, connection->unread,
						sizeof(connection->unread));
		connection->unread_at = 0;
		connection->unread_end = size > 0 ? (size_t)size : 0;
		connection->is_closed =
			size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN);
	}
	return connection->unread_at < connection->unread_end;
}

static void take_nak(struct rsp_connection *connection)
{
	connection->unanswered -= connection->unanswered > 0;
	if (connection->acknowledges)
		write_all(connection, connection->sent.data, connection->sent.size);
}

enum rsp_item rsp_receive(struct rsp_connection *connection, int milliseconds,
			  struct rsp_scanner *packet)
{
	while (fill(connection, milliseconds)) {
		enum rsp_item item;
		connection->unread_at +=
			rsp_decode(&connection->decoder, connection->unread + connection->unread_at,
				   connection->unread_end - connection->unread_at, &item);
		if (item == RSP_NAK) {
			take_nak(connection);
		} else if (item == RSP_GARBLED && connection->acknowledges) {
			write_all(connection, "-", 1);
		} else if (item != RSP_NOTHING && item != RSP_ACK) {
			const struct rsp_buffer *payload = &connection->decoder.payload;
			if (item != RSP_INTERRUPT && connection->acknowledges)
				write_all(connection, "+", 1);
			if (item == RSP_PACKET)
				*packet = (struct rsp_scanner){payload->data, payload->size, false};
			return item;
		}
	}
	return connection->is_closed ? RSP_CLOSED : RSP_NOTHING;
}

bool rsp_take_interrupt(struct rsp_connection *connection)
{
	while (fill(connection, 0) && connection->unread[connection->unread_at] != '$') {
		char byte = connection->unread[connection->unread_at++];
		if (byte == '\3')
			return true;
		if (byte == '-')
			take_nak(connection);
	}
	return connection->is_closed;
}

bool rsp_has_packet(struct rsp_connection *connection, int milliseconds)
{
	while (fill(connection, milliseconds)) {
		if (connection->unread[connection->unread_at] == '$')
			return true;
		rsp_take_interrupt(connection);
	}
	return connection->is_closed;
}

/* A notification is framed like a packet, but is never acknowledged or sent again. */
void rsp_notify(struct rsp_connection *connection, const char *payload, size_t size)
{
	AUTO_RSP_BUFFER struct rsp_buffer frame = {0};
	rsp_encode(&frame, payload, size);
	connection->is_closed |= frame.failed;
	if (!frame.failed)
		frame.data[0] = '%';
	write_all(connection, frame.data, frame.size);
}

void rsp_send(struct rsp_connection *connection, const char *payload, size_t size)
{
	rsp_buffer_clear(&connection->sent);
	rsp_encode(&connection->sent, payload, size);
	connection->is_closed |= connection->sent.failed;
	write_all(connection, connection->sent.data, connection->sent.size);
}

static void send_bad_frame(struct rsp_connection *connection, const char *bytes, size_t size)
{
	if (connection->acknowledges)
		return;
	connection->unanswered++;
	write_all(connection, bytes, size);
}

/* The carriage return hides GDB's own complaint, on a terminal. */
void rsp_send_aside(struct rsp_connection *connection, const char *text)
{
	AUTO_RSP_BUFFER struct rsp_buffer frame = {0};
	rsp_put(&frame, "%\rbacktrail: ");
	rsp_put_plain(&frame, text);
	rsp_put(&frame, "*\1");
	if (!frame.failed)
		send_bad_frame(connection, frame.data, frame.size);
}

void rsp_send_probe(struct rsp_connection *connection)
{
	send_bad_frame(connection, "%$", 2);
}

bool rsp_await_answers(struct rsp_connection *connection)
{
	while (connection->unanswered && fill(connection, -1) &&
	       connection->unread[connection->unread_at] != '$')
		rsp_take_interrupt(connection);
	return !connection->unanswered;
}

void rsp_send_interrupt(struct rsp_connection *connection)
{
	write_all(connection, "\3", 1);
}
