#include "temp_directory.h"

#include "config/config.h"

#include <unistd.h>

/* Loads with these flags, after --config f.ini if `ini` is not nullptr. */
#define LOAD(ini, ...) load_config((ini), (const char *[]){__VA_ARGS__, nullptr})

#define config_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static struct config *config;

static int set_up(void **state)
{
    return temp_directory_create(state) || chdir(temp_directory) || clearenv() ||
           setenv("HOME", "/home/u", 1);
}

static int tear_down(void **state)
{
    config_free(config);
    config = nullptr;
    return chdir("/") || temp_directory_remove(state);
}

static fp_status load_config(const char *ini, const char *const *flags)
{
    char *argv[32] = {"farpoold", "--config", "f.ini"};
    int argc = ini ? 3 : 1;
    while (*flags)
        argv[argc++] = (char *)*flags++;
    argv[argc] = nullptr;
    if (ini)
        temp_file_write("f.ini", ini);
    config_free(config);
    config = nullptr;
    return config_load(argc, argv, &config, &last_error);
}

static void assert_strings_equal(char *const *actual, const char *const *expected)
{
    for (; *expected; actual++, expected++)
        assert_string_equal(*actual, *expected);
    assert_null(*actual);
}

static void every_setting_has_a_default(void **)
{
    assert_succeeds(LOAD(nullptr, nullptr));
    assert_int_equal(config->action, CONFIG_SERVE);
    assert_int_equal(config->listen_count, 1);
    assert_string_equal(config->listen[0].url, "ipc:///home/u/.local/state/farpool/farpool.sock");
    assert_string_equal(config->keys, "/home/u/.local/state/farpool/keys");
    assert_null(config->http);
    assert_int_equal(config->grace, 6 * FP_SECOND);
    assert_int_equal(config->retention, 7 * 86400 * FP_SECOND);
    assert_int_equal(config->max_store, 16ULL << 30);
    assert_int_equal(config->max_connections, 10000);
    assert_int_equal(config->pool_count, 1);
    assert_string_equal(config->pools[0].spec.name, "default");

    assert_succeeds(LOAD(nullptr, "--state-dir", "s"));
    assert_string_equal(config->keys, TEMP_PATH("s/keys"));
    assert_contains(config->listen[0].url, "/home/u/");
}

static void flags_override_variables_which_override_the_file(void **)
{
    setenv("FARPOOLD_GRACE", "2s", 1);
    setenv("FARPOOLD_MAX_CALLS", "2", 1);
    setenv("FARPOOLD_RETENTION", "", 1);
    setenv("FARPOOLD_LISTEN", "a:1, b:2", 1);
    const char *ini = "[server]\ngrace=1s\nmax-calls=1\nretention=1h\nlisten=z:9\nhttp=:80\n";
    assert_succeeds(LOAD(ini, "--grace=3s", "--http", "off"));
    assert_int_equal(config->grace, 3 * FP_SECOND);
    assert_int_equal(config->max_calls, 2);
    assert_int_equal(config->retention, 3600 * FP_SECOND);
    assert_null(config->http);
    assert_int_equal(config->listen_count, 2);
    assert_string_equal(config->listen[1].url, "tcp://b:2");

    assert_succeeds(LOAD(ini, "--listen", "c", "--listen", "ipc://a,b", "--listen", "d"));
    assert_int_equal(config->listen_count, 3);
    assert_string_equal(config->listen[1].host, TEMP_PATH("a,b"));
    assert_string_equal(config->http->url, "tcp://0.0.0.0:80");
}

static void a_later_source_overrides_threads_core_and_max(void **)
{
    assert_succeeds(LOAD("[pool default]\nthreads=4\n", "--max", "9", "--grow-first"));
    const pb_pool_spec *spec = &config->pools[0].spec;
    assert_true(!spec->threads_setting_case && spec->core == 4 && spec->max == 9);
    assert_true(spec->grow_first);
    assert_succeeds(LOAD("[server]\ncore=1\nmax=2\n", "--threads", "5"));
    spec = &config->pools[0].spec;
    assert_true(!spec->core_setting_case && !spec->max_setting_case && spec->threads == 5);
}

