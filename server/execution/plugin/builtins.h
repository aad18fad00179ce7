/* The functions that every server has: echo, sleep and sum. */
#ifndef FARPOOL_EXECUTION_PLUGIN_BUILTINS_H
#define FARPOOL_EXECUTION_PLUGIN_BUILTINS_H

#include <farpool/plugin.h>

extern const fp_plugin builtin_functions;

#endif
