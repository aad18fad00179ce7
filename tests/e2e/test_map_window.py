"""farpool map uses all of a pool's threads, and waits at the server's memory limit."""
import subprocess

from harness import TIMEOUT, wait_until


def test_map_grows_a_pool_that_has_a_queue(make_server, latch):
    cli = make_server("--core", 1, "--max", 8, "--queue", 2).cli
    with cli.popen("map", "--", *latch.command, stdin=subprocess.PIPE) as client:
        client.stdin.write(b"item\n" * 16)
        client.stdin.close()
        try:
            wait_until(lambda: cli.get_stats()["active"] == 8)
        finally:
            latch.release()
        assert client.wait(TIMEOUT) == 0


def test_map_waits_at_the_memory_limit(make_server):
    cli = make_server("--threads", 1, "--max-queued-bytes", "2MiB", "--max-payload", "1MiB",
                      config="[command slow]\nargv = sh -c 'sleep 0.02; cat'\n").cli
    lines = b"".join(bytes([letter]) * 500_000 + b"\n" for letter in b"abcdefghijklmnop")
    process = cli.run("map", "-j", 16, "slow", input=lines)
    assert (process.returncode, process.stderr) == (0, b"")
    assert process.stdout == lines
