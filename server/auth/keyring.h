/* The server's own key and the authorized clients, as flat files in one directory:
 *
 *     server.key    the server's private key
 *     NAME.pub      a client's role, public key and quotas
 *     admin.token   the initial token; written once and never read here
 *
 * The directory may be read-only, as a mounted secret is. It is read once, when opened. All but
 * open and close are thread-safe, and a lookup never waits for the disk. */
#ifndef FARPOOL_AUTH_KEYRING_H
#define FARPOOL_AUTH_KEYRING_H

#include "auth/key_file.h"

struct keyring;

/* Creates the directory, a server key and an admin token. FP_EEXISTS if it already has a server
 * key. */
[[nodiscard]] fp_status keyring_init(const char *directory, fp_error *error);

/* Reads the directory, after a keyring_init (which it logs) if there is no server key. */
[[nodiscard]] fp_status keyring_open(const char *directory, struct keyring **keyring,
                                     fp_error *error);

/* Accepts nullptr. */
void keyring_close(struct keyring *keyring);

/* Valid until the keyring is closed. */
const struct keypair *keyring_get_server_keys(const struct keyring *keyring);

/* Copies out the client that has this key, if there is one. */
bool keyring_find(struct keyring *keyring, const uint8_t public_key[KEY_SIZE],
                  struct keyring_client *client);

/* The same, by name. */
bool keyring_find_by_name(struct keyring *keyring, const char *name, struct keyring_client *client);

/* Copies out all clients, sorted by name. The caller frees `*clients`. Fails only with FP_ENOMEM.
 */
[[nodiscard]] fp_status keyring_list(struct keyring *keyring, struct keyring_client **clients,
                                     size_t *count);

/* Checks a request's fields (FP_EINVAL) and authorizes the client; blocks for a sync. Repeating a
 * call succeeds, but a name or key that belongs to another client is FP_EEXISTS. A read-only
 * directory is FP_ESTATE. */
[[nodiscard]] fp_status keyring_add(struct keyring *keyring, const pb_token_info *token,
                                    fp_error *error);

/* Changes the quotas that are present in `changes`; blocks for a sync. An unknown name is
 * FP_ENOTFOUND, an invalid quota FP_EINVAL, and a read-only directory FP_ESTATE. */
[[nodiscard]] fp_status keyring_update(struct keyring *keyring, const char *name,
                                       const pb_quotas *changes, fp_error *error);

/* Removes a client and copies it out, so that its connections can be closed; blocks for a sync.
 * An unknown name is FP_ENOTFOUND, and a read-only directory FP_ESTATE. */
[[nodiscard]] fp_status keyring_revoke(struct keyring *keyring, const char *name,
                                       struct keyring_client *revoked, fp_error *error);

#endif
