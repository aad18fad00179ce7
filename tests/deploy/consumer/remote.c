/* Prints the sum of 1 to 100, as computed by the server in FARPOOL_SERVER. */
#include <farpool/client.h>

#include <stdio.h>

int main(void)
{
    fp_task task = {.function = "sum", .input = {"100", 3}};
    fp_client *client;
    fp_future *future;
    fp_error error;
    if (fp_client_open(NULL, &client, &error) || fp_client_submit(client, &task, &future, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    if (fp_future_get(future, FP_FOREVER, NULL))
        return 1;
    fp_bytes output = fp_remote_result(future)->output;
    printf("%.*s\n", (int)output.len, (const char *)output.data);
    fp_future_release(future);
    fp_client_free(client);
    return 0;
}
