/* Functions that echo their input like the built-in, but are not declared idempotent. */
#include <farpool/plugin.h>

#include <time.h>

static fp_nanos get_cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * FP_SECOND + now.tv_nsec;
}

static fp_status echo_once(fp_call *call, fp_bytes input)
{
    return fp_call_write(call, input.data, input.len);
}

/* Counts this thread's own CPU time, so that time spent preempted is not counted. */
static fp_status spin_for(fp_nanos duration, fp_call *call, fp_bytes input)
{
    for (fp_nanos end = get_cpu_time() + duration; get_cpu_time() < end;)
        continue;
    return echo_once(call, input);
}

static fp_status work_10us(fp_call *call, fp_bytes input)
{
    return spin_for(10 * FP_MICROSECOND, call, input);
}

static fp_status work_1ms(fp_call *call, fp_bytes input)
{
    return spin_for(FP_MILLISECOND, call, input);
}

static fp_status work_100ms(fp_call *call, fp_bytes input)
{
    return spin_for(100 * FP_MILLISECOND, call, input);
}

FP_PLUGIN({.name = "echo-once", .run = echo_once}, {.name = "work-10us", .run = work_10us},
          {.name = "work-1ms", .run = work_1ms}, {.name = "work-100ms", .run = work_100ms});
