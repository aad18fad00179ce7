/* Listing and configuring the pools of every server. */
#include "client/broadcast.h"
#include "client/task_details.h"
#include "client/task_message.h"
#include "protocol/pool_spec.h"
#include "text/escape.h"

#include <stdlib.h>

static fp_duration_histogram convert_histogram(const pb_histogram *histogram)
{
    if (!histogram)
        return (fp_duration_histogram){};
    return (fp_duration_histogram){histogram->counts, histogram->n_counts, histogram->sum_us};
}

static fp_pool_details convert_pool(const pb_pool_stats *pool, const char *server)
{
    static const pb_pool_spec empty_spec = PB(POOL_SPEC__INIT);
    const pb_pool_spec *settings = pool->settings ? pool->settings : &empty_spec;
    bool is_infinite = settings->keep_alive_ms >= FP_FOREVER / FP_MILLISECOND;
    fp_pool_report report = {
        .server = server,
        .name = pool->name,
        .state = pool->state,
        .preset = settings->preset,
        .reject = settings->reject,
        .core = settings->core,
        .max = settings->max,
        .width = pool->width,
        .queue = settings->queue,
        .keep_alive = is_infinite ? FP_FOREVER : (fp_nanos)settings->keep_alive_ms * FP_MILLISECOND,
        .threads = pool->threads,
        .active = pool->active,
        .largest = pool->largest,
        .queued = pool->queued,
        .scheduled = pool->scheduled,
        .completed = pool->completed,
        .failed = pool->failed,
        .cancelled = pool->cancelled,
        .rejected = pool->rejected,
    };
    return (fp_pool_details){
        .report = report,
        .core_timeout = settings->core_timeout,
        .grow_first = settings->grow_first,
        .steals = pool->steals,
        .wait = convert_histogram(pool->wait),
        .run = convert_histogram(pool->run),
    };
}

static void free_pool_details(const fp_pool_details *details)
{
    for (size_t i = 0; i < details->running_count; i++)
        free((void *)details->running[i]);
    free((void *)details);
}

/* Returns nullptr if out of memory. The result borrows from `pool` and `server`. */
static fp_pool_details *create_pool_details(const pb_pool_stats *pool, const char *server)
{
    fp_pool_details *details = malloc(sizeof *details + pool->n_running * sizeof(void *));
    if (!details)
        return nullptr;
    const fp_task_details **running = (const fp_task_details **)(details + 1);
    *details = convert_pool(pool, server);
    details->running = running;
    for (size_t i = 0; i < pool->n_running; i++, details->running_count++) {
        running[i] = task_details_new(pool->running[i], "");
        if (!running[i]) {
            free_pool_details(details);
            return nullptr;
        }
    }
    return details;
}

/* Returns false if out of memory; `server` must be freed in either case. */
static bool convert_response(const struct server_response *response, fp_server_pools *server)
{
    *server = (fp_server_pools){.server = response->server, .error = response->error};
    const pb_reply *reply = response->reply;
    if (!reply)
        return true;
    bool is_list = reply->body_case == PB(REPLY__BODY_STATS);
    pb_pool_stats *const *pools = is_list ? reply->stats->pools : &reply->pool;
    size_t count = is_list ? reply->stats->n_pools : 1;
    const fp_pool_details **details = (const fp_pool_details **)calloc(count + 1, sizeof(void *));
    if (!details)
        return false;
    server->pools = details;
    for (size_t i = 0; i < count; i++, server->pool_count++) {
        details[i] = create_pool_details(pools[i], response->server);
        if (!details[i])
            return false;
    }
    return true;
}

static fp_status visit_responses(const struct broadcast *responses, fp_pools_visitor *visit,
                                 void *arg, fp_error *error)
{
    fp_server_pools *servers = calloc(responses->count + 1, sizeof *servers);
    bool converted = servers != nullptr;
    for (size_t i = 0; converted && i < responses->count; i++)
        converted = convert_response(&responses->items[i], &servers[i]);
    if (converted)
        visit(servers, responses->count, arg);
    for (size_t i = 0; servers && i < responses->count; i++) {
        for (size_t j = 0; j < servers[i].pool_count; j++)
            free_pool_details(servers[i].pools[j]);
        free((void *)servers[i].pools);
    }
    free(servers);
    return converted ? FP_OK : fp_error_set(error, FP_ENOMEM, "out of memory");
}

static fp_status request_pools(fp_client *client, const pb_call *call, fp_nanos timeout,
                               fp_pools_visitor *visit, void *arg, fp_error *error)
{
    struct broadcast responses;
    fp_status status = broadcast_send(client, call, timeout, &responses, error);
    if (status == FP_OK && visit)
        status = visit_responses(&responses, visit, arg, error);
    return broadcast_finish(&responses, status, error);
}

fp_status fp_client_list_pools(fp_client *client, const char *pool, fp_nanos timeout,
                               fp_pools_visitor *visit, void *arg, fp_error *error)
{
    if (pool_name_validate_optional(pool, error) != FP_OK)
        return FP_EINVAL;
    pb_pool_selector selector = PB(POOL_SELECTOR__INIT);
    selector.pool = (char *)(pool ? pool : "");
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_STATS);
    call.stats = &selector;
    return request_pools(client, &call, timeout, visit, arg, error);
}

fp_status fp_client_configure_pool(fp_client *client, const char *pool, bool create,
                                   const char *const *settings, fp_pools_visitor *visit, void *arg,
                                   fp_error *error)
{
    if (!pool || !*pool)
        return fp_error_set(error, FP_EINVAL, "the pool name is empty");
    pb_pool_spec spec = PB(POOL_SPEC__INIT);
    spec.name = (char *)pool;
    for (; settings && settings[0]; settings += 2) {
        fp_error cause;
        if (!settings[1])
            return fp_error_set(error, FP_EINVAL, "%s has no value", ESCAPED(settings[0]));
        if (pool_spec_set(&spec, settings[0], settings[1], &cause) != FP_OK)
            return fp_error_set(error, FP_EINVAL, "%s: %s", ESCAPED(settings[0]), cause.message);
    }
    pb_call call = PB(CALL__INIT);
    call.method_case = create ? PB(CALL__METHOD_CREATE_POOL) : PB(CALL__METHOD_UPDATE_POOL);
    call.create_pool = &spec; /* a union member of the same type as update_pool */
    return request_pools(client, &call, FP_FOREVER, visit, arg, error);
}

struct stats_adapter {
    void (*visit)(const fp_pool_report *report, void *arg);
    void *arg;
};

static void visit_pool_reports(const fp_server_pools *servers, size_t server_count, void *context)
{
    const struct stats_adapter *adapter = context;
    for (size_t i = 0; i < server_count; i++)
        for (size_t j = 0; j < servers[i].pool_count; j++)
            adapter->visit(&servers[i].pools[j]->report, adapter->arg);
}

fp_status fp_client_stats(fp_client *client, const char *pool,
                          void (*visit)(const fp_pool_report *report, void *arg), void *arg,
                          fp_error *error)
{
    return fp_client_list_pools(client, pool, FP_FOREVER, visit_pool_reports,
                                &(struct stats_adapter){visit, arg}, error);
}

fp_status fp_client_create_pool(fp_client *client, const char *pool, const char *const *settings,
                                fp_error *error)
{
    return fp_client_configure_pool(client, pool, true, settings, nullptr, nullptr, error);
}

fp_status fp_client_update_pool(fp_client *client, const char *pool, const char *const *settings,
                                fp_error *error)
{
    return fp_client_configure_pool(client, pool, false, settings, nullptr, nullptr, error);
}
