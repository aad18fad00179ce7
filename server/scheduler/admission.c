#include "scheduler/admission.h"

#include "scheduler/store_quota.h"
#include "scheduler/throttle.h"
#include "scheduler/triggers.h"
#include "text/escape.h"
#include "text/quantity.h"

#include <inttypes.h>
#include <sys/param.h>

constexpr uint32_t MAX_RETRIES = 10'000;
constexpr size_t MAX_DEPENDENCIES = 10'000;
constexpr size_t MAX_LABEL_LENGTH = 1024;
/* A submission that seems to have waited longer means that the wall clock was set back. */
constexpr int64_t MAX_ADMISSION_DELAY_US = 60 * FP_SECOND / FP_MICROSECOND;

static bool is_periodic(const pb_options *options)
{
    return options && (options->fixed_rate_ms || options->fixed_delay_ms);
}

static fp_status validate_options(const pb_options *options, bool is_durable, fp_error *error)
{
    if (options->retries > MAX_RETRIES)
        return fp_error_set(error, FP_ELIMIT, "%" PRIu32 " retries are over the limit of %" PRIu32,
                            options->retries, MAX_RETRIES);
    if (options->n_after > MAX_DEPENDENCIES)
        return fp_error_set(error, FP_ELIMIT, "%zu dependencies are over the limit of %zu",
                            options->n_after, MAX_DEPENDENCIES);
    if (options->label.len > MAX_LABEL_LENGTH)
        return fp_error_set(error, FP_ELIMIT, "a label of %zu bytes is over the limit of %zu",
                            options->label.len, MAX_LABEL_LENGTH);
    if (!utf8_is_valid(options->label.data, options->label.len))
        return fp_error_set(error, FP_EINVAL, "the label is not UTF-8");
    if (options->fixed_rate_ms && options->fixed_delay_ms)
        return fp_error_set(error, FP_EINVAL, "give a fixed rate or a fixed delay, not both");
    if (!is_durable && is_periodic(options))
        return fp_error_set(error, FP_EINVAL, "a periodic task needs a handle: submit it");
    return FP_OK;
}

static fp_status validate_live_stdin(const pb_task *request, bool is_durable, fp_error *error)
{
    if (!is_durable)
        return fp_error_set(error, FP_EINVAL, "live stdin needs a handle: submit the task");
    if (request->input.len)
        return fp_error_set(error, FP_EINVAL, "give a command input or live stdin, not both");
    if (is_periodic(request->options))
        return fp_error_set(error, FP_EINVAL, "a periodic command cannot have live stdin");
    return FP_OK;
}

static fp_status check_input_length(size_t length, uint64_t limit, const char *setting,
                                    fp_error *error)
{
    char text[QUANTITY_TEXT_SIZE];
    if (length <= limit)
        return FP_OK;
    return fp_error_set(error, FP_ELIMIT, "an input of %zu bytes is over the server's %s of %s",
                        length, setting, size_format(limit, text));
}

fp_status admission_validate(const struct admission *admission, const pb_task *request,
                             pb_role role, bool is_durable, const struct function **function,
                             fp_error *error)
{
    const struct config *config = admission->config;
    size_t length = request->input.len;
    fp_status status = registry_validate_task(admission->registry, request, role, function, error);
    if (status == FP_OK)
        status = check_input_length(length, config->max_payload, "--max-payload", error);
    if (status == FP_OK)
        status = check_input_length(length, config->max_queued_bytes, "--max-queued-bytes", error);
    if (status == FP_OK && request->command && request->command->live_stdin)
        status = validate_live_stdin(request, is_durable, error);
    if (status == FP_OK && request->options)
        status = validate_options(request->options, is_durable, error);
    return status;
}

fp_status admission_check_memory(const struct admission *admission, const struct task *task,
                                 fp_error *error)
{
    uint64_t used_bytes = admission->lifecycle->queued_bytes;
    uint64_t limit = admission->config->max_queued_bytes;
    /* Throttled tasks are outside the pools' capacity, so they must leave memory for the others. */
    bool is_throttled = task_get_owner(task)->task_counts[TASK_THROTTLED] > 0;
    uint64_t needed_bytes = used_bytes + task_get_memory_size(task);
    if (used_bytes == 0 || needed_bytes <= (is_throttled ? limit / 2 : limit))
        return FP_OK;
    char text[QUANTITY_TEXT_SIZE];
    if (needed_bytes <= limit)
        return fp_error_set(
            error, FP_EFULL,
            "token '%s' is at its --max-running, and unfinished tasks would hold more than half "
            "of the server's --max-queued-bytes of %s; try again later",
            task->owner, size_format(limit, text));
    return fp_error_set(error, FP_EFULL,
                        "unfinished tasks would hold more than the server's --max-queued-bytes of "
                        "%s; try again later",
                        size_format(limit, text));
}

fp_status admission_check_open(const struct admission *admission, const struct pool *pool,
                               fp_error *error)
{
    enum server_phase phase = admission->lifecycle->phase;
    if (phase == PHASE_HALTING)
        return fp_error_set(error, FP_EUNAVAILABLE, "the server is stopping");
    if (phase != PHASE_SERVING)
        return fp_error_set(error, FP_ESHUTDOWN, "the server is shut down and takes no new tasks");
    if (pool && pool->state != FP_POOL_RUNNING)
        return fp_error_set(error, FP_ESHUTDOWN, "pool '%s' is shut down and takes no new tasks",
                            pool->name);
    return FP_OK;
}

bool admission_needs_queue(const struct task *task)
{
    const struct task_extension *extension = task->extension;
    return !extension || (!extension->delay && !extension->period &&
                          dependencies_get_state(task) == DEPENDENCIES_SATISFIED);
}

