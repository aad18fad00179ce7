/* Random batches checked against an array, and readers that race the writer. */
#include "store_fixture.h"

#include <pthread.h>
#include <stdatomic.h>

constexpr size_t MIN_TASK_COUNT = 6000;
constexpr size_t MAX_BATCH_SIZE = 150;
constexpr size_t MAX_KEY_SIZE = 200;

enum model_client : uint8_t {
    CLIENT_WITHOUT_KEYS,
    CLIENT_DESCENDING_REQUEST_IDS,
    CLIENT_LONG_REQUEST_IDS,
    CLIENT_REQUEST_IDS,
    CLIENT_IDEMPOTENCY_KEYS,
    CLIENT_COUNT,
};

/* In ascending order of id. */
static struct model_task {
    uint64_t id;
    bool is_stored;
    enum model_client client;
    pb_state state;
    int64_t finished_us;
    size_t key_len;
    uint8_t key[MAX_KEY_SIZE];
} model[MIN_TASK_COUNT + MAX_BATCH_SIZE];

static size_t model_count;
static uint64_t next_task_id = 1;
static unsigned seed = 1;

static unsigned get_random_below(uint64_t bound)
{
    return (unsigned)((uint64_t)rand_r(&seed) % bound);
}

static fp_bytes get_key(const struct model_task *task)
{
    return (fp_bytes){task->key, task->key_len};
}

static void generate_key(struct model_task *task)
{
    static unsigned counters[CLIENT_COUNT];
    enum model_client client = task->client = (enum model_client)get_random_below(CLIENT_COUNT);
    if (client == CLIENT_WITHOUT_KEYS)
        return;
    unsigned counter = counters[client] += 1 + (get_random_below(4) == 0);
    if (client == CLIENT_DESCENDING_REQUEST_IDS)
        counter = UINT16_MAX - counter;
    task->key_len = client == CLIENT_LONG_REQUEST_IDS ? MAX_KEY_SIZE : 4;
    task->key[0] =
        client == CLIENT_IDEMPOTENCY_KEYS ? STORE_KEY_SEPARATOR : STORE_REQUEST_ID_SEPARATOR;
    task->key[1] = client;
    task->key[task->key_len - 2] = (uint8_t)(counter >> 8);
    task->key[task->key_len - 1] = (uint8_t)counter;
}

static struct store_status set_random_state(struct model_task *task, int64_t now_us)
{
    task->state = (pb_state)(PB_STATE(SCHEDULED) + get_random_below(PB_STATE(LOST)));
    task->finished_us = now_us - get_random_below(100) * SECOND_US;
    return (struct store_status){task->state, .finished_us = task->finished_us};
}

static struct store_task generate_task(int64_t now_us)
{
    struct model_task *task = &model[model_count++];
    task->id = next_task_id;
    next_task_id += 1 + (get_random_below(20) == 0);
    task->is_stored = true;
    generate_key(task);
    assert_int_equal(find_task_id(get_key(task)), 0);
    return (struct store_task){task->id, task->id % 3 ? "ann" : "bob",
                               task->id % 5 ? "default" : "io", get_key(task),
                               .status = set_random_state(task, now_us)};
}

static void commit_random_batch(int64_t now_us)
{
    struct store_task inserts[MAX_BATCH_SIZE] = {};
    struct store_update updates[MAX_BATCH_SIZE];
    uint64_t forgotten[MAX_BATCH_SIZE];
    struct store_batch batch = {inserts, 1 + get_random_below(MAX_BATCH_SIZE), updates,
                                .forgotten = forgotten};
    for (size_t i = 0; i < batch.insert_count; i++) {
        size_t index = get_random_below(4) ? i : get_random_below(i + 1);
        inserts[i] = inserts[index];
        inserts[index] = generate_task(now_us);
    }
    for (size_t i = 0; i < MAX_BATCH_SIZE; i++) {
        struct model_task *task = &model[get_random_below(model_count)];
        if (task->is_stored && !pb_state_is_final(task->state))
            updates[batch.update_count++] =
                (struct store_update){task->id, .status = set_random_state(task, now_us)};
    }
    for (unsigned remaining = get_random_below(10); remaining > 0; remaining--) {
        struct model_task *task = &model[get_random_below(model_count)];
        forgotten[batch.forgotten_count++] = task->id;
        task->is_stored &= !pb_state_is_final(task->state);
    }
    assert_succeeds(store_commit(store, &batch, &last_error));
}

struct model_cursor {
    struct store_filter filter;
    size_t index;
};

static const struct model_task *get_next_expected(struct model_cursor *cursor)
{
    const struct store_filter *filter = &cursor->filter;
    while (cursor->index < model_count) {
        const struct model_task *task = &model[cursor->index++];
        bool matches_state = pb_state_is_final(filter->state)
                                 ? task->state == filter->state
                                 : !filter->state || !pb_state_is_final(task->state);
        if (task->is_stored && matches_state && (!filter->owner || task->id % 3 == 0) &&
            (!filter->pool || task->id % 5 == 0))
            return task;
    }
    return nullptr;
}

