#include "cli/match_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/suggest.h"
#include "cli/output_file.h"

#define READ_SIZE (64 << 10)

/* Stops once it has more than the limit for what it turns out to be. */
static struct trail_error *read_file(const char *path, struct bytes_out *out)
{
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return error_system(errno, "can't open %s", path);
	while (out->size <=
	       (model_is_one(out->data, out->size) ? MODEL_SIZE_MAX : RULES_SIZE_MAX)) {
		uint8_t *room = bytes_room(out, READ_SIZE);
		if (!room)
			return error_no_memory();
		ssize_t size = read(file, room, READ_SIZE);
		if (size <= 0)
			return size ? error_system(errno, "can't read %s", path) : NULL;
		out->size += (size_t)size;
	}
	return model_is_one(out->data, out->size)
		       ? error_new(TRAIL_ERROR_ARGUMENT, "%s is too large: the limit is 1 GiB",
				   path)
		       : NULL;
}

static bool is_trail(const char *path)
{
	struct stat status;
	struct trail *trail = NULL;
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return false;
	trail_error_destroy(trail_open(path, &trail));
	bool is_one = trail;
	trail_close(trail);
	return is_one;
}

static struct trail_error *load_shipped(const char *name, struct rules *rules)
{
	struct trail_error *error = NULL;
	for (const struct shipped_rules *file = shipped_rules; !error && file->name; file++)
		if (strcmp(name, "all") == 0 || strcmp(name, file->name) == 0)
			error = rules_parse(rules, file->name, file->text, strlen(file->text));
	return error;
}

static struct trail_error *explain_absence(const char *name)
{
	struct suggestion near = {.typed = name};
	for (const struct shipped_rules *file = shipped_rules; file->name; file++)
		suggestion_consider(&near, file->name);
	return error_new(TRAIL_ERROR_ARGUMENT, "%s is neither a file nor a shipped rule; try '%s'",
			 name, near.best ? near.best : "all");
}

struct trail_error *match_load(const char *name, struct rules *rules, struct normal_model *model)
{
	struct trail_error *error = load_shipped(name, rules);
	if (error || rules->rule_count)
		return error;
	if (access(name, F_OK) != 0 && errno == ENOENT)
		return explain_absence(name);
	AUTO_BYTES struct bytes_out bytes = {0};
	if ((error = read_file(name, &bytes)))
		return error;
	if (model_is_one(bytes.data, bytes.size))
		return model_decode(name, bytes.data, bytes.size, model);
	error = rules_parse(rules, name, (const char *)bytes.data, bytes.size);
	if (!error || !is_trail(name))
		return error;
	trail_error_destroy(error);
	return error_new(TRAIL_ERROR_ARGUMENT,
			 "%s is a trail; the rules come first, as in 'backtrail match all %s'",
			 name, name);
}

struct trail_error *match_load_to_learn(const char *path, struct normal_model *model)
{
	struct stat status;
	if (stat(path, &status) != 0)
		return errno == ENOENT ? NULL : error_system(errno, "can't open %s", path);
	if (!S_ISREG(status.st_mode))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s is not a plain file, so it can't be a model", path);
	AUTO_BYTES struct bytes_out bytes = {0};
	struct trail_error *error = read_file(path, &bytes);
	return error || !bytes.size ? error : model_decode(path, bytes.data, bytes.size, model);
}

struct trail_error *match_save(const char *path, const struct normal_model *model)
{
	AUTO_BYTES struct bytes_out bytes = {0};
	AUTO_FREE char *draft = NULL;
	model_encode(model, &bytes);
	if (bytes.failed || asprintf(&draft, "%s.%d.part", path, getpid()) < 0)
		return error_no_memory();
	FILE *out;
	struct trail_error *error = output_open(draft, path, &out);
	if (error)
		return error;
	(void)fwrite(bytes.data, 1, bytes.size, out);
	error = output_close(draft, out);
	if (!error && rename(draft, path) != 0)
		error = error_system(errno, "can't replace %s", path);
	if (error)
		unlink(draft);
	return error;
}
