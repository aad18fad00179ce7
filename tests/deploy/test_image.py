"""The image that deploy/Dockerfile builds, run with the manual's restrictions."""

import contextlib
import json
import os
import re
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from harness import FARPOOLD, ROOT, Cli, wait_until
from host import try_command, find_free_address, run_command
from manifests import get_client_servers
from podman import build_image, inspect_field, reserve_name, run_podman, start_container

STATE_DIRECTORY = "/var/lib/farpool"
WORKING_DIRECTORY = "/var/lib/farpool-work"
RESTRICTIONS = [
    "--cpus=1",
    "--memory=256m",
    "--read-only",
    "--read-only-tmpfs=false",
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
]


class Container(Cli):
    """A running container, and the host's `farpool` configured to connect to it."""

    def __init__(self, name, address, token):
        super().__init__({"FARPOOL_SERVER": address, "FARPOOL_TOKEN": token})
        self.name = name


def is_healthy(name):
    assert inspect_field(name, ".State.Running") == "true"
    return try_command("podman", "--runtime=runc", "healthcheck", "run", name).returncode == 0


@contextlib.contextmanager
def start_server(image, *options, token=None, token_path="keys/admin.token"):
    address = find_free_address()
    listen = f"--env=FARPOOLD_LISTEN=tcp://{address},ipc://{STATE_DIRECTORY}/farpool.sock"
    with start_container(*RESTRICTIONS, listen, *options, image) as name:
        wait_until(lambda: is_healthy(name))
        token = token or run_podman("exec", name, "cat", token_path)
        yield Container(name, address, token)


def get_http_status(url):
    try:
        with urllib.request.urlopen(url) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.fixture(scope="module")
def image(request, base_image):
    """FARPOOL_IMAGE, or else an image built from the working tree."""
    if configured_image := os.environ.get("FARPOOL_IMAGE"):
        yield configured_image
        return
    micromamba_image = request.getfixturevalue("micromamba_image")
    arguments = [f"--build-arg=BASE={base_image}", f"--build-arg=MICROMAMBA={micromamba_image}"]
    with build_image(ROOT, f"--file={ROOT}/deploy/Dockerfile", *arguments) as name:
        yield name


@pytest.fixture(scope="module")
def server(image):
    with start_server(image) as running:
        yield running


def test_the_image_adds_under_15_mb_to_its_base(image, base_image):
    size, base = (int(inspect_field(name, ".Size")) / 1e6 for name in (image, base_image))
    print(f"the image is {size:.1f} MB, of which the base is {base:.1f} MB")
    assert size - base < 15


def test_the_binaries_need_only_debians_libraries(server, tmp_path):
    files = run_podman("exec", server.name, "dpkg", "--listfiles", "farpool").split()
    binaries = [path for path in files if re.search(r"/bin/.|\.so$", path)]
    assert len(binaries) == 5
    for path in binaries:
        run_podman("cp", f"{server.name}:{path}", tmp_path / "binary")
        assert not re.search("RPATH|RUNPATH", run_command("readelf", "-d", tmp_path / "binary"))
        assert "not found" not in run_podman("exec", server.name, "ldd", path)


def test_tasks_cannot_delete_the_store_by_a_relative_path(image):
    with start_server(image) as server:
        handle = server("submit", "sum", "100")
        script = "pwd; cd; pwd; touch file; ls -A; rm -rf ./*"
        assert server("run", "-n", "--", "sh", "-c", script).split() == [
            WORKING_DIRECTORY, WORKING_DIRECTORY, "file"]
        # Over the socket, a command starts in the client's working directory.
        run_podman("exec", server.name, "farpool", "run", "-n", "--", "sh", "-c", "rm -f ./*.db*")
        run_podman("restart", server.name)
        wait_until(lambda: is_healthy(server.name))
        assert server("await", handle) == "5050"
        token = run_podman("exec", server.name, "cat", "keys/admin.token")
        assert token == server.env["FARPOOL_TOKEN"]


def test_tasks_inherit_the_containers_workdir_and_soft_file_limit(image):
    with start_server(image, "--workdir=/usr", "--ulimit=nofile=1024:4096",
                      token_path=f"{STATE_DIRECTORY}/keys/admin.token") as server:
        assert server("run", "-n", "--", "sh", "-c", "pwd; ulimit -Sn").split() == ["/usr", "1024"]
        # PID 1 only reaps orphans. The server is its child.
        script = "cat $(grep -lsx farpoold /proc/[0-9]*/comm | sed s/comm/limits/)"
        limits = run_podman("exec", server.name, "sh", "-c", script)
        assert re.search(r"Max open files +4096 ", limits)


def test_commands_run_unprivileged(server):
    status = server("run", "-n", "--", "cat", "/proc/self/status")
    assert "Uid:\t7477\t" in status and "CapEff:\t0000000000000000" in status


def test_the_pool_is_sized_by_the_cpu_quota(server):
    assert server.get_stats()["settings"]["max"] == 1


