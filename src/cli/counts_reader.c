#include "cli/counts_reader.h"

#include "analysis/sampled_counts.h"
#include "cli/terminal.h"

struct trail_error *reader_count_code(struct reader *reader, struct code_counts *counts,
				      struct graph_source *source)
{
	const struct trail_info *info = trail_info(reader->trail);
	*source = (struct graph_source){reader->symbols, counts,
					!info->instructions && (info->parts & TRAIL_PART_SAMPLES)};
	if (source->is_estimate)
		return sampled_counts_make(reader->trail,
					   reader->narrowed ? &reader->threads : NULL, counts);
	struct code_counts_request request = {reader->trail, &reader->threads, reader_take_damage,
					      reader, progress_add};
	progress_start("Counting", reader_selected_length(reader));
	struct trail_error *error = code_counts_make(&request, counts);
	progress_stop();
	return error;
}
