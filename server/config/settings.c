#include "config/settings.h"

#include "base/array.h"
#include "protocol/pool_spec.h"
#include "text/ascii.h"
#include "text/escape.h"
#include "text/name.h"
#include "text/quantity.h"

#include <string.h>

constexpr int64_t KIB = 1024;
constexpr int64_t MIB = 1024 * KIB;
constexpr int HELP_COLUMN = 29;

static void *get_member(const struct config_builder *builder, const struct setting *setting)
{
    return (char *)builder->config + setting->offset;
}

static fp_status parse_path(struct config_builder *builder, const struct setting *setting,
                            const char *text, fp_error *error)
{
    return config_builder_resolve_path(builder, text, get_member(builder, setting), error);
}

static fp_status parse_python(struct config_builder *builder, const struct setting *,
                              const char *text, fp_error *error)
{
    struct config *config = builder->config;
    if (builder->pythons_source != builder->source)
        config->python_count = 0;
    builder->pythons_source = builder->source;
    config->pythons = config_builder_grow_array(builder, config->pythons, config->python_count,
                                                sizeof *config->pythons);
    if (!config->pythons)
        return config_report_no_memory(error);
    const char **program = &config->pythons[config->python_count++];
    if (*text == '\0' || strchr(text, '/'))
        return config_builder_resolve_path(builder, text, program, error);
    *program = config_builder_format(builder, "%s", text);
    return *program ? FP_OK : config_report_no_memory(error);
}

static fp_status parse_duration(struct config_builder *builder, const struct setting *setting,
                                const char *text, fp_error *error)
{
    char min[QUANTITY_TEXT_SIZE];
    fp_nanos *duration = get_member(builder, setting);
    fp_status status = duration_parse(text, duration, error);
    if (status == FP_OK && *duration < setting->min)
        return fp_error_set(error, FP_EINVAL, "'%s' is too short; the minimum is %s", ESCAPED(text),
                            duration_format(setting->min, min));
    return status;
}

static fp_status parse_size(struct config_builder *builder, const struct setting *setting,
                            const char *text, fp_error *error)
{
    char bound[QUANTITY_TEXT_SIZE];
    uint64_t *size = get_member(builder, setting);
    fp_status status = size_parse(text, size, error);
    if (status == FP_OK && *size < (uint64_t)setting->min)
        return fp_error_set(error, FP_EINVAL, "'%s' is too small; the minimum is %s", ESCAPED(text),
                            size_format((uint64_t)setting->min, bound));
    if (status == FP_OK && setting->max && *size > (uint64_t)setting->max)
        return fp_error_set(error, FP_EINVAL, "'%s' is too large; the maximum is %s", ESCAPED(text),
                            size_format((uint64_t)setting->max, bound));
    return status;
}

static fp_status parse_count(struct config_builder *builder, const struct setting *setting,
                             const char *text, fp_error *error)
{
    return integer_parse(text, 1, INT32_MAX, get_member(builder, setting), error);
}

static fp_status parse_log_level(struct config_builder *builder, const struct setting *setting,
                                 const char *text, fp_error *error)
{
    return log_level_parse(text, get_member(builder, setting), error);
}

static fp_status parse_log_format(struct config_builder *builder, const struct setting *setting,
                                  const char *text, fp_error *error)
{
    return log_format_parse(text, get_member(builder, setting), error);
}

/* A relative socket path is resolved like any other relative path. */
static fp_status parse_address(struct config_builder *builder, const char *text,
                               struct address *address, fp_error *error)
{
    fp_status status = FP_OK;
    if (strncmp(text, "ipc://", strlen("ipc://")) == 0)
        status = config_builder_resolve_path(builder, text + strlen("ipc://"), &text, error);
    else if (*text == '.' || *text == '~')
        status = config_builder_resolve_path(builder, text, &text, error);
    return status == FP_OK ? address_parse(text, address, error) : status;
}

static fp_status parse_listen(struct config_builder *builder, const struct setting *,
                              const char *text, fp_error *error)
{
    struct config *config = builder->config;
    if (builder->listen_source != builder->source)
        config->listen_count = 0;
    builder->listen_source = builder->source;

    struct address address = {0};
    fp_status status = parse_address(builder, text, &address, error);
    if (status != FP_OK)
        return status;
    for (size_t i = 0; i < config->listen_count; i++) {
        if ((address.local || address.port) && strcmp(config->listen[i].url, address.url) == 0)
            return fp_error_set(error, FP_EINVAL, "%s is given twice", ESCAPED(address.url));
    }
    config->listen =
        config_builder_grow_array(builder, config->listen, config->listen_count, sizeof address);
    if (!config->listen)
        return config_report_no_memory(error);
    config->listen[config->listen_count++] = address;
    return FP_OK;
}

