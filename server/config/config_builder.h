/* A config while it is being loaded, and the memory that it owns. Not thread-safe. */
#ifndef FARPOOL_CONFIG_CONFIG_BUILDER_H
#define FARPOOL_CONFIG_CONFIG_BUILDER_H

#include "config/config_values.h"

/* In order of increasing precedence. */
enum config_source : uint8_t {
    SOURCE_DEFAULT,
    SOURCE_FILE,
    SOURCE_VARIABLE,
    SOURCE_FLAG,
};

struct config_builder {
    struct config *config;
    enum config_source source;        /* of the values being applied */
    const char *base_directory;       /* for relative paths; nullptr for the working directory */
    const char *origin;               /* the flag, variable or line of the value being applied */
    enum config_source listen_source; /* the source that last set each of these */
    enum config_source threads_source;
    enum config_source plugins_source;
    enum config_source pythons_source;
    size_t plugin_section_count; /* these come first, and no later source replaces them */
};

/* Frees `config` and all the memory that was allocated for it. Accepts nullptr. */
void config_builder_free_config(struct config *config);

/* The next three return zeroed memory that lasts until config_free, or nullptr. */
void *config_builder_alloc(struct config_builder *builder, size_t size);
[[gnu::format(printf, 2, 3)]] char *config_builder_format(struct config_builder *builder,
                                                          const char *format, ...);

/* Returns an array with capacity for `count` + 1 items. `items` is an earlier result, unless
 * `count` is 0. */
void *config_builder_grow_array(struct config_builder *builder, void *items, size_t count,
                                size_t item_size);

/* Makes `text` an absolute path: "~/" is the home directory, and a relative one starts at
 * base_directory. */
[[nodiscard]] fp_status config_builder_resolve_path(struct config_builder *builder,
                                                    const char *text, const char **path,
                                                    fp_error *error);

/* Adds an empty entry with the builder's `origin`, or returns nullptr. Earlier entries may move. */
struct config_pool *config_builder_add_pool(struct config_builder *builder, const char *name);
struct config_plugin *config_builder_add_plugin(struct config_builder *builder);
struct config_function *config_builder_add_function(struct config_builder *builder);

static inline fp_status config_report_no_memory(fp_error *error)
{
    fp_error_set(error, FP_ENOMEM, "out of memory for the settings");
    return FP_ENOMEM;
}

#endif
