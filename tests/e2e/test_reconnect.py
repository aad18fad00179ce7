"""Client behaviour when the connection to a single server fails."""
import hashlib
import random
import re
import subprocess

import pytest

from harness import BUILD, TIMEOUT, wait_until


@pytest.fixture
def proxy(server, make_proxy):
    return make_proxy(server)


@pytest.fixture
def proxied_cli(server, proxy):
    """A Cli that connects through the proxy."""
    return server.cli.with_env(FARPOOL_SERVER=proxy.url)


def make_counting_command(path, command=("true",)):
    """Returns an argv that appends a line to `path` and then runs `command`."""
    return ["sh", "-c", 'echo run >> "$0"; exec "$@"', str(path), *command]


def wait_for_output(process):
    stdout, stderr = process.communicate(timeout=TIMEOUT)
    assert process.returncode == 0, stderr
    return stdout


def make_disconnect_filter(seed, mean_bytes):
    """Returns a proxy filter that disconnects at seeded intervals of mean_bytes on average."""
    rng = random.Random(seed)
    remaining_bytes = mean_bytes

    def filter_chunk(data):
        nonlocal remaining_bytes
        remaining_bytes -= len(data)
        if remaining_bytes > 0:
            return data
        remaining_bytes = rng.randrange(2 * mean_bytes)
    return filter_chunk


def test_submit_whose_reply_was_dropped_runs_once(cli, proxied_cli, proxy, temp_directory):
    run_log = temp_directory / "runs"
    padding = "x" * 2000  # identifies the encrypted Submit by its size

    def drop_reply(data):
        wait_until(run_log.exists, "the task to run")
        proxy.to_client = lambda data: data

    def detect_submit(data):
        if len(data) > len(padding) and proxy.connection_count == 1:
            proxy.to_client = drop_reply
        return data
    proxy.to_server = detect_submit

    handle = proxied_cli("submit", "--", *make_counting_command(run_log, ["true", padding]))
    assert proxy.connection_count == 2
    cli("await", handle)
    assert [task["handle"] for task in cli.run_json("list")] == [handle]
    assert run_log.read_text() == "run\n"


def test_task_longer_than_the_heartbeat_and_reconnect_timeout_runs_once(
        proxied_cli, temp_directory):
    run_log = temp_directory / "runs"
    short_timeout_cli = proxied_cli.with_env(FARPOOL_HEARTBEAT="500ms", FARPOOL_RECONNECT="1s")
    short_timeout_cli("run", "-n", "--", *make_counting_command(run_log, ["sleep", "2"]))
    assert run_log.read_text() == "run\n"


def test_await_returns_a_result_produced_while_disconnected(cli, proxied_cli, proxy, latch):
    first = cli("submit", "echo", "started\n")
    handle = cli("submit", "--", "sh", "-c", '"$@"; echo finished', "sh", *latch.command)
    waiter = proxied_cli.popen("await", first, handle)
    assert waiter.stdout.readline() == b"started\n"
    proxy.refuse_connections = True
    proxy.disconnect_all()
    latch.release()
    cli.wait_for_state(handle, "succeeded")
    proxy.refuse_connections = False
    assert wait_for_output(waiter) == b"finished\n"


def start_run(proxied_cli, latch):
    """Returns `farpool run` once it is following its task."""
    run = proxied_cli.popen("run", "-n", "--", "sh", "-c", 'echo started; "$@"; echo finished',
                            "sh", *latch.command)
    assert run.stdout.readline() == b"started\n"
    return run


def test_heartbeat_detects_a_stalled_connection(proxied_cli, proxy, latch):
    run = start_run(proxied_cli.with_env(FARPOOL_HEARTBEAT="200ms"), latch)
    proxy.pause()
    latch.release()
    wait_until(lambda: proxy.connection_count >= 2, "a new connection")
    proxy.resume()
    assert wait_for_output(run) == b"finished\n"


def test_half_closed_connection_is_replaced(proxied_cli, proxy, latch):
    run = start_run(proxied_cli, latch)
    proxy.half_close()
    latch.release()
    assert wait_for_output(run) == b"finished\n"
    assert proxy.connection_count == 2


def test_reconnect_timeout_prints_a_valid_handle(cli, proxied_cli, proxy, latch):
    run = start_run(proxied_cli.with_env(FARPOOL_RECONNECT="200ms"), latch)
    proxy.refuse_connections = True
    proxy.disconnect_all()
    _, stderr = run.communicate(timeout=TIMEOUT)
    assert run.returncode == 125
    assert b"200ms (FARPOOL_RECONNECT)" in stderr
    latch.release()
    assert cli("await",
               re.search(rb"handle is (\w+-\d+)", stderr).group(1).decode()) == "started\nfinished"


def test_followed_output_is_exact_across_disconnects(cli, proxied_cli, proxy):
    handle = cli("submit", "--", "seq", "3000000")
    proxy.to_client = make_disconnect_filter(1, 3 << 20)
    process = proxied_cli.run("logs", "-f", handle)
    assert process.returncode == 0, process.stderr
    assert process.stdout == subprocess.check_output(["seq", "3000000"])
    assert proxy.connection_count > 2


def test_live_stdin_is_exact_across_disconnects(proxied_cli, proxy):
    data = random.Random(2).randbytes(24 << 20)
    proxy.to_server = make_disconnect_filter(2, 4 << 20)
    assert proxied_cli("run", "--", "sha256sum",
                       input=data).split()[0] == hashlib.sha256(data).hexdigest()
    assert proxy.connection_count > 2


def test_disconnect_fails_a_call_and_cancels_its_task(cli, proxied_cli, proxy):
    call = proxied_cli.popen("call", "sleep", "600000")
    wait_until(lambda: cli.get_stats()["active"] == 1)
    proxy.disconnect_all()
    _, stderr = call.communicate(timeout=TIMEOUT)
    assert call.returncode == 125
    assert b"lost the connection" in stderr
    wait_until(lambda: cli.get_stats()["active"] == 0)
    assert cli.get_stats()["queued"] == 0


def test_client_does_not_reconnect_with_a_revoked_token(server, cli, latch):
    run = start_run(
        server.create_token("temporary", "admin").with_env(FARPOOL_RECONNECT="1h"), latch)
    cli("token", "revoke", "temporary")
    _, stderr = run.communicate(timeout=TIMEOUT)
    assert run.returncode == 125
    assert b"revoked" in stderr


def test_c_example_runs(cli):
    stdout = subprocess.check_output([BUILD / "examples" / "client"], env=cli.env, timeout=TIMEOUT)
    assert stdout == b"5050\n20100\n1\n2\n3\n"
