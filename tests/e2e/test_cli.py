"""The farpool command: its output, exit codes, messages, signals and streams."""
import base64
import hashlib
import json
import os
import re
import signal
import subprocess

import pytest

from harness import (BUILD, FARPOOL, ROOT, SANITIZED, TIMEOUT, Cli, is_alive, make_isolated_env,
                     wait_until)


@pytest.fixture
def offline_cli(temp_directory):
    """A Cli whose default server is not running."""
    return Cli(make_isolated_env(temp_directory))


def get_command_names(cli):
    listing = cli("--help").partition("Commands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+(?: \w+)?)  ", listing, re.M)


def test_missing_server_error_names_farpoold(offline_cli):
    assert "farpoold" in offline_cli.expect_failure("ping")


def test_every_command_has_help_and_is_in_the_manual(offline_cli):
    page = (ROOT / "docs" / "cli.md").read_text()
    names = get_command_names(offline_cli)
    assert len(names) > 20
    for name in names:
        text = offline_cli(*name.split(), "--help")
        assert text.startswith(f"Usage: farpool {name} ")
        assert f"`{name}" in page


@pytest.mark.parametrize("arguments, expected_text", [
    (["statuss", "a-1"], "did you mean 'status'"),
    (["wait", "a-1"], "did you mean 'await'"),
    (["make", "all"], "farpool run -- make"),
    (["serve"], "farpoold"),
    (["pool"], "create, set, list"),
    (["run"], "run needs -- COMMAND"),
    (["submit", "ls", "-l"], "put -- before a COMMAND"),
    (["call", "echo", "two", "words"], "quote it"),
    (["call", "--timeout", "5", "sum", "1"], "--timeout: '5' is not a duration"),
    (["call", "--retires", "1", "sum", "1"], "did you mean --retries"),
    (["call", "--fixed-rate", "1s", "sum", "1"], "farpool submit --fixed-rate"),
    (["await", "--timeout", "1s", "a-1"], "--wait DUR"),
    (["await", "5050"], "handle"),
    (["submit", "--key", "", "sum", "1"], "empty"),
    (["token", "create", "ci"], "--role"),
    (["list", "--state", "done"], "succeeded"),
    (["top", "--json"], "top does not take --json"),
])
def test_usage_error_suggests_the_correction(offline_cli, arguments, expected_text):
    assert expected_text in offline_cli.expect_failure(*arguments)


def test_results_are_byte_exact(cli):
    data = bytes(range(256)) * 5000
    assert cli.run("call", "echo", "-", input=data).stdout == data
    handle = cli("submit", "echo", "-", input=data)
    assert cli.run("await", handle, handle).stdout == data * 2
    assert base64.b64decode(cli.run_json("await", handle)[0]["output_base64"]) == data


def test_first_unsuccessful_task_determines_the_exit_code(cli):
    succeeding, exits_with_3 = cli("submit", "sum", 100), cli("submit", "--", "sh", "-c", "exit 3")
    timing_out = cli("submit", "--timeout", "1ms", "sleep", 60000)
    bad_input = cli("submit", "sum", "many")
    assert cli.run("await", succeeding, exits_with_3, timing_out).returncode == 3
    assert cli.run("await", succeeding, timing_out, exits_with_3).returncode == 124
    assert "many" in cli.expect_failure("await", bad_input, code=1)


def test_await_timeout_leaves_the_task_running(cli, latch):
    blocked, finished = cli("submit", "--", *latch.command), cli("submit", "sum", 10)
    assert blocked in cli.expect_failure("await", "--wait", "10ms", blocked, code=75)
    assert cli.run_json("await", "--any", blocked, finished)[0]["handle"] == finished
    latch.release()
    assert cli.run_json("await", blocked)[0]["state"] == "succeeded"


def test_unknown_and_forgotten_handles_are_different_errors(cli):
    handle = cli("submit", "sum", 100)
    assert cli("await", handle) == cli("await", handle) == "5050"
    cli("forget", "-", input=f"\ufeff{handle}\r\n\r\n".encode())
    assert "forgotten" in cli.expect_failure("status", handle)
    assert "forgotten" not in cli.expect_failure("status", handle + "000")


