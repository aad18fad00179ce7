#include "execution/sandbox/sandbox_policy.h"

#include "base/array.h"
#include "execution/sandbox/landlock.h"
#include "execution/sandbox/mount_namespace.h"
#include "execution/sandbox/private_directory.h"
#include "text/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct policy_builder {
    struct launch *message;
    bool uses_mounts;
    struct path_rules
        working_directories; /* those in which confined tasks expect to create files */
};

static void add_working_directory(struct policy_builder *builder, const char *path)
{
    if (path && strcmp(path, "/") != 0 &&
        !path_rules_cover(&builder->working_directories, path, PATH_WORKING_DIRECTORY))
        path_rules_add(&builder->working_directories, path, PATH_WORKING_DIRECTORY);
}

/* Without mounts, protecting `path` stops tasks from creating files in any of its ancestors. */
static bool would_restrict_working_directory(const struct policy_builder *builder, const char *path)
{
    char canonical_path[PATH_MAX];
    return !builder->uses_mounts &&
           path_rules_cover(&builder->working_directories,
                            realpath(path, canonical_path) ? canonical_path : path,
                            PATH_WORKING_DIRECTORY);
}

/* For a file that is not a secret, so that ordinary work takes precedence over protecting it. */
static void protect_if_harmless(struct policy_builder *builder, enum launch_tag tag,
                                const char *path)
{
    if (path && !would_restrict_working_directory(builder, path))
        launch_add_string(builder->message, tag, path);
}

/* A disk's device file exposes every file on it. */
static void hide_block_devices(struct launch *message)
{
    DIR *devices = opendir("/dev");
    for (struct dirent *entry; devices && (entry = readdir(devices));) {
        char path[PATH_MAX];
        if (entry->d_type == DT_BLK && path_join("/dev", entry->d_name, path, nullptr) == FP_OK &&
            access(path, R_OK) == 0)
            launch_add_string(message, POLICY_HIDDEN_IF_PRESENT, path);
    }
    if (devices)
        closedir(devices);
}

static void add_protected_paths(struct policy_builder *builder, const struct config *config)
{
    struct launch *message = builder->message;
    launch_add_string(message, POLICY_HIDDEN, config->state_dir);
    if (config->keys)
        launch_add_string(message, POLICY_HIDDEN, config->keys);
    const char *token_file = getenv("FARPOOL_TOKEN_FILE");
    if (token_file && *token_file)
        launch_add_string(message, POLICY_HIDDEN_IF_PRESENT, token_file);
    hide_block_devices(message);
    launch_add_string(message, POLICY_READ_ONLY, "/proc");
    launch_add_string(message, POLICY_READ_ONLY, "/sys");

    for (size_t i = 0; i < config->listen_count; i++)
        if (config->listen[i].local)
            protect_if_harmless(builder, POLICY_HIDDEN_IF_PRESENT, config->listen[i].host);
    protect_if_harmless(builder, POLICY_HIDDEN_IF_PRESENT, config->file_path);
    char executable[PATH_MAX];
    protect_if_harmless(builder, POLICY_READ_ONLY, realpath(SELF_EXECUTABLE, executable));
    for (size_t i = 0; i < config->plugin_count; i++)
        protect_if_harmless(builder, POLICY_READ_ONLY, config->plugins[i].path);
}

static bool has_confined_function(const struct config *config)
{
    bool is_confined = false;
    for (size_t i = 0; i < config->function_count; i++)
        is_confined |= config->functions[i].policy.sandbox != SANDBOX_OFF;
    for (size_t i = 0; i < config->plugin_count; i++)
        is_confined |= config->plugins[i].policy.sandbox != SANDBOX_OFF;
    return is_confined;
}

static void log_restrictions(const struct policy_builder *builder, const struct config *config)
{
    if (landlock_get_abi() < 0)
        log_warn("functions will fail unless they have sandbox = off: the kernel has no Landlock",
                 LOG_TEXT("error", strerror(errno)));
    const char *secrets[] = {config->state_dir, config->keys};
    for (size_t i = 0; i < ARRAY_LENGTH(secrets); i++) {
        if (!secrets[i] || (i > 0 && path_is_within(secrets[i], secrets[0])))
            continue;
        if (would_restrict_working_directory(builder, secrets[i]))
            log_warn("without mount namespaces, confined tasks cannot create files directly in an "
                     "ancestor of this path; move it out of their cwd, HOME and /tmp",
                     LOG_TEXT("path", secrets[i]));
    }
    for (size_t i = 0; i < config->function_count; i++) {
        const struct config_function *function = &config->functions[i];
        if (function->policy.sandbox != SANDBOX_OFF &&
            path_is_within(function->cwd, config->state_dir))
            log_warn("a function's cwd is in the state directory, which its sandbox hides",
                     LOG_TEXT("function", function->name), LOG_TEXT("cwd", function->cwd));
    }
}

fp_status sandbox_policy_init(struct sandbox_policy *policy, const struct config *config,
                              fp_error *error)
{
    *policy = (struct sandbox_policy){};
    fp_status status = path_join(config->state_dir, "tasks", policy->private_root, error);
    if (status != FP_OK)
        return status;
    private_directory_clear(policy->private_root);
    launch_add_string(&policy->message, POLICY_PRIVATE_ROOT, policy->private_root);

    struct policy_builder builder = {&policy->message, mount_namespace_is_available(), {}};
    if (builder.uses_mounts)
        launch_add_string(&policy->message, POLICY_USE_MOUNTS, "");
    add_working_directory(&builder, P_tmpdir);
    add_working_directory(&builder, getenv("HOME"));
    for (size_t i = 0; i < config->function_count; i++)
        if (config->functions[i].policy.sandbox != SANDBOX_OFF)
            add_working_directory(&builder, config->functions[i].cwd);
    for (size_t i = 0; i < builder.working_directories.count; i++)
        launch_add_string(&policy->message, POLICY_WORKING_DIRECTORY,
                          builder.working_directories.items[i].path);
    add_protected_paths(&builder, config);
    if (has_confined_function(config))
        log_restrictions(&builder, config);
    path_rules_fini(&builder.working_directories);
    return policy->message.is_incomplete ? fp_error_set(error, FP_ENOMEM, "out of memory") : FP_OK;
}

void sandbox_policy_fini(struct sandbox_policy *policy)
{
    launch_fini(&policy->message);
}
