"""Runs commands on the test host."""

import contextlib
import os
import socket
import subprocess


def run_command(*argv, env=None, **options):
    """Returns the stdout of a command that must succeed. `env` adds to the environment."""
    process = try_command(*argv, env=env, **options)
    assert process.returncode == 0, (
        f"{argv} exited with {process.returncode}\n{process.stdout}\n{process.stderr}")
    return process.stdout.strip()


def try_command(*argv, env=None, **options):
    return subprocess.run(
        list(map(str, argv)),
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        **options,
    )


@contextlib.contextmanager
def run_in_background(*argv, **options):
    with subprocess.Popen(list(map(str, argv)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def find_free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"
