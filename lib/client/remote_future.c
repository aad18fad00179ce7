/* The future of a remote task. One call is reused for each stage:
 *
 * Invoke, or else Submit, Await and any number of ReadOutput. Attaching starts at Await, and any
 * stage may be the last.
 *
 * The current stage holds a reference to the future and has exclusive access to the struct. Other
 * threads access only the atomics, and the fields that `submit_state` has published. */
#include "client/call_control.h"
#include "client/result.h"
#include "client/task_message.h"
#include "text/quantity.h"
#include "transport/frame.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Small packed calls, and later the result, are stored inside the future's allocation. */
constexpr size_t MIN_INLINE_SIZE = 64;
constexpr size_t MAX_INLINE_SIZE = 512;
constexpr size_t READ_CALL_SIZE = 128;

enum submit_state : uint8_t {
    SUBMIT_PENDING,
    SUBMIT_ACCEPTED, /* `handle` is set */
    SUBMIT_FAILED,   /* `settled_status` and `result.message` are set */
    SUBMIT_NOT_USED,
};

enum cancel_flags : uint8_t {
    CANCEL_REQUESTED = 1,
    CANCEL_INTERRUPT = 2,
};

/* Output that was too large to be included in the result. */
struct output_fetch {
    struct buffer output, log;
    uint64_t generation;
    uint8_t packed[READ_CALL_SIZE];
};

struct remote_task {
    struct client_call call;
    fp_client *client;
    fp_future *future;
    fp_result result;
    _Atomic(fp_future *) acceptance; /* created by the first fp_remote_handle that waits */
    _Atomic enum submit_state submit_state;
    atomic_uchar cancel_flags;
    uint8_t want;
    uint8_t settled_status;
    uint32_t inline_size;
    struct output_fetch *fetch;
    void *heap_storage; /* used instead of `inline_storage` */
    size_t heap_size;
    char handle[FP_HANDLE_SIZE];
    alignas(struct key_search) uint8_t inline_storage[];
};

static_assert(FP_HANDLE_SIZE == HANDLE_TEXT_SIZE);

static struct remote_task *get_remote_task(struct client_call *call)
{
    return CONTAINER_OF(call, struct remote_task, call);
}

/* Returns `size` bytes, or nullptr. Invalidates the storage that it returned before. */
static void *reserve_storage(struct remote_task *remote, size_t size)
{
    if (remote->heap_storage && size <= remote->heap_size && size > remote->heap_size / 2)
        return remote->heap_storage;
    free(remote->heap_storage);
    remote->heap_storage = size > remote->inline_size ? malloc(size) : nullptr;
    remote->heap_size = size;
    return size > remote->inline_size ? remote->heap_storage : remote->inline_storage;
}

/* Settling */

static void publish_submit_state(struct remote_task *remote, enum submit_state submit_state)
{
    remote->submit_state = submit_state;
    fp_future *acceptance = remote->acceptance;
    if (acceptance)
        fp_promise_succeed(acceptance, nullptr);
}

static fp_reason convert_cancel_reason(fp_task_reason reason)
{
    switch (reason) {
    case FP_TASK_REASON_DISCARDED:
        return FP_REASON_DISCARDED;
    case FP_TASK_REASON_EVICTED:
        return FP_REASON_EVICTED;
    case FP_TASK_REASON_DRAINED:
        return FP_REASON_DRAINED;
    case FP_TASK_REASON_DEPENDENCY_FAILED:
        return FP_REASON_DEPENDENCY;
    case FP_TASK_REASON_INTERRUPTED:
        return FP_REASON_SHUTDOWN;
    default:
        return FP_REASON_REQUESTED;
    }
}

static void settle_future(struct remote_task *remote, fp_status status)
{
    fp_future *future = remote->future;
    remote->result.handle = remote->handle;
    remote->settled_status = (uint8_t)status;
    if (remote->submit_state == SUBMIT_PENDING)
        publish_submit_state(remote, SUBMIT_FAILED);
    if (status == FP_OK)
        fp_promise_succeed(future, &remote->result);
    else if (status == FP_ECANCELLED)
        fp_promise_cancelled(future, convert_cancel_reason(remote->result.reason), &remote->result);
    else
        fp_promise_fail(future, status, &remote->result);
    fp_promise_mark_stopped(future);
    fp_future_release(future);
}

static const void *copy_string(uint8_t **storage, const void *data, size_t len)
{
    if (len == 0)
        return "";
    uint8_t *text = memcpy(*storage, data, len);
    text[len] = '\0';
    *storage += len + 1;
    return text;
}

