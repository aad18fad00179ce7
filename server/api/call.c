#include "api/call.h"

#include "base/container_of.h"
#include "protocol/status_mapping.h"
#include "runtime/clock.h"
#include "runtime/timer.h"
#include "text/quantity.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

constexpr uint32_t RETRY_AFTER_MS = 50;
constexpr uint64_t MIN_CALL_MEMORY_LIMIT = 32 << 20; /* the largest Await always fits */

/* Lookup by id */

static uint64_t hash_call_id(const struct session *session, uint64_t id)
{
    static_assert(sizeof session->service->hash_key == crypto_shorthash_KEYBYTES);
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)&id, sizeof id, session->service->hash_key);
    return hash;
}

/* Only the first of several calls with one id is indexed, so every chain stays short. */
static void add_to_index(struct call *call)
{
    struct session *session = call->session;
    call->index_entry.id = hash_call_id(session, call->id);
    call->is_indexed = !id_map_find(&session->call_index, call->index_entry.id);
    if (call->is_indexed)
        id_map_add(&session->call_index, &call->index_entry);
}

/* Most sessions never cancel an Invoke, and so never pay for the index. */
struct call *call_find(struct session *session, uint64_t id)
{
    for (struct call *call = session->calls; !session->has_call_index && call; call = call->next)
        add_to_index(call);
    session->has_call_index = true;
    struct id_entry *entry = id_map_find(&session->call_index, hash_call_id(session, id));
    struct call *call = entry ? CONTAINER_OF(entry, struct call, index_entry) : nullptr;
    return call && call->id == id ? call : nullptr;
}

/* Ending a call */

static void release_call(struct call *call)
{
    struct session *session = call->session;
    DL_DELETE(session->calls, call);
    session->call_count--;
    if (call->is_indexed)
        id_map_remove(&session->call_index, &call->index_entry);
    session->service->call_bytes -= call->charged_bytes;
    if (call->deadline_timer)
        timer_cancel(&call->deadline_timer);
    if (call->io_job)
        io_job_cancel(&call->io_job);
    if (call->operations->clean_up)
        call->operations->clean_up(call);
}

static void end_call(struct call *call, const pb_reply *reply)
{
    assert(event_lock_is_held());
    call->sink->finish_call(call->sink, reply);
    if (call->operations)
        release_call(call);
    if (call->submission)
        submission_free(call->submission);
    else if (call->operations)
        free(call);
}

void call_reply(struct call *call, pb_reply *reply)
{
    reply->id = call->id;
    call->session->reply_count += call->id != 0;
    end_call(call, reply);
}

void call_succeed(struct call *call)
{
    pb_reply reply = PB(REPLY__INIT);
    call_reply(call, &reply);
}

static void reply_with_error(struct call *call, const fp_error *error, bool asks_for_retry)
{
    pb_reply reply = PB(REPLY__INIT);
    reply_set_status(&reply, error->status);
    reply.message = (char *)error->message;
    if (call->submission) {
        reply.never_started = submission_is_unstarted(call->submission);
        asks_for_retry =
            error->status == FP_EFULL && submission_can_succeed_later(call->submission);
    }
    reply.retry_after_ms = asks_for_retry ? RETRY_AFTER_MS : 0;
    call_reply(call, &reply);
}

void call_fail(struct call *call, const fp_error *error)
{
    reply_with_error(call, error, false);
}

void call_fail_with_retry(struct call *call, const fp_error *error)
{
    reply_with_error(call, error, true);
}

void call_fail_format(struct call *call, fp_status status, const char *format, ...)
{
    fp_error error = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    call_fail(call, &error);
}

void call_fail_out_of_memory(struct call *call)
{
    call_fail_format(call, FP_ENOMEM, "the server is out of memory");
}

void call_fail_uncommitted(struct call *call, const fp_error *cause)
{
    call_fail_format(call, FP_EIO, "the change may not outlast a restart: %s", cause->message);
}

void call_drop_all(struct session *session)
{
    struct call *call, *next;
    DL_FOREACH_SAFE (session->calls, call, next)
        end_call(call, nullptr);
    id_map_fini(&session->call_index);
}

/* Retaining a call */

static void handle_deadline(void *arg)
{
    struct call *call = arg;
    call_fail_format(call, FP_ETIMEDOUT, "the call's deadline of %" PRIu64 " ms passed",
                     call->deadline_ms);
}

fp_status call_check_count(const struct session *session, fp_error *error)
{
    if (session->call_count < session->service->config->max_calls)
        return FP_OK;
    return fp_error_set(
        error, FP_ELIMIT,
        "this connection has %zu calls in progress, which is the server's --max-calls",
        session->call_count);
}

/* Returns `retained`, or nullptr after failing it. */
static struct call *move_call(struct call *retained, const struct call *call,
                              const struct call_operations *operations)
{
    assert(!call->operations);
    struct session *session = call->session;
    *retained = *call;
    retained->operations = operations;
    DL_APPEND(session->calls, retained);
    session->call_count++;
    if (session->has_call_index)
        add_to_index(retained);
    if (!call->deadline_ms ||
        timer_start(session->service->runtime, &retained->deadline_timer,
                    clock_convert_ms(call->deadline_ms), handle_deadline, retained))
        return retained;
    call_fail_out_of_memory(retained);
    return nullptr;
}

struct call *call_retain_in_submission(struct call *call)
{
    static const struct call_operations operations = {};
    return move_call(submission_get_context(call->submission), call, &operations);
}

void *call_retain(struct call *call, size_t size, const struct call_operations *operations)
{
    assert(size >= sizeof *call && !call->submission);
    fp_error error;
    if (call_check_count(call->session, &error) != FP_OK) {
        call_fail(call, &error);
        return nullptr;
    }
    struct call *retained = calloc(1, size);
    if (retained)
        return move_call(retained, call, operations);
    call_fail_out_of_memory(call);
    return nullptr;
}

bool call_charge_memory(struct call *call, size_t size)
{
    struct service *service = call->session->service;
    uint64_t limit = MAX(service->config->max_queued_bytes, MIN_CALL_MEMORY_LIMIT);
    if (service->call_bytes + size <= limit) {
        service->call_bytes += size;
        call->charged_bytes += size;
        return true;
    }
    char text[QUANTITY_TEXT_SIZE];
    fp_error error;
    fp_error_set(&error, FP_EFULL,
                 "pending calls would hold more than %s, the limit that the server's "
                 "--max-queued-bytes sets for them; try again later",
                 size_format(limit, text));
    call_fail_with_retry(call, &error);
    return false;
}
