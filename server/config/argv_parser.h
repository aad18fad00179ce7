/* Splits a command line in the config file into arguments. */
#ifndef FARPOOL_CONFIG_ARGV_PARSER_H
#define FARPOOL_CONFIG_ARGV_PARSER_H

#include "config/config_builder.h"

/* Follows a shell's rules for quotes, backslashes and a # comment, and expands nothing. An unquoted
 * operator or $ is an error, since it would need a shell. `*argv` ends in nullptr. */
[[nodiscard]] fp_status argv_parse(struct config_builder *builder, const char *text, char ***argv,
                                   fp_error *error);

#endif
