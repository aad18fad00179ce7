/* The first stage of a submission: finding out whether it repeats a stored task. Lock held. */
#ifndef FARPOOL_SCHEDULER_DEDUPLICATION_H
#define FARPOOL_SCHEDULER_DEDUPLICATION_H

#include "scheduler/submission_state.h"

/* Clears `may_be_repeat` of a new submission, now or later, and then resumes its submitter; answers
 * a repeat, never inside this call. Returns false if memory is exhausted. */
[[nodiscard]] bool deduplication_start(struct submission *submission);

#endif
