import contextlib
import itertools
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import Latch, Proxy, Server
from wire import Wire

# A background job ignores SIGINT, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def temp_directory():
    """Like tmp_path, but short enough for the path of a UNIX socket."""
    path = Path(tempfile.mkdtemp(prefix="fp-"))
    yield path
    shutil.rmtree(path)


@pytest.fixture
def make_server(temp_directory):
    """make_server(*flags, config=, env=, wrapper=, keys=, start=True) returns a Server."""
    server_indices = itertools.count()
    with contextlib.ExitStack() as stack:
        def create_server(*flags, start=True, **options):
            server = Server(temp_directory / f"server{next(server_indices)}", *flags, **options)
            stack.callback(server.close)
            return server.start() if start else server
        yield create_server


@pytest.fixture
def server(make_server):
    return make_server("--threads", 2)


@pytest.fixture
def cli(server):
    return server.cli


@pytest.fixture
def latch(temp_directory):
    return Latch(temp_directory / "latch")


@pytest.fixture
def make_proxy():
    """make_proxy(server) returns a Proxy that forwards to the server's TCP port."""
    with contextlib.ExitStack() as stack:
        yield lambda server: stack.enter_context(contextlib.closing(Proxy(server.port)))


@pytest.fixture
def connect(make_server):
    """connect(server, token=None, ...) returns a Wire, which closes before the server does."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            contextlib.closing(Wire(*args, **options)))


@pytest.fixture
def wire(server, connect):
    return connect(server)


def pytest_addoption(parser):
    parser.addoption("--full-scale", action="store_true",
                     help="run the kill storm, soak and size tests at their full size")


@pytest.fixture
def scale(request):
    """scale(default, full) returns `full` under --full-scale, and otherwise `default`."""
    return lambda default, full: full if request.config.getoption("--full-scale") else default
