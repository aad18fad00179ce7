/* Functions that exercise each part of the plugin interface, including its error cases. */
#include <farpool/plugin.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static fp_status write_number(fp_call *call, long number)
{
    char text[24];
    return fp_call_write(call, text, (size_t)snprintf(text, sizeof text, "%ld", number));
}

static fp_status echo_and_log(fp_call *call, fp_bytes input)
{
    fp_call_log(call, "got %zu bytes", input.len);
    return fp_call_write(call, input.data, input.len);
}

static fp_status return_error(fp_call *call, fp_bytes input)
{
    if (input.len == 0)
        return FP_ENOTFOUND;
    return fp_call_fail(call, "cannot take %.*s", (int)input.len, (const char *)input.data);
}

static fp_status abort_process(fp_call *, fp_bytes)
{
    abort();
}

static fp_status abort_if_input(fp_call *, fp_bytes input)
{
    if (input.len > 0)
        abort();
    return FP_OK;
}

/* Appends a line with the input to the file "runs". */
static fp_status append_input(fp_call *call, fp_bytes input)
{
    FILE *file = fopen("runs", "ae");
    if (!file)
        return fp_call_fail(call, "cannot open the file");
    fprintf(file, "%.*s\n", (int)input.len, (const char *)input.data);
    return fclose(file) == 0 ? FP_OK : FP_EIO;
}

static fp_status wait_for_cancel(fp_call *call, fp_bytes)
{
    fp_call_progress(call, 0.25);
    return fp_token_sleep(fp_call_token(call), FP_FOREVER);
}

/* Ignores cancellation, and returns once the file at the path `input` exists. */
static fp_status ignore_cancel(fp_call *call, fp_bytes input)
{
    char path[256];
    snprintf(path, sizeof path, "%.*s", (int)input.len, (const char *)input.data);
    fp_call_progress(call, 0.5);
    while (access(path, F_OK) != 0)
        usleep(10000);
    return FP_OK;
}

static fp_status write_until_error(fp_call *call, fp_bytes input)
{
    while (fp_call_write(call, input.data, input.len) == FP_OK)
        continue;
    return FP_OK;
}

static void *create_counter(void)
{
    return calloc(1, sizeof(long));
}

static void free_counter(void *counter)
{
    FILE *file = fopen("counter-freed", "w");
    if (file) {
        fprintf(file, "%ld", *(long *)counter);
        fclose(file);
    }
    free(counter);
}

static fp_status increment_counter(fp_call *call, fp_bytes)
{
    return write_number(call, ++*(long *)fp_call_state(call));
}

struct subtree {
    fp_call *call;
    size_t depth;
};

static fp_status visit_subtree(void *arg, fp_token *token, void **value)
{
    const struct subtree *subtree = arg;
    if (subtree->depth == 0)
        return fp_call_write(subtree->call, "*", 1);
    struct subtree child = {subtree->call, subtree->depth - 1};
    fp_subtask forked;
    fp_fork(&forked, visit_subtree, &child, token);
    fp_status own_status = visit_subtree(&child, token, value),
              forked_status = fp_join(&forked, nullptr);
    return own_status ? own_status : forked_status;
}

/* Writes one byte from each leaf of a binary tree of subtasks, of depth input.len. */
static fp_status fork_tree(fp_call *call, fp_bytes input)
{
    return visit_subtree(&(struct subtree){call, input.len}, fp_call_token(call), nullptr);
}

/* Returns the start of the file whose path is the input. */
static fp_status read_file(fp_call *call, fp_bytes input)
{
    char text[4096];
    snprintf(text, sizeof text, "%.*s", (int)input.len, (const char *)input.data);
    FILE *file = fopen(text, "r");
    if (!file)
        return fp_call_fail(call, "cannot open %s", text);
    size_t len = fread(text, 1, sizeof text, file);
    fclose(file);
    return fp_call_write(call, text, len);
}

FP_PLUGIN({.name = "echo_and_log",
           .run = echo_and_log,
           .description = "Echoes and logs",
           .flags = FP_IDEMPOTENT},
          {.name = "return_error", .run = return_error},
          {.name = "abort_process", .run = abort_process},
          {.name = "abort_if_input", .run = abort_if_input, .flags = FP_IDEMPOTENT},
          {.name = "append_input", .run = append_input},
          {.name = "wait_for_cancel", .run = wait_for_cancel},
          {.name = "ignore_cancel", .run = ignore_cancel},
          {.name = "write_until_error", .run = write_until_error},
          {.name = "read_file", .run = read_file}, {.name = "fork_tree", .run = fork_tree},
          {.name = "increment_counter",
           .run = increment_counter,
           .thread_start = create_counter,
           .thread_stop = free_counter});
