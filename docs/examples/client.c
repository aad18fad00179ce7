/* Runs functions and a command on the server that FARPOOL_SERVER names, or on the local one. */
#include <farpool/client.h>

#include <stdio.h>

/* Prints a future's output and releases it. */
static fp_status print_result(fp_future *future, fp_error *error)
{
    fp_status status = fp_future_get(future, FP_FOREVER, NULL);
    const fp_result *result = fp_remote_result(future);
    if (status == FP_OK)
        printf("%s\n", (const char *)result->output.data);
    else
        fp_error_set(error, status, "%s", result->message);
    fp_future_release(future);
    return status;
}

/* Invoke has the lowest latency: it returns no handle and writes nothing to disk. */
static fp_status invoke_sum(fp_client *client, fp_error *error)
{
    fp_task task = {.function = "sum", .input = {"100", 3}};
    fp_future *future;
    fp_status status = fp_client_invoke(client, &task, &future, error);
    return status == FP_OK ? print_result(future, error) : status;
}

/* Waits until the server has stored `task`, and writes its handle to `handle`. */
static fp_status submit_task(fp_client *client, fp_task task, char handle[FP_HANDLE_SIZE],
                             fp_error *error)
{
    task.want = FP_WANT_HANDLE;
    fp_future *future;
    fp_status status = fp_client_submit(client, &task, &future, error);
    if (status == FP_OK)
        status = fp_remote_handle(future, FP_FOREVER, handle, error);
    fp_future_release(future);
    return status;
}

/* Attaching needs only the handle, so another process can do it later. */
static fp_status submit_and_attach(fp_client *client, fp_error *error)
{
    char handle[FP_HANDLE_SIZE];
    fp_future *future;
    fp_status status =
        submit_task(client, (fp_task){.function = "sum", .input = {"200", 3}}, handle, error);
    if (status == FP_OK)
        status = fp_client_attach(client, handle, FP_WANT_RESULT, &future, error);
    return status == FP_OK ? print_result(future, error) : status;
}

static bool print_chunk(const fp_chunk *chunk, void *stream)
{
    return chunk->output.len == 0 || fwrite(chunk->output.data, chunk->output.len, 1, stream) == 1;
}

static fp_status follow_command(fp_client *client, fp_error *error)
{
    const char *argv[] = {"seq", "3", NULL};
    char handle[FP_HANDLE_SIZE];
    fp_status status =
        submit_task(client, (fp_task){.argv = argv, .timeout = 60 * FP_SECOND}, handle, error);
    return status == FP_OK ? fp_client_follow(client, handle, print_chunk, stdout, error) : status;
}

int main(void)
{
    fp_client *client;
    fp_error error;
    fp_status status = fp_client_open(NULL, &client, &error);
    if (status == FP_OK)
        status = invoke_sum(client, &error);
    if (status == FP_OK)
        status = submit_and_attach(client, &error);
    if (status == FP_OK)
        status = follow_command(client, &error);
    if (status != FP_OK)
        fprintf(stderr, "%s\n", error.message);
    fp_client_free(client);
    return status != FP_OK;
}
