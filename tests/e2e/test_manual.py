"""Runs the demo, and runs the examples of the README and the manual in bash."""
import contextlib
import os
import re
import signal
import subprocess

from harness import BUILD, ROOT, SANITIZED, TIMEOUT, make_isolated_env, reserve_port, wait_until


class HostShell:
    """A bash process with its own home directory, which simulates one host."""

    def __init__(self, home):
        home.mkdir()
        self.home = home
        env = make_isolated_env(home) | {
            "HOME": str(home),
            "PATH": f"{BUILD}/bin:{os.environ['PATH']}"
        }
        self.shell = subprocess.Popen(["bash"], cwd=home, env=env, stdin=subprocess.PIPE,
                                      text=True, start_new_session=True)

    def run_command(self, command):
        """Requires exit status 0, and returns the command's stdout and stderr."""
        status = self.home / ".status"
        status.write_text("")
        print(f"{{ {command}\n}} </dev/null >~/.output 2>&1; echo $? >{status}",
              file=self.shell.stdin, flush=True)
        exit_status = wait_until(status.read_text, command)
        output = (self.home / ".output").read_text()
        assert exit_status == "0\n", f"{command}\n{output}"
        return output

    def close(self):
        os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()


def parse_transcript(name):
    """Yields (host, command, output regex) for each example; `...` matches any lines."""
    page = (ROOT / "docs" / name).read_text()
    console_text = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
    parts = re.split(r"^(\w*)\$ (.*)\n", console_text, flags=re.M)[1:]
    assert parts, f"docs/{name} has no console examples"
    for host, command, output in zip(parts[::3], parts[1::3], parts[2::3]):
        lines = [r"(.*\n)*" if line == "..." else re.escape(line) + r"\n?"
                 for line in output.splitlines()]
        yield host, command, "".join(lines)


def test_getting_started_page_works_as_written(temp_directory):
    with contextlib.ExitStack() as stack:
        address = "127.0.0.1:%d" % stack.enter_context(reserve_port()).getsockname()[1]
        hosts = {
            name: stack.enter_context(contextlib.closing(HostShell(temp_directory / name)))
            for name in ("build1", "laptop")
        }
        hosts["laptop"].run_command('ssh() { (cd "../$1" && "${@:2}"); }')
        log = temp_directory / "build1" / "farpoold.log"

        for name, command, pattern in parse_transcript("getting-started.md"):
            output = hosts[name].run_command(re.sub(r"[\w.]+:7477", address, command))
            assert re.fullmatch(pattern, output), f"{command}\n{output}"
            wait_until(lambda: log.exists() and address in log.read_text(), "the server to listen")
        assert not re.search("Sanitizer|runtime error", log.read_text())


def test_command_line_page_works_as_written(server, temp_directory):
    with contextlib.closing(HostShell(temp_directory / "home")) as host:
        host.run_command(f"export FARPOOL_SERVER={server.ipc_url}")
        for _, command, pattern in parse_transcript("cli.md"):
            assert re.fullmatch(pattern, host.run_command(command)), command


def test_readme_works_as_written(temp_directory):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    with contextlib.closing(HostShell(temp_directory / "home")) as host:
        host.run_command(f"cd {ROOT}; farpoold 2>~/log &")
        wait_until((host.home / "farpool.sock").exists)
        output = "".join(map(host.run_command, blocks[1].splitlines()))
        assert output.startswith("5050built\n") and " docs/cli.md\n" in output
        if not SANITIZED:
            (host.home / "example.py").write_text(blocks[2])
            assert host.run_command(f"PYTHONPATH={BUILD}/share/farpool/python /usr/bin/python3 "
                                    "~/example.py") == "[1024, 27]\n"
        host.run_command("farpool shutdown && wait $!")


def test_demo_prints_both_sums(temp_directory):
    env = make_isolated_env(temp_directory) | {
        "FARPOOL_BUILD": str(BUILD),
        "TMPDIR": str(temp_directory)
    }
    process = subprocess.run([ROOT / "deploy" / "demo.sh"], env=env, capture_output=True, text=True,
                             timeout=TIMEOUT)
    assert process.returncode == 0, process.stderr
    assert "\n5050\n20100\n" in process.stdout
    assert not list(temp_directory.iterdir())
