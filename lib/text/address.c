#include "text/address.h"

#include "text/ascii.h"
#include "text/escape.h"
#include "text/file.h"
#include "text/quantity.h"

#include <arpa/inet.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME "farpool.sock"
#define SOCKET_PATH_SIZE sizeof(((struct sockaddr_un *)nullptr)->sun_path)
#define SCHEME_LEN strlen("tcp://")

void address_init_tcp(const char *host, uint16_t port, struct address *address)
{
    struct address result = {.port = port};
    for (size_t i = 0; host[i] && i < sizeof result.host - 1; i++)
        result.host[i] = ascii_to_lower(host[i]);
    bool ipv6 = strchr(host, ':');
    snprintf(result.url, sizeof result.url, "tcp://%s%s%s:%u", ipv6 ? "[" : "", result.host,
             ipv6 ? "]" : "", port);
    *address = result;
}

static fp_status init_ipc_address(const char *path, struct address *address, fp_error *error)
{
    char absolute[PATH_MAX];
    fp_status status = path_make_absolute(path, absolute, error);
    if (status != FP_OK)
        return status;
    size_t len = strlen(absolute);
    if (len >= SOCKET_PATH_SIZE)
        return fp_error_set(error, FP_EINVAL,
                            "the socket path %s has %zu bytes, and the kernel accepts at most %zu; "
                            "give a shorter ipc:// address",
                            ESCAPED(absolute), len, SOCKET_PATH_SIZE - 1);
    *address = (struct address){.local = true};
    memcpy(address->host, absolute, len + 1);
    snprintf(address->url, sizeof address->url, "ipc://%s", address->host);
    return FP_OK;
}

static bool is_host_name(const char *host)
{
    size_t len = 0;
    while (ascii_is_letter(host[len]) || ascii_is_digit(host[len]) ||
           (host[len] && strchr(".-_", host[len])))
        len++;
    return host[len] == '\0' && len < ADDRESS_HOST_SIZE;
}

/* The parse_* functions modify `text`, and return the reason for a failure, or nullptr. */

static const char *parse_ipv6(const char *host, uint16_t port, struct address *address)
{
    struct in6_addr binary;
    char canonical[INET6_ADDRSTRLEN];
    if (inet_pton(AF_INET6, host, &binary) != 1)
        return "write HOST:PORT, or [IPV6]:PORT";
    address_init_tcp(inet_ntop(AF_INET6, &binary, canonical, sizeof canonical), port, address);
    return nullptr;
}

static const char *parse_host_and_port(char *text, struct address *address)
{
    char *port_text = strrchr(text, ':');
    bool ipv6 = port_text != strchr(text, ':');
    if (*text == '[') {
        char *closing_bracket = strchr(++text, ']');
        if (!closing_bracket || (closing_bracket[1] && closing_bracket[1] != ':'))
            return "write an IPv6 address as [IPV6]:PORT";
        *closing_bracket = '\0';
        port_text = closing_bracket[1] ? closing_bracket + 1 : nullptr;
        ipv6 = true;
    } else if (ipv6) {
        port_text = nullptr;
    }

    int64_t port = ADDRESS_DEFAULT_PORT;
    if (port_text) {
        *port_text++ = '\0';
        if (!ascii_is_digit(*port_text) || integer_parse(port_text, 0, UINT16_MAX, &port, nullptr))
            return "its port must be a number from 0 to 65535";
    }
    if (ipv6)
        return parse_ipv6(text, (uint16_t)port, address);
    if (*text && text[strspn(text, "0123456789")] == '\0')
        return "give a host before the port, as in 127.0.0.1:7477";
    const char *host = *text == '\0' || strcmp(text, "*") == 0 ? "0.0.0.0" : text;
    if (!is_host_name(host))
        return "write HOST:PORT, tcp://HOST:PORT or ipc://PATH";
    address_init_tcp(host, (uint16_t)port, address);
    return nullptr;
}

static const char *parse_tcp_url(char *text, struct address *address)
{
    if (strncasecmp(text, "tcp://", SCHEME_LEN) == 0)
        text += SCHEME_LEN;
    if (strstr(text, "://"))
        return "only tcp:// and ipc:// are supported";
    size_t len = strlen(text);
    if (len > 0 && text[len - 1] == '/')
        text[--len] = '\0';
    if (len == 0)
        return "write HOST:PORT, tcp://HOST:PORT or ipc://PATH";
    return parse_host_and_port(text, address);
}

fp_status address_parse(const char *text, struct address *address, fp_error *error)
{
    char copy[PATH_MAX] = "";
    size_t len;
    const char *start = ascii_trim(text, &len);
    const char *reason = "it is too long";
    if (len < sizeof copy) {
        memcpy(copy, start, len);
        if (*copy == '/' || strncmp(copy, "./", 2) == 0 || strncmp(copy, "../", 3) == 0)
            return init_ipc_address(copy, address, error);
        if (strncasecmp(copy, "ipc://", SCHEME_LEN) != 0)
            reason = parse_tcp_url(copy, address);
        else if (len > SCHEME_LEN)
            return init_ipc_address(copy + SCHEME_LEN, address, error);
        else
            reason = "ipc:// needs the path of a socket";
    }
    if (reason)
        return fp_error_set(error, FP_EINVAL, "'%s' is not an address: %s", ESCAPED(text), reason);
    return FP_OK;
}

/* The XDG specification says to ignore a relative path. */
static const char *get_directory_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value == '/' ? value : nullptr;
}

fp_status address_get_default_state_directory(char path[PATH_MAX], fp_error *error)
{
    const char *state_home = get_directory_variable("XDG_STATE_HOME");
    if (state_home)
        return path_join(state_home, "farpool", path, error);

    const char *home = get_directory_variable("HOME");
    struct passwd entry, *found = nullptr;
    char strings[4096];
    if (!home && getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found) == 0 && found)
        home = found->pw_dir;
    if (!home)
        return fp_error_set(error, FP_EINVAL,
                            "this user has no home directory; set HOME or XDG_STATE_HOME");
    return path_join(home, ".local/state/farpool", path, error);
}

fp_status address_get_default(struct address *address, fp_error *error)
{
    char state_dir[PATH_MAX], path[PATH_MAX];
    const char *runtime_dir = get_directory_variable("XDG_RUNTIME_DIR");
    fp_status status = runtime_dir ? FP_OK : address_get_default_state_directory(state_dir, error);
    if (status == FP_OK)
        status = path_join(runtime_dir ? runtime_dir : state_dir, SOCKET_NAME, path, error);
    return status == FP_OK ? init_ipc_address(path, address, error) : status;
}
