"""A token is created on every server or on none."""
import shutil
import subprocess

import pytest

from harness import FARPOOLD

CREATE = ("token", "create", "ci", "--role", "caller")


@pytest.fixture
def servers(make_server, temp_directory):
    """Two servers, each with its own copy of one key directory."""
    directories = [temp_directory / "keys0", temp_directory / "keys1"]
    subprocess.run([FARPOOLD, "--init-keys", directories[0]], check=True, capture_output=True)
    shutil.copytree(*directories)
    return [make_server(keys=directory) for directory in directories]


@pytest.fixture
def cluster_cli(servers):
    return servers[0].cli.with_env(FARPOOL_SERVER=",".join(server.url for server in servers))


def test_repeating_create_after_an_outage_gives_one_token_for_all(servers, cluster_cli):
    servers[1].stop()
    process = cluster_cli.run(*CREATE)
    assert (process.returncode, process.stdout) == (125, b"")
    assert b"no token was created" in process.stderr and servers[1].url.encode() in process.stderr
    servers[1].start()
    token = cluster_cli(*CREATE)
    for server in servers:
        client = server.cli.with_env(FARPOOL_TOKEN=token, FARPOOL_TOKEN_FILE=None)
        assert client.run_json("ping")[0]["token_name"] == "ci"


def test_name_taken_on_one_server_creates_nothing_on_the_other(servers, cluster_cli):
    servers[0].cli(*CREATE)
    tokens = cluster_cli.run_json("token list")
    process = cluster_cli.run(*CREATE)
    assert (process.returncode, process.stdout) == (125, b"")
    assert cluster_cli.run_json("token list") == tokens
