"""Limits on a task's memory, processes and time, and memory pressure in the server's cgroup."""
import os
import sys
import uuid
from pathlib import Path

import pytest

from harness import wait_until

MIB = 1 << 20
CGROUP_V2 = Path("/sys/fs/cgroup")
CGROUP_V1 = CGROUP_V2 / "memory"

CONFIG = """
[pool other]
threads = 1
[command shell]
argv = sh
memory = 100MiB
max-processes = 20
[command short]
argv = sleep 999
timeout = 200ms
pool = other
[worker allocate]
argv = perl worker.pl
memory = 100MiB
"""

# Allocates the requested MiB, and responds with its pid unless that is more than 1.
WORKER = r"""
open(my $socket, "+<&=", 3) or die;
while (my $header = <$socket>) {
    read($socket, my $mib, (split ' ', $header)[1]);
    if ($mib > 1) { my $data = "x" x ($mib << 20); sleep 999 }
    syswrite($socket, "ok " . length($$) . "\n$$");
}"""


def make_allocator(mib, then="sleep 999"):
    return f"""perl -e '$| = 1; $data = "x"; $data x= {mib} << 20; print "ready\\n"; {then}'"""


@pytest.fixture
def make_cgroup():
    """make_cgroup(memory_bytes=None) returns a new cgroup and the wrapper that joins it."""
    created = []

    def create_cgroup(memory_bytes=None):
        controllers = CGROUP_V2 / "cgroup.subtree_control"
        is_v2 = controllers.exists() and {"memory", "pids"} <= set(controllers.read_text().split())
        if not (is_v2 or memory_bytes):
            pytest.skip("needs the memory and pids controllers in cgroup v2")
        parent = CGROUP_V2
        if not is_v2:  # Stay inside any limit that the test run itself has.
            lines = Path("/proc/self/cgroup").read_text().splitlines()
            own = next((line.split(":")[2] for line in lines if ":memory:" in line), "/")
            parent = CGROUP_V1 / own.lstrip("/")
        path = parent / f"farpool-test-{uuid.uuid4().hex}"
        try:
            path.mkdir()
        except OSError:
            pytest.skip("cannot create a cgroup")
        created.append(path)
        if memory_bytes:
            (path / ("memory.max" if is_v2 else "memory.limit_in_bytes")).write_text(
                str(memory_bytes))
            swap = path / ("memory.swap.max" if is_v2 else "memory.memsw.limit_in_bytes")
            if swap.exists():
                swap.write_text("0" if is_v2 else str(memory_bytes))
        else:
            os.setxattr(path, "trusted.delegate", b"1")  # as systemd does for Delegate=
        return path, ["sh", "-c", f'echo 0 >{path}/cgroup.procs && exec "$@"', "sh"]

    yield create_cgroup
    for path in created:
        if (path / "server").exists():
            (path / "server").rmdir()
        path.rmdir()  # fails if a task's cgroup has leaked


@pytest.fixture(params=["monitor", "cgroup"])
def limited_server(request, make_cgroup, make_server):
    cgroup, wrapper = make_cgroup() if request.param == "cgroup" else (None, ())
    server = make_server("--threads", 2, config=CONFIG, wrapper=wrapper)
    (server.directory / "worker.pl").write_text(WORKER)
    if cgroup:
        assert "/task-" in server.cli("call", "shell", "cat /proc/self/cgroup")
    return server


def run_to_final_state(cli, *arguments):
    handle = cli("submit", *arguments)
    cli.run("await", handle)
    return cli.get_status(handle)


def test_a_tree_over_its_memory_limit_is_killed_and_other_tasks_continue(limited_server, latch):
    cli = limited_server.cli
    bystander = cli("submit", "--", *latch.command)
    allocator = make_allocator(40)
    status = run_to_final_state(cli, "shell", f"{allocator} & setsid {allocator} & {allocator}")
    assert (status["state"], status["reason"]) == ("failed", "out_of_memory")
    assert "memory limit of 100MiB" in status["message"]
    assert status["peak_memory_bytes"] >= 100 * MIB
    latch.release()
    cli("await", bystander)


