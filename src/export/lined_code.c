#include "export/lined_code.h"

#include <pthread.h>
#include <stdatomic.h>

#include "symbols/image.h"

/* Past either, a module is read only when its turn comes. */
#define EARLY_MAPS_MAX 32u
#define EARLY_ROWS_MAX 1000000u

struct early_maps {
	const struct export_job *job;
	atomic_bool is_too_late;
	uint32_t modules[EARLY_MAPS_MAX];
	struct source_map maps[EARLY_MAPS_MAX];
	size_t count;
};

static void *read_early(void *context)
{
	struct early_maps *early = context;
	const struct export_job *job = early->job;
	size_t rows = 0;
	for (size_t i = 0; i < trail_module_count(job->trail) && !early->is_too_late &&
			   early->count < EARLY_MAPS_MAX && rows < EARLY_ROWS_MAX;
	     i++) {
		const struct trail_module *file = trail_module_at(job->trail, i);
		struct source_map map = {0};
		if (!export_wants_module(job, file, false))
			continue;
		struct trail_error *err = source_map_make(job->symbols, file->id, &map);
		if (err) { /* it will come up again, if the module matters */
			trail_error_destroy(err);
			source_map_release(&map);
			break;
		}
		rows += map.row_count;
		early->modules[early->count] = file->id;
		early->maps[early->count++] = map;
	}
	return NULL;
}

static struct trail_error *take_map(struct early_maps *early, uint32_t module,
				    struct source_map *out)
{
	for (size_t i = 0; i < early->count; i++) {
		if (early->modules[i] == module) {
			*out = early->maps[i];
			early->maps[i] = (struct source_map){0};
			return NULL;
		}
	}
	return source_map_make(early->job->symbols, module, out);
}

/* Once for each file. A shell that ran the tests is no news. */
static void warn_of_no_lines(struct sum *sum, const struct export_job *job, const char *path)
{
	size_t known = sum->things.text_count;
	ledger_text(&sum->things, path, "");
	if (sum->things.text_count > known && image_is_users_own(path))
		job->warn("%s is left out, since it has no source lines", path);
}

struct trail_error *lined_code_visit(struct sum *sum, const struct export_job *job,
				     lined_code_visitor *visit)
{
	AUTO_CODE_COUNTS struct code_counts counts = {0};
	struct early_maps early = {.job = job};
	pthread_t thread;
	/* A part of a trail, or its samples, may touch few of its modules. */
	bool has_thread = !job->narrowed && !export_is_sampled(job) &&
			  !pthread_create(&thread, NULL, read_early, &early);
	struct trail_error *err = sum_count_code(sum, job, &counts);
	early.is_too_late = true;
	if (has_thread)
		pthread_join(thread, NULL);

	for (struct counted_module module = {.counts = &counts};
	     !err && counted_module_next(&module, job, false);) {
		AUTO_SOURCE_MAP struct source_map map = {0};
		err = take_map(&early, module.file->id, &map);
		if (!err && map.row_count)
			err = visit(sum, job, &module, &map);
		else if (!err)
			warn_of_no_lines(sum, job, module.file->path);
	}
	for (size_t i = 0; i < early.count; i++)
		source_map_release(&early.maps[i]);
	return err;
}
