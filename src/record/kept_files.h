/* The files that the program maps under `--state`. Each piece of each version is kept once. */
#ifndef RECORD_KEPT_FILES_H
#define RECORD_KEPT_FILES_H

#include <pthread.h>

#include "engine/protocol.h"
#include "record/store.h"

struct kept_files {
	pthread_mutex_t lock;
	void *by_version;
	struct kept_file **by_id; /* from 1 */
	size_t count;
	size_t capacity;
};

#define KEPT_FILES_EMPTY \
	{ \
		.lock = PTHREAD_MUTEX_INITIALIZER \
	}

/* Pieces that follow one another, on their way to the store. Zero it before first use. */
struct file_part {
	uint32_t file;
	uint64_t offset;
	struct bytes_out bytes;
};

/* Returns the file's id, or 0. Narrows the request's pieces to those that are still wanted. */
uint32_t kept_files_ask(struct kept_files *files, struct request *request);

void kept_files_add(struct kept_files *files, struct store *store, struct file_part *part,
		    struct record_bulk piece, const void *bytes);

/* Stores it, and frees its memory. */
void file_part_flush(struct file_part *part, struct store *store);

void kept_files_release(struct kept_files *files);

#endif
