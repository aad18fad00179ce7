/* fp_pipeline: one request for each handle, in a ring of `window_size` requests in flight. */
#include "client/request.h"
#include "client/task_details.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

static constexpr size_t WINDOW_SIZE = 4096;
static constexpr size_t OUTPUT_WINDOW_SIZE = 256; /* for responses that carry output */

struct fp_pipeline {
    fp_client *client;
    fp_pipeline_operation operation;
    const char *const *handles;
    size_t count;
    fp_nanos deadline;
    size_t next_index;        /* of the handle that fp_pipeline_next reports */
    size_t started_count;     /* handles in [next_index, started_count) are in flight */
    struct request *borrowed; /* owns the reply that `details` points into */
    fp_task_details *details;
    size_t window_size;
    struct request *requests[];
};

fp_status fp_pipeline_open(fp_client *client, fp_pipeline_operation operation,
                           const char *const *handles, size_t count, fp_nanos timeout,
                           fp_pipeline **opened, fp_error *error)
{
    *opened = nullptr;
    if ((unsigned)operation > FP_PIPELINE_FORGET)
        return fp_error_set(error, FP_EINVAL, "operation %d is not an fp_pipeline_operation",
                            (int)operation);
    bool has_output = operation == FP_PIPELINE_AWAIT || operation == FP_PIPELINE_POLL_OUTPUT;
    size_t window_size = MIN(count, has_output ? OUTPUT_WINDOW_SIZE : WINDOW_SIZE);
    fp_pipeline *pipeline = calloc(1, sizeof *pipeline + window_size * sizeof(struct request *));
    if (!pipeline)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    pipeline->client = client;
    pipeline->operation = operation;
    pipeline->handles = handles;
    pipeline->count = count;
    pipeline->deadline = operation == FP_PIPELINE_AWAIT ? fp_deadline(timeout) : FP_FOREVER;
    pipeline->window_size = window_size;
    *opened = pipeline;
    return FP_OK;
}

static fp_status start_request(fp_pipeline *pipeline, size_t index, fp_error *error)
{
    struct handle handle;
    fp_status status = handle_parse(pipeline->handles[index], &handle, error);
    if (status != FP_OK)
        return status;
    char storage[HANDLE_TEXT_SIZE];
    char *text = handle_format(handle.store_id, handle.task_id, storage);

    pb_call call = PB(CALL__INIT);
    pb_poll_request poll = PB(POLL_REQUEST__INIT);
    pb_await_request await = PB(AWAIT_REQUEST__INIT);
    pb_cancel_request cancel = PB(CANCEL_REQUEST__INIT);
    pb_forget_request forget = PB(FORGET_REQUEST__INIT);
    switch (pipeline->operation) {
    case FP_PIPELINE_POLL:
    case FP_PIPELINE_POLL_OUTPUT:
        poll.handle = text;
        poll.with_output = pipeline->operation == FP_PIPELINE_POLL_OUTPUT;
        call.method_case = PB(CALL__METHOD_POLL);
        call.poll = &poll;
        break;
    case FP_PIPELINE_AWAIT:
        await.handles = &text;
        await.n_handles = 1;
        call.method_case = PB(CALL__METHOD_AWAIT);
        call.await = &await;
        request_set_deadline(&call, fp_remaining(pipeline->deadline));
        break;
    case FP_PIPELINE_CANCEL:
    case FP_PIPELINE_CANCEL_NO_INTERRUPT:
        cancel.handle = text;
        cancel.no_interrupt = pipeline->operation == FP_PIPELINE_CANCEL_NO_INTERRUPT;
        call.method_case = PB(CALL__METHOD_CANCEL);
        call.cancel = &cancel;
        break;
    case FP_PIPELINE_FORGET:
        forget.handle = text;
        call.method_case = PB(CALL__METHOD_FORGET);
        call.forget = &forget;
        break;
    }
    return request_start(pipeline->client, handle.store_id, &call,
                         &pipeline->requests[index % pipeline->window_size], error);
}

/* Refills the window once it is half empty, so that requests share frames and commits. Fails only
 * if the request for `next_index` cannot start; a later one is started again in its turn. */
static fp_status fill_window(fp_pipeline *pipeline, fp_error *error)
{
    assert(pipeline->next_index <= pipeline->started_count);
    if (pipeline->started_count - pipeline->next_index > pipeline->window_size / 2)
        return FP_OK;
    size_t end = MIN(pipeline->count, pipeline->next_index + pipeline->window_size);
    for (; pipeline->started_count < end; pipeline->started_count++) {
        bool is_next = pipeline->started_count == pipeline->next_index;
        fp_status status =
            start_request(pipeline, pipeline->started_count, is_next ? error : nullptr);
        if (status != FP_OK)
            return is_next ? status : FP_OK;
    }
    return FP_OK;
}

bool fp_pipeline_is_ready(fp_pipeline *pipeline)
{
    return pipeline->next_index < pipeline->started_count &&
           fp_future_done(request_get_future(
               pipeline->requests[pipeline->next_index % pipeline->window_size]));
}

static void release_response(fp_pipeline *pipeline)
{
    free(pipeline->details);
    request_free(pipeline->borrowed);
    pipeline->details = nullptr;
    pipeline->borrowed = nullptr;
}

static fp_status convert_reply(fp_pipeline *pipeline, const pb_reply *reply, fp_error *error)
{
    if (pipeline->operation == FP_PIPELINE_FORGET)
        return FP_OK;
    bool is_await = pipeline->operation == FP_PIPELINE_AWAIT;
    if (is_await && (reply->tasks->n_tasks != 1 || !reply->tasks->tasks[0]->result))
        return fp_error_set(error, FP_EPROTOCOL, "the server's reply to Await has no result");
    pipeline->details = task_details_new(is_await ? reply->tasks->tasks[0] : reply->task, "");
    return pipeline->details ? FP_OK : fp_error_set(error, FP_ENOMEM, "out of memory");
}

fp_status fp_pipeline_next(fp_pipeline *pipeline, const fp_task_details **details, fp_error *error)
{
    *details = nullptr;
    release_response(pipeline);
    if (pipeline->next_index == pipeline->count)
        return fp_error_set(error, FP_ESTATE, "all %zu handles of the pipeline were consumed",
                            pipeline->count);
    fp_status status = fill_window(pipeline, error);
    size_t slot = pipeline->next_index++ % pipeline->window_size;
    if (status != FP_OK) {
        pipeline->started_count++;
        return status;
    }
    pipeline->borrowed = pipeline->requests[slot];

    /* The server enforces the deadline; the local one adds a grace period for its reply. */
    pb_call await = {.method_case = PB(CALL__METHOD_AWAIT)};
    fp_nanos local_deadline = request_set_deadline(&await, fp_remaining(pipeline->deadline));
    const pb_reply *reply;
    status = request_wait(pipeline->borrowed, fp_remaining(local_deadline), &reply, error);
    if (status == FP_OK)
        status = convert_reply(pipeline, reply, error);
    *details = pipeline->details;
    return status;
}

void fp_pipeline_free(fp_pipeline *pipeline)
{
    if (!pipeline)
        return;
    release_response(pipeline);
    for (size_t i = pipeline->next_index; i < pipeline->started_count; i++)
        request_free(pipeline->requests[i % pipeline->window_size]);
    free(pipeline);
}
