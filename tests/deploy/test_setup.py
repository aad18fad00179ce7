"""deploy/setup.sh checks the toolchain before it installs anything."""

import shutil

import pytest
from harness import ROOT
from host import try_command


@pytest.fixture
def run_setup(tmp_path):
    """run_setup(cc=, cmake=) runs setup.sh with stubs that print those version lines."""
    def write_stub(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run_with_stubs(**version_lines):
        for name in ("bash", "sed", "sort", "cat"):
            (tmp_path / name).symlink_to(shutil.which(name))
        write_stub("dpkg-query", "echo installed")
        for name, line in version_lines.items():
            write_stub(name, f'[ "$1" = --version ] && echo {line} || echo {line.split()[-1]}')
        return try_command(ROOT / "deploy/setup.sh", env={"PATH": str(tmp_path), "CC": ""})
    return run_with_stubs


@pytest.mark.parametrize("version_lines, expected_messages", [
    ({}, ["GCC 16 or later, and 'cc' was not found",
          "CMake 4.4 or later, and 'cmake' was not found"]),
    ({"cc": "gcc 12", "cmake": "cmake version 4.4.0"}, ["GCC 16 or later, and 'cc' is version 12"]),
    ({"cc": "clang 16.0.6", "cmake": "cmake version 4.10.1"},
     ["clang 22 or later, and 'cc' is version 16.0.6"]),
    ({"cc": "gcc 16.2.0", "cmake": "cmake version 3.25.1"},
     ["CMake 4.4 or later, and 'cmake' is version 3.25.1"]),
    ({"cc": "gcc 16", "cmake": "cmake version 4.4.0"}, []),
])
def test_each_missing_or_old_tool_is_reported(run_setup, version_lines, expected_messages):
    process = run_setup(**version_lines)
    assert [line for line in process.stderr.splitlines() if line.startswith("setup.sh:")] == [
        f"setup.sh: farpool requires {message}" for message in expected_messages]
    assert process.returncode == (1 if expected_messages else 0)
    assert ("deploy/toolchain.sh" in process.stderr) == bool(expected_messages)
