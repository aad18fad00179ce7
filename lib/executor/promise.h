/* A future that its creator settles. */
#ifndef FARPOOL_EXECUTOR_PROMISE_H
#define FARPOOL_EXECUTOR_PROMISE_H

#include "executor/future.h"

struct promise {
    fp_future future;
    const fp_promise_ops *ops;
    max_align_t storage[];
};

static inline const fp_promise_ops *promise_get_ops(const fp_future *future)
{
    return ((const struct promise *)future)->ops;
}

#endif
