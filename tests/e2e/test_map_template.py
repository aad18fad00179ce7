"""farpool map's placeholders, and that an item is never run as code."""
import os
import subprocess

import pytest

PATHS = (b"a.txt\nd/e.tar.gz\n.rc\nd.x/f\n/a\n/\na/\na/b/\na.\n..\n../x\na//b\nd/.rc\n./a\na/b//\n"
         b"a b/c d.e\n")
# Each would create the file "executed" in some quoting context, or be split or expanded.
SPECIAL_ITEMS = [
    "a b; touch executed", "$(touch executed)", "`touch executed`", "'; touch executed; '",
    '"; touch executed; "', "x\ntouch executed\n#", "a[$(touch executed)]", "*", "  two  spaces ",
    "back\\slash\\", "it's", "$HOME", "{}", "-n", "é", ") ; touch executed ; (", "~"]
SPECIAL_INPUT = "\0".join(SPECIAL_ITEMS).encode()
SCRIPTS = [
    "printf '<%s>' {}",
    "printf '<%s>' \"{}\"",
    "printf '<%s>' '{}'",
    "printf %s \"<\"{}'>'",
    "printf %s \"$(printf '<%s>' {})\"",
    "printf %s \"$(printf %s \"$(printf '<%s>' '{}')\")\"",
    "x=`printf '<%s>' {}`; printf %s \"$x\"",
    "# it's {}\nf() { x={}; printf '<%s>' \"$x\"; }; f argument",
    ": \\' \"'\" '\"' ${#} ${x:-\"a\"} $((1 + (2))); (printf '<%s>' {}) 2>&1",
    "case {} in *) printf '<%s>' {};; esac",
]


@pytest.fixture
def run_map(cli, temp_directory):
    """Runs map -0 in an empty directory, and asserts that no item was executed."""
    directory = temp_directory / "cwd"
    directory.mkdir()

    def run(*argv, items=SPECIAL_INPUT):
        process = cli.run("map", "-0", "--cwd", directory, *argv, input=items)
        assert not os.listdir(directory)
        return process
    return run


def assert_items_printed(process):
    assert (process.stdout.decode(), process.stderr) == (
        "".join(f"<{item}>" for item in SPECIAL_ITEMS), b"")


@pytest.mark.parametrize("options, words, text", [
    ([], ["{}", "{.}", "{/}", "{//}", "{/.}", "{#}", "x{/}y{.}"], PATHS),
    (["--colsep", ","], ["{}", "x{}y", "{.}", "{2}", "{2/.}", "{-1}", "{1//}"],
     b"a.x , d/b.y ,c\n,r\n"),
    (["--colsep", r"\t"], [], b"a b\tc\t\td\n"),
    (["--colsep", "[;|]+"], ["{2}{1}"], b"a;|b\n"),
    (["-I", "@@"], ["{}", "a@@"], b"x\n"),
])
def test_placeholders_match_gnu_parallel(cli, temp_directory, options, words, text):
    argv = ["printf", "<%s>", *words]
    expected = subprocess.check_output(["parallel", "-kq", *options, *argv], input=text,
                                       env=os.environ | {"HOME": str(temp_directory)})
    assert cli.run("map", *options, "--", *argv, input=text).stdout == expected


def test_sequence_number_skips_blank_lines(cli):
    assert cli("map", "echo", "{#}:{/.}", input=b"d/a.c\n\nb.c\n") == "1:a\n2:b"


def test_column_placeholder_is_literal_without_colsep(cli):
    assert cli("map", "--", "echo", "a{1}", input=b"x\n") == "a{1} x"


def test_custom_placeholder_leaves_braces_to_the_script(cli):
    script = 'print "{} @ARGV"'
    assert cli("map", "-I", "%%", "--", "perl", "-e", script, input=b"7\n") == "{} 7"


def test_options_take_placeholders(cli, temp_directory):
    script = 'echo "$# $ITEM $PWD"'
    assert cli("map", "--env", "ITEM={/}", "--cwd", "{//}", "--", "sh", "-c", script, "sh",
               input=f"{temp_directory}/a\n".encode()) == f"0 a {temp_directory}"


def test_any_item_can_be_a_label(cli):
    items = b"a\nlatin-1 \xe9\n" + b"long" * 500 + b"\n"
    assert cli.run("map", "--label", "{}", "--", "echo", input=items).stdout == items


def test_missing_column_fails_only_that_item(cli):
    process = cli.run("map", "--colsep", ",", "--", "echo", "dir/{2}", input=b"a\nb,c\n")
    assert (process.returncode, process.stdout) == (123, b"dir/c\n")
    assert b"line 1 (a): not run, because it has 1 column and the task uses {2}" in process.stderr


@pytest.mark.parametrize("separator, message", [
    ("|", "matches the empty string"), ("(", "not a regular expression"), (r"\d", r"\d")])
def test_invalid_column_separator_is_an_error(cli, separator, message):
    assert message in cli.expect_failure("map", "--colsep", separator, "echo")


