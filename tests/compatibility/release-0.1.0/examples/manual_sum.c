#include <farpool/client.h>
#include <stdio.h>

int main(void)
{
    fp_client *client;
    fp_future *future;
    fp_error error;
    fp_task task = {.function = "sum", .input = {"100", 3}};
    if (fp_client_open(NULL, &client, &error) != FP_OK ||
        fp_client_invoke(client, &task, &future, &error) != FP_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    fp_status status = fp_future_get(future, FP_FOREVER, NULL);
    const fp_result *result = fp_remote_result(future);
    puts(status == FP_OK ? result->output.data : result->message);
    fp_future_release(future);
    fp_client_free(client);
    return status != FP_OK;
}
