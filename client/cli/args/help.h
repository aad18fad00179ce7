/* The output of --help. The scripts in manual/ parse its layout: headings end with a colon, and
 * entries are indented, with at least two spaces between a term and its description. */
#ifndef FARPOOL_CLI_HELP_H
#define FARPOOL_CLI_HELP_H

#include "args/command.h"

#include <stdio.h>

void help_print_overview(FILE *file, const struct command *commands);
void help_print_group(const struct command *commands, const char *group);
void help_print_command(const struct command *command);

/* Returns the operands as a usage line shows them, such as "HANDLE...". */
const char *help_get_operand_syntax(enum operand_kind operands);

#endif
