/* The state that the stages of a submission share: submission.c, deduplication.c and pool_offer.c.
 * Lock held, except before submission_start. */
#ifndef FARPOOL_SCHEDULER_SUBMISSION_STATE_H
#define FARPOOL_SCHEDULER_SUBMISSION_STATE_H

#include "scheduler/admission.h"

struct submitter {
    struct admission *admission;
    uint64_t connection_id;
    struct principal principal;
    struct store_reader reader;
    struct wait_queue submissions; /* not yet offered to a pool, in order of arrival */
    size_t read_count;
    struct task_observer caller_runs_observer; /* no submission is offered while this task runs */
    struct wait_queue disconnect_waiters;
    struct wait_queue deferred_keys; /* to be looked up after a read, or by `resume_event` */
    uint64_t last_read_group;        /* of the key whose read is in progress, or 0 */
    struct event resume_event;
    bool is_resume_posted, is_closed;
};

struct submission {
    struct submitter *submitter;
    void (*callback)(void *arg, const struct task *task, const struct store_task *record,
                     const fp_error *error);
    void *arg;
    struct task *task;    /* until it is admitted; nullptr after an early rejection */
    struct task_key *key; /* until it is admitted */
    fp_error *rejection;  /* reported unless the submission is a repeat */
    struct waiter waiter; /* in submitter->submissions, or its pool's blocked_submissions */
    struct task_observer observer; /* once it is admitted */
    struct io_job *key_read, *dependency_read;
    bool is_registered, may_be_repeat, may_have_run;
    bool waits_for_capacity, prefers_result, is_lookup_only;
    bool has_waited, is_caller_runs, can_succeed_later;
    const char *pool_name;
    alignas(void *) char context[]; /* the caller's, followed by any pool name */
};

/* A rejection that needs no allocation. Never modified. */
extern fp_error submission_out_of_memory;

/* Offers the submissions at the head of its queue that are ready. */
void submitter_resume(struct submitter *submitter);

/* The same from an event, which also looks up the deferred keys and frees a closed submitter. For
 * callers that cannot tolerate other submissions finishing inside them. */
void submitter_resume_later(struct submitter *submitter);

/* The first rejection stays. */
void submission_set_rejection(struct submission *submission, const fp_error *error);
void submission_clear_rejection(struct submission *submission);

/* Never empty. */
const char *submission_get_pool_name(const struct submission *submission);

/* Whether its lookups are complete and its submitter may offer a task. */
bool submission_is_ready(const struct submission *submission);

/* Each calls the callback, which frees the submission. */
void submission_fail(struct submission *submission, const fp_error *error);
void submission_respond_with_task(struct submission *submission, const struct task *task);

#endif
