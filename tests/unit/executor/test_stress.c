/* Several threads submit, cancel, interrupt, resize and shut down one pool at random. Afterwards
 * every job must be accounted for exactly once. FARPOOL_STRESS_SEEDS sets how many rounds run.
 *
 * A job's fields are plain, so the thread sanitizer also checks the orderings that the executor
 * promises. */
#include "fault_injector.h"
#include "job_fixture.h"

#include <sched.h>
#include <stdlib.h>

constexpr int ACTORS = 3;
constexpr int JOBS_PER_ACTOR = 150;
constexpr int DEFAULT_SEEDS = 150;

struct stress_job {
    uint64_t behavior;
    fp_future *future;
    fp_status submit_status;
    int runs;
    int releases;
    int drained;
    bool periodic;
    bool cancel_won;
    bool ran_after_release;
    fp_outcome outcome;
};

struct actor {
    struct round *round;
    pthread_t thread;
    uint64_t random;
    struct stress_job jobs[JOBS_PER_ACTOR];
};

struct round {
    fp_pool *pool;
    fp_pool_kind kind;
    atomic_int workers_alive;
    atomic_int terminations;
    atomic_uint factory_calls;
    atomic_long drained;
    struct actor actors[ACTORS];
};

static fp_status fork_recursively(void *depth, fp_token *token, void **value)
{
    if (!depth)
        return FP_OK;
    void *next_depth = (void *)((intptr_t)depth - 1);
    fp_subtask half;
    fp_fork(&half, fork_recursively, next_depth, token);
    if ((intptr_t)depth % 3 == 0)
        sched_yield();
    fork_recursively(next_depth, token, value);
    return fp_join(&half, nullptr);
}

static bool yield_once(void *)
{
    return sched_yield() == 0;
}

static fp_status run_job(void *arg, fp_token *token, void **value)
{
    struct stress_job *job = arg;
    job->runs++;
    job->ran_after_release |= job->releases > 0;
    *value = malloc(1); /* LeakSanitizer checks that it is freed */
    void *unused;
    switch (job->behavior % 16) {
    case 0:
        return fp_token_sleep(token, 50 * FP_MICROSECOND);
    case 1:
        return FP_EIO;
    case 2:
        return fork_recursively((void *)4, token, &unused);
    case 3:
        return fp_managed_block(yield_once, nullptr, nullptr);
    default:
        return job->runs > 3 ? FP_ELIMIT : FP_OK;
    }
}

static void record_release(void *arg, const fp_outcome *outcome)
{
    struct stress_job *job = arg;
    job->releases++;
    job->outcome = *outcome;
}

static bool record_drained(void *, const fp_job *job)
{
    ((struct stress_job *)job->arg)->drained++;
    return false;
}

static void record_worker_start(void *round)
{
    ((struct round *)round)->workers_alive++;
}

static void record_worker_exit(void *round)
{
    ((struct round *)round)->workers_alive--;
}

static void record_termination(void *context)
{
    struct round *round = context;
    round->terminations += round->workers_alive == 0 ? 1 : 100;
}

static int create_thread_or_fail(void *round, pthread_t *thread, void *(*start)(void *), void *arg)
{
    atomic_int thread_quota = ++((struct round *)round)->factory_calls % 7 != 0;
    return create_limited_thread(&thread_quota, thread, start, arg);
}

static fp_pool_config generate_config(struct round *round, uint64_t *random)
{
    fp_pool_config config = {
        .kind = round->kind,
        .thread_factory = create_thread_or_fail,
        .factory_context = round,
        .hooks = {record_worker_start, record_worker_exit, .terminated = record_termination,
                  .context = round},
    };
    do {
        config.core = generate_random(random) % 4;
        config.max = 1 + generate_random(random) % 4;
        config.keep_alive =
            generate_random(random) % 2 ? HOUR : (fp_nanos)generate_random(random) % 99999;
        config.queue = (int64_t[]){-1, -1, 0, 1, 4, 80}[generate_random(random) % 6];
        config.reject = generate_random(random) % FP_REJECT_CUSTOM;
        config.core_timeout = generate_random(random) % 2;
        config.grow_first = generate_random(random) % 3 == 0;
        config.cancel_delayed_on_shutdown = generate_random(random) % 2;
        config.keep_periodic_on_shutdown = generate_random(random) % 2;
    } while (fp_pool_config_validate(&config, nullptr) != FP_OK);
    return config;
}

