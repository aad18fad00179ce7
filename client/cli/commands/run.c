/* run: a remote command that behaves like a local process.
 *
 * The main thread copies output, and may block on the server or on stdout. The input thread copies
 * stdin and cancels the task on a signal. They share only `future` and `is_finished`. */
#include "commands/commands.h"
#include "io/diagnostics.h"
#include "io/events.h"
#include "io/output_writer.h"
#include "io/stdin_reader.h"
#include "io/task_exit.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static constexpr size_t READ_SIZE = 256 << 10;
static constexpr fp_nanos QUEUED_NOTICE_DELAY = FP_SECOND;
static constexpr fp_nanos FOREGROUND_CHECK_PERIOD = 100 * FP_MILLISECOND;
static constexpr fp_nanos READER_CHECK_PERIOD = 200 * FP_MILLISECOND;
static constexpr int PIPE_SIZE = 1 << 20;

struct remote_process {
    fp_client *client;
    const fp_task *task;
    fp_future *future;
    bool has_stdout_pipe;   /* stdout is a pipe or a socket */
    bool has_closed_stdout; /* of the command */
    atomic_bool is_finished;
    fp_error input_error; /* owned by the input thread until it is joined */
};

static bool should_stop(struct remote_process *process)
{
    return events_get_signal() || process->is_finished;
}

static fp_status send_input(struct remote_process *process, fp_writer *writer, fp_bytes data,
                            bool at_eof, fp_error *error)
{
    fp_status status = FP_OK;
    while (data.len > 0 && !should_stop(process) && (status == FP_OK || status == FP_ETIMEDOUT)) {
        size_t written = 0;
        status = fp_writer_write(writer, data, SIGNAL_CHECK_PERIOD, &written, error);
        data = (fp_bytes){(const char *)data.data + written, data.len - written};
    }
    if (at_eof && status == FP_OK) {
        do
            status = fp_writer_end(writer, SIGNAL_CHECK_PERIOD, error);
        while (status == FP_ETIMEDOUT && !should_stop(process));
    }
    return status;
}

/* Returns whether stdin can be read. A background job leaves its terminal to the foreground, since
 * the command may never read it. No signal announces `fg` to a running job, so that is polled. */
static bool wait_for_stdin(void)
{
    if (!stdin_is_background_terminal())
        return events_wait(true, FP_FOREVER);
    events_wait(false, fp_deadline(FOREGROUND_CHECK_PERIOD));
    return false;
}

static fp_status copy_stdin(struct remote_process *process, fp_error *error)
{
    char handle[FP_HANDLE_SIZE];
    while (fp_remote_handle(process->future, 0, handle, nullptr) != FP_OK) {
        if (should_stop(process))
            return FP_OK;
        events_wait(false, FP_FOREVER);
    }
    fp_writer *writer;
    fp_status status = fp_writer_open(process->client, handle, &writer, error);
    if (status != FP_OK)
        return status;

    /* Another process, such as a pager, may consume terminal input between the poll and the read.
     * O_NONBLOCK goes on a private open file description, because the shell shares the original. */
    if (tcgetpgrp(STDIN_FILENO) > 0)
        stdin_reopen("/dev/tty", O_NONBLOCK);

    struct buffer block = {};
    for (bool at_eof = false; status == FP_OK && !at_eof && !should_stop(process); block.len = 0) {
        if (!wait_for_stdin() || should_stop(process))
            continue;
        status = stdin_try_read(&block, READ_SIZE, &at_eof, error);
        if (status == FP_OK)
            status = send_input(process, writer, (fp_bytes){block.data, block.len}, at_eof, error);
    }
    buffer_fini(&block);
    fp_writer_free(writer);
    /* The command closed its stdin. Closing this end too gives the producer its SIGPIPE. */
    if (status == FP_ESTATE)
        stdin_reopen("/dev/null", 0);
    /* The main thread reports FP_EUNAVAILABLE. */
    return status == FP_ESTATE || status == FP_EUNAVAILABLE || should_stop(process) ? FP_OK
                                                                                    : status;
}

