#include "model.h"

#include "history.h"
#include "protocol/enum_names.h"
#include "text/handle.h"

#include <inttypes.h>

const char SERIAL_POOL[] = "serial";

struct model model;

#define CHECK_TASK(task, condition, format, ...)                                                   \
    CHECK(condition, "task %" PRIu64 " (definition %u) " format, (task)->id,                       \
          (task)->definition->index __VA_OPT__(, ) __VA_ARGS__)

struct model_task *model_get_task(uint64_t id)
{
    FOR_EACH (task, model.tasks, model.task_count) {
        if (task->id == id)
            return task;
    }
    history_fail("task %" PRIu64 " was reported before it was stored", id);
}

static struct model_task *find_or_add_task(uint64_t id, struct definition *definition)
{
    FOR_EACH (task, model.tasks, model.task_count) {
        if (task->id != id || (id == 0 && task->definition != definition))
            continue;
        CHECK_TASK(task, task->definition == definition && !task->is_rolled_back,
                   "has the same handle as a task of definition %u", definition->index);
        return task;
    }
    CHECK(model.task_count < MAX_TASKS, "the history has more than %zu tasks", MAX_TASKS);
    struct model_task *task = &model.tasks[model.task_count++];
    *task = (struct model_task){
        .id = id, .definition = definition, .process_number = model.process_number};
    return task;
}

static struct definition *get_definition(fp_bytes input)
{
    const uint8_t *index = input.data;
    CHECK(input.len > 0 && *index < model.definition_count &&
              input.len == model.definitions[*index].input_length,
          "no client sent this input of %zu bytes", input.len);
    return &model.definitions[*index];
}

/* An idempotent task can start before it is stored. If a crash or a failed commit then loses it, a
 * resend may create another. */
static bool counts_as_accepted(const struct model_task *task)
{
    if (task->stored_time)
        return !task->is_rolled_back;
    bool may_be_replaced =
        task->definition->is_idempotent && task->id && task->definition->send_count > 1 &&
        (task->has_failed_insert || task->process_number != model.process_number);
    return task->has_started && !may_be_replaced;
}

/* A resend creates no second task, and a refused submission creates none. */
static void check_task_count(const struct definition *definition)
{
    unsigned count = 0;
    FOR_EACH (task, model.tasks, model.task_count)
        count += task->definition == definition && counts_as_accepted(task);
    CHECK(count <= definition->open_submission_count,
          "definition %u has %u tasks for %u submissions that were not refused", definition->index,
          count, definition->open_submission_count);
}

/* ---- The server's events ---- */

void model_record_process_start(void)
{
    model.process_number++;
    model.has_announced_shutdown = false;
    model.process_start_time = model.serial_pool_free_time = simulated_time;
    FOR_EACH (task, model.tasks, model.task_count) {
        task->is_running = task->is_complete = task->may_start_once = false;
        if (task->definition->is_idempotent && task->id)
            task->run_count = 0;
    }
}

void model_record_reboot(void)
{
    FOR_EACH (task, model.tasks, model.task_count)
        task->may_be_lost_before_start = true;
}

void model_record_insert(uint64_t id, fp_bytes input)
{
    struct model_task *task = find_or_add_task(id, get_definition(input));
    CHECK_TASK(task, !task->stored_time, "was inserted twice");
    task->stored_time = simulated_time;
    check_task_count(task->definition);
}

void model_record_failed_insert(uint64_t id, fp_bytes input)
{
    find_or_add_task(id, get_definition(input))->has_failed_insert = true;
}

void model_record_restore(struct model_task *task, pb_state state, bool is_detected)
{
    task->is_rolled_back = state == PB_STATE(UNSPECIFIED);
    task->stored_state = state;
    if (pb_state_is_final(state))
        return;
    task->was_restored = task->may_be_lost_before_start = true;
    task->is_cancel_acknowledged = false;
    task->final_state = PB_STATE(UNSPECIFIED);
    if (!is_detected || task->definition->options.retries)
        task->run_count = 0;
}

static bool is_ordered(const struct model_task *task)
{
    return task->definition->pool == SERIAL_POOL && task->id &&
           definition_is_queued_at_once(task->definition);
}

