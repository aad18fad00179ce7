#include "system_under_test.h"

#include <future>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

namespace
{

tbb::task_arena *workers;  // all of its threads are TBB's
tbb::task_arena *forkjoin; // the caller is one of its threads

void start(unsigned threads)
{
    static tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads + 1);
    workers = new tbb::task_arena(static_cast<int>(threads), 0);
    forkjoin = new tbb::task_arena(static_cast<int>(threads));
}

void execute()
{
    workers->enqueue([] { count_task(); });
}

long submit_and_get(long n)
{
    auto promise = std::make_shared<std::promise<long>>();
    auto future = promise->get_future();
    workers->enqueue([promise, n] { promise->set_value(n + 1); });
    return future.get();
}

long fib_task(long n)
{
    if (n < 2)
        return n;
    long first = 0;
    tbb::task_group group;
    group.run([&] { first = fib_task(n - 1); });
    long second = fib_task(n - 2);
    group.wait();
    return first + second;
}

long fib(long n)
{
    return forkjoin->execute([n] { return fib_task(n); });
}

} // namespace

const struct system_under_test system_under_test = {500000, start, execute, submit_and_get, fib};
