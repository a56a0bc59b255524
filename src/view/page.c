#include "view/page.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/array.h"
#include "base/text.h"
#include "view/tracks.h"

/* What these take in a page, roughly. */
#define CALL_BYTES 19u
#define EVENT_BYTES 140u
#define FUNCTION_BYTES 450u

/* Once the listings take this much, the other functions get none. */
#define LISTING_BYTES_MAX (16u << 20)

/* A coarse page holds no more calls than this, and a tenth as many events. */
#define COARSE_CALLS_MAX 1000000u

#define FILE_BYTES(name) ".incbin \"" PAGE_FOLDER "/" name "\"\n"
#define EMBED(symbol, files) \
	__asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection"); \
	extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(page_style, FILE_BYTES("style.css"));
EMBED(page_body, FILE_BYTES("body.html"));
EMBED(page_script,
      FILE_BYTES("text.js") FILE_BYTES("source.js") FILE_BYTES("paint.js") FILE_BYTES("chart.js")
	      FILE_BYTES("chart_input.js") FILE_BYTES("details.js") FILE_BYTES("tables.js")
		      FILE_BYTES("flame.js") FILE_BYTES("listing.js") FILE_BYTES("main.js"));

struct trail_error *page_make_secret(char out[PAGE_SECRET_SIZE])
{
	uint8_t bytes[PAGE_SECRET_SIZE / 2];
	if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
		return error_system(errno, "can't get random bytes");
	text_to_hex(bytes, sizeof(bytes), out);
	return NULL;
}

static struct trail_error *write_start(const char *reachable, char nonce[PAGE_SECRET_SIZE],
				       FILE *out)
{
	struct trail_error *error = page_make_secret(nonce);
	if (error)
		return error;
	(void)fprintf(out,
		      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
		      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		      "script-src 'nonce-%s'; style-src 'nonce-%s'; img-src data:; "
		      "connect-src %s; base-uri 'none'\">\n"
		      "<meta name=\"viewport\" content=\"width=device-width\">\n"
		      "<link rel=\"icon\" href=\"data:,\">\n"
		      "<title>Backtrail</title>\n<style nonce=\"%s\">\n%s</style>\n%s",
		      nonce, nonce, reachable, nonce, page_style, page_body);
	return NULL;
}

static void write_end(const char *nonce, FILE *out)
{
	(void)fprintf(out, "<script nonce=\"%s\">\n%s</script>\n</html>\n", nonce, page_script);
}

struct trail_error *page_write_served(FILE *out)
{
	char nonce[PAGE_SECRET_SIZE];
	struct trail_error *error = write_start("'self'", nonce, out);
	if (!error)
		write_end(nonce, out);
	return error;
}

/* JSON on its way into script elements. */
struct embedding {
	FILE *page;
	struct json_writer json;
	uint64_t bytes;
};

/* In JSON, `<` occurs only within strings. Without it, none can end the element. */
static ssize_t write_escaped(void *cookie, const char *bytes, size_t size)
{
	struct embedding *embedding = cookie;
	const char *end = bytes + size;
	for (const char *bracket; (bracket = memchr(bytes, '<', (size_t)(end - bytes)));
	     bytes = bracket + 1) {
		(void)fwrite(bytes, 1, (size_t)(bracket - bytes), embedding->page);
		(void)fputs("\\u003c", embedding->page);
	}
	(void)fwrite(bytes, 1, (size_t)(end - bytes), embedding->page);
	embedding->bytes += size;
	return (ssize_t)size;
}

static struct json_writer *open_answer(struct embedding *embedding, const char *name, size_t number)
{
	(void)fprintf(embedding->page, "<script type=\"application/json\" id=\"saved-%s-%zu\">",
		      name, number);
	embedding->json.needs_comma = false;
	return &embedding->json;
}

/* Passes the error on. */
static struct trail_error *close_answer(struct embedding *embedding, struct trail_error *error)
{
	(void)fflush(embedding->json.out);
	(void)fputs("</script>\n", embedding->page);
	return error;
}

