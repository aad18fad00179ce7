/* Every command, with its options and help text. */
#ifndef FARPOOL_CLI_COMMAND_TABLE_H
#define FARPOOL_CLI_COMMAND_TABLE_H

#include "args/command.h"

extern const struct command command_table[];

#endif
