"""`farpool map`: input parsing, result order, failures and flow control."""
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, FARPOOL, ROOT, SANITIZED, TIMEOUT, is_alive, wait_until


def make_number_lines(count):
    return "".join(f"{number}\n" for number in range(count)).encode()


@pytest.mark.parametrize("text", [
    b"a b\n$(c)\n", b"a b\r\n$(c)\r\n", b"\xef\xbb\xbfa b\n$(c)", b"\na b\n \t\n\n$(c)\n\n"])
def test_each_line_is_one_argument_with_any_line_ending_or_bom(cli, text):
    assert cli("map", "--", "printf", "<%s>", input=text) == "<a b><$(c)>"
    assert cli.run("map", "echo", "{}+{}", input=text).stdout == b"a b+a b\n$(c)+$(c)\n"


def test_nul_separated_items_are_verbatim(cli):
    assert cli("map", "-0", "--", "printf", "<%s>", input=b"a\r\nb\0\0 ") == "<a\r\nb><>< >"


@pytest.mark.parametrize("text, code, expected_text", [
    ("a\nb\n".encode("utf-16"), 125, "UTF-16"), (b"a\rb\r", 123, "carriage return")])
def test_unsupported_input_encoding_is_reported(cli, text, code, expected_text):
    assert expected_text in cli.expect_failure("map", "echo", input=text, code=code)


def test_failed_item_is_reported_by_line_and_other_items_run(cli):
    process = cli.run("map", "sum", input=b"1\n\nmany\n100\n")
    assert (process.returncode, process.stdout) == (123, b"1\n5050\n")
    assert b"line 3 (many)" in process.stderr


def test_unknown_function_is_reported_once(cli):
    assert len(cli.expect_failure("map", "nosuch", input=make_number_lines(1000)).splitlines()) == 1


def test_retries_apply_to_each_item(cli, temp_directory):
    script = '[ -e "$0" ] && echo again || { touch "$0"; exit 1; }'
    assert cli("map", "--retries", 1, "--", "sh", "-c", script,
               input=f"{temp_directory}/a\n{temp_directory}/b\n".encode()).split() == ["again"] * 2


@pytest.mark.parametrize("flags, before_release, after_release", [
    ([], b"1\n", b"slow\n3\n"), (["--unordered"], b"1\n3\n", b"slow\n")])
def test_each_result_is_printed_as_soon_as_ordering_allows(cli, latch, flags, before_release,
                                                           after_release):
    script = f'[ $1 != slow ] || {latch.command[2]}; echo $1'
    with cli.popen("map", *flags, "--", "sh", "-c", script, latch.path,
                   stdin=subprocess.PIPE) as mapper:
        mapper.stdin.write(b"1\n")
        mapper.stdin.flush()
        first = mapper.stdout.readline()
        mapper.stdin.write(b"slow\n3\n")
        mapper.stdin.close()
        assert first + mapper.stdout.read(len(before_release) - len(first)) == before_release
        latch.release()
        assert mapper.stdout.read() == after_release


def test_long_input_never_overflows_a_small_queue(make_server):
    server = make_server("--threads", 2, "--queue", 3, "--reject", "discard")
    lines = make_number_lines(20_000)
    assert server.cli.run("map", "echo", input=lines).stdout == lines
    assert server.cli.get_stats()["rejected"] == 0


@pytest.mark.skipif(SANITIZED, reason="a sanitizer adds to every allocation")
def test_memory_does_not_grow_with_the_input(cli):
    lines = make_number_lines(1_000_000)
    process = subprocess.run(["time", "-f%M", FARPOOL, "map", "echo"], env=cli.env, input=lines,
                             capture_output=True, check=True)
    assert process.stdout == lines
    assert int(process.stderr) < 32 * 1024


def test_sigint_cancels_all_items(cli, temp_directory):
    pids = temp_directory / "pids"
    pids.touch()
    with cli.popen("map", "--", "sh", "-c", f"echo $$ >>{pids}; exec sleep 999",
                   stdin=subprocess.PIPE) as mapper:
        mapper.stdin.write(make_number_lines(100))
        mapper.stdin.flush()
        wait_until(lambda: len(pids.read_text().split()) == 2)
        mapper.send_signal(signal.SIGINT)
        assert mapper.wait(TIMEOUT) == -signal.SIGINT
    assert not any(map(is_alive, pids.read_text().split()))
    assert cli.get_stats()["active"] == cli.get_stats()["queued"] == 0


def test_checksums_of_the_system_headers_equal_local_ones(cli, scale):
    files = sorted(path for path in Path("/usr/include").rglob("*") if path.is_file())
    files = files[::scale(25, 1)]
    assert files
    assert cli.run("map", "-0", "--", "sha256sum", input=b"\0".join(map(bytes, files))).stdout == \
        subprocess.check_output(["xargs", "-0", "sha256sum"], input=b"\0".join(map(bytes, files)))


def test_farpools_own_sources_compile_as_they_do_locally(cli, scale):
    files = sorted(ROOT.glob(scale("lib/executor/[a-f]*.c", "lib/**/*.c")))
    assert files
    compiler = ["cc", "-D_GNU_SOURCE", f"-I{ROOT}/lib", f"-I{ROOT}/lib/include",
                f"-I{BUILD}/proto", "-S", "-o-"]
    assert cli.run("map", "--", *compiler, input=b"\n".join(map(bytes, files))).stdout == \
        b"".join(subprocess.check_output([*compiler, file]) for file in files)
