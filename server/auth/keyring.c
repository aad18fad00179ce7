/* `change_lock` serializes changes and is held across their syncs. `lock` guards the hash tables,
 * is never held across I/O, and is acquired second. Either lock is sufficient for reading. */
#include "auth/keyring.h"

#include "auth/key_file.h"
#include "log/log.h"
#include "text/escape.h"
#include "text/file.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

struct keyring_entry {
    struct keyring_client client;
    UT_hash_handle by_key;
    UT_hash_handle by_name;
};

struct keyring {
    char directory[PATH_MAX];
    struct keypair server;
    pthread_mutex_t change_lock;
    pthread_mutex_t lock;
    struct keyring_entry *by_key;
    struct keyring_entry *by_name;
};

static struct keyring_entry *find_by_key(const struct keyring *keyring, const uint8_t key[KEY_SIZE])
{
    struct keyring_entry *entry;
    HASH_FIND(by_key, keyring->by_key, key, KEY_SIZE, entry);
    return entry;
}

static struct keyring_entry *find_by_name(const struct keyring *keyring, const char *name)
{
    struct keyring_entry *entry;
    HASH_FIND(by_name, keyring->by_name, name, strlen(name), entry);
    return entry;
}

/* uthash leaves the handle without a table if out of memory. */
static bool insert_entry(struct keyring *keyring, struct keyring_entry *entry)
{
    HASH_ADD(by_key, keyring->by_key, client.public_key, KEY_SIZE, entry);
    if (!entry->by_key.tbl)
        return false;
    HASH_ADD(by_name, keyring->by_name, client.name, strlen(entry->client.name), entry);
    if (!entry->by_name.tbl)
        HASH_DELETE(by_key, keyring->by_key, entry);
    return entry->by_name.tbl;
}

static fp_status insert_client(struct keyring *keyring, const struct keyring_client *client,
                               fp_error *error)
{
    struct keyring_entry *entry = calloc(1, sizeof *entry);
    if (entry) {
        entry->client = *client;
        pthread_mutex_lock(&keyring->lock);
        bool inserted = insert_entry(keyring, entry);
        pthread_mutex_unlock(&keyring->lock);
        if (inserted)
            return FP_OK;
        free(entry);
    }
    return fp_error_set(error, FP_ENOMEM, "out of memory for a token");
}

static void remove_entry(struct keyring *keyring, struct keyring_entry *entry)
{
    pthread_mutex_lock(&keyring->lock);
    HASH_DELETE(by_key, keyring->by_key, entry);
    HASH_DELETE(by_name, keyring->by_name, entry);
    pthread_mutex_unlock(&keyring->lock);
    free(entry);
}

static fp_status check_key_is_unused(const struct keyring *keyring,
                                     const struct keyring_client *client, fp_error *error)
{
    const struct keyring_entry *other = find_by_key(keyring, client->public_key);
    if (!other)
        return FP_OK;
    return fp_error_set(error, FP_EEXISTS,
                        "the tokens '%s' and '%s' have the same key; each needs its own",
                        other->client.name, client->name);
}

static fp_status insert_stored_client(const struct keyring_client *client, void *keyring,
                                      fp_error *error)
{
    fp_status status = check_key_is_unused(keyring, client, error);
    return status == FP_OK ? insert_client(keyring, client, error) : status;
}

fp_status keyring_init(const char *directory, fp_error *error)
{
    return key_file_create_all(directory, error);
}

static fp_status read_or_create_server_key(struct keyring *keyring, fp_error *error)
{
    fp_status status = key_file_read_server(keyring->directory, &keyring->server, error);
    if (status != FP_ENOTFOUND)
        return status;

    fp_error cause;
    char token_path[PATH_MAX];
    status = keyring_init(keyring->directory, &cause);
    if (status != FP_OK && status != FP_EEXISTS)
        return fp_error_set(error, status,
                            "%s; give --keys a writable directory, or one created by "
                            "`farpoold --init-keys`",
                            cause.message);
    if (status == FP_OK && !path_join(keyring->directory, KEYRING_ADMIN_TOKEN, token_path, nullptr))
        log_info("created keys and an admin token", LOG_TEXT("token_file", token_path));
    return key_file_read_server(keyring->directory, &keyring->server, error);
}

fp_status keyring_open(const char *directory, struct keyring **keyring, fp_error *error)
{
    struct keyring *new_keyring = malloc(sizeof *new_keyring);
    if (!new_keyring)
        return fp_error_set(error, FP_ENOMEM, "out of memory for the keys");
    *new_keyring = (struct keyring){.change_lock = PTHREAD_MUTEX_INITIALIZER,
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
    fp_status status = path_make_absolute(directory, new_keyring->directory, error);
    if (status == FP_OK)
        status = read_or_create_server_key(new_keyring, error);
    if (status == FP_OK)
        status =
            key_file_read_clients(new_keyring->directory, insert_stored_client, new_keyring, error);
    if (status != FP_OK) {
        keyring_close(new_keyring);
        return status;
    }
    *keyring = new_keyring;
    return FP_OK;
}

void keyring_close(struct keyring *keyring)
{
    if (!keyring)
        return;
    struct keyring_entry *entry = keyring->by_key;
    HASH_CLEAR(by_key, keyring->by_key);
    HASH_CLEAR(by_name, keyring->by_name);
    while (entry) {
        struct keyring_entry *next = entry->by_key.next;
        free(entry);
        entry = next;
    }
    sodium_memzero(&keyring->server, sizeof keyring->server);
    pthread_mutex_destroy(&keyring->change_lock);
    pthread_mutex_destroy(&keyring->lock);
    free(keyring);
}

const struct keypair *keyring_get_server_keys(const struct keyring *keyring)
{
    return &keyring->server;
}

bool keyring_find(struct keyring *keyring, const uint8_t public_key[KEY_SIZE],
                  struct keyring_client *client)
{
    pthread_mutex_lock(&keyring->lock);
    const struct keyring_entry *entry = find_by_key(keyring, public_key);
    if (entry)
        *client = entry->client;
    pthread_mutex_unlock(&keyring->lock);
    return entry;
}

bool keyring_find_by_name(struct keyring *keyring, const char *name, struct keyring_client *client)
{
    pthread_mutex_lock(&keyring->lock);
    const struct keyring_entry *entry = find_by_name(keyring, name);
    if (entry)
        *client = entry->client;
    pthread_mutex_unlock(&keyring->lock);
    return entry;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct keyring_client *)a)->name,
                  ((const struct keyring_client *)b)->name);
}

