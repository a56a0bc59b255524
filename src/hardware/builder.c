#include <stdlib.h>

#include "hardware/builder_inside.h"

struct trail_error *hardware_builder_create(struct trail_writer *writer, struct builder **out)
{
	struct builder *builder = calloc(1, sizeof(*builder));
	if (!builder)
		return error_no_memory();
	struct trail_error *err = code_store_create(writer, &builder->code);
	if (err) {
		free(builder);
		return err;
	}
	builder->writer = writer;
	pthread_mutex_init(&builder->lock, NULL);
	*out = builder;
	return NULL;
}

void hardware_builder_destroy(struct builder *builder)
{
	if (!builder)
		return;
	code_store_destroy(builder->code);
	spaces_destroy(builder->spaces);
	binaries_destroy(builder->binaries);
	pthread_mutex_destroy(&builder->lock);
	free(builder);
}

struct trail_writer *hardware_builder_writer(const struct builder *builder)
{
	return builder->writer;
}
