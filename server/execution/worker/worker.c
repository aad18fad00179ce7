/* A worker is either in the idle cache or owned by one pool thread.
 *
 * The server keeps a duplicate of the worker's end of the socket. A worker's exit is therefore seen
 * only as the supervisor's report, and the server can then count the unread bytes of the request.
 * If all are unread, the task never started: a reused worker was exiting, or a new one cannot
 * start. */
#include "execution/worker/worker.h"

#include "execution/function.h"
#include "execution/process/capture.h"
#include "execution/process/descriptor.h"
#include "execution/process/exit_status.h"
#include "execution/worker/backoff.h"
#include "execution/worker/worker_response.h"
#include "text/handle.h"
#include "text/name.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <utlist.h>

constexpr fp_nanos EXIT_TIMEOUT = FP_SECOND; /* from closing an idle worker's socket to SIGTERM */
constexpr size_t CONTEXT_TEXT_SIZE = 64 + HANDLE_TEXT_SIZE + NAME_SIZE;

struct worker_pool {
    struct function_runner runner;
    struct supervisor_pool *supervisors;
    struct launch launch;
    struct idle_process_cache idle;
    struct backoff backoff;
    bool is_exclusive;
};

struct worker {
    struct idle_process item;
    struct supervisor *supervisor;
    int socket_fd, peer_fd;
    struct capture log_capture;
};

/* One request and its response. */
struct worker_exchange {
    struct worker *worker;
    char header[MESSAGE_HEADER_SIZE];
    char context[CONTEXT_TEXT_SIZE];
    struct iovec unsent[2];
    size_t sent_bytes;
    struct worker_response response;
    enum response_state state;

    pthread_mutex_t lock; /* a leaf; orders recv with stop_exchange */
    uint64_t received_bytes;
    uint64_t bytes_before_stop; /* that the worker had sent; UINT64_MAX until the token fires */
};

static void free_worker(struct worker *worker)
{
    if (worker->supervisor)
        supervisor_free(worker->supervisor);
    descriptor_close(&worker->socket_fd);
    descriptor_close(&worker->peer_fd);
    descriptor_close(&worker->log_capture.pipe_fd);
    free(worker);
}

/* Returns nullptr and sets errno on failure. */
static struct worker *start_worker(struct worker_pool *workers)
{
    struct worker *worker = malloc(sizeof *worker);
    int fds[2];
    if (!worker || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0) {
        free(worker);
        return nullptr;
    }
    *worker = (struct worker){.socket_fd = fds[0], .peer_fd = fds[1]};
    int log_fd = capture_open(&worker->log_capture, STREAM_LOG);
    struct launch_descriptors descriptors = {
        {workers->supervisors->null_fd, log_fd, log_fd, worker->peer_fd}, .count = 4};
    if (log_fd >= 0)
        worker->supervisor =
            supervisor_launch(workers->supervisors, &workers->launch, &descriptors);
    int error_number = errno;
    descriptor_close(&log_fd);
    if (worker->supervisor)
        return worker;
    free_worker(worker);
    errno = error_number;
    return nullptr;
}

/* Reads the worker's log until its report arrives or `deadline` passes. */
static void wait_for_exit(struct worker *worker, struct output *output, fp_nanos deadline)
{
    struct pollfd fds[] = {
        {worker->supervisor->control_fd, POLLIN, 0},
        {worker->log_capture.pipe_fd, POLLIN, 0},
    };
    for (fp_nanos remaining; !fds[0].revents && (remaining = fp_remaining(deadline)) > 0;) {
        poll(fds, 2, remaining == FP_FOREVER ? -1 : (int)(remaining / FP_MILLISECOND) + 1);
        if (fds[1].revents)
            capture_read(&worker->log_capture, worker->supervisor, output);
    }
}

/* Terminates the worker if necessary. The rest of its log goes to `output`, which may be nullptr.
 */
static struct launch_report stop_worker(struct worker *worker, struct output *output)
{
    supervisor_stop(worker->supervisor);
    wait_for_exit(worker, output, FP_FOREVER);
    struct launch_report report = supervisor_wait_for_report(worker->supervisor);
    capture_drain(&worker->log_capture, worker->supervisor, output);
    return report;
}

/* In three passes, so that the timeouts of the workers overlap. */
static void terminate_workers(struct idle_process *items)
{
    struct idle_process *item, *next;
    LL_FOREACH (items, item)
        descriptor_close(&((struct worker *)item)->socket_fd);
    fp_nanos deadline = fp_deadline(EXIT_TIMEOUT);
    LL_FOREACH (items, item) {
        wait_for_exit((struct worker *)item, nullptr, deadline);
        supervisor_stop(((struct worker *)item)->supervisor);
    }
    LL_FOREACH_SAFE (items, item, next) {
        stop_worker((struct worker *)item, nullptr);
        free_worker((struct worker *)item);
    }
}

