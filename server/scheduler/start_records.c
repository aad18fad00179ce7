#include "scheduler/start_records.h"

#include "runtime/futex.h"

#include <sys/param.h>

constexpr int64_t SHORT_RUN_US = 5000;
constexpr uint64_t AHEAD_FACTOR = 8; /* a record that joins its task's insert costs no write */
constexpr fp_nanos REVOCATION_PERIOD = 20 * FP_MILLISECOND;
constexpr fp_nanos PEAK_LIFETIME = FP_SECOND;
/* For each pool. They bound the tasks that a power loss and a crash make `lost`; see
 * docs/guarantees.md. */
constexpr uint64_t MAX_RECORDS_AHEAD = 16384;
constexpr uint64_t MAX_UNCOMMITTED_STARTS = 4096;

static bool exchange_state(struct task *task, uint32_t expected, enum start_state desired)
{
    return atomic_compare_exchange_strong(&task->start_state, &expected, desired);
}

/* Returns false if the state is already final. */
static bool set_state(struct task *task, enum start_state desired)
{
    uint32_t previous = task->start_state;
    do {
        if (previous == START_CLAIMED || previous == START_WITHDRAWN)
            return false;
    } while (!atomic_compare_exchange_weak(&task->start_state, &previous, desired));
    if (previous == START_AWAITED)
        word_wake_waiter(&task->start_state);
    return true;
}

static void add_record(struct journal *journal, struct task *task)
{
    assert(task->state.current == TASK_QUEUED);
    task->has_start_record = true;
    task_move_to_list(task, TASK_LIST_RECORDED);
    journal_update_task(journal, task);
}

bool start_records_claim(struct journal *journal, struct event_lock *lock, struct task *task)
{
    while (!exchange_state(task, START_ALLOWED, START_CLAIMED)) {
        if (task->start_state == START_WITHDRAWN)
            return false;
        if (!exchange_state(task, START_FORBIDDEN, START_AWAITED))
            continue;
        event_lock_acquire(lock);
        if (task->start_state ==
            START_AWAITED) /* rewriting a record makes it start after the commit */
            add_record(journal, task);
        event_lock_release(lock);
        word_wait_while_equal(&task->start_state, START_AWAITED);
    }
    return true;
}

bool start_records_withdraw(struct task *task)
{
    return set_state(task, START_WITHDRAWN) || task->start_state == START_WITHDRAWN;
}

static void allow_start(struct task *task)
{
    task_move_to_list(task, TASK_LIST_STARTABLE);
    set_state(task, START_ALLOWED);
}

void start_records_handle_commit(struct task *task)
{
    if (task->list == TASK_LIST_RECORDED && task->start_state == START_AWAITED)
        allow_start(task);
}

void start_records_allow_starts(struct pool *pool)
{
    for (struct task *task;
         (task = pool->lists[TASK_LIST_RECORDED]) && !task->is_dirty &&
         pool->list_lengths[TASK_LIST_STARTABLE] + pool->start_rate.count_since_commit <
             MAX_UNCOMMITTED_STARTS;)
        allow_start(task);
}

void start_records_count_run(struct pool *pool, int64_t duration_us)
{
    pool->start_rate.count_since_commit++;
    pool->start_rate.short_count_since_commit += duration_us < SHORT_RUN_US;
    pool->start_rate.has_progressed |= duration_us < SHORT_RUN_US;
}

static uint64_t get_recorded_count(const struct pool *pool)
{
    return pool->list_lengths[TASK_LIST_RECORDED] + pool->list_lengths[TASK_LIST_STARTABLE];
}

static uint64_t get_target_count(const struct pool *pool)
{
    const struct start_rate *rate = &pool->start_rate;
    uint64_t width = pool_get_width(pool), running_count = pool->list_lengths[TASK_LIST_RUNNING];
    uint64_t ahead_count = fp_now() < rate->peak_expiry ? AHEAD_FACTOR * rate->peak_count : 0;
    return width - MIN(running_count, width) + MIN(ahead_count, MAX_RECORDS_AHEAD);
}

static void revoke_surplus_records(void *arg);

static void schedule_revocation(struct journal *journal, struct pool *pool)
{
    struct start_rate *rate = &pool->start_rate;
    rate->journal = journal;
    /* If memory is exhausted, the next commit tries again. */
    if (get_recorded_count(pool) > 0 && !rate->revocation_timer)
        (void)timer_start(pool->batch->runtime, &rate->revocation_timer, REVOCATION_PERIOD,
                          revoke_surplus_records, pool);
}

static void revoke_surplus_records(void *arg)
{
    struct pool *pool = arg;
    struct start_rate *rate = &pool->start_rate;
    struct journal *journal = rate->journal;
    /* Tasks could have started but none finished quickly, so the threads have long tasks. If none
     * could have started, the pool only waits for a slow commit. */
    if (rate->had_startable_tasks && !rate->has_progressed)
        rate->peak_expiry = 0;
    rate->had_startable_tasks = pool->lists[TASK_LIST_STARTABLE] != nullptr;
    rate->has_progressed = false;
    for (uint64_t target = get_target_count(pool); get_recorded_count(pool) > target;) {
        struct task *head = pool->lists[TASK_LIST_RECORDED] ?: pool->lists[TASK_LIST_STARTABLE];
        assert(head);
        struct task *newest = head->prev;
        if (newest->start_state != START_FORBIDDEN &&
            !exchange_state(newest, START_ALLOWED, START_FORBIDDEN))
            break;
        newest->has_start_record = false;
        task_move_to_list_head(newest, TASK_LIST_UNRECORDED);
        journal_update_task(journal, newest);
    }
    schedule_revocation(journal, pool);
}

void start_records_write_ahead(struct journal *journal, struct pool *pool)
{
    struct start_rate *rate = &pool->start_rate;
    if (rate->short_count_since_commit > 0) {
        fp_nanos now = fp_now();
        if (rate->short_count_since_commit >= rate->peak_count || now >= rate->peak_expiry) {
            rate->peak_count = rate->short_count_since_commit;
            rate->peak_expiry = now + PEAK_LIFETIME;
        }
    }
    rate->count_since_commit = rate->short_count_since_commit = 0;
    if (pool->lists[TASK_LIST_UNRECORDED]) {
        for (uint64_t target = get_target_count(pool);
             pool->lists[TASK_LIST_UNRECORDED] && get_recorded_count(pool) < target;)
            add_record(journal, pool->lists[TASK_LIST_UNRECORDED]);
    }
    schedule_revocation(journal, pool);
}
