#include "view/json.h"

#include "base/buffer.h"
#include "io/diagnostics.h"
#include "protocol/enum_names.h"
#include "text/escape.h"

#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static json_t *json_from_text(const void *data, size_t len)
{
    if (utf8_is_valid(data, len))
        return json_stringn_nocheck(len > 0 ? data : "", len);

    struct buffer repaired = {0};
    for (const char *cursor = data, *end = cursor + len; cursor < end;) {
        uint32_t code_point;
        size_t size = utf8_decode(cursor, (size_t)(end - cursor), &code_point);
        check_memory(size > 0 ? buffer_append(&repaired, cursor, size)
                              : buffer_append(&repaired, "\xEF\xBF\xBD", 3));
        cursor += size > 0 ? size : 1;
    }
    json_t *text = json_stringn_nocheck((const char *)repaired.data, repaired.len);
    buffer_fini(&repaired);
    return text;
}

static json_t *json_encode_base64(fp_bytes bytes)
{
    size_t size = sodium_base64_encoded_len(bytes.len, sodium_base64_VARIANT_ORIGINAL);
    char *encoded = check_allocation(malloc(size));
    sodium_bin2base64(encoded, size, bytes.data, bytes.len, sodium_base64_VARIANT_ORIGINAL);
    json_t *text = json_string_nocheck(encoded);
    free(encoded);
    return text;
}

static json_t *json_from_string(const char *string)
{
    return json_from_text(string, strlen(string));
}

/* Takes ownership of `value`. */
static void set_value(json_t *object, const char *key, json_t *value)
{
    check_memory(json_object_set_new_nocheck(object, key, value) == 0);
}

static void append_value(json_t *array, json_t *value)
{
    check_memory(json_array_append_new(array, value) == 0);
}

void json_set_text(json_t *object, const char *key, const char *text)
{
    set_value(object, key, json_from_string(text));
}

void json_set_integer(json_t *object, const char *key, json_int_t value)
{
    set_value(object, key, json_integer(value));
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_set_integer(object, key, (json_int_t)count);
}

/* 0 becomes null. */
static void set_optional_integer(json_t *object, const char *key, json_int_t value)
{
    set_value(object, key, value != 0 ? json_integer(value) : json_null());
}

static void set_enum(json_t *object, const char *key, unsigned value, const char *name)
{
    set_value(object, key, value != 0 ? json_string(name) : json_null());
}

static void set_task_spec(json_t *object, const fp_task_info *info)
{
    json_t *argv = check_allocation(json_array());
    for (const char *const *word = info->argv; *word; word++)
        append_value(argv, json_from_string(*word));
    json_set_text(object, "pool", info->pool);
    json_set_text(object, "function", info->function);
    set_value(object, "argv", argv);
    json_set_text(object, "label", info->label);
    json_set_text(object, "owner", info->owner);
}

json_t *json_from_task(const fp_task_details *task)
{
    const fp_task_info *info = &task->info;
    const fp_result *result = &info->result;
    json_t *object = check_allocation(json_object());
    json_set_text(object, "handle", result->handle);
    set_enum(object, "state", result->state, fp_task_state_name(result->state));
    set_count(object, "attempts", result->attempts);
    set_optional_integer(object, "submitted_us", result->submitted_us);
    set_optional_integer(object, "started_us", result->started_us);
    set_optional_integer(object, "finished_us", result->finished_us);
    set_optional_integer(object, "due_us", info->due_us);
    set_count(object, "runs", info->runs);
    set_count(object, "failures", info->failures);
    set_value(object, "progress",
              isfinite(info->progress) ? json_real(info->progress) : json_null());
    set_enum(object, "reason", result->reason, fp_task_reason_name(result->reason));
    json_set_text(object, "message", result->message);
    /* An unfinished periodic task reports the result of its latest run. */
    bool has_succeeded = result->state == FP_TASK_SUCCEEDED ||
                         (info->runs > 0 && result->reason == FP_TASK_REASON_NONE);
    set_value(object, "exit_code",
              has_succeeded || result->exit_code != 0 ? json_integer(result->exit_code)
                                                      : json_null());
    set_optional_integer(object, "signal", result->signal);
    set_optional_integer(object, "cpu_us", (json_int_t)task->cpu_us);
    set_optional_integer(object, "peak_memory_bytes", (json_int_t)task->peak_memory_bytes);
    if (*info->pool)
        set_task_spec(object, info);
    return object;
}

static json_t *json_from_histogram(const fp_duration_histogram *histogram)
{
    json_t *counts = check_allocation(json_array());
    for (size_t i = 0; i < histogram->bucket_count; i++)
        append_value(counts, json_integer((json_int_t)histogram->counts[i]));
    json_t *object = check_allocation(json_object());
    set_value(object, "counts", counts);
    set_count(object, "sum_us", histogram->sum_us);
    return object;
}

