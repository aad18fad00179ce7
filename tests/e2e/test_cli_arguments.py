"""Repeated options, empty arguments, group help and table widths."""
import re

import pytest

from harness import Cli, make_isolated_env

REPEATABLE_OPTIONS = {"--state", "--after", "--env"}
SAMPLE_VALUES = {
    "N": ("1", "2"), "DUR": ("1s", "2s"), "SIZE": ("1MiB", "2MiB"), "ROLE": ("admin", "viewer"),
    "POLICY": ("abort", "block"), "--preset": ("fixed", "cached"),
    "--sandbox": ("standard", "strict")}


@pytest.fixture
def offline_cli(temp_directory):
    return Cli(make_isolated_env(temp_directory))


def list_value_options(cli):
    """Returns (command words, option, value name) for each distinct option that takes a value."""
    listing = cli("--help").partition("Commands:\n")[2].partition("\n\n")[0]
    options = {}
    for command in re.findall(r"^  (\w+(?: \w+)?)  ", listing, re.M):
        for line in re.finditer(r"^ +(?:-., )?(--[a-z-]+) ([A-Z]\S*)  .*",
                                cli(*command.split(), "--help"), re.M):
            options[line[0]] = (command.split(), line[1], line[2])
    assert len(options) > 30
    return options.values()


def test_every_repeated_option_accumulates_or_is_an_error(offline_cli):
    for command, option, value_name in list_value_options(offline_cli):
        if option not in REPEATABLE_OPTIONS:
            first, second = SAMPLE_VALUES.get(option) or SAMPLE_VALUES.get(value_name, "ab")
            assert f"{option}: given twice" in offline_cli.expect_failure(
                *command, option, first, option, second)


@pytest.mark.parametrize("arguments, message", [
    (["-s", "a:1", "ping", "-s", "b:1"], "separate several servers with commas"),
    (["pool", "set", "p", "--grow-first", "--grow-first=false"], "'true' and 'false'"),
    (["run", "--env", "A=1", "--env", "A=2", "true"], "A is set twice"),
])
def test_conflicting_repetition_is_named(offline_cli, arguments, message):
    assert message in offline_cli.expect_failure(*arguments)


def test_repeated_options_accumulate(cli):
    succeeded, failed = cli("submit", "sum", 1), cli("submit", "sum", "text")
    cli.expect_failure("await", succeeded, failed, code=1)
    cli("submit", "--delay", "1h", "sum", 1)
    assert cli("list", "-q", "--state", "failed", "--state", "succeeded").split() == \
        [succeeded, failed]
    assert cli("call", "--env", "A=1", "--env", "AB=2", "--pool", "default", "--pool", "default",
               "--", "sh", "-c", "echo $A $AB") == "1 2"
    cli.expect_failure("call", "--after", failed, "--after", succeeded, "sum", 1, code=130)


def test_every_empty_option_value_is_an_error(offline_cli):
    for command, option, _ in list_value_options(offline_cli):
        if option != "--label":
            message = offline_cli.expect_failure(*command, option, "")
            assert f"{option}: the value is empty" in message


@pytest.mark.parametrize("arguments, message", [
    ([""], "command name is an empty string"),
    (["call", ""], "FUNCTION is an empty string"),
    (["map", ""], "FUNCTION is an empty string"),
    (["run", "--", "", "argument"], "COMMAND is an empty string"),
    (["pool", "create", ""], "pool name"),
    (["pool", "set", "", "--threads", 1], "pool name"),
    (["token", "create", "", "--role", "admin"], "token name"),
    (["token", "revoke", ""], "token name"),
    (["cancel", ""], "handle"),
    (["shutdown", ""], "unexpected argument ''"),
])
def test_empty_operand_is_an_error(offline_cli, arguments, message):
    assert message in offline_cli.expect_failure(*arguments)


def test_group_help_lists_only_its_commands(offline_cli):
    assert re.findall(r"^  (\w+ ?\w*)  ", offline_cli("pool", "--help"), re.M) == \
        ["pool create", "pool set", "pool list"]


def test_stats_fit_in_80_columns(cli):
    assert max(map(len, cli("stats").splitlines())) <= 80