/* Whether `task` was certainly ahead of `other` in the queue when `other` was dequeued. */
static bool has_precedence(const struct model_task *task, const struct model_task *other)
{
    int32_t priority = task->definition->options.priority;
    int32_t other_priority = other->definition->options.priority;
    if (priority >= other_priority && task->id < other->id)
        return true;
    return priority > other_priority && task->stored_time &&
           task->stored_time <= other->earliest_dequeue_time;
}

static void check_queue_order(const struct model_task *task)
{
    FOR_EACH (other, model.tasks, model.task_count) {
        if (other->first_start_time > model.process_start_time && is_ordered(other))
            CHECK_TASK(task, !has_precedence(task, other), "was overtaken by task %" PRIu64,
                       other->id);
    }
}

static void check_max_running(const struct model_task *task)
{
    int64_t running_count = 1;
    FOR_EACH (other, model.tasks, model.task_count)
        running_count += other->is_running;
    CHECK_TASK(task, running_count <= model.max_running, "exceeds --max-running %" PRId64,
               model.max_running);
}

static void check_triggers(const struct model_task *task)
{
    const struct definition *definition = task->definition;
    fp_nanos delay = (fp_nanos)definition->options.delay_ms * FP_MILLISECOND;
    CHECK_TASK(task, simulated_time >= definition->created_time + delay,
               "started before its delay");
    const struct model_task *dependency = definition->dependency;
    if (!dependency)
        return;
    /* Only a task with a start record waits for the commit of the dependency's result. */
    bool is_satisfied = definition->is_idempotent || definition->is_invoke
                            ? dependency->has_succeeded
                            : dependency->stored_state == PB_STATE(SUCCEEDED);
    CHECK_TASK(task, is_satisfied, "started before task %" PRIu64 " succeeded", dependency->id);
}

struct model_task *model_record_attempt_start(uint64_t id, fp_bytes input)
{
    struct definition *definition = get_definition(input);
    struct model_task *task = find_or_add_task(id, definition);
    CHECK_TASK(task, !task->is_running, "has two overlapping attempts");
    CHECK_TASK(task, !task->final_state && !pb_state_is_final(task->stored_state),
               "started after it had a final state");
    CHECK_TASK(task, !task->is_cancel_acknowledged || task->may_start_once,
               "started after its cancel was acknowledged");
    CHECK_TASK(task,
               definition_is_periodic(definition) || task->run_count <= definition->options.retries,
               "runs more than %" PRIu32 " times", definition->options.retries + 1);
    CHECK_TASK(task, !task->is_complete, "runs again after it succeeded");
    FOR_EACH (other, model.tasks, model.task_count)
        CHECK_TASK(task,
                   !other->is_running || definition->pool != SERIAL_POOL ||
                       other->definition->pool != SERIAL_POOL,
                   "runs beside task %" PRIu64 " on one thread", other->id);
    check_max_running(task);
    check_triggers(task);
    if (!task->first_start_time) {
        if (is_ordered(task))
            check_queue_order(task);
        task->first_start_time = simulated_time;
        task->earliest_dequeue_time = model.serial_pool_free_time;
    }
    task->run_count++;
    task->has_started = task->is_running = true;
    task->may_start_once = false;
    check_task_count(definition);
    return task;
}

void model_record_attempt_end(struct model_task *task, bool has_succeeded)
{
    task->is_running = false;
    task->has_succeeded |= has_succeeded;
    task->is_complete = has_succeeded && !task->definition->options.timeout_ms &&
                        !definition_is_periodic(task->definition);
    if (task->definition->pool == SERIAL_POOL)
        model.serial_pool_free_time = simulated_time;
}

/* ---- Replies ---- */

void model_record_refusal(struct definition *definition, fp_nanos sent_time)
{
    FOR_EACH (task, model.tasks, model.task_count) {
        if (task->definition == definition && task->stored_time && task->stored_time < sent_time)
            CHECK_TASK(task, task->is_deleted || task->is_rolled_back,
                       "is stored, but its repeat was refused");
    }
    definition->open_submission_count--;
    check_task_count(definition);
}

