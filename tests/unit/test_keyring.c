#include "temp_directory.h"

#include "auth/keyring.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define E (&last_error)
constexpr uid_t NOBODY = 65534;

static struct keyring *open_keyring(void)
{
    struct keyring *keyring = nullptr;
    assert_succeeds(keyring_open(TEMP_PATH("keys"), &keyring, E));
    return keyring;
}

static fp_status add_token(struct keyring *keyring, const char *name, pb_role role, uint8_t seed)
{
    uint8_t key[KEY_SIZE] = {seed};
    pb_token_info token = PB(TOKEN_INFO__INIT);
    token.name = (char *)name;
    token.role = role;
    token.public_key = (ProtobufCBinaryData){sizeof key, key};
    return keyring_add(keyring, &token, E);
}

static pb_role get_role(struct keyring *keyring, uint8_t seed)
{
    struct keyring_client client;
    return keyring_find(keyring, (uint8_t[KEY_SIZE]){seed}, &client) ? client.role
                                                                     : PB_ROLE(UNSPECIFIED);
}

static void the_first_start_writes_a_private_admin_token(void **)
{
    keyring_close(open_keyring());
    assert_int_equal(temp_file_get_mode("keys"), 0700);
    assert_int_equal(temp_file_get_mode("keys/admin.token"), 0600);
    assert_int_equal(temp_file_get_mode("keys/server.key"), 0600);
    assert_refused(keyring_init(TEMP_PATH("keys"), E), FP_EEXISTS, "already contains keys");

    struct token token;
    char *text = temp_file_read("keys/admin.token");
    assert_succeeds(token_parse(text, &token, E));
    free(text);
    struct keyring *keyring = open_keyring();
    struct keyring_client client;
    assert_memory_equal(keyring_get_server_keys(keyring)->public, token.server, KEY_SIZE);
    assert_true(keyring_find(keyring, token.client.public, &client));
    assert_string_equal(client.name, "admin");
    assert_int_equal(client.role, PB_ROLE(ADMIN));
    keyring_close(keyring);
}

static void changes_persist_across_a_restart(void **)
{
    struct keyring *keyring = open_keyring();
    struct keyring_client revoked, *clients = nullptr;
    size_t count = 0;
    assert_succeeds(add_token(keyring, "zed", PB_ROLE(VIEWER), 1));
    assert_succeeds(add_token(keyring, "ci.pub", PB_ROLE(CALLER), 2));
    assert_succeeds(keyring_revoke(keyring, "admin", &revoked, E));
    assert_string_equal(revoked.name, "admin");
    assert_false(keyring_find(keyring, revoked.public_key, &revoked));
    keyring_close(keyring);

    keyring = open_keyring();
    assert_false(keyring_find(keyring, revoked.public_key, &revoked));
    assert_int_equal(get_role(keyring, 2), PB_ROLE(CALLER));
    assert_int_equal(keyring_list(keyring, &clients, &count), FP_OK);
    assert_int_equal(count, 2);
    assert_string_equal(clients[0].name, "ci.pub");
    assert_string_equal(clients[1].name, "zed");
    free(clients);
    keyring_close(keyring);
}

static void a_resent_token_is_accepted_and_a_conflict_is_refused(void **)
{
    struct keyring *keyring = open_keyring();
    struct keyring_client revoked;
    assert_succeeds(add_token(keyring, "a", PB_ROLE(VIEWER), 1));
    assert_succeeds(add_token(keyring, "a", PB_ROLE(VIEWER), 1));
    assert_refused(add_token(keyring, "a", PB_ROLE(ADMIN), 1), FP_EEXISTS,
                   "already a token named 'a'");
    assert_refused(add_token(keyring, "a", PB_ROLE(VIEWER), 2), FP_EEXISTS,
                   "already a token named 'a'");
    assert_refused(add_token(keyring, "b", PB_ROLE(VIEWER), 1), FP_EEXISTS, "same key");
    assert_refused(add_token(keyring, "../b", PB_ROLE(VIEWER), 3), FP_EINVAL, "token name");
    assert_refused(add_token(keyring, "b", (pb_role)9, 3), FP_EINVAL, "needs a role");
    assert_refused(keyring_revoke(keyring, "../a", &revoked, E), FP_ENOTFOUND, "no token named");
    assert_int_equal(get_role(keyring, 1), PB_ROLE(VIEWER));
    keyring_close(keyring);
}

