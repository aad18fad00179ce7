/* The indexes split a non-empty store_task.key into a prefix and its last byte. A client's request
 * ids end in a counter, so 256 consecutive ids share a prefix. */
#ifndef FARPOOL_STORAGE_SQLITE_KEY_H
#define FARPOOL_STORAGE_SQLITE_KEY_H

#include "storage/task_store.h"

#include <assert.h>
#include <string.h>

static inline fp_bytes key_get_prefix(fp_bytes key)
{
    assert(key.len > 0);
    return (fp_bytes){key.data, key.len - 1};
}

static inline uint8_t key_get_last_byte(fp_bytes key)
{
    assert(key.len > 0);
    return ((const uint8_t *)key.data)[key.len - 1];
}

static inline bool key_has_prefix(fp_bytes key, fp_bytes prefix)
{
    return key.len == prefix.len + 1 &&
           (prefix.len == 0 || memcmp(key.data, prefix.data, prefix.len) == 0);
}

static inline bool key_equals(fp_bytes key, fp_bytes other)
{
    return key.len == other.len && memcmp(key.data, other.data, key.len) == 0;
}

/* A scope contains neither separator, so the first one found determines the kind of key. */
static inline bool key_is_request_id(fp_bytes key)
{
    const char *text = key.data;
    for (size_t i = 0; i < key.len && text[i] != STORE_KEY_SEPARATOR; i++) {
        if (text[i] == STORE_REQUEST_ID_SEPARATOR)
            return true;
    }
    return false;
}

#endif
