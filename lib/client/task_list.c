/* Listing the stored tasks of every server, page by page. */
#include "client/broadcast.h"
#include "client/task_details.h"
#include "client/task_message.h"

#include <stdlib.h>

static constexpr uint32_t ALL_STATES = (2U << FP_TASK_LOST) - (1U << FP_TASK_SCHEDULED);

struct task_query {
    fp_client *client;
    pb_call call;
    uint32_t states;
    void (*visit)(const fp_task_details *details, void *arg);
    void *arg;
};

static fp_status visit_page(const struct task_query *query, const char *server,
                            const pb_task_list *page, fp_error *error)
{
    for (size_t i = 0; i < page->n_tasks; i++) {
        fp_task_details *details = task_details_new(page->tasks[i], server);
        if (!details)
            return fp_error_set(error, FP_ENOMEM, "out of memory");
        if (query->states == 0 || query->states & (1U << details->info.result.state))
            query->visit(details, query->arg);
        free(details);
    }
    return FP_OK;
}

/* Visits the page in `first` and that server's other pages, requesting each one page ahead. A
 * failure is recorded in `first->error`. */
static void visit_server(struct task_query *query, struct server_response *first)
{
    const pb_reply *reply = first->reply;
    struct request *current = nullptr;
    fp_status status = FP_OK;
    do {
        struct request *next = nullptr;
        query->call.list_tasks->cursor = reply->tasks->next;
        if (reply->tasks->next != 0)
            status =
                request_start(query->client, first->store_id, &query->call, &next, &first->error);
        if (status == FP_OK)
            status = visit_page(query, first->server, reply->tasks, &first->error);
        request_free(current);
        current = next;
        if (current && status == FP_OK)
            status = request_wait(current, FP_FOREVER, &reply, &first->error);
    } while (current && status == FP_OK);
    request_free(current);
}

fp_status fp_client_list_tasks(fp_client *client, uint32_t states, const char *pool,
                               void (*visit)(const fp_task_details *details, void *arg), void *arg,
                               fp_error *error)
{
    if (states & ~ALL_STATES)
        return fp_error_set(error, FP_EINVAL, "states (%#x) has a bit that is not a task state",
                            states);
    if (pool_name_validate_optional(pool, error) != FP_OK)
        return FP_EINVAL;
    pb_list_tasks_request request = PB(LIST_TASKS_REQUEST__INIT);
    request.pool = (char *)(pool ? pool : "");
    /* The server filters by one state; visit_page filters by several. */
    if (__builtin_popcount(states) == 1)
        request.state = (pb_state)__builtin_ctz(states);
    struct task_query query = {client, PB(CALL__INIT), states, visit, arg};
    query.call.method_case = PB(CALL__METHOD_LIST_TASKS);
    query.call.list_tasks = &request;

    struct broadcast responses;
    fp_status status = broadcast_send(client, &query.call, FP_FOREVER, &responses, error);
    for (size_t i = 0; i < responses.count; i++)
        if (responses.items[i].reply)
            visit_server(&query, &responses.items[i]);
    return broadcast_finish(&responses, status, error);
}

struct list_adapter {
    fp_task_visitor *visit;
    void *arg;
};

static void visit_task_info(const fp_task_details *details, void *context)
{
    const struct list_adapter *adapter = context;
    adapter->visit(&details->info, adapter->arg);
}

fp_status fp_client_list(fp_client *client, fp_task_state state, const char *pool,
                         fp_task_visitor *visit, void *arg, fp_error *error)
{
    if ((unsigned)state > FP_TASK_LOST)
        return fp_error_set(error, FP_EINVAL, "state %d is not an fp_task_state", (int)state);
    return fp_client_list_tasks(client, state == FP_TASK_UNKNOWN ? 0 : 1U << state, pool,
                                visit_task_info, &(struct list_adapter){visit, arg}, error);
}