/* Copies `result` and the strings that it borrows. */
static bool store_result(struct remote_task *remote, const fp_result *result)
{
    size_t message_len = strlen(result->message);
    uint8_t *storage =
        reserve_storage(remote, result->output.len + result->log.len + message_len + 3);
    if (!storage)
        return false;
    remote->result = *result;
    remote->result.output.data = copy_string(&storage, result->output.data, result->output.len);
    remote->result.log.data = copy_string(&storage, result->log.data, result->log.len);
    remote->result.message = copy_string(&storage, result->message, message_len);
    return true;
}

static void settle_with_error(struct remote_task *remote, const fp_error *cause)
{
    fp_error error = *cause;
    if (remote->submit_state == SUBMIT_ACCEPTED)
        error_append_handle(&error, remote->handle);
    fp_result result = {.message = error.message};
    if (error.status == FP_ECANCELLED)
        result = (fp_result){.state = FP_TASK_CANCELLED,
                             .reason = FP_TASK_REASON_REQUESTED,
                             .message = "cancelled before it started"};
    if (!store_result(remote, &result))
        remote->result =
            (fp_result){.message = fp_status_text(error.status), .output.data = "", .log.data = ""};
    settle_future(remote, error.status);
}

static void settle_with_status(struct remote_task *remote, fp_status status, const char *message)
{
    fp_error error;
    fp_error_set(&error, status, "%s", message);
    settle_with_error(remote, &error);
}

static void settle_with_final_state(struct remote_task *remote)
{
    fp_task_state state = remote->result.state;
    settle_future(remote, state == FP_TASK_SUCCEEDED   ? FP_OK
                          : state == FP_TASK_CANCELLED ? FP_ECANCELLED
                                                       : FP_EFAILED);
}

/* The stages, in reverse order */

static void start_next_stage(struct remote_task *remote, const pb_call *message,
                             call_callback *on_complete)
{
    struct envelope_layout layout = envelope_measure(&message->base);
    /* While output is fetched, the future's own storage holds the result. */
    void *storage = remote->fetch ? remote->fetch->packed : reserve_storage(remote, layout.size);
    if (!storage) {
        settle_with_status(remote, FP_ENOMEM, "out of memory");
        return;
    }
    call_prepare(&remote->call, message, &layout, storage);
    remote->call.on_complete = on_complete;
    fp_error error;
    if (client_start_call(remote->client, &remote->call, FLUSH_BATCHED, &error) != FP_OK)
        settle_with_error(remote, &error);
}

static void read_next_chunk(struct remote_task *remote);

static bool append_with_nul(struct buffer *buffer, ProtobufCBinaryData bytes)
{
    if (!buffer_append(buffer, bytes.data, bytes.len) || !buffer_reserve(buffer, 1))
        return false;
    buffer->data[buffer->len] = '\0';
    return true;
}

static void on_read_complete(struct client_call *call, const pb_reply *reply, const fp_error *error)
{
    struct remote_task *remote = get_remote_task(call);
    struct output_fetch *fetch = remote->fetch;
    if (!reply) {
        settle_with_error(remote, error);
        return;
    }
    const pb_output_chunk *chunk = reply->chunk;
    if (chunk->generation != fetch->generation)
        fetch->output.len = fetch->log.len = 0;
    fetch->generation = chunk->generation;
    if (!append_with_nul(&fetch->output, chunk->output) ||
        !append_with_nul(&fetch->log, chunk->log)) {
        settle_with_status(remote, FP_ENOMEM, "out of memory for the output: use an fp_reader");
    } else if (chunk->more && !chunk->ended) {
        read_next_chunk(remote);
    } else {
        remote->result.output = (fp_bytes){fetch->output.data, fetch->output.len};
        remote->result.log = (fp_bytes){fetch->log.data, fetch->log.len};
        remote->result.omitted_bytes = 0;
        settle_with_final_state(remote);
    }
}

static void read_next_chunk(struct remote_task *remote)
{
    pb_read_output_request read = PB(READ_OUTPUT_REQUEST__INIT);
    read.handle = remote->handle;
    read.generation = remote->fetch->generation;
    read.output_offset = remote->fetch->output.len;
    read.log_offset = remote->fetch->log.len;
    pb_call message = PB(CALL__INIT);
    message.id = client_new_call_id(remote->client);
    message.method_case = PB(CALL__METHOD_READ_OUTPUT);
    message.read_output = &read;
    start_next_stage(remote, &message, on_read_complete);
}