static void *run_input_thread(void *context)
{
    struct remote_process *process = context;
    fp_error error;
    if (process->task->live_stdin && copy_stdin(process, &error) != FP_OK)
        process->input_error = error;
    /* After an input error, cancel at once: the command must not see a premature end of file. */
    while (process->input_error.status == FP_OK && !should_stop(process))
        events_wait(false, FP_FOREVER);
    if (!process->is_finished)
        fp_future_cancel(process->future, true);
    return nullptr;
}

static int report_read_error(const char *handle, const fp_error *error)
{
    report_handle_error(handle, error);
    if (error->status == FP_EUNAVAILABLE)
        print_error("the command may still be running; see 'farpool await %s'", handle);
    return EXIT_CLIENT_ERROR;
}

static void report_if_queued(const fp_task_info *info, void *)
{
    if (info->result.state == FP_TASK_QUEUED)
        print_error("%s is queued: every thread of pool '%s' is busy", info->result.handle,
                    info->pool);
}

static bool has_stdout_reader_exited(void)
{
    /* With no events requested, poll reports only POLLERR and POLLHUP. */
    return poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0;
}

/* While the command is silent, no failed write reveals that the reader of stdout has exited, so
 * that is polled. The command is not cancelled but gets a closed pipe, as it would locally:
 * `tail -f` then exits, and a command that writes nothing more runs to completion. */
static fp_status read_chunk(struct remote_process *process, const char *handle, fp_reader *reader,
                            fp_chunk *chunk, fp_error *error)
{
    while (process->has_stdout_pipe && !process->has_closed_stdout) {
        fp_status status = fp_reader_next(reader, READER_CHECK_PERIOD, chunk, error);
        if (status != FP_ETIMEDOUT)
            return status;
        if (has_stdout_reader_exited())
            process->has_closed_stdout =
                fp_client_close_stdout(process->client, handle, nullptr) == FP_OK;
    }
    return fp_reader_next(reader, FP_FOREVER, chunk, error);
}

/* Reads the first chunk. If it is late, tells an interactive user whether the task is queued. */
static fp_status read_first_chunk(struct remote_process *process, const char *handle,
                                  fp_reader *reader, fp_chunk *chunk, fp_error *error)
{
    if (!isatty(STDERR_FILENO))
        return read_chunk(process, handle, reader, chunk, error);
    fp_status status = fp_reader_next(reader, QUEUED_NOTICE_DELAY, chunk, error);
    if (status == FP_ETIMEDOUT)
        status = fp_client_poll(process->client, handle, report_if_queued, nullptr, error);
    return status;
}

static int report_exit(const struct remote_process *process, const char *handle,
                       const fp_result *ended)
{
    if (ended->state == FP_TASK_CANCELLED && events_get_signal())
        return EXIT_CANCELLED;
    if (process->has_closed_stdout && ended->signal == SIGPIPE)
        return EXIT_SIGNAL_BASE + SIGPIPE;
    bool has_unused_retries = ended->attempts <= process->task->retries;
    if (ended->reason == FP_TASK_REASON_EXIT_CODE && has_unused_retries)
        task_report_failure(handle, ended);
    return task_report_exit(handle, ended);
}

static int copy_output(struct remote_process *process, const char *handle, fp_reader *reader)
{
    bool is_periodic = process->task->fixed_rate || process->task->fixed_delay;
    bool has_printed = false;
    struct output_writer output = {};
    fp_chunk chunk = {};
    fp_error error;
    for (bool is_first = true; !chunk.ended && output.error == 0; is_first = false) {
        if ((is_first ? read_first_chunk(process, handle, reader, &chunk, &error)
                      : read_chunk(process, handle, reader, &chunk, &error)) != FP_OK)
            return output_writer_close(&output, report_read_error(handle, &error));
        bool had_one_attempt = chunk.ended && chunk.ended->attempts <= 1;
        if (chunk.restarted && has_printed && !is_periodic && !had_one_attempt)
            print_error("%s: retrying; the output above is from an earlier attempt", handle);
        has_printed |= chunk.output.len + chunk.log.len > 0;
        output_writer_write(&output, chunk.output);
        output_writer_write_stderr(&output, chunk.log);
        output_writer_flush(&output);
    }

    int exit_code = output_writer_close(&output, 0);
    if (exit_code != 0 || !chunk.ended) {
        fp_future_cancel(process->future, true);
        fp_future_get(process->future, FP_FOREVER, nullptr);
        return exit_code;
    }
    return report_exit(process, handle, chunk.ended);
}

