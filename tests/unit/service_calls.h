/* Builders for the calls that the scheduler's and the handlers' tests make. */
#ifndef FARPOOL_TESTS_SERVICE_CALLS_H
#define FARPOOL_TESTS_SERVICE_CALLS_H

#include "service_fixture.h"
#include "temp_directory.h"

#define MESSAGE(type, name, ...)                                                                   \
    (&(type){.base = PROTOBUF_C_MESSAGE_INIT(&pb(name##__descriptor)), __VA_ARGS__})

/* Sends a call, and evaluates to its id. */
#define SEND(client, NAME, member, message)                                                        \
    test_client_send((client), MESSAGE(pb_call, call, .method_case = PB(CALL__METHOD_##NAME),      \
                                       .member = (message)))

#define OPTIONS(...) MESSAGE(pb_options, options, __VA_ARGS__)

#define assert_error(reply, CODE, substring)                                                       \
    do {                                                                                           \
        const pb_reply *error_reply = (reply);                                                     \
        assert_int_equal(error_reply->code, PB(CODE__##CODE));                                     \
        assert_contains(error_reply->message, (substring));                                        \
    } while (0)

constexpr uint64_t ONE_HOUR_MS = 3'600'000;

/* Absent members are empty; the function is echo. */
struct test_task {
    const char *function, *input, *pool, *key, *request_id;
    pb_options *options;
    bool waits_for_capacity;
};

static inline ProtobufCBinaryData convert_to_bytes(const char *text)
{
    return (ProtobufCBinaryData){text ? strlen(text) : 0, (uint8_t *)text};
}

static inline uint64_t send_submit(struct test_client *client, struct test_task task)
{
    pb_task *message = MESSAGE(pb_task, task, .function = (char *)(task.function ?: "echo"),
                               .input = convert_to_bytes(task.input),
                               .pool = (char *)(task.pool ?: ""), .options = task.options);
    return SEND(client, SUBMIT, submit,
                MESSAGE(pb_submit_request, submit_request, .task = message,
                        .key = convert_to_bytes(task.key),
                        .request_id = convert_to_bytes(task.request_id),
                        .wait_for_room = task.waits_for_capacity));
}

static inline const pb_reply *wait_for_success(struct test_client *client, uint64_t call_id)
{
    const pb_reply *reply = test_client_wait(client, call_id);
    assert_string_equal(reply->message, "");
    return reply;
}

/* Returns the handle. */
static inline char *submit_task(struct test_client *client, struct test_task task)
{
    return wait_for_success(client, send_submit(client, task))->task->handle;
}

static inline uint64_t send_await(struct test_client *client, char **handles, size_t count,
                                  bool awaits_any)
{
    return SEND(client, AWAIT, await,
                MESSAGE(pb_await_request, await_request, .n_handles = count, .handles = handles,
                        .any = awaits_any));
}

static inline const pb_task_info *await_task(struct test_client *client, char *handle)
{
    return wait_for_success(client, send_await(client, &handle, 1, false))->tasks->tasks[0];
}

static inline uint64_t send_poll(struct test_client *client, char *handle)
{
    return SEND(client, POLL, poll, MESSAGE(pb_poll_request, poll_request, .handle = handle));
}

static inline uint64_t send_cancel(struct test_client *client, char *handle)
{
    return SEND(client, CANCEL, cancel,
                MESSAGE(pb_cancel_request, cancel_request, .handle = handle));
}

static inline void forget_task(struct test_client *client, char *handle)
{
    wait_for_success(client, SEND(client, FORGET, forget,
                                  MESSAGE(pb_forget_request, forget_request, .handle = handle)));
}

/* Submits a task that occupies a thread until it is cancelled, and waits until it runs. */
static inline char *submit_blocking_task(struct test_client *client)
{
    char *handle = submit_task(client, (struct test_task){.function = "sleep", .input = "3600000"});
    while (wait_for_success(client, send_poll(client, handle))->task->state != PB_STATE(RUNNING))
        (void)fp_token_sleep(nullptr, 20 * FP_MILLISECOND);
    return handle;
}

#endif
