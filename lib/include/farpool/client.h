/* The client of one or more farpool servers. A remote task's future is an ordinary fp_future.
 *
 * Unless its comment says otherwise, a function is thread-safe, borrows its arguments only for the
 * call, and blocks until the server has replied. That includes waiting for a reconnection, up to
 * the client's reconnect limit. As in executor.h, the thread's token interrupts the wait.
 *
 * A remote future's callbacks run on the client's I/O threads. They may start and cancel tasks, and
 * must not block: a blocking function of this header fails there with FP_EDEADLOCK. A client does
 * not survive fork(). */
#ifndef FARPOOL_CLIENT_H
#define FARPOOL_CLIENT_H

#include <farpool/executor.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Connecting */

typedef struct fp_client fp_client;

/* Zero or NULL means the environment variable, or else the default. "" is FP_EINVAL. */
typedef struct fp_client_options {
    const char *servers;      /* FARPOOL_SERVER: comma-separated addresses; the local socket */
    const char *token;        /* FARPOOL_TOKEN; needed for tcp:// */
    const char *token_file;   /* FARPOOL_TOKEN_FILE */
    fp_nanos reconnect;       /* FARPOOL_RECONNECT: how long calls wait for a lost server; 60 s.
                                 Negative: they do not wait */
    fp_nanos heartbeat;       /* FARPOOL_HEARTBEAT: disconnect after 3 silent periods; 5 s.
                                 Negative: none */
    fp_nanos connect_timeout; /* FARPOOL_CONNECT_TIMEOUT: for each attempt; 5 s */
} fp_client_options;

/* Connects, and fails immediately if no server responds. `options` may be NULL. */
FP_API FP_MUST_CHECK fp_status fp_client_open(const fp_client_options *options, fp_client **client,
                                              fp_error *error);

/* Disconnects. Unsettled futures, blocked calls and later calls fail with FP_ESHUTDOWN. Submitted
 * tasks continue; invoked ones are cancelled by the server. Waits up to 2 s to deliver cancels and
 * acknowledgements. Idempotent. Must not be called from a callback. */
FP_API void fp_client_close(fp_client *client);

/* Closes the client and frees it. Nothing may be using it, its readers or its writers. Futures stay
 * valid until released. Accepts NULL. */
FP_API void fp_client_free(fp_client *client);

/* Tasks and results */

#define FP_HANDLE_SIZE 40 /* with the NUL */

/* From FP_TASK_SUCCEEDED on, a state is final. */
typedef enum fp_task_state {
    FP_TASK_UNKNOWN,
    FP_TASK_SCHEDULED,
    FP_TASK_QUEUED,
    FP_TASK_RUNNING,
    FP_TASK_CANCELLING,
    FP_TASK_SUCCEEDED,
    FP_TASK_FAILED,
    FP_TASK_CANCELLED,
    FP_TASK_TIMED_OUT,
    FP_TASK_LOST
} fp_task_state;

/* Why a task did not succeed. */
typedef enum fp_task_reason {
    FP_TASK_REASON_NONE,
    FP_TASK_REASON_REQUESTED,
    FP_TASK_REASON_DISCARDED,
    FP_TASK_REASON_EVICTED,
    FP_TASK_REASON_DRAINED,
    FP_TASK_REASON_DEPENDENCY_FAILED,
    FP_TASK_REASON_INTERRUPTED,
    FP_TASK_REASON_ERROR,
    FP_TASK_REASON_EXIT_CODE,
    FP_TASK_REASON_SIGNAL,
    FP_TASK_REASON_TIMEOUT,
    FP_TASK_REASON_SERVER_STOPPED,
    FP_TASK_REASON_OUT_OF_MEMORY
} fp_task_reason;

/* Static strings, such as "timed_out". These do not block. */
FP_API const char *fp_task_state_name(fp_task_state state);
FP_API const char *fp_task_reason_name(fp_task_reason reason);