/* Weights are in the high half, and ids in the low. */
static int compare_descending(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* Those that the chart shows most of come first, after any in a crash. */
static struct trail_error *write_listings(struct view *view, struct embedding *embedding)
{
	uint64_t *order = calloc(view->function_count + 1, sizeof(*order));
	if (!order)
		return error_no_memory();
	for (const struct view_track *track = view->tracks;
	     track < view->tracks + view->track_count; track++)
		for (size_t i = 0; i < track->calls.count; i++)
			order[track->calls.items[i].function]++;
	for (size_t i = 0; i < view->crash.stack.depth; i++)
		order[view->crash.stack.frames[i].function->id] = UINT32_MAX;
	for (uint32_t id = 0; id < view->function_count; id++)
		order[id] = order[id] << 32 | id;
	qsort(order, view->function_count, sizeof(*order), compare_descending);

	struct trail_error *error = NULL;
	uint64_t limit = embedding->bytes + LISTING_BYTES_MAX;
	for (uint32_t i = 0; i < view->function_count && !error && embedding->bytes < limit; i++) {
		uint32_t id = (uint32_t)order[i];
		if (view->has_run[id])
			error = close_answer(
				embedding,
				view_put_listing(view, id, open_answer(embedding, "listing", id)));
	}
	free(order);
	return error;
}

static bool is_small_enough(const struct view *view, struct grid grid)
{
	uint64_t calls = 0;
	uint64_t cells = 0;
	for (const struct view_track *track = view->tracks;
	     track < view->tracks + view->track_count; track++) {
		for (size_t i = 0; i < track->calls.count; i++)
			calls += grid_is_crossed(grid, &track->calls.items[i].extent);
		cells += MIN(track->marks.count,
			     ((track->range.to - track->range.from) >> grid.position_shift) +
				     ((track->end_time - track->start_time) >> grid.time_shift));
	}
	return calls <= COARSE_CALLS_MAX && cells <= COARSE_CALLS_MAX / 10;
}

static struct trail_error *write_answers(struct view *view, bool coarse, struct embedding *to)
{
	struct grid grid = coarse ? view->grid : (struct grid){0};
	while (coarse && MAX(grid.position_shift, grid.time_shift) < GRID_NO_LINES &&
	       !is_small_enough(view, grid))
		grid = (struct grid){grid.position_shift + 1, grid.time_shift + 1};
	json_put_unsigned(open_answer(to, "cell", 0), NULL, UINT64_C(1) << grid.position_shift);
	struct trail_error *error = close_answer(to, NULL);
	if (!error)
		error = close_answer(to, view_put_overview(view, open_answer(to, "overview", 0)));
	for (size_t i = 0; i < view->track_count && !error; i++)
		error = close_answer(to, view_put_track(view, &view->tracks[i], grid,
							open_answer(to, "chart", i)));
	if (!error)
		error = close_answer(to, view_put_totals(view, NULL, open_answer(to, "totals", 0)));
	return error ? error : write_listings(view, to);
}

struct trail_error *page_write_whole(struct view *view, bool coarse, FILE *out)
{
	struct embedding embedding = {.page = out};
	embedding.json.out =
		fopencookie(&embedding, "w", (cookie_io_functions_t){.write = write_escaped});
	if (!embedding.json.out)
		return error_no_memory();
	char nonce[PAGE_SECRET_SIZE];
	struct trail_error *error = write_start("'none'", nonce, out);
	error = error ? error : write_answers(view, coarse, &embedding);
	(void)fclose(embedding.json.out);
	if (!error)
		write_end(nonce, out);
	return error;
}

static const struct view_track *track_to_suggest(const struct view *view)
{
	const struct view_track *longest = view->tracks;
	for (const struct view_track *track = view->tracks;
	     track < view->tracks + view->track_count; track++) {
		if (view->crash.stream && track->range.stream == view->crash.stream->id &&
		    track->range.to == view->crash.stream->end)
			return track;
		if (track->range.to - track->range.from > longest->range.to - longest->range.from)
			longest = track;
	}
	return longest;
}

struct page_estimate page_estimate(const struct view *view)
{
	uint64_t flow_bytes = view->call_count * CALL_BYTES + view->event_count * EVENT_BYTES;
	struct page_estimate estimate = {
		flow_bytes + MIN(view->function_count * FUNCTION_BYTES, PAGE_BYTES_MAX / 4),
		view->call_count, track_to_suggest(view)->range};

	/* It aims low, since events are spread less evenly than this supposes. */
	uint64_t milestone_bytes = flow_bytes / (view->milestone_count + 1) + 1;
	size_t steps = MAX(PAGE_BYTES_MAX / 4 / milestone_bytes, 1);
	struct selection_range *range = &estimate.fitting;
	for (size_t i = 0; i < view->milestone_count && steps; i++) {
		bool from_end = view->crash.stream;
		struct trail_position at =
			view->milestones[from_end ? view->milestone_count - 1 - i : i];
		if (at.stream == range->stream && at.index > range->from && at.index < range->to &&
		    --steps == 0)
			*(from_end ? &range->from : &range->to) = at.index;
	}
	return estimate;
}
