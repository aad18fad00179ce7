/* A plugin that uses every field of fp_plugin_function and every function of plugin.h. */
#include <farpool/plugin.h>

#include <stdlib.h>
#include <string.h>

static void *create_state(void)
{
    return strdup("thread state");
}

static fp_status write_prefix(void *call, fp_token *token, void **value)
{
    (void)value;
    return fp_token_cancelled(token) ? FP_ECANCELLED : fp_call_write(call, "subtask ", 8);
}

static fp_status report_state(fp_call *call, fp_bytes input)
{
    fp_subtask subtask;
    fp_fork(&subtask, write_prefix, call, fp_call_token(call));
    fp_status status = fp_join(&subtask, NULL);
    fp_call_log(call, "input has %zu bytes", input.len);
    const char *state = fp_call_state(call);
    return status == FP_OK ? fp_call_write(call, state, strlen(state)) : status;
}

static fp_status fail_call(fp_call *call, fp_bytes input)
{
    return fp_call_fail(call, "rejected %.*s", (int)input.len, (const char *)input.data);
}

static fp_status wait_for_cancel(fp_call *call, fp_bytes input)
{
    (void)input;
    fp_call_progress(call, 0.25);
    while (!fp_token_cancelled(fp_call_token(call)))
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return FP_ECANCELLED;
}

FP_PLUGIN({"report-state", report_state, "Reports its thread state", FP_IDEMPOTENT, create_state,
           free},
          {.name = "fail", .run = fail_call}, {.name = "wait-for-cancel", .run = wait_for_cancel});
