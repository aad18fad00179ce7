/* The wall clock, and durations from clients. Thread-safe and non-blocking. */
#ifndef FARPOOL_RUNTIME_CLOCK_H
#define FARPOOL_RUNTIME_CLOCK_H

#include <farpool/status.h>

/* Microseconds since 1970, for display and storage. Timers use the monotonic clock. */
int64_t clock_get_wall_us(void);

/* Converts `ms` to a duration of at most DURATION_MAX, so that sums cannot overflow. */
fp_nanos clock_convert_ms(uint64_t ms);

#endif
