/* Server addresses, and the default paths of the server and its clients. Thread-safe if the
 * environment is not modified. No function resolves a host name. */
#ifndef FARPOOL_TEXT_ADDRESS_H
#define FARPOOL_TEXT_ADDRESS_H

#include <farpool/status.h>

#include <limits.h>

#define ADDRESS_DEFAULT_PORT 7477
constexpr size_t ADDRESS_HOST_SIZE = 256;
constexpr size_t ADDRESS_URL_SIZE = 272;

struct address {
    bool local;                   /* ipc://, not tcp:// */
    char url[ADDRESS_URL_SIZE];   /* ipc:///ABSOLUTE/PATH, tcp://HOST:PORT or tcp://[IPV6]:PORT */
    char host[ADDRESS_HOST_SIZE]; /* lower case and without brackets; if local, the path */
    uint16_t port;                /* for a listener, 0 selects a free port */
};

/* Accepts ipc://PATH, a path that starts with "/" or "./", and HOST, HOST:PORT, [IPV6], [IPV6]:PORT
 * or a bare IPV6, each with or without tcp://. An empty HOST, or "*", is 0.0.0.0. A relative path
 * is resolved against the working directory. Ignores surrounding white space. Fails with FP_EINVAL.
 */
[[nodiscard]] fp_status address_parse(const char *text, struct address *address, fp_error *error);

/* Initializes a tcp:// address. `host` is a name, or a numeric address without brackets. */
void address_init_tcp(const char *host, uint16_t port, struct address *address);

/* $XDG_STATE_HOME/farpool, or else ~/.local/state/farpool. */
[[nodiscard]] fp_status address_get_default_state_directory(char path[PATH_MAX], fp_error *error);

/* farpool.sock in $XDG_RUNTIME_DIR, or else in the default state directory. It is independent of
 * --state-dir, so a client needs no configuration to find it. */
[[nodiscard]] fp_status address_get_default(struct address *address, fp_error *error);

#endif
