/* Functions for farpoold, written in C and loaded from a shared object.
 *
 *     static fp_status twice(fp_call *call, fp_bytes input)
 *     {
 *         fp_status status = fp_call_write(call, input.data, input.len);
 *         return status ? status : fp_call_write(call, input.data, input.len);
 *     }
 *     FP_PLUGIN({.name = "twice", .run = twice, .flags = FP_IDEMPOTENT});
 *
 * Build with `cc -shared -fPIC` and link no farpool library: the server supplies everything here
 * and in executor.h, so a function may also use fp_fork and fp_join. */
#ifndef FARPOOL_PLUGIN_H
#define FARPOOL_PLUGIN_H

#include <farpool/executor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes whenever a plugin must be rebuilt. The server refuses any other. */
#define FP_PLUGIN_VERSION 1

/* One call of a function. It and the input last until the function returns, so join every subtask
 * before then. Subtasks may use it from their own threads. */
typedef struct fp_call fp_call;

/* The function is safe to repeat, so the server runs it again after a crash. */
#define FP_IDEMPOTENT 1u

typedef struct fp_plugin_function {
    const char *name; /* up to 64 letters, digits, '.', '-' and '_' */
    /* Runs on a pool's thread, several at once. Any status but FP_OK fails the task. */
    fp_status (*run)(fp_call *call, fp_bytes input);
    const char *description; /* optional */
    unsigned flags;
    /* Optional per-thread state: created before the function's first call on a thread, and freed
     * when the thread exits. If `thread_start` returns NULL the task fails, and the next task calls
     * it again. */
    void *(*thread_start)(void);
    void (*thread_stop)(void *state);
} fp_plugin_function;

typedef struct fp_plugin {
    unsigned version;
    const fp_plugin_function *functions;
    size_t count;
} fp_plugin;

/* The symbol that the server loads from a shared object. */
FP_API extern const fp_plugin farpool_plugin;

/* Defines it from a list of fp_plugin_function initializers. Use it once, at file scope. */
#define FP_PLUGIN(...)                                                                             \
    static const fp_plugin_function farpool_plugin_functions[] = {__VA_ARGS__};                    \
    const fp_plugin farpool_plugin = {FP_PLUGIN_VERSION, farpool_plugin_functions,                 \
                                      sizeof farpool_plugin_functions /                            \
                                          sizeof farpool_plugin_functions[0]}

/* Appends `data` to the result. May block on disk I/O. Returns FP_EIO if the output limit is
 * exceeded or a write fails; the task then fails with that cause, regardless of the function's
 * status. */
FP_API fp_status fp_call_write(fp_call *call, const void *data, size_t len);

/* Adds a line to the task's log. May block on the disk. */
FP_API void fp_call_log(fp_call *call, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Fails the task with a message, and returns FP_EFAILED for the function to return. Only the first
 * message is kept. */
FP_API fp_status fp_call_fail(fp_call *call, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Reports the completed fraction, from 0 to 1. */
FP_API void fp_call_progress(fp_call *call, double fraction);

/* The token that fires when the task is cancelled or times out. Poll it in long loops and return
 * promptly: the server cannot otherwise stop a function that is not isolated. */
FP_API fp_token *fp_call_token(const fp_call *call);

/* What `thread_start` returned on the thread that called the function, or NULL without one. */
FP_API void *fp_call_state(const fp_call *call);

#ifdef __cplusplus
}
#endif

#endif
