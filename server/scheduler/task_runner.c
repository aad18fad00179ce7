#include "scheduler/task_runner.h"

#include "base/container_of.h"
#include "execution/function_registry.h"
#include "protocol/arena.h"
#include "runtime/clock.h"
#include "scheduler/live_stdin.h"
#include "scheduler/start_records.h"
#include "scheduler/store_quota.h"

#include <stdlib.h>

static struct large_input *load_input(const struct task *task, struct run *run)
{
    struct large_input *input = large_input_new(task->input_length);
    fp_error error = {.message = "out of memory"};
    if (input && store_load_input(task->pool->runner->store, task->entry.id, input->bytes,
                                  task->input_length, &error) == FP_OK)
        return input;
    large_input_release(input);
    run_fail(run, PB_REASON(ERROR), "cannot read the task's input: %s", error.message);
    return nullptr;
}

static void execute_with_input(struct task *task, struct run *run)
{
    struct registry *registry = task->pool->runner->registry;
    struct task_extension *extension = task->extension;
    if (!extension || !extension->has_large_input) {
        run->input = task_get_inline_input(task);
        run_execute(registry, run);
        return;
    }
    struct large_input *input = atomic_exchange(&extension->input, nullptr);
    if (!input && !(input = load_input(task, run)))
        return;
    run->input = (fp_bytes){input->bytes, task->input_length};
    run_execute(registry, run);
    extension->input = input; /* a retry may start before the input is stored */
}

static void execute_with_options(struct task *task, struct run *run)
{
    struct arena arena;
    const pb_task *spec =
        (const pb_task *)arena_unpack(&arena, &pb(task__descriptor), task_get_spec(task));
    if (spec) {
        run->command = spec->command;
        run->options = spec->options;
        if (task_get_live_stdin(task))
            run->stdin_buffer = live_stdin_get_buffer(task_get_live_stdin(task));
        execute_with_input(task, run);
    } else {
        run_fail(run, PB_REASON(ERROR), "the server is out of memory");
    }
    arena_fini(&arena);
}

static void execute_attempt(struct task *task, struct attempt *attempt)
{
    struct start_log *start_log = task->pool->runner->start_log;
    bool counts_crashes = false;
    start_log_slot crash_slot = 0;
    if (task_needs_start_record(task))
        attempt->start_slot = start_log_record_start(start_log, task->entry.id);
    else if ((counts_crashes = task->is_durable && task->function->can_crash_server))
        crash_slot = start_log_enter_function(start_log, task->entry.id);

    if (task->has_options)
        execute_with_options(task, &attempt->run);
    else
        execute_with_input(task, &attempt->run);

    if (counts_crashes)
        start_log_leave_function(start_log, crash_slot);
}

/* A task that runs again keeps its result while it waits, so all but a small one leaves memory. If
 * the spool write fails, it remains in memory. */
static void spool_retained_result(const struct task *task, struct attempt *attempt)
{
    const struct task_extension *extension = task->extension;
    bool has_failed = attempt->run.outcome.reason || fp_token_cancelled(attempt->run.token);
    if (task->is_durable && extension &&
        (extension->period || (extension->max_retries && has_failed)))
        (void)output_move_to_spool(&attempt->output, nullptr);
}

static void report_start(struct event *event)
{
    struct attempt *attempt = CONTAINER_OF(event, struct attempt, start_event);
    const struct task_runner *runner = attempt->task->pool->runner;
    runner->on_started(runner->arg, attempt->task, attempt);
}

static thread_local int64_t last_return_us;

/* In a run of short Invokes, one starts as the previous one returns, which saves reading the clock.
 * A durable task may have waited for its start record in between. */
static int64_t get_start_time_us(const struct task *task)
{
    bool is_consecutive =
        !task->is_durable && completion_batch_is_deferring() && last_return_us > task->changed_us;
    return is_consecutive ? last_return_us : clock_get_wall_us();
}

static fp_status run_attempt(void *arg, fp_token *token, void **)
{
    struct task *task = arg;
    struct task_runner *runner = task->pool->runner;
    struct attempt *attempt = malloc(sizeof *attempt);
    if (!attempt || !start_records_claim(runner->journal, &runner->runtime->lock, task)) {
        free(attempt);
        return FP_OK;
    }
    /* The time is a generation that no attempt before a crash can have used. */
    int64_t now_us = get_start_time_us(task);
    attempt->task = task;
    attempt->runtime = runner->runtime;
    attempt->spool = runner->durable_output.spool;
    attempt->owner = task_get_owner(task);
    attempt->reserved_bytes = 0;
    attempt->reference_count = 1;
    attempt->start_slot = 0;
    attempt->is_finished = false;
    attempt->status = (struct store_status){.started_us = now_us, .generation = (uint64_t)now_us};
    attempt->run = (struct run){
        .function = task->function,
        .token = token,
        .output = &attempt->output,
        .connection_id = task->connection_id,
        .store_id = store_get_id(runner->store),
        .task_id = task->entry.id,
        .attempt_number = task->extension ? task->extension->attempt_count + 1 : 1,
        .owner = task->owner,
    };
    output_init(&attempt->output,
                task->is_durable ? &runner->durable_output : &runner->invoke_output,
                (struct spool_key){task->entry.id, (uint64_t)now_us});
    int64_t wait_us = now_us - task->changed_us;
    completion_batch_post(runner->batch, &attempt->start_event, report_start);
    completion_batch_flush_if_due(runner->batch, now_us, wait_us);

    execute_attempt(task, attempt);
    attempt->returned_us = last_return_us = clock_get_wall_us();
    spool_retained_result(task, attempt);
    return FP_OK;
}

static void report_release(struct event *event)
{
    struct task *task = CONTAINER_OF(event, struct task, release_event);
    const struct task_runner *runner = task->pool->runner;
    runner->on_released(runner->arg, task);
}

static void release_job(void *arg, const fp_outcome *outcome)
{
    struct task *task = arg;
    const struct task_runner *runner = task->pool->runner;
    task->drop_reason = (uint8_t)outcome->reason;
    if (outcome->ran)
        completion_batch_post(runner->batch, &task->release_event, report_release);
    else
        event_lock_post(&runner->runtime->lock, &task->release_event, report_release);
}

fp_job task_runner_create_job(struct task *task)
{
    return (fp_job){
        .run = run_attempt, .arg = task, .release = release_job, .priority = task->priority};
}

static void report_output(struct output *output)
{
    struct attempt *attempt = CONTAINER_OF(output, struct attempt, output);
    event_lock_acquire(&attempt->runtime->lock);
    task_notify(attempt->task, TASK_NOTIFY_OUTPUT, nullptr);
    event_lock_release(&attempt->runtime->lock);
}

static bool reserve_output(struct output *output, uint64_t length, uint64_t *quota)
{
    struct attempt *attempt = CONTAINER_OF(output, struct attempt, output);
    return store_quota_reserve_output(attempt->task->pool->runner->store, attempt, length, quota);
}

void task_runner_set_output_limits(struct task_runner *runner, const struct spool *spool,
                                   uint64_t max_output, uint64_t max_payload)
{
    runner->durable_output = (struct output_policy){
        spool, max_output, "that is the server's --max-output", report_output, reserve_output};
    runner->invoke_output = (struct output_policy){
        nullptr, max_payload,
        "that is the server's --max-payload; submit the task for a larger result", report_output,
        nullptr};
}
