#include "client/load_estimate.h"

#include <assert.h>
#include <sys/param.h>

constexpr fp_nanos MAX_REPORT_AGE = 50 * FP_MILLISECOND;
constexpr fp_nanos MIN_PERIOD = 10 * FP_MILLISECOND;

void load_record_ping_sent(struct load_estimate *load)
{
    load->is_ping_pending = true;
    load->ping_sent_at = fp_now();
    load->sent_since_ping = 0;
}

void load_record_ping_reply(struct load_estimate *load, const pb_server_info *info)
{
    fp_nanos round_trip = fp_now() - load->ping_sent_at;
    /* Keeps the minimum, because other samples include queueing behind this client's calls. */
    if (!load->round_trip || round_trip < load->round_trip)
        load->round_trip = round_trip;
    load->is_ping_pending = false;
    load->thread_count = MAX(info->threads, 1);
    load->task_count = info->load + load->sent_since_ping;
}

bool load_is_stale(const struct load_estimate *load, fp_nanos now)
{
    return !load->is_ping_pending && now - load->ping_sent_at > MAX_REPORT_AGE;
}

void load_record_call_sent(struct load_estimate *load, const struct client_call *call)
{
    load->paced_count += call->is_paced;
    load->task_count += call_starts_task(call);
    load->sent_since_ping += call_starts_task(call);
}

static bool is_task_finished(const struct client_call *call, const pb_reply *reply)
{
    if (reply->body_case == PB(REPLY__BODY_TASK) && reply->task)
        return call_starts_task(call) && pb_state_is_final(reply->task->state);
    return call_starts_task(call) || call->method == PB(CALL__METHOD_AWAIT);
}

void load_record_call_finished(struct load_estimate *load, const struct client_call *call,
                               const pb_reply *reply)
{
    assert(load->paced_count >= call->is_paced);
    load->paced_count -= call->is_paced;
    load->completion_count += call->is_paced;
    if (load->task_count > 0 && reply && is_task_finished(call, reply))
        load->task_count--;
}

void load_update_period(struct load_estimate *load)
{
    fp_nanos now = fp_now(), elapsed = now - load->period_started_at;
    fp_nanos period = MIN_PERIOD + 2 * load->round_trip;
    if (elapsed < period)
        return;
    load->previous_completion_count =
        (size_t)((double)load->completion_count * (double)period / (double)elapsed);
    load->completion_count = 0;
    load->period_started_at = now;
}

/* The limit keeps every thread busy and covers the completions of a few round trips. Further calls
 * would only queue on this server, while another might become idle sooner. */
bool load_has_capacity(const struct load_estimate *load)
{
    size_t limit = 2 * (size_t)load->thread_count +
                   MAX(load->previous_completion_count, load->completion_count);
    return load->paced_count < MAX(limit, load->saturation_count);
}

bool load_is_lower(const struct load_estimate *left, const struct load_estimate *right)
{
    double difference = ((double)left->task_count + 1) * right->thread_count -
                        ((double)right->task_count + 1) * left->thread_count;
    return difference != 0 ? difference < 0 : left->tie_breaker < right->tie_breaker;
}
