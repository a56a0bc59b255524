/* One instruction, as `diff` and `match` show it. */
#ifndef CLI_PLACE_VIEW_H
#define CLI_PLACE_VIEW_H

#include "analysis/stack.h"
#include "base/json.h"

/* "parse  parser.c:12", or "parse  at libfoo.so+0x1234". Prints part of a line. */
void place_print(struct symbols *symbols, struct stack_place place);

/* Its source text on a line of its own, if that is at hand. */
void place_print_source(const struct trail *trail, struct symbols *symbols,
			struct stack_place place, int indent);

/* Adds `function`, `file`, `line`, `address`, `module` and `offset` to the open object. */
void place_put(struct json_writer *json, struct symbols *symbols, struct stack_place place);

#endif
