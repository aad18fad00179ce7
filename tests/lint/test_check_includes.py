import subprocess
import sys
from pathlib import Path

import pytest


def check_tree(root: Path, sources: dict[str, str]) -> list[str]:
    """Writes `sources`, each with the includes named in its value, and returns the violations."""
    for name, includes in sources.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("".join(f"#include {each}\n" for each in includes.split()))
    script = Path(__file__).with_name("check_includes.py")
    process = subprocess.run([sys.executable, script, root], capture_output=True, text=True)
    assert process.returncode == (1 if process.stderr else 0)
    return process.stderr.splitlines()


@pytest.mark.parametrize("source, include, header", [
    ("server/main.c", '"transport/nng/a.h"', "server/transport/nng/a.h"),
    ("server/transport/nng/a.c", '"transport/b.h"', "lib/transport/b.h"),
    ("server/api/a.c", '"transport/b.h"', "lib/transport/b.h"),
    ("server/execution/a.c", '"storage/spool.h"', "server/storage/spool.h"),
    ("server/scheduler/a.c", '"base/b.h"', "lib/base/b.h"),
    ("client/python/native/a.c", "<farpool/b.h>", "lib/include/farpool/b.h"),
])
def test_a_downward_include_passes(tmp_path: Path, source: str, include: str, header: str) -> None:
    assert check_tree(tmp_path, {source: f"<stdio.h> {include}", header: ""}) == []


@pytest.mark.parametrize("source, include, header", [
    ("server/scheduler/a.c", '"api/b.h"', "server/api/b.h"),
    ("server/api/a.c", '"transport/b.h"', "server/transport/b.h"),
    ("server/api/a.c", '"server.h"', "server/server.h"),
    ("server/storage/a.c", '"execution/b.h"', "server/execution/b.h"),
    ("server/execution/a.c", '"storage/b.h"', "server/storage/b.h"),
    ("server/log/a.c", '"client/b.h"', "lib/client/b.h"),
    ("lib/base/a.h", '"../text/b.h"', "lib/text/b.h"),
    ("lib/executor/a.c", "<text/b.h>", "lib/text/b.h"),
    ("lib/client/a.c", '"log/b.h"', "server/log/b.h"),
    ("client/cli/a.c", '"config/b.h"', "server/config/b.h"),
    ("client/python/a.c", '"../../server/log/b.h"', "server/log/b.h"),
])
def test_an_upward_include_fails(tmp_path: Path, source: str, include: str, header: str) -> None:
    assert check_tree(tmp_path, {source: f"<stdio.h> {include}", header: ""}) == [
        f"{source}:2: {Path(source).parent} may not include {header}"]


def test_a_cycle_through_source_files_fails(tmp_path: Path) -> None:
    headers = {f"lib/base/{name}.h": "" for name in "abc"}
    sources = {"lib/base/a.c": '"a.h" "b.h"', "lib/base/b.c": '"b.h" "base/c.h"'}
    assert check_tree(tmp_path, headers | sources) == []
    assert check_tree(tmp_path, {"lib/base/c.c": '"a.h"'}) == [
        "include cycle: lib/base/a -> lib/base/b -> lib/base/c -> lib/base/a"]


def test_a_directory_that_is_in_no_layer_fails(tmp_path: Path) -> None:
    assert check_tree(tmp_path, {"server/misc/a.c": ""}) == [
        "server/misc/a.c: server/misc is not a layer in DEPENDENCIES of check_includes.py"]
