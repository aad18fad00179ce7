"""When a command's descendants are terminated, and how the server behaves at system limits."""
import os
import resource
import signal
import subprocess

import pytest

from harness import TIMEOUT, is_alive, wait_until


def read_pids(path, count):
    wait_until(lambda: path.exists() and path.read_text().count("\n") == count, "the pids")
    return [int(pid) for pid in path.read_text().split()]


@pytest.mark.parametrize("script, expected", [
    ("exec > >(tee /dev/null); echo result", "result"),
    ("exec > >(sleep 0.5; cat); echo result", "result"),
    ("seq 200000 > >(sort -rn | wc -l); true", "200000"),
    ("(for ((i = 0; i < 200000; i++)); do :; done; echo $i) &", "200000"),
])
def test_descendants_finish_their_output_after_the_command_exits(cli, script, expected):
    assert cli("run", "-n", "--", "bash", "-c", script) == expected


def test_an_idle_daemon_is_terminated_without_the_linger_timeout(cli):
    # The daemons read a pipe that has a writer, and the task's own stdin at end of file.
    script = "sleep 999 | cat & echo $!; sleep 999 <&0 & echo $!"
    result = cli.run("run", "--", "bash", "-c", script, input=b"x")
    assert (result.returncode, result.stderr) == (0, b"")
    pids = result.stdout.decode().split()
    assert len(pids) == 2 and not any(map(is_alive, pids))


def test_a_busy_daemon_is_terminated_and_reported(cli):
    result = cli.run("run", "-n", "--", "bash", "-c", "true > >(exec sleep 999); echo $!")
    assert result.returncode == 0 and b"still working 10 s after" in result.stderr
    assert not is_alive(int(result.stdout))


ORPHAN_SCRIPT = """
    if [ -e pids ]; then
        for pid in $(cat pids); do grep -s '^State:.[^Z]' /proc/$pid/status; done
        echo second attempt; exit
    fi
    echo $PPID > pids
    sleep 999 & echo $! >> pids
    setsid env -i sh -c 'echo $$ >> pids; exec sleep 999' <&- >&- 2>&- &
    wait"""


def test_a_retry_never_overlaps_the_orphans_of_a_killed_supervisor(server):
    handle = server.cli("submit", "--retries", 1, "--", "sh", "-c", ORPHAN_SCRIPT)
    os.kill(read_pids(server.directory / "pids", 3)[0], signal.SIGKILL)
    assert server.cli("await", handle) == "second attempt"


def test_a_restart_kills_only_its_own_orphans_before_a_retry(server, make_server):
    other_server = make_server()
    other_server.cli("submit", "--", "sh", "-c", ORPHAN_SCRIPT)
    other_pids = read_pids(other_server.directory / "pids", 3)
    handle = server.cli("submit", "--retries", 1, "--", "sh", "-c", ORPHAN_SCRIPT)
    supervisor_pid = read_pids(server.directory / "pids", 3)[0]
    server.process.send_signal(signal.SIGSTOP)
    os.kill(supervisor_pid, signal.SIGKILL)
    server.kill()
    assert server.start().cli("await", handle) == "second attempt"
    assert all(map(is_alive, other_pids))


def test_cancelling_a_command_reads_no_unrelated_process(make_server, temp_directory):
    trace = temp_directory / "trace"
    server = make_server()
    handle = server.cli("submit", "--", "sh", "-c", ORPHAN_SCRIPT)
    pids = read_pids(server.directory / "pids", 3)
    with subprocess.Popen(["strace", "-e", "openat", "-o", trace, "-p", str(pids[0])],
                          stderr=subprocess.PIPE) as tracer:
        if b"attached" not in tracer.stderr.readline():
            pytest.skip("ptrace is not permitted")
        server.cli("cancel", handle)
        server.cli.wait_for_state(handle, "cancelled")
    assert f'"/proc/{pids[1]}/' in trace.read_text()
    assert '"/proc",' not in trace.read_text()


def test_a_task_gets_the_usual_soft_descriptor_limit(make_server):
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    cli = make_server(wrapper=["prlimit", f"--nofile={hard_limit}:{hard_limit}"]).cli
    limits = cli("run", "--", "sh", "-c", "ulimit -Sn; ulimit -Hn").split()
    assert limits == [str(min(1024, hard_limit)), str(hard_limit)]


@pytest.mark.parametrize("limit", [1, 6, 12, 15, 18])
def test_a_low_process_limit_is_an_error_at_start_up(make_server, temp_directory, limit):
    # Root is exempt from RLIMIT_NPROC. The limit counts every process of the user.
    user = ["setpriv", f"--reuid={54321 + limit}"] if os.geteuid() == 0 else []
    server = make_server(wrapper=["prlimit", f"--nproc={limit}", *user], start=False)
    temp_directory.chmod(0o755)
    server.directory.chmod(0o777)
    result = subprocess.run(server.get_argv(), capture_output=True, timeout=TIMEOUT,
                            env=server.env | {"ASAN_OPTIONS": "detect_leaks=0"})
    assert result.returncode == 1, result.stderr
    assert f"`ulimit -u` ({limit})".encode() in result.stderr


def test_an_unread_stderr_blocks_neither_clients_nor_timeouts_nor_sigterm(make_server):
    server = make_server(start=False)
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(write_fd, b"\n" * 4096)
    os.set_blocking(write_fd, True)
    with open(read_fd), open(write_fd, "w") as full_pipe:
        server.log_path.touch()
        server.process = subprocess.Popen(server.get_argv(), env=server.env, stderr=full_pipe)
        wait_until(lambda: server.local.run("ping").returncode == 0, "a reply")
        server.local.expect_failure("run", "--timeout", "50ms", "--", "sleep", "999", code=124)
        server.stop()
