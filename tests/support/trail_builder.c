#include "support/trail_builder.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "trail/bytes.h"
#include "trail/event_codec.h"
#include "trail/flow_aliases.h"
#include "trail/writer.h"

#define ITEMS(list, type) ((type *)(void *)(list).data)
#define COUNT(list, type) ((list).size / sizeof(type))
#define WORDS_PER_FLUSH (1u << 20)

struct built_space {
	struct bytes_out counts;  /* uint8_t: each block's instructions */
	struct bytes_out pending; /* struct trail_block */
};

struct built_stream {
	uint32_t space;
	uint32_t pid;
	uint64_t index;
	uint32_t passage;	  /* before the next run */
	struct writer_flow where; /* of the pending words */
	struct bytes_out words;	  /* uint32_t */
	struct bytes_out events;  /* struct trail_event */
};

struct trail_builder {
	char *path;
	int descriptor;
	struct trail_writer *writer; /* NULL once finished */
	struct flow_encoder *encoder;
	struct flow_aliases aliases;
	struct trail *trail;
	uint64_t clock;
	uint32_t limit;
	struct bytes_out spaces;  /* struct built_space */
	struct bytes_out streams; /* struct built_stream */
	struct bytes_out copies;  /* void * */
};

static void require(bool condition, const char *complaint)
{
	if (condition)
		return;
	(void)fprintf(stderr, "trail builder: %s\n", complaint);
	abort();
}

static void check(struct trail_error *err)
{
	require(!err, err ? trail_error_message(err) : "");
}

static void append(struct bytes_out *list, const void *item, size_t size)
{
	put_bytes(list, item, size);
	require(!list->failed, "out of memory");
}

static void *keep(struct trail_builder *builder, const void *data, size_t size)
{
	if (size == 0)
		return NULL;
	void *copy = malloc(size);
	require(copy, "out of memory");
	append(&builder->copies, &copy, sizeof(copy));
	return memcpy(copy, data, size);
}

static struct built_space *space_of(const struct trail_builder *builder, uint32_t id)
{
	require(id - 1 < COUNT(builder->spaces, struct built_space), "no such space");
	return &ITEMS(builder->spaces, struct built_space)[id - 1];
}

static struct built_stream *stream_of(const struct trail_builder *builder, uint32_t id)
{
	require(id - 1 < COUNT(builder->streams, struct built_stream), "no such stream");
	return &ITEMS(builder->streams, struct built_stream)[id - 1];
}

struct trail_builder *builder_create(void)
{
	struct trail_builder *builder = calloc(1, sizeof(*builder));
	const char *folder = getenv("TMPDIR");
	require(builder && asprintf(&builder->path, "%s/backtrail-test-XXXXXX.trail",
				    folder ? folder : "/tmp") > 0,
		"out of memory");
	builder->descriptor = mkstemps(builder->path, (int)strlen(".trail"));
	if (builder->descriptor < 0)
		check(error_system(errno, "creating %s", builder->path));
	builder->limit = WORDS_PER_FLUSH;

	struct writer_header header = {
		.isa = TRAIL_ISA_X86_64,
		.timed = true,
		.started = UINT64_C(1700000000000000000),
		.source = "builder",
		.command = (const char *const[]){"synthetic", "--flag", NULL},
	};
	check(writer_create(builder->descriptor, builder->path, &header, &builder->writer));
	check(flow_encoder_create(&builder->encoder));
	return builder;
}

void builder_destroy(struct trail_builder *builder)
{
	for (uint32_t id = 1; id <= COUNT(builder->spaces, struct built_space); id++) {
		bytes_release(&space_of(builder, id)->counts);
		bytes_release(&space_of(builder, id)->pending);
	}
	for (uint32_t id = 1; id <= COUNT(builder->streams, struct built_stream); id++) {
		bytes_release(&stream_of(builder, id)->words);
		bytes_release(&stream_of(builder, id)->events);
	}
	for (size_t i = 0; i < COUNT(builder->copies, void *); i++)
		free(ITEMS(builder->copies, void *)[i]);
	bytes_release(&builder->spaces);
	bytes_release(&builder->streams);
	bytes_release(&builder->copies);
	trail_close(builder->trail);
	writer_destroy(builder->writer);
	flow_encoder_destroy(builder->encoder);
	flow_aliases_release(&builder->aliases);
	close(builder->descriptor);
	unlink(builder->path);
	free(builder->path);
	free(builder);
}

const char *builder_path(const struct trail_builder *builder)
{
	return builder->path;
}

