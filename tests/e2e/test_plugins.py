"""Plugins, loaded in the server process or isolated in a worker process."""
import signal
import subprocess

import pytest

from harness import BUILD, TIMEOUT, wait_until

TEST_PLUGIN = BUILD / "test-plugins" / "test_plugin.so"


def make_plugin_section(path, isolated):
    return f"[plugin {path.stem}]\npath = {path}\nisolated = {isolated}\n"


@pytest.fixture(params=[False, True], ids=["loaded", "isolated"])
def isolated(request):
    return request.param


@pytest.fixture
def server(make_server, isolated):
    return make_server("--threads", 1, "--max-output", "1MiB",
                       config=make_plugin_section(TEST_PLUGIN, isolated))


def submit_and_wait_for_progress(cli, progress, *task):
    handle = cli("submit", *task)
    wait_until(lambda: cli.get_status(handle).get("progress") == progress, "progress")
    return handle


def test_example_counts_primes(make_server):
    cli = make_server("--plugin", BUILD / "examples" / "plugin_primes.so").cli
    assert cli("call", "primes", 100000) == "9592"
    assert "integer" in cli.expect_failure("call", "primes", "-", input=b"-5", code=1)
    cli.expect_failure("call", "--timeout", "50ms", "primes", 10**14, code=124)


def test_functions_are_listed_and_return_results_logs_and_errors(cli):
    listed = {function["name"]: function for function in cli.run_json("functions")}
    assert list(listed) == sorted(listed)
    assert [listed["echo_and_log"][key] for key in ("kind", "description", "idempotent")] == [
        "plugin", "Echoes and logs", True]
    assert not listed["return_error"]["idempotent"]
    process = cli.run("call", "echo_and_log", "-", input=b"a\0\xff")
    assert (process.stdout, process.stderr) == (b"a\0\xff", b"got 3 bytes\n")
    assert "cannot take %s \\x1b" in cli.expect_failure("call", "return_error", "%s \x1b", code=1)
    assert "'return_error' failed: not found" in cli.expect_failure("call", "return_error", code=1)


def test_cancel_stops_a_function_that_reported_progress(cli):
    handle = submit_and_wait_for_progress(cli, 0.25, "wait_for_cancel")
    cli("cancel", handle)
    cli.expect_failure("await", handle, code=130)


def test_thread_state_persists_until_the_thread_exits(server):
    assert [server.cli("call", "increment_counter") for _ in range(3)] == ["1", "2", "3"]
    server.stop()
    assert (server.directory / "counter-freed").read_text() == "3"


def test_subtasks_may_write_from_any_thread(cli):
    cli("pool", "create", "split", "--preset", "forkjoin", "--threads", 3)
    assert cli("call", "--pool", "split", "fork_tree", "x" * 14) == "*" * 2**14


def test_result_above_max_output_fails_regardless_of_the_return_value(cli):
    assert "limit of 1MiB" in cli.expect_failure("await",
                                                 cli("submit", "write_until_error", "x" * 1000),
                                                 code=1)


def test_function_that_ignores_its_token_is_cancelling_until_it_returns(make_server, latch):
    cli = make_server("--plugin", TEST_PLUGIN).cli
    handle = submit_and_wait_for_progress(cli, 0.5, "ignore_cancel", latch.path)
    cli("cancel", handle)
    cli.expect_failure("await", "--wait", "100ms", handle, code=75)
    assert (cli.get_status(handle)["state"], cli.get_stats()["active"]) == ("cancelling", 1)
    latch.release()
    cli.expect_failure("await", handle, code=130)


def test_isolated_plugin_can_crash_or_be_killed_without_the_server(make_server, latch):
    cli = make_server(config=make_plugin_section(TEST_PLUGIN, True)).cli
    assert "SIGABRT" in cli.expect_failure("call", "abort_process", code=128 + signal.SIGABRT)
    handle = submit_and_wait_for_progress(cli, 0.5, "ignore_cancel", latch.path)
    cli("cancel", handle)
    cli.expect_failure("await", handle, code=130)
    assert cli("call", "echo_and_log", "fine") == "fine"


@pytest.mark.parametrize("path, cause", [
    (BUILD / "test-plugins" / "future_version.so", "rebuild it"),
    (BUILD / "test-plugins" / "missing.so", "No such file"),
    (BUILD / "lib" / "libfarpool-executor.so", "not a farpool plugin"),
], ids=["version", "missing", "library"])
def test_invalid_plugin_fails_startup_with_the_line_and_cause(make_server, isolated, path, cause):
    server = make_server(config=make_plugin_section(path, isolated), start=False)
    process = subprocess.run(server.get_argv(), env=server.env, capture_output=True, text=True,
                             timeout=TIMEOUT)
    assert process.returncode != 0
    assert "farpool.ini:" in process.stderr and cause in process.stderr
