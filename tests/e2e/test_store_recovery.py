"""Handles, keys and results after a restore, a deletion or damage to the store's files."""
import shutil

from harness import wait_until
from wire import make_echo_task


def test_restored_backup_reissues_no_handle(server, cli):
    retained = cli("submit", "echo", "before")
    cli("await", retained)
    server.stop()
    backup = shutil.copytree(server.state_directory, server.directory / "backup")
    server.start()
    lost = cli("submit", "echo", "after")
    server.kill()
    shutil.rmtree(server.state_directory)
    shutil.copytree(backup, server.state_directory)

    server.start()
    assert cli("submit", "echo", "restored") != lost
    assert "restored from a copy" in cli.expect_failure("await", lost)
    assert cli("await", retained) == "before"


def test_resend_after_forget_gets_the_same_handle(server, wire):
    for key in b"", b"key":
        request = {"task": make_echo_task(b"x"), "request_id": b"id-" + key, "key": key}
        handle = wire.call_ok("submit", **request).handle
        wire.wait(handle)
        server.cli("forget", handle)
        assert wire.call_ok("submit", **request).handle == handle


def test_key_survives_eviction_until_forget(make_server):
    server = make_server("--max-store", "2MiB")
    cli = server.cli
    submit = ("submit", "--key", "k", "echo", "result")
    handle = cli(*submit)
    assert cli("await", handle) == "result"
    cli("submit", "--", "head", "-c", 3_000_000, "/dev/zero")  # a token evicts its own results
    wait_until(lambda: b"evicted" in cli.run("await", handle).stderr, "eviction")
    assert cli(*submit) == handle
    assert cli.get_status(handle)["state"] == "succeeded"
    cli("forget", handle)
    assert "forgotten" in cli.expect_failure("status", handle)


def test_lost_commits_do_not_rerun_a_command(server, cli, latch):
    wal = server.state_directory / "store.db-wal"
    runs = server.directory / "runs"
    blocker = cli("submit", "--", *latch.command)
    handle = cli("submit", "--after", blocker, "--", "sh", "-c", 'echo run >>"$0"', runs)
    wal_size = wal.stat().st_size
    latch.release()
    cli("await", handle)
    server.kill()
    with open(wal, "r+b") as file:
        file.truncate(wal_size)

    server.start()
    assert cli.run("await", handle).returncode != 0
    assert runs.read_text() == "run\n"


def test_corrupt_spool_file_is_an_error(server, cli):
    handle = cli("submit", "--", "seq", 400000)
    cli.wait_for_state(handle, "succeeded")
    [path] = (server.state_directory / "spool").iterdir()
    with open(path, "r+b") as file:
        file.write(bytes(4096))
    assert "checksum mismatch" in cli.expect_failure("await", handle)


def test_unlinked_store_stops_admission(server, cli):
    for path in server.state_directory.glob("store.db*"):
        path.unlink()
    assert "store.db was deleted" in cli.expect_failure("submit", "echo", "x")
    assert cli("call", "sum", 3) == "6"
