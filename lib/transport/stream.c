/* An operation started after nng_stream_close never completes, so `lock` protects both that call
 * and `closing`. `operation_count` counts operations whose handlers have not returned; the stream
 * is destroyed when it is closing and the count reaches 0.
 *
 * NNG dispatches every callback to another thread, which costs more than the I/O. An aio without a
 * callback completes synchronously, so each direction has one, for operations that should complete
 * immediately. If one does not, a zero-length operation is chained behind it on the aio that has a
 * callback. Operations complete in order, so that callback reports both. */
#include "transport/stream.h"

#include "executor/sync.h"
#include "transport/literal_address.h"

#include <assert.h>
#include <nng/nng.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr char IPC_SCHEME[] = "ipc://";
constexpr fp_nanos SPIN_THRESHOLD =
    150 * FP_MICROSECOND; /* spin if the previous receive took less */

constexpr nng_duration REDIAL_DELAY_MS = 5;

struct net_stream {
    pthread_mutex_t lock;
    nng_stream *socket;
    nng_stream_dialer *dialer;
    nng_aio *receive_aio; /* connects, then receives */
    nng_aio *send_aio;
    nng_aio *sync_receive_aio, *sync_send_aio;
    const struct stream_handlers *handlers;
    void *owner;
    fp_pool *pool;
    size_t send_size;
    unsigned operation_count;
    int close_reason;
    bool receive_is_chained, send_is_chained; /* the callback reports the sync aio */
    bool spinning;        /* a callback is spinning, and starts the next receive itself */
    nng_iov next_receive; /* iov_buf is nullptr until stream_receive */
    fp_nanos receive_requested_at;
    bool is_redial_pending; /* `receive_aio` is sleeping */
    bool has_retried_literal;
    bool ipc, is_peer_trusted, connected, closing;
};

/* NNG's first call starts its threads, which must inherit a mask that blocks all signals. */
static void start_nng_threads(void)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    nng_aio *aio;
    if (nng_aio_alloc(&aio, nullptr, nullptr) == 0)
        nng_aio_free(aio);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void stream_init_nng(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_nng_threads);
}

const char *stream_get_ipc_path(const char *url)
{
    return strncmp(url, IPC_SCHEME, strlen(IPC_SCHEME)) == 0 ? url + strlen(IPC_SCHEME) : nullptr;
}

const char *stream_describe_error(int nng_error)
{
    if (nng_error == NNG_ECONNSHUT || nng_error == NNG_ECLOSED)
        return "the connection was closed";
    if (literal_address_is_rejected(nng_error))
        return "this host has no network interface of that address family";
    return nng_strerror(nng_error);
}

/* Reaping, unlike freeing, is safe from an aio's own callback. */
static void free_nng_objects(struct net_stream *stream)
{
    if (stream->receive_aio)
        nng_aio_reap(stream->receive_aio);
    if (stream->send_aio)
        nng_aio_reap(stream->send_aio);
    if (stream->sync_send_aio)
        nng_aio_reap(stream->sync_send_aio);
    if (stream->sync_receive_aio)
        nng_aio_reap(stream->sync_receive_aio);
    if (stream->socket)
        nng_stream_free(stream->socket);
    if (stream->dialer)
        nng_stream_dialer_free(stream->dialer);
    stream->receive_aio = stream->send_aio = stream->sync_receive_aio = stream->sync_send_aio =
        nullptr;
    stream->socket = nullptr;
    stream->dialer = nullptr;
}

static fp_status finish_close(void *arg, fp_token *, void **)
{
    struct net_stream *stream = arg;
    free_nng_objects(stream);
    stream->handlers->closed(stream->owner, stream_describe_error(stream->close_reason));
    return FP_OK;
}

static void close_locked(struct net_stream *stream, int close_reason)
{
    if (stream->closing)
        return;
    stream->closing = true;
    stream->close_reason = close_reason;
    if (stream->socket)
        nng_stream_close(stream->socket);
    else
        nng_stream_dialer_close(stream->dialer);
}

static void end_operation(struct net_stream *stream, int result)
{
    pthread_mutex_lock(&stream->lock);
    if (result != 0)
        close_locked(stream, result);
    assert(stream->operation_count > 0);
    bool is_last = --stream->operation_count == 0 && stream->closing;
    pthread_mutex_unlock(&stream->lock);
    /* Freeing a dialer waits for callbacks, so it must not run on a callback thread. */
    if (is_last &&
        fp_pool_execute(stream->pool, &(fp_job){.run = finish_close, .arg = stream}) != FP_OK)
        finish_close(stream, nullptr, nullptr);
}

static bool take_socket(struct net_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    if (!stream->socket)
        stream->socket = nng_aio_get_output(stream->receive_aio, 0);
    stream->connected = true;
    bool is_open = !stream->closing;
    pthread_mutex_unlock(&stream->lock);
    if (is_open && !stream->ipc) {
        nng_stream_set_bool(stream->socket, NNG_OPT_TCP_NODELAY, true);
        nng_stream_set_bool(stream->socket, NNG_OPT_TCP_KEEPALIVE, true);
    }
    return is_open;
}

