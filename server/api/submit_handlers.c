#include "api/submit_handlers.h"

#include "api/task_info.h"

struct submission *prepare_submission(const struct session *session, const pb_call *request)
{
    if (request->method_case == PB(CALL__METHOD_INVOKE))
        return submission_new(
            session->submitter,
            &(struct submission_request){.task = request->invoke->task,
                                         .context_size = sizeof(struct call),
                                         .waits_for_capacity = request->invoke->wait_for_room});
    if (request->method_case != PB(CALL__METHOD_SUBMIT))
        return nullptr;
    const pb_submit_request *submit = request->submit;
    return submission_new(session->submitter, &(struct submission_request){
                                                  .task = submit->task,
                                                  .context_size = sizeof(struct call),
                                                  .is_durable = true,
                                                  .waits_for_capacity = submit->wait_for_room,
                                                  .prefers_result = submit->with_output,
                                                  .is_lookup_only = submit->existing_only,
                                                  .idempotency_key = pb_to_bytes(submit->key),
                                                  .request_id = pb_to_bytes(submit->request_id),
                                              });
}

static void start_submission(struct call *call, submission_callback *callback)
{
    struct session *session = call->session;
    fp_error error;
    if (!call->submission) {
        call_fail_out_of_memory(call);
        return;
    }
    /* A repeat must get its handle even over the limit, so the refusal waits for the key lookup.
     * Twice the limit bounds those lookups. */
    if (call_check_count(session, &error) != FP_OK) {
        if (session->call_count / 2 > session->service->config->max_calls + 4096) {
            call_fail(call, &error);
            return;
        }
        submission_reject(call->submission, &error);
    }
    if ((call = call_retain_in_submission(call)))
        submission_start(call->submission, session->request_us, callback, call);
}

static void finish_invoke(void *call, const struct task *, const struct store_task *record,
                          const fp_error *error)
{
    if (error) {
        call_fail(call, error);
        return;
    }
    pb_result result;
    result_from_status(&record->status, &result);
    CALL_REPLY_WITH(call, RESULT, result, &result);
}

void handle_invoke(struct call *call, const pb_call *)
{
    start_submission(call, finish_invoke);
}

static void finish_submit(void *call, const struct task *task, const struct store_task *record,
                          const fp_error *error)
{
    if (error)
        call_fail(call, error);
    else
        reply_with_task(call, task, record, false);
}

static void finish_submit_with_output(void *call, const struct task *task,
                                      const struct store_task *record, const fp_error *error)
{
    if (error)
        call_fail(call, error);
    else
        reply_with_task(call, task, record, true);
}

void handle_submit(struct call *call, const pb_call *request)
{
    start_submission(call,
                     request->submit->with_output ? finish_submit_with_output : finish_submit);
}

void cancel_invoke(struct session *session, uint64_t call_id, bool interrupts)
{
    struct call *call = call_find(session, call_id);
    if (call && call->submission)
        submission_cancel(call->submission, interrupts);
}