fp_status keyring_list(struct keyring *keyring, struct keyring_client **clients, size_t *count)
{
    pthread_mutex_lock(&keyring->lock);
    struct keyring_client *list = calloc(HASH_CNT(by_key, keyring->by_key) + 1, sizeof *list);
    size_t listed_count = 0;
    for (const struct keyring_entry *entry = keyring->by_key; list && entry;
         entry = entry->by_key.next)
        list[listed_count++] = entry->client;
    pthread_mutex_unlock(&keyring->lock);
    if (!list)
        return FP_ENOMEM;
    qsort(list, listed_count, sizeof *list, compare_names);
    *clients = list;
    *count = listed_count;
    return FP_OK;
}

static fp_status add_client_locked(struct keyring *keyring, const struct keyring_client *client,
                                   fp_error *error)
{
    const struct keyring_entry *existing = find_by_name(keyring, client->name);
    if (existing && existing == find_by_key(keyring, client->public_key) &&
        existing->client.role == client->role &&
        quotas_are_equal(&existing->client.quotas, &client->quotas))
        return FP_OK;
    if (existing)
        return fp_error_set(
            error, FP_EEXISTS,
            "there is already a token named '%s'; choose another name, or revoke that token first",
            client->name);
    fp_status status = check_key_is_unused(keyring, client, error);
    if (status == FP_OK)
        status = key_file_write_client(keyring->directory, client, error);
    return status == FP_OK ? insert_client(keyring, client, error) : status;
}

fp_status keyring_add(struct keyring *keyring, const pb_token_info *token, fp_error *error)
{
    fp_status status = name_validate("token", token->name, error);
    if (status != FP_OK)
        return status;
    if (token->role < PB_ROLE(VIEWER) || token->role > PB_ROLE(ADMIN))
        return fp_error_set(error, FP_EINVAL, "a token needs a role: viewer, caller or admin");
    if (token->public_key.len != KEY_SIZE)
        return fp_error_set(error, FP_EINVAL, "a public key has %d bytes, not %zu", KEY_SIZE,
                            token->public_key.len);

    struct keyring_client client = {.role = token->role, .quotas = QUOTAS_UNLIMITED};
    if (quotas_apply(&client.quotas, token->quotas, error) != FP_OK)
        return FP_EINVAL;
    memcpy(client.name, token->name, strlen(token->name) + 1);
    memcpy(client.public_key, token->public_key.data, KEY_SIZE);
    pthread_mutex_lock(&keyring->change_lock);
    status = add_client_locked(keyring, &client, error);
    pthread_mutex_unlock(&keyring->change_lock);
    return status;
}

static fp_status report_unknown_name(const char *name, fp_error *error)
{
    return fp_error_set(error, FP_ENOTFOUND,
                        "there is no token named '%s'; `farpool token list` shows them",
                        ESCAPED(name));
}

static fp_status update_client_locked(struct keyring *keyring, const char *name,
                                      const pb_quotas *changes, fp_error *error)
{
    struct keyring_entry *entry = find_by_name(keyring, name);
    if (!entry)
        return report_unknown_name(name, error);
    struct keyring_client client = entry->client;
    fp_status status = quotas_apply(&client.quotas, changes, error);
    if (status == FP_OK)
        status = key_file_write_client(keyring->directory, &client, error);
    if (status != FP_OK)
        return status;
    pthread_mutex_lock(&keyring->lock);
    entry->client.quotas = client.quotas;
    pthread_mutex_unlock(&keyring->lock);
    return FP_OK;
}

fp_status keyring_update(struct keyring *keyring, const char *name, const pb_quotas *changes,
                         fp_error *error)
{
    pthread_mutex_lock(&keyring->change_lock);
    fp_status status = update_client_locked(keyring, name, changes, error);
    pthread_mutex_unlock(&keyring->change_lock);
    return status;
}

static fp_status revoke_client_locked(struct keyring *keyring, const char *name,
                                      struct keyring_client *revoked, fp_error *error)
{
    struct keyring_entry *entry = find_by_name(keyring, name);
    if (!entry)
        return report_unknown_name(name, error);
    fp_status status = key_file_remove_client(keyring->directory, name, error);
    if (status == FP_OK) {
        *revoked = entry->client;
        remove_entry(keyring, entry);
    }
    return status;
}

fp_status keyring_revoke(struct keyring *keyring, const char *name, struct keyring_client *revoked,
                         fp_error *error)
{
    pthread_mutex_lock(&keyring->change_lock);
    fp_status status = revoke_client_locked(keyring, name, revoked, error);
    pthread_mutex_unlock(&keyring->change_lock);
    return status;
}