static fp_status check_next_task(const struct store_task *task, void *cursor, fp_error *error)
{
    const struct model_task *expected = get_next_expected(cursor);
    if (!expected || task->id != expected->id || task->status.state != expected->state)
        return fp_error_set(error, FP_EFAILED, "unexpected task %llu",
                            (unsigned long long)task->id);
    return FP_OK;
}

static void check_lookups(int64_t now_us)
{
    for (struct model_task *task = model; task < model + model_count; task++) {
        fp_status status = look_up_task(task->id);
        if (task->is_stored && pb_state_is_final(task->state)) {
            int64_t overdue_us = now_us - task->finished_us - RETENTION_US;
            task->is_stored = overdue_us < 0 || (overdue_us < 60 * SECOND_US && status == FP_OK);
        }
        assert_int_equal(status, task->is_stored ? FP_OK : FP_EEXPIRED);
        /* The simulated time is shorter than STORE_REQUEST_ID_WINDOW. */
        bool has_key = task->is_stored || task->client != CLIENT_IDEMPOTENCY_KEYS;
        if (task->key_len)
            assert_int_equal(find_task_id(get_key(task)), has_key ? task->id : 0);
    }
}

static void check_scans()
{
    for (pb_state state = 0; state <= PB_STATE(LOST); state++) {
        struct model_cursor expected = {.filter.state = state};
        expected.filter.pool = get_random_below(2) ? "io" : nullptr;
        expected.filter.owner = get_random_below(2) ? "bob" : nullptr;
        expected.filter.limit = 1 + get_random_below(300);
        uint64_t cursor = 0;
        do
            assert_succeeds(store_list_tasks(store, &expected.filter, &cursor, check_next_task,
                                             &expected, &last_error));
        while (cursor);
        assert_null(get_next_expected(&expected));
    }
    struct model_cursor unfinished = {.filter.state = PB_STATE(QUEUED)};
    assert_succeeds(store_recover_tasks(store, check_next_task, &unfinished, &last_error));
    assert_null(get_next_expected(&unfinished));
}

static void test_store_matches_the_model_and_leaks_no_rows(void **)
{
    int64_t now_us = START_US;
    for (int round = 1; model_count < MIN_TASK_COUNT; round++) {
        commit_random_batch(now_us += 30 * SECOND_US);
        if (round % 20 == 0)
            next_task_id = reopen_store();
        run_maintenance(now_us);
        if (round % 12 == 0) {
            check_lookups(now_us);
            check_scans();
        }
    }
    static struct store_update updates[MIN_TASK_COUNT + MAX_BATCH_SIZE];
    size_t count = 0;
    for (size_t i = 0; i < model_count; i++) {
        if (model[i].is_stored && !pb_state_is_final(model[i].state))
            updates[count++] =
                (struct store_update){model[i].id, .status = make_status(PB_STATE(LOST))};
    }
    assert_succeeds(COMMIT(.updates = updates, .update_count = count));
    run_maintenance_for(now_us, 2 * STORE_REQUEST_ID_WINDOW);
    assert_int_equal(execute_sql("SELECT (SELECT count(*) FROM tasks) + (SELECT count(*) FROM"
                                 " updates) + (SELECT count(*) FROM blocks) + (SELECT count(*)"
                                 " FROM claims) + (SELECT count(*) FROM tombstones)"),
                     0);
}

constexpr uint64_t RACE_TASK_COUNT = 600;
static _Atomic uint64_t last_committed_id;

#define COUNTER_KEY(task_id)                                                                       \
    ((fp_bytes){(uint8_t[]){'#', (uint8_t)((task_id) / 16), (task_id) % 16}, 3})

/* Looking up the next key makes the cache load a prefix while its commit is in progress. */
static void *read_committed_tasks(void *has_failed)
{
    for (uint64_t task_id; (task_id = last_committed_id) < RACE_TASK_COUNT; sched_yield()) {
        struct store_task *next = nullptr, *by_key = nullptr, *by_id = nullptr;
        if (store_find_key(store, COUNTER_KEY(task_id + 1), &next, nullptr) != FP_OK ||
            store_find_key(store, COUNTER_KEY(task_id), &by_key, nullptr) != FP_OK || !by_key ||
            by_key->id != task_id || store_get_task(store, task_id, &by_id, nullptr) != FP_OK)
            *(atomic_bool *)has_failed = true;
        free(next);
        free(by_key);
        free(by_id);
    }
    return nullptr;
}

static void commit_counter_task(uint64_t task_id)
{
    assert_succeeds(
        insert_task(make_keyed_task(task_id, PB_STATE(SUCCEEDED), COUNTER_KEY(task_id))));
    last_committed_id = task_id;
}

static void test_committed_task_is_immediately_visible_to_every_thread(void **)
{
    pthread_t readers[2];
    atomic_bool has_failed = false;
    commit_counter_task(1);
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&readers[i], nullptr, read_committed_tasks, &has_failed),
                         0);
    for (uint64_t task_id = 2; task_id <= RACE_TASK_COUNT; task_id++)
        commit_counter_task(task_id);
    for (size_t i = 0; i < 2; i++)
        pthread_join(readers[i], nullptr);
    assert_false(has_failed);
}

int main()
{
    const struct CMUnitTest tests[] = {
        store_test(test_store_matches_the_model_and_leaks_no_rows),
        store_test(test_committed_task_is_immediately_visible_to_every_thread),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