static void sections_define_pools_functions_and_plugins(void **)
{
    assert_succeeds(LOAD("[server]\nplugin = replaced.so\n"
                         "[pool io]\npreset = cached ; comment\nqueue = handoff\n"
                         "[pool bare]\n"
                         "[command Shout]\n"
                         "argv = tr 'a b' \"c \\\"$d\\n\" e\\ f '' \\; a#b # comment\n"
                         "env = A=1 2\nenv = B=\" # \"\nenv = \"C=3\"\nenv = D=\n"
                         "description = Fixes #4; loudly\nidempotent = yes\n"
                         "[worker w]\nargv = ./w.py\ncwd = ~/w\n"
                         "[plugin p]\npath = \"lib/p q.so\"\nisolated = on\n",
                         "--plugin", "/x.so"));
    assert_int_equal(config->pool_count, 3);
    assert_string_equal(config->pools[1].origin, "f.ini:3: [pool io]");
    assert_string_equal(config->pools[1].spec.preset, "cached");
    assert_string_equal(config->pools[2].spec.name, "bare");

    assert_int_equal(config->function_count, 2);
    const struct config_function *shout = &config->functions[0], *worker = &config->functions[1];
    assert_string_equal(shout->name, "Shout");
    assert_strings_equal(shout->argv,
                         (const char *[]){"tr", "a b", "c \"$d\\n", "e f", "", ";", "a#b", 0});
    assert_strings_equal(shout->env, (const char *[]){"A=1 2", "B= # ", "C=3", "D=", 0});
    assert_string_equal(shout->description, "Fixes #4; loudly");
    assert_string_equal(shout->cwd, temp_directory);
    assert_true(shout->idempotent && shout->kind == CONFIG_COMMAND);
    assert_true(!worker->idempotent && worker->kind == CONFIG_WORKER && !worker->env[0]);
    assert_string_equal(worker->cwd, "/home/u/w");

    assert_int_equal(config->plugin_count, 2);
    assert_string_equal(config->plugins[0].path, TEMP_PATH("lib/p q.so"));
    assert_true(config->plugins[0].isolated);
    assert_string_equal(config->plugins[1].path, "/x.so");
}

static void an_unambiguous_env_value_may_contain_assignments(void **)
{
    assert_succeeds(LOAD("[command c]\nargv = c\nenv = GODEBUG=a=1,b=2\nenv = A=\"1 B=2\"\n"
                         "env = 'C=1,D=2'\nenv = E=-Xmx1g -Dx=1 # F=2\n",
                         nullptr));
    assert_strings_equal(
        config->functions[0].env,
        (const char *[]){"GODEBUG=a=1,b=2", "A=1 B=2", "C=1,D=2", "E=-Xmx1g -Dx=1", nullptr});
}

static void functions_and_isolated_plugins_are_confined_by_default(void **)
{
    assert_int_equal(LOAD("[worker w]\nargv = w\n"
                          "[command c]\nargv = c\nsandbox = strict\nwritable = out\nwritable = "
                          "/b\nmemory = 1MiB\n"
                          "max_processes = 3\ntimeout = 2s\npool = io\n"
                          "[plugin a]\npath = a\nisolated = yes\n[plugin b]\npath = b\nsandbox = "
                          "off\nisolated = yes\n"
                          "[plugin c]\npath = c\ntimeout = 1s\n",
                          nullptr),
                     FP_OK);
    assert_int_equal(config->functions[0].policy.sandbox, SANDBOX_STANDARD);
    const struct function_policy *policy = &config->functions[1].policy;
    assert_int_equal(policy->sandbox, SANDBOX_STRICT);
    assert_int_equal(policy->writable_path_count, 2);
    assert_string_equal(policy->writable_paths[1], "/b");
    assert_int_equal(policy->memory_bytes, 1 << 20);
    assert_int_equal(policy->max_processes, 3);
    assert_int_equal(policy->timeout_ms, 2000);
    assert_string_equal(policy->pool, "io");
    assert_int_equal(config->plugins[0].policy.sandbox, SANDBOX_STANDARD);
    assert_int_equal(config->plugins[1].policy.sandbox, SANDBOX_OFF);
    assert_int_equal(config->plugins[2].policy.sandbox, SANDBOX_OFF);
}

static void paths_in_the_file_are_relative_to_its_directory(void **)
{
    assert_int_equal(mkdir("etc", 0700), 0);
    temp_file_write("etc/f.ini",
                    "[server]\nstate-dir = state\nlisten = ipc://s\npython = python3\n");
    setenv("FARPOOLD_CONFIG", "etc/f.ini", 1);
    assert_succeeds(LOAD(nullptr, "--keys", "k"));
    assert_string_equal(config->state_dir, TEMP_PATH("etc/state"));
    assert_string_equal(config->listen[0].host, TEMP_PATH("etc/s"));
    assert_string_equal(config->keys, TEMP_PATH("k"));
    assert_string_equal(config->pythons[0], "python3");
}

