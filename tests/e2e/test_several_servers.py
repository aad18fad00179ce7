"""One client connected to three servers that share a key directory."""
import collections
import contextlib
import itertools
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import FARPOOLD, TIMEOUT, wait_until


@pytest.fixture
def servers(make_server, temp_directory):
    subprocess.run([FARPOOLD, "--init-keys", temp_directory / "keys"], check=True,
                   capture_output=True)
    return [make_server("--threads", 2, keys=temp_directory / "keys", env={"REPLICA": str(number)})
            for number in range(3)]


@pytest.fixture
def cluster_cli(servers):
    return servers[0].cli.with_env(FARPOOL_SERVER=",".join(server.url for server in servers))


def get_store_id(handle):
    return handle.rpartition("-")[0]


@contextlib.contextmanager
def run_rolling_restart(servers):
    """Restarts each server once it has run 3 tasks. Yields an event that is set at the end."""
    restart_finished = threading.Event()

    def restart_servers():
        try:
            for server in servers:
                wait_until(lambda: server.cli.get_stats()["completed"] >= 3,
                           "the server to be used")
                server.stop()
                server.start()
            wait_until(lambda: servers[-1].cli.get_stats()["completed"] >= 3,
                       "the last server to be used")
        finally:
            restart_finished.set()
    with ThreadPoolExecutor(1) as pool:
        restart_future = pool.submit(restart_servers)
        yield restart_finished
        restart_future.result()


def test_rolling_restart_fails_no_map_item_and_repeats_none(servers, cluster_cli, temp_directory):
    run_log = temp_directory / "runs"
    script = 'echo "$1" >> "$0"; sleep 0.02; echo "$1"'
    mapper = cluster_cli.popen("map", "--", "sh", "-c", script, run_log, stdin=subprocess.PIPE,
                               bufsize=0)
    with run_rolling_restart(servers) as restart_finished:
        for count in itertools.count(20, 20):
            lines = [f"{number}\n".encode() for number in range(count - 20, count)]
            mapper.stdin.write(b"".join(lines))
            assert [mapper.stdout.readline() for _ in lines] == lines
            if restart_finished.is_set():
                break
    _, stderr = mapper.communicate(timeout=TIMEOUT)
    assert mapper.returncode == 0, stderr
    assert sorted(map(int, run_log.read_text().split())) == list(range(count))


def test_rolling_restart_fails_no_item_at_full_throughput(servers, cluster_cli):
    mapper = cluster_cli.popen("map", "echo", stdin=subprocess.PIPE)
    with ThreadPoolExecutor(1) as pool, run_rolling_restart(servers) as restart_finished:
        def write_items():
            with mapper.stdin:
                for count in itertools.count(1000, 1000):
                    mapper.stdin.write(b"".join(b"%d\n" % n for n in range(count - 1000, count)))
                    if restart_finished.wait(0.01):
                        return count
        item_count = pool.submit(write_items)
        stdout = mapper.stdout.read()
    assert mapper.wait(TIMEOUT) == 0, mapper.stderr.read()
    assert stdout == b"".join(b"%d\n" % n for n in range(item_count.result()))


def test_rolling_restart_loses_no_submitted_task_and_repeats_none(servers, cluster_cli,
                                                                  temp_directory):
    run_log = temp_directory / "runs"
    handles = []
    with run_rolling_restart(servers) as restart_finished:
        while not restart_finished.is_set():
            script = f'echo {len(handles)} | tee -a "$0"; sleep 0.1'
            handles.append(cluster_cli("submit", "--", "sh", "-c", script, run_log))
    numbers = list(range(len(handles)))
    assert list(map(int, cluster_cli("await", *handles).split())) == numbers
    assert sorted(map(int, run_log.read_text().split())) == numbers


def test_separate_submits_go_to_the_least_loaded_server(cluster_cli):
    handles = [cluster_cli("submit", "sleep", 600000) for _ in range(6)]
    assert list(collections.Counter(map(get_store_id, handles)).values()) == [2, 2, 2]


def test_server_that_is_busy_gets_few_map_items(servers, cluster_cli, latch):
    script = 'if [ $REPLICA = 0 ]; then "$@"; fi; echo $REPLICA'
    mapper = cluster_cli.popen("map", "--unordered", "--", "sh", "-c", script, "sh", *latch.command,
                               stdin=subprocess.PIPE, bufsize=0)
    mapper.stdin.write(b"item\n" * 60)
    assert {mapper.stdout.readline() for _ in range(56)} == {b"1\n", b"2\n"}
    latch.release()
    stdout, _ = mapper.communicate(timeout=TIMEOUT)
    assert (mapper.returncode, len(stdout.split())) == (0, 4)


