/* Creates the layers bottom up, waits for a shutdown or a signal, and stops them top down. */
#include "server.h"

#include "api/api.h"
#include "auth/keyring.h"
#include "base/container_of.h"
#include "execution/function_registry.h"
#include "execution/process/thread_limit.h"
#include "storage/start_log.h"
#include "transport/http/http_server.h"
#include "transport/nng/nng_transport.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

constexpr fp_nanos FETCH_TIMEOUT = 10 * FP_SECOND;
/* After the grace period, these three add up to less than the documented 3 s. */
constexpr fp_nanos HALT_TIMEOUT = 2400 * FP_MILLISECOND; /* a command gets SIGKILL after 2 s */
constexpr fp_nanos LAST_CALLS_TIMEOUT = 200 * FP_MILLISECOND;
constexpr fp_nanos MIN_CLOSE_TIMEOUT = 100 * FP_MILLISECOND;
constexpr fp_nanos POLL_PERIOD = 5 * FP_MILLISECOND;
constexpr int TERMINATION_SIGNAL = SIGUSR1; /* from the scheduler to the main thread */

struct server {
    struct scheduler_resources resources;
    struct runtime runtime;
    struct spool *spool;
    struct keyring *keyring;
    struct scheduler *scheduler;
    struct service *service;
    struct transport *transport;
    struct http_server *http_server;
    atomic_bool is_recovered;
    sigset_t signals;
    pthread_t main_thread;
    struct waiter termination_waiter;
};

/* Probes and metrics */

static const char *get_unready_reason(void *arg)
{
    struct server *server = arg;
    if (!server->is_recovered)
        return "recovering";
    event_lock_acquire(&server->runtime.lock);
    bool is_open = scheduler_check_open(server->scheduler, nullptr) == FP_OK;
    event_lock_release(&server->runtime.lock);
    struct store *store = server->resources.store;
    if (!is_open)
        return "draining";
    if (store_check_writable(store, nullptr) == FP_OK)
        return nullptr;
    return store_is_full(store) && !store_is_failing(store) ? "the store is full"
                                                            : "the store cannot write";
}

static bool collect_metrics(void *arg, struct metrics *metrics)
{
    struct server *server = arg;
    if (!server->is_recovered)
        return false;
    *metrics = (struct metrics){.is_ready = !get_unready_reason(server),
                                .store_bytes = store_get_size(server->resources.store),
                                .store_limit_bytes = server->resources.config->max_store};
    event_lock_acquire(&server->runtime.lock);
    metrics->connection_count = api_get_session_count(server->service);
    fp_status status = scheduler_snapshot_pools(server->scheduler, "", nullptr, &metrics->pools,
                                                &metrics->pool_count, nullptr);
    if (status == FP_OK && !scheduler_snapshot_usage(server->scheduler, &metrics->usage)) {
        free(metrics->pools);
        status = FP_ENOMEM;
    }
    event_lock_release(&server->runtime.lock);
    return status == FP_OK;
}

/* Starting */

static fp_status open_storage(struct server *server, fp_error *error)
{
    struct scheduler_resources *resources = &server->resources;
    const struct config *config = resources->config;
    struct store_settings settings = {.directory = config->state_dir,
                                      .max_size = config->max_store,
                                      .retention = config->retention};
    fp_status status = store_open(&settings, &resources->store, error);
    if (status == FP_OK)
        status = spool_open(store_get_spool_directory(resources->store), &server->spool, error);
    resources->spool = server->spool;
    return status == FP_OK ? start_log_open(config->state_dir, &resources->start_log, error)
                           : status;
}

/* Everything that can fail precedes recovery, which may start tasks. */
static fp_status create_layers(struct server *server, fp_error *error)
{
    struct scheduler_resources *resources = &server->resources;
    const struct config *config = resources->config;
    fp_status status = runtime_init(&server->runtime, error);
    if (status == FP_OK)
        status = scheduler_check_config(config, error);
    if (status == FP_OK)
        status = open_storage(server, error);
    if (status == FP_OK && config->http)
        status = http_server_start(
            config->http, &(struct http_source){get_unready_reason, collect_metrics, server},
            &server->http_server, error);
    if (status == FP_OK)
        status = keyring_open(config->keys, &server->keyring, error);
    if (status == FP_OK)
        status = registry_new(config, &resources->registry, error);
    if (status == FP_OK)
        status = scheduler_new(resources, &server->scheduler, error);
    if (status == FP_OK &&
        !(server->service = api_new(resources, server->scheduler, server->keyring)))
        status = fp_error_set(error, FP_ENOMEM, "out of memory");
    if (status == FP_OK)
        status =
            nng_transport_new(config, resources->registry, &server->runtime,
                              keyring_get_server_keys(server->keyring), &server->transport, error);
    return status;
}

[[noreturn]] static void exit_immediately(int exit_code)
{
    log_flush();
    _exit(exit_code);
}

static void wake_main_thread(struct waiter *waiter, const fp_error *)
{
    pthread_kill(CONTAINER_OF(waiter, struct server, termination_waiter)->main_thread,
                 TERMINATION_SIGNAL);
}

static void start_serving(struct server *server)
{
    fp_error error;
    start_log_install_signal_handlers();
    fp_status status = scheduler_recover(server->scheduler, &error);
    server->termination_waiter.wake = wake_main_thread;
    event_lock_acquire(&server->runtime.lock);
    if (status == FP_OK)
        status = scheduler_wait_for_termination(server->scheduler, "", &server->termination_waiter,
                                                &error);
    if (status != FP_OK) {
        log_error("cannot resume the stored tasks", LOG_TEXT("cause", error.message));
        exit_immediately(EXIT_FAILURE);
    }
    event_lock_release(&server->runtime.lock);
    server->is_recovered = true;
    server->transport->operations->start(server->transport, server->service);
}

