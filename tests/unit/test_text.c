#include "temp_directory.h"

#include "base/array.h"
#include "protocol/enum_names.h"
#include "protocol/pool_spec.h"
#include "text/address.h"
#include "text/escape.h"
#include "text/handle.h"
#include "text/name.h"
#include "text/quantity.h"

#include <unistd.h>

#define FOR_EACH(item, array)                                                                      \
    for (typeof (&*(array))(item) = (array); (item) < (array) + ARRAY_LENGTH(array); (item)++)
#define E (&last_error)

static void durations_are_parsed_with_units(void **)
{
    static const struct {
        const char *text;
        fp_nanos value;
    } cases[] = {
        {"0", 0},
        {"250ms", 250 * FP_MILLISECOND},
        {"1.5s", 1500 * FP_MILLISECOND},
        {".5S", 500 * FP_MILLISECOND},
        {" 5 m\r\n", 300 * FP_SECOND},
        {"2h30m", 9000 * FP_SECOND},
        {"1d", 86400 * FP_SECOND},
        {"7MS", 7 * FP_MILLISECOND},
        {"0.0000000000000000000000001s", 1},
        {"36500d", DURATION_MAX},
    };
    FOR_EACH (item, cases) {
        fp_nanos value = -1;
        assert_succeeds(duration_parse(item->text, &value, E));
        assert_int_equal(value, item->value);
    }
    uint64_t ms = 0;
    assert_succeeds(duration_parse_ms("1us", &ms, E));
    assert_int_equal(ms, 1);
}

static void an_invalid_duration_reports_the_expected_format(void **)
{
    static const char *const invalid[] = {"",     "5",    "s",  "-1s", "1x",
                                          "1,5s", "1e3s", ".s", "1s5", "1..s"};
    fp_nanos value;
    FOR_EACH (text, invalid)
        assert_refused(duration_parse(*text, &value, E), FP_EINVAL, "such as 250ms");
    assert_refused(duration_parse("5M", &value, E), FP_EINVAL, "minutes or months");
    assert_refused(duration_parse("36500d1ns", &value, E), FP_EINVAL, "too long");
    assert_refused(duration_parse("340282366920938463463374607431768211457s", &value, E), FP_EINVAL,
                   "too long");
}

static void sizes_distinguish_binary_from_decimal_units(void **)
{
    static const struct {
        const char *text;
        uint64_t value;
    } cases[] = {{"4096", 4096},       {"1k", 1024},          {"1kB", 1000},
                 {"16 mib", 16 << 20}, {"1.5Gi", 3ULL << 29}, {"2TB", 2000000000000}};
    uint64_t value = 0;
    FOR_EACH (item, cases) {
        assert_succeeds(size_parse(item->text, &value, E));
        assert_int_equal(value, item->value);
    }
    assert_refused(size_parse("-1", &value, E), FP_EINVAL, "not a size");
    assert_refused(size_parse("1MiB2", &value, E), FP_EINVAL, "not a size");
    assert_refused(size_parse("9223372036854775808", &value, E), FP_EINVAL, "too large");
}

static void exact_formats_round_trip(void **)
{
    unsigned seed = 1;
    for (int i = 0; i < 20000; i++) {
        char text[QUANTITY_TEXT_SIZE];
        uint64_t size = (uint64_t)rand_r(&seed) << rand_r(&seed) % 32, parsed_size = 1;
        assert_succeeds(size_parse(size_format(size, text), &parsed_size, E));
        assert_int_equal(parsed_size, size);
        fp_nanos duration = rand_r(&seed) * (i % 2 ? FP_SECOND : 1), parsed_duration = -1;
        assert_succeeds(duration_parse(duration_format(duration, text), &parsed_duration, E));
        assert_int_equal(parsed_duration, duration);
    }
}

