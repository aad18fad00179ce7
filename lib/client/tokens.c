/* Creating, changing, listing and revoking tokens on every server. */
#include "client/broadcast.h"
#include "protocol/quota_spec.h"
#include "text/escape.h"
#include "transport/token.h"

#include <sodium.h>
#include <string.h>

static_assert(FP_TOKEN_SIZE == TOKEN_TEXT_SIZE);
static_assert(FP_UNLIMITED == QUOTA_UNLIMITED);

static fp_status parse_quotas(const char *const *quotas, pb_quotas *spec, fp_error *error)
{
    *spec = (pb_quotas)PB(QUOTAS__INIT);
    for (; quotas && quotas[0]; quotas += 2) {
        fp_error cause;
        if (!quotas[1])
            return fp_error_set(error, FP_EINVAL, "%s has no value", ESCAPED(quotas[0]));
        if (quota_spec_set(spec, quotas[0], quotas[1], &cause) != FP_OK)
            return fp_error_set(error, FP_EINVAL, "%s: %s", ESCAPED(quotas[0]), cause.message);
    }
    return FP_OK;
}

/* An older server would silently ignore the fields for `feature`. */
static fp_status check_quota_support(const struct broadcast *pings, const char *feature,
                                     fp_error *error)
{
    for (size_t i = 0; i < pings->count; i++) {
        const struct server_response *response = &pings->items[i];
        if (response->reply && !response->reply->server->enforces_quotas)
            return fp_error_set(error, FP_ESTATE,
                                "no token was changed, because %s does not support %s; upgrade it",
                                response->server, feature);
    }
    return FP_OK;
}

static fp_status ping_servers(fp_client *client, struct broadcast *responses, fp_error *error)
{
    pb_empty request = PB(EMPTY__INIT);
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_PING);
    call.ping = &request;
    return broadcast_send(client, &call, FP_FOREVER, responses, error);
}

/* Copies the public key that all servers share. Fails unless every server responded. */
static fp_status find_shared_key(const struct broadcast *responses, uint8_t key[KEY_SIZE],
                                 fp_error *error)
{
    fp_error cause;
    if (broadcast_check(responses, &cause) != FP_OK)
        return fp_error_set(error, cause.status,
                            "no token was created, because that needs every server: %s",
                            cause.message);
    for (size_t i = 0; i < responses->count; i++) {
        const struct server_response *response = &responses->items[i];
        ProtobufCBinaryData server_key = response->reply->server->public_key;
        if (server_key.len != KEY_SIZE)
            return fp_error_set(error, FP_EPROTOCOL, "%s did not send its public key",
                                response->server);
        if (i > 0 && memcmp(key, server_key.data, KEY_SIZE) != 0)
            return fp_error_set(error, FP_EINVAL,
                                "%s and %s have different keys, so one token cannot serve both: "
                                "name one server, or give them the same server.key",
                                responses->items[0].server, response->server);
        memcpy(key, server_key.data, KEY_SIZE);
    }
    return FP_OK;
}

static fp_status request_shared_key(fp_client *client, bool needs_quotas, uint8_t key[KEY_SIZE],
                                    fp_error *error)
{
    struct broadcast responses;
    fp_status status = ping_servers(client, &responses, error);
    if (status == FP_OK && needs_quotas)
        status = check_quota_support(&responses, "quotas", error);
    if (status == FP_OK)
        status = find_shared_key(&responses, key, error);
    broadcast_fini(&responses);
    return status;
}

static pb_call make_revoke_call(pb_revoke_token_request *request, const char *name)
{
    *request = (pb_revoke_token_request)PB(REVOKE_TOKEN_REQUEST__INIT);
    request->name = (char *)name;
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_REVOKE_TOKEN);
    call.revoke_token = request;
    return call;
}

/* Revokes the token on each server that accepted it. Returns false if any of that failed. */
static bool roll_back_token(fp_client *client, const char *name, const struct broadcast *responses)
{
    pb_revoke_token_request request;
    pb_call call = make_revoke_call(&request, name);
    bool is_complete = true;
    for (size_t i = 0; i < responses->count; i++)
        if (responses->items[i].reply && request_send(client, responses->items[i].store_id, &call,
                                                      FP_FOREVER, nullptr, nullptr) != FP_OK)
            is_complete = false;
    return is_complete;
}

/* Fills `text` if the token remains registered on any server. */
static fp_status register_token(fp_client *client, const char *name, fp_role role,
                                pb_quotas *quotas, struct token *token, char text[FP_TOKEN_SIZE],
                                fp_error *error)
{
    pb_token_info request = PB(TOKEN_INFO__INIT);
    request.name = (char *)name;
    request.role = (pb_role)role;
    request.quotas = quotas;
    request.public_key = (ProtobufCBinaryData){KEY_SIZE, token->client.public};
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_CREATE_TOKEN);
    call.create_token = &request;
    struct broadcast responses;
    fp_status status = broadcast_send(client, &call, FP_FOREVER, &responses, error);
    if (status == FP_OK)
        status = broadcast_check(&responses, error);
    if (status == FP_OK || !roll_back_token(client, name, &responses))
        token_format(token, text);
    broadcast_fini(&responses);
    return status;
}