static void handle_final_result(struct remote_task *remote, const fp_result *result)
{
    bool needs_fetch = result->omitted_bytes && remote->want == FP_WANT_RESULT && remote->handle[0];
    if (!pb_state_is_final((pb_state)result->state))
        settle_with_status(remote, FP_EPROTOCOL,
                           "the server sent a result whose state is not final");
    else if (!store_result(remote, result) ||
             (needs_fetch && !(remote->fetch = calloc(1, sizeof *remote->fetch))))
        settle_with_status(remote, FP_ENOMEM, "out of memory");
    else if (needs_fetch)
        read_next_chunk(remote);
    else
        settle_with_final_state(remote);
}

static void on_invoke_complete(struct client_call *call, const pb_reply *reply,
                               const fp_error *error)
{
    if (reply) {
        fp_result result = result_from_message(reply->result);
        handle_final_result(get_remote_task(call), &result);
    } else {
        settle_with_error(get_remote_task(call), error);
    }
}

static void on_await_complete(struct client_call *call, const pb_reply *reply,
                              const fp_error *error)
{
    if (!reply) {
        settle_with_error(get_remote_task(call), error);
    } else if (reply->tasks->n_tasks != 1) {
        settle_with_status(get_remote_task(call), FP_EPROTOCOL,
                           "the reply to Await does not have one task");
    } else {
        fp_result result = result_from_info(reply->tasks->tasks[0]);
        handle_final_result(get_remote_task(call), &result);
    }
}

static void start_await(struct remote_task *remote)
{
    pb_await_request await = PB(AWAIT_REQUEST__INIT);
    await.n_handles = 1;
    await.handles = &(char *){remote->handle};
    await.without_output = remote->want == FP_WANT_STATE;
    pb_call message = PB(CALL__INIT);
    message.id = client_new_call_id(remote->client);
    message.method_case = PB(CALL__METHOD_AWAIT);
    message.await = &await;
    start_next_stage(remote, &message, on_await_complete);
}

static bool cancel_by_handle(struct remote_task *remote)
{
    struct handle handle;
    pb_cancel_request cancel = PB(CANCEL_REQUEST__INIT);
    cancel.handle = remote->handle;
    cancel.no_interrupt = !(remote->cancel_flags & CANCEL_INTERRUPT);
    pb_call message = PB(CALL__INIT);
    message.method_case = PB(CALL__METHOD_CANCEL);
    message.cancel = &cancel;
    return handle_parse(remote->handle, &handle, nullptr) == FP_OK &&
           client_start_detached_call(remote->client, handle.store_id, &message);
}

static void record_handle(struct remote_task *remote, const struct handle *handle)
{
    handle_format(handle->store_id, handle->task_id, remote->handle);
    memcpy(remote->call.store_id, handle->store_id, STORE_ID_SIZE);
    remote->call.search = nullptr;
    publish_submit_state(remote, SUBMIT_ACCEPTED);
}

static void on_submit_complete(struct client_call *call, const pb_reply *reply,
                               const fp_error *error)
{
    struct remote_task *remote = get_remote_task(call);
    struct handle handle;
    if (!reply) {
        settle_with_error(remote, error);
        return;
    }
    if (handle_parse(reply->task->handle, &handle, nullptr) != FP_OK) {
        settle_with_status(remote, FP_EPROTOCOL, "the server sent a malformed handle");
        return;
    }
    record_handle(remote, &handle);
    fp_result result = result_from_info(reply->task);
    bool is_final = pb_state_is_final(reply->task->state);
    if (remote->cancel_flags && !is_final)
        cancel_by_handle(remote);
    if (remote->want != FP_WANT_HANDLE && is_final)
        handle_final_result(remote, &result);
    else if (remote->want != FP_WANT_HANDLE)
        start_await(remote);
    else if (store_result(remote, &result))
        settle_future(remote, FP_OK);
    else
        settle_with_status(remote, FP_ENOMEM, "out of memory");
}

/* The future */

static const fp_promise_ops remote_ops;

/* Whichever of this and on_submit_complete runs second sends the Cancel; a duplicate is
 * harmless. */
static bool cancel_remote_task(fp_future *future, bool interrupt)
{
    struct remote_task *remote = fp_promise_storage(future, &remote_ops);
    remote->cancel_flags |= interrupt ? CANCEL_REQUESTED | CANCEL_INTERRUPT : CANCEL_REQUESTED;
    if (remote->submit_state == SUBMIT_ACCEPTED)
        return cancel_by_handle(remote);
    client_cancel_task(remote->client, &remote->call, interrupt);
    return true;
}

static void destroy_remote_task(fp_future *future)
{
    struct remote_task *remote = fp_promise_storage(future, &remote_ops);
    if (remote->fetch) {
        buffer_fini(&remote->fetch->output);
        buffer_fini(&remote->fetch->log);
        free(remote->fetch);
    }
    free(remote->heap_storage);
    fp_future_release(remote->acceptance);
}

