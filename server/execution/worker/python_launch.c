#include "execution/worker/python_launch.h"

#include "config/config.h"
#include "execution/process/command.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PACKAGE_DIRECTORY "/../share/farpool/python" /* relative to farpoold's directory */

/* Appends the directory of the farpool package to the PYTHONPATH that the launch would have. */
static void add_package_path(struct launch *launch)
{
    static constexpr char PREFIX[] = "PYTHONPATH=";
    char program[PATH_MAX] = "", *assignment;
    if (readlink(SELF_EXECUTABLE, program, sizeof program - 1) < 0)
        return;
    const char *path = getenv("PYTHONPATH");
    for (const char *variable = nullptr;
         (variable = launch_get_next(launch, LAUNCH_VARIABLE, variable));)
        if (strncmp(variable, PREFIX, strlen(PREFIX)) == 0)
            path = variable + strlen(PREFIX);
    if (asprintf(&assignment, "%s%s%s%s" PACKAGE_DIRECTORY, PREFIX, path ? path : "",
                 path && *path ? ":" : "", dirname(program)) < 0) {
        launch->is_incomplete = true;
        return;
    }
    launch_add_string(launch, LAUNCH_VARIABLE, assignment);
    free(assignment);
}

static void add_arguments(struct launch *launch, const char *const *arguments)
{
    for (; *arguments; arguments++)
        launch_add_string(launch, LAUNCH_ARGUMENT, *arguments);
}

struct launch python_create_executor_launch(const char *interpreter)
{
    struct launch launch = {};
    add_arguments(&launch, (const char *[]){interpreter, "-P", "-m", "farpool.worker", nullptr});
    /* A constant, since an executor's workers must hash strings alike, on every server. */
    launch_add_string(&launch, LAUNCH_VARIABLE, "PYTHONHASHSEED=7477");
    add_package_path(&launch);
    return launch;
}

struct launch python_create_version_launch(const char *interpreter)
{
    static constexpr char SCRIPT[] =
        "import sys; sys.stdout.write('python%d.%d' % sys.version_info[:2])";
    struct launch launch = {};
    add_arguments(&launch, (const char *[]){interpreter, "-I", "-S", "-c", SCRIPT, nullptr});
    return launch;
}

struct launch python_create_module_launch(const struct config_function *config,
                                          const char *default_interpreter, const char *mode)
{
    struct launch launch = {};
    struct config_function effective_config = *config;
    char *default_argv[] = {(char *)default_interpreter, nullptr};
    effective_config.argv = config->argv ? config->argv : default_argv;
    command_add_config(&launch, &effective_config);
    add_arguments(&launch,
                  (const char *[]){"-m", "farpool.module_host", mode, config->name, nullptr});
    add_package_path(&launch);
    return launch;
}
