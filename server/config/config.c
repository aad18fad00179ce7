#include "config/config.h"

#include "config/sections.h"
#include "config/settings.h"
#include "text/escape.h"
#include "text/file.h"
#include "text/name.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VARIABLE_PREFIX "FARPOOLD_"

/* getopt_long's codes, above any character. A setting's is FLAG_SETTING plus its index. */
enum flag_code : int {
    FLAG_HELP = 256,
    FLAG_VERSION,
    FLAG_CONFIG,
    FLAG_INIT_KEYS,
    FLAG_SETTING,
};

/* Flags are applied last, but parsed first, since --config names the file. */
struct command_line {
    struct setting_flag {
        size_t setting;
        const char *value;
    } *list;
    size_t count;
    const char *config_path;
    const char *init_keys;
};

static struct option *build_getopt_options(struct config_builder *builder)
{
    static const struct option action_options[] = {
        {"help", no_argument, nullptr, FLAG_HELP},
        {"version", no_argument, nullptr, FLAG_VERSION},
        {"config", required_argument, nullptr, FLAG_CONFIG},
        {"init-keys", required_argument, nullptr, FLAG_INIT_KEYS},
        {0},
    };
    size_t count = settings_get_count();
    struct option *options =
        config_builder_alloc(builder, count * sizeof *options + sizeof action_options);
    if (!options)
        return nullptr;
    for (size_t i = 0; i < count; i++) {
        struct setting setting = settings_get(i);
        options[i] =
            (struct option){setting.name, setting.value ? required_argument : optional_argument,
                            nullptr, FLAG_SETTING + (int)i};
    }
    memcpy(options + count, action_options, sizeof action_options);
    return options;
}

static fp_status report_usage_error(const char *message, const char *argument, fp_error *error)
{
    return fp_error_set(error, FP_EINVAL, "%s '%s'; see `farpoold --help`", message,
                        ESCAPED(argument));
}

static fp_status parse_flags(struct config_builder *builder, int argc, char *const *argv,
                             struct command_line *flags, fp_error *error)
{
    struct option *options = build_getopt_options(builder);
    flags->list = config_builder_alloc(builder, (size_t)argc * sizeof *flags->list);
    if (!options || !flags->list)
        return config_report_no_memory(error);

    optind = 0;
    for (int index = 1, code; (code = getopt_long(argc, argv, "+:h", options, nullptr)) != -1;
         index = optind) {
        if (code == '?')
            return report_usage_error("unknown flag", argv[index], error);
        if (code == ':' || (optind == index + 2 && strncmp(argv[index + 1], "--", 2) == 0))
            return report_usage_error("a value is missing after", argv[index], error);
        if (code == 'h' || code == FLAG_HELP || code == FLAG_VERSION) {
            builder->config->action = code == FLAG_VERSION ? CONFIG_VERSION : CONFIG_HELP;
            return FP_OK;
        }
        if (code == FLAG_CONFIG && flags->config_path)
            return report_usage_error("repeated flag", "--config", error);
        if (code == FLAG_CONFIG)
            flags->config_path = optarg;
        else if (code == FLAG_INIT_KEYS)
            flags->init_keys = optarg;
        else
            flags->list[flags->count++] =
                (struct setting_flag){(size_t)(code - FLAG_SETTING), optarg};
    }
    return optind < argc ? report_usage_error("unexpected argument", argv[optind], error) : FP_OK;
}

static fp_status apply_defaults(struct config_builder *builder, fp_error *error)
{
    builder->origin = "the default pool";
    fp_status status =
        config_builder_add_pool(builder, "default") ? FP_OK : config_report_no_memory(error);
    for (size_t i = 0; status == FP_OK && i < settings_get_count(); i++) {
        if (settings_get(i).default_value)
            status = settings_apply(builder, i, settings_get(i).default_value, error);
    }
    return status;
}

