/* Resumes the pools and tasks that an earlier server left in the store. */
#ifndef FARPOOL_SCHEDULER_RECOVERY_H
#define FARPOOL_SCHEDULER_RECOVERY_H

#include "scheduler/admission.h"

/* Once, before any submission, with the lock not held. Blocks on the store, and starts the journal.
 * After a failure the store is unchanged, and the process must exit without freeing the scheduler.
 */
[[nodiscard]] fp_status recovery_run(struct admission *admission, struct start_log *start_log,
                                     fp_error *error);

#endif
