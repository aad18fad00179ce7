/* The adaptive send window.
 *
 * By Little's law, the number of tasks in flight is the completion rate times the time that each
 * spends in flight. The window allows slightly more than a round trip, on top of the tasks that
 * keep every thread busy. Short tasks are thus pipelined deeply, while long ones are sent as
 * threads become idle, which balances them over several servers. */
#include "client/request.h"
#include "client/servers.h"
#include "client/task_message.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

constexpr size_t MAX_ADAPTIVE_SIZE = 8192;
constexpr size_t MAX_THREADS_PER_SERVER = 1024; /* a cached pool's `max` is effectively infinite */
constexpr int64_t MAX_FILLED_QUEUE = 1 << 17;   /* a longer queue is treated as unbounded */
constexpr size_t MAX_RESULT_BYTES = (size_t)32 << 20;      /* expected from a whole window */
constexpr fp_nanos SCHEDULING_DELAY = 10 * FP_MILLISECOND; /* of the client and the server */
constexpr fp_nanos MAX_ROUND_TRIP = 250 * FP_MILLISECOND;
constexpr fp_nanos QUERY_PERIOD = 3 * FP_SECOND;
constexpr fp_nanos QUERY_TIMEOUT = 500 * FP_MILLISECOND;

/* One Stats request to each connected server. */
struct pool_query {
    struct server_summary *servers;
    struct request **requests; /* nullptr if no query is in progress */
    size_t count;
};

struct pool_capacity {
    size_t thread_count;
    size_t queue_length; /* tasks that must be queued before all of those threads start */
};

struct fp_window {
    fp_client *client;
    size_t max_concurrency;
    bool minimal_prefetch;

    pthread_mutex_t lock;
    struct pool_query query;
    fp_nanos query_started_at;
    struct pool_capacity capacity; /* summed over the servers */
    fp_nanos round_trip;
    size_t adaptive_size;
    fp_nanos sample_started_at;
    size_t sample_task_count, sample_bytes;
    char pool[];
};

/* As in ThreadPoolExecutor, threads beyond `width` start only while the queue is full. */
static struct pool_capacity get_capacity(const pb_pool_stats *pool)
{
    const pb_pool_spec *spec = pool->settings;
    if (spec && spec->max > pool->width && spec->queue > 0 && spec->queue <= MAX_FILLED_QUEUE)
        return (struct pool_capacity){MIN(spec->max, MAX_THREADS_PER_SERVER), (size_t)spec->queue};
    return (struct pool_capacity){MIN(pool->width, MAX_THREADS_PER_SERVER), 0};
}

static void free_query(struct pool_query *query)
{
    for (size_t i = 0; query->requests && i < query->count; i++)
        request_free(query->requests[i]);
    free(query->requests);
    free(query->servers);
    *query = (struct pool_query){};
}

/* If no server is connected, leaves one element that selects whichever connects first. */
static void keep_connected_servers(struct pool_query *query)
{
    size_t connected_count = 0;
    for (size_t i = 0; i < query->count; i++) {
        if (query->servers[i].error.status == FP_OK)
            query->servers[connected_count++] = query->servers[i];
    }
    if (connected_count == 0)
        query->servers[connected_count++] = (struct server_summary){};
    query->count = connected_count;
}

static fp_status start_query(fp_window *window, fp_error *error)
{
    struct pool_query *query = &window->query;
    window->query_started_at = fp_now();
    query->servers = servers_summarize(window->client, &query->count);
    if (query->servers)
        keep_connected_servers(query);
    query->requests = query->servers ? calloc(query->count, sizeof *query->requests) : nullptr;
    fp_status status = query->requests ? FP_OK : fp_error_set(error, FP_ENOMEM, "out of memory");

    pb_pool_selector selector = PB(POOL_SELECTOR__INIT);
    selector.pool = window->pool;
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_STATS);
    call.stats = &selector;
    for (size_t i = 0; status == FP_OK && i < query->count; i++)
        status = (query->count > 1 ? request_start_fail_fast : request_start)(
            window->client, query->servers[i].store_id, &call, &query->requests[i], error);
    if (status != FP_OK)
        free_query(query);
    return status;
}

static bool is_query_complete(const struct pool_query *query)
{
    for (size_t i = 0; i < query->count; i++) {
        if (!fp_future_done(request_get_future(query->requests[i])))
            return false;
    }
    return true;
}

/* Waits up to `timeout` for each reply. Fails, and keeps the previous capacity, if no server
 * reported the pool. */