static fp_status submit_random_job(struct actor *actor, struct stress_job *job)
{
    fp_pool *pool = actor->round->pool;
    uint64_t method = generate_random(&actor->random) % 8;
    job->behavior = generate_random(&actor->random);
    fp_job spec = {run_job, job, record_release, free,
                   .flags = job->behavior % 31 ? 0 : FP_JOB_ADMITTED};
    if (job->behavior % 5 == 0)
        spec.priority = (int)(generate_random(&actor->random) % 5) - 2;
    fp_nanos delay = (fp_nanos)generate_random(&actor->random) % (300 * FP_MICROSECOND);
    if (method < 2)
        return fp_pool_execute(pool, &spec);
    if (method < 5 || actor->round->kind != FP_POOL_SCHEDULED)
        return fp_pool_submit(pool, &spec, &job->future);
    if (method < 7)
        return fp_pool_schedule(pool, &spec, delay, &job->future);
    job->periodic = true;
    fp_period period = {.period = 1 + delay, .fixed_rate = delay % 2};
    if (job->behavior % 16 < 4)
        job->behavior = 4; /* a body that ends its series */
    return fp_pool_schedule_periodic(pool, &spec, &period, &job->future);
}

static void apply_random_operation(struct actor *actor, struct stress_job *job)
{
    struct round *round = actor->round;
    uint64_t choice = generate_random(&actor->random) % 1000;
    if (choice < 1) {
        fp_pool_shutdown(round->pool);
    } else if (choice < 2) {
        round->drained += (long)fp_pool_shutdown_now(round->pool, record_drained, nullptr);
    } else if (choice < 40) {
        fp_pool_config config = generate_config(round, &actor->random);
        if (fp_pool_reconfigure(round->pool, &config, nullptr) != FP_OK)
            abort();
    } else if (choice < 300 && job->future) {
        job->cancel_won |= fp_future_cancel(job->future, choice % 2);
    } else if (choice < 350 && job->future) {
        fp_future_interrupt(job->future, FP_REASON_TIMEOUT);
    } else if (choice < 400 && job->future) {
        /* With no timeout, so that a lost wake-up hangs the test. */
        fp_future_wait_any(&job->future, 1, FP_FOREVER, nullptr);
    } else if (choice < 420 && job->future) {
        fp_future_wait_stopped(job->future, FP_FOREVER);
    }
}

static void *run_actor(void *arg)
{
    struct actor *actor = arg;
    for (size_t i = 0; i < JOBS_PER_ACTOR; i++) {
        actor->jobs[i].submit_status = submit_random_job(actor, &actor->jobs[i]);
        apply_random_operation(actor,
                               &actor->jobs[i - generate_random(&actor->random) % 4 % (i + 1)]);
    }
    return nullptr;
}

static const char *find_violation(const struct stress_job *job)
{
    if (job->submit_status != FP_OK)
        return job->runs || job->releases || job->drained || job->future ? "refused but used"
                                                                         : nullptr;
    if (job->releases != 1 || job->ran_after_release)
        return "not released exactly once, at the end";
    if (!job->periodic && job->runs + job->drained > 1)
        return "run or drained more than once";
    if (job->outcome.ran != (job->runs > 0))
        return "wrong about having run";
    if (!job->runs && job->outcome.reason == FP_REASON_NONE)
        return "dropped without a reason";
    if (job->drained != (job->outcome.reason == FP_REASON_DRAINED))
        return "drained and reported differently";
    if (job->cancel_won != (job->outcome.reason == FP_REASON_REQUESTED))
        return "cancel's result disagrees with the outcome";
    if (job->future && (fp_future_get(job->future, 0, nullptr) != job->outcome.status ||
                        fp_future_wait_stopped(job->future, 0) != FP_OK))
        return "future and release disagree";
    return nullptr;
}