def test_reports_have_the_documented_keys(cli):
    handle = cli("submit", "--label", "l", "sum", 100)
    cli("await", handle)
    assert cli("status", handle).startswith(f"{handle} succeeded")
    for task in [cli.get_status(handle), *cli.run_json("list")]:
        assert {"handle", "state", "reason", "attempts", "submitted_us"} <= set(task)
        assert task["submitted_us"] <= task["started_us"] <= task["finished_us"]
    assert {"name", "state", "threads", "active", "queued", "rejected"} <= set(cli.get_stats())
    assert cli.get_stats()["completed"] == 1
    assert cli.run_json("ping")[0]["role"] == "admin"


def test_control_characters_are_escaped_in_text_and_json_output(cli):
    label = 'a\x1b[2J\n"b"'
    handle = cli("submit", "--label", label, "--", "echo", "\x1b]0;x\x07")
    cli("await", handle)
    assert cli.get_status(handle)["label"] == label
    for text in cli("list"), cli("status", handle), cli.expect_failure("call", "no\x1b[2Jsuch"):
        assert "\x1b" not in text
    assert len(cli("list").splitlines()) == 2


def test_shutdown_now_prints_the_queue_in_order(make_server, latch):
    server = make_server("--threads", 1)
    running, *queued = [server.cli("submit", "--", *latch.command) for _ in range(4)]
    server.cli.wait_for_state(running, "running")
    assert server.cli("shutdown", "--now").split() == queued
    server.cli.expect_failure("await", running, *queued, code=130)
    assert server.wait() == 0


def test_run_streams_large_input_in_bounded_memory(server, scale):
    chunk, digest = os.urandom(1 << 20), hashlib.sha256()
    with server.cli.popen("run", "--", "sha256sum", stdin=subprocess.PIPE) as run:
        for _ in range(scale(96, 1024)):
            run.stdin.write(chunk)
            digest.update(chunk)
        with open(f"/proc/{run.pid}/status") as status:
            client_kib = int(re.search(r"VmHWM:\s*(\d+)", status.read()).group(1))
        output, _ = run.communicate(timeout=TIMEOUT)
    assert output.split()[0].decode() == digest.hexdigest()
    assert SANITIZED or max(client_kib, server.read_proc_status("VmHWM")) < 48 * 1024


def test_stalled_output_reader_uses_bounded_memory_and_blocks_no_client(server, scale):
    size = scale(200_000_000, 2_000_000_000)
    with server.cli.popen("run", "--", "head", "-c", size, "/dev/zero") as run:
        handle = wait_until(lambda: server.cli("list", "-q"))
        server.cli.wait_for_state(handle, "succeeded")
        assert server.cli("call", "sum", 100) == "5050"
        assert sum(map(len, iter(lambda: run.stdout.read(1 << 20), b""))) == size
    assert SANITIZED or server.read_proc_status("VmHWM") < 48 * 1024


@pytest.mark.parametrize("stop_method, code", [("close", 141), ("interrupt", -signal.SIGINT)])
def test_terminating_run_terminates_its_command(cli, stop_method, code):
    script = "echo $$; exec yes" if stop_method == "close" else "echo $$; exec sleep 999"
    with cli.popen("run", "--", "sh", "-c", script) as run:
        pid = int(run.stdout.readline())
        run.stdout.close() if stop_method == "close" else run.send_signal(signal.SIGINT)
        assert run.wait(TIMEOUT) == code
    assert not is_alive(pid)


def test_idempotency_key_digest_includes_stdin(cli):
    for _ in range(2):
        assert cli("run", "--key", "k", "--", "cat", input=b"one") == "one"
    assert "a different task" in cli.expect_failure("run", "--key", "k", "--", "cat", input=b"two")


def test_run_reports_why_it_was_not_retried(cli):
    assert "not retried" in cli.expect_failure("run", "--retries", 2, "--", "sh", "-c",
                                               "cat; false", input=b"a", code=1)


def test_lost_run_is_not_reported_as_retried(server):
    with server.cli.popen("run", "--", "sh", "-c", "echo started; sleep 999") as run:
        run.stdout.readline()
        server.kill()
        server.start()
        _, stderr = run.communicate(timeout=TIMEOUT)
    assert run.returncode == 125 and b"lost" in stderr and b"trying again" not in stderr


