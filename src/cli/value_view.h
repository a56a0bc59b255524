/* A program's values and memory accesses, as text and as JSON. */
#ifndef CLI_VALUE_VIEW_H
#define CLI_VALUE_VIEW_H

#include "analysis/history.h"
#include "base/json.h"

/* Each takes a value whose members follow it. */
void value_print(FILE *out, const struct value *value);
void value_put(struct json_writer *json, const char *key, const struct value *value);

/* The members alone: between commas, or as an array. */
void value_print_members(FILE *out, const struct value *value);
void value_put_members(struct json_writer *json, const char *key, const struct value *value);

void access_print(FILE *out, const struct history_access *access);
void access_put(struct json_writer *json, const struct history_access *access);

#endif
