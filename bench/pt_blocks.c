/* Decodes what `export --format pt` wrote for one process with libipt's block decoder, and writes
 * nothing of it. Prints the bytes of trace, the instructions, and the CPU seconds that they took.
 *
 *   pt_blocks PERF.DATA SECONDS      it stops early after that many */
#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "hardware/perf_format.h"

#define MMAP2_RANGE_OFFSET 8
#define MMAP2_PATH_OFFSET 64

struct totals {
	uint64_t bytes;
	uint64_t instructions;
	double seconds;
};

static _Noreturn void die(const char *message)
{
	fprintf(stderr, "pt_blocks: %s\n", message);
	exit(1);
}

static void read_exactly(FILE *file, void *to, size_t size)
{
	if (fread(to, 1, size, file) != size)
		die("the file is cut short");
}

static double cpu_seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* libipt keeps its cache of blocks with each section that the section cache holds on to. */
static void add_mapping(struct pt_image *image, struct pt_image_section_cache *cache,
			const uint8_t *body)
{
	uint64_t range[3];
	memcpy(range, body + MMAP2_RANGE_OFFSET, sizeof(range));
	int section = pt_iscache_add_file(cache, (const char *)body + MMAP2_PATH_OFFSET, range[2],
					  range[1], range[0]);
	if (section > 0)
		pt_image_add_cached(image, cache, section, NULL);
}

/* Code that it lacks, which is the vDSO's, makes it skip to the next PSB. */
static void decode(struct pt_image *image, uint8_t *trace, size_t size, struct totals *totals)
{
	double start = cpu_seconds();
	struct pt_config config;
	pt_config_init(&config);
	config.begin = trace;
	config.end = trace + size;
	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);
	if (!decoder || pt_blk_set_image(decoder, image) < 0)
		die("libipt refused to start");
	for (int status; (status = pt_blk_sync_forward(decoder)) >= 0;) {
		while (status >= 0) {
			struct pt_event event;
			struct pt_block block = {0};
			status = status & pts_event_pending
					 ? pt_blk_event(decoder, &event, sizeof(event))
					 : pt_blk_next(decoder, &block, sizeof(block));
			totals->instructions += block.ninsn;
		}
	}
	pt_blk_free_decoder(decoder);
	totals->bytes += size;
	totals->seconds += cpu_seconds() - start;
}

int main(int count, char **arguments)
{
	FILE *file = count == 3 ? fopen(arguments[1], "r") : NULL;
	struct pt_image *image = pt_image_alloc(NULL);
	struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
	if (!file || !image || !cache || pt_iscache_set_limit(cache, UINT64_MAX) < 0)
		die("give a perf.data to read, and the most seconds to take");
	struct perf_file_header header;
	read_exactly(file, &header, sizeof(header));
	fseek(file, (long)header.data.offset, SEEK_SET);

	struct totals totals = {0};
	double patience = strtod(arguments[2], NULL);
	static uint8_t body[UINT16_MAX];
	for (struct perf_event_header record;
	     totals.seconds < patience && fread(&record, sizeof(record), 1, file) == 1;) {
		read_exactly(file, body, (uint16_t)(record.size - sizeof(record)));
		if (record.type == PERF_RECORD_MMAP2)
			add_mapping(image, cache, body);
		if (record.type != PERF_USER_AUXTRACE)
			continue;
		uint64_t size = 0;
		memcpy(&size, body, sizeof(size));
		uint8_t *trace = malloc(size);
		if (!trace)
			die("out of memory");
		read_exactly(file, trace, size);
		decode(image, trace, size, &totals);
		free(trace);
	}
	printf("%" PRIu64 " %" PRIu64 " %f\n", totals.bytes, totals.instructions, totals.seconds);
	return fclose(file);
}