static fp_status finish_query(fp_window *window, fp_nanos timeout, fp_error *error)
{
    struct pool_query *query = &window->query;
    struct pool_capacity total = {};
    fp_nanos round_trip = 0;
    fp_status status = FP_OK;
    for (size_t i = 0; i < query->count; i++) {
        const pb_reply *reply;
        status = request_wait(query->requests[i], timeout, &reply, error);
        if (status != FP_OK || reply->stats->n_pools == 0)
            continue;
        struct pool_capacity capacity = get_capacity(reply->stats->pools[0]);
        total.thread_count += capacity.thread_count;
        total.queue_length += capacity.queue_length;
        round_trip = MAX(round_trip, query->servers[i].round_trip);
        timeout = MIN(timeout, QUERY_TIMEOUT);
        if (strcmp(window->pool, "default") == 0)
            servers_set_saturation_count(window->client, query->servers[i].store_id,
                                         capacity.thread_count + capacity.queue_length);
    }
    free_query(query);
    if (total.thread_count == 0)
        return status;
    window->capacity = total;
    window->round_trip = MIN(round_trip, MAX_ROUND_TRIP);
    return FP_OK;
}

static void poll_query(fp_window *window, fp_nanos now)
{
    fp_nanos elapsed = now - window->query_started_at;
    if (!window->query.requests) {
        if (elapsed >= QUERY_PERIOD)
            start_query(window, nullptr);
    } else if (elapsed >= QUERY_TIMEOUT || is_query_complete(&window->query)) {
        finish_query(window, 0, nullptr);
    }
}

static size_t get_size(const fp_window *window)
{
    size_t thread_count = window->capacity.thread_count;
    if (window->max_concurrency && window->max_concurrency < thread_count)
        return window->max_concurrency;
    size_t prefetch_count = window->minimal_prefetch ? 1 : thread_count;
    return MAX(thread_count + MAX(window->capacity.queue_length, prefetch_count),
               window->adaptive_size);
}

static void adapt_size(fp_window *window, fp_nanos now)
{
    size_t size = get_size(window), task_count = window->sample_task_count;
    fp_nanos elapsed = now - window->sample_started_at;
    fp_nanos target_latency = 2 * window->round_trip + SCHEDULING_DELAY;
    if (task_count < size && elapsed < target_latency)
        return;
    size_t size_for_rate = task_count * (size_t)target_latency / (size_t)MAX(elapsed, 1);
    size_t size_for_memory = MAX_RESULT_BYTES / (window->sample_bytes / task_count + 1);
    /* Limits the effect of one outlying sample. */
    size_t damped_size = MAX(MIN(size_for_rate, 4 * size), size / 2);
    size_t thread_count = window->capacity.thread_count;
    bool is_slow = size_for_rate == 0 && size <= 2 * thread_count;
    window->adaptive_size =
        is_slow ? 0 : MIN(MIN(damped_size + thread_count, size_for_memory), MAX_ADAPTIVE_SIZE);
    window->sample_started_at = now;
    window->sample_task_count = window->sample_bytes = 0;
}

fp_status fp_window_open(fp_client *client, const fp_window_options *options, fp_window **result,
                         fp_error *error)
{
    *result = nullptr;
    static const fp_window_options default_options;
    options = options ? options : &default_options;
    fp_status status = pool_name_validate_optional(options->pool, error);
    if (status != FP_OK)
        return status;
    const char *pool = options->pool ? options->pool : "default";
    fp_window *window = malloc(sizeof *window + strlen(pool) + 1);
    if (!window)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    *window = (fp_window){.client = client,
                          .max_concurrency = options->max_concurrency,
                          .minimal_prefetch = options->minimal_prefetch,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .capacity.thread_count = 1};
    memcpy(window->pool, pool, strlen(pool) + 1);
    status = start_query(window, error);
    if (status == FP_OK)
        status = finish_query(window, FP_FOREVER, error);
    window->sample_started_at = fp_now();
    if (status == FP_OK)
        *result = window;
    else
        fp_window_free(window);
    return status;
}

size_t fp_window_update(fp_window *window, size_t finished_count, size_t result_bytes)
{
    pthread_mutex_lock(&window->lock);
    fp_nanos now = fp_now();
    poll_query(window, now);
    if (finished_count > 0) {
        window->sample_task_count += finished_count;
        window->sample_bytes += result_bytes;
        adapt_size(window, now);
    }
    size_t size = get_size(window);
    pthread_mutex_unlock(&window->lock);
    return size;
}

size_t fp_window_get_thread_count(fp_window *window)
{
    pthread_mutex_lock(&window->lock);
    size_t thread_count = window->capacity.thread_count;
    pthread_mutex_unlock(&window->lock);
    return thread_count;
}

void fp_window_free(fp_window *window)
{
    if (!window)
        return;
    free_query(&window->query);
    pthread_mutex_destroy(&window->lock);
    free(window);
}
