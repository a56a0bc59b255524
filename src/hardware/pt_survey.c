#include "hardware/pt_survey.h"

#include <errno.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "hardware/pt_packet.h"

#define WINDOW_BYTES 32768u
#define OVERLAP_BYTES 2048u /* more than a PSB+ */

/* Hardware can leave no more between two PSBs. */
#define SEARCH_BYTES (UINT64_C(64) << 20)

struct surveyor {
	const struct capture *capture;
	unsigned errata;
	int failure;
	uint8_t window[WINDOW_BYTES];
};

/* A PSB+ with a TSC. */
struct sighting {
	uint64_t offset;
	struct pt_header header;
};

/* The first that starts in the range. */
static bool find_first(struct surveyor *surveyor, uint64_t from, uint64_t to, struct sighting *out)
{
	const uint8_t *window = surveyor->window;
	for (to = MIN(to, from + SEARCH_BYTES); from < to; from += WINDOW_BYTES - OVERLAP_BYTES) {
		ssize_t got = pread(surveyor->capture->descriptor, surveyor->window, WINDOW_BYTES,
				    (off_t)from);
		if (got < 0)
			surveyor->failure = errno;
		if (got <= 0)
			return false;
		const uint8_t *end = window + got;
		for (const uint8_t *psb = pt_find_psb(window, (size_t)got); psb;
		     psb = pt_find_psb(psb + 2, (size_t)(end - psb) - 2)) {
			struct sighting found = {.offset = from + (size_t)(psb - window)};
			if (found.offset < to &&
			    pt_read_header(psb, (size_t)(end - psb), surveyor->errata,
					   &found.header) &&
			    found.header.has_tsc) {
				*out = found;
				return true;
			}
		}
	}
	return false;
}

/* The last whose time is not before the first's. Those of a ring that are come after it. */
static struct sighting find_newest(struct surveyor *surveyor, struct sighting first)
{
	struct sighting newest = first;
	for (uint64_t end = surveyor->capture->size; end - newest.offset > 1;) {
		uint64_t middle = newest.offset + (end - newest.offset) / 2;
		struct sighting found;
		if (find_first(surveyor, middle, end, &found) &&
		    found.header.tsc >= first.header.tsc)
			newest = found;
		else
			end = middle;
	}
	return newest;
}

/* One damaged TSC does not make a ring: all that follow must be older too. */
static bool stays_older(struct surveyor *surveyor, struct sighting oldest, uint64_t tsc)
{
	uint64_t size = surveyor->capture->size;
	for (struct sighting found = oldest;
	     find_first(surveyor, found.offset + (size - found.offset + 1) / 2, size, &found) ||
	     find_first(surveyor, found.offset + 1, size, &found);)
		if (found.header.tsc >= tsc)
			return false;
	return true;
}

struct trail_error *pt_survey(const struct capture *capture, unsigned errata, struct pt_survey *out)
{
	AUTO_FREE struct surveyor *surveyor = malloc(sizeof(*surveyor));
	if (!surveyor)
		return error_no_memory();
	surveyor->capture = capture;
	surveyor->errata = errata;
	surveyor->failure = 0;

	struct pt_survey survey = {0};
	struct sighting first;
	if (find_first(surveyor, 0, capture->size, &first)) {
		struct sighting newest = find_newest(surveyor, first);
		struct sighting oldest;
		survey.first_tsc = first.header.tsc;
		if (find_first(surveyor, newest.offset + 1, capture->size, &oldest) &&
		    stays_older(surveyor, oldest, first.header.tsc))
			survey = (struct pt_survey){oldest.header.tsc, true,
						    newest.offset + newest.header.size,
						    oldest.offset};
	}
	if (surveyor->failure)
		return error_system(surveyor->failure, "can't read %s", capture->path);
	*out = survey;
	return NULL;
}
