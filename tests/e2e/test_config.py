"""farpoold's flags, environment variables, config file, keys and log."""
import json
import re
import subprocess

import pytest

from harness import FARPOOLD, ROOT, TIMEOUT, make_isolated_env, wait_until

MANUAL_PAGE = (ROOT / "docs" / "configuration.md").read_text()
EXAMPLE_CONFIG = re.search(r"```ini\n(.*?)```", MANUAL_PAGE, re.S).group(1)


@pytest.fixture
def run_farpoold(temp_directory):
    """Runs a farpoold that is expected to exit by itself."""
    def run_process(*flags, **variables):
        return subprocess.run([FARPOOLD, *map(str, flags)],
                              env=make_isolated_env(temp_directory) | variables, cwd=temp_directory,
                              capture_output=True, text=True, timeout=TIMEOUT)
    return run_process


@pytest.mark.parametrize("text", [EXAMPLE_CONFIG, "\ufeff" + EXAMPLE_CONFIG.replace("\n", "\r\n")],
                         ids=["clean", "windows"])
def test_manuals_example_works(make_server, text):
    cli = make_server(config=text).cli
    assert [pool["name"] for pool in cli.run_json("stats")] == ["default", "downloads"]
    assert cli("call", "--pool", "downloads", "shout", "quiet") == "QUIET"
    assert "The input in capitals" in cli("functions")


def test_manual_has_every_flag_with_its_default(run_farpoold):
    flags = re.findall(r"^  (--[a-z-]+) .*?(?:\((\w+|/\S+)\))?$",
                       run_farpoold("--help").stdout, re.M)
    assert len(flags) > 30
    for flag, default in flags:
        row = re.search(rf"`{flag}[ `].*", MANUAL_PAGE.partition("## Server")[2])
        assert row, flag
        assert not default or f"| `{default}` |" in row.group(), flag


@pytest.mark.parametrize("text, expected", [
    ("[server]\n\ngrace = 5\n", "f.ini:3: grace: '5' is not a duration"),
    ("[pool io]\nthraeds = 2\n", "f.ini:2: thraeds: "),
    ("\n[pool io]\ncore = 4\nmax = 2\n", "f.ini:2: [pool io]: "),
    ("[command echo]\nargv = echo\n", "f.ini:1: [command echo]: "),
    ("[plugin p]\npath = missing.so\n", "f.ini:1: [plugin p]: "),
])
def test_config_error_fails_startup_and_names_the_line(run_farpoold, temp_directory, text,
                                                       expected):
    (temp_directory / "f.ini").write_text(text)
    process = run_farpoold("--config", "f.ini")
    assert process.returncode == 2
    assert expected in process.stderr
    assert not (temp_directory / "farpool.sock").exists()


def test_utf16_config_error_names_the_encoding(run_farpoold, temp_directory):
    (temp_directory / "f.ini").write_text(EXAMPLE_CONFIG, encoding="utf-16")
    assert "save it as UTF-8" in run_farpoold(FARPOOLD_CONFIG="f.ini").stderr


def test_environment_variables_set_the_pool_size_and_log_format(make_server):
    server = make_server(env={"FARPOOLD_LOG_FORMAT": "json", "FARPOOLD_THREADS": "7",
                              "FARPOOLD_THRAEDS": "2"})
    for _ in range(8):
        server.cli("submit", "sleep", 600000)
    wait_until(lambda: server.cli.get_stats()["active"] == 7)
    server.cli("shutdown", "--now")
    server.stop()
    events = [json.loads(line) for line in server.read_log().splitlines()]
    assert {"warn"} == {event["level"] for event in events if "FARPOOLD_THRAEDS" in event.values()}
    assert server.url in [event.get("url") for event in events]
    assert server.token_file.read_text().strip() not in server.read_log()


def test_keys_from_init_keys_work_on_several_servers(run_farpoold, make_server, temp_directory):
    assert run_farpoold("--init-keys", "keys").returncode == 0
    token = (temp_directory / "keys" / "admin.token").read_text()
    second_init = run_farpoold("--init-keys", "keys")
    assert second_init.returncode == 1 and "already contains keys" in second_init.stderr
    for _ in range(2):
        cli = make_server(keys=temp_directory / "keys").cli
        assert cli.with_env(FARPOOL_TOKEN=token, FARPOOL_TOKEN_FILE=None)("call", "sum", 3) == "6"
