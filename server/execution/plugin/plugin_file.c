#include "execution/plugin/plugin_file.h"

#include "text/escape.h"
#include "text/name.h"

#include <dlfcn.h>
#include <string.h>

static fp_status check_function(const fp_plugin_function *function, fp_error *error)
{
    fp_status status = name_validate("function", function->name ? function->name : "", error);
    if (status)
        return status;
    if (!function->run)
        return fp_error_set(error, FP_EINVAL, "function '%s' has no .run", function->name);
    if (function->description &&
        !utf8_is_valid(function->description, strlen(function->description)))
        return fp_error_set(error, FP_EINVAL, "the description of '%s' is not UTF-8",
                            function->name);
    return FP_OK;
}

fp_status plugin_load(const char *path, const fp_plugin **plugin, fp_error *error)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fp_error_set(error, FP_EINVAL, "cannot load the plugin: %s", dlerror());
    const fp_plugin *table = dlsym(library, "farpool_plugin");
    if (!table)
        return fp_error_set(error, FP_EINVAL,
                            "%s is not a farpool plugin: it has no FP_PLUGIN(...)", path);
    if (table->version != FP_PLUGIN_VERSION)
        return fp_error_set(error, FP_EINVAL,
                            "%s was built for version %u of the plugin interface, and this server "
                            "has %d; rebuild it",
                            path, table->version, FP_PLUGIN_VERSION);
    fp_status status = FP_OK;
    for (size_t i = 0; !status && i < table->count; i++)
        status = check_function(&table->functions[i], error);
    *plugin = table;
    return status;
}
