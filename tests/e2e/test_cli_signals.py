"""farpool behaves like a local process under signals, in pipelines and in background jobs."""
import os
import select
import signal
import subprocess
import sys

import pytest

from harness import FARPOOL, TIMEOUT, is_alive, wait_until


def read_pid(path):
    return int(wait_until(lambda: path.exists() and path.read_text()))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", ["run", "call", "map"])
def test_signal_cancels_the_task_and_then_terminates_the_client(cli, temp_directory, command,
                                                                signal_number):
    pid_path = temp_directory / "pid"
    with cli.popen(command, "--", "sh", "-c", f"echo $$ >{pid_path}; exec sleep 999",
                   stdin=subprocess.PIPE,
                   preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL)) as client:
        client.stdin.write(b"item\n")
        client.stdin.flush()
        pid = read_pid(pid_path)
        client.send_signal(signal_number)
        assert client.wait(TIMEOUT) == -signal_number
    assert not is_alive(pid)


def test_ctrl_c_stops_a_shell_loop(cli, temp_directory):
    pid_path = temp_directory / "pid"
    script = (f"for i in 1 2; do {FARPOOL} run -n -- sh -c 'echo $$ >{pid_path}; exec sleep 999';"
              "echo continued; exit; done")
    with subprocess.Popen(["bash", "-c", script], env=cli.env, stdout=subprocess.PIPE,
                          start_new_session=True) as shell:
        read_pid(pid_path)
        os.killpg(shell.pid, signal.SIGINT)
        assert shell.communicate(timeout=TIMEOUT)[0] == b""


def test_task_cancelled_by_another_client_exits_with_130(cli):
    with cli.popen("run", "--", "sleep", 999) as client:
        cli("cancel", wait_until(lambda: cli("list", "-q")))
        assert client.wait(TIMEOUT) == 130


@pytest.mark.parametrize("command", ["run", "map"])
def test_closed_stderr_reader_stops_the_work(cli, command):
    script = "yes >&2" if command == "run" else "echo text >&2"
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as producer, \
            cli.popen(command, "--", "sh", "-c", script, stdin=producer.stdout) as client:
        client.stderr.readline()
        client.stderr.close()
        assert client.wait(TIMEOUT) == 141


@pytest.mark.parametrize("then, code", [("exit 7", 7), ("echo more", 141)])
def test_silent_command_sees_that_its_reader_exited(cli, then, code):
    wait_for_closed_pipe = "import select; p = select.poll(); p.register(1, 0); p.poll()"
    script = f'echo first; "$0" -c "$1"; {then}'
    with cli.popen("run", "--", "sh", "-c", script, sys.executable, wait_for_closed_pipe) as client:
        client.stdout.readline()
        client.stdout.close()
        assert (client.wait(TIMEOUT), client.stderr.read()) == (code, b"")


def test_producer_gets_sigpipe_when_the_command_closes_stdin(cli, latch):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as producer, \
            cli.popen("run", "--", "sh", "-c", 'read line; exec "$@" <&-', "sh", *latch.command,
                      stdin=producer.stdout) as client:
        producer.stdout.close()
        try:
            assert producer.wait(TIMEOUT) == -signal.SIGPIPE
        finally:
            latch.release()
        assert client.wait(TIMEOUT) == 0


def test_background_run_reads_the_terminal_only_after_fg(cli, temp_directory):
    script = f"""set -m
        {FARPOOL} run -- sh -c 'echo started; read line; echo "command read $line"' &
        until [ -e {temp_directory}/typed ]; do sleep 0.02; done
        {FARPOOL} call sleep 100 >/dev/null
        read line; echo "shell read $line"; jobs; fg >/dev/null; echo "exit code $?" """
    controller, terminal = os.openpty()
    output = bytearray()

    def read_until(text):
        while text not in output:
            assert select.select([controller], [], [], TIMEOUT)[0], output
            output.extend(os.read(controller, 4096))

    with subprocess.Popen(["setsid", "--ctty", "bash", "-c", script], env=cli.env, stdin=terminal,
                          stdout=terminal, stderr=terminal) as shell:
        try:
            read_until(b"started")
            os.write(controller, b"first\n")
            (temp_directory / "typed").touch()
            read_until(b"shell read first")
            os.write(controller, b"second\n")
            read_until(b"exit code 0")
            assert b"Running" in output and b"command read second" in output
        finally:
            shell.kill()
            os.close(terminal)
            os.close(controller)
