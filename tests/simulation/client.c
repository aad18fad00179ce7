#include "client.h"

#include "connection.h"
#include "history.h"
#include "protocol/enum_names.h"
#include "text/handle.h"

#include <inttypes.h>
#include <string.h>

constexpr size_t MAX_SUBMISSIONS = 96;
constexpr size_t MAX_CALLS = 2048;
constexpr size_t MAX_INPUT_LENGTH = 2048;

#define METHOD(name) PB(CALL__METHOD_##name)

/* One request id, or one Invoke. */
struct submission {
    struct client *client;
    struct definition *definition;
    bool waits_for_capacity;
    bool is_open; /* it counts in definition->open_submission_count */
    bool must_resend;
    unsigned send_count;
    struct model_task *task;                       /* the handle that it got */
    const struct simulated_connection *connection; /* of its latest call */
};

struct call {
    struct client *client; /* nullptr once its reply is delivered or its connection is closed */
    fp_nanos sent_time;
    struct submission *submission;
    struct model_task *tasks[2];
    pb_call_case method;
    bool has_reply;
    bool should_resend;
    struct model_task *results[2]; /* the tasks whose final results are in the reply */
};

struct client {
    struct simulated_connection *connection;
    bool is_cut;
    uint64_t received_count; /* on this connection */
};

static struct client clients[CLIENT_COUNT];
static struct submission submissions[MAX_SUBMISSIONS];
static size_t submission_count;
static struct call calls[MAX_CALLS]; /* a call's id is its index plus 1 */
static size_t call_count;

void client_reset_all(void)
{
    memset(clients, 0, sizeof clients);
    submission_count = call_count = 0;
}

struct client *client_get(unsigned index)
{
    return &clients[index];
}

/* ---- Sending ---- */

static struct call *send_call(struct client *client, pb_call *message, const char *subject)
{
    CHECK(call_count < MAX_CALLS, "the clients sent more than %zu calls", MAX_CALLS);
    struct call *call = &calls[call_count++];
    *call = (struct call){
        .client = client, .method = message->method_case, .sent_time = simulated_time};
    message->id = call_count;
    TRACE("client %td: call %zu: %s %s (deadline %" PRIu64 " ms)", client - clients, call_count,
          protobuf_c_message_descriptor_get_field(&pb(call__descriptor), call->method)->name,
          subject, message->deadline_ms);
    connection_send_call(client->connection, message);
    return call;
}

void client_send_call(struct client *client, pb_call *call)
{
    send_call(client, call, "");
}

static void send_submission(struct submission *submission, uint64_t deadline_ms)
{
    struct definition *definition = submission->definition;
    static uint8_t input[MAX_INPUT_LENGTH];
    input[0] = definition->index;
    char dependency[HANDLE_TEXT_SIZE], *after = dependency;
    pb_options options = definition->options;
    if (definition->dependency) {
        handle_format(STORE_ID, definition->dependency->id, dependency);
        options.after = &after;
        options.n_after = 1;
    }
    pb_task task = PB(TASK__INIT);
    task.function = definition->is_idempotent ? IDEMPOTENT_FUNCTION : NON_IDEMPOTENT_FUNCTION;
    task.input = pb_from_bytes((fp_bytes){input, definition->input_length});
    task.pool = (char *)definition->pool;
    task.options = pb(options__get_packed_size)(&options) ? &options : nullptr;

    uint8_t request_id = (uint8_t)(submission - submissions);
    pb_call message = PB(CALL__INIT);
    pb_submit_request submit = PB(SUBMIT_REQUEST__INIT);
    pb_invoke_request invoke = PB(INVOKE_REQUEST__INIT);
    submit.task = invoke.task = &task;
    submit.wait_for_room = invoke.wait_for_room = submission->waits_for_capacity;
    submit.request_id = pb_from_bytes((fp_bytes){&request_id, sizeof request_id});
    submit.key = pb_from_bytes((fp_bytes){&definition->key, definition->key != '\0'});
    submit.with_output = random_chance(30);
    message.deadline_ms = deadline_ms;
    message.method_case = definition->is_invoke ? METHOD(INVOKE) : METHOD(SUBMIT);
    if (definition->is_invoke)
        message.invoke = &invoke;
    else
        message.submit = &submit;

    definition->open_submission_count += !submission->is_open;
    submission->is_open = true;
    submission->must_resend = false;
    submission->send_count++;
    definition->send_count++;
    submission->connection = submission->client->connection;
    send_call(submission->client, &message, "")->submission = submission;
    TRACE("  definition %u, request id %u%s", definition->index, request_id,
          submission->waits_for_capacity ? ", waiting for capacity" : "");
}

void client_submit(struct client *client, struct definition *definition, uint64_t deadline_ms)
{
    if (submission_count == MAX_SUBMISSIONS)
        return;
    struct submission *submission = &submissions[submission_count++];
    *submission = (struct submission){
        .client = client, .definition = definition, .waits_for_capacity = random_chance(30)};
    send_submission(submission, deadline_ms);
}