static json_t *json_from_pool_settings(const fp_pool_details *pool)
{
    const fp_pool_report *report = &pool->report;
    json_t *object = check_allocation(json_object());
    json_set_text(object, "name", report->name);
    json_set_text(object, "preset", report->preset);
    json_set_text(object, "reject", report->reject);
    set_value(object, "threads", json_null()); /* servers report it as core and max */
    set_count(object, "core", report->core);
    set_count(object, "max", report->max);
    json_set_integer(object, "keep_alive_ms", report->keep_alive / FP_MILLISECOND);
    json_set_integer(object, "queue", report->queue);
    set_value(object, "core_timeout", json_boolean(pool->core_timeout));
    set_value(object, "grow_first", json_boolean(pool->grow_first));
    return object;
}

json_t *json_from_pool(const fp_pool_details *pool)
{
    const fp_pool_report *report = &pool->report;
    json_t *running = check_allocation(json_array());
    for (size_t i = 0; i < pool->running_count; i++)
        append_value(running, json_from_task(pool->running[i]));
    json_t *object = check_allocation(json_object());
    json_set_text(object, "name", report->name);
    json_set_text(object, "state", report->state);
    set_count(object, "threads", report->threads);
    set_count(object, "active", report->active);
    set_count(object, "queued", report->queued);
    set_count(object, "scheduled", report->scheduled);
    set_count(object, "completed", report->completed);
    set_count(object, "failed", report->failed);
    set_count(object, "cancelled", report->cancelled);
    set_count(object, "rejected", report->rejected);
    set_count(object, "largest", report->largest);
    set_value(object, "settings", json_from_pool_settings(pool));
    set_value(object, "wait", json_from_histogram(&pool->wait));
    set_value(object, "run", json_from_histogram(&pool->run));
    set_value(object, "running", running);
    set_count(object, "steals", pool->steals);
    set_count(object, "width", report->width);
    return object;
}

json_t *json_from_server(const fp_server_details *server)
{
    const fp_server_info *info = &server->info;
    json_t *object = check_allocation(json_object());
    json_set_text(object, "version", info->version);
    json_set_text(object, "store_id", info->store_id);
    set_value(object, "public_key", json_encode_base64(server->public_key));
    json_set_text(object, "token_name", info->token_name);
    set_enum(object, "role", info->role, role_get_name((pb_role)info->role));
    set_value(object, "accepting", json_boolean(info->accepting));
    set_count(object, "load", info->load);
    set_count(object, "threads", info->threads);
    set_count(object, "max_payload", info->max_payload);
    return object;
}

static void set_limit(json_t *object, const char *key, int64_t limit)
{
    if (limit != FP_UNLIMITED)
        set_value(object, key, json_integer(limit));
}

static json_t *json_from_quotas(const fp_token_details *token)
{
    json_t *object = check_allocation(json_object());
    if (*token->pools)
        json_set_text(object, "pools", token->pools);
    if (*token->functions)
        json_set_text(object, "functions", token->functions);
    set_limit(object, "max_running", token->max_running);
    set_limit(object, "max_queued", token->max_queued);
    set_limit(object, "max_store", token->max_store);
    set_limit(object, "max_priority", token->max_priority);
    set_limit(object, "expires_us", token->expires_us);
    return object;
}

json_t *json_from_token(const fp_token_details *token)
{
    json_t *object = check_allocation(json_object());
    json_set_text(object, "name", token->info.name);
    set_enum(object, "role", token->info.role, role_get_name((pb_role)token->info.role));
    set_value(object, "public_key", json_encode_base64(token->public_key));
    set_value(object, "quotas", json_from_quotas(token));
    json_t *usage = check_allocation(json_object());
    set_count(usage, "running", token->running);
    set_count(usage, "queued", token->queued);
    set_count(usage, "store_bytes", token->store_bytes);
    set_value(object, "usage", usage);
    return object;
}

json_t *json_from_function(const fp_function_info *function)
{
    json_t *object = check_allocation(json_object());
    json_set_text(object, "name", function->name);
    json_set_text(object, "kind", function->kind);
    set_value(object, "idempotent", json_boolean(function->idempotent));
    json_set_text(object, "description", function->description);
    return object;
}

void json_set_bytes(json_t *object, const char *key, fp_bytes bytes)
{
    if (utf8_is_valid(bytes.data, bytes.len)) {
        set_value(object, key, json_from_text(bytes.data, bytes.len));
        return;
    }
    char encoded_key[64];
    snprintf(encoded_key, sizeof encoded_key, "%s_base64", key);
    set_value(object, encoded_key, json_encode_base64(bytes));
}

static int write_fragment(const char *fragment, size_t len, void *)
{
    fwrite_unlocked(fragment, 1, len, stdout);
    return 0;
}

void json_print(json_t *object)
{
    check_memory(json_dump_callback(object, write_fragment, nullptr, JSON_REAL_PRECISION(10)) == 0);
    putchar_unlocked('\n');
    json_decref(object);
}