/* What the future of a submitted task waits for. */
typedef enum fp_want {
    FP_WANT_RESULT,       /* its final state and all its output, in memory */
    FP_WANT_SMALL_RESULT, /* the same, but large output is left for an fp_reader */
    FP_WANT_STATE,        /* its final state, without output */
    FP_WANT_HANDLE        /* only its acceptance: the future succeeds with the handle */
} fp_want;

/* Zero-initialize, and set `function` or `argv`. Lists end with NULL. An empty but non-NULL `pool`,
 * `cwd` or `key` is FP_EINVAL. */
typedef struct fp_task {
    const char *function;
    const char *const *argv; /* a command, run with no shell; admin only */
    fp_bytes input;          /* the function's input, or the command's stdin */
    const char *pool;
    const char *label;
    const char *cwd;          /* working directory; over ipc://, relative to this process's */
    const char *const *env;   /* NAME=value, for a command */
    const char *const *after; /* handles of tasks that must succeed first */
    fp_nanos timeout;         /* for each attempt */
    fp_nanos delay;
    int32_t priority; /* higher runs first */
    uint32_t retries;
    bool wait_for_room; /* wait at a full pool, whatever its policy, and at the memory limit */

    /* For fp_client_submit only. */
    bool live_stdin;          /* stdin comes from an fp_writer */
    bool continue_on_failure; /* a failed run does not stop a periodic task */
    bool skip_missed;         /* a fixed-rate task skips the runs that it missed */
    fp_want want;
    fp_bytes key; /* a task with this key is accepted once; later submits get the same handle */
    fp_nanos fixed_rate;
    fp_nanos fixed_delay;
} fp_task;

/* A task's state or outcome. Strings are never NULL. Times are microseconds since 1970, and
 * 0 before the event. An invoked task has no handle, attempts or times. In a future's result, the
 * output and the log are NUL-terminated. */
typedef struct fp_result {
    fp_task_state state;
    fp_task_reason reason;
    const char *message; /* human-readable form of `reason` */
    const char *handle;
    fp_bytes output;        /* the function's result, or the command's stdout */
    fp_bytes log;           /* what the function logged, or the command's stderr */
    uint64_t omitted_bytes; /* if not 0, output and log were omitted */
    int32_t exit_code;
    int32_t signal;
    uint32_t attempts;
    int64_t submitted_us;
    int64_t started_us;
    int64_t finished_us;
} fp_result;

/* These three return a future without waiting for the server, and the caller releases it. They
 * block only while megabytes are unsent, and never in a callback. They fail, with no future,
 * for a malformed or oversize task or a closed client; the future reports every other error.
 *
 * However it settles, the future's value is a const fp_result *, valid as long as the future.
 * A task that failed, timed out or was lost gives FP_EFAILED. Any other error, such as FP_EFULL or
 * FP_EUNAVAILABLE, has the state FP_TASK_UNKNOWN and its cause in `message`.
 *
 * fp_future_cancel asks the server to stop the task, and its `true` means only that it asked. The
 * future settles when the task has reached a final state, which may be any. */

/* Runs a task with no handle or disk I/O. After a disconnection, the server cancels it and the
 * future fails with FP_EUNAVAILABLE. */
FP_API FP_MUST_CHECK fp_status fp_client_invoke(fp_client *client, const fp_task *task,
                                                fp_future **future, fp_error *error);

/* Submits a durable task, which outlives this client and its connections. */
FP_API FP_MUST_CHECK fp_status fp_client_submit(fp_client *client, const fp_task *task,
                                                fp_future **future, fp_error *error);

/* FP_SANDBOX_DEFAULT is the function's own sandbox, or none for a command. */
typedef enum fp_sandbox {
    FP_SANDBOX_DEFAULT,
    FP_SANDBOX_STANDARD,
    FP_SANDBOX_STRICT
} fp_sandbox;