void client_send_task_call(struct client *client, pb_call_case method, struct model_task *task,
                           struct model_task *other, uint64_t deadline_ms)
{
    char text[2][HANDLE_TEXT_SIZE];
    char *handles[] = {handle_format(STORE_ID, task->id, text[0]),
                       other ? handle_format(STORE_ID, other->id, text[1]) : nullptr};
    pb_poll_request poll = PB(POLL_REQUEST__INIT);
    pb_await_request await = PB(AWAIT_REQUEST__INIT);
    pb_cancel_request cancel = PB(CANCEL_REQUEST__INIT);
    pb_read_output_request read_output = PB(READ_OUTPUT_REQUEST__INIT);
    pb_forget_request forget = PB(FORGET_REQUEST__INIT);
    poll.handle = cancel.handle = read_output.handle = forget.handle = handles[0];
    await.handles = handles;
    await.n_handles = other ? 2 : 1;
    poll.with_output = await.any = cancel.no_interrupt = read_output.follow = random_chance(40);

    pb_call message = PB(CALL__INIT);
    message.method_case = method;
    message.deadline_ms = deadline_ms;
    if (method == METHOD(POLL))
        message.poll = &poll;
    else if (method == METHOD(AWAIT))
        message.await = &await;
    else if (method == METHOD(CANCEL))
        message.cancel = &cancel;
    else if (method == METHOD(READ_OUTPUT))
        message.read_output = &read_output;
    else
        message.forget = &forget;
    task->was_cancel_sent |= method == METHOD(CANCEL);
    struct call *call = send_call(client, &message, handles[0]);
    call->tasks[0] = task;
    call->tasks[1] = other;
}

void client_cancel_invoke(struct client *client)
{
    FOR_EACH (call, calls, call_count) {
        if (call->client != client || call->method != METHOD(INVOKE) || random_chance(30))
            continue;
        pb_cancel_request cancel = PB(CANCEL_REQUEST__INIT);
        pb_call message = PB(CALL__INIT);
        cancel.call_id = (uint64_t)(call - calls) + 1;
        message.method_case = METHOD(CANCEL);
        message.cancel = &cancel;
        call->submission->definition->was_cancel_sent = true;
        send_call(client, &message, "an Invoke");
        return;
    }
}

/* ---- Checking replies as the server sends them ---- */

static struct model_task *check_task_info(struct call *call, const pb_task_info *info)
{
    struct model_task *task = model_record_task_info(info);
    TRACE("  %s is %s", info->handle, state_get_name(info->state));
    if (pb_state_is_final(info->state) && call->method != METHOD(LIST_TASKS))
        call->results[call->results[0] != nullptr] = task;
    CHECK(!call->tasks[0] || task == call->tasks[0] || task == call->tasks[1],
          "the reply is about %s, which the call did not name", info->handle);
    return task;
}

/* Submissions that one connection sent to one pool are admitted in order. */
static void check_admission_order(const struct submission *earlier, const struct submission *later)
{
    const struct submission *pair[] = {earlier, later};
    for (size_t i = 0; i < 2; i++) {
        const struct definition *definition = pair[i]->definition;
        if (!pair[i]->task || pair[i]->send_count > 1 || definition->key ||
            !definition_is_queued_at_once(definition))
            return;
    }
    CHECK(earlier->connection != later->connection ||
              earlier->waits_for_capacity != later->waits_for_capacity ||
              earlier->definition->pool != SERIAL_POOL || later->definition->pool != SERIAL_POOL ||
              earlier->task->id < later->task->id,
          "task %" PRIu64 " was admitted before task %" PRIu64 ", which was sent earlier",
          later->task->id, earlier->task->id);
}

static void check_handle(struct submission *submission, struct model_task *task)
{
    const struct model_task *previous = submission->task;
    CHECK(task->definition == submission->definition,
          "a submission of definition %u got the handle of definition %u",
          submission->definition->index, task->definition->index);
    CHECK(!previous || previous == task || previous->is_rolled_back ||
              (previous->is_deleted && submission->definition->key),
          "a resend of task %" PRIu64 " got the handle of task %" PRIu64, previous->id, task->id);
    submission->task = task;
    FOR_EACH (other, submissions, submission_count) {
        if (other != submission)
            check_admission_order(other < submission ? other : submission,
                                  other < submission ? submission : other);
    }
}

static void record_refusal(const struct call *call)
{
    call->submission->is_open = false;
    model_record_refusal(call->submission->definition, call->sent_time);
}

static void check_submission_error(struct call *call, const pb_reply *reply)
{
    struct submission *submission = call->submission;
    if (reply->never_started) {
        record_refusal(call);
        call->should_resend = reply->transient && submission->send_count < 3 && random_chance(30);
    } else if (call->method == METHOD(SUBMIT)) {
        CHECK(reply->code == PB(CODE__DEADLINE_EXCEEDED) || reply->code == PB(CODE__UNAVAILABLE) ||
                  (reply->code == PB(CODE__INTERNAL) && submission->definition->is_idempotent),
              "a Submit was refused without never_started: %s", reply->message);
        call->should_resend = true;
    }
}

