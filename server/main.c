#include "auth/keyring.h"
#include "execution/function_registry.h"
#include "server.h"

#include <stdlib.h>
#include <sys/resource.h>

constexpr int EXIT_USAGE = 2;

/* The usual soft limit of 1,024 is far below --max-connections. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static fp_status run_action(const struct config *config, fp_error *error)
{
    switch (config->action) {
    case CONFIG_HELP:
        config_print_help(stdout);
        return FP_OK;
    case CONFIG_VERSION:
        puts("farpoold " FARPOOL_VERSION);
        return FP_OK;
    case CONFIG_INIT_KEYS:
        return keyring_init(config->keys, error);
    default:
        raise_descriptor_limit();
        return server_run(config, error);
    }
}

int main(int argc, char **argv)
{
    execution_run_entry_point(argc, argv);
    struct config *config;
    fp_error error;
    if (config_load(argc, argv, &config, &error) != FP_OK) {
        fprintf(stderr, "farpoold: %s\n", error.message);
        return EXIT_USAGE;
    }
    fp_status status = run_action(config, &error);
    if (status != FP_OK)
        log_error(error.message);
    config_free(config);
    return status == FP_OK ? EXIT_SUCCESS : status == FP_EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
