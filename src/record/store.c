#include "record/store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "record/kept_modules.h"
#include "record/ring_queue.h"
#include "record/trail_file.h"

struct store {
	const struct record_options *options;
	_Atomic(struct trail_error *) failure;

	struct ring *ring; /* NULL if all goes to one file */
	struct ring_queue *snapshots;

	struct trail_file file;
	struct trail_writer *writer;
	bool keeps_modules;
	atomic_bool has_kept[KEPT_MODULES_MAX];
	_Atomic uint64_t instructions;
	_Atomic uint64_t gaps;
};

static struct trail_error *create_file(struct store *store, const struct writer_header *header)
{
	const struct record_options *options = store->options;
	store->file.descriptor = -1;
	store->keeps_modules = header->has_state;
	struct trail_error *err =
		options->level == RECORD_LEVEL_WRITE
			? trail_file_create(options->output, header->command[0], &store->file)
			: NULL;
	if (err)
		return err;
	err = writer_create(store->file.descriptor, trail_file_name(&store->file), header,
			    &store->writer);
	if (err)
		trail_file_discard(&store->file);
	return err;
}

static struct trail_error *create_ring(struct store *store, const struct writer_header *header)
{
	uint64_t bytes = store->options->ring_bytes;
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	if (bytes < RECORD_RING_BYTES_MIN)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "a ring of %" PRIu64 " bytes is too small; the least is %" PRIu64
				 "K",
				 bytes, RECORD_RING_BYTES_MIN >> 10);
	if (bytes > memory)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "a ring is kept in memory, and this machine has only %" PRIu64
				 " MB; choose a smaller one",
				 memory >> 20);
	struct trail_error *err = ring_create(bytes, &store->ring);
	if (!err)
		err = ring_queue_create(store->options, header, store->ring, &store->snapshots);
	if (err)
		ring_destroy(store->ring);
	return err;
}

struct trail_error *store_create(const struct record_options *options,
				 const struct writer_header *header, struct store **out)
{
	AUTO_FREE struct store *store = calloc(1, sizeof(*store));
	if (!store)
		return error_no_memory();
	store->options = options;
	struct trail_error *err = (options->ring_bytes ? create_ring : create_file)(store, header);
	if (!err)
		*out = TAKE(store);
	return err;
}

const char *store_path(const struct store *store)
{
	return store->file.path;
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
	if (store->ring)
		ring_queue_add(store->snapshots, "the recording failed", 0, true);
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
		store_fail(store, store->ring ? ring_add_module(store->ring, module, &id)
					      : writer_add_module(store->writer, module, &id));
	bool is_new = id && store->keeps_modules && id <= KEPT_MODULES_MAX &&
		      !atomic_exchange(&store->has_kept[id - 1], true);
	if (is_new)
		store_fail(store, kept_module_write(store->writer, module, id));
	return id;
}

uint32_t store_add_space(struct store *store, uint32_t parent, uint32_t inherited)
{
	uint32_t id = 0;
	if (!store->failure)
		store_fail(store,
			   store->ring ? ring_add_space(store->ring, parent, inherited, &id)
				       : writer_add_space(store->writer, parent, inherited, &id));
	return id;
}

void store_add_blocks(struct store *store, uint32_t space, const struct trail_block *blocks,
		      size_t count)
{
	if (!store->failure)
		store_fail(store, store->ring
					  ? ring_add_blocks(store->ring, space, blocks, count)
					  : writer_add_blocks(store->writer, space, blocks, count));
}

void store_add_names(struct store *store, uint32_t module, const struct code_name *names,
		     size_t count)
{
	if (!store->failure)
		store_fail(store, store->ring
					  ? ring_add_names(store->ring, module, names, count)
					  : writer_add_names(store->writer, module, names, count));
}

void store_add_stretch(struct store *store, const struct stretch *stretch)
{
	if (store->failure)
		return;
	if (store->ring) {
		store_fail(store, ring_add_stretch(store->ring, stretch));
	} else if (!store_fail(store, stretch_write(stretch, store->writer))) {
		store->instructions += stretch->flow.instructions;
		store->gaps += stretch_gaps(stretch);
	}
}

void store_add_file(struct store *store, uint32_t file, uint64_t offset,
		    const struct bytes_out *bytes)
{
	if (!store->failure)
		store_fail(store, writer_add_file(store->writer, file, offset, bytes));
}

void store_enter_space(struct store *store, uint32_t stream, uint32_t space)
{
	if (store->ring)
		store_fail(store, ring_enter_space(store->ring, stream, space));
}

void store_end_stream(struct store *store, uint32_t stream)
{
	if (store->ring)
		ring_end_stream(store->ring, stream);
}

void store_set_block_base(struct store *store, uint32_t stream, uint32_t base)
{
	if (store->ring)
		ring_set_block_base(store->ring, stream, base);
}

void store_note_drained(struct store *store, uint32_t stream)
{
	if (store->ring)
		ring_note_drained(store->ring, stream);
}

void store_snapshot(struct store *store, const char *why, uint32_t stream, bool is_final)
{
	/* After a failure, the ring's history no longer leads up to the trigger. */
	if (store->ring && !store->failure)
		ring_queue_add(store->snapshots, why, stream, is_final);
}

bool store_takes_snapshots(const struct store *store)
{
	return store->ring && !ring_queue_has_refused(store->snapshots);
}

static struct trail_error *finish_file(struct store *store, struct record_outcome *outcome)
{
	struct trail_error *err = store->failure ? store->failure : writer_finish(store->writer);
	outcome->instructions = store->instructions;
	outcome->gaps = store->gaps;
	outcome->bytes = writer_size(store->writer);
	outcome->path = store->file.path;
	if (store->file.descriptor >= 0) {
		outcome->written_bytes = outcome->bytes;
		outcome->write_nanoseconds = writer_nanoseconds(store->writer);
		if (close(store->file.descriptor) < 0 && !err)
			err = error_system(errno, "writing %s", trail_file_name(&store->file));
	}
	writer_destroy(store->writer);
	return err ? error_wrap(err, "the trail is incomplete") : NULL;
}

static struct trail_error *finish_ring(struct store *store, struct record_outcome *outcome)
{
	struct trail_error *err = ring_queue_finish(store->snapshots, outcome);
	ring_destroy(store->ring);
	if (!store->failure)
		return err;
	trail_error_destroy(err);
	return error_wrap(store->failure, "the recording stopped early");
}

struct trail_error *store_finish(struct store *store, struct record_outcome *outcome)
{
	struct trail_error *err = (store->ring ? finish_ring : finish_file)(store, outcome);
	free(store);
	return err;
}

void store_discard(struct store *store)
{
	if (store->ring) {
		struct record_outcome outcome = {0};
		trail_error_destroy(finish_ring(store, &outcome));
		free(outcome.path);
	} else {
		trail_error_destroy(store->failure);
		writer_destroy(store->writer);
		trail_file_discard(&store->file);
	}
	free(store);
}
