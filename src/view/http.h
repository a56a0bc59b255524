/* As much of HTTP/1.1 as the page's own requests need. */
#ifndef VIEW_HTTP_H
#define VIEW_HTTP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Cookies are shared among all of a host's ports, so other servers' may come along. */
#define HTTP_HEAD_MAX 32768u
#define HTTP_PARAMETERS_MAX 8u

enum http_status {
	HTTP_OK = 200,
	HTTP_SEE_OTHER = 303,
	HTTP_BAD_REQUEST = 400,
	HTTP_FORBIDDEN = 403,
	HTTP_NOT_FOUND = 404,
	HTTP_BAD_METHOD = 405,
	HTTP_HEAD_TOO_LARGE = 431,
	HTTP_FAILED = 500,
};

struct http_request {
	const char *path;
	const char *host;
	struct {
		const char *name;
		const char *value; /* decoded */
	} parameters[HTTP_PARAMETERS_MAX];
	size_t parameter_count;
};

/* Cuts up `head`, which ends with a NUL, and points into it. */
enum http_status http_parse(char *head, struct http_request *out);

/* NULL if it is absent. */
const char *http_parameter(const struct http_request *request, const char *name);

/* Whether a Host header names this machine in a way that no DNS server can. Any port will do,
 * since SSH may have forwarded it. */
bool http_is_loopback(const char *host);

#endif
