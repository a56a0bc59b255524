#include "record/store.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "record/trail_file.h"

struct store {
	const struct record_options *options;
	struct trail_file file;
	struct trail_writer *writer;
	_Atomic(struct trail_error *) failure;
	_Atomic uint64_t instructions;
	_Atomic uint64_t gaps;
};

struct trail_error *store_create(const struct record_options *options,
				 const struct writer_header *header, struct store **out)
{
	AUTO_FREE struct store *store = calloc(1, sizeof(*store));
	if (!store)
		return error_no_memory();
	store->options = options;
	if (options->ring_bytes)
		return error_new(TRAIL_ERROR_UNSUPPORTED, "this build has no ring");
	store->file.descriptor = -1;
	struct trail_error *err =
		options->level == RECORD_LEVEL_WRITE
			? trail_file_create(options->output, header->command[0], &store->file)
			: NULL;
	if (err)
		return err;
	err = writer_create(store->file.descriptor, trail_file_name(&store->file), header,
			    &store->writer);
	if (err) {
		trail_file_discard(&store->file);
		return err;
	}
	*out = TAKE(store);
	return NULL;
}

bool store_fail(struct store *store, struct trail_error *error)
{
	struct trail_error *none = NULL;
	if (!error)
		return false;
	if (!atomic_compare_exchange_strong(&store->failure, &none, error)) {
		trail_error_destroy(error);
		return true;
	}
	char message[512];
	snprintf(message, sizeof(message), "%s; the program runs on, unrecorded",
		 trail_error_message(error));
	store->options->notify(message);
	return true;
}

bool store_has_failed(const struct store *store)
{
	return store->failure != NULL;
}

uint32_t store_add_module(struct store *store, const struct trail_module *module)
{
	uint32_t id = 0;
	if (!store->failure)
		store_fail(store, writer_add_module(store->writer, module, &id));
	return id;
}

uint32_t store_add_space(struct store *store, uint32_t parent, uint32_t inherited)
{
	uint32_t id = 0;
	if (!store->failure)
		store_fail(store, writer_add_space(store->writer, parent, inherited, &id));
	return id;
}

void store_add_names(struct store *store, uint32_t module, const struct code_name *names,
		     size_t count)
{
	if (!store->failure)
		store_fail(store, writer_add_names(store->writer, module, names, count));
}

void store_add_blocks(struct store *store, uint32_t space, const struct trail_block *blocks,
		      size_t count)
{
	if (!store->failure)
		store_fail(store, writer_add_blocks(store->writer, space, blocks, count));
}

void store_add_stretch(struct store *store, const struct stretch *stretch)
{
	if (store->failure ||
	    store_fail(store, writer_add_flow(store->writer, &stretch->where, &stretch->flow)))
		return;
	store->instructions += stretch->flow.instructions;
	for (size_t i = 0; i < stretch->event_count; i++)
		store->gaps += stretch->events[i].kind == TRAIL_EVENT_GAP;
	store_fail(store, writer_add_events(store->writer, stretch->events, stretch->event_count));
	store_fail(store,
		   writer_add_times(store->writer, stretch->where.first.stream, &stretch->times));
}

struct trail_error *store_finish(struct store *store, struct record_outcome *outcome)
{
	struct trail_error *err = store->failure ? store->failure : writer_finish(store->writer);
	outcome->instructions = store->instructions;
	outcome->gaps = store->gaps;
	outcome->bytes = writer_size(store->writer);
	if (store->file.descriptor >= 0 && close(store->file.descriptor) < 0 && !err)
		err = error_system(errno, "writing %s", trail_file_name(&store->file));
	outcome->path = store->file.path;
	writer_destroy(store->writer);
	free(store);
	return err ? error_wrap(err, "the trail is incomplete") : NULL;
}

void store_enter_space(struct store *store, uint32_t stream, uint32_t space)
{
	(void)store, (void)stream, (void)space;
}

void store_end_stream(struct store *store, uint32_t stream)
{
	(void)store, (void)stream;
}

void store_set_block_base(struct store *store, uint32_t stream, uint32_t base)
{
	(void)store, (void)stream, (void)base;
}

void store_note_drained(struct store *store, uint32_t stream)
{
	(void)store, (void)stream;
}

void store_snapshot(struct store *store, const char *why, uint32_t stream, bool is_final)
{
	(void)store, (void)why, (void)stream, (void)is_final;
}

void store_discard(struct store *store)
{
	trail_error_destroy(store->failure);
	writer_destroy(store->writer);
	trail_file_discard(&store->file);
	free(store);
}
