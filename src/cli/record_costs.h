/* What `record --stats` prints. */
#ifndef CLI_RECORD_COSTS_H
#define CLI_RECORD_COSTS_H

#include <stdio.h>

#include "record/record.h"

void record_costs_print(FILE *out, const struct record_outcome *outcome);
void record_costs_print_json(FILE *out, const struct record_outcome *outcome);

#endif
