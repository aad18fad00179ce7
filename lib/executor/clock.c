#include <farpool/executor.h>

#include <time.h>

fp_nanos fp_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * FP_SECOND + now.tv_nsec;
}

fp_nanos fp_deadline(fp_nanos timeout)
{
    if (timeout == FP_FOREVER)
        return FP_FOREVER;
    fp_nanos now = fp_now();
    if (timeout <= 0)
        return now;
    return timeout > FP_FOREVER - now ? FP_FOREVER : now + timeout;
}

fp_nanos fp_remaining(fp_nanos deadline)
{
    if (deadline == FP_FOREVER)
        return FP_FOREVER;
    fp_nanos now = fp_now();
    return deadline > now ? deadline - now : 0;
}
