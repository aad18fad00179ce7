#include "history.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

bool is_tracing;
fp_nanos simulated_time;

static uint64_t random_state;
static char seed_report[128];
static char arena[4 << 20];
static size_t arena_len;

void history_begin(uint64_t seed)
{
    snprintf(seed_report, sizeof seed_report,
             "seed %" PRIu64 " failed; replay it with: simulation --trace 1 %" PRIu64 "\n", seed,
             seed);
    random_state = seed * UINT64_C(0xd1342543de82ef95);
    simulated_time = FP_SECOND;
    arena_len = 0;
}

void history_print_seed(void)
{
    [[maybe_unused]] ssize_t len = write(STDERR_FILENO, seed_report, strlen(seed_report));
}

const void *history_copy(const void *data, size_t len)
{
    if (!data)
        return nullptr;
    CHECK(len <= sizeof arena - arena_len, "the history stored more than %zu bytes", sizeof arena);
    arena_len += len;
    return memcpy(arena + arena_len - len, data, len);
}

/* SplitMix64. */
static uint64_t generate_random(void)
{
    uint64_t value = random_state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

unsigned random_below(unsigned limit)
{
    return (unsigned)((generate_random() >> 32) * limit >> 32);
}

bool random_chance(unsigned percent)
{
    return random_below(100) < percent;
}

fp_nanos random_duration(fp_nanos max)
{
    unsigned max_us = (unsigned)(max / FP_MICROSECOND);
    unsigned magnitude = 1U << random_below(32 - (unsigned)__builtin_clz(max_us));
    unsigned duration_us = magnitude + random_below(magnitude);
    return MIN(duration_us, max_us) * FP_MICROSECOND;
}

void history_print_trace(const char *format, ...)
{
    va_list arguments;
    va_start(arguments);
    printf("%11.6f  ", (double)simulated_time / FP_SECOND);
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
    va_end(arguments);
}

void history_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    history_print_seed();
    _Exit(EXIT_FAILURE);
}