static fp_status parse_http(struct config_builder *builder, const struct setting *,
                            const char *text, fp_error *error)
{
    builder->config->http = nullptr;
    if (name_matches_keyword(text, "off"))
        return FP_OK;
    struct address *address = config_builder_alloc(builder, sizeof *address);
    if (!address)
        return config_report_no_memory(error);
    if (strncmp(text, "http://", strlen("http://")) == 0)
        text += strlen("http://");

    const char *colon = strrchr(text, ':');
    bool has_port = colon && !strchr(colon, ']') && (*text == '[' || colon == strchr(text, ':'));
    if (!has_port)
        return fp_error_set(error, FP_EINVAL, "'%s' is not HOST:PORT, such as 127.0.0.1:7478",
                            ESCAPED(text));
    fp_status status = address_parse(text, address, error);
    if (status == FP_OK && address->local)
        return fp_error_set(error, FP_EINVAL, "HTTP needs HOST:PORT, not a socket's path");
    builder->config->http = address;
    return status;
}

static fp_status parse_plugin(struct config_builder *builder, const struct setting *,
                              const char *text, fp_error *error)
{
    if (builder->plugins_source != builder->source)
        builder->config->plugin_count = builder->plugin_section_count;
    builder->plugins_source = builder->source;
    struct config_plugin *plugin = config_builder_add_plugin(builder);
    return plugin ? config_builder_resolve_path(builder, text, &plugin->path, error)
                  : config_report_no_memory(error);
}

/* `threads` sets both `core` and `max`, so each overrides the other from an earlier source. */
static void prepare_thread_override(pb_pool_spec *spec, bool by_threads)
{
    if (by_threads) {
        spec->core_setting_case = PB(POOL_SPEC__CORE_SETTING__NOT_SET);
        spec->max_setting_case = PB(POOL_SPEC__MAX_SETTING__NOT_SET);
    } else if (spec->threads_setting_case) {
        spec->core = spec->core_setting_case ? spec->core : spec->threads;
        spec->max = spec->max_setting_case ? spec->max : spec->threads;
        spec->core_setting_case = PB(POOL_SPEC__CORE_SETTING_CORE);
        spec->max_setting_case = PB(POOL_SPEC__MAX_SETTING_MAX);
        spec->threads_setting_case = PB(POOL_SPEC__THREADS_SETTING__NOT_SET);
    }
}

static fp_status parse_pool(struct config_builder *builder, const struct setting *setting,
                            const char *text, fp_error *error)
{
    struct config_pool *pool = &builder->config->pools[0];
    bool threads = strcmp(setting->name, "threads") == 0;
    if (threads || strcmp(setting->name, "core") == 0 || strcmp(setting->name, "max") == 0) {
        if (builder->threads_source != builder->source)
            prepare_thread_override(&pool->spec, threads);
        builder->threads_source = builder->source;
    }
    pool->origin = builder->origin;
    return pool_spec_set(&pool->spec, setting->name, text, error);
}

#define MEMBER(kind, name) .parse = parse_##kind, .offset = offsetof(struct config, name)

static const struct setting settings[] = {
    {"listen", "URL", "tcp://HOST:PORT or ipc://PATH; may repeat (a private socket)",
     .parse = parse_listen, .is_repeatable = true},
    {"state-dir", "DIR", "where tasks are stored (~/.local/state/farpool)",
     MEMBER(path, state_dir)},
    {"keys", "DIR", "the server's and clients' keys (STATE-DIR/keys)", MEMBER(path, keys)},
    {"plugin", "FILE", "a shared object of functions; may repeat", .parse = parse_plugin,
     .is_repeatable = true},
    {"http", "HOST:PORT", "serve /healthz, /readyz and /metrics", "off", .parse = parse_http},
    {"grace", "DUR", "how long running tasks get after SIGTERM", "6s", MEMBER(duration, grace)},
    {"retention", "DUR", "how long finished tasks are kept", "7d", MEMBER(duration, retention),
     .min = FP_MILLISECOND},
    {"python", "PROGRAM", "a Python interpreter; may repeat", "/usr/bin/python3",
     .parse = parse_python, .is_repeatable = true},
    {"worker-keep-alive", "DUR", "how long a warm worker stays idle", "60s",
     MEMBER(duration, worker_keep_alive)},
    {"log-level", "LEVEL", "debug, info, warn or error", "info", MEMBER(log_level, log_level)},
    {"log-format", "FORMAT", "text or json", "text", MEMBER(log_format, log_format)},
    {"max-store", "SIZE", "stored tasks and output", "16GiB", MEMBER(size, max_store),
     .min = 128 * KIB},
    /* SQLite stores values of up to 10^9 bytes. */
    {"max-payload", "SIZE", "a task's input, and a function's result", "16MiB",
     MEMBER(size, max_payload), .min = 1, .max = 512 * MIB},
    {"max-output", "SIZE", "a task's output", "4GiB", MEMBER(size, max_output), .min = 1},
    {"max-queued-bytes", "SIZE", "memory for unfinished tasks", "1GiB",
     MEMBER(size, max_queued_bytes), .min = 1},
    {"max-scheduled", "N", "tasks waiting for a time or other tasks", "2000000",
     MEMBER(count, max_scheduled)},
    {"max-connections", "N", "open connections", "10000", MEMBER(count, max_connections)},
    {"max-handshakes", "N", "connections not yet authenticated", "1024",
     MEMBER(count, max_handshakes)},
    {"handshake-timeout", "DUR", "how long a handshake may take", "10s",
     MEMBER(duration, handshake_timeout), .min = FP_MILLISECOND},
    {"max-calls", "N", "calls in progress on a connection", "1000000", MEMBER(count, max_calls)},
    {"max-unsent", "SIZE", "replies that a connection has not read", "1GiB",
     MEMBER(size, max_unsent), .min = 1},
};

