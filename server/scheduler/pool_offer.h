/* The last stage of a submission: its task is offered to its pool, under the pool's rejection
 * policy, and observed until the response is due. Each function may free the submission. Lock held.
 */
#ifndef FARPOOL_SCHEDULER_POOL_OFFER_H
#define FARPOOL_SCHEDULER_POOL_OFFER_H

#include "scheduler/submission_state.h"

/* For a submission that is ready and in no queue. */
void pool_offer_submit(struct submission *submission);

/* The `wake` of submission->waiter. */
void pool_offer_handle_wakeup(struct waiter *waiter, const fp_error *);

/* Implements submission_cancel. */
void pool_offer_cancel(struct submission *submission, bool interrupts);

#endif
