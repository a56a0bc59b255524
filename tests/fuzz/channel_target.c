/* The input is what a program left in its channel's code ring and log. */
#include <backtrail/trail.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "record/log_reader.h"
#include "recorder_targets.h"

static void ignore_message(const char *message)
{
	(void)message;
}
static void ignore_child(struct log_reader *reader, struct record_task task)
{
	(void)reader, (void)task;
}
static void ignore_probe(struct log_reader *reader, struct record_probe probe)
{
	(void)reader, (void)probe;
}

static void check_text(struct log_reader *reader, const char *text)
{
	(void)reader;
	promise(strlen(text) < 2 * PATH_BYTES);
}

static void check_control(struct log_reader *reader, uint32_t action, const char *text)
{
	(void)action;
	check_text(reader, text);
}

static void check_event(struct log_reader *reader, const struct trail_event *event)
{
	check_text(reader, event->text);
}

static const struct log_listener listener = {.lost_child = ignore_child,
					     .probe = ignore_probe,
					     .control = check_control,
					     .event = check_event,
					     .end_of_state = check_text};

static uint8_t fill(struct channel *channel, const uint8_t *data, size_t size)
{
	struct channel_input input;
	if (size < sizeof(input))
		return 0;
	memcpy(&input, data, sizeof(input));
	data += sizeof(input);
	size -= sizeof(input);

	channel->code_written = channel->code_drained = CODE_RING_BYTES - input.before_wrap;
	for (size_t i = 0; i < input.code_size && size > 0; i++, size--)
		channel_code_ring(channel)[channel->code_written++ % CODE_RING_BYTES] = *data++;
	memcpy(channel_buffer(channel, 0), data, size < LOG_BUFFER_BYTES ? size : LOG_BUFFER_BYTES);
	return input.options;
}

static void drain(struct store *store, struct channel *channel, uint8_t options,
		  struct task_filter *filter)
{
	/* Kept from one input to the next, since making an encoder takes longer than all else. */
	static struct encoder_pool pool = ENCODER_POOL_EMPTY;
	struct space space;
	space_prepare(&space, store, channel, NULL);
	space.drained = channel->code_drained;
	space_start(&space);
	struct kept_files files = KEPT_FILES_EMPTY;
	struct stream stream = {store,	 &pool,	     &space,
				.id = 1, .first = 1, .timed = options & CHANNEL_INPUT_TIMED};
	struct log_reader reader = {
		channel,
		&stream,
		.start.kind = TRAIL_EVENT_START,
		.listener = &listener,
		.filter = filter,
		.files = options & CHANNEL_INPUT_STATE ? &files : NULL,
		.is_chosen = true,
	};
	gate_init(&reader.gate, !(options & CHANNEL_INPUT_STOPPED));

	log_reader_drain(&reader, LOG_END_GROWING);
	log_reader_drain(&reader, options & CHANNEL_INPUT_KILLED ? LOG_END_KILLED : LOG_END_FINAL);
	promise(reader.offset <= LOG_BUFFER_WORDS);

	file_part_flush(&reader.file_part, store);
	stream_close(&stream);
	space_finish(&space);
	gate_release(&reader.gate);
	kept_files_release(&files);
}

struct trail_error *channel_record(const uint8_t *data, size_t size, const char *path)
{
	struct channel *channel = mmap(NULL, CHANNEL_BYTES, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	promise(channel != MAP_FAILED);
	uint8_t chosen = fill(channel, data, size);

	struct record_options options = {.output = path, .notify = ignore_message};
	struct writer_header header = {.isa = TRAIL_ISA_X86_64,
				       .timed = true,
				       .source = "fuzz",
				       .command = (const char *const[]){"program", NULL},
				       .has_state = chosen & CHANNEL_INPUT_STATE};
	struct store *store = NULL;
	struct task_filter filter;
	promise(!store_create(&options, &header, &store) && !task_filter_init(&filter, &options));
	drain(store, channel, chosen, &filter);
	munmap(channel, CHANNEL_BYTES);

	struct record_outcome outcome = {0};
	struct trail_error *err = store_finish(store, &outcome);
	free(outcome.path);
	return err;
}

/* Whatever the program did, the trail opens, and is complete only if no failure was reported. */
bool fuzz_channel(const uint8_t *data, size_t size)
{
	char path[] = P_tmpdir "/backtrail-fuzz-XXXXXX";
	promise(close(mkstemp(path)) == 0);
	struct trail_error *failure = channel_record(data, size, path);
	bool accepted = !failure;
	trail_error_destroy(failure);

	struct trail *trail = NULL;
	promise(!trail_open(path, &trail));
	promise(trail_info(trail)->complete == accepted);
	trail_error_destroy(trail_verify(trail));
	trail_close(trail);
	unlink(path);
	return accepted;
}
