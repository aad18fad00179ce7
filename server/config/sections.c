#include "config/sections.h"

#include "base/array.h"
#include "config/argv_parser.h"
#include "config/ini_file.h"
#include "config/policy_keys.h"
#include "config/settings.h"
#include "protocol/enum_names.h"
#include "protocol/pool_spec.h"
#include "text/ascii.h"
#include "text/escape.h"
#include "text/name.h"
#include "text/quantity.h"

#include <libgen.h>
#include <uthash.h>

#define UPPER_CASE_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum section_kind : uint8_t {
    SECTION_NONE,
    SECTION_SERVER,
    SECTION_POOL,
    SECTION_COMMAND,
    SECTION_WORKER,
    SECTION_PLUGIN,
    SECTION_PYTHON,
};
static const char *const section_names[] = {nullptr,  "server", "pool",  "command",
                                            "worker", "plugin", "python"};

enum function_key : uint8_t {
    KEY_ARGV,
    KEY_CWD,
    KEY_ENV,
    KEY_IDEMPOTENT,
    KEY_DESCRIPTION,
    KEY_FUNCTION_POLICY, /* the first of enum policy_key */
};
static const char *const function_keys[] = {"argv",       "cwd",         "env",
                                            "idempotent", "description", POLICY_KEY_NAMES};

enum plugin_key : uint8_t {
    KEY_PATH,
    KEY_ISOLATED,
    KEY_PLUGIN_POLICY,
};
static const char *const plugin_keys[] = {"path", "isolated", POLICY_KEY_NAMES};

/* A section or key that may occur only once in the file. */
struct definition {
    int line;
    UT_hash_handle hh;
};

struct section_parser {
    struct config_builder *builder;
    char path[256]; /* escaped */
    enum section_kind section;
    const char *section_identifier; /* what the section defines, such as "function thumbnail" */
    size_t env_count;
    bool has_sandbox_key;
    struct config_pool *pool;
    struct config_function *function;
    struct config_plugin *plugin;
    struct definition *definitions;
};

/* `identifier` must last as long as the config. */
static fp_status record_definition(struct section_parser *parser, const char *identifier, int line,
                                   fp_error *error)
{
    struct definition *definition;
    if (!identifier)
        return config_report_no_memory(error);
    HASH_FIND_STR(parser->definitions, identifier, definition);
    if (definition)
        return fp_error_set(error, FP_EINVAL, "already given on line %d; remove one",
                            definition->line);
    definition = config_builder_alloc(parser->builder, sizeof *definition);
    if (definition) {
        definition->line = line;
        HASH_ADD_KEYPTR(hh, parser->definitions, identifier, strlen(identifier), definition);
    }
    return definition && definition->hh.tbl ? FP_OK : config_report_no_memory(error);
}

static fp_status record_key_definition(struct section_parser *parser,
                                       const char *section_identifier, const char *key, int line,
                                       fp_error *error)
{
    return record_definition(
        parser,
        key ? config_builder_format(parser->builder, "%s %s", section_identifier, key) : nullptr,
        line, error);
}

static fp_status prefix_origin(const struct config_builder *builder, fp_status status,
                               const fp_error *cause, fp_error *error)
{
    if (status == FP_OK)
        return FP_OK;
    return fp_error_set(error, status == FP_ENOMEM ? FP_ENOMEM : FP_EINVAL, "%s: %s",
                        builder->origin, cause->message);
}

static fp_status finish_section(struct section_parser *parser, fp_error *error)
{
    if (parser->function && !parser->function->argv && parser->section != SECTION_PYTHON)
        return fp_error_set(error, FP_EINVAL, "%s: argv is missing; add argv = PROGRAM [ARG]...",
                            parser->function->origin);
    if (parser->plugin && !parser->plugin->path)
        return fp_error_set(error, FP_EINVAL, "%s: path is missing; add path = FILE.so",
                            parser->plugin->origin);
    struct config_plugin *plugin = parser->plugin;
    if (plugin && plugin->isolated && !parser->has_sandbox_key)
        plugin->policy.sandbox = SANDBOX_STANDARD;
    fp_status status = FP_OK;
    if (plugin)
        status = policy_keys_validate(&plugin->policy, !plugin->isolated, plugin->origin, error);
    else if (parser->function)
        status =
            policy_keys_validate(&parser->function->policy, false, parser->function->origin, error);
    parser->has_sandbox_key = false;
    parser->pool = nullptr;
    parser->function = nullptr;
    parser->plugin = nullptr;
    parser->env_count = 0;
    return status;
}

