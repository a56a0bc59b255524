#include "pt_target.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "hardware/pt.h"

#define HEAD_BYTES 4u
#define CODE_BYTES 0x10000u

static void must(struct trail_error *err)
{
	if (err) {
		fprintf(stderr, "%s\n", trail_error_message(err));
		abort();
	}
}

static struct trail_error *task_of(void *context, struct pt_paging paging, struct task *out)
{
	*out = (struct task){.address_space = paging.cr3,
			     .guest = paging.vmcs,
			     .space = paging.in_guest ? NULL : context};
	return NULL;
}

static struct space *map_code(struct builder *builder, const uint8_t *code, size_t size)
{
	struct space *space = NULL;
	struct binary *binary = NULL;
	must(space_create(builder, NULL, &space));
	must(binary_from_memory(builder, &(struct trail_module){.path = "code"}, code, size,
				&binary));
	for (uint64_t at = 0; size && at < CODE_BYTES; at += MAX(size, CODE_BYTES / 16))
		must(space_load(space, 0, binary, at));
	return space;
}

static struct pt_totals decode(const uint8_t *data, size_t size, unsigned threads, size_t job_bytes)
{
	AUTO_WRITER struct trail_writer *writer = NULL;
	must(writer_create(-1, "nowhere", &(struct writer_header){0}, &writer));
	AUTO_BUILDER struct builder *builder = NULL;
	must(hardware_builder_create(writer, &builder));
	size_t code_size = MIN(load_le(data + 2, 2), size - HEAD_BYTES);
	struct task task = {.tid = 1, .space = map_code(builder, data + HEAD_BYTES, code_size)};
	struct pt_options options = {
		.processor = {6, data[0], 0, data[1] & 0xf, data[1] & 0x10, data[1] & 0x20, 2},
		.filters = {{0, CODE_BYTES / 2}},
		.filter_count = data[1] >> 6 & 1,
		.threads = threads,
		.job_bytes = job_bytes,
		.task_of = data[1] >> 7 ? task_of : NULL,
		.context = task.space,
	};
	AUTO_PT struct pt_decoder *decoder = NULL;
	struct pt_stream *stream = NULL;
	must(pt_create(builder, &options, &decoder));
	must(pt_add_stream(decoder, 1, &task, &stream));
	task.tid++;
	must(pt_switch(stream, 1000, &task));
	must(pt_feed(stream, data + HEAD_BYTES + code_size, size - HEAD_BYTES - code_size));
	struct pt_totals totals;
	must(pt_finish(decoder, &totals));
	return totals;
}

bool fuzz_pt(const uint8_t *data, size_t size)
{
	if (size < HEAD_BYTES)
		return false;
	struct pt_totals whole = decode(data, size, 1, 0);
	struct pt_totals cut = decode(data, size, 2, 50 + size % 1000);
	if (whole.track.instructions != cut.track.instructions || whole.psbs != cut.psbs)
		abort();
	return whole.track.instructions > 0;
}