static void short_forms_keep_about_three_digits(void **)
{
    char text[QUANTITY_TEXT_SIZE];
    assert_string_equal(duration_format_short(41700, text), "41us");
    assert_string_equal(duration_format_short(1250000, text), "1.25ms");
    assert_string_equal(duration_format_short(12500 * FP_MILLISECOND, text), "12.5s");
    assert_string_equal(duration_format_short(187 * FP_SECOND, text), "3m07s");
    assert_string_equal(duration_format_short(76 * 3600 * FP_SECOND, text), "3d04h");
    assert_string_equal(duration_format_short(-5, text), "0s");
    assert_string_equal(count_format_short(950, text), "950");
    assert_string_equal(count_format_short(12345, text), "12.3k");
    assert_string_equal(count_format_short(999999, text), "1.00M");
}

static void integers_and_booleans_reject_invalid_text(void **)
{
    static const char *const invalid[] = {
        "", "11", "-6", "1x", "0x1", "1 2", "99999999999999999999"};
    int64_t count = 0;
    assert_succeeds(integer_parse(" -5\r\n", -5, 10, &count, E));
    assert_int_equal(count, -5);
    FOR_EACH (text, invalid)
        assert_refused(integer_parse(*text, -5, 10, &count, E), FP_EINVAL, "from -5 to 10");
    bool value = false;
    assert_succeeds(boolean_parse("YES", &value, E));
    assert_true(value);
    assert_succeeds(boolean_parse("off", &value, E));
    assert_false(value);
    assert_refused(boolean_parse("maybe", &value, E), FP_EINVAL, "neither true nor false");
}

static void a_handle_is_an_id_a_dash_and_a_number(void **)
{
    static const char *const invalid[] = {"",
                                          "abc",
                                          "abc-",
                                          "-1",
                                          "abc-0",
                                          "a-01",
                                          "a-1x",
                                          "a-1-2",
                                          "a b-1",
                                          "a-9223372036854775808",
                                          "a--1",
                                          "a-1 a-2",
                                          "abcdefghijklmnopq-1"};
    struct handle handle;
    char text[HANDLE_TEXT_SIZE];
    assert_succeeds(handle_parse("\xef\xbb\xbfK3F9a2-1042\r\n", &handle, E));
    assert_string_equal(handle_format(handle.store_id, handle.task_id, text), "k3f9a2-1042");
    assert_succeeds(handle_parse(handle_format("abcdefghijklmnop", INT64_MAX, text), &handle, E));
    assert_int_equal(handle.task_id, INT64_MAX);
    FOR_EACH (item, invalid)
        assert_refused(handle_parse(*item, &handle, E), FP_EINVAL, "not a handle");
}

static void a_name_is_safe_as_a_file_name(void **)
{
    static const char *const invalid[] = {"", ".", "..", "-x", "a/b", "a b", "a\"", "caf\xc3\xa9"};
    FOR_EACH (name, invalid)
        assert_refused(name_validate("pool", *name, E), FP_EINVAL, "valid pool name");
    char name[NAME_SIZE + 1] = "";
    memset(name, 'x', NAME_SIZE - 1);
    assert_true(name_is_valid(name));
    name[NAME_SIZE - 1] = 'x';
    assert_false(name_is_valid(name));
    assert_true(name_is_valid("_My.pool-2"));
}

static void addresses_become_canonical(void **)
{
    static const char *const cases[][2] = {
        {"Example.COM", "tcp://example.com:7477"},
        {" TCP://host:80/\n", "tcp://host:80"},
        {":9", "tcp://0.0.0.0:9"},
        {"tcp://*:0", "tcp://0.0.0.0:0"},
        {"::1", "tcp://[::1]:7477"},
        {"[0:0::1]:81", "tcp://[::1]:81"},
        {"tcp://[::]", "tcp://[::]:7477"},
        {"/run/a b.sock", "ipc:///run/a b.sock"},
        {"ipc://x.sock", "ipc:///tmp/x.sock"},
        {"./x.sock", "ipc:///tmp/x.sock"},
    };
    assert_int_equal(chdir("/tmp"), 0);
    FOR_EACH (item, cases) {
        struct address address;
        assert_succeeds(address_parse((*item)[0], &address, E));
        assert_string_equal(address.url, (*item)[1]);
        assert_int_equal(address.local, address.url[0] == 'i');
    }
}

