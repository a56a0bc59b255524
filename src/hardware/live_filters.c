/* Address filters. The kernel takes ranges of offsets in a file, and follows its mappings itself.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "hardware/image_spec.h"
#include "hardware/live_plan.h"
#include "symbols/layout.h"
#include "symbols/names.h"

struct range {
	uint64_t start;
	uint64_t end;
};

static void widen(struct range *range, uint64_t start, uint64_t end)
{
	*range = range->end ? (struct range){MIN(range->start, start), MAX(range->end, end)}
			    : (struct range){start, end};
}

static struct trail_error *find_function(const struct image *image, const char *name,
					 const char *path, struct range *out)
{
	struct layout layout = {0};
	struct trail_error *err = layout_build(image, &layout);
	size_t matches = 0;
	for (size_t i = 0; !err && i < layout.function_count; i++) {
		const struct layout_function *function = &layout.functions[i];
		bool is_it = false;
		for (uint32_t j = 0; j < function->alias_count && !is_it; j++)
			is_it = function->aliases[j].kind != EXTENT_PLT &&
				symbol_matches(function->aliases[j].name, name);
		matches += is_it;
		if (is_it)
			widen(out, function->start, function->end);
	}
	layout_release(&layout);
	if (err || matches == 1)
		return err;
	return error_new(TRAIL_ERROR_ARGUMENT,
			 "%s has %s function '%s'; a filter is one range of code", path,
			 matches ? "more than one" : "no", name);
}

/* `what` is a function, START/SIZE, or NULL for all the file's code. */
static struct trail_error *find_range(char *what, const char *path, struct range *out)
{
	char *slash = what ? strchr(what, '/') : NULL;
	if (slash) {
		*slash = '\0';
		uint64_t size = 0;
		if (!image_number_parse(what, &out->start) ||
		    !image_number_parse(slash + 1, &size) || !size)
			return error_new(
				TRAIL_ERROR_ARGUMENT,
				"a filter's range is START/SIZE, as in 0x1000/0x200@./program");
		out->end = out->start + size;
		return NULL;
	}
	struct trail_module module;
	struct image image = {0};
	struct trail_error *err = image_describe(path, &module);
	err = err ? err : image_open(&module, &image);
	if (!err && what)
		err = find_function(&image, what, path, out);
	for (size_t i = 0; !what && i < image.segment_count; i++)
		if (image.segments[i].is_code)
			widen(out, image.segments[i].offset,
			      image.segments[i].offset + image.segments[i].size);
	image_close(&image);
	return err;
}

/* With no @, a slash makes it a file, and otherwise it is a function of the program. */
static struct trail_error *translate(const struct live_request *request, const char *text,
				     struct bytes_out *out)
{
	AUTO_FREE char *copy = strdup(text);
	if (!copy)
		return error_no_memory();
	char *at = strchr(copy, '@');
	const char *file = at ? at + 1 : strchr(copy, '/') ? copy : NULL;
	if (at)
		*at = '\0';
	AUTO_FREE char *path = file ? realpath(file, NULL) : live_program_path(request);
	if (!path)
		return error_new(TRAIL_ERROR_ARGUMENT, "can't find the file of the filter '%s'",
				 text);
	if (strpbrk(path, " ,\n"))
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"the kernel takes no filter on %s, whose path has a space or a comma",
			path);

	struct range range = {0};
	AUTO_FREE char *filter = NULL;
	struct trail_error *err = find_range(file == copy ? NULL : copy, path, &range);
	if (err)
		return err;
	int length = asprintf(&filter, "%sfilter 0x%" PRIx64 "/0x%" PRIx64 "@%s",
			      out->size ? "," : "", range.start, range.end - range.start, path);
	if (length < 0) {
		filter = NULL;
		return error_no_memory();
	}
	put_bytes(out, filter, (size_t)length);
	return NULL;
}

struct trail_error *live_filters_translate(const struct live_request *request, uint64_t most,
					   char **out)
{
	AUTO_BYTES struct bytes_out text = {0};
	struct trail_error *err = NULL;
	for (size_t i = 0; request->filters[i] && !err; i++)
		err = i < most ? translate(request, request->filters[i], &text)
			       : error_new(TRAIL_ERROR_UNSUPPORTED,
					   "this hardware takes %" PRIu64
					   " address filters; --source "
					   "native --module has no such limit",
					   most);
	put_byte(&text, '\0');
	if (err || text.failed)
		return err ? err : error_no_memory();
	*out = (char *)TAKE(text.data);
	return NULL;
}
