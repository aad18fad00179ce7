/* Admission of a job: it starts a worker, is queued, or is passed to the rejection policy. */
#ifndef FARPOOL_EXECUTOR_ADMISSION_H
#define FARPOOL_EXECUTOR_ADMISSION_H

#include <farpool/executor.h>

/* fp_pool_submit, except that FP_REJECT_BLOCK blocks until `deadline` at the latest. */
fp_status fpx_submit_until(fp_pool *pool, const fp_job *job, fp_nanos deadline, fp_future **future);

#endif
