#include "record/jit_names.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "engine/perf_map_syntax.h"
#include "record/unnamed_code.h"

#define LINE_BYTES_MAX (CODE_NAME_BYTES_MAX - sizeof(JIT_NAME_DOUBT))
#define LIVE_BYTES_MAX ((size_t)64 << 20)

/* Code that ran before its line lies in the first layer, and code that can get no name in the last.
 */
#define LATE_LAYER 0
#define NAMELESS_LAYER ((uint32_t)(UINT64_MAX / ANONYMOUS_LAYER_BYTES) - 1)

struct range {
	uint64_t start;
	uint64_t end;
};

struct function {
	struct range range; /* first: it is the tree's key */
	uint32_t layer;
	bool is_given;
	char name[];
};

struct jit_names {
	void *live; /* a tree of functions, which never overlap */
	size_t live_bytes;
	uint32_t layer; /* no function that was given in it has been replaced */
	struct unnamed_code unnamed;

	struct code_name *given; /* owns the texts */
	size_t given_count;
	size_t given_capacity;
	size_t given_bytes;
	bool were_taken;

	char line[LINE_BYTES_MAX + 1];
	size_t line_size;
};

struct jit_names *jit_names_create(void)
{
	struct jit_names *names = calloc(1, sizeof(*names));
	if (names)
		names->layer = LATE_LAYER + 1;
	return names;
}

static void clear_given(struct jit_names *names)
{
	while (names->given_count)
		free((char *)names->given[--names->given_count].text);
	names->were_taken = false;
}

void jit_names_destroy(struct jit_names *names)
{
	if (!names)
		return;
	clear_given(names);
	free(names->given);
	tdestroy(names->live, free);
	unnamed_code_release(&names->unnamed);
	free(names);
}

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
	const struct range *a = left;
	const struct range *b = right;
	return (a->start >= b->end) - (a->end <= b->start);
}

static struct function *find(const struct jit_names *names, struct range range)
{
	struct function **found = tfind(&range, &names->live, compare_ranges);
	return found ? *found : NULL;
}

static size_t bytes_of(const char *name)
{
	return sizeof(struct function) + strlen(name) + 1;
}

static void give(struct jit_names *names, struct function *function, uint32_t layer,
		 const char *suffix)
{
	if (names->were_taken)
		clear_given(names);
	function->is_given = true;
	function->layer = layer;
	names->given_bytes += bytes_of(function->name) + strlen(suffix);
	char *text = NULL;
	if (layer == NAMELESS_LAYER || names->given_bytes > MODULE_NAME_BYTES_MAX / 2 ||
	    !ARRAY_RESERVE(names->given, names->given_capacity, names->given_count + 1) ||
	    asprintf(&text, "%s%s", function->name, suffix) < 0)
		return;
	names->given[names->given_count++] =
		(struct code_name){layer * ANONYMOUS_LAYER_BYTES + function->range.start,
				   function->range.end - function->range.start, text};
}

static void retire(struct jit_names *names, struct function *function)
{
	if (function->is_given && function->layer == LATE_LAYER)
		unnamed_code_close(&names->unnamed, function->range.start, function->range.end);
	else if (function->is_given && function->layer == names->layer)
		names->layer += names->layer < NAMELESS_LAYER;
	tdelete(function, &names->live, compare_ranges);
	names->live_bytes -= bytes_of(function->name);
	free(function);
}

static void add_function(struct jit_names *names, struct range range, const char *name)
{
	for (struct function *old; (old = find(names, range)); retire(names, old)) {
		if (old->range.start == range.start && old->range.end == range.end &&
		    !strcmp(old->name, name))
			return;
	}
	struct function *function =
		names->live_bytes < LIVE_BYTES_MAX ? calloc(1, bytes_of(name)) : NULL;
	if (!function)
		return;
	function->range = range;
	memcpy(function->name, name, strlen(name) + 1);
	if (!tsearch(function, &names->live, compare_ranges)) {
		free(function);
		return;
	}
	names->live_bytes += bytes_of(name);

	enum unnamed_state state = unnamed_code_survey(&names->unnamed, range.start, range.end);
	if (state == UNNAMED_RAN || state == UNNAMED_REUSED)
		give(names, function, LATE_LAYER, state == UNNAMED_REUSED ? JIT_NAME_DOUBT : "");
}

static void end_line(struct jit_names *names)
{
	char *end = names->line + names->line_size;
	end -= end > names->line && end[-1] == '\r';
	*end = '\0';
	names->line_size = 0;
	uint64_t start, size;
	const char *name = perf_map_parse_range(names->line, end, &start, &size);
	if (name && name[0])
		add_function(names, (struct range){start, start + size}, name);
}

void jit_names_add_text(struct jit_names *names, const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '\n')
			end_line(names);
		else if (names->line_size < LINE_BYTES_MAX)
			names->line[names->line_size++] = text[i];
	}
}

uint64_t jit_names_place(struct jit_names *names, uint64_t address, const uint8_t *bytes,
			 size_t size)
{
	if (address >= ANONYMOUS_LAYER_BYTES)
		return NAMELESS_LAYER * ANONYMOUS_LAYER_BYTES + address % ANONYMOUS_LAYER_BYTES;
	struct function *function = find(names, (struct range){address, address + 1});
	if (function && !function->is_given)
		give(names, function, names->layer, "");
	if (function)
		return function->layer * ANONYMOUS_LAYER_BYTES + address;
	bool may_be_named = unnamed_code_add(&names->unnamed, address, bytes, size);
	return (may_be_named ? LATE_LAYER : NAMELESS_LAYER) * ANONYMOUS_LAYER_BYTES + address;
}

const struct code_name *jit_names_take(struct jit_names *names, size_t *count)
{
	if (names->were_taken)
		clear_given(names);
	names->were_taken = true;
	*count = names->given_count;
	return names->given;
}
