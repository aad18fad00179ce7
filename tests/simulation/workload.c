#include "workload.h"

#include "base/array.h"
#include "client.h"
#include "connection.h"
#include "history.h"
#include "machine.h"
#include "memory_store.h"
#include "process.h"
#include "token.h"

#include <inttypes.h>

constexpr unsigned MAX_ACTIONS = 60;
constexpr fp_nanos RESOLUTION_TIMEOUT = 120 * FP_SECOND;

#define METHOD(name) PB(CALL__METHOD_##name)

static const char CREATED_POOL[] = "created";

/* The probabilities of the options of a task. A history has 0 for about half of them, since most
 * defects need a few features to be frequent and the others to be absent. */
struct option_percents {
    unsigned invoke, idempotent, key, priority, retries, timeout, delay, period, dependency;
    unsigned large_input, deadline;
};

static struct option_percents percents;
static fp_nanos time_scale; /* the maximum interval between actions */
static struct config config;
static struct config_pool configured_pools[2];
static bool has_created_pool;
static bool is_stopping; /* the running server was sent a signal, or may have been shut down */

static unsigned draw_percent(unsigned percent)
{
    return random_chance(50) ? percent : 0;
}

static uint64_t draw_milliseconds(void)
{
    return 1 + (uint64_t)(random_duration(4 * time_scale) / FP_MILLISECOND);
}

static uint64_t draw_deadline_ms(void)
{
    return random_chance(percents.deadline) ? draw_milliseconds() : 0;
}

/* ---- Configuration ---- */

static pb_pool_spec draw_pool_spec(const char *name)
{
    static char *const policies[] = {"abort", "block", "discard", "discard-oldest", "caller-runs"};
    bool is_serial = name == SERIAL_POOL;
    pb_pool_spec spec = PB(POOL_SPEC__INIT);
    spec.name = (char *)name;
    spec.reject = policies[random_below(ARRAY_LENGTH(policies) - is_serial)];
    spec.threads_setting_case = PB(POOL_SPEC__THREADS_SETTING_THREADS);
    spec.threads = is_serial ? 1 : 1 + random_below(3);
    spec.queue_setting_case = PB(POOL_SPEC__QUEUE_SETTING_QUEUE);
    spec.queue = RANDOM_CHOICE(0, 1, 2, 100, 100);
    spec.queue += spec.queue == 0 && spec.reject == policies[3];
    TRACE("pool %s: %" PRIu32 " threads, queue %" PRId64 ", %s", name, spec.threads, spec.queue,
          spec.reject);
    return spec;
}

static int64_t draw_max_running(void)
{
    return random_chance(50) ? QUOTA_UNLIMITED : 1 + (int64_t)random_below(3);
}

static void draw_configuration(void)
{
    time_scale = RANDOM_CHOICE(FP_MILLISECOND, 20 * FP_MILLISECOND, 500 * FP_MILLISECOND);
    unsigned *options[] = {&percents.invoke,      &percents.idempotent, &percents.key,
                           &percents.priority,    &percents.retries,    &percents.timeout,
                           &percents.delay,       &percents.period,     &percents.dependency,
                           &percents.large_input, &percents.deadline};
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++)
        *options[i] = draw_percent(options[i] == &percents.period ? 10 : 35);
    function_behavior.max_duration = time_scale * RANDOM_CHOICE(1, 8);
    function_behavior.failure_percent = draw_percent(30);
    store_faults.max_latency = time_scale / RANDOM_CHOICE(1, 8, 100);
    store_faults.deletion_percent = draw_percent(15);
    configured_pools[0] = (struct config_pool){"default", draw_pool_spec("default")};
    configured_pools[1] = (struct config_pool){SERIAL_POOL, draw_pool_spec(SERIAL_POOL)};
    config = (struct config){.state_dir = "state",
                             .keys = "keys",
                             .max_payload = 1 << 20,
                             .max_output = 1 << 20,
                             .max_unsent = 1 << 20,
                             .max_calls = 1000,
                             .max_connections = 1000,
                             .pools = configured_pools,
                             .pool_count = ARRAY_LENGTH(configured_pools)};
    config.grace = random_duration(4 * time_scale);
    config.max_queued_bytes = random_chance(25) ? 4096 : 1 << 20;
    config.max_scheduled = random_chance(10) ? 2 : 1000;
    token_reset(draw_max_running());
}