static const fp_promise_ops remote_ops = {.cancel = cancel_remote_task,
                                          .destroy = destroy_remote_task};

static struct remote_task *create_remote_task(fp_client *client, size_t call_size, fp_want want)
{
    size_t inline_size =
        call_size < MIN_INLINE_SIZE || call_size > MAX_INLINE_SIZE ? MIN_INLINE_SIZE : call_size;
    fp_future *future = fp_promise_new(&remote_ops, sizeof(struct remote_task) + inline_size);
    if (!future)
        return nullptr;
    struct remote_task *remote = fp_promise_storage(future, &remote_ops);
    remote->client = client;
    remote->future = future;
    remote->inline_size = (uint32_t)inline_size;
    remote->want = (uint8_t)want;
    return remote;
}

/* Writes the search state, its key and its probe to `storage`, and returns the address after
 * them. */
static uint8_t *prepare_key_search(struct client_call *call, const pb_call *message,
                                   uint8_t *storage)
{
    pb_submit_request *submit = message->submit;
    struct key_search *search = call->search = (struct key_search *)(void *)storage;
    uint8_t *key = memcpy(search + 1, submit->key.data, submit->key.len);
    submit->existing_only = true;
    struct envelope_layout probe = envelope_measure(&message->base);
    *search = (struct key_search){.key = {key, submit->key.len},
                                  .probe = envelope_write(&probe, key + submit->key.len)};
    submit->existing_only = false;
    return key + submit->key.len + search->probe.len;
}

static fp_status start_task(fp_client *client, const fp_task *task, const pb_call *message,
                            const char store_id[STORE_ID_SIZE], fp_future **result, fp_error *error)
{
    struct envelope_layout layout = envelope_measure(&message->base);
    size_t size = layout.size;
    if (size - task->input.len > FRAME_OVERHEAD / 2)
        return fp_error_set(
            error, FP_ELIMIT,
            "the task's arguments, environment and options have %zu bytes, over the "
            "limit of %s: pass large data as its input",
            size - task->input.len, size_format(FRAME_OVERHEAD / 2, (char[QUANTITY_TEXT_SIZE]){}));
    if (task->key.len) /* the probe has one more field, and its two lengths may grow */
        size += sizeof(struct key_search) + task->key.len + size + 4;
    struct remote_task *remote = create_remote_task(client, size, task->want);
    uint8_t *storage = remote ? reserve_storage(remote, size) : nullptr;
    if (!storage) {
        fp_future_release(remote ? remote->future : nullptr);
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    }

    struct client_call *call = &remote->call;
    call_prepare(call, message, &layout,
                 task->key.len ? prepare_key_search(call, message, storage) : storage);
    memcpy(call->store_id, store_id, STORE_ID_SIZE);
    call->on_complete = on_submit_complete;
    if (message->method_case == PB(CALL__METHOD_INVOKE)) {
        call->on_complete = on_invoke_complete;
        atomic_init(&remote->submit_state, SUBMIT_NOT_USED);
        /* A server's thread count indicates capacity only for plain tasks of the default pool. */
        call->is_paced =
            task->wait_for_room && !task->pool && !task->priority && !task->delay && !store_id[0];
    }
    fp_future *future = fp_future_retain(remote->future);
    fp_status status = client_start_call(client, call, FLUSH_BATCHED, error);
    if (status == FP_OK) {
        *result = future;
    } else {
        fp_future_release(future);
        fp_future_release(future);
    }
    return status;
}

static const char *find_submit_only_field(const fp_task *task)
{
    if (task->key.len)
        return "key";
    if (task->live_stdin)
        return "live_stdin";
    if (task->fixed_rate || task->fixed_delay)
        return task->fixed_rate ? "fixed_rate" : "fixed_delay";
    return task->want != FP_WANT_RESULT ? "want" : nullptr;
}

fp_status fp_client_invoke(fp_client *client, const fp_task *task, fp_future **future,
                           fp_error *error)
{
    return fp_client_invoke_limited(client, task, nullptr, future, error);
}

