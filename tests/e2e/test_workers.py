"""Persistent worker processes, written in Perl without a client library."""
import os
import random
import signal

import pytest

from harness import ROOT, is_alive, wait_until

WORD_COUNT_WORKER = ROOT / "docs" / "examples" / "worker_words.pl"
CONFIG = f"""
[worker scripted]
argv = perl '{ROOT}/tests/e2e/plugins/scripted_worker.pl'
env = TEST_VARIABLE=fine

[worker words]
argv = perl '{WORD_COUNT_WORKER}'

[worker needs-settings]
argv = sh -c 'echo >> starts; cat settings >&2 && exec perl "$0"' '{WORD_COUNT_WORKER}'

[worker absent]
argv = no-such-worker
"""


@pytest.fixture
def server(make_server):
    return make_server("--threads", 1, config=CONFIG)


def submit_hanging_task(cli):
    """Returns a running task's handle, and the ids of its worker and the worker's child."""
    handle = cli("submit", "scripted", "hang")
    wait_until(lambda: cli.get_status(handle).get("progress") == 0.5, "progress")
    return handle, wait_until(lambda: cli.run("logs", handle).stderr.decode().split())


def test_example_counts_words(cli):
    process = cli.run("call", "words", "one two three")
    assert (process.stdout, process.stderr) == (b"3", b"words got 13 bytes\n")
    assert "there are no words to count" in cli.expect_failure("call", "words", "", code=1)


def test_worker_is_reused_even_after_an_error(server, cli):
    first_pid = cli("call", "scripted", "pid")
    assert "no such verb: invalid" in cli.expect_failure("call", "scripted", "invalid", code=1)
    assert cli("call", "scripted", "pid") == first_pid
    assert cli("call", "scripted", "env").split() == [str(server.directory), "fine"]


def test_large_binary_input_and_results_pass_intact(cli):
    data = random.Random(3).randbytes(3_000_000)
    assert cli.run("call", "scripted", "-", input=b"echo " + data).stdout == data
    handle = cli("submit", "scripted", "-", input=b"echo " + data)
    assert cli.run("await", handle).stdout == data


def test_stdout_goes_to_the_task_log_and_not_the_result(cli):
    process = cli.run("call", "scripted", "print 100000")
    assert (process.stdout, process.stderr) == (b"intact", b"ok 1\n" * 100000 + b"warned\n")
    assert cli.run("call", "scripted", "pid").stderr == b""


def test_worker_crash_fails_one_task_and_names_the_signal(cli):
    process = cli.run("map", "scripted", input=b"echo a\nkill KILL\necho b\nexit 0\necho c\n")
    assert (process.returncode, process.stdout) == (123, b"a\nb\nc\n")
    for text in (b"final output", b"killed by SIGKILL", b"exited with code 0 before it responded"):
        assert text in process.stderr


def test_exit_during_a_task_is_a_failed_function(cli):
    assert "exited with code 7" in cli.expect_failure("call", "scripted", "exit 7", code=1)


def test_worker_exit_between_tasks_fails_no_task(cli):
    assert len(set(cli("map", "scripted", input=b"respond-and-exit\n" * 20).split())) == 20
    idle_pid = int(cli("call", "scripted", "pid"))
    os.kill(idle_pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(idle_pid))
    assert cli("call", "scripted", "echo fine") == "fine"


def test_malformed_response_fails_the_task_and_replaces_the_worker(cli):
    first_pid = cli("call", "scripted", "pid")
    assert "violated the protocol" in cli.expect_failure("call", "scripted", "raw hello\n", code=1)
    assert not is_alive(first_pid)
    assert cli("call", "scripted", "echo fine") == "fine"


def test_cancel_kills_the_worker_and_its_descendants(cli):
    handle, pids = submit_hanging_task(cli)
    cli("cancel", handle)
    cli.expect_failure("await", handle, code=130)
    assert not any(map(is_alive, pids))
    assert cli("call", "scripted", "echo fine") == "fine"


def test_workers_exit_when_the_server_is_killed(server, cli):
    pids = submit_hanging_task(cli)[1]
    server.kill()
    server.start()
    assert not any(map(is_alive, pids))


def test_idle_worker_receives_eof_after_the_keep_alive(make_server):
    server = make_server("--worker-keep-alive", "100ms", config=CONFIG)
    worker = server.cli("call", "scripted", "pid")
    wait_until(lambda: not is_alive(worker), "the idle worker to exit")
    assert (server.directory / "exited-on-eof").exists()


def test_worker_that_cannot_start_shows_its_stderr_backs_off_and_recovers(server, cli):
    process = cli.run("map", "needs-settings", input=b"word\n" * 200)
    assert process.stderr.count(b"cannot start: 'sh' exited with code 1: cat: settings") == 200
    assert len((server.directory / "starts").read_text()) < 20
    (server.directory / "settings").touch()
    wait_until(lambda: cli.run("call", "needs-settings", "word").stdout == b"1",
               "the worker to start")


def test_missing_program_is_named(cli):
    assert "'no-such-worker' was not found" in cli.expect_failure("call", "absent", code=1)
