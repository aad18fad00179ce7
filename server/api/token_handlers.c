/* A change syncs a key file, so it runs on the I/O pool. Its job is never cancelled: the change is
 * logged, and a revoked token's sessions are closed, even if the call has ended. */
#include "api/token_handlers.h"

#include "base/container_of.h"
#include "protocol/arena.h"
#include "protocol/enum_names.h"

#include <stdio.h>
#include <stdlib.h>

struct token_call {
    struct call call;
    struct token_job *job;
    struct waiter commit_waiter;
};

struct token_job {
    struct io_job job;
    struct token_call *call; /* nullptr once it has ended */
    struct service *service;
    const char *author;
    fp_status status;
    fp_error error;
    struct keyring_client client; /* its name; after a revocation, all of it */
    bool cancels_tasks;
    fp_bytes request;
    uint8_t packed_request[];
};

static void clean_up_token_call(struct call *base)
{
    struct token_call *call = (struct token_call *)base;
    wait_queue_remove(&call->commit_waiter);
    if (call->job)
        call->job->call = nullptr;
}

static void finish_token_call(struct token_job *job)
{
    if (job->call && job->status == FP_OK)
        call_succeed(&job->call->call);
    else if (job->call)
        call_fail(&job->call->call, &job->error);
}

static void start_token_job(struct call *call, const ProtobufCMessage *request,
                            const struct io_job_operations *job_operations)
{
    static const struct call_operations operations = {.clean_up = clean_up_token_call};
    struct session *session = call->session;
    struct token_call *retained = call_retain(call, sizeof *retained, &operations);
    size_t size = protobuf_c_message_get_packed_size(request);
    if (!retained || !call_charge_memory(&retained->call, sizeof(struct token_job) + size))
        return;
    struct token_job *job = retained->job = malloc(sizeof *job + size);
    if (!job) {
        call_fail_out_of_memory(&retained->call);
        return;
    }
    *job = (struct token_job){
        .call = retained, .service = session->service, .author = session->principal.name};
    job->request =
        (fp_bytes){job->packed_request, protobuf_c_message_pack(request, job->packed_request)};
    io_queue_submit(session->io_queue, &job->job, job_operations, nullptr);
}

static void set_client_name(struct token_job *job, const char *name)
{
    if (name_is_valid(name))
        snprintf(job->client.name, sizeof job->client.name, "%s", name);
}

static bool uses_key(const struct session *session, const struct keyring_client *client)
{
    return session->has_public_key &&
           memcmp(session->public_key, client->public_key, KEY_SIZE) == 0;
}

/* Rereads the keyring, because concurrent changes may complete in any order. */
static void complete_change(struct io_job *base)
{
    struct token_job *job = (struct token_job *)base;
    struct service *service = job->service;
    struct keyring_client *client = &job->client;
    if (job->status == FP_OK && keyring_find_by_name(service->keyring, client->name, client)) {
        bool has_memory = scheduler_set_quotas(service->scheduler, client->name, &client->quotas);
        for (struct session *session = service->sessions; session; session = session->next) {
            if (uses_key(session, client))
                has_memory &= session_set_expiry(session, client->quotas.expires_us);
        }
        if (!has_memory)
            job->status = fp_error_set(
                &job->error, FP_ENOMEM,
                "the server is out of memory, so the quotas are stored but not fully applied");
    }
    finish_token_call(job);
}

static void run_create(struct io_job *base, fp_nanos)
{
    struct token_job *job = (struct token_job *)base;
    struct arena arena;
    const pb_token_info *token =
        (const pb_token_info *)arena_unpack(&arena, &pb(token_info__descriptor), job->request);
    job->status = token ? keyring_add(job->service->keyring, token, &job->error)
                        : fp_error_set(&job->error, FP_EINVAL, "cannot decode the request");
    if (job->status == FP_OK) {
        set_client_name(job, token->name);
        log_info("token created", LOG_TEXT("by", job->author), LOG_TEXT("token", token->name),
                 LOG_TEXT("role", role_get_name(token->role)));
    }
    arena_fini(&arena);
}

void handle_create_token(struct call *call, const pb_call *request)
{
    static const struct io_job_operations operations = {.run = run_create,
                                                        .complete = complete_change};
    start_token_job(call, &request->create_token->base, &operations);
}

static void run_update(struct io_job *base, fp_nanos)
{
    struct token_job *job = (struct token_job *)base;
    struct arena arena;
    const pb_update_token_request *request = (const pb_update_token_request *)arena_unpack(
        &arena, &pb(update_token_request__descriptor), job->request);
    job->status =
        request ? keyring_update(job->service->keyring, request->name, request->quotas, &job->error)
                : fp_error_set(&job->error, FP_EINVAL, "cannot decode the request");
    if (request && job->status == FP_OK) {
        set_client_name(job, request->name);
        log_info("token changed", LOG_TEXT("by", job->author), LOG_TEXT("token", request->name));
    }
    arena_fini(&arena);
}

