/* delay_proxy PORT SERVER_PORT: forwards loopback connections, delaying data by 1 ms each way.
 * That adds 2 ms to a round trip without limiting the bandwidth. */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <utlist.h>

#include "driver.h"
#include "loopback.h"

static constexpr double DELAY_SECONDS = 0.001;

typedef struct chunk {
    struct chunk *prev, *next;
    double due;
    size_t size;
    char bytes[];
} chunk;

typedef struct direction {
    int from, to;
    chunk *delayed_chunks;
} direction;

/* Returns false at the end of the stream. */
static bool receive_chunk(direction *self)
{
    char bytes[1 << 16];
    ssize_t size = recv(self->from, bytes, sizeof bytes, 0);
    if (size <= 0)
        return false;
    chunk *received = bench_allocate(1, sizeof *received + (size_t)size);
    received->due = bench_get_time() + DELAY_SECONDS;
    received->size = (size_t)size;
    memcpy(received->bytes, bytes, received->size);
    DL_APPEND(self->delayed_chunks, received);
    return true;
}

static void *forward_data(void *state)
{
    direction *self = state;
    struct pollfd source = {.fd = self->from, .events = POLLIN};
    bool is_open = true;
    while (is_open || self->delayed_chunks != nullptr) {
        chunk *oldest = self->delayed_chunks;
        double wait = oldest != nullptr ? oldest->due - bench_get_time() : 0;
        if (oldest != nullptr && wait <= 0) {
            send(self->to, oldest->bytes, oldest->size, MSG_NOSIGNAL);
            DL_DELETE(self->delayed_chunks, oldest);
            free(oldest);
            continue;
        }
        struct timespec timeout = {.tv_nsec = (long)(wait * 1e9)};
        if (ppoll(&source, 1, oldest != nullptr ? &timeout : nullptr, nullptr) > 0 &&
            !receive_chunk(self)) {
            is_open = false;
            source.fd = -1; /* ppoll now only waits for the timeout */
        }
    }
    shutdown(self->to, SHUT_WR);
    free(self);
    return nullptr;
}

static void start_forwarding(int from, int to)
{
    direction *self = bench_allocate(1, sizeof *self);
    *self = (direction){.from = from, .to = to};
    pthread_t thread;
    if (pthread_create(&thread, nullptr, forward_data, self) != 0)
        bench_fail("cannot start a thread");
    pthread_detach(thread);
}

/* A proxy serves one measurement of a few connections, so their sockets close when it exits. */
int main(int argc, char **argv)
{
    if (argc != 3)
        bench_fail("usage: delay_proxy PORT SERVER_PORT");
    prctl(PR_SET_TIMERSLACK, 1UL); /* The default would add 50 us to each wait. */
    int listener = loopback_listen((int)strtol(argv[1], nullptr, 10));
    bench_signal_ready();
    for (;;) {
        int client = loopback_accept(listener);
        int server = loopback_connect((int)strtol(argv[2], nullptr, 10));
        start_forwarding(client, server);
        start_forwarding(server, client);
    }
}
