"""pip installs the package, and a server chooses among interpreters."""
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, SANITIZED, TIMEOUT

pytestmark = pytest.mark.skipif(SANITIZED, reason="the wheel is not built with sanitizers")

PROGRAM = """
import enum, farpool, sys
class Color(enum.Enum):
    RED = 1
def describe(color): return color, sys.version_info[:2]
with farpool.Executor() as executor:
    assert executor.submit(describe, Color.RED).result() == describe(Color.RED)
for line in open("/proc/self/maps"):
    if "libnng" in line or "libsodium" in line or "libmbed" in line:
        assert line.split()[-1].startswith(sys.prefix), line
"""


def run_command(*argv, **options):
    finished = subprocess.run(argv, capture_output=True, text=True, timeout=10 * TIMEOUT, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.mark.timeout(900)
def test_the_wheel_runs_in_fresh_environments(make_server, temp_directory, scale):
    """With --full-scale, also builds from a git URL, and runs on conda-forge's newest Python."""
    interpreters = ["/usr/bin/python3"]
    source = scale(ROOT / "client/python", f"git+file://{ROOT}#subdirectory=client/python")
    if scale(False, True) and shutil.which("micromamba"):
        run_command("micromamba", "create", "-qy", "-p", temp_directory / "conda", "-c",
                    "conda-forge", "python")
        interpreters.append(temp_directory / "conda/bin/python")
    server = make_server(*(flag for path in interpreters for flag in ("--python", path)))
    for index, interpreter in enumerate(interpreters):
        run_command(interpreter, "-m", "venv", temp_directory / f"venv{index}")
        python = temp_directory / f"venv{index}/bin/python"
        if index == 0:
            run_command(python, "-m", "pip", "wheel", "--no-index", "-w", temp_directory, source)
        [wheel] = temp_directory.glob("farpool-*-cp311-abi3-*.whl")
        run_command(python, "-m", "pip", "install", "--no-index", wheel)
        run_command(python, "-I", "-c", PROGRAM, env=server.cli.env)


def test_the_client_selects_the_interpreter_of_its_version(make_server, make_script):
    """The default interpreter here only reports a version, so using it would fail."""
    program = make_script("import farpool; assert farpool.Executor().submit(abs, -1).result() == 1")
    other_interpreter = Path(program.path.parent, "other-python")
    other_interpreter.write_text("#!/bin/sh\nprintf python3.4\n")
    other_interpreter.chmod(0o755)
    server = make_server("--python", other_interpreter, "--python", sys.executable)
    program.run(FARPOOL_SERVER=server.ipc_url)


def test_two_interpreters_of_one_version_are_an_error(make_server):
    server = make_server("--python", sys.executable, "--python", sys.executable, start=False)
    finished = subprocess.run(server.get_argv(), env=server.env, capture_output=True, text=True,
                              timeout=TIMEOUT)
    assert finished.returncode != 0 and "'python%d.%d'" % sys.version_info[:2] in finished.stderr