def test_task_that_one_full_pool_refuses_runs_on_another_server(servers, cluster_cli):
    cluster_cli("pool", "create", "small", "--threads", 1, "--queue", "handoff")
    servers[2].cli("submit", "sleep", 600000)
    servers[2].cli("submit", "sleep", 600000)  # the most loaded server is tried last
    handles = [cluster_cli("submit", "--pool", "small", "sleep", 600000) for _ in range(3)]
    assert len(set(map(get_store_id, handles))) == 3
    assert "small" in cluster_cli.expect_failure("submit", "--pool", "small", "sleep", 600000)


def test_task_goes_to_the_server_that_has_its_pool(servers, cluster_cli):
    servers[1].cli("pool", "create", "unique")
    assert cluster_cli("map", "--pool", "unique", "echo", input=b"x\n" * 100).split() == ["x"] * 100
    assert cluster_cli("await", cluster_cli("submit", "--pool", "unique", "sum", 100)) == "5050"
    assert "no pool 'absent'" in cluster_cli.expect_failure("call", "--pool", "absent", "echo")


def test_clients_that_race_with_one_key_get_one_task(servers, cluster_cli):
    orders = itertools.permutations(server.url for server in servers)
    clients = [cluster_cli.with_env(FARPOOL_SERVER=",".join(urls)) for urls in orders]
    submitters = [client.popen("submit", "--key", "k", "sum", 100) for client in clients]
    handles = {
        submitter.communicate(timeout=TIMEOUT)[0].decode().strip()
        for submitter in submitters
    }
    assert {task["handle"] for task in cluster_cli.run_json("list")} == handles
    assert len(handles) == 1


def test_idempotency_key_is_found_on_any_server(servers, cluster_cli):
    for number, server in enumerate(servers):
        handle = server.cli("submit", "--key", f"key{number}", "sum", 100)
        assert cluster_cli("submit", "--key", f"key{number}", "sum", 100) == handle
    assert "key" in cluster_cli.expect_failure("submit", "--key", "key2", "sum", 200)


def test_key_is_refused_while_a_server_that_may_have_it_is_down(servers, cluster_cli):
    reachable = servers[0].cli("submit", "--key", "reachable", "sum", 100)
    unreachable = servers[1].cli("submit", "--key", "unreachable", "sum", 100)
    servers[1].stop()
    assert cluster_cli("submit", "--key", "reachable", "sum", 100) == reachable
    assert servers[1].url in cluster_cli.expect_failure("submit", "--key", "unreachable", "sum",
                                                        100)
    servers[1].start()
    assert cluster_cli("submit", "--key", "unreachable", "sum", 100) == unreachable


def test_task_goes_to_the_server_of_its_dependencies(servers, cluster_cli):
    dependencies = [server.cli("submit", "sum", 100) for server in servers]
    for number, dependency in enumerate(dependencies):
        for key in [], ["--key", f"key{number}"]:
            dependent = cluster_cli("submit", "--after", dependency, *key, "sum", 200)
            assert get_store_id(dependent) == get_store_id(dependency)
            assert cluster_cli("await", dependent) == "20100"
    assert "one server" in cluster_cli.expect_failure("submit", "--after", dependencies[0],
                                                      "--after", dependencies[1], "echo")


def test_await_any_spans_servers(servers, cluster_cli):
    slow = [server.cli("submit", "sleep", 600000) for server in servers[:2]]
    assert cluster_cli("await", "--any", *slow, servers[2].cli("submit", "sum", 100)) == "5050"


def test_server_that_is_down_is_skipped_and_named(servers, cluster_cli):
    handles = [server.cli("submit", "sum", 100) for server in servers]
    servers[0].stop()
    assert cluster_cli("call", "sum", 100) == "5050"
    assert servers[0].url in cluster_cli.expect_failure("status", handles[0])
    listing = cluster_cli.run("list")
    assert all(handle.encode() in listing.stdout for handle in handles[1:])
    assert servers[0].url.encode() in listing.stderr


def test_token_creation_and_shutdown_apply_to_every_server(servers, cluster_cli):
    token = cluster_cli("token", "create", "ci", "--role", "caller")
    for server in servers:
        assert server.cli.with_env(FARPOOL_TOKEN=token)("call", "sum", 100) == "5050"
    cluster_cli("shutdown", "--wait")
    assert [server.wait() for server in servers] == [0, 0, 0]
