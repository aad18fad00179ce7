#include "scheduler/task_key.h"

#include "base/container_of.h"
#include "scheduler/spec_difference.h"
#include "text/handle.h"

#include <endian.h>
#include <sodium.h>
#include <stdlib.h>
#include <utlist.h>
#include <xxhash.h>

constexpr size_t MAX_KEY_LENGTH = 256;
constexpr size_t MAX_REQUEST_ID_LENGTH = 64;

static fp_bytes write_key(uint8_t *destination, const char *scope, char separator, fp_bytes name)
{
    uint8_t *end = mempcpy(destination, scope, strlen(scope));
    *end++ = (uint8_t)separator;
    end = mempcpy(end, name.data, name.len);
    return (fp_bytes){destination, (size_t)(end - destination)};
}

fp_status task_key_new(const struct key_table *table, const struct principal *principal,
                       fp_bytes idempotency_key, fp_bytes request_id, struct task_key **result,
                       fp_error *error)
{
    *result = nullptr;
    if (idempotency_key.len > MAX_KEY_LENGTH)
        return fp_error_set(error, FP_ELIMIT, "a key of %zu bytes is over the limit of %zu",
                            idempotency_key.len, MAX_KEY_LENGTH);
    if (request_id.len > MAX_REQUEST_ID_LENGTH)
        return fp_error_set(error, FP_ELIMIT, "a request id of %zu bytes is over the limit of %zu",
                            request_id.len, MAX_REQUEST_ID_LENGTH);
    bool is_idempotency_key = idempotency_key.len > 0;
    fp_bytes name = is_idempotency_key ? idempotency_key : request_id;
    if (name.len == 0)
        return FP_OK;
    const char *scope = principal->role == PB_ROLE(ADMIN) ? "" : principal->name;
    struct task_key *key = *result =
        malloc(sizeof *key + 2 * (strlen(scope) + 1) + idempotency_key.len + request_id.len);
    if (!key)
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    *key = (struct task_key){.is_idempotency_key = is_idempotency_key};
    char separator = is_idempotency_key ? STORE_KEY_SEPARATOR : STORE_REQUEST_ID_SEPARATOR;
    key->length = write_key(key->bytes, scope, separator, name).len;
    key->entry.id = XXH3_64bits_withSeed(key->bytes, key->length - 1, table->hash_seed) << 8 |
                    key->bytes[key->length - 1];
    if (is_idempotency_key && request_id.len)
        key->request_key =
            write_key(key->bytes + key->length, scope, STORE_REQUEST_ID_SEPARATOR, request_id);
    return FP_OK;
}

/* Stores keep both kinds of digest, so neither may change. Every Submit has a request id, so its
 * digest is the cheaper one. */
void task_key_compute_digest(struct task_key *key, const char *pool, fp_bytes spec, fp_bytes input)
{
    assert(!event_lock_is_held());
    if (!key->is_idempotency_key) {
        uint64_t hash = XXH3_64bits(pool, strlen(pool));
        hash = XXH3_64bits_withSeed(spec.data, spec.len, hash);
        hash = htole64(XXH3_64bits_withSeed(input.data, input.len, hash));
        memcpy(key->digest, &hash, sizeof hash);
        key->digest_length = sizeof hash;
        return;
    }
    uint64_t spec_length = htole64(spec.len);
    crypto_generichash_state state;
    crypto_generichash_init(&state, nullptr, 0, TASK_KEY_DIGEST_SIZE);
    crypto_generichash_update(&state, (const uint8_t *)pool, strlen(pool) + 1);
    crypto_generichash_update(&state, (const uint8_t *)&spec_length, sizeof spec_length);
    crypto_generichash_update(&state, spec.data, spec.len);
    crypto_generichash_update(&state, input.data, input.len);
    crypto_generichash_final(&state, key->digest, TASK_KEY_DIGEST_SIZE);
    key->digest_length = TASK_KEY_DIGEST_SIZE;
}

static struct task_key *find_holder(struct key_table *table, const struct task_key *key)
{
    struct id_entry *entry = id_map_find(&table->holders, key->entry.id);
    return entry ? CONTAINER_OF(entry, struct task_key, entry) : nullptr;
}

bool key_table_add(struct key_table *table, struct task_key *key)
{
    struct task_key *holder = find_holder(table, key);
    if (!holder)
        id_map_add(&table->holders, &key->entry);
    DL_APPEND(holder, key);
    key->table = table;
    return holder == key;
}

static void remove_from_table(struct task_key *key)
{
    bool was_holder = !key->prev->next; /* only the head's predecessor, the tail, has no next */
    struct task_key *holder = was_holder ? key : find_holder(key->table, key);
    DL_DELETE(holder, key);
    if (!was_holder)
        return;
    id_map_remove(&key->table->holders, &key->entry);
    if (holder) {
        id_map_add(&key->table->holders, &holder->entry);
        holder->on_promoted(holder->arg);
    }
}

void task_key_free(struct task_key *key)
{
    if (!key)
        return;
    wait_queue_remove(&key->waiter);
    if (key->table)
        remove_from_table(key);
    free(key);
}

fp_status task_key_check_repeat(const struct task_key *key, const char *pool,
                                const struct task *task, const struct store_task *stored,
                                const char *store_id, fp_error *error)
{
    fp_bytes digest =
        stored->digest; /* empty for a request id whose task is deleted or predates digests */
    if (digest.len == 0 ||
        (digest.len == key->digest_length && memcmp(key->digest, digest.data, digest.len) == 0))
        return FP_OK;
    const char *field = "definition";
    if (strcmp(pool, stored->pool) != 0)
        field = "pool";
    else if (task && !(field = spec_find_difference(task_get_spec(task), stored->spec)))
        field = "input";
    const char *kind = key->is_idempotency_key ? "key" : "request id";
    char handle[HANDLE_TEXT_SIZE];
    return fp_error_set(error, FP_EEXISTS,
                        "the %s belongs to %s, a different task: its %s differs; repeat that task "
                        "exactly, or use another %s",
                        kind, handle_format(store_id, stored->id, handle), field, kind);
}
