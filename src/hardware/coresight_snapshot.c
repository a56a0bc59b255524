#include "hardware/coresight_snapshot.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "hardware/image_spec.h"

#define TRACE_ID_MASK 0x7fu

/* What ETE's TRCDEVARCH holds in its first version. */
#define USUAL_DEVICE_ARCHITECTURE 0x47705a13u

char *coresight_snapshot_path(const struct coresight_snapshot *snapshot, const char *name)
{
	char *path = NULL;
	return asprintf(&path, "%s/%s", snapshot->folder, name) < 0 ? NULL : path;
}

static struct trail_error *read_file(const struct coresight_snapshot *snapshot, const char *name,
				     struct ini *out)
{
	AUTO_FREE char *path = coresight_snapshot_path(snapshot, name);
	return path ? ini_read(path, out) : error_no_memory();
}

static bool starts_with(const char *text, const char *prefix)
{
	return text && strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static uint64_t number_of(const char *text, uint64_t otherwise)
{
	uint64_t number = 0;
	return text && image_number_parse(text, &number) ? number : otherwise;
}

static uint32_t register_of(const struct ini *device, const char *name)
{
	return (uint32_t)number_of(ini_get(device, "regs", name), 0);
}

/* False for a source that traces no instructions, such as STM. */
static bool read_unit(const struct ini *device, struct coresight_unit *unit)
{
	const char *type = ini_get(device, "device", "type");
	if (starts_with(type, "ETM3") || starts_with(type, "PTM") || starts_with(type, "PFT")) {
		unit->protocol = starts_with(type, "ETM") ? CORESIGHT_ETM3 : CORESIGHT_PTM;
		unit->trace_id = register_of(device, "ETMTRACEIDR") & TRACE_ID_MASK;
		unit->control = register_of(device, "ETMCR");
		unit->ids[0] = register_of(device, "ETMIDR");
		unit->features = register_of(device, "ETMCCER");
		return true;
	}
	unit->protocol = starts_with(type, "ETE") ? CORESIGHT_ETE : CORESIGHT_ETM4;
	unit->trace_id = register_of(device, "TRCTRACEIDR") & TRACE_ID_MASK;
	unit->control = register_of(device, "TRCCONFIGR");
	unit->features = (uint32_t)number_of(ini_get(device, "regs", "TRCDEVARCH"),
					     USUAL_DEVICE_ARCHITECTURE);
	for (unsigned i = 0; i < ARRAY_LENGTH(unit->ids); i++) {
		char name[sizeof("TRCIDR13")];
		snprintf(name, sizeof(name), "TRCIDR%u", i);
		unit->ids[i] = register_of(device, name);
	}
	return starts_with(type, "ETM4") || starts_with(type, "ETE");
}

/* From a name such as Cortex-A53, ARMv8.3-A or ARM-AA64. A core that is newer than this list is
 * told by its trace unit. */
static void read_core(const char *type, struct coresight_unit *unit)
{
	static const struct {
		const char *cores;
		enum coresight_architecture architecture;
	} known[] = {
		{" A5 A7 A8 A9 A12 A15 A17 R4 R5 R7 R8 M0 M0+ M3 M4 M7 ", CORESIGHT_V7},
		{" A32 A34 A35 A53 A57 A72 A73 R52 M23 M33 M55 M85 ", CORESIGHT_V8},
		{" A55 A65 A75 A76 A77 ", CORESIGHT_V8_3},
	};
	const char *dash = type ? strrchr(type, '-') : NULL;
	unit->profile = dash && (dash[1] == 'R' || dash[1] == 'M') ? dash[1] : 'A';
	unit->architecture = unit->protocol < CORESIGHT_ETM4 ? CORESIGHT_V7 : CORESIGHT_LATEST;
	if (starts_with(type, "ARMv7"))
		unit->architecture = CORESIGHT_V7;
	else if (starts_with(type, "ARMv8-"))
		unit->architecture = CORESIGHT_V8;

	char word[16];
	snprintf(word, sizeof(word), " %s ", starts_with(type, "Cortex-") ? dash + 1 : "?");
	for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
		if (strstr(known[i].cores, word))
			unit->architecture = known[i].architecture;
}

static const struct ini *find_device(const struct coresight_snapshot *snapshot, const char *name)
{
	for (size_t i = 0; i < snapshot->device_count; i++) {
		const char *own = ini_get(&snapshot->devices[i], "device", "name");
		if (own && strcmp(own, name) == 0)
			return &snapshot->devices[i];
	}
	return NULL;
}

static const struct ini *find_core(const struct coresight_snapshot *snapshot, const char *source)
{
	const struct ini *metadata = &snapshot->metadata;
	for (size_t i = 0; i < metadata->count; i++)
		if (strcasecmp(metadata->entries[i].section, "core_trace_sources") == 0 &&
		    strcmp(metadata->entries[i].value, source) == 0)
			return find_device(snapshot, metadata->entries[i].key);
	return NULL;
}

/* A source may list several buffers that hold the same trace. With one buffer, it need list none.
 */
static const char *find_buffer(const struct ini *metadata, const char *source, bool lists_any)
{
	const char *wanted = ini_get(metadata, "source_buffers", source);
	size_t length = wanted ? strcspn(wanted, ", ") : 0;
	for (size_t i = 0; i < metadata->count && (wanted || !lists_any); i++) {
		const struct ini_entry *entry = &metadata->entries[i];
		if (strcasecmp(entry->key, "name") == 0 &&
		    (!wanted ||
		     (strlen(entry->value) == length && !strncmp(entry->value, wanted, length))))
			return entry->section;
	}
	return NULL;
}

static int compare_sources(const void *left, const void *right)
{
	const struct snapshot_source *a = left;
	const struct snapshot_source *b = right;
	return a->unit.trace_id != b->unit.trace_id ? COMPARE(a->unit.trace_id, b->unit.trace_id)
						    : COMPARE(a->core, b->core);
}

static struct trail_error *list_sources(struct coresight_snapshot *snapshot)
{
	const struct ini *metadata = &snapshot->metadata;
	bool lists_buffers = false;
	for (size_t i = 0; i < metadata->count; i++)
		lists_buffers |= strcasecmp(metadata->entries[i].section, "source_buffers") == 0;
	snapshot->sources = calloc(snapshot->device_count + 1, sizeof(*snapshot->sources));
	if (!snapshot->sources)
		return error_no_memory();

	for (size_t i = 0; i < snapshot->device_count; i++) {
		const char *name = ini_get(&snapshot->devices[i], "device", "name");
		struct snapshot_source source = {0};
		if (!name || !read_unit(&snapshot->devices[i], &source.unit) ||
		    !(source.buffer = find_buffer(metadata, name, lists_buffers)))
			continue;
		source.core = find_core(snapshot, name);
		read_core(source.core ? ini_get(source.core, "device", "type") : NULL,
			  &source.unit);
		snapshot->sources[snapshot->source_count++] = source;
	}
	qsort(snapshot->sources, snapshot->source_count, sizeof(*snapshot->sources),
	      compare_sources);
	return snapshot->source_count
		       ? NULL
		       : error_new(TRAIL_ERROR_FOREIGN,
				   "%s has no buffer with trace from an ETM, a PTM or an ETE",
				   snapshot->folder);
}

struct trail_error *coresight_snapshot_read(const char *folder, struct coresight_snapshot *out)
{
	*out = (struct coresight_snapshot){.folder = folder};
	AUTO_INI struct ini top = {0};
	struct trail_error *err = read_file(out, "snapshot.ini", &top);
	if (err)
		return err;
	const char *metadata = ini_get(&top, "trace", "metadata");
	if (!metadata)
		return error_new(TRAIL_ERROR_FOREIGN, "%s/snapshot.ini names no trace metadata",
				 folder);
	if (!(out->devices = calloc(SNAPSHOT_DEVICES_MAX, sizeof(*out->devices))))
		return error_no_memory();
	err = read_file(out, metadata, &out->metadata);
	for (size_t i = 0; i < top.count && !err; i++) {
		if (strcasecmp(top.entries[i].section, "device_list") != 0)
			continue;
		if (out->device_count == SNAPSHOT_DEVICES_MAX)
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "%s has more than %u devices, which is the limit", folder,
					 SNAPSHOT_DEVICES_MAX);
		err = read_file(out, top.entries[i].value, &out->devices[out->device_count++]);
	}
	return err ? err : list_sources(out);
}

