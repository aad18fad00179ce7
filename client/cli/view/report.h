/* Prints the servers' records, either as a table whose first column is the server or as one JSON
 * object per line. Not thread-safe. */
#ifndef FARPOOL_CLI_REPORT_H
#define FARPOOL_CLI_REPORT_H

#include "view/table.h"

#include <jansson.h>

struct report {
    bool is_json;
    bool always_shows_server; /* otherwise that column is hidden when there is only one server */
    bool has_several_servers;
    size_t row_count;
    struct table table;
    char *first_server;
};

/* `headings` are as for table_init, and start with the server's. */
void report_init(struct report *report, bool is_json, const char *headings);

/* Starts a table row, and returns the table to which the caller adds the other cells. */
struct table *report_start_row(struct report *report, const char *server);

/* Prints `object` with the key "server" added, and releases the reference. */
void report_print_json(json_t *object, const char *server);

/* Prints the table, unless the request failed and there is no row, and frees the report. Returns
 * the exit code for `status`, after reporting `error`. */
int report_finish(struct report *report, fp_status status, const fp_error *error);

#endif