static void a_mounted_secret_is_read_but_cannot_be_changed(void **)
{
    static const char *const files[] = {"server.key", "admin.pub"};
    assert_succeeds(keyring_init(TEMP_PATH("keys/..data"), E));
    for (size_t i = 0; i < 2; i++) {
        char target[64], link[64];
        snprintf(target, sizeof target, "..data/%s", files[i]);
        snprintf(link, sizeof link, "keys/%s", files[i]);
        assert_int_equal(symlink(target, TEMP_PATH(link)), 0);
    }
    struct keyring *keyring = open_keyring();
    assert_int_equal(chmod(TEMP_PATH("keys"), 0555) | chmod(temp_directory, 0755), 0);
    bool is_root = geteuid() == 0; /* root bypasses file modes */
    assert_true(!is_root || seteuid(NOBODY) == 0);
    struct keyring_client revoked;
    fp_status revoke_status = keyring_revoke(keyring, "admin", &revoked, nullptr);
    fp_status add_status = add_token(keyring, "a", PB_ROLE(VIEWER), 1);
    assert_true(!is_root || seteuid(0) == 0);
    assert_int_equal(chmod(TEMP_PATH("keys"), 0700), 0);

    assert_int_equal(revoke_status, FP_ESTATE);
    assert_refused(add_status, FP_ESTATE, "read-only");
    assert_int_equal(get_role(keyring, 1), PB_ROLE(UNSPECIFIED));
    keyring_close(keyring);
}

static void edited_files_are_parsed_or_reported_and_never_replaced(void **)
{
    assert_succeeds(keyring_init(TEMP_PATH("keys"), E));
    temp_file_write(
        "keys/a.pub",
        "\xef\xbb\xbf"
        "Caller\t0A00000000000000000000000000000000000000000000000000000000000000\r\n\r\n");
    struct keyring *keyring = open_keyring();
    assert_int_equal(get_role(keyring, 10), PB_ROLE(CALLER));
    keyring_close(keyring);

    temp_file_write("keys/a.pub", "caller 0a00\n");
    assert_refused(keyring_open(TEMP_PATH("keys"), &keyring, E), FP_EINVAL, "keys/a.pub");
    temp_file_write("keys/server.key", "secret words\n");
    assert_refused(keyring_open(TEMP_PATH("keys"), &keyring, E), FP_EINVAL, "keys/server.key");
    assert_null(strstr(last_error.message, "secret words"));
    assert_int_equal(temp_file_get_size("keys/server.key"), strlen("secret words\n"));
}

static void *open_in_thread(void *directory)
{
    struct keyring *keyring = nullptr;
    return keyring_open(directory, &keyring, nullptr) == FP_OK ? keyring : nullptr;
}

static void concurrent_first_starts_get_the_same_key(void **)
{
    pthread_t other;
    void *other_keyring = nullptr;
    char *directory = TEMP_PATH("keys");
    assert_int_equal(pthread_create(&other, nullptr, open_in_thread, directory), 0);
    struct keyring *keyring = open_keyring();
    pthread_join(other, &other_keyring);
    assert_non_null(other_keyring);
    assert_memory_equal(keyring_get_server_keys(keyring), keyring_get_server_keys(other_keyring),
                        sizeof(struct keypair));
    keyring_close(keyring);
    keyring_close(other_keyring);
}

static atomic_bool changes_done;

static void *look_up_until_done(void *keyring)
{
    while (!changes_done) {
        if (get_role(keyring, 1) != PB_ROLE(CALLER))
            return nullptr;
    }
    return keyring;
}

static void lookups_succeed_while_tokens_change(void **)
{
    struct keyring *keyring = open_keyring();
    struct keyring_client revoked;
    pthread_t reader;
    void *always_found = nullptr;
    assert_succeeds(add_token(keyring, "permanent", PB_ROLE(CALLER), 1));
    assert_int_equal(pthread_create(&reader, nullptr, look_up_until_done, keyring), 0);
    for (uint8_t seed = 2; seed < 20; seed++) {
        assert_succeeds(add_token(keyring, "temporary", PB_ROLE(VIEWER), seed));
        assert_succeeds(keyring_revoke(keyring, "temporary", &revoked, E));
    }
    changes_done = true;
    pthread_join(reader, &always_found);
    assert_non_null(always_found);
    keyring_close(keyring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        temp_directory_test(the_first_start_writes_a_private_admin_token),
        temp_directory_test(changes_persist_across_a_restart),
        temp_directory_test(a_resent_token_is_accepted_and_a_conflict_is_refused),
        temp_directory_test(a_mounted_secret_is_read_but_cannot_be_changed),
        temp_directory_test(edited_files_are_parsed_or_reported_and_never_replaced),
        temp_directory_test(concurrent_first_starts_get_the_same_key),
        temp_directory_test(lookups_succeed_while_tokens_change),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