static fp_status check_permissions(const struct task *task, const struct owner *owner,
                                   fp_error *error)
{
    const struct quotas *quotas = owner->quotas;
    if (owner->is_revoked)
        return fp_error_set(error, FP_EDENIED, "token '%s' has been revoked", owner->name);
    if (!task->function && *quotas->functions)
        return fp_error_set(error, FP_EDENIED,
                            "token '%s' may not run commands; its --functions are %s", owner->name,
                            quotas->functions);
    if (task->function && !quotas_allow_name(quotas->functions, task->function->name))
        return fp_error_set(error, FP_EDENIED,
                            "token '%s' may not run function '%s'; its --functions are %s",
                            owner->name, task->function->name, quotas->functions);
    if (!quotas_allow_name(quotas->pools, task->pool->name))
        return fp_error_set(error, FP_EDENIED,
                            "token '%s' may not use pool '%s'; its --pools are %s", owner->name,
                            task->pool->name, quotas->pools);
    if (task->priority > quotas->max_priority)
        return fp_error_set(error, FP_EDENIED,
                            "priority %" PRId32
                            " is over the --max-priority of token '%s', which is %" PRId64,
                            task->priority, owner->name, quotas->max_priority);
    return FP_OK;
}

/* Counts the owner's tasks that would wait if `task` were admitted. A task that an idle thread is
 * about to take does not wait. */
static uint64_t get_waiting_count_with(const struct task *task, const struct owner *owner)
{
    const struct pool *pool = task->pool;
    uint64_t width = pool_get_width(pool), queued_count = pool_get_queued_count(pool);
    uint64_t idle_count = width - MIN(pool->list_lengths[TASK_LIST_RUNNING], width);
    uint64_t starting_count = MIN(owner->task_counts[TASK_QUEUED], MIN(queued_count, idle_count));
    bool starts =
        admission_needs_queue(task) && !throttle_is_active(owner) && queued_count < idle_count;
    return owner_get_waiting_count(owner) - starting_count + !starts;
}

fp_status admission_check_quotas(const struct task *task, fp_error *error)
{
    struct owner *owner = task_get_owner(task);
    int64_t max_queued = owner->quotas->max_queued;
    fp_status status = check_permissions(task, owner, error);
    if (status == FP_OK && get_waiting_count_with(task, owner) > (uint64_t)max_queued)
        status = fp_error_set(
            error, FP_EFULL,
            "token '%s' would have more waiting tasks than its --max-queued of %" PRId64
            "; try again later",
            owner->name, max_queued);
    owner->refused_count += status != FP_OK;
    return status;
}

static fp_status reserve_store(struct store *store, struct task *task, fp_error *error)
{
    struct owner *owner = task_get_owner(task);
    fp_status status = store_check_writable(store, error);
    if (status == FP_OK)
        status = store_check_owner(store, owner->name, error);
    if (status == FP_OK && owner->quotas) {
        status = store_quota_reserve_insert(store, task, error);
        owner->refused_count += status != FP_OK;
    }
    return status;
}

static fp_status check_scheduled_count(const struct admission *admission, fp_error *error)
{
    uint64_t count = admission->lifecycle->scheduled_count;
    if (count < admission->config->max_scheduled)
        return FP_OK;
    return fp_error_set(error, FP_EFULL,
                        "%" PRIu64 " tasks already wait for a time or for other tasks, which is "
                        "the server's --max-scheduled",
                        count);
}

static fp_status enqueue_task(struct task *task, enum enqueue_mode mode, bool *is_pool_full,
                              fp_error *error)
{
    fp_status status = lifecycle_enqueue(task, mode);
    *is_pool_full = status == FP_EFULL && mode != ENQUEUE_CALLER_RUNS;
    if (status != FP_OK && !*is_pool_full)
        fp_error_set(error, status, "the server cannot run the task: %s",
                     status == FP_EFULL ? "all caller-runs threads are in use"
                                        : fp_status_text(status));
    return status;
}

static struct large_input *retain_large_input(const struct task *task)
{
    struct large_input *input = task->extension ? task->extension->input : nullptr;
    if (input)
        input->reference_count++;
    return input;
}

fp_status admission_admit(struct admission *admission, struct task *task, struct task_key *key,
                          enum enqueue_mode mode, bool *is_pool_full, fp_error *error)
{
    struct lifecycle *lifecycle = admission->lifecycle;
    *is_pool_full = false;
    fp_status status = admission_check_open(admission, task->pool, error);
    if (status == FP_OK && task->is_durable && !journal_reserve_insert(lifecycle->journal))
        status = fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    if (status == FP_OK && task->is_durable)
        status = reserve_store(admission->store, task, error);
    if (status != FP_OK)
        return status;

    /* A pool thread may take the task, and its input, as soon as it is enqueued. */
    task->entry.id = task->is_durable ? lifecycle->index->next_id : 0;
    if (task->submitted_us > admission->last_admitted_us ||
        task->submitted_us < admission->last_admitted_us - MAX_ADMISSION_DELAY_US)
        admission->last_admitted_us = task->submitted_us;
    task->changed_us = admission->last_admitted_us;
    struct large_input *input = retain_large_input(task);
    bool needs_queue = admission_needs_queue(task);
    status = needs_queue ? enqueue_task(task, mode, is_pool_full, error)
                         : check_scheduled_count(admission, error);
    if (status != FP_OK) {
        store_quota_release_insert(task);
        large_input_release(input);
        return status;
    }
    if (task->is_durable) {
        lifecycle->index->next_id++;
        id_map_add(&lifecycle->index->tasks, &task->entry);
        journal_insert_task(lifecycle->journal, task, key, input);
    }
    if (!needs_queue) {
        triggers_set_initial(task);
        lifecycle_schedule(task);
    }
    return FP_OK;
}