@pytest.mark.parametrize("shell", ["sh", "bash", "dash", "zsh", "busybox sh"])
def test_item_is_text_in_every_quoting_context(run_map, shell):
    script = "\n".join(SCRIPTS)
    process = run_map("--", *shell.split(), "-c", script)
    assert (process.stdout.decode(), process.stderr) == (
        "".join(f"<{item}>" * len(SCRIPTS) for item in SPECIAL_ITEMS), b"")


def test_item_is_text_in_bash_extensions(run_map):
    assert_items_printed(run_map("--", "bash", "-c", r"printf %s $'\x3c{}\x3e'"))
    script = "a=({}); [[ -n {} ]] && head -c -1 <<< '<{}>'"
    assert_items_printed(run_map("--", "bash", "-c", script))


def test_item_is_text_behind_wrappers_and_options(run_map, temp_directory):
    for prefix in [
            "/bin/sh -ec", "bash --noprofile -lc", "bash -euo pipefail -c", "bash -c -e +x --",
            "bash -co pipefail", "env X=1 sh -c", "env -i /bin/sh -c",
            "nice timeout 60 nohup dash -c", f"flock {temp_directory}/lock -c"]:
        assert_items_printed(run_map("--", *prefix.split(), "printf '<%s>' {}"))


def test_columns_are_text_and_shell_parameters_are_kept(run_map):
    process = run_map("--colsep", ",", "--", "sh", "-c", 'printf "<%s>" {2} ${1} ${#} {} "{}"',
                      "sh", "one", items=b"a b,; touch executed")
    assert process.stdout == \
        b"<; touch executed><one><1><a b><; touch executed><a b ; touch executed>"


@pytest.mark.parametrize("argv", [["sh", "-c"], ["sh", "-c", "{}"], ["env", "bash", "-ec", "{}"]])
def test_whole_item_may_be_the_script(cli, argv):
    assert cli("map", "--", *argv, input=b"echo a; echo b\n") == "a\nb"


@pytest.mark.parametrize("script, reason", [
    ("echo $(( {} + 0 ))", "not an integer"),
    ("(( x = {} )); echo $x", "not an integer"),
    ("let x={}; echo $x", "not an integer"),
    ("[[ 1 = 1 && {} -eq 7 ]] && echo 7", "not an integer"),
    ("a[{}]=7; echo ${a[7]}", "not an integer"),
    ("eval echo {}", "second shell"),
    ("trap 'echo {}' EXIT", "second shell"),
    ("true; nice sh 2>&1 -c 'echo {}'", "second shell"),
])
def test_item_that_would_be_evaluated_again_fails(run_map, script, reason):
    process = run_map("--", "bash", "-c", script, items=b"7\0a[$(touch executed)]\0")
    assert (process.returncode, process.stdout) == (123, b"7\n")
    assert reason in process.stderr.decode()


def test_item_for_ssh_has_no_metacharacters(run_map, temp_directory):
    mock_ssh = temp_directory / "ssh"
    mock_ssh.write_text('#!/bin/sh\nshift 3; exec sh -c "$*"\n')
    mock_ssh.chmod(0o755)
    process = run_map("--", mock_ssh, "-p", 22, "host", "echo", items=b"a/b.c\0; touch executed\0")
    assert (process.returncode, process.stdout) == (123, b"a/b.c\n")


@pytest.mark.parametrize("argv, safe_form", [
    (["sh", "-c", "cat <<END\n{}\nEND"], '"$1"'),
    (["sh", "-c", "echo ${x:-{}}"], '"$1"'),
    (["sh", "-c", "echo \\{}"], '"$1"'),
    (["sh", "-c", 'echo "$(case a in a) echo {};; esac)"'], '"$1"'),
    (["sh", "-c", "python3 -c 'print(\"{}\")'"], "nested script for python3"),
    (["fish", "-c", "echo {}"], '"$1"'),
    (["python3.11", "-W", "ignore", "-uc", "print('{}')"], "sys.argv[1]"),
    (["env", "A=1", "python", "-cprint('{.}')"], "sys.argv[1]"),
    (["perl", "-Mstrict", "-e", "1;", "-lne", "print '{}'"], "$ARGV[0]"),
    (["ruby", "-e", "puts '{}'"], "ARGV[0]"),
    (["node", "-pe", "'{}'"], "process.argv[1]"),
    (["node", "--eval=f('{}')"], "process.argv[1]"),
    (["awk", "-F", ",", "-v", "a=1", 'BEGIN { print "{}" }'], "ENVIRON"),
    (["env", "-S", "echo {}"], "env PROGRAM"),
])
def test_placeholder_that_cannot_be_quoted_is_refused(cli, argv, safe_form):
    assert safe_form in cli.expect_failure("map", "--", *argv, input=b"a\n")


@pytest.mark.parametrize("argv", [
    ["--", "sh", "-c", 'printf "<%s>" "$1"', "sh", "{}"],
    ["--", "sh", "-c", "perl -e 'print \"<$ARGV[0]>\"' -- {}"],
    ["--", "perl", "-e", 'print "<$ARGV[0]>"', "--", "{}"],
    ["--env", "ITEM={}", "--", "awk", 'BEGIN { printf "<%s>", ENVIRON["ITEM"] }'],
])
def test_safe_forms_pass_the_item_as_data(run_map, argv):
    assert_items_printed(run_map(*argv))
