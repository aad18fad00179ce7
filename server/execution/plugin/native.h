/* Calls built-in and plugin functions, and implements the fp_call API of plugin.h. */
#ifndef FARPOOL_EXECUTION_PLUGIN_NATIVE_H
#define FARPOOL_EXECUTION_PLUGIN_NATIVE_H

#include "execution/function.h"
#include "storage/spool.h"

#include <farpool/plugin.h>

#include <pthread.h>

/* Receives a call's effects, for a run or for a plugin host. Its calls are serialized. */
struct call_sink {
    bool (*write)(void *context, enum stream stream, const void *data, size_t len);
    void (*progress)(void *context, double fraction);
    void (*fail)(void *context, const char *message); /* at most once */
};

struct native_function {
    struct function_runner runner;
    const fp_plugin_function *definition;
    pthread_key_t state; /* if it has thread_start */
};

/* Returns nullptr if out of memory or thread keys. Free it through its runner. */
struct native_function *native_function_new(const fp_plugin_function *definition);

/* Calls `function` on the current thread. Thread-safe. */
void native_function_call(const struct native_function *function, fp_bytes input, fp_token *token,
                          const struct call_sink *sink, void *context);

#endif