constexpr size_t SERVER_SETTING_COUNT = ARRAY_LENGTH(settings);

size_t settings_get_count(void)
{
    return SERVER_SETTING_COUNT + POOL_SETTING_COUNT;
}

struct setting settings_get(size_t index)
{
    if (index < SERVER_SETTING_COUNT)
        return settings[index];
    const struct pool_setting *pool = &pool_settings[index - SERVER_SETTING_COUNT];
    return (struct setting){pool->name, pool->value, pool->help, .parse = parse_pool};
}

size_t settings_find(const char *name)
{
    size_t index = 0;
    while (index < settings_get_count() && !name_matches_keyword(name, settings_get(index).name))
        index++;
    return index;
}

bool settings_is_pool_setting(size_t index)
{
    return index >= SERVER_SETTING_COUNT && index < settings_get_count();
}

static fp_status parse_list(struct config_builder *builder, const struct setting *setting,
                            const char *text, fp_error *error)
{
    char *remaining = config_builder_format(builder, "%s", text);
    fp_status status = remaining ? FP_OK : config_report_no_memory(error);
    while (status == FP_OK && remaining) {
        size_t len;
        char *item = strsep(&remaining, ",");
        item += ascii_trim(item, &len) - item;
        item[len] = '\0';
        status = setting->parse(builder, setting, item, error);
    }
    return status;
}

fp_status settings_apply(struct config_builder *builder, size_t index, const char *text,
                         fp_error *error)
{
    if (!builder->origin)
        return config_report_no_memory(error);
    struct setting setting = settings_get(index);
    fp_error cause;
    bool is_list = setting.is_repeatable && builder->source != SOURCE_FLAG;
    fp_status status = (is_list ? parse_list : setting.parse)(builder, &setting, text, &cause);
    if (status != FP_OK)
        fp_error_set(error, status, "%s: %s", builder->origin, cause.message);
    return status;
}

static void print_flag(FILE *stream, const char *name, const char *value, const char *help,
                       const char *default_value)
{
    int width = fprintf(stream, "  --%s %s", name, value ? value : "");
    fprintf(stream, "%*s%s", HELP_COLUMN - width, "", help);
    if (default_value)
        fprintf(stream, " (%s)", default_value);
    fputc('\n', stream);
}

void settings_print_help(FILE *stream)
{
    fputs("Usage: farpoold [FLAG]...\n"
          "Runs thread pools for farpool clients, in the foreground, and logs to stderr.\n"
          "With no flags it serves this user on a private socket. Defaults are in parentheses.\n\n",
          stream);
    print_flag(stream, "config", "FILE", "an INI file of settings, pools and functions", nullptr);
    print_flag(stream, "init-keys", "DIR", "create a server key and admin.token, and exit",
               nullptr);
    print_flag(stream, "version", nullptr, "print the version and exit", nullptr);
    print_flag(stream, "help", nullptr, "print this and exit", nullptr);
    fputs("\nServer:\n", stream);
    for (size_t i = 0; i < settings_get_count(); i++) {
        struct setting setting = settings_get(i);
        if (setting.offset == offsetof(struct config, max_store))
            fputs("\nLimits:\n", stream);
        if (i == SERVER_SETTING_COUNT)
            fputs("\nThe default pool (fixed, a thread per CPU, a bounded queue, abort):\n",
                  stream);
        print_flag(stream, setting.name, setting.value, setting.help, setting.default_value);
    }
    fputs("\nDUR is like 250ms, 30s, 5m, 2h or 1d. SIZE is like 64KiB, 16MiB or 1GiB.\n"
          "--max-store can also be set as FARPOOLD_MAX_STORE, or as max-store in the [server]\n"
          "section of the config file, and so on. A flag overrides both.\n",
          stream);
}
