import os
import shutil
import ssl

import pytest
from harness import ROOT
from host import try_command, run_command
from podman import build_image, reserve_name, run_podman


@pytest.fixture(scope="session")
def base_image(tmp_path_factory):
    """FARPOOL_BASE_IMAGE, or else a minimal Debian 12 image that mmdebstrap builds."""
    if not shutil.which("podman") or try_command("podman", "info").returncode:
        pytest.skip("no container engine: `podman info` fails")
    if configured_image := os.environ.get("FARPOOL_BASE_IMAGE"):
        yield configured_image
        return
    if os.geteuid():
        pytest.skip("building a base image needs root; or set FARPOOL_BASE_IMAGE")
    archive = tmp_path_factory.mktemp("base") / "base.tar"
    exclusions = [f"--dpkgopt=path-exclude=/usr/share/{part}/*"
                  for part in ("doc", "locale", "man")]
    run_command("mmdebstrap", "--variant=minbase", *exclusions, "bookworm", archive)
    with reserve_name("rmi") as name:
        run_podman("import", archive, name)
        archive.unlink()
        yield f"localhost/{name}"


@pytest.fixture(scope="session")
def micromamba():
    """The path of the host's micromamba."""
    return shutil.which("micromamba") or pytest.skip("micromamba is not in PATH")


@pytest.fixture(scope="session")
def micromamba_image(base_image, micromamba, tmp_path_factory):
    """Replaces mambaorg/micromamba: the base image, and the host's micromamba and CA bundle."""
    context = tmp_path_factory.mktemp("micromamba")
    shutil.copy(micromamba, context)
    shutil.copy(ssl.get_default_verify_paths().cafile, context / "ca-certificates.crt")
    dockerfile = f"FROM {base_image}\nCOPY micromamba /bin/\nCOPY *.crt /etc/ssl/certs/"
    with build_image(context, "--file=-", input=dockerfile) as name:
        yield f"localhost/{name}"


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the tracked files including uncommitted changes."""
    directory = tmp_path_factory.mktemp("repository")
    files = run_command("git", "ls-files", cwd=ROOT).splitlines()
    run_command("cp", "--parents", "--no-dereference", *files, directory, cwd=ROOT)
    run_command("git", "init", "--initial-branch=main", cwd=directory)
    run_command("git", "add", ".", cwd=directory)
    run_command(*"git -c user.name=t -c user.email=t@invalid commit -m.".split(), cwd=directory)
    return directory
