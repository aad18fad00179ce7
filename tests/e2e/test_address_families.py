"""Loopback and wildcard literals work on a host whose other interfaces lack their family."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD

# Runs in a private network namespace, where $1 is the only non-loopback address.
SCRIPT = """
set -e
ip link set lo up
ip address add "$1" dev lo
farpoold --state-dir state --listen "tcp://$2:7477" &
trap 'kill $!; wait' EXIT
until farpool ping --server "$3:7477" --token-file state/keys/admin.token >&2; do
    kill -0 $!
    sleep 0.02
done
farpool call --server "$3:7477" --token-file state/keys/admin.token echo hello
"""


@pytest.mark.parametrize("host_address, listen_host, connect_host", [
    ("192.0.2.1/32", "[::1]", "[::1]"),
    ("fd00::1/128", "0.0.0.0", "127.0.0.1"),
])
def test_literal_of_an_unconfigured_family(tmp_path: Path, host_address: str, listen_host: str,
                                           connect_host: str) -> None:
    unshare = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    path = f"{BUILD / 'bin'}:{os.environ['PATH']}:/usr/sbin"
    if not shutil.which("ip", path=path) or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs iproute2 and user namespaces")
    result = subprocess.run(
        [*unshare, "sh", "-c", SCRIPT, "sh", host_address, listen_host, connect_host],
        cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=30)
    assert result.stdout.strip() == "hello", result.stderr
