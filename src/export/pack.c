#include "export/pack.h"

#include "base/cleanup.h"
#include "symbols/module_files.h"
#include "symbols/source_list.h"
#include "symbols/source_text.h"
#include "trail/copy.h"
#include "trail/reader.h"

struct pack {
	const struct pack_job *job;
	struct sink sink;
	struct source_list sources;
};

static struct trail_error *append(void *sink, const struct sealed_chunk *sealed)
{
	return sink_append(sink, sealed);
}

static struct trail_error *attach(struct pack *pack, struct attachment_key key, const char *path,
				  struct module_file file)
{
	const struct pack_job *job = pack->job;
	bool exists = attachment_exists(job->trail, key);
	bool fits = file.size > 0 && file.size <= ATTACHMENT_BYTES_MAX;
	if (exists || file.size || file.is_needed)
		job->note(job->context, key, path, exists || fits);
	return fits && !exists ? attachment_write(key, file.bytes, file.size, append, &pack->sink)
			       : NULL;
}

static struct trail_error *attach_source(struct pack *pack, const struct trail_module *module,
					 const char *path)
{
	struct attachment_key key = {module->id, ATTACHMENT_SOURCE, path};
	size_t size = 0;
	AUTO_FREE char *text = source_text_read(pack->job->trail, module, path, &size);
	return attach(pack, key, path, (struct module_file){text, size, true});
}

static struct trail_error *attach_all(struct pack *pack)
{
	const struct pack_job *job = pack->job;
	const struct trail_module *module;
	struct trail_error *err = NULL;
	size_t source = 0;
	for (size_t i = 0; !err && (module = trail_module_at(job->trail, i)); i++) {
		if (symbols_module_is_anonymous(job->symbols, module->id))
			continue;
		for (enum attachment_role role = ATTACHMENT_BINARY;
		     !err && role < ATTACHMENT_SOURCE; role++)
			err = attach(pack, (struct attachment_key){module->id, role, NULL},
				     module->path, module_file(job->symbols, module->id, role));
		for (; !err && source < pack->sources.count &&
		       pack->sources.items[source].module == module->id;
		     source++)
			err = attach_source(pack, module, pack->sources.items[source].path);
	}
	return err;
}

static void report_progress(void *pack, uint64_t bytes)
{
	((struct pack *)pack)->job->progress(bytes);
}

struct trail_error *pack_write(const struct pack_job *job, int descriptor, const char *name,
			       uint64_t *bytes)
{
	struct pack pack = {.job = job};
	struct copy_job copy = {.trail = job->trail, .progress = report_progress, .context = &pack};
	struct trail_error *err = copy_start(&copy, descriptor, name, &pack.sink);
	err = err ? err : source_list_add_trail(&pack.sources, job->trail, job->symbols);
	err = err ? err : attach_all(&pack);
	err = err ? err : copy_finish(job->trail, &pack.sink);
	if (!err)
		*bytes = pack.sink.size;
	sink_release(&pack.sink);
	source_list_release(&pack.sources);
	return err;
}