/* Copies out the NAME of NAME=value. Returns nullptr unless it has the prefix and a value. */
static const char *get_variable_name(const char *entry, char name[NAME_SIZE])
{
    size_t len = strcspn(entry, "=");
    if (strncmp(entry, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0 || !entry[len] ||
        !entry[len + 1] || len >= NAME_SIZE)
        return nullptr;
    memcpy(name, entry, len);
    name[len] = '\0';
    return name;
}

static fp_status apply_variables(struct config_builder *builder, fp_error *error)
{
    fp_status status = FP_OK;
    builder->source = SOURCE_VARIABLE;
    for (char **entry = environ; status == FP_OK && *entry; entry++) {
        char name[NAME_SIZE];
        if (!get_variable_name(*entry, name))
            continue;
        size_t index = settings_find(name + strlen(VARIABLE_PREFIX));
        if (index < settings_get_count()) {
            builder->origin = config_builder_format(builder, "%s", name);
            status = settings_apply(builder, index, strchr(*entry, '=') + 1, error);
        }
    }
    return status;
}

/* Not an error: Kubernetes defines such variables for any Service named farpoold. */
static void warn_about_unknown_variables(void)
{
    for (char **entry = environ; *entry; entry++) {
        char name[NAME_SIZE];
        if (get_variable_name(*entry, name) && strcmp(name, VARIABLE_PREFIX "CONFIG") != 0 &&
            settings_find(name + strlen(VARIABLE_PREFIX)) == settings_get_count())
            log_warn("ignoring a variable that is not a setting", LOG_TEXT("name", name));
    }
}

/* A repeated flag with a different value would silently override the first. */
static fp_status check_not_repeated(const struct config_builder *builder,
                                    const struct command_line *flags,
                                    const struct setting_flag *flag, fp_error *error)
{
    if (!builder->origin || settings_get(flag->setting).is_repeatable)
        return FP_OK;
    for (const struct setting_flag *earlier = flags->list; earlier < flag; earlier++) {
        const char *first = earlier->value ? earlier->value : "true";
        const char *second = flag->value ? flag->value : "true";
        if (earlier->setting == flag->setting && strcmp(first, second) != 0)
            return fp_error_set(error, FP_EINVAL, "%s is given twice, as '%s' and '%s'; remove one",
                                builder->origin, ESCAPED(first), ESCAPED(second));
    }
    return FP_OK;
}

static fp_status apply_flags(struct config_builder *builder, const struct command_line *flags,
                             fp_error *error)
{
    fp_status status = FP_OK;
    builder->source = SOURCE_FLAG;
    for (const struct setting_flag *flag = flags->list;
         status == FP_OK && flag < flags->list + flags->count; flag++) {
        builder->origin = config_builder_format(builder, "--%s", settings_get(flag->setting).name);
        status = check_not_repeated(builder, flags, flag, error);
        if (status == FP_OK)
            status = settings_apply(builder, flag->setting, flag->value, error);
    }
    return status;
}

/* The defaults that depend on the user, or on other settings. */
static fp_status apply_default_paths(struct config_builder *builder, fp_error *error)
{
    struct config *config = builder->config;
    char path[PATH_MAX];
    fp_error cause;
    if (!config->state_dir) {
        if (address_get_default_state_directory(path, &cause) ||
            config_builder_resolve_path(builder, path, &config->state_dir, &cause))
            return fp_error_set(error, cause.status, "%s, or give --state-dir", cause.message);
    }
    if (!config->keys) {
        config->keys = config_builder_format(builder, "%s/keys", config->state_dir);
        if (!config->keys)
            return config_report_no_memory(error);
    }
    if (config->listen_count == 0) {
        config->listen = config_builder_alloc(builder, sizeof *config->listen);
        if (!config->listen)
            return config_report_no_memory(error);
        if (address_get_default(config->listen, &cause))
            return fp_error_set(error, cause.status, "no default for --listen: %s", cause.message);
        config->listen_count = 1;
    }
    return FP_OK;
}

static fp_status apply_sources(struct config_builder *builder, const struct command_line *flags,
                               fp_error *error)
{
    const char *path = flags->config_path ? flags->config_path : getenv(VARIABLE_PREFIX "CONFIG");
    fp_status status = apply_defaults(builder, error);
    if (status == FP_OK && path && *path)
        status = sections_load(builder, path, error);
    if (status == FP_OK)
        status = apply_variables(builder, error);
    if (status == FP_OK)
        status = apply_flags(builder, flags, error);
    if (status == FP_OK)
        status = apply_default_paths(builder, error);
    if (status == FP_OK) {
        log_configure(builder->config->log_level, builder->config->log_format);
        warn_about_unknown_variables();
    }
    return status;
}

static fp_status load_config(struct config_builder *builder, int argc, char *const *argv,
                             fp_error *error)
{
    struct command_line flags = {0};
    fp_status status = parse_flags(builder, argc, argv, &flags, error);
    if (status != FP_OK || builder->config->action != CONFIG_SERVE)
        return status;
    if (flags.config_path && *flags.config_path == '\0')
        return report_usage_error("a value is missing after", "--config", error);
    if (!flags.init_keys)
        return apply_sources(builder, &flags, error);
    if (*flags.init_keys == '\0')
        return report_usage_error("a value is missing after", "--init-keys", error);
    builder->config->action = CONFIG_INIT_KEYS;
    return config_builder_resolve_path(builder, flags.init_keys, &builder->config->keys, error);
}

fp_status config_load(int argc, char *const *argv, struct config **config, fp_error *error)
{
    struct config_builder builder = {.config = calloc(1, sizeof **config)};
    fp_status status =
        builder.config ? load_config(&builder, argc, argv, error) : config_report_no_memory(error);
    if (status != FP_OK) {
        config_free(builder.config);
        return status;
    }
    *config = builder.config;
    return FP_OK;
}

void config_free(struct config *config)
{
    config_builder_free_config(config);
}

void config_print_help(FILE *stream)
{
    settings_print_help(stream);
}