/* Discards any worker that has exited, sent unsolicited bytes or left request bytes unread. */
static struct worker *take_idle_worker(struct worker_pool *workers, uint64_t connection_id)
{
    for (struct worker *worker;
         (worker = (struct worker *)idle_process_cache_take_for(&workers->idle, connection_id));) {
        struct pollfd fds[] = {
            {worker->supervisor->control_fd, POLLIN, 0},
            {worker->socket_fd, POLLIN, 0},
            {worker->peer_fd, POLLIN, 0},
            {worker->log_capture.pipe_fd, POLLIN, 0},
        };
        poll(fds, 4, 0);
        if (fds[3].revents)
            capture_drain(&worker->log_capture, worker->supervisor, nullptr);
        if (!fds[0].revents && !fds[1].revents && !fds[2].revents)
            return worker;
        stop_worker(worker, nullptr);
        free_worker(worker);
    }
    return nullptr;
}

static bool is_sending(const struct worker_exchange *exchange)
{
    return exchange->unsent[0].iov_len + exchange->unsent[1].iov_len > 0;
}

static void queue_message(struct worker_exchange *exchange, const char *word, fp_bytes body)
{
    size_t header_len = message_format_header(word, body.len, exchange->header);
    exchange->unsent[0] = (struct iovec){exchange->header, header_len};
    exchange->unsent[1] = (struct iovec){(void *)body.data, body.len};
}

static void queue_context(struct worker_exchange *exchange)
{
    const struct run *run = exchange->response.run;
    char handle[HANDLE_TEXT_SIZE];
    snprintf(exchange->context, sizeof exchange->context, "handle=%s\nattempt=%u\nowner=%s\n",
             run->task_id ? handle_format(run->store_id, run->task_id, handle) : "",
             run->attempt_number, run->owner ? run->owner : "");
    queue_message(exchange, "context", (fp_bytes){exchange->context, strlen(exchange->context)});
    exchange->response.requests_context = false;
}

/* Returns false if the socket has failed. */
static bool send_request_bytes(struct worker_exchange *exchange)
{
    struct msghdr message = {.msg_iov = exchange->unsent, .msg_iovlen = 2};
    ssize_t sent_bytes =
        sendmsg(exchange->worker->socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent_bytes < 0)
        return errno == EAGAIN || errno == EINTR;
    exchange->sent_bytes += (size_t)sent_bytes;
    for (struct iovec *part = exchange->unsent; sent_bytes > 0; part++) {
        size_t len = part->iov_len < (size_t)sent_bytes ? part->iov_len : (size_t)sent_bytes;
        *part = (struct iovec){(char *)part->iov_base + len, part->iov_len - len};
        sent_bytes -= (ssize_t)len;
    }
    return true;
}

/* Returns whether any bytes were received. */
static bool receive_response_bytes(struct worker_exchange *exchange)
{
    struct worker *worker = exchange->worker;
    uint8_t *read_buffer = worker->supervisor->read_buffer;
    pthread_mutex_lock(&exchange->lock);
    /* NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): MSG_DONTWAIT */
    ssize_t len = recv(worker->socket_fd, read_buffer, SUPERVISOR_READ_BUFFER_BYTES, MSG_DONTWAIT);
    exchange->received_bytes += len > 0 ? (size_t)len : 0;
    pthread_mutex_unlock(&exchange->lock);
    if (len > 0)
        exchange->state =
            worker_response_parse(&exchange->response, (fp_bytes){read_buffer, (size_t)len});
    return len > 0;
}

/* Returns when the response is complete or invalid, or the worker has exited. */
static void exchange_messages(struct worker_exchange *exchange)
{
    struct worker *worker = exchange->worker;
    bool is_open = send_request_bytes(exchange);
    while (is_open && exchange->state == RESPONSE_PARTIAL) {
        if (exchange->response.requests_context && !is_sending(exchange))
            queue_context(exchange);
        /* poll checks in this order, so a response that preceded the report is seen with it. */
        struct pollfd fds[] = {
            {worker->supervisor->control_fd, POLLIN, 0},
            {worker->socket_fd, is_sending(exchange) ? POLLIN | POLLOUT : POLLIN, 0},
            {worker->log_capture.pipe_fd, POLLIN, 0},
        };
        poll(fds, 3, -1);
        if (fds[2].revents)
            capture_read(&worker->log_capture, worker->supervisor, exchange->response.run->output);
        if (fds[1].revents & ~POLLOUT)
            is_open = receive_response_bytes(exchange);
        else if (fds[0].revents)
            is_open = false;
        else if (fds[1].revents)
            is_open = send_request_bytes(exchange);
    }
}

/* The token's hook. A response that is already in the socket is the task's real result; a later
 * one may be a reaction to SIGTERM. */
static void stop_exchange(void *arg)
{
    struct worker_exchange *exchange = arg;
    int pending_bytes = 0;
    pthread_mutex_lock(&exchange->lock);
    ioctl(exchange->worker->socket_fd, FIONREAD, &pending_bytes);
    exchange->bytes_before_stop = exchange->received_bytes + (size_t)pending_bytes;
    pthread_mutex_unlock(&exchange->lock);
    supervisor_stop(exchange->worker->supervisor);
}

