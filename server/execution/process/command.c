#include "execution/process/command.h"

#include "config/config.h"
#include "execution/process/capture.h"
#include "execution/process/descriptor.h"
#include "execution/process/exit_status.h"
#include "text/escape.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct command_process {
    struct run *run;
    struct supervisor *supervisor;
    struct capture captures[STREAM_COUNT];
    int stdin_fd; /* -1 once there is no more to write */
    int stdin_event_fd;
    bool is_stdin_blocked; /* poll stdin_fd, not stdin_event_fd */
    bool is_stdin_enlarged;
    fp_bytes unwritten_input;
};

struct named_command {
    struct function_runner runner;
    struct supervisor_pool *supervisors;
    const struct config_function *config;
};

static enum stdin_write_result write_stored_input(struct command_process *command)
{
    fp_bytes *remaining = &command->unwritten_input;
    ssize_t written = write(command->stdin_fd, remaining->data, remaining->len);
    if (written < 0)
        return errno == EAGAIN || errno == EINTR ? STDIN_BLOCKED : STDIN_DONE;
    *remaining =
        (fp_bytes){(const char *)remaining->data + written, remaining->len - (size_t)written};
    return remaining->len ? STDIN_BLOCKED : STDIN_DONE;
}

static void write_input(struct command_process *command)
{
    struct stdin_buffer *stdin_buffer = command->run->stdin_buffer;
    if (stdin_buffer && !command->is_stdin_blocked)
        eventfd_read(command->stdin_event_fd, &(eventfd_t){});
    enum stdin_write_result result =
        stdin_buffer ? stdin_buffer_write_to_pipe(stdin_buffer, command->stdin_fd)
                     : write_stored_input(command);
    if (result == STDIN_BLOCKED && !command->is_stdin_enlarged) {
        descriptor_enlarge_pipe(command->stdin_fd);
        command->is_stdin_enlarged = true;
    }
    command->is_stdin_blocked = result == STDIN_BLOCKED;
    if (result == STDIN_DONE)
        descriptor_close(&command->stdin_fd);
}

/* Returns the program's end, or -1 with errno set. */
static int open_input(struct command_process *command)
{
    if (command->run->stdin_buffer) {
        command->stdin_event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (command->stdin_event_fd < 0)
            return -1;
        stdin_buffer_set_eventfd(command->run->stdin_buffer, command->stdin_event_fd);
    }
    int fds[2];
    if (!descriptor_open_pipe(fds, 1))
        return -1;
    command->stdin_fd = fds[1];
    command->is_stdin_blocked = true;
    return fds[0];
}

/* Sets command->supervisor, or else returns an errno value. */
static int start_command(struct command_process *command, struct supervisor_pool *supervisors,
                         const struct launch *launch)
{
    bool has_input = command->run->stdin_buffer || command->unwritten_input.len > 0;
    struct launch_descriptors descriptors = {
        {has_input ? open_input(command) : supervisors->null_fd, -1, -1}, .count = 3};
    int *fds = descriptors.fds;
    if (fds[0] >= 0)
        fds[1] = capture_open(&command->captures[STREAM_OUTPUT], STREAM_OUTPUT);
    if (fds[1] >= 0)
        fds[2] = capture_open(&command->captures[STREAM_LOG], STREAM_LOG);
    if (fds[2] >= 0)
        command->supervisor = supervisor_launch(supervisors, launch, &descriptors);
    int error_number = errno;
    for (int i = has_input ? 0 : 1; i < descriptors.count; i++)
        descriptor_close(&fds[i]);
    return error_number;
}

static struct pollfd get_input_pollfd(const struct command_process *command)
{
    if (command->stdin_fd < 0 || command->is_stdin_blocked)
        return (struct pollfd){command->stdin_fd, POLLOUT, 0};
    return (struct pollfd){command->stdin_event_fd, POLLIN, 0};
}

/* Transfers input and output until the supervisor has sent its report. */
static void transfer_streams(struct command_process *command, int close_event_fd)
{
    for (;;) {
        struct pollfd fds[] = {
            [STREAM_OUTPUT] = {command->captures[STREAM_OUTPUT].pipe_fd, POLLIN, 0},
            [STREAM_LOG] = {command->captures[STREAM_LOG].pipe_fd, POLLIN, 0},
            get_input_pollfd(command),
            {command->supervisor->control_fd, POLLIN, 0},
            {close_event_fd, POLLIN, 0},
        };
        poll(fds, 5, -1);
        if (fds[3].revents)
            return;
        if (fds[2].revents)
            write_input(command);
        for (int i = 0; i < STREAM_COUNT; i++)
            if (fds[i].revents)
                capture_read(&command->captures[i], command->supervisor, command->run->output);
        if (fds[4].revents) {
            struct capture *capture = &command->captures[STREAM_OUTPUT];
            capture_drain(capture, command->supervisor, command->run->output);
            descriptor_close(&capture->pipe_fd);
            close_event_fd = -1;
        }
    }
}