def test_the_client_inside_needs_no_token(server):
    assert run_podman("exec", server.name, "farpool", "call", "sum", "100") == "5050"


def test_orphans_leave_no_zombies(server):
    # Each task waits 0.2 s for its idle descendant, so the pool has more threads than CPUs.
    server("pool", "create", "--threads", "16", "orphans")
    server("map", "--pool", "orphans", "--", "sh", "-c", "(sleep 60 &); true",
           input=b"item\n" * 1000)
    # The orphans of `podman exec` go to PID 1 itself, not to a task's supervisor.
    run_podman("exec", server.name, "sh", "-c", "(true &)")

    def list_leftover_processes():
        table = run_podman("exec", server.name, "sh", "-c", "cat /proc/[0-9]*/stat; true")
        return [row for row in table.splitlines() if ") Z " in row or "(sleep)" in row]

    wait_until(lambda: not list_leftover_processes())


def test_a_stop_with_tasks_running_and_queued_loses_none(image):
    http = find_free_address()
    script = 'echo "$0" >>ran; until [ -e go ]; do sleep 0.05; done; echo "result $0"'
    with reserve_name("volume", "rm") as state_volume, reserve_name("volume", "rm") as volume:
        options = [f"--volume={state_volume}:{STATE_DIRECTORY}",
                   f"--volume={volume}:{WORKING_DIRECTORY}", "--env=FARPOOLD_GRACE=60s"]
        with start_server(image, *options, f"--env=FARPOOLD_HTTP={http}") as first:
            handles = [first("submit", "--", "sh", "-c", script, n) for n in range(5)]
            total = first("submit", "sum", "100")
            first.wait_for_state(handles[0], "running")
            assert first.get_status(handles[1])["state"] == "queued"
            assert get_http_status(f"http://{http}/readyz") == 200

            run_podman("kill", "--signal=TERM", first.name)
            wait_until(lambda: get_http_status(f"http://{http}/readyz") == 503)
            assert get_http_status(f"http://{http}/healthz") == 200
            # Not through `podman exec`, which would be killed when the server exits.
            directory = run_podman("volume", "inspect", "--format={{.Mountpoint}}", volume)
            run_command("touch", f"{directory}/go")
            assert run_podman("wait", first.name) == "0"
            assert run_command("cat", f"{directory}/ran") == "0"

        with start_server(image, *options, token=first.env["FARPOOL_TOKEN"]) as second:
            results = second("await", *handles).splitlines()
            assert results == [f"result {n}" for n in range(5)]
            assert second("await", total) == "5050"
            assert run_command("cat", f"{directory}/ran").split() == list("01234")


def test_a_stop_with_default_timeouts_does_not_kill_the_server(image):
    with start_server(image) as server:
        handle = server("submit", "--", "sh", "-c", "trap '' TERM; echo trapped; sleep 600")
        wait_until(lambda: server("logs", handle) == "trapped")
        run_podman("stop", server.name)
        assert inspect_field(server.name, ".State.ExitCode") == "0"
        run_podman("start", server.name)
        wait_until(lambda: is_healthy(server.name))
        assert server.get_status(handle)["state"] in ("cancelled", "lost")


def test_replicas_share_keys_mounted_as_a_kubernetes_secret_is(image, tmp_path):
    # The kubelet links each name into a hidden directory, whose files root and the fsGroup own.
    run_command(FARPOOLD, "--init-keys", tmp_path / "..2030_01_01")
    (tmp_path / "..data").symlink_to("..2030_01_01")
    token = (tmp_path / "..data/admin.token").read_text().strip()
    (tmp_path / "..data/admin.token").unlink()
    for file in (tmp_path / "..data").iterdir():
        (tmp_path / file.name).symlink_to(f"..data/{file.name}")
        file.chmod(0o440)
    run_command("chmod", "3777", tmp_path, tmp_path / "..data")
    run_command("chgrp", "-R", "7477", tmp_path)

    options = [f"--volume={tmp_path}:/etc/farpool/keys:ro", "--env=FARPOOLD_KEYS=/etc/farpool/keys"]
    with (start_server(image, *options, token=token) as first,
          start_server(image, *options, token=token) as second):
        handle = second("submit", "sum", "200")
        first.env["FARPOOL_SERVER"] += "," + second.env["FARPOOL_SERVER"]
        assert first("await", handle) == "20100"


