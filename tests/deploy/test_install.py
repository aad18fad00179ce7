"""The files that `cmake --install` installs, and projects that are built against them."""

import re
import shlex

import pytest
from harness import BUILD, ROOT, wait_until
from host import try_command, run_in_background, run_command

CONSUMER = ROOT / "tests/deploy/consumer"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prefix")
    run_command("cmake", "--install", BUILD, "--prefix", directory)
    return directory


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libfarpool.a")).parent


@pytest.fixture(scope="module")
def server(prefix, tmp_path_factory):
    """The environment in which a client connects to an installed farpoold."""
    state = tmp_path_factory.mktemp("state")
    env = {"FARPOOL_SERVER": f"ipc://{state}/s"}
    flags = ["--state-dir", state, "--listen", *env.values()]
    with run_in_background(prefix / "bin/farpoold", *flags):
        wait_until(lambda: try_command(prefix / "bin/farpool", "ping", env=env).returncode == 0)
        yield env


def build_consumer(directory, *options):
    run_command("cmake", "-S", CONSUMER, "-B", directory, *options)
    run_command("cmake", "--build", directory, "--parallel", "2")


def get_needed_libraries(program):
    return set(re.findall(r"NEEDED\s+([\w+-]+)", run_command("objdump", "-p", program)))


def check_consumer(directory, env):
    for linkage in ("", "_static"):
        assert run_command(directory / f"local{linkage}", env=env) == "local"
        assert run_command(directory / f"remote{linkage}", env=env) == "5050"
    assert "libfarpool" in get_needed_libraries(directory / "remote")
    assert "libfarpool" not in get_needed_libraries(directory / "remote_static")


@pytest.mark.parametrize("suffix", [".so", ".a"])
@pytest.mark.parametrize(
    "library, headers",
    [("farpool", "status executor client"), ("farpool-executor", "status executor")],
)
def test_a_library_exports_exactly_its_headers_functions(prefix, libdir, library, headers, suffix):
    text = "".join((prefix / f"include/farpool/{name}.h").read_text() for name in headers.split())
    declared = set(re.findall(r"^FP_API[^;(]*?\b(fp_\w+)\(", text, re.MULTILINE))
    table = "--dynamic" if suffix == ".so" else "--extern-only"
    exported = run_command("nm", table, "--defined-only", "-j", libdir / f"lib{library}{suffix}")
    assert "fp_pool_create" in declared and set(exported.split()) == declared


def test_the_executor_needs_only_libc(libdir):
    needed = get_needed_libraries(libdir / "libfarpool-executor.so")
    assert {name for name in needed if not name.startswith("ld-")} == {"libc"}


@pytest.mark.parametrize("compiler", [
    "gcc -xc -std=c11", "gcc -xc -std=c23", "g++ -xc++ -std=c++11", "g++ -xc++ -std=c++23"])
def test_headers_compile_alone_and_together(prefix, compiler):
    names = {path.name for path in prefix.glob("include/farpool/*.h")}
    assert names >= {"client.h", "executor.h", "plugin.h", "status.h"}
    assert names == {path.name for path in ROOT.glob("lib/include/farpool/*.h")}
    lines = [f"#include <farpool/{name}>\n" for name in sorted(names)]
    flags = [f"-I{prefix}/include", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    for source in [*lines, "".join(lines)]:
        run_command(*compiler.split(), *flags, "-", input=source)


def test_find_package(prefix, server, tmp_path):
    build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    check_consumer(tmp_path, server)


def test_pkg_config(libdir, server, tmp_path):
    env = {**server, "PKG_CONFIG_PATH": f"{libdir}/pkgconfig", "LD_LIBRARY_PATH": str(libdir)}
    for program, package in (("local", "farpool-executor"), ("remote", "farpool")):
        shared = run_command("pkg-config", "--cflags", "--libs", package, env=env)
        static = run_command("pkg-config", "--cflags", "--libs", "--static", package, env=env)
        static = static.replace(f"-l{package}", f"-l:lib{package}.a")
        for name, flags in ((program, shared), (f"{program}_static", static)):
            run_command("cc", CONSUMER / f"{program}.c", "-o", tmp_path / name, *shlex.split(flags))
    check_consumer(tmp_path, env)


def test_fetch_content_builds_the_libraries_alone(repository, server, tmp_path):
    build_consumer(tmp_path, f"-DFARPOOL_GIT=file://{repository}")
    check_consumer(tmp_path, server)
    assert not list(tmp_path.rglob("farpoold"))


def test_fetch_content_of_the_executor_needs_no_other_package(repository, tmp_path):
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("nng", "PkgConfig")]
    source = f"-DFARPOOL_GIT=file://{repository}"
    build_consumer(tmp_path, source, "-DFARPOOL_EXECUTOR_ONLY=ON", *absent)
    assert run_command(tmp_path / "local") == run_command(tmp_path / "local_static") == "local"
