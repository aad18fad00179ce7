/* token create, token set, token list and token revoke. */
#include "commands/commands.h"
#include "io/diagnostics.h"
#include "protocol/enum_names.h"
#include "text/quantity.h"
#include "view/json.h"
#include "view/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

int command_token_create(fp_client *client, struct arguments *arguments)
{
    const char *name = arguments->operands.items[0];
    fp_role role = arguments->options.role;
    char token[FP_TOKEN_SIZE] = "";
    fp_error error;
    fp_status status = fp_client_create_token_with_quotas(
        client, name, role, arguments->options.quotas.items, token, &error);

    /* After an error, `token` is set if some server still accepts it. This is the only copy. */
    if (*token && HAS_OPTION(arguments, JSON))
        json_print(check_allocation(json_pack("{ssssss}", "name", name, "role",
                                              role_get_name((pb_role)role), "token", token)));
    else if (*token)
        puts(token);
    return report_status(status, &error);
}

int command_token_set(fp_client *client, struct arguments *arguments)
{
    fp_error error;
    return report_status(fp_client_update_token(client, arguments->operands.items[0],
                                                arguments->options.quotas.items, &error),
                         &error);
}

static void add_count(struct table *table, uint64_t count, int64_t limit)
{
    char text[2 * QUANTITY_TEXT_SIZE];
    if (limit == FP_UNLIMITED)
        snprintf(text, sizeof text, "%" PRIu64, count);
    else
        snprintf(text, sizeof text, "%" PRIu64 "/%" PRId64, count, limit);
    table_add_text(table, text);
}

/* The use is rounded up to KiB or MiB. */
static void add_size(struct table *table, uint64_t size, int64_t limit)
{
    char text[2 * QUANTITY_TEXT_SIZE], size_text[QUANTITY_TEXT_SIZE],
        limit_text[QUANTITY_TEXT_SIZE];
    uint64_t unit = size < 1 << 10 ? 1 : size < 10 << 20 ? 1 << 10 : 1 << 20;
    size_format((size + unit - 1) / unit * unit, size_text);
    if (limit != FP_UNLIMITED)
        snprintf(text, sizeof text, "%s/%s", size_text, size_format((uint64_t)limit, limit_text));
    table_add_text(table, limit == FP_UNLIMITED ? size_text : text);
}

static void add_priority(struct table *table, int64_t limit)
{
    char text[QUANTITY_TEXT_SIZE] = "";
    if (limit != FP_UNLIMITED)
        snprintf(text, sizeof text, "%" PRId64, limit);
    table_add_text(table, text);
}

static void add_expiry(struct table *table, int64_t expires_us)
{
    char text[QUANTITY_TEXT_SIZE] = "";
    time_t seconds = expires_us / (FP_SECOND / FP_MICROSECOND);
    struct tm fields;
    if (expires_us != FP_UNLIMITED && gmtime_r(&seconds, &fields))
        strftime(text, sizeof text, "%FT%TZ", &fields);
    table_add_text(table, seconds <= time(nullptr) ? "expired" : text);
}

static void print_token(const fp_token_details *token, void *context)
{
    struct report *report = context;
    if (report->is_json) {
        report_print_json(json_from_token(token), token->info.server);
        return;
    }
    struct table *table = report_start_row(report, token->info.server);
    table_add_text(table, token->info.name);
    table_add_text(table, role_get_name((pb_role)token->info.role));
    add_count(table, token->running, token->max_running);
    add_count(table, token->queued, token->max_queued);
    add_size(table, token->store_bytes, token->max_store);
    add_priority(table, token->max_priority);
    add_expiry(table, token->expires_us);
    table_add_text(table, token->pools);
    table_add_text(table, token->functions);
}

int command_token_list(fp_client *client, struct arguments *arguments)
{
    struct report report;
    report_init(&report, HAS_OPTION(arguments, JSON),
                "SERVER NAME ROLE >RUNNING >QUEUED >STORE >PRIORITY EXPIRES POOLS FUNCTIONS");
    fp_error error;
    fp_status status = fp_client_list_tokens(client, print_token, &report, &error);
    return report_finish(&report, status, &error);
}

int command_token_revoke(fp_client *client, struct arguments *arguments)
{
    fp_error error;
    const char *name = arguments->operands.items[0];
    fp_status status = HAS_OPTION(arguments, CANCEL_TASKS)
                           ? fp_client_revoke_token_and_cancel(client, name, &error)
                           : fp_client_revoke_token(client, name, &error);
    return report_status(status, &error);
}