def test_run_reports_queueing_on_a_terminal(cli):
    for _ in range(2):
        cli("submit", "sleep", 600000)
    pty_master, pty_slave = os.openpty()
    with cli.popen("run", "--", "true",
                   stderr=pty_slave) as run, open(pty_master) as terminal_output:
        os.close(pty_slave)
        assert "every thread of pool 'default' is busy" in terminal_output.readline()
        run.terminate()


def test_boolean_pool_setting_can_be_disabled(cli):
    assert "grow-first" in cli("pool", "create", "p", "--core", 1, "--max", 2, "--grow-first")
    assert "grow-first" not in cli("pool", "set", "p", "--grow-first=false")


def test_list_distinguishes_an_unknown_pool_from_an_empty_one(cli):
    assert cli("list", "-q", "--pool", "default") == ""
    assert "no pool 'defualt'" in cli.expect_failure("list", "--pool", "defualt")


def test_bench_reports_measurements_and_deletes_its_tasks(cli):
    measurements, = cli.run_json("bench", "--duration", "20ms")
    assert min(measurements[key] for key in ("round_trip_us", "invoke_per_s", "submit_per_s")) > 0
    assert cli("list", "-q") == ""


def test_interrupted_bench_deletes_its_tasks(cli):
    with cli.popen("bench", "--duration", "500ms") as bench:
        wait_until(lambda: cli("list", "-q") or bench.poll() is not None)
        bench.terminate()
    assert cli.get_stats()["completed"] > 0
    assert cli("list", "-q") == ""


def test_top_shows_pools_and_tasks_at_any_size(cli, temp_directory, latch):
    def run_tmux(*arguments):
        argv = ["tmux", "-u", "-S", temp_directory / "tmux", *map(str, arguments)]
        return subprocess.check_output(argv, env=cli.env | {"LC_ALL": "C.UTF-8"}, text=True)

    def wait_for_screen(pattern):
        wait_until(lambda: re.search(pattern, run_tmux("capture-pane", "-p"), re.M), pattern)

    assert "needs a terminal" in cli.expect_failure("top")
    handle = cli("submit", "--label", "blocked", "--", *latch.command)
    script = f"{FARPOOL} top --interval 50ms; echo exit $?; exec cat"
    run_tmux("new-session", "-d", "-x", 80, "-y", 24, script)
    try:
        wait_for_screen(rf"^{handle} +default +running .*\[blocked\] sh")
        cli("call", "sum", 100)
        wait_for_screen(r"^default +running +1/2 (.|\n)*█(.|\n)*p99 <")
        run_tmux("resize-window", "-x", 30, "-y", 3)
        wait_for_screen(r"\Afarpool top: 1 of 1")
        run_tmux("resize-window", "-x", 120, "-y", 30)
        wait_for_screen(r"^  tasks/s .{90,} peak")
        run_tmux("send-keys", "q")
        wait_for_screen("exit 0")
    finally:
        run_tmux("kill-server")


@pytest.mark.parametrize("command_line, expected_completions", [
    ("farpool sta", ["stats", "status"]),
    ("farpool pool ", ["create", "list", "set"]),
    ("farpool -s x token create ci --ro", ["--role"]),
    ("farpoold --max-c", ["--max-connections", "--max-calls"]),
])
def test_bash_completes_commands_and_options(command_line, expected_completions):
    script = """. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); "_$1" "$1"
                printf '%s\\n' "${COMPREPLY[@]}" """
    env = os.environ | {"PATH": f"{BUILD}/bin:{os.environ['PATH']}"}
    assert subprocess.check_output([
        "bash", "-c", script, ROOT / "client/cli/manual/completion.bash", *command_line.split(" ")
    ], env=env, text=True).split() == expected_completions


def test_json_of_a_periodic_task_has_its_latest_output(cli):
    handle = cli("submit", "--fixed-delay", "1ms", "echo", "tick")
    wait_until(lambda: cli.get_status(handle)["runs"] > 1)
    assert json.loads(cli("status", "--json", handle))["output"] == "tick"
