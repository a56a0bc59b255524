/* A copy of a replay that tells which pages are touched as it goes on. */
#ifndef REPLAY_PAGE_PASS_H
#define REPLAY_PAGE_PASS_H

#include "engine/page_protocol.h"
#include "replay/replay.h"

/* `bytes` is NULL unless they were asked for. */
typedef struct trail_error *page_visitor(void *context, const struct page_note *note,
					 const uint8_t *bytes);

/* Fill in the first three. Until it ends, the replay must do nothing else. */
struct page_pass {
	bool needs_bytes;
	page_visitor *visit;
	void *context;

	struct replayer *replayer;
	struct session session; /* for the caller to advance */
	size_t gathered;
	struct {
		struct page_note note;
		uint8_t bytes[PAGE_BYTES];
	} next;
};

/* From where the replay is. End it even after a failure. */
struct trail_error *page_pass_start(struct trail_replay *replay, struct page_pass *pass);
void page_pass_end(struct page_pass *pass);

/* Every page will be told of again. It takes effect when the machine is next flushed. */
struct trail_error *page_pass_close_pages(struct page_pass *pass);

#endif
