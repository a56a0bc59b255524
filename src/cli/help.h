/* --help. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include <stdio.h>

#include "cli/command.h"

#define BACKTRAIL_SUMMARY "record every instruction a program executes, and walk the record"

void help_print_overview(FILE *out);
void help_print_command(const struct command *command);

#endif