struct trail_writer *builder_writer(struct trail_builder *builder)
{
	return builder->writer;
}

void builder_chunk_limit(struct trail_builder *builder, uint32_t limit)
{
	require(limit > 0, "the chunk limit must be above 0");
	builder->limit = limit;
}

static void flush_blocks(struct trail_builder *builder, uint32_t id)
{
	struct bytes_out *pending = &space_of(builder, id)->pending;
	check(writer_add_blocks(builder->writer, id, ITEMS(*pending, struct trail_block),
				COUNT(*pending, struct trail_block)));
	pending->size = 0;
}

static void flush_flow(struct trail_builder *builder, struct built_stream *stream)
{
	flush_blocks(builder, stream->space);
	size_t count = COUNT(stream->words, uint32_t);
	for (size_t done = 0; done < count;) {
		done += flow_encoder_add(builder->encoder, ITEMS(stream->words, uint32_t) + done,
					 count - done);
		struct flow_payload payload;
		check(flow_encoder_finish_aliased(builder->encoder, 0, &builder->aliases,
						  &payload));
		check(writer_add_flow(builder->writer, &stream->where, &payload));
		stream->where.first.index += payload.instructions;
	}
	stream->words.size = 0;
}

static void flush_stream(struct trail_builder *builder, struct built_stream *stream)
{
	flush_flow(builder, stream);
	check(writer_add_events(builder->writer, ITEMS(stream->events, struct trail_event),
				COUNT(stream->events, struct trail_event)));
	stream->events.size = 0;
}

uint32_t builder_module(struct trail_builder *builder, const struct trail_module *module)
{
	uint32_t id = 0;
	check(writer_add_module(builder->writer, module, &id));
	return id;
}

uint32_t builder_space(struct trail_builder *builder, uint32_t parent)
{
	struct built_space space = {0};
	if (parent) {
		flush_blocks(builder, parent);
		const struct bytes_out *counts = &space_of(builder, parent)->counts;
		append(&space.counts, counts->data, counts->size);
	}
	uint32_t id = 0;
	check(writer_add_space(builder->writer, parent, (uint32_t)space.counts.size, &id));
	append(&builder->spaces, &space, sizeof(space));
	return id;
}

uint32_t builder_block(struct trail_builder *builder, uint32_t space,
		       const struct trail_block *block)
{
	struct trail_block copy = *block;
	copy.bytes = keep(builder, block->bytes, block->size);
	copy.lengths = keep(builder, block->lengths, block->count);
	struct built_space *built = space_of(builder, space);
	append(&built->pending, &copy, sizeof(copy));
	append(&built->counts, &copy.count, 1);
	return (uint32_t)built->counts.size - 1;
}

uint32_t builder_simple_block(struct trail_builder *builder, uint32_t space, uint64_t address,
			      uint32_t count, enum trail_ending ending)
{
	static const uint8_t no_op[] = {0x0f, 0x1f, 0x40, 0x00};
	uint8_t bytes[TRAIL_BLOCK_INSTRUCTIONS_MAX * sizeof(no_op)];
	uint8_t lengths[TRAIL_BLOCK_INSTRUCTIONS_MAX];
	require(count >= 1 && count <= TRAIL_BLOCK_INSTRUCTIONS_MAX, "impossible block length");
	for (uint32_t i = 0; i < count; i++) {
		memcpy(bytes + i * sizeof(no_op), no_op, sizeof(no_op));
		lengths[i] = sizeof(no_op);
	}
	struct trail_block block = {
		.address = address,
		.bytes = bytes,
		.lengths = lengths,
		.size = (uint16_t)(count * sizeof(no_op)),
		.count = (uint8_t)count,
		.isa = TRAIL_ISA_X86_64,
		.ending = (uint8_t)ending,
	};
	return builder_block(builder, space, &block);
}

static uint32_t start_stream(struct trail_builder *builder, struct trail_event start,
			     uint32_t space, uint32_t pid, uint32_t tid, const char *name)
{
	struct built_stream stream = {.space = space, .pid = pid, .index = 1};
	append(&builder->streams, &stream, sizeof(stream));
	uint32_t id = (uint32_t)COUNT(builder->streams, struct built_stream);
	start.kind = TRAIL_EVENT_START;
	builder_event(builder, id, start);
	builder_event(builder, id,
		      (struct trail_event){.kind = TRAIL_EVENT_CONTEXT,
					   .text = name,
					   .context = {pid, tid, TRAIL_PRIVILEGE_USER}});
	return id;
}

