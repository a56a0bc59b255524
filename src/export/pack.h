/* Copying a trail, and attaching the files that reading it needs. */
#ifndef EXPORT_PACK_H
#define EXPORT_PACK_H

#include "symbols/symbols.h"
#include "trail/attachment.h"

struct pack_job {
	const struct trail *trail;
	struct symbols *symbols;

	void *context;
	/* Told of each file, module by module. `path` is a source's, or else the module's. */
	void (*note)(void *context, struct attachment_key key, const char *path, bool is_packed);
	void (*progress)(uint64_t bytes);
};

/* Refuses a damaged trail. The copy of one that is cut short is cut short too. */
struct trail_error *pack_write(const struct pack_job *job, int descriptor, const char *name,
			       uint64_t *bytes);

#endif
