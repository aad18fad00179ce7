#include "config/config_builder.h"

#include "text/file.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct config_allocation {
    struct config_allocation *next;
    max_align_t data[];
};

void *config_builder_alloc(struct config_builder *builder, size_t size)
{
    struct config_allocation *allocation = calloc(1, sizeof *allocation + size);
    if (!allocation)
        return nullptr;
    allocation->next = builder->config->allocations;
    builder->config->allocations = allocation;
    return allocation->data;
}

void config_builder_free_config(struct config *config)
{
    while (config && config->allocations) {
        struct config_allocation *next = config->allocations->next;
        free(config->allocations);
        config->allocations = next;
    }
    free(config);
}

char *config_builder_format(struct config_builder *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(nullptr, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = config_builder_alloc(builder, size);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, size, format, arguments);
        va_end(arguments);
    }
    return text;
}

/* The capacity is the next power of two, so it is not stored. */
void *config_builder_grow_array(struct config_builder *builder, void *items, size_t count,
                                size_t item_size)
{
    if (count & (count - 1))
        return items;
    void *grown = config_builder_alloc(builder, (count ? 2 * count : 1) * item_size);
    if (grown && count)
        memcpy(grown, items, count * item_size);
    return grown;
}

fp_status config_builder_resolve_path(struct config_builder *builder, const char *text,
                                      const char **path, fp_error *error)
{
    const char *base_directory = builder->base_directory;
    if (*text == '\0')
        return fp_error_set(error, FP_EINVAL, "the path is empty");
    if (strncmp(text, "~/", 2) == 0) {
        base_directory = getenv("HOME");
        text += 1 + strspn(text + 1, "/");
        if (!base_directory || *base_directory != '/')
            return fp_error_set(error, FP_EINVAL, "'~/' needs HOME to be set; give the full path");
    }
    char absolute[PATH_MAX];
    fp_status status = base_directory ? path_join(base_directory, text, absolute, error)
                                      : path_make_absolute(text, absolute, error);
    if (status != FP_OK)
        return status;
    *path = config_builder_format(builder, "%s", absolute);
    return *path ? FP_OK : config_report_no_memory(error);
}

struct config_pool *config_builder_add_pool(struct config_builder *builder, const char *name)
{
    struct config *config = builder->config;
    struct config_pool pool = {builder->origin, PB(POOL_SPEC__INIT)};
    struct config_pool *pools =
        config_builder_grow_array(builder, config->pools, config->pool_count, sizeof pool);
    pool.spec.name = config_builder_format(builder, "%s", name);
    if (!pools || !pool.spec.name)
        return nullptr;
    config->pools = pools;
    pools[config->pool_count] = pool;
    return &pools[config->pool_count++];
}

struct config_plugin *config_builder_add_plugin(struct config_builder *builder)
{
    struct config *config = builder->config;
    struct config_plugin *plugins =
        config_builder_grow_array(builder, config->plugins, config->plugin_count, sizeof *plugins);
    if (!plugins)
        return nullptr;
    config->plugins = plugins;
    plugins[config->plugin_count] = (struct config_plugin){.origin = builder->origin};
    return &plugins[config->plugin_count++];
}

struct config_function *config_builder_add_function(struct config_builder *builder)
{
    struct config *config = builder->config;
    struct config_function *functions = config_builder_grow_array(
        builder, config->functions, config->function_count, sizeof *functions);
    char **empty_env = config_builder_alloc(builder, sizeof *empty_env);
    if (!functions || !empty_env)
        return nullptr;
    config->functions = functions;
    functions[config->function_count] =
        (struct config_function){.origin = builder->origin,
                                 .env = empty_env,
                                 .cwd = builder->base_directory,
                                 .description = "",
                                 .policy.sandbox = SANDBOX_STANDARD};
    return &functions[config->function_count++];
}
