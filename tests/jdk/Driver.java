import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.*;
import java.util.concurrent.locks.LockSupport;

/** Runs the scripts of compare.py on ThreadPoolExecutor. */
public class Driver {
    /** Where farpool differs on purpose, and this driver emulates farpool. */
    enum Departure { CANCEL_FREES_THE_SLOT, DROPPED_TASKS_SETTLE, SHUTDOWN_IS_ALWAYS_AN_ERROR }

    static final Thread MAIN = Thread.currentThread();
    static Departure disabledDeparture;

    static boolean isEnabled(Departure departure) {
        return departure != disabledDeparture;
    }

    static class Task implements Runnable {
        final Semaphore semaphore = new Semaphore(0);
        boolean ignoresCancel;
        FutureTask<Void> future;
        boolean exitRequested;
        boolean dropped;
        volatile boolean fails;
        volatile Thread thread;
        volatile char body = 'w';

        Runnable getQueueEntry() {
            return future == null ? this : future;
        }

        @Override
        public void run() {
            if (Thread.currentThread() == MAIN) {
                body = 'c';
                return;
            }
            thread = Thread.currentThread();
            body = 'r';
            try {
                if (ignoresCancel) semaphore.acquireUninterruptibly();
                else semaphore.acquire();
            } catch (InterruptedException e) {
                body = 'i';
                // Departure DROPPED_TASKS_SETTLE: a body that obeys an interrupt is cancelled.
                if (future != null && isEnabled(Departure.DROPPED_TASKS_SETTLE)) future.cancel(false);
                return;
            }
            body = fails ? 'f' : 'd';
            if (fails) throw new IllegalStateException();
        }

        void unblock(boolean fail) {
            fails = fail;
            exitRequested = true;
            semaphore.release();
        }

        void recordInterrupt() {
            exitRequested |= body == 'r' && !ignoresCancel;
        }

        void drop() {
            dropped = true;
            if (future != null && isEnabled(Departure.DROPPED_TASKS_SETTLE)) future.cancel(false);
        }

        char getFutureLetter() throws InterruptedException {
            if (future == null) return '-';
            if (!future.isDone()) return 'p';
            if (future.isCancelled()) return 'c';
            try {
                future.get();
                return 's';
            } catch (ExecutionException e) {
                return 'f';
            }
        }
    }

    final List<Task> tasks = new ArrayList<>();
    final List<Thread> threads = new CopyOnWriteArrayList<>();
    final ThreadPoolExecutor pool;
    final boolean keepsIdleThreads;
    boolean stopped;

    Driver(int core, int max, int capacity, String policy, boolean keepsIdleThreads) {
        this.keepsIdleThreads = keepsIdleThreads;
        BlockingQueue<Runnable> queue = capacity < 0 ? new LinkedBlockingQueue<>()
                : capacity == 0 ? new SynchronousQueue<>() : new ArrayBlockingQueue<>(capacity);
        RejectedExecutionHandler handler = switch (policy) {
            case "caller-runs" -> new ThreadPoolExecutor.CallerRunsPolicy();
            case "discard" -> new ThreadPoolExecutor.DiscardPolicy();
            case "discard-oldest" -> new ThreadPoolExecutor.DiscardOldestPolicy();
            default -> new ThreadPoolExecutor.AbortPolicy();
        };
        pool = new ThreadPoolExecutor(core, max, keepsIdleThreads ? 1 : 0, TimeUnit.HOURS, queue,
                this::newThread, (runnable, unused) -> reject(handler, runnable));
    }

    Thread newThread(Runnable runnable) {
        Thread thread = new Thread(runnable);
        thread.setDaemon(true);
        thread.setUncaughtExceptionHandler((t, e) -> {});
        threads.add(thread);
        return thread;
    }

    Task findTask(Runnable runnable) {
        return tasks.stream().filter(task -> task.getQueueEntry() == runnable).findFirst().orElseThrow();
    }

    /** Applies the JDK's own policy, and records the tasks that it dropped. */
    void reject(RejectedExecutionHandler handler, Runnable runnable) {
        if (pool.isShutdown() && isEnabled(Departure.SHUTDOWN_IS_ALWAYS_AN_ERROR))
            throw new RejectedExecutionException();
        List<Runnable> candidates = new ArrayList<>(pool.getQueue());
        candidates.add(runnable);
        handler.rejectedExecution(runnable, pool);
        candidates.removeAll(pool.getQueue());
        candidates.forEach(candidate -> findTask(candidate).drop());
    }

    String submitTask(boolean withFuture, boolean ignoresCancel) {
        Task task = new Task();
        task.ignoresCancel = ignoresCancel;
        task.future = withFuture ? new FutureTask<>(task, null) : null;
        tasks.add(task);
        try {
            pool.execute(task.getQueueEntry());
            return "accepted";
        } catch (RejectedExecutionException e) {
            task.body = 'x';
            task.future = null;
            return pool.isShutdown() ? "closed" : "full";
        }
    }

    String unblock(int index, boolean fail) {
        List<Task> running = tasks.stream().filter(task -> task.body == 'r').toList();
        if (!running.isEmpty()) running.get(index % running.size()).unblock(fail);
        return "";
    }

