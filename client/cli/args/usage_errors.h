/* Reporting an invalid command line. Each function prints to stderr and returns
 * EXIT_CLIENT_ERROR. `command` is nullptr if the error precedes the command's name. */
#ifndef FARPOOL_CLI_USAGE_ERRORS_H
#define FARPOOL_CLI_USAGE_ERRORS_H

#include "args/command.h"

/* Prints the message, and the --help invocation for `command`. */
[[gnu::format(printf, 2, 3)]] int report_usage_error(const struct command *command,
                                                     const char *format, ...);

/* `next_word` follows `word` on the command line, or is nullptr. */
int report_unknown_command(const struct command *commands, const char *word, const char *next_word);

int report_unknown_option(const struct command *commands, const struct command *command,
                          const char *word);

/* For a command line with none of `command->required_options`. */
int report_missing_option(const struct command *command);

#endif
