/* A deterministic simulation of the server; docs/guarantees.md describes it.
 *
 * The API layer, the scheduler, the runtime, the group commit, the start log and the executor are
 * the real ones. Each WRAP in this directory replaces something below them at link time. */
#include "fiber.h"
#include "history.h"
#include "model.h"
#include "protocol/enum_names.h"
#include "text/quantity.h"
#include "workload.h"

#include <inttypes.h>
#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int64_t DEFAULT_HISTORY_COUNT = 5000;

static void handle_fatal_signal(int number)
{
    history_print_seed();
    raise(number);
}

static void report_seed_on_crash(void)
{
    struct sigaction action = {.sa_handler = handle_fatal_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGABRT, &action, nullptr);
#if __has_feature(address_sanitizer)
    __sanitizer_set_death_callback(history_print_seed);
#else
    sigaction(SIGSEGV, &action, nullptr);
#endif
}

/* Prints how many tasks reached each final state. Returns false if a long run missed a state, which
 * means that the workload no longer covers it. */
static bool report_final_states(const uint64_t *counts, int64_t history_count)
{
    bool has_all_states = true;
    printf("%" PRId64 " histories passed; final states:", history_count);
    for (pb_state state = PB_STATE(SUCCEEDED); state <= PB_STATE(LOST); state++) {
        printf(" %s %" PRIu64, state_get_name(state), counts[state]);
        has_all_states &= counts[state] > 0;
    }
    putchar('\n');
    return has_all_states || history_count < DEFAULT_HISTORY_COUNT;
}

int main(int argc, char **argv)
{
    is_tracing = argc > 1 && strcmp(argv[1], "--trace") == 0;
    argc -= is_tracing;
    argv += is_tracing;
    int64_t count = DEFAULT_HISTORY_COUNT, first_seed = 0;
    if (argc > 3 || (argc > 1 && integer_parse(argv[1], 1, INT32_MAX, &count, nullptr) != FP_OK) ||
        (argc > 2 && integer_parse(argv[2], 0, INT64_MAX / 2, &first_seed, nullptr) != FP_OK)) {
        fputs("usage: simulation [--trace] [HISTORY_COUNT [FIRST_SEED]]\n", stderr);
        return 2;
    }
    fiber_init();
    report_seed_on_crash();
    uint64_t final_state_counts[PB_STATE(LOST) + 1] = {};
    for (int64_t seed = first_seed; seed < first_seed + count; seed++) {
        history_begin((uint64_t)seed);
        workload_run();
        for (size_t i = 0; i < model.task_count; i++)
            final_state_counts[model.tasks[i].final_state]++;
    }
    return report_final_states(final_state_counts, count) ? EXIT_SUCCESS : EXIT_FAILURE;
}
