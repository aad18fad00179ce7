/* Loads plugins' shared objects. */
#ifndef FARPOOL_EXECUTION_PLUGIN_PLUGIN_FILE_H
#define FARPOOL_EXECUTION_PLUGIN_PLUGIN_FILE_H

#include <farpool/plugin.h>

/* Loads `path` and validates its table. It is never unloaded: threads may hold its state. */
[[nodiscard]] fp_status plugin_load(const char *path, const fp_plugin **plugin, fp_error *error);

#endif
