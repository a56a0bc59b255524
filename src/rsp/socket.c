#include "rsp/socket.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "rsp/payload.h"

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_un local;
};

struct endpoint {
	union socket_address address;
	socklen_t size;
};

static struct trail_error *resolve_path(const char *path, struct endpoint *out)
{
	if (!path[0] || strlen(path) >= sizeof(out->address.local.sun_path))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "a socket's path must have from 1 to %zu bytes, unlike '%s'",
				 sizeof(out->address.local.sun_path) - 1, path);
	*out = (struct endpoint){.address.local.sun_family = AF_UNIX,
				 .size = sizeof(out->address.local)};
	memcpy(out->address.local.sun_path, path, strlen(path));
	return NULL;
}

static struct trail_error *resolve(const char *address, struct endpoint *out)
{
	struct rsp_scanner in = rsp_scan(address);
	if (rsp_accept(&in, "unix:") || strchr(address, '/'))
		return resolve_path(in.next, out);
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
	if (rsp_accept(&in, "tcp6:"))
		hints.ai_family = AF_INET6;
	else if (rsp_accept(&in, "tcp4:"))
		hints.ai_family = AF_INET;
	else
		rsp_accept(&in, "tcp:");

	const char *colon = strrchr(in.next, ':');
	const char *port = colon ? colon + 1 : in.next;
	uint64_t number;
	if (!text_to_number(port, &number) || number > UINT16_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "'%s' is not an address; give [HOST]:PORT, or a socket's path",
				 address);
	size_t length = colon ? (size_t)(colon - in.next) : 0;
	bool has_brackets = length >= 2 && in.next[0] == '[' && in.next[length - 1] == ']';
	AUTO_FREE char *host = strndup(in.next + has_brackets, has_brackets ? length - 2 : length);
	if (!host)
		return error_no_memory();
	const char *loopback = hints.ai_family == AF_INET6 ? "::1" : "127.0.0.1";
	struct addrinfo *found;
	int failure = getaddrinfo(!host[0] || strcmp(host, "localhost") == 0 ? loopback : host,
				  port, &hints, &found);
	if (failure)
		return error_new(TRAIL_ERROR_SYSTEM, "can't find the host of '%s': %s", address,
				 gai_strerror(failure));
	*out = (struct endpoint){.size = found->ai_addrlen};
	memcpy(&out->address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return NULL;
}

static void describe(const union socket_address *address, struct rsp_listener *out)
{
	if (address->any.sa_family == AF_INET) {
		out->port = ntohs(address->v4.sin_port);
		out->is_local = ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
	} else if (address->any.sa_family == AF_INET6) {
		out->port = ntohs(address->v6.sin6_port);
		out->is_local = IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
	} else {
		out->is_local = true;
		memcpy(out->path, address->local.sun_path, sizeof(out->path));
	}
}

static struct trail_error *give_up(int descriptor, const char *action, const char *address)
{
	struct trail_error *err = error_system(errno, "can't %s %s", action, address);
	cleanup_close(&descriptor);
	return err;
}

struct trail_error *rsp_listen(const char *address, struct rsp_listener *out)
{
	struct endpoint at = {0};
	struct trail_error *err = resolve(address, &at);
	if (err)
		return err;
	int descriptor = socket(at.address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	/* Linux gives a Unix socket's file the mode that the socket had before bind(). */
	if (descriptor < 0 || fchmod(descriptor, 0600) != 0 ||
	    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
	    bind(descriptor, &at.address.any, at.size) != 0 || listen(descriptor, 1) != 0 ||
	    getsockname(descriptor, &at.address.any, &at.size) != 0)
		return give_up(descriptor, "listen on", address);
	*out = (struct rsp_listener){.descriptor = descriptor};
	describe(&at.address, out);
	return NULL;
}

/* Each packet waits for an answer, so none may be held back. A Unix socket refuses the option. */
static void send_at_once(int descriptor)
{
	setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

struct trail_error *rsp_listener_accept(const struct rsp_listener *listener, int *out)
{
	int descriptor;
	do
		descriptor = accept4(listener->descriptor, NULL, NULL, SOCK_CLOEXEC);
	while (descriptor < 0 && (errno == EINTR || errno == ECONNABORTED));
	if (descriptor < 0)
		return error_system(errno, "can't accept a connection");
	send_at_once(descriptor);
	*out = descriptor;
	return NULL;
}

void rsp_listener_close(struct rsp_listener *listener)
{
	if (listener->path[0])
		unlink(listener->path);
	cleanup_close(&listener->descriptor);
	*listener = (struct rsp_listener){.descriptor = -1};
}

struct trail_error *rsp_connect(const char *address, int *out)
{
	struct endpoint at = {0};
	struct trail_error *err = resolve(address, &at);
	if (err)
		return err;
	int descriptor = socket(at.address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (descriptor < 0 || connect(descriptor, &at.address.any, at.size) != 0)
		return give_up(descriptor, "connect to", address);
	send_at_once(descriptor);
	*out = descriptor;
	return NULL;
}
