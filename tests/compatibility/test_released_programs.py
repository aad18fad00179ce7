"""Programs, plugins and workers that were written or built for release 0.1.0 still work."""
import json
import os
import re
import subprocess
import sys

import pytest

from released_protocol import BUILD, RELEASE, ROOT, convert_to_dict, wait_until

BINARIES = BUILD / "compatibility"
EXAMPLES = RELEASE / "examples"
requires_python_package = pytest.mark.skipif(
    bool(os.environ.get("FARPOOL_SANITIZE")), reason="python3 cannot load a sanitized extension")


def read_declarations(*header_names):
    text = "".join((RELEASE / "include" / "farpool" / f"{name}.h").read_text()
                   for name in header_names)
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


def generate_layout_program():
    """Returns C source that prints the size, offset or value of everything in the released ABI."""
    declarations = read_declarations("status", "executor", "client", "plugin")
    expressions = re.findall(r"(?:^    (?:ROW\()?|^#define )(FP_\w+)(?=,|$| [=\dI])",
                             declarations, re.M)
    for name, body in re.findall(r"^typedef struct (\w+) \{(.*?)^\}", declarations, re.S | re.M):
        expressions.append(f"sizeof({name})")
        for member in body.split(";")[:-1]:
            field = (re.search(r"\(\*(\w+)\)", member) or re.search(r"(\w+)(\[.*\])?$", member))[1]
            expressions += [f"offsetof({name}, {field})", f"sizeof((({name} *)0)->{field})"]
    includes = ["farpool/client.h", "farpool/plugin.h", "stdio.h"]
    return "".join([*(f"#include <{name}>\n" for name in includes), "int main(void) {\n", *(
        f'printf("{each} %lld\\n", (long long)({each}));\n' for each in expressions), "}\n"])


def test_struct_layouts_and_constants_are_unchanged(directory):
    def get_layout(include_directory):
        subprocess.run(["cc", "-I", include_directory, "-xc", "-", "-o", directory / "layout"],
                       input=generate_layout_program(), text=True, check=True)
        return subprocess.check_output([directory / "layout"], text=True).splitlines()

    expected = get_layout(RELEASE / "include")
    assert {"FP_EIO 20", "FP_PLUGIN_VERSION 1", "sizeof(fp_error) 512"} <= set(expected)
    assert get_layout(ROOT / "lib" / "include") == expected


@pytest.mark.parametrize("binary, header_names", [
    ("lib/libfarpool-executor.so.0.1", ["status", "executor"]),
    ("lib/libfarpool.so.0.1", ["status", "executor", "client"]),
    ("bin/farpoold", ["status", "executor", "plugin"]),
])
def test_every_released_function_is_exported(binary, header_names):
    expected = set(re.findall(r"^FP_API [^;(]*?(fp_\w+)\(", read_declarations(*header_names), re.M))
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", BUILD / binary], text=True)
    assert "fp_fork" in expected and not expected - set(symbols.split())


@pytest.mark.parametrize("name, expected", [
    ("client", "5050\n20100\n1\n2\n3\n"),
    ("manual_sum", "5050\n"),
    ("embedded_pool", "5050\n20100\nthe task was cancelled\n"),
], ids=["client", "manual_sum", "embedded_pool"])
def test_c_example(start_server, name, expected):
    assert start_server().run_client(BINARIES / f"released_{name}") == expected


@pytest.mark.parametrize("isolated", ["false", "true"])
def test_plugins(start_server, isolated):
    client = start_server(config="".join(
        f"[plugin {name}]\npath = {BINARIES}/released_{name}.so\nisolated = {isolated}\n"
        for name in ("primes", "abi_plugin"))).connect_as_admin()

    def invoke_function(name, data):
        return client.call_method("invoke", task={"function": name, "input": data})

    assert invoke_function("primes", b"1000").output == b"168"
    result = invoke_function("report-state", b"abc")
    assert (result.output, result.log) == (b"subtask thread state", b"input has 3 bytes\n")
    assert invoke_function("fail", b"input").message == "rejected input"
    functions = {each.name: each for each in client.call_method("list_functions").functions}
    assert functions["report-state"].description == "Reports its thread state"
    assert functions["report-state"].idempotent and not functions["fail"].idempotent

    handle = client.submit_task({"function": "wait-for-cancel"})
    wait_until(lambda: client.poll_task(handle).progress == 0.25)
    client.call_method("cancel", handle=handle)
    assert convert_to_dict(client.await_task(handle))["state"] == "STATE_CANCELLED"


@requires_python_package
@pytest.mark.parametrize("name, expected", [
    ("readme", "[1024, 27]\n"), ("manual_executor", ""), ("manual_client", ""),
], ids=["readme", "manual_executor", "manual_client"])
def test_python_example(start_server, name, expected):
    """The examples of the manual print nothing; they assert their results."""
    assert start_server().run_client(sys.executable, EXAMPLES / f"{name}.py") == expected


@pytest.mark.parametrize("argv, function, data, expected", [
    (["perl", "worker_words.pl"], "words", b"one two three", "3"),
    *(pytest.param([sys.executable, script], *call, marks=requires_python_package)
      for script, *call in [("worker.py", "words", b"a b a", json.dumps({"a": 2, "b": 1})),
                            ("worker.py", "primes", b"1000", "168"),
                            ("manual_shout.py", "shout", b"hello", "HELLO")]),
])
def test_worker_example(start_server, argv, function, data, expected):
    server = start_server(config=f"[worker {function}]\nargv = {' '.join(argv)}\ncwd = {EXAMPLES}")
    task = {"function": function, "input": data}
    assert server.connect_as_admin().call_method("invoke", task=task).output.decode() == expected
