"""The documented build and installation steps, on a minimal Debian 12."""

import contextlib

import pytest
from harness import ROOT, wait_until
from host import run_command, try_command
from podman import build_image, run_podman, start_container

pytestmark = pytest.mark.slow

INSTALL = "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq"


def run_script(container, script, user="root"):
    return run_podman("exec", f"--user={user}", container, "bash", "-euc", script)


@pytest.fixture(scope="module")
def toolchain(micromamba, tmp_path_factory):
    """The prefix that deploy/toolchain.sh installed into."""
    prefix = tmp_path_factory.mktemp("toolchain")
    prefix.chmod(0o755)
    run_command(ROOT / "deploy/toolchain.sh", prefix)
    return prefix


@contextlib.contextmanager
def clone_with_sudo(base_image, repository, toolchain):
    """Yields a container, and a function that runs a script in a clone as a user with sudo."""
    options = ["--cap-add=SYS_PTRACE,AUDIT_WRITE", f"--volume={repository}:/origin:ro",
               f"--volume={toolchain}:{toolchain}:ro"]
    # The shell stays as PID 1, to reap orphans as an init does.
    with start_container(*options, base_image, "bash", "-c", "sleep infinity; true") as name:
        run_script(name, f"{INSTALL} --no-install-recommends sudo git && useradd -m builder")
        run_script(name, "echo 'builder ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/builder")
        run_script(name, "cp -r /origin /srv/origin && chown -R builder /srv/origin")
        run_script(name, "git clone /srv/origin ~/farpool", "builder")
        prelude = f"cd ~/farpool; PATH={toolchain}/bin:$PATH"
        yield name, lambda script: run_script(name, f"{prelude}; {script}", "builder")


@pytest.fixture(scope="module")
def package(base_image, repository, toolchain, tmp_path_factory):
    """A directory that holds the .deb."""
    directory = tmp_path_factory.mktemp("package")
    with clone_with_sudo(base_image, repository, toolchain) as (name, run_as_user):
        run_as_user("deploy/package.sh; mkdir /tmp/out; cp build-package/*.deb /tmp/out")
        packages = run_script(name, "dpkg-query -Wf '${Package} '").split()
        assert "libnng-dev" in packages and not {"gcc", "gcc-12", "cmake"} & set(packages)
        run_podman("cp", f"{name}:/tmp/out/.", directory)
    return directory


def test_the_readmes_two_commands_succeed(base_image, repository, toolchain):
    with clone_with_sudo(base_image, repository, toolchain) as (_, run_as_user):
        assert {"5050", "20100"} <= set(run_as_user("deploy/demo.sh").splitlines())
        assert " passed" in run_as_user("tests/run.sh").splitlines()[-1]


def test_the_package_runs_tasks_and_is_purged_completely(base_image, package):
    with start_container(f"--volume={package}:/mnt:ro", base_image, "sleep", "infinity") as name:
        run_script(name, f"{INSTALL} /mnt/*.deb && useradd -m builder")
        script = """
            cd; farpoold &
            until farpool ping >&2; do kill -0 $!; sleep 0.1; done
            farpool await $(farpool submit sum 100); echo
            python3 -c 'import farpool; print(farpool.Executor().submit(pow, 2, 10).result())'
            farpool shutdown --wait >&2
            wait $!"""
        assert run_script(name, script, "builder").split() == ["5050", "1024"]
        run_script(name, "python3 -c 'import farpool'; apt-get purge -y farpool")
        assert run_script(name, "find /usr -name '*farpool*'") == ""


def test_the_unit_serves_and_drains_under_systemd(base_image, package):
    dockerfile = (f"FROM {base_image}\nCOPY . /mnt\n"
                  f"RUN {INSTALL} --no-install-recommends systemd /mnt/*")
    # The unit's sandbox needs mount(2). With no network, its port is reachable only inside.
    options = ["--systemd=always", "--cap-add=SYS_ADMIN"]
    with (
        build_image(package, "--file=-", input=dockerfile) as image,
        start_container(*options, image, "/lib/systemd/systemd", network="--network=none") as name,
    ):
        wait_until(lambda: not try_command("podman", "exec", name, "systemctl", "show").returncode)
        farpool = "farpool --server 127.0.0.1:7477 --token-file /var/lib/farpool/keys/admin.token"
        wait_for_server = f"until {farpool} ping; do systemctl is-active farpoold; sleep 0.1; done"
        run_script(name, f"systemctl enable --now farpoold; {wait_for_server}")
        assert run_script(name, f"{farpool} run -n -- id -un") == "farpool"

        def run_task(script):
            return run_script(name, f"{farpool} run -n -- sh -c '{script}'")

        assert " ro," in run_task("findmnt -no TARGET,OPTIONS -T /usr")
        assert run_task("pwd; echo $HOME").split() == ["/var/lib/farpool-work"] * 2
        assert run_task("touch file; ls -A") == "file"
        assert run_task("ulimit -Sn") == "1024"
        assert run_script(name, "systemctl show farpoold -P Delegate") == "yes"

        handle = run_script(name, f"{farpool} submit -- sh -c 'sleep 2; echo finished'")
        wait_until(lambda: "running" in run_script(name, f"{farpool} status {handle}"))
        run_script(name, f"systemctl restart farpoold; {wait_for_server}")
        assert run_script(name, f"{farpool} await {handle}") == "finished"

        run_script(name, "dpkg --remove farpool")
        assert run_script(name, "systemctl is-active farpoold || true") == "inactive"
