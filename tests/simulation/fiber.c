/* makecontext starts each stack once. Switches then use _longjmp, which makes no system call, and
 * which _FORTIFY_SOURCE would reject between stacks. */
#undef _FORTIFY_SOURCE

#include "fiber.h"

#include "history.h"

#include <link.h>
#include <sanitizer/asan_interface.h>
#include <setjmp.h>
#include <string.h>
#include <sys/param.h>
#include <ucontext.h>

constexpr size_t MAX_FIBERS = 96;
constexpr size_t STACK_SIZE = 256 << 10;
constexpr size_t MAX_TLS_SIZE = 1024;

/* A preempted fiber is sometimes descheduled for up to this long, so that timers can overtake it.
 */
constexpr fp_nanos MAX_STALL = 20 * FP_MILLISECOND;

enum fiber_state : uint8_t {
    FIBER_UNUSED,
    FIBER_ALIVE,
    FIBER_EXITED,
};

struct fiber {
    enum fiber_state state;
    fp_nanos wake_time; /* it is runnable from then on */
    const volatile void *wait_address;
    void *(*start)(void *arg);
    void *arg;
    jmp_buf entry_point, resume_point;
    char tls[MAX_TLS_SIZE];
};

static struct fiber fibers[MAX_FIBERS], *current;
static alignas(64) char stacks[MAX_FIBERS][STACK_SIZE];
static size_t fiber_count; /* no fiber at a higher index is in use */
static unsigned preemption_chance;
static jmp_buf scheduler_point;

static char *tls, initial_tls[MAX_TLS_SIZE];
static size_t tls_size;

/* ---- Switching stacks ---- */

#if __has_feature(address_sanitizer)
static const void *scheduler_stack;
static size_t scheduler_stack_size;

/* `target` is nullptr for the scheduler. */
static void begin_switch(const struct fiber *target)
{
    __sanitizer_start_switch_fiber(nullptr, target ? stacks[target - fibers] : scheduler_stack,
                                   target ? STACK_SIZE : scheduler_stack_size);
}

static void end_switch(void)
{
    __sanitizer_finish_switch_fiber(nullptr, current ? &scheduler_stack : nullptr,
                                    current ? &scheduler_stack_size : nullptr);
}

/* Its fake stacks would leak when a fiber is discarded. */
[[gnu::visibility("default")]] const char *__asan_default_options(void)
{
    return "detect_stack_use_after_return=0";
}
#else
static void begin_switch(const struct fiber *)
{
}

static void end_switch(void)
{
}
#endif

[[noreturn]] static void jump_to_scheduler(void)
{
    current = nullptr;
    begin_switch(nullptr);
    _longjmp(scheduler_point, 1);
}

/* Never returns, so `entry_point` stays valid for each later fiber on this stack. */
static void run_stack(void)
{
    if (_setjmp(current->entry_point) == 0) {
        end_switch();
        jump_to_scheduler();
    }
    end_switch();
    current->start(current->arg);
    current->state = FIBER_EXITED;
    fiber_wake(current);
    jump_to_scheduler();
}

static void start_stack(struct fiber *fiber)
{
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[fiber - fibers], .ss_size = STACK_SIZE};
    makecontext(&context, run_stack, 0);
    current = fiber;
    if (_setjmp(scheduler_point) == 0) {
        begin_switch(current);
        setcontext(&context);
    }
    end_switch();
}

static void resume_fiber(struct fiber *fiber)
{
    memcpy(tls, fiber->tls, tls_size);
    current = fiber;
    if (_setjmp(scheduler_point) == 0) {
        begin_switch(current);
        _longjmp(current->resume_point, 1);
    }
    end_switch();
}

static void suspend_fiber(void)
{
    memcpy(current->tls, tls, tls_size);
    if (_setjmp(current->resume_point) == 0)
        jump_to_scheduler();
    end_switch();
}

/* The first object that dl_iterate_phdr visits is the program. */
static int find_tls(struct dl_phdr_info *program, size_t, void *)
{
    for (size_t i = 0; i < program->dlpi_phnum; i++) {
        if (program->dlpi_phdr[i].p_type == PT_TLS)
            tls_size = program->dlpi_phdr[i].p_memsz;
    }
    tls = program->dlpi_tls_data;
    return 1;
}

void fiber_init(void)
{
    dl_iterate_phdr(find_tls, nullptr);
    CHECK(tls && tls_size <= MAX_TLS_SIZE, "%zu bytes of thread-local storage exceed MAX_TLS_SIZE",
          tls_size);
    memcpy(initial_tls, tls, tls_size);
    for (size_t i = 0; i < MAX_FIBERS; i++)
        start_stack(&fibers[i]);
}

/* ---- Scheduling ---- */

void fiber_reset(unsigned preemption_percent)
{
    while (fiber_count > 0)
        fibers[--fiber_count].state = FIBER_UNUSED;
    preemption_chance = preemption_percent;
}

void fiber_run_next(fp_nanos deadline)
{
    struct fiber *runnable[MAX_FIBERS];
    unsigned runnable_count = 0;
    FOR_EACH (fiber, fibers, fiber_count) {
        if (fiber->state != FIBER_ALIVE)
            continue;
        if (fiber->wake_time <= simulated_time)
            runnable[runnable_count++] = fiber;
        deadline = MIN(deadline, fiber->wake_time);
    }
    simulated_time = MAX(deadline, simulated_time + FP_MICROSECOND);
    if (runnable_count > 0)
        resume_fiber(runnable[random_below(runnable_count)]);
}

struct fiber *fiber_create(void *(*start)(void *arg), void *arg)
{
    size_t index = 0;
    while (index < fiber_count && fibers[index].state != FIBER_UNUSED)
        index++;
    CHECK(index < MAX_FIBERS, "the server has more than %zu threads", MAX_FIBERS);
    fiber_count = MAX(fiber_count, index + 1);
    struct fiber *fiber = &fibers[index];
    fiber->state = FIBER_ALIVE;
    fiber->wake_time = 0;
    fiber->wait_address = nullptr;
    fiber->start = start;
    fiber->arg = arg;
    memcpy(fiber->resume_point, fiber->entry_point, sizeof fiber->resume_point);
    memcpy(fiber->tls, initial_tls, tls_size);
    return fiber;
}

struct fiber *fiber_get_current(void)
{
    return current;
}

void fiber_wake(const volatile void *address)
{
    FOR_EACH (fiber, fibers, fiber_count) {
        if (fiber->wait_address == address) {
            fiber->wait_address = nullptr;
            fiber->wake_time = 0;
        }
    }
}

bool fiber_wait(const volatile void *address, fp_nanos deadline)
{
    current->wait_address = address;
    current->wake_time = deadline;
    suspend_fiber();
    bool was_woken = !current->wait_address;
    current->wait_address = nullptr;
    return was_woken;
}

void fiber_sleep(fp_nanos duration)
{
    fiber_wait(nullptr, simulated_time + duration);
}

void fiber_allow_preemption(void)
{
    if (current && random_chance(preemption_chance))
        fiber_sleep(random_chance(10) ? random_duration(MAX_STALL) : 0);
}

void fiber_join(struct fiber *fiber)
{
    while (fiber->state == FIBER_ALIVE)
        fiber_wait(fiber, FP_FOREVER);
    fiber->state = FIBER_UNUSED;
}
