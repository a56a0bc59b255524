#include "symbols/symbols.h"

#include <backtrail/trail.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "symbols/entries.h"
#include "symbols/inside.h"
#include "symbols/layout.h"
#include "symbols/names.h"
#include "symbols/source.h"

enum {
	PAGE_IDS = 4096,
	PAGES_MAX = 4096
};

struct function {
	struct symbol_function public;
	const struct layout_function *origin; /* NULL if it has no symbol */
};

struct module {
	const struct trail_module *recorded; /* NULL for the stand-ins */
	uint32_t id;
	const char *name;
	bool is_anonymous; /* no file describes it */
	atomic_bool loaded;

	/* Fixed once `loaded` is set. `published` follows the layout's functions, and is NULL if
	 * memory ran out. */
	struct image image;
	struct code_names names;
	struct layout layout;
	_Atomic(struct function *) *published;

	pthread_mutex_t lock; /* guards loading, and all below */
	void *called;	      /* a tree of functions, by start */
	bool source_tried;
	struct source *source;
};

struct symbols {
	const struct trail *trail;
	symbols_warning_fn *warn;
	struct module
		*modules; /* "[anonymous]", the trail's by ascending id, "[filtered]", "[lost]" */
	size_t module_count;

	pthread_mutex_t lock; /* guards changes below; taken after a module's */
	void *strings;
	_Atomic uint32_t function_count;
	struct function *pages[PAGES_MAX]; /* by id; they never move */
};

static const struct function unknown_function = {
	.public = {.end = UINT64_MAX,
		   .flags = SYMBOL_UNNAMED | SYMBOL_UNBOUNDED,
		   .name = "[unknown]",
		   .linkage_name = "[unknown]"},
};

/* perf's build-id cache keeps a file as ITS/PATH/BUILD-ID/elf. */
static const char *name_of_file(struct symbols *symbols, const struct trail_module *module)
{
	const char *name = text_base_name(module->path);
	char id[2 * TRAIL_BUILD_ID_MAX + 1];
	const char *folder =
		strstr(module->path, text_to_hex(module->build_id, module->build_id_size, id));
	if (!folder || folder < module->path + 2 || folder + strlen(id) + 1 != name ||
	    (strcmp(name, "elf") != 0 && strcmp(name, "vdso") != 0))
		return name;
	AUTO_FREE char *path = strndup(module->path, (size_t)(folder - module->path) - 1);
	const char *kept =
		path ? name_intern(&symbols->strings, strdup(text_base_name(path))) : NULL;
	return kept ? kept : name;
}

struct trail_error *symbols_create(const struct trail *trail, symbols_warning_fn *warn,
				   struct symbols **out)
{
	size_t count = trail_module_count(trail) + 3;
	AUTO_FREE struct symbols *symbols = calloc(1, sizeof(*symbols));
	AUTO_FREE struct module *modules = calloc(count, sizeof(*modules));
	if (!symbols || !modules)
		return error_no_memory();

	for (size_t i = 0; i < count; i++) {
		struct module *module = &modules[i];
		pthread_mutex_init(&module->lock, NULL);
		module->recorded = i > 0 ? trail_module_at(trail, i - 1) : NULL;
		module->name = i > 0 ? "[lost]" : ANONYMOUS_MODULE;
		module->id = i > 0 ? UINT32_MAX : 0;
		if (module->recorded) {
			module->id = module->recorded->id;
			module->name = name_of_file(symbols, module->recorded);
		}
		module->is_anonymous =
			i == 0 ||
			(module->recorded && (!strcmp(module->recorded->path, ANONYMOUS_MODULE) ||
					      !strcmp(module->recorded->path, KALLSYMS_MODULE)));
	}
	symbols->trail = trail;
	modules[count - 2].id = SYMBOLS_FILTERED;
	modules[count - 2].name = "[filtered]";
	symbols->warn = warn;
	symbols->modules = TAKE(modules);
	symbols->module_count = count;
	symbols->function_count = 1;
	pthread_mutex_init(&symbols->lock, NULL);
	*out = TAKE(symbols);
	return NULL;
}

static void leave_alone(void *function)
{
	(void)function;
}

