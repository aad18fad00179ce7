import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from harness import BUILD, SANITIZED, TIMEOUT

PACKAGE_PATH = str(BUILD / "share" / "farpool" / "python")
sys.path.append(PACKAGE_PATH)

# An ordinary interpreter cannot load an instrumented extension. ../test_python_sanitized.py runs
# these tests in one that can.
if SANITIZED and Path(sys.executable).name != "sanitized_python":
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def client_options(server):
    """The arguments of Client and Executor for the server's TCP port."""
    return dict(server=server.url, token_file=server.token_file)


@pytest.fixture
def make_script(server, temp_directory):
    """make_script(text, **{path: text}) writes a program and its modules, and returns a Script."""
    def write_script(text, **modules):
        for path, source in {"main.py": text, **modules}.items():
            (temp_directory / "program" / path).parent.mkdir(parents=True, exist_ok=True)
            (temp_directory / "program" / path).write_text(textwrap.dedent(source))
        return Script(temp_directory / "program" / "main.py", server.cli.env)
    return write_script


class Script:
    def __init__(self, path, env):
        self.path = path
        self.env = env | {"PYTHONPATH": PACKAGE_PATH, "PYTHONDONTWRITEBYTECODE": "1"}

    def start(self, *args, **variables):
        return subprocess.Popen([sys.executable, self.path, *args], env=self.env | variables,
                                cwd=self.path.parent, text=True, stdout=subprocess.PIPE,
                                stderr=subprocess.PIPE)

    def run(self, *args, **variables):
        """Requires success, and returns stdout and stderr."""
        process = self.start(*args, **variables)
        streams = process.communicate(timeout=TIMEOUT)
        assert process.returncode == 0, streams[1]
        return streams
