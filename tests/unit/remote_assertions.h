/* Helpers that start remote tasks and assert their outcomes. */
#ifndef FARPOOL_TESTS_REMOTE_ASSERTIONS_H
#define FARPOOL_TESTS_REMOTE_ASSERTIONS_H

#include "daemon.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define TEXT(string) ((fp_bytes){(string), strlen(string)})
#define LIST(...) ((const char *const[]){__VA_ARGS__, nullptr})

#define assert_contains(text, substring)                                                           \
    do {                                                                                           \
        if (!strstr((text), (substring)))                                                          \
            fail_msg("\"%s\" does not contain \"%s\"", (text), (substring));                       \
    } while (0)

static inline fp_future *invoke_task(fp_client *client, fp_task task)
{
    fp_future *future;
    fp_error error;
    if (fp_client_invoke(client, &task, &future, &error) != FP_OK)
        fail_msg("%s", error.message);
    return future;
}

static inline fp_future *submit_task(fp_client *client, fp_task task)
{
    fp_future *future;
    fp_error error;
    if (fp_client_submit(client, &task, &future, &error) != FP_OK)
        fail_msg("%s", error.message);
    return future;
}

static inline fp_future *attach_task(fp_client *client, const char *handle, fp_want want)
{
    fp_future *future;
    assert_int_equal(fp_client_attach(client, handle, want, &future, nullptr), FP_OK);
    return future;
}

static inline const fp_result *wait_for_status(fp_future *future, fp_status expected)
{
    void *value;
    fp_status status = fp_future_get(future, TEST_TIMEOUT, &value);
    const fp_result *result = value;
    if (status != expected)
        fail_msg("expected \"%s\", got \"%s\": %s", fp_status_text(expected),
                 fp_status_text(status), result ? result->message : "");
    return result;
}

/* These two release the future. */
static inline void assert_output(fp_future *future, const char *output)
{
    assert_string_equal(wait_for_status(future, FP_OK)->output.data, output);
    fp_future_release(future);
}

static inline void assert_error(fp_future *future, fp_status status, const char *substring)
{
    assert_contains(wait_for_status(future, status)->message, substring);
    fp_future_release(future);
}

static inline void get_handle(fp_future *future, char handle[FP_HANDLE_SIZE])
{
    fp_error error;
    if (fp_remote_handle(future, TEST_TIMEOUT, handle, &error) != FP_OK)
        fail_msg("%s", error.message);
}

#endif
