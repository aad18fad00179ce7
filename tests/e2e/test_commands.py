"""Command tasks: the process's environment, its exit status, and cleanup of descendants."""
import hashlib
import os
import random
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, is_alive, wait_until

NAMED_COMMAND_CONFIG = """
[command uppercase]
argv = sh -c 'tr a-z A-Z; echo "$LABEL in $(pwd)" >&2'
env = LABEL=default
description = Uppercases
"""


def get_child_pids(pid):
    children_files = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for item in children_files for child in item.read_text().split()]


def wait_for_pids(path, count):
    wait_until(lambda: path.exists() and path.read_text().count("\n") == count, "the process ids")
    return [int(pid) for pid in path.read_text().split()]


def test_streams_and_exit_code_match_local_execution(cli):
    data = random.Random(1).randbytes(3_000_000)
    process = cli.run("run", "--", "sh", "-c", r"cat; printf 'a\0b' >&2; exit 7", input=data)
    assert (process.returncode, process.stderr) == (7, b"a\0b")
    assert process.stdout == data


def test_arguments_are_not_interpreted_by_a_shell(cli):
    arguments = ["", "two words", "$HOME", "*", "a\nb", "; exit 1", os.fsdecode(b"\xff")]
    process = cli.run("run", "--", "printf", "%s|", *arguments)
    assert process.stdout == b"".join(os.fsencode(item) + b"|" for item in arguments)


def test_status_names_the_terminating_signal(cli):
    handle = cli("submit", "--", "sh", "-c", "kill -USR1 $$")
    cli.expect_failure("await", handle, code=128 + signal.SIGUSR1)
    assert "SIGUSR1" in cli("status", handle)


def test_spawn_failure_reports_the_cause(cli, temp_directory):
    assert "'no-such-program' was not found" in cli.expect_failure("run", "--", "no-such-program",
                                                                   code=127)
    assert "Permission denied" in cli.expect_failure("run", "--", "/etc/passwd", code=126)
    missing = temp_directory / "missing"
    assert str(missing) in cli.expect_failure("run", "--cwd", missing, "--", "true", code=126)


def test_working_directory_is_the_clients_over_ipc_and_the_servers_over_tcp(server, temp_directory):
    assert server.local("run", "--", "pwd", cwd=temp_directory) == str(temp_directory)
    assert server.cli("run", "--", "pwd", cwd=temp_directory) == str(server.directory)
    assert server.cli("run", "--cwd", "/usr", "--", "printenv", "PWD") == "/usr"


def test_process_inherits_no_secrets_descriptors_or_signal_state(make_server):
    secrets = {"FARPOOL_TOKEN": "secret", "FARPOOL_TOKEN_FILE": "secret", "FARPOOLD_GRACE": "1s"}
    polluting_wrapper = [
        "sh", "-c", "trap '' HUP QUIT; ulimit -Sn 300; exec \"$@\" 7</etc/passwd", "sh"
    ]
    cli = make_server(env=secrets | {"INHERITED": "yes"}, wrapper=polluting_wrapper).cli
    variables = cli("run", "--", "env").splitlines()
    assert "INHERITED=yes" in variables
    assert not [item for item in variables if item.startswith(("FARPOOL_TOKEN", "FARPOOLD_"))]
    assert cli("run", "--", "sh", "-c", "ls /proc/$$/fd; ulimit -Sn").split() == [*"012", "300"]
    masks = cli("run", "--", "grep", "-E", "^Sig(Blk|Ign|Pnd)", "/proc/self/status").split()[1::2]
    assert [int(mask, 16) for mask in masks] == [0, 0, 0]


def test_background_processes_are_killed_when_the_command_exits(cli):
    script = "sleep 999 & echo $!; setsid sleep 999 & echo $!; (nohup sleep 999 2>&- & echo $!)"
    pids = cli("run", "--", "sh", "-c", script).split()
    assert len(pids) == 3 and not any(map(is_alive, pids))


def test_cancel_kills_every_descendant(cli, temp_directory):
    sleep_command = f"sh -c 'echo $$ >> {temp_directory}/pids; exec sleep 999'"
    handle = cli(
        "submit", "--", "sh", "-c",
        f"({sleep_command}; :) & (setsid {sleep_command} &); setsid {sleep_command} & wait")
    pids = wait_for_pids(temp_directory / "pids", 3)
    os.kill(pids[0], signal.SIGSTOP)
    cli("cancel", handle)
    cli.expect_failure("await", handle, code=130)
    assert not any(map(is_alive, pids))


def test_cancel_runs_the_sigterm_handler_and_retains_its_output(cli, temp_directory):
    script = """trap 'echo cleanup; exit' TERM; echo $$ > "$0"; while :; do sleep 1; done"""
    handle = cli("submit", "--", "sh", "-c", script, temp_directory / "pids")
    wait_for_pids(temp_directory / "pids", 1)
    cli("cancel", handle)
    cli.wait_for_state(handle, "cancelled")
    assert cli.run("logs", handle).stdout == b"cleanup\n"


def test_timeout_frees_the_thread_of_a_command_that_ignores_sigterm(make_server):
    cli = make_server("--threads", 1).cli
    handle = cli("submit", "--timeout", "1s", "--", "sh", "-c", "trap '' TERM; sleep 999")
    assert cli("call", "echo", "free") == "free"
    cli.expect_failure("await", handle, code=124)
    assert cli.get_status(handle)["state"] == "timed_out"


