"""Starts the servers and drivers for one sample, on loopback, and stops them afterwards."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

BENCH_DIRECTORY = Path(__file__).resolve().parent
CPU_COUNT = len(os.sched_getaffinity(0))
TIMEOUT = 120  # seconds

Sample = dict[str, float]
Process = subprocess.Popen[bytes]


class MeasurementError(Exception):
    """A system under test failed to run, or returned a wrong result."""


@dataclass(frozen=True)
class Conditions:
    delay: bool = False  # adds 2 ms to each round trip between the client and the server
    slow_sync: bool = False  # adds 2 ms to each fsync and fdatasync of the server
    slow_read: bool = False  # adds 8 ms to each pread of the server while slow_read_file exists


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as reservation:
        port: int = reservation.getsockname()[1]
        return port


def format_flags(options: dict[str, object]) -> list[object]:
    return [argument for name, value in options.items() for argument in (f"--{name}", value)]


class Environment:
    """The processes and the temporary directory of one sample."""

    def __init__(self, build: Path, directory: Path, seconds: float,
                 conditions: Conditions) -> None:
        self.build = build
        self.directory = directory
        self.seconds = seconds
        self.conditions = conditions
        self.processes: list[Process] = []
        self.env = {name: value for name, value in os.environ.items()
                    if not name.startswith("FARPOOL")}
        self.env["PYTHONPATH"] = str(build / "share" / "farpool" / "python")
        self.port = find_free_port()  # The server's port, to which workers connect directly.
        self.client_port = self.port
        self.cli = build / "bin" / "farpool"
        self.socket_path = directory / "socket"
        self.local_url = f"ipc://{self.socket_path}"
        self.slow_read_file = directory / "slow-read"
        self._log_path = directory / "log"

    def start(self, *command: object, stdout: int | None = None, stderr: int | None = None,
              **env: str) -> Process:
        with self._log_path.open("ab") as log:
            self.processes.append(subprocess.Popen(
                list(map(str, command)), env=self.env | env, cwd=self.directory,
                stdin=subprocess.DEVNULL, stdout=stdout or log, stderr=stderr or log))
        return self.processes[-1]

    def start_server(self, *command: object, stderr: int | None = None) -> Process:
        """Starts `command` under `conditions`, and waits until it listens on `port`."""
        preloads = {"libslow_sync.so": self.conditions.slow_sync,
                    "libslow_read.so": self.conditions.slow_read}
        libraries = [str(self.build / "bench" / name) for name, used in preloads.items() if used]
        server = self.start(*command, stderr=stderr, LD_PRELOAD=":".join(libraries),
                            SLOW_READ_FILE=str(self.slow_read_file))
        self._wait_until(server, self._is_listening)
        self._start_delay_proxy()
        return server

    def start_farpoold(self, *flags: object, stderr: int | None = None) -> Process:
        """Starts farpoold, and configures drivers and the CLI to use encrypted TCP."""
        server = self.start_server(
            self.build / "bin" / "farpoold", "--state-dir", self.directory / "state",
            "--listen", self.local_url, "--listen", f"tcp://127.0.0.1:{self.port}",
            "--plugin", self.build / "bench" / "libbench_plugin.so", *flags, stderr=stderr)
        self.env["FARPOOL_SERVER"] = f"tcp://127.0.0.1:{self.client_port}"
        self.env["FARPOOL_TOKEN_FILE"] = str(self.directory / "state" / "keys" / "admin.token")
        return server

    def start_driver(self, name: str, mode: str, **options: object) -> None:
        """Starts a server or worker driver in the background."""
        self._start_until_ready(name, mode, *format_flags({"port": self.port, **options}))
        self._start_delay_proxy()

    def run_driver(self, name: str, mode: str, **options: object) -> Sample:
        defaults: dict[str, object] = {"port": self.client_port, "seconds": self.seconds}
        return self._read_sample(self.build / "bench" / name, mode,
                                 *format_flags(defaults | options))

    def run_python_driver(self, system: str) -> Sample:
        return self._read_sample(sys.executable, BENCH_DIRECTORY / "drivers" / "executors.py",
                                 system, self.seconds)

    def run(self, *command: object, input: bytes = b"") -> tuple[float, bytes]:
        """Returns the seconds from start to exit, and the output. Both streams are files, so that
        this process uses no CPU while the command runs."""
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
            stdin.write(input)
            stdin.seek(0)
            start = time.perf_counter()
            process = subprocess.run(list(map(str, command)), env=self.env, cwd=self.directory,
                                     stdin=stdin, stdout=stdout, stderr=subprocess.PIPE)
            elapsed = time.perf_counter() - start
            self.require(process.returncode == 0,
                         f"{process.args}: {process.stderr.decode()[-2000:]}")
            stdout.seek(0)
            return elapsed, stdout.read()

    def require(self, condition: bool, message: str = "the output is wrong") -> None:
        if not condition:
            self._log_path.touch()
            log = self._log_path.read_text(errors="replace")
            raise MeasurementError(f"{message}\n{log[-2000:]}")

    def stop(self, process: Process) -> None:
        with process:  # Closes its pipes and waits for it.
            process.kill()
        self.processes.remove(process)

    def _read_sample(self, *command: object) -> Sample:
        sample: Sample = json.loads(self.run("timeout", TIMEOUT, *command)[1])
        self.require(all(process.poll() is None for process in self.processes),
                     "a server or worker exited")
        return sample

    def _start_delay_proxy(self) -> None:
        if self.conditions.delay and self.client_port == self.port:
            self.client_port = find_free_port()
            self._start_until_ready("delay_proxy", self.client_port, self.port)

    def _start_until_ready(self, name: str, *arguments: object) -> None:
        process = self.start(self.build / "bench" / name, *arguments, stdout=subprocess.PIPE)
        assert process.stdout is not None
        self.require(process.stdout.readline() == b"ready\n", f"{name} did not start")

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _wait_until(self, process: Process, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            self.require(process.poll() is None and time.monotonic() < deadline,
                         f"{process.args!r} did not start")
            time.sleep(0.005)


@contextlib.contextmanager
def open_environment(build: Path, parent: Path, seconds: float,
                     conditions: Conditions) -> Iterator[Environment]:
    with tempfile.TemporaryDirectory(prefix="farpool-bench-", dir=parent) as directory:
        environment = Environment(build, Path(directory), seconds, conditions)
        try:
            yield environment
        finally:
            while environment.processes:
                environment.stop(environment.processes[-1])


def read_proc_status(process: Process, field: str, all_threads: bool = False) -> int:
    """Returns a field of /proc/PID/status, summed over all threads if `all_threads` is set."""
    files = Path(f"/proc/{process.pid}").glob("task/*/status" if all_threads else "status")
    return sum(int(line.split()[1]) for file in files for line in file.read_text().splitlines()
               if line.startswith(f"{field}:"))
