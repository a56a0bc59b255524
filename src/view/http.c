#include "view/http.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

/* NULL if the line has no end. */
static char *take_line(char **rest)
{
	char *line = *rest;
	char *end = strstr(line, "\r\n");
	if (!end)
		return NULL;
	*end = '\0';
	*rest = end + 2;
	return line;
}

static bool decode(char *text)
{
	char *out = text;
	for (; *text; text++) {
		if (*text != '%') {
			*out++ = *text == '+' ? ' ' : *text;
			continue;
		}
		if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
			return false;
		char digits[] = {text[1], text[2], '\0'};
		if (!(*out++ = (char)strtoul(digits, NULL, 16)))
			return false;
		text += 2;
	}
	*out = '\0';
	return true;
}

static bool parse_query(char *query, struct http_request *request)
{
	while (query && *query) {
		char *value = strsep(&query, "&");
		const char *name = strsep(&value, "=");
		if (request->parameter_count == HTTP_PARAMETERS_MAX || !value || !decode(value))
			return false;
		request->parameters[request->parameter_count].name = name;
		request->parameters[request->parameter_count++].value = value;
	}
	return true;
}

static bool parse_headers(char *rest, struct http_request *request)
{
	char *value;
	while ((value = take_line(&rest)) && *value) {
		const char *name = strsep(&value, ":");
		if (!value)
			return false;
		if (strcasecmp(name, "Host") != 0)
			continue;
		if (request->host)
			return false;
		value += strspn(value, " \t");
		for (char *end = value + strlen(value); end > value && isblank((uint8_t)end[-1]);)
			*--end = '\0';
		request->host = value;
	}
	return value && request->host;
}

enum http_status http_parse(char *head, struct http_request *out)
{
	struct http_request request = {0};
	char *version = take_line(&head);
	if (!version)
		return HTTP_BAD_REQUEST;
	const char *method = strsep(&version, " ");
	char *target = strsep(&version, " ");
	if (!method || !version || strncmp(version, "HTTP/1.", strlen("HTTP/1.")) != 0 ||
	    *target != '/')
		return HTTP_BAD_REQUEST;
	if (strcmp(method, "GET") != 0)
		return HTTP_BAD_METHOD;
	request.path = strsep(&target, "?");
	if (!parse_query(target, &request) || !parse_headers(head, &request))
		return HTTP_BAD_REQUEST;
	*out = request;
	return HTTP_OK;
}

const char *http_parameter(const struct http_request *request, const char *name)
{
	for (size_t i = 0; i < request->parameter_count; i++)
		if (strcmp(request->parameters[i].name, name) == 0)
			return request->parameters[i].value;
	return NULL;
}

bool http_is_loopback(const char *host)
{
	static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		size_t length = strlen(names[i]);
		uint64_t port;
		if (strncasecmp(host, names[i], length) == 0)
			return !host[length] ||
			       (host[length] == ':' && text_to_number(host + length + 1, &port));
	}
	return false;
}