void symbols_destroy(struct symbols *symbols)
{
	if (!symbols)
		return;
	for (size_t i = 0; i < symbols->module_count; i++) {
		struct module *module = &symbols->modules[i];
		tdestroy(module->called, leave_alone);
		source_close(module->source);
		free(module->published);
		layout_release(&module->layout);
		image_close(&module->image);
		code_names_release(&module->names);
	}
	for (size_t i = 0; i < PAGES_MAX; i++)
		free(symbols->pages[i]);
	name_pool_release(&symbols->strings);
	free(symbols->modules);
	free(symbols);
}

static int compare_id_to_module(const void *id, const void *module)
{
	return COMPARE(*(const uint32_t *)id, ((const struct module *)module)->id);
}

static struct module *find_module(struct symbols *symbols, uint32_t id)
{
	size_t known = symbols->module_count - 1;
	if (id < known && symbols->modules[id].id == id)
		return &symbols->modules[id];
	struct module *module =
		bsearch(&id, symbols->modules, known, sizeof(*module), compare_id_to_module);
	return module ? module : &symbols->modules[known];
}

/* Consumes the error. Accepts NULL. */
static void warn(const struct symbols *symbols, struct trail_error *error, const char *consequence)
{
	AUTO_FREE char *message = NULL;
	if (error && symbols->warn) {
		if (asprintf(&message, "%s; %s", trail_error_message(error), consequence) < 0)
			message = NULL;
		symbols->warn(message ? message : trail_error_message(error));
	}
	trail_error_destroy(error);
}

static void load(const struct symbols *symbols, struct module *module)
{
	if (module->is_anonymous || module->recorded)
		warn(symbols, trail_names_read(symbols->trail, module->id, &module->names),
		     "some compiled code is named by address");
	bool uses_names = module->is_anonymous || module->names.count;
	module->image.is_not_elf = uses_names;
	if (!uses_names && module->recorded)
		warn(symbols, image_open_in(symbols->trail, module->recorded, &module->image),
		     "its code is named by offset until the recorded file is back");
	warn(symbols,
	     uses_names ? layout_build_from_names(&module->names, &module->layout)
			: layout_build(&module->image, &module->layout),
	     "functions go unnamed");
	if (module->layout.function_count)
		module->published =
			calloc(module->layout.function_count, sizeof(*module->published));
}

static struct module *loaded_module(struct symbols *symbols, uint32_t id)
{
	struct module *module = find_module(symbols, id);
	if (module->loaded)
		return module;
	pthread_mutex_lock(&module->lock);
	if (!module->loaded)
		load(symbols, module);
	module->loaded = true;
	pthread_mutex_unlock(&module->lock);
	return module;
}

/* Takes `text`. */
static const char *keep_string(struct symbols *symbols, char *text)
{
	pthread_mutex_lock(&symbols->lock);
	const char *kept = name_intern(&symbols->strings, text);
	pthread_mutex_unlock(&symbols->lock);
	return kept;
}

static char *made_up_name(const struct module *module, uint64_t start)
{
	char *name = NULL;
	int length = 0;
	if (start == 0)
		length = asprintf(&name, module->name[0] == '[' ? "%s" : "[%s]", module->name);
	else if (!module->is_anonymous)
		length = asprintf(&name, "%s+0x%" PRIx64, module->name, start);
	else
		length = asprintf(&name, "0x%" PRIx64,
				  module->id ? start % ANONYMOUS_LAYER_BYTES : start);
	return length < 0 ? NULL : name;
}

