/* The files in a keys directory. These block, and are thread-safe. An error never includes a file's
 * content. */
#ifndef FARPOOL_AUTH_KEY_FILE_H
#define FARPOOL_AUTH_KEY_FILE_H

#include "auth/quotas.h"
#include "text/name.h"
#include "transport/token.h"

#define KEYRING_ADMIN_TOKEN "admin.token"

/* The content of a NAME.pub file: the role and the key in hex, then the name and value of each
 * quota, all separated by white space. */
struct keyring_client {
    char name[NAME_SIZE];
    pb_role role;
    uint8_t public_key[KEY_SIZE];
    struct quotas quotas;
};

constexpr size_t KEY_FILE_MAX_SIZE = 2 * QUOTA_NAMES_SIZE + 1024;

/* Sets all of `client` but its name, and modifies `text`. Fails with FP_EINVAL. Does not block. */
[[nodiscard]] fp_status key_file_parse_client(char *text, struct keyring_client *client,
                                              fp_error *error);

/* Returns the length of `text`. Does not block. */
size_t key_file_format_client(const struct keyring_client *client, char text[KEY_FILE_MAX_SIZE]);

/* FP_ENOTFOUND if the directory has no server key. */
[[nodiscard]] fp_status key_file_read_server(const char *directory, struct keypair *keys,
                                             fp_error *error);

/* Calls `visit` for each client, until it fails. */
[[nodiscard]] fp_status key_file_read_clients(
    const char *directory,
    fp_status (*visit)(const struct keyring_client *client, void *arg, fp_error *error), void *arg,
    fp_error *error);

/* Creates the directory and its initial keys. FP_EEXISTS if it has a server key. */
[[nodiscard]] fp_status key_file_create_all(const char *directory, fp_error *error);

/* These two fail with FP_ESTATE if the directory is read-only. */
[[nodiscard]] fp_status key_file_write_client(const char *directory,
                                              const struct keyring_client *client, fp_error *error);
[[nodiscard]] fp_status key_file_remove_client(const char *directory, const char *name,
                                               fp_error *error);

#endif
