/* stats, pool create, pool set and pool list. */
#include "commands/commands.h"
#include "text/quantity.h"
#include "view/json.h"
#include "view/report.h"

#include <stdio.h>

struct pool_view {
    struct report report;
    void (*add_cells)(struct table *table, const fp_pool_details *pool); /* after the server's */
};

static void print_pools(const fp_server_pools *servers, size_t server_count, void *context)
{
    struct pool_view *view = context;
    for (const fp_server_pools *server = servers; server < servers + server_count; server++) {
        for (size_t i = 0; i < server->pool_count; i++) {
            if (view->report.is_json)
                report_print_json(json_from_pool(server->pools[i]), server->server);
            else
                view->add_cells(report_start_row(&view->report, server->server), server->pools[i]);
        }
    }
}

static int list_pools(fp_client *client, const char *pool, struct pool_view *view)
{
    fp_error error;
    fp_status status = fp_client_list_pools(client, pool, FP_FOREVER, print_pools, view, &error);
    return report_finish(&view->report, status, &error);
}

static void add_counters(struct table *table, const fp_pool_details *details)
{
    const fp_pool_report *pool = &details->report;
    table_add_text(table, pool->name);
    table_add_text(table, pool->state);
    table_add_number(table, pool->threads);
    table_add_number(table, pool->active);
    table_add_number(table, pool->queued);
    table_add_number(table, pool->scheduled);
    table_add_number(table, pool->completed);
    table_add_number(table, pool->failed);
    table_add_number(table, pool->cancelled);
    table_add_number(table, pool->rejected);
}

int command_stats(fp_client *client, struct arguments *arguments)
{
    struct pool_view view = {.add_cells = add_counters};
    report_init(
        &view.report, HAS_OPTION(arguments, JSON),
        "SERVER POOL STATE >THREADS >BUSY >QUEUED >SCHEDULED >DONE >FAILED >CANCELLED >REJECTED");
    view.report.table.gap = 1; /* to fit in 80 columns */
    return list_pools(client, arguments->options.pool_filter, &view);
}

static void add_settings(struct table *table, const fp_pool_details *details)
{
    const fp_pool_report *pool = &details->report;
    char text[QUANTITY_TEXT_SIZE];
    table_add_text(table, pool->name);
    table_add_text(table, pool->preset);
    table_add_number(table, pool->core);
    table_add_number(table, pool->max);
    table_add_text(table, duration_format(pool->keep_alive, text));
    if (pool->queue > 0)
        table_add_number(table, (uint64_t)pool->queue);
    else
        table_add_text(table, pool->queue == 0 ? "handoff" : "unbounded");
    table_add_text(table, pool->reject);
    snprintf(text, sizeof text, "%s%s%s", details->core_timeout ? "core-timeout" : "",
             details->core_timeout && details->grow_first ? "," : "",
             details->grow_first ? "grow-first" : "");
    table_add_text(table, text);
}

static void init_settings_view(struct pool_view *view, const struct arguments *arguments)
{
    view->add_cells = add_settings;
    report_init(&view->report, HAS_OPTION(arguments, JSON),
                "SERVER POOL PRESET >CORE >MAX >KEEP-ALIVE >QUEUE REJECT OTHER");
}

static int configure_pool(fp_client *client, const struct arguments *arguments, bool create)
{
    struct pool_view view;
    init_settings_view(&view, arguments);
    fp_error error;
    fp_status status = fp_client_configure_pool(client, arguments->operands.items[0], create,
                                                arguments->options.pool_settings.items, print_pools,
                                                &view, &error);
    return report_finish(&view.report, status, &error);
}

int command_pool_create(fp_client *client, struct arguments *arguments)
{
    return configure_pool(client, arguments, true);
}

int command_pool_set(fp_client *client, struct arguments *arguments)
{
    return configure_pool(client, arguments, false);
}

int command_pool_list(fp_client *client, struct arguments *arguments)
{
    struct pool_view view;
    init_settings_view(&view, arguments);
    return list_pools(client, nullptr, &view);
}
