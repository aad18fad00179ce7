#include "runtime/clock.h"

#include "text/quantity.h"

#include <time.h>

int64_t clock_get_wall_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1'000'000 + now.tv_nsec / 1000;
}

fp_nanos clock_convert_ms(uint64_t ms)
{
    return ms < DURATION_MAX / FP_MILLISECOND ? (fp_nanos)ms * FP_MILLISECOND : DURATION_MAX;
}
