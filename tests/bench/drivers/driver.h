/* Code shared by the benchmark drivers: options, inputs, result checks, timing and output.
 *
 * A driver is run as `NAME MODE [--option value]...` and prints one JSON object. It exits with 1
 * on any error, including a result that is wrong, missing or repeated. */
#ifndef BENCH_DRIVER_H
#define BENCH_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct bench_options {
    int port;             /* On 127.0.0.1. farpool's drivers read FARPOOL_SERVER instead. */
    double seconds;       /* How long to measure, after warming up. */
    size_t size;          /* Bytes in each input. */
    long window;          /* Maximum tasks in flight. */
    long count;           /* Tasks, for modes that time one job of a fixed size. */
    long connections;     /* For modes that open several. */
    double rate;          /* Tasks per second, for rate-limited modes. */
    const char *function; /* The farpool function to call; it must echo its input. */
} bench_options;

typedef struct bench_mode {
    const char *name;
    void (*run)(const bench_options *options);
} bench_mode;

/* Runs the mode that the command line names. `modes` ends with an empty entry. */
int bench_main(int argc, char **argv, const bench_mode *modes);

__attribute__((noreturn, format(printf, 1, 2))) void bench_fail(const char *format, ...);

/* Returns zeroed memory; exits on failure. */
void *bench_allocate(size_t count, size_t size);

/* Returns the monotonic clock in seconds. */
double bench_get_time(void);

/* Tells the benchmark that a worker or server is ready for tasks. */
void bench_signal_ready(void);

/* Returns the next input: `size` printable bytes, valid until the next call. It starts with
 * BENCH_ID_SIZE characters that no other input has, if it is that long. One thread at a time. */
#define BENCH_ID_SIZE 16
const char *bench_next_input(void);

/* Records one task's result, which must equal an input. Results may come in any order. One thread
 * at a time, which need not be bench_next_input's. */
void bench_check_result(const void *result, size_t size);

/* Exits unless every input so far has been returned exactly once. Returns the number of inputs. */
uint64_t bench_verify_results(void);

/* Runs at least `count` tasks to their results, through bench_next_input and bench_check_result. */
typedef void bench_work(void *state, long count);

/* Warms up, then times one run of about `seconds`. Prints per_s. */
void bench_measure_rate(bench_work *work, void *state);

/* Warms up, then times tasks one at a time for `seconds`. Prints median_us and p99_us. */
void bench_measure_latency(bench_work *work, void *state);

#ifdef __cplusplus
}
#endif

#endif
