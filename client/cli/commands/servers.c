/* ping, functions and shutdown. */
#include "commands/commands.h"
#include "io/diagnostics.h"
#include "protocol/enum_names.h"
#include "view/json.h"
#include "view/report.h"

#include <stdio.h>

static void print_server(const fp_server_details *details, void *context)
{
    struct report *report = context;
    const fp_server_info *server = &details->info;
    if (report->is_json) {
        report_print_json(json_from_server(details), server->server);
        return;
    }
    struct table *table = report_start_row(report, server->server);
    table_add_text(table, server->version);
    table_add_text(table, server->store_id);
    table_add_text(table, server->accepting ? "accepting" : "draining");
    table_add_number(table, server->threads);
    table_add_number(table, server->load);
    table_add_text(table, server->token_name);
    table_add_text(table, role_get_name((pb_role)server->role));
}

int command_ping(fp_client *client, struct arguments *arguments)
{
    struct report report;
    report_init(&report, HAS_OPTION(arguments, JSON),
                "SERVER VERSION STORE STATE >THREADS >LOAD TOKEN ROLE");
    report.always_shows_server = true;
    fp_error error;
    fp_status status = fp_client_list_servers(client, print_server, &report, &error);
    return report_finish(&report, status, &error);
}

static void print_function(const fp_function_info *function, void *context)
{
    struct report *report = context;
    if (report->is_json) {
        report_print_json(json_from_function(function), function->server);
        return;
    }
    struct table *table = report_start_row(report, function->server);
    table_add_text(table, function->name);
    table_add_text(table, function->kind);
    table_add_text(table, function->idempotent ? "yes" : "no");
    table_add_text(table, function->description);
}

int command_functions(fp_client *client, struct arguments *arguments)
{
    struct report report;
    report_init(&report, HAS_OPTION(arguments, JSON), "SERVER NAME KIND IDEMPOTENT DESCRIPTION");
    fp_error error;
    fp_status status = fp_client_functions(client, print_function, &report, &error);
    return report_finish(&report, status, &error);
}

static void print_drained_handle(const char *handle, void *context)
{
    const struct arguments *arguments = context;
    if (HAS_OPTION(arguments, JSON))
        json_print(check_allocation(json_pack("{ss}", "handle", handle)));
    else
        puts(handle);
}

int command_shutdown(fp_client *client, struct arguments *arguments)
{
    const char *pool = arguments->options.pool_filter;
    fp_error error;
    fp_status status =
        HAS_OPTION(arguments, NOW)
            ? fp_client_shutdown_now(client, pool, print_drained_handle, arguments, &error)
            : fp_client_shutdown(client, pool, &error);
    fflush(stdout);
    if (status == FP_OK && HAS_OPTION(arguments, WAIT))
        status = fp_client_await_termination(client, pool, FP_FOREVER, &error);
    return report_status(status, &error);
}
