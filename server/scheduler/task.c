#include "scheduler/task.h"

#include "runtime/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

/* What a task that runs again keeps of its previous attempt, whose larger streams are spooled. */
constexpr size_t RETAINED_RESULT_SIZE = sizeof(struct attempt) + 2048;
constexpr size_t DEPENDENCY_SIZE = sizeof(struct task_observer) + 2 * sizeof(uint64_t);

struct large_input *large_input_new(size_t length)
{
    struct large_input *input = malloc(sizeof *input + length);
    if (input)
        atomic_init(&input->reference_count, 1);
    return input;
}

void large_input_release(struct large_input *input)
{
    if (input && atomic_fetch_sub(&input->reference_count, 1) == 1)
        free(input);
}

/* Creation */

static bool has_live_stdin(const pb_task *request)
{
    return request->command && request->command->live_stdin;
}

static bool has_scheduling_options(const pb_options *options)
{
    return options && (options->timeout_ms || options->retries || options->n_after ||
                       options->delay_ms || options->fixed_rate_ms || options->fixed_delay_ms);
}

bool task_ensure_extension(struct task *task)
{
    return task->extension || (task->extension = calloc(1, sizeof *task->extension));
}

static bool add_extension(struct task *task, const pb_task *request, bool has_large_input)
{
    if (!task_ensure_extension(task))
        return false;
    struct task_extension *extension = task->extension;
    const pb_options *options = request->options;
    uint64_t timeout_ms = options ? options->timeout_ms : 0;
    extension->timeout = clock_convert_ms(
        task->function ? function_policy_apply_limit(task->function->policy.timeout_ms, timeout_ms)
                       : timeout_ms);
    if (options) {

        extension->delay = clock_convert_ms(options->delay_ms);
        extension->period = clock_convert_ms(options->fixed_rate_ms | options->fixed_delay_ms);
        extension->max_retries = options->retries;
        extension->dependency_count = (uint32_t)options->n_after;
        extension->is_fixed_rate = options->fixed_rate_ms != 0;
        extension->skips_missed_runs = options->skip_missed;
        extension->continues_on_failure = options->continue_on_failure;
    }
    extension->has_live_stdin = has_live_stdin(request);
    extension->has_large_input = has_large_input;
    if (!has_large_input || !request->input.data)
        return true;
    struct large_input *input = large_input_new(request->input.len);
    if (input)
        memcpy(input->bytes, request->input.data, request->input.len);
    extension->input = input;
    return input != nullptr;
}

struct spec_messages {
    pb_task task;
    pb_command command;
    pb_options options;
};

/* Omits unknown fields: protobuf-c accepts some that it cannot unpack again after packing them. */
static void build_spec(const pb_task *request, struct spec_messages *spec)
{
    spec->task = (pb_task)PB(TASK__INIT);
    spec->task.function = request->function;
    if (request->command) {
        spec->command = *request->command;
        spec->command.base.n_unknown_fields = 0;
        spec->task.command = &spec->command;
    }
    if (request->options) {
        spec->options = *request->options;
        spec->options.base.n_unknown_fields = 0;
        spec->task.options = &spec->options;
    }
}

struct task *task_new(const pb_task *request, const struct function *function, const char *owner,
                      bool is_durable)
{
    struct spec_messages spec;
    build_spec(request, &spec);
    bool has_options = request->command || request->options;
    bool has_spec = has_options || !function;
    size_t spec_length = has_spec ? pb(task__get_packed_size)(&spec.task) : 0;
    bool has_large_input = is_durable && request->input.len > STORE_INLINE_INPUT;
    size_t inline_length = has_large_input ? 0 : request->input.len;

    struct task *task = malloc(sizeof *task + spec_length + inline_length);
    if (!task)
        return nullptr;
    *task = (struct task){
        .function = function,
        .owner = owner,
        .spec_length = (uint32_t)spec_length,
        .input_length = (uint32_t)request->input.len,
        .priority = request->options ? request->options->priority : 0,
        .list = TASK_LIST_NONE,
        .is_durable = is_durable,
        .has_options = has_options,
    };
    if (has_spec)
        pb(task__pack)(&spec.task, task->bytes);
    if (inline_length)
        memcpy(task->bytes + spec_length, request->input.data, inline_length);
    if ((has_large_input || has_scheduling_options(request->options) ||
         (function && function->policy.timeout_ms) || has_live_stdin(request)) &&
        !add_extension(task, request, has_large_input)) {
        task_free(task);
        return nullptr;
    }
    return task;
}

