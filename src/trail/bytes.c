#include "trail/bytes.h"

#include <stdlib.h>
#include <string.h>

void bytes_release(struct bytes_out *out)
{
	free(out->data);
	*out = (struct bytes_out){0};
}

bool bytes_grow(struct bytes_out *out, size_t more)
{
	size_t capacity = out->capacity + out->capacity / 2 + more + 256;
	uint8_t *data = more < SIZE_MAX / 4 ? realloc(out->data, capacity) : NULL;
	if (!data) {
		out->failed = true;
		return false;
	}
	out->data = data;
	out->capacity = capacity;
	return true;
}

void put_bytes(struct bytes_out *out, const void *data, size_t size)
{
	uint8_t *to = size ? bytes_room(out, size) : NULL;
	if (!to)
		return;
	memcpy(to, data, size);
	out->size += size;
}

void put_string(struct bytes_out *out, const char *text)
{
	if (text)
		put_bytes(out, text, strlen(text));
	put_byte(out, 0);
}

const uint8_t *get_bytes(struct bytes_in *in, uint64_t size)
{
	if (in->failed || size > in->left) {
		bytes_fail(in);
		return NULL;
	}
	const uint8_t *bytes = in->next;
	in->next += size;
	in->left -= (size_t)size;
	return bytes;
}

const char *get_string(struct bytes_in *in)
{
	size_t length = in->left ? strnlen((const char *)in->next, in->left) : 0;
	const char *text = (const char *)get_bytes(in, length + 1);
	return text ? text : "";
}
