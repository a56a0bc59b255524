#include "view/server.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "rsp/socket.h"
#include "view/http.h"
#include "view/page.h"

#define CONNECTIONS_MAX 128u
#define PATIENCE_SECONDS 30
#define BACKGROUND_NICENESS 15
#define ADDRESS_SIZE 64

typedef struct trail_error *answer_fn(struct view_server *server,
				      const struct http_request *request, FILE *out);

static answer_fn answer_page, answer_overview, answer_chart, answer_totals, answer_listing,
	answer_events;

static const struct route {
	const char *name;
	answer_fn *answer;
	bool is_slow; /* it may go through the whole trail, so it makes way for zooming */
} routes[] = {
	{"", answer_page, false},	   {"overview", answer_overview, false},
	{"chart", answer_chart, false},	   {"totals", answer_totals, true},
	{"listing", answer_listing, true}, {"events", answer_events, true},
};

struct view_server {
	struct rsp_listener listener;
	struct view *view;
	char token[PAGE_SECRET_SIZE];
	char ticket[PAGE_SECRET_SIZE];
	char address[ADDRESS_SIZE];
	char ticket_address[ADDRESS_SIZE];
	atomic_bool ticket_used;
	atomic_uint connections;
	pthread_mutex_t locks[ARRAY_LENGTH(routes)];
	char *whole_totals; /* under that route's lock */
};

struct connection {
	struct view_server *server;
	int descriptor;
	char head[HTTP_HEAD_MAX + 1];
};

static struct trail_error *read_number(const struct http_request *request, const char *name,
				       uint64_t *out)
{
	const char *value = http_parameter(request, name);
	return value && text_to_number(value, out)
		       ? NULL
		       : error_new(TRAIL_ERROR_ARGUMENT, "'%s' must be a number", name);
}

static struct trail_error *read_range(const struct http_request *request, struct chart_request *out)
{
	struct trail_error *error = read_number(request, "track", &out->track);
	error = error ? error : read_number(request, "from", &out->from);
	return error ? error : read_number(request, "to", &out->to);
}

static struct trail_error *answer_page(struct view_server *server,
				       const struct http_request *request, FILE *out)
{
	(void)server;
	(void)request;
	return page_write_served(out);
}

static struct trail_error *answer_overview(struct view_server *server,
					   const struct http_request *request, FILE *out)
{
	(void)request;
	return view_put_overview(server->view, &(struct json_writer){.out = out});
}

static struct trail_error *answer_chart(struct view_server *server,
					const struct http_request *request, FILE *out)
{
	const char *axis = http_parameter(request, "axis");
	struct chart_request chart = {.by_time = axis && strcmp(axis, "time") == 0};
	struct trail_error *error = read_range(request, &chart);
	error = error ? error : read_number(request, "columns", &chart.columns);
	return error ? error
		     : view_put_chart(server->view, &chart, &(struct json_writer){.out = out});
}

static struct trail_error *remember_whole_totals(struct view_server *server)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	struct json_writer json = {.out = open_memstream(&text, &size)};
	if (!json.out)
		return error_no_memory();
	struct trail_error *error = view_put_totals(server->view, NULL, &json);
	if (fclose(json.out) && !error)
		error = error_no_memory();
	if (!error)
		server->whole_totals = TAKE(text);
	return error;
}

static struct trail_error *answer_totals(struct view_server *server,
					 const struct http_request *request, FILE *out)
{
	if (request->parameter_count) {
		struct chart_request part = {0};
		struct trail_error *error = read_range(request, &part);
		return error ? error
			     : view_put_totals(server->view, &part,
					       &(struct json_writer){.out = out});
	}
	struct trail_error *error = server->whole_totals ? NULL : remember_whole_totals(server);
	if (server->whole_totals)
		(void)fputs(server->whole_totals, out);
	return error;
}

static struct trail_error *answer_listing(struct view_server *server,
					  const struct http_request *request, FILE *out)
{
	uint64_t id = 0;
	struct trail_error *error = read_number(request, "id", &id);
	return error ? error
		     : view_put_listing(server->view, id, &(struct json_writer){.out = out});
}