/* ---- The clients' actions ---- */

/* Returns nullptr if the drawn task has no handle. Prefers recent tasks. */
static struct model_task *draw_task(void)
{
    unsigned count = (unsigned)model.task_count;
    if (count == 0)
        return nullptr;
    struct model_task *task = &model.tasks[count - 1 - random_below(1 + random_below(count))];
    return task->is_acknowledged ? task : nullptr;
}

static const char *draw_pool_name(void)
{
    if (has_created_pool && random_chance(40))
        return CREATED_POOL;
    return random_chance(60) ? SERIAL_POOL : "default";
}

static pb_options draw_options(bool is_invoke)
{
    pb_options options = PB(OPTIONS__INIT);
    options.priority = random_chance(percents.priority) ? (int32_t)RANDOM_CHOICE(-1, 1, 2) : 0;
    options.retries = random_chance(percents.retries) ? 1 + random_below(2) : 0;
    options.timeout_ms = random_chance(percents.timeout) ? draw_milliseconds() : 0;
    options.delay_ms = random_chance(percents.delay) ? draw_milliseconds() : 0;
    if (!is_invoke && random_chance(percents.period)) {
        uint64_t period_ms = draw_milliseconds() + (uint64_t)(time_scale / FP_MILLISECOND);
        *(random_chance(50) ? &options.fixed_rate_ms : &options.fixed_delay_ms) = period_ms;
        options.continue_on_failure = random_chance(50);
        options.skip_missed = random_chance(50);
    }
    return options;
}

static void submit_task(struct client *client)
{
    if (model.definition_count == MAX_DEFINITIONS)
        return;
    struct definition *definition = &model.definitions[model.definition_count];
    *definition = (struct definition){.index = (uint8_t)model.definition_count++,
                                      .created_time = simulated_time};
    definition->is_invoke = random_chance(percents.invoke);
    definition->is_idempotent = random_chance(percents.idempotent);
    definition->pool = draw_pool_name();
    definition->input_length = random_chance(percents.large_input) ? STORE_INLINE_INPUT + 1 : 1;
    definition->options = draw_options(definition->is_invoke);
    if (!definition->is_invoke && random_chance(percents.key))
        definition->key = (char)('a' + random_below(4));
    if (random_chance(percents.dependency))
        definition->dependency = draw_task();
    const pb_options *options = &definition->options;
    TRACE("definition %u: pool %s, idempotent %d, key '%.1s', input %zu, priority %" PRId32
          ", retries %" PRIu32 ", timeout %" PRIu64 ", delay %" PRIu64 ", period %" PRIu64
          ", after %" PRIu64,
          definition->index, definition->pool, definition->is_idempotent, &definition->key,
          definition->input_length, options->priority, options->retries, options->timeout_ms,
          options->delay_ms, options->fixed_rate_ms + options->fixed_delay_ms,
          definition->dependency ? definition->dependency->id : 0);
    client_submit(client, definition, draw_deadline_ms());
}

static void submit_several_tasks(struct client *client)
{
    for (unsigned count = 2 + random_below(4); count > 0; count--)
        submit_task(client);
}

static void repeat_key(struct client *client)
{
    struct definition *definition =
        &model.definitions[random_below((unsigned)model.definition_count)];
    if (model.definition_count > 0 && definition->key)
        client_submit(client, definition, draw_deadline_ms());
}