/* Restrictions on a task's processes. They can only tighten those of its function. */
typedef struct fp_task_limits {
    uint64_t memory_bytes; /* for all of the processes together; 0: the function's, or none */
    fp_sandbox sandbox;
} fp_task_limits;

/* fp_client_invoke and fp_client_submit with `limits`, which may be NULL. They fail with FP_ESTATE
 * if a server is too old to enforce them. */
FP_API FP_MUST_CHECK fp_status fp_client_invoke_limited(fp_client *client, const fp_task *task,
                                                        const fp_task_limits *limits,
                                                        fp_future **future, fp_error *error);
FP_API FP_MUST_CHECK fp_status fp_client_submit_limited(fp_client *client, const fp_task *task,
                                                        const fp_task_limits *limits,
                                                        fp_future **future, fp_error *error);

/* The future of a task that any client submitted. `want` is not FP_WANT_HANDLE. */
FP_API FP_MUST_CHECK fp_status fp_client_attach(fp_client *client, const char *handle, fp_want want,
                                                fp_future **future, fp_error *error);

/* Waits until a submitted task is on the server's disk, and copies its handle. Fails with the
 * future's own error if it never was, with FP_ETIMEDOUT, or with FP_EINVAL for another kind of
 * future. A timeout of 0 does not block. */
FP_API FP_MUST_CHECK fp_status fp_remote_handle(fp_future *future, fp_nanos timeout,
                                                char handle[FP_HANDLE_SIZE], fp_error *error);

/* The value of a remote future. NULL if it is unsettled or not remote. Does not block. */
FP_API const fp_result *fp_remote_result(fp_future *future);

/* A send window tells a producer how many of its tasks to keep unfinished: enough to use the pool's
 * threads up to `max` on every server and to hide network latency, and no more. */

typedef struct fp_window fp_window;

typedef struct fp_window_options {
    const char *pool;       /* NULL: the default pool */
    size_t max_concurrency; /* if not 0 and below the thread count, the window's fixed size */
    bool minimal_prefetch;  /* for long tasks, queue one in total instead of one for each thread */
} fp_window_options;

/* Queries the servers, and fails if none has the pool. `options` may be NULL. */
FP_API FP_MUST_CHECK fp_status fp_window_open(fp_client *client, const fp_window_options *options,
                                              fp_window **window, fp_error *error);

/* Records the tasks finished since the previous call, which may be 0, and the size of their
 * results. Returns the window size, at least 1. Does not block, and may be called in a callback.
 * Every few seconds it queries the servers asynchronously, to follow changes of pool size. */
FP_API size_t fp_window_update(fp_window *window, size_t finished_count, size_t result_bytes);

/* The number of threads that the pool can use, summed over the servers. Does not block. */
FP_API size_t fp_window_get_thread_count(fp_window *window);

/* Must precede fp_client_free. Does not block. Accepts NULL. */
FP_API void fp_window_free(fp_window *window);

/* Tasks by handle. An unknown handle is FP_ENOTFOUND and a forgotten one FP_EEXPIRED. */

typedef struct fp_task_info {
    fp_result result; /* with the current state, and no output */
    const char *pool; /* these four are empty except from poll and list */
    const char *function;
    const char *label;
    const char *owner;
    const char *const *argv; /* ends with NULL; truncated to the first kilobyte */
    int64_t due_us;
    uint64_t runs; /* finished runs of a periodic task */
    uint64_t failures;
    double progress; /* 0 to 1 */
} fp_task_info;

/* Visitors run on the calling thread, may block, and borrow their arguments until they return.
 */
typedef void fp_task_visitor(const fp_task_info *info, void *arg);

FP_API FP_MUST_CHECK fp_status fp_client_poll(fp_client *client, const char *handle,
                                              fp_task_visitor *visit, void *arg, fp_error *error);

/* Requests cancellation and returns the resulting state: FP_TASK_CANCELLING or a final one.
 * `state` may be NULL. */
