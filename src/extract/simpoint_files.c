#include "extract/simpoint_files.h"

#include <inttypes.h>

#include "extract/clusters.h"

struct vector_writer {
	FILE *out;
	void (*progress)(uint64_t instructions);
};

static void write_vector(void *context, const struct block_vectors *vectors, uint64_t instructions)
{
	const struct vector_writer *writer = context;
	fputc('T', writer->out);
	for (size_t i = 0; i < vectors->entry_count; i++)
		fprintf(writer->out, ":%" PRIu32 ":%" PRIu64 " ", vectors->entries[i].block + 1,
			vector_entry_instructions(vectors, vectors->entries[i]));
	fputc('\n', writer->out);
	writer->progress(instructions);
}

struct trail_error *simpoint_files_write(const struct region_source *source, uint64_t interval,
					 const struct simpoint_files *files,
					 void (*progress)(uint64_t instructions))
{
	struct region_rule rule = {
		REGION_WINDOW, .depth = 1, .group = 1,
		.instructions =
			interval ? interval : phase_length(source->selection, PHASES_BY_DEFAULT)};
	struct vector_writer writer = {files->vectors, progress};
	struct cluster_request request = {PHASES_BY_DEFAULT, false, true, 1, write_vector, &writer};
	AUTO_REGIONS struct regions regions = {0};
	AUTO_BLOCK_VECTORS struct block_vectors vectors = {.scan.trail = source->trail};
	AUTO_CLUSTERING struct clustering clustering = {0};
	struct trail_error *err = regions_list(source, &rule, &regions);
	err = err ? err : clustering_make(&vectors, &regions, &request, &clustering);
	for (size_t i = 0; !err && files->points && i < clustering.count; i++) {
		fprintf(files->points, "%zu %zu\n", clustering.clusters[i].candidates[0], i);
		fprintf(files->weights, "%.9f %zu\n", clustering.clusters[i].weight, i);
	}
	return err;
}