void task_free(struct task *task)
{
    assert(!task->observers && !task->job);
    struct task_extension *extension = task->extension;
    if (extension) {
        assert(!extension->timer && !extension->dependencies && !extension->live_stdin);
        if (extension->previous_attempt)
            attempt_release(extension->previous_attempt);
        large_input_release(extension->input);
        free(extension->final_message);
        free(extension);
    }
    if (task->attempt)
        attempt_release(task->attempt);
    free(task);
}

/* Accessors */

void task_set_final_message(struct task *task, const char *format, ...)
{
    if (!task_ensure_extension(task))
        return;
    va_list arguments;
    va_start(arguments, format);
    char *message;
    if (vasprintf(&message, format, arguments) >= 0) {
        free(task->extension->final_message);
        task->extension->final_message = message;
    }
    va_end(arguments);
}

fp_bytes task_get_spec(const struct task *task)
{
    return task->spec_length || !task->function ? (fp_bytes){task->bytes, task->spec_length}
                                                : task->function->default_spec;
}

fp_bytes task_get_inline_input(const struct task *task)
{
    bool is_large = task->extension && task->extension->has_large_input;
    return (fp_bytes){task->bytes + task->spec_length, is_large ? 0 : task->input_length};
}

size_t task_get_memory_size(const struct task *task)
{
    size_t size = sizeof *task + task->spec_length +
                  (task->is_persisted ? task_get_inline_input(task).len : task->input_length);
    const struct task_extension *extension = task->extension;
    if (!extension)
        return size;
    /* Only constant members count, so the size is the same whenever the extension was added. */
    bool runs_again = extension->period || extension->max_retries;
    return size + extension->dependency_count * DEPENDENCY_SIZE +
           (runs_again ? RETAINED_RESULT_SIZE : 0);
}

void task_drop_stored_input(struct task *task)
{
    if (task->is_persisted && task->extension)
        large_input_release(atomic_exchange(&task->extension->input, nullptr));
}

struct attempt *task_get_running_attempt(const struct task *task)
{
    return task->attempt && !task->attempt->is_finished ? task->attempt : nullptr;
}

struct attempt *task_get_finished_attempt(const struct task *task)
{
    if (!task_get_running_attempt(task))
        return task->attempt;
    return task->extension ? task->extension->previous_attempt : nullptr;
}

/* Lists */

void task_move_to_list(struct task *task, enum task_list list)
{
    struct pool *pool = task->pool;
    if (task->list != TASK_LIST_NONE) {
        DL_DELETE(pool->lists[task->list], task);
        pool->list_lengths[task->list]--;
    }
    task->list = list;
    if (list != TASK_LIST_NONE) {
        DL_APPEND(pool->lists[list], task);
        pool->list_lengths[list]++;
    }
}

void task_move_to_list_head(struct task *task, enum task_list list)
{
    task_move_to_list(task, TASK_LIST_NONE);
    task->list = list;
    DL_PREPEND(task->pool->lists[list], task);
    task->pool->list_lengths[list]++;
}

/* Observers */

void task_observer_add(struct task_observer *observer, struct task *task)
{
    assert(!observer->task && !task_state_is_terminal(task->state.current));
    observer->task = task;
    DL_APPEND(task->observers, observer);
}

void task_observer_remove(struct task_observer *observer)
{
    if (!observer->task)
        return;
    DL_DELETE(observer->task->observers, observer);
    observer->task = nullptr;
}

void task_notify(struct task *task, enum task_notification notification, const fp_error *error)
{
    struct task_observer *observer, *next;
    if (notification != TASK_NOTIFY_RESOLVED && notification != TASK_NOTIFY_REFUSED) {
        DL_FOREACH_SAFE (task->observers, observer, next)
            observer->notify(observer, task, notification, error);
        return;
    }
    while ((observer = task->observers)) {
        task_observer_remove(observer);
        observer->notify(observer, task, notification, error);
    }
}