def test_a_kubernetes_client_knows_of_a_replica_that_left_dns(image, tmp_path):
    """Three servers and their clients share a container with no network. /etc/hosts is the DNS."""
    servers = get_client_servers()
    records = [f"127.0.0.{index + 2} {address.partition(':')[0]}\n"
               for index, address in enumerate(servers)]
    hosts = tmp_path / "hosts"
    hosts.write_text("".join(records))
    script = f"""farpoold --init-keys keys
        for index in $(seq 0 {len(servers) - 1}); do
            farpoold --keys keys --state-dir $index --listen 127.0.0.$((index + 2)):7477 &
        done
        wait"""
    options = ["--no-hosts", f"--volume={hosts}:/etc/hosts:ro", f"--workdir={WORKING_DIRECTORY}",
               f"--env=FARPOOL_SERVER={','.join(servers)}", "--env=FARPOOL_RECONNECT=0",
               "--env=FARPOOL_TOKEN_FILE=keys/admin.token", "--entrypoint=sh"]
    with start_container(*options, image, "-c", script, network="--network=none") as name:

        def try_farpool(*arguments):
            return try_command("podman", "exec", name, "farpool", *arguments)

        wait_until(lambda: try_farpool("ping").returncode == 0)
        submit = ["submit", "--key=report", "sum", "100"]
        handle = try_farpool(*submit, f"--server={servers[0]}").stdout.strip()

        hosts.write_text("".join(records[1:]))
        for arguments in (submit, ["status", handle]):
            process = try_farpool(*arguments)
            assert process.returncode == 125 and servers[0] in process.stderr

        hosts.write_text("".join(records))
        assert try_farpool(*submit).stdout.strip() == handle


def test_a_derived_image_adds_a_tool(image):
    examples = ROOT / "docs/examples"
    options = [f"--file={examples}/Dockerfile", f"--from=localhost/{image}"]
    with build_image(examples, *options) as derived, start_server(derived) as server:
        assert server("run", "--", "jq", ".a", input=b'{"a": 7}') == "7"


# Podman's default seccomp profile allows these, and Docker's does not.
DENIED_BY_DOCKER = {
    "unshare", "setns", "mount", "umount", "umount2", "pivot_root", "open_tree", "move_mount",
    "mount_setattr", "fsopen", "fsconfig", "fsmount", "fspick", "pidfd_getfd", "kcmp", "keyctl"}

SANDBOX_CONFIG = f"""
[command confined]
argv = bash -e
cwd = {WORKING_DIRECTORY}
[command unconfined]
argv = bash -e
cwd = {WORKING_DIRECTORY}
sandbox = off
"""

FIND_SERVER = "read -r _ _ _ server _ </proc/$PPID/stat; "
DENIED_SCRIPTS = [
    f"cat {STATE_DIRECTORY}/keys/admin.token",
    f"head -c 1 {STATE_DIRECTORY}/store.db | wc -c | grep 1",
    f"ls {STATE_DIRECTORY}/spool",
    f"touch {STATE_DIRECTORY}/probe",
    f"chmod u+r {STATE_DIRECTORY}",
    "farpool ping --reconnect 0",
    "kill -WINCH $PPID",
    FIND_SERVER + "kill -WINCH $server",
    FIND_SERVER + "wc -c /proc/$server/environ",
    FIND_SERVER + f"cat /proc/$server/root{STATE_DIRECTORY}/keys/admin.token",
]


@pytest.fixture(scope="module")
def docker_server(image, tmp_path_factory):
    """A server with no capabilities, and with the system calls that Docker allows."""
    directory = tmp_path_factory.mktemp("sandbox")
    profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
    for rule in profile["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name not in DENIED_BY_DOCKER]
    profile["syscalls"] = [rule for rule in profile["syscalls"] if rule["names"]]
    (directory / "seccomp.json").write_text(json.dumps(profile))
    (directory / "farpool.ini").write_text(SANDBOX_CONFIG)
    with start_server(image, f"--security-opt=seccomp={directory}/seccomp.json", "--tmpfs=/tmp",
                      f"--volume={directory}/farpool.ini:/etc/farpool/farpool.ini:ro",
                      "--env=FARPOOLD_CONFIG=/etc/farpool/farpool.ini",
                      "--env=FARPOOLD_THREADS=2") as running:
        assert running.run("call", "unconfined", "unshare -U true").returncode != 0
        yield running


@pytest.mark.parametrize("script", DENIED_SCRIPTS)
def test_an_operation_succeeds_only_without_the_sandbox(docker_server, script):
    docker_server("call", "unconfined", script)
    assert docker_server.run("call", "confined", script).returncode != 0


def test_a_confined_task_writes_to_its_working_directory_and_tmp(docker_server):
    script = """printf '#!/bin/sh\\necho ran' >/tmp/s; chmod +x /tmp/s; mkdir -p d; mv /tmp/s d/s
        sleep 99 & kill $!; d/s"""
    assert docker_server("call", "confined", script) == "ran"


def test_a_task_that_exhausts_the_containers_memory_fails_alone(docker_server):
    bystander = docker_server("submit", "confined", "echo started; sleep 999")
    wait_until(lambda: docker_server.run("logs", bystander).stdout)
    handle = docker_server("submit", "confined", "perl -e 'push @data, \"x\" x (1 << 20) while 1'")
    docker_server.run("await", handle)
    assert docker_server.get_status(handle)["reason"] == "out_of_memory"
    assert docker_server.get_status(bystander)["state"] == "running"
    docker_server("cancel", bystander)
