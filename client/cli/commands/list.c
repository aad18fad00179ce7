/* list: the stored tasks of every server. */
#include "commands/commands.h"
#include "io/diagnostics.h"
#include "text/escape.h"
#include "view/json.h"
#include "view/report.h"
#include "view/task_text.h"

#include <stdio.h>
#include <sys/param.h>

static void print_handle(const fp_task_details *task, void *)
{
    puts(ESCAPED(task->info.result.handle));
}

static void print_json(const fp_task_details *task, void *)
{
    report_print_json(json_from_task(task), task->server);
}

static void add_row(const fp_task_details *task, void *context)
{
    struct table *table = context;
    const fp_result *result = &task->info.result;
    char text[TASK_TEXT_SIZE];
    table_add_text(table, result->handle);
    table_add_text(table, fp_task_state_name(result->state));
    table_add_text(table, fp_task_reason_name(result->reason));
    table_add_text(table, task->info.pool);
    table_add_text(table,
                   duration_format_short(MAX(0, -get_time_until(result->submitted_us)), text));
    table_add_text(table, task_format_run_time(result, text));
    table_add_number(table, result->attempts);
    table_add_text(table, task_describe(&task->info, text));
}

int command_list(fp_client *client, struct arguments *arguments)
{
    auto visit = HAS_OPTION(arguments, QUIET)  ? print_handle
                 : HAS_OPTION(arguments, JSON) ? print_json
                                               : add_row;
    struct table table;
    table_init(&table, "HANDLE STATE REASON POOL >AGE >TIME >TRIES TASK");
    fp_error error;
    fp_status status = fp_client_list_tasks(client, arguments->options.states,
                                            arguments->options.pool_filter, visit, &table, &error);
    bool has_only_headings = table.cell_count == table.column_count;
    if (visit == add_row && (status == FP_OK || !has_only_headings))
        table_finish(&table);
    else
        table_fini(&table);
    return report_status(status, &error);
}
