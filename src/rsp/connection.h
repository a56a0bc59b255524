/* Either end of a remote-protocol connection. It deals with acknowledgements itself. */
#ifndef RSP_CONNECTION_H
#define RSP_CONNECTION_H

#include "rsp/framing.h"

enum rsp_role {
	RSP_SERVER,
	RSP_CLIENT,
};

struct rsp_connection {
	int input; /* poll it for more, but only after rsp_receive() gave RSP_NOTHING */
	int output;
	bool acknowledges; /* clear it once QStartNoAckMode is agreed */

	struct rsp_decoder decoder;
	struct rsp_buffer sent; /* the last frame, in case it is asked for again */
	unsigned unanswered;	/* asides and probes, each of which GDB answers with a NAK */
	bool is_closed;
	size_t unread_at;
	size_t unread_end;
	char unread[16384];
};

/* Borrows the descriptors, which may be the same. */
void rsp_connection_start(struct rsp_connection *connection, enum rsp_role role, int input,
			  int output);
void rsp_connection_release(struct rsp_connection *connection);

/* Waits for at most `milliseconds` of silence, or for ever if that is -1. Gives no RSP_ACK or
 * RSP_NAK, nor RSP_GARBLED while it can ask again. After RSP_PACKET, `*packet` is borrowed until
 * the next call, and a NUL follows it. */
enum rsp_item rsp_receive(struct rsp_connection *connection, int milliseconds,
			  struct rsp_scanner *packet);

/* Never waits, and leaves packets for rsp_receive(). True if Ctrl-C came or the peer is gone. */
bool rsp_take_interrupt(struct rsp_connection *connection);

/* Whether a packet has begun to arrive, or the peer is gone. Waits for at most that much silence.
 */
bool rsp_has_packet(struct rsp_connection *connection, int milliseconds);

/* Binary data in the payload must be escaped already. A peer that is gone is no error here:
 * rsp_receive() reports it. Pipes need SIGPIPE ignored. */
void rsp_send(struct rsp_connection *connection, const char *payload, size_t size);
void rsp_notify(struct rsp_connection *connection, const char *payload, size_t size);
void rsp_send_interrupt(struct rsp_connection *connection);

/* Only for GDB itself, while it awaits a reply that can carry no text. It prints a frame whose run
 * length is invalid, and then goes on waiting. Does nothing while packets are acknowledged. */
void rsp_send_aside(struct rsp_connection *connection, const char *text);

/* The same with no text. GDB answers only while it awaits a reply, and else ignores it later. */
void rsp_send_probe(struct rsp_connection *connection);

/* Waits until GDB has answered. Returns false if a packet came first, or it is gone. */
bool rsp_await_answers(struct rsp_connection *connection);

#endif
