#include "view/report.h"

#include "io/diagnostics.h"
#include "view/json.h"

#include <stdlib.h>
#include <string.h>

void report_init(struct report *report, bool is_json, const char *headings)
{
    *report = (struct report){.is_json = is_json};
    table_init(&report->table, headings);
}

struct table *report_start_row(struct report *report, const char *server)
{
    if (report->row_count++ == 0)
        report->first_server = check_allocation(strdup(server));
    report->has_several_servers |= strcmp(server, report->first_server) != 0;
    /* A long table prints its first block before report_finish. */
    report->table.first_visible_column =
        report->has_several_servers || report->always_shows_server ? 0 : 1;
    table_add_text(&report->table, server);
    return &report->table;
}

void report_print_json(json_t *object, const char *server)
{
    json_set_text(object, "server", server);
    json_print(object);
}

int report_finish(struct report *report, fp_status status, const fp_error *error)
{
    /* Rows beside an error come from other servers than the one that failed. */
    bool shows_server =
        status != FP_OK || report->has_several_servers || report->always_shows_server;
    report->table.first_visible_column = shows_server ? 0 : 1;
    if (!report->is_json && (status == FP_OK || report->row_count > 0))
        table_finish(&report->table);
    else
        table_fini(&report->table);
    free(report->first_server);
    return report_status(status, error);
}
