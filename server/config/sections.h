/* Interprets the sections and keys of the config file. */
#ifndef FARPOOL_CONFIG_SECTIONS_H
#define FARPOOL_CONFIG_SECTIONS_H

#include "config/config_builder.h"

/* Applies the file to a builder that has the defaults. An error names the file, line and key. */
[[nodiscard]] fp_status sections_load(struct config_builder *builder, const char *path,
                                      fp_error *error);

#endif
