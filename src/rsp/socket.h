/* Listening and connecting. An address is `PORT`, `:PORT`, `HOST:PORT` or `[IPV6]:PORT`, with an
 * optional `tcp:`, `tcp4:` or `tcp6:` first; or the path of a Unix socket, which holds a slash or
 * follows `unix:`. No host means loopback. Descriptors are closed on exec. */
#ifndef RSP_SOCKET_H
#define RSP_SOCKET_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct rsp_listener {
	int descriptor;
	uint16_t port;	/* the real one, if 0 was asked for; 0 for a Unix socket */
	bool is_local;	/* other machines can't reach it */
	char path[108]; /* of a Unix socket, which only its owner may use */
};

struct trail_error *rsp_listen(const char *address, struct rsp_listener *out);
struct trail_error *rsp_listener_accept(const struct rsp_listener *listener, int *out);

/* Removes a Unix socket's file. Closing twice is harmless. */
void rsp_listener_close(struct rsp_listener *listener);

struct trail_error *rsp_connect(const char *address, int *out);

#endif