static int follow_output(struct remote_process *process)
{
    char handle[FP_HANDLE_SIZE];
    fp_reader *reader;
    fp_error error;
    if (fp_remote_handle(process->future, FP_FOREVER, handle, &error) != FP_OK)
        return error.status == FP_ECANCELLED ? EXIT_CANCELLED : report_error("%s", error.message);
    events_wake();
    if (fp_reader_open(process->client, handle, true, &reader, &error) != FP_OK)
        return report_read_error(handle, &error);
    int exit_code = copy_output(process, handle, reader);
    fp_reader_free(reader);
    return exit_code;
}

static int run_with_input_thread(struct remote_process *process)
{
    /* Signals go to the main thread, to interrupt its writes. With SIGTTIN blocked, a read from
     * the background fails with EIO and does not stop the process. */
    sigset_t blocked;
    sigset_t previous_mask;
    sigfillset(&blocked);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_mask);
    pthread_t input_thread;
    int thread_error = pthread_create(&input_thread, nullptr, run_input_thread, process);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    if (thread_error) {
        fp_future_cancel(process->future, true);
        fp_future_get(process->future, FP_FOREVER, nullptr);
        return report_error("cannot start a thread: %s", strerror(thread_error));
    }

    int exit_code = follow_output(process);
    process->is_finished = true;
    events_wake();
    fp_client_close(process->client);
    pthread_join(input_thread, nullptr);
    return process->input_error.status == FP_OK ? exit_code
                                                : report_error("%s", process->input_error.message);
}

/* A task without live stdin can be retried and recovered. */
static bool is_stdin_null(void)
{
    struct stat input;
    struct stat null;
    return fstat(STDIN_FILENO, &input) == 0 && stat("/dev/null", &null) == 0 &&
           S_ISCHR(input.st_mode) && input.st_rdev == null.st_rdev;
}

static bool is_stdout_pipe(void)
{
    struct stat output;
    return fstat(STDOUT_FILENO, &output) == 0 &&
           (S_ISFIFO(output.st_mode) || S_ISSOCK(output.st_mode));
}

/* With --key, stdin is read in full first, because the key's digest covers the input. */
static fp_status submit_task(struct remote_process *process, fp_task *task,
                             const fp_task_limits *limits, fp_error *error)
{
    struct buffer input = {};
    fp_status status = FP_OK;
    if (task->live_stdin && task->key.len) {
        task->live_stdin = false;
        status = isatty(STDIN_FILENO)
                     ? fp_error_set(error, FP_EINVAL,
                                    "with --key, stdin is read in full before the command starts, "
                                    "but it is a terminal; redirect it or add -n")
                     : stdin_read_task_input(process->client, task, &input, error);
    }
    if (status == FP_OK)
        status = events_init(error);
    if (status == FP_OK)
        status = fp_client_submit_limited(process->client, task, limits, &process->future, error);
    buffer_fini(&input);
    return status;
}

int command_run(fp_client *client, struct arguments *arguments)
{
    fp_task *task = &arguments->options.task;
    task->want = FP_WANT_STATE;
    task->live_stdin = !HAS_OPTION(arguments, NO_STDIN) && !is_stdin_null();
    if (task->live_stdin && (task->fixed_rate || task->fixed_delay))
        return report_error("a periodic command cannot read stdin; add -n");

    /* Larger pipes reduce context switches. The call fails harmlessly for other file types. */
    if (task->live_stdin)
        fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_SIZE);
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_SIZE);

    struct remote_process process = {
        .client = client, .task = task, .has_stdout_pipe = is_stdout_pipe()};
    fp_error error;
    if (submit_task(&process, task, &arguments->options.limits, &error) != FP_OK)
        return report_error("%s", error.message);
    int exit_code = run_with_input_thread(&process);
    fp_future_release(process.future);
    return exit_code;
}
