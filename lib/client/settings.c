#include "client/settings.h"

#include "text/file.h"
#include "text/quantity.h"

#include <assert.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t MAX_TOKEN_FILE_SIZE = 4096;
constexpr fp_nanos MIN_HEARTBEAT = 10 * FP_MILLISECOND;
constexpr fp_nanos MAX_HEARTBEAT = 86400 * FP_SECOND;

/* Treats an empty environment variable as unset, as shells do. */
static const char *get_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : nullptr;
}

/* An empty option must not silently select the environment's server or token. */
static fp_status reject_empty_options(const fp_client_options *options, fp_error *error)
{
    if (options->servers && !*options->servers)
        return fp_error_set(error, FP_EINVAL, "the list of servers has no address in it");
    if (options->token && !*options->token)
        return fp_error_set(error, FP_EINVAL, "the token is empty");
    if (options->token_file && !*options->token_file)
        return fp_error_set(error, FP_EINVAL, "the path of the token file is empty");
    return FP_OK;
}

static fp_status read_duration(fp_nanos option, const char *variable, fp_nanos default_value,
                               fp_nanos *duration, fp_error *error)
{
    const char *text = get_variable(variable);
    fp_error cause;
    *duration = default_value;
    if (option != 0)
        *duration = option < 0 ? 0 : option > DURATION_MAX ? DURATION_MAX : option;
    else if (text && duration_parse(text, duration, &cause) != FP_OK)
        return fp_error_set(error, cause.status, "%s: %s", variable, cause.message);
    return FP_OK;
}

static fp_status read_durations(const fp_client_options *options, struct client_settings *settings,
                                fp_error *error)
{
    fp_status status = read_duration(options->reconnect, "FARPOOL_RECONNECT", 60 * FP_SECOND,
                                     &settings->reconnect, error);
    if (status == FP_OK)
        status = read_duration(options->heartbeat, "FARPOOL_HEARTBEAT", 5 * FP_SECOND,
                               &settings->heartbeat, error);
    if (status == FP_OK)
        status = read_duration(options->connect_timeout, "FARPOOL_CONNECT_TIMEOUT", 5 * FP_SECOND,
                               &settings->connect_timeout, error);
    if (status != FP_OK)
        return status;
    if (settings->heartbeat != 0 &&
        (settings->heartbeat < MIN_HEARTBEAT || settings->heartbeat > MAX_HEARTBEAT))
        return fp_error_set(
            error, FP_EINVAL,
            "the heartbeat (FARPOOL_HEARTBEAT) is %s, and must be from 10ms to 1d, or 0",
            duration_format(settings->heartbeat, (char[QUANTITY_TEXT_SIZE]){}));
    if (settings->connect_timeout == 0)
        return fp_error_set(error, FP_EINVAL,
                            "the connect timeout (FARPOOL_CONNECT_TIMEOUT) must be above 0");
    return FP_OK;
}

static fp_status add_address(struct client_settings *settings, const char *text, fp_error *error)
{
    struct address *address = &settings->addresses[settings->address_count];
    fp_status status =
        text ? address_parse(text, address, error) : address_get_default(address, error);
    if (status != FP_OK)
        return status;
    if (!address->local && address->port == 0)
        return fp_error_set(error, FP_EINVAL, "%s: a client needs the server's port, not 0",
                            address->url);
    for (size_t i = 0; i < settings->address_count; i++) {
        if (strcmp(settings->addresses[i].url, address->url) == 0)
            return FP_OK;
    }
    settings->all_local &= address->local;
    settings->address_count++;
    return FP_OK;
}

static fp_status read_addresses(const char *servers, struct client_settings *settings,
                                fp_error *error)
{
    size_t max_count = 1;
    for (const char *c = servers; *c; c++)
        max_count += *c == ',';
    settings->addresses = calloc(max_count, sizeof *settings->addresses);
    char *list = settings->addresses ? strdup(servers) : nullptr;
    if (!list)
        return fp_error_set(error, FP_ENOMEM, "out of memory");

    fp_status status = *servers ? FP_OK : add_address(settings, nullptr, error);
    for (char *rest = list, *item; status == FP_OK && (item = strsep(&rest, ","));) {
        if (item[strspn(item, " \t\r\n")] == '\0')
            continue;
        assert(settings->address_count < max_count);
        status = add_address(settings, item, error);
    }
    free(list);
    if (status == FP_OK && settings->address_count == 0)
        return fp_error_set(error, FP_EINVAL, "the list of servers has no address in it");
    return status;
}

static fp_status parse_token(const char *text, const char *source, struct token *token,
                             fp_error *error)
{
    fp_error cause;
    fp_status status = token_parse(text, token, &cause);
    return status == FP_OK ? FP_OK : fp_error_set(error, status, "%s: %s", source, cause.message);
}

static fp_status read_token_file(const char *path, struct token *token, fp_error *error)
{
    /* A file error would quote the path, and so disclose the token. */
    if (token_parse(path, token, nullptr) == FP_OK)
        return fp_error_set(error, FP_EINVAL,
                            "a token was given as the token file's name; set FARPOOL_TOKEN to it");
    char *text;
    size_t len;
    fp_status status = file_read(path, MAX_TOKEN_FILE_SIZE, &text, &len, error);
    if (status != FP_OK)
        return status;
    status = parse_token(text, path, token, error);
    sodium_memzero(text, len);
    free(text);
    return status;
}

static fp_status read_token(const fp_client_options *options, struct token *token, fp_error *error)
{
    const char *text = get_variable("FARPOOL_TOKEN");
    const char *path = get_variable("FARPOOL_TOKEN_FILE");
    if (options->token)
        return parse_token(options->token, "the token", token, error);
    if (options->token_file)
        return read_token_file(options->token_file, token, error);
    if (text)
        return parse_token(text, "FARPOOL_TOKEN", token, error);
    if (path)
        return read_token_file(path, token, error);
    return fp_error_set(error, FP_EUNAUTHENTICATED,
                        "a tcp:// server needs a token: set FARPOOL_TOKEN or FARPOOL_TOKEN_FILE. "
                        "The server's admin has one in admin.token, in its keys directory");
}

fp_status settings_read(const fp_client_options *options, struct client_settings *settings,
                        fp_error *error)
{
    *settings = (struct client_settings){.all_local = true};
    const char *servers = options->servers ? options->servers : getenv("FARPOOL_SERVER");
    fp_status status = reject_empty_options(options, error);
    if (status == FP_OK)
        status = read_durations(options, settings, error);
    if (status == FP_OK)
        status = read_addresses(servers ? servers : "", settings, error);
    if (status == FP_OK && !settings->all_local)
        status = read_token(options, &settings->token, error);
    return status;
}

void settings_fini(struct client_settings *settings)
{
    free(settings->addresses);
    sodium_memzero(settings, sizeof *settings);
}