static bool add_function(struct section_parser *parser, const char *name)
{
    struct config_function *function = parser->function =
        config_builder_add_function(parser->builder);
    if (!function)
        return false;
    function->kind = parser->section == SECTION_PYTHON   ? CONFIG_PYTHON_MODULE
                     : parser->section == SECTION_WORKER ? CONFIG_WORKER
                                                         : CONFIG_COMMAND;
    function->name = config_builder_format(parser->builder, "%s", name);
    return function->name;
}

static bool add_plugin(struct section_parser *parser)
{
    struct config_builder *builder = parser->builder;
    struct config_plugin *last = config_builder_add_plugin(builder);
    if (!last)
        return false;
    struct config_plugin added = *last;
    parser->plugin = &builder->config->plugins[builder->plugin_section_count++];
    memmove(parser->plugin + 1, parser->plugin, (size_t)(last - parser->plugin) * sizeof added);
    *parser->plugin = added;
    return true;
}

static bool add_entry(struct section_parser *parser, const char *name)
{
    if (parser->section == SECTION_PLUGIN)
        return add_plugin(parser);
    if (parser->section != SECTION_POOL)
        return add_function(parser, name);
    if (strcmp(name, "default") == 0)
        return true;
    parser->pool = config_builder_add_pool(parser->builder, name);
    return parser->pool;
}

static fp_status open_section(struct section_parser *parser, int line, char *header,
                              fp_error *error)
{
    char *name = header + strcspn(header, ASCII_SPACE);
    if (*name)
        *name++ = '\0';
    name += strspn(name, ASCII_SPACE);

    size_t index = 0;
    if (choice_parse(header, "section", section_names, ARRAY_LENGTH(section_names), &index,
                     nullptr))
        return fp_error_set(error, FP_EINVAL,
                            "unknown section; choose [server], [pool NAME], [command NAME], "
                            "[worker NAME], [python MODULE] or [plugin NAME]");
    parser->section = (enum section_kind)index;
    if (index == SECTION_SERVER)
        return *name ? fp_error_set(error, FP_EINVAL, "[server] takes no name") : FP_OK;
    if (*name == '\0')
        return fp_error_set(error, FP_EINVAL, "expected [%s NAME]", section_names[index]);

    bool is_function = index == SECTION_COMMAND || index == SECTION_WORKER;
    const char *kind = is_function ? "function" : section_names[index];
    fp_status status = name_validate(kind, name, error);
    parser->section_identifier = config_builder_format(parser->builder, "%s %s", kind, name);
    if (status == FP_OK)
        status = record_definition(parser, parser->section_identifier, line, error);
    if (status == FP_OK && !add_entry(parser, name))
        status = config_report_no_memory(error);
    return status;
}

static fp_status visit_section(void *arg, int line, char *header, fp_error *error)
{
    struct section_parser *parser = arg;
    struct config_builder *builder = parser->builder;
    fp_status status = finish_section(parser, error);
    if (status != FP_OK)
        return status;

    size_t len;
    header += ascii_trim(header, &len) - header;
    header[len] = '\0';
    builder->origin =
        config_builder_format(builder, "%s:%d: [%s]", parser->path, line, ESCAPED(header));
    if (!builder->origin)
        return config_report_no_memory(error);
    fp_error cause;
    return prefix_origin(builder, open_section(parser, line, header, &cause), &cause, error);
}

/* Detects the list syntax of supervisord (A="1",B="2") and systemd (A=1 B=2) in the value of the
 * variable `name`. A lower-case key after an upper-case name, as in GODEBUG=a=1,b=2, is data. */