FP_API FP_MUST_CHECK fp_status fp_client_cancel(fp_client *client, const char *handle,
                                                bool interrupt, fp_task_state *state,
                                                fp_error *error);

/* Waits for the first of the tasks to finish, on any server, and returns its index. Fails with
 * FP_ETIMEDOUT; a timeout of 0 still queries the servers. */
FP_API FP_MUST_CHECK fp_status fp_client_await_any(fp_client *client, const char *const *handles,
                                                   size_t count, fp_nanos timeout, size_t *index,
                                                   fp_error *error);

/* Deletes a finished task, with its output and key. */
FP_API FP_MUST_CHECK fp_status fp_client_forget(fp_client *client, const char *handle,
                                                fp_error *error);

/* Live output and input. One thread at a time may use a reader or a writer. Opening and freeing do
 * not block. */

typedef struct fp_reader fp_reader;

typedef struct fp_chunk {
    fp_bytes output;
    fp_bytes log;
    bool restarted;         /* these bytes begin a new attempt or periodic run */
    bool last;              /* there are no more chunks */
    const fp_result *ended; /* in the last chunk, if the task has finished; without output */
} fp_chunk;

/* Reads a task's output from its start: until it finishes if `follow`, or else the output so far.
 * A disconnection causes no gap or duplicate. At most one chunk is prefetched. */
FP_API FP_MUST_CHECK fp_status fp_reader_open(fp_client *client, const char *handle, bool follow,
                                              fp_reader **reader, fp_error *error);

/* The chunk is valid until the next call. After a failure, such as FP_ETIMEDOUT, the next call
 * resumes at the same offset. */
FP_API FP_MUST_CHECK fp_status fp_reader_next(fp_reader *reader, fp_nanos timeout, fp_chunk *chunk,
                                              fp_error *error);
FP_API void fp_reader_free(fp_reader *reader);

/* Passes each chunk to `visit` until the task finishes or `visit` returns false. */
FP_API FP_MUST_CHECK fp_status fp_client_follow(fp_client *client, const char *handle,
                                                bool (*visit)(const fp_chunk *chunk, void *arg),
                                                void *arg, fp_error *error);

/* The same for the output so far, without waiting for the task. */
FP_API FP_MUST_CHECK fp_status fp_client_read_output(fp_client *client, const char *handle,
                                                     bool (*visit)(const fp_chunk *chunk,
                                                                   void *arg),
                                                     void *arg, fp_error *error);

/* Closes the read end of a running command's stdout, as the next process in a pipeline does when it
 * exits: the command's next write raises SIGPIPE. FP_ESTATE if the task is not running. Servers of
 * version 0.1.0 do not close it. */
FP_API FP_MUST_CHECK fp_status fp_client_close_stdout(fp_client *client, const char *handle,
                                                      fp_error *error);

typedef struct fp_writer fp_writer;

/* Writes to the stdin of a command submitted with `live_stdin`. A task accepts only one writer. */
FP_API FP_MUST_CHECK fp_status fp_writer_open(fp_client *client, const char *handle,
                                              fp_writer **writer, fp_error *error);

/* Copies and sends `data`, blocking while a few megabytes are unacknowledged. FP_ESTATE means that
 * the command's stdin is closed. `written`, which may be NULL, is the offset to resume from after
 * FP_ETIMEDOUT; any other failure is final. */
FP_API FP_MUST_CHECK fp_status fp_writer_write(fp_writer *writer, fp_bytes data, fp_nanos timeout,
                                               size_t *written, fp_error *error);

/* Closes the command's stdin and waits until all data is in its pipe. May be repeated after
 * FP_ETIMEDOUT. */
FP_API FP_MUST_CHECK fp_status fp_writer_end(fp_writer *writer, fp_nanos timeout, fp_error *error);

/* Discards unsent data. Stdin stays open unless fp_writer_end was called. */
FP_API void fp_writer_free(fp_writer *writer);