static void check_round(struct round *round, uint64_t seed)
{
    long drained = 0;
    for (int a = 0; a < ACTORS; a++) {
        for (int i = 0; i < JOBS_PER_ACTOR; i++) {
            struct stress_job *job = &round->actors[a].jobs[i];
            const char *violation = find_violation(job);
            if (violation)
                fail_msg("seed %d, actor %d, job %d: %s", (int)seed, a, i, violation);
            drained += job->drained;
            fp_future_release(job->future);
        }
    }
    assert_int_equal(drained, round->drained);
    assert_int_equal(round->terminations, 1);
}

static void run_round(fp_pool_kind kind, uint64_t seed)
{
    struct round *round = calloc(1, sizeof *round);
    assert_non_null(round);
    uint64_t random = seed * 3 + kind;
    round->kind = kind;
    fp_pool_config config = generate_config(round, &random);
    assert_ok(fp_pool_create(&config, &round->pool, nullptr));
    for (int a = 0; a < ACTORS; a++) {
        round->actors[a].round = round;
        round->actors[a].random = generate_random(&random);
        assert_int_equal(
            pthread_create(&round->actors[a].thread, nullptr, run_actor, &round->actors[a]), 0);
    }
    for (int a = 0; a < ACTORS; a++)
        pthread_join(round->actors[a].thread, nullptr);
    fp_pool_shutdown(round->pool);
    if (fp_pool_await_termination(round->pool, TIMEOUT) != FP_OK)
        fail_msg("seed %d: the pool did not terminate", (int)seed);
    fp_pool_stats end = get_stats(round->pool);
    assert_true(end.largest <= 4 && end.threads == 0 && end.active == 0 && end.queued == 0);
    assert_ok(fp_pool_destroy(round->pool));
    check_round(round, seed);
    free(round);
}

static void run_rounds(fp_pool_kind kind)
{
    const char *setting = getenv("FARPOOL_STRESS_SEEDS");
    uint64_t seeds = setting ? strtoull(setting, nullptr, 10) : DEFAULT_SEEDS;
    for (uint64_t seed = 0; seed < seeds; seed++)
        run_round(kind, seed);
}

TEST(a_thread_pool_accounts_for_every_job)
{
    run_rounds(FP_POOL_THREADS);
}

TEST(a_scheduled_pool_accounts_for_every_job)
{
    run_rounds(FP_POOL_SCHEDULED);
}

TEST(a_fork_join_pool_accounts_for_every_job)
{
    run_rounds(FP_POOL_FORKJOIN);
}

static void *cancel_all(void *jobs)
{
    for (struct stress_job *job = jobs; job < (struct stress_job *)jobs + JOBS_PER_ACTOR; job++)
        job->cancel_won = fp_future_cancel(job->future, true);
    return nullptr;
}

TEST(cancellation_can_race_with_the_pools_destruction)
{
    for (int seed = 0; seed < DEFAULT_SEEDS; seed++) {
        struct stress_job jobs[JOBS_PER_ACTOR] = {0};
        fp_pool_config config = fp_preset_fixed(2);
        fp_pool *pool;
        assert_ok(fp_pool_create(&config, &pool, nullptr));
        for (int i = 0; i < JOBS_PER_ACTOR; i++)
            assert_ok(fp_pool_submit(pool, &(fp_job){run_job, &jobs[i], record_release, free, 0, 0},
                                     &jobs[i].future));
        pthread_t canceller;
        assert_int_equal(pthread_create(&canceller, nullptr, cancel_all, jobs), 0);
        if (seed % 2)
            fp_pool_shutdown_now(pool, record_drained, nullptr);
        assert_ok(fp_pool_destroy(pool));
        for (int i = 0; i < JOBS_PER_ACTOR; i++)
            assert_int_equal(jobs[i].releases, 1);
        pthread_join(canceller, nullptr);
        for (int i = 0; i < JOBS_PER_ACTOR; i++) {
            assert_null(find_violation(&jobs[i]));
            fp_future_release(jobs[i].future);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_thread_pool_accounts_for_every_job),
        CASE(a_scheduled_pool_accounts_for_every_job),
        CASE(a_fork_join_pool_accounts_for_every_job),
        CASE(cancellation_can_race_with_the_pools_destruction),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
