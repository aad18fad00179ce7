/* The reference model: what the clients requested, what ran and what the server reported. Each
 * model_record_* function checks the guarantees of docs/guarantees.md that its event can violate.
 */
#ifndef FARPOOL_SIMULATION_MODEL_H
#define FARPOOL_SIMULATION_MODEL_H

#include "storage/task_store.h"

constexpr size_t MAX_DEFINITIONS = 48;
constexpr size_t MAX_TASKS = 96;
constexpr char STORE_ID[] = "sim";

#define IDEMPOTENT_FUNCTION "idempotent"
#define NON_IDEMPOTENT_FUNCTION "non-idempotent"

/* Has one thread and never uses caller-runs, so its tasks start in queue order. */
extern const char SERIAL_POOL[];

/* What a client submits or invokes. A repeat under a key has the same definition. */
struct definition {
    uint8_t index; /* the first byte of its input */
    bool is_invoke, is_idempotent;
    const char *pool;
    char key; /* '\0' for none */
    size_t input_length;
    pb_options options; /* without `after` */
    struct model_task *dependency;
    fp_nanos created_time;

    unsigned open_submission_count; /* submissions that were sent and not refused */
    unsigned send_count;
    bool was_cancel_sent; /* for an Invoke */
};

/* A task that the server created. An Invoke has the id 0. */
struct model_task {
    uint64_t id;
    struct definition *definition;
    unsigned process_number; /* of the server that created it */

    fp_nanos stored_time;  /* 0 until its insert is committed */
    pb_state stored_state; /* in the store; it remains after a deletion */
    bool is_deleted;       /* forgotten, expired or evicted */
    bool has_failed_insert;
    bool is_rolled_back;           /* a restore removed it */
    bool was_restored;             /* a restore reverted its state */
    bool may_be_lost_before_start; /* the start log cannot prove that it never started */

    unsigned run_count; /* attempts that count against its retries */
    bool has_started, is_running, has_succeeded;
    bool is_complete; /* this server has no reason to run it again */
    fp_nanos first_start_time;
    fp_nanos earliest_dequeue_time; /* of its first attempt, in SERIAL_POOL */

    bool is_acknowledged; /* a reply had its handle */
    bool was_cancel_sent, is_cancel_acknowledged;
    bool may_start_once; /* a thread had claimed it when the cancel was acknowledged */
    bool is_result_delivered;
    pb_state final_state; /* the first that a reply had */
};

struct model {
    struct definition definitions[MAX_DEFINITIONS];
    size_t definition_count;
    struct model_task tasks[MAX_TASKS];
    size_t task_count;
    unsigned process_number;
    fp_nanos process_start_time;
    bool has_announced_shutdown;
    int64_t max_running;            /* the highest --max-running since the process started */
    fp_nanos serial_pool_free_time; /* when its thread last finished an attempt */
};

extern struct model model;

static inline bool definition_is_periodic(const struct definition *definition)
{
    return definition->options.fixed_rate_ms || definition->options.fixed_delay_ms;
}

static inline bool definition_is_queued_at_once(const struct definition *definition)
{
    return !definition->dependency && !definition->options.delay_ms &&
           !definition_is_periodic(definition);
}

/* Returns the task with `id`, which must have been committed or have run. */
struct model_task *model_get_task(uint64_t id);

/* Returns the task of a handle in a reply, which must be stored. */
struct model_task *model_get_reported_task(const char *text);

/* The server's events */

void model_record_process_start(void);
void model_record_reboot(void);

/* `input` identifies the definition. */
void model_record_insert(uint64_t id, fp_bytes input);
void model_record_failed_insert(uint64_t id, fp_bytes input);
struct model_task *model_record_attempt_start(uint64_t id, fp_bytes input);
void model_record_attempt_end(struct model_task *task, bool has_succeeded);

/* The store was replaced by a copy in which `task` has `state`, or STATE_UNSPECIFIED if it is
 * absent. With `is_detected`, the store reports lost commits. */
void model_record_restore(struct model_task *task, pb_state state, bool is_detected);

/* The replies, as the server sends them */

void model_record_refusal(struct definition *definition, fp_nanos sent_time);
struct model_task *model_record_task_info(const pb_task_info *info);
void model_record_invoke_result(struct definition *definition, const pb_result *result);
void model_record_cancel(struct model_task *task, pb_state state);
void model_record_lookup_error(const struct model_task *task, const struct model_task *other,
                               pb_code code);

#endif
