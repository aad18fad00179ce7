"""Server processes, a CLI runner and a fault-injecting TCP proxy for the end-to-end tests."""
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FARPOOL_BUILD", ROOT / "build"))
SANITIZED = bool(os.environ.get("FARPOOL_SANITIZE"))
FARPOOL = str(BUILD / "bin" / "farpool")
FARPOOLD = str(BUILD / "bin" / "farpoold")
TIMEOUT = 60  # seconds; only a failing test waits this long


def wait_until(condition, description="the condition"):
    """Polls condition() for up to TIMEOUT seconds, and returns its first true value."""
    deadline = time.monotonic() + TIMEOUT
    poll_interval = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT} s waiting for {description}"
        time.sleep(poll_interval)
        poll_interval = min(2 * poll_interval, 0.05)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def make_isolated_env(directory):
    """Returns an environment in which every default farpool path is under `directory`."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(("FARPOOL_", "FARPOOLD_"))}
    return env | {"XDG_RUNTIME_DIR": str(directory), "XDG_STATE_HOME": str(directory)}


class Cli:
    """Runs `farpool` in one environment."""

    def __init__(self, env):
        self.env = env

    def with_env(self, **variables):
        """Returns a copy with `variables` set; a value of None unsets the variable."""
        env = self.env | variables
        return Cli({k: str(v) for k, v in env.items() if v is not None})

    def run(self, *args, input=b"", **options):
        """Returns the CompletedProcess, with bytes, whatever its exit code."""
        return subprocess.run([FARPOOL, *map(str, args)], input=input, env=self.env,
                              capture_output=True, timeout=TIMEOUT, **options)

    def __call__(self, *args, **options):
        """Requires success, and returns stdout as stripped text."""
        process = self.run(*args, **options)
        assert process.returncode == 0, process.stderr.decode(errors="replace")
        return process.stdout.decode().strip()

    def expect_failure(self, *args, code=125, **options):
        """Requires exit code `code`, and returns stderr as text."""
        process = self.run(*args, **options)
        assert process.returncode == code, (process.returncode, process.stdout, process.stderr)
        return process.stderr.decode(errors="replace")

    def popen(self, *args, **options):
        pipes = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        return subprocess.Popen([FARPOOL, *map(str, args)], env=self.env, **(pipes | options))

    def run_json(self, command, *args):
        """Runs a command, given as one string, with --json. Returns a list of objects."""
        return [json.loads(line) for line in self(*command.split(), "--json", *args).splitlines()]

    def get_status(self, handle):
        return self.run_json("status", handle)[0]

    def wait_for_state(self, handle, *states):
        wait_until(lambda: self.get_status(handle)["state"] in states, f"{handle} to be {states}")

    def get_stats(self, pool="default"):
        return next(p for p in self.run_json("stats") if p["name"] == pool)


def reserve_port():
    """Returns a bound socket that reserves a port; SO_REUSEADDR lets farpoold bind it too."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


