/* fp_client_await_any: one Await for each store, or several if it has very many handles. */
#include "client/call_control.h"
#include "client/request.h"

#include <stdlib.h>
#include <string.h>

constexpr size_t MAX_HANDLES_PER_CALL = 50000; /* these always fit in a frame */

struct awaited_task {
    struct handle handle;
    size_t index;
    char text[HANDLE_TEXT_SIZE];
};

/* Every array has capacity for one element for each handle. */
struct await_group {
    struct awaited_task *tasks;
    char **handle_texts;
    size_t count;
    struct request **requests;
    fp_future **futures;
    size_t request_count;
};

static int compare_by_store(const void *left, const void *right)
{
    const struct awaited_task *a = left, *b = right;
    int order = strcmp(a->handle.store_id, b->handle.store_id);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static fp_status group_handles(struct await_group *group, const char *const *handles,
                               fp_error *error)
{
    for (size_t i = 0; i < group->count; i++) {
        struct awaited_task *task = &group->tasks[i];
        fp_status status = handle_parse(handles[i], &task->handle, error);
        if (status != FP_OK)
            return status;
        handle_format(task->handle.store_id, task->handle.task_id, task->text);
        task->index = i;
    }
    qsort(group->tasks, group->count, sizeof *group->tasks, compare_by_store);
    for (size_t i = 0; i < group->count; i++)
        group->handle_texts[i] = group->tasks[i].text;
    return FP_OK;
}

static fp_status start_calls(fp_client *client, struct await_group *group, pb_call *call,
                             fp_error *error)
{
    for (size_t first = 0, end = 0; first < group->count; first = end) {
        const char *store_id = group->tasks[first].handle.store_id;
        while (end < group->count && end - first < MAX_HANDLES_PER_CALL &&
               strcmp(group->tasks[end].handle.store_id, store_id) == 0)
            end++;
        call->await->handles = group->handle_texts + first;
        call->await->n_handles = end - first;
        struct request **request = &group->requests[group->request_count];
        fp_status status = request_start(client, store_id, call, request, error);
        if (status != FP_OK)
            return status;
        group->futures[group->request_count++] = request_get_future(*request);
    }
    return FP_OK;
}

static fp_status find_finished_index(const struct await_group *group, const pb_task_list *list,
                                     size_t *index, fp_error *error)
{
    for (size_t i = 0; list->n_tasks > 0 && i < group->count; i++) {
        if (strcmp(group->handle_texts[i], list->tasks[0]->handle) == 0) {
            *index = group->tasks[i].index;
            return FP_OK;
        }
    }
    return fp_error_set(error, FP_EPROTOCOL, "the reply to Await has none of the handles");
}

/* A timeout from one server does not end the wait for the others. */
static fp_status wait_for_first_reply(struct await_group *group, fp_nanos deadline, size_t *index,
                                      fp_error *error)
{
    fp_status status = FP_ETIMEDOUT;
    while (status == FP_ETIMEDOUT && group->request_count > 0) {
        size_t first;
        status = fp_future_wait_any(group->futures, group->request_count, fp_remaining(deadline),
                                    &first);
        if (status != FP_OK)
            return fp_error_set(error, status, "%s", fp_status_text(status));
        const pb_reply *reply;
        status = request_wait(group->requests[first], 0, &reply, error);
        if (status == FP_OK)
            status = find_finished_index(group, reply->tasks, index, error);
        request_free(group->requests[first]);
        group->request_count--;
        group->requests[first] = group->requests[group->request_count];
        group->futures[first] = group->futures[group->request_count];
    }
    return status;
}

static fp_status await_group(fp_client *client, struct await_group *group,
                             const char *const *handles, fp_nanos timeout, size_t *index,
                             fp_error *error)
{
    pb_await_request await = PB(AWAIT_REQUEST__INIT);
    await.any = await.without_output = true;
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_AWAIT);
    call.await = &await;
    fp_nanos deadline = request_set_deadline(&call, timeout);
    fp_status status = client_check_may_block(error);
    if (status == FP_OK)
        status = group_handles(group, handles, error);
    if (status == FP_OK)
        status = start_calls(client, group, &call, error);
    return status == FP_OK ? wait_for_first_reply(group, deadline, index, error) : status;
}

fp_status fp_client_await_any(fp_client *client, const char *const *handles, size_t count,
                              fp_nanos timeout, size_t *index, fp_error *error)
{
    if (count == 0)
        return fp_error_set(error, FP_EINVAL, "the list of handles is empty");
    struct await_group group = {
        .tasks = calloc(count, sizeof *group.tasks),
        .handle_texts = calloc(count, sizeof *group.handle_texts),
        .count = count,
        .requests = calloc(count, sizeof *group.requests),
        .futures = calloc(count, sizeof *group.futures),
    };
    fp_status status = group.tasks && group.handle_texts && group.requests && group.futures
                           ? await_group(client, &group, handles, timeout, index, error)
                           : fp_error_set(error, FP_ENOMEM, "out of memory");
    for (size_t i = 0; i < group.request_count; i++)
        request_free(group.requests[i]);
    free(group.tasks);
    free(group.handle_texts);
    free(group.requests);
    free(group.futures);
    return status;
}