static struct launch_report wait_for_exit(struct command_process *command)
{
    fp_cancel_hook hook;
    fp_token_on_cancel(command->run->token, &hook, supervisor_stop, command->supervisor);
    /* Only a stored task has a reader that can exit before it. */
    struct output *output = command->run->output;
    int close_event_fd = output->policy->spool ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
    output_set_close_eventfd(output, close_event_fd);
    transfer_streams(command, close_event_fd);
    output_set_close_eventfd(output, -1);
    descriptor_close(&close_event_fd);
    fp_token_remove_hook(command->run->token, &hook);
    struct launch_report report = supervisor_wait_for_report(command->supervisor);
    for (int i = 0; i < STREAM_COUNT; i++)
        capture_drain(&command->captures[i], command->supervisor, command->run->output);
    return report;
}

/* The exit code stays the first process's, so the log is the only evidence of truncated output. */
static void log_linger_timeout(struct run *run)
{
    char line[128];
    int len = snprintf(
        line, sizeof line,
        "farpool: terminated processes that were still working %d s after the command exited\n",
        LAUNCH_MAX_LINGER_SECONDS);
    [[maybe_unused]] bool is_appended = output_append(run->output, STREAM_LOG, line, (size_t)len);
}

static void record_exit_status(struct run *run, const struct launch_report *report,
                               const struct launch *launch)
{
    run->outcome.finished_before_stop = !report->was_stopped;
    run->outcome.cpu_us = report->cpu_us;
    run->outcome.peak_memory_bytes = report->usage.peak_memory_bytes;
    if (report->linger_timed_out)
        log_linger_timeout(run);
    if (report->result == LAUNCH_STARTED && report->wait_status == 0 && !report->usage.violation)
        return;
    struct exit_status status = exit_status_from_report(report, launch);
    const char *program = launch_get_next(launch, LAUNCH_ARGUMENT, nullptr);
    run_fail(run, status.reason, "'%s' %s", ESCAPED(program ? program : "the command"),
             status.text);
    run->outcome.exit_code = status.exit_code;
    run->outcome.signal = status.signal;
}

void command_run_launch(struct supervisor_pool *supervisors, const struct launch *launch,
                        struct run *run)
{
    struct command_process command = {
        .run = run,
        .captures = {{.pipe_fd = -1}, {.pipe_fd = -1}},
        .stdin_fd = -1,
        .stdin_event_fd = -1,
        .unwritten_input = run->input,
    };
    struct launch_report report = {LAUNCH_SPAWN_FAILED,
                                   .error_number = start_command(&command, supervisors, launch)};
    if (command.supervisor) {
        report = wait_for_exit(&command);
        supervisor_release(command.supervisor);
    }
    record_exit_status(run, &report, launch);

    if (run->stdin_buffer)
        stdin_buffer_set_eventfd(run->stdin_buffer, -1);
    descriptor_close(&command.stdin_event_fd);
    descriptor_close(&command.stdin_fd);
    for (int i = 0; i < STREAM_COUNT; i++)
        descriptor_close(&command.captures[i].pipe_fd);
}

/* Applies the task's options to `launch`, then runs and finalizes it. */
static void run_with_options(struct supervisor_pool *supervisors, struct launch *launch,
                             struct run *run)
{
    if (run->options) {
        launch->limits.memory_bytes =
            function_policy_apply_limit(launch->limits.memory_bytes, run->options->memory_bytes);
        launch_add_directory(launch, pb_to_bytes(run->options->cwd));
        for (size_t i = 0; i < run->options->n_env; i++)
            launch_add(launch, LAUNCH_VARIABLE, pb_to_bytes(run->options->env[i]));
    }
    launch->sandbox = run_get_sandbox(run);
    launch->should_linger = true;
    command_run_launch(supervisors, launch, run);
    launch_fini(launch);
}

void command_run(struct supervisor_pool *supervisors, struct run *run)
{
    struct launch launch = {};
    for (size_t i = 0; i < run->command->n_argv; i++)
        launch_add(&launch, LAUNCH_ARGUMENT, pb_to_bytes(run->command->argv[i]));
    run_with_options(supervisors, &launch, run);
}

void command_add_config(struct launch *launch, const struct config_function *config)
{
    for (char **argument = config->argv; *argument; argument++)
        launch_add_string(launch, LAUNCH_ARGUMENT, *argument);
    launch_add_directory(launch, (fp_bytes){config->cwd, strlen(config->cwd)});
    for (char **variable = config->env; *variable; variable++)
        launch_add_string(launch, LAUNCH_VARIABLE, *variable);
    launch_apply_policy(launch, &config->policy);
}

static void run_named_command(struct function_runner *runner, struct run *run)
{
    struct named_command *named = (struct named_command *)runner;
    struct launch launch = {};
    command_add_config(&launch, named->config);
    run_with_options(named->supervisors, &launch, run);
}

static void free_named_command(struct function_runner *runner)
{
    free(runner);
}

struct function_runner *named_command_new(struct supervisor_pool *supervisors,
                                          const struct config_function *config)
{
    struct named_command *named = malloc(sizeof *named);
    if (!named)
        return nullptr;
    *named = (struct named_command){
        {run_named_command, free_named_command, nullptr},
        supervisors,
        config,
    };
    return &named->runner;
}