class Server:
    """A farpoold whose UNIX socket path and loopback port are stable across restarts.

    `cli` connects over TCP with the admin token, and `local` over the UNIX socket."""

    def __init__(self, directory, *flags, config=None, env=None, wrapper=(), keys=None):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.state_directory = self.directory / "state"
        self.log_path = self.directory / "server.log"
        self.socket_path = self.directory / "s.sock"
        self.token_file = Path(keys or self.state_directory / "keys") / "admin.token"
        self._port_reservation = reserve_port()
        self.port = self._port_reservation.getsockname()[1]
        self.url = f"tcp://127.0.0.1:{self.port}"
        self.ipc_url = f"ipc://{self.socket_path}"
        self.flags = [*map(str, flags)]
        if keys:
            self.flags += ["--keys", str(keys)]
        if config is not None:
            (self.directory / "farpool.ini").write_text(config)
            self.flags += ["--config", str(self.directory / "farpool.ini")]
        self.env = make_isolated_env(self.directory) | (env or {})
        self.wrapper = [*map(str, wrapper)]
        self.local = Cli(make_isolated_env(self.directory)).with_env(FARPOOL_SERVER=self.ipc_url)
        self.cli = self.local.with_env(FARPOOL_SERVER=self.url, FARPOOL_TOKEN_FILE=self.token_file)
        self.process = None

    def get_argv(self):
        return [
            *self.wrapper, FARPOOLD, "--state-dir",
            str(self.state_directory), "--listen", self.ipc_url, "--listen", self.url, *self.flags
        ]

    def start(self):
        with open(self.log_path, "ab") as log:
            log_offset = log.tell()
            self.process = subprocess.Popen(self.get_argv(), env=self.env, cwd=self.directory,
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def is_listening():
            has_exited = self.process.poll() is not None
            has_logged_url = self.url.encode() in self.log_path.read_bytes()[log_offset:]
            assert not has_exited, self.read_log()
            return has_logged_url
        wait_until(is_listening, "the server to listen")
        return self

    def read_log(self):
        return self.log_path.read_text(errors="replace")

    def wait(self):
        """Returns the exit code."""
        return self.process.wait(TIMEOUT)

    def stop(self):
        """Sends SIGTERM, and requires exit code 0."""
        self.process.terminate()
        assert self.wait() == 0, self.read_log()

    def kill(self):
        self.process.kill()
        self.wait()

    def create_token(self, name, role):
        """Creates a token, and returns a Cli that uses it."""
        token = self.cli("token", "create", name, "--role", role)
        return self.cli.with_env(FARPOOL_TOKEN=token, FARPOOL_TOKEN_FILE=None)

    def read_proc_status(self, field):
        """Returns a field of /proc/PID/status, such as Threads, or VmRSS in KiB."""
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"^{field}:\s*(\d+)", text, re.M).group(1))

    def close(self):
        """Stops the server without a grace period, and requires a log with no sanitizer report."""
        self._port_reservation.close()
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGINT)
            self.process.send_signal(signal.SIGTERM)
            try:
                assert self.wait() == 0, self.read_log()
            finally:
                self.kill()
        assert not self.process or not re.search("Sanitizer|runtime error",
                                                 self.read_log()), self.read_log()


class Latch:
    """A command that blocks until release(): cli("submit", "--", *latch.command)."""

    def __init__(self, path):
        self.path = Path(path)
        self.command = ["sh", "-c", 'until [ -e "$0" ]; do sleep 0.02; done', str(path)]

    def release(self):
        self.path.touch()


class Proxy:
    """Relays loopback TCP to a port, and injects faults on request.

    `to_server` and `to_client` may be set to filter functions, which take each received chunk and
    return the bytes to forward, or None to close that connection."""

    def __init__(self, port):
        self.target_port = port
        self.to_server = self.to_client = lambda data: data
        self.refuse_connections = False
        self.connection_count = 0
        self._forwarding_enabled = threading.Event()
        self._forwarding_enabled.set()
        self._socket_pairs = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"tcp://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def disconnect_all(self):
        for pair in list(self._socket_pairs):
            self._shut_down_sockets(pair, socket.SHUT_RDWR)

    def half_close(self):
        """Shuts down the server-to-client direction only, so that clients read EOF."""
        for client, _ in list(self._socket_pairs):
            self._shut_down_sockets([client], socket.SHUT_WR)

    def pause(self):
        self._forwarding_enabled.clear()

    def resume(self):
        self._forwarding_enabled.set()

    def close(self):
        self._shut_down_sockets([self._listener], socket.SHUT_RDWR)
        self._listener.close()
        self.disconnect_all()
        self.resume()

    @staticmethod
    def _shut_down_sockets(sockets, how):
        for connection in sockets:
            try:
                connection.shutdown(how)
            except OSError:
                pass  # the peer has already closed

    def _accept_connections(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            threading.Thread(target=self._relay_connection, args=[client], daemon=True).start()

    def _relay_connection(self, client):
        with client, socket.socket() as server:
            if self.refuse_connections or server.connect_ex(("127.0.0.1", self.target_port)) != 0:
                return
            pair = (client, server)
            for connection in pair:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket_pairs.append(pair)
            self.connection_count += 1
            response_thread = threading.Thread(target=self._forward_data,
                                               args=[server, client, "to_client"], daemon=True)
            response_thread.start()
            self._forward_data(client, server, "to_server")
            response_thread.join()
            self._socket_pairs.remove(pair)

    def _forward_data(self, source, sink, direction):
        try:
            while data := source.recv(1 << 16):
                self._forwarding_enabled.wait()
                if (data := getattr(self, direction)(data)) is None:
                    break
                sink.sendall(data)
        except OSError:
            pass  # an injected disconnect
        self._shut_down_sockets([source, sink], socket.SHUT_RDWR)