static void line_endings_case_and_whitespace_are_ignored(void **)
{
    static const char *const files[] = {
        "\xef\xbb\xbf[server]\r\nmax-calls = 5\r\n\r\n[command c]\r\nargv = a b\r\n",
        "[server]\rmax-calls = 5\r[command c]\rargv = a b",
        "# x\n[ SERVER ] ; x\n\tgrace: 1s\n\tMax_Calls=5  \n  [Command  c]\n  ARGV = a\tb \n\n",
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        assert_succeeds(LOAD(files[i], nullptr));
        assert_int_equal(config->max_calls, 5);
        assert_strings_equal(config->functions[0].argv, (const char *[]){"a", "b", nullptr});
    }
}

static void long_names_and_lines_are_not_truncated(void **)
{
    static char ini[70000];
#define LONG_FILE "[command %064d]\nargv = %0*d\n"
    snprintf(ini, sizeof ini, LONG_FILE, 7, 65536 - 7, 7);
    assert_succeeds(LOAD(ini, nullptr));
    assert_int_equal(strlen(config->functions[0].name), 64);
    assert_int_equal(strlen(config->functions[0].argv[0]), 65536 - 7);
    snprintf(ini, sizeof ini, LONG_FILE, 7, 65536 - 6, 7);
    assert_refused(LOAD(ini, nullptr), FP_EINVAL,
                   "f.ini:2: the line is longer than the limit of 64KiB");
}

