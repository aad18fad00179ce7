import java.util.Locale;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** Usage: java Jdk.java fixed|forkjoin THREADS SECONDS WORKLOAD... The counterpart of harness.c. */
public class Jdk {
    static final int ROUND_SIZE = 500_000;
    static final int ROUND_TRIPS = 1000;
    static final double WARM_UP_SECONDS = 1;

    static final AtomicLong tasksRun = new AtomicLong();
    static final Runnable COUNT = tasksRun::incrementAndGet;
    static ExecutorService pool;

    static final class Fib extends RecursiveAction {
        final int n;
        long result;

        Fib(int n) {
            this.n = n;
        }

        static long of(int n) {
            if (n < 2) return n;
            Fib first = new Fib(n - 1);
            first.fork();
            long second = of(n - 2);
            first.join();
            return first.result + second;
        }

        @Override
        protected void compute() {
            result = of(n);
        }
    }

    static void require(boolean ok, String description) {
        if (!ok) throw new AssertionError(description);
    }

    static long executeFrom(int producers) throws InterruptedException {
        Thread[] threads = new Thread[producers];
        tasksRun.set(0);
        for (int i = 0; i < producers; i++) {
            threads[i] = new Thread(() -> {
                for (int remaining = ROUND_SIZE / producers; remaining > 0; remaining--) pool.execute(COUNT);
            });
            threads[i].start();
        }
        for (Thread thread : threads) thread.join();
        while (tasksRun.get() < ROUND_SIZE) LockSupport.parkNanos(100_000);
        require(tasksRun.get() == ROUND_SIZE, "run each task once");
        return ROUND_SIZE;
    }

    static long submitThenGet() throws Exception {
        Thread caller = Thread.currentThread();
        for (long i = 0; i < ROUND_TRIPS; i++) {
            long n = i;
            long result = pool.submit(() -> Thread.currentThread() == caller ? -1 : n + 1).get();
            require(result == n + 1, "get the task's result from another thread");
        }
        return ROUND_TRIPS;
    }

    static long fib() {
        Fib root = new Fib(34);
        ((ForkJoinPool) pool).invoke(root);
        require(root.result == 5702887, "compute fib(34)");
        return 1;
    }

    static double measureNanosPerOperation(Callable<Long> round, double seconds) throws Exception {
        long start = System.nanoTime();
        long operations = 0;
        do operations += round.call();
        while (System.nanoTime() - start < seconds * 1e9);
        return (double) (System.nanoTime() - start) / operations;
    }

    public static void main(String[] arguments) throws Exception {
        boolean fixed = arguments[0].equals("fixed");
        int threads = Integer.parseInt(arguments[1]);
        pool = fixed ? Executors.newFixedThreadPool(threads) : new ForkJoinPool(threads);
        try {
            for (int i = 3; i < arguments.length; i++) {
                if (fixed && arguments[i].equals("fib")) continue;
                Callable<Long> round = switch (arguments[i]) {
                    case "execute-1" -> () -> executeFrom(1);
                    case "execute-4" -> () -> executeFrom(4);
                    case "submit-get" -> Jdk::submitThenGet;
                    case "fib" -> Jdk::fib;
                    default -> throw new IllegalArgumentException(arguments[i]);
                };
                measureNanosPerOperation(round, WARM_UP_SECONDS);
                System.out.printf(Locale.ROOT, "{\"workload\": \"%s\", \"ns\": %.2f}%n", arguments[i],
                        measureNanosPerOperation(round, Double.parseDouble(arguments[2])));
            }
        } finally {
            pool.shutdown();
        }
    }
}