def test_processes_of_a_killed_server_exit_before_the_retry(server, temp_directory):
    script = f"""
        if [ -e {temp_directory}/pids ]; then
            for pid in $(cat {temp_directory}/pids); do [ -e /proc/$pid ] && echo $pid exists; done
            echo again; exit
        fi
        trap '' TERM; setsid sleep 999 & printf '%s\\n' $$ $! > {temp_directory}/pids; wait"""
    handle = server.cli("submit", "--retries", 1, "--", "sh", "-c", script)
    wait_for_pids(temp_directory / "pids", 2)
    server.kill()
    assert server.start().cli("await", handle) == "again"


def test_killed_supervisor_fails_only_its_own_task(server, temp_directory):
    handle = server.cli("submit", "--", "sh", "-c",
                        f"sleep 999 & printf '%s\\n' $PPID $$ $! > {temp_directory}/pids; wait")
    supervisor, *pids = wait_for_pids(temp_directory / "pids", 3)
    os.kill(supervisor, signal.SIGKILL)
    assert "supervisor died" in server.cli.expect_failure("await", handle, code=1)
    assert not any(map(is_alive, pids))

    idle_supervisor = int(server.cli("run", "--", "sh", "-c", "echo $PPID"))
    os.kill(idle_supervisor, signal.SIGKILL)
    wait_until(lambda: not is_alive(idle_supervisor))
    assert server.cli("run", "--", "echo", "fine") == "fine"


def test_idle_supervisors_exit_after_the_keep_alive(make_server):
    server = make_server("--worker-keep-alive", "100ms")
    server.cli("run", "--", "true")
    wait_until(lambda: not get_child_pids(server.process.pid), "the supervisor to exit")


def test_command_may_stop_reading_its_input(cli):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as producer:
        run = cli.popen("run", "--", "head", "-1", stdin=producer.stdout)
        producer.stdout.close()
        assert run.communicate(timeout=TIMEOUT) == (b"y\n", b"")
    assert run.returncode == 0


def test_exceeding_max_output_fails_the_command_and_names_the_limit(make_server):
    cli = make_server("--max-output", "1MiB").cli
    assert len(cli.run("run", "--", "head", "-c", 1 << 20, "/dev/zero").stdout) == 1 << 20
    for command in (["head", "-c", (1 << 20) + 1, "/dev/zero"], ["yes"]):
        message = cli.expect_failure("run", "--", *command, code=1)
        assert "1MiB" in message and "max-output" in message


def test_failed_spool_write_fails_the_task(server):
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))
    assert "File too large" in server.cli.expect_failure("run", "--", "yes", code=1)
    assert server.cli("run", "--", "echo", "fine") == "fine"


def test_descriptor_exhaustion_fails_the_task_and_the_server_recovers(make_server):
    server = make_server("--threads", 1)
    mapper = server.cli.popen("map", "--", "echo", stdin=subprocess.PIPE, bufsize=0)
    mapper.stdin.write(b"before\n")
    assert mapper.stdout.readline() == b"before\n"
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    mapper.stdin.write(b"during\n")
    assert b"could not be started: Too many open files" in mapper.stderr.readline()
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
    assert mapper.communicate(b"after\n", timeout=TIMEOUT)[0] == b"after\n"


def test_server_as_pid_1_reaps_orphans_and_handles_sigterm(make_server):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc",
               "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("unshare cannot create a PID namespace")
    server = make_server("--threads", 2, wrapper=unshare)
    init_pid, = get_child_pids(server.process.pid)
    try:
        server.cli("map", "--", "sh", "-c", "(true &)", input=b"x\n" * 1000)
        # As in `docker exec`: no supervisor is an ancestor of the orphan.
        subprocess.run(["nsenter", "--target", str(init_pid), "--user", "--pid",
                        "--preserve-credentials", "sh", "-c", "true &"], check=True)
        wait_until(lambda: len(get_child_pids(init_pid)) == 1, "the orphan to be reaped")
        states = server.cli("run", "--", "sh", "-c", "grep -h ^State /proc/[0-9]*/status")
        assert "zombie" not in states
    finally:
        os.kill(init_pid, signal.SIGTERM)
    assert server.wait() == 0


def test_caller_runs_a_named_command_but_cannot_change_it(make_server):
    server = make_server(config=NAMED_COMMAND_CONFIG)
    caller = server.create_token("ci", "caller")
    process = caller.run("call", "uppercase", "$(id); hi")
    assert (process.stdout, process.stderr) == (b"$(ID); HI",
                                                f"default in {server.directory}\n".encode())
    assert "admin" in caller.expect_failure("call", "--env", "LABEL=custom", "uppercase")
    assert "admin" in caller.expect_failure("call", "--cwd", "/", "uppercase")
    assert "admin" in caller.expect_failure("run", "--", "true")
    assert "admin" in caller.expect_failure("call", "python")
    overridden = server.cli.run("call", "--env", "LABEL=custom", "--cwd", "/", "uppercase")
    assert overridden.stderr == b"custom in /\n"


def test_named_command_takes_large_input(make_server):
    cli = make_server(config="[command checksum]\nargv = sha256sum\n").cli
    data = random.Random(2).randbytes(5_000_000)
    assert cli("call", "checksum", "-", input=data).split()[0] == hashlib.sha256(data).hexdigest()


def test_duplicate_function_name_fails_startup(make_server):
    server = make_server(config="\n[command echo]\nargv = cat\n", start=False)
    process = subprocess.run(server.get_argv(), env=server.env, capture_output=True,
                             timeout=TIMEOUT)
    assert process.returncode != 0
    assert b"farpool.ini:2" in process.stderr and b"already a builtin function" in process.stderr