static void an_invalid_address_reports_the_reason(void **)
{
    static const char *const cases[][2] = {
        {"", "HOST:PORT"},
        {"http://a", "only tcp:// and ipc://"},
        {"a:", "port"},
        {"a:65536", "port"},
        {"a:+1", "port"},
        {"7477", "give a host"},
        {"[::1", "[IPV6]:PORT"},
        {"a:1:2", "[IPV6]:PORT"},
        {"ipc://", "needs the path"},
        {"a b", "HOST:PORT"},
    };
    struct address address;
    FOR_EACH (item, cases)
        assert_refused(address_parse((*item)[0], &address, E), FP_EINVAL, (*item)[1]);
    char path[109] = "/";
    memset(path + 1, 'x', 106);
    assert_succeeds(address_parse(path, &address, E));
    path[107] = 'x';
    assert_refused(address_parse(path, &address, E), FP_EINVAL, "at most 107");
}

static void default_paths_follow_the_xdg_variables(void **)
{
    struct address address;
    setenv("HOME", "/home/u", 1);
    setenv("XDG_RUNTIME_DIR", "relative", 1);
    unsetenv("XDG_STATE_HOME");
    assert_succeeds(address_get_default(&address, E));
    assert_string_equal(address.url, "ipc:///home/u/.local/state/farpool/farpool.sock");
    setenv("XDG_STATE_HOME", "/state/", 1);
    assert_succeeds(address_get_default(&address, E));
    assert_string_equal(address.host, "/state/farpool/farpool.sock");
    setenv("XDG_RUNTIME_DIR", "/run/u", 1);
    assert_succeeds(address_get_default(&address, E));
    assert_string_equal(address.host, "/run/u/farpool.sock");
}

static void pool_settings_record_which_fields_were_set(void **)
{
    pb_pool_spec spec = PB(POOL_SPEC__INIT);
    assert_succeeds(pool_spec_set(&spec, "core", "0", E));
    assert_succeeds(pool_spec_set(&spec, "KEEP_ALIVE", "2s", E));
    assert_succeeds(pool_spec_set(&spec, "queue", "Unbounded", E));
    assert_succeeds(pool_spec_set(&spec, "reject", "CALLER_RUNS", E));
    assert_succeeds(pool_spec_set(&spec, "grow-first", nullptr, E));
    assert_refused(pool_spec_set(&spec, "max", "0", E), FP_EINVAL, "from 1");
    assert_refused(pool_spec_set(&spec, "queue", "-1", E), FP_EINVAL, "handoff or unbounded");
    assert_refused(pool_spec_set(&spec, "reject", "drop", E), FP_EINVAL, "discard-oldest or block");
    assert_refused(pool_spec_set(&spec, "size", "1", E), FP_ENOTFOUND, "threads, core");
    assert_true(spec.core_setting_case && spec.core == 0);
    assert_false(spec.max_setting_case);
    assert_int_equal(spec.keep_alive_ms, 2000);
    assert_int_equal(spec.queue, POOL_SPEC_UNBOUNDED);
    assert_string_equal(spec.reject, "caller-runs");
    assert_true(spec.grow_first_setting_case && spec.grow_first);
}

static void every_value_in_the_protocol_has_a_name_that_round_trips(void **)
{
    for (unsigned value = 1; value < pb(state__descriptor).n_values; value++) {
        pb_state parsed = 0;
        assert_succeeds(state_parse(state_get_name(value), &parsed, E));
        assert_int_equal(parsed, value);
    }
    for (unsigned value = 1; value < pb(reason__descriptor).n_values; value++) {
        pb_reason parsed = 0;
        assert_succeeds(reason_parse(reason_get_name(value), &parsed, E));
        assert_int_equal(parsed, value);
    }
    pb_role role = 0;
    for (unsigned value = 1; value < pb(role__descriptor).n_values; value++) {
        assert_succeeds(role_parse(role_get_name(value), &role, E));
        assert_int_equal(role, value);
    }
    assert_string_equal(state_get_name((pb_state)-1), "unknown");
    assert_refused(role_parse("root", &role, E), FP_EINVAL, "choose viewer, caller or admin");
}