static void an_error_in_the_file_names_its_line_and_key(void **)
{
    static const char *const cases[][2] = {
        {"grace = 1s", "f.ini:1: grace: expected a section header"},
        {"[server]\r\n\r\ngrace = 5\r\n", "f.ini:3: grace: '5' is not a duration"},
        {"[server]\ngarce = 5s", "f.ini:2: garce: unknown key"},
        {"[server]\ngrace\nmax-calls = x", "f.ini:2: expected KEY = VALUE"},
        {"[server]\ngrace = 1s\nGRACE = 2s", "f.ini:3: GRACE: already given on line 2"},
        {"[server]\ncore = 1\n[pool default]\ncore = 2", "f.ini:4: core: already given on line 2"},
        {"[server]\nmax-store = 1", "f.ini:2: max-store: '1' is too small"},
        {"[server]\nstate-dir =", "f.ini:2: state-dir: the path is empty"},
        {"[server x]", "f.ini:1: [server x]: [server] takes no name"},
        {"[server", "f.ini:1: the section header has no closing ]"},
        {"[server] grace = 1s", "f.ini:1: only a comment"},
        {"[]", "f.ini:1: []: unknown section"},
        {"[pools a]", "f.ini:1: [pools a]: unknown section"},
        {"[pool]", "f.ini:1: [pool]: expected [pool NAME]"},
        {"[pool a/b]", "f.ini:1: [pool a/b]: 'a/b' is not a valid pool name"},
        {"[pool a]\n[pool a]", "f.ini:2: [pool a]: already given on line 1"},
        {"[pool a]\ngrace = 1s", "f.ini:2: grace: 'grace' is not a pool setting"},
        {"[pool default]\ngrace = 1s", "f.ini:2: grace: 'grace' is not a pool setting"},
        {"[pool a]\nmax = 1\nmax = 2", "f.ini:3: max: already given on line 2"},
        {"[pool a]\nreject = \x1b[2J", "f.ini:2: reject: '\\x1b[2J' is not a rejection policy"},
        {"[command a]\nargv = a\n[worker a]", "f.ini:3: [worker a]: already given on line 1"},
        {"[command a]\n[server]", "f.ini:1: [command a]: argv is missing"},
        {"[worker a]\ncommand = a",
         "f.ini:2: command: 'command' is not a key of this section; choose argv"},
        {"[command a]\nargv =", "f.ini:2: argv: expected a program"},
        {"[command a]\nargv = \"tr a b\"", "f.ini:2: argv: the quotes make this one argument"},
        {"[command a]\nargv = a | b", "f.ini:2: argv: '|' is shell syntax"},
        {"[command a]\nargv = a $HOME", "f.ini:2: argv: '$' is shell syntax"},
        {"[command a]\nargv = a 'b", "f.ini:2: argv: a ' quote is not closed"},
        {"[command a]\nargv = a \\\n  b", "f.ini:2: argv: a value cannot continue"},
        {"[command a]\nenv = A", "f.ini:2: env: write env = NAME=value"},
        {"[command a]\nenv = A=1 B=2", "f.ini:2: env: 'B=2' could be a second variable"},
        {"[command a]\nenv = a=1, b=2", "f.ini:2: env: 'b=2' could be a second variable"},
        {"[command a]\nenv = A=\"1\",b=\"2\"",
         "f.ini:2: env: 'b=\"2\"' could be a second variable"},
        {"[command a]\nenv = \"A=1\" \"B=2\"", "f.ini:2: env: write env = NAME=value"},
        {"[command a]\nenv = A=1\nenv = A=2", "f.ini:3: env: already given on line 2"},
        {"[command a]\nsandbox = on", "f.ini:2: sandbox: 'on' is not a sandbox"},
        {"[command a]\nmemory = 0", "f.ini:2: memory: the limit is 0"},
        {"[command a]\nargv = a\nwritable = b", "f.ini:1: [command a]: writable requires sandbox"},
        {"[plugin a]\npath = a\nmemory = 1G", "f.ini:1: [plugin a]: memory requires isolated"},
        {"[command a]\nenv = A = 1", "f.ini:2: env: write env = NAME=value"},
        {"[command a]\ndescription = caf\xe9", "f.ini:2: description: this is not UTF-8"},
        {"[plugin a]\nisolated = yes", "f.ini:1: [plugin a]: path is missing"},
        {"[plugin a]\nisolated = 2", "f.ini:2: isolated: '2' is neither true nor false"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(LOAD(cases[i][0], nullptr), FP_EINVAL, cases[i][1]);
}

static void an_error_names_its_flag_or_variable(void **)
{
    assert_refused(LOAD(nullptr, "--nope"), FP_EINVAL, "unknown flag '--nope'");
    assert_refused(LOAD(nullptr, "--core", "1", "-x"), FP_EINVAL, "unknown flag '-x'");
    assert_refused(LOAD(nullptr, "--grace"), FP_EINVAL, "missing after '--grace'");
    assert_refused(LOAD(nullptr, "--state-dir", "--grace", "1s"), FP_EINVAL, "after '--state-dir'");
    assert_refused(LOAD(nullptr, "--grace", "1s", "--grace=2s"), FP_EINVAL,
                   "--grace is given twice, as '1s' and '2s'");
    assert_succeeds(LOAD(nullptr, "--grace", "1s", "--grace=1s"));
    assert_refused(LOAD(nullptr, "start"), FP_EINVAL, "unexpected argument 'start'");
    assert_refused(LOAD(nullptr, "--max", "-1"), FP_EINVAL, "--max: '-1' is not a whole number");
    assert_refused(LOAD(nullptr, "--max-payload", "1GiB"), FP_EINVAL, "the maximum is 512MiB");
    assert_refused(LOAD(nullptr, "--http", "localhost"), FP_EINVAL,
                   "--http: 'localhost' is not HOST");
    assert_refused(LOAD(nullptr, "--listen", "a", "--listen", "A:7477"), FP_EINVAL, "given twice");
    assert_refused(LOAD(nullptr, "--config", "none.ini"), FP_ENOTFOUND, "cannot read none.ini");
    setenv("FARPOOLD_LOG_LEVEL", "loud", 1);
    assert_refused(LOAD(nullptr, nullptr), FP_EINVAL,
                   "FARPOOLD_LOG_LEVEL: 'loud' is not a log level");
}

static void other_actions_ignore_invalid_settings(void **)
{
    assert_succeeds(LOAD("broken", "-h"));
    assert_int_equal(config->action, CONFIG_HELP);
    assert_succeeds(LOAD("broken", "--version"));
    assert_int_equal(config->action, CONFIG_VERSION);
    assert_succeeds(LOAD("broken", "--init-keys", "k"));
    assert_int_equal(config->action, CONFIG_INIT_KEYS);
    assert_string_equal(config->keys, TEMP_PATH("k"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        config_test(every_setting_has_a_default),
        config_test(flags_override_variables_which_override_the_file),
        config_test(a_later_source_overrides_threads_core_and_max),
        config_test(sections_define_pools_functions_and_plugins),
        config_test(an_unambiguous_env_value_may_contain_assignments),
        config_test(functions_and_isolated_plugins_are_confined_by_default),
        config_test(paths_in_the_file_are_relative_to_its_directory),
        config_test(line_endings_case_and_whitespace_are_ignored),
        config_test(long_names_and_lines_are_not_truncated),
        config_test(an_error_in_the_file_names_its_line_and_key),
        config_test(an_error_names_its_flag_or_variable),
        config_test(other_actions_ignore_invalid_settings),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
