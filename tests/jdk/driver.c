/* Runs the scripts of compare.py on a farpool thread pool. */
#include <farpool/executor.h>

#include <inttypes.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_TASKS = 64;
constexpr int MAX_FIELDS = 6;

struct task {
    sem_t semaphore;
    bool ignores_cancel;
    bool exit_requested;
    atomic_bool fails;
    atomic_bool released;
    _Atomic char body;
    fp_future *future;
};

static fp_pool *pool;
static struct task tasks[MAX_TASKS];
static int task_count;
static pthread_t main_thread;

[[noreturn]] static void exit_with_error(const char *message)
{
    fprintf(stderr, "driver: %s\n", message);
    exit(1);
}

static void post_semaphore(void *task)
{
    sem_post(&((struct task *)task)->semaphore);
}

static fp_status wait_on_semaphore(void *arg, fp_token *token, void **)
{
    struct task *task = arg;
    if (pthread_equal(pthread_self(), main_thread)) {
        task->body = 'c';
        return FP_OK;
    }
    fp_token *observed_token = task->ignores_cancel ? nullptr : token;
    fp_cancel_hook hook;
    fp_token_on_cancel(observed_token, &hook, post_semaphore, task);
    task->body = 'r';
    sem_wait(&task->semaphore);
    fp_token_remove_hook(observed_token, &hook);
    if (fp_token_cancelled(observed_token)) {
        task->body = 'i';
        return FP_EINTERRUPTED;
    }
    task->body = task->fails ? 'f' : 'd';
    return task->fails ? FP_EFAILED : FP_OK;
}

static void record_release(void *task, const fp_outcome *)
{
    ((struct task *)task)->released = true;
}

/* ---- Observing ---- */

static bool is_quiescent(void)
{
    unsigned running = 0;
    unsigned waiting = 0;
    for (struct task *task = tasks; task < tasks + task_count; task++) {
        char body = task->body;
        if (body == 'x' || task->released)
            continue;
        if (body == 'w')
            waiting++;
        else if (body == 'r' && !task->exit_requested)
            running++;
        else
            return false;
    }
    fp_pool_config config = fp_pool_get_config(pool);
    fp_pool_stats stats = fp_pool_get_stats(pool);
    bool closed = stats.state != FP_POOL_RUNNING;
    unsigned max_idle = closed ? 0 : config.keep_alive ? config.max : config.core;
    return stats.active == running && stats.queued == waiting &&
           (stats.threads == running || (waiting == 0 && stats.threads <= max_idle)) &&
           (stats.threads > 0 || !closed || stats.state == FP_POOL_TERMINATED);
}

static void wait_until_quiescent(void)
{
    for (fp_nanos deadline = fp_deadline(60 * FP_SECOND); !is_quiescent();) {
        if (fp_now() > deadline)
            exit_with_error("the pool is not quiescent after 60 s");
        fp_token_sleep(nullptr, 10 * FP_MICROSECOND);
    }
}

static void print_observation(void)
{
    fp_pool_stats stats = fp_pool_get_stats(pool);
    printf("%s threads=%u active=%u largest=%u queued=%" PRIu64 " completed=%" PRIu64,
           fp_pool_state_text(stats.state), stats.threads, stats.active, stats.largest,
           stats.queued, stats.completed);
    for (struct task *task = tasks; task < tasks + task_count; task++)
        printf(" %c%c", task->body,
               task->future ? "ppsfc"[fp_future_get_state(task->future)] : '-');
    putchar('\n');
}

/* ---- Steps. Each prints its result. ---- */

static void destroy_pool(void)
{
    fp_pool_destroy(pool);
    while (task_count) {
        fp_future_release(tasks[--task_count].future);
        sem_destroy(&tasks[task_count].semaphore);
    }
}

static void create_pool(const int *numbers, const char *policy)
{
    static const char *const policies[] = {"abort", "caller-runs", "discard", "discard-oldest"};
    destroy_pool();
    fp_pool_config config = {.core = (unsigned)numbers[1],
                             .max = (unsigned)numbers[2],
                             .queue = numbers[3],
                             .keep_alive = numbers[5] * 3600 * FP_SECOND};
    while (config.reject < FP_REJECT_DISCARD_OLDEST && strcmp(policies[config.reject], policy) != 0)
        config.reject++;
    fp_error error;
    if (fp_pool_create(&config, &pool, &error) != FP_OK)
        exit_with_error(error.message);
}