fp_status fp_client_create_token_with_quotas(fp_client *client, const char *name, fp_role role,
                                             const char *const *quotas, char token[FP_TOKEN_SIZE],
                                             fp_error *error)
{
    token[0] = '\0';
    bool has_quotas = quotas && quotas[0];
    pb_quotas spec;
    struct token keys;
    fp_status status = parse_quotas(quotas, &spec, error);
    if (status == FP_OK)
        status = request_shared_key(client, has_quotas, keys.server, error);
    if (status == FP_OK)
        status = keypair_generate(&keys.client, error);
    if (status == FP_OK)
        status =
            register_token(client, name, role, has_quotas ? &spec : nullptr, &keys, token, error);
    sodium_memzero(&keys, sizeof keys);
    return status;
}

fp_status fp_client_create_token(fp_client *client, const char *name, fp_role role,
                                 char token[FP_TOKEN_SIZE], fp_error *error)
{
    return fp_client_create_token_with_quotas(client, name, role, nullptr, token, error);
}

/* Sends `call` to every server, unless one lacks `feature`, which may be nullptr. */
static fp_status broadcast_change(fp_client *client, pb_call *call, const char *feature,
                                  fp_error *error)
{
    struct broadcast responses;
    if (feature) {
        fp_status status = ping_servers(client, &responses, error);
        if (status == FP_OK)
            status = check_quota_support(&responses, feature, error);
        broadcast_fini(&responses);
        if (status != FP_OK)
            return status;
    }
    fp_status status = broadcast_send(client, call, FP_FOREVER, &responses, error);
    return broadcast_finish(&responses, status, error);
}

fp_status fp_client_update_token(fp_client *client, const char *name, const char *const *quotas,
                                 fp_error *error)
{
    pb_quotas spec;
    if (parse_quotas(quotas, &spec, error) != FP_OK)
        return FP_EINVAL;
    pb_update_token_request request = PB(UPDATE_TOKEN_REQUEST__INIT);
    request.name = (char *)name;
    request.quotas = &spec;
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_UPDATE_TOKEN);
    call.update_token = &request;
    return broadcast_change(client, &call, "quotas", error);
}

fp_status fp_client_revoke_token(fp_client *client, const char *name, fp_error *error)
{
    pb_revoke_token_request request;
    pb_call call = make_revoke_call(&request, name);
    return broadcast_change(client, &call, nullptr, error);
}

fp_status fp_client_revoke_token_and_cancel(fp_client *client, const char *name, fp_error *error)
{
    pb_revoke_token_request request;
    pb_call call = make_revoke_call(&request, name);
    request.cancel_tasks = true;
    return broadcast_change(client, &call, "cancelling a token's tasks", error);
}

static fp_token_details convert_token(const char *server, const pb_token_info *token)
{
    static const pb_quotas no_quotas = PB(QUOTAS__INIT);
    static const pb_token_usage no_usage = PB(TOKEN_USAGE__INIT);
    const pb_quotas *quotas = token->quotas ? token->quotas : &no_quotas;
    const pb_token_usage *usage = token->usage ? token->usage : &no_usage;
#define CONVERT_LIMIT(member)                                                                      \
    .member = quotas->member##_setting_case ? quotas->member : FP_UNLIMITED
    return (fp_token_details){
        .info = {server, token->name, (fp_role)token->role},
        .public_key = pb_to_bytes(token->public_key),
        .pools = quotas->pools,
        .functions = quotas->functions,
        CONVERT_LIMIT(max_running),
        CONVERT_LIMIT(max_queued),
        CONVERT_LIMIT(max_store),
        CONVERT_LIMIT(max_priority),
        CONVERT_LIMIT(expires_us),
        .running = usage->running,
        .queued = usage->queued,
        .store_bytes = usage->store_bytes,
    };
}

fp_status fp_client_list_tokens(fp_client *client,
                                void (*visit)(const fp_token_details *details, void *arg),
                                void *arg, fp_error *error)
{
    pb_empty request = PB(EMPTY__INIT);
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_LIST_TOKENS);
    call.list_tokens = &request;
    struct broadcast responses;
    fp_status status = broadcast_send(client, &call, FP_FOREVER, &responses, error);
    for (size_t i = 0; i < responses.count; i++) {
        const pb_reply *reply = responses.items[i].reply;
        for (size_t j = 0; reply && j < reply->tokens->n_tokens; j++) {
            fp_token_details details =
                convert_token(responses.items[i].server, reply->tokens->tokens[j]);
            visit(&details, arg);
        }
    }
    return broadcast_finish(&responses, status, error);
}

struct token_adapter {
    void (*visit)(const fp_token_info *info, void *arg);
    void *arg;
};

static void visit_token_info(const fp_token_details *details, void *context)
{
    const struct token_adapter *adapter = context;
    adapter->visit(&details->info, adapter->arg);
}

fp_status fp_client_tokens(fp_client *client, void (*visit)(const fp_token_info *info, void *arg),
                           void *arg, fp_error *error)
{
    return fp_client_list_tokens(client, visit_token_info, &(struct token_adapter){visit, arg},
                                 error);
}