static void send_task_call(struct client *client, pb_call_case method)
{
    struct model_task *task = draw_task();
    struct model_task *other = method == METHOD(AWAIT) ? draw_task() : nullptr;
    if (task)
        client_send_task_call(client, method, task, other, draw_deadline_ms());
}

static void read_task(struct client *client)
{
    send_task_call(client, (pb_call_case)RANDOM_CHOICE(METHOD(POLL), METHOD(AWAIT), METHOD(AWAIT),
                                                       METHOD(READ_OUTPUT)));
}

static void cancel_task(struct client *client)
{
    if (random_chance(percents.invoke))
        client_cancel_invoke(client);
    else
        send_task_call(client, METHOD(CANCEL));
}

static void forget_task(struct client *client)
{
    send_task_call(client, METHOD(FORGET));
}

static void list_tasks(struct client *client)
{
    pb_list_tasks_request request = PB(LIST_TASKS_REQUEST__INIT);
    pb_call call = PB(CALL__INIT);
    call.method_case = METHOD(LIST_TASKS);
    call.list_tasks = &request;
    client_send_call(client, &call);
}

static void change_pool(struct client *client)
{
    bool creates = random_chance(50);
    pb_pool_spec spec = draw_pool_spec(creates || random_chance(50) ? CREATED_POOL : "default");
    pb_call call = PB(CALL__INIT);
    call.method_case = creates ? METHOD(CREATE_POOL) : METHOD(UPDATE_POOL);
    call.create_pool = &spec;
    has_created_pool |= creates;
    client_send_call(client, &call);
}

static void change_max_running(struct client *client)
{
    pb_quotas quotas = PB(QUOTAS__INIT);
    quotas.max_running_setting_case = PB(QUOTAS__MAX_RUNNING_SETTING_MAX_RUNNING);
    quotas.max_running = draw_max_running();
    pb_update_token_request request = PB(UPDATE_TOKEN_REQUEST__INIT);
    request.name = simulated_token.name;
    request.quotas = &quotas;
    pb_call call = PB(CALL__INIT);
    call.method_case = METHOD(UPDATE_TOKEN);
    call.update_token = &request;
    client_send_call(client, &call);
}

static void send_shutdown(struct client *client, const char *pool)
{
    pb_pool_selector selector = PB(POOL_SELECTOR__INIT);
    pb_call call = PB(CALL__INIT);
    selector.pool = (char *)pool;
    call.method_case = random_chance(50) ? METHOD(SHUTDOWN) : METHOD(SHUTDOWN_NOW);
    call.shutdown = &selector;
    client_send_call(client, &call);
    TRACE("  pool '%s'", pool);
    call.method_case = METHOD(AWAIT_TERMINATION);
    client_send_call(client, &call);
}

static void shut_down_pool(struct client *client)
{
    send_shutdown(client, draw_pool_name());
}

static void shut_down_server(struct client *client)
{
    is_stopping = true;
    send_shutdown(client, "");
}

/* ---- Faults ---- */

static void toggle_commit_failures(struct client *)
{
    store_faults.failure_percent =
        store_faults.failure_percent ? 0 : (unsigned)RANDOM_CHOICE(30, 100);
    TRACE("%u%% of commits fail", store_faults.failure_percent);
}

static void toggle_full_disk(struct client *)
{
    store_faults.is_full = !store_faults.is_full;
    TRACE("the disk is %s", store_faults.is_full ? "full" : "not full");
}

static void terminate_server(struct client *)
{
    is_stopping = true;
    process_terminate();
}

static void kill_server(struct client *)
{
    process_kill();
}

static void reboot_machine(struct client *)
{
    process_kill();
    machine_reboot();
}

static void back_up_store(struct client *)
{
    TRACE("the store is backed up");
    memory_store_back_up();
}

static void restore_store(struct client *)
{
    bool is_detected = random_chance(50);
    process_kill();
    TRACE("the store is restored%s", is_detected ? ", and reports lost commits" : "");
    memory_store_restore(is_detected);
}

