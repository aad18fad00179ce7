"""The task store in a running server: its directory, its limits and write failures."""
import contextlib
import re
import resource
import sqlite3
import subprocess

from harness import TIMEOUT, wait_until


def expect_startup_failure(server):
    process = subprocess.run(server.get_argv(), env=server.env, capture_output=True, text=True,
                             timeout=TIMEOUT)
    assert process.returncode == 1, process.stderr
    return process.stderr


def get_disk_usage(server):
    sizes = []
    for path in set(server.state_directory.rglob("*")) - {server.state_directory / "reserve"}:
        with contextlib.suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    return sum(sizes)


def has_expired(cli, handle):
    return b"expired" in cli.run("status", handle).stderr


def test_second_server_on_the_state_directory_is_refused(server):
    assert "in use by another farpoold" in expect_startup_failure(server)
    assert server.local("await", server.cli("submit", "sum", 100)) == "5050"


def test_store_from_a_newer_version_is_refused_unmodified(server):
    server.cli("submit", "sum", 100)
    server.stop()
    path = server.state_directory / "store.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 1000")
    before = path.read_bytes()
    assert "newer farpoold" in expect_startup_failure(server)
    assert path.read_bytes() == before


def test_truncated_wal_keeps_earlier_commits_and_reuses_no_handle(server, cli):
    retained = cli("submit", "sum", 100)
    assert cli("await", retained) == "5050"
    log = server.state_directory / "store.db-wal"
    intact_size = log.stat().st_size
    lost = cli("submit", "sum", 200)
    server.kill()
    with open(log, "r+b") as file:
        file.truncate(intact_size + 1000)

    server.start()
    assert cli("await", retained) == "5050"
    assert "lost its latest commits" in server.read_log()
    assert cli("submit", "sum", 3) != lost
    assert lost in cli.expect_failure("await", lost)


def test_write_failure_rejects_submits_loses_nothing_and_recovers(server, cli, latch):
    finished = cli("submit", "sum", 100)
    running = cli("submit", "--", *latch.command)
    cli("await", finished)
    cli.wait_for_state(running, "running")
    original_limit = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, original_limit[1]))

    trace = server.directory / "ran"
    assert "File too large" in cli.expect_failure("submit", "--", "touch", trace)
    latch.release()
    wait_until(lambda: cli.get_stats()["active"] == 0, "the command to exit")
    assert cli.get_status(running)["state"] == "running", "a final state is shown only once synced"
    assert cli("await", finished) == "5050"
    assert cli("call", "sum", 3) == "6"

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, original_limit)
    cli("await", running)
    wait_until(lambda: cli.run("submit", "sum", 1).returncode == 0, "the store to recover")
    server.kill()
    server.start()
    assert cli.get_status(running)["state"] == "succeeded"
    assert not trace.exists()


def test_retention_deletes_a_task_with_its_output_and_key(make_server):
    server = make_server("--retention", "200ms")
    cli = server.cli
    scheduled = cli("submit", "--delay", "1h", "sum", 1)
    handle = cli("submit", "--key", "k", "--", "head", "-c", 3000000, "/dev/zero")
    wait_until(lambda: has_expired(cli, handle), "the task to expire")
    wait_until(lambda: not list((server.state_directory / "spool").iterdir()),
               "its output to be deleted")
    assert cli("submit", "--key", "k", "sum", 1) != handle
    assert cli.get_status(scheduled)["state"] == "scheduled"
    assert "unknown handle" in cli.expect_failure("status", handle + "000")


def test_max_store_evicts_fetched_results_then_rejects_submits(make_server):
    cli = make_server("--max-store", "3MiB").cli

    def store_two_megabytes():
        handle = cli("submit", "--", "head", "-c", 2000000, "/dev/zero")
        cli.wait_for_state(handle, "succeeded")
        return handle

    fetched = store_two_megabytes()
    assert len(cli("await", fetched)) == 2000000
    first = store_two_megabytes()
    wait_until(lambda: has_expired(cli, fetched), "the fetched result to be evicted")
    second = store_two_megabytes()
    assert "--max-store" in cli.expect_failure("submit", "sum", 1)
    assert cli("call", "sum", 3) == "6"

    assert len(cli("await", first)) == 2000000
    wait_until(lambda: cli.run("submit", "sum", 1).returncode == 0, "free store capacity")
    assert len(cli("await", second)) == 2000000


def test_forget_frees_disk_space(server, cli):
    scheduled = cli("submit", "--delay", "1h", "echo", "-", input=bytes(8 << 20))
    spooled = cli("submit", "--", "head", "-c", 8 << 20, "/dev/zero")
    cli.wait_for_state(spooled, "succeeded")
    assert get_disk_usage(server) > 16 << 20
    cli("cancel", scheduled)
    cli("forget", scheduled, spooled)
    assert has_expired(cli, spooled)
    wait_until(lambda: get_disk_usage(server) < 1 << 20, "the state directory to shrink")


def test_handle_and_a_result_are_sent_only_after_their_sync(make_server, temp_directory):
    """SIGKILL does not discard the page cache, so this checks the order of system calls."""
    trace = temp_directory / "trace"
    server = make_server(env={"ASAN_OPTIONS": "detect_leaks=0"}, wrapper=[
        "strace", "-D", "-f", "-y", "-s", 5000, "-o", trace,
        "-e", "trace=pwrite64,fdatasync,sendmsg,sendto,writev",
        "-e", "inject=fdatasync:delay_enter=50ms"])
    cli = server.local
    handle = cli("submit", "--label", "the-label", "--", "printf", "%s-%s", "the", "result")
    assert cli("await", handle) == "the-result"
    server.stop()
    calls = trace.read_text(errors="replace").splitlines()

    def find_call(pattern, start=0):
        return next(i for i in range(start, len(calls)) if re.search(pattern, calls[i]))

    for stored_text, sent_text in [("the-label", handle), ("the-result", "the-result")]:
        written = find_call(rf"pwrite64\(\d+<\S+-wal>.*{stored_text}")
        syncing = find_call(r"fdatasync\(\d+<\S+-wal>", written)
        synced = find_call(rf"^{calls[syncing].split()[0]} .*fdatasync.*= 0", syncing)
        assert synced < find_call(rf"(sendmsg|writev)\(\d+<(socket|UNIX).*{sent_text}")