static void check_cancel_reason(const struct model_task *task, pb_reason reason)
{
    const struct definition *definition = task->definition;
    if (reason == PB_REASON(REQUESTED)) {
        CHECK_TASK(task, task->was_cancel_sent || definition->was_cancel_sent,
                   "was cancelled without a request");
    } else if (reason != PB_REASON(INTERRUPTED)) {
        bool runs_once = !definition->is_idempotent && !definition->options.retries &&
                         !definition_is_periodic(definition);
        CHECK_TASK(task, !runs_once || task->run_count == 0, "ran, but is reported as %s",
                   reason_get_name(reason));
    }
}

static void check_failure(const struct model_task *task, const pb_result *result)
{
    const pb_options *options = &task->definition->options;
    CHECK_TASK(task, task->has_started, "failed without having run: %s", result->message);
    CHECK_TASK(task, result->state != PB_STATE(TIMED_OUT) || options->timeout_ms,
               "timed out without a timeout");
    if (task->id && task->process_number == model.process_number)
        CHECK_TASK(task, task->run_count > options->retries, "failed with retries left");
}

static void check_result(struct model_task *task, const pb_result *result)
{
    const struct definition *definition = task->definition;
    const char *state_name = state_get_name(result->state);
    CHECK_TASK(task, !task->final_state || task->final_state == result->state,
               "changed from %s to %s", state_get_name(task->final_state), state_name);
    CHECK_TASK(task, !task->is_running, "is %s while it runs", state_name);
    CHECK_TASK(task, !task->is_cancel_acknowledged || result->state == PB_STATE(CANCELLED),
               "is %s after its cancel was acknowledged", state_name);
    CHECK_TASK(task, !result->output.len || *result->output.data == definition->index,
               "has the output of definition %u", *result->output.data);
    if (result->state == PB_STATE(SUCCEEDED))
        CHECK_TASK(task, task->has_succeeded, "is succeeded, but no attempt succeeded");
    else if (result->state == PB_STATE(CANCELLED))
        check_cancel_reason(task, result->reason);
    else if (result->state == PB_STATE(LOST))
        CHECK_TASK(task,
                   !definition->is_idempotent &&
                       (task->has_started || task->may_be_lost_before_start),
                   "is lost, but could have been queued again");
    else
        check_failure(task, result);
    task->final_state = result->state;
}

struct model_task *model_get_reported_task(const char *text)
{
    struct handle handle;
    CHECK(handle_parse(text, &handle, nullptr) == FP_OK, "'%s' is not a handle", text);
    struct model_task *task = model_get_task(handle.task_id);
    CHECK_TASK(task, task->stored_time && !task->is_rolled_back,
               "was reported, but is not in the store");
    task->is_acknowledged = true;
    return task;
}

struct model_task *model_record_task_info(const pb_task_info *info)
{
    struct model_task *task = model_get_reported_task(info->handle);
    if (pb_state_is_final(info->state)) {
        CHECK_TASK(task, task->stored_state == info->state,
                   "was reported as %s, but is stored as %s", state_get_name(info->state),
                   state_get_name(task->stored_state));
        check_result(task, info->result);
    }
    return task;
}

void model_record_invoke_result(struct definition *definition, const pb_result *result)
{
    check_result(find_or_add_task(0, definition), result);
}

void model_record_cancel(struct model_task *task, pb_state state)
{
    if (task->is_cancel_acknowledged || (pb_state_is_final(state) && state != PB_STATE(CANCELLED)))
        return;
    task->is_cancel_acknowledged = true;
    task->may_start_once = state == PB_STATE(CANCELLING) && !task->is_running;
}

void model_record_lookup_error(const struct model_task *task, const struct model_task *other,
                               pb_code code)
{
    if (code == PB(CODE__NOT_FOUND))
        CHECK_TASK(task, task->is_rolled_back || (other && other->is_rolled_back),
                   "has a handle that is not found");
    else if (code == PB(CODE__OUT_OF_RANGE))
        CHECK_TASK(task, task->is_deleted || (other && other->is_deleted),
                   "is reported as expired, but is in the store");
}
