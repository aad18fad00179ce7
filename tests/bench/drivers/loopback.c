#include "loopback.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "driver.h"

static int require_success(int result, const char *action)
{
    if (result < 0)
        bench_fail("cannot %s: %s", action, strerror(errno));
    return result;
}

static int disable_nagle(int fd)
{
    require_success(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)),
                    "set TCP_NODELAY");
    return fd;
}

static struct sockaddr_in make_address(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

int loopback_connect(int port)
{
    struct sockaddr_in address = make_address(port);
    int fd = require_success(socket(AF_INET, SOCK_STREAM, 0), "open a socket");
    require_success(connect(fd, (struct sockaddr *)&address, sizeof address), "connect");
    return disable_nagle(fd);
}

int loopback_listen(int port)
{
    struct sockaddr_in address = make_address(port);
    int fd = require_success(socket(AF_INET, SOCK_STREAM, 0), "open a socket");
    require_success(bind(fd, (struct sockaddr *)&address, sizeof address), "bind");
    require_success(listen(fd, SOMAXCONN), "listen");
    return fd;
}

int loopback_accept(int listener)
{
    return disable_nagle(require_success(accept(listener, nullptr, nullptr), "accept"));
}