static struct trail_error *answer_events(struct view_server *server,
					 const struct http_request *request, FILE *out)
{
	const char *text = http_parameter(request, "text");
	return view_put_events(server->view, text ? text : "", &(struct json_writer){.out = out});
}

static void send_all(int descriptor, const char *bytes, size_t size)
{
	for (ssize_t sent; size && (sent = send(descriptor, bytes, size, MSG_NOSIGNAL)) > 0;) {
		bytes += sent;
		size -= (size_t)sent;
	}
}

static void reply(const struct connection *connection, enum http_status status, const char *type,
		  const char *body)
{
	char head[512];
	bool redirects = status == HTTP_SEE_OTHER;
	int size = snprintf(head, sizeof(head),
			    "HTTP/1.1 %d \r\nContent-Type: %s; charset=utf-8\r\n"
			    "Content-Length: %zu\r\nConnection: close\r\n"
			    "Cache-Control: no-store\r\nReferrer-Policy: no-referrer\r\n"
			    "X-Content-Type-Options: nosniff\r\nX-Frame-Options: DENY\r\n"
			    "Cross-Origin-Resource-Policy: same-origin\r\n%s%s%s\r\n",
			    status, type, strlen(body), redirects ? "Location: /" : "",
			    redirects ? connection->server->token : "", redirects ? "/\r\n" : "");
	send_all(connection->descriptor, head, (size_t)size);
	send_all(connection->descriptor, body, strlen(body));
}

static void refuse(const struct connection *connection, enum http_status status, const char *why)
{
	reply(connection, status, "text/plain", why);
}

static void follow_route(const struct connection *connection, const struct route *route,
			 const struct http_request *request)
{
	struct view_server *server = connection->server;
	AUTO_FREE char *body = NULL;
	size_t size;
	FILE *out = open_memstream(&body, &size);
	if (!out)
		return refuse(connection, HTTP_FAILED, "out of memory");
	/* On Linux this is the thread's own, and the threads that it starts inherit it. */
	if (route->is_slow)
		(void)setpriority(PRIO_PROCESS, (id_t)gettid(), BACKGROUND_NICENESS);
	pthread_mutex_lock(&server->locks[route - routes]);
	struct trail_error *error = route->answer(server, request, out);
	pthread_mutex_unlock(&server->locks[route - routes]);
	if (fclose(out) && !error)
		error = error_no_memory();
	if (error)
		refuse(connection,
		       trail_error_code(error) == TRAIL_ERROR_ARGUMENT ? HTTP_BAD_REQUEST
								       : HTTP_FAILED,
		       trail_error_message(error));
	else
		reply(connection, HTTP_OK, *route->name ? "application/json" : "text/html", body);
	trail_error_destroy(error);
}

/* What follows `/SECRET/`, or NULL. The time that it takes tells nothing of the secret. */
static const char *after_secret(const char *path, const char secret[PAGE_SECRET_SIZE])
{
	if (strlen(path) <= PAGE_SECRET_SIZE || path[PAGE_SECRET_SIZE] != '/')
		return NULL;
	volatile int difference = 0;
	for (size_t i = 0; i < PAGE_SECRET_SIZE - 1; i++)
		difference |= path[i + 1] ^ secret[i];
	return difference ? NULL : path + PAGE_SECRET_SIZE + 1;
}

static void answer(struct connection *connection)
{
	struct view_server *server = connection->server;
	struct http_request request;
	enum http_status status = http_parse(connection->head, &request);
	if (status != HTTP_OK)
		return refuse(connection, status, "only well-formed GET requests are served");
	if (!http_is_loopback(request.host))
		return refuse(connection, HTTP_FORBIDDEN,
			      "the host must be 127.0.0.1 or localhost");
	if (after_secret(request.path, server->ticket) &&
	    !atomic_exchange(&server->ticket_used, true))
		return refuse(connection, HTTP_SEE_OTHER, "");
	const char *name = after_secret(request.path, server->token);
	if (!name)
		return refuse(connection, HTTP_FORBIDDEN,
			      "use the whole address that 'backtrail view' printed");
	for (size_t i = 0; i < ARRAY_LENGTH(routes); i++)
		if (strcmp(name, routes[i].name) == 0)
			return follow_route(connection, &routes[i], &request);
	refuse(connection, HTTP_NOT_FOUND, "there is no such page");
}