uint32_t builder_stream(struct trail_builder *builder, uint32_t space, uint32_t pid, uint32_t tid,
			const char *name)
{
	struct trail_event start = {.start.origin = TRAIL_ORIGIN_LAUNCH};
	return start_stream(builder, start, space, pid, tid, name);
}

uint32_t builder_child(struct trail_builder *builder, uint32_t parent, uint32_t pid, uint32_t tid,
		       const char *name)
{
	const struct built_stream *creator = stream_of(builder, parent);
	bool thread = pid == creator->pid;
	struct trail_event start = {.start = {thread ? TRAIL_ORIGIN_THREAD : TRAIL_ORIGIN_FORK,
					      builder_position(builder, parent), creator->pid}};
	uint32_t space = thread ? creator->space : builder_space(builder, creator->space);
	return start_stream(builder, start, space, pid, tid, name);
}

static uint32_t block_length(const struct trail_builder *builder, uint32_t stream, uint32_t block)
{
	const struct bytes_out *counts =
		&space_of(builder, stream_of(builder, stream)->space)->counts;
	require(block < counts->size, "the stream's space has no such block");
	return counts->data[block];
}

void builder_run(struct trail_builder *builder, uint32_t stream, uint32_t block)
{
	builder_run_part(builder, stream, block, block_length(builder, stream, block));
}

void builder_run_part(struct trail_builder *builder, uint32_t stream, uint32_t block,
		      uint32_t count)
{
	require(count >= 1 && count <= block_length(builder, stream, block),
		"impossible run length");
	struct built_stream *built = stream_of(builder, stream);
	if (built->words.size == 0)
		built->where = (struct writer_flow){
			{stream, built->index}, built->space, builder->clock, builder->clock};
	uint32_t word = FLOW_WORD(block, count);
	if (built->passage)
		word = flow_alias(&builder->aliases, word, built->passage);
	require(word, "too many different passages");
	built->passage = 0;
	append(&built->words, &word, sizeof(word));
	built->index += count;
	builder->clock += count;
	built->where.end_time = builder->clock;
	if (COUNT(built->words, uint32_t) >= builder->limit)
		flush_flow(builder, built);
}

void builder_passage(struct trail_builder *builder, uint32_t stream, uint32_t passage)
{
	stream_of(builder, stream)->passage = passage;
}

void builder_event(struct trail_builder *builder, uint32_t stream, struct trail_event event)
{
	struct built_stream *built = stream_of(builder, stream);
	event.position.stream = stream;
	if (event.position.index == 0)
		event.position.index = built->index;
	builder->clock++;
	if (event.time == 0)
		event.time = builder->clock;
	if (event.text)
		event.text = keep(builder, event.text, strlen(event.text) + 1);
	if (event_register_count(&event))
		event.signal.registers = keep(builder, event.signal.registers,
					      event.signal.register_count * sizeof(uint64_t));
	append(&built->events, &event, sizeof(event));
	if (COUNT(built->events, struct trail_event) >= builder->limit)
		flush_stream(builder, built);
}

void builder_exec(struct trail_builder *builder, uint32_t stream, uint32_t space, const char *path)
{
	flush_flow(builder, stream_of(builder, stream));
	stream_of(builder, stream)->space = space;
	builder_event(builder, stream,
		      (struct trail_event){.kind = TRAIL_EVENT_EXEC, .text = path});
}

void builder_exit(struct trail_builder *builder, uint32_t stream, int code)
{
	builder_event(builder, stream,
		      (struct trail_event){.kind = TRAIL_EVENT_EXIT, .exit = {true, code, 0}});
}

struct trail_position builder_position(const struct trail_builder *builder, uint32_t stream)
{
	return (struct trail_position){stream, stream_of(builder, stream)->index};
}

uint32_t builder_stream_space(const struct trail_builder *builder, uint32_t stream)
{
	return stream_of(builder, stream)->space;
}

void builder_flush(struct trail_builder *builder)
{
	for (uint32_t id = 1; id <= COUNT(builder->spaces, struct built_space); id++)
		flush_blocks(builder, id);
	for (uint32_t id = 1; id <= COUNT(builder->streams, struct built_stream); id++)
		flush_stream(builder, stream_of(builder, id));
}

const char *builder_finish(struct trail_builder *builder)
{
	if (builder->writer) {
		builder_flush(builder);
		check(writer_finish(builder->writer));
		writer_destroy(TAKE(builder->writer));
	}
	return builder->path;
}

struct trail *builder_open(struct trail_builder *builder)
{
	if (!builder->trail)
		check(trail_open(builder_finish(builder), &builder->trail));
	return builder->trail;
}
