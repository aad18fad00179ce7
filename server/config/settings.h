/* The table that defines flags, FARPOOLD_* variables, the [server] section and --help. */
#ifndef FARPOOL_CONFIG_SETTINGS_H
#define FARPOOL_CONFIG_SETTINGS_H

#include "config/config_builder.h"

#include <stdio.h>

struct setting {
    const char *name;  /* the flag without its dashes */
    const char *value; /* the value's name in --help; nullptr for a switch */
    const char *help;
    const char *default_value; /* the default, as a user would write it */
    fp_status (*parse)(struct config_builder *builder, const struct setting *setting,
                       const char *text, fp_error *error);
    size_t offset; /* of its member of struct config */
    int64_t min;
    int64_t max; /* 0 is no limit */
    bool is_repeatable;
};

/* The default pool's settings have the highest indexes. */
size_t settings_get_count(void);
struct setting settings_get(size_t index);

/* Returns the index, or settings_get_count(). Letter case and '_' for '-' do not matter. */
size_t settings_find(const char *name);

bool settings_is_pool_setting(size_t index);

/* `text` is nullptr for a switch that is turned on. Outside flags, commas separate the values of a
 * repeatable setting. The error starts with the builder's `origin`, which must last as long as the
 * config. */
[[nodiscard]] fp_status settings_apply(struct config_builder *builder, size_t index,
                                       const char *text, fp_error *error);

void settings_print_help(FILE *stream);

#endif