static void *serve_connection(void *argument)
{
	struct connection *connection = argument;
	char *head = connection->head;
	size_t size = 0;
	bool is_whole = false;
	for (ssize_t got;
	     !is_whole && size < HTTP_HEAD_MAX &&
	     (got = recv(connection->descriptor, head + size, HTTP_HEAD_MAX - size, 0)) > 0;) {
		size += (size_t)got;
		is_whole = memmem(head, size, "\r\n\r\n", 4);
	}
	if (is_whole)
		answer(connection);
	else if (size == HTTP_HEAD_MAX)
		refuse(connection, HTTP_HEAD_TOO_LARGE, "the request is too large");
	close(connection->descriptor);
	connection->server->connections--;
	free(connection);
	return NULL;
}

/* Takes the descriptor. A connection that can't be served is just closed. */
static void start_connection(struct view_server *server, int descriptor)
{
	struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
	(void)setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	(void)setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	struct connection *connection =
		++server->connections <= CONNECTIONS_MAX ? calloc(1, sizeof(*connection)) : NULL;
	if (connection) {
		pthread_t thread;
		connection->server = server;
		connection->descriptor = descriptor;
		if (pthread_create(&thread, NULL, serve_connection, connection) == 0) {
			pthread_detach(thread);
			return;
		}
	}
	server->connections--;
	free(connection);
	close(descriptor);
}

struct trail_error *view_server_run(struct view_server *server, struct view *view,
				    const volatile int *stop)
{
	/* These then arrive only in this thread, and only while it waits. */
	sigset_t endings;
	sigset_t usual;
	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &endings, &usual);

	server->view = view;
	struct trail_error *error = NULL;
	while (!*stop && !error) {
		struct pollfd waiting = {server->listener.descriptor, POLLIN, 0};
		int descriptor;
		if (ppoll(&waiting, 1, NULL, &usual) < 0)
			error = errno == EINTR ? NULL
					       : error_system(errno, "can't wait for a browser");
		else if (!(error = rsp_listener_accept(&server->listener, &descriptor)))
			start_connection(server, descriptor);
	}
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	return error;
}

struct trail_error *view_server_create(uint16_t port, struct view_server **out)
{
	AUTO_FREE struct view_server *server = calloc(1, sizeof(*server));
	if (!server)
		return error_no_memory();
	char address[ADDRESS_SIZE];
	snprintf(address, sizeof(address), "127.0.0.1:%u", port);
	struct trail_error *error = page_make_secret(server->token);
	error = error ? error : page_make_secret(server->ticket);
	error = error ? error : rsp_listen(address, &server->listener);
	if (error)
		return error;
	/* A browser opens several connections at once. */
	(void)listen(server->listener.descriptor, CONNECTIONS_MAX);
	port = server->listener.port;
	snprintf(server->address, ADDRESS_SIZE, "http://127.0.0.1:%u/%s/", port, server->token);
	snprintf(server->ticket_address, ADDRESS_SIZE, "http://127.0.0.1:%u/%s/", port,
		 server->ticket);
	for (size_t i = 0; i < ARRAY_LENGTH(routes); i++)
		pthread_mutex_init(&server->locks[i], NULL);
	*out = TAKE(server);
	return NULL;
}

void view_server_destroy(struct view_server *server)
{
	if (server)
		rsp_listener_close(&server->listener);
	free(server);
}

const char *view_server_address(const struct view_server *server)
{
	return server->address;
}

const char *view_server_ticket(const struct view_server *server)
{
	return server->ticket_address;
}