static const char *find_second_assignment(const char *name, const char *value)
{
    static constexpr char NAME_CHARACTERS[] =
        "abcdefghijklmnopqrstuvwxyz" UPPER_CASE_NAME_CHARACTERS;
    bool is_upper_case = name[strspn(name, UPPER_CASE_NAME_CHARACTERS)] == '\0';
    const char *closing_quote =
        *value == '"' || *value == '\'' ? strchr(value + 1, *value) : nullptr;
    const char *characters =
        is_upper_case && !closing_quote ? UPPER_CASE_NAME_CHARACTERS : NAME_CHARACTERS;
    for (const char *cursor = closing_quote ? closing_quote : value;
         (cursor = strpbrk(cursor, ", \t"));) {
        cursor++;
        if (cursor[-1] != ',' && ini_file_is_comment_start(cursor))
            break;
        size_t len = strspn(cursor, characters);
        if (len > 0 && cursor[len] == '=')
            return cursor;
    }
    return nullptr;
}

static fp_status add_env(struct section_parser *parser, int line, char *value, fp_error *error)
{
    struct config_builder *builder = parser->builder;
    bool is_quoted = *value == '"' || *value == '\'';
    if (is_quoted)
        value = ini_file_unquote_value(value);
    char *equals = strchr(value, '=');
    if (!equals || equals == value || strcspn(value, ASCII_SPACE "\"'") < (size_t)(equals - value))
        return fp_error_set(error, FP_EINVAL, "write env = NAME=value, once for each variable");
    *equals++ = '\0';
    const char *second = is_quoted ? nullptr : find_second_assignment(value, equals);
    if (second)
        return fp_error_set(error, FP_EINVAL,
                            "'%s' could be a second variable or part of the value of %s; use one "
                            "env line for each variable, or quote the whole value",
                            ESCAPED(second), ESCAPED(value));
    fp_status status =
        record_key_definition(parser, parser->section_identifier,
                              config_builder_format(builder, "env %s", value), line, error);
    if (status != FP_OK)
        return status;

    char *entry = config_builder_format(builder, "%s=%s", value,
                                        is_quoted ? equals : ini_file_unquote_value(equals));
    char **env = config_builder_grow_array(builder, parser->function->env, parser->env_count + 1,
                                           sizeof *env);
    if (!entry || !env)
        return config_report_no_memory(error);
    env[parser->env_count++] = entry;
    parser->function->env = env;
    return FP_OK;
}

static fp_status set_function(struct section_parser *parser, int line, const char *key, char *value,
                              fp_error *error)
{
    struct config_function *function = parser->function;
    size_t index = 0;
    fp_status status = choice_parse(key, "key of this section", function_keys,
                                    ARRAY_LENGTH(function_keys), &index, error);
    if (status == FP_OK && index != KEY_ENV && index != KEY_FUNCTION_POLICY + POLICY_KEY_WRITABLE)
        status = record_key_definition(parser, parser->section_identifier, function_keys[index],
                                       line, error);
    if (status != FP_OK)
        return status;

    switch ((enum function_key)index) {
    case KEY_ARGV:
        return argv_parse(parser->builder, value, &function->argv, error);
    case KEY_CWD:
        return config_builder_resolve_path(parser->builder, ini_file_unquote_value(value),
                                           &function->cwd, error);
    case KEY_ENV:
        return add_env(parser, line, value, error);
    case KEY_IDEMPOTENT:
        return boolean_parse(ini_file_unquote_value(value), &function->idempotent, error);
    case KEY_DESCRIPTION:
        if (!utf8_is_valid(value, strlen(value)))
            return fp_error_set(error, FP_EINVAL, "this is not UTF-8; save the file as UTF-8");
        function->description =
            config_builder_format(parser->builder, "%s", ini_file_unquote_value(value));
        return function->description ? FP_OK : config_report_no_memory(error);
    default:
        return policy_keys_set(parser->builder, &function->policy,
                               (enum policy_key)(index - KEY_FUNCTION_POLICY),
                               ini_file_unquote_value(value), error);
    }
}

