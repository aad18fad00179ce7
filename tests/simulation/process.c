#include "process.h"

#include "connection.h"
#include "fiber.h"
#include "heap.h"
#include "history.h"
#include "model.h"
#include "server.h"
#include "wrap.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

/* The main thread polls while the server stops. Late wake-ups make that cheaper to simulate. */
constexpr fp_nanos MAX_POLL_DELAY = 200 * FP_MILLISECOND;
constexpr unsigned MAX_STEP_COUNT = 2'000'000;

static enum : uint8_t {
    PROCESS_ABSENT,
    PROCESS_RUNNING,
    PROCESS_RETURNED, /* from server_run */
    PROCESS_EXITED,   /* with _exit */
} state;

static uint32_t pending_signals; /* a bit for each signal number */
static unsigned step_count;

/* ---- Signals and exit ---- */

static void send_signal(int number)
{
    pending_signals |= 1U << number;
    fiber_wake(&pending_signals);
}

static int wait_for_signal(fp_nanos deadline)
{
    if (!pending_signals && !fiber_wait(&pending_signals, deadline)) {
        errno = EAGAIN;
        return -1;
    }
    int number = __builtin_ctz(pending_signals);
    pending_signals &= ~(1U << number);
    return number;
}

WRAP(int, sigwaitinfo, const sigset_t *, siginfo_t *)
{
    return wait_for_signal(FP_FOREVER);
}

WRAP(int, sigtimedwait, const sigset_t *, siginfo_t *, const struct timespec *timeout)
{
    return wait_for_signal(simulated_time + timeout->tv_nsec + random_duration(MAX_POLL_DELAY));
}

WRAP(int, pthread_kill, pthread_t, int number)
{
    send_signal(number);
    return 0;
}

WRAP(void, _exit, int exit_code)
{
    CHECK(exit_code == 0, "the server exited with %d", exit_code);
    state = PROCESS_EXITED;
    for (;;)
        fiber_wait(nullptr, FP_FOREVER);
}

/* ---- Lifetime ---- */

static void *run_main_thread(void *config)
{
    fp_error error;
    CHECK(server_run(config, &error) == FP_OK, "the server failed: %s", error.message);
    state = PROCESS_RETURNED;
    return nullptr;
}

static void remove_process(void)
{
    fiber_reset(0);
    connection_close_all();
    size_t block_count = heap_free_all();
    CHECK(state != PROCESS_RETURNED || block_count == 0, "the server leaked %zu heap blocks",
          block_count);
    state = PROCESS_ABSENT;
}

void process_start(const struct config *config)
{
    TRACE("the server starts");
    model_record_process_start();
    fiber_reset((unsigned)RANDOM_CHOICE(0, 2, 10, 30));
    fiber_create(run_main_thread, (void *)config);
    state = PROCESS_RUNNING;
    pending_signals = step_count = 0;
}

void process_run_until(fp_nanos deadline)
{
    while (state == PROCESS_RUNNING && simulated_time < deadline) {
        CHECK(++step_count < MAX_STEP_COUNT, "the server is in a livelock");
        fiber_run_next(deadline);
    }
    if (state == PROCESS_RETURNED || state == PROCESS_EXITED) {
        TRACE("the server exits");
        remove_process();
    }
}

bool process_is_running(void)
{
    return state == PROCESS_RUNNING;
}

void process_terminate(void)
{
    TRACE("SIGTERM");
    send_signal(SIGTERM);
}

void process_kill(void)
{
    TRACE("SIGKILL");
    remove_process();
}