fp_status fp_client_invoke_limited(fp_client *client, const fp_task *task,
                                   const fp_task_limits *limits, fp_future **future,
                                   fp_error *error)
{
    *future = nullptr;
    const char *field = find_submit_only_field(task);
    if (field)
        return fp_error_set(error, FP_EINVAL,
                            "`%s` is only for a submitted task, not an invoked one", field);
    struct task_message body;
    fp_status status = task_message_init(&body, client, task, limits, error);
    if (status == FP_OK) {
        pb_invoke_request invoke = PB(INVOKE_REQUEST__INIT);
        invoke.task = &body.task;
        invoke.wait_for_room = task->wait_for_room;
        pb_call message = PB(CALL__INIT);
        message.id = client_new_call_id(client);
        message.method_case = PB(CALL__METHOD_INVOKE);
        message.invoke = &invoke;
        status = start_task(client, task, &message, body.store_id, future, error);
    }
    task_message_fini(&body);
    return status;
}

fp_status fp_client_submit(fp_client *client, const fp_task *task, fp_future **future,
                           fp_error *error)
{
    return fp_client_submit_limited(client, task, nullptr, future, error);
}

fp_status fp_client_submit_limited(fp_client *client, const fp_task *task,
                                   const fp_task_limits *limits, fp_future **future,
                                   fp_error *error)
{
    *future = nullptr;
    if ((unsigned)task->want > FP_WANT_HANDLE)
        return fp_error_set(error, FP_EINVAL, "the task's `want` (%d) is not an fp_want",
                            (int)task->want);
    struct task_message body;
    fp_status status = task_message_init(&body, client, task, limits, error);
    if (status == FP_OK) {
        uint8_t request_id[REQUEST_ID_SIZE];
        client_new_request_id(client, request_id);
        pb_submit_request submit = PB(SUBMIT_REQUEST__INIT);
        submit.task = &body.task;
        submit.request_id = (ProtobufCBinaryData){sizeof request_id, request_id};
        submit.key = pb_from_bytes(task->key);
        submit.wait_for_room = task->wait_for_room;
        submit.with_output = task->want <= FP_WANT_SMALL_RESULT;
        pb_call message = PB(CALL__INIT);
        message.id = client_new_call_id(client);
        message.method_case = PB(CALL__METHOD_SUBMIT);
        message.submit = &submit;
        status = start_task(client, task, &message, body.store_id, future, error);
    }
    task_message_fini(&body);
    return status;
}

fp_status fp_client_attach(fp_client *client, const char *text, fp_want want, fp_future **future,
                           fp_error *error)
{
    *future = nullptr;
    if ((unsigned)want >= FP_WANT_HANDLE)
        return fp_error_set(
            error, FP_EINVAL,
            "`want` (%d) must be FP_WANT_RESULT, FP_WANT_SMALL_RESULT or FP_WANT_STATE", (int)want);
    struct handle handle;
    fp_status status = handle_parse(text, &handle, error);
    if (status != FP_OK)
        return status;
    struct remote_task *remote = create_remote_task(client, 0, want);
    if (!remote)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    *future = fp_future_retain(remote->future);
    record_handle(remote, &handle);
    start_await(remote);
    return FP_OK;
}

static fp_status wait_for_acceptance(struct remote_task *remote, fp_nanos timeout, fp_error *error)
{
    fp_status status = timeout > 0 ? client_check_may_block(error) : FP_OK;
    if (status != FP_OK)
        return status;
    fp_future *acceptance = nullptr, *new_promise = fp_promise_new(nullptr, 0);
    if (!new_promise)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    if (!atomic_compare_exchange_strong(&remote->acceptance, &acceptance, new_promise))
        fp_future_release(new_promise);
    if (remote->submit_state == SUBMIT_PENDING)
        status = fp_future_get(remote->acceptance, timeout, nullptr);
    return status == FP_OK ? FP_OK
                           : fp_error_set(error, status, "%s before the task was accepted",
                                          fp_status_text(status));
}

fp_status fp_remote_handle(fp_future *future, fp_nanos timeout, char handle[FP_HANDLE_SIZE],
                           fp_error *error)
{
    struct remote_task *remote = fp_promise_storage(future, &remote_ops);
    if (!remote || remote->submit_state == SUBMIT_NOT_USED)
        return fp_error_set(error, FP_EINVAL, "only a submitted task has a handle");
    fp_status status = remote->submit_state == SUBMIT_PENDING
                           ? wait_for_acceptance(remote, timeout, error)
                           : FP_OK;
    if (status != FP_OK)
        return status;
    if (remote->submit_state == SUBMIT_FAILED)
        return fp_error_set(error, remote->settled_status, "%s", remote->result.message);
    memcpy(handle, remote->handle, FP_HANDLE_SIZE);
    return FP_OK;
}

const fp_result *fp_remote_result(fp_future *future)
{
    struct remote_task *remote = fp_promise_storage(future, &remote_ops);
    return remote && fp_future_done(future) ? &remote->result : nullptr;
}