/* Every server. These act on all the servers that can be reached now. If any fails or cannot be
 * reached, they finish with the others and then return an error that names it. A NULL `pool` means
 * every pool, or the whole server; an empty one is FP_EINVAL. */

typedef enum fp_role {
    FP_ROLE_VIEWER = 1,
    FP_ROLE_CALLER,
    FP_ROLE_ADMIN
} fp_role;

typedef struct fp_server_info {
    const char *server; /* its address */
    const char *version;
    const char *store_id;
    const char *token_name; /* the name under which this client authenticated */
    fp_role role;
    bool accepting;
    uint32_t threads; /* the default pool's `width` */
    uint64_t load;    /* tasks queued or running */
    uint64_t max_payload;
} fp_server_info;

FP_API FP_MUST_CHECK fp_status fp_client_ping(fp_client *client,
                                              void (*visit)(const fp_server_info *info, void *arg),
                                              void *arg, fp_error *error);

/* Oldest first on each server. FP_TASK_UNKNOWN means any state. */
FP_API FP_MUST_CHECK fp_status fp_client_list(fp_client *client, fp_task_state state,
                                              const char *pool, fp_task_visitor *visit, void *arg,
                                              fp_error *error);

typedef struct fp_function_info {
    const char *server;
    const char *name;
    const char *kind; /* builtin, plugin, command or worker */
    const char *description;
    bool idempotent;
} fp_function_info;

FP_API FP_MUST_CHECK fp_status fp_client_functions(fp_client *client,
                                                   void (*visit)(const fp_function_info *info,
                                                                 void *arg),
                                                   void *arg, fp_error *error);

typedef struct fp_pool_report {
    const char *server;
    const char *name;
    const char *state; /* running, shutdown, stop, tidying or terminated */
    const char *preset;
    const char *reject;
    uint32_t core;
    uint32_t max;
    uint32_t width; /* tasks that it runs concurrently before any is queued */
    int64_t queue;  /* capacity; 0 is hand-off, -1 unbounded */
    fp_nanos keep_alive;
    uint32_t threads;
    uint32_t active;
    uint32_t largest;
    uint64_t queued;
    uint64_t scheduled;
    uint64_t completed;
    uint64_t failed;
    uint64_t cancelled;
    uint64_t rejected;
} fp_pool_report;

FP_API FP_MUST_CHECK fp_status fp_client_stats(fp_client *client, const char *pool,
                                               void (*visit)(const fp_pool_report *report,
                                                             void *arg),
                                               void *arg, fp_error *error);

/* `settings` is NULL, or alternating names and values and then NULL, named as the flags of
 * `farpool pool`: {"threads", "4", "queue", "unbounded", NULL}. */
FP_API FP_MUST_CHECK fp_status fp_client_create_pool(fp_client *client, const char *pool,
                                                     const char *const *settings, fp_error *error);
FP_API FP_MUST_CHECK fp_status fp_client_update_pool(fp_client *client, const char *pool,
                                                     const char *const *settings, fp_error *error);

/* Refuses new tasks and lets accepted ones finish. Does not wait for them. */
FP_API FP_MUST_CHECK fp_status fp_client_shutdown(fp_client *client, const char *pool,
                                                  fp_error *error);

/* Also interrupts running tasks, and passes the handles of queued ones, in order, to `drained`,
 * which may be NULL. */
FP_API FP_MUST_CHECK fp_status fp_client_shutdown_now(fp_client *client, const char *pool,
                                                      void (*drained)(const char *handle,
                                                                      void *arg),
                                                      void *arg, fp_error *error);

/* Fails with FP_ETIMEDOUT. A server that has exited after its shutdown counts as terminated. */
FP_API FP_MUST_CHECK fp_status fp_client_await_termination(fp_client *client, const char *pool,
                                                           fp_nanos timeout, fp_error *error);

