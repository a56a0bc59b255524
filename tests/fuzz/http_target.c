#include "http_target.h"

#include <string.h>

#include "base/cleanup.h"
#include "view/http.h"

bool fuzz_http(const uint8_t *data, size_t size)
{
	AUTO_FREE char *head = strndup((const char *)data, size);
	struct http_request request;
	if (!head || http_parse(head, &request) != HTTP_OK)
		return false;

	for (size_t i = 0; i < request.parameter_count; i++)
		if (strlen(http_parameter(&request, request.parameters[i].name)) >= size)
			abort();
	if (request.path[0] != '/' || strlen(request.path) + strlen(request.host) >= size)
		abort();
	if (http_is_loopback(request.host) &&
	    request.host[strspn(request.host, "0123456789.:[]localhstLOCALHST")])
		abort();
	return true;
}
