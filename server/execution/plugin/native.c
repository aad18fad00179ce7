#include "execution/plugin/native.h"

#include "execution/run.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct fp_call {
    const struct call_sink *sink;
    void *context;
    fp_token *token;
    void *state;
    pthread_mutex_t lock; /* subtasks share the call; held while the sink is called */
    bool failed;
};

fp_status fp_call_write(fp_call *call, const void *data, size_t len)
{
    pthread_mutex_lock(&call->lock);
    bool written = call->sink->write(call->context, STREAM_OUTPUT, data, len);
    pthread_mutex_unlock(&call->lock);
    return written ? FP_OK : FP_EIO;
}

void fp_call_log(fp_call *call, const char *format, ...)
{
    char *line;
    va_list arguments;
    va_start(arguments, format);
    int len = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (len < 0) {
        fp_call_fail(call, "the server is out of memory");
        return;
    }
    if (len == 0 || line[len - 1] != '\n')
        line[len++] = '\n';
    pthread_mutex_lock(&call->lock);
    call->sink->write(call->context, STREAM_LOG, line, (size_t)len);
    pthread_mutex_unlock(&call->lock);
    free(line);
}

fp_status fp_call_fail(fp_call *call, const char *format, ...)
{
    char message[RUN_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&call->lock);
    if (!call->failed)
        call->sink->fail(call->context, message);
    call->failed = true;
    pthread_mutex_unlock(&call->lock);
    return FP_EFAILED;
}

void fp_call_progress(fp_call *call, double fraction)
{
    pthread_mutex_lock(&call->lock);
    call->sink->progress(call->context, fraction);
    pthread_mutex_unlock(&call->lock);
}

fp_token *fp_call_token(const fp_call *call)
{
    return call->token;
}

void *fp_call_state(const fp_call *call)
{
    return call->state;
}

static void *get_thread_state(const struct native_function *function)
{
    void *state = pthread_getspecific(function->state);
    if (state)
        return state;
    state = function->definition->thread_start();
    if (!state || pthread_setspecific(function->state, state) == 0)
        return state;
    if (function->definition->thread_stop)
        function->definition->thread_stop(state);
    return nullptr;
}

void native_function_call(const struct native_function *function, fp_bytes input, fp_token *token,
                          const struct call_sink *sink, void *context)
{
    const fp_plugin_function *definition = function->definition;
    fp_call call = {sink, context, token, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (definition->thread_start && !(call.state = get_thread_state(function))) {
        fp_call_fail(&call, "'%s' failed: its thread_start returned NULL", definition->name);
        return;
    }
    /* Never nullptr, so that a plugin can pass it to memcpy and the like. */
    fp_status status = definition->run(&call, input.len ? input : (fp_bytes){"", 0});
    if (status)
        fp_call_fail(&call, "'%s' failed: %s", definition->name, fp_status_text(status));
}

static bool write_to_run(void *run, enum stream stream, const void *data, size_t len)
{
    return output_append(((struct run *)run)->output, stream, data, len);
}

static void set_run_progress(void *run, double fraction)
{
    run_set_progress(run, fraction);
}

static void fail_run(void *run, const char *message)
{
    run_fail(run, PB_REASON(ERROR), "%s", message);
}

static void run_native_function(struct function_runner *runner, struct run *run)
{
    static const struct call_sink sink = {write_to_run, set_run_progress, fail_run};
    native_function_call((struct native_function *)runner, run->input, run->token, &sink, run);
    run->outcome.finished_before_stop = !fp_token_cancelled(run->token);
}

static void free_native_function(struct function_runner *runner)
{
    struct native_function *function = (struct native_function *)runner;
    if (function->definition->thread_start)
        pthread_key_delete(function->state);
    free(function);
}

struct native_function *native_function_new(const fp_plugin_function *definition)
{
    struct native_function *function = malloc(sizeof *function);
    if (!function)
        return nullptr;
    *function = (struct native_function){{run_native_function, free_native_function, nullptr},
                                         .definition = definition};
    if (definition->thread_start && pthread_key_create(&function->state, definition->thread_stop)) {
        free(function);
        return nullptr;
    }
    return function;
}