/* Gives the function an id and its names. NULL if memory ran out. */
static struct function *publish(struct symbols *symbols, const struct module *module,
				const struct layout_function *shape)
{
	struct function function = {
		.public = {0, module->id, shape->start, shape->end, shape->flags, NULL, NULL,
			   entry_local_distance(&module->image, shape->start)},
		.origin = shape->aliases ? shape : NULL,
	};
	struct symbol_function *public = &function.public;
	if (shape->aliases && shape->aliases->kind == EXTENT_RECORDED) {
		public->name = public->linkage_name = shape->aliases->name;
	} else if (shape->aliases) {
		const char *suffix = shape->flags & SYMBOL_PLT ? "@plt" : "";
		public->name = keep_string(symbols, name_demangled(shape->aliases->name, suffix));
		public->linkage_name =
			keep_string(symbols, name_plain(shape->aliases->name, suffix));
	} else {
		public->name = keep_string(symbols, made_up_name(module, shape->start));
		public->linkage_name = public->name;
	}
	if (!public->name || !public->linkage_name)
		return NULL;

	pthread_mutex_lock(&symbols->lock);
	public->id = symbols->function_count;
	size_t page = public->id / PAGE_IDS;
	if (page < PAGES_MAX && !symbols->pages[page])
		symbols->pages[page] = calloc(PAGE_IDS, sizeof(function));
	struct function *stored = NULL;
	if (page < PAGES_MAX && symbols->pages[page]) {
		stored = &symbols->pages[page][public->id % PAGE_IDS];
		*stored = function;
		symbols->function_count++;
	}
	pthread_mutex_unlock(&symbols->lock);
	return stored;
}

static const struct symbol_function *public_part(const struct function *function)
{
	return function ? &function->public : &unknown_function.public;
}

/* The layout's function at the offset, or NULL if memory ran out. */
static const struct layout_function *shape_at(const struct module *module, uint64_t offset,
					      uint64_t *same_until)
{
	const struct layout *layout = &module->layout;
	size_t piece = module->published ? layout_find(layout, offset) : 0;
	if (same_until)
		*same_until = piece + 1 < layout->piece_count ? layout->pieces[piece + 1].start
							      : UINT64_MAX;
	return module->published ? &layout->functions[layout->pieces[piece].function] : NULL;
}

const struct symbol_function *symbols_function(struct symbols *symbols, uint32_t module,
					       uint64_t offset, uint64_t *same_until)
{
	struct module *owner = loaded_module(symbols, module);
	const struct layout_function *shape = shape_at(owner, offset, same_until);
	if (!shape)
		return public_part(NULL);

	_Atomic(struct function *) *slot = &owner->published[shape - owner->layout.functions];
	if (!*slot) {
		pthread_mutex_lock(&owner->lock);
		if (!*slot)
			*slot = publish(symbols, owner, shape);
		pthread_mutex_unlock(&owner->lock);
	}
	return public_part(*slot);
}

static int compare_starts(const void *left, const void *right)
{
	return COMPARE(((const struct function *)left)->public.start,
		       ((const struct function *)right)->public.start);
}

const struct symbol_function *symbols_called_function(struct symbols *symbols, uint32_t module,
						      uint64_t offset)
{
	struct module *owner = loaded_module(symbols, module);
	const struct layout_function *shape = shape_at(owner, offset, NULL);
	if (!shape || !(shape->flags & SYMBOL_UNBOUNDED) || shape->start == offset)
		return symbols_function(symbols, module, offset, NULL);

	pthread_mutex_lock(&owner->lock);
	struct function key = {.public.start = offset};
	struct function **found = tfind(&key, &owner->called, compare_starts);
	if (!found) {
		struct layout_function rest = {offset, shape->end, .flags = shape->flags};
		struct function *function = publish(symbols, owner, &rest);
		found = function ? tsearch(function, &owner->called, compare_starts) : NULL;
	}
	const struct symbol_function *result = public_part(found ? *found : NULL);
	pthread_mutex_unlock(&owner->lock);
	return result;
}

uint32_t symbols_function_count(struct symbols *symbols)
{
	return symbols->function_count;
}

const struct symbol_function *symbols_function_by_id(struct symbols *symbols, uint32_t id)
{
	if (id == 0 || id >= symbols->function_count)
		return public_part(NULL);
	return public_part(&symbols->pages[id / PAGE_IDS][id % PAGE_IDS]);
}

bool symbols_function_matches(struct symbols *symbols, const struct symbol_function *function,
			      const char *pattern)
{
	(void)symbols;
	if (name_matches(function->name, pattern) || name_matches(function->linkage_name, pattern))
		return true;
	const struct layout_function *origin = ((const struct function *)function)->origin;
	for (size_t i = 0; origin && !(origin->flags & SYMBOL_PLT) && i < origin->alias_count;
	     i++) {
		if (symbol_matches(origin->aliases[i].name, pattern))
			return true;
	}
	return false;
}

