"""Images and containers that need no registry. Each is removed when its context ends."""

import contextlib
import uuid

from host import try_command, run_command

# The host's network needs no bridge or firewall rules. Servers listen on loopback only.
NETWORK = "--network=host"
# podman's own defaults are above the hard limits of some hosts.
LIMITS = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]


def run_podman(*arguments, **options):
    return run_command("podman", "--runtime=runc", *arguments, **options)


@contextlib.contextmanager
def reserve_name(*remove_command):
    """Yields a unique name, and passes it to podman's `remove_command` on exit."""
    name = f"farpool-test-{uuid.uuid4().hex[:12]}"
    try:
        yield name
    finally:
        try_command("podman", *remove_command, name)


@contextlib.contextmanager
def build_image(context, *options, **run_options):
    # Health checks are not part of the OCI format.
    flags = ["--format=docker", "--pull=never", "--layers=false", "--force-rm", NETWORK, *LIMITS]
    with reserve_name("rmi") as name:
        run_podman("build", *flags, f"--tag={name}", *options, context, **run_options)
        yield name


@contextlib.contextmanager
def start_container(*arguments, network=NETWORK):
    with reserve_name("rm", "--force", "--volumes", "--time=0") as name:
        run_podman("run", "--detach", f"--name={name}", network, *LIMITS, *arguments)
        try:
            yield name
        finally:
            log = try_command("podman", "logs", "--tail=40", name)
            print(log.stdout, log.stderr)


def inspect_field(name, field):
    return run_podman("inspect", "--format={{%s}}" % field, name)
