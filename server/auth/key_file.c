#include "auth/key_file.h"

#include "protocol/enum_names.h"
#include "text/ascii.h"
#include "text/escape.h"
#include "text/file.h"
#include "text/quantity.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define SERVER_KEY "server.key"
#define CLIENT_SUFFIX ".pub"
#define INITIAL_CLIENT "admin"
constexpr size_t MAX_FILE_SIZE = 4096;
constexpr size_t HEX_SIZE = 2 * KEY_SIZE + 1;

static bool parse_hex_key(const char *text, uint8_t key[KEY_SIZE])
{
    size_t len;
    text = ascii_trim(text, &len);
    return len == HEX_SIZE - 1 &&
           sodium_hex2bin(key, KEY_SIZE, text, len, nullptr, nullptr, nullptr) == 0;
}

static fp_status format_client_path(const char *directory, const char *name, char path[PATH_MAX],
                                    fp_error *error)
{
    char file[NAME_SIZE + sizeof CLIENT_SUFFIX];
    snprintf(file, sizeof file, "%s" CLIENT_SUFFIX, name);
    return path_join(directory, file, path, error);
}

fp_status key_file_read_server(const char *directory, struct keypair *keys, fp_error *error)
{
    char path[PATH_MAX], *text;
    size_t len;
    fp_status status = path_join(directory, SERVER_KEY, path, error);
    if (status == FP_OK)
        status = file_read(path, MAX_FILE_SIZE, &text, &len, error);
    if (status != FP_OK)
        return status;

    uint8_t secret[KEY_SIZE];
    if (parse_hex_key(text, secret))
        status = keypair_from_secret(keys, secret, error);
    else
        status =
            fp_error_set(error, FP_EINVAL,
                         "%s does not contain a key of 64 hex digits; restore it, or remove it "
                         "to generate a new key, which invalidates all tokens",
                         ESCAPED(path));
    sodium_memzero(secret, sizeof secret);
    sodium_memzero(text, len);
    free(text);
    return status;
}

/* The expiry is absolute, unlike the value of --expires. */
static fp_status parse_quota(const char *name, const char *value, struct quotas *quotas)
{
    if (strcmp(name, "expires-us") == 0)
        return integer_parse(value, 0, INT64_MAX, &quotas->expires_us, nullptr);
    pb_quotas spec = PB(QUOTAS__INIT);
    if (quota_spec_set(&spec, name, value, nullptr) != FP_OK || spec.expires_us_setting_case)
        return FP_EINVAL;
    return quotas_apply(quotas, &spec, nullptr);
}

fp_status key_file_parse_client(char *text, struct keyring_client *client, fp_error *error)
{
    char *rest;
    const char *role = strtok_r(text, ASCII_SPACE, &rest);
    const char *key = role ? strtok_r(nullptr, ASCII_SPACE, &rest) : nullptr;
    if (!key || role_parse(role, &client->role, nullptr) || !parse_hex_key(key, client->public_key))
        return fp_error_set(error, FP_EINVAL, "does not contain a role and a key of 64 hex digits");
    client->quotas = QUOTAS_UNLIMITED;
    unsigned quota_number = 1;
    for (const char *name; (name = strtok_r(nullptr, ASCII_SPACE, &rest)); quota_number++) {
        char *value = strtok_r(nullptr, ASCII_SPACE, &rest);
        if (!value || parse_quota(name, value, &client->quotas) != FP_OK)
            return fp_error_set(error, FP_EINVAL,
                                "has an invalid name or value in quota %u after its key",
                                quota_number);
    }
    return FP_OK;
}

static char *append_limit(char *end, const char *name, int64_t limit)
{
    constexpr size_t MAX_LINE_SIZE = 64;
    if (limit == QUOTA_UNLIMITED)
        return end;
    return end + snprintf(end, MAX_LINE_SIZE, "%s %" PRId64 "\n", name, limit);
}

static char *append_line(char *end, const char *name, const char *value)
{
    return *value ? stpcpy(stpcpy(stpcpy(stpcpy(end, name), " "), value), "\n") : end;
}

size_t key_file_format_client(const struct keyring_client *client, char text[KEY_FILE_MAX_SIZE])
{
    const struct quotas *quotas = &client->quotas;
    char hex[HEX_SIZE];
    char *end = append_line(text, role_get_name(client->role),
                            sodium_bin2hex(hex, sizeof hex, client->public_key, KEY_SIZE));
    end = append_line(end, "pools", quotas->pools);
    end = append_line(end, "functions", quotas->functions);
    end = append_limit(end, "max-running", quotas->max_running);
    end = append_limit(end, "max-queued", quotas->max_queued);
    end = append_limit(end, "max-store", quotas->max_store);
    end = append_limit(end, "max-priority", quotas->max_priority);
    end = append_limit(end, "expires-us", quotas->expires_us);
    return (size_t)(end - text);
}

static fp_status read_client(const char *directory, struct keyring_client *client, fp_error *error)
{
    char path[PATH_MAX], *text;
    fp_status status = format_client_path(directory, client->name, path, error);
    if (status == FP_OK)
        status = file_read(path, KEY_FILE_MAX_SIZE, &text, nullptr, error);
    if (status != FP_OK)
        return status;

    fp_error cause;
    if (key_file_parse_client(text, client, &cause) != FP_OK)
        status =
            fp_error_set(error, FP_EINVAL, "%s %s; restore it, or remove it to revoke that token",
                         ESCAPED(path), cause.message);
    free(text);
    return status;
}

