/* The inside of an open trail. Only the code cache changes once trail_open() has returned. */
#ifndef TRAIL_READER_H
#define TRAIL_READER_H

#include "trail/chunks.h"
#include "trail/format.h"

#define PROBLEMS_MAX 100

/* A chunk in the catalog. */
struct entry {
	struct chunk chunk;
	uint32_t first_landmark; /* EVENTS: its part of trail->landmarks */
	uint32_t landmark_count;
	struct code_page *page; /* CODE: set while it is in the cache, under the cache's lock */
};

struct entry_range {
	struct entry *entries;
	size_t count;
};

struct stream {
	struct trail_stream facts; /* first, so that a pointer to it leads back here */
	struct entry_range pages;  /* its event chunks */
	struct flow_chunk *chunks;
	size_t chunk_count;
	struct trail_event *losses; /* gaps for what the file lacks; no event chunk has them */
	size_t loss_count;
	const struct trail_event **landmarks; /* with the losses */
	struct cpu_segment **segments;	      /* only where streams are CPUs */
	size_t segment_count;
	bool is_view; /* a thread that is made of those, and has no pages */
};

struct trail {
	struct trail_info info;
	const char *const *surroundings;
	int descriptor;
	uint64_t identity;
	bool has_passages;
	struct bytes_out catalog;   /* struct entry; by type, owner and `first` once it is sorted */
	struct bytes_out landmarks; /* struct trail_event, in the file's order */
	size_t landmark_bytes;	    /* with what they point to */
	struct stream *streams;
	size_t stream_count;
	struct stream *threads; /* only where streams are CPUs */
	size_t thread_count;
	struct slice_cache *slices;
	struct trail_module *modules;
	size_t module_count;
	struct trail_problem problems[PROBLEMS_MAX];
	size_t problem_count;
	struct code_cache *cache;
	struct bytes_out owned; /* void *: freed on closing */
	size_t owned_for_good;	/* what follows so much of `owned` belongs to the streams */
	uint64_t scanned;	/* where a scan stopped, if the file may go on from there */
};

/* trail.c */

/* Zeroed, and freed on closing. NULL if out of memory. */
void *reader_allocate(struct trail *trail, size_t count, size_t size);
void *reader_copy(struct trail *trail, const void *data, size_t size);

/* Frees the streams, the threads, and all that they point to. */
void reader_forget_streams(struct trail *trail);

/* Consumes `cause`. Damage becomes a problem; any other error, or NULL, is handed back. */
struct trail_error *reader_tolerate(struct trail *trail, uint64_t offset,
				    struct trail_error *cause);
struct trail_error *reader_note_cut(struct trail *trail, uint64_t offset);

const struct stream *reader_stream(const struct trail *trail, uint32_t id);

/* chunk_file.c */

struct trail_error *reader_read(const struct trail *trail, uint64_t offset, void *bytes,
				size_t size);

/* "PATH: damaged TYPE chunk at byte N: WHY". */
NEVER_NULL struct trail_error *chunk_damaged(const struct trail *trail, const struct chunk *chunk,
					     const char *why);

/* Reads and checks a payload as it is stored. The caller frees it. */
struct trail_error *chunk_read(const struct trail *trail, const struct chunk *chunk, uint8_t **out);

/* Reads, checks and expands a payload, which the caller frees. It has `chunk->raw_size` bytes. */
struct trail_error *chunk_load(const struct trail *trail, const struct chunk *chunk, uint8_t **out);

/* catalog.c */

/* Takes a chunk that the index or a scan found. `*out` is NULL if the chunk is passed over. */
struct trail_error *catalog_add(struct trail *trail, const struct chunk *chunk, struct entry **out);

/* Keeps the landmarks from a list of the entry's events, or none if the list is damaged. */
struct trail_error *catalog_add_landmarks(struct trail *trail, struct entry *entry,
					  struct bytes_in events);

/* Also drops the chunks that contradict earlier ones. */
struct trail_error *catalog_sort(struct trail *trail);

struct entry_range catalog_entries(const struct trail *trail);
struct entry_range catalog_of_type(const struct trail *trail, enum chunk_type type);
struct entry_range catalog_find(const struct trail *trail, enum chunk_type type, uint32_t owner);

/* index.c: fills the catalog and sets `info.complete`, unless the file has no end chunk. */
struct trail_error *index_read(struct trail *trail);

/* The chunk that may follow the end. Leaves the type 0 if there is none. */
struct trail_error *index_find_cause(const struct trail *trail, struct chunk *out);

/* scan.c: fills the catalog from the chunks' own headers, starting with the one at `offset`. */
struct trail_error *scan_chunks(struct trail *trail, uint64_t offset);

/* streams.c: makes the streams, and their totals, from the sorted catalog. */
struct trail_error *streams_assemble(struct trail *trail);

/* Appends it to the stream's list, which has room, and notes what it tells. */
void stream_add_landmark(struct stream *stream, const struct trail_event *event);

#endif