static fp_status set_plugin(struct section_parser *parser, int line, const char *key,
                            const char *value, fp_error *error)
{
    size_t index = 0;
    fp_status status = choice_parse(key, "key of this section", plugin_keys,
                                    ARRAY_LENGTH(plugin_keys), &index, error);
    if (status == FP_OK && index != KEY_PLUGIN_POLICY + POLICY_KEY_WRITABLE)
        status = record_key_definition(parser, parser->section_identifier, plugin_keys[index], line,
                                       error);
    if (status != FP_OK)
        return status;
    parser->has_sandbox_key |= index == KEY_PLUGIN_POLICY + POLICY_KEY_SANDBOX;
    if (index >= KEY_PLUGIN_POLICY)
        return policy_keys_set(parser->builder, &parser->plugin->policy,
                               (enum policy_key)(index - KEY_PLUGIN_POLICY), value, error);
    return index == KEY_PATH
               ? config_builder_resolve_path(parser->builder, value, &parser->plugin->path, error)
               : boolean_parse(value, &parser->plugin->isolated, error);
}

static fp_status set_pool(struct section_parser *parser, int line, const char *key,
                          const char *value, fp_error *error)
{
    fp_status status = pool_spec_set(&parser->pool->spec, key, value, error);
    if (status != FP_OK)
        return status;
    return record_key_definition(parser, parser->section_identifier,
                                 settings_get(settings_find(key)).name, line, error);
}

/* [server] and [pool default] both set the default pool's settings. */
static fp_status find_setting(struct section_parser *parser, int line, const char *key,
                              const char *value, size_t *index, fp_error *error)
{
    *index = settings_find(key);
    if (parser->section == SECTION_POOL && !settings_is_pool_setting(*index)) {
        pb_pool_spec unused = PB(POOL_SPEC__INIT);
        return pool_spec_set(&unused, key, value, error);
    }
    if (*index == settings_get_count())
        return fp_error_set(error, FP_EINVAL,
                            "unknown key; [server] takes the server, limit and pool flags of "
                            "`farpoold --help`, without their dashes");
    struct setting setting = settings_get(*index);
    return setting.is_repeatable
               ? FP_OK
               : record_key_definition(parser, "server", setting.name, line, error);
}

static fp_status visit_key(void *arg, int line, const char *key, char *value, fp_error *error)
{
    struct section_parser *parser = arg;
    struct config_builder *builder = parser->builder;
    builder->origin = config_builder_format(builder, "%s:%d: %s", parser->path, line, ESCAPED(key));
    if (!builder->origin)
        return config_report_no_memory(error);
    if (parser->section == SECTION_NONE)
        return fp_error_set(error, FP_EINVAL,
                            "%s: expected a section header, such as [server], before this key",
                            builder->origin);

    fp_error cause;
    if (parser->function)
        return prefix_origin(builder, set_function(parser, line, key, value, &cause), &cause,
                             error);
    value = ini_file_unquote_value(value);
    if (parser->plugin)
        return prefix_origin(builder, set_plugin(parser, line, key, value, &cause), &cause, error);
    if (parser->pool)
        return prefix_origin(builder, set_pool(parser, line, key, value, &cause), &cause, error);

    size_t index;
    fp_status status = find_setting(parser, line, key, value, &index, &cause);
    return status == FP_OK ? settings_apply(builder, index, value, error)
                           : prefix_origin(builder, status, &cause, error);
}

fp_status sections_load(struct config_builder *builder, const char *path, fp_error *error)
{
    static const struct ini_file_visitor visitor = {visit_section, visit_key};
    const char *absolute;
    fp_status status = config_builder_resolve_path(builder, path, &absolute, error);
    if (status != FP_OK)
        return status;
    char *directory = config_builder_format(builder, "%s", absolute);
    if (!directory)
        return config_report_no_memory(error);

    struct section_parser parser = {.builder = builder};
    path = *path == '~' ? absolute : path;
    escape_string(path, parser.path, sizeof parser.path);
    builder->config->file_path = absolute;
    builder->source = SOURCE_FILE;
    builder->base_directory = dirname(directory);
    status = ini_file_read(path, &visitor, &parser, error);
    if (status == FP_OK)
        status = finish_section(&parser, error);
    builder->base_directory = nullptr;
    HASH_CLEAR(hh, parser.definitions);
    return status;
}