    String cancel(int age, boolean interrupt) {
        Task task = age < tasks.size() ? tasks.get(tasks.size() - 1 - age) : null;
        if (task == null || task.future == null) return "";
        boolean willEnd = interrupt && task.body == 'r' && !task.ignoresCancel;
        boolean won = task.future.cancel(interrupt);
        task.exitRequested |= won && willEnd;
        if (won && task.body == 'w') {
            task.dropped = true;
            if (isEnabled(Departure.CANCEL_FREES_THE_SLOT)) pool.remove(task.future);
        }
        return Boolean.toString(won);
    }

    /** The JDK has one setter for each limit, and core may never be above max. */
    String resize(int core, int max) {
        if (max >= pool.getCorePoolSize()) pool.setMaximumPoolSize(max);
        pool.setCorePoolSize(core);
        pool.setMaximumPoolSize(max);
        return "";
    }

    String shutdownNow() {
        stopped = true;
        tasks.forEach(Task::recordInterrupt);
        StringBuilder drained = new StringBuilder("drained");
        for (Runnable runnable : pool.shutdownNow()) {
            findTask(runnable).drop();
            drained.append(':').append(tasks.indexOf(findTask(runnable)));
        }
        return drained.toString();
    }

    String end() throws InterruptedException {
        String drained = shutdownNow();
        waitUntilQuiescent();
        tasks.stream().filter(task -> task.body == 'r').forEach(task -> task.unblock(false));
        return drained;
    }

    static boolean isParkedOnQueue(Thread thread) {
        if (thread.isInterrupted()) return false;
        Object blocker = LockSupport.getBlocker(thread);
        Thread.State state = thread.getState();
        return (state == Thread.State.WAITING || state == Thread.State.TIMED_WAITING)
                && blocker != null && !blocker.getClass().getName().contains("ReentrantLock");
    }

    /** Whether nothing more can happen until the next step. */
    boolean isQuiescent() {
        List<Thread> busy = new ArrayList<>();
        for (Task task : tasks) {
            char body = task.body;
            if (body == 'r' && task.exitRequested) return false;
            if (body == 'w' && !task.dropped && !pool.getQueue().contains(task.getQueueEntry()))
                return false;
            if (body == 'r') busy.add(task.thread);
        }
        threads.removeIf(thread -> thread.getState() == Thread.State.TERMINATED);
        for (Thread thread : threads)
            if (!busy.contains(thread) && !isParkedOnQueue(thread)) return false;
        int size = pool.getPoolSize();
        int maxIdle = pool.isShutdown() ? 0
                : keepsIdleThreads ? pool.getMaximumPoolSize() : pool.getCorePoolSize();
        return size == threads.size() && pool.getActiveCount() == busy.size()
                && (size == busy.size() || (pool.getQueue().isEmpty() && size <= maxIdle))
                && (size > 0 || pool.isShutdown() == pool.isTerminated());
    }

    /** isQuiescent is not atomic, so it must hold twice with an unchanged observation. */
    void waitUntilQuiescent() throws InterruptedException {
        long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(1);
        for (;;) {
            if (isQuiescent()) {
                String before = formatObservation();
                if (isQuiescent() && before.equals(formatObservation())) return;
            }
            if (System.nanoTime() > deadline) throw new AssertionError("not quiescent: " + formatObservation());
            LockSupport.parkNanos(10_000);
        }
    }

    String formatObservation() throws InterruptedException {
        String state = pool.isTerminated() ? "terminated"
                : stopped ? "stop" : pool.isShutdown() ? "shutdown" : "running";
        StringBuilder line = new StringBuilder(state + " threads=" + pool.getPoolSize()
                + " active=" + pool.getActiveCount() + " largest=" + pool.getLargestPoolSize()
                + " queued=" + pool.getQueue().size() + " completed=" + pool.getCompletedTaskCount());
        for (Task task : tasks) line.append(' ').append(task.body).append(task.getFutureLetter());
        return line.toString();
    }

    String runStep(String verb, int first, int second) throws InterruptedException {
        switch (verb) {
            case "pool": return "";
            case "submit", "execute": return submitTask(verb.equals("submit"), first == 1);
            case "open", "fail": return unblock(first, verb.equals("fail"));
            case "cancel": return cancel(first, second == 1);
            case "resize": return resize(first, second);
            case "prestart": return Boolean.toString(pool.prestartCoreThread());
            case "shutdown": pool.shutdown(); return "";
            case "shutdown-now": return shutdownNow();
            case "end": return end();
            default: throw new IllegalArgumentException(verb);
        }
    }

    static int parseField(String[] fields, int index) {
        return index < fields.length ? Integer.parseInt(fields[index]) : 0;
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        PrintWriter output = new PrintWriter(System.out);
        Driver driver = null;
        for (String line; (line = input.readLine()) != null; ) {
            String[] fields = line.split(" ");
            if (fields[0].equals("without")) {
                disabledDeparture = Departure.valueOf(fields[1]);
                continue;
            }
            if (fields[0].equals("pool"))
                driver = new Driver(parseField(fields, 1), parseField(fields, 2), parseField(fields, 3), fields[4],
                        parseField(fields, 5) == 1);
            String result = driver.runStep(fields[0], parseField(fields, 1), parseField(fields, 2));
            driver.waitUntilQuiescent();
            output.println("[" + result + "] " + driver.formatObservation());
        }
        output.flush();
    }
}
