/* Handing frames over: to GDB for `tsave`, or to a file here for `tsave -r`. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "analysis/tfile.h"
#include "base/cleanup.h"
#include "gdb/tracing.h"
#include "record/trail_file.h"
#include "trail/copy.h"

#define UPLOAD_PIECE_MAX (RSP_PACKET_MAX / 2)
#define WRITE_PIECE ((size_t)1 << 20)

static void put_block(struct bytes_out *out, struct agent_block block, const uint8_t *data)
{
	put_bytes(out, &block, sizeof(block));
	put_bytes(out, data, block.size);
	put_bytes(out, &(uint64_t){0}, agent_padded(block.size) - block.size);
}

/* The bytes up to the end of the last register that is known. */
static uint32_t known_size(const struct register_layout *layout,
			   const struct register_values *values)
{
	size_t count = layout->count;
	while (count && !values->is_known[count - 1])
		count--;
	return count ? (uint32_t)layout->slots[count - 1].offset + layout->slots[count - 1].size
		     : 0;
}

/* Gives the frame as a trail saves it, in `room` unless it is in that form already. */
static struct trail_error *convert_frame(struct gdb_server *server, struct tracing *tracing,
					 size_t number, struct bytes_out *room,
					 struct agent_bytes *out)
{
	struct agent_bytes whole = tracing->frames.items[number], blocks;
	struct agent_frame header;
	*out = whole;
	if (tracing->saved.lines || !agent_take_frame(&whole, &header, &blocks))
		return NULL;
	room->size = 0;
	put_bytes(room, &header, sizeof(header));
	struct agent_block block;
	for (const uint8_t *data; agent_take_block(&blocks, &block, &data);) {
		if (block.kind != AGENT_BLOCK_REGISTERS) {
			put_block(room, block, data);
			continue;
		}
		struct register_values values = {0};
		struct trail_error *err =
			tracing_unpack_registers(server, tracing, block.key,
						 (struct agent_bytes){data, block.size}, &values);
		if (err)
			return err;
		block.key = 0;
		block.size = known_size(server->target->layout, &values);
		put_block(room, block, values.bytes);
	}
	if (room->failed)
		return error_no_memory();
	header.size = (uint32_t)room->size;
	memcpy(room->data, &header, sizeof(header));
	*out = (struct agent_bytes){room->data, room->size};
	return NULL;
}

static struct trail_error *visit_frames(struct gdb_server *server, struct tracing *tracing,
					saved_frame_fn *visit, void *context)
{
	AUTO_BYTES struct bytes_out room = {0};
	struct trail_error *err = NULL;
	for (size_t i = 0; i < tracing->frames.count && !err; i++) {
		struct agent_bytes frame;
		err = convert_frame(server, tracing, i, &room, &frame);
		err = err ? err : visit(context, frame);
		client_keep_waiting(&server->client);
	}
	return err;
}

static struct trail_error *upload_next_frame(struct gdb_server *server, struct tracing *tracing)
{
	const struct register_layout *layout = server->target->layout;
	struct frame_upload *upload = &tracing->upload;
	AUTO_BYTES struct bytes_out room = {0};
	struct agent_bytes frame;
	/* GDB writes the header, and takes the registers' size from its `g` packets. */
	bool is_bare = !server->has_description && layout->bare_count < layout->count;
	struct frames_description description = {
		.register_size =
			is_bare ? layout->slots[layout->bare_count].offset : (uint32_t)layout->size,
		.is_big_endian = layout->is_big_endian};
	struct trail_error *err = convert_frame(server, tracing, upload->next, &room, &frame);
	if (err)
		return err;
	upload->offset += upload->frame.size;
	upload->frame.size = 0;
	upload->next++;
	tfile_put_frame(&upload->frame, &description, frame);
	return upload->frame.failed ? error_no_memory() : NULL;
}

struct trail_error *tracing_upload_frames(struct gdb_server *server, void *state,
					  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct tracing *tracing = state;
	struct frame_upload *upload = &tracing->upload;
	uint64_t offset = rsp_get_bounded(in, INT64_MAX);
	rsp_expect(in, ",");
	uint64_t size = rsp_get_number(in);
	if (!rsp_at_end(in))
		return server_malformed();
	struct trail_error *err = tracing_list_frames(server, tracing);
	if (offset < upload->offset)
		upload->offset = upload->next = upload->frame.size = 0;
	for (uint64_t end = offset + MIN(size, UPLOAD_PIECE_MAX); !err && offset < end;) {
		uint64_t at = offset - upload->offset;
		if (at < upload->frame.size) {
			uint64_t piece = MIN(upload->frame.size - at, end - offset);
			rsp_put_hex(reply, upload->frame.data + at, piece);
			offset += piece;
		} else if (upload->next < tracing->frames.count) {
			err = upload_next_frame(server, tracing);
		} else {
			break;
		}
	}
	if (!reply->size)
		rsp_put(reply, "l");
	return err;
}