/* Hidden entries include the links that Kubernetes keeps in a mounted secret. */
static int is_client_file(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && suffix && strcmp(suffix, CLIENT_SUFFIX) == 0;
}

static fp_status read_entry(const char *directory, char *file, struct keyring_client *client,
                            fp_error *error)
{
    fp_error cause;
    file[strlen(file) - strlen(CLIENT_SUFFIX)] = '\0';
    if (name_validate("token", file, &cause) != FP_OK)
        return fp_error_set(error, FP_EINVAL, "a " CLIENT_SUFFIX " file in %s: %s",
                            ESCAPED(directory), cause.message);
    memcpy(client->name, file, strlen(file) + 1);
    return read_client(directory, client, error);
}

fp_status key_file_read_clients(const char *directory,
                                fp_status (*visit)(const struct keyring_client *client, void *arg,
                                                   fp_error *error),
                                void *arg, fp_error *error)
{
    struct dirent **entries;
    int count = scandir(directory, &entries, is_client_file, alphasort);
    if (count < 0)
        return file_report_errno("list", directory, error);
    fp_status status = FP_OK;
    for (int i = 0; i < count; i++) {
        struct keyring_client client = {0};
        if (status == FP_OK)
            status = read_entry(directory, entries[i]->d_name, &client, error);
        if (status == FP_OK)
            status = visit(&client, arg, error);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static fp_status write_client(const char *directory, const struct keyring_client *client,
                              fp_error *error)
{
    char path[PATH_MAX], text[KEY_FILE_MAX_SIZE];
    size_t len = key_file_format_client(client, text);
    fp_status status = format_client_path(directory, client->name, path, error);
    return status == FP_OK ? file_replace(path, text, len, error) : status;
}

/* Replaces the NUL of `line` with a newline, writes the line and zeroes it. */
static fp_status write_secret(const char *directory, const char *name, char *line, fp_error *error)
{
    char path[PATH_MAX];
    size_t len = strlen(line);
    line[len++] = '\n';
    fp_status status = path_join(directory, name, path, error);
    if (status == FP_OK)
        status = file_replace(path, line, len, error);
    sodium_memzero(line, len);
    return status;
}

/* The server key is written last, so that after a crash the next start repeats all of this. */
static fp_status write_initial_keys(const char *directory, const struct keypair *server,
                                    struct token *token, fp_error *error)
{
    struct keyring_client admin = {
        .name = INITIAL_CLIENT, .role = PB_ROLE(ADMIN), .quotas = QUOTAS_UNLIMITED};
    memcpy(admin.public_key, token->client.public, KEY_SIZE);
    memcpy(token->server, server->public, KEY_SIZE);

    char line[TOKEN_TEXT_SIZE];
    token_format(token, line);
    fp_status status = write_secret(directory, KEYRING_ADMIN_TOKEN, line, error);
    if (status == FP_OK)
        status = write_client(directory, &admin, error);
    if (status == FP_OK)
        status = write_secret(directory, SERVER_KEY,
                              sodium_bin2hex(line, sizeof line, server->secret, KEY_SIZE), error);
    return status;
}

static fp_status generate_initial_keys(const char *directory, fp_error *error)
{
    struct keypair server;
    struct token token;
    fp_status status = keypair_generate(&server, error);
    if (status == FP_OK)
        status = keypair_generate(&token.client, error);
    if (status == FP_OK)
        status = write_initial_keys(directory, &server, &token, error);
    sodium_memzero(&server, sizeof server);
    sodium_memzero(&token, sizeof token);
    return status;
}

fp_status key_file_create_all(const char *directory, fp_error *error)
{
    fp_status status = file_create_directories(directory, error);
    if (status != FP_OK)
        return status;
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return file_report_errno("open", directory, error);

    /* Replicas that share the directory may start concurrently. */
    if (flock(fd, LOCK_EX) != 0)
        status = file_report_errno("lock", directory, error);
    else if (faccessat(fd, SERVER_KEY, F_OK, 0) == 0)
        status = fp_error_set(error, FP_EEXISTS,
                              "%s already contains keys, and new ones would invalidate its tokens; "
                              "choose another directory",
                              ESCAPED(directory));
    else
        status = generate_initial_keys(directory, error);
    close(fd);
    return status;
}

static fp_status check_writable(const char *directory, const char *advice, fp_error *error)
{
    if (faccessat(AT_FDCWD, directory, W_OK, AT_EACCESS) == 0)
        return FP_OK;
    if (errno != EROFS && errno != EACCES && errno != EPERM)
        return file_report_errno("write to", directory, error);
    return fp_error_set(
        error, FP_ESTATE,
        "the server's keys directory %s is read-only; %s the directory's source, such as "
        "a Kubernetes Secret, and restart the server",
        ESCAPED(directory), advice);
}

fp_status key_file_write_client(const char *directory, const struct keyring_client *client,
                                fp_error *error)
{
    fp_status status = check_writable(
        directory,
        "create or change the token on a server with a writable copy, add its .pub file to", error);
    return status == FP_OK ? write_client(directory, client, error) : status;
}

fp_status key_file_remove_client(const char *directory, const char *name, fp_error *error)
{
    char path[PATH_MAX];
    fp_status status = check_writable(directory, "remove the token's .pub file from", error);
    if (status == FP_OK)
        status = format_client_path(directory, name, path, error);
    if (status != FP_OK)
        return status;
    /* Another server that shares the directory may have removed it. */
    if (unlink(path) != 0 && errno != ENOENT)
        return file_report_errno("remove", path, error);
    return file_sync_parent(path, error);
}
