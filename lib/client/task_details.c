#include "client/task_details.h"

#include "client/result.h"

#include <stdlib.h>
#include <string.h>

/* Copies `bytes` and a NUL to `*cursor`, advances it, and returns the copy. */
static const char *copy_string(char **cursor, ProtobufCBinaryData bytes)
{
    char *string = *cursor;
    if (bytes.len > 0)
        memcpy(string, bytes.data, bytes.len);
    string[bytes.len] = '\0';
    *cursor += bytes.len + 1;
    return string;
}

fp_task_details *task_details_new(const pb_task_info *task, const char *server)
{
    static const pb_task_details empty_spec = PB(TASK_DETAILS__INIT);
    const pb_task_details *spec = task->details ? task->details : &empty_spec;
    size_t size =
        sizeof(fp_task_details) + (spec->n_argv + 1) * sizeof(char *) + spec->label.len + 1;
    for (size_t i = 0; i < spec->n_argv; i++)
        size += spec->argv[i].len + 1;
    fp_task_details *details = malloc(size);
    if (!details)
        return nullptr;

    const char **argv = (const char **)(details + 1);
    char *cursor = (char *)(argv + spec->n_argv + 1);
    for (size_t i = 0; i < spec->n_argv; i++)
        argv[i] = copy_string(&cursor, spec->argv[i]);
    argv[spec->n_argv] = nullptr;
    details->server = server;
    details->cpu_us = task->result ? task->result->cpu_us : 0;
    details->peak_memory_bytes = task->result ? task->result->peak_memory_bytes : 0;
    details->info = (fp_task_info){
        .result = result_from_info(task),
        .pool = spec->pool,
        .function = spec->function,
        .label = copy_string(&cursor, spec->label),
        .owner = spec->owner,
        .argv = argv,
        .due_us = task->due_us,
        .runs = task->runs,
        .failures = task->failures,
        .progress = task->progress,

    };
    return details;
}