static bool is_request_unread(const struct worker_exchange *exchange)
{
    int unread = -1;
    ioctl(exchange->worker->peer_fd, FIONREAD, &unread);
    return (size_t)unread == exchange->sent_bytes;
}

static void fail_for_exit(struct run *run, struct exit_status status)
{
    /* A worker's exit code is not the task's. */
    run_fail(run,
             status.reason == PB_REASON(NONE) || status.reason == PB_REASON(EXIT_CODE)
                 ? PB_REASON(ERROR)
                 : status.reason,
             "the worker of '%s' %s before it responded", run->function->name, status.text);
    run->outcome.signal = status.signal;
}

static void fail_to_start(struct worker_pool *workers, struct run *run, struct launch_report report)
{
    backoff_record_failure(&workers->backoff, run,
                           launch_get_next(&workers->launch, LAUNCH_ARGUMENT, nullptr),
                           exit_status_from_report(&report, &workers->launch).text);
}

/* Runs the task on `worker`, then caches or frees the worker. Returns false if the task needs
 * another worker, because this one was reused and exited without reading the request. */
static bool run_exchange(struct worker_pool *workers, struct worker *worker, bool is_new,
                         struct run *run)
{
    struct worker_exchange exchange = {.worker = worker,
                                       .response.run = run,
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .bytes_before_stop = UINT64_MAX};
    queue_message(&exchange, run->function->name, run->input);

    struct resource_monitor *monitor = workers->supervisors->monitor;
    if (!resource_monitor_begin_task(monitor, &worker->supervisor->watch,
                                     run->options ? run->options->memory_bytes : 0) &&
        !is_new) {
        stop_worker(worker, nullptr);
        free_worker(worker);
        return false;
    }
    fp_cancel_hook hook;
    fp_token_on_cancel(run->token, &hook, stop_exchange, &exchange);
    exchange_messages(&exchange);
    fp_token_remove_hook(run->token, &hook);
    capture_drain(&worker->log_capture, worker->supervisor, run->output);

    run->outcome.finished_before_stop = exchange.state == RESPONSE_COMPLETE &&
                                        exchange.received_bytes <= exchange.bytes_before_stop;
    bool is_stopped = atomic_load(&worker->supervisor->is_stopped);
    if (exchange.state == RESPONSE_COMPLETE && is_new)
        backoff_reset(&workers->backoff);
    if (exchange.state == RESPONSE_COMPLETE && !is_stopped && !is_sending(&exchange)) {
        resource_monitor_end_task(monitor, &worker->supervisor->watch);
        if (workers->is_exclusive && !exchange.response.is_released)
            idle_process_cache_reserve(&workers->idle, &worker->item, run->connection_id,
                                       run->token);
        else
            idle_process_cache_put(&workers->idle, &worker->item);
        return true;
    }
    struct launch_report report = stop_worker(worker, run->output);
    bool has_started =
        is_stopped || !is_request_unread(&exchange) || (is_new && report.usage.violation);
    free_worker(worker);
    if (exchange.state != RESPONSE_PARTIAL)
        return true;
    if (has_started)
        fail_for_exit(run, exit_status_from_report(&report, &workers->launch));
    else if (is_new)
        fail_to_start(workers, run, report);
    return has_started || is_new;
}

static void run_on_worker(struct function_runner *runner, struct run *run)
{
    struct worker_pool *workers = (struct worker_pool *)runner;
    struct worker *worker;
    while ((worker = take_idle_worker(workers, workers->is_exclusive ? run->connection_id : 0)))
        if (run_exchange(workers, worker, false, run))
            return;
    if (backoff_reject_run(&workers->backoff, run))
        return;
    worker = start_worker(workers);
    if (worker)
        run_exchange(workers, worker, true, run);
    else
        fail_to_start(workers, run,
                      (struct launch_report){LAUNCH_SPAWN_FAILED, .error_number = errno});
}

static void free_worker_pool(struct function_runner *runner)
{
    launch_fini(&((struct worker_pool *)runner)->launch);
    free(runner);
}

struct function_runner *worker_pool_new(struct supervisor_pool *supervisors, struct launch *launch)
{
    struct worker_pool *workers = launch->is_incomplete ? nullptr : malloc(sizeof *workers);
    if (!workers) {
        launch_fini(launch);
        return nullptr;
    }
    *workers = (struct worker_pool){
        .runner = {run_on_worker, free_worker_pool, nullptr},
        .supervisors = supervisors,
        .launch = *launch,
        .backoff = BACKOFF_INIT,
    };
    idle_process_cache_init(&workers->idle, supervisors->reaper, terminate_workers);
    return &workers->runner;
}

struct function_runner *worker_pool_new_exclusive(struct supervisor_pool *supervisors,
                                                  struct launch *launch)
{
    struct function_runner *runner = worker_pool_new(supervisors, launch);
    if (runner)
        ((struct worker_pool *)runner)->is_exclusive = true;
    return runner;
}
