#include "driver.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static constexpr double WARM_UP_FRACTION = 0.2;
static constexpr size_t MAX_SAMPLES = 1000000;

/* A multiset of inputs, reduced to its size and the sum of its members' hashes. Aligned to a cache
 * line, since different threads update `sent` and `received`. */
typedef struct multiset_digest {
    alignas(64) uint64_t count;
    uint64_t sum;
} multiset_digest;

static bench_options options = {
    .seconds = 1, .size = 64, .window = 1000, .count = 1000, .connections = 1, .function = "echo"};
static char *input;
static multiset_digest sent, received;

void bench_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _Exit(1);
}

void *bench_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (memory == nullptr)
        bench_fail("out of memory");
    return memory;
}

double bench_get_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void bench_signal_ready(void)
{
    puts("ready");
    fflush(stdout);
}

static size_t get_id_size(void)
{
    return options.size < BENCH_ID_SIZE ? options.size : BENCH_ID_SIZE;
}

static void add_to_digest(multiset_digest *set, const void *id)
{
    uint64_t halves[2] = {0, 0};
    if (options.size > 0)
        memcpy(halves, id, get_id_size());
    uint64_t hash = (halves[0] * UINT64_C(0x9e3779b97f4a7c15)) ^ halves[1];
    set->sum += (hash ^ (hash >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    set->count++;
}

const char *bench_next_input(void)
{
    for (size_t i = 0; i < get_id_size(); i++)
        input[i] = "0123456789abcdef"[(sent.count >> (4 * i)) & 15];
    add_to_digest(&sent, input);
    return input;
}

void bench_check_result(const void *result, size_t size)
{
    /* Compared with a copy, so that the checking thread reads nothing that the sender writes. */
    static char *expected;
    if (expected == nullptr) {
        expected = bench_allocate(options.size + 1, 1);
        memset(expected, 'x', options.size);
    }
    size_t id = get_id_size();
    if (size != options.size ||
        (size > id && memcmp((const char *)result + id, expected, size - id) != 0))
        bench_fail("a result of %zu bytes differs from every input", size);
    add_to_digest(&received, result);
}

uint64_t bench_verify_results(void)
{
    if (sent.count != received.count || sent.sum != received.sum)
        bench_fail("the %" PRIu64 " results are not the %" PRIu64 " inputs", received.count,
                   sent.count);
    return sent.count;
}

/* Runs shorter than `seconds` serve as warm_up_end-up, and calibrate the next run's task count. */
void bench_measure_rate(bench_work *work, void *state)
{
    for (long count = 1;;) {
        uint64_t before = bench_verify_results();
        double start = bench_get_time();
        work(state, count);
        double elapsed = bench_get_time() - start;
        double rate = (double)(bench_verify_results() - before) / elapsed;
        if (before > 0 && elapsed >= options.seconds * 0.7) {
            printf("{\"per_s\": %.2f}\n", rate);
            return;
        }
        count = elapsed < options.seconds / 20 ? count * 4 : (long)(rate * options.seconds) + 1;
    }
}

static int compare_samples(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void bench_measure_latency(bench_work *work, void *state)
{
    double *samples = bench_allocate(MAX_SAMPLES, sizeof *samples);
    double warm_up_end = bench_get_time() + options.seconds * WARM_UP_FRACTION;
    while (bench_get_time() < warm_up_end)
        work(state, 1);

    size_t count = 0;
    double start = bench_get_time(), end = start + options.seconds;
    do {
        work(state, 1);
        double now = bench_get_time();
        samples[count++] = (now - start) * 1e6;
        start = now;
    } while (start < end && count < MAX_SAMPLES);
    bench_verify_results();

    qsort(samples, count, sizeof *samples, compare_samples);
    printf("{\"median_us\": %.2f, \"p99_us\": %.2f}\n", samples[count / 2],
           samples[count * 99 / 100]);
    free(samples);
}

static double parse_number(const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end != '\0' || !(value >= 0 && value < 1e12))
        bench_fail("'%s' is not a non-negative number", text);
    return value;
}

static void parse_options(int argc, char **argv)
{
    static const struct option long_options[] = {
        {"port", required_argument, nullptr, 'p'},
        {"seconds", required_argument, nullptr, 't'},
        {"size", required_argument, nullptr, 's'},
        {"window", required_argument, nullptr, 'w'},
        {"count", required_argument, nullptr, 'n'},
        {"connections", required_argument, nullptr, 'c'},
        {"rate", required_argument, nullptr, 'r'},
        {"function", required_argument, nullptr, 'f'},
        {0},
    };
    for (int letter; (letter = getopt_long(argc, argv, "", long_options, nullptr)) != -1;) {
        switch (letter) {
        case 'p':
            options.port = (int)parse_number(optarg);
            break;
        case 't':
            options.seconds = parse_number(optarg);
            break;
        case 's':
            options.size = (size_t)parse_number(optarg);
            break;
        case 'w':
            options.window = (long)parse_number(optarg);
            break;
        case 'n':
            options.count = (long)parse_number(optarg);
            break;
        case 'c':
            options.connections = (long)parse_number(optarg);
            break;
        case 'r':
            options.rate = parse_number(optarg);
            break;
        case 'f':
            options.function = optarg;
            break;
        default:
            bench_fail("see bench_options in driver.h for the options");
        }
    }
    if (options.window < 1 || options.connections < 1)
        bench_fail("--window and --connections must be at least 1");
}

int bench_main(int argc, char **argv, const bench_mode *modes)
{
    parse_options(argc, argv);
    input = bench_allocate(options.size + 1, 1);
    memset(input, 'x', options.size);
    for (const bench_mode *mode = modes; mode->name != nullptr; mode++) {
        if (optind == argc - 1 && strcmp(mode->name, argv[optind]) == 0) {
            mode->run(&options);
            return 0;
        }
    }
    fprintf(stderr, "usage: %s MODE [--option value]...\nmodes:", argv[0]);
    for (const bench_mode *mode = modes; mode->name != nullptr; mode++)
        fprintf(stderr, " %s", mode->name);
    bench_fail("%s", "");
}
