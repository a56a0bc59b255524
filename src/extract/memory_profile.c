#include "extract/memory_profile.h"

#include "analysis/data_walk.h"
#include "analysis/reuse.h"
#include "base/array.h"

#define PROGRESS_STEP 65536

struct profiler {
	const struct memory_request *request;
	struct memory_profile profile;
	size_t site_capacity;
	struct pair_map site_places; /* from 1 */
	struct pair_map pages;
	struct reuse reuse;
	size_t region;
	uint64_t total; /* instructions in all the regions */
};

/* Misra and Gries: a stride that is over a fifth of them all is sure to be kept. */
static void note_stride(struct memory_site *site, int64_t bytes)
{
	struct stride *vacant = NULL;
	for (struct stride *stride = site->strides; stride < site->strides + STRIDES_KEPT;
	     stride++) {
		if (stride->count && stride->bytes == bytes) {
			stride->count++;
			return;
		}
		vacant = stride->count ? vacant : stride;
	}
	if (vacant)
		*vacant = (struct stride){bytes, 1};
	for (size_t i = 0; !vacant && i < STRIDES_KEPT; i++)
		site->strides[i].count--;
}

static struct memory_site *find_site(struct profiler *profiler, const struct executed *executed,
				     bool is_write)
{
	struct memory_profile *profile = &profiler->profile;
	struct pair key = {executed->address, (uint64_t)executed->module << 1 | is_write};
	uint32_t place = pair_map_get(&profiler->site_places, key);
	if (place)
		return &profile->sites[place - 1];
	if (!ARRAY_RESERVE(profile->sites, profiler->site_capacity, profile->site_count + 1) ||
	    !pair_map_add(&profiler->site_places, key, (uint32_t)profile->site_count + 1))
		return NULL;
	profile->sites[profile->site_count] = (struct memory_site){
		executed->address, executed->offset, executed->module, .is_write = is_write};
	return &profile->sites[profile->site_count++];
}

static bool note_line(struct profiler *profiler, struct memory_site *site, uint64_t line)
{
	const struct memory_request *request = profiler->request;
	struct memory_profile *profile = &profiler->profile;
	struct pair page = {line * MEMORY_LINE_BYTES / MEMORY_PAGE_BYTES, 0};
	double when = request->plots_by_region
			      ? (double)profiler->region / (double)request->regions->count
			      : (double)profile->instructions / (double)profiler->total;
	uint64_t distance;
	if (!reuse_note(&profiler->reuse, line, &distance) ||
	    (request->plot &&
	     !address_plot_add(request->plot, when, line * MEMORY_LINE_BYTES, site->is_write)))
		return false;
	if (distance != REUSE_FIRST) {
		profile->reuses[distance ? 64 - __builtin_clzll(distance) : 0]++;
		return true;
	}
	site->new_lines++;
	return pair_map_get(&profiler->pages, page) || pair_map_add(&profiler->pages, page, 1);
}

static struct trail_error *note_instruction(void *context, const struct executed *executed)
{
	struct profiler *profiler = context;
	struct memory_profile *profile = &profiler->profile;
	for (const struct data_access *access = executed->accesses;
	     access < executed->accesses + executed->access_count; access++) {
		struct memory_site *site = find_site(profiler, executed, access->is_write);
		if (!site)
			return error_no_memory();
		if (site->accesses++)
			note_stride(site, (int64_t)(access->address - site->last_address));
		site->last_address = access->address;
		site->bytes += access->size;
		*(access->is_write ? &profile->writes : &profile->reads) += 1;
		for (uint64_t line = access->address / MEMORY_LINE_BYTES;
		     access->size &&
		     line <= (access->address + access->size - 1) / MEMORY_LINE_BYTES;
		     line++) {
			if (!note_line(profiler, site, line))
				return error_no_memory();
		}
	}
	if (++profile->instructions % PROGRESS_STEP == 0)
		profiler->request->progress(PROGRESS_STEP);
	return NULL;
}

static int compare_strides(const void *left, const void *right)
{
	return COMPARE(((const struct stride *)right)->count, ((const struct stride *)left)->count);
}

static int compare_sites(const void *left, const void *right)
{
	const struct memory_site *a = left, *b = right;
	return a->accesses != b->accesses
		       ? COMPARE(b->accesses, a->accesses)
		       : COMPARE(2 * a->address + a->is_write, 2 * b->address + b->is_write);
}

struct trail_error *memory_profile_make(const struct memory_request *request,
					struct memory_profile *out)
{
	const struct regions *regions = request->regions;
	struct profiler profiler = {.request = request};
	struct memory_profile *profile = &profiler.profile;
	struct data_walk *walk = NULL;
	for (size_t i = 0; i < regions->count; i++)
		profiler.total += region_length(regions->items[i].span);
	struct trail_error *err = data_walk_create(request->trail, &walk);
	for (; !err && profiler.region < regions->count; profiler.region++) {
		struct region_span span = regions->items[profiler.region].span;
		err = data_walk_range(walk,
				      (struct selection_range){span.stream, span.first, span.end},
				      note_instruction, &profiler);
	}
	profile->lines = profiler.reuse.times.count;
	profile->pages = profiler.pages.count;
	for (size_t i = 0; i < profile->site_count; i++)
		qsort(profile->sites[i].strides, STRIDES_KEPT, sizeof(struct stride),
		      compare_strides);
	if (profile->site_count)
		qsort(profile->sites, profile->site_count, sizeof(*profile->sites), compare_sites);
	data_walk_destroy(walk);
	reuse_release(&profiler.reuse);
	pair_map_release(&profiler.pages);
	pair_map_release(&profiler.site_places);
	if (err)
		memory_profile_release(profile);
	else
		*out = *profile;
	return err;
}

void memory_profile_release(struct memory_profile *profile)
{
	free(profile->sites);
}