/* Stopping */

typedef bool server_condition(struct server *server);

static bool has_terminated(struct server *server)
{
    return scheduler_get_status(server->scheduler).has_terminated;
}

static bool are_results_fetched(struct server *server)
{
    return !scheduler_get_status(server->scheduler).has_unfetched_results;
}

static bool is_idle(struct server *server)
{
    return scheduler_get_status(server->scheduler).is_idle;
}

static bool has_no_connections(struct server *server)
{
    return !server->transport->operations->has_connections(server->transport);
}

static bool check_condition(struct server *server, server_condition *condition)
{
    event_lock_acquire(&server->runtime.lock);
    bool is_true = condition(server);
    event_lock_release(&server->runtime.lock);
    return is_true;
}

static bool is_stop_signal(int number)
{
    return number == SIGTERM || number == SIGINT;
}

/* Returns false at the timeout or, if `is_interruptible`, at SIGTERM or SIGINT. */
static bool wait_until(struct server *server, server_condition *condition, fp_nanos timeout,
                       bool is_interruptible)
{
    fp_nanos deadline = fp_deadline(timeout);
    while (!check_condition(server, condition)) {
        int number = sigtimedwait(&server->signals, nullptr, &(struct timespec){0, POLL_PERIOD});
        if (fp_now() >= deadline || (is_interruptible && is_stop_signal(number)))
            return false;
    }
    return true;
}

static void wait_for_stop_request(struct server *server)
{
    while (!check_condition(server, has_terminated)) {
        int number = sigwaitinfo(&server->signals, nullptr);
        if (number == SIGHUP)
            log_info("ignoring SIGHUP; SIGTERM stops the server");
        if (is_stop_signal(number)) {
            log_info("stopping", LOG_TEXT("signal", number == SIGTERM ? "SIGTERM" : "SIGINT"));
            return;
        }
    }
    log_info("all pools have terminated; exiting once new results are fetched, or in 10 s");
    wait_until(server, are_results_fetched, FETCH_TIMEOUT, true);
}

static void stop_tasks(struct server *server)
{
    event_lock_acquire(&server->runtime.lock);
    scheduler_suspend(server->scheduler);
    api_announce_shutdown(server->service, false);
    event_lock_release(&server->runtime.lock);
    if (wait_until(server, is_idle, server->resources.config->grace, true))
        return;
    log_warn("interrupting the tasks that still run");
    event_lock_acquire(&server->runtime.lock);
    scheduler_halt(server->scheduler);
    event_lock_release(&server->runtime.lock);
    wait_until(server, is_idle, HALT_TIMEOUT, false);
}

/* Clients get until `deadline` to read their last notice and close. */
static void close_connections(struct server *server, fp_nanos deadline)
{
    static const fp_error reason = {FP_EUNAVAILABLE, "the server has stopped"};
    struct transport *transport = server->transport;
    wait_until(server, has_no_connections, LAST_CALLS_TIMEOUT, false);
    event_lock_acquire(&server->runtime.lock);
    if (is_idle(server))
        api_announce_shutdown(server->service, true);
    api_close_all(server->service, &reason);
    event_lock_release(&server->runtime.lock);
    transport->operations->stop(transport, false);
    if (!wait_until(server, has_no_connections, MAX(fp_remaining(deadline), MIN_CLOSE_TIMEOUT),
                    false))
        transport->operations->stop(transport, true);
    wait_until(server, has_no_connections, FP_FOREVER, false);
}

/* Returns whether every task has stopped and every change is committed. */
static bool stop_serving(struct server *server)
{
    fp_nanos deadline = fp_deadline(server->resources.config->grace + HALT_TIMEOUT);
    stop_tasks(server);
    close_connections(server, deadline);
    return wait_until(server, is_idle, MIN_CLOSE_TIMEOUT, false);
}

static void free_layers(struct server *server)
{
    scheduler_free(server->scheduler);
    api_free(server->service);
    keyring_close(server->keyring);
    registry_free(server->resources.registry);
    start_log_close(server->resources.start_log);
    if (server->spool)
        spool_close(server->spool);
    store_close(server->resources.store);
    runtime_fini(&server->runtime);
}

static void block_signals(struct server *server)
{
    sigemptyset(&server->signals);
    sigaddset(&server->signals, SIGTERM);
    sigaddset(&server->signals, SIGINT);
    sigaddset(&server->signals, SIGHUP);
    sigaddset(&server->signals, TERMINATION_SIGNAL);
    pthread_sigmask(SIG_BLOCK, &server->signals, nullptr);
    /* A shell starts a background job with SIGINT ignored, and an ignored signal is never pending.
     */
    signal(SIGINT, SIG_DFL);
}

fp_status server_run(const struct config *config, fp_error *error)
{
    struct server server = {.resources = {.config = config, .runtime = &server.runtime},
                            .main_thread = pthread_self()};
    block_signals(&server);
    fp_status status = thread_limit_check(error);
    if (status != FP_OK)
        return status;
    status = create_layers(&server, error);
    bool is_clean = true;
    if (status == FP_OK) {
        start_serving(&server);
        wait_for_stop_request(&server);
        is_clean = stop_serving(&server);
        server.transport->operations->free(server.transport);
    }
    http_server_stop(server.http_server);
    if (!is_clean) {
        log_warn("exiting with a task still running or a change not committed, as in a crash");
        exit_immediately(EXIT_SUCCESS);
    }
    free_layers(&server);
    if (status == FP_OK)
        log_info("stopped");
    return status;
}