def test_pages_that_processes_share_count_once(limited_server):
    forks = "fork; fork; select undef, undef, undef, 0.3; 1 while wait > 0"
    assert limited_server.cli("call", "shell", make_allocator(60, forks)) == "ready"


def test_a_task_can_lower_its_limits_but_not_raise_them(limited_server):
    cli = limited_server.create_token("team", "caller")
    assert "limit of 20MiB" in cli.expect_failure("call", "--memory", "20MiB", "shell",
                                                  make_allocator(40), code=1)
    assert "exceeds the limit of 100MiB" in cli.expect_failure("call", "--memory", "1GiB", "shell")
    assert "exceeds the limit of 200ms" in cli.expect_failure("call", "--timeout", "1h", "short")
    assert "inside the server" in cli.expect_failure("call", "--memory", "1GiB", "echo")


def test_a_command_has_the_limit_that_it_requests(limited_server):
    status = run_to_final_state(limited_server.cli, "--memory", "20MiB", "--", "sh", "-c",
                                make_allocator(40))
    assert status["reason"] == "out_of_memory"


def test_a_worker_over_its_limit_is_replaced(limited_server):
    cli = limited_server.cli
    first_pid = cli("call", "allocate", "1")
    assert cli("call", "--memory", "50MiB", "allocate", "1") == first_pid
    assert "limit of 20MiB" in cli.expect_failure("call", "--memory", "20MiB", "allocate", "30",
                                                  code=1)
    status = run_to_final_state(cli, "allocate", "150")
    assert status["reason"] == "out_of_memory" and "limit of 100MiB" in status["message"]
    assert cli("call", "allocate", "1") != first_pid


def test_a_tree_over_max_processes_fails(limited_server):
    cli = limited_server.cli
    cli("call", "shell", "for i in $(seq 10); do sleep 0.1 & done; wait")
    script = "for i in $(seq 30); do sleep 999 & done; wait"
    assert "max-processes, its limit of 20" in cli.expect_failure("call", "shell", script, code=1)


def test_a_function_has_its_own_timeout_and_default_pool(make_server):
    cli = make_server(config=CONFIG).cli
    status = run_to_final_state(cli, "short")
    assert (status["state"], status["pool"]) == ("timed_out", "other")
    assert run_to_final_state(cli, "--pool", "default", "short")["pool"] == "default"
    cli.expect_failure("call", "short", code=124)


def test_cpu_time_and_peak_memory_cover_descendants_and_are_stored(server):
    burn_cpu = f"{sys.executable} -c 'import time\nwhile time.process_time() < 0.2: pass'"
    status = run_to_final_state(server.cli, "--", "sh", "-c",
                                f"{make_allocator(50, '')}; {burn_cpu}; true")
    assert status["cpu_us"] >= 200_000 and 50 * MIB <= status["peak_memory_bytes"] < 150 * MIB
    server.stop()
    assert server.start().cli.get_status(status["handle"]) == status
    assert " cpu=" in server.cli("status", status["handle"])


def test_under_memory_pressure_the_largest_task_is_killed_before_the_kernel_acts(make_cgroup,
                                                                                 make_server):
    cgroup, wrapper = make_cgroup(512 * MIB)
    cli = make_server("--threads", 3, wrapper=wrapper).cli
    # The page cache fills the cgroup too, but it is reclaimable.
    small = cli("submit", "--", "sh", "-c", "head -c 600M /dev/zero >f; " + make_allocator(40)
                if cgroup.parent != CGROUP_V2 else make_allocator(40))
    wait_until(lambda: cli.run("logs", small).stdout, "the allocation")
    grow = "perl -e 'while (1) { push @data, \"x\" x (1 << 20); select undef, undef, undef, 0.01 }'"
    status = run_to_final_state(cli, "--", "sh", "-c", grow)
    assert status["reason"] == "out_of_memory" and "limit of 512MiB" in status["message"]
    assert cli.get_status(small)["state"] == "running", cli("status", small)
    events = cgroup / ("memory.events" if cgroup.parent == CGROUP_V2 else "memory.oom_control")
    assert "oom_kill 0" in events.read_text()
