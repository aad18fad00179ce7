"""The Compose file, the Kubernetes manifests and the unit agree with the server's behaviour."""

import re
import subprocess
import urllib.error
import urllib.request

import pytest
from harness import BUILD, FARPOOLD, ROOT, Server
from host import find_free_address, run_command
from manifests import get_client_servers, load_manifest

MAX_STOP_OVERHEAD = 3  # seconds that a stop may take in addition to --grace
DOCKER_STOP_TIMEOUT = 10

COMPOSE_SERVICE = load_manifest("compose")["services"]["farpool"]
STATEFUL_SET = load_manifest("kubernetes/statefulset")["spec"]
POD = STATEFUL_SET["template"]["spec"]
CONTAINER = POD["containers"][0]


def parse_seconds(text):
    return int(text.removesuffix("s"))


def test_every_stop_timeout_exceeds_the_servers_stop_time():
    default_grace = re.search(r"--grace\b.*?\b(\d+s)\b", run_command(FARPOOLD, "--help"), re.S)[1]
    unit = (ROOT / "deploy/systemd/farpoold.service").read_text()
    pod_environment = {each["name"]: each["value"] for each in CONTAINER["env"]}
    expected_rows = [
        ("`docker stop`", default_grace, DOCKER_STOP_TIMEOUT),
        ("Compose", COMPOSE_SERVICE["environment"]["FARPOOLD_GRACE"],
         parse_seconds(COMPOSE_SERVICE["stop_grace_period"])),
        ("Kubernetes", pod_environment["FARPOOLD_GRACE"], POD["terminationGracePeriodSeconds"]),
        ("systemd", default_grace, int(re.search(r"^TimeoutStopSec=(\d+)", unit, re.M)[1])),
    ]
    manual = (ROOT / "docs/deployment.md").read_text()
    for name, grace, timeout in expected_rows:
        assert parse_seconds(grace) + MAX_STOP_OVERHEAD < timeout, name
        assert f"| {name} | {parse_seconds(grace)} s | {timeout} s" in manual


def test_compose_restarts_the_server_after_a_reboot():
    assert COMPOSE_SERVICE["restart"] in ("always", "unless-stopped")


def test_tasks_can_execute_files_in_tmp():
    manual = (ROOT / "docs/deployment.md").read_text()
    mounts = COMPOSE_SERVICE["tmpfs"] + re.findall(r"--tmpfs ([^\s`]+)", manual)
    assert set(mounts) == {"/tmp:exec"}


def test_the_working_directory_has_its_own_volume():
    assert "work:/var/lib/farpool-work" in COMPOSE_SERVICE["volumes"]
    assert {"name": "work", "mountPath": "/var/lib/farpool-work"} in CONTAINER["volumeMounts"]


def test_clients_are_given_one_name_for_each_replica():
    assert get_client_servers() == [f"farpool-{index}.farpool.farpool.svc:7477"
                                    for index in range(STATEFUL_SET["replicas"])]


@pytest.fixture
def server(tmp_path_factory):
    """A server that is not started yet, with the smallest store and an `http_address`."""
    http_address = find_free_address()
    server = Server(tmp_path_factory.mktemp("s"), "--max-store=128KiB", f"--http={http_address}")
    server.http_address = http_address
    yield server
    server.close()


def run_probe(server, name):
    """Runs the container's probe `name` as the kubelet does, and returns whether it succeeded."""
    probe = CONTAINER[name]
    if "exec" in probe:
        environment = server.local.env | {"PATH": str(BUILD / "bin")}
        return subprocess.run(probe["exec"]["command"], env=environment).returncode == 0
    try:
        urllib.request.urlopen(f"http://{server.http_address}{probe['httpGet']['path']}").close()
    except urllib.error.URLError:
        return False
    return True


def test_the_startup_probe_requires_a_server_that_answers_calls(server):
    assert CONTAINER["startupProbe"]["exec"]["command"] == ["farpool", "ping"]
    assert not run_probe(server, "startupProbe")
    server.start()
    assert run_probe(server, "startupProbe") and run_probe(server, "readinessProbe")


def test_a_replica_with_a_full_store_is_not_ready_and_is_not_restarted(server):
    server.start()
    for _ in range(20):
        server.cli.run("submit", "--delay=1h", "echo", "-", input=bytes(50_000))
    server.stop()
    server.start()
    assert not run_probe(server, "readinessProbe")
    assert run_probe(server, "startupProbe") and run_probe(server, "livenessProbe")