static void escaping_removes_terminal_control_characters(void **)
{
    char text[64];
    assert_string_equal(ESCAPED("caf\xc3\xa9 \\ \xf0\x9f\x98\x80"),
                        "caf\xc3\xa9 \\ \xf0\x9f\x98\x80");
    assert_string_equal(ESCAPED("a\n\x1b[2J\x7f\xff\xc2\x9b\xe2\x80\xa8"),
                        "a\\n\\x1b[2J\\x7f\\xff\\u009b\\u2028");
    assert_string_equal(escape_bytes("a\0b", 3, text, sizeof text), "a\\x00b");
    assert_string_equal(escape_string("abcdefg", text, 8), "abcdefg");
    assert_string_equal(escape_string("abc\xc3\xa9xyz", text, 8), "abc...");

    unsigned seed = 2;
    for (int round = 0; round < 20000; round++) {
        uint8_t bytes[12];
        FOR_EACH (byte, bytes)
            *byte = (uint8_t)rand_r(&seed);
        size_t size = 4 + (size_t)round % 50;
        size_t len = strlen(escape_bytes(bytes, sizeof bytes, text, size));
        assert_true(len < size && utf8_is_valid(text, len));
        assert_string_equal(ESCAPED(text), text);
    }
}

static void only_well_formed_utf8_is_valid(void **)
{
    static const char *const invalid[] = {"\x80",        "\xc0\xaf",     "\xe0\x9f\xbf",
                                          "\xc3",        "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                          "\xe2\x28\xa1"};
    FOR_EACH (text, invalid)
        assert_false(utf8_is_valid(*text, strlen(*text)));
    assert_true(utf8_is_valid("\0\xc2\x80\xed\x9f\xbf\xf4\x8f\xbf\xbf", 10));
}

static void files_are_private_and_read_up_to_a_limit(void **)
{
    static const char data[10000];
    char *text = nullptr;
    size_t len = 0;
    assert_succeeds(file_create_directories(TEMP_PATH("a//b/"), E));
    assert_succeeds(file_replace(TEMP_PATH("a/b/f"), data, sizeof data, E));
    assert_int_equal(temp_file_get_mode("a/b"), 0700);
    assert_int_equal(temp_file_get_mode("a/b/f"), 0600);
    assert_succeeds(file_read(TEMP_PATH("a/b/f"), sizeof data, &text, &len, E));
    assert_int_equal(len, sizeof data);
    free(text);
    assert_refused(file_read(TEMP_PATH("a/b/f"), 9999, &text, &len, E), FP_ELIMIT, "9999B");
    assert_refused(file_read(TEMP_PATH("none"), 1, &text, &len, E), FP_ENOTFOUND, "/none: No such");
    assert_refused(file_read(TEMP_PATH("a"), 1, &text, &len, E), FP_EIO, "Is a directory");
    assert_refused(file_create_directories(TEMP_PATH("a/b/f/c"), E), FP_EIO, "Not a directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_parsed_with_units),
        cmocka_unit_test(an_invalid_duration_reports_the_expected_format),
        cmocka_unit_test(sizes_distinguish_binary_from_decimal_units),
        cmocka_unit_test(exact_formats_round_trip),
        cmocka_unit_test(short_forms_keep_about_three_digits),
        cmocka_unit_test(integers_and_booleans_reject_invalid_text),
        cmocka_unit_test(a_handle_is_an_id_a_dash_and_a_number),
        cmocka_unit_test(a_name_is_safe_as_a_file_name),
        cmocka_unit_test(addresses_become_canonical),
        cmocka_unit_test(an_invalid_address_reports_the_reason),
        cmocka_unit_test(default_paths_follow_the_xdg_variables),
        cmocka_unit_test(pool_settings_record_which_fields_were_set),
        cmocka_unit_test(every_value_in_the_protocol_has_a_name_that_round_trips),
        cmocka_unit_test(escaping_removes_terminal_control_characters),
        cmocka_unit_test(only_well_formed_utf8_is_valid),
        temp_directory_test(files_are_private_and_read_up_to_a_limit),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
