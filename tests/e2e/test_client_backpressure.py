"""The client library waits at the server's memory limit, acknowledges results, and fills pools."""
import hashlib
import os

from harness import wait_until


def test_map_waits_at_the_memory_limit(make_server):
    server = make_server("--max-queued-bytes", "2MiB", "--max-payload", "1MiB", "--threads", 2,
                         config="[command measure]\nargv = wc -c\n")
    sizes = [200_000 + index for index in range(60)]
    items = b"".join(b"x" * size + b"\n" for size in sizes)
    assert server.cli("map", "-j", 60, "measure", input=items).split() == list(map(str, sizes))


def test_concurrent_stdin_streams_are_intact_at_the_memory_limit(make_server, temp_directory):
    server = make_server("--max-queued-bytes", "2MiB", "--max-payload", "1MiB", "--threads", 4)
    data = os.urandom(8 << 20)
    path = temp_directory / "input"
    path.write_bytes(data)
    processes = []
    for _ in range(4):
        with path.open("rb") as stdin:
            processes.append(server.cli.popen("run", "--", "sha256sum", stdin=stdin))
    for process in processes:
        stdout, stderr = process.communicate()
        assert stdout[:64].decode() == hashlib.sha256(data).hexdigest(), stderr


def test_result_received_by_the_cli_becomes_evictable(make_server):
    server = make_server("--max-store", "4MiB")
    first = server.cli("submit", "--", "head", "-c", 50_000, "/dev/zero")
    server.cli("await", first)

    def is_first_evicted():
        server.cli("run", "-n", "--", "head", "-c", 500_000, "/dev/zero")
        return server.cli.run("status", first).returncode == 125

    wait_until(is_first_evicted, "the fetched result to be evicted")


def test_map_grows_the_pools_of_several_servers_to_max(make_server, latch):
    servers = [make_server("--core", 1, "--max", 4, "--queue", 5) for _ in range(2)]
    cli = servers[0].local.with_env(FARPOOL_SERVER=",".join(s.ipc_url for s in servers))
    items = servers[0].directory / "items"
    items.write_text("item\n" * 30)
    with items.open() as stdin:
        process = cli.popen("map", "--", *latch.command, stdin=stdin)
    wait_until(lambda: [s.cli.get_stats()["active"] for s in servers] == [4, 4], "8 running tasks")
    latch.release()
    assert process.wait() == 0
