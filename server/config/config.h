/* Loads the server's settings. A flag overrides a FARPOOLD_* variable, which overrides the config
 * file, which overrides the default. */
#ifndef FARPOOL_CONFIG_CONFIG_H
#define FARPOOL_CONFIG_CONFIG_H

#include "config/config_values.h"

#include <stdio.h>

/* Reads the arguments, the environment and the config file, and applies the log settings. Creates
 * no file or directory. Call it before starting threads. An error names the flag, variable or line.
 */
[[nodiscard]] fp_status config_load(int argc, char *const *argv, struct config **config,
                                    fp_error *error);

/* Accepts nullptr. */
void config_free(struct config *config);

void config_print_help(FILE *stream);

#endif
