#include "scheduler/triggers.h"

#include "runtime/clock.h"

#include <sys/param.h>

constexpr fp_nanos INITIAL_BACKOFF = 200 * FP_MILLISECOND;
constexpr fp_nanos MAX_BACKOFF = 300 * FP_SECOND;

static void set_due_time(struct task_extension *extension, fp_nanos due_time)
{
    extension->due_time = due_time;
    /* In this order, preemption between the two clock reads cannot make `due_us` early. */
    fp_nanos delay = due_time - fp_now();
    extension->due_us = clock_get_wall_us() + delay / FP_MICROSECOND;
}

static void set_run_delay(struct task_extension *extension, fp_nanos delay)
{
    extension->run_due_time = fp_deadline(delay);
    set_due_time(extension, extension->run_due_time);
}

static fp_nanos get_backoff(uint32_t attempt_count)
{
    fp_nanos backoff = INITIAL_BACKOFF;
    for (uint32_t i = 1; i < attempt_count && backoff < MAX_BACKOFF; i++)
        backoff *= 2;
    return MIN(backoff, MAX_BACKOFF);
}

void triggers_set_initial(struct task *task)
{
    struct task_extension *extension = task->extension;
    if (extension->delay || extension->period)
        set_run_delay(extension, extension->delay);
}

void triggers_restore(struct task *task, int64_t due_us)
{
    struct task_extension *extension = task->extension;
    if (!due_us)
        return;
    /* A longer wait than the task asked for means that the wall clock was set back. */
    fp_nanos max_delay = extension->attempt_count ? get_backoff(extension->attempt_count)
                         : extension->run_count   ? extension->period
                                                  : extension->delay;
    /* After lost commits, recovery counts an attempt even if the initial delay has not elapsed. */
    int64_t now_us = clock_get_wall_us(), age_us = MAX(now_us - task->submitted_us, 0);
    int64_t max_delay_us =
        MAX(max_delay / FP_MICROSECOND, extension->delay / FP_MICROSECOND - age_us);
    int64_t delay_us = MIN(due_us - now_us, max_delay_us);
    set_run_delay(extension, MAX(delay_us, 0) * FP_MICROSECOND);
}

void triggers_set_retry(struct task *task)
{
    set_due_time(task->extension, fp_deadline(get_backoff(task->extension->attempt_count)));
}

void triggers_set_next_run(struct task *task)
{
    struct task_extension *extension = task->extension;
    fp_nanos now = fp_now(), period = extension->period;
    fp_nanos due_time = (extension->is_fixed_rate ? extension->run_due_time : now) + period;
    if (extension->skips_missed_runs && due_time < now)
        due_time += ((now - due_time) / period + 1) * period;
    extension->run_due_time = due_time;
    set_due_time(extension, due_time);
}

void triggers_skip_blocked_runs(struct task *task)
{
    if (task->extension->period && task->extension->run_due_time < fp_now())
        set_run_delay(task->extension, 0);
}

bool triggers_is_due(const struct task *task)
{
    return !task->extension || !task->extension->due_time || task->extension->due_time <= fp_now();
}