#define FP_TOKEN_SIZE 96 /* with the NUL */

/* Generates a token and registers its public key on every server or on none: all of them must be
 * reachable and share one key. A failure leaves `token` empty, unless some server accepted it and
 * then could not revoke it. */
FP_API FP_MUST_CHECK fp_status fp_client_create_token(fp_client *client, const char *name,
                                                      fp_role role, char token[FP_TOKEN_SIZE],
                                                      fp_error *error);

/* `quotas` is NULL, or alternating names and values and then NULL, named as the flags of
 * `farpool token set`: {"max-running", "2", "expires", "30d", NULL}. FP_ESTATE, with no token
 * created, if a server does not enforce quotas. */
FP_API FP_MUST_CHECK fp_status fp_client_create_token_with_quotas(fp_client *client,
                                                                  const char *name, fp_role role,
                                                                  const char *const *quotas,
                                                                  char token[FP_TOKEN_SIZE],
                                                                  fp_error *error);

/* Changes the given quotas on every server, also for open connections. */
FP_API FP_MUST_CHECK fp_status fp_client_update_token(fp_client *client, const char *name,
                                                      const char *const *quotas, fp_error *error);

typedef struct fp_token_info {
    const char *server;
    const char *name;
    fp_role role;
} fp_token_info;

FP_API FP_MUST_CHECK fp_status fp_client_tokens(fp_client *client,
                                                void (*visit)(const fp_token_info *info, void *arg),
                                                void *arg, fp_error *error);

FP_API FP_MUST_CHECK fp_status fp_client_revoke_token(fp_client *client, const char *name,
                                                      fp_error *error);

/* Also cancels the token's unfinished tasks, even if it was revoked earlier. */
FP_API FP_MUST_CHECK fp_status fp_client_revoke_token_and_cancel(fp_client *client,
                                                                 const char *name, fp_error *error);

/* Detailed reports. The library allocates each fp_*_details, and a later version may append members
 * to it. */

/* The smallest --max-payload of the servers, in bytes. Does not block. */
FP_API uint64_t fp_client_get_max_payload(fp_client *client);

/* Blocks until any server responds, or the reconnect limit expires (FP_EUNAVAILABLE). */
FP_API FP_MUST_CHECK fp_status fp_client_wait_for_server(fp_client *client, fp_error *error);

typedef struct fp_server_details {
    fp_server_info info;
    fp_bytes public_key;
} fp_server_details;

/* fp_client_ping, with details. */
FP_API FP_MUST_CHECK fp_status fp_client_list_servers(
    fp_client *client, void (*visit)(const fp_server_details *details, void *arg), void *arg,
    fp_error *error);

#define FP_UNLIMITED INT64_MAX

typedef struct fp_token_details {
    fp_token_info info;
    fp_bytes public_key;
    /* Its quotas. A list has names separated by commas, and allows all if it is empty. A number may
     * be FP_UNLIMITED. */
    const char *pools;
    const char *functions;
    int64_t max_running;
    int64_t max_queued;
    int64_t max_store;
    int64_t max_priority;
    int64_t expires_us; /* since the Unix epoch */
    /* Its current use of max_running, max_queued and max_store. */
    uint64_t running;
    uint64_t queued;
    uint64_t store_bytes;
} fp_token_details;

/* fp_client_tokens, with details. */
FP_API FP_MUST_CHECK fp_status fp_client_list_tokens(fp_client *client,
                                                     void (*visit)(const fp_token_details *details,
                                                                   void *arg),
                                                     void *arg, fp_error *error);

typedef struct fp_task_details {
    fp_task_info info;
    const char *server; /* its address; empty unless from fp_client_list_tasks */
    uint64_t cpu_us;    /* these two are of a command's latest finished attempt, and otherwise 0 */
    uint64_t peak_memory_bytes;
} fp_task_details;

/* fp_client_list, with details. `states` has the bit 1 << STATE for each state to list; 0 selects
 * every state. */