static void start_receive(struct net_stream *stream, nng_aio *aio, nng_iov destination)
{
    nng_aio_set_iov(aio, 1, &destination);
    nng_stream_recv(stream->socket, aio);
}

static bool is_aio_complete(void *aio)
{
    return nng_aio_count(aio) > 0 || nng_aio_result(aio) != 0;
}

/* Starts `next_receive` and spins briefly. Returns true if it completed; otherwise
 * on_receive_complete will report it. */
static bool spin_receive(struct net_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    nng_iov destination = stream->next_receive;
    stream->next_receive.iov_buf = nullptr;
    bool started = stream->spinning = destination.iov_buf && !stream->closing;
    if (started)
        start_receive(stream, stream->sync_receive_aio, destination);
    pthread_mutex_unlock(&stream->lock);
    if (!started)
        return false;
    if (fpx_spin(is_aio_complete, stream->sync_receive_aio, FP_FOREVER)) {
        nng_aio_wait(stream->sync_receive_aio);
        return true;
    }
    pthread_mutex_lock(&stream->lock);
    stream->spinning = false;
    if (!stream->closing) {
        stream->operation_count++;
        stream->receive_is_chained = true;
        start_receive(stream, stream->receive_aio, (nng_iov){destination.iov_buf, 0});
    }
    pthread_mutex_unlock(&stream->lock);
    return false;
}

/* While the peer sends at short intervals, this thread spins for more bytes. At most one thread in
 * the process does so, which leaves NNG's other threads for other connections. */
static int deliver_bytes(struct net_stream *stream, size_t count)
{
    static atomic_bool is_any_thread_spinning;
    pthread_mutex_lock(&stream->lock);
    bool should_spin = stream->spinning =
        fp_now() - stream->receive_requested_at < SPIN_THRESHOLD &&
        !atomic_exchange(&is_any_thread_spinning, true);
    pthread_mutex_unlock(&stream->lock);

    int result = 0;
    stream->handlers->received(stream->owner, count);
    while (should_spin && result == 0 && spin_receive(stream)) {
        result = nng_aio_result(stream->sync_receive_aio);
        if (result == 0)
            stream->handlers->received(stream->owner, nng_aio_count(stream->sync_receive_aio));
    }
    if (should_spin)
        is_any_thread_spinning = false;
    return result;
}

/* Returns true if it started another operation towards connecting. NNG_EAGAIN means that an ipc://
 * listener's backlog is full; the owner's timeout bounds those retries. */
static bool retry_dial(struct net_stream *stream, int result)
{
    pthread_mutex_lock(&stream->lock);
    bool should_dial = stream->is_redial_pending;
    if (literal_address_is_rejected(result) && !stream->has_retried_literal)
        should_dial = stream->has_retried_literal = literal_address_enable_workaround();
    stream->is_redial_pending = result == NNG_EAGAIN;
    bool is_retrying = !stream->closing && (should_dial || stream->is_redial_pending);
    if (is_retrying && should_dial)
        nng_stream_dialer_dial(stream->dialer, stream->receive_aio);
    else if (is_retrying)
        nng_sleep_aio(REDIAL_DELAY_MS, stream->receive_aio);
    pthread_mutex_unlock(&stream->lock);
    return is_retrying;
}

static void on_receive_complete(void *arg)
{
    struct net_stream *stream = arg;
    nng_aio *aio = stream->receive_aio;
    if (stream->receive_is_chained) {
        stream->receive_is_chained = false;
        aio = stream->sync_receive_aio;
        nng_aio_wait(aio);
    }
    int result = nng_aio_result(aio);
    if (!stream->connected && (result != 0 || stream->is_redial_pending)) {
        if (!retry_dial(stream, result))
            end_operation(stream, result != 0 ? result : NNG_ECLOSED);
        return;
    }
    if (result == 0 && stream->connected)
        result = deliver_bytes(stream, nng_aio_count(aio));
    else if (result == 0 && take_socket(stream))
        stream->handlers->connected(stream->owner);
    end_operation(stream, result);
}

static void on_send_complete(void *arg)
{
    struct net_stream *stream = arg;
    nng_aio *aio = stream->send_aio;
    if (stream->send_is_chained) {
        aio = stream->sync_send_aio;
        nng_aio_wait(aio);
    }
    stream->handlers->sent(stream->owner,
                           nng_aio_result(aio) != 0 ? stream->send_size : nng_aio_count(aio));
    end_operation(stream, 0);
}

