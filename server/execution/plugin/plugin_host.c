#include "execution/plugin/plugin_host.h"

#include "base/buffer.h"
#include "execution/plugin/native.h"
#include "execution/plugin/plugin_file.h"
#include "execution/run.h"
#include "execution/worker/worker_framing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

constexpr double PROGRESS_STEP = 0.001; /* a smaller change is not sent */

struct plugin_host {
    const fp_plugin *plugin;
    struct native_function **functions;
    fp_token *token; /* never fires: cancelling kills the process */
    FILE *responses;

    double progress;
    bool failed;
    char failure[RUN_MESSAGE_SIZE];
};

static bool send_message(struct plugin_host *host, const char *word, const void *data, size_t len)
{
    char header[MESSAGE_HEADER_SIZE];
    message_format_header(word, len, header);
    return fputs(header, host->responses) >= 0 &&
           (!len || fwrite(data, len, 1, host->responses) == 1);
}

static bool forward_write(void *host, enum stream stream, const void *data, size_t len)
{
    if (stream == STREAM_OUTPUT)
        return send_message(host, "output", data, len);
    return fwrite(data, 1, len, stderr) == len;
}

static void forward_progress(void *context, double fraction)
{
    struct plugin_host *host = context;
    if (fraction > host->progress - PROGRESS_STEP && fraction < host->progress + PROGRESS_STEP)
        return;
    host->progress = fraction;
    char text[32];
    send_message(host, "progress", text, (size_t)snprintf(text, sizeof text, "%g", fraction));
    fflush(host->responses);
}

static void record_failure(void *context, const char *message)
{
    struct plugin_host *host = context;
    host->failed = true;
    snprintf(host->failure, sizeof host->failure, "%s", message);
}

static void handle_request(struct plugin_host *host, const char *name, fp_bytes input)
{
    static const struct call_sink sink = {forward_write, forward_progress, record_failure};
    host->progress = 0;
    host->failed = false;
    size_t i = 0;
    while (i < host->plugin->count && strcmp(host->plugin->functions[i].name, name) != 0)
        i++;
    if (i < host->plugin->count)
        native_function_call(host->functions[i], input, host->token, &sink, host);
    else
        record_failure(
            host,
            "the plugin's file has changed since the server started, and lacks this function");
    fflush(stdout);
    send_message(host, host->failed ? "error" : "ok", host->failure,
                 host->failed ? strlen(host->failure) : 0);
    fflush(host->responses);
}

static void *serve_requests(void *host)
{
    struct message_reader reader = {};
    struct buffer input = {};
    enum message_read_result result = MESSAGE_NEEDS_INPUT;
    char block[64 << 10];
    ssize_t len;
    while (result == MESSAGE_NEEDS_INPUT &&
           (len = TEMP_FAILURE_RETRY(read(WORKER_SOCKET_FD, block, sizeof block))) > 0) {
        fp_bytes bytes = {block, (size_t)len};
        struct message_chunk chunk;
        while ((result = message_reader_read(&reader, &bytes, &chunk)) == MESSAGE_CHUNK &&
               buffer_append(&input, chunk.bytes.data, chunk.bytes.len)) {
            if (chunk.is_last) {
                handle_request(host, chunk.word, (fp_bytes){input.data, input.len});
                input.len = 0;
            }
        }
    }
    if (result == MESSAGE_CHUNK)
        fputs("out of memory for the task's input\n", stderr);
    buffer_fini(&input);
    return nullptr;
}

static const fp_plugin *load_plugin(const char *path)
{
    const fp_plugin *plugin;
    fp_error error;
    if (!plugin_load(path, &plugin, &error))
        return plugin;
    fprintf(stderr, "%s\n", error.message);
    return nullptr;
}

/* Uses a separate thread, whose exit calls each thread_stop as a pool thread's does. */
static bool run_host(struct plugin_host *host)
{
    for (size_t i = 0; i < host->plugin->count; i++)
        if (!(host->functions[i] = native_function_new(&host->plugin->functions[i])))
            return false;
    pthread_t thread;
    errno = pthread_create(&thread, nullptr, serve_requests, host);
    return errno == 0 && pthread_join(thread, nullptr) == 0;
}

int plugin_host_serve(const char *path)
{
    prctl(PR_SET_NAME, "fp-plugin-host");
    fcntl(WORKER_SOCKET_FD, F_SETFD, FD_CLOEXEC);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    struct plugin_host host = {.plugin = load_plugin(path)};
    if (!host.plugin)
        return EXIT_FAILURE;
    host.functions = calloc(host.plugin->count + 1, sizeof *host.functions);
    host.token = fp_token_new();
    host.responses = fdopen(WORKER_SOCKET_FD, "w");
    bool served = host.functions && host.token && host.responses && run_host(&host);
    if (!served)
        perror("cannot serve the plugin");
    for (size_t i = 0; host.functions && host.functions[i]; i++)
        host.functions[i]->runner.free(&host.functions[i]->runner);
    free(host.functions);
    if (host.responses)
        fclose(host.responses);
    fp_token_free(host.token);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}

int plugin_host_list(const char *path)
{
    /* A plugin may write to stdout while it loads. */
    int listing_fd = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    const fp_plugin *plugin = load_plugin(path);
    for (size_t i = 0; plugin && i < plugin->count; i++) {
        const fp_plugin_function *function = &plugin->functions[i];
        if (dprintf(listing_fd, "%s%c%s%c%d%c", function->name, 0,
                    function->description ? function->description : "", 0,
                    (function->flags & FP_IDEMPOTENT) != 0, 0) < 0)
            return EXIT_FAILURE;
    }
    return plugin ? EXIT_SUCCESS : EXIT_FAILURE;
}