struct saving {
	struct gdb_server *server;
	struct tracing *tracing;
	struct frames_description description;
	const char *path;
	int descriptor;
	struct bytes_out pending; /* of a tfile */
};

static struct trail_error *write_pending(struct saving *saving)
{
	if (saving->pending.failed)
		return error_no_memory();
	for (size_t done = 0; done < saving->pending.size;) {
		ssize_t written = write(saving->descriptor, saving->pending.data + done,
					saving->pending.size - done);
		if (written < 0 && errno != EINTR)
			return error_system(errno, "can't write %s", saving->path);
		done += (size_t)MAX(written, 0);
	}
	saving->pending.size = 0;
	return NULL;
}

static struct trail_error *add_to_tfile(void *context, struct agent_bytes frame)
{
	struct saving *saving = context;
	tfile_put_frame(&saving->pending, &saving->description, frame);
	return saving->pending.size < WRITE_PIECE ? NULL : write_pending(saving);
}

static struct trail_error *write_tfile(struct saving *saving)
{
	tfile_put_header(&saving->pending, &saving->description, saving->tracing->frames.count);
	struct trail_error *err =
		visit_frames(saving->server, saving->tracing, add_to_tfile, saving);
	tfile_put_end(&saving->pending);
	return err ? err : write_pending(saving);
}

static struct trail_error *append_chunk(void *sink, const struct sealed_chunk *sealed)
{
	return sink_append(sink, sealed);
}

static void keep_waiting(void *client, uint64_t bytes)
{
	(void)bytes;
	client_keep_waiting(client);
}

static struct trail_error *write_trail(struct saving *saving)
{
	const struct trail *trail = saving->server->target->trail;
	struct sink sink = {0};
	struct frames_writer writer = {.append = append_chunk, .context = &sink};
	struct copy_job job = {trail, CHUNK_FRAMES, keep_waiting, &saving->server->client};
	struct trail_error *err = copy_start(&job, saving->descriptor, saving->path, &sink);
	err = err ? err : visit_frames(saving->server, saving->tracing, frames_writer_add, &writer);
	err = err ? err : frames_writer_finish(&writer, &saving->description);
	err = err ? err : copy_finish(trail, &sink);
	frames_writer_release(&writer);
	sink_release(&sink);
	return err;
}

static struct trail_error *check_destination(struct target *target, const char *path, bool is_trail)
{
	bool is_live = target->abilities & TARGET_IS_LIVE;
	struct trail_error *err =
		target->ops->refresh_history ? target->ops->refresh_history(target) : NULL;
	if (err)
		return err;
	if (is_trail && !target->trail)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "this target has no trail to add frames to; save them as a tfile, "
				 "under a name that does not end with .trail");
	struct stat there, ours;
	if (stat(path, &there) < 0)
		return NULL;
	if (!S_ISREG(there.st_mode))
		return error_new(TRAIL_ERROR_ARGUMENT, "%s is not an ordinary file", path);
	if ((is_live || !is_trail) && target->trail &&
	    stat(trail_info(target->trail)->path, &ours) == 0 && there.st_dev == ours.st_dev &&
	    there.st_ino == ours.st_ino)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s is the trail %s; name another file",
				 path, is_live ? "that is being recorded" : "itself");
	return NULL;
}

/* Through a new file, so that a failure loses nothing even if `path` is the open trail. */
static struct trail_error *replace_file(struct saving *saving,
					struct trail_error *(*write_all)(struct saving *))
{
	AUTO_FREE char *temporary = NULL;
	if (asprintf(&temporary, "%s.XXXXXX", saving->path) < 0) {
		temporary = NULL;
		return error_no_memory();
	}
	AUTO_CLOSE int descriptor = mkostemp(temporary, O_CLOEXEC);
	if (descriptor < 0)
		return error_system(errno, "can't create %s", saving->path);
	saving->descriptor = descriptor;
	struct trail_error *err = write_all(saving);
	if (!err && rename(temporary, saving->path) < 0)
		err = error_system(errno, "can't replace %s", saving->path);
	if (err)
		unlink(temporary);
	return err;
}

struct trail_error *tracing_save(struct gdb_server *server, void *state, struct rsp_scanner *in,
				 struct rsp_buffer *reply)
{
	AUTO_RSP_BUFFER struct rsp_buffer path = {0};
	rsp_get_hex_text(in, &path);
	if (!rsp_at_end(in) || !path.size || strlen(path.data) != path.size)
		return server_malformed();
	bool is_trail = trail_file_stem_length(path.data) != path.size;
	struct saving saving = {.server = server, .tracing = state, .path = path.data};
	struct trail_error *err = check_destination(server->target, path.data, is_trail);
	err = err ? err : tracing_list_frames(server, state);
	err = err ? err : tracing_describe(server, state, &saving.description);
	err = err ? err : replace_file(&saving, is_trail ? write_trail : write_tfile);
	free(saving.description.lines);
	bytes_release(&saving.pending);
	rsp_put(reply, "OK");
	return err;
}
