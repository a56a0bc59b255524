/* Samples as text and as JSON, for `info`, `history` and `report`. */
#ifndef CLI_SAMPLE_VIEW_H
#define CLI_SAMPLE_VIEW_H

#include "analysis/sampled.h"
#include "base/json.h"
#include "cli/reader.h"

/* Whether the trail has samples, and no instruction to show instead. */
bool samples_are_all(const struct trail *trail);

/* Visits the selected threads' samples of the event, from its sample number `first`. */
struct trail_error *samples_read(struct reader *reader, uint32_t event, uint64_t first,
				 bool (*take)(void *context, const struct sample *sample),
				 void *context);

/* The event with that name, or with NULL the first that has samples. Fails with TRAIL_ERROR_RANGE.
 */
struct trail_error *samples_choose_event(const struct reader *reader, const char *name,
					 struct sample_event *out);

/* For `info`: lines of its overview, or members of its object. */
struct trail_error *samples_print_summary(struct reader *reader);
struct trail_error *samples_put_summary(struct json_writer *json, struct reader *reader);

/* "name+0x12", and the columns that it took. */
int sample_print_place(struct symbols *symbols, struct sample_place place);
void sample_put_place(struct json_writer *json, const char *key, struct symbols *symbols,
		      struct sample_place place);

/* The commands' own `read` for samples. */
struct trail_error *history_read_samples(struct reader *reader);
struct trail_error *report_read_samples(struct reader *reader, enum profile_grouping grouping,
					enum profile_order order);

#endif