void coresight_snapshot_release(struct coresight_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->device_count; i++)
		ini_release(&snapshot->devices[i]);
	free(snapshot->devices);
	free(snapshot->sources);
	ini_release(&snapshot->metadata);
}

/* The entries of one section. */
static struct ini section_at(const struct ini *ini, size_t first)
{
	struct ini section = {.entries = ini->entries + first};
	while (first + section.count < ini->count &&
	       section.entries[section.count].section == section.entries->section)
		section.count++;
	return section;
}

struct trail_error *coresight_snapshot_load(const struct coresight_snapshot *snapshot,
					    const struct ini *core, struct builder *builder,
					    struct space *space, struct trail_error **warning)
{
	struct trail_error *err = NULL;
	struct ini dump = {0};
	for (size_t i = 0, dumps = 0; core && i < core->count && !err; i += dump.count) {
		dump = section_at(core, i);
		const char *section = dump.entries->section;
		const char *file = ini_get(&dump, section, "file");
		if (!starts_with(section, "dump") || !file)
			continue;
		if (++dumps > SNAPSHOT_DUMPS_MAX)
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "a core in %s has more than %u dumps, which is the limit",
					 snapshot->folder, SNAPSHOT_DUMPS_MAX);
		AUTO_FREE char *path = coresight_snapshot_path(snapshot, file);
		struct space_mapping mapping = {
			.address = number_of(ini_get(&dump, section, "address"), 0),
			.offset = number_of(ini_get(&dump, section, "offset"), 0),
		};
		struct trail_error *unread =
			path ? binary_open(builder, path, &mapping.binary) : error_no_memory();
		if (unread) {
			trail_error_destroy(*warning ? unread : NULL);
			*warning = *warning ? *warning : unread;
			continue;
		}
		uint64_t size = binary_facts(mapping.binary)->file_size;
		size -= MIN(size, mapping.offset);
		mapping.size = MIN(size, number_of(ini_get(&dump, section, "length"), size));
		err = space_map(space, &mapping);
	}
	return err;
}
