/* The seed of the current history, and its random numbers, trace and failure report. */
#ifndef FARPOOL_SIMULATION_HISTORY_H
#define FARPOOL_SIMULATION_HISTORY_H

#include <farpool/status.h>

extern bool is_tracing;

/* The simulated monotonic clock. Only fiber.c advances it. */
extern fp_nanos simulated_time;

/* Resets the random numbers and the clock, and frees the memory from history_copy. */
void history_begin(uint64_t seed);

/* Prints the seed, and how to replay it. Async-signal-safe. */
void history_print_seed(void);

/* Returns a copy that is valid until the next history_begin. Null `data` stays null. */
const void *history_copy(const void *data, size_t len);

/* A uniform integer below `limit`. */
unsigned random_below(unsigned limit);

/* True with a probability of `percent` / 100. */
bool random_chance(unsigned percent);

/* A duration from 1 us to `max`, with each order of magnitude about equally likely. */
fp_nanos random_duration(fp_nanos max);

#define RANDOM_CHOICE(...)                                                                         \
    ((int64_t[]){__VA_ARGS__}[random_below(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))])

[[gnu::format(printf, 1, 2)]] void history_print_trace(const char *format, ...);
[[noreturn, gnu::format(printf, 1, 2)]] void history_fail(const char *format, ...);

#define FOR_EACH(item, array, count)                                                               \
    for (auto(item) = (array); (item) < (array) + (count); (item)++)

#define TRACE(...) (is_tracing ? history_print_trace(__VA_ARGS__) : (void)0)
#define CHECK(condition, ...) ((condition) ? (void)0 : history_fail(__VA_ARGS__))

#endif