static void submit_task(bool with_future, bool ignores_cancel)
{
    if (task_count == MAX_TASKS)
        exit_with_error("too many tasks in one script");
    struct task *task = &tasks[task_count++];
    *task = (struct task){.ignores_cancel = ignores_cancel, .body = 'w'};
    sem_init(&task->semaphore, 0, 0);
    fp_job job = {.run = wait_on_semaphore, .arg = task, .release = record_release};
    fp_status status =
        with_future ? fp_pool_submit(pool, &job, &task->future) : fp_pool_execute(pool, &job);
    if (status != FP_OK)
        task->body = 'x';
    printf("%s", status == FP_OK          ? "accepted"
                 : status == FP_EFULL     ? "full"
                 : status == FP_ESHUTDOWN ? "closed"
                                          : fp_status_text(status));
}

/* Returns false if no task is running. */
static bool unblock_task(int index, bool fail)
{
    struct task *running[MAX_TASKS];
    int count = 0;
    for (struct task *task = tasks; task < tasks + task_count; task++)
        if (task->body == 'r' && !task->exit_requested)
            running[count++] = task;
    if (count == 0)
        return false;
    struct task *task = running[index % count];
    task->fails = fail;
    task->exit_requested = true;
    post_semaphore(task);
    return true;
}

static bool is_interruptible(const struct task *task)
{
    return task->body == 'r' && !task->ignores_cancel;
}

static void cancel_task(int age, bool interrupt)
{
    struct task *task = age < task_count ? &tasks[task_count - 1 - age] : nullptr;
    if (!task || !task->future)
        return;
    bool will_end = interrupt && is_interruptible(task);
    bool won = fp_future_cancel(task->future, interrupt);
    task->exit_requested |= won && will_end;
    printf("%s", won ? "true" : "false");
}

static void resize_pool(int core, int max)
{
    fp_pool_config config = fp_pool_get_config(pool);
    config.core = (unsigned)core;
    config.max = (unsigned)max;
    fp_error error;
    if (fp_pool_reconfigure(pool, &config, &error) != FP_OK)
        exit_with_error(error.message);
}

static bool print_drained(void *, const fp_job *job)
{
    printf(":%td", (struct task *)job->arg - tasks);
    return false;
}

static void shutdown_now(void)
{
    for (struct task *task = tasks; task < tasks + task_count; task++)
        task->exit_requested |= is_interruptible(task);
    printf("drained");
    fp_pool_shutdown_now(pool, print_drained, nullptr);
}

static void run_step(const char *const *fields, const int *numbers)
{
    const char *verb = fields[0];
    if (strcmp(verb, "pool") == 0) {
        create_pool(numbers, fields[4]);
    } else if (strcmp(verb, "submit") == 0 || strcmp(verb, "execute") == 0) {
        submit_task(*verb == 's', numbers[1]);
    } else if (strcmp(verb, "open") == 0 || strcmp(verb, "fail") == 0) {
        unblock_task(numbers[1], *verb == 'f');
    } else if (strcmp(verb, "cancel") == 0) {
        cancel_task(numbers[1], numbers[2]);
    } else if (strcmp(verb, "resize") == 0) {
        resize_pool(numbers[1], numbers[2]);
    } else if (strcmp(verb, "prestart") == 0) {
        printf("%s", fp_pool_prestart(pool, 1) ? "true" : "false");
    } else if (strcmp(verb, "shutdown") == 0) {
        fp_pool_shutdown(pool);
    } else if (strcmp(verb, "shutdown-now") == 0) {
        shutdown_now();
    } else if (strcmp(verb, "end") == 0) {
        shutdown_now();
        while (unblock_task(0, false))
            continue;
    } else {
        exit_with_error("unknown step");
    }
}

int main(void)
{
    main_thread = pthread_self();
    char line[128];
    while (fgets(line, sizeof line, stdin)) {
        const char *fields[MAX_FIELDS];
        int numbers[MAX_FIELDS];
        char *rest = line;
        for (int i = 0; i < MAX_FIELDS; i++) {
            fields[i] = rest ? strsep(&rest, " \n") : "";
            numbers[i] = (int)strtol(fields[i], nullptr, 10);
        }
        putchar('[');
        run_step(fields, numbers);
        printf("] ");
        wait_until_quiescent();
        print_observation();
    }
    destroy_pool();
    return 0;
}
