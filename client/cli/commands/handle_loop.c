#include "commands/handle_loop.h"

#include "io/diagnostics.h"

int handle_loop_run(fp_client *client, fp_pipeline_operation operation,
                    const struct string_list *handles, handle_loop_printer *print)
{
    fp_pipeline *pipeline;
    fp_error error;
    if (fp_pipeline_open(client, operation, handles->items, handles->count, FP_FOREVER, &pipeline,
                         &error) != FP_OK)
        return report_error("%s", error.message);
    int exit_code = 0;
    for (size_t i = 0; i < handles->count; i++) {
        const fp_task_details *task;
        if (fp_pipeline_next(pipeline, &task, &error) != FP_OK)
            exit_code = report_handle_error(handles->items[i], &error);
        else if (print)
            print(client, task);
    }
    fp_pipeline_free(pipeline);
    return exit_code;
}
