/* Submit and Invoke. */
#ifndef FARPOOL_API_SUBMIT_HANDLERS_H
#define FARPOOL_API_SUBMIT_HANDLERS_H

#include "api/call.h"

/* Lock not held. Returns the submission for a Submit or an Invoke, or nullptr for another method or
 * if memory is exhausted. The dispatcher stores it in call->submission. */
struct submission *prepare_submission(const struct session *session, const pb_call *request);

call_handler handle_submit, handle_invoke;

/* Cancels the pending Invoke with this id, if there is one. Lock held. */
void cancel_invoke(struct session *session, uint64_t call_id, bool interrupts);

#endif