const char *symbols_module_name(struct symbols *symbols, uint32_t module)
{
	return find_module(symbols, module)->name;
}

bool symbols_module_is_anonymous(struct symbols *symbols, uint32_t module)
{
	return find_module(symbols, module)->is_anonymous;
}

/* Call it with the module's lock. NULL if there is no DWARF for the offset. */
static struct source *source_at(const struct symbols *symbols, struct module *module,
				uint64_t offset, uint64_t *address)
{
	if (!image_address_of(&module->image, offset, address))
		return NULL;
	if (!module->source_tried) {
		module->source_tried = true;
		struct trail_error *error = source_open(&module->image, &module->source);
		if (error)
			warn(symbols, error_wrap(error, "can't read the DWARF of %s", module->name),
			     "it has no source lines");
	}
	return module->source;
}

const struct trail *symbols_trail(const struct symbols *symbols)
{
	return symbols->trail;
}

const struct image *symbols_lock_image(struct symbols *symbols, uint32_t module)
{
	struct module *owner = loaded_module(symbols, module);
	pthread_mutex_lock(&owner->lock);
	return &owner->image;
}

struct source *symbols_lock_source(struct symbols *symbols, uint32_t module, uint64_t offset,
				   uint64_t *address)
{
	struct module *owner = loaded_module(symbols, module);
	pthread_mutex_lock(&owner->lock);
	return source_at(symbols, owner, offset, address);
}

void symbols_unlock(struct symbols *symbols, uint32_t module)
{
	pthread_mutex_unlock(&find_module(symbols, module)->lock);
}

static const char *path_of(struct symbols *symbols, const struct source_scope *scope)
{
	if (!scope->file)
		return NULL;
	/* Reproducible builds have a relative folder, which libdw has already put in front. */
	bool joined = scope->file[0] != '/' && scope->folder && scope->folder[0] == '/';
	char *path = NULL;
	if (asprintf(&path, "%s%s%s", joined ? scope->folder : "", joined ? "/" : "", scope->file) <
	    0)
		return NULL;
	return keep_string(symbols, path);
}

bool symbols_line(struct symbols *symbols, uint32_t module, uint64_t offset, const char **file,
		  uint32_t *line)
{
	struct module *owner = loaded_module(symbols, module);
	struct source_scope scope = {0};
	uint64_t address = 0;
	pthread_mutex_lock(&owner->lock);
	struct source *source = source_at(symbols, owner, offset, &address);
	if (source)
		source_line(source, address, &scope);
	pthread_mutex_unlock(&owner->lock);

	const char *path = path_of(symbols, &scope);
	if (!path)
		return false;
	*file = path;
	*line = scope.line;
	return true;
}

static struct symbol_frame frame_of(struct symbols *symbols, const struct source_scope *scope)
{
	const char *name =
		scope->name ? keep_string(symbols, name_demangled(scope->name, "")) : NULL;
	return (struct symbol_frame){name ? name : unknown_function.public.name,
				     path_of(symbols, scope), scope->line, true};
}

size_t symbols_frames(struct symbols *symbols, uint32_t module, uint64_t offset,
		      struct symbol_frame *frames, size_t capacity)
{
	struct module *owner = loaded_module(symbols, module);
	struct source_scope scopes[SOURCE_SCOPES_MAX];
	scopes[0] = (struct source_scope){0};
	uint64_t address = 0;
	pthread_mutex_lock(&owner->lock);
	struct source *source = source_at(symbols, owner, offset, &address);
	size_t count = source ? source_scopes(source, address, scopes) : 1;
	pthread_mutex_unlock(&owner->lock);

	size_t inlined = (count < capacity ? count : capacity) - 1;
	for (size_t i = 0; i < inlined; i++)
		frames[i] = frame_of(symbols, &scopes[i]);
	frames[inlined] = frame_of(symbols, &scopes[count - 1]);
	frames[inlined].function = symbols_function(symbols, module, offset, NULL)->name;
	frames[inlined].inlined = false;
	return inlined + 1;
}
