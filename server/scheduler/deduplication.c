#include "scheduler/deduplication.h"

#include "base/container_of.h"

static void mark_as_new(struct submission *submission)
{
    submission->may_be_repeat = false;
    if (submission->is_lookup_only) {
        submission_clear_rejection(submission);
        submission->can_succeed_later = false;
        submission_set_rejection(submission,
                                 &(fp_error){FP_ENOTFOUND, "no task has this key or request id"});
    }
}

static bool look_up_key(struct submission *submission);

static void respond_to_repeat(struct submission *submission, const struct store_task *stored)
{
    struct task_index *index = submission->submitter->admission->lifecycle->index;
    const struct task *task = task_index_find(index, nullptr, stored->id);
    fp_error error;
    if (task_key_check_repeat(submission->key, submission_get_pool_name(submission),
                              submission->task, stored, index->store_id, &error) != FP_OK) {
        submission->may_be_repeat = submission->can_succeed_later = false;
        submission_fail(submission, &error);
    } else if (task) {
        submission_respond_with_task(submission, task);
    } else if (stored->is_deleted || pb_state_is_final(stored->status.state) ||
               submission->has_waited) {
        submission->callback(submission->arg, nullptr, stored, nullptr);
    } else { /* it was resolved during the read */
        submission->has_waited = true;
        if (!look_up_key(submission))
            submission_fail(submission, &submission_out_of_memory);
    }
}

/* The read of one key lets the store answer from memory for the rest of its group. */
static void look_up_deferred_keys(struct submitter *submitter, uint64_t group)
{
    for (struct waiter *head;
         (head = submitter->deferred_keys.head) &&
         (submitter->read_count == 0 ||
          task_key_get_group(CONTAINER_OF(head, struct task_key, waiter)) == group);) {
        wait_queue_remove(head);
        head->wake(head, nullptr);
    }
}

static void handle_key_read(void *arg, size_t, const struct store_task *stored,
                            const fp_error *error)
{
    struct submission *submission = arg;
    struct submitter *submitter = submission->submitter;
    uint64_t group = task_key_get_group(submission->key);
    submitter->read_count--;
    if (submitter->last_read_group == group)
        submitter->last_read_group = 0;
    if (error) {
        journal_request_maintenance(submitter->admission->lifecycle->journal);
        submission_fail(submission, error);
    } else if (stored) {
        respond_to_repeat(submission, stored);
    } else {
        mark_as_new(submission);
    }
    look_up_deferred_keys(submitter, group);
    submitter_resume(submitter);
}

/* Returns false if memory is exhausted. */
static bool look_up_key(struct submission *submission)
{
    struct submitter *submitter = submission->submitter;
    assert(submission->key);
    fp_bytes key = {submission->key->bytes, submission->key->length};
    fp_bytes request_key = submission->key->request_key;
    if (store_is_key_absent(submitter->reader.store, key) &&
        (!request_key.len || store_is_key_absent(submitter->reader.store, request_key))) {
        mark_as_new(submission);
        return true;
    }
    if (!store_read_key(submitter->reader, request_key, key, handle_key_read, submission,
                        &submission->key_read))
        return false;
    submitter->read_count++;
    return true;
}

static void look_up_deferred_key(struct waiter *waiter, const fp_error *)
{
    struct submission *submission = CONTAINER_OF(waiter, struct task_key, waiter)->arg;
    if (!look_up_key(submission))
        submission_fail(submission, &submission_out_of_memory);
}

static void defer_key_lookup(struct submission *submission)
{
    submission->key->waiter.wake = look_up_deferred_key;
    wait_queue_append(&submission->submitter->deferred_keys, &submission->key->waiter);
}

static void handle_key_promotion(void *arg)
{
    struct submission *submission = arg;
    defer_key_lookup(submission);
    submitter_resume_later(submission->submitter);
}

bool deduplication_start(struct submission *submission)
{
    struct submitter *submitter = submission->submitter;
    struct task_key *key = submission->key;
    if (!key) {
        mark_as_new(submission);
        return true;
    }
    key->on_promoted = handle_key_promotion;
    key->arg = submission;
    if (!key_table_add(&submitter->admission->keys, key))
        return true;
    uint64_t group = task_key_get_group(key);
    if (!key->is_idempotency_key && group && group == submitter->last_read_group) {
        defer_key_lookup(submission);
        return true;
    }
    bool has_memory = look_up_key(submission);
    if (submission->key_read)
        submitter->last_read_group = group;
    return has_memory;
}
