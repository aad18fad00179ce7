/* Parsing, changing and storing a token's quotas. */
#include "temp_directory.h"

#include "auth/keyring.h"
#include "base/array.h"

#define KEY_HEX "0101010101010101010101010101010101010101010101010101010101010101"

static fp_status set_quota(struct quotas *quotas, const char *name, const char *value)
{
    pb_quotas spec = PB(QUOTAS__INIT);
    fp_status status = quota_spec_set(&spec, name, value, &last_error);
    return status == FP_OK ? quotas_apply(quotas, &spec, &last_error) : status;
}

static fp_status parse_key_file(const char *content, struct keyring_client *client)
{
    char text[KEY_FILE_MAX_SIZE];
    snprintf(text, sizeof text, "%s", content);
    return key_file_parse_client(text, client, &last_error);
}

static void test_each_quota_is_set_stored_and_removed(void **)
{
    static const char *const cases[][3] = {
        {"pools", "a,b", "*"},
        {"functions", "f", "*"},
        {"max-running", "1", "unlimited"},
        {"max-queued", "0", "unlimited"},
        {"max-store", "1.5KiB", "unlimited"},
        {"max-priority", "-3", "unlimited"},
        {"expires", "1h", "never"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct keyring_client client = {.role = PB_ROLE(CALLER), .quotas = QUOTAS_UNLIMITED},
                              parsed;
        assert_succeeds(set_quota(&client.quotas, cases[i][0], cases[i][1]));
        assert_false(quotas_are_equal(&client.quotas, &QUOTAS_UNLIMITED));
        char text[KEY_FILE_MAX_SIZE];
        key_file_format_client(&client, text);
        assert_succeeds(parse_key_file(text, &parsed));
        assert_true(quotas_are_equal(&client.quotas, &parsed.quotas));
        assert_succeeds(set_quota(&client.quotas, cases[i][0], cases[i][2]));
        assert_true(quotas_are_equal(&client.quotas, &QUOTAS_UNLIMITED));
    }
}

static void test_invalid_values_are_refused(void **)
{
    static const char *const cases[][2] = {
        {"pools", ""},        {"pools", "a,,b"},    {"functions", "a b"},
        {"functions", "a,*"}, {"max-running", "0"}, {"max-queued", "-1"},
        {"max-store", "big"}, {"expires", "1"},     {"max-priority", "2147483648"},
    };
    struct quotas quotas = QUOTAS_UNLIMITED;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_int_equal(set_quota(&quotas, cases[i][0], cases[i][1]), FP_EINVAL);
    assert_int_equal(set_quota(&quotas, "max-threads", "1"), FP_ENOTFOUND);
}

static void test_names_match_whole(void **)
{
    assert_true(quotas_allow_name("", "any"));
    assert_true(quotas_allow_name("ab,cd", "ab"));
    assert_true(quotas_allow_name("ab,cd", "cd"));
    assert_false(quotas_allow_name("ab,cd", "a"));
    assert_false(quotas_allow_name("ab,cd", "cde"));
    assert_false(quotas_allow_name("ab,cd", "ab,cd"));
}

static void test_key_file_without_quotas_is_unlimited_and_unchanged(void **)
{
    struct keyring_client client;
    assert_succeeds(parse_key_file(" caller\r\n" KEY_HEX "\r\n", &client));
    assert_true(quotas_are_equal(&client.quotas, &QUOTAS_UNLIMITED));
    char text[KEY_FILE_MAX_SIZE];
    key_file_format_client(&client, text);
    assert_string_equal(text, "caller " KEY_HEX "\n");
}

static void test_key_file_with_an_invalid_quota_is_refused(void **)
{
    struct keyring_client client;
    assert_int_equal(parse_key_file("caller " KEY_HEX "\nmax-running", &client), FP_EINVAL);
    assert_int_equal(parse_key_file("caller " KEY_HEX "\nmax-threads 1", &client), FP_EINVAL);
    assert_int_equal(parse_key_file("caller " KEY_HEX "\nexpires 1h", &client), FP_EINVAL);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_quota_is_set_stored_and_removed),
        cmocka_unit_test(test_invalid_values_are_refused),
        cmocka_unit_test(test_names_match_whole),
        cmocka_unit_test(test_key_file_without_quotas_is_unlimited_and_unchanged),
        cmocka_unit_test(test_key_file_with_an_invalid_quota_is_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
