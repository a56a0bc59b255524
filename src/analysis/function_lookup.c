#include "analysis/function_lookup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/pair_map.h"
#include "base/suggest.h"
#include "trail/chunks.h"

#define MATCHES_SHOWN 6

struct lookup {
	struct symbols *symbols;
	const char *name;
	uint64_t address; /* if the name is one */
	struct pair_map seen;
	struct suggestion suggestion;
	const struct symbol_function *matches[MATCHES_SHOWN];
	uint64_t addresses[MATCHES_SHOWN];
	size_t match_count;
};

enum {
	SEEN_SPACE,
	SEEN_FUNCTION,
};

static struct trail_error *consider(struct lookup *lookup, const struct trail_block *block)
{
	if (lookup->address && lookup->address - block->address >= block->size)
		return NULL;
	const struct symbol_function *function =
		symbols_function(lookup->symbols, block->module,
				 block->module ? block->module_offset : block->address, NULL);
	struct pair key = {SEEN_FUNCTION, function->id};
	if (pair_map_get(&lookup->seen, key))
		return NULL;
	suggestion_consider(&lookup->suggestion, function->name);
	if (lookup->address || symbols_function_matches(lookup->symbols, function, lookup->name)) {
		if (lookup->match_count < MATCHES_SHOWN) {
			lookup->matches[lookup->match_count] = function;
			lookup->addresses[lookup->match_count] = block->address;
		}
		lookup->match_count++;
	}
	return pair_map_add(&lookup->seen, key, 1) ? NULL : error_no_memory();
}

static struct trail_error *search_space(struct lookup *lookup, const struct trail *trail,
					uint32_t space)
{
	struct pair key = {SEEN_SPACE, space};
	struct space_code *code = NULL;
	if (pair_map_get(&lookup->seen, key))
		return NULL;
	struct trail_error *err = pair_map_add(&lookup->seen, key, 1)
					  ? space_code_open(trail, space, &code)
					  : error_no_memory();
	const struct trail_block *block;
	for (uint32_t number = 0;
	     !err && !(err = space_code_next_block(code, &number, &block)) && block;)
		err = consider(lookup, block);
	space_code_close(code);
	return err;
}

static const struct symbol_function *find_unexecuted(const struct trail *trail,
						     const struct lookup *lookup)
{
	for (size_t i = 0; i < trail_module_count(trail); i++) {
		uint32_t module = trail_module_at(trail, i)->id;
		for (uint64_t offset = 0, next; offset < trail_module_at(trail, i)->file_size;
		     offset = next) {
			const struct symbol_function *function =
				symbols_function(lookup->symbols, module, offset, &next);
			if (symbols_function_matches(lookup->symbols, function, lookup->name))
				return function;
			if (next <= offset)
				break;
		}
	}
	return NULL;
}

static struct trail_error *explain_absence(const struct trail *trail, const struct lookup *lookup)
{
	if (lookup->address)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "no code ran at %s; `history --insns` shows the run's addresses",
				 lookup->name);
	const struct symbol_function *unexecuted = find_unexecuted(trail, lookup);
	if (unexecuted)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s is in %s, but never ran; it may have been inlined. `report` "
				 "lists the functions that did",
				 unexecuted->name,
				 symbols_module_name(lookup->symbols, unexecuted->module));
	const char *near = lookup->suggestion.best;
	return error_new(TRAIL_ERROR_ARGUMENT, "no function is called '%s'; %s%s%s", lookup->name,
			 near ? "did you mean " : "`report` lists those that ran", near ? near : "",
			 near ? "?" : "");
}

static struct trail_error *explain_ambiguity(const struct lookup *lookup)
{
	char list[MATCHES_SHOWN * 256] = "";
	for (size_t i = 0; i < lookup->match_count && i < MATCHES_SHOWN; i++)
		snprintf(list + strlen(list), sizeof(list) - strlen(list),
			 "%s%.120s (%.80s, 0x%" PRIx64 ")", i ? ", " : "", lookup->matches[i]->name,
			 symbols_module_name(lookup->symbols, lookup->matches[i]->module),
			 lookup->addresses[i]);
	return error_new(
		TRAIL_ERROR_ARGUMENT,
		"'%s' matches %zu functions that ran: %s%s; give one's full name or address",
		lookup->name, lookup->match_count, list,
		lookup->match_count > MATCHES_SHOWN ? " and more" : "");
}

static struct lookup start_lookup(struct symbols *symbols, const char *name)
{
	return (struct lookup){symbols, name, strncmp(name, "0x", 2) ? 0 : strtoull(name, NULL, 16),
			       .suggestion.typed = name};
}

static struct trail_error *finish_lookup(const struct trail *trail, struct lookup *lookup,
					 struct trail_error *err,
					 const struct symbol_function **out)
{
	pair_map_release(&lookup->seen);
	if (err || lookup->match_count != 1)
		return err		     ? err
		       : lookup->match_count ? explain_ambiguity(lookup)
					     : explain_absence(trail, lookup);
	*out = lookup->matches[0];
	return NULL;
}

struct trail_error *function_lookup(const struct trail *trail, struct symbols *symbols,
				    const char *name, const struct symbol_function **out)
{
	struct lookup lookup = start_lookup(symbols, name);
	struct trail_error *err = NULL;
	for (size_t i = 0; !err && i < trail_stream_count(trail); i++) {
		size_t count;
		const struct flow_chunk *chunks =
			trail_flow_chunks(trail, trail_stream_at(trail, i)->id, &count);
		for (size_t j = 0; !err && j < count; j++)
			err = search_space(&lookup, trail, chunks[j].space);
	}
	return finish_lookup(trail, &lookup, err, out);
}

struct trail_error *function_lookup_in(const struct trail *trail, struct symbols *symbols,
				       const struct code_counts *counts, const char *name,
				       const struct symbol_function **out)
{
	const struct counted_instruction *hottest = counts->instructions;
	struct lookup lookup = start_lookup(symbols, name ? name : "");
	struct trail_error *err = NULL;
	if (!counts->instruction_count)
		return error_new(TRAIL_ERROR_RANGE, "the selection holds no instructions");
	for (const struct counted_instruction *at = hottest;
	     !err && at < counts->instructions + counts->instruction_count; at++) {
		struct trail_block alone = {at->address, at->offset, .module = at->module,
					    .size = at->size ? at->size : 1};
		hottest = at->count > hottest->count ? at : hottest;
		err = name ? consider(&lookup, &alone) : NULL;
	}
	if (name)
		return finish_lookup(trail, &lookup, err, out);
	*out = symbols_function(symbols, hottest->module, hottest->offset, NULL);
	return NULL;
}