FP_API FP_MUST_CHECK fp_status fp_client_list_tasks(
    fp_client *client, uint32_t states, const char *pool,
    void (*visit)(const fp_task_details *details, void *arg), void *arg, fp_error *error);

/* counts[i] is the number of durations below 2^i microseconds that no earlier bucket counts. */
typedef struct fp_duration_histogram {
    const uint64_t *counts;
    size_t bucket_count;
    uint64_t sum_us;
} fp_duration_histogram;

typedef struct fp_pool_details {
    fp_pool_report report;
    bool core_timeout;
    bool grow_first;
    uint64_t steals;
    fp_duration_histogram wait; /* time in the queue */
    fp_duration_histogram run;
    const fp_task_details *const *running;
    size_t running_count;
} fp_pool_details;

/* The pools of one server. */
typedef struct fp_server_pools {
    const char *server;
    fp_error error; /* unless its status is FP_OK, `pool_count` is 0 */
    const fp_pool_details *const *pools;
    size_t pool_count;
} fp_server_pools;

/* Receives one element for each server, including the servers that failed. */
typedef void fp_pools_visitor(const fp_server_pools *servers, size_t server_count, void *arg);

/* fp_client_stats, with details. A server that does not respond within `timeout` has the error
 * FP_ETIMEDOUT. `visit` is called once, unless no request could be sent. */
FP_API FP_MUST_CHECK fp_status fp_client_list_pools(fp_client *client, const char *pool,
                                                    fp_nanos timeout, fp_pools_visitor *visit,
                                                    void *arg, fp_error *error);

/* fp_client_create_pool if `create`, or else fp_client_update_pool. `visit`, which may be NULL,
 * receives the resulting pool. */
FP_API FP_MUST_CHECK fp_status fp_client_configure_pool(fp_client *client, const char *pool,
                                                        bool create, const char *const *settings,
                                                        fp_pools_visitor *visit, void *arg,
                                                        fp_error *error);

/* A pipeline applies one operation to many handles, with a bounded number of requests in flight,
 * and yields the responses in order. One thread at a time may use it. */

typedef struct fp_pipeline fp_pipeline;

typedef enum fp_pipeline_operation {
    FP_PIPELINE_POLL,
    FP_PIPELINE_POLL_OUTPUT, /* with small output: for a periodic task, that of its latest run */
    FP_PIPELINE_AWAIT,       /* with output as for FP_WANT_SMALL_RESULT */
    FP_PIPELINE_CANCEL,
    FP_PIPELINE_CANCEL_NO_INTERRUPT,
    FP_PIPELINE_FORGET
} fp_pipeline_operation;

/* Borrows `handles` until fp_pipeline_free. `timeout` applies to FP_PIPELINE_AWAIT, for all handles
 * together; a task that has finished is reported even if it is 0. Does not block. */
FP_API FP_MUST_CHECK fp_status fp_pipeline_open(fp_client *client, fp_pipeline_operation operation,
                                                const char *const *handles, size_t count,
                                                fp_nanos timeout, fp_pipeline **pipeline,
                                                fp_error *error);

/* Whether the next response has arrived, so that fp_pipeline_next will not block. */
FP_API bool fp_pipeline_is_ready(fp_pipeline *pipeline);

/* Waits for the response for the next handle. A failure concerns only that handle, which is
 * consumed too; after the last handle it is FP_ESTATE. `*details` is valid until the next call, and
 * is NULL for FP_PIPELINE_FORGET. */
FP_API FP_MUST_CHECK fp_status fp_pipeline_next(fp_pipeline *pipeline,
                                                const fp_task_details **details, fp_error *error);

/* Abandons the requests in flight, which the servers may still execute. Accepts NULL. */
FP_API void fp_pipeline_free(fp_pipeline *pipeline);

#ifdef __cplusplus
}
#endif

#endif