/* ---- A history ---- */

static const struct action {
    void (*run)(struct client *client);
    unsigned weight;
    bool needs_connection;
} actions[] = {
    {submit_task, 30, true},        {submit_several_tasks, 8, true},
    {repeat_key, 12, true},         {read_task, 20, true},
    {cancel_task, 20, true},        {forget_task, 10, true},
    {list_tasks, 2, true},          {change_pool, 6, true},
    {shut_down_pool, 2, true},      {shut_down_server, 2, true},
    {client_disconnect, 10, false}, {toggle_commit_failures, 6, false},
    {toggle_full_disk, 3, false},   {terminate_server, 5, false},
    {kill_server, 5, false},        {reboot_machine, 2, false},
    {back_up_store, 4, false},      {restore_store, 2, false},
    {change_max_running, 6, true},
};

static void start_server_if_stopped(void)
{
    if (process_is_running())
        return;
    is_stopping = false;
    process_start(&config);
}

static void run_random_actions(void)
{
    unsigned weights[ARRAY_LENGTH(actions)], total_weight = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(actions); i++)
        total_weight += weights[i] = i == 0 || random_chance(60) ? actions[i].weight : 0;
    for (unsigned count = 1 + random_below(MAX_ACTIONS); count > 0; count--) {
        start_server_if_stopped();
        process_run_until(simulated_time + random_duration(time_scale));
        size_t index = 0;
        for (unsigned value = random_below(total_weight); value >= weights[index]; index++)
            value -= weights[index];
        struct client *client = client_get(random_below(CLIENT_COUNT));
        if (!actions[index].needs_connection || client_poll(client))
            actions[index].run(client);
    }
}

static void wait_for_exit(void)
{
    process_run_until(simulated_time + RESOLUTION_TIMEOUT);
    CHECK(!process_is_running(), "the server does not exit");
}

/* Sends one call for each handle that has no final state. Returns whether there was any. */
static bool request_final_states(struct client *client, bool are_clients_idle)
{
    bool has_unresolved = false;
    FOR_EACH (task, model.tasks, model.task_count) {
        if (!task->is_acknowledged || task->final_state || task->is_deleted || task->is_rolled_back)
            continue;
        has_unresolved = true;
        if (definition_is_periodic(task->definition) && !task->is_cancel_acknowledged)
            client_send_task_call(client, METHOD(CANCEL), task, nullptr, 0);
        else if (are_clients_idle)
            client_send_task_call(client, METHOD(AWAIT), task, nullptr, 0);
    }
    return has_unresolved;
}

static void resolve_all_tasks(void)
{
    fp_nanos deadline = simulated_time + RESOLUTION_TIMEOUT;
    for (fp_nanos interval = time_scale;; interval += interval / 2) {
        CHECK(simulated_time < deadline, "a call has no reply, or a handle does not resolve");
        start_server_if_stopped();
        process_run_until(simulated_time + interval);
        bool are_connected = true, are_idle = true;
        for (unsigned i = 0; i < CLIENT_COUNT; i++) {
            are_connected &= client_poll(client_get(i));
            are_idle &= client_is_idle(client_get(i));
        }
        if (are_connected && !request_final_states(client_get(0), are_idle) && are_idle)
            return;
    }
}

void workload_run(void)
{
    model.definition_count = model.task_count = model.process_number = 0;
    has_created_pool = false;
    machine_reset();
    memory_store_reset();
    connection_reset_all();
    client_reset_all();
    draw_configuration();
    run_random_actions();

    TRACE("the faults end");
    store_faults = (struct store_faults){.max_latency = store_faults.max_latency};
    if (is_stopping) {
        if (!model.has_announced_shutdown)
            process_terminate();
        wait_for_exit();
    }
    resolve_all_tasks();
    process_terminate();
    wait_for_exit();
}
