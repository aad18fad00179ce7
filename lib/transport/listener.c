#include "transport/listener.h"

#include "transport/literal_address.h"

#include <nng/nng.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

constexpr nng_duration ACCEPT_BACKOFF_MS = 50;

struct stream_listener {
    pthread_mutex_t lock;
    nng_stream_listener *socket;
    nng_aio *aio;
    void (*accepted)(void *owner, struct net_stream *stream);
    void *owner;
    bool ipc, backing_off, closing;
};

static void on_accept_complete(void *arg)
{
    struct stream_listener *listener = arg;
    int result = nng_aio_result(listener->aio);
    if (result == 0 && !listener->backing_off) {
        struct net_stream *stream =
            stream_wrap_accepted(nng_aio_get_output(listener->aio, 0), listener->ipc);
        if (stream)
            listener->accepted(listener->owner, stream);
    }
    pthread_mutex_lock(&listener->lock);
    /* Without a backoff, descriptor or memory exhaustion would cause a busy loop. */
    listener->backing_off = result == NNG_ENOFILES || result == NNG_ENOMEM;
    if (!listener->closing && listener->backing_off)
        nng_sleep_aio(ACCEPT_BACKOFF_MS, listener->aio);
    else if (!listener->closing)
        nng_stream_listener_accept(listener->socket, listener->aio);
    pthread_mutex_unlock(&listener->lock);
}

/* Returns an NNG error, and leaves `socket` nullptr after a failure. */
static int bind_socket(struct stream_listener *listener, const char *url)
{
    nng_stream_listener *socket;
    int result = nng_stream_listener_alloc(&socket, url);
    if (result != 0)
        return result;
    if (listener->ipc)
        result = nng_stream_listener_set_int(socket, NNG_OPT_IPC_PERMISSIONS, 0600);
    if (result == 0)
        result = nng_stream_listener_listen(socket);
    if (result == 0)
        listener->socket = socket;
    else
        nng_stream_listener_free(socket);
    return result;
}

fp_status stream_listen(const char *url, void (*accepted)(void *owner, struct net_stream *stream),
                        void *owner, struct stream_listener **listener, fp_error *error)
{
    /* NNG unlinks any file at the path to which it cannot connect. */
    struct stat existing;
    const char *path = stream_get_ipc_path(url);
    if (path && lstat(path, &existing) == 0 && !S_ISSOCK(existing.st_mode))
        return fp_error_set(error, FP_EEXISTS, "cannot listen on %s: it is not a socket", url);

    stream_init_nng();
    struct stream_listener *new_listener = malloc(sizeof *new_listener);
    if (!new_listener)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    *new_listener = (struct stream_listener){.lock = PTHREAD_MUTEX_INITIALIZER,
                                             .accepted = accepted,
                                             .owner = owner,
                                             .ipc = path != nullptr};
    int result = nng_aio_alloc(&new_listener->aio, on_accept_complete, new_listener);
    if (result == 0)
        result = bind_socket(new_listener, url);
    if (literal_address_is_rejected(result) && literal_address_enable_workaround())
        result = bind_socket(new_listener, url);
    if (result != 0) {
        stream_listener_close(new_listener);
        return fp_error_set(
            error, FP_EIO, "cannot listen on %s: %s%s", url, stream_describe_error(result),
            result == NNG_EADDRINUSE
                ? "; stop the server that uses this address, or choose another with --listen"
                : "");
    }
    *listener = new_listener;
    nng_stream_listener_accept(new_listener->socket, new_listener->aio);
    return FP_OK;
}

int stream_listener_get_port(struct stream_listener *listener)
{
    int port = 0;
    if (!listener->ipc)
        nng_stream_listener_get_int(listener->socket, NNG_OPT_TCP_BOUND_PORT, &port);
    return port;
}

void stream_listener_close(struct stream_listener *listener)
{
    pthread_mutex_lock(&listener->lock);
    listener->closing = true;
    if (listener->socket)
        nng_stream_listener_close(listener->socket);
    pthread_mutex_unlock(&listener->lock);
    if (listener->aio) {
        nng_aio_wait(listener->aio);
        nng_aio_free(listener->aio);
    }
    if (listener->socket)
        nng_stream_listener_free(listener->socket);
    pthread_mutex_destroy(&listener->lock);
    free(listener);
}
