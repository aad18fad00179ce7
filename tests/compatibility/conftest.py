import contextlib
import tempfile
from pathlib import Path

import pytest

from released_protocol import ServerProcess


@pytest.fixture
def directory():
    """Like tmp_path, but short enough for the path of a UNIX socket."""
    with tempfile.TemporaryDirectory(prefix="fp-") as name:
        yield Path(name)


@pytest.fixture
def start_server(directory):
    """start_server(*flags, config=None) returns a ServerProcess that runs in `directory`."""
    with contextlib.ExitStack() as stack:
        def start_process(*flags, config=None):
            if config:
                (directory / "farpool.ini").write_text(config)
                flags += ("--config=farpool.ini",)
            server = ServerProcess(directory, *flags)
            stack.callback(server.stop_process)
            return server
        yield start_process