void handle_update_token(struct call *call, const pb_call *request)
{
    static const struct io_job_operations operations = {.run = run_update,
                                                        .complete = complete_change};
    start_token_job(call, &request->update_token->base, &operations);
}

static void run_revoke(struct io_job *base, fp_nanos)
{
    struct token_job *job = (struct token_job *)base;
    struct arena arena;
    const pb_revoke_token_request *request = (const pb_revoke_token_request *)arena_unpack(
        &arena, &pb(revoke_token_request__descriptor), job->request);
    job->status =
        request ? keyring_revoke(job->service->keyring, request->name, &job->client, &job->error)
                : fp_error_set(&job->error, FP_EINVAL, "cannot decode the request");
    if (request && request->cancel_tasks) {
        set_client_name(job, request->name);
        job->cancels_tasks = true;
    }
    arena_fini(&arena);
}

static void finish_after_commit(struct waiter *waiter, const fp_error *error)
{
    struct call *call = &CONTAINER_OF(waiter, struct token_call, commit_waiter)->call;
    if (error)
        call_fail(call, error);
    else
        call_succeed(call);
}

/* A token that was revoked earlier is not an error while it has tasks to cancel. */
static void cancel_tasks_and_finish(struct token_job *job)
{
    struct scheduler *scheduler = job->service->scheduler;
    uint64_t cancelled_count;
    if (!scheduler_cancel_owner(scheduler, job->client.name, &cancelled_count))
        job->status = fp_error_set(
            &job->error, FP_ENOMEM,
            "the token is revoked, but the server is out of memory and did not cancel its tasks");
    struct token_call *call = job->call;
    if (cancelled_count == 0 || !call || uses_key(call->call.session, &job->client)) {
        finish_token_call(job);
        return;
    }
    call->job = nullptr;
    call->commit_waiter.wake = finish_after_commit;
    scheduler_wait_for_commit(scheduler, &call->commit_waiter);
}

static void complete_revoke(struct io_job *base)
{
    static const fp_error reason = {FP_EUNAUTHENTICATED, "this token has been revoked"};
    struct token_job *job = (struct token_job *)base;
    bool is_revoked = job->status == FP_OK;
    if (job->cancels_tasks && (is_revoked || job->status == FP_ENOTFOUND))
        cancel_tasks_and_finish(job);
    else
        finish_token_call(job);
    if (!is_revoked)
        return;
    log_info("token revoked", LOG_TEXT("by", job->author), LOG_TEXT("token", job->client.name));
    for (struct session *session = job->service->sessions; session; session = session->next) {
        if (uses_key(session, &job->client))
            session_request_close(session, &reason);
    }
}

void handle_revoke_token(struct call *call, const pb_call *request)
{
    static const struct io_job_operations operations = {.run = run_revoke,
                                                        .complete = complete_revoke};
    start_token_job(call, &request->revoke_token->base, &operations);
}

struct token_messages {
    pb_token_info info;
    pb_quotas quotas;
    pb_token_usage usage;
};

static pb_token_info *build_token_info(const struct scheduler *scheduler,
                                       struct keyring_client *client,
                                       struct token_messages *messages)
{
    struct owner_usage usage = scheduler_get_usage(scheduler, client->name);
    *messages = (struct token_messages){PB(TOKEN_INFO__INIT), quotas_to_spec(&client->quotas),
                                        PB(TOKEN_USAGE__INIT)};
    messages->usage.running = usage.running_count;
    messages->usage.queued = usage.waiting_count;
    messages->usage.store_bytes = usage.store_bytes;
    messages->info.name = client->name;
    messages->info.role = client->role;
    messages->info.public_key = pb_from_bytes((fp_bytes){client->public_key, KEY_SIZE});
    messages->info.quotas = &messages->quotas;
    messages->info.usage = &messages->usage;
    return &messages->info;
}

void handle_list_tokens(struct call *call, const pb_call *)
{
    const struct service *service = call->session->service;
    struct keyring_client *clients = nullptr;
    size_t count = 0;
    struct token_messages *messages = nullptr;
    if (keyring_list(service->keyring, &clients, &count) == FP_OK)
        messages = calloc(count + 1, sizeof *messages + sizeof(pb_token_info *));
    if (!messages) {
        call_fail_out_of_memory(call);
        free(clients);
        return;
    }
    pb_token_list list = PB(TOKEN_LIST__INIT);
    list.tokens = (pb_token_info **)(messages + count);
    for (size_t i = 0; i < count; i++)
        list.tokens[list.n_tokens++] =
            build_token_info(service->scheduler, &clients[i], &messages[i]);
    CALL_REPLY_WITH(call, TOKENS, tokens, &list);
    free(messages);
    free(clients);
}
