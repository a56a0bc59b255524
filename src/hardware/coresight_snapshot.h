/* A folder in Arm's snapshot format, as Development Studio and the CoreSight Access Library save.
 */
#ifndef HARDWARE_CORESIGHT_SNAPSHOT_H
#define HARDWARE_CORESIGHT_SNAPSHOT_H

#include "hardware/coresight.h"
#include "hardware/ini.h"

#define SNAPSHOT_DEVICES_MAX 1024u
#define SNAPSHOT_DUMPS_MAX 4096u

/* A unit that traces instructions. */
struct snapshot_source {
	struct coresight_unit unit;
	const struct ini *core;
	const char *buffer; /* its section in the metadata */
};

struct coresight_snapshot {
	const char *folder;
	struct ini metadata;
	struct ini *devices;
	size_t device_count;
	struct snapshot_source *sources; /* by ascending trace id */
	size_t source_count;
};

/* Borrows `folder`. Release the snapshot even after a failure. */
struct trail_error *coresight_snapshot_read(const char *folder, struct coresight_snapshot *out);
void coresight_snapshot_release(struct coresight_snapshot *snapshot);

/* A file that it names, for the caller to free. NULL if out of memory. */
char *coresight_snapshot_path(const struct coresight_snapshot *snapshot, const char *name);

/* Maps a core's dumps of memory. Keeps in `*warning` why the first that it skips could not be read.
 */
struct trail_error *coresight_snapshot_load(const struct coresight_snapshot *snapshot,
					    const struct ini *core, struct builder *builder,
					    struct space *space, struct trail_error **warning);

#endif
