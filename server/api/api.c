#include "api/api.h"

#include "api/dispatcher.h"
#include "runtime/clock.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <utlist.h>

#define LOCAL_PRINCIPAL_NAME "(local)" /* not a valid token name */

static bool load_quotas(struct service *service)
{
    struct keyring_client *clients;
    size_t count;
    if (keyring_list(service->keyring, &clients, &count) != FP_OK)
        return false;
    bool has_memory = true;
    event_lock_acquire(&service->runtime->lock);
    for (size_t i = 0; i < count && has_memory; i++)
        has_memory = scheduler_set_quotas(service->scheduler, clients[i].name, &clients[i].quotas);
    event_lock_release(&service->runtime->lock);
    free(clients);
    return has_memory;
}

struct service *api_new(const struct scheduler_resources *resources, struct scheduler *scheduler,
                        struct keyring *keyring)
{
    struct service *service = malloc(sizeof *service);
    if (!service)
        return nullptr;
    *service = (struct service){.config = resources->config,
                                .runtime = resources->runtime,
                                .scheduler = scheduler,
                                .store = resources->store,
                                .spool = resources->spool,
                                .registry = resources->registry,
                                .keyring = keyring};
    randombytes_buf(service->hash_key, sizeof service->hash_key);
    if (load_quotas(service))
        return service;
    free(service);
    return nullptr;
}

void api_free(struct service *service)
{
    assert(!service || (!service->sessions && service->call_bytes == 0));
    free(service);
}

static fp_status authenticate_client(const struct service *service, const uint8_t *public_key,
                                     struct keyring_client *client, fp_error *error)
{
    *client = (struct keyring_client){
        .name = LOCAL_PRINCIPAL_NAME, .role = PB_ROLE(ADMIN), .quotas = QUOTAS_UNLIMITED};
    if (public_key && !keyring_find(service->keyring, public_key, client))
        return fp_error_set(error, FP_EUNAUTHENTICATED,
                            "the server does not accept this token: it was revoked, or never "
                            "admitted here; ask an admin for a new token");
    if (clock_get_wall_us() >= client->quotas.expires_us)
        return fp_error_set(error, TOKEN_EXPIRED_ERROR.status, "%s", TOKEN_EXPIRED_ERROR.message);
    if (service->is_closed)
        return fp_error_set(error, FP_EUNAVAILABLE, "the server has stopped");
    if (service->session_count >= service->config->max_connections)
        return fp_error_set(error, FP_ELIMIT,
                            "the server has %" PRIu64
                            " connections, which is its --max-connections",
                            service->session_count);
    return FP_OK;
}

static void free_session(struct session *session)
{
    timer_cancel(&session->expiry_timer);
    submitter_free(session->submitter);
    io_queue_close(session->io_queue);
    buffer_fini(&session->unacknowledged_results);
    free(session);
}

fp_status api_open_session(struct service *service, const uint8_t *public_key,
                           struct endpoint *endpoint, struct session **result, fp_error *error)
{
    assert(event_lock_is_held());
    struct keyring_client client;
    fp_status status = authenticate_client(service, public_key, &client, error);
    if (status != FP_OK)
        return status;
    struct session *session = malloc(sizeof *session);
    if (!session)
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    *session = (struct session){.service = service,
                                .endpoint = endpoint,
                                .principal = {client.name, client.role},
                                .io_queue = io_queue_new(service->runtime),
                                .has_public_key = public_key != nullptr};
    if (public_key)
        memcpy(session->public_key, public_key, KEY_SIZE);
    session->submitter =
        scheduler_add_client(service->scheduler, &session->principal, session->io_queue);
    /* The keyring changes before the scheduler is told, so a new token's quotas may be missing. */
    if (!session->io_queue || !session->submitter ||
        (public_key && !scheduler_set_quotas(service->scheduler, client.name, &client.quotas)) ||
        !session_set_expiry(session, client.quotas.expires_us)) {
        free_session(session);
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    }
    DL_APPEND(service->sessions, session);
    service->session_count++;
    *result = session;
    return FP_OK;
}

void api_close_session(struct session *session, const fp_error *reason)
{
    assert(event_lock_is_held());
    if (reason->status != FP_EUNAVAILABLE)
        log_warn("dropped a connection", LOG_TEXT("token", session->principal.name),
                 LOG_TEXT("cause", reason->message));
    call_drop_all(session);
    DL_DELETE(session->service->sessions, session);
    session->service->session_count--;
    free_session(session);
}

void api_dispatch(struct session *session, pb_call *const *calls, size_t count,
                  struct reply_sink *sink)
{
    dispatcher_run(session, calls, count, sink);
}

void api_announce_shutdown(struct service *service, bool never_started)
{
    service_send_shutdown_notice(service, never_started);
}

void api_close_all(struct service *service, const fp_error *reason)
{
    service->is_closed = true;
    for (struct session *session = service->sessions; session; session = session->next)
        session_request_close(session, reason);
}

uint64_t api_get_session_count(const struct service *service)
{
    return service->session_count;
}