static void check_success(struct call *call, const pb_reply *reply)
{
    if (reply->body_case == PB(REPLY__BODY_RESULT)) {
        TRACE("  the Invoke is %s", state_get_name(reply->result->state));
        model_record_invoke_result(call->submission->definition, reply->result);
    } else if (reply->body_case == PB(REPLY__BODY_TASKS)) {
        for (size_t i = 0; i < reply->tasks->n_tasks; i++) {
            const pb_task_info *info = reply->tasks->tasks[i];
            check_task_info(call, info);
            CHECK(call->method != METHOD(AWAIT) || pb_state_is_final(info->state),
                  "an Await returned %s, which is not finished", info->handle);
        }
    } else if (reply->body_case == PB(REPLY__BODY_CHUNK) && reply->chunk->ended) {
        check_task_info(call, reply->chunk->ended);
    } else if (call->method == METHOD(SUBMIT)) {
        check_handle(call->submission, model_get_reported_task(reply->task->handle));
        if (!call->submission->task->is_deleted)
            check_task_info(call, reply->task);
    } else if (call->method == METHOD(POLL)) {
        check_task_info(call, reply->task);
    } else if (call->method == METHOD(CANCEL) && call->tasks[0]) {
        model_record_cancel(check_task_info(call, reply->task), reply->task->state);
    } else if (call->method == METHOD(FORGET)) {
        CHECK(call->tasks[0]->is_deleted, "a Forget succeeded, but the task is in the store");
    }
}

/* A client believes the notice only for a submission that cannot be a repeat. */
static void refuse_unanswered_submissions(const struct client *client)
{
    FOR_EACH (call, calls, call_count) {
        struct submission *submission = call->submission;
        if (call->client == client && !call->has_reply && submission &&
            submission->send_count == 1 && !submission->definition->key)
            record_refusal(call);
    }
}

static void check_reply(void *client, const pb_reply *reply)
{
    TRACE("client %td: reply %" PRIu64 ": %s %s%s", (struct client *)client - clients, reply->id,
          protobuf_c_enum_descriptor_get_value(&pb(code__descriptor), (int)reply->code)->name,
          reply->message, reply->never_started ? " (never started)" : "");
    if (reply->id == 0) {
        model.has_announced_shutdown = true;
        if (reply->never_started)
            refuse_unanswered_submissions(client);
        return;
    }
    CHECK(reply->id <= call_count && calls[reply->id - 1].client == client &&
              !calls[reply->id - 1].has_reply,
          "call %" PRIu64 " is not waiting for a reply", reply->id);
    struct call *call = &calls[reply->id - 1];
    call->has_reply = true;
    if (reply->code == PB(CODE__OK))
        check_success(call, reply);
    else if (call->submission)
        check_submission_error(call, reply);
    else if (call->tasks[0])
        model_record_lookup_error(call->tasks[0], call->tasks[1], reply->code);
}

/* ---- Receiving ---- */

static void receive_replies(struct client *client)
{
    bool has_results = false;
    FOR_EACH (call, calls, call_count) {
        if (call->client != client || !call->has_reply)
            continue;
        call->client = nullptr;
        client->received_count++;
        if (call->should_resend)
            call->submission->must_resend = true;
        for (size_t i = 0; i < 2 && call->results[i]; i++)
            has_results = call->results[i]->is_result_delivered = true;
    }
    if (!has_results)
        return;
    pb_acknowledge_request acknowledge = PB(ACKNOWLEDGE_REQUEST__INIT);
    pb_call message = PB(CALL__INIT);
    acknowledge.reply_count = client->received_count;
    message.method_case = METHOD(ACKNOWLEDGE);
    message.acknowledge = &acknowledge;
    send_call(client, &message, "");
}

static void abandon_calls(struct client *client)
{
    FOR_EACH (call, calls, call_count) {
        if (call->client != client)
            continue;
        call->client = nullptr;
        if (call->method == METHOD(SUBMIT))
            call->submission->must_resend = true;
    }
}

static void connect_client(struct client *client)
{
    abandon_calls(client);
    *client = (struct client){.connection = connection_open(check_reply, client)};
    if (!client->connection)
        return;
    pb_hello_request hello = PB(HELLO_REQUEST__INIT);
    pb_call message = PB(CALL__INIT);
    hello.coalesce = hello.acknowledge_results = true;
    message.method_case = METHOD(HELLO);
    message.hello = &hello;
    send_call(client, &message, "");
}

bool client_poll(struct client *client)
{
    if (!client->connection || connection_is_closed(client->connection))
        connect_client(client);
    if (!client->connection || client->is_cut)
        return false;
    receive_replies(client);
    FOR_EACH (submission, submissions, submission_count) {
        if (submission->client == client && submission->must_resend)
            send_submission(submission, 0);
    }
    return true;
}

void client_disconnect(struct client *client)
{
    if (!client->connection)
        return;
    TRACE("client %td: the connection is cut", client - clients);
    client->is_cut = true;
    connection_cut(client->connection);
}

bool client_is_idle(const struct client *client)
{
    FOR_EACH (call, calls, call_count) {
        if (call->client == client)
            return false;
    }
    return client->connection && !client->is_cut;
}