static struct net_stream *create_stream(bool ipc)
{
    struct net_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return nullptr;
    *stream = (struct net_stream){.lock = PTHREAD_MUTEX_INITIALIZER, .ipc = ipc};
    if (nng_aio_alloc(&stream->receive_aio, on_receive_complete, stream) != 0 ||
        nng_aio_alloc(&stream->send_aio, on_send_complete, stream) != 0 ||
        nng_aio_alloc(&stream->sync_receive_aio, nullptr, nullptr) != 0 ||
        nng_aio_alloc(&stream->sync_send_aio, nullptr, nullptr) != 0) {
        stream_free(stream);
        return nullptr;
    }
    return stream;
}

void stream_free(struct net_stream *stream)
{
    assert(stream->operation_count == 0);
    free_nng_objects(stream);
    pthread_mutex_destroy(&stream->lock);
    free(stream);
}

fp_status stream_new_dialer(const char *url, struct net_stream **stream, fp_error *error)
{
    stream_init_nng();
    *stream = create_stream(stream_get_ipc_path(url) != nullptr);
    if (!*stream)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    int result = nng_stream_dialer_alloc(&(*stream)->dialer, url);
    if (result == 0)
        return FP_OK;
    stream_free(*stream);
    return fp_error_set(error, FP_EINVAL, "cannot use %s: %s", url, nng_strerror(result));
}

/* Schedules on_receive_complete on an NNG thread. Requires the lock, and no outstanding receive. */
static void complete_receive(struct net_stream *stream, int result)
{
    stream->operation_count++;
    nng_aio_begin(stream->receive_aio);
    nng_aio_finish(stream->receive_aio, result);
}

void stream_start(struct net_stream *stream, const struct stream_handlers *handlers, void *owner,
                  fp_pool *pool)
{
    pthread_mutex_lock(&stream->lock);
    stream->handlers = handlers;
    stream->owner = owner;
    stream->pool = pool;
    if (stream->socket) {
        complete_receive(stream, 0);
    } else {
        stream->operation_count++;
        nng_stream_dialer_dial(stream->dialer, stream->receive_aio);
    }
    pthread_mutex_unlock(&stream->lock);
}

void stream_receive(struct net_stream *stream, void *destination, size_t len)
{
    pthread_mutex_lock(&stream->lock);
    stream->receive_requested_at = fp_now();
    if (stream->spinning) {
        stream->next_receive = (nng_iov){destination, len};
    } else if (!stream->closing) {
        stream->operation_count++;
        start_receive(stream, stream->receive_aio, (nng_iov){destination, len});
    }
    pthread_mutex_unlock(&stream->lock);
}

static void start_send(struct net_stream *stream, nng_aio *aio, const void *bytes, size_t len)
{
    nng_aio_set_iov(aio, 1, &(nng_iov){(void *)bytes, len});
    nng_stream_send(stream->socket, aio);
}

void stream_send(struct net_stream *stream, const void *bytes, size_t len)
{
    pthread_mutex_lock(&stream->lock);
    if (!stream->closing) {
        stream->operation_count++;
        stream->send_size = len;
        stream->send_is_chained = false;
        start_send(stream, stream->send_aio, bytes, len);
    }
    pthread_mutex_unlock(&stream->lock);
}

bool stream_try_send_sync(struct net_stream *stream, const void *bytes, size_t len)
{
    bool done = false;
    pthread_mutex_lock(&stream->lock);
    if (!stream->closing) {
        start_send(stream, stream->sync_send_aio, bytes, len);
        done = nng_aio_count(stream->sync_send_aio) == len;
        if (done) {
            /* The poller thread may have written the bytes and still be completing the aio. */
            nng_aio_wait(stream->sync_send_aio);
        } else {
            stream->operation_count++;
            stream->send_size = len;
            stream->send_is_chained = true;
            start_send(stream, stream->send_aio, bytes, 0);
        }
    }
    pthread_mutex_unlock(&stream->lock);
    return done;
}

void stream_close(struct net_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    if (!stream->closing && stream->operation_count == 0)
        complete_receive(stream, NNG_ECLOSED);
    close_locked(stream, NNG_ECLOSED);
    pthread_mutex_unlock(&stream->lock);
}

bool stream_is_ipc(const struct net_stream *stream)
{
    return stream->ipc;
}

bool stream_is_peer_trusted(const struct net_stream *stream)
{
    return stream->is_peer_trusted;
}

int stream_get_peer_pid(const struct net_stream *stream)
{
    uint64_t pid;
    return nng_stream_get_uint64(stream->socket, NNG_OPT_IPC_PEER_PID, &pid) == 0 ? (int)pid : -1;
}

void stream_distrust_peer(struct net_stream *stream)
{
    stream->is_peer_trusted = false;
}

struct net_stream *stream_wrap_accepted(struct nng_stream *socket, bool ipc)
{
    struct net_stream *stream = create_stream(ipc);
    if (!stream) {
        nng_stream_free(socket);
        return nullptr;
    }
    stream->socket = socket;
    uint64_t uid;
    stream->is_peer_trusted = ipc &&
                              nng_stream_get_uint64(socket, NNG_OPT_IPC_PEER_UID, &uid) == 0 &&
                              (uid == geteuid() || uid == 0);
    return stream;
}
